"""Picking and placing elements by indices and masks."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from tailrace._src.api.array import shortcuts
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import DTypeError, NotStaticError, ShapeError
from tailrace._src.core.shortcuts import shortcut
from tailrace._src.core.tensor import Tensor, rank_of, static_dims
from tailrace._src.core.types import Shape
from tailrace._src.primitives.array import gather as picking
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import as_indices, nonzero, scatter
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.rank_rules import known_shape, sizes_of
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert, convert_all
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import (
    Size,
    as_axis,
    as_size,
    as_sizes,
    dims,
    expect_same,
    larger,
    product,
)
from tailrace._src.values.slicing import masked


def _batch_positions(x: Tensor, index: Tensor, batch_dims: int, name: str) -> tuple[Tensor, list[Tensor]]:
    """Return `x`, checked against the batch of `index`, and an index for each batch axis."""
    x = expect_same(x, dims(x)[:batch_dims], dims(index)[:batch_dims], name, "the batch dimensions")
    return x, [ix.positions(index, axis) for axis in range(batch_dims)]


@shortcut(shortcuts.gather)
@op(axis=0)
def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: Any = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Tensor:
    """Pick slices along an axis. The first `batch_dims` axes of `params` and `indices` go in step.

    An index that is negative or too large is an error.
    """
    x, index = convert(params), as_indices(indices)
    if not batch_dims:
        return picking.gather(x, [index], as_axis(0 if axis is None else axis, rank_of(x), "gather"))
    rank = rank_of(index)
    if not -rank <= batch_dims <= rank:
        raise rejection(ShapeError(f"`batch_dims` is {batch_dims}, but `indices` has rank {rank}"), "gather")
    axis = as_axis(batch_dims if axis is None else axis, rank_of(x), "gather")
    batch = batch_dims + rank if batch_dims < 0 else batch_dims
    if axis < batch:
        raise rejection(ShapeError(f"axis {axis} is one of the {batch} batch dimensions"), "gather")
    x, positions = _batch_positions(x, index, batch, "gather")
    picked = picking.gather(ix.move_axis(x, axis, batch), [*positions, index])
    # The axes between the batch and `axis` go back in front of those of the indices.
    between = range(rank, rank + axis - batch)
    return ix.transpose(
        picked, [*range(batch), *between, *range(batch, rank), *range(between.stop, rank_of(picked))]
    )


def _coordinates(x: Tensor, indices: Any, axis: int, policy: str, name: str) -> tuple[Tensor, list[Tensor]]:
    """Take the last axis of `indices` apart, into an index for each axis from `axis` on.

    They index the tensor that is returned, which is `x` with perhaps one more axis or row.
    """
    if policy not in ("", "DEFAULT", "ERROR", "IGNORE"):
        raise ValueError(f"`bad_indices_policy` must be DEFAULT, ERROR or IGNORE, got {policy!r}.")
    index = as_indices(indices)
    shape = static_dims(index)
    if len(shape) <= axis:
        raise rejection(ShapeError(f"`indices` must have rank {axis + 1} or more, not {len(shape)}"), name)
    if shape[-1] is None:
        raise NotStaticError("The last dimension of `indices` is not known while tracing.")
    if axis + shape[-1] > rank_of(x):
        raise rejection(ShapeError(f"cannot index {axis + shape[-1]} axes of shape {x.shape}"), name)
    if shape[-1] == 0:
        # An empty index picks everything, as index 0 of a new axis does.
        return ix.insert_axes(x, [axis]), [ix.zeros(dims(index)[:-1], index.dtype)]
    columns = [ix.take(index, i, len(shape) - 1) for i in range(shape[-1])]
    return _divert_bad(x, columns, axis) if policy == "IGNORE" else (x, columns)


def _divert_bad(x: Tensor, columns: list[Tensor], axis: int) -> tuple[Tensor, list[Tensor]]:
    """Add a row of zeros to `x`, and send the coordinates that are out of range there."""
    sizes, columns = dims(x)[axis:], [ew.cast(column, dtypes.int64) for column in columns]
    good = functools.reduce(operator.and_, [(i >= 0) & (i < n) for i, n in zip(columns, sizes)])
    padded = ix.pad(x, [0] * rank_of(x), [1 if i == axis else 0 for i in range(rank_of(x))])
    return padded, [ew.select(good, column, 0 if i else sizes[0]) for i, column in enumerate(columns)]


@shortcut(shortcuts.gather_nd)
@op
def gather_nd(
    params: Any, indices: Any, batch_dims: int = 0, name: str | None = None, bad_indices_policy: str = ""
) -> Tensor:
    """Pick the elements or slices whose coordinates lie along the last axis of `indices`."""
    if batch_dims < 0:
        raise ValueError(f"`batch_dims` must not be negative, got {batch_dims}.")
    x, columns = _coordinates(convert(params), indices, batch_dims, bad_indices_policy, "gather_nd")
    x, positions = _batch_positions(x, columns[0], batch_dims, "gather_nd")
    return picking.gather(x, positions + columns)


@op(result="tensor")
def _scatter_nd(tensor: Any, indices: Any, updates: Any, combine: str, policy: str) -> Tensor:
    whole, updates = convert_all((tensor, updates))
    if whole.dtype is dtypes.bool_ and combine == "add":
        combine = "maximum"
    x, columns = _coordinates(whole, indices, 0, policy, "scatter_nd")
    result = scatter(x, updates, columns, 0, combine)
    if x is whole:
        return result
    return ix.take(result, 0) if rank_of(x) > rank_of(whole) else ix.slice_axis(result, 0, 0, dims(whole)[0])


@op(result=sizes_of("shape"))
def scatter_nd(
    indices: Any, updates: Any, shape: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """Return zeros of `shape`, with `updates` added at the coordinates in `indices`."""
    updates = convert(updates)
    return _scatter_nd(ix.zeros(as_sizes(shape), updates.dtype), indices, updates, "add", bad_indices_policy)


@shortcut(shortcuts.tensor_scatter_nd_update)
def tensor_scatter_nd_update(tensor: Any, indices: Any, updates: Any, name: str | None = None) -> Tensor:
    """Return `tensor` with `updates` put at the coordinates in `indices`. The last of duplicates wins."""
    return _scatter_nd(tensor, indices, updates, "set", "")


def tensor_scatter_nd_add(
    tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """Return `tensor` with `updates` added at the coordinates in `indices`."""
    return _scatter_nd(tensor, indices, updates, "add", bad_indices_policy)


def tensor_scatter_nd_sub(
    tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """Return `tensor` with `updates` subtracted at the coordinates in `indices`."""
    x, updates = convert_all((tensor, updates))
    return _scatter_nd(x, indices, -updates, "add", bad_indices_policy)


def tensor_scatter_nd_max(
    tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """Return `tensor` with the elements at the coordinates in `indices` raised to at least `updates`."""
    return _scatter_nd(tensor, indices, updates, "maximum", bad_indices_policy)


def tensor_scatter_nd_min(
    tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """Return `tensor` with the elements at the coordinates in `indices` lowered to at most `updates`."""
    return _scatter_nd(tensor, indices, updates, "minimum", bad_indices_policy)


@op
def boolean_mask(tensor: Any, mask: Any, axis: Any = None, name: str | None = "boolean_mask") -> Tensor:
    """Keep the parts of `tensor` where `mask` is true. The mask covers the axes from `axis` on."""
    x = convert(tensor)
    return masked(x, convert(mask), 0 if axis is None else as_axis(axis, rank_of(x), "boolean_mask"))


def _unravel(flat: Tensor, sizes: tuple[Size, ...]) -> list[Tensor]:
    """Return the coordinates of positions that count through a shape in row-major order."""
    coordinates = []
    for n in sizes[:0:-1]:
        coordinates.append(flat % n)
        flat = flat // n
    return [flat, *reversed(coordinates)]


@op(result=2)
def _true_coordinates(condition: Tensor) -> Tensor:
    sizes = dims(condition)
    flat = nonzero(ix.reshape(ew.cast(condition, dtypes.bool_), [product(sizes)]))
    if not sizes:
        return ix.zeros([*dims(flat), 0], dtypes.int64)
    return ix.stack(_unravel(flat, tuple(larger(n, 1) for n in sizes)), 1)


@shortcut(shortcuts.where)
def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """Choose `x` where `condition` holds and `y` elsewhere. Without those, list where it holds."""
    if x is None and y is None:
        return _true_coordinates(convert(condition))
    if x is None or y is None:
        raise ValueError("`x` and `y` must both be given, or neither.")
    if isinstance(condition, (np.ndarray, np.generic)):
        condition = convert(condition, dtypes.bool_)
    return ew.select(condition, x, y)


@op(dims=1)
def unravel_index(indices: Any, dims: Any, name: str | None = None) -> Tensor:
    """Turn row-major positions in a shape into coordinates, which lie along the first axis."""
    index, sizes = as_indices(indices), as_sizes(dims)
    flat = _in_range(index, product(sizes), "unravel_index: an index")
    return ew.cast(ix.stack(_unravel(flat, sizes)), index.dtype)


def _in_range(index: Tensor, limit: Size, what: str) -> Tensor:
    """Return integers as int64, and fail unless all are in [0, limit)."""
    if not index.dtype.is_integer:
        raise rejection(DTypeError(f"expected integers, got {index.dtype.name}"), what)
    index = ew.cast(index, dtypes.int64)
    ok = reduce((index >= 0) & (index < limit), range(rank_of(index)), "minimum")
    return require(index, ok, what + " is not in [0, {})", limit)


def _as_rows(data: Tensor, index: Tensor, name: str) -> tuple[Tensor, Tensor]:
    """Flatten `index`, and the leading axes of `data` that match it."""
    outer, sizes = dims(index), dims(data)
    data = expect_same(data, sizes[: len(outer)], outer, name, "the leading dimensions of data and indices")
    count = product(outer)
    return ix.reshape(data, [count, *sizes[len(outer) :]]), ix.reshape(index, [count])


@op
def dynamic_partition(
    data: Any, partitions: Any, num_partitions: int, name: str | None = None
) -> list[Tensor]:
    """Deal the slices of `data` into `num_partitions` tensors, each to the one that `partitions` names."""
    rows, owners = _as_rows(convert(data), as_indices(partitions), "dynamic_partition")
    owners = _in_range(owners, int(num_partitions), "dynamic_partition: a partition")
    return [picking.gather(rows, [nonzero(owners == i)]) for i in range(num_partitions)]


def _stitched_shape(call: Any) -> Shape:
    for index, part in zip(map(known_shape, call.indices), map(known_shape, call.data)):
        if index is not None and part is not None:
            return (None, *part[len(index) :])
    return None


@op(result=_stitched_shape)
def dynamic_stitch(indices: Any, data: Any, name: str | None = None) -> Tensor:
    """Merge tensors into one, with `data[m][i]` at row `indices[m][i]`. The last of duplicates wins."""
    if len(indices) != len(data) or not len(data):
        raise ValueError(
            f"`indices` and `data` must be lists of one length, not {len(indices)}, {len(data)}."
        )
    pairs = [_as_rows(x, as_indices(i), "dynamic_stitch") for x, i in zip(convert_all(data), indices)]
    rows, places = (ix.concat(parts, 0) for parts in zip(*pairs))
    count = as_size(ew.maximum(reduce(places, [0], "maximum"), -1)) + 1
    return scatter(ix.zeros([count, *dims(rows)[1:]], rows.dtype), rows, [places])


EXPORTS = {
    "gather": "gather",
    "gather_nd": "gather_nd",
    "scatter_nd": "scatter_nd",
    "tensor_scatter_nd_update": "tensor_scatter_nd_update",
    "tensor_scatter_nd_add": "tensor_scatter_nd_add",
    "tensor_scatter_nd_sub": "tensor_scatter_nd_sub",
    "tensor_scatter_nd_max": "tensor_scatter_nd_max",
    "tensor_scatter_nd_min": "tensor_scatter_nd_min",
    "boolean_mask": "boolean_mask",
    "where": "where",
    "unravel_index": "unravel_index",
    "dynamic_partition": "dynamic_partition",
    "dynamic_stitch": "dynamic_stitch",
}
