"""`tf.device`."""

from __future__ import annotations

import re
from contextlib import AbstractContextManager, nullcontext

from tailrace._src.api.config import LogicalDevice, get_soft_device_placement, get_visible_devices
from tailrace._src.core import errors
from tailrace._src.core.context import current_line, on_device
from tailrace._src.core.placement import HOST
from tailrace._src.xla.devices import INSTALL, has_jax

_PART = re.compile(r"(?:job|replica|task):[^:]+|(?:device:(\w+)|([cgt]pu|xla_cpu))(?::(?:(\d+)|\*))?", re.I)


def _parse(name: str) -> tuple[str | None, int]:
    kind, index = None, 0
    for part in filter(None, name.split("/")):
        found = _PART.fullmatch(part)
        if found is None:
            raise ValueError(f"Unknown attribute {part!r} in the device name {name!r}.")
        if found[1] or found[2]:
            kind, index = (found[1] or found[2]).upper(), int(found[3] or 0)
    return kind, index


def _resolve(name: str, kind: str, index: int) -> str:
    if kind == "CPU":
        return HOST
    found = get_visible_devices(kind)
    if index < len(found):
        return found[index].name.removeprefix("/physical_device:")
    # Nobody asks for XLA_CPU but to run XLA, so it never gives way to the CPU.
    if kind != "XLA_CPU" and get_soft_device_placement():
        return HOST
    message = f"There is no device {name!r}"
    message += "." if kind == "XLA_CPU" else ", and soft device placement is off."
    if kind in ("GPU", "XLA_CPU"):
        message += f" Found {len(found)} of that type." if has_jax() else f" It needs JAX. {INSTALL}"
    raise errors.at(errors.invalid(message), current_line())


def device(device_name: str | LogicalDevice | None) -> AbstractContextManager[None]:
    """Run the functions that a block calls on a device, or, inside a function, the block's operations.

    "GPU:n" and "XLA_CPU:0" go through XLA. A missing GPU gives the CPU, unless soft placement is off.
    """
    if device_name is None:
        return on_device(None)
    name = device_name.name if isinstance(device_name, LogicalDevice) else device_name
    if not isinstance(name, str):
        raise ValueError(f"Expecting a string device name. Got {type(name).__name__}({name}).")
    kind, index = _parse(name)
    return nullcontext() if kind is None else on_device(_resolve(name, kind, index))


EXPORTS = {"device": "device"}
