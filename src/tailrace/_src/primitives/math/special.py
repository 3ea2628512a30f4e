"""Special functions. In eager mode, SciPy computes them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.primitive import Rule
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.elementwise import FLOATS, Elementwise, Special, elementwise


def _special(name: str, *gradients: Rule | None) -> Elementwise:
    return elementwise(name, Special(name), gradients, FLOATS)


def _repaired(name: str, at_the_ends: Rule, gradient: Rule) -> Elementwise:
    """Define a function for which SciPy overflows on its way to some results at the ends of float64."""
    function = Special(name)

    def evaluate(x: Array) -> Any:
        y = function(x)
        if x.itemsize == 8 and np.count_nonzero(overflows := np.isinf(y)):
            return np.where(overflows & np.isfinite(x), at_the_ends(x), y)
        return y

    return elementwise(name, evaluate, gradient, FLOATS)


def _extreme_gammaln(x: Array) -> Any:
    return np.where(abs(x) < 1, -np.log(abs(x)), np.where(x > 0, x * (np.log(x) - 1), np.inf))


def _unscaled(name: str) -> Rule:
    return lambda x: Special(name)(x) * np.exp(abs(x) / 2) * np.exp(abs(x) / 2)


def _widened(name: str, evaluate: Rule, *gradients: Rule | None) -> Elementwise:
    """Define a function that SciPy has no ufunc for. It is computed in float64."""

    def narrowed(*xs: Array) -> Any:
        return evaluate(*(x.astype(np.float64) for x in xs)).astype(xs[0].dtype)

    return elementwise(name, narrowed, gradients or None, FLOATS)


def _polygamma(order: Array, x: Array) -> Any:
    import scipy.special

    return np.where((order >= 0) & (order == np.floor(order)), scipy.special.polygamma(order, x), np.nan)


def _gammainc_by_shape(a: Array, x: Array) -> Any:
    """There is no closed form. A five-point difference of the smaller tail is good to about 1e-10."""
    import scipy.special

    # This is close to the median for every shape.
    is_lower = x < a * np.exp2(-1 / a)

    def tail(shape: Array) -> Any:
        return np.where(is_lower, scipy.special.gammainc(shape, x), -scipy.special.gammaincc(shape, x))

    step = 1e-3 * np.minimum(a, np.sqrt(a))
    return (8 * (tail(a + step) - tail(a - step)) - (tail(a + 2 * step) - tail(a - 2 * step))) / (12 * step)


def _times_log(factor: Tensor, logarithm: Rule, x: Tensor, zero_at: int) -> Tensor:
    """Return `factor * logarithm(x)`, where zero times the logarithm's pole at `zero_at` is zero."""
    return factor * logarithm(ew.select((factor == 0) & (x == zero_at), 0.5, x))  # type: ignore[no-any-return]


def _in_float64(formula: Rule) -> Rule:
    """For large parameters, these formulas take a small difference of large logarithms."""
    return lambda *xs: ew.cast(formula(*(ew.cast(x, dtypes.float64) for x in xs)), xs[0].dtype)


@_in_float64
def _gamma_density(a: Tensor, x: Tensor) -> Tensor:
    return ew.exp(_times_log(a - 1, ew.log, x, 0) - x - gammaln(a))


@_in_float64
def _beta_density(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    powers = _times_log(a - 1, ew.log, x, 0) + _times_log(b - 1, ew.log1p, -x, -1)
    return ew.exp(powers + gammaln(a + b) - gammaln(a) - gammaln(b))


def _over(y: Tensor, x: Tensor, limit: float) -> Tensor:
    """Return `y / x`, or its limit where `x` is zero."""
    return ew.select(x == 0, limit, y / ew.select(x == 0, 1, x))


gammaln = _repaired("gammaln", _extreme_gammaln, lambda g, y, x: g * psi(x))
psi: Elementwise = _special("psi", lambda g, y, x: g * polygamma(1, x))
polygamma: Elementwise = _widened("polygamma", _polygamma, None, lambda g, y, n, x: g * polygamma(n + 1, x))
zeta: Elementwise = _special("zeta", None, lambda g, y, x, q: -g * x * zeta(x + 1, q))

gammainc_by_shape = _widened("gammainc_by_shape", _gammainc_by_shape)
gammainc = _special(
    "gammainc", lambda g, y, a, x: g * gammainc_by_shape(a, x), lambda g, y, a, x: g * _gamma_density(a, x)
)
gammaincc = _special(
    "gammaincc", lambda g, y, a, x: -g * gammainc_by_shape(a, x), lambda g, y, a, x: -g * _gamma_density(a, x)
)
betainc = _special("betainc", None, None, lambda g, y, a, b, x: g * _beta_density(a, b, x))

erfinv = _special("erfinv", lambda g, y, x: g * (math.sqrt(math.pi) / 2) * ew.exp(y * y))
ndtri = _special("ndtri", lambda g, y, x: g * math.sqrt(2 * math.pi) * ew.exp(y * y / 2))

i0 = _repaired("i0", _unscaled("i0e"), lambda g, y, x: g * i1(x))
i1: Elementwise = _repaired("i1", _unscaled("i1e"), lambda g, y, x: g * (i0(x) - _over(y, x, 0.5)))
i0e = _special("i0e", lambda g, y, x: g * (i1e(x) - ew.sign(x) * y))
i1e: Elementwise = _special("i1e", lambda g, y, x: g * (i0e(x) - ew.sign(x) * y - _over(y, x, 0.5)))
j0 = _special("j0", lambda g, y, x: -g * j1(x))
j1: Elementwise = _special("j1", lambda g, y, x: g * (j0(x) - _over(y, x, 0.5)))
k0 = _special("k0", lambda g, y, x: -g * k1(x))
k1: Elementwise = _special("k1", lambda g, y, x: -g * (k0(x) + y / x))
k0e = _special("k0e", lambda g, y, x: g * (y - k1e(x)))
k1e: Elementwise = _special("k1e", lambda g, y, x: g * (y - y / x - k0e(x)))
y0 = _special("y0", lambda g, y, x: -g * y1(x))
y1: Elementwise = _special("y1", lambda g, y, x: g * (y0(x) - y / x))
dawsn = _special("dawsn", lambda g, y, x: g * (1 - 2 * x * y))
