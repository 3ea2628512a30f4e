"""Ops that sum up axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tailrace as tf
from keras_tailrace.src.tensors import (
    along,
    cast,
    counting,
    floating,
    of_tensor,
    promote,
    rank,
    tensor,
)
from tailrace import Tensor
from tailrace.experimental import numpy as tnp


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
    return tnp.var(floating(x), axis, keepdims=keepdims)


std = of_tensor(tnp.std, floating)
all, any, ptp, diff = map(of_tensor, (tnp.all, tnp.any, tnp.ptp, tnp.diff))


def _extreme(
    function: Callable[..., Tensor], reduce: Callable[..., Tensor], pick: Callable[..., Tensor]
) -> Callable[..., Tensor]:
    def run(x: Any, axis: Any = None, keepdims: bool = False, initial: Any = None) -> Tensor:
        x = tensor(x)
        if initial is None:
            return function(x, axis, keepdims)
        y = reduce(counting(x), axis, keepdims)
        return cast(pick(y, cast(initial, y.dtype)), x.dtype)

    return run


max = amax = _extreme(tnp.max, tf.reduce_max, tf.maximum)
min = amin = _extreme(tnp.min, tf.reduce_min, tf.minimum)


def count_nonzero(x: Any, axis: Any = None) -> Tensor:
    return sum(cast(x, tf.bool), axis)


def average(x: Any, axis: Any = None, weights: Any = None) -> Tensor:
    if weights is None:
        return mean(x, axis)
    x, weights = promote(x, weights, at_least=float)
    return tnp.average(x, axis, weights)


def _running(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(x: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
        x = counting(tensor(x, dtype))
        return function(x, axis, x.dtype)

    return run


cumsum, cumprod = _running(tnp.cumsum), _running(tnp.cumprod)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    y = floating(y)
    if x is not None:
        x = cast(x, y.dtype)
        if rank(x) == 1:
            x = tf.reshape(x, [-1 if i == axis % rank(y) else 1 for i in range(rank(y))])
        dx = diff(x, 1, axis)
    return sum((along(y, axis, slice(1, None)) + along(y, axis, slice(-1))) * cast(dx, y.dtype), axis) / 2
