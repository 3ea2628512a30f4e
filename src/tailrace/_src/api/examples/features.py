"""The descriptions of features that `tf.io.parse_example` and its kin take."""

from __future__ import annotations

import collections
from typing import Any, NamedTuple, Self

from tailrace._src.core import dtypes


class FixedLenFeature(NamedTuple):
    """A feature with a fixed shape. Without a default, every record must have it."""

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of values of one shape. A batch is padded to the longest."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Any number of values, as a `SparseTensor`."""

    dtype: Any


class SparseFeature(NamedTuple):
    """A `SparseTensor` of a known size. One feature has its values, and one for each axis their indices."""

    index_key: Any
    value_key: str
    dtype: Any
    size: Any
    already_sorted: bool = False


class RowSplits(NamedTuple):
    """The feature with this key says where rows start, and where the last ends."""

    key: str


class RowLengths(NamedTuple):
    """The feature with this key has the length of each row."""

    key: str


class RowStarts(NamedTuple):
    """The feature with this key says where each row starts."""

    key: str


class RowLimits(NamedTuple):
    """The feature with this key says where each row ends."""

    key: str


class ValueRowIds(NamedTuple):
    """The feature with this key has the row of each value."""

    key: str


class UniformRowLength(NamedTuple):
    """All rows have this length."""

    length: int


_PARTITIONS = (RowSplits, RowLengths, RowStarts, RowLimits, ValueRowIds, UniformRowLength)


class RaggedFeature(
    collections.namedtuple("RaggedFeature", "dtype value_key partitions row_splits_dtype validate")
):
    """Any number of values, as a `RaggedTensor`. Each partition, outermost first, adds an axis."""

    RowSplits, RowLengths, RowStarts, RowLimits, ValueRowIds, UniformRowLength = _PARTITIONS

    def __new__(
        cls,
        dtype: Any,
        value_key: str | None = None,
        partitions: Any = (),
        row_splits_dtype: Any = dtypes.int32,
        validate: bool = False,
    ) -> Self:
        if value_key is not None and not (isinstance(value_key, str) and value_key):
            raise ValueError(f"Argument `value_key` must be a string that is not empty; got {value_key!r}")
        dtype, row_splits_dtype = dtypes.as_dtype(dtype), dtypes.as_dtype(row_splits_dtype)
        if dtype not in (dtypes.int64, dtypes.float32, dtypes.string):
            raise ValueError(f"Argument `dtype` must be int64, float32, or bytes; got {dtype!r}")
        if row_splits_dtype not in (dtypes.int32, dtypes.int64):
            raise ValueError(f"Argument `row_splits_dtype` must be int32 or int64; got {row_splits_dtype!r}")
        if not isinstance(partitions, (list, tuple)) or not all(type(x) in _PARTITIONS for x in partitions):
            raise TypeError(f"Argument `partitions` must be a list of partitions; got {partitions!r:.200}")
        if not isinstance(validate, bool):
            raise TypeError(f"Argument `validate` must be a bool; got {validate!r}")
        return super().__new__(cls, dtype, value_key, partitions, row_splits_dtype, validate)


EXPORTS = {
    "FixedLenFeature": "io.FixedLenFeature",
    "FixedLenSequenceFeature": "io.FixedLenSequenceFeature",
    "RaggedFeature": "io.RaggedFeature",
    "SparseFeature": "io.SparseFeature",
    "VarLenFeature": "io.VarLenFeature",
}
