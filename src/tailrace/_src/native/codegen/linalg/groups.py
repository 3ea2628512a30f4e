"""Small matrices in groups, one in each lane of a vector, so that every step serves them all.

The same code takes one matrix in scalars. The loops of the tiniest are unrolled, and they stay in registers.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from tailrace._src.native.codegen.linalg import numbers
from tailrace._src.native.codegen.linalg.routines import Matrix, MatrixCall, bytes_of, routine
from tailrace._src.native.codegen.linalg.triangular import transpose
from tailrace._src.native.jit.builder import I32, Int, IRModule, T, V

# Loops are unrolled for matrices that have at most this many rows and columns.
UNROLLED_ORDER = 4


class Group:
    """The matrices that a routine is at. Each element is a vector of type `t`."""

    def __init__(self, call: MatrixCall, t: T, is_unrolled: bool) -> None:
        self.call, self.k, self.t, self._is_unrolled = call, call.k, t, is_unrolled
        self._count = self.k.min(call.remaining, t.lanes)

    def range(self, begin: Int, end: Int) -> Iterator[Int]:
        if self._is_unrolled:
            yield from range(begin, end)
        elif not (type(begin) is type(end) is int and begin >= end):
            with self.k.loop(begin, end) as i:
                yield i

    def cells(self, rows: int, columns: int) -> Iterator[tuple[Int, Int]]:
        return ((i, j) for i in self.range(0, rows) for j in self.range(0, columns))

    def matrix(self, rows: int, columns: int = 1) -> Matrix:
        return Matrix(self.k.alloca(self.t, rows * columns, bytes_of(self.t)), self.t, columns)

    def copy(self, source: Matrix, rows: int, columns: int) -> Matrix:
        target = self.matrix(rows, columns)
        for i, j in self.cells(rows, columns):
            target[i, j] = source[i, j]
        return target

    def identity(self, rows: int, columns: int) -> Matrix:
        x = self.matrix(rows, columns)
        for i, j in self.cells(rows, columns):
            x[i, j] = 0
        for i in self.range(0, min(rows, columns)):
            x[i, i] = 1
        return x

    def load(self, rows: int, columns: int) -> Matrix:
        """Return a copy of the next operand. Lanes past the end of the batch are zero."""
        (start,), k, t, size = self.call.arrays(1), self.k, self.t, rows * columns
        if t.lanes == 1:
            return self.copy(Matrix(start, t, columns), rows, columns)
        staged = self.matrix(rows, columns)
        if size == 1:
            staged[0] = k.load(start, t, k.first_lanes(self._count, t.lanes))
            return staged
        with k.when(self._count < t.lanes, rare=True):
            k.clear(staged.start, size * bytes_of(t))
        transpose(Matrix(staged.start, t.scalar, t.lanes), Matrix(start, t.scalar, size), self._count, size)
        # What another function has the address of cannot move into registers.
        return self.copy(staged, rows, columns) if self._is_unrolled else staged

    def store(self, rows: int, columns: int, element: Any) -> None:
        """Fill the next result from a matrix, or from a function of a row and a column."""
        (start,), t, size = self.call.arrays(1), self.t, rows * columns
        staged = Matrix(start, t, columns) if t.lanes == 1 else self.matrix(rows, columns)
        for i, j in self.cells(rows, columns):
            staged[i, j] = element(i, j) if callable(element) else element[i, j]
        if t.lanes > 1 and size == 1:
            self.k.store(start, staged[0], self.k.first_lanes(self._count, t.lanes))
        elif t.lanes > 1:
            transpose(
                Matrix(start, t.scalar, size), Matrix(staged.start, t.scalar, t.lanes), size, self._count
            )

    def fail_if(self, condition: V) -> None:
        self.call.fail_if(self.k.any(condition & self.k.first_lanes(self._count, self.t.lanes)))

    def number(self, i: Int) -> V:
        """Return an index in every lane."""
        return self.k.splat(self.k.value(i, I32).to(I32), self.t.lanes)

    def dot(self, x: Matrix, y: Matrix, begin: Int, end: Int, first: Any = 0) -> V:
        """Add to `first` the products of some elements of two columns."""
        total = self.k.slot(first, self.t)
        for i in self.range(begin, end):
            total.set(self.k.fma(x[i], y[i], total.get()))
        return total.get()

    def best(self, begin: Int, end: Int, key: Callable[..., V]) -> V:
        """Return the `number` of the first index at which a function is least."""
        k = self.k
        least, place = k.slot(key(begin)), k.slot(self.number(begin))
        for i in self.range(begin + 1, end):
            is_less = (candidate := key(i)) < least.get()
            least.set(k.select(is_less, candidate, least.get()))
            place.set(k.select(is_less, self.number(i), place.get()))
        return place.get()

    def if_any(self, condition: V) -> contextlib.AbstractContextManager[Any]:
        """Skip loops that would change no lane. Unrolled ones are too short for that to pay."""
        return contextlib.nullcontext() if self._is_unrolled else self.k.when(self.k.any(condition))

    def swap_if(self, condition: V, x: Matrix, y: Matrix, begin: Int, end: Int) -> None:
        """Exchange some elements of two columns."""
        for i in self.range(begin, end):
            old, new = x[i], y[i]
            x[i], y[i] = self.k.select(condition, new, old), self.k.select(condition, old, new)

    def scale_near_one(self, x: Matrix, cells: Callable[[], Iterator[tuple[Int, Int]]]) -> tuple[V, V]:
        """Scale some cells by a power of two. Return its reciprocal, and NaN if any is not finite."""
        k = self.k
        largest, spoilt = k.slot(0, self.t), k.slot(0, self.t)
        for cell in cells():
            largest.set(k.max(numbers.magnitude(x[cell]), largest.get()))
            spoilt.set(k.fma(x[cell], 0, spoilt.get()))
        scale, unscale = numbers.power_of_two_scales(largest.get())
        for cell in cells():
            x[cell] *= scale
        return unscale, spoilt.get()


@contextlib.contextmanager
def in_groups(module: IRModule, name: str, t: T, *sizes: int) -> Iterator[Group]:
    """Define a routine for matrices whose sides are among these sizes."""
    with routine(module, name, t.lanes) as call:
        yield Group(call, t, max(sizes) <= UNROLLED_ORDER)
