"""Fourier transforms, one axis at a time.

A `Fourier` step vectorises across lines. A few long lines are first folded into matrices, whose columns and
rows are many short ones. A length with a large prime factor becomes a convolution, by Bluestein's algorithm:
within the step for many lines of a known length, and otherwise as nests around two longer transforms.
Where sizes are known only at run time, so are these choices.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Array
from tailrace._src.native.codegen.fft import groups, tables
from tailrace._src.native.codegen.fft.elements import element_bytes, vector_type
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.arithmetic import cast, number, operate
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.fourier import Chirp, Fourier, Prepare, Real, Strides, Tables
from tailrace._src.native.ir.plan import Buffer, Store
from tailrace._src.native.lower.control import branch
from tailrace._src.native.lower.effects import saying
from tailrace._src.native.lower.layouts import permuted, restored
from tailrace._src.native.lower.reductions import converted
from tailrace._src.native.lower.state import Lowering, Shape, Value, element, rule, stored
from tailrace._src.native.lower.views import view
from tailrace._src.native.python import callbacks

# Lines of the first length or more are folded if they would leave most lanes empty, of the second if they
# would leave threads idle, and of the third always, as a group of them would not stay in the cache.
_FOLDED_FOR_LANES, _FOLDED_FOR_THREADS, _ALWAYS_FOLDED = 64, 4096, 16384
# The squares of a chirp's indices must fit in 63 bits.
_LONGEST_CHIRP = 2**31


@rule("fft")
def _fft(lo: Lowering, x: Value, rank: int, inverse: bool, scaled: bool) -> Value:
    transform = _Transforms(lo, x.dtype, inverse, scaled)
    for axis in reversed(range(len(x.shape))[-rank:]):
        x = transform.complex(x, axis)
    return x


@rule("rfft")
def _rfft(lo: Lowering, x: Value, rank: int, scaled: bool) -> Value:
    dtype = lo.node.outputs[0].dtype
    transform = _Transforms(lo, dtype, False, scaled)
    x = transform.from_real(converted(x, dtype.real_dtype))
    for axis in reversed(range(len(x.shape))[-rank:-1]):
        x = transform.complex(x, axis)
    return x


@rule("irfft")
def _irfft(lo: Lowering, x: Value, length: Shape, rank: int, scaled: bool) -> Value:
    (n,), transform = length, _Transforms(lo, x.dtype, True, scaled)
    fits = [ex.nonnegative(n), ex.same(x.shape[-1], _bins(n))]
    lo.guard(fits, saying("irfft: {} frequencies do not give a length of {}"), [x.shape[-1], n])
    lo.expect_to_fit((*x.shape[:-1], n), x.dtype)
    for axis in range(len(x.shape))[-rank:-1]:
        x = transform.complex(x, axis)
    return transform.to_real(x, n)


def _bins(length: Index) -> Index:
    return ex.smaller(length, ex.floor_divide(length, 2) + 1)


def _either(
    lo: Lowering, condition: Expr, on_true: Callable[[], Value], on_false: Callable[[], Value]
) -> Value:
    if condition.op == "constant":
        return on_true() if condition.number else on_false()
    return branch(lo, condition, lambda: [on_true()], lambda: [on_false()])[0]


def _along(x: Value, axis: int, shape: Shape, index: Index, guard: Expr | None = None) -> Expr:
    """Return the element of `x` that has this index on one axis, and those of the loops on the others."""
    indices = ex.own_indices(shape)
    indices[axis] = index
    return element(x, indices, shape, guard)


def _resized(shape: Shape, axis: int, length: Index) -> Shape:
    return (*shape[:axis], length, *shape[axis:][1:])


def _constant(array: Array, dtype: DType) -> Buffer:
    buffer = Buffer(dtype, array.shape, "constant")
    buffer.values = np.ascontiguousarray(array, dtype.numpy)
    return buffer


@dataclasses.dataclass
class _Transforms:
    """Transforms in one direction. `dtype` is complex."""

    lo: Lowering
    dtype: DType
    inverse: bool
    scaled: bool

    def complex(self, x: Value, axis: int) -> Value:
        lo, n = self.lo, x.shape[axis]
        if n == 1 or 0 in x.shape:
            return dataclasses.replace(x)
        others = [i for i in range(len(x.shape)) if i != axis]
        is_scarce = self._leaves_lanes_empty(ex.product(x.shape[i] for i in others), n)
        if not _is_last(x, axis) and ex.is_constant(is_scarce, True):
            # Only a last axis can be folded.
            return restored(self.complex(permuted(x, [*others, axis]), len(others)), [*others, axis])
        if isinstance(n, int):
            return self._rough(x, axis, n) if _is_rough(n) else self._smooth(x, axis)
        x = stored(lo.realize(x).buffer, x.shape)

        def transformed() -> Value:
            return _either(
                lo, self._is_smooth(n), lambda: self._smooth(x, axis), lambda: self._by_chirp(x, axis)
            )

        return _either(lo, ex.both(ex.nonnegative(n - 2), _has_elements(x)), transformed, lambda: x)

    def from_real(self, x: Value) -> Value:
        n, last = x.shape[-1], len(x.shape) - 1
        shape = _resized(x.shape, last, _bins(n))

        def as_complex(x: Value) -> Value:
            z = view(self.complex(converted(x, self.dtype), last), shape, ex.own_indices(shape))
            return Value(self.dtype, shape, _with_real_ends(z.expr, ex.own_indices(shape)[last], n, shape))

        return self._real(x, n, shape, self.dtype, as_complex)

    def to_real(self, x: Value, n: Index) -> Value:
        last, real = len(x.shape) - 1, self.dtype.real_dtype
        shape = _resized(x.shape, last, n)

        def as_complex(x: Value) -> Value:
            self.lo.before_reuse(x)
            k = ex.own_indices(shape)[last]
            is_given = ex.nonnegative(x.shape[last] - 1 - k, shape)
            mirrored = operate("conj", _along(x, last, shape, n - k, ex.negation(is_given)))
            z = ex.select(is_given, _along(x, last, shape, k, is_given), mirrored)
            whole = _with_real_ends(z, k, n, shape)
            return converted(self.complex(Value(self.dtype, shape, whole), last), real)

        return self._real(x, n, shape, real, as_complex)

    def _real(
        self, x: Value, n: Index, shape: Shape, dtype: DType, as_complex: Callable[[Value], Value]
    ) -> Value:
        """An even number of reals is transformed as half as many complex numbers."""
        lo, half, lines = self.lo, ex.floor_divide(n, 2), ex.product(shape[:-1])
        if 0 in shape:
            return Value(dtype, shape, number(0, dtype))
        if isinstance(n, int) and (n % 2 or n == 2):
            return as_complex(x)
        x = stored(source := lo.realize(x).buffer, x.shape)

        def in_groups() -> Value:
            target, roots = Buffer(dtype, shape), self._roots((1, 2), ex.floor_divide(half, 2) + 1, n)
            signals, spectra = Strides(0, half, 1), Strides(0, half + 1, 1)
            sides = (source, spectra, target, signals) if self.inverse else (source, signals, target, spectra)
            real = Real.TARGET if self.inverse else Real.SOURCE
            self._step(*sides, 1, lines, half, divisor=n, real=real, roots=[roots])
            return stored(target)

        def folded() -> Value:
            target, pairs = Buffer(dtype, shape), Buffer(self.dtype, (lines, half))
            if self.inverse:
                self._untangle(source, pairs, lines, half)
                self._fold(pairs, target, lines, half, n)
            else:
                self._fold(source, pairs, lines, half, n)
                self._untangle(pairs, target, lines, half)
            return stored(target)

        if isinstance(half, int) and _is_rough(half):
            is_folded = self._is_folded(lines, tables.padded_length(half))
            return _either(lo, is_folded, lambda: as_complex(x), in_groups)
        if isinstance(n, int):
            return _either(lo, self._is_folded(lines, half), folded, in_groups)
        # Leaving out the folded form keeps the code for an unknown length small.
        is_plain = ex.both(
            ex.same(2 * half, n), ex.nonnegative(half - 2), _has_elements(x), self._is_smooth(half)
        )
        is_plain = ex.both(is_plain, ex.negation(self._is_folded(2 * lines, half)))
        return _either(lo, is_plain, in_groups, lambda: as_complex(x))

    def _untangle(self, source: Buffer, target: Buffer, lines: Index, half: Index) -> None:
        """Do for long lines what `passes.untangle_function` does for a group."""
        real, line, k = self.dtype.real_dtype, ex.loop(0), ex.loop(1) + 1
        given, made = (line * (half + 1), line * half) if self.inverse else (line * half, line * (half + 1))
        first = ex.load(source, given)
        a = operate("real", first)
        b = operate("real", ex.load(source, given + half)) if self.inverse else operate("imag", first)
        total, difference = operate("add", a, b), operate("subtract", a, b)
        if self.inverse:
            ends = [Store(target, made, operate("make_complex", total, difference))]
        else:
            ends = [
                Store(target, made + at, cast(y, self.dtype)) for at, y in ((0, total), (half, difference))
            ]
        self.lo.nest([lines], ends)
        low, high = ex.load(source, given + k), operate("conj", ex.load(source, given + half - k))
        root = ex.load(self._roots((1, 2), half, 2 * half), k)
        sine, cosine = operate("imag", root), operate("real", root)
        turn = operate("make_complex", sine, cosine if self.inverse else operate("negative", cosine))
        even, odd = operate("add", low, high), operate("subtract", low, high)
        y = operate("add", even, operate("multiply", turn, odd))
        y = y if self.inverse else _scaled(y, number(0.5, real))
        self.lo.nest([lines, half - 1], [Store(target, made + k, y)])

    def _leaves_lanes_empty(self, lines: Index, n: Index) -> Expr:
        lanes = vector_type(self.dtype).lanes
        return ex.both(ex.nonnegative(n - _FOLDED_FOR_LANES), ex.nonnegative(lanes // 2 - lines))

    def _is_folded(self, lines: Index, n: Index) -> Expr:
        lanes, for_lanes = vector_type(self.dtype).lanes, self._leaves_lanes_empty(lines, n)
        for_threads = ex.both(ex.nonnegative(n - _FOLDED_FOR_THREADS), ex.nonnegative(2 * lanes - 1 - lines))
        return ex.either(ex.either(for_lanes, for_threads), ex.nonnegative(n - _ALWAYS_FOLDED))

    def _smooth(self, x: Value, axis: int, folds: bool = False) -> Value:
        """Transform a length that has only small prime factors. `folds` spares a choice at run time."""
        if not _is_last(x, axis):
            return self._in_groups(x, axis)
        source, n, lines = self.lo.realize(x).buffer, x.shape[axis], ex.product(x.shape[:axis])

        def folded() -> Value:
            self._fold(source, target := Buffer(self.dtype, x.shape), lines, n, n)
            return stored(target)

        is_folded = ex.truth(True) if folds else self._is_folded(lines, n)
        return _either(self.lo, is_folded, folded, lambda: self._in_groups(x, axis))

    def _rough(self, x: Value, axis: int, n: int) -> Value:
        """Transform a known length that has a large prime factor."""
        if not _is_last(x, axis):
            return self._in_groups(x, axis)
        is_folded = self._is_folded(ex.product(x.shape[:axis]), tables.padded_length(n))
        if is_folded.op != "constant":
            self.lo.realize(x)
        return _either(self.lo, is_folded, lambda: self._by_chirp(x, axis), lambda: self._in_groups(x, axis))

    def _in_groups(self, x: Value, axis: int) -> Value:
        source, target, n = self.lo.realize(x).buffer, Buffer(self.dtype, x.shape), x.shape[axis]
        outer, inner = ex.product(x.shape[:axis]), ex.product(x.shape[axis + 1 :])
        strides = Strides(0, n, 1) if inner == 1 else Strides(n * inner, 1, inner)
        lines = (1, outer) if inner == 1 else (outer, inner)
        self._step(source, strides, target, strides, *lines, n, divisor=n)
        return stored(target)

    def _fold(self, source: Buffer, target: Buffer, lines: Index, n: Index, divisor: Index) -> None:
        """Transform each line as a matrix: its columns, a turn of every element, and then its rows."""
        lanes, rows = vector_type(self.dtype).lanes, self._divisor(n)
        columns = ex.floor_divide(n, rows)
        count = ex.ceil_divide(columns, lanes)
        turns = [self._roots((0, count), rows, n, step=lanes), self._roots((0, rows), lanes, n)]
        # With an odd number of groups, the rows fall into different sets of the cache.
        width = (2 * ex.floor_divide(count, 2) + 1) * lanes
        between = Buffer(self.dtype, (lines, rows, width))
        sides = source, Strides(n, 1, columns), between, Strides(rows * width, 1, width)
        self._step(*sides, lines, columns, rows, roots=turns, is_last=False)
        sides = between, Strides(rows * width, width, 1), target, Strides(n, 1, rows)
        self._step(*sides, lines, rows, columns, divisor=divisor, is_first=False)

    def _by_chirp(self, x: Value, axis: int) -> Value:
        """As `2 j k` is `j**2 + k**2 - (k - j)**2`, a transform is a convolution with a chirp."""
        lo, n = self.lo, x.shape[axis]
        lo.guard([ex.nonnegative(_LONGEST_CHIRP - n)], callbacks.too_large("fft"), x.shape)
        size = tables.padded_length(n) if isinstance(n, int) else self._ask("tr_fft_padded", n)
        wide, k = _resized(x.shape, axis, size), ex.loop(axis)
        lo.expect_to_fit(wide, self.dtype)
        chirp, response = self._chirp(n, size)

        def oriented(z: Expr) -> Expr:
            return operate("conj", z) if self.inverse else z

        inside = ex.nonnegative(n - 1 - k, wide)
        signal = operate("multiply", oriented(_along(x, axis, wide, k, inside)), ex.load(chirp, k, inside))
        padded = Value(self.dtype, wide, ex.select(inside, signal, number(0, self.dtype)))
        spectrum = _Transforms(lo, self.dtype, False, False)._smooth(padded, axis, folds=True)
        product = Value(self.dtype, wide, operate("multiply", spectrum.expr, ex.load(response, k)))
        convolved = _Transforms(lo, self.dtype, True, True)._smooth(product, axis, folds=True)
        y = oriented(operate("multiply", _along(convolved, axis, x.shape, k), ex.load(chirp, k)))
        real = self.dtype.real_dtype
        scale = operate("divide", number(1, real), cast(ex.as_expr(n if self.scaled else 1), real))
        return Value(self.dtype, x.shape, _scaled(y, scale))

    def _step(
        self,
        source: Buffer,
        source_strides: Strides,
        target: Buffer,
        target_strides: Strides,
        outer: Index,
        inner: Index,
        length: Index,
        *,
        divisor: Index = 1,
        real: Real | None = None,
        roots: Sequence[Buffer] = (),
        is_first: bool = True,
        is_last: bool = True,
    ) -> None:
        chirp = self._group_chirp(length) if isinstance(length, int) and _is_rough(length) else None
        step = Fourier(
            source,
            source_strides,
            target,
            target_strides,
            outer,
            inner,
            length,
            self._tables(chirp.size if chirp else length),
            chirp,
            Buffer(dtypes.uint8, [groups.scratch_bytes(outer, inner, length, chirp, self.dtype)]),
            divisor if self.scaled else 1,
            conjugates_source=self.inverse and is_first,
            conjugates_target=self.inverse and is_last,
            real=real,
            roots=list(roots),
        )
        self.lo.add(step)

    # Tables. They do not depend on the direction, and are made once in a block.

    def _once(self, key: tuple[Any, ...], make: Callable[[], Any]) -> Any:
        key = ("fourier", self.dtype, *key)
        if key not in self.lo.facts:
            self.lo.facts[key] = make()
        return self.lo.facts[key]

    def _prepare(self, function: str, filled: Sequence[Buffer], *sizes: Index) -> Index:
        self.lo.add(Prepare(function, list(filled), list(map(ex.as_expr, sizes)), result := self.lo.symbol()))
        return ex.as_index(result)

    def _ask(self, function: str, n: Index) -> Index:
        return self._once((function, n), lambda: self._prepare(function, [], n))  # type: ignore[no-any-return]

    def _is_smooth(self, n: Index) -> Expr:
        return ex.nonnegative(self._divisor(n) - 1)

    def _divisor(self, n: Index) -> Index:
        """Return the rows of the matrix that a line is folded into. It has at least two columns."""
        if not isinstance(n, int):
            return self._ask("tr_fft_divisor", n)
        lanes = vector_type(self.dtype).lanes

        def cycles(rows: int) -> int:
            sides = (rows, n // rows), (n // rows, rows)
            return sum(
                -(-lines // lanes) * length * groups.cycles_per_element(length) for length, lines in sides
            )

        # Much longer lines than the square root would fall out of the cache.
        divisors = [rows for rows in range(math.isqrt(n), 0, -1) if n % rows == 0]
        return min((rows for rows in divisors if 2 * rows >= divisors[0]), key=cycles)

    def _tables(self, n: Index) -> Tables:
        def make() -> Tables:
            if isinstance(n, int):
                order, twiddles = tables.known_tables(n)
                return Tables(_constant(order, dtypes.int64), _constant(twiddles, self.dtype), None)
            stages = Buffer(dtypes.int64, [tables.MOST_STAGES, tables.StageRecord.WORDS])
            made = Buffer(dtypes.int64, [n + 1]), Buffer(self.dtype, [2 * n + tables.SPARE_ROOTS]), stages
            self._prepare(tables.tables_function(vector_type(self.dtype)), made, n)
            return Tables(*made)

        return self._once(("tables", n), make)  # type: ignore[no-any-return]

    def _roots(self, rows: tuple[int, Index], columns: Index, n: Index, step: int = 1) -> Buffer:
        """Return the roots of unity for `row * column * step` turns in `n`, given the bounds of the rows."""
        first, end = rows

        def make() -> Buffer:
            if isinstance(n, int):
                steps = np.arange(first, ex.fixed(end)) * step
                return _constant(tables.root_rows(steps, ex.fixed(columns), n), self.dtype)
            table = Buffer(self.dtype, [(end - first) * columns + tables.SPARE_ROOTS])
            self._prepare(
                tables.roots_function(vector_type(self.dtype)), [table], first, end - 1, columns, step, n
            )
            return table

        return self._once(("roots", rows, columns, n, step), make)  # type: ignore[no-any-return]

    def _group_chirp(self, n: int) -> Chirp:
        def make() -> Chirp:
            size, (factors, spectrum) = tables.padded_length(n), tables.known_chirp(n)
            places = np.arange(n + 1) * element_bytes(), tables.known_tables(size)[0][-np.arange(n) % size]
            numbers = (_constant(x, self.dtype) for x in (factors, spectrum / size))
            return Chirp(size, *numbers, *(_constant(x, dtypes.int64) for x in places))

        return self._once(("group chirp", n), make)  # type: ignore[no-any-return]

    def _chirp(self, n: Index, size: Index) -> tuple[Buffer, Buffer]:
        """Return a chirp, and the transform of its conjugate, wrapped around a line of this size."""

        def make() -> tuple[Buffer, Buffer]:
            if isinstance(n, int):
                factors, spectrum = tables.known_chirp(n)
                return _constant(factors, self.dtype), _constant(spectrum, self.dtype)
            chirp, k = Buffer(self.dtype, [n + tables.SPARE_ROOTS]), ex.loop(0)
            self._prepare(
                tables.roots_function(vector_type(self.dtype), is_chirp=True), [chirp], 1, 1, n, 1, 2 * n
            )
            is_early, is_late = ex.nonnegative(n - 1 - k), ex.nonnegative(n - 1 - (size - k))
            z = ex.select(is_early, ex.load(chirp, k, is_early), ex.load(chirp, size - k, is_late))
            line = Value(self.dtype, (size,), operate("conj", z))
            response = _Transforms(self.lo, self.dtype, False, False)._smooth(line, 0, folds=True)
            return chirp, self.lo.realize(response).buffer

        return self._once(("chirp", n), make)  # type: ignore[no-any-return]


def _is_rough(n: int) -> bool:
    """Whether a length has a prime factor that is too large for a pass."""
    return tables.radices(n) is None


def _scaled(z: Expr, factor: Expr) -> Expr:
    """Multiply by a real number. As in a `Fourier` step, every zero comes out positive."""
    parts = (operate("fma", operate(part, z), factor, number(0, factor.dtype)) for part in ("real", "imag"))
    return operate("make_complex", *parts)


def _is_last(x: Value, axis: int) -> bool:
    return ex.product(x.shape[axis + 1 :]) == 1


def _has_elements(x: Value) -> Expr:
    return ex.nonnegative(ex.product(x.shape) - 1)


def _with_real_ends(z: Expr, k: Index, n: Index, shape: Shape) -> Expr:
    """The frequencies 0 and `n / 2` of a real signal are real."""
    is_end = ex.nonnegative(-k, shape)
    if not isinstance(n, int) or n % 2 == 0:
        is_end = ex.either(is_end, ex.both(ex.nonnegative(2 * k - n), ex.nonnegative(n - 2 * k)))
    imag = operate("imag", z)
    return operate("make_complex", operate("real", z), ex.select(is_end, number(0, imag.dtype), imag))
