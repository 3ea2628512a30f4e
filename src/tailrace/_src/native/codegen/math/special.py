"""Special functions as inline vector code, with the same bits for any number of lanes.

Bounds on the error, in units of the last place. They are measured, not proved:

    function  float32  float64
    gammaln   4        4
    psi       5        5
    erfinv    3.5      3.5
    ndtri     4.5      4.5
    dawsn     6        6
    i0        9        7
    i1        9        7
    i0e       6        6
    i1e       6        6
    k0        6        6
    k1        6        6
    k0e       6        6
    k1e       6        6
    j0        11       11
    j1        14       14
    y0        11       11
    y1        14       14

Near the zeros of a function that oscillates, the unit is that of a larger number than the result:

- For j0, j1, y0 and y1 past 1/2, it is that of the amplitude `sqrt(2 / (pi |x|))`.
- For the float64 gammaln and psi of a negative number, it is that of the larger of 1 and their value
  at `1 - x`.

The functions of several operands are computed in float64, so a float32 result is within 2 units. For float64
these bound the relative distance from SciPy, with shapes up to 1000 and exponents up to 30:

    zeta               1e-14
    polygamma          1e-13
    gammainc           3e-13
    gammaincc          3e-13
    gammainc_by_shape  1e-10
    betainc            3e-13

- A result below `exp(-10)` may be further off, by a tenth of its logarithm times.
- Larger shapes add what rounding `x` would, which grows as their square root.
- For polygamma of a negative number, the error is relative to its value at the fraction of that number.
- For gammainc_by_shape, it is relative to the product of the two tails over the shape, if that is larger.

Poles, infinities, NaN and the sign of zero are as in eager mode.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tailrace._src.native.codegen.math import bessel, dawson, gamma, incomplete, lanewise, quantiles, zeta
from tailrace._src.native.jit.builder import F64, V


def _in_float64(formula: Callable[..., V], *operands: V) -> V:
    def body(*xs: V) -> V:
        return formula(xs[0].t.bits, *(x.to(F64) for x in xs)).to(xs[0].t.scalar)

    return lanewise.outlined(body, *operands)


SERIES: dict[str, Callable[..., V]] = {
    "zeta": zeta.zeta,
    "polygamma": zeta.polygamma,
    "gammainc": incomplete.lower_gamma,
    "gammaincc": incomplete.upper_gamma,
    "gammainc_by_shape": incomplete.gamma_by_shape,
    "betainc": incomplete.beta,
}
FUNCTIONS: dict[str, Callable[..., V]] = {
    **{name: partial(_in_float64, formula) for name, formula in SERIES.items()},
    "gammaln": gamma.lgamma,
    "psi": gamma.digamma,
    "erfinv": quantiles.erfinv,
    "ndtri": quantiles.ndtri,
    "dawsn": dawson.dawsn,
    **{f"i{n}": partial(bessel.modified_first_kind, n, scaled=False) for n in (0, 1)},
    **{f"i{n}e": partial(bessel.modified_first_kind, n, scaled=True) for n in (0, 1)},
    **{f"k{n}": partial(bessel.modified_second_kind, n, scaled=False) for n in (0, 1)},
    **{f"k{n}e": partial(bessel.modified_second_kind, n, scaled=True) for n in (0, 1)},
    **{f"j{n}": partial(bessel.first_kind, n) for n in (0, 1)},
    **{f"y{n}": partial(bessel.second_kind, n) for n in (0, 1)},
}
