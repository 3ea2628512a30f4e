"""`tf.config`: devices, threads and the optimiser."""

from __future__ import annotations

import dataclasses
import logging
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tailrace._src.passes.options import OPTIONS
from tailrace._src.xla.devices import gpus, has_jax
from tailrace._src.xla.devices import settings as xla_settings


class PhysicalDevice(NamedTuple):
    """A piece of hardware."""

    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    """A device that `tf.device` can name."""

    name: str
    device_type: str


class LogicalDeviceConfiguration(NamedTuple):
    """One of the logical devices into which a physical one is split."""

    memory_limit: float | None = None
    experimental_priority: int | None = None
    experimental_device_ordinal: int | None = None


_CPU = PhysicalDevice("/physical_device:CPU:0", "CPU")
_DEFAULT_OPTIONS = {
    "arithmetic_optimization": True,
    "constant_folding": True,
    "debug_stripper": False,
    "dependency_optimization": True,
    "disable_meta_optimizer": False,
    "disable_model_pruning": False,
    "loop_optimization": True,
    "remapping": True,
}


@dataclasses.dataclass
class _Config:
    hidden: frozenset[PhysicalDevice] = frozenset()
    growing: frozenset[PhysicalDevice] = frozenset()
    split: list[LogicalDeviceConfiguration] | None = None
    soft_placement: bool = True
    log_placement: bool = False
    tensor_float_32: bool = True
    jit: str = ""


_settings = _Config()


def _check_device(device: Any) -> None:
    if not isinstance(device, PhysicalDevice) or device not in list_physical_devices(device.device_type):
        raise ValueError(f"Unrecognized device: {device!r}")


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """Return the hardware of one type, or of all. "XLA_CPU" is the CPU again, so it must be asked for."""
    found = [_CPU] if device_type in (None, "CPU") else []
    if device_type in (None, "GPU"):
        found += [PhysicalDevice(f"/physical_device:GPU:{i}", "GPU") for i in range(len(gpus()))]
    if device_type == "XLA_CPU" and has_jax():
        found.append(PhysicalDevice("/physical_device:XLA_CPU:0", "XLA_CPU"))
    return found


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """Return the physical devices that are not hidden."""
    return [device for device in list_physical_devices(device_type) if device not in _settings.hidden]


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Hide all devices of one type, or of all types, other than these."""
    listed = [devices] if isinstance(devices, PhysicalDevice) else list(devices)
    for device in listed:
        _check_device(device)
    _settings.hidden = _settings.hidden.union(list_physical_devices(device_type)).difference(listed)


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """Return the devices that `tf.device` can name."""
    count = 0
    if device_type in (None, "CPU"):
        count = len(_settings.split) if _settings.split else 1
    others = [] if device_type == "CPU" else [d for d in get_visible_devices(device_type) if d != _CPU]
    return [
        *(LogicalDevice(f"/device:CPU:{i}", "CPU") for i in range(count)),
        *(LogicalDevice(f"/device:{d.device_type}:{i}", d.device_type) for i, d in enumerate(others)),
    ]


def set_logical_device_configuration(
    device: PhysicalDevice, logical_devices: Sequence[LogicalDeviceConfiguration]
) -> None:
    """Split the CPU into logical devices. They share its memory and threads."""
    _check_device(device)
    if device != _CPU:
        raise NotImplementedError(f"Only the CPU can be split or limited, not {device.name}.")
    if any(value is not None for configuration in logical_devices for value in configuration):
        raise ValueError("A logical CPU cannot have a memory limit, a priority or an ordinal.")
    _settings.split = list(logical_devices)


def get_logical_device_configuration(device: PhysicalDevice) -> list[LogicalDeviceConfiguration] | None:
    """Return how a device was split, or None."""
    _check_device(device)
    return _settings.split if device == _CPU else None


def get_device_details(device: PhysicalDevice) -> dict[str, Any]:
    """Return what is known of a device's hardware, which for the CPU is nothing."""
    _check_device(device)
    index = int(device.name.rpartition(":")[2])
    return {"device_name": gpus()[index].device_kind} if device.device_type == "GPU" else {}


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    """Whether there is a GPU to run on."""
    return bool(list_physical_devices("GPU"))


def gpu_device_name() -> str:
    """Return the name of the first GPU, or "" if there is none."""
    return next((device.name for device in list_logical_devices("GPU")), "")


def get_logger() -> logging.Logger:
    """Return the logger that scripts set to quieten TensorFlow. This library uses `warnings` instead."""
    return logging.getLogger("tensorflow")


def set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    """Ask that a GPU's memory be taken only as it is needed. It always is."""
    _check_device(device)
    if device.device_type != "GPU":
        raise ValueError("Cannot set memory growth on non-GPU and non-Pluggable devices")
    _settings.growing = _settings.growing | {device} if enable else _settings.growing - {device}


def get_memory_growth(device: PhysicalDevice) -> bool | None:
    """Return what `set_memory_growth` was given for a GPU. The CPU has no such setting."""
    _check_device(device)
    return device in _settings.growing if device.device_type == "GPU" else None


def set_soft_device_placement(enabled: bool) -> None:
    """Choose whether asking for a missing device gives the CPU, or raises."""
    _settings.soft_placement = bool(enabled)


def get_soft_device_placement() -> bool:
    """Whether asking for a missing device gives the CPU."""
    return _settings.soft_placement


def set_log_device_placement(enabled: bool) -> None:
    """Ask to be told where operations run. Nothing is logged: look at `Tensor.device`."""
    _settings.log_placement = bool(enabled)


def get_log_device_placement() -> bool:
    """Return what `set_log_device_placement` was given."""
    return _settings.log_placement


def enable_op_determinism() -> None:
    """Ask for the same results on every run. On the CPU, with a seed, they always are.

    On a GPU it applies to the graphs that are compiled from now on.
    """
    xla_settings.is_deterministic = True


def enable_tensor_float_32_execution(enabled: bool) -> None:
    """Allow a GPU to multiply matrices with less precision. No device does."""
    _settings.tensor_float_32 = bool(enabled)


def tensor_float_32_execution_enabled() -> bool:
    """Return what `enable_tensor_float_32_execution` was given."""
    return _settings.tensor_float_32


def _thread_count(value: Any) -> int:
    if (count := operator.index(value)) < 0:
        raise ValueError(f"The number of threads must not be negative, got {count}.")
    return count


def set_intra_op_parallelism_threads(num_threads: int) -> None:
    """Set how many threads share the work of one operation. 0 means one for each core."""
    from tailrace._src.native.runtime.threads import set_threads

    set_threads(intra=_thread_count(num_threads))


def get_intra_op_parallelism_threads() -> int:
    """Return how many threads share the work of one operation."""
    from tailrace._src.native.runtime.threads import get_threads

    return get_threads()[0]


def set_inter_op_parallelism_threads(num_threads: int) -> None:
    """Set how many independent operations may run at once. 0 leaves the choice to the library."""
    from tailrace._src.native.runtime.threads import set_threads

    set_threads(inter=_thread_count(num_threads))


def get_inter_op_parallelism_threads() -> int:
    """Return how many independent operations may run at once."""
    from tailrace._src.native.runtime.threads import get_threads

    return get_threads()[1]


def set_experimental_options(options: Mapping[str, Any]) -> None:
    """Switch optimiser passes, such as "constant_folding", for the graphs that are compiled from now on."""
    OPTIONS.update(options)


def get_experimental_options() -> dict[str, Any]:
    """Return the optimiser's switches. Passing the result to `set_experimental_options` restores them."""
    return _DEFAULT_OPTIONS | OPTIONS


def set_jit(enabled: bool | str) -> None:
    """Ask for graphs to be compiled. They always are."""
    _settings.jit = "autoclustering" if enabled in (True, "autoclustering") else ""


def get_jit() -> str:
    """Return "autoclustering" if `set_jit` asked for it."""
    return _settings.jit


EXPORTS = {
    "LogicalDevice": "config.LogicalDevice",
    "LogicalDeviceConfiguration": (
        "config.LogicalDeviceConfiguration config.experimental.VirtualDeviceConfiguration"
    ),
    "PhysicalDevice": "config.PhysicalDevice",
    "enable_op_determinism": "config.experimental.enable_op_determinism",
    "enable_tensor_float_32_execution": "config.experimental.enable_tensor_float_32_execution",
    "get_device_details": "config.experimental.get_device_details",
    "get_experimental_options": "config.optimizer.get_experimental_options",
    "get_inter_op_parallelism_threads": "config.threading.get_inter_op_parallelism_threads",
    "get_intra_op_parallelism_threads": "config.threading.get_intra_op_parallelism_threads",
    "get_jit": "config.optimizer.get_jit",
    "get_log_device_placement": "debugging.get_log_device_placement",
    "get_logical_device_configuration": (
        "config.get_logical_device_configuration config.experimental.get_virtual_device_configuration"
    ),
    "get_logger": "get_logger",
    "get_memory_growth": "config.experimental.get_memory_growth",
    "get_soft_device_placement": "config.get_soft_device_placement",
    "get_visible_devices": "config.get_visible_devices config.experimental.get_visible_devices",
    "gpu_device_name": "test.gpu_device_name",
    "is_gpu_available": "test.is_gpu_available",
    "list_logical_devices": "config.list_logical_devices config.experimental.list_logical_devices",
    "list_physical_devices": "config.list_physical_devices config.experimental.list_physical_devices",
    "set_experimental_options": "config.optimizer.set_experimental_options",
    "set_inter_op_parallelism_threads": "config.threading.set_inter_op_parallelism_threads",
    "set_intra_op_parallelism_threads": "config.threading.set_intra_op_parallelism_threads",
    "set_jit": "config.optimizer.set_jit",
    "set_log_device_placement": "debugging.set_log_device_placement",
    "set_logical_device_configuration": (
        "config.set_logical_device_configuration config.experimental.set_virtual_device_configuration"
    ),
    "set_memory_growth": "config.experimental.set_memory_growth",
    "set_soft_device_placement": "config.set_soft_device_placement",
    "set_visible_devices": "config.set_visible_devices config.experimental.set_visible_devices",
    "tensor_float_32_execution_enabled": "config.experimental.tensor_float_32_execution_enabled",
}
