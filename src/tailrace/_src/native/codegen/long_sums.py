"""Keeps a kernel's float32 sums from drifting, at the cost of a counter in their loop."""

from __future__ import annotations

from collections.abc import Sequence

from tailrace._src.core import dtypes
from tailrace._src.native.ir.plan import Nest, Store
from tailrace._src.native.jit.builder import F32, F64, IRFunction, Slot
from tailrace._src.primitives.math.sums import LONGEST_PLAIN_SUM

# How many terms each lane adds in float32 at a time. It is a power of two.
_RUN = 1024


def may_drift(total: Store, nest: Nest, lanes: int) -> bool:
    """Whether a total that is spread over some lanes may get too many terms in one for float32."""
    if total.combine != "add" or total.value.dtype is not dtypes.float32:
        return False
    terms = nest.most_steps(nest.reduced)
    return type(terms) is not int or terms > LONGEST_PLAIN_SUM * lanes


class LongSums:
    """Moves sums into float64 totals after each run of terms. A short sum never touches those."""

    def __init__(self, k: IRFunction, sums: Sequence[Slot]) -> None:
        self.k, self.steps = k, k.slot(0)
        self.pairs = [(narrow, Slot(k, F64.times(narrow.t.lanes))) for narrow in sums]

    def step(self) -> None:
        """Hear that each sum has one more term."""
        k, steps = self.k, self.steps.get() + 1
        self.steps.set(steps)
        with k.when((steps & (_RUN - 1)) < 1, rare=True):
            for narrow, wide in self.pairs:
                run = narrow.get().to(F64)
                wide.set(k.select(steps > _RUN, wide.get() + run, run))
                narrow.set(0.0)

    def finish(self) -> None:
        """Leave the whole of each total in its sum."""
        with self.k.when(self.steps.get() >= _RUN, rare=True):
            for narrow, wide in self.pairs:
                narrow.set((wide.get() + narrow.get().to(F64)).to(F32))
