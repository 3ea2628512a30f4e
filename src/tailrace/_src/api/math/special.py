"""Special functions: the gamma, beta, error and Bessel families."""

from __future__ import annotations

import math
from typing import Any

from tailrace._src.api.math.reductions import reduce_sum
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math import special


def lgamma(x: Any, name: str | None = None) -> Tensor:
    """Return the logarithm of the magnitude of the gamma function."""
    return special.gammaln(x)


def digamma(x: Any, name: str | None = None) -> Tensor:
    """Return the derivative of `lgamma`."""
    return special.psi(x)


def polygamma(a: Any, x: Any, name: str | None = None) -> Tensor:
    """Return the `a`-th derivative of `digamma`."""
    return special.polygamma(a, x)


def zeta(x: Any, q: Any, name: str | None = None) -> Tensor:
    """Return Hurwitz's zeta function, the sum of `(q + n) ** -x` over n from 0."""
    return special.zeta(x, q)


def igamma(a: Any, x: Any, name: str | None = None) -> Tensor:
    """Return the regularized lower incomplete gamma function."""
    return special.gammainc(a, x)


def igammac(a: Any, x: Any, name: str | None = None) -> Tensor:
    """Return `1 - igamma(a, x)`, accurately when it is small."""
    return special.gammaincc(a, x)


def betainc(a: Any, b: Any, x: Any, name: str | None = None) -> Tensor:
    """Return the regularized incomplete beta function. Only `x` has a gradient."""
    return special.betainc(a, b, x)


def lbeta(x: Any, name: str | None = None) -> Tensor:
    """Return the logarithm of the magnitude of the multivariate beta function of the last axis."""
    (x,) = ew.operands("lbeta", ew.FLOATS, x)
    # For large arguments, this is a small difference of large logarithms.
    wide = ew.cast(x, dtypes.float64)
    return ew.cast(reduce_sum(lgamma(wide), -1) - lgamma(reduce_sum(wide, -1)), x.dtype)


def erf(x: Any, name: str | None = None) -> Tensor:
    """Return the error function."""
    return ew.erf(x)


def erfc(x: Any, name: str | None = None) -> Tensor:
    """Return `1 - erf(x)`, accurately when it is small."""
    return ew.erfc(x)


def erfinv(x: Any, name: str | None = None) -> Tensor:
    """Return the inverse of `erf`."""
    return special.erfinv(x)


def erfcinv(x: Any, name: str | None = None) -> Tensor:
    """Return the inverse of `erfc`."""
    return special.ndtri(ew.multiply(x, 0.5)) * -math.sqrt(0.5)


def ndtri(x: Any, name: str | None = None) -> Tensor:
    """Return the quantile of the standard normal distribution."""
    return special.ndtri(x)


def bessel_i0(x: Any, name: str | None = None) -> Tensor:
    """Return the modified Bessel function of the first kind, of order 0."""
    return special.i0(x)


def bessel_i0e(x: Any, name: str | None = None) -> Tensor:
    """Return `bessel_i0(x) * exp(-abs(x))`, which stays in range for large `x`."""
    return special.i0e(x)


def bessel_i1(x: Any, name: str | None = None) -> Tensor:
    """Return the modified Bessel function of the first kind, of order 1."""
    return special.i1(x)


def bessel_i1e(x: Any, name: str | None = None) -> Tensor:
    """Return `bessel_i1(x) * exp(-abs(x))`, which stays in range for large `x`."""
    return special.i1e(x)


def bessel_j0(x: Any, name: str | None = None) -> Tensor:
    """Return the Bessel function of the first kind, of order 0."""
    return special.j0(x)


def bessel_j1(x: Any, name: str | None = None) -> Tensor:
    """Return the Bessel function of the first kind, of order 1."""
    return special.j1(x)


def bessel_k0(x: Any, name: str | None = None) -> Tensor:
    """Return the modified Bessel function of the second kind, of order 0."""
    return special.k0(x)


def bessel_k0e(x: Any, name: str | None = None) -> Tensor:
    """Return `bessel_k0(x) * exp(x)`, which stays in range for large `x`."""
    return special.k0e(x)


def bessel_k1(x: Any, name: str | None = None) -> Tensor:
    """Return the modified Bessel function of the second kind, of order 1."""
    return special.k1(x)


def bessel_k1e(x: Any, name: str | None = None) -> Tensor:
    """Return `bessel_k1(x) * exp(x)`, which stays in range for large `x`."""
    return special.k1e(x)


def bessel_y0(x: Any, name: str | None = None) -> Tensor:
    """Return the Bessel function of the second kind, of order 0."""
    return special.y0(x)


def bessel_y1(x: Any, name: str | None = None) -> Tensor:
    """Return the Bessel function of the second kind, of order 1."""
    return special.y1(x)


def dawsn(x: Any, name: str | None = None) -> Tensor:
    """Return Dawson's integral."""
    return special.dawsn(x)


EXPORTS = {
    "lgamma": "math.lgamma",
    "digamma": "math.digamma",
    "polygamma": "math.polygamma",
    "zeta": "math.zeta",
    "igamma": "math.igamma",
    "igammac": "math.igammac",
    "betainc": "math.betainc",
    "lbeta": "math.lbeta",
    "erf": "math.erf",
    "erfc": "math.erfc",
    "erfinv": "math.erfinv",
    "erfcinv": "math.erfcinv",
    "ndtri": "math.ndtri",
    "bessel_i0": "math.bessel_i0 math.special.bessel_i0",
    "bessel_i0e": "math.bessel_i0e math.special.bessel_i0e",
    "bessel_i1": "math.bessel_i1 math.special.bessel_i1",
    "bessel_i1e": "math.bessel_i1e math.special.bessel_i1e",
    "bessel_j0": "math.special.bessel_j0",
    "bessel_j1": "math.special.bessel_j1",
    "bessel_k0": "math.special.bessel_k0",
    "bessel_k0e": "math.special.bessel_k0e",
    "bessel_k1": "math.special.bessel_k1",
    "bessel_k1e": "math.special.bessel_k1e",
    "bessel_y0": "math.special.bessel_y0",
    "bessel_y1": "math.special.bessel_y1",
    "dawsn": "math.special.dawsn",
}
