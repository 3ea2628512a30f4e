"""TensorFlow's ops on the flat values and row splits of ragged tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.api.ragged import creation, crosses, strings
from tailrace._src.api.ragged.tensor import RaggedTensor, Values, operations
from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor
from tailrace._src.formats.graphdef.read.adapters import Converter
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.values.sparse import SparseTensor


def _parts(x: Values) -> list[Tensor]:
    return [*x.nested_row_splits, x.flat_values] if isinstance(x, RaggedTensor) else [x]


def _ragged(*parts: Tensor) -> Any:
    """Nothing in a file is trusted, so the splits are checked."""
    return RaggedTensor.from_nested_row_splits(parts[-1], parts[:-1])


def _range(starts: Tensor, limits: Tensor, deltas: Tensor, *, Tsplits: DType = dtypes.int64) -> list[Tensor]:
    return _parts(creation.range_(starts, limits, deltas, starts.dtype, row_splits_dtype=Tsplits))


def _gather(*inputs: Tensor, PARAMS_RAGGED_RANK: int, OUTPUT_RAGGED_RANK: int) -> list[Tensor]:
    return _parts(operations().indexing.gather(_ragged(*inputs[:-1]), inputs[-1]))


def _to_sparse(*inputs: Tensor, RAGGED_RANK: int) -> list[Tensor]:
    matrix = _ragged(*inputs).to_sparse()
    return [matrix.indices, matrix.values, matrix.dense_shape]


def _to_tensor(
    shape: Tensor,
    values: Tensor,
    default: Tensor,
    *partitions: Tensor,
    row_partition_types: Sequence[str],
    num_row_partition_tensors: int,
) -> Any:
    x: Any = values
    levels = list(zip(row_partition_types, partitions, strict=True))
    for i, (kind, vector) in reversed(list(enumerate(levels))):
        if kind == "ROW_SPLITS":
            x = RaggedTensor.from_row_splits(x, vector)
        elif kind == "VALUE_ROWIDS":
            x = RaggedTensor.from_value_rowids(x, vector, _value_count(*levels[i - 1]) if i else None)
        elif kind != "FIRST_DIM_SIZE" or i:
            raise NotImplementedError(f"rows that are given as {kind!r}")
    return x.to_tensor(default, shape=shape)


def _value_count(kind: str, partition: Tensor) -> Any:
    if kind == "FIRST_DIM_SIZE":
        return partition
    return partition[-1] if kind == "ROW_SPLITS" else ix.row_count(partition)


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
    pads, width = (left_pad, right_pad) if pad_width else None, pad_width if pad_width > 0 else None
    rows = _ragged(splits, ix.refine(words, (None,)))
    return _parts(strings.ngrams(rows, ngram_widths, separator, pads, width, preserve_short_sequences))[::-1]


def _cross(
    *inputs: Tensor,
    input_order: str,
    hashed_output: bool,
    num_buckets: int,
    hash_key: int,
    Nsparse: int,
    out_row_splits_type: DType,
) -> list[Tensor]:
    """The inputs are grouped: values and splits of ragged ones, the three parts of sparse ones, and dense."""
    rest, count = iter(inputs), input_order.count("R")
    values, splits, *sparse = ([next(rest) for _ in range(n)] for n in (count, count, *[Nsparse] * 3))
    kinds = {"R": map(_ragged, splits, values), "S": map(SparseTensor, *sparse), "D": rest}
    features = [next(kinds[letter]) for letter in input_order]
    found = (
        crosses.cross_hashed(features, num_buckets, hash_key) if hashed_output else crosses.cross(features)
    )
    return _parts(found.with_row_splits_dtype(out_row_splits_type))[::-1]


OPS: dict[str, Converter] = {
    "RaggedCross": _cross,
    "RaggedGather": _gather,
    "RaggedRange": _range,
    "RaggedTensorToSparse": _to_sparse,
    "RaggedTensorToTensor": _to_tensor,
    "StringNGrams": _ngrams,
}
