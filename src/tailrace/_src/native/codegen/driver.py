"""Compiles a plan into one function, `i64 run(words, constants, call)`, which returns 0 or else has failed.

The driver branches, loops, computes scalars and calls kernels. It knows nothing of Python: it needs only
`heap`, `threads`, and three functions of its host. `tr_host` runs a site, `tr_poll` asks whether to go on,
and `tr_busy` says that long work begins. Only a variable of open shape needs a fourth, `tr_resize`, and
only a loop with cleanups `tr_poll_deferring`.
"""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.native.codegen.gemm.blocks import compile_gemm
from tailrace._src.native.codegen.kernels import Argument, Launch, compile_kernel, compile_sort
from tailrace._src.native.codegen.loops import LoopWriter
from tailrace._src.native.codegen.scalars import to_storage
from tailrace._src.native.codegen.storage import FUEL, Storage
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir import plan
from tailrace._src.native.ir.expr import Expr
from tailrace._src.native.ir.plan import Block, Buffer, Dense, Merge
from tailrace._src.native.jit.builder import BOOL, I8, I32, I64, PTR, U64, Function, Int, Module, Slot, V
from tailrace._src.native.python import handles
from tailrace._src.native.runtime import (
    forks,
    heap,
    threads,
)

# LLVM's time grows faster than the length of a basic block, so long ones are cut.
_LONGEST_BLOCK = 400
_BRIEF_REPEATS = 4
_MOST_STACK_ARENA = 1 << 15
# A driver without loops is not optimised if kernels take this many cycles for each of its instructions.
_COLD_WORK = 20


def compile_driver(module: Module, arguments: Sequence[Merge], block: Block) -> list[Buffer]:
    """Define `run`. Return the constants, in the order in which it expects their addresses."""
    with module.function("run", I64, PTR, PTR, PTR) as k:
        driver = _Driver(k, {})
        driver.run(arguments, block, sum(1 + len(buffer.shape) for buffer, _ in arguments))
    return list(driver.constants)


def _is_brief(body: Block) -> bool:
    """Whether a loop's body is a few operations on scalars, beside which a poll would count."""
    nests = [step for step in body.steps if isinstance(step, plan.Nest) and not step.extents]
    in_registers = all(buffer.storage == "stack" for nest in nests for buffer in nest.writes())
    return len(nests) == len(body.steps) and in_registers and sum(nest.cost for nest in nests) <= 48


def _resumes_a_loop(block: Block) -> bool:
    return any(isinstance(step, plan.Loop) and step.is_resumed for step in block.steps)


class _Driver(Storage):
    poll = "tr_poll"

    def __init__(self, k: Function, constants: dict[Buffer, int]) -> None:
        super().__init__(k, constants)
        self.failed = k.label()
        self.scratch, self.scratch_words = V(k, PTR, "%scratch"), 1
        self.last_cut = 0
        self.tables: dict[tuple[int, ...], Buffer] = {}
        # The cycles that kernels of known size take.
        self.work = 0
        # The addresses that the host must keep alive and watch, after their count. See `heap.IN_USE`.
        self.in_use, self.in_use_count = V(k, PTR, "%in_use"), 0
        # The count of changes from before the reads for a loop that is resumed.
        self.changes_seen: V | None = None

    def run(self, arguments: Sequence[Merge], block: Block, place: int) -> None:
        """Write the whole function. The results go to the words from `place` on."""
        k, arena = self.k, block.arena
        self.arena = k.alloca(I8, max(arena, 1), 64) if arena <= _MOST_STACK_ARENA else self.allocate(arena)
        for buffer, symbols in arguments:
            self.symbols.update(
                (symbol, self.words[buffer.place + 1 + axis]) for axis, symbol in symbols.items()
            )
            if buffer.kind == "argument" and buffer.is_small and ex.product(buffer.shape) <= 4:
                # A copy can stay in registers.
                value, self.pointers[buffer] = self.read_small(buffer, buffer), self.on_stack(buffer)
                self.write_small(buffer, value)
        if any(isinstance(step, plan.Loop) and step.collection for step in block.walk()):
            self.call[heap.NEXT_HANDLE] = 0
        self.steps(block)
        for y in block.results:
            for i, word in enumerate([self.owned(y), *map(self.index, y.shape)], place):
                self.words[i] = word
            place += 1 + len(y.shape)
        self.release_dying()
        if arena > _MOST_STACK_ARENA:
            k.call("tr_release", None, self.call, self.arena)
        self.succeed()
        k.jump(self.exhausted, self.exhausted)
        self.ask_host(forks.OUT_OF_MEMORY, [])
        k.jump(self.failed, self.failed)
        k.ret(1)
        k.is_cold = self.work > _COLD_WORK * k.length and not any(
            isinstance(s, plan.Loop) for s in block.walk()
        )
        with k.at_entry():
            k.line(f"%scratch = alloca [{self.scratch_words} x i64], align 16")
            if count := self.in_use_count:
                k.line(f"%in_use = alloca [{count + 1} x i64], align 16")
                k.clear(self.in_use, 8 * (count + 1))
                self.in_use[0], self.call[heap.IN_USE] = count, self.in_use

    def succeed(self) -> None:
        self.k.ret(0)

    def scratch_of(self, words: int) -> V:
        self.scratch_words = max(self.scratch_words, words)
        return self.scratch

    # Steps.

    def steps(self, block: Block) -> None:
        """Write a block's steps. After them, `dying` holds the results that it owns."""
        self.dying = list(block.dying.get(-1, ()))
        self.release_dying()
        is_watched, expiring = _resumes_a_loop(block), collections.defaultdict(list)
        if is_watched:
            self.changes_seen = self.call[heap.CHANGES]
        for i, step in enumerate(block.steps):
            self.dying = list(block.dying.get(i, ()))
            self.step(step)
            self.release_dying()
            if is_watched and isinstance(step, plan.Read):
                expiring[len(block.steps) - 1].append(self.pin(step.cell))
            for buffer in step.writes() if block.pinned else ():
                if buffer in block.pinned:
                    expiring[min(block.pinned[buffer], len(block.steps) - 1)].append(self.pin(buffer))
            for place in expiring.pop(i, ()):
                self.in_use[place] = 0
            if self.k.length - self.last_cut > _LONGEST_BLOCK:
                self.last_cut = self.k.length
                self.k.jump_if(
                    self.k.emit(I64, 'call i64 asm sideeffect "", "=r,0"(i64 0)').ne(0),
                    self.failed,
                    rare=True,
                )
        self.dying = list(block.dying.get(len(block.steps), ()))

    def pin(self, buffer: Buffer) -> int:
        """Tell the host that a variable's memory is in use. Return the place to clear afterwards."""
        self.in_use_count += 1
        self.in_use[self.in_use_count] = self.pointer(buffer)
        return self.in_use_count

    @functools.singledispatchmethod
    def step(self, step: plan.Step) -> None:
        raise NotImplementedError(step)

    @step.register
    def _nest(self, step: plan.Nest) -> None:
        self.make(step.writes())
        if not (step.schedule and step.schedule.is_inline):
            return self.launch(compile_kernel(self.k.module, step))
        with self.scope():
            for x in step.nodes:
                if type(x) is Expr and not x.loops and not (step.updates and x.buffers):
                    self.value(x)
            LoopWriter(self, step).write(step.schedule.levels)
        self.spend(step.schedule.work)

    @step.register
    def _kernel(self, step: plan.Kernel) -> None:
        self.make(step.writes())
        self.launch(compile_kernel(self.k.module, step))

    @step.register
    def _gemm(self, step: plan.Gemm) -> None:
        self.make(step.writes())
        self.launch(compile_gemm(step))

    @step.register
    def _sort(self, step: plan.Sort) -> None:
        self.make(step.writes())
        self.launch(compile_sort(self.k.module, step))

    def launch(self, launch: Launch) -> None:
        k, arguments = self.k, self.scratch_of(launch.words)
        with self.scope():
            for word, what in launch.arguments:
                arguments[word] = self.argument(what, launch.words)
            units, work = self.index(launch.units), self.index(launch.work)
            self.spend(launch.work + 10)
        self.work += work if type(work) is int else 0
        if type(work) is int and work < 2 * threads.CHUNK_WORK:
            k.call(launch.name, None, arguments, 0, units)
        else:
            self.share(k.address(launch.name), arguments, units, work)

    def share(self, kernel: V, arguments: V, units: Int, work: Int) -> None:
        self.k.call("tr_busy", None, self.call, work)
        self.k.call("tr_parallel", None, kernel, arguments, units, work)

    def argument(self, what: Argument, spare: int) -> V:
        """Evaluate a kernel's argument. The scratch words are free from `spare` on."""
        if isinstance(what, Expr):
            return to_storage(self.value(what), what.dtype)
        if isinstance(what, tuple):
            return self.address(*what)
        if isinstance(what, str):
            return self.k.address(what)
        if all(type(word) is int for word in what):
            table = self.tables.setdefault(tuple(what), Buffer(dtypes.int64, [len(what)], "constant"))
            table.values = np.array(what, np.int64)
            return self.pointer(table)
        words = self.scratch_of(spare + len(what)).at(spare, I64)
        for i, word in enumerate(what):
            words[i] = self.index(word)
        return words

    def scalar(self, x: Expr) -> V:
        """Evaluate an expression. What it loads is not remembered, as that may be overwritten."""
        with self.scope() if x.buffers else contextlib.nullcontext():
            return self.value(x)

    @step.register
    def _define(self, step: plan.Define) -> None:
        self.symbols[step.symbol] = self.scalar(step.value)

    def ask_host(self, site: int, words: Sequence[Int], uses_variables: bool = False) -> V:
        scratch = self.scratch_of(len(words))
        for i, word in enumerate(words):
            scratch[i] = word
        return self.k.call("tr_host", I64, self.call, site, scratch, int(uses_variables))  # type: ignore[no-any-return]

    def shown(self, x: Dense) -> V:
        """Return the address at which the host is to find a value."""
        return self.pointer(x.buffer)

    @step.register
    def _guard(self, step: plan.Guard) -> None:
        with self.k.when(~self.scalar(step.ok), rare=True), self.scope():
            self.ask_host(step.site, [self.value(fact) for fact in step.facts])
            self.k.jump(self.failed)

    @step.register
    def _host(self, step: plan.Host) -> None:
        self.make([y.buffer for y in step.outputs if not y.symbols])
        words = [word for x in step.inputs for word in (self.shown(x), *map(self.index, x.shape))]
        places = []
        for buffer, symbols in step.outputs:
            places.append(len(words))
            words += [0 if symbols else self.pointer(buffer), *[0] * len(buffer.shape)]
        self.k.jump_if(self.ask_host(step.site, words, step.uses_variables).ne(0), self.failed, rare=True)
        for place, (buffer, symbols) in zip(places, step.outputs):
            self.symbols.update((symbol, self.scratch[place + 1 + axis]) for axis, symbol in symbols.items())
            if symbols and buffer.storage == "heap":
                self.pointers[buffer] = self.scratch.pointer(place)
            elif symbols:
                self.k.call("tr_release", None, self.call, self.scratch.pointer(place))
        # Nobody knows how long it took, and other threads may be waiting for the variables.
        self.spend(FUEL)

    @step.register
    def _extern(self, step: plan.Extern) -> None:
        self.make(step.writes())
        # The wait may be long, and other threads may use it to prepare the next batch.
        self.k.call("tr_busy", None, self.call, 1 << 40)
        arguments = [self.pointer(x) if isinstance(x, Buffer) else self.scalar(x) for x in step.arguments]
        self.symbols[step.status] = self.k.call(self.scalar(step.address).to(PTR), I32, *arguments).to(I64)
        # Nobody knows how long it took, and a loop must still hear of an interrupt soon.
        self.spend(FUEL)

    @step.register
    def _take(self, step: plan.CopyOnWrite) -> None:
        target, source = step.target, step.source
        if target.storage == source.storage == "heap":
            block = self.k.slot(self.owned(source))
            with self.k.when(block.get()[heap.COUNT].ne(1), rare=True), self.scope():
                block.set(
                    self.checked(
                        self.k.call("tr_unshare", PTR, self.call, block.get(), self.index(target.bytes))
                    )
                )
                self.spend(ex.floor_divide(target.bytes, 16))
            self.pointers[target] = block.get()
        elif target.home is None or target.home is not source.home:
            self.fill(target, source)
        else:
            self.make([target])
            # The variable may have been given other memory since it was read.
            with self.k.when(self.pointer(target).ne(self.pointer(source)), rare=True), self.scope():
                self.fill(target, source)

    @step.register
    def _read(self, step: plan.Read) -> None:
        if step.target.home is None:
            self.fill(step.target, step.cell)
        else:
            self.make([step.target])

    @step.register
    def _assign(self, step: plan.Assign) -> None:
        if step.source.home is not step.cell:
            self.fill(step.cell, step.source)

    @step.register
    def _read_open(self, step: plan.ReadOpen) -> None:
        buffer, symbols = step.output
        self.symbols.update(
            (symbol, self.words[step.cell.place + 1 + axis]) for axis, symbol in symbols.items()
        )
        self.fill(buffer, step.cell)

    @step.register
    def _assign_open(self, step: plan.AssignOpen) -> None:
        k, (source, shape), words = self.k, step.source, self.words.at(step.cell.place, I64)
        sizes, differs = self.scratch_of(len(shape)), k.value(False, BOOL)
        for axis, size in enumerate(map(self.index, shape)):
            sizes[axis] = size
            differs |= words[1 + axis].ne(size)
        with k.when(differs):
            k.jump_if(k.call("tr_resize", I64, self.call, words, sizes).ne(0), self.failed, rare=True)
        self.copy(self.pointer(step.cell), self.pointer(source), ex.product(shape) * source.dtype.size)

    # Control flow.

    def landing(self, merges: Sequence[Merge]) -> dict[Buffer, Slot]:
        """Make the slots in which blocks and sizes arrive from several places."""
        self.symbols.update(
            (symbol, Slot(self.k, I64)) for merge in merges for symbol in merge.symbols.values()
        )
        return {buffer: Slot(self.k, PTR) for buffer, _ in merges if buffer.storage == "heap"}

    def hand_over(self, values: Sequence[Dense], merges: Sequence[Merge], slots: dict[Buffer, Slot]) -> None:
        """Move values all at once, as a carry may take the old value of another."""
        sizes = [
            (symbol, self.index(x.shape[axis]))
            for x, y in zip(values, merges)
            for axis, symbol in y.symbols.items()
        ]
        moved = [
            self.owned(x) if y in slots else self.read_small(x.buffer, y) for x, (y, _) in zip(values, merges)
        ]
        for value, (buffer, _) in zip(moved, merges):
            if isinstance(value, V):
                slots[buffer].set(value)
            else:
                self.write_small(buffer, value)
        for symbol, size in sizes:
            self.symbols[symbol].set(size)  # type: ignore[union-attr]

    @contextlib.contextmanager
    def inner(self, block: Block) -> Iterator[None]:
        """Write a branch or loop body, and then let the caller hand on its results."""
        dying = self.dying
        with self.scope():
            self.steps(block)
            yield
            self.release_dying()
        self.dying = dying

    @step.register
    def _if(self, step: plan.If) -> None:
        slots, condition = self.landing(step.outputs), self.scalar(step.condition)
        with self.k.when(condition) as otherwise:
            for i, arm in enumerate(step.branches):
                if i:
                    otherwise()
                with self.inner(arm):
                    self.hand_over(arm.results, step.outputs, slots)
        # The branches have let go of the rest.
        self.dying = [buffer for buffer in self.dying if buffer in slots]
        self.pointers.update((buffer, slot.get()) for buffer, slot in slots.items())

    @step.register
    def _loop(self, step: plan.Loop) -> None:
        k, slots, condition = self.k, self.landing(step.carries), step.carries[0].buffer
        # What the body reads must outlive the loop, even if it also starts a carry.
        captured = step.body.captured()
        kept = [buffer for buffer in self.dying if buffer in captured]
        self.dying = [buffer for buffer in self.dying if buffer not in captured]
        self.hand_over(step.initial, step.carries, slots)
        self.dying += kept
        self.loop_depth += 1
        changes_seen = self.changes_seen
        collect = self.collector(*step.collection, slots) if step.collection else None
        with k.when(self.pointer(condition).load(I8).ne(0)), k.forever() as done:
            self.spend(4 * len(step.body.steps) + 1)
            self.pointers.update((buffer, slot.get()) for buffer, slot in slots.items())
            for _ in range(_BRIEF_REPEATS if not slots and _is_brief(step.body) else 1):
                with self.inner(step.body):
                    self.hand_over(step.body.results, step.carries, slots)
                k.jump_if(self.pointer(condition).load(I8).eq(0), done)
            if collect:
                collect()
            with k.when(self.fuel.get() < 0, rare=True):
                status = k.call("tr_poll_deferring" if step.defers_interrupts else self.poll, I64, self.call)
                if step.defers_interrupts:
                    k.jump_if(status < 0, done, rare=True)
                k.jump_if(status.ne(0), self.failed, rare=True)
                self.fuel.set(FUEL)
            if step.is_resumed:
                k.jump_if(self.call[heap.CHANGES].ne(changes_seen), done, rare=True)
        self.loop_depth -= 1
        for output, (carry, _) in zip(step.outputs, step.carries):
            if carry in slots:
                self.pointers[output] = slots[carry].get()
            else:
                self.fill(output, carry)

    def collector(
        self, site: int, carries: Sequence[Buffer], slots: dict[Buffer, Slot]
    ) -> Callable[[], None]:
        """Begin a loop that makes handles. Return what writes the code that frees them after an iteration."""
        k, first = self.k, self.call[heap.NEXT_HANDLE]
        due = k.slot(first + handles.LEAST_GARBAGE)

        def collect() -> None:
            with k.when(self.call[heap.NEXT_HANDLE] > due.get(), rare=True), self.scope():
                words: list[Int] = [first, 0]
                for carry in carries:
                    words.append(slots[carry].get() if carry in slots else self.pointer(carry))
                    words.append(handles.IS_LIST if carry.is_list else self.index(ex.product(carry.shape)))
                k.jump_if(self.ask_host(site, words).ne(0), self.failed, rare=True)
                due.set(self.scratch[1])

        return collect

    @step.register
    def _fork(self, step: plan.Fork) -> None:
        k, results, all_words = self.k, [], []
        fork = k.alloca(I64, forks.BRANCHES + len(step.branches) * forks.BRANCH_WORDS)
        fork[forks.COUNT], fork[forks.CONSTANTS] = len(step.branches), self.table
        for i, branch in enumerate(step.branches):
            own = _Branch(Function(k.module, I64, (PTR, PTR, PTR)), self.constants, branch)
            own.run((), branch.block, forks.FIRST_RESULT)
            words, place = k.alloca(I64, own.first_given + len(own.given), 64), forks.FIRST_RESULT
            words[forks.SITE_WORDS] = k.alloca(I64, own.most_site_words)
            all_words.append(words)
            with self.scope():
                for what, word in own.given.items():
                    words[word] = self.lend(what) if isinstance(what, Buffer) else self.value(what)
            record = fork.at(forks.BRANCHES + i * forks.BRANCH_WORDS, I64)
            record[forks.FUNCTION], record[forks.WORDS] = k.address(k.module.merge(own.k)), words
            for y in branch.outputs:
                results.append((y, words.at(place, I64)))
                place += 1 + len(y.buffer.shape)
        if step.work is not None:
            k.call("tr_busy", None, self.call, min(step.work, FUEL))
        name = "tr_fork_loops" if step.work is None else "tr_fork_replicas"
        k.jump_if(k.call(name, I64, self.call, fork).ne(0), self.failed, rare=True)
        for words in all_words:
            self.spend(words[forks.SPENT])
        for (buffer, symbols), words in results:
            self.pointers[buffer] = words.pointer()
            self.symbols.update((symbol, words[1 + axis]) for axis, symbol in symbols.items())

    def lend(self, buffer: Buffer) -> V:
        """Return the word that a branch gets for a buffer. A variable's memory may move meanwhile."""
        return self.words.at(buffer.place, I64) if buffer.kind == "cell" else self.pointer(buffer)

    # Lists.

    @step.register
    def _list_new(self, step: plan.ListNew) -> None:
        entry = step.layout
        layout = self.index(step.length), 0, entry.words, int(entry.inline_bytes is None)
        self.pointers[step.target] = self.checked(self.k.call("tr_list_new", PTR, self.call, *layout))

    @step.register
    def _list_query(self, step: plan.ListQuery) -> None:
        k, items = self.k, self.pointers[step.items]
        if step.index is None:
            self.symbols[step.symbol] = items[heap.LENGTH]
        else:
            index = k.value(self.index(step.index))
            fits = index.to(U64) < items[heap.CAPACITY].to(U64)
            first = heap.entry_at(items, k.select(fits, index, 0), step.layout.words)
            self.symbols[step.symbol] = (fits & k.select(fits, first, items)[0].ne(0)).to(I64)

    @step.register
    def _list_put(self, step: plan.ListPut) -> None:
        k, index, value = self.k, self.index(step.index), step.value
        old = self.owned(step.items)
        opened, is_simple = k.slot(old), value is not None and step.layout.inline_bytes is not None
        has_room = (k.value(index).to(U64) < old[heap.CAPACITY].to(U64)) & old[heap.COUNT].eq(1)
        with k.when(~has_room, rare=True) if is_simple else contextlib.nullcontext():
            opened.set(self.checked(k.call("tr_list_open", PTR, self.call, old, index)))
            with k.when(opened.get().ne(old), rare=True):
                self.spend(opened.get()[heap.CAPACITY] * step.layout.words)
        self.pointers[step.target] = items = opened.get()
        entry = heap.entry_at(items, index, step.layout.words)
        if is_simple:
            items[heap.LENGTH] = k.max(items[heap.LENGTH], index + 1)
        if value is not None and step.layout.inline_bytes is not None:
            entry[0] = 1
            self.write_small(
                entry.at(8), self.read_small(value.buffer, Buffer(value.buffer.dtype, value.shape))
            )
        elif value is not None:
            for i, word in enumerate(
                [self.owned(value), *(self.index(value.shape[axis]) for axis in step.layout.axes)]
            ):
                entry[i] = word

    @step.register
    def _list_get(self, step: plan.ListGet) -> None:
        (buffer, symbols), layout = step.output, step.layout
        entry = heap.entry_at(self.pointers[step.items], self.index(step.index), layout.words)
        if layout.inline_bytes is not None:
            return self.fill(buffer, entry.at(8))
        self.pointers[buffer] = entry.pointer()
        heap.retain(self.pointers[buffer])
        self.symbols.update((symbol, entry[1 + layout.axes.index(axis)]) for axis, symbol in symbols.items())


class _Branch(_Driver):
    """The driver of one branch of a fork. It notes what it needs from outside, to be given in its words."""

    poll = "tr_fork_poll"

    def __init__(self, k: Function, constants: dict[Buffer, int], branch: plan.Branch) -> None:
        super().__init__(k, constants)
        self.borrowed = branch.borrowed()
        self.first_given = forks.FIRST_RESULT + sum(1 + len(y.buffer.shape) for y in branch.outputs)
        self.given: dict[Buffer | Expr, int] = {}
        self.most_site_words = 1
        # It counts its cycles even outside its own loops, as the fork may be in one that must poll.
        self.loop_depth = 1

    def succeed(self) -> None:
        self.words[forks.SPENT] = FUEL - self.fuel.get()
        super().succeed()

    def word_of(self, what: Buffer | Expr) -> int:
        return self.given.setdefault(what, self.first_given + len(self.given))

    def outer(self, x: Expr) -> V | None:
        return self.words[self.word_of(x)] if x.op == "symbol" and x not in self.symbols else super().outer(x)

    def pointer(self, buffer: Buffer) -> V:
        if buffer.kind == "cell":
            return self.words.pointer(self.word_of(buffer)).pointer()
        if buffer.kind == "argument" or (buffer.kind == "local" and buffer in self.borrowed):
            return self.words.pointer(self.word_of(buffer))
        return super().pointer(buffer)

    def is_counted(self, buffer: Buffer) -> bool:
        # Counts are not atomic, so a branch copies what it would otherwise share with the caller.
        return super().is_counted(buffer) and buffer not in self.borrowed

    def share(self, kernel: V, arguments: V, units: Int, work: Int) -> None:
        self.k.call("tr_fork_parallel", None, self.call, kernel, arguments, units, work)

    def shown(self, x: Dense) -> V:
        # The host looks only after the branch has returned.
        return self.owned(x)

    def ask_host(self, site: int, words: Sequence[Int], uses_variables: bool = False) -> V:
        """Leave a failure for the caller to report. A branch has no other sites."""
        self.words[forks.SITE], kept = site, self.words.pointer(forks.SITE_WORDS)
        for i, word in enumerate(words):
            kept[i] = word
        self.most_site_words = max(self.most_site_words, len(words))
        return self.k.value(1)
