"""Gradients as users hold them: tensors or `IndexedSlices`, which stand for None on some paths."""

from __future__ import annotations

from typing import Any

from tailrace._src.core.tensor import SymbolicTensor
from tailrace._src.primitives.presence import Flag, presence
from tailrace._src.values.indexed_slices import IndexedSlices


def presence_of(value: Any) -> Flag:
    """Return whether a value is anything but None in eager mode."""
    tensor = value.values if isinstance(value, IndexedSlices) else value
    return presence(tensor) if type(tensor) is SymbolicTensor else value is not None


def is_optional(value: Any) -> bool:
    """Whether a value is a gradient that may be absent."""
    return value is not None and presence_of(value) is not True
