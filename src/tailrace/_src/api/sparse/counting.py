"""Counting the integers in sparse tensors, and counts that are themselves sparse."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.sparse.conversion import map_values, to_dense
from tailrace._src.api.sparse.entries import (
    Entries,
    Groups,
    as_entries,
    bound_of,
    every_element,
    require_none,
    sparse_if_ragged,
    sparse_op,
)
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import nonzero
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import as_size, dims, expect_same, larger, smaller
from tailrace._src.values.sparse import SparseTensor


@sparse_op
def _counts(
    values: Any, weights: Any, by_row: bool, minlength: Any, maxlength: Any, is_binary: bool, dtype: Any
) -> SparseTensor:
    entries = as_entries(values, "bincount")
    bins = ew.cast(ew.operands("bincount", ew.INTEGERS, entries.values)[0], dtypes.int64)
    bins = require_none(bins, bins < 0, "bincount: Input values must all be non-negative, unlike number {}")
    if weights is None:
        amounts = ix.broadcast(convert(1, dtypes.as_dtype(dtype or entries.values.dtype)), dims(bins))
    elif isinstance(weights, SparseTensor) != isinstance(values, SparseTensor):
        raise ValueError("`weights` must be the same kind of tensor as the values: dense, sparse or ragged.")
    elif isinstance(weights, SparseTensor):
        amounts = map_values(lambda _, own: own, values, weights).values
    else:
        dense = every_element(convert(weights))
        amounts = expect_same(dense.values, dense.sizes, entries.sizes, "bincount", "weights and values")
    if by_row and entries.rank > 2:
        raise rejection(ShapeError(f"with `axis=-1` the rank must be 1 or 2, not {entries.rank}"), "bincount")
    rows = entries.along([0] if by_row and entries.rank == 2 else [])
    length = larger(bound_of(bins), 0 if minlength is None else as_size(minlength))
    counted = Entries([*rows.places, bins], ew.stop_gradient(amounts), [*rows.sizes, length])
    if maxlength is not None:
        most = as_size(maxlength)
        counted = counted.picked(nonzero(bins < most))._replace(sizes=[*rows.sizes, smaller(length, most)])
    groups = Groups.of(counted.keys("bincount"))
    distinct = counted.picked(groups.firsts)
    return (distinct if is_binary else distinct._replace(values=groups.combined(counted.values))).sparse()


def _checked_counts(
    values: Any, weights: Any, axis: Any, minlength: Any, maxlength: Any, is_binary: bool, dtype: Any
) -> SparseTensor:
    if weights is not None and is_binary:
        raise ValueError("Arguments `binary_output` and `weights` are mutually exclusive.")
    if axis not in (None, 0, -1):
        raise ValueError(f"Unsupported value for argument axis={axis}. Only 0 and -1 are supported.")
    values, weights = sparse_if_ragged(values), sparse_if_ragged(weights)
    return _counts(values, weights, axis == -1, minlength, maxlength, is_binary, dtype)


def bincount(
    values: Any,
    weights: Any = None,
    axis: int | None = 0,
    minlength: Any = None,
    maxlength: Any = None,
    binary_output: bool = False,
    name: str | None = None,
) -> SparseTensor:
    """Like `tf.math.bincount`, for a dense, sparse or ragged tensor, but the result is sparse."""
    counts = _checked_counts(values, weights, axis, minlength, maxlength, binary_output, None)
    if maxlength is None:
        return counts
    # Unlike the dense function, this one has `maxlength` bins even if no value is as large.
    entries = Entries.of(counts, "bincount")
    return entries._replace(sizes=[*entries.sizes[:-1], as_size(maxlength)]).sparse()


def dense_bincount(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Tensor:
    """Serve `tf.math.bincount` for a sparse tensor. The zeros that are not stored are not counted."""
    counts = _checked_counts(arr, weights, axis, minlength, maxlength, binary_output, dtype)
    return to_dense(counts, validate_indices=False)


EXPORTS = {"bincount": "sparse.bincount"}
