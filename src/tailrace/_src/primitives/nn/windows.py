"""Sliding windows, from which convolution and pooling are built."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import apply
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.primitive import Kind, Primitive
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.core.types import Dims, TensorType, Type, compatible
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.batching import Batching, along_axis
from tailrace._src.primitives.math.elementwise import NUMBERS, common_dtype
from tailrace._src.primitives.sizes import Size, dims, larger

Ints = tuple[int, ...]


def infer_windows(x: Type, window: Dims, axis: int, strides: Ints, dilations: Ints) -> TensorType:
    shape, end = ix.known_dims(x), axis + len(window)
    if end > len(shape) or any(n is not None and n < 1 for n in window + strides + dilations):
        raise ShapeError(f"cannot slide a window of {window} with strides {strides} over shape {shape}")
    counts = tuple(
        None if n is None or k is None else max(0, (n - (k - 1) * d - 1) // s + 1)
        for n, k, s, d in zip(shape[axis:], window, strides, dilations)
    )
    return TensorType(x.dtype, shape[:axis] + counts + window + shape[end:])


def _windows(x: Array, window: Ints, axis: int, strides: Ints, dilations: Ints) -> Array:
    shape: Any = infer_windows(TensorType(dtypes.bool_, x.shape), window, axis, strides, dilations).shape
    end = axis + len(window)
    steps = [a * b for factors in (strides, dilations) for a, b in zip(x.strides[axis:], factors)]
    return np.lib.stride_tricks.as_strided(x, shape, (*x.strides[:axis], *steps, *x.strides[end:]))


WINDOWS = Primitive(
    "windows",
    infer_windows,
    _windows,
    [lambda g, y, x, window, axis, **how: overlap_add(g, dims(x)[axis : axis + len(window)], axis, **how)],
    sizes=("window",),
    kind=Kind.VIEW,
    batch=along_axis,
)


def windows(x: Tensor, window: Sequence[Size], axis: int, strides: Ints, dilations: Ints) -> Tensor:
    """Turn [before..., space..., after...] into [before..., places..., window..., after...]."""
    return apply(WINDOWS, x, window=tuple(window), axis=axis, strides=strides, dilations=dilations)


def _infer_overlap_add(x: Type, space: Dims, axis: int, strides: Ints, dilations: Ints) -> TensorType:
    shape, end = ix.known_dims(x), axis + 2 * len(space)
    result = TensorType(common_dtype([x], NUMBERS + "b"), shape[:axis] + ix.check_sizes(space) + shape[end:])
    if not compatible(
        infer_windows(result, shape[end - len(space) : end], axis, strides, dilations).shape, shape
    ):
        raise ShapeError(f"windows of shape {shape} with strides {strides} do not come from sizes {space}")
    return result


def _overlap_add(x: Array, space: Ints, axis: int, strides: Ints, dilations: Ints) -> Array:
    middle, end = axis + len(space), axis + 2 * len(space)
    result = np.zeros(x.shape[:axis] + space + x.shape[end:], x.dtype)
    view = _windows(result, x.shape[middle:end], axis, strides, dilations)
    # With either the place or the offset in the window fixed, no two elements meet.
    low, high = min((axis, middle), (middle, end), key=lambda span: math.prod(x.shape[span[0] : span[1]]))
    for fixed in itertools.product(*map(range, x.shape[low:high])):
        key: tuple[Any, ...] = (*(slice(None),) * low, *fixed)
        view[key] += x[key]
    return result


OVERLAP_ADD = Primitive(
    "overlap_add",
    _infer_overlap_add,
    _overlap_add,
    [lambda g, y, x, space, axis, **how: windows(g, dims(x)[axis + len(space) :][: len(space)], axis, **how)],
    sizes=("space",),
    batch=along_axis,
)


def overlap_add(x: Tensor, space: Sequence[Size], axis: int, strides: Ints, dilations: Ints) -> Tensor:
    """Add each window back where `windows` would take it from a tensor with these spatial sizes."""
    return apply(OVERLAP_ADD, x, space=tuple(space), axis=axis, strides=strides, dilations=dilations)


def places(space: Sequence[Size], window: Sequence[Size], strides: Ints, dilations: Ints) -> list[Size]:
    """Return how often a window fits along each axis."""
    axes = zip(space, window, strides, dilations)
    return [larger((n - (k - 1) * d - 1) // s + 1, 0) for n, k, s, d in axes]


def same_margins(
    space: Sequence[Size], window: Sequence[Size], strides: Ints, dilations: Ints
) -> tuple[list[Size], list[Size]]:
    """Return the cells that "SAME" padding adds before and after each axis."""
    totals = [
        (k - 1) * d if s == 1 else larger((k - 1) * d - (n + s - 1) % s, 0)
        for n, k, s, d in zip(space, window, strides, dilations)
    ]
    return [total // 2 for total in totals], [total - total // 2 for total in totals]


def window_axes(rank: int) -> range:
    """The axes that run over one window, in what `windows` gives for [batch, space..., channels]."""
    return range(1 + rank, 1 + 2 * rank)


def more_images(batch: Batching, x: Tensor, *shared: Tensor, **attrs: Any) -> Tensor | None:
    """The batching rule that makes one batch of all the examples' images, if they share the rest."""
    if any(batch.flags[1:]):
        return None
    _, count, *rest = dims(x)
    y = apply(batch.primitive, ix.reshape(x, [batch.size * count, *rest]), *shared, **attrs)
    return ix.reshape(y, [batch.size, count, *dims(y)[1:]])
