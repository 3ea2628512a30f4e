"""Fit the polynomials of the native back end, and write them to its two tables of them. It needs mpmath.

A fit for an elementary function minimises the largest weighted error on a grid, by Lawson's reweighted least
squares. One for a special function is a Chebyshev series, cut where the rest is lost in rounding.
"""

import functools
import itertools
import struct
import sys
from pathlib import Path

import mpmath as mp
import numpy as np
from mpmath import mpf

mp.mp.dps = 90
TARGET = Path(__file__).parents[1] / "src/tailrace/_src/native/codegen/math/coefficients.py"
SPECIAL_TARGET = TARGET.with_name("special_coefficients.py")
HEADER = '''"""Polynomials by float width, lowest power first. Written by tools/fit_polynomials.py."""

# fmt: off
'''
# A little more than the reduced arguments reach.
EXP_REACH, QUARTER_TURN, EIGHTH_TURN = mpf("0.3467"), mpf("1.577"), mpf("0.792")
CHEBYSHEV_NODES, CHEBYSHEV_DIGITS = 48, 45
# A quarter of a rounding error.
NEGLIGIBLE = {32: 2.0**-26, 64: 2.0**-55}


def rounded(x, bits):
    return struct.unpack("f", struct.pack("f", x))[0] if bits == 32 else float(x)


def grid(low, high, count):
    return [low + (high - low) * (1 - mp.cospi((i + mpf(0.5)) / count)) / 2 for i in range(count)]


def least_squares(rows, values, weights):
    columns = list(zip(*rows))
    weighted = [[w * x for w, x in zip(weights, column)] for column in columns]
    normal = mp.matrix([[mp.fdot(a, b) for b in columns] for a in weighted])
    return list(mp.lu_solve(normal, [mp.fdot(a, values) for a in weighted]))


def fit(exact, form, low, high, count, bits, weight=lambda x: 1):
    """Fit P in `exact(x) = base + factor * P(variable)`, where `form(x)` gives those three."""
    rows, values = [], []
    for x in grid(mpf(low), mpf(high), 60 + 4 * count):
        (base, factor, variable), value = form(x), exact(x)
        scale = weight(x) / value
        rows.append([scale * factor * variable**i for i in range(count)])
        values.append(scale * (value - base))
    fixed, weights = [], [mpf(1)] * len(rows)
    # The first few coefficients are rounded one by one, so that the others can make up for it.
    for steps in (20, 4, 4, 4)[:count]:
        free = [row[len(fixed) :] for row in rows]
        rest = [value - mp.fdot(row, fixed) for row, value in zip(rows, values)]
        for _ in range(steps):
            found = fixed + least_squares(free, rest, weights)
            errors = [abs(mp.fdot(row, found) - value) for row, value in zip(rows, values)]
            worst = max(errors)
            weights = [w * (e / worst + 1e-3) for w, e in zip(weights, errors)]
        fixed.append(mpf(rounded(found[len(fixed)], bits)))
    return [rounded(c, bits) for c in found], worst


def odd(x):
    return x, x**3, x * x


def fit_wide_sin():
    """Nudge the fit until, rounded as native code rounds it, it is 1 at pi/2 and nowhere more."""
    coefficients, error = fit(mp.sin, odd, 0, QUARTER_TURN, 4, 32)

    def fma(a, b, c):
        return np.float32(np.float64(a) * b + c)

    r = np.float32(np.pi / 2) + np.arange(-8000, 8001, dtype=np.float32) / 2**23
    z = r * r
    for nudges in sorted(itertools.product(range(-6, 7), repeat=3), key=lambda ns: sum(map(abs, ns))):
        steps = [0, *(n * 5e-9 / (np.pi / 2) ** power for n, power in zip(nudges, (5, 7, 9)))]
        c = [rounded(old + step, 32) for old, step in zip(coefficients, steps)]
        peak = fma(r * z, fma(z * z, fma(z, c[3], c[2]), fma(z, c[1], c[0])), r)
        if peak[8000] == 1 == peak.max():
            return c, error
    raise ArithmeticError("no nudge keeps the sine within 1")


def fit_erf(count):
    def rest(x):
        return 1 - mp.erf(x) ** 2

    return fit(lambda x: mp.erf(x) / mp.sqrt(rest(x)), lambda x: (x, x, x * x), 0, 4, count, 32, rest)


def fit_erfc(high, count, bits):
    def scaled(t):
        x = 3 * t / (2 - t)
        return mp.erfc(x) * mp.exp(x * x) * (1 + 2 * x)

    return fit(scaled, lambda t: (1, t, t - 1), 0, 2 * high / (high + 3), count, bits)


def tables():
    """Yield each table's name, its meaning, and its fits by width."""

    def both(exact, form, low, high, narrow, wide):
        return {bits: fit(exact, form, low, high, n, bits) for bits, n in ((32, narrow), (64, wide)) if n}

    def double_atanh(s):
        return 2 * mp.atanh(s)

    def half_coth(r):
        return r / mp.tanh(r) / 2

    reach = -EXP_REACH, EXP_REACH
    yield "EXP", "exp(r) = 1 + r P(r)", both(mp.exp, lambda r: (1, r, r), *reach, 5, 0)
    yield "EXPM1", "expm1(r) = r + r^2 P(r)", both(mp.expm1, lambda r: (r, r * r, r), *reach, 5, 11)
    form = lambda r: (mpf(0.5), r * r, r * r)  # noqa: E731
    yield "COTH", "r coth(r) / 2 = 1/2 + r^2 P(r^2)", both(half_coth, form, 0, EXP_REACH / 2, 2, 5)
    yield "SINH", "sinh(x) = x + x^3 P(x^2)", both(mp.sinh, odd, 0, 1, 3, 7)
    yield "LOG", "log1p(f) = f + f^2 P(f)", both(mp.log1p, lambda f: (f, f * f, f), -0.25, 0.5, 8, 0)
    form = lambda s: (2 * s, s**3, s * s)  # noqa: E731
    yield "ATANH", "2 atanh(s) = 2 s + s^3 P(s^2)", both(double_atanh, form, 0, 0.2, 0, 7)
    yield "POWER_LOG", "The same, for a float32 power", both(double_atanh, form, 0, 0.2, 0, 4)
    form = lambda r: (1, r, r)  # noqa: E731
    yield "POWER_EXP", "exp(r) = 1 + r P(r), for a float32 power", both(mp.exp, form, *reach, 0, 6)
    form = lambda s: (2 * s + 2 * s**3 / 3, s**5, s * s)  # noqa: E731
    yield "LONG_ATANH", "2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2)", both(double_atanh, form, 0, 0.2, 0, 8)
    yield "WIDE_SIN", "sin(r) = r + r^3 P(r^2), up to pi/2", {32: fit_wide_sin()}
    yield "SIN", "The same, up to pi/4", both(mp.sin, odd, 0, EIGHTH_TURN, 3, 6)
    form = lambda r: (1, r * r, r * r)  # noqa: E731
    yield "COS", "cos(r) = 1 + r^2 P(r^2)", both(mp.cos, form, 0, EIGHTH_TURN, 4, 7)
    yield "ASIN", "asin(x) = x + x^3 P(x^2)", both(mp.asin, odd, 0, 0.5, 5, 12)
    yield "ATAN", "atan(x) = x + x^3 P(x^2)", both(mp.atan, odd, 0, 1, 8, 20)
    meaning = "(1 + 2 x) exp(x^2) erfc(x) = 1 + t P(t - 1), where t = 2 x / (x + 3)"
    yield "ERFC", meaning, {32: fit_erfc(10.1, 9, 32), 64: fit_erfc(27.3, 23, 64)}
    yield "ERF", "erf(x) = N / sqrt(1 + N^2), where N = x + x P(x^2)", {32: fit_erf(9)}
    yield "SMALL_ERF", "erf(x) = x + x P(x^2)", both(mp.erf, lambda x: (x, x, x * x), 0, 1, 0, 12)


def chebyshev(exact, low, high, widths=(32, 64), scale=None):
    """Approximate `exact` by width. The error is relative to `scale`, or else to its smallest value."""
    count, middle, radius = CHEBYSHEV_NODES, (mpf(low) + high) / 2, (mpf(high) - low) / 2
    angles = [mp.pi * (i + 0.5) / count for i in range(count)]
    with mp.workdps(CHEBYSHEV_DIGITS):
        values = [exact(middle + radius * mp.cos(angle)) for angle in angles]
    scale = scale or min(map(abs, values))
    series = [
        mp.fdot(values, [mp.cos(n * a) for a in angles]) * (2 if n else 1) / count for n in range(count)
    ]
    errors = [mp.fsum(series[n:], absolute=True) / scale for n in range(count)]
    variable = np.polynomial.Polynomial(np.array([-middle / radius, 1 / radius]))
    basis = [variable**0, variable]
    while len(basis) < count:
        basis.append(2 * variable * basis[-1] - basis[-2])
    fits = {}
    for bits in widths:
        length = next(n for n, error in enumerate(errors) if error < NEGLIGIBLE[bits])
        total = sum(term * weight for term, weight in zip(basis[:length], series))
        fits[bits] = [rounded(c, bits) for c in total.coef], errors[length]
    return fits


def in_ratio(exact, centre, low, high, widths=(32, 64)):
    """Approximate `exact(x)` by a polynomial in `(x - centre) / (x + centre)`."""
    ends = [(mpf(x) - centre) / (x + centre) for x in (low, high)]
    return chebyshev(lambda t: exact(centre * (1 + t) / (1 - t)), *ends, widths)


def in_square(exact, low, high, centre=0, **options):
    """Approximate `exact(x)` by a polynomial in `x^2 - centre`."""
    return chebyshev(lambda z: exact(mp.sqrt(z + centre)), low**2 - centre, high**2 - centre, **options)


def gamma_tables():
    root = mp.findroot(mp.digamma, 1.5)

    def stirling(r):
        x = 1 / r
        return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x

    meaning = "lgamma(x) = (x - 1) (x - 2) P(t) from 1 to 8, where t = (x - 3) / (x + 3)"
    yield "LGAMMA", meaning, in_ratio(lambda x: mp.loggamma(x) / (x - 1) / (x - 2), 3, 1, 8)
    meaning = "lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + r P(r^2) from 8 up, where r = 1 / x"
    yield "LARGE_LGAMMA", meaning, in_square(stirling, 0, 1 / 8, scale=16)
    meaning = "digamma(x) = (x - root) P(t) from 1 to 8"
    yield "DIGAMMA", meaning, in_ratio(lambda x: mp.digamma(x) / (x - root), 3, 1, 8)
    fits = in_square(lambda r: (mp.digamma(1 / r) + mp.log(r) + r / 2) / r**2, 0, 1 / 8, scale=32)
    yield "LARGE_DIGAMMA", "digamma(x) = log(x) - r / 2 + r^2 P(r^2) from 8 up", fits
    fits = in_square(lambda r: (mp.sinpi(r) / mp.pi - r) / r**3, 0, 0.5, widths=[64])
    yield "SIN_PI", "sin(pi r) / pi = r + r^3 P(r^2), up to 1/2", fits
    fits = in_square(lambda r: mp.pi * r * mp.cot(mp.pi * r) / (1 - 4 * r * r), 0, 0.5, widths=[64])
    yield "COT_PI", "pi cot(pi r) = (1 - 4 r^2) P(r^2) / r, up to 1/2", fits


def quantile_tables():
    def central(v):
        x = mp.sqrt(-mp.expm1(-v - 2))
        return mp.erfinv(x) / x

    def tail(s):
        return mp.findroot(lambda y: mp.log(mp.erfc(y)) + s * s, s) / s

    meaning = "erfinv(x) = x P(w - 2) for w up to 6, where w = -log(1 - x^2)"
    yield "ERFINV", meaning, chebyshev(central, -2, 4)
    meaning = "erfinv(x) = s P((s - 7) / (s + 7)) beyond, where s = sqrt(-log(1 - x))"
    yield "ERFINV_TAIL", meaning, in_ratio(tail, 7, 2.58, 10.2, [32]) | in_ratio(tail, 7, 2.58, 27.3, [64])


def modified_bessel_tables(n):
    def series(x):
        return (mp.besseli(n, x) / (x / 2) ** n - 1) / x**2

    def scaled_i(v):
        x = 16 / (v + 1)
        return mp.besseli(n, x) * mp.exp(-x) * mp.sqrt(x)

    def regular_k(x):
        return (mp.besselk(n, x) + (-1) ** n * mp.log(x) * mp.besseli(n, x) - n / x) / x**n

    def scaled_k(v):
        x = 6 / (v + 1) - 2
        return mp.besselk(n, x) * mp.exp(x) * mp.sqrt(x)

    meaning = "i1(x) = x/2 (1 + x^2 P(x^2))" if n else "i0(x) = 1 + x^2 P(x^2)"
    yield f"I{n}", f"{meaning}, up to 8", in_square(series, 0, 8)
    yield f"LARGE_I{n}", f"i{n}e(x) = P(16 / x - 1) / sqrt(x) beyond", chebyshev(scaled_i, -1, 1)
    meaning = "k1(x) = 1 / x + log(x) i1(x) + x P(x^2)" if n else "k0(x) = P(x^2) - log(x) i0(x)"
    yield f"K{n}", f"{meaning}, up to 1", in_square(regular_k, 0, 1)
    yield f"LARGE_K{n}", f"k{n}e(x) = P(6 / (x + 2) - 1) / sqrt(x) beyond", chebyshev(scaled_k, -1, 1)


def bessel_tables(n):
    def series(x):
        return (mp.besselj(n, x) / (x / 2) ** n - 1) / x**2

    def regular_y(x):
        return (mp.bessely(n, x) - 2 / mp.pi * (mp.log(x) * mp.besselj(n, x) - n / x)) / x**n

    @functools.cache
    def amplitudes(v):
        x = mp.sqrt(64 / (v + 1) - 16)
        turn = mp.expj((2 * n + 1) * mp.pi / 4 - x)
        wave = mp.mpc(mp.besselj(n, x), mp.bessely(n, x)) * turn * mp.sqrt(x / 2)
        return wave.real, wave.imag * x

    meaning = "j1(x) = x/2 (1 + x^2 P(x^2 - 8))" if n else "j0(x) = 1 + x^2 P(x^2 - 8)"
    yield f"J{n}", f"{meaning}, up to 4", in_square(series, 0, 4, 8, scale=1 / 32)
    meaning = "y1(x) = 2/pi (log(x) j1(x) - 1 / x) + x" if n else "y0(x) = 2/pi log(x) j0(x) +"
    yield f"Y{n}", f"{meaning} P(x^2 - 8), up to 4", in_square(regular_y, 0, 4, 8, scale=1 / 8)
    meaning = f"j{n}(x) + i y{n}(x) = (P(v) + i Q(v) / x) exp(i (x - {2 * n + 1}/4 pi)) sqrt(2 / x) beyond"
    yield f"IN_PHASE{n}", meaning, chebyshev(lambda v: amplitudes(v)[0], -1, 1)
    meaning = "Q of the same, where v = 64 / (x^2 + 16) - 1"
    yield f"QUADRATURE{n}", meaning, chebyshev(lambda v: amplitudes(v)[1], -1, 1, scale=2)


def dawson_tables():
    def dawson(x):
        return mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x)

    def small(t):
        x = mp.sqrt(9 * (1 + t) / (1 - t))
        return (dawson(x) * (1 + 2 * x * x) / x - 1) / (1 + t)

    def large(v):
        x = mp.sqrt(32 / (v + 1))
        return x * dawson(x)

    meaning = "dawsn(x) = x (1 + (1 + t) P(t)) / (1 + 2 x^2) up to 4, where t = (x^2 - 9) / (x^2 + 9)"
    yield "DAWSON", meaning, chebyshev(small, -1, mpf(7) / 25, scale=1)
    yield "LARGE_DAWSON", "dawsn(x) = P(32 / x^2 - 1) / x beyond", chebyshev(large, -1, 1)


def series_tables():
    """These are exact series, and no fits."""
    numbers = [float(mp.bernoulli(n) / mp.factorial(n)) for n in range(2, 26, 2)]
    yield "BERNOULLI", "x / expm1(x) = 1 - x / 2 + x^2 P(x^2)", {64: (numbers, 0)}
    # The series of m follows from m m' = eta (1 + m), and then that of its reciprocal.
    m, reciprocal = [0, mpf(1)], [mpf(1)]
    for n in range(2, 30):
        m.append((m[n - 1] - mp.fsum(j * m[j] * m[n + 1 - j] for j in range(2, n))) / (n + 1))
        reciprocal.append(-mp.fdot(m[2:], reciprocal[::-1]))
    meaning = "eta / m = 1 + eta P(eta), where eta^2 / 2 = m - log1p(m)"
    yield "TEMME", meaning, {64: ([float(d) for d in reciprocal[1:]], 0)}


def special_tables():
    yield from gamma_tables()
    yield from quantile_tables()
    for order in (0, 1):
        yield from modified_bessel_tables(order)
        yield from bessel_tables(order)
    yield from dawson_tables()
    yield from series_tables()


def write(target, entries):
    lines = []
    for name, meaning, fits in entries:
        lines += [f"# {meaning}", f"{name} = {{"]
        for bits, (coefficients, error) in fits.items():
            print(f"{name} {bits}: relative error {float(error):.2g}", file=sys.stderr)
            texts = [f"{c:.9g}," if bits == 32 else f"{c!r}," for c in coefficients]
            step = 6 if bits == 32 else 4
            rows = [" " * 8 + " ".join(texts[i : i + step]) for i in range(0, len(texts), step)]
            lines += [f"    {bits}: [", *rows, "    ],"]
        lines.append("}")
    target.write_text(HEADER + "\n".join(lines) + "\n")


if __name__ == "__main__":
    write(TARGET, tables())
    write(SPECIAL_TARGET, special_tables())
