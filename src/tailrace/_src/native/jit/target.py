"""What the processor that code is generated for can do."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import math
import os
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tailrace._src.core import forking

_CGROUP = Path("/sys/fs/cgroup")


class Target(NamedTuple):
    """Tile sizes and vector widths come from this, and from nothing else about the machine."""

    cpu: str
    features: str
    vector_bytes: int
    registers: int
    # Whether a masked load or store costs no more than a plain one.
    free_masks: bool
    is_x86: bool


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
    """Describe this processor. TAILRACE_CPU names an older x86 model to compile for, such as haswell."""
    import llvmlite.binding as llvm

    # Every call of llvmlite takes this lock, also those that free code, on whichever thread drops it.
    forking.AWAITED.append(llvm.ffi.lib._lock._lock)
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return Target(llvm.get_host_cpu_name(), "", 16, 32, False, False)
    if model := os.environ.get("TAILRACE_CPU"):
        return Target(model, "", 16 if model in ("x86-64", "x86-64-v2", "nehalem") else 32, 16, False, True)
    found = llvm.get_host_cpu_features()
    wide = all(found.get(name) for name in ("avx512f", "avx512bw", "avx512dq", "avx512vl"))
    size = 64 if wide else 32 if found.get("avx2") else 16
    return Target(llvm.get_host_cpu_name(), found.flatten(), size, 32 if wide else 16, wide, True)


@functools.lru_cache(64)
def _has(target: Target, feature: str) -> bool:
    if target.features:
        return f"+{feature}" in target.features.split(",")
    recent = ("haswell", "broadwell", "skylake", "x86-64-v3", "znver")
    return feature in ("fma", "f16c") and (not target.is_x86 or target.cpu.startswith(recent))


def has(feature: str) -> bool:
    """Whether the processor is known to have an x86 feature. ARM has the equals of "fma" and "f16c"."""
    return _has(processor(), feature)


def available_cores() -> int:
    """Return how many cores this process may keep busy, given its affinity and its cgroup's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            text = " ".join((_CGROUP / name).read_text() for name in names)
            quota, period = map(int, text.split())
            count = min(count, math.ceil(quota / period)) if quota > 0 else count
    return count


def available_memory() -> int:
    """Return how many bytes this process may use, given the machine's memory and its cgroup's limit."""
    size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            size = min(size, int((_CGROUP / name).read_text()))
    return size
