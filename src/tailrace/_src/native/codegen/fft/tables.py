"""The passes and the roots of unity for a length: from NumPy if it is known, and else from native code."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core.tensor import Array
from tailrace._src.native.codegen.fft.elements import Complex, complex_bytes, element_bytes, routine
from tailrace._src.native.codegen.fft.passes import LARGEST_RADIX, LARGEST_UNROLLED, pass_function
from tailrace._src.native.codegen.math import coefficients
from tailrace._src.native.codegen.math.floats import horner, nearest
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import BOOL, F64, I64, PTR, IRFunction, IRModule, Slot, T, V
from tailrace._src.native.jit.structs import Field, Struct, fields

# Native code computes this many roots at a time, so a table needs as many entries to spare.
SPARE_ROOTS = 4
# No length has more passes than this.
MOST_STAGES = 64
# The odd radices that have code of their own when the length is known only at run time.
_COMMON_PRIMES = 3, 5
# Bluestein's length has this many significant bits, so it is 4, 5, 6 or 7 times a power of two.
_PADDED_BITS = 3
# A longer row of roots is made of products, which take a twentieth of the time and one more rounding.
_LONGEST_DIRECT = 1 << 13


class Stage(NamedTuple):
    radix: int
    span: int
    # Where its twiddles start.
    offset: int


class StageRecord(Struct):
    function, twiddles = fields(2, PTR)
    radix, span = Field(), Field()


def radices(n: int) -> list[int] | None:
    """Return those of the passes in order, or None if a prime factor is too large.

    A power of two ends in a pass of 2, 4 or 8, which needs no twiddles and so has registers to spare.
    """
    twos = (n & -n).bit_length() - 1
    found, rest = [], n >> twos
    for prime in range(3, LARGEST_RADIX + 1, 2):
        while rest % prime == 0:
            found.append(prime)
            rest //= prime
    last = [] if twos % 2 == 0 else [2] if twos == 1 else [8]
    return found + [4] * ((twos - 2 * (last == [8])) // 2) + last if rest == 1 else None


def stages(n: int) -> list[Stage]:
    found, offset = [], 0
    for radix in radices(n) or ():
        n //= radix
        found.append(Stage(radix, n, offset))
        offset += (radix - 1) * n + (radix if radix > LARGEST_UNROLLED else 0)
    return found


def padded_length(n: int) -> int:
    """Return a length with small factors that holds the convolution of Bluestein's algorithm."""
    unit = 1 << (2 * n).bit_length() - _PADDED_BITS
    return -(-2 * n // unit) * unit


def roots(turns: Any, n: int) -> Array:
    """Return `exp(-2 pi i turns / n)`. Taking out whole quarter turns exactly keeps the angles small."""
    quarters = (4 * turns + n // 2) // n
    angles = (4 * turns - quarters * n) * (-math.pi / 2 / n)
    return (np.cos(angles) + 1j * np.sin(angles)) * np.array([1, -1j, -1, 1j])[quarters & 3]  # type: ignore[no-any-return]


def root_rows(steps: Array, columns: int, n: int) -> Array:
    """Return a row of roots for each step, whose turns are the first multiples of that step."""
    if columns <= _LONGEST_DIRECT:
        return roots(np.outer(steps, np.arange(columns)), n)
    coarse = roots(np.outer(steps, np.arange(0, columns, _LONGEST_DIRECT)), n)
    products = coarse[:, :, None] * root_rows(steps, _LONGEST_DIRECT, n)[:, None]
    return products.reshape(len(steps), -1)[:, :columns]


def known_tables(n: int) -> tuple[Array, Array]:
    """Return the order of the frequencies, and the twiddles."""
    order, twiddles = np.zeros(1, np.int64), [np.ones(0, complex)]
    for radix, span, _ in stages(n):
        order = np.add.outer(np.arange(radix) * span, order).ravel()
        twiddles.append(roots(np.outer(range(1, radix), np.arange(span)).ravel(), radix * span))
        if radix > LARGEST_UNROLLED:
            twiddles.append(roots(np.arange(radix), radix))
    return np.append(order, n) * element_bytes(), np.concatenate(twiddles)


def known_chirp(n: int) -> tuple[Array, Array]:
    """Return a chirp, and the transform of its conjugate, wrapped around a line of the padded length."""
    chirp = roots(np.arange(n) ** 2 % (2 * n), 2 * n)
    wrapped = np.concatenate([chirp, np.zeros(padded_length(n) - 2 * n + 1), chirp[:0:-1]])
    return chirp, np.fft.fft(wrapped.conj())


def roots_function(t: T, is_chirp: bool = False) -> str:
    """The function takes a table, its first and last rows, its columns, a step and `n`.

    An entry is a root for `row * column * step` turns in `n`. In a chirp the column is squared.
    """
    return routine(_define_roots, "chirp" if is_chirp else "roots", t.scalar, is_chirp)


def _define_roots(name: str, t: T, is_chirp: bool, module: IRModule) -> None:
    with module.function(name, I64, PTR, I64, I64, I64, I64, I64) as k:
        table, first, last, columns, step, n = k.parameters
        size = n.to(F64)
        per_turn, unit = 4 / size, (-math.pi / 2) / size
        with k.loop(first, last + 1) as row, k.loop(0, columns, SPARE_ROOTS) as column:
            if is_chirp:
                index = k.vector(range(SPARE_ROOTS), I64) + column
                turns = (index * index % n).to(F64)
            else:
                turns = (k.vector(range(SPARE_ROOTS), F64) + column.to(F64)) * (row * step).to(F64)
            quarters, bits = nearest(turns * per_turn, 1)
            z = _quarter_turned(_small_root((turns * 4 - quarters * size) * unit), bits)
            pairs = z.real.shuffle([i // 2 + i % 2 * SPARE_ROOTS for i in range(2 * SPARE_ROOTS)], z.imag)
            table.at(((row - first) * columns + column) * complex_bytes(t)).store(pairs.to(t))
        k.ret(0)


def _small_root(angle: V) -> Complex:
    square = angle * angle
    sine = angle.k.fma(angle * square, horner(square, coefficients.SIN[64]), angle)
    return Complex(horner(square, [1, *coefficients.COS[64]]), sine)


def _quarter_turned(z: Complex, quarters: V) -> Complex:
    """Multiply by `(-i) ** quarters`."""
    k, is_odd = quarters.k, (quarters & 1).ne(0)
    z = Complex(k.select(is_odd, z.imag, z.real), k.select(is_odd, -z.real, z.imag))
    return z.scaled(k.select((quarters & 2).ne(0), k.value(-1, z.real.t), 1))


def tables_function(t: T) -> str:
    """The function does what `stages` and `known_tables` do. There are fewer than `2 * n` twiddles."""
    return routine(_define_tables, "tables", t)


def _define_tables(name: str, t: T, module: IRModule) -> None:
    with module.function(name, I64, PTR, PTR, PTR, I64) as k:
        order, twiddles, records, n = k.parameters
        order[0], order[n] = 0, n * element_bytes()
        block, done, record, row, prime = (k.slot(x) for x in (n, 1, records, twiddles, 3))
        with k.forever() as end:
            k.jump_if((size := block.get()).eq(1), end)
            radix = _next_radix(k, size, prime)
            span, stage, start, count = size // radix, StageRecord(record.get()), row.get(), done.get()
            function = k.address(pass_function(t, LARGEST_RADIX, False))
            for each in (*_COMMON_PRIMES, 4):
                function = k.select(radix.eq(each), k.address(pass_function(t, each, False)), function)
            for each in (2, 4, 8):
                function = k.select(size.eq(each), k.address(pass_function(t, each, True)), function)
            stage.function, stage.twiddles, stage.radix, stage.span = function, start, radix, span
            k.call(roots_function(t), I64, start, 1, radix - 1, span, 1, size)
            own = start.at((size - span) * complex_bytes(t))
            own_count = k.select((radix > max(_COMMON_PRIMES)) & radix.ne(8), radix, 0)
            k.call(roots_function(t), I64, own, 1, 1, own_count, 1, radix)
            with k.loop(count, count * radix) as i:
                order[i] = order[i - count] + span * element_bytes()
            block.set(span)
            done.set(count * radix)
            record.set(StageRecord.nth(stage, 1))
            row.set(own.at(own_count * complex_bytes(t)))
        k.ret(0)


def _odd_part(k: IRFunction, n: V) -> V:
    return n >> k.call("llvm.cttz.i64", I64, n, k.value(False, BOOL))  # type: ignore[no-any-return]


def _next_radix(k: IRFunction, size: V, prime: Slot) -> V:
    """`prime` is the last odd factor that was tried."""
    with k.when(_odd_part(k, size).ne(1)), k.forever() as found:
        k.jump_if((size % prime.get()).eq(0), found)
        prime.set(prime.get() + 2)
    return k.select(_odd_part(k, size).ne(1), prime.get(), k.select(size <= 8, size, 4))


def _define_lengths(module: IRModule) -> None:
    # Returns the largest divisor up to the square root, or 0 if a prime factor is too large.
    with module.function("tr_fft_divisor", I64, I64) as k:
        (n,) = k.parameters
        k.return_if(n < 1, 0)
        rest, prime = k.slot(_odd_part(k, n)), k.slot(3)
        with k.forever() as factored:
            k.jump_if(rest.get().eq(1), factored)
            k.return_if(prime.get() > LARGEST_RADIX, 0)
            quotient = rest.get() // prime.get()
            divides = (quotient * prime.get()).eq(rest.get())
            rest.set(k.select(divides, quotient, rest.get()))
            prime.set(prime.get() + k.select(divides, 0, 2))
        divisor = k.slot(k.intrinsic("sqrt", n.to(F64)).to(I64))
        with k.forever():
            k.return_if((n % divisor.get()).eq(0), divisor.get())
            divisor.set(divisor.get() - 1)

    # This is `padded_length`.
    with module.function("tr_fft_padded", I64, I64) as k:
        least = k.parameters[0] * 2
        unit = 1 << (64 - _PADDED_BITS - k.call("llvm.ctlz.i64", I64, least, k.value(False, BOOL)))
        k.ret((least + unit - 1) & -unit)


linker.library(_define_lengths, "tr_fft_divisor", "tr_fft_padded")
