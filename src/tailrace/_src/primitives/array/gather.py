"""Primitives that index by data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, errors, types
from tailrace._src.core.dispatch import CallablePrimitive, apply
from tailrace._src.core.errors import DTypeError, ShapeError
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.records import Record
from tailrace._src.core.tensor import Array, Tensor, rank_of
from tailrace._src.core.types import Dims, TensorType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.patches import Patch
from tailrace._src.primitives.batching import Batching, leading_axes
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.elementwise import REALS, common_dtype
from tailrace._src.primitives.math.sums import MOST_PLAIN_UPDATES, scatter_margins, total_dtype
from tailrace._src.primitives.sizes import Size, dim

COMBINERS = {"add": np.add, "multiply": np.multiply, "minimum": np.minimum, "maximum": np.maximum}
# For fewer indices, Python's min and max are quicker than NumPy's.
_FEW_INDICES = 32


def _infer_gather(x: Type, *indices: Type, axis: int) -> TensorType:
    shape = ix.known_dims(x)
    if any(not index.dtype.is_integer for index in indices):
        raise DTypeError("indices must be integers")
    if axis + len(indices) > len(shape):
        raise ShapeError(f"cannot index {axis + len(indices)} axes of shape {shape}")
    picked = types.broadcast_shapes(*map(ix.known_dims, indices))
    assert picked is not None
    return TensorType(x.dtype, shape[:axis] + picked + shape[axis + len(indices) :])


def _checked_key(name: str, x: Array, indices: Sequence[Array], axis: int) -> tuple[Any, ...]:
    for index, n in zip(indices, x.shape[axis:]):
        ends = index.ravel().tolist() if index.size < _FEW_INDICES else (index.min(), index.max())
        if ends and (min(ends) < 0 or max(ends) >= n):
            worst = min(ends) if min(ends) < 0 else max(ends)
            raise errors.invalid(f"{name}: index {worst} is not in [0, {n})")
    return (*(slice(None),) * axis, *indices, ...)


def _gather(x: Array, *indices: Array, axis: int) -> Array:
    key = _checked_key("gather", x, indices, axis)
    if len(indices) == 1 and indices[0].ndim and indices[0].dtype.kind == "i" and x.flags.c_contiguous:
        return x.take(indices[0], axis)
    return x[key]  # type: ignore[no-any-return]


def _gather_gradient(g: Tensor, y: Tensor, x: Tensor, *indices: Tensor, axis: int) -> Patch:
    def add_to(total: Tensor) -> Tensor:
        return scatter(total, g, indices, axis, "add")

    rows = (indices[0], g) if axis == 0 and len(indices) == 1 else None
    return Patch(add_to, lambda: add_to(ix.full_like(x)), rows)


def _with_example(indices: Sequence[Tensor], flags: Sequence[bool], size: Size) -> list[Tensor]:
    """Put the example's own number before aligned indices."""
    aligned = ix.align(indices, flags)
    return [ix.widen(ix.iota(size), max(map(rank_of, aligned)) - 1), *aligned]


def batch_gather(batch: Batching, x: Tensor, *indices: Tensor, axis: int) -> Tensor:
    """The batching rule of `GATHER`."""
    is_batched, *flags = batch.flags
    if not any(flags):
        return gather(x, indices, axis + 1)
    if is_batched:
        picked = gather(ix.move_axis(x, 0, axis), _with_example(indices, flags, batch.size), axis)
    else:
        picked = gather(x, ix.align(indices, flags), axis)
    return ix.move_axis(picked, axis, 0)


GATHER = Primitive(
    "gather",
    _infer_gather,
    _gather,
    [_gather_gradient],
    checks_values=True,
    batch=batch_gather,
)


def gather(x: Tensor, indices: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Index consecutive axes from `axis` on, as NumPy does with arrays. Negative indices fail."""
    return apply(GATHER, x, *indices, axis=axis)


def as_indices(value: Any) -> Tensor:
    """Convert indices. An empty list holds integers too."""
    indices = convert(value)
    if isinstance(value, (list, tuple)) and 0 in (indices._type.shape or ()):
        return ew.cast(indices, dtypes.int32)
    return indices


def take_along(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Pick along one axis with an index for each element of the result."""
    if rank_of(x) == 1:
        # The identity makes the gradient a tensor, and not a set of rows.
        return gather(ew.identity(x), [indices])
    return gather(x, [indices if i == axis else ix.positions(x, i) for i in range(rank_of(x))])


def _infer_scatter(x: Type, updates: Type, *indices: Type, axis: int, combine: str) -> TensorType:
    expected = _infer_gather(x, *indices, axis=axis).shape
    if not types.compatible(expected, ix.known_dims(updates)):
        raise ShapeError(f"updates have shape {updates.shape}, but the indices pick {expected}")
    return TensorType(common_dtype([x, updates]), x.shape)


def wide_totals(x: Array, updates: Array, indices: Sequence[Array]) -> np.dtype[Any] | None:
    """Return the dtype in which to add these updates, if that of `x` could drift."""
    if updates.size <= MOST_PLAIN_UPDATES and x.dtype.itemsize > 2:
        return None
    dtype, count = (
        dtypes.as_dtype(x.dtype),
        math.prod(np.broadcast_shapes(*(index.shape for index in indices))),
    )
    is_long = min(scatter_margins(dtype, count, updates.size, x.size)) >= 0
    return total_dtype(dtype, None).numpy if is_long else None


def scatter_into(x: Array, updates: Array, *indices: Array, axis: int, combine: str) -> Array:
    """Do a scatter in place."""
    key = _checked_key("scatter", x, indices, axis)
    if combine == "set":
        x[key] = updates
    elif combine == "add" and (wide := wide_totals(x, updates, indices)) is not None:
        totals = x.astype(wide)
        np.add.at(totals, key[:-1], updates.astype(wide))
        x[...] = totals
    else:
        COMBINERS[combine].at(x, key[:-1], updates)
    return x


def scatter_backward(record: Record, gs: Sequence[Tensor], wanted: Sequence[bool], _: Any) -> list[Any]:
    """Return the gradients for a scatter's tensor and updates. `autodiff.control` has a rule for loops."""
    x, updates, *indices = record.operands
    (g,), (y,) = gs, record.outputs
    axis, combine = record.attrs["axis"], record.attrs["combine"]
    if combine == "add":
        return [g, gather(g, indices, axis) if wanted[1] else None]
    if combine == "set":
        picked = gather(g, indices, axis) if wanted[1] else None
        return [scatter(g, ix.full_like(updates), indices, axis) if wanted[0] else None, picked]
    return combining_gradients(g, y, x, updates, indices, axis, combine)


def combining_gradients(
    g: Tensor, y: Tensor, x: Tensor, updates: Tensor, indices: Sequence[Tensor], axis: int, combine: str
) -> list[Tensor]:
    """Return the gradients for `x` and `updates` of a scatter that takes products, maxima or minima."""
    if combine == "multiply":
        # The product of the others, without dividing by a zero.
        is_zero = updates == 0
        safe = ew.select(is_zero, 1, updates)
        nonzero = gather(g * scatter(x, safe, indices, axis, combine), indices, axis) / safe
        zeros = gather(
            scatter(ix.full_like(x), ew.cast(is_zero, x.dtype), indices, axis, "add"), indices, axis
        )
        others = ew.select(zeros == ew.cast(is_zero, x.dtype), nonzero, 0)
        return [scatter(g, updates, indices, axis, combine), others]
    # Ties share the gradient.
    kept, won = ew.cast(x == y, g.dtype), ew.cast(updates == gather(y, indices, axis), g.dtype)
    share = g / scatter(kept, won, indices, axis, "add")
    return [share * kept, gather(share, indices, axis) * won]


def batch_scatter(
    batch: Batching, x: Tensor, updates: Tensor, *indices: Tensor, axis: int, combine: str
) -> Tensor:
    """The batching rule of `SCATTER`."""
    x, updates = batch.lifted(x, updates)
    if not any(flags := batch.flags[2:]):
        return scatter(x, updates, indices, axis + 1, combine)
    x, updates = ix.move_axis(x, 0, axis), ix.move_axis(updates, 0, axis)
    return ix.move_axis(
        scatter(x, updates, _with_example(indices, flags, batch.size), axis, combine), axis, 0
    )


SCATTER = Primitive(
    "scatter",
    _infer_scatter,
    lambda x, *rest, **attrs: scatter_into(x.copy(), *rest, **attrs),
    backward=scatter_backward,
    checks_values=True,
    updates_first_operand=True,
    batch=batch_scatter,
)


def scatter(
    x: Tensor, updates: Tensor, indices: Sequence[Tensor], axis: int = 0, combine: str = "set"
) -> Tensor:
    """Return `x` with `updates` put where `gather` would read. With "set", the last of duplicates wins."""
    return apply(SCATTER, x, updates, *indices, axis=axis, combine=combine)


def _infer_argsort(x: Type, count: Dims, descending: bool) -> TensorType:
    shape, (wanted,) = ix.known_dims(x), ix.check_sizes(count)
    common_dtype([x], REALS + "b")
    if not shape or (shape[-1] is not None and wanted is not None and wanted > shape[-1]):
        raise ShapeError(f"cannot take {wanted} elements from the last axis of {shape}")
    return TensorType(dtypes.int64, shape[:-1] + count)


def _argsort(x: Array, count: tuple[int], descending: bool) -> Array:
    x = x.astype(np.float32) if dtypes.from_numpy(x.dtype) is dtypes.bfloat16 else x
    if descending:
        backwards = np.argsort(x[..., ::-1], kind="stable")[..., ::-1]
        return np.asarray(x.shape[-1] - 1 - backwards[..., : count[0]])
    return np.argsort(x, kind="stable")[..., : count[0]]


ARGSORT = Primitive("argsort", _infer_argsort, _argsort, gradient=(), sizes=("count",), batch=leading_axes)


def argsort(x: Tensor, descending: bool = False, count: Size | None = None) -> Tensor:
    """Return the first `count` indices that sort the last axis. Ties keep their order; NaN is largest."""
    count = dim(x, -1) if count is None else count
    return apply(ARGSORT, x, count=(count,), descending=descending)


def _infer_sort(x: Type, descending: bool) -> TensorType:
    shape = ix.known_dims(x)
    return TensorType(x.dtype, _infer_argsort(x, shape[-1:] or (0,), descending).shape)


def _sort(x: Array, descending: bool) -> Array:
    # NumPy's quickest sort is not stable, which shows in the signs of zeros and the bits of NaN.
    is_plain = x.dtype.kind in "biu" or (
        x.itemsize > 2 and not (np.isnan(x) | np.signbit(x) & (x == 0)).any()
    )
    if not is_plain:
        return np.take_along_axis(x, _argsort(x, (x.shape[-1],), descending), -1)
    return np.sort(x)[..., :: -1 if descending else 1]


# A composite, as sorting the values themselves is faster than finding their order.
SORT = Primitive(
    "sort",
    _infer_sort,
    _sort,
    batch=leading_axes,
    expand=lambda x, descending: take_along(x, argsort(x, descending), rank_of(x) - 1),
)


def sort(x: Tensor, descending: bool = False) -> Tensor:
    """Sort the last axis, as `argsort` orders it."""
    return apply(SORT, x, descending=descending)


def _infer_nonzero(mask: Type) -> TensorType:
    if len(ix.known_dims(mask)) != 1 or mask.dtype is not dtypes.bool_:
        raise ShapeError(f"expected a boolean vector, got {mask.dtype.name} of shape {mask.shape}")
    return TensorType(dtypes.int64, (None,))


# Returns the positions at which a boolean vector is true.
nonzero: CallablePrimitive = CallablePrimitive("nonzero", _infer_nonzero, np.flatnonzero, gradient=())
