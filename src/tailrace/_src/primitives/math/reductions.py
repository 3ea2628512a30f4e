"""Primitives that combine the elements along axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.arrays import QUIET
from tailrace._src.core.dispatch import apply
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.hooks import eager_kernel
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.shortcuts import LARGE, MEDIUM, eager_tensor
from tailrace._src.core.tensor import Array, Tensor, rank_of
from tailrace._src.core.types import TensorType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import COMBINERS, scatter
from tailrace._src.primitives.array.indexing import known_dims
from tailrace._src.primitives.batching import along_axis
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.convert import constant
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.elementwise import NUMBERS, REALS, common_dtype
from tailrace._src.primitives.math.sums import LONGEST_PLAIN_SUM, add_along, total_dtype
from tailrace._src.primitives.sizes import dim, dims, product

# On booleans, "maximum" is any and "minimum" is all.
_KINDS = {"add": NUMBERS, "multiply": NUMBERS, "maximum": REALS + "b", "minimum": REALS + "b"}


def identity_of(combine: str, dtype: DType) -> Array:
    """Return what a reduction of no elements gives."""
    value: Any = 1 if combine in ("multiply", "minimum") else 0
    if combine in ("maximum", "minimum") and dtype.kind != "b":
        low, high = (-np.inf, np.inf) if dtype.kind == "f" else (dtype.min, dtype.max)
        value = low if combine == "maximum" else high
    return np.array(value, dtype.numpy)


def _infer_reduce(x: Type, axes: tuple[int, ...], combine: str) -> TensorType:
    kept = tuple(n for axis, n in enumerate(known_dims(x)) if axis not in axes)
    return TensorType(common_dtype([x], _KINDS[combine]), kept)


def _wide(x: Array) -> Any:
    """Half-precision values are combined in float32."""
    return np.float32 if x.dtype.itemsize == 2 and x.dtype.kind not in "iu" else x.dtype


def _reduce(x: Array, axes: tuple[int, ...], combine: str) -> Any:
    if not axes:
        # NumPy would add each element to +0, which loses the sign of a zero.
        return x
    if x.itemsize >= 4 and 0 < x.size <= LONGEST_PLAIN_SUM:
        return COMBINERS[combine].reduce(x, axes, x.dtype)
    if x.size:
        return add_along(x, axes) if combine == "add" else COMBINERS[combine].reduce(x, axes, _wide(x))
    shape = [n for axis, n in enumerate(x.shape) if axis not in axes]
    return np.broadcast_to(identity_of(combine, dtypes.as_dtype(x.dtype)), shape)


def _quick_reduce(x: Tensor, axes: tuple[int, ...], combine: str) -> Tensor | None:
    if x.dtype.kind not in _KINDS[combine]:
        return None
    if x._value.size >= MEDIUM and (found := eager_kernel(REDUCE, (x,), {"axes": axes, "combine": combine})):
        return found[0]
    return eager_tensor(QUIET.copy().run(_reduce, x._value, axes, combine), x.dtype)


def _reduce_gradient(g: Tensor, y: Tensor, x: Tensor, axes: tuple[int, ...], combine: str) -> Tensor:
    g = ix.insert_axes(g, axes)
    if combine == "add":
        return ix.broadcast(g, dims(x))
    if combine == "multiply":
        others = _product_gradient(x, axes)
        return g * (ew.conj(others) if x.dtype.is_complex else others)
    # Ties share the gradient.
    chosen = ew.cast(x == ix.insert_axes(y, axes), x.dtype)
    return chosen / reduce(chosen, axes, "add", keepdims=True) * g


def product_of_others(x: Tensor, axis: int) -> Tensor:
    """For each element, multiply the others along an axis. No division, so zeros are safe."""
    before = running(x, axis, "multiply", exclusive=True)
    return before * running(x, axis, "multiply", exclusive=True, reverse=True)


def _product_gradient(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    perm = [*axes, *(axis for axis in range(rank_of(x)) if axis not in axes)]
    moved = ix.transpose(x, perm)
    shape = dims(moved)
    flat = ix.reshape(moved, [product(shape[: len(axes)]), *shape[len(axes) :]])
    return ix.transpose(ix.reshape(product_of_others(flat, 0), shape), ix.inverse_permutation(perm))


REDUCE = Primitive(
    "reduce",
    _infer_reduce,
    _reduce,
    [_reduce_gradient],
    shortcut=_quick_reduce,
    never_fails=True,
    batch=lambda batch, x, axes, combine: reduce(x, [axis + 1 for axis in axes], combine),
)


def reduce(x: Tensor, axes: Sequence[int], combine: str = "add", keepdims: bool = False) -> Tensor:
    """Combine along sorted, non-negative axes with "add", "multiply", "maximum" or "minimum"."""
    y = apply(REDUCE, x, axes=tuple(axes), combine=combine)
    return ix.insert_axes(y, axes) if keepdims else y


def _infer_argreduce(x: Type, axis: int, combine: str) -> TensorType:
    if known_dims(x)[axis] == 0:
        raise ShapeError(f"Reduction axis {axis} is empty in shape {x.shape}")
    return TensorType(dtypes.int64, _infer_reduce(x, (axis,), combine).shape)


def _expand_argreduce(x: Tensor, axis: int, combine: str) -> Tensor:
    count = dim(x, axis)
    x = require(x, count > 0, f"argreduce: Reduction axis {axis} is empty")
    found = x == reduce(x, [axis], combine, keepdims=True)
    if x.dtype.is_floating:
        found = found | (x != x)
    # Narrow indices fill twice as many lanes.
    dtype = dtypes.int32 if type(count) is int and count < 2**31 else dtypes.int64
    first = reduce(ew.select(found, ix.positions(x, axis, dtype), dtype.max), [axis], "minimum")
    return ew.cast(first, dtypes.int64)


def _argreduce(x: Array, axis: int, combine: str) -> Any:
    return x.argmax(axis) if combine == "maximum" else x.argmin(axis)


def _quick_argreduce(x: Tensor, axis: int, combine: str) -> Tensor | None:
    is_plain = x.dtype.kind in REALS and 0 < x._value.size < LARGE and x._value.ndim
    return eager_tensor(_argreduce(x._value, axis, combine), dtypes.int64) if is_plain else None


ARGREDUCE = Primitive(
    "argreduce",
    _infer_argreduce,
    _argreduce,
    gradient=(),
    shortcut=_quick_argreduce,
    expand=_expand_argreduce,
    batch=along_axis,
)


def argreduce(x: Tensor, axis: int, combine: str) -> Tensor:
    """Return the index of the first "maximum" or "minimum" along an axis, or of the first NaN."""
    return apply(ARGREDUCE, x, axis=axis, combine=combine)


def _cumulative_gradient(g: Tensor, y: Tensor, x: Tensor, axis: int, combine: str) -> Tensor:
    if combine == "add":
        return running(g, axis, "add", reverse=True)
    if combine == "multiply":
        # Dividing y by x is right before the first zero. That zero's own gradient leaves it out.
        conj = ew.conj if x.dtype.is_complex else ew.identity
        zeros = running(ew.cast(x == 0, dtypes.int32), axis, "add")
        first = (x == 0) & (zeros == 1)
        without = running(ew.select(first, 1, x), axis, "multiply")
        before = running(g * conj(y), axis, "add", reverse=True) / conj(ew.select(x == 0, 1, x))
        return ew.select(first, running(g * conj(without), axis, "add", reverse=True), before)
    source = running(ew.select(x == y, ix.positions(x, axis), 0), axis, "maximum")
    indices = [source if i == axis else ix.positions(x, i) for i in range(rank_of(x))]
    return scatter(ix.full_like(x), g, indices, 0, "add")


def _cumulative(x: Array, axis: int, combine: str) -> Any:
    wide = total_dtype(dtypes.as_dtype(x.dtype), x.shape[axis]).numpy if combine == "add" else _wide(x)
    return COMBINERS[combine].accumulate(x, axis, wide)


CUMULATIVE = Primitive(
    "cumulative",
    lambda x, axis, combine: TensorType(common_dtype([x], _KINDS[combine]), known_dims(x)),
    _cumulative,
    [_cumulative_gradient],
    batch=along_axis,
)


def running(
    x: Tensor, axis: int, combine: str = "add", exclusive: bool = False, reverse: bool = False
) -> Tensor:
    """Return the running sum, product, maximum or minimum along a non-negative axis."""
    if reverse:
        return ix.flip(running(ix.flip(x, [axis]), axis, combine, exclusive), [axis])
    if exclusive:
        low = [int(i == axis) for i in range(rank_of(x))]
        start = constant(identity_of(combine, x.dtype), x.dtype)
        x = ix.slice_axis(ix.pad(x, low, [0] * len(low), start), axis, 0, dim(x, axis))
    return apply(CUMULATIVE, x, axis=axis, combine=combine)
