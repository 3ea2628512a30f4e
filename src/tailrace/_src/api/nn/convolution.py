"""Convolutions: plain, grouped, depthwise and transposed."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.nn.windows import AxisLayout
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.rank_rules import length_of, per_axis_of, rank_like
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert, convert_all
from tailrace._src.primitives.linalg.matmul import contract
from tailrace._src.primitives.nn.convolution import conv, depthwise_conv
from tailrace._src.primitives.nn.windows import Ints, windows
from tailrace._src.primitives.sizes import as_sizes, dim, dims, expect, is_known, larger, product, same_size


def _operands(layout: AxisLayout, input: Any, filters: Any, one_batch_axis: bool) -> tuple[Tensor, Tensor]:
    x, w = convert_all((input, filters))
    rank = layout.rank + 2
    if rank_of(w) != rank or rank_of(x) < rank or (one_batch_axis and rank_of(x) > rank):
        problem = f"input and filters must have rank {rank}, but have shapes {x.shape} and {w.shape}"
        raise rejection(ShapeError(problem), layout.name)
    return layout.channels_last(x), w


def _depthwise(x: Tensor, w: Tensor, strides: Ints, dilations: Ints) -> Tensor:
    """Give each channel of `x` its own filters, from [window..., channels, filters for each]."""
    y = depthwise_conv(x, w, strides, dilations)
    return ix.reshape(y, [*dims(y)[:-2], product(dims(w)[-2:])])


def _grouped(name: str, x: Tensor, w: Tensor, strides: Ints, dilations: Ints) -> Tensor:
    """Cut the channels into groups as deep as the filters, and give each group its share of them."""
    *window, depth, count = dims(w)
    channels = dim(x, -1)
    groups = larger(channels // larger(depth, 1), 1)
    problem = "the input's depth, {}, must be a multiple of the filters' depth, {}"
    x = expect(x, groups * depth == channels, name, problem, channels, depth)
    problem = "the number of filters, {}, must be a multiple of the number of groups, {}"
    w = expect(w, count % groups == 0, name, problem, count, groups)
    if is_known(depth, 1):
        return _depthwise(x, ix.reshape(w, [*window, groups, count // groups]), strides, dilations)
    x = ix.move_axis(ix.reshape(x, [*dims(x)[:-1], groups, depth]), -2, 0)
    w = ix.move_axis(ix.reshape(w, [*window, depth, groups, count // groups]), -2, 0)
    y = ix.move_axis(contract(windows(x, window, 2, strides, dilations), w, 1, len(window) + 1), 0, -2)
    return ix.reshape(y, [*dims(y)[:-2], count])


@op(filters=lambda call: call.rank + 2)
def _convolve(
    name: str,
    rank: int,
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: Any,
    dilations: Any,
) -> Tensor:
    layout = AxisLayout.of(name, rank, data_format)
    x, w = _operands(layout, input, filters, one_batch_axis=False)
    strides, dilations = layout.spatial(strides, "strides"), layout.spatial(dilations, "dilations")
    batch = dims(x)[: -rank - 1]
    if len(batch) > 1:
        x = ix.reshape(x, [product(batch), *dims(x)[len(batch) :]])
    if same_size(dim(x, -1), dim(w, -2)):
        y = layout.slide(conv, x, w, padding=padding, strides=strides, dilations=dilations)
    else:
        x = layout.padded(x, padding, dims(w)[:rank], strides, dilations)
        y = _grouped(name, x, w, strides, dilations)
    return layout.restore(ix.reshape(y, batch + dims(y)[1:]) if len(batch) > 1 else y)


def conv1d(
    input: Any,
    filters: Any,
    stride: Any,
    padding: Any,
    data_format: str | None = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Slide filters [width, in, out] along sequences [batch..., width, channels]."""
    return _convolve("conv1d", 1, input, filters, stride, padding, data_format, dilations)


def conv2d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Slide filters [height, width, in, out] over images [batch..., height, width, channels].

    `padding` is "SAME", "VALID", or a pair for each axis. If the images have several times `in` channels,
    each group of channels gets its own share of the filters.
    """
    return _convolve("conv2d", 2, input, filters, strides, padding, data_format, dilations)


def conv3d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Slide filters [depth, height, width, in, out] through volumes."""
    return _convolve("conv3d", 3, input, filters, strides, padding, data_format, dilations)


@op(filters=rank_like("input"))
def convolution(
    input: Any,
    filters: Any,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Convolve in as many dimensions as the filters have."""
    rank = rank_of(convert(filters)) - 2
    return _convolve("convolution", rank, input, filters, strides, padding, data_format, dilations)


def atrous_conv2d(value: Any, filters: Any, rate: int, padding: str, name: str | None = None) -> Tensor:
    """Apply `conv2d` with filters whose taps are `rate` cells apart."""
    return _convolve("atrous_conv2d", 2, value, filters, 1, padding, None, rate)


@op(input=4, filter=4)
def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Convolve each channel alone with its filters, from [height, width, channels, multiplier]."""
    layout = AxisLayout.of("depthwise_conv2d", 2, data_format)
    x, w = _operands(layout, input, filter, one_batch_axis=True)
    strides, dilations = layout.spatial(strides, "strides"), layout.spatial(dilations, "dilations")
    channels, depth = dim(x, -1), dim(w, -2)
    problem = "the input and the filter must have the same depth, not {} and {}"
    x = expect(x, channels == depth, layout.name, problem, channels, depth)
    y = layout.slide(_depthwise, x, w, padding=padding, strides=strides, dilations=dilations)
    return layout.restore(y)


def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Apply `depthwise_conv2d`, then mix the channels with filters of one cell."""
    separate = depthwise_conv2d(input, depthwise_filter, strides, padding, data_format, dilations)
    pointwise = convert(pointwise_filter, None, separate.dtype)
    pointwise.shape.assert_is_compatible_with([1, 1, None, None])
    return conv2d(separate, pointwise, 1, "VALID", data_format)


def _full_rank(call: Any) -> Any:
    return call.rank + 2


@op(input=_full_rank, filters=_full_rank, output_shape=lambda call: (call.rank + 2,))
def _transposed(
    name: str,
    rank: int,
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any,
    data_format: Any,
    dilations: Any,
) -> Tensor:
    layout = AxisLayout.of(name, rank, data_format)
    y, w = _operands(layout, input, filters, one_batch_axis=True)
    strides, dilations = layout.spatial(strides, "strides"), layout.spatial(dilations, "dilations")
    shape = as_sizes(output_shape)
    if len(shape) != rank + 2:
        raise rejection(ShapeError(f"`output_shape` must have {rank + 2} elements, not {len(shape)}"), name)
    batch, *space, channels = layout.reorder(shape)
    for what, wanted, found in (("batch size", batch, dim(y, 0)), ("depth", channels, dim(w, -2))):
        problem = f"`output_shape` asks for a {what} of {{}}, but the operands give {{}}"
        y = expect(y, wanted == found, name, problem, wanted, found)
    low, high = layout.margins(padding, space, dims(w)[:rank], strides, dilations)
    x = conv.input(y, w, [a + n + b for a, n, b in zip(low, space, high)], strides, dilations)
    return layout.restore(ix.slice_(x, [0, *low, 0], [batch, *space, channels]))


def conv1d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Apply the adjoint of `conv1d`, with filters [width, out, in]."""
    how = (strides, padding, data_format, dilations)
    return _transposed("conv1d_transpose", 1, input, filters, output_shape, *how)


def conv2d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Apply the adjoint of `conv2d`, with filters [height, width, out, in]. Strides enlarge the image."""
    how = (strides, padding, data_format, dilations)
    return _transposed("conv2d_transpose", 2, input, filters, output_shape, *how)


def conv3d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Apply the adjoint of `conv3d`, with filters [depth, height, width, out, in]."""
    how = (strides, padding, data_format, dilations)
    return _transposed("conv3d_transpose", 3, input, filters, output_shape, *how)


@op(input=length_of("output_shape"), filters=length_of("output_shape"), output_shape=per_axis_of("input"))
def conv_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Apply the adjoint of `convolution`, in as many dimensions as `output_shape` has."""
    how = (strides, padding, data_format, dilations)
    return _transposed("conv_transpose", len(as_sizes(output_shape)) - 2, input, filters, output_shape, *how)


def atrous_conv2d_transpose(
    value: Any, filters: Any, output_shape: Any, rate: int, padding: str, name: str | None = None
) -> Tensor:
    """Apply the adjoint of `atrous_conv2d`."""
    return _transposed("atrous_conv2d_transpose", 2, value, filters, output_shape, 1, padding, None, rate)


EXPORTS = {
    "conv1d": "nn.conv1d",
    "conv2d": "nn.conv2d",
    "conv3d": "nn.conv3d",
    "convolution": "nn.convolution",
    "atrous_conv2d": "nn.atrous_conv2d",
    "depthwise_conv2d": "nn.depthwise_conv2d",
    "separable_conv2d": "nn.separable_conv2d",
    "conv1d_transpose": "nn.conv1d_transpose",
    "conv2d_transpose": "nn.conv2d_transpose",
    "conv3d_transpose": "nn.conv3d_transpose",
    "conv_transpose": "nn.conv_transpose",
    "atrous_conv2d_transpose": "nn.atrous_conv2d_transpose",
}
