"""Ops that sum up axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tailrace as tf
from keras_tailrace.src.tensors import along, as_axes, cast, counting, floating, promote, rank, shape, tensor
from tailrace import Tensor


def _widened(x: Any) -> Tensor:
    """Make small integers wide enough for a total."""
    x = counting(x)
    if x.dtype.is_integer and x.dtype.size < 4:
        return cast(x, tf.uint32 if x.dtype.kind == "u" else tf.int32)
    return x


def sum(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return tf.reduce_sum(_widened(x), axis, keepdims)


def prod(x: Any, axis: Any = None, keepdims: bool = False, dtype: Any = None) -> Tensor:
    return tf.reduce_prod(_widened(x) if dtype is None else cast(x, dtype), axis, keepdims)


def mean(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return tf.reduce_mean(floating(x), axis, keepdims)


def var(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    x = floating(x)
    if x.dtype.size < 4:
        return cast(var(cast(x, tf.float32), axis, keepdims), x.dtype)
    return tf.math.reduce_variance(x, axis, keepdims)


def std(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return tf.sqrt(var(x, axis, keepdims))


def all(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return tf.reduce_all(cast(x, tf.bool), axis, keepdims)


def any(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return tf.reduce_any(cast(x, tf.bool), axis, keepdims)


def _extreme(reduce: Callable[..., Tensor], pick: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(x: Any, axis: Any = None, keepdims: bool = False, initial: Any = None) -> Tensor:
        x = tensor(x)
        if initial is None and 0 in [x.shape[i] for i in as_axes(axis, rank(x))]:
            raise ValueError("Cannot compute the largest or smallest element of an empty tensor.")
        y = reduce(counting(x), axis, keepdims)
        return cast(y if initial is None else pick(y, cast(initial, y.dtype)), x.dtype)

    return run


max = amax = _extreme(tf.reduce_max, tf.maximum)
min = amin = _extreme(tf.reduce_min, tf.minimum)


def ptp(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return max(x, axis, keepdims) - min(x, axis, keepdims)


def count_nonzero(x: Any, axis: Any = None) -> Tensor:
    return sum(cast(x, tf.bool), axis)


def average(x: Any, axis: Any = None, weights: Any = None) -> Tensor:
    if weights is None:
        return mean(x, axis)
    x, weights = promote(x, weights, at_least=float)
    if rank(weights) == 1 and rank(x) > 1:
        if axis is None:
            raise ValueError("Axis must be specified when the shapes of `x` and `weights` differ.")
        weights = tf.reshape(weights, [-1 if i in as_axes(axis, rank(x)) else 1 for i in range(rank(x))])
    return sum(x * weights, axis) / sum(tf.broadcast_to(weights, shape(x)), axis)


def _running(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(x: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
        x = counting(tensor(x, dtype))
        return function(tf.reshape(x, [-1]), 0) if axis is None else function(x, axis)

    return run


cumsum, cumprod = _running(tf.cumsum), _running(tf.math.cumprod)


def diff(a: Any, n: int = 1, axis: int = -1) -> Tensor:
    if n < 0:
        raise ValueError(f"Order `n` must be non-negative. Received n={n}")
    x = tensor(a)
    for _ in range(n):
        later, earlier = along(x, axis, slice(1, None)), along(x, axis, slice(-1))
        x = later != earlier if x.dtype is tf.bool else later - earlier
    return x


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    y = floating(y)
    if x is not None:
        x = cast(x, y.dtype)
        if rank(x) == 1:
            x = tf.reshape(x, [-1 if i == axis % rank(y) else 1 for i in range(rank(y))])
        dx = diff(x, 1, axis)
    return sum((along(y, axis, slice(1, None)) + along(y, axis, slice(-1))) * cast(dx, y.dtype), axis) / 2
