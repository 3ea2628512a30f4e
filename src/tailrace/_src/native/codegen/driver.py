"""Compiles a plan into one function, `i64 run(words, constants, call)`, which returns 0 or else has failed.

The driver branches, loops, computes scalars and calls kernels. It knows nothing of Python: it needs only
`heap`, `threads`, and three functions of its host, which is Python or the code around a C export. `tr_host`
runs a site, `tr_poll` asks whether to go on, and `tr_busy` says that long work begins. Only a variable of
open shape needs a fourth, `tr_resize`.
"""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Sequence

from tailrace._src.native.codegen.storage import Storage
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir import plan
from tailrace._src.native.ir.expr import Expr
from tailrace._src.native.ir.plan import Block, Buffer, Dense, Merge
from tailrace._src.native.jit.builder import I8, I64, PTR, Int, IRFunction, IRModule, V
from tailrace._src.native.runtime import forks

# LLVM's time grows faster than the length of a basic block, so long ones are cut.
_LONGEST_BLOCK = 400
# An argument of at most this many elements is copied, so that it can stay in registers.
_MOST_COPIED_ARGUMENT = 4
_MOST_STACK_ARENA = 1 << 15
# A driver without loops is not optimised if kernels take this many cycles for each of its instructions.
_COLD_WORK = 20
# Nor is one of this many instructions, if it makes a call in so many of them and its loops have so many
# steps. Allocating its registers would take time that grows with the square of its length, and gain little.
_LONG_DRIVER, _CALL_SPACING, _LONG_LOOP = 5000, 25, 200


@functools.singledispatch
def write(step: plan.Step, d: Driver) -> None:
    """Write one step. The modules in `steps/` register a rule for each kind."""
    raise NotImplementedError(step)


def compile_driver(module: IRModule, arguments: Sequence[Merge], block: Block) -> list[Buffer]:
    """Define `run`. Return the constants, in the order in which it expects their addresses."""
    with module.function("run", I64, PTR, PTR, PTR) as k:
        driver = Driver(k, {})
        driver.run(arguments, block, sum(1 + len(buffer.shape) for buffer, _ in arguments))
    return list(driver.constants)


def _resumes_a_loop(block: Block) -> bool:
    return any(isinstance(step, plan.Loop) and step.is_resumed for step in block.steps)


class Driver(Storage):
    poll = "tr_poll"

    def __init__(self, k: IRFunction, constants: dict[Buffer, int]) -> None:
        super().__init__(k, constants)
        self.failed = k.label()
        self.scratch, self.scratch_words = V(k, PTR, "%scratch"), 1
        self.last_cut = 0
        self.tables: dict[tuple[int, ...], Buffer] = {}
        # The cycles that kernels of known size take.
        self.work = 0
        # The addresses that the host must keep alive and watch, after their count. See `heap.BaseRecord`.
        self.in_use, self.in_use_count = V(k, PTR, "%in_use"), 0
        # The count of changes from before the reads for a loop that is resumed.
        self.changes_seen: V | None = None

    def run(self, arguments: Sequence[Merge], block: Block, place: int) -> None:
        """Write the whole function. The results go to the words from `place` on."""
        k, arena = self.k, block.arena
        self.arena = k.alloca(I8, max(arena, 1), 64) if arena <= _MOST_STACK_ARENA else self.allocate(arena)
        for buffer, symbols in arguments:
            self.take_sizes(symbols, self.words, buffer.place)
            is_copied = buffer.is_small and ex.fixed(ex.product(buffer.shape)) <= _MOST_COPIED_ARGUMENT
            if is_copied and buffer.kind == "argument":
                value, self.pointers[buffer] = self.read_small(buffer, buffer), self.on_stack(buffer)
                self.write_small(buffer, value)
        if any(isinstance(step, plan.Loop) and step.collection for step in block.walk()):
            self.call.next_handle = 0
        self.steps(block)
        for y in block.results:
            self.words.store_words([self.owned(y), *map(self.index, y.shape)], place)
            place += 1 + len(y.shape)
        self.release_dying()
        if arena > _MOST_STACK_ARENA:
            k.call("tr_release", None, self.call, self.arena)
        self.succeed()
        k.jump(self.exhausted, self.exhausted)
        self.ask_host(forks.OUT_OF_MEMORY, [])
        k.jump(self.failed, self.failed)
        k.ret(1)
        k.is_cold = self.is_cold(block)
        with k.at_entry():
            k.line(f"%scratch = alloca [{self.scratch_words} x i64], align 16")
            if count := self.in_use_count:
                k.line(f"%in_use = alloca [{count + 1} x i64], align 16")
                k.clear(self.in_use, 8 * (count + 1))
                self.in_use[0], self.call.in_use = count, self.in_use

    def is_cold(self, block: Block) -> bool:
        k, loops = self.k, [step for step in block.walk() if isinstance(step, plan.Loop)]
        # The host is mostly asked on paths that are never taken.
        calls = sum(name != "tr_host" and not name.startswith("llvm.") for name in k.callees)
        if _LONG_DRIVER < k.length < _CALL_SPACING * calls:
            return all(len(list(loop.body.walk())) >= _LONG_LOOP for loop in loops)
        return self.work > _COLD_WORK * k.length and not loops

    def succeed(self) -> None:
        self.k.ret(0)

    def scratch_of(self, words: int) -> V:
        self.scratch_words = max(self.scratch_words, words)
        return self.scratch

    def steps(self, block: Block) -> None:
        """Write a block's steps. After them, `dying` holds the results that it owns."""
        self.dying = list(block.dying.get(-1, ()))
        self.release_dying()
        is_watched, expiring = _resumes_a_loop(block), collections.defaultdict(list)
        if is_watched:
            self.changes_seen = self.call.changes
        for i, step in enumerate(block.steps):
            self.dying = list(block.dying.get(i, ()))
            write(step, self)
            self.release_dying()
            if is_watched and isinstance(step, plan.Read):
                expiring[len(block.steps) - 1].append(self.pin(step.cell))
            if block.pinned:
                for buffer in filter(block.pinned.__contains__, step.writes()):
                    expiring[min(block.pinned[buffer], len(block.steps) - 1)].append(self.pin(buffer))
            for place in expiring.pop(i, ()):
                self.in_use[place] = 0
            if self.k.length - self.last_cut > _LONGEST_BLOCK:
                self.last_cut = self.k.length
                never = self.k.emit(I64, 'call i64 asm sideeffect "", "=r,0"(i64 0)')
                self.k.jump_if(never.ne(0), self.failed, rare=True)
        self.dying = list(block.dying.get(len(block.steps), ()))

    def pin(self, buffer: Buffer) -> int:
        """Tell the host that a variable's memory is in use. Return the place to clear afterwards."""
        self.in_use_count += 1
        self.in_use[self.in_use_count] = self.pointer(buffer)
        return self.in_use_count

    def share(self, kernel: V, arguments: V, units: Int, work: Int) -> None:
        self.k.call("tr_busy", None, self.call, work)
        self.k.call("tr_parallel", None, kernel, arguments, units, work)

    def scalar(self, x: Expr) -> V:
        """Evaluate an expression. What it loads is not remembered, as that may be overwritten."""
        with self.scope() if x.buffers else contextlib.nullcontext():
            return self.value(x)

    def ask_host(self, site: int, words: Sequence[Int], uses_variables: bool = False) -> V:
        (scratch := self.scratch_of(len(words))).store_words(words)
        return self.k.call("tr_host", I64, self.call, site, scratch, int(uses_variables))  # type: ignore[no-any-return]

    def shown(self, x: Dense) -> V:
        """Return the address at which the host is to find a value."""
        return self.pointer(x.buffer)
