"""Activation functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tailrace as tf
from keras_tailrace.src.tensors import as_axes, cast, floating, moved, of_floats, rank, shape, tensor
from tailrace import Tensor


def _with_logits(y: Any, logits: Tensor) -> Tensor:
    # A cross-entropy of `y` starts from these instead, and so stays finite.
    y._keras_logits = logits
    return y


tanh, log_sigmoid = of_floats(tf.tanh), of_floats(tf.math.log_sigmoid)
softplus, softsign = of_floats(tf.nn.softplus), of_floats(tf.nn.softsign)
selu, silu = of_floats(tf.nn.selu), of_floats(tf.nn.silu)


def relu(x: Any) -> Tensor:
    return tf.nn.relu(tensor(x))


def relu6(x: Any) -> Tensor:
    return tf.nn.relu6(tensor(x))


def sigmoid(x: Any) -> Tensor:
    x = floating(x)
    return _with_logits(tf.sigmoid(x), x)


def sparse_sigmoid(x: Any) -> Tensor:
    return tf.clip_by_value((floating(x) + 1) / 2, 0, 1)


def tanh_shrink(x: Any) -> Tensor:
    return floating(x) - tanh(x)


def squareplus(x: Any, b: Any = 4) -> Tensor:
    x = floating(x)
    return (x + tf.sqrt(x * x + cast(b, x.dtype))) / 2


def soft_shrink(x: Any, threshold: float = 0.5) -> Tensor:
    x = floating(x)
    return tf.where(tf.abs(x) > threshold, x - tf.sign(x) * threshold, 0)


def hard_shrink(x: Any, threshold: float = 0.5) -> Tensor:
    x = floating(x)
    return tf.where(tf.abs(x) > threshold, x, 0)


def sparse_plus(x: Any) -> Tensor:
    x = floating(x)
    return tf.where(x <= -1, 0, tf.where(x < 1, tf.square(x + 1) / 4, x))


def leaky_relu(x: Any, negative_slope: Any = 0.2) -> Tensor:
    x = floating(x)
    return tf.where(x > 0, x, x * cast(negative_slope, x.dtype))


def hard_sigmoid(x: Any) -> Tensor:
    return relu6(floating(x) + 3) / 6


def hard_silu(x: Any) -> Tensor:
    return floating(x) * hard_sigmoid(x)


def hard_tanh(x: Any) -> Tensor:
    return tf.clip_by_value(floating(x), -1, 1)


def elu(x: Any, alpha: float = 1.0) -> Tensor:
    x = floating(x)
    y = tf.nn.elu(x)
    return y if alpha == 1 else tf.where(x > 0, y, y * alpha)


def celu(x: Any, alpha: float = 1.0) -> Tensor:
    return tf.nn.elu(floating(x) / alpha) * alpha


def gelu(x: Any, approximate: bool = True) -> Tensor:
    return tf.nn.gelu(floating(x), approximate)


def glu(x: Any, axis: int = -1) -> Tensor:
    x = floating(x)
    if (x.shape[axis] or 0) % 2:
        raise ValueError(f"axis size must be divisible by 2. Received: x.shape={x.shape} with axis={axis}")
    values, gates = tf.split(x, 2, axis)
    return values * tf.sigmoid(gates)


def threshold(x: Any, threshold: Any, default_value: Any) -> Tensor:
    x = floating(x)
    return tf.where(x > threshold, x, cast(default_value, x.dtype))


def _over(function: Callable[[Tensor], Tensor], x: Tensor, axis: Any) -> Tensor:
    """Apply a function of the last axis to any axes, taken as one."""
    axes = as_axes(axis, rank(x))
    last = range(-len(axes), 0)
    x = moved(x, axes, last)
    if len(axes) == 1:
        return moved(function(x), last, axes)
    return moved(tf.reshape(function(tf.reshape(x, [*shape(x)[: -len(axes)], -1])), shape(x)), last, axes)


def softmax(x: Any, axis: Any = -1) -> Tensor:
    x = floating(x)
    return _with_logits(_over(tf.nn.softmax, x, axis), x)


def log_softmax(x: Any, axis: Any = -1) -> Tensor:
    return _over(tf.nn.log_softmax, floating(x), axis)


def sparsemax(x: Any, axis: Any = -1) -> Tensor:
    def project(x: Tensor) -> Tensor:
        counts = cast(tf.range(1, shape(x)[-1] + 1), x.dtype)
        # The level that leaves a total of 1 above it is the highest of those that each prefix would need.
        levels = (tf.cumsum(tf.sort(x, direction="DESCENDING"), -1) - 1) / counts
        return tf.nn.relu(x - tf.reduce_max(levels, -1, keepdims=True))

    return _over(project, floating(x), axis)
