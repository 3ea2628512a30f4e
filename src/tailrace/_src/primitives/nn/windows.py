"""Sliding windows, and the convolution and pooling that are built from them.

Channels come last and nothing is padded here: callers transpose and pad first.
"""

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
from tailrace._src.core.tensor import Array, Tensor, rank_of
from tailrace._src.core.types import Dims, TensorType, Type, compatible
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.batching import Batch, along_axis
from tailrace._src.primitives.linalg.matmul import MATMUL, batch_contract, contract
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import Size, dims

Ints = tuple[int, ...]


def _infer_windows(x: Type, window: Dims, axis: int, strides: Ints, dilations: Ints) -> TensorType:
    shape, end = ix.known_dims(x), axis + len(window)
    if end > len(shape) or any(n is not None and n < 1 for n in window + strides + dilations):
        raise ShapeError(f"cannot slide a window of {window} with strides {strides} over shape {shape}")
    counts = tuple(
        None if n is None or k is None else max(0, (n - (k - 1) * d - 1) // s + 1)
        for n, k, s, d in zip(shape[axis:], window, strides, dilations)
    )
    return TensorType(x.dtype, shape[:axis] + counts + window + shape[end:])


def _windows(x: Array, window: Ints, axis: int, strides: Ints, dilations: Ints) -> Array:
    shape: Any = _infer_windows(TensorType(dtypes.bool_, x.shape), window, axis, strides, dilations).shape
    end = axis + len(window)
    steps = [a * b for factors in (strides, dilations) for a, b in zip(x.strides[axis:], factors)]
    return np.lib.stride_tricks.as_strided(x, shape, (*x.strides[:axis], *steps, *x.strides[end:]))


WINDOWS = Primitive(
    "windows",
    _infer_windows,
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
    result = TensorType(x.dtype, shape[:axis] + ix.check_sizes(space) + shape[end:])
    if not compatible(
        _infer_windows(result, shape[end - len(space) : end], axis, strides, dilations).shape, shape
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


# Convolution and its two adjoints. Each one's gradients are the other two.
# x is [batch, space..., in], w is [window..., in, out] and y is [batch, places..., out].


def _infer_conv(x: Type, w: Type, **how: Ints) -> TensorType:
    image, kernel = ix.known_dims(x), ix.known_dims(w)
    if not len(image) == len(kernel) == len(how["strides"]) + 2 or not compatible(image[-1:], kernel[-2:-1]):
        raise ShapeError(f"input of shape {image} does not fit filters of shape {kernel}")
    return MATMUL.infer(_infer_windows(x, kernel[:-2], 1, **how), w, 0, len(kernel) - 1)  # type: ignore[no-any-return]


def _expand_conv(x: Tensor, w: Tensor, **how: Ints) -> Tensor:
    return contract(windows(x, dims(w)[:-2], 1, **how), w, 0, rank_of(w) - 1)


def _infer_conv_input(y: Type, w: Type, space: Dims, **how: Ints) -> TensorType:
    x = TensorType(y.dtype, (*ix.known_dims(y)[:1], *ix.check_sizes(space), *ix.known_dims(w)[-2:-1]))
    if not compatible(_infer_conv(x, w, **how).shape, y.shape):
        raise ShapeError(f"convolving {x.shape} with filters of shape {w.shape} does not give {y.shape}")
    return x


def _expand_conv_input(y: Tensor, w: Tensor, space: Sequence[Size], **how: Ints) -> Tensor:
    return overlap_add(contract(y, ix.move_axis(w, -1, 0)), space, 1, **how)


def _infer_conv_filter(x: Type, y: Type, window: Dims, **how: Ints) -> TensorType:
    w = TensorType(y.dtype, (*window, *ix.known_dims(x)[-1:], *ix.known_dims(y)[-1:]))
    if not compatible(_infer_conv(x, w, **how).shape, y.shape):
        raise ShapeError(f"convolving {x.shape} with filters of shape {w.shape} does not give {y.shape}")
    return w


def _expand_conv_filter(x: Tensor, y: Tensor, window: Sequence[Size], **how: Ints) -> Tensor:
    cut = len(window) + 1
    return contract(
        ix.transpose(windows(x, window, 1, **how), [*range(cut, 2 * cut), *range(cut)]), y, 0, cut
    )


def more_images(batch: Batch, x: Tensor, *shared: Tensor, **attrs: Any) -> Tensor:
    """The batching rule that makes one batch of all the examples' images, if they share the rest."""
    _, count, *rest = dims(x)
    y = apply(batch.primitive, ix.reshape(x, [batch.size * count, *rest]), *shared, **attrs)
    return ix.reshape(y, [batch.size, count, *dims(y)[1:]])


def _batch_conv(batch: Batch, x: Tensor, w: Tensor, **how: Ints) -> Tensor:
    if not batch.flags[1]:
        return more_images(batch, x, w, **how)
    seen = windows(x, dims(w)[1:-2], 2 if batch.flags[0] else 1, **how)
    return batch_contract(batch, seen, w, 0, rank_of(w) - 2)


def _batch_conv_input(batch: Batch, y: Tensor, w: Tensor, space: Sequence[Size], **how: Ints) -> Tensor:
    if not batch.flags[1]:
        return more_images(batch, y, w, space=space, **how)
    return overlap_add(batch_contract(batch, y, ix.move_axis(w, -1, 1), 0, 1), space, 2, **how)


CONV = Primitive(
    "conv",
    _infer_conv,
    gradient=[
        lambda g, y, x, w, **how: conv_input(g, w, dims(x)[1:-1], **how),
        lambda g, y, x, w, **how: conv_filter(x, g, dims(w)[:-2], **how),
    ],
    expand=_expand_conv,
    batch=_batch_conv,
)
CONV_INPUT = Primitive(
    "conv_input",
    _infer_conv_input,
    gradient=[
        lambda g, x, y, w, space, **how: conv(g, w, **how),
        lambda g, x, y, w, space, **how: conv_filter(g, y, dims(w)[:-2], **how),
    ],
    expand=_expand_conv_input,
    sizes=("space",),
    batch=_batch_conv_input,
)
CONV_FILTER = Primitive(
    "conv_filter",
    _infer_conv_filter,
    gradient=[
        lambda g, w, x, y, window, **how: conv_input(y, g, dims(x)[1:-1], **how),
        lambda g, w, x, y, window, **how: conv(x, g, **how),
    ],
    expand=_expand_conv_filter,
    sizes=("window",),
)


def conv(x: Tensor, w: Tensor, strides: Ints, dilations: Ints) -> Tensor:
    """Correlate [batch, space..., in] with filters [window..., in, out]."""
    return apply(CONV, x, w, strides=strides, dilations=dilations)


def conv_input(y: Tensor, w: Tensor, space: Sequence[Size], strides: Ints, dilations: Ints) -> Tensor:
    """The adjoint of `conv` in its input: a transposed convolution."""
    return apply(CONV_INPUT, y, w, space=tuple(space), strides=strides, dilations=dilations)


def conv_filter(x: Tensor, y: Tensor, window: Sequence[Size], strides: Ints, dilations: Ints) -> Tensor:
    """The adjoint of `conv` in its filters."""
    return apply(CONV_FILTER, x, y, window=tuple(window), strides=strides, dilations=dilations)


def window_axes(window: Ints) -> range:
    """The axes that run over one window, in what `windows` gives for [batch, space..., channels]."""
    return range(1 + len(window), 1 + 2 * len(window))


def _infer_max_pool(x: Type, window: Ints, **how: Ints) -> TensorType:
    shape = ix.known_dims(_infer_windows(x, window, 1, **how))
    return TensorType(x.dtype, tuple(n for i, n in enumerate(shape) if i not in window_axes(window)))


def _max_pool_gradient(g: Tensor, y: Tensor, x: Tensor, window: Ints, **how: Ints) -> Tensor:
    # The first of equal values takes the whole gradient.
    seen, axes = windows(x, window, 1, **how), window_axes(window)
    order = ix.reshape(ix.iota(math.prod(window), dtypes.int32), window + (1,) * (rank_of(seen) - axes.stop))
    found = (seen == ix.insert_axes(y, axes)) | (seen != seen)
    first = reduce(ew.select(found, order, dtypes.int32.max), axes, "minimum", keepdims=True)
    routed = ew.select(order == first, ix.insert_axes(g, axes), 0)
    return overlap_add(routed, dims(x)[1 : 1 + len(window)], 1, **how)


MAX_POOL = Primitive(
    "max_pool",
    _infer_max_pool,
    gradient=[_max_pool_gradient],
    expand=lambda x, window, **how: reduce(windows(x, window, 1, **how), window_axes(window), "maximum"),
    batch=more_images,
)


def max_pool(x: Tensor, window: Ints, strides: Ints, dilations: Ints) -> Tensor:
    """Take the maximum of each window over the axes after the first."""
    return apply(MAX_POOL, x, window=window, strides=strides, dilations=dilations)
