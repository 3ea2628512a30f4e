"""Crosses of features, as ragged tensors."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.ragged.creation import as_values
from tailrace._src.api.ragged.tensor import RaggedTensor
from tailrace._src.api.strings.crosses import hashed_crosses, joined_crosses
from tailrace._src.core import dtypes
from tailrace._src.primitives.strings.hashes import SEED
from tailrace._src.values.sparse import SparseTensor


def _features(inputs: Any) -> list[Any]:
    if not isinstance(inputs, (list, tuple)) or not inputs:
        raise TypeError("`inputs` must be a list of at least one dense, sparse or ragged matrix.")
    found: list[Any] = [x if isinstance(x, SparseTensor) else as_values(x) for x in inputs]
    for x in found:
        if x.shape.rank not in (None, 2) or not (x.dtype is dtypes.string or x.dtype.is_integer):
            raise ValueError(
                f"Only matrices of strings or integers can be crossed, not {x.dtype.name} {x.shape}."
            )
    return [x.to_sparse() if isinstance(x, RaggedTensor) else x for x in found]


def cross(inputs: Any, name: str | None = None) -> Any:
    """Join, with "_X_", each way of choosing one value from the same row of every input."""
    return RaggedTensor.from_sparse(joined_crosses(_features(inputs), "_X_"))


def cross_hashed(
    inputs: Any, num_buckets: int = 0, hash_key: int | None = None, name: str | None = None
) -> Any:
    """Like `cross`, but return TensorFlow's hash of each, modulo `num_buckets` unless that is 0."""
    if num_buckets and num_buckets < 0:
        raise ValueError(f"`num_buckets` must not be negative, got {num_buckets}.")
    key = SEED if hash_key is None else hash_key
    return RaggedTensor.from_sparse(hashed_crosses(_features(inputs), num_buckets or 0, key))


EXPORTS = {"cross": "ragged.cross", "cross_hashed": "ragged.cross_hashed"}
