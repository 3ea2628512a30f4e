"""Convolution, pooling and the like, in one to three dimensions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from keras.src.backend.common import backend_utils
from keras.src.backend.common.standardization import standardize_data_format

import tailrace as tf
from keras_tailrace.src.tensors import along, moved, promote, rank, shape, tensor
from tailrace import Tensor
from tailrace._src.primitives.array import indexing
from tailrace._src.primitives.nn import convolution
from tailrace._src.primitives.nn import windows as primitives


def _each(value: Any, count: int) -> tuple[int, ...]:
    values = (value,) if isinstance(value, int) else tuple(value)
    return values * count if len(values) == 1 else values


def channels_last(function: Callable[[Tensor], Tensor], inputs: Any, data_format: str | None) -> Tensor:
    if standardize_data_format(data_format) == "channels_last":
        return function(tensor(inputs))
    return moved(function(moved(tensor(inputs), [1], [-1])), [-1], [1])


def _pool(function: Any) -> Callable[..., Tensor]:
    def run(
        inputs: Any, pool_size: Any, strides: Any = None, padding: str = "valid", data_format: Any = None
    ) -> Tensor:
        def pool(x: Tensor) -> Tensor:
            window, steps = (
                _each(n, rank(x) - 2) for n in (pool_size, pool_size if strides is None else strides)
            )
            return function(x, window, steps, padding.upper())

        return channels_last(pool, inputs, data_format)

    return run


max_pool, average_pool = _pool(tf.nn.max_pool), _pool(tf.nn.avg_pool)


def _adaptive(reduce: Any) -> Callable[..., Tensor]:
    def run(inputs: Any, output_size: Any, data_format: Any = None) -> Tensor:
        def pool(x: Tensor) -> Tensor:
            for axis, count in enumerate(_each(output_size, rank(x) - 2), 1):
                size = shape(x)[axis]
                spans = [slice(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
                x = tf.stack([reduce(along(x, axis, span), axis) for span in spans], axis)
            return x

        return channels_last(pool, inputs, data_format)

    return run


adaptive_max_pool, adaptive_average_pool = _adaptive(tf.reduce_max), _adaptive(tf.reduce_mean)


def conv(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: Any = None,
    dilation_rate: Any = 1,
) -> Tensor:
    x, w = promote(inputs, kernel)
    steps, gaps = _each(strides, rank(w) - 2), _each(dilation_rate, rank(w) - 2)
    return channels_last(
        lambda x: tf.nn.convolution(x, w, steps, padding.upper(), None, gaps), x, data_format
    )


def depthwise_conv(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: Any = None,
    dilation_rate: Any = 1,
) -> Tensor:
    x, w = promote(inputs, kernel)
    backend_utils.check_conv_input_channels(x, w, standardize_data_format(data_format))
    # It is a convolution with one group for each channel.
    return conv(x, tf.reshape(w, [*shape(w)[:-2], 1, -1]), strides, padding, data_format, dilation_rate)


def separable_conv(
    inputs: Any,
    depthwise_kernel: Any,
    pointwise_kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: Any = None,
    dilation_rate: Any = 1,
) -> Tensor:
    x = depthwise_conv(inputs, depthwise_kernel, strides, padding, data_format, dilation_rate)
    return conv(x, pointwise_kernel, data_format=data_format)


def conv_transpose(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    output_padding: Any = None,
    data_format: Any = None,
    dilation_rate: Any = 1,
) -> Tensor:
    x, w = promote(inputs, kernel)
    backend_utils.check_conv_transpose_input_channels(x, w, standardize_data_format(data_format))
    steps, gaps = _each(strides, rank(w) - 2), _each(dilation_rate, rank(w) - 2)
    reaches = [(k - 1) * gap for k, gap in zip(shape(w), gaps)]
    margins = backend_utils.compute_conv_transpose_padding_args_for_jax(
        x.shape, w.shape, steps, padding, output_padding, gaps
    )
    # How much longer, at each end, the result is than all that the windows touch.
    extra = [(low - reach, high - reach) for (low, high), reach in zip(margins, reaches)]

    def spread(x: Tensor) -> Tensor:
        touched = [(n - 1) * step + reach + 1 for n, step, reach in zip(shape(x)[1:], steps, reaches)]
        y = convolution.conv.input(x, w, touched, steps, gaps)
        y = y[(slice(None), *(slice(max(-low, 0), high if high < 0 else None) for low, high in extra))]
        return indexing.pad(y, [0, *(max(n, 0) for n, _ in extra), 0], [0, *(max(n, 0) for _, n in extra), 0])

    return channels_last(spread, x, data_format)


def unfold(input: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Tensor:
    window, margins = _each(kernel_size, 2), (0, 0, *_each(padding, 2))
    x = indexing.pad(tensor(input), margins, margins)
    seen = primitives.windows(x, window, 2, _each(stride, 2), _each(dilation, 2))
    batch, channels, rows, columns = shape(seen)[:4]
    return tf.reshape(moved(seen, [2, 3], [4, 5]), [batch, channels * math.prod(window), rows * columns])


def fold(
    x: Any, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    x = tensor(x)
    size, window, gaps, margins, steps = (
        _each(n, 2) for n in (output_size, kernel_size, dilation, padding, stride)
    )
    space = [n + 2 * margin for n, margin in zip(size, margins)]
    counts = [(n - (k - 1) * gap - 1) // step + 1 for n, k, gap, step in zip(space, window, gaps, steps)]
    seen = tf.reshape(x, [shape(x)[0], shape(x)[1] // math.prod(window), *window, *counts])
    y = primitives.overlap_add(moved(seen, [2, 3], [4, 5]), space, 2, steps, gaps)
    return y[(..., *(slice(margin, margin + n) for margin, n in zip(margins, size)))]


def depth_to_space(x: Any, block_size: int, data_format: str = "channels_last") -> Tensor:
    return channels_last(lambda x: tf.nn.depth_to_space(x, block_size), x, data_format)


def space_to_depth(x: Any, block_size: int, data_format: str = "channels_last") -> Tensor:
    return channels_last(lambda x: tf.nn.space_to_depth(x, block_size), x, data_format)
