"""`tf.device` and `tf.DeviceSpec`."""

from __future__ import annotations

import dataclasses
import re
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tailrace._src.api.config import LogicalDevice, get_soft_device_placement, get_visible_devices
from tailrace._src.core import errors
from tailrace._src.core.context import current_line, on_device
from tailrace._src.core.placement import HOST
from tailrace._src.xla.devices import INSTALL, has_jax

_PART = re.compile(
    r"job:(?P<job>[^:]+)|replica:(?P<replica>\d+)|task:(?P<task>\d+)"
    r"|(?:device:(?P<kind>\w+)|(?P<short>[cgt]pu|xla_cpu))(?::(?:(?P<device_index>\d+)|\*))?",
    re.I,
)


@dataclasses.dataclass(frozen=True)
class DeviceSpec:
    """The parts of a device's name. Any of them may be left open."""

    job: str | None = None
    replica: int | None = None
    task: int | None = None
    device_type: str | None = None
    device_index: int | None = None

    @classmethod
    def from_string(cls, spec: str) -> DeviceSpec:
        """Take apart a name such as "/job:localhost/device:CPU:0"."""
        fields: dict[str, Any] = {}
        for part in filter(None, spec.split("/")):
            if (found := _PART.fullmatch(part)) is None:
                raise ValueError(f"Unknown attribute {part!r} in the device name {spec!r}.")
            if kind := found["kind"] or found["short"]:
                fields["device_type"] = kind.upper()
            if found["job"]:
                fields["job"] = found["job"]
            fields |= {name: int(found[name]) for name in ("replica", "task", "device_index") if found[name]}
        return cls(**fields)

    def replace(self, **kwargs: Any) -> DeviceSpec:
        """Return a spec with some parts changed."""
        return dataclasses.replace(self, **kwargs)

    def make_merged_spec(self, dev: DeviceSpec) -> DeviceSpec:
        """Return a spec with the parts that the other has, and otherwise these."""
        return self.replace(**{name: x for name, x in vars(dev).items() if x is not None})

    def to_string(self) -> str:
        """Return the name."""
        parts = [(name, vars(self)[name]) for name in ("job", "replica", "task")]
        if self.device_type is not None:
            parts.append(
                ("device", f"{self.device_type}:{'*' if self.device_index is None else self.device_index}")
            )
        return "".join(f"/{name}:{x}" for name, x in parts if x is not None)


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


def device(device_name: str | LogicalDevice | DeviceSpec | None) -> AbstractContextManager[None]:
    """Run the functions that a block calls on a device, or, inside a function, the block's operations.

    "GPU:n" and "XLA_CPU:0" go through XLA. A missing GPU gives the CPU, unless soft placement is off.
    """
    if device_name is None:
        return on_device(None)
    name = device_name.name if isinstance(device_name, LogicalDevice) else device_name
    name = name.to_string() if isinstance(name, DeviceSpec) else name
    if not isinstance(name, str):
        raise ValueError(f"Expecting a string device name. Got {type(name).__name__}({name}).")
    spec = DeviceSpec.from_string(name)
    if spec.device_type is None:
        return nullcontext()
    return on_device(_resolve(name, spec.device_type, spec.device_index or 0))


EXPORTS = {"DeviceSpec": "DeviceSpec", "device": "device"}
