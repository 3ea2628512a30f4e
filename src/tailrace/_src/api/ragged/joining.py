"""Joining, cutting, repeating and reversing ragged tensors."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from tailrace._src.api.array import gathering, joining
from tailrace._src.api.ragged.creation import as_all_values, as_values
from tailrace._src.api.ragged.indexing import getitem, take_rows
from tailrace._src.api.ragged.partition import RowPartition, wide
from tailrace._src.api.ragged.shaping import expand_dims, with_flat
from tailrace._src.api.ragged.tensor import (
    RaggedTensor,
    Values,
    axis_of,
    divided,
    known_rank,
    lifted,
    nrows_of,
)
from tailrace._src.core import dtypes
from tailrace._src.core.overloads import overload
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import argsort, scatter
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.sizes import (
    Size,
    as_size,
    as_sizes,
    dim,
    dims,
    expect_same,
    is_known,
    larger,
    product,
    static_ints,
)


def _side_by_side(parts: Sequence[RaggedTensor]) -> Any:
    """Join the rows that have the same index."""
    first = parts[0]._rows
    lengths = [
        expect_same(x._rows.lengths, [x._rows.nrows], [first.nrows], "concat", "the numbers of rows")
        for x in parts
    ]
    offsets = list(itertools.accumulate(ix.reshape(x, [first.nrows]) for x in lengths))
    rows = RowPartition.from_lengths(offsets[-1], first.dtype)
    starts = [rows.starts, *(rows.starts + offset for offset in offsets[:-1])]
    places = ix.concat([x._rows.ranges(start) for x, start in zip(parts, starts)], 0)
    values = joined([x.values for x in parts], 0)
    if isinstance(values, RaggedTensor):
        order = scatter(ix.full_like(places), ix.iota(dim(places, 0)), [places])
        return divided(take_rows(values, order), rows)
    return divided(scatter(ix.full_like(values), values, [places]), rows)


def joined(values: Sequence[Values], axis: int) -> Any:
    """Join along an axis that is not negative."""
    dtype = next((x._rows.dtype for x in values if isinstance(x, RaggedTensor)), None)
    if dtype is None:
        return joining.concat(list(values), axis)
    parts: list[RaggedTensor] = [lifted(x, 1, dtype) for x in values]
    first = parts[0]._rows
    if axis == 0:
        rows = RowPartition.from_lengths(ix.concat([x._rows.lengths for x in parts], 0), dtype)
        return divided(joined([x.values for x in parts], 0), rows)
    if axis == 1:
        return _side_by_side(parts)
    inner = [with_flat(x.values, first.matching(x._rows, x.flat_values, "concat")) for x in parts]
    return divided(joined(inner, axis - 1), first.as_ragged())


def _parts(values: Any) -> list[Values]:
    parts = as_all_values(values if isinstance(values, (list, tuple)) else [values])
    if not parts:
        raise ValueError("There is nothing to join.")
    if len(ranks := set(map(known_rank, parts))) > 1:
        raise ValueError(f"The tensors to join must have one rank, not {sorted(ranks)}.")
    return parts


@overload(joining.concat, RaggedTensor)
def _concat(values: Any, axis: Any, name: str | None = None) -> Any:
    parts = _parts(values)
    return parts[0] if len(parts) == 1 else joined(parts, axis_of(parts[0], axis))


@overload(joining.stack, RaggedTensor)
def stack(values: Any, axis: Any = 0, name: str | None = None) -> Any:
    """Join tensors, whose shapes may differ, along a new axis of a ragged tensor."""
    parts = _parts(values)
    axis = axis_of(parts[0], axis, extra=1)
    if not known_rank(parts[0]):
        return joining.stack(parts)
    if axis == 0 and known_rank(parts[0]) == 1:
        # As in TensorFlow, the rows of vectors have int32 splits.
        lengths = ix.size_tensor(tuple(map(nrows_of, parts)), dtypes.int64)
        return divided(joined(parts, 0), RowPartition.from_lengths(lengths, dtypes.int32))
    # Dense parts may differ along their first two axes, as pictures do.
    parts = [lifted(x, min(known_rank(x) - 1, 1)) for x in parts]
    return joined([lifted(expand_dims(x, axis)) for x in parts], axis)


def _tiled(x: Values, multiples: Sequence[Size]) -> Any:
    if not isinstance(x, RaggedTensor):
        return joining.tile(x, list(multiples))
    down, across, *inner = multiples
    if not is_known(down, 1):
        x = take_rows(x, ix.iota(product([x._rows.nrows, down])) % larger(x._rows.nrows, 1))
    assert isinstance(x, RaggedTensor)
    rows, values = x._rows, _tiled(x.values, [1, *inner])
    if is_known(across, 1):
        return divided(values, rows)
    lengths = require(rows.lengths, across >= 0, "tile: `multiples` must not be negative") * across
    longer = RowPartition.from_lengths(
        lengths, rows.dtype, None if rows.uniform is None else rows.uniform * across
    )
    return divided(
        take_rows(values, longer.spread(rows.starts) + longer.positions % longer.spread(rows.lengths)), longer
    )


@overload(joining.tile, RaggedTensor)
def _tile(input: RaggedTensor, multiples: Any, name: str | None = None) -> Any:
    if len(counts := as_sizes(multiples)) != known_rank(input):
        raise ValueError(f"`multiples` needs one entry for each axis of {input.shape}.")
    return _tiled(input, counts)


@overload(joining.reverse, RaggedTensor)
def _reverse(tensor: RaggedTensor, axis: Any, name: str | None = None) -> Any:
    axes = {axis_of(tensor, each) for each in static_ints(axis, "axis")}
    return getitem(
        tensor, tuple(slice(None, None, -1 if i in axes else None) for i in range(known_rank(tensor)))
    )


@overload(joining.split, RaggedTensor)
def _split(
    value: RaggedTensor, num_or_size_splits: Any, axis: Any = 0, num: Any = None, name: str | None = None
) -> list[Any]:
    axis = axis_of(value, axis)
    if 0 < axis <= value.ragged_rank and value._partitions[axis - 1].uniform is None:
        raise ValueError("Cannot split a ragged dimension.")
    places = joining.split(ix.iota(value._bounds()[axis]), num_or_size_splits, 0, num)
    limits = [0, *itertools.accumulate(dim(x, 0) for x in places)]
    return [getitem(value, (*[slice(None)] * axis, slice(*ends))) for ends in itertools.pairwise(limits)]


def by_ids(data: Values, ids: Values, name: str) -> tuple[Any, Tensor]:
    """Flatten integers, and the leading axes of `data` that they cover."""
    if known_rank(ids) > known_rank(data):
        raise ValueError(f"{name}: the shape of the data, {data.shape}, must start with {ids.shape}.")
    if not known_rank(ids):
        data, ids = expand_dims(data, 0), expand_dims(ids, 0)
    while known_rank(ids) > 1:
        outer, owners = lifted(data), lifted(ids)
        data, ids = (
            outer.values,
            with_flat(owners.values, outer._rows.matching(owners._rows, owners.flat_values, name)),
        )
    assert isinstance(ids, Tensor)
    return data, expect_same(wide(ids), dims(ids), [nrows_of(data)], name, "the numbers of ids and rows")


def stack_dynamic_partitions(data: Any, partitions: Any, num_partitions: Any, name: str | None = None) -> Any:
    """Deal the slices of `data` into the rows of a ragged tensor, each to the one that `partitions` names."""
    owners = as_values(partitions, dtypes.int32)
    values, ids = by_ids(as_values(data), owners, "dynamic_partition")
    order = argsort(ids)
    dtype = values._rows.dtype if isinstance(values, RaggedTensor) else owners.dtype
    return divided(
        take_rows(values, order), RowPartition.from_ids(take_rows(ids, order), as_size(num_partitions), dtype)
    )


@overload(gathering.dynamic_partition, RaggedTensor)
def _dynamic_partition(data: Any, partitions: Any, num_partitions: int, name: str | None = None) -> list[Any]:
    return list(stack_dynamic_partitions(data, partitions, int(num_partitions)))


EXPORTS = {"stack": "ragged.stack", "stack_dynamic_partitions": "ragged.stack_dynamic_partitions"}
