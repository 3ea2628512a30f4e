"""What the routines for batches of matrices share: how they are named, called and given their operands.

Each kind of work has a function that returns a `MatrixRecipe` for given sizes, next to the one that
generates the routine. Real matrices go in `groups.py` or by `strips.py`, and complex ones to `lapack.py`.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tailrace._src.core.dtypes import DType
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I8, I64, PTR, Int, IRFunction, IRModule, T, V
from tailrace._src.native.jit.structs import Embedded, Field, Struct, fields


class MatrixRecipe(NamedTuple):
    """A routine, and what it needs besides its operands and results."""

    name: str
    sizes: Sequence[Index]
    # The bytes of each array that it works in.
    scratch: Sequence[Index]
    # Rough cycles for the matrices that it takes at a time, and how many those are.
    cycles: Index
    lanes: int = 1
    # The elements of the largest array that it gives to LAPACK.
    largest_index: Index = 0

    @property
    def calls_lapack(self) -> bool:
        return self.largest_index != 0


class MatrixBatch(Struct):
    """A routine's arguments. A unit is `share` of the `count` matrices, and has one flag in `fine`.

    In `rest` are the sizes, and then an address and a stride in bytes for each array: from word `arrays` on
    those of the operands and results, and from `scratch` on the others.
    """

    count, share, arrays, scratch = fields(4)
    fine = Field(PTR)
    rest = Embedded()


def generated(define: Callable[..., None]) -> Callable[..., str]:
    """Turn `define(module, name, *options)` into a function from the options to a name in the library."""

    @functools.wraps(define)
    def named(*options: Any) -> str:
        words = [x.mangled if isinstance(x, T) else str(x) for x in options]
        name = "_".join(["tr_linalg", define.__name__.lstrip("_"), *words])
        linker.library(lambda module: define(module, name, *options), name)
        return name

    return named


class MatrixCall:
    """One step of a routine through its batch. Each kind of argument is taken in its order."""

    def __init__(self, k: IRFunction, index: V, unit: V) -> None:
        self.k, self._index, self._unit = k, index, unit
        self._batch, self._begin = k.parameters[:2]
        self._sizes, self._arrays, self._scratch = (itertools.count() for _ in range(3))
        # The matrices from this one to the end of the batch.
        self.remaining = self._batch.count - index

    def sizes(self, count: int) -> list[V]:
        return [self._batch.rest[next(self._sizes)] for _ in range(count)]

    def _addresses(self, count: int, first: V, words: Iterator[int], index: V) -> list[V]:
        rest = self._batch.rest.at(first, I64)
        return [rest.pointer(next(words)).at(index * rest[next(words)]) for _ in range(count)]

    def arrays(self, count: int) -> list[V]:
        """Return this matrix's part of some operands or results."""
        return self._addresses(count, self._batch.arrays, self._arrays, self._index)

    def scratch(self, count: int) -> list[V]:
        """The units that a thread takes together use the same memory, which stays in its cache."""
        return self._addresses(count, self._batch.scratch, self._scratch, self._begin)

    def fail_if(self, condition: V) -> None:
        with self.k.when(condition, rare=True):
            self._batch.fine.at(self._unit).store(self.k.value(0, I8))


@contextlib.contextmanager
def routine(
    module: IRModule, name: str, lanes: int = 1, around: Callable[..., Any] = contextlib.nullcontext
) -> Iterator[MatrixCall]:
    """Define a routine by what it does with a matrix, or with `lanes` of them, within `around(k)`."""
    with module.function(name, None, MatrixBatch, I64, I64) as k, around(k):
        batch, begin, end = k.parameters
        with k.loop(begin, end) as unit:
            batch.fine.at(unit).store(k.value(1, I8))
            first = unit * batch.share
            with k.loop(first, k.min(first + batch.share, batch.count), lanes) as index:
                yield MatrixCall(k, index, unit)


def element_type(dtype: DType) -> T:
    """A complex number is a vector of its two parts."""
    return T("f", 8 * dtype.real_dtype.size, 2 if dtype.is_complex else 1)


def bytes_of(t: T) -> int:
    return t.bits // 8 * t.lanes


@dataclasses.dataclass(frozen=True)
class Matrix:
    """Elements of type `t` in memory, with their strides. One index is that of a row's first element."""

    start: V
    t: T
    down: Int = 1
    across: Int = 1

    def at(self, i: Int, j: Int = 0) -> V:
        return self.start.at((i * self.down + j * self.across) * self.t.lanes, self.t)

    def __getitem__(self, index: Any) -> V:
        return self.at(*index if type(index) is tuple else (index,)).load(self.t)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.at(*index if type(index) is tuple else (index,)).store(self.start.k.value(value, self.t))

    @property
    def transposed(self) -> Matrix:
        return Matrix(self.start, self.t, self.across, self.down)

    def corner(self, i: Int, j: Int = 0) -> Matrix:
        """Return the part that starts at an element."""
        return Matrix(self.at(i, j), self.t, self.down, self.across)

    def backwards(self, rows: Int, columns: Int = 1) -> Matrix:
        """Return the first rows and columns, from their last element to their first."""
        return Matrix(self.at(rows - 1, columns - 1), self.t, -self.down, -self.across)

    @property
    def words(self) -> tuple[V, Int, Int]:
        return self.start, self.down, self.across


def fill(target: Matrix, rows: Int, columns: Int, element: Callable[[V, V], Any]) -> None:
    k = target.start.k
    with k.loop(0, rows) as i, k.loop(0, columns) as j:
        target[i, j] = element(i, j)
