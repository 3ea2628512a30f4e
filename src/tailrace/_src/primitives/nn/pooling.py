"""Maximum and average pooling of [batch, space..., channels], and their gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import apply
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import Dims, TensorType, Type, compatible
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.nn.windows import (
    Ints,
    infer_windows,
    more_images,
    overlap_add,
    same_margins,
    window_axes,
    windows,
)
from tailrace._src.primitives.sizes import Size, dims


def _infer(x: Type, window: Ints, strides: Ints, dilations: Ints, same: bool = False) -> TensorType:
    shape, seen = ix.known_dims(x), ix.known_dims(infer_windows(x, window, 1, strides, dilations))
    if len(shape) != len(window) + 2:
        raise ShapeError(f"cannot slide a window of {window} over shape {shape}")
    places = seen[1 : 1 + len(window)]
    if same:
        places = tuple(None if n is None else -(-n // stride) for n, stride in zip(shape[1:], strides))
    return TensorType(x.dtype, (shape[0], *places, shape[-1]))


def _source_of(x: Type, *results: Type, **how: Any) -> Type:
    """Return `x`, having checked that pooling it gives these types."""
    pooled = _infer(x, **how)
    for y in results:
        if y.dtype is not x.dtype or not compatible(pooled.shape, y.shape):
            raise ShapeError(f"pooling {x.shape} does not give {y.shape}")
    return x


def _reduced(x: Tensor, combine: str, window: Ints, **how: Ints) -> Tensor:
    return reduce(windows(x, window, 1, **how), window_axes(len(window)), combine)


def _winners(x: Tensor, y: Tensor, window: Ints, **how: Ints) -> Tensor:
    """Mark the first cell of each window of `x` that holds its maximum, which is in `y`."""
    seen, axes = windows(x, window, 1, **how), window_axes(len(window))
    order = ix.reshape(ix.iota(math.prod(window), dtypes.int32), (*window, 1))
    found = (seen == ix.insert_axes(y, axes)) | (seen != seen)
    return order == reduce(ew.select(found, order, dtypes.int32.max), axes, "minimum", keepdims=True)


def _to_winners(x: Tensor, y: Tensor, g: Tensor, window: Ints, **how: Ints) -> Tensor:
    routed = ew.select(_winners(x, y, window, **how), ix.insert_axes(g, window_axes(len(window))), 0)
    return overlap_add(routed, dims(x)[1:-1], 1, **how)


def _from_winners(h: Tensor, _: Tensor, x: Tensor, y: Tensor, g: Tensor, window: Ints, **how: Ints) -> Tensor:
    picked = ew.select(_winners(x, y, window, **how), windows(h, window, 1, **how), 0)
    return reduce(picked, window_axes(len(window)))


# It pads nothing: the caller does, with the lowest value.
MAX_POOL = Primitive(
    "max_pool",
    _infer,
    gradient=[lambda g, y, x, **how: apply(MAX_POOL_GRAD, x, y, g, **how)],
    expand=lambda x, **how: _reduced(x, "maximum", **how),
    batch=more_images,
)
MAX_POOL_GRAD: Primitive = Primitive(
    "max_pool_grad", _source_of, gradient=[None, None, _from_winners], expand=_to_winners
)


def max_pool(x: Tensor, window: Ints, strides: Ints, dilations: Ints) -> Tensor:
    """Take the maximum of each window. The first of equal values gets the whole gradient."""
    return apply(MAX_POOL, x, window=window, strides=strides, dilations=dilations)


def _sums(x: Tensor, same: bool, **how: Ints) -> Tensor:
    if same:
        low, high = same_margins(dims(x)[1:-1], **how)
        x = ix.pad(x, [0, *low, 0], [0, *high, 0])
    return _reduced(x, "add", **how)


def _per_cell(y: Tensor, space: Sequence[Size], same: bool, **how: Ints) -> Tensor:
    """Divide by the number of cells in each window. Padding does not count."""
    if not same:
        return y / math.prod(how["window"])
    return y / _sums(ix.broadcast(convert(1, y.dtype), [1, *space, 1]), same, **how)


def _average(x: Tensor, **how: Any) -> Tensor:
    return ew.cast(_per_cell(_sums(ew.widened(x), **how), dims(x)[1:-1], **how), x.dtype)


def _spread(y: Tensor, space: Sequence[Size], same: bool, window: Ints, **how: Ints) -> Tensor:
    batch, *places, channels = dims(y)
    shares = _per_cell(ew.widened(y), space, same, window=window, **how)
    seen = ix.broadcast(ix.insert_axes(shares, window_axes(len(window))), [batch, *places, *window, channels])
    if not same:
        return ew.cast(overlap_add(seen, space, 1, **how), y.dtype)
    low, high = same_margins(space, window, **how)
    padded = overlap_add(seen, [a + n + b for a, n, b in zip(low, space, high)], 1, **how)
    return ew.cast(ix.slice_(padded, [0, *low, 0], [batch, *space, channels]), y.dtype)


def _infer_spread(y: Type, space: Dims, **how: Any) -> Type:
    shape = ix.known_dims(y)
    return _source_of(TensorType(y.dtype, (*shape[:1], *ix.check_sizes(space), *shape[-1:])), y, **how)


AVG_POOL = Primitive(
    "avg_pool",
    _infer,
    gradient=[lambda g, y, x, **how: apply(AVG_POOL_GRAD, g, space=dims(x)[1:-1], **how)],
    expand=_average,
    batch=more_images,
)
AVG_POOL_GRAD: Primitive = Primitive(
    "avg_pool_grad",
    _infer_spread,
    gradient=[lambda g, x, y, space, **how: avg_pool(g, **how)],
    expand=_spread,
    sizes=("space",),
)


def avg_pool(x: Tensor, window: Ints, strides: Ints, dilations: Ints, same: bool = False) -> Tensor:
    """Take the mean of each window of floats. With `same`, windows reach over the edges as "SAME" says."""
    return apply(AVG_POOL, x, window=window, strides=strides, dilations=dilations, same=same)
