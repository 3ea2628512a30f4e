"""Sliding windows, convolution and pooling, in `jax.lax`."""

from __future__ import annotations

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tailrace._src.core.primitive import Rule
from tailrace._src.primitives.nn.windows import Ints, same_margins
from tailrace._src.xla.rules.arrays import at
from tailrace._src.xla.rules.elementwise import widened
from tailrace._src.xla.values import Value

# A longer window is gathered, because a slice for each of its elements would take long to compile.
_MOST_SLICES = 8


def _places(count: int, window: int, stride: int, dilation: int) -> Value:
    return jnp.arange(count)[:, None] * stride + jnp.arange(window) * dilation


def _windows(x: Value, window: Ints, axis: int, strides: Ints, dilations: Ints) -> Value:
    rank = len(window)
    for i in reversed(range(rank)):
        here, size, stride, dilation = axis + i, window[i], strides[i], dilations[i]
        count = (x.shape[here] - (size - 1) * dilation - 1) // stride + 1
        if size > _MOST_SLICES:
            x = jnp.take(x, _places(count, size, stride, dilation), here, mode="clip")
        else:
            firsts, span = range(0, size * dilation, dilation), (count - 1) * stride + 1
            x = jnp.stack([lax.slice_in_dim(x, j, j + span, stride, here) for j in firsts], here + 1)
        x = jnp.moveaxis(x, here + 1, axis + rank)
    return x


def _overlap_add(x: Value, space: Ints, axis: int, strides: Ints, dilations: Ints) -> Value:
    for here, (n, stride, dilation) in enumerate(zip(space, strides, dilations), axis):
        x = jnp.moveaxis(x, axis + len(space), here + 1)
        count, size = x.shape[here : here + 2]
        total = jnp.zeros((*x.shape[:here], n, *x.shape[here + 2 :]), x.dtype)
        if size > _MOST_SLICES or not count:
            x = at(total, [_places(count, size, stride, dilation)], here).add(x)
            continue
        for j in range(size):
            edges = [(0, 0, 0)] * total.ndim
            edges[here] = j * dilation, n - j * dilation - (count - 1) * stride - 1, stride - 1
            total += lax.pad(lax.index_in_dim(x, j, here + 1, False), np.zeros((), x.dtype), edges)
        x = total
    return x


def _conv(x: Value, w: Value, strides: Ints, dilations: Ints, groups: int = 1) -> Value:
    rank = len(strides)
    image = (0, rank + 1, *range(1, rank + 1))
    layout = lax.ConvDimensionNumbers(image, (rank + 1, rank, *range(rank)), image)
    return lax.conv_general_dilated(
        x, w, strides, "VALID", None, dilations, layout, groups, precision=lax.Precision.HIGHEST
    )


def _depthwise_conv(x: Value, w: Value, strides: Ints, dilations: Ints) -> Value:
    *window, groups, multiplier = w.shape
    y = _conv(x, w.reshape(*window, 1, groups * multiplier), strides, dilations, groups)
    return y.reshape(*y.shape[:-1], groups, multiplier)


def _adjoint(linear: Rule, shape: Ints, y: Value) -> Value:
    if not y.size:
        return jnp.zeros(shape, y.dtype)
    return jax.linear_transpose(linear, jax.ShapeDtypeStruct(shape, y.dtype))(y)[0]


def _for_input(conv: Rule, y: Value, w: Value, space: Ints, **how: Ints) -> Value:
    return _adjoint(lambda x: conv(x, w, **how), (y.shape[0], *space, w.shape[-2]), y)


def _for_filter(conv: Rule, x: Value, y: Value, window: Ints, **how: Ints) -> Value:
    return _adjoint(lambda w: conv(x, w, **how), (*window, x.shape[-1], y.shape[-1]), y)


def _reduce_window(
    x: Value, start: float, combine: Rule, window: Ints, strides: Ints, dilations: Ints, same: bool = False
) -> Value:
    margins = [(0, 0), *zip(*same_margins(x.shape[1:-1], window, strides, dilations)), (0, 0)]
    window, strides, dilations = ((1, *sizes, 1) for sizes in (window, strides, dilations))
    padding = margins if same else "VALID"
    return lax.reduce_window(x, np.array(start, x.dtype), combine, window, strides, padding, None, dilations)


def _avg_pool(x: Value, **how: Any) -> Value:
    sums = _reduce_window(x, 0, lax.add, **how)
    if not how["same"]:
        return sums / math.prod(how["window"])
    return sums / _reduce_window(jnp.ones((1, *x.shape[1:-1], 1), x.dtype), 0, lax.add, **how)


def _avg_pool_grad(y: Value, space: Ints, **how: Any) -> Value:
    return _adjoint(lambda x: _avg_pool(x, **how), (y.shape[0], *space, y.shape[-1]), y)


RULES: dict[str, Rule] = {
    "windows": _windows,
    "overlap_add": _overlap_add,
    "conv": widened(_conv),
    "conv_input": widened(functools.partial(_for_input, _conv)),
    "conv_filter": widened(functools.partial(_for_filter, _conv)),
    "depthwise_conv": widened(_depthwise_conv),
    "depthwise_conv_input": widened(functools.partial(_for_input, _depthwise_conv)),
    "depthwise_conv_filter": widened(functools.partial(_for_filter, _depthwise_conv)),
    "max_pool": lambda x, **how: _reduce_window(x, -np.inf, lax.max, **how),
    "avg_pool": widened(_avg_pool),
    "avg_pool_grad": widened(_avg_pool_grad),
}
