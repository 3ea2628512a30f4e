"""`tf.experimental.RowPartition`: the users' view of how one axis divides values into rows."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.ragged import partition
from tailrace._src.api.ragged.partition import index_vector, wide
from tailrace._src.api.ragged.tensor import RaggedTensor, Values
from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import as_size, dim, larger


def _blank(count: Any) -> Tensor:
    """Return so many values that take no room. A bad count is left for the partition's own checks."""
    return ix.zeros([larger(as_size(count), 0), 0], dtypes.bool_)


def _vector(value: Any, name: str, dtype: Any, hint: Any) -> Tensor:
    x = index_vector(value, name, dtypes.as_dtype(hint or dtypes.int64))
    return x if dtype is None else ew.cast(x, dtypes.as_dtype(dtype))


class RowPartition:
    """The rows of one ragged axis, without any values. Make one with `from_*`."""

    def __init__(self, rows: partition.RowPartition) -> None:
        self._rows = rows

    @classmethod
    def from_row_splits(
        cls, row_splits: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        """Make row `i` reach from `row_splits[i]` up to `row_splits[i + 1]`."""
        x = _vector(row_splits, "row_splits", dtype, dtype_hint)
        return cls(RaggedTensor.from_row_splits(_blank(partition.greatest(x)), x, None, validate)._rows)

    @classmethod
    def from_row_lengths(
        cls, row_lengths: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        """Make rows of these lengths."""
        x = _vector(row_lengths, "row_lengths", dtype, dtype_hint)
        return cls(RaggedTensor.from_row_lengths(_blank(reduce(wide(x), [0])), x, None, validate)._rows)

    @classmethod
    def from_value_rowids(
        cls,
        value_rowids: Any,
        nrows: Any = None,
        validate: bool = True,
        dtype: Any = None,
        dtype_hint: Any = None,
    ) -> RowPartition:
        """Put each value in the row that a sorted vector names."""
        x = _vector(value_rowids, "value_rowids", dtype, dtype_hint)
        return cls(RaggedTensor.from_value_rowids(_blank(dim(x, 0)), x, nrows, None, validate)._rows)

    def _applied(self, values: Values) -> RaggedTensor:
        rows = self._rows
        if rows.uniform is None:
            return RaggedTensor.from_row_splits(values, rows.stored)
        return RaggedTensor.from_uniform_row_length(values, rows.uniform, rows.nrows)

    @property
    def dtype(self) -> DType:
        """The dtype of the row splits."""
        return self._rows.dtype

    def is_uniform(self) -> bool:
        """Whether all the rows are known to have one length."""
        return self._rows.uniform is not None

    def nrows(self) -> Tensor:
        """Return the number of rows."""
        return ix.size_tensor(self._rows.nrows, self.dtype)

    def nvals(self) -> Tensor:
        """Return the number of values in all the rows."""
        return ix.size_tensor(self._rows.count, self.dtype)

    def row_splits(self) -> Tensor:
        """Return where each row starts, and then where the last ends."""
        return self._rows.stored

    def row_lengths(self) -> Tensor:
        """Return the length of each row."""
        return ew.cast(self._rows.lengths, self.dtype)

    def value_rowids(self) -> Tensor:
        """Return the row of each value."""
        return ew.cast(self._rows.ids, self.dtype)

    def offsets_in_rows(self) -> Tensor:
        """Return the place of each value in its row."""
        return ew.cast(self._rows.positions, self.dtype)

    def __repr__(self) -> str:
        return f"tf.RowPartition(row_splits={self._rows.stored})"


EXPORTS = {"RowPartition": "experimental.RowPartition"}
