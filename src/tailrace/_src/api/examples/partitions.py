"""Making the value of a `RaggedFeature` from its parsed values and partitions.

A *group* is what one `Feature` holds: a whole example's values, or one step's. Each group has its own
partitions, which count from its own first value. Here they become row splits that run through all groups.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.api.array.joining import repeat
from tailrace._src.api.examples.features import (
    RaggedFeature,
    RowLengths,
    RowLimits,
    RowSplits,
    UniformRowLength,
    ValueRowIds,
)
from tailrace._src.api.ragged.tensor import RaggedTensor
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather, scatter
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce, running
from tailrace._src.primitives.sizes import dim, dims


def keys_of(feature: RaggedFeature) -> list[str]:
    """Return the keys of the features that hold its partitions, outermost first."""
    return [x.key for x in feature.partitions if not isinstance(x, UniformRowLength)]


def splits_of(lengths: Tensor) -> Tensor:
    """Return where each row starts, and where the last ends."""
    return ix.pad(running(ix.reshape(lengths, [dim(lengths, 0) if rank_of(lengths) else 1]), 0), [1], [0])


def lengths_of(splits: Tensor) -> Tensor:
    """Undo `splits_of`."""
    lengths: Tensor = _tail(splits) - _head(splits)
    return lengths


def _head(x: Tensor) -> Tensor:
    return ix.slice_axis(x, 0, 0, dim(x, 0) - 1)


def _tail(x: Tensor) -> Tensor:
    return ix.slice_axis(x, 0, 1, dim(x, 0) - 1)


def _checked(x: Tensor, holds: Tensor, key: str) -> Tensor:
    name = key.replace("{", "{{").replace("}", "}}")
    message = f"The partitions of the feature {name!r} do not fit its values."
    return require(x, reduce(holds, [0], "minimum"), message)


def _divided(key: str, partition: Any, numbers: Tensor, own: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
    """Return the splits of the rows, and those of the groups in rows.

    `own` splits the partition's `numbers` into groups, and `groups` splits the values.
    """
    counts = lengths_of(own)
    numbers = _checked(numbers, numbers >= 0, key)
    if isinstance(partition, RowLengths):
        return splits_of(numbers), own
    owners = repeat(ix.iota(dim(counts, 0)), counts)
    if isinstance(partition, ValueRowIds):
        rows = splits_of(scatter(ix.full_like(counts), numbers + 1, [owners], 0, "maximum"))
        ids = _checked(numbers, own == groups, key) + gather(rows, [owners])
        ids = _checked(ids, _head(padded := ix.pad(ids, [1], [0])) <= _tail(padded), key)
        empty = ix.zeros([ix.take(rows, dim(counts, 0))], dtypes.int64)
        return splits_of(scatter(empty, ix.full_like(ids, 1), [ids], 0, "add")), rows
    places = numbers + gather(groups, [owners])
    if isinstance(partition, RowLimits):
        return ix.pad(places, [1], [0]), own
    if isinstance(partition, RowSplits):
        # A group's last split only repeats where the next group starts.
        own = splits_of(ew.maximum(counts - 1, 0))
        dropped = repeat(_head(splits_of(counts) - own), lengths_of(own))
        is_last = ix.iota(dim(places, 0)) + 1 == gather(splits_of(counts), [owners + 1])
        places = _checked(places, ~is_last | (places == gather(groups, [owners + 1])), key)
        places = gather(places, [ix.iota(dim(dropped, 0)) + dropped])
    return ix.concat([places, ix.slice_axis(groups, 0, dim(counts, 0), 1)], 0), own


def ragged(key: str, feature: RaggedFeature, parts: Sequence[Sequence[Tensor]]) -> Any:
    """Return a feature's value, given the parsed results of its values and of each of `keys_of`."""

    def nested(values: Any, splits: Tensor) -> Any:
        return RaggedTensor.from_row_splits(values, ew.cast(splits, feature.row_splits_dtype), validate=False)

    values: Any
    (values, *outer), *others = parts
    if not feature.partitions and len(outer) == 1 and not rank_of(outer[0]):
        return values
    groups = splits_of(outer[-1])
    for partition in reversed(feature.partitions):
        if isinstance(partition, UniformRowLength):
            length = partition.length
            groups = _checked(groups, groups % length == 0, key) // length
            if isinstance(values, Tensor):
                values = ix.reshape(values, [dim(values, 0) // length, length, *dims(values)[1:]])
            else:
                values = RaggedTensor.from_uniform_row_length(values, length, validate=feature.validate)
            continue
        numbers, *lengths = others.pop()
        own = splits_of(lengths[-1])
        if len(outer) > 1:
            own = _checked(own, ix.reshape(lengths[0] == outer[0], [dim(splits_of(outer[0]), 0) - 1]), key)
        splits, rows = _divided(key, partition, numbers, own, groups)
        splits = _checked(splits, lengths_of(splits) >= 0, key)
        values, groups = nested(values, _checked(splits, gather(splits, [rows]) == groups, key)), rows
    if len(outer) > 1:
        values, groups = nested(values, groups), splits_of(outer[0])
    return nested(values, groups) if rank_of(outer[0]) else values
