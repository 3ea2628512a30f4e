"""Draws that take an unknown number of steps. A vector loops in registers until its own lanes are done."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from tailrace._src.core.primitive import Rule
from tailrace._src.native.codegen.math import floats, lanewise
from tailrace._src.native.jit.builder import BOOL, F64, I64, IRFunction, V
from tailrace._src.primitives.math.draws import ALGORITHMS
from tailrace._src.primitives.math.elementwise import Elementwise


class _Vectors:
    """The `Lanes` of generated code. `compute(name, x)` emits a function of one number."""

    def __init__(self, k: IRFunction, compute: Callable[[str, V], V]) -> None:
        self.k, self.compute = k, compute

    def apply(self, function: Elementwise, x: V) -> V:
        return self.compute(function.name, x)

    def select(self, condition: V, x: Any, y: Any) -> V:
        return self.k.select(condition, x, y)

    def shift(self, word: V, count: int) -> V:
        return word >> count

    def number(self, word: V) -> V:
        return word.to(I64).to(F64)

    def where(self, wanted: V, method: Rule, word: V, numbers: Sequence[V], otherwise: V) -> V:
        def compute() -> Any:
            return method(self, word, *(self.k.select(wanted, x, math.nan) for x in numbers))

        return floats.where(wanted, compute, otherwise)

    def repeat(self, step: Rule, fixed: Sequence[V], state: Sequence[V]) -> V:
        k, t = self.k, fixed[0].t
        results, waiting = k.slot(0, t), k.slot(True, BOOL.times(t.lanes))
        slots = [k.slot(x) for x in state]
        with k.forever() as end:
            again, result, *following = step(*fixed, *(slot.get() for slot in slots))
            results.set(k.select(waiting.get(), result, results.get()))
            waiting.set(waiting.get() & again)
            for slot, x in zip(slots, following, strict=True):
                slot.set(x)
            k.jump_if(~k.any(waiting.get()), end)
        return results.get()


def draw(name: str, compute: Callable[[str, V], V], word: V, *parameters: V) -> V:
    """Emit the primitive of this name."""

    def body(*operands: V) -> V:
        *parameters, word = operands
        return ALGORITHMS[name](_Vectors(word.k, compute), word, *parameters)  # type: ignore[no-any-return]

    return lanewise.outlined(body, *parameters, word)
