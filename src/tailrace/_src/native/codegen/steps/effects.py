"""The steps that check, call out of the graph, or use variables."""

from __future__ import annotations

from tailrace._src.native.codegen.driver import Driver, write
from tailrace._src.native.codegen.storage import COPIED_PER_CYCLE, FUEL
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir import plan
from tailrace._src.native.ir.plan import Buffer
from tailrace._src.native.jit.builder import BOOL, I32, I64, PTR
from tailrace._src.native.runtime import heap

# More than any threshold for long work.
_UNKNOWN_CYCLES = 1 << 40


@write.register
def _define(step: plan.Define, d: Driver) -> None:
    d.symbols[step.symbol] = d.scalar(step.value)


@write.register
def _guard(step: plan.Guard, d: Driver) -> None:
    with d.k.when(~d.scalar(step.ok), rare=True), d.scope():
        d.ask_host(step.site, [d.value(fact) for fact in step.facts])
        d.k.jump(d.failed)


@write.register
def _host(step: plan.Host, d: Driver) -> None:
    d.make([y.buffer for y in step.outputs if not y.symbols])
    words = [word for x in step.inputs for word in (d.shown(x), *map(d.index, x.shape))]
    places = []
    for buffer, symbols in step.outputs:
        places.append(len(words))
        words += [0 if symbols else d.pointer(buffer), *[0] * len(buffer.shape)]
    d.k.jump_if(d.ask_host(step.site, words, step.uses_variables).ne(0), d.failed, rare=True)
    for place, (buffer, symbols) in zip(places, step.outputs):
        d.take_sizes(symbols, d.scratch, place)
        if symbols and buffer.storage == "heap":
            d.pointers[buffer] = d.scratch.pointer(place)
        elif symbols:
            d.k.call("tr_release", None, d.call, d.scratch.pointer(place))
    # Nobody knows how long it took, and other threads may be waiting for the variables.
    d.spend(FUEL)


@write.register
def _extern(step: plan.Extern, d: Driver) -> None:
    d.make(step.writes())
    # The wait may be long, and other threads may use it to prepare the next batch.
    d.k.call("tr_busy", None, d.call, _UNKNOWN_CYCLES)
    arguments = [d.pointer(x) if isinstance(x, Buffer) else d.scalar(x) for x in step.arguments]
    d.symbols[step.status] = d.k.call(d.scalar(step.address).to(PTR), I32, *arguments).to(I64)
    # Nobody knows how long it took, and a loop must still hear of an interrupt soon.
    d.spend(FUEL)


@write.register
def _copy_on_write(step: plan.CopyOnWrite, d: Driver) -> None:
    target, source = step.target, step.source
    if target.storage == source.storage == "heap":
        block = d.k.slot(d.owned(source))
        with d.k.when(heap.Header(block.get()).count.ne(1), rare=True), d.scope():
            copy = d.k.call("tr_unshare", PTR, d.call, block.get(), d.index(target.bytes))
            block.set(d.checked(copy))
            d.spend(ex.floor_divide(target.bytes, COPIED_PER_CYCLE))
        d.pointers[target] = block.get()
    elif target.home is None or target.home is not source.home:
        d.fill(target, source)
    else:
        d.make([target])
        # The variable may have been given other memory since it was read.
        with d.k.when(d.pointer(target).ne(d.pointer(source)), rare=True), d.scope():
            d.fill(target, source)


@write.register
def _read(step: plan.Read, d: Driver) -> None:
    if step.target.home is None:
        d.fill(step.target, step.cell)
    else:
        d.make([step.target])


@write.register
def _assign(step: plan.Assign, d: Driver) -> None:
    if step.source.home is not step.cell:
        d.fill(step.cell, step.source)


@write.register
def _read_open(step: plan.ReadOpen, d: Driver) -> None:
    buffer, symbols = step.output
    d.take_sizes(symbols, d.words, step.cell.place)
    d.fill(buffer, step.cell)


@write.register
def _assign_open(step: plan.AssignOpen, d: Driver) -> None:
    k, (source, shape), words = d.k, step.source, d.words.at(step.cell.place, I64)
    sizes, differs = d.scratch_of(len(shape)), k.value(False, BOOL)
    for axis, size in enumerate(map(d.index, shape)):
        sizes[axis] = size
        differs |= words[1 + axis].ne(size)
    with k.when(differs):
        k.jump_if(k.call("tr_resize", I64, d.call, words, sizes).ne(0), d.failed, rare=True)
    d.copy(d.pointer(step.cell), d.pointer(source), ex.product(shape) * source.dtype.size)
