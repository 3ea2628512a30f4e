"""Dawson's integral, as vector code. special.py states its accuracy."""

from __future__ import annotations

from tailrace._src.native.codegen.math import special_coefficients as c
from tailrace._src.native.codegen.math.floats import magnitude, polynomial, where
from tailrace._src.native.jit.builder import V

# The tables are fitted to these two.
_CENTRE, _LARGE = 9, 4


def dawsn(x: V) -> V:
    k, bits, square = x.k, x.t.bits, x * x
    share = 2 * square / (square + _CENTRE)
    small = x * k.fma(share, polynomial(share - 1, c.DAWSON[bits]), 1) / k.fma(square, 2, 1)

    def large() -> V:
        return polynomial(2 * _LARGE**2 / square - 1, c.LARGE_DAWSON[bits]) / x

    return where(magnitude(x) > _LARGE, large, small)
