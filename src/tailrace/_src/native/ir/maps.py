"""The steps of a map: a loop whose iterations, its *rows*, do not depend on each other."""

from __future__ import annotations

from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Block, Buffer, Dense, Fork, ListLayout, Step

# Rows run in lanes only if no value that they carry or give has more elements than this.
MOST_LANE_ELEMENTS = 64
# More work for a row, or more rows, count as this much. So their product cannot overflow.
MOST_ROW_WORK = 1 << 30


class ParallelFor(Fork, writes="outputs"):
    """Runs its one branch for each of `count` rows, in any order. Of those that fail, the first is reported.

    The branch starts with `NextRow`, and leaves its results with `SetRow`.
    """

    count: Index
    # If not 0, this many rows run as one, each in a lane of vectors.
    lanes: int = 0
    # Rough cycles that another thread saves by taking a row.
    row_work: Index = 0

    @property
    def body(self) -> Block:
        return self.branches[0].block


class NextRow(Step, writes="symbol"):
    symbol: Expr


class Reserve(Step, writes="target"):
    """Makes a buffer for the rows of a map to fill."""

    target: Buffer


class ReserveList(Step, writes="target"):
    """Makes an empty list, with room for the entries that the rows of a map set."""

    target: Buffer
    length: Index
    capacity: Index
    layout: ListLayout


class SetRow(Step, reads="target value"):
    """Fills the current row of a reserved buffer or, given its layout, the entry of a reserved list."""

    target: Buffer
    value: Dense
    layout: ListLayout | None = None
