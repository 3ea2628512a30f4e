"""The processors that an export can be compiled for."""

from __future__ import annotations

import platform
from typing import NamedTuple

from tailrace._src.native.jit.target import Target, processor


def _x86(cpu: str, vector_bytes: int) -> Target:
    is_wide = vector_bytes == 64
    return Target(
        cpu, "+fma,+f16c" if vector_bytes > 16 else "", vector_bytes, 32 if is_wide else 16, is_wide, True
    )


def _arm(cpu: str) -> Target:
    return Target(cpu, "", 16, 32, False, False)


# LLVM may end the process on a name that it does not know, so only these reach it.
_X86 = {
    16: "x86-64 x86-64-v2 nehalem goldmont",
    32: "x86-64-v3 haswell broadwell skylake alderlake znver1 znver2 znver3",
    64: "x86-64-v4 skylake-avx512 cascadelake icelake-server sapphirerapids znver4 znver5",
}
_ARM = (
    "cortex-a53 cortex-a55 cortex-a72 cortex-a76 cortex-a78 neoverse-n1 neoverse-n2 neoverse-v1 neoverse-v2"
)
NAMED = {cpu: _x86(cpu, size) for size, names in _X86.items() for cpu in names.split()}
NAMED |= {"aarch64": _arm("generic"), **{cpu: _arm(cpu) for cpu in _ARM.split()}}


class Machine(NamedTuple):
    """What an object is compiled for. With `faster` versions, the object picks one when it runs."""

    base: Target
    faster: tuple[Target, ...] = ()

    @property
    def architecture(self) -> str:
        return "x86_64" if self.base.is_x86 else "aarch64"

    @property
    def versions(self) -> list[Target]:
        return [self.base, *self.faster]

    def __str__(self) -> str:
        if self.faster:
            return "any x86-64 processor. It uses AVX2 and AVX-512 where it finds them"
        if self.base.cpu == "generic":
            return "any aarch64 processor"
        return f"{self.base.cpu} ({self.architecture})"


def this_architecture() -> str:
    name = platform.machine().lower()
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(name, name)


def machine_named(name: str) -> Machine:
    if isinstance(name, str) and name in NAMED:
        return Machine(NAMED[name])
    if name in ("portable", "native") and this_architecture() in ("x86_64", "aarch64"):
        if name == "native":
            return Machine(processor())
        if processor().is_x86:
            return Machine(NAMED["x86-64"], (NAMED["x86-64-v3"], NAMED["x86-64-v4"]))
        return Machine(NAMED["aarch64"])
    raise ValueError(f"Unknown target {name!r}. Choose from: portable, native, {', '.join(NAMED)}.")
