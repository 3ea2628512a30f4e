"""How a nest's loops run. `transform/schedule.py` chooses, `verifier.py` has the rules, and codegen obeys."""

from __future__ import annotations

import enum
from typing import NamedTuple

from tailrace._src.native.ir.expr import Expr, Index

# Elements up to this far apart are read as whole vectors and shuffled, which beats a gather.
MOST_SHUFFLED_STRIDE = 6
MOST_LANES, MOST_LANE_BYTES = 64, 8


class Mode(enum.StrEnum):
    SERIAL = enum.auto()
    # The steps of all such levels together are the units that threads share.
    PARALLEL = enum.auto()
    UNROLLED = enum.auto()
    # Each step is one vector.
    VECTOR = enum.auto()
    # The last two levels of a copy, along which it reads and writes. They go by squares, not by gathers.
    TRANSPOSED = enum.auto()
    # The last level, over a tile. The stencils of all its steps are worked out first, in one set of loops.
    JAMMED = enum.auto()
    # The last level, a short row inside the vector level. Its steps' stores are shuffled together.
    INTERLEAVED = enum.auto()


class Level(NamedTuple):
    """A loop in the generated code, which advances one of the nest's loops by `step`.

    A loop is split by giving it several levels. Each then runs over a tile: one step of the level before.
    """

    axis: int
    mode: Mode = Mode.SERIAL
    step: int = 1


class Schedule(NamedTuple):
    levels: tuple[Level, ...]  # Outermost first.
    # Rough cycles for the whole nest.
    work: Index
    # Whether one masked body serves the whole vector loop. Otherwise only its edges have masks.
    is_masked: bool = False
    # Whether it is written into the driver, where its values can stay in registers, and not as a kernel.
    is_inline: bool = False
    # Loads that lie along the last level but one. Each tile of them is transposed onto the stack.
    staged: tuple[Expr, ...] = ()
    # Whether an epilogue fetches the next strip of each large buffer while it works on this one.
    fetches_ahead: bool = False

    @property
    def vector(self) -> Level | None:
        return next((level for level in self.levels if level.mode is Mode.VECTOR), None)
