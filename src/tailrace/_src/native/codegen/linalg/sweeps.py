"""The QR iteration with implicit shifts, on a tridiagonal or a bidiagonal matrix of size about 1.

A sweep is one chain of scalar operations, in float64. Its rotations are noted, so that other threads can turn
the vectors by them while the next sweeps are found.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tailrace._src.native.codegen.linalg import numbers
from tailrace._src.native.codegen.linalg.numbers import magnitude
from tailrace._src.native.codegen.linalg.routines import Matrix, bytes_of, generated
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.jit.builder import BOOL, F64, PTR, Int, IRFunction, IRModule, T, V
from tailrace._src.native.jit.structs import Embedded, Field, Struct, fields

# The sweeps of one round. A strip of vectors is read from memory once for them all, so many rows at a time.
SWEEPS, _ROWS_AT_A_TIME = 48, 64
ROTATION_CYCLES = 50
# An element beside the diagonal is negligible next to its neighbours, or below this. The bound grows by the
# factor with each sweep that splits nothing off, up to the rounding of the whole matrix.
_NEGLIGIBLE, _GROWTH = 2.0**-80, 16.0
# A value takes two or three sweeps.
_MOST_SWEEPS = 200


class Iteration(Struct):
    """The values after `last` have converged. It has taken `tries` sweeps so far."""

    diagonal, beside = fields(2, PTR)
    order, last, tries = fields(3)
    negligible = Field(F64)

    def begin(self, diagonal: V, beside: V, n: V) -> None:
        self.diagonal, self.beside, self.order, self.last, self.tries = diagonal, beside, n, n - 1, 0
        self.negligible = self.k.value(_NEGLIGIBLE, F64)
        Matrix(beside, F64)[self.k.max(n - 1, 0)] = 0

    @property
    def has_failed(self) -> V:
        return self.tries > _MOST_SWEEPS  # type: ignore[no-any-return]


class Round(Struct):
    """Some sweeps: the first and the last row of each, and then a cosine and a sine for each row and side."""

    count, spans, rotations = Field(), Embedded(2 * SWEEPS), Embedded()

    def of(self, t: T, n: V, sweep: Int, side: Int) -> Matrix:
        return Matrix(self.rotations, t, 2).corner((side * SWEEPS + sweep) * n)


def round_bytes(t: T, n: Index, sides: int) -> Index:
    return 8 * Round.WORDS + sides * SWEEPS * n * 2 * bytes_of(t)


def _rotation(x: V, y: V) -> tuple[V, V, V]:
    """Return the cosine and the sine that turn two numbers into their length and zero, and that length."""
    k, square = x.k, x.k.fma(x, x, y * y)
    length, info = numbers.root(square), numbers.limits(F64)
    cosine, sine = k.slot(x / length), k.slot(y / length)
    # A branch keeps this case off the chain, and the opaque zero keeps it a branch.
    with k.when(square < float(info.tiny / info.eps), rare=True):
        cosine.set(k.select(x < 0, k.value(-1, F64), 1))
        sine.set(k.opaque(0).bits_as(F64))
    return cosine.get(), sine.get(), length


def _shift(first: V, between: V, last: V) -> V:
    """Wilkinson's: the eigenvalue of a symmetric matrix of order 2 that is nearer to its last element."""
    k, half, square = first.k, 0.5 * (first - last), between * between
    divisor = half + k.intrinsic("copysign", numbers.root(k.fma(half, half, square)), half)
    return last - k.select(divisor.eq(0), 0, square / divisor)


_Note = Callable[[int, V, V, V], None]


def _symmetric_sweep(k: IRFunction, d: Matrix, e: Matrix, first: V, last: V, note: _Note) -> None:
    pivot = k.slot(d[first] - _shift(d[last - 1], e[last - 1], d[last]))
    cosine, sine, moved = k.slot(1, F64), k.slot(1, F64), k.slot(0, F64)
    with k.loop(first, last) as i:
        kept = cosine.get() * e[i]
        c, s, length = _rotation(pivot.get(), sine.get() * e[i])
        with k.when(i > first):
            e[i - 1] = length
        own = d[i] - moved.get()
        mixed = k.fma(d[i + 1] - own, s, (kept + kept) * c)
        d[i] = k.fma(s, mixed, own)
        for slot, value in ((cosine, c), (sine, s), (moved, s * mixed), (pivot, k.fma(c, mixed, -kept))):
            slot.set(value)
        note(0, i, c, s)
    d[last], e[last - 1] = d[last] - moved.get(), pivot.get()


def _shifted_sweep(k: IRFunction, d: Matrix, e: Matrix, first: V, last: V, note: _Note) -> None:
    """It is the symmetric sweep of the matrix's transpose times itself."""
    before = k.select(last - 1 > first, e[k.max(last - 2, 0)], 0)
    x, y, z = d[last - 1], e[last - 1], d[last]
    shift = _shift(k.fma(x, x, before * before), x * y, k.fma(z, z, y * y))
    pivot, bulge = k.slot(k.fma(d[first], d[first], -shift)), k.slot(d[first] * e[first])
    own, beside = k.slot(d[first]), k.slot(e[first])
    with k.loop(first, last) as i:
        c, s, length = _rotation(pivot.get(), bulge.get())
        note(1, i, c, s)
        with k.when(i > first):
            e[i - 1] = length
        right, below = k.fma(c, beside.get(), -s * own.get()), c * d[i + 1]
        c, s, d[i] = _rotation(k.fma(c, own.get(), s * beside.get()), s * d[i + 1])
        note(0, i, c, s)
        pivot.set(k.fma(c, right, s * below))
        own.set(k.fma(c, below, -s * right))
        bulge.set(s * e[i + 1])
        beside.set(c * e[i + 1])
    d[last], e[last - 1] = own.get(), pivot.get()


def _unshifted_sweep(k: IRFunction, d: Matrix, e: Matrix, first: V, last: V, note: _Note) -> None:
    """Demmel and Kahan's. It moves a zero on the diagonal, which would stop a shifted sweep, to the end."""
    right_cosine, left_cosine, left_sine = (k.slot(1, F64) for _ in range(3))
    with k.loop(first, last) as i:
        c, s, length = _rotation(d[i] * right_cosine.get(), e[i])
        note(1, i, c, s)
        right_cosine.set(c)
        with k.when(i > first):
            e[i - 1] = left_sine.get() * length
        c, s, d[i] = _rotation(left_cosine.get() * length, d[i + 1] * s)
        note(0, i, c, s)
        left_cosine.set(c)
        left_sine.set(s)
    rest = d[last] * right_cosine.get()
    d[last], e[last - 1] = rest * left_cosine.get(), rest * left_sine.get()


@generated
def find_round(module: IRModule, name: str, t: T, is_symmetric: bool, notes: bool) -> None:
    """Do the next sweeps. A round that has none is the end."""
    rounding = float(numbers.limits(t).eps) / 2
    with module.function(name, None, Iteration, Round) as k:
        state, found = k.parameters
        d, e, n = Matrix(state.diagonal, F64), Matrix(state.beside, F64), state.order
        found.count = 0
        with k.forever() as done:
            last, negligible, count = state.last, state.negligible, found.count
            k.jump_if((last <= 0) | (count >= SWEEPS) | state.has_failed, done)
            start, has_zero = k.slot(last), k.slot(False, BOOL)
            with k.forever() as split:
                k.jump_if((i := start.get() - 1) < 0, split)
                bound = k.fma(k.min(magnitude(d[i]), magnitude(d[i + 1])), rounding, negligible)
                with k.when(magnitude(e[i]) <= bound, rare=True):
                    e[i] = 0
                    k.jump(split)
                if not is_symmetric:
                    with k.when(magnitude(d[i]) <= negligible, rare=True):
                        d[i] = 0
                        has_zero.set(True)
                start.set(i)
            with k.when((first := start.get()).eq(last)) as otherwise:
                state.last, state.tries, state.negligible = last - 1, 0, k.value(_NEGLIGIBLE, F64)
                otherwise()
                state.tries, state.negligible = state.tries + 1, k.min(negligible * _GROWTH, 2.0**-53)
                found.spans[2 * count], found.spans[2 * count + 1], found.count = first, last, count + 1
                lines = [found.of(t, n, count, side) for side in range(2)]

                def note(side: int, i: V, cosine: V, sine: V) -> None:
                    if notes:
                        lines[side][i, 0], lines[side][i, 1] = cosine.to(t), sine.to(t)

                arguments: Any = k, d, e, first, last, note
                if is_symmetric:
                    _symmetric_sweep(*arguments)
                else:
                    with k.when(has_zero.get(), rare=True) as else_shifted:
                        _unshifted_sweep(*arguments)
                        else_shifted()
                        _shifted_sweep(*arguments)


def turn(x: Matrix, found: Round, n: V, side: Int) -> None:
    """Rotate a strip's rows by the sweeps of a round. They go down together, each a row behind the last."""
    k = n.k
    with k.loop(0, n + SWEEPS, _ROWS_AT_A_TIME) as top, k.loop(0, found.count) as sweep:
        first = k.max(found.spans[2 * sweep], top - sweep)
        last = k.min(found.spans[2 * sweep + 1], top - sweep + _ROWS_AT_A_TIME)
        with k.when(first < last):
            rotations, upper = found.of(x.t.scalar, n, sweep, side), k.slot(x[first])
            with k.loop(first, last) as i:
                cosine, sine, lower = rotations[i, 0], rotations[i, 1], x[i + 1]
                x[i] = k.fma(cosine, upper.get(), lower * sine)
                upper.set(k.fma(-sine, upper.get(), lower * cosine))
            x[last] = upper.get()
