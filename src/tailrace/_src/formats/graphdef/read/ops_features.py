"""The ops on ragged and sparse rows that turn words and categories into features."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.math.segments import bincount
from tailrace._src.api.ragged.tensor import RaggedTensor
from tailrace._src.api.strings import crosses
from tailrace._src.core.tensor import Tensor
from tailrace._src.formats.graphdef.read.adapters import Converter
from tailrace._src.primitives.sizes import as_size
from tailrace._src.values.sparse import SparseTensor


def _counts(rows: Any, size: Tensor, weights: Tensor, is_binary: bool) -> Tensor:
    # Without weights, the op is given an empty vector.
    given, count = None if weights._type.shape == (0,) else rows.with_values(weights), as_size(size)
    return bincount(rows, given, count, count, weights.dtype, axis=-1, binary_output=is_binary)


def _ragged_counts(
    splits: Tensor, values: Tensor, size: Tensor, weights: Tensor, *, binary_output: bool = False
) -> Tensor:
    return _counts(RaggedTensor.from_row_splits(values, splits), size, weights, binary_output)


def _sparse_counts(
    indices: Tensor,
    values: Tensor,
    shape: Tensor,
    size: Tensor,
    weights: Tensor,
    *,
    binary_output: bool = False,
) -> Tensor:
    return _counts(SparseTensor(indices, values, shape), size, weights, binary_output)


def _cross(*inputs: Tensor, N: int, hashed_output: bool, num_buckets: int, hash_key: int) -> list[Tensor]:
    """The indices of N sparse matrices come first, then their values and shapes, and then dense matrices."""
    sparse = map(SparseTensor, inputs[:N], inputs[N : 2 * N], inputs[2 * N : 3 * N])
    features = [*sparse, *inputs[3 * N :]]
    found = (
        crosses.cross_hashed(features, num_buckets, hash_key % 2**64)
        if hashed_output
        else crosses.cross(features)
    )
    return [found.indices, found.values, found.dense_shape]


OPS: dict[str, Converter] = {
    "RaggedBincount": _ragged_counts,
    "SparseBincount": _sparse_counts,
    "SparseCross": _cross,
}
