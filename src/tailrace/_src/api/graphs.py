"""Scopes that say how the operations of a block are run."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from tailrace._src.api.config import LogicalDevice, get_soft_device_placement
from tailrace._src.core import errors
from tailrace._src.core.context import context, using

_DEVICE_PART = re.compile(
    r"(job|replica|task):[^:]+|device:(\w+)(?::(?:\d+|\*))?|([cgt]pu)(?::(?:\d+|\*))?", re.I
)


def executing_eagerly() -> bool:
    """Whether operations run at once, instead of being added to a graph."""
    return context.builder is None


def inside_function() -> bool:
    """Whether a graph is being traced."""
    return context.builder is not None


def init_scope() -> AbstractContextManager[None]:
    """Run a block eagerly, even while a function is traced. Tapes do not record it."""
    return using(None)


def control_dependencies(control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
    """Run a block after some operations. Effects always keep program order, so this has nothing to do."""
    for item in control_inputs or ():
        if callable(item):
            item()
    return contextlib.nullcontext()


def device(device_name: str | LogicalDevice | None) -> AbstractContextManager[None]:
    """Ask for a device for a block. A missing one gives the CPU, unless soft placement is off."""
    name = device_name.name if isinstance(device_name, LogicalDevice) else device_name or ""
    if not isinstance(name, str):
        raise ValueError(f"Expecting a string device name. Got {type(name).__name__}({name}).")
    for part in filter(None, name.split("/")):
        found = _DEVICE_PART.fullmatch(part)
        if found is None:
            raise ValueError(f"Unknown attribute {part!r} in the device name {name!r}.")
        if (found[2] or found[3] or "CPU").upper() != "CPU" and not get_soft_device_placement():
            raise errors.invalid(f"There is no device {name!r}, and soft device placement is off.")
    return contextlib.nullcontext()


EXPORTS = {
    "control_dependencies": "control_dependencies",
    "device": "device",
    "executing_eagerly": "executing_eagerly",
    "init_scope": "init_scope",
    "inside_function": "inside_function",
}
