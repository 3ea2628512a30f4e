"""Feature crosses: every way to pick one value from the same row of each input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.api.sparse.entries import (
    Entries,
    as_entries,
    bound_of,
    counts_of,
    sparse_if_ragged,
    sparse_op,
)
from tailrace._src.api.strings import text
from tailrace._src.api.strings.hashing import fingerprints
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import argsort, gather
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce, running
from tailrace._src.primitives.sizes import as_size, expect_same
from tailrace._src.primitives.strings.hashes import SEED, combined
from tailrace._src.values.sparse import SparseTensor


def _features(inputs: Any) -> list[Any]:
    if not isinstance(inputs, (list, tuple)):
        raise TypeError("Inputs must be a list")
    if not inputs:
        raise ValueError("A cross needs at least one input.")
    # TensorFlow takes the sparse inputs first.
    return sorted(map(sparse_if_ragged, inputs), key=lambda x: not isinstance(x, SparseTensor))


def _choices(inputs: Sequence[Any]) -> tuple[Entries, list[Tensor], list[Tensor]]:
    """Return the places of the crosses, each input's values, and which of those each cross takes."""
    features = [as_entries(x, "cross") for x in inputs]
    if any(feature.rank != 2 for feature in features):
        raise rejection(ShapeError(f"the inputs must have rank 2, not {[x.rank for x in features]}"), "cross")
    batch, counts = features[0].sizes[0], []
    totals = ix.broadcast(convert(1, dtypes.int64), [batch])
    for feature in features:
        own = expect_same(feature.places[0], [batch], feature.sizes[:1], "cross", "the batch sizes")
        counts.append(counts_of(own, batch))
        totals = totals * counts[-1]
    ends, count = running(totals, 0), as_size(reduce(totals, [0]))
    # A cross's row is the number of rows that end at or before it.
    rows = ix.slice_axis(running(counts_of(ends, count + 1), 0), 0, 0, count)
    columns = ix.iota(count) - gather(ends - totals, [rows])
    left, picks = columns, list[Tensor]()
    # The last input changes fastest.
    for given, feature, each in reversed(list(zip(inputs, features, counts))):
        radix = gather(each, [rows])
        pick = gather(running(each, 0, exclusive=True), [rows]) + left % radix
        picks.insert(
            0, gather(argsort(feature.places[0]), [pick]) if isinstance(given, SparseTensor) else pick
        )
        left = left // radix
    values = [x if (x := f.values).dtype is dtypes.string else ew.cast(x, dtypes.int64) for f in features]
    return Entries([rows, columns], columns, [batch, bound_of(totals - 1)]), values, picks


@sparse_op
def joined_crosses(inputs: Sequence[Any], separator: Any) -> SparseTensor:
    """Like `cross`, for dense and sparse inputs in the order given."""
    places, values, picks = _choices(inputs)
    words = [gather(x if x.dtype is dtypes.string else text.as_string(x), [i]) for x, i in zip(values, picks)]
    if not isinstance(separator, (str, bytes)):
        words, separator = [part for word in words for part in (separator, word)][1:], ""
    return places._replace(values=text.join(words, separator)).sparse()


@sparse_op
def hashed_crosses(inputs: Sequence[Any], buckets: int, key: int) -> SparseTensor:
    """Like `cross_hashed`, for dense and sparse inputs in the order given."""
    places, values, picks = _choices(inputs)
    hashes = convert(np.uint64(key % 2**64))
    for x, pick in zip(values, picks):
        each = fingerprints(x) if x.dtype is dtypes.string else ew.cast(x, dtypes.uint64)
        hashes = combined(hashes, gather(each, [pick]))
    return places._replace(
        values=ew.cast(hashes % convert(np.uint64(buckets or dtypes.int64.max)), dtypes.int64)
    ).sparse()


def cross(inputs: Any, name: str | None = None, separator: Any = None) -> SparseTensor:
    """Cross the rows of dense, sparse or ragged matrices, and join each cross with `separator` or "_X_"."""
    return joined_crosses(_features(inputs), "_X_" if separator is None else separator)


def cross_hashed(
    inputs: Any, num_buckets: int = 0, hash_key: int | None = None, name: str | None = None
) -> SparseTensor:
    """Like `cross`, but return TensorFlow's hash of each, modulo `num_buckets` unless that is 0."""
    if num_buckets < 0:
        raise rejection(ShapeError(f"`num_buckets` must not be negative, got {num_buckets}"), "cross_hashed")
    return hashed_crosses(_features(inputs), num_buckets, hash_key or SEED)


EXPORTS = {"cross": "sparse.cross", "cross_hashed": "sparse.cross_hashed"}
