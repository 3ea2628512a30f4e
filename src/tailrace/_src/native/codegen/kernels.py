"""Compiles loop nests into functions `kernel(arguments, begin, end)`, which run a range of units.

The driver works out all that depends on no loop, and passes it in. So kernels that differ only in offsets
and scalars have the same text, and are compiled once.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from tailrace._src.native.codegen.emit import Emitter
from tailrace._src.native.codegen.loops import LoopWriter, Span
from tailrace._src.native.codegen.scalars import from_storage, storage_type
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Buffer, Kernel, Nest
from tailrace._src.native.ir.schedule import Mode
from tailrace._src.native.jit.builder import I64, PTR, U64, Int, IRFunction, IRModule, T, V

# With more functions than this, a module passes numbers to kernels too, as an unrolled loop may vary them.
_MANY_FUNCTIONS = 64

# A scalar, or the address of an element, of a function or of some words.
Argument: TypeAlias = Expr | tuple[Buffer, Index] | str | list[Index]


class Launch(NamedTuple):
    """How to call a kernel. Each argument has its word."""

    name: str
    arguments: list[tuple[int, Argument]]
    words: int
    units: Index
    work: Index


class KernelEmitter(Emitter):
    def __init__(self, module: IRModule, *more_parameters: T) -> None:
        super().__init__(IRFunction(module, None, (PTR, I64, I64, *more_parameters)))
        self.begin, self.end = self.k.parameters[1:3]
        self.rows: dict[Buffer, V] = {}
        self.written: set[Buffer] = set()
        self._arguments: dict[Expr | tuple[Buffer, Index], tuple[int, V]] = {}
        self._words = 0
        self.computes_scalars = False
        self.passes_numbers = len(module.definitions) > _MANY_FUNCTIONS
        self._origins: dict[Buffer, int] = {}

    def argument(self, what: Expr | tuple[Buffer, Index]) -> V:
        if what not in self._arguments:
            with self.k.at_entry():
                word = self.k.parameters[0].at(self._words, I64)
                if isinstance(what, Expr):
                    value = from_storage(word.load(storage_type(what.dtype)), what.dtype)
                else:
                    value = word.load(PTR)
            self._arguments[what] = self._words, value
            self._words += -(-value.t.bits // 64)
        return self._arguments[what][1]

    def outer(self, x: Expr) -> V | None:
        if x.op == "constant":
            return self.argument(x) if x.dtype.is_floating and self.passes_numbers else None
        if self.computes_scalars and x.op != "symbol":
            return None
        return self.argument(x) if self.written.isdisjoint(x.buffers) else None

    def address(self, buffer: Buffer, index: Index) -> V:
        t = storage_type(buffer.dtype)
        if buffer in self.rows:
            return self.rows[buffer].at(self.index(index), t)
        moving, number = ex.part(index, -1), ex.terms_of(index).get((), 0)
        offset = number - self._origins.setdefault(buffer, number)
        return self.argument((buffer, index - moving - offset)).at(self.index(moving), t).at(offset, t)

    def finish(self, units: Index, cycles: Index) -> Launch:
        arguments: list[tuple[int, Argument]] = [(word, what) for what, (word, _) in self._arguments.items()]
        return Launch(self.k.module.merge(self.k), arguments, self._words, units, cycles)

    @contextlib.contextmanager
    def each_unit(self, extents: Sequence[Index]) -> Iterator[list[Int]]:
        """Loop over this call's units, which are the steps of nested loops."""
        with self.k.loop(self.begin, self.end) as unit:
            indices: list[Int] = []
            sizes = [self.index(n) for n in extents]
            for size in reversed(sizes[1:]):
                unit, index = divided(self.k, unit, size)
                indices.insert(0, index)
            yield [unit, *indices]


def divided(k: IRFunction, a: Int, b: Int) -> tuple[Int, Int]:
    """Return the quotient and the remainder of numbers that are not negative. `b` is not 0."""
    if type(b) is int and (b == 1 or type(a) is int):
        return (a, 0) if b == 1 else divmod(a, b)
    quotient = (k.value(a).to(U64) // b).to(I64)
    return quotient, a - quotient * b


def compile_kernel(module: IRModule, step: Kernel | Nest) -> Launch:
    kernel = step if isinstance(step, Kernel) else Kernel([step])
    e = KernelEmitter(module)
    e.written = {buffer for nest in kernel.nests for buffer in nest.writes()}
    if isinstance(step, Nest) and step.is_tiny:
        e.computes_scalars = e.passes_numbers = True
    e.rows = {row: e.k.alloca(storage_type(row.dtype), count, 64) for row, count in kernel.rows.items()}
    writers = [LoopWriter(e, nest) for nest in kernel.nests]
    first, levels = writers[0], writers[0].schedule.levels
    parallel = [level for level in levels if level.mode is Mode.PARALLEL]
    counts = [ex.ceil_divide(first.nest.extents[axis], size) for axis, _, size in parallel]
    if not parallel:
        first.write(levels)
    elif (vector := first.schedule.vector) and levels.index(vector) == 1 and vector.axis == levels[0].axis:
        # The vector loop runs on through all of this call's tiles.
        axis, _, size = levels[0]
        extent, begin, end = first.nest.extents[axis], e.begin * size, e.end * size
        if not ex.is_multiple(extent, size):
            # Even a number is an argument, so that arrays of many lengths share a kernel.
            end = e.k.min(end, e.argument(ex.as_expr(extent)))
        first.tiles[axis] = Span(begin, end, None)
        first.write(levels[1:])
    else:
        with e.each_unit(counts) as indices:
            for writer in writers:
                with e.scope():
                    for level, index in zip(parallel, indices):
                        writer.enter(level, index * level.step)
                    writer.write(writer.schedule.levels[len(parallel) :])
    return e.finish(ex.product(counts), sum(writer.schedule.work for writer in writers))
