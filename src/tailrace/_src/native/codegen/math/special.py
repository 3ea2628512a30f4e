"""Special functions as inline vector code, with the same bits for any number of lanes.

Bounds on the error, in units of the last place. They are measured, not proved:

    function  float32  float64
    gammaln   4        4
    psi       5        5
    erfinv    3.5      3.5
    ndtri     4.5      4.5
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

Poles, infinities, NaN and the sign of zero are as in SciPy. At the very ends of float64, where SciPy
overflows on its way to a finite result, these give that result.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tailrace._src.native.codegen.math import bessel, gamma, quantiles
from tailrace._src.native.jit.builder import V

FUNCTIONS: dict[str, Callable[..., V]] = {
    "gammaln": gamma.lgamma,
    "psi": gamma.digamma,
    "erfinv": quantiles.erfinv,
    "ndtri": quantiles.ndtri,
    **{f"i{n}": partial(bessel.modified_first_kind, n, scaled=False) for n in (0, 1)},
    **{f"i{n}e": partial(bessel.modified_first_kind, n, scaled=True) for n in (0, 1)},
    **{f"k{n}": partial(bessel.modified_second_kind, n, scaled=False) for n in (0, 1)},
    **{f"k{n}e": partial(bessel.modified_second_kind, n, scaled=True) for n in (0, 1)},
    **{f"j{n}": partial(bessel.first_kind, n) for n in (0, 1)},
    **{f"y{n}": partial(bessel.second_kind, n) for n in (0, 1)},
}
