"""Arithmetic that serves real numbers and complex ones, which are vectors of two parts."""

from __future__ import annotations

from typing import Any

import numpy as np

from tailrace._src.native.jit.builder import IRFunction, T, V


def limits(t: T) -> np.finfo[Any]:
    return np.finfo(np.float32 if t.bits == 32 else np.float64)


def magnitude(x: V) -> V:
    """Return the absolute value of each lane."""
    return x.k.intrinsic("fabs", x)


def root(x: V) -> V:
    return x.k.intrinsic("sqrt", x)


def sign(x: V) -> V:
    """Return 1 or -1 for each lane, or else its zero or NaN."""
    return x.k.select(magnitude(x) > 0, x.k.intrinsic("copysign", 1, x), x)


def power_of_two_scales(largest: V) -> tuple[V, V]:
    """Return a power of two that brings each lane near 1, and its reciprocal. Both are normal numbers."""
    k, info, bits = largest.k, limits(largest.t), T("i", largest.t.bits)
    exponent = largest.bits_as(bits) & ((2 * info.maxexp - 1) << info.nmant)
    exponent = k.min(k.max(exponent, 1 << info.nmant), (2 * info.maxexp - 3) << info.nmant)
    scale = ((2 * info.maxexp - 2) << info.nmant) - exponent
    return scale.bits_as(largest.t.scalar), exponent.bits_as(largest.t.scalar)


def from_parts(real: V, imag: Any) -> V:
    k, t = real.k, real.t.times(2)
    return k.emit(t, f"insertelement {k.splat(real, 2)}, {k.value(imag, real.t)}, i32 1")


def from_real(k: IRFunction, x: Any, t: T) -> V:
    real = k.value(x, t.scalar)
    return real if t.lanes == 1 else from_parts(real, 0)


def conjugate(z: V) -> V:
    return z if z.t.lanes == 1 else z.shuffle([0, 3], -z)


def times(z: V, w: V) -> V:
    if z.t.lanes == 1:
        return z * w
    straight, crossed = z * w.shuffle([0, 0]), z.shuffle([1, 0]) * w.shuffle([1, 1])
    return (straight - crossed).shuffle([0, 3], straight + crossed)


def modulus(z: V) -> V:
    if z.t.lanes == 1:
        return magnitude(z)
    return z.k.call("hypotf" if z.t.bits == 32 else "hypot", z.t.scalar, z.lane(0), z.lane(1))  # type: ignore[no-any-return]


def squared_modulus(z: V) -> V:
    return z * z if z.t.lanes == 1 else (z * z).lane(0) + (z * z).lane(1)


def phase(z: V) -> V:
    """Return the number of modulus 1 in the direction of `z`, or 0 for 0."""
    if z.t.lanes == 1:
        return sign(z)
    size = modulus(z)
    return z / z.k.select(size.eq(0), 1, size)


def is_nan(z: V) -> V:
    return z.k.any(z.ne(z))


def is_not_finite(z: V) -> V:
    return is_nan(z - z)
