"""`RowPartition`: how one axis of a ragged tensor divides values into rows."""

from __future__ import annotations

from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import static_size
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import EagerTensor, Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import as_indices, gather, scatter
from tailrace._src.primitives.array.rows import row_ids
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce, running
from tailrace._src.primitives.sizes import Size, as_size, dim, expect, larger, product, same_size

SPLITS_DTYPES = (dtypes.int32, dtypes.int64)


@op
def pick(x: Tensor, index: Tensor) -> Tensor:
    """Gather rows. The identity makes the gradient a tensor, and not a set of rows."""
    return gather(ew.identity(x) if x.dtype.kind in ew.INEXACT else x, [index])


def everywhere(condition: Tensor) -> Tensor:
    """Whether all of a boolean tensor holds."""
    return reduce(condition, range(rank_of(condition)), "minimum")


def wide(x: Any) -> Tensor:
    """Return integers as int64."""
    return ew.cast(x if isinstance(x, Tensor) else convert(x, None, dtypes.int64), dtypes.int64)


def element(vector: Tensor, index: Size) -> Size:
    """Return one integer of a vector, as a size."""
    return (
        int(vector._value[index])
        if type(vector) is EagerTensor and type(index) is int
        else as_size(ix.take(vector, index))
    )


def greatest(vector: Tensor, least: int = 0) -> Size:
    """Return the largest integer of a vector, or `least` if that is larger."""
    return as_size(ew.maximum(reduce(vector, [0], "maximum"), least))


def totals_before(counts: Tensor) -> Tensor:
    """Return 0 and then the running totals of a vector."""
    return ix.pad(running(counts, 0), [1], [0])


def index_vector(value: Any, name: str, hint: DType = dtypes.int64) -> Tensor:
    """Convert a vector that describes rows. Python's integers become int64."""
    x = (
        convert(value, None, hint)
        if not is_tensor_like(value) and not hasattr(value, "dtype")
        else as_indices(value)
    )
    if x.dtype not in SPLITS_DTYPES:
        raise ValueError(f"{name} must have dtype int32 or int64, not {x.dtype.name}.")
    if x.ndim not in (None, 1):
        raise ValueError(f"{name} must have rank 1, but has shape {x.shape}.")
    return x if x.ndim else ix.refine(x, (None,))


def checked_rising(x: Tensor, name: str) -> Tensor:
    """Return a vector, but fail if it ever falls."""
    count = larger(dim(x, 0) - 1, 0)
    earlier, later = ix.slice_axis(x, 0, 0, count), ix.slice_axis(x, 0, dim(x, 0) - count, count)
    return require(x, everywhere(earlier <= later), f"{name} must be sorted in increasing order")


class RowPartition:
    """Row `i` holds the values from `splits[i]` up to `splits[i + 1]`.

    `stored` has the dtype that users see. All else is int64. `uniform` is the length of every row, if the
    axis is not ragged. Whatever else the maker knows, it passes, which keeps equal sizes the same object.
    """

    __slots__ = ("_count", "_ids", "_measure", "_nrows", "stored", "uniform")

    def __init__(
        self,
        stored: Tensor,
        uniform: Size | None = None,
        nrows: Size | None = None,
        count: Size | None = None,
        ids: Tensor | None = None,
    ) -> None:
        self.stored, self.uniform, self._nrows, self._ids = stored, uniform, nrows, ids
        self._count = count
        # Without a count, the tensor or partition that has as many rows as this has values.
        self._measure: Tensor | RowPartition | None = None

    @classmethod
    def from_lengths(
        cls, lengths: Tensor, dtype: DType = dtypes.int64, uniform: Size | None = None
    ) -> RowPartition:
        """Make the partition with rows of these lengths."""
        return cls(ew.cast(totals_before(wide(lengths)), dtype), uniform, dim(lengths, 0))

    @classmethod
    def from_ids(cls, ids: Tensor, nrows: Size, dtype: DType = dtypes.int64) -> RowPartition:
        """Make the partition that puts each value in the row that a sorted vector names."""
        ids = wide(ids)
        lengths = scatter(ix.zeros([nrows], dtypes.int64), ix.full_like(ids, 1), [ids], 0, "add")
        return cls(ew.cast(totals_before(lengths), dtype), None, nrows, dim(ids, 0), ids)

    @classmethod
    def even(cls, nrows: Size, length: Size, dtype: DType = dtypes.int64) -> RowPartition:
        """Make the partition of an axis that is not ragged."""
        return cls(ew.cast(ix.iota(nrows + 1) * length, dtype), length, nrows, product([nrows, length]))

    def measure(self, values: Any) -> None:
        """Take the number of values from the first tensor, or partition, that is divided."""
        if self._count is not None or self._measure is not None:
            return
        if type(values) is EagerTensor and values._value.ndim:
            self._count = len(values._value)
        else:
            self._measure = values

    def with_splits(self, stored: Tensor) -> RowPartition:
        """Return the same partition, held in another tensor."""
        made = RowPartition(stored, self.uniform, self._nrows, self._count, self._ids)
        made._measure = self._measure
        return made

    def as_ragged(self) -> RowPartition:
        """Return the same partition, without the promise that its rows are equally long."""
        if self.uniform is None:
            return self
        return RowPartition(self.stored, None, self.nrows, self.count)

    @property
    def dtype(self) -> DType:
        return self.stored.dtype

    @property
    def splits(self) -> Tensor:
        return wide(self.stored)

    @property
    def static_nrows(self) -> int | None:
        (known,) = self.stored._type.shape or (None,)
        return None if known is None else known - 1

    @property
    def static_length(self) -> int | None:
        return None if self.uniform is None else static_size(self.uniform)

    @property
    def nrows(self) -> Size:
        return dim(self.stored, 0) - 1 if self._nrows is None else self._nrows

    @property
    def count(self) -> Size:
        """The number of values."""
        if isinstance(self._measure, RowPartition):
            return self._measure.nrows
        if self._measure is not None:
            return dim(self._measure, 0) if self._measure.ndim else ix.row_count(self._measure)
        if self._count is None:
            # Only a partition that was just made has no measure, so this is still its graph.
            self._count = element(self.splits, self.nrows)
        return self._count

    @property
    def starts(self) -> Tensor:
        return ix.slice_axis(self.splits, 0, 0, self.nrows)

    @property
    def limits(self) -> Tensor:
        return ix.slice_axis(self.splits, 0, 1, self.nrows)

    @property
    def lengths(self) -> Tensor:
        return self.limits - self.starts

    @property
    def longest(self) -> Size:
        return greatest(self.lengths) if self.uniform is None else self.uniform

    @property
    def ids(self) -> Tensor:
        """The row of each value."""
        if self._ids is not None:
            return self._ids
        if self.uniform is None:
            ids = row_ids(self.splits, self.count)
        else:
            ids = ix.iota(self.count) // larger(self.uniform, 1)
        # A symbolic tensor may belong to a branch that the partition outlives. The compiler merges twins.
        if context.builder is None:
            self._ids = ids
        return ids

    @property
    def positions(self) -> Tensor:
        """The place of each value in its row."""
        return ix.iota(self.count) - self.spread(self.splits)

    def spans(self, index: Tensor) -> tuple[Tensor, Tensor]:
        """Return the starts and the lengths of some rows, without any work on the others."""
        starts, limits = (
            wide(pick(ix.slice_axis(self.stored, 0, first, self.nrows), index)) for first in (0, 1)
        )
        return starts, limits - starts

    def spread(self, per_row: Tensor) -> Tensor:
        """Repeat each row of a tensor for every value of that row."""
        return pick(per_row, self.ids)

    def ranges(self, starts: Tensor, step: Size = 1) -> Tensor:
        """Return, end to end, a progression from each start that is as long as its row."""
        if same_size(step, 1):
            return ix.iota(self.count) + self.spread(starts - self.starts)
        return self.spread(starts) + self.positions * step

    def matching(self, other: RowPartition, x: Tensor, name: str) -> Tensor:
        """Return `x`, but fail unless another partition is equal to this one."""
        if other.stored is self.stored:
            return x
        mine, theirs = self.nrows, other.nrows
        splits = expect(
            other.splits,
            mine is theirs or mine == theirs,
            name,
            "the operands have {} and {} rows",
            mine,
            theirs,
        )
        is_same = everywhere(self.splits == ix.reshape(splits, [dim(self.stored, 0)]))
        return require(x, is_same, f"{name}: the rows of the operands differ in length")
