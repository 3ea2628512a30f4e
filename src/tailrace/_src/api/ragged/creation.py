"""Making ragged tensors from Python's lists and from ranges."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.api.ragged.partition import (
    RowPartition,
    everywhere,
    greatest,
    index_vector,
    wide,
)
from tailrace._src.api.ragged.tensor import RaggedTensor, Values, divided
from tailrace._src.core import dtypes
from tailrace._src.core.argument_use import Use, uses
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.convert import convert, convert_all, is_tensor_like
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import as_size, broadcast_sizes, dims


def _is_row(item: Any) -> bool:
    return isinstance(item, (list, tuple)) or (isinstance(item, (np.ndarray, Tensor)) and bool(item.ndim))


def _joined(rows: Sequence[Any]) -> Any:
    """Return the items of rows, end to end. Arrays of numbers are not taken apart."""
    if isinstance(rows, np.ndarray) and rows.ndim > 1:
        return rows.reshape(len(rows) * rows.shape[1], *rows.shape[2:])
    are_arrays = all(type(row) is np.ndarray and row.dtype.kind in "biufc" for row in rows)
    if are_arrays and len({(row.shape[1:], row.dtype) for row in rows}) == 1:
        return np.concatenate(rows)
    return list(itertools.chain.from_iterable(rows))


def _levels(pylist: Any) -> tuple[list[list[int]], Any]:
    """Return the lengths of the lists at each depth below the first, and all the scalars."""
    levels, items = [], pylist
    while len(items):
        if isinstance(items, np.ndarray) and items.dtype != object:
            are_rows = {items.ndim > 1}
        else:
            are_rows = (
                {False}
                if set(map(type, items)) <= {int, float, bool, str, bytes}
                else set(map(_is_row, items))
            )
        if len(are_rows) > 1:
            raise ValueError("all scalar values must have the same nesting depth")
        if are_rows == {False}:
            break
        levels.append(list(map(len, items)))
        items = _joined(items)
    return levels, items


@uses(Use.TEXT)
def constant(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Any = None,
    name: str | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> Any:
    """Make a ragged tensor of nested lists. By default every axis but the first is ragged."""
    if isinstance(pylist, RaggedTensor):
        raise TypeError("pylist may not be a RaggedTensor.")
    dtype, splits_dtype = None if dtype is None else dtypes.as_dtype(dtype), dtypes.as_dtype(row_splits_dtype)
    if not _is_row(pylist):
        if ragged_rank or inner_shape:
            raise ValueError(f"Invalid pylist={pylist!r}: a scalar has no ragged or inner axes.")
        return convert(pylist, dtype)
    levels, scalars = _levels(pylist)
    if ragged_rank is None:
        ragged_rank = len(levels) - len(inner_shape or ())
        ragged_rank = ragged_rank if len(scalars) else max(1, ragged_rank)
    if ragged_rank < 0 or (ragged_rank > len(levels) and len(scalars)):
        raise ValueError(f"Invalid ragged_rank={ragged_rank}: the scalars are at depth {len(levels) + 1}.")
    levels += [[]] * (ragged_rank - len(levels))
    if any(len(set(lengths)) > 1 for lengths in levels[ragged_rank:]):
        raise ValueError("inner values have inconsistent shape")
    inner = tuple(lengths[0] for lengths in levels[ragged_rank:])
    if inner_shape is not None:
        if inner != tuple(inner_shape)[: None if len(scalars) else len(inner)]:
            raise ValueError(f"The inner values have shape {inner}, and not the inner_shape {inner_shape}.")
        inner = tuple(inner_shape)
    count = sum(levels[ragged_rank - 1]) if ragged_rank else len(pylist)
    flat = ix.reshape(convert(scalars, dtype), (count, *inner))
    splits = [np.cumsum([0, *lengths], dtype=splits_dtype.numpy) for lengths in levels[:ragged_rank]]
    return divided(flat, *(RowPartition(convert(x)) for x in splits))


def as_values(value: Any, hint: DType | None = None) -> Values:
    """Convert an operand to a tensor, or to a ragged tensor if its lists differ in length."""
    if isinstance(value, RaggedTensor):
        return value
    if isinstance(value, (list, tuple)) and not any(map(is_tensor_like, value)):
        levels, scalars = _levels(value)
        if any(len(set(lengths)) > 1 for lengths in levels):
            return constant(value, convert(scalars, None, hint).dtype)  # type: ignore[no-any-return]
    return convert(value, None, hint)


def as_all_values(values: Sequence[Any]) -> list[Values]:
    """Convert operands that should share a dtype: the first tensor's."""
    hint = next((x.dtype for x in values if isinstance(x, (Tensor, RaggedTensor))), None)
    return [as_values(x, hint) for x in values]


def range_(
    starts: Any,
    limits: Any = None,
    deltas: Any = 1,
    dtype: Any = None,
    name: str | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> Any:
    """Make a row of `tf.range(start, limit, delta)` for each element of vectors, which broadcast."""
    given = (0, starts, deltas) if limits is None else (starts, limits, deltas)
    if dtype is None:
        order = [dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64]
        found = [x.dtype for x in convert_all(given)]
        if any(each not in order for each in found):
            raise TypeError(f"ragged.range takes int32, int64, float32 or float64, not {found}.")
        dtype = max(found, key=order.index)
    dtype = dtypes.as_dtype(dtype)
    parts = [ew.cast(convert(x, None, dtype), dtype) for x in given]
    if any(rank_of(x) > 1 for x in parts):
        raise ValueError("The starts, limits and deltas of ragged.range must be scalars or vectors.")
    shape = broadcast_sizes((1,), *map(dims, parts))
    start, limit, delta = (ix.broadcast(x, shape) for x in parts)
    delta = require(delta, everywhere(delta != 0), "ragged.range: Requires delta != 0")
    lengths = -((start - limit) // delta) if dtype.is_integer else ew.ceil((limit - start) / delta)
    rows = RowPartition.from_lengths(ew.maximum(wide(lengths), 0), dtypes.as_dtype(row_splits_dtype))
    return divided(rows.spread(start) + ew.cast(rows.positions, dtype) * rows.spread(delta), rows)


def row_splits_to_segment_ids(splits: Any, name: str | None = None, out_type: Any = None) -> Tensor:
    """Return the row of each value, given where the rows start and end."""
    vector = index_vector(splits, "splits")
    if vector.shape[0] == 0:
        raise ValueError("Invalid row_splits: []")
    return ew.cast(RowPartition(vector).ids, dtypes.as_dtype(out_type or vector.dtype))


def segment_ids_to_row_splits(
    segment_ids: Any, num_segments: Any = None, out_type: Any = None, name: str | None = None
) -> Tensor:
    """Return where the rows start and end, given the row of each value."""
    ids = index_vector(segment_ids, "segment_ids")
    count = greatest(wide(ids), -1) + 1 if num_segments is None else as_size(num_segments)
    return RowPartition.from_ids(ids, count, dtypes.as_dtype(out_type or ids.dtype)).stored


EXPORTS = {
    "constant": "ragged.constant",
    "range_": "ragged.range",
    "row_splits_to_segment_ids": "ragged.row_splits_to_segment_ids",
    "segment_ids_to_row_splits": "ragged.segment_ids_to_row_splits",
}
