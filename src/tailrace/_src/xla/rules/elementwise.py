"""Elementwise primitives in `jax.lax`, with our semantics where XLA's differ."""

from __future__ import annotations

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from tailrace._src.core.dtypes import DType
from tailrace._src.core.primitive import Rule
from tailrace._src.xla.values import Value, is_known


def is_half(x: Value) -> bool:
    """Whether these are 16-bit floats."""
    return bool(x.dtype.itemsize == 2 and x.dtype.kind not in "iu")


def widened(rule: Rule) -> Rule:
    """Compute half precision in float32. The caller rounds each result to its dtype."""
    return lambda *xs, **attrs: rule(*(x.astype(np.float32) if is_half(x) else x for x in xs), **attrs)


def _in_float64(rule: Rule) -> Rule:
    return lambda *xs: rule(*jnp.broadcast_arrays(*(x.astype(np.float64) for x in xs)))


def _floordiv(x: Value, y: Value) -> Value:
    if x.dtype.kind in "iu":
        return jnp.floor_divide(x, y)
    # XLA would multiply by the reciprocal, and 49 * (1 / 49) is below 1.
    x, y = jnp.broadcast_arrays(x, y)
    return lax.floor(x / lax.optimization_barrier(y))


def _power(x: Value, y: Value) -> Value:
    if x.dtype.kind not in "iu":
        return jnp.where(y == 0, 1, lax.pow(*jnp.broadcast_arrays(x, y)))
    # JAX looks at only six bits of the exponent, which is wrong for results that wrap.
    result = jnp.ones(np.broadcast_shapes(x.shape, y.shape), x.dtype)
    for bit in range(int(y.max()).bit_length() if is_known(y) else 8 * y.dtype.itemsize):
        result, x = jnp.where((y >> bit) & 1, result * x, result), jnp.multiply(x, x)
    return result


def _shifting(shift: Rule) -> Rule:
    return lambda x, y: shift(x, jnp.clip(y, 0, 8 * x.dtype.itemsize - 1))


def _cast(x: Value, dtype: DType) -> Value:
    return (jnp.real(x) if x.dtype.kind == "c" and dtype.kind != "c" else jnp.asarray(x)).astype(dtype.numpy)


def _bitcast(x: Value, dtype: DType) -> Value:
    return jnp.asarray(x).reshape(-1).view(dtype.numpy).reshape(x.shape)


def _polygamma(order: Value, x: Value) -> Value:
    return jnp.where((order >= 0) & (order == jnp.floor(order)), lax.polygamma(order, x), np.nan)


_ALIKE = """add subtract multiply divide negative absolute sign maximum minimum floor ceil rint sqrt exp
expm1 log log1p sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh equal not_equal less
less_equal bitwise_and bitwise_or bitwise_xor invert real imag conj"""
_SPECIAL = "erf erfc erfinv ndtri gammaln i0 i1 i0e i1e"

RULES: dict[str, Rule] = {
    **{name: getattr(jnp, name) for name in _ALIKE.split()},
    **{name: widened(getattr(special, name)) for name in _SPECIAL.split()},
    "psi": _in_float64(lax.digamma),
    "polygamma": _in_float64(_polygamma),
    "zeta": _in_float64(lax.zeta),
    "gammainc": _in_float64(lax.igamma),
    "gammaincc": _in_float64(lax.igammac),
    "gammainc_by_shape": _in_float64(lax.igamma_grad_a),
    "betainc": _in_float64(lax.betainc),
    "dawsn": _in_float64(special.dawsn),
    "floordiv": _floordiv,
    "floormod": jnp.mod,
    "power": _power,
    "left_shift": _shifting(jnp.left_shift),
    "right_shift": _shifting(jnp.right_shift),
    "make_complex": lambda x, y: lax.complex(*jnp.broadcast_arrays(x, y)),
    "select": jnp.where,
    "cast": _cast,
    "bitcast": _bitcast,
}


def _nonzero_divisor(x: Value, y: Value) -> Value:
    return x.dtype.kind not in "iu" or (y != 0).all()


# What must hold of the operands. XLA itself never fails: it gives -1 for a division by zero.
GUARDS: dict[str, Callable[..., Value]] = {
    "floordiv": _nonzero_divisor,
    "floormod": _nonzero_divisor,
    "power": lambda x, y: y.dtype.kind != "i" or (y >= 0).all(),
}
