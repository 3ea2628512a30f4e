"""Branches and loops, and how values arrive where their paths meet."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence

from tailrace._src.native.codegen.driver import Driver, write
from tailrace._src.native.codegen.storage import FUEL
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir import plan
from tailrace._src.native.ir.plan import Block, Buffer, Dense, Merge
from tailrace._src.native.jit.builder import I8, I64, PTR, Int, Slot, V
from tailrace._src.native.python import handles

# A body of scalar operations that cost no more than this is repeated between two polls.
_MOST_BRIEF_COST, _BRIEF_REPEATS = 48, 4
# What an iteration is charged for each of its steps, besides their own work.
STEP_CYCLES = 4


def _landing(d: Driver, merges: Sequence[Merge]) -> dict[Buffer, Slot]:
    """Make the slots in which blocks and sizes arrive from several places."""
    d.symbols.update((symbol, Slot(d.k, I64)) for merge in merges for symbol in merge.symbols.values())
    return {buffer: Slot(d.k, PTR) for buffer, _ in merges if buffer.storage == "heap"}


def _hand_over(
    d: Driver, values: Sequence[Dense], merges: Sequence[Merge], slots: dict[Buffer, Slot]
) -> None:
    """Move values all at once, as a carry may take the old value of another."""
    sizes = [
        (symbol, d.index(x.shape[axis])) for x, y in zip(values, merges) for axis, symbol in y.symbols.items()
    ]
    moved = [d.owned(x) if y in slots else d.read_small(x.buffer, y) for x, (y, _) in zip(values, merges)]
    for value, (buffer, _) in zip(moved, merges):
        if isinstance(value, V):
            slots[buffer].set(value)
        else:
            d.write_small(buffer, value)
    for symbol, size in sizes:
        d.symbols[symbol].set(size)  # type: ignore[union-attr]


@contextlib.contextmanager
def _inner(d: Driver, block: Block) -> Iterator[None]:
    """Write a branch or loop body, and then let the caller hand on its results."""
    dying = d.dying
    with d.scope():
        d.steps(block)
        yield
        d.release_dying()
    d.dying = dying


@write.register
def _if(step: plan.If, d: Driver) -> None:
    slots, condition = _landing(d, step.outputs), d.scalar(step.condition)
    with d.k.when(condition) as otherwise:
        for i, arm in enumerate(step.branches):
            if i:
                otherwise()
            with _inner(d, arm):
                _hand_over(d, arm.results, step.outputs, slots)
    # The branches have let go of the rest.
    d.dying = [buffer for buffer in d.dying if buffer in slots]
    d.pointers.update((buffer, slot.get()) for buffer, slot in slots.items())


@write.register
def _loop(step: plan.Loop, d: Driver) -> None:
    k, slots, condition = d.k, _landing(d, step.carries), step.carries[0].buffer
    # What the body reads must outlive the loop, even if it also starts a carry.
    captured = step.body.captured()
    kept = [buffer for buffer in d.dying if buffer in captured]
    d.dying = [buffer for buffer in d.dying if buffer not in captured]
    _hand_over(d, step.initial, step.carries, slots)
    d.dying += kept
    d.loop_depth += 1
    changes_seen = d.changes_seen
    collect = _collector(d, *step.collection, slots) if step.collection else None
    with k.when(d.pointer(condition).load(I8).ne(0)), k.forever() as done:
        d.spend(STEP_CYCLES * len(step.body.steps) + 1)
        d.pointers.update((buffer, slot.get()) for buffer, slot in slots.items())
        for _ in range(_BRIEF_REPEATS if not slots and _is_brief(step.body) else 1):
            with _inner(d, step.body):
                _hand_over(d, step.body.results, step.carries, slots)
            k.jump_if(d.pointer(condition).load(I8).eq(0), done)
        if collect:
            collect()
        with k.when(d.fuel.get() < 0, rare=True):
            status = k.call("tr_poll_deferring" if step.defers_interrupts else d.poll, I64, d.call)
            if step.defers_interrupts:
                k.jump_if(status < 0, done, rare=True)
            k.jump_if(status.ne(0), d.failed, rare=True)
            d.fuel.set(FUEL)
        if step.is_resumed:
            k.jump_if(d.call.changes.ne(changes_seen), done, rare=True)
    d.loop_depth -= 1
    for output, (carry, _) in zip(step.outputs, step.carries):
        if carry in slots:
            d.pointers[output] = slots[carry].get()
        else:
            d.fill(output, carry)


def _collector(
    d: Driver, site: int, carries: Sequence[Buffer], slots: dict[Buffer, Slot]
) -> Callable[[], None]:
    """Begin a loop that makes handles. Return what writes the code that frees them after an iteration."""
    k, first = d.k, d.call.next_handle
    due = k.slot(first + handles.LEAST_GARBAGE)

    def collect() -> None:
        with k.when(d.call.next_handle > due.get(), rare=True), d.scope():
            words: list[Int] = [first, 0]
            for carry in carries:
                words.append(slots[carry].get() if carry in slots else d.pointer(carry))
                words.append(handles.IS_LIST if carry.is_list else d.index(ex.product(carry.shape)))
            k.jump_if(d.ask_host(site, words).ne(0), d.failed, rare=True)
            due.set(d.scratch[handles.NEXT_DUE])

    return collect


def _is_brief(body: Block) -> bool:
    """Whether a loop's body is a few operations on scalars, beside which a poll would count."""
    nests = [step for step in body.steps if isinstance(step, plan.Nest) and not step.extents]
    in_registers = all(buffer.storage == "stack" for nest in nests for buffer in nest.writes())
    is_cheap = sum(nest.cost for nest in nests) <= _MOST_BRIEF_COST
    return len(nests) == len(body.steps) and in_registers and is_cheap
