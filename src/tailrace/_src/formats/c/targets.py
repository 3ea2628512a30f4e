"""The processors that an export can be compiled for."""

from __future__ import annotations

import platform
from typing import NamedTuple

from tailrace._src.native.jit.target import NAMED, Target, processor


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
        if self.base == NAMED["aarch64"]:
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
            return Machine(processor()._replace(system="linux"))
        if processor().is_x86:
            return Machine(NAMED["x86-64"], (NAMED["x86-64-v3"], NAMED["x86-64-v4"]))
        return Machine(NAMED["aarch64"])
    raise ValueError(f"Unknown target {name!r}. Choose from: portable, native, {', '.join(NAMED)}.")
