"""How much memory tensors take on a device."""

from __future__ import annotations

import re
from typing import Any

from tailrace._src.api.config import get_visible_devices, list_logical_devices
from tailrace._src.xla.devices import gpus

# By a GPU's id: XLA's own peak when `reset_memory_stats` was called, and the most seen in use since then.
_RESETS: dict[int, tuple[int, int]] = {}


def _gpu(device: str) -> Any:
    """Return JAX's device of this name, or None for the CPU."""
    if not (found := re.search(r"(?:^|[/:])([A-Z_]+):(\d+)$", device.upper())):
        raise ValueError(
            f'Failed parsing device name: {device!r}. It needs a type and an index, as in "GPU:0".'
        )
    kind, index = found[1], int(found[2])
    if index >= len(list_logical_devices(kind)):
        raise ValueError(f"No matching devices found for {device!r}")
    return gpus()[int(get_visible_devices(kind)[index].name.rpartition(":")[2])] if kind == "GPU" else None


def get_memory_info(device: str) -> dict[str, int]:
    """Return the "current" and "peak" bytes in use on a GPU. As in TensorFlow, the CPU's are not counted."""
    if (gpu := _gpu(device)) is None:
        return {"current": 0, "peak": 0}
    stats = gpu.memory_stats()
    current, peak = stats["bytes_in_use"], stats["peak_bytes_in_use"]
    old_peak, seen = _RESETS.get(gpu.id, (None, 0))
    if peak == old_peak:
        _RESETS[gpu.id] = peak, max(seen, current)
        peak = max(seen, current)
    return {"current": current, "peak": peak}


def reset_memory_stats(device: str) -> None:
    """Start a GPU's peak again. XLA cannot, so below the old peak it is the most that was reported."""
    if (gpu := _gpu(device)) is not None:
        stats = gpu.memory_stats()
        _RESETS[gpu.id] = stats["peak_bytes_in_use"], stats["bytes_in_use"]


EXPORTS = {
    "get_memory_info": "config.experimental.get_memory_info",
    "reset_memory_stats": "config.experimental.reset_memory_stats",
}
