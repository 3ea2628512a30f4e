"""`x[...]`: integers, slices, `...`, `None`, scalar tensors and boolean masks."""

from __future__ import annotations

import contextlib
import operator
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.hooks import detours
from tailrace._src.core.tensor import EagerTensor, SymbolicTensor, Tensor, rank_of
from tailrace._src.core.types import compatible
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather, nonzero
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import (
    Size,
    as_size,
    choose,
    dims,
    expect_same,
    is_known,
    larger,
    product,
    smaller,
)

# Python's bounds may be any size, and sums of them must fit in int64.
_LARGEST_BOUND = 2**62
_PLAIN_BOUNDS = {int, type(None)}
_PLAIN_PARTS = {int, type(None), type(...)}


class Selection(NamedTuple):
    """The arguments of the slice primitive for a key, and the shape of the result."""

    start: list[Size]
    lengths: list[Size]
    step: list[Size]
    shape: list[Size]


def _index(value: Any) -> Size:
    if isinstance(value, (int, np.integer)) and not isinstance(value, bool):
        return int(value)
    if is_tensor_like(value) or isinstance(value, np.ndarray):
        tensor = convert(value)
        if tensor.dtype.is_integer and tensor._type.shape == ():
            return as_size(tensor)
    raise TypeError(
        "Only integers, slices (`:`), ellipsis (`...`), tf.newaxis (`None`) and scalar tf.int32/tf.int64"
        f" tensors are valid indices, got {value!r:.100}. Use `tf.gather` for a list of indices."
    )


def _bound(value: Any) -> Size | None:
    """Convert a start, stop or step."""
    index = None if value is None else _index(value)
    return max(-_LARGEST_BOUND, min(index, _LARGEST_BOUND)) if is_known(index) else index


def _span(key: slice, n: Size) -> tuple[Size, Size, Size]:
    """Return the start, count and step of a slice, by Python's rules."""
    start, stop, step = (_bound(part) for part in (key.start, key.stop, key.step))
    step = 1 if step is None else step
    if is_known(step, 0):
        raise rejection(ShapeError("the step must not be zero"), "slice")
    if all(part is None or is_known(part) for part in (start, stop, step, n)):
        span = range(n)[start:stop:step]
        return span.start, len(span), span.step
    if not is_known(step):
        step = require(convert(step), step != 0, "slice: the step must not be zero")
    forward = step > 0
    low = choose(forward, 0, -1)
    high = n if forward is True else choose(forward, n, n - 1)

    def bound(index: Size | None, default: Size) -> Size:
        if index is None or (is_known(index, 0) and forward is True):
            return default if index is None else 0
        if is_known(index):
            return larger(index + n, low) if index < 0 else smaller(index, high)
        return choose(index < 0, larger(index + n, low), smaller(index, high))

    first, last = bound(start, choose(forward, low, high)), bound(stop, choose(forward, high, low))
    if is_known(step, 1):
        return first, last if is_known(first, 0) else larger(last - first, 0), 1
    return first, larger(-((first - last) // step), 0), step


def region(x: Tensor, key: tuple[Any, ...]) -> Selection:
    """Work out what a key of integers, slices, `...` and `None` selects."""
    sizes = dims(x)
    spare = len(sizes) - sum(part is not None and part is not Ellipsis for part in key)
    ellipses = [i for i, part in enumerate(key) if part is Ellipsis]
    if spare < 0 or len(ellipses) > 1:
        problem = "too many indices" if spare < 0 else "more than one ellipsis"
        raise rejection(ShapeError(f"{problem} for a tensor of shape {x.shape}"), "slice")
    at = ellipses[0] if ellipses else len(key)
    found = Selection([], [], [], [])
    for part in (*key[:at], *(slice(None),) * spare, *key[at + 1 :]):
        if part is None:
            found.shape.append(1)
            continue
        n = sizes[len(found.start)]
        if isinstance(part, slice):
            start, count, step = _span(part, n)
            found.shape.append(count)
        else:
            start, count, step = _index(part), 1, 1
            if not is_known(start, 0) and not (is_known(start) and start > 0):
                # An index below -n stays as it is, so that the error names it.
                start = choose((start < 0) & (start + n >= 0), start + n, start)
        found.start.append(start)
        found.lengths.append(count)
        found.step.append(step)
    return found


@op
def masked(x: Tensor, mask: Tensor, axis: int = 0) -> Tensor:
    """Keep the parts of `x` where `mask` is true. The mask covers the axes from `axis` on."""
    end, shape = axis + rank_of(mask), dims(x)
    if axis == end:
        raise ValueError("mask cannot be scalar.")
    if not compatible(ix.known_dims(x._type)[axis:end], mask._type.shape):
        raise ValueError(f"Shapes {x.shape[axis:end]} and {mask.shape} are incompatible")
    mask = expect_same(mask, shape[axis:end], dims(mask), "boolean_mask", "the dimensions of tensor and mask")
    count = product(shape[axis:end])
    flat = ix.reshape(x, [*shape[:axis], count, *shape[end:]])
    return gather(flat, [nonzero(ix.reshape(ew.cast(mask, dtypes.bool_), [count]))], axis)


@op
def _sliced(x: Tensor, key: list[Any]) -> Tensor:
    found = region(x, tuple(slice(*part) if type(part) is list else part for part in key))
    part = ix.slice_(x, found.start, found.lengths, found.step)
    unchanged = len(found.shape) == len(found.lengths) and all(map(operator.is_, found.shape, found.lengths))
    return part if unchanged else ix.reshape(part, found.shape)


def known_sizes(x: Tensor) -> tuple[Size, ...] | None:
    """Return the elements of a symbolic vector that `tf.shape` made, or else None."""
    return x._facts.get("sizes") if type(x) is SymbolicTensor else None


def _is_static(key: Any) -> bool:
    parts = (key.start, key.stop, key.step) if type(key) is slice else (key,)
    return key is not None and all(part is None or type(part) is int for part in parts)


def _view(x: Tensor, key: Any) -> Tensor | None:
    """Let NumPy slice an eager tensor, if the key is plain. Otherwise, or if it is wrong, return None."""
    parts = key if type(key) is tuple else (key,)
    for part in parts:
        if type(part) is slice:
            if not {type(part.start), type(part.stop), type(part.step)} <= _PLAIN_BOUNDS:
                return None
        elif type(part) not in _PLAIN_PARTS:
            return None
    try:
        # With an ellipsis, NumPy returns an array even for one element.
        return EagerTensor(x._value[parts if ... in parts else (*parts, ...)], x.dtype)
    except (IndexError, ValueError):
        return None


def _key_part(part: Any) -> Any:
    if isinstance(part, slice):
        # Slices travel as lists, so that `op` finds the tensors in them.
        return [_key_part(part.start), _key_part(part.stop), _key_part(part.step)]
    # An index can only be a scalar, and saying so keeps the result's rank known.
    return ix.refine(part, ()) if type(part) is SymbolicTensor and part._type.shape is None else part


def getitem(x: Any, key: Any) -> Tensor:
    """Return `x[key]`."""
    x = convert(x)
    if type(x) is EagerTensor and not (detours and detours.own.count):
        if type(key) is EagerTensor and key.dtype.kind == "i" and not key._value.ndim:
            key = int(key._value)
        if (view := _view(x, key)) is not None:
            return view
    if (sizes := known_sizes(x)) is not None and _is_static(key):
        # `tf.shape(x)[1]` is a constant if that dimension is known. A bad key gets its error below.
        with contextlib.suppress(IndexError, ValueError):
            return ix.size_tensor(sizes[key], x.dtype)
    if isinstance(key, bool) or getattr(key, "dtype", None) == dtypes.bool_.numpy:
        return masked(x, convert(key))
    parts = key if isinstance(key, (tuple, list)) else (key,)
    if any(type(part) is list for part in parts):
        _index(key)
    for part in parts:
        # Code that tries a value as a mapping expects this TypeError, even of a scalar.
        if isinstance(part, str):
            _index(part)
    return _sliced(x, list(map(_key_part, parts)))
