"""Linear algebra."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from keras.src import tree

import tailrace as tf
from keras_tailrace.src.ops.numpy import creation, shaping
from keras_tailrace.src.tensors import (
    as_axes,
    cast,
    floating,
    missing_ops,
    moved,
    of_floats,
    promote,
    rank,
    shape,
    tensor,
)
from tailrace import Tensor

__getattr__ = missing_ops(__name__)


def cholesky(a: Any, upper: bool = False) -> Tensor:
    lower = tf.debugging.check_numerics(tf.linalg.cholesky(floating(a)), "Cholesky")
    return tf.linalg.adjoint(lower) if upper else lower


def _identity_like(a: Tensor) -> Tensor:
    return tf.broadcast_to(creation.eye(shape(a)[-1], dtype=a.dtype), shape(a))


def cholesky_inverse(a: Any, upper: bool = False) -> Tensor:
    a = floating(a)
    return tf.linalg.cholesky_solve(tf.linalg.adjoint(a) if upper else a, _identity_like(a))


det, inv = of_floats(tf.linalg.det), of_floats(tf.linalg.inv)
eig, eigh = of_floats(tf.linalg.eig), of_floats(tf.linalg.eigh)


def lu_factor(a: Any) -> tuple[Tensor, Tensor]:
    def swaps(orders: Any) -> Any:
        """Say which row each step exchanged with its own, as LAPACK does, to reach these orders."""
        found = np.empty_like(orders)
        for index in np.ndindex(orders.shape[:-1]):
            rows = list(range(orders.shape[-1]))
            for i, row in enumerate(orders[index]):
                j = found[(*index, i)] = rows.index(row)
                rows[i], rows[j] = rows[j], rows[i]
        return found

    factors, order = tf.linalg.lu(floating(a))
    pivots = tf.numpy_function(swaps, [order], order.dtype, stateful=False)
    return factors, tf.ensure_shape(pivots, order.shape)


def _vector_norm(x: Tensor, ord: Any, axis: int) -> Tensor:
    if isinstance(ord, str):
        raise ValueError(f"Invalid `ord` argument for vector norm. Received: ord={ord}")
    if ord in (math.inf, -math.inf):
        return (tf.reduce_max if ord > 0 else tf.reduce_min)(x, axis, True)
    if ord in (0, 1):
        return tf.reduce_sum(x if ord else cast(x != 0, x.dtype), axis, True)
    return tf.reduce_sum(x**ord, axis, True) ** (1 / ord)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    x = floating(x)
    axes = as_axes(axis, rank(x))
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        return tf.sqrt(tf.reduce_sum(tf.square(tf.abs(x) if x.dtype.is_complex else x), axes, keepdims))
    if len(axes) == 1:
        y = _vector_norm(tf.abs(x), ord, axes[0])
    elif len(axes) != 2:
        raise ValueError(f"Invalid axis values: a norm is over one axis or two, not {axes}.")
    elif ord in (1, -1, math.inf, -math.inf):
        summed, other = axes if abs(ord) == 1 else axes[::-1]
        y = _vector_norm(tf.reduce_sum(tf.abs(x), summed, True), ord * math.inf, other)
    elif ord in (2, -2, "nuc"):
        values = svd(moved(x, axes, [-2, -1]), compute_uv=False)
        y = shaping.expand_dims(_vector_norm(values, 1 if ord == "nuc" else ord * math.inf, -1)[..., 0], axes)
    else:
        raise ValueError(f"Invalid `ord` argument for matrix norm. Received: ord={ord}")
    return y if keepdims else tf.squeeze(y, axes)


def qr(x: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete"):
        raise ValueError(
            f"`mode` argument value not supported. Expected 'reduced' or 'complete', not {mode!r}."
        )
    return tf.linalg.qr(floating(x), full_matrices=mode == "complete")


def _for_vectors_too(solver: Any, a: Any, b: Any, **options: Any) -> Tensor:
    a, b = promote(a, b, at_least=float)
    return solver(a, b[..., None], **options)[..., 0] if rank(b) == rank(a) - 1 else solver(a, b, **options)


def solve(a: Any, b: Any) -> Tensor:
    return _for_vectors_too(tf.linalg.solve, a, b)


def solve_triangular(a: Any, b: Any, lower: bool = False) -> Tensor:
    return _for_vectors_too(tf.linalg.triangular_solve, a, b, lower=lower)


def lstsq(a: Any, b: Any, rcond: Any = None) -> Tensor:
    def least(a: Tensor, b: Tensor) -> Tensor:
        default = np.finfo(a.dtype.numpy).eps * tf.reduce_max(cast(shape(a)[-2:], a.dtype))
        return pinv(a, default if rcond is None else rcond) @ b

    return _for_vectors_too(least, a, b)


def svd(x: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return tf.linalg.svd(floating(x), compute_uv=False)
    s, u, v = tf.linalg.svd(floating(x), full_matrices)
    return u, s, tf.linalg.adjoint(v)


def pinv(x: Any, rcond: Any = None) -> Tensor:
    return tf.linalg.pinv(floating(x), rcond)


def matrix_rank(x: Any, tol: Any = None) -> Tensor:
    return tf.linalg.matrix_rank(floating(x), tol)


def matrix_power(a: Any, n: int) -> Tensor:
    a = tensor(a)
    if n < 0:
        return matrix_power(inv(a), -n)
    if n < 2:
        return a if n else _identity_like(a)
    half = matrix_power(a @ a, n // 2)
    return half @ a if n % 2 else half


def jvp(fun: Any, primals: Any, tangents: Any, has_aux: bool = False) -> Any:
    primals = tree.map_structure(lambda x: tf.identity(tensor(x)), primals)
    flat = tree.flatten(primals)
    directions = [cast(t, x.dtype) for t, x in zip(tree.flatten(tangents), flat)]
    with tf.autodiff.ForwardAccumulator(flat, directions) as along:
        result = fun(*primals)
    y, *aux = result if has_aux else (result,)
    return y, tree.map_structure(lambda part: along.jvp(part, "zero"), y), *aux
