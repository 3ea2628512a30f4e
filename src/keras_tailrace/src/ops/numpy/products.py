"""Ops that multiply and sum."""

from __future__ import annotations

from typing import Any

import tailrace as tf
from keras_tailrace.src.ops.numpy import reductions, shaping
from keras_tailrace.src.tensors import cast, counting, floating, moved, promote, rank, shape, tensor
from tailrace import Tensor


def _factors(*values: Any) -> tuple[list[Tensor], Any]:
    """Return the operands of a product, and its dtype. Products of int8 are int32, as quantization needs."""
    factors = promote(*values)
    dtype = tf.int32 if factors[0].dtype is tf.int8 else factors[0].dtype
    return [counting(cast(x, dtype)) for x in factors], dtype


def _as_arrays(x1: Any, x2: Any) -> list[Tensor]:
    """As in NumPy's products, a Python number does not yield to a narrow dtype."""
    dtype = promote(tensor(x1), tensor(x2))[0].dtype
    return [tensor(x1, dtype), tensor(x2, dtype)]


def matmul(x1: Any, x2: Any) -> Tensor:
    (x1, x2), dtype = _factors(x1, x2)
    if rank(x2) == 1:
        return cast(tf.tensordot(x1, x2, 1), dtype)
    return cast(tf.tensordot(x1, x2, [[0], [rank(x2) - 2]]) if rank(x1) == 1 else tf.matmul(x1, x2), dtype)


def einsum(subscripts: str, *operands: Any, **kwargs: Any) -> Tensor:
    factors, dtype = _factors(*operands)
    return cast(tf.einsum(subscripts, *factors), dtype)


def tensordot(x1: Any, x2: Any, axes: Any = 2) -> Tensor:
    x1, x2 = promote(x1, x2)
    return cast(tf.tensordot(counting(x1), counting(x2), axes), x1.dtype)


def dot(x1: Any, x2: Any) -> Tensor:
    x1, x2 = _as_arrays(x1, x2)
    return tensordot(x1, x2, [[rank(x1) - 1], [max(rank(x2) - 2, 0)]] if rank(x1) and rank(x2) else 0)


def inner(x1: Any, x2: Any) -> Tensor:
    x1, x2 = _as_arrays(x1, x2)
    return tensordot(x1, x2, [[rank(x1) - 1], [rank(x2) - 1]] if rank(x1) and rank(x2) else 0)


def vdot(x1: Any, x2: Any) -> Tensor:
    x1 = shaping.ravel(x1)
    return inner(tf.math.conj(x1) if x1.dtype.is_complex else x1, shaping.ravel(x2))


def outer(x1: Any, x2: Any) -> Tensor:
    x1, x2 = _as_arrays(x1, x2)
    return shaping.ravel(x1)[:, None] * shaping.ravel(x2)


def kron(x1: Any, x2: Any) -> Tensor:
    x1, x2 = promote(x1, x2)
    count = max(rank(x1), rank(x2))
    first, second = ((1,) * (count - rank(x)) + shape(x) for x in (x1, x2))
    x1 = tf.reshape(x1, [size for n in first for size in (n, 1)])
    x2 = tf.reshape(x2, [size for n in second for size in (1, n)])
    return tf.reshape(x1 * x2, [m * n for m, n in zip(first, second)])


def cross(
    x1: Any, x2: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = (tf.unstack(x, axis=i) for x, i in zip(promote(x1, x2), (axisa, axisb)))
    if not {len(a), len(b)} <= {2, 3}:
        raise ValueError(f"A cross product needs vectors of 2 or 3 elements, not {len(a)} and {len(b)}.")
    if len(a) == len(b) == 2:
        return a[0] * b[1] - a[1] * b[0]
    a, b = ([*parts, tf.zeros_like(parts[0])][:3] for parts in (a, b))
    return moved(tf.stack([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)]), [0], [axisc])


def trace(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return reductions.sum(shaping.diagonal(x, offset, axis1, axis2), -1)


def slogdet(x: Any) -> tuple[Tensor, Tensor]:
    sign, logarithm = tf.linalg.slogdet(floating(x))
    return sign, logarithm
