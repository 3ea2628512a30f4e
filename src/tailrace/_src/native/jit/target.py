"""What the processor that code is generated for can do."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import os
import sys
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tailrace._src.core import forking

# Arm's name for a processor implies features that a system may hide, such as SVE, and LLVM aborts on some
# names. So code is compiled for the baseline, and those of these that the system reports.
_ARM_FEATURES = ("neon", "fp-armv8", "lse", "fullfp16")


class Target(NamedTuple):
    """Tile sizes and vector widths come from this, and from nothing else about the machine."""

    cpu: str
    features: str
    vector_bytes: int
    registers: int
    # Whether a masked load or store costs no more than a plain one.
    free_masks: bool
    is_x86: bool
    # Its `sys.platform`.
    system: str = "linux"


def _x86(cpu: str, vector_bytes: int) -> Target:
    is_wide = vector_bytes == 64
    return Target(
        cpu, "+fma,+f16c" if vector_bytes > 16 else "", vector_bytes, 32 if is_wide else 16, is_wide, True
    )


def _arm(cpu: str) -> Target:
    return Target(cpu, "", 16, 32, False, False)


# LLVM may end the process on a name that it does not know, so only these reach it.
_X86 = {
    16: "x86-64 x86-64-v2 nehalem westmere goldmont sandybridge ivybridge",
    32: "x86-64-v3 haswell broadwell skylake alderlake znver1 znver2 znver3",
    64: "x86-64-v4 skylake-avx512 cascadelake icelake-server sapphirerapids znver4 znver5",
}
_ARM = (
    "cortex-a53 cortex-a55 cortex-a72 cortex-a76 cortex-a78 neoverse-n1 neoverse-n2 neoverse-v1 neoverse-v2"
)
NAMED = {cpu: _x86(cpu, size) for size, names in _X86.items() for cpu in names.split()}
NAMED |= {"aarch64": _arm("generic"), **{cpu: _arm(cpu) for cpu in _ARM.split()}}


_chosen = contextvars.ContextVar[Target | None]("target", default=None)


@contextlib.contextmanager
def compiling_for(target: Target) -> Iterator[None]:
    """Have this thread generate code for another processor. None of it may be run here."""
    token = _chosen.set(target)
    try:
        yield
    finally:
        _chosen.reset(token)


def processor() -> Target:
    """Describe the processor that the code being generated will run on."""
    return _chosen.get() or _detected()


@functools.cache
def _detected() -> Target:
    """Describe this processor. TAILRACE_CPU names an older model to compile for, such as haswell."""
    import llvmlite.binding as llvm

    # Every call of llvmlite takes this lock, also those that free code, on whichever thread drops it.
    forking.AWAITED.append(llvm.ffi.lib._lock._lock)
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        found = dict(llvm.get_host_cpu_features())
    except RuntimeError:
        # Some systems on Arm do not say.
        found = {}
    # Not `platform.machine()`: that is Arm for a Python for x86 that Windows emulates.
    is_x86 = llvm.get_process_triple().startswith("x86_64")
    target = described(is_x86, llvm.get_host_cpu_name(), found, os.environ.get("TAILRACE_CPU", ""))
    return target._replace(system=sys.platform)


def described(is_x86: bool, cpu: str, found: Mapping[str, bool], model: str = "") -> Target:
    """Return the target for a processor with some features, or for an older model that it can stand for."""
    if is_x86:
        wide = all(found.get(name) for name in ("avx512f", "avx512bw", "avx512dq", "avx512vl"))
        size = 64 if wide else 32 if found.get("avx2") else 16
        features = ",".join(f"{'+' if is_there else '-'}{name}" for name, is_there in sorted(found.items()))
        own = Target(cpu, features, size, 32 if wide else 16, wide, True)
    else:
        own = _arm("generic")._replace(features=",".join(f"+{x}" for x in _ARM_FEATURES if found.get(x)))
    if not model:
        return own
    older = [name for name, x in NAMED.items() if x.is_x86 and x.vector_bytes <= own.vector_bytes]
    if model not in (allowed := older if is_x86 else ["aarch64"]):
        raise ValueError(f"TAILRACE_CPU is {model!r}. This processor can stand for: {', '.join(allowed)}.")
    # Another maker's model may have an instruction that this processor lacks.
    named = [*NAMED[model].features.split(","), *(x for x in own.features.split(",") if x.startswith("-"))]
    return NAMED[model]._replace(features=",".join(filter(None, named)))


@functools.lru_cache(64)
def _has(target: Target, feature: str) -> bool:
    if not target.is_x86:
        return feature in ("fma", "f16c")
    named = target.features.split(",")
    return f"+{feature}" in named and f"-{feature}" not in named


def has(feature: str) -> bool:
    """Whether the processor is known to have an x86 feature. ARM has the equals of "fma" and "f16c"."""
    return _has(processor(), feature)
