"""Gradients as users hold them: tensors or `IndexedSlices`, which stand for None on some paths."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.primitives.control.presence import Flag, gate, presence
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.values.indexed_slices import IndexedSlices


def presence_of(value: Any) -> Flag:
    """Return whether a value is anything but None in eager mode."""
    tensor = value.values if isinstance(value, IndexedSlices) else value
    return presence(tensor) if type(tensor) is SymbolicTensor else value is not None


def is_optional(value: Any) -> bool:
    """Whether a value is a gradient that may be absent."""
    return value is not None and presence_of(value) is not True


def _with_values(gradient: Any, change: Callable[[Tensor], Tensor | None]) -> Any:
    if not isinstance(gradient, IndexedSlices):
        return change(convert(gradient))
    values = change(convert(gradient.values))
    return None if values is None else IndexedSlices(values, gradient.indices, gradient.dense_shape)


def only_where(gradient: Any, flag: Flag) -> Any:
    """Return a gradient that is absent unless the flag holds."""
    return gradient if gradient is None or flag is True else _with_values(gradient, lambda x: gate(x, flag))


def with_presence_of(original: Any, result: Any) -> Any:
    """Return what a function that passes None on has made of a gradient."""
    is_changed = is_optional(original) and result is not original
    return only_where(result, presence_of(original)) if is_changed else result


def new_source(result: Tensor, given: Any) -> Tensor:
    """Return an operation's result as a tensor of its own, even if there was nothing to do to `given`.

    A gradient for the result must not count the other uses of `given`.
    """
    return ew.identity(result) if result is given and result.dtype.kind in "fc" else result
