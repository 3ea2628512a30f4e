"""The steps that compute: a nest in the driver itself, or a call of a kernel."""

from __future__ import annotations

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.native.codegen.driver import Driver, write
from tailrace._src.native.codegen.fft.groups import compile_fourier
from tailrace._src.native.codegen.kernels import Argument, Launch, compile_kernel
from tailrace._src.native.codegen.loops import LoopWriter
from tailrace._src.native.codegen.scalars import to_storage
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir import plan
from tailrace._src.native.ir.expr import Expr
from tailrace._src.native.ir.fourier import Fourier, Prepare
from tailrace._src.native.ir.plan import Buffer
from tailrace._src.native.ir.routines import Routine, ThreadCount
from tailrace._src.native.jit.builder import I64, V
from tailrace._src.native.runtime import threads

_CALL_CYCLES = 10


@write.register
def _nest(step: plan.Nest, d: Driver) -> None:
    d.make(step.writes())
    if not (step.schedule and step.schedule.is_inline):
        return launch(d, compile_kernel(d.k.module, step))
    with d.scope():
        for x in step.nodes:
            if type(x) is Expr and not x.loops and not (step.updates and x.buffers):
                d.value(x)
        LoopWriter(d, step).write(step.schedule.levels)
    d.spend(step.schedule.work)


@write.register
def _kernel(step: plan.Kernel, d: Driver) -> None:
    d.make(step.writes())
    launch(d, compile_kernel(d.k.module, step))


@write.register
def _fourier(step: Fourier, d: Driver) -> None:
    d.make(step.writes())
    launch(d, compile_fourier(d.k.module, step))


@write.register
def _prepare(step: Prepare, d: Driver) -> None:
    d.make(step.writes())
    arguments = [*map(d.pointer, step.tables), *map(d.scalar, step.arguments)]
    d.symbols[step.result] = d.k.call(step.function, I64, *arguments)


@write.register
def _thread_count(step: ThreadCount, d: Driver) -> None:
    d.symbols[step.symbol] = d.k.max(threads.the_pool(d.k).wanted, 1)


@write.register
def _routine(step: Routine, d: Driver) -> None:
    d.make(step.writes())
    words: list[Argument] = [(x, 0) if isinstance(x, Buffer) else x for x in step.arguments]
    launch(d, Launch(step.name, list(enumerate(words)), len(words), step.units, step.work))


def launch(d: Driver, kernel: Launch) -> None:
    run(d, kernel, set_arguments(d, kernel))


def set_arguments(d: Driver, kernel: Launch) -> V:
    arguments = d.scratch_of(kernel.words)
    with d.scope():
        for word, what in kernel.arguments:
            arguments[word] = _argument(d, what, kernel.words)
    return arguments


def is_shared(work: object) -> bool:
    """Whether so much work may go to several threads."""
    return type(work) is not int or work >= 2 * threads.CHUNK_WORK


def run(d: Driver, kernel: Launch, arguments: V) -> None:
    k = d.k
    with d.scope():
        units, work = d.index(kernel.units), d.index(kernel.work)
        d.spend(kernel.work + _CALL_CYCLES)
    d.work += work if type(work) is int else 0
    if not is_shared(work):
        k.call(kernel.name, None, arguments, 0, units)
    else:
        d.share(k.address(kernel.name), arguments, units, work)


def _argument(d: Driver, what: Argument, spare: int) -> V:
    """Evaluate a kernel's argument. The scratch words are free from `spare` on."""
    if isinstance(what, Expr):
        return to_storage(d.value(what), what.dtype)
    if isinstance(what, tuple):
        return d.address(*what)
    if isinstance(what, str):
        return d.k.address(what)
    if all(type(word) is int for word in what):
        table = d.tables.setdefault(tuple(map(ex.fixed, what)), Buffer(dtypes.int64, [len(what)], "constant"))
        table.values = np.array(what, np.int64)
        return d.pointer(table)
    words = d.scratch_of(spare + len(what)).at(spare, I64)
    words.store_words(map(d.index, what))
    return words
