"""The routines that multiply a sparse matrix by a dense one.

One thread sums each row of the result, in an order that follows from the entries alone. The first routine
expects entries that are sorted by row, and keeps a row's totals in registers. It gives up if they are not,
and then the second does the whole product again, with its totals in memory.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tailrace._src.core.arrays import CACHE_LINE
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I8, I64, PTR, U64, Int, IRFunction, IRModule, Slot, T, V
from tailrace._src.native.jit.structs import Struct, fields
from tailrace._src.native.jit.target import processor

# The numbers of whole vectors that a tile may have.
_VECTORS = (3, 4, 6, 8)
# A part picks its own entries out of this many at a time.
_BLOCK = 512
# The rows of `b` are fetched this many entries early.
_AHEAD = 16
# In `report`: the position of the first entry that is out of bounds, or -1, and its two indices.
REPORT_WORDS = 3


class SparseProduct(Struct):
    """A unit is one of `parts`. The entries' rows in the result are in column `target` of `indices`.

    The first routine gives `report` a byte for each part, which says whether it finished.
    """

    indices, values, b, result, report = fields(5, PTR)
    length, rows, inner, width, target, parts = fields(6)


class _Operands:
    """The words of a product, loaded once, as LLVM cannot tell that no store changes them."""

    def __init__(self, words: SparseProduct, t: T) -> None:
        self.k, self.t = words.k, t
        self.values, self.length, self.width = words.values, words.length, words.width
        self.rows, self.inner = words.rows, words.inner
        self.targets, self.sources = (words.indices.at(i, I64) for i in (words.target, 1 - words.target))

    def target(self, entry: Int) -> V:
        return self.targets[2 * entry]  # type: ignore[no-any-return]

    def source(self, entry: Int) -> V:
        return self.sources[2 * entry]  # type: ignore[no-any-return]

    def value(self, entry: Int) -> V:
        return self.values.at(entry, self.t).load(self.t)  # type: ignore[no-any-return]

    def is_outside(self, entry: Int) -> V:
        return _is_outside(self.target(entry), self.rows) | _is_outside(self.source(entry), self.inner)


def _is_outside(index: V, count: V) -> V:
    return index.to(U64) >= count.to(U64)


class _Tile(NamedTuple):
    """Some columns of `b` and of the result, as vectors. The last of these may overlap those before it."""

    b: V
    result: V
    width: Int
    vector: T
    offsets: Sequence[Int]

    def addresses(self, matrix: V, row: V) -> list[V]:
        start = matrix.at(row * self.width, self.vector)
        return [start.at(offset, self.vector) for offset in self.offsets]

    def load(self, matrix: V, row: V) -> list[V]:
        return [address.load(self.vector) for address in self.addresses(matrix, row)]

    def store(self, row: V, vectors: Sequence[V]) -> None:
        for address, vector in zip(self.addresses(self.result, row), vectors):
            address.store(vector)

    def fetch(self, matrix: V, indices: V, entry: V) -> None:
        """Start to fetch the row that an entry names. For a single column that costs more than it saves."""
        if self.vector.lanes > 1:
            each = self.vector.lanes * self.vector.bits // 8
            for address in self.addresses(matrix, indices[2 * entry])[:: max(CACHE_LINE // each, 1)]:
                matrix.k.prefetch(address)


def _each_tile(words: SparseProduct, x: _Operands, run: Callable[[_Tile], None]) -> None:
    """Cut the columns into tiles, and write `run` for each kind. No two tiles share a column."""
    k, t, first = x.k, x.t, x.k.slot(0)
    most = processor().vector_bytes * 8 // t.bits
    narrow = [(1 << i, count) for i in range(most.bit_length()) for count in (1, 2)]
    shapes = [(1, 1), *narrow[2:], *((most, count) for count in _VECTORS)]
    with k.when(x.width.eq(1)):
        run(_Tile(words.b, words.result, 1, t, [0]))
        first.set(1)
    with k.forever() as done:
        k.jump_if(first.get() >= x.width, done)
        count, following = k.min(x.width - first.get(), most * _VECTORS[-1]), k.label()
        b, result = (matrix.at(first.get(), t) for matrix in (words.b, words.result))
        first.set(first.get() + count)
        for lanes, vectors in shapes:
            fits = (
                count.eq(lanes) if vectors == 1 else (count > lanes) & (count < 2 * lanes + (lanes == most))
            )
            with k.when(fits if vectors <= 2 else count <= lanes * vectors):
                offsets = [0, *(k.min(count - lanes, i * lanes) for i in range(1, vectors))]
                run(_Tile(b, result, x.width, t.times(lanes), offsets))
                k.jump(following)
        k.jump(following, following)


def _start_of_row(x: _Operands, first: V, end: V) -> V:
    """Return the first entry from `first` on that starts a row, or `end` if there is none before that."""
    k, entry = x.k, x.k.slot(first)
    with k.forever() as found:
        k.jump_if((entry.get() >= end) | entry.get().eq(0), found)
        k.jump_if(x.target(entry.get()).ne(x.target(entry.get() - 1)), found)
        entry.set(entry.get() + 1)
    return entry.get()


def _add_in_fours(x: _Operands, b: V, row: V, entry: Slot, end: V, total: Slot) -> None:
    """For a matrix times a vector: take four entries at a time, so that their sums do not wait in turn."""
    k = x.k
    with k.forever() as rest:
        # The last entry is left to the plain loop, which takes at least one.
        k.jump_if(entry.get() + 4 >= end, rest, rare=True)
        k.jump_if(x.target(entry.get() + 4).ne(row), rest)
        four = [entry.get() + i for i in range(4)]
        strays = functools.reduce(operator.or_, (x.target(i) ^ row for i in four[1:]))
        k.jump_if(strays.ne(0), rest, rare=True)
        terms = []
        for i in four:
            k.jump_if(_is_outside(source := x.source(i), x.inner), rest, rare=True)
            terms.append(x.value(i) * b.at(source, x.t).load(x.t))
        total.set(total.get() + ((terms[0] + terms[1]) + (terms[2] + terms[3])))
        entry.set(entry.get() + 4)


def _in_order(k: IRFunction, words: SparseProduct, x: _Operands, part: V) -> None:
    """A part has the rows that start in its even share of the entries, and the empty ones after them."""
    first, last = (i * x.length // words.parts for i in (part, part + 1))
    begin, finished, gives_up = _start_of_row(x, first, last), k.label(), k.label()
    k.jump_if(begin.eq(last) & (part > 0), finished)
    end = _start_of_row(x, last, x.length)
    low, high = (k.load(x.targets.at(2 * i, I64), I64, i < x.length) for i in (begin, end))
    low, high = k.select(part > 0, low, 0), k.select(end < x.length, high, x.rows)
    words.report.at(part).store(k.value(0, I8))
    k.jump_if((low < 0) | (low > high) | (high > x.rows) | x.width.eq(0), gives_up)

    def run(tile: _Tile) -> None:
        zeros = [k.value(0, tile.vector)] * len(tile.offsets)
        entry, unwritten, totals = k.slot(begin), k.slot(low), [k.slot(zero) for zero in zeros]
        with k.forever() as exhausted:
            k.jump_if(entry.get() >= end, exhausted)
            row = x.target(entry.get())
            k.jump_if((row < unwritten.get()) | (row >= high), gives_up, rare=True)
            with k.loop(unwritten.get(), row) as empty:
                tile.store(empty, zeros)
            for total in totals:
                total.set(0)
            if type(tile.width) is int:
                _add_in_fours(x, tile.b, row, entry, end, totals[0])
            with k.forever() as complete:
                source, value = x.source(entry.get()), x.value(entry.get())
                k.jump_if(_is_outside(source, x.inner), gives_up, rare=True)
                tile.fetch(tile.b, x.sources, k.min(entry.get() + _AHEAD, end - 1))
                for total, vector in zip(totals, tile.load(tile.b, source)):
                    total.set(k.fma(value, vector, total.get()))
                entry.set(entry.get() + 1)
                k.jump_if(entry.get() >= end, complete, rare=True)
                k.jump_if(x.target(entry.get()).ne(row), complete)
            tile.store(row, [total.get() for total in totals])
            unwritten.set(row + 1)
        with k.loop(unwritten.get(), high) as empty:
            tile.store(empty, zeros)

    _each_tile(words, x, run)
    k.jump(finished, finished)
    words.report.at(part).store(k.value(1, I8))
    k.jump(gives_up, gives_up)


def _in_any_order(k: IRFunction, words: SparseProduct, x: _Operands, part: V) -> None:
    """Each part owns a range of the result's rows, and looks at all the entries."""
    low, high = (i * x.rows // words.parts for i in (part, part + 1))
    row_bytes, own, refuses, done = x.width * (x.t.bits // 8), k.alloca(I64, _BLOCK), k.label(), k.label()
    k.clear(words.result.at(low * row_bytes), (high - low) * row_bytes)
    with k.when(part.eq(0)):
        words.report[0] = -1
    k.jump_if(x.width.eq(0), refuses)

    def add(tile: _Tile, entry: V, later: V) -> None:
        tile.fetch(tile.b, x.sources, later)
        tile.fetch(tile.result, x.targets, later)
        row, value = x.target(entry), x.value(entry)
        pairs = zip(tile.load(tile.b, x.source(entry)), tile.load(tile.result, row))
        tile.store(row, [k.fma(value, vector, total) for vector, total in pairs])

    def run(tile: _Tile) -> None:
        with k.when(words.parts.eq(1)) as otherwise:
            with k.loop(0, x.length) as entry:
                k.jump_if(x.is_outside(entry), refuses, rare=True)
                add(tile, entry, k.min(entry + _AHEAD, x.length - 1))
            otherwise()
            with k.loop(0, x.length, _BLOCK) as first:
                # Without a branch, as whose an entry is cannot be predicted.
                count = k.slot(0)
                with k.loop(first, k.min(first + _BLOCK, x.length)) as entry:
                    k.jump_if(x.is_outside(entry), refuses, rare=True)
                    is_own = ~_is_outside(x.target(entry) - low, high - low)
                    own[count.get()] = entry
                    count.set(count.get() + is_own.to(I64))
                with k.loop(0, count.get()) as i:
                    add(tile, own[i], own[k.min(i + _AHEAD, count.get() - 1)])

    _each_tile(words, x, run)
    k.jump(done, refuses)
    k.jump_if(part.ne(0), done)
    with k.loop(0, x.length) as entry, k.when(x.is_outside(entry)):
        words.report.store_words([entry, words.indices[2 * entry], words.indices[2 * entry + 1]])
        k.jump(done)
    k.jump(done, done)


def _define(name: str, body: Callable[..., None], t: T, module: IRModule) -> None:
    with module.function(name, None, SparseProduct, I64, I64) as k:
        words, begin, end = k.parameters
        x = _Operands(words, t)
        with k.loop(begin, end) as part:
            body(k, words, x, part)


def routine_name(t: T, expects_order: bool) -> str:
    """Return the name of one of the two routines."""
    body = _in_order if expects_order else _in_any_order
    name = f"tr_sparse{body.__name__}_{t.mangled}"
    linker.library(functools.partial(_define, name, body, t), name)
    return name
