"""Broadcasting between ragged tensors, and between those and dense ones."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from tailrace._src.api.ragged.creation import as_values
from tailrace._src.api.ragged.partition import RowPartition, everywhere, pick
from tailrace._src.api.ragged.shaping import expand_dims
from tailrace._src.api.ragged.tensor import RaggedTensor, Values, known_rank, lifted
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.sizes import (
    Size,
    broadcast_sizes,
    choose,
    dims,
    expect,
    is_known,
    product,
    same_size,
)

_NAME = "Unable to broadcast"


@dataclasses.dataclass(eq=False)
class _Operand:
    """An operand on its way through the outer axes of the result."""

    flat: Tensor
    # The size of each outer axis, or its partition if it is ragged.
    axes: list[Size | RowPartition]
    # Which of its rows each row of the result is, at the axis that was reached. None stands for the same.
    index: Tensor | None = None

    @classmethod
    def of(cls, x: Values, rank: int, levels: int) -> _Operand:
        while known_rank(x) < rank:
            x = expand_dims(x, 0)
        if not isinstance(x, RaggedTensor):
            outer, inner = dims(x)[: levels + 1], dims(x)[levels + 1 :]
            return cls(ix.reshape(x, [product(outer), *inner]), list(outer))
        whole = lifted(x, levels)
        axes = [rows if rows.uniform is None else rows.uniform for rows in whole._partitions]
        return cls(whole.flat_values, [whole._rows.nrows, *axes])

    def is_rigid(self, level: int) -> bool:
        """Whether a size is taken not to be 1.

        If an unknown size outside a ragged axis could broadcast, every operation would copy the rows.
        """
        size = self.axes[level]
        if isinstance(size, int):
            return size != 1
        return any(isinstance(axis, RowPartition) for axis in self.axes[level:])

    def follow(self, level: int, result: RowPartition) -> None:
        """Go one axis further in."""
        axis, length = self.axes[level], result.uniform
        if isinstance(axis, RowPartition):
            if self.index is None:
                self.flat = result.matching(axis, self.flat, _NAME)
            else:
                self._require(everywhere(pick(axis.lengths, self.index) == result.lengths), level)
                self.index = result.ranges(pick(axis.starts, self.index))
            return
        if length is not None and (same_size(axis, length) or self.is_rigid(level)):
            message = f"axis {level} has the sizes {{}} and {{}}"
            self.flat = expect(self.flat, axis is length or axis == length, _NAME, message, axis, length)
            if self.index is not None:
                self.index = result.ranges(self.index * axis)
            return
        parents = result.ids if self.index is None else result.spread(self.index)
        if is_known(axis, 1):
            self.index = parents
            return
        self._require(
            (axis == 1) | (everywhere(result.lengths == axis) if length is None else axis == length), level
        )
        self.index = parents * axis + result.positions * choose(axis == 1, 0, 1)

    def _require(self, ok: Any, level: int) -> None:
        self.flat = require(self.flat, ok, f"{_NAME}: the rows differ in length along axis {level}")


def _partition(operands: Sequence[_Operand], level: int, nrows: Size, dtype: DType) -> RowPartition:
    """Return one axis of the result."""
    ragged = [(x.index, axis) for x in operands if isinstance(axis := x.axes[level], RowPartition)]
    if ragged:
        index, rows = min(ragged, key=lambda pair: pair[0] is not None)
        return rows if index is None else RowPartition.from_lengths(pick(rows.lengths, index), dtype)
    sizes: list[Any] = [x.axes[level] for x in operands if x.is_rigid(level)][:1] or [
        x.axes[level] for x in operands
    ]
    return RowPartition.even(nrows, broadcast_sizes(*([n] for n in sizes))[0], dtype)


def aligned(*given: Any) -> tuple[list[RowPartition], list[Any]]:
    """Return the partitions that operands broadcast to, and for each what broadcasts to those flat values."""
    ragged = [x for x in given if isinstance(x, RaggedTensor)]
    first = ragged[0]
    # Numbers stay as they are, so that the operation decides their dtype.
    flats: list[Any] = [x if type(x) in (int, float, bool) else as_values(x, ragged[-1].dtype) for x in given]
    shaped = {
        i: x for i, x in enumerate(flats) if isinstance(x, (Tensor, RaggedTensor)) and x.shape.rank != 0
    }
    is_shared = all(
        isinstance(x, RaggedTensor) and x._partitions == first._partitions for x in shaped.values()
    )
    if is_shared and len({x.shape.rank for x in shaped.values()}) == 1:
        return first._partitions, [x.flat_values if isinstance(x, RaggedTensor) else x for x in flats]
    rank = max(map(known_rank, shaped.values()))
    levels = max(rank - known_rank(x) + x.ragged_rank for x in shaped.values() if isinstance(x, RaggedTensor))
    inner_rank, operands = rank - levels - 1, {}
    for i, x in shaped.items():
        outer = max(known_rank(x) - inner_rank, 0)
        if isinstance(x, Tensor) and all(n == 1 for n in x.shape[:outer]):
            flats[i] = ix.reshape(x, dims(x)[outer:])
        else:
            operands[i] = _Operand.of(x, rank, levels)
    partitions: list[RowPartition] = []
    for level in range(levels + 1):
        nrows = partitions[-1].count if partitions else 1
        partitions.append(_partition(list(operands.values()), level, nrows, first._rows.dtype))
        for operand in operands.values():
            operand.follow(level, partitions[-1])
    for i, operand in operands.items():
        flats[i] = operand.flat if operand.index is None else pick(operand.flat, operand.index)
    return partitions[1:], flats
