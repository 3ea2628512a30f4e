"""The inverses of `erf` and of the normal distribution, as vector code. special.py states their accuracy."""

from __future__ import annotations

import math

from tailrace._src.native.codegen.math import special_coefficients as c
from tailrace._src.native.codegen.math.floats import at_most, magnitude, polynomial, where, with_sign
from tailrace._src.native.codegen.math.vecmath import log
from tailrace._src.native.jit.builder import V

# The tables are fitted to these.
_CENTRE, _TAIL, _TAIL_CENTRE = 2, 6, 7
# Only an infinite result lies further out.
_TAIL_END = {32: 10.2, 64: 27.3}


def _inverse(x: V, complement: V, gap: V) -> V:
    """Return `erfinv(x)`. `complement` is `1 - x^2` and `gap` is `1 - |x|`, with the digits that `x` lost."""
    k, bits, w = x.k, x.t.bits, -log(complement)

    def tail() -> V:
        root = k.intrinsic("sqrt", -log(gap))
        s = at_most(root, _TAIL_END[bits])
        return with_sign(root * polynomial((s - _TAIL_CENTRE) / (s + _TAIL_CENTRE), c.ERFINV_TAIL[bits]), x)

    return where(w > _TAIL, tail, x * polynomial(w - _CENTRE, c.ERFINV[bits]))


def erfinv(x: V) -> V:
    # SciPy drops the sign of zero.
    return _inverse(x + 0.0, (1 - x) * (1 + x), 1 - magnitude(x))


def ndtri(p: V) -> V:
    k, below, above = p.k, p * 2, (1 - p) * 2
    return _inverse(below - 1, below * above, k.select(p < 0.5, below, above)) * math.sqrt(2)
