"""A chain of steps that goes by strips. It becomes one kernel, which calls theirs."""

from __future__ import annotations

import itertools

from tailrace._src.core.arrays import CACHE_LINE
from tailrace._src.native.codegen.driver import Driver, write
from tailrace._src.native.codegen.kernels import Argument, Launch
from tailrace._src.native.codegen.steps.launches import launch
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Buffer
from tailrace._src.native.ir.strips import Strips
from tailrace._src.native.jit.builder import I64, PTR, Int, IRFunction, V
from tailrace._src.native.runtime import threads

# Lines after each buffer keep those that are streamed together in different cache sets.
_SPARE_LINES = 5


@write.register
def _strips(step: Strips, d: Driver) -> None:
    """Each thread claims a *slot* of the scratch memory. A slot's first word says if it is taken."""
    k = d.k
    d.make(step.writes())
    sizes = ((ex.ceil_divide(size, CACHE_LINE) + _SPARE_LINES) * CACHE_LINE for _, size in step.scratch)
    *offsets, slot_bytes = itertools.accumulate(sizes, initial=CACHE_LINE)
    start, end = ex.symbol(), ex.symbol()
    own = _StripDriver(IRFunction(k.module, None, (PTR, I64, I64)))
    own.write_units(step, offsets, slot_bytes, start, end)
    with d.scope():
        slots, size = k.max(k.min(threads.the_pool(k).wanted, d.index(step.units)), 1), d.index(slot_bytes)
        memory = d.checked(k.call("tr_allocate", PTR, d.call, total := slots * size))
        with k.loop(0, total, size) as offset:
            memory.at(offset)[0] = 0
        d.symbols[start], d.symbols[end] = memory.to(I64), memory.to(I64) + total
        given: list[Argument] = [(x, 0) if isinstance(x, Buffer) else x for x in own.given]
        launch(d, Launch(k.module.merge(own.k), list(enumerate(given)), len(given), step.units, step.work))
    k.call("tr_release", None, d.call, memory)


class _StripDriver(Driver):
    """Runs the body's kernels itself. It notes what it needs from outside, to be given in its words."""

    def __init__(self, k: IRFunction) -> None:
        super().__init__(k, {})
        self.given: dict[Buffer | Expr, int] = {}

    def write_units(
        self, step: Strips, offsets: list[Index], slot_bytes: Index, start: Expr, end: Expr
    ) -> None:
        k, size = self.k, self.index(slot_bytes)
        first, last = self.value(start), self.value(end)
        tried = k.slot(first)
        with k.forever() as claimed:
            k.jump_if(k.atomic("xchg", tried.get().to(PTR), 1).eq(0), claimed)
            following = tried.get() + size
            tried.set(k.select(following < last, following, first))
        self.arena = tried.get().to(PTR)
        for (buffer, _), offset in zip(step.scratch, offsets):
            self.pointers[buffer] = self.arena.at(self.index(offset))
        with k.loop(*k.parameters[1:]) as unit:
            self.symbols[step.unit] = unit
            with k.loop(0, self.index(step.turns)) as turn:
                self.symbols[step.turn] = k.value(turn)
                for each in step.body.steps:
                    write(each, self)
        k.publish(self.arena, 0)
        # All the time goes in the kernels that it calls.
        k.is_cold = True
        with k.at_entry():
            k.line(f"%scratch = alloca [{self.scratch_words} x i64], align 16")

    def _word_of(self, what: Buffer | Expr) -> int:
        return self.given.setdefault(what, len(self.given))

    def outer(self, x: Expr) -> V | None:
        is_given = x.op == "symbol" and x not in self.symbols
        return self.words[self._word_of(x)] if is_given else super().outer(x)

    def pointer(self, buffer: Buffer) -> V:
        return self.pointers[buffer] if buffer in self.pointers else self.words.pointer(self._word_of(buffer))

    def make(self, buffers: object) -> None:
        """Every buffer already has its memory."""

    def share(self, kernel: V, arguments: V, units: Int, work: Int) -> None:
        self.k.call(kernel, None, arguments, 0, units)
