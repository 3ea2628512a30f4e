"""The ops on ragged and sparse rows that turn words and categories into features."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.api.math.segments import bincount
from tailrace._src.api.ragged.strings import ngrams
from tailrace._src.api.ragged.tensor import RaggedTensor
from tailrace._src.api.strings import crosses
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.tensor import Tensor
from tailrace._src.formats.graphdef.read.adapters import Converter
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.sizes import as_size
from tailrace._src.values.sparse import SparseTensor


def _ngrams(
    words: Tensor,
    splits: Tensor,
    *,
    separator: str,
    ngram_widths: Sequence[int],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> list[Tensor]:
    rows = RaggedTensor.from_row_splits(ix.refine(words, (None,)), splits)
    pads, width = (left_pad, right_pad) if pad_width else None, pad_width if pad_width > 0 else None
    found = ngrams(rows, ngram_widths, separator, pads, width, preserve_short_sequences)
    return [found.values, found.row_splits]


def _padded(
    shape: Tensor, values: Tensor, default: Tensor, *partitions: Tensor, row_partition_types: Sequence[str]
) -> Tensor:
    rows: Any = values
    if set(row_partition_types) == {"ROW_SPLITS"}:
        rows = RaggedTensor.from_nested_row_splits(values, partitions)
    elif list(row_partition_types) == ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]:
        rows = RaggedTensor.from_value_rowids(values, partitions[1], partitions[0])
    else:
        raise NotImplementedError(f"its rows are divided by {', '.join(row_partition_types)}")
    wanted: Any = shape
    if (known := static_value(shape)) is not None:
        wanted = [None if n < 0 else n for n in known.tolist()] if known.ndim else None
    padded: Tensor = rows.to_tensor(default, shape=wanted)
    return padded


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
    "RaggedTensorToTensor": _padded,
    "SparseBincount": _sparse_counts,
    "SparseCross": _cross,
    "StringNGrams": _ngrams,
}
