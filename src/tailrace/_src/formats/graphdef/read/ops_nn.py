"""Activations, losses, convolution, pooling and normalisation, with their gradient ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.api.nn import activations, convolution, layers, pooling
from tailrace._src.api.nn.activations import SELU_ALPHA, SELU_SCALE
from tailrace._src.api.nn.losses import l2_loss
from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.formats.graphdef.read.adapters import Converter, unary
from tailrace._src.formats.graphdef.read.adjoints import gradient, gradients, transposed
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import scatter
from tailrace._src.primitives.control.rank_rules import FLAT
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.nn import softmax
from tailrace._src.primitives.sizes import dim, dims, larger, product, static_ints

Ints = Sequence[int]

# A wider window is not one that anyone meant, and padding for it could take any amount of memory.
_WIDEST_RADIUS = 1 << 16


def _channel_axis(x: Tensor, data_format: str) -> int:
    return 1 if data_format.startswith("NC") else rank_of(x) - 1


def _all_but(x: Tensor, axis: int) -> list[int]:
    return [i for i in range(rank_of(x)) if i != axis]


@op(result=1)
def _bias_add_grad(g: Tensor, *, data_format: str = "NHWC") -> Tensor:
    return reduce(g, _all_but(g, _channel_axis(g, data_format)))


@op(logits=2, labels=2)
def _cross_entropy(logits: Tensor, labels: Tensor) -> list[Tensor]:
    return [softmax.cross_entropy(labels, logits), softmax.softmax(logits) - labels]


@op(logits=2, labels=1)
def _sparse_cross_entropy(logits: Tensor, labels: Tensor) -> list[Tensor]:
    is_labelled = ix.insert_axes(labels, [1]) == ix.iota(dim(logits, 1), labels.dtype)
    error = softmax.softmax(logits) - ew.cast(is_labelled, logits.dtype)
    return [softmax.sparse_cross_entropy(labels, logits), error]


def _padding(padding: str, explicit: Ints) -> Any:
    return [list(pair) for pair in zip(explicit[::2], explicit[1::2])] if padding == "EXPLICIT" else padding


def _depthwise(
    x: Tensor, w: Tensor, strides: Ints, padding: Any, data_format: str, dilations: Ints
) -> Tensor:
    space = dilations[2:] if data_format == "NCHW" else dilations[1:3]
    return convolution.depthwise_conv2d(x, w, strides, padding, data_format, space)


def _convolutions(names: str, function: Converter, default_format: str) -> dict[str, Converter]:
    """Return converters for a convolution and for the gradients for its input and its filters."""

    undilated = (1,) * len(default_format)

    def converter(use: Converter) -> Converter:
        def convert_node(
            *inputs: Tensor,
            strides: Ints,
            padding: str,
            explicit_paddings: Ints = (),
            data_format: str = default_format,
            dilations: Ints = undilated,
        ) -> Any:
            how = strides, _padding(padding, explicit_paddings), data_format, dilations
            return use(lambda x, w: function(x, w, *how), *inputs)

        return convert_node

    uses: list[Converter] = [
        lambda f, x, w: f(x, w),
        lambda f, shape, w, g: transposed(f, shape, g, after=[w]),
        lambda f, x, shape, g: transposed(f, shape, g, before=[x]),
    ]
    return dict(zip(names.split(), map(converter, uses), strict=True))


def _pools(names: str, function: Converter, default_format: str, *uses: Converter) -> dict[str, Converter]:
    def converter(use: Converter) -> Converter:
        def convert_node(
            *inputs: Tensor,
            ksize: Ints,
            strides: Ints,
            padding: str,
            explicit_paddings: Ints = (),
            data_format: str = default_format,
        ) -> Any:
            how = ksize, strides, _padding(padding, explicit_paddings), data_format
            return use(lambda x: function(x, *how), *inputs)

        return convert_node

    return dict(zip(names.split(), map(converter, uses), strict=True))


def _at_maxima(pool: Converter, x: Tensor, y: Tensor, g: Tensor) -> Tensor:
    """Pick the elements of `g` where `x` has its maxima. That is the adjoint of the gradient."""
    return gradient(lambda seed, x: gradient(pool, x, seed), y, g, after=[x])


_MAX_POOL: tuple[Converter, ...] = (lambda f, x: f(x), lambda f, x, y, g: gradient(f, x, g), _at_maxima)
_AVG_POOL: tuple[Converter, ...] = (lambda f, x: f(x), transposed)


def _pool_by_inputs(use: Converter) -> Converter:
    def converter(*inputs: Tensor, padding: str, data_format: str = "NHWC") -> Any:
        *operands, ksize, strides = inputs
        how = static_ints(ksize, "ksize"), static_ints(strides, "strides"), padding, data_format
        return use(lambda x: pooling.max_pool2d(x, *how), *operands)

    return converter


def _max_pool_with_argmax(
    x: Tensor,
    *,
    ksize: Ints,
    strides: Ints,
    padding: str,
    Targmax: DType = dtypes.int64,
    include_batch_in_index: bool = False,
) -> Any:
    return pooling.max_pool_with_argmax(x, ksize, strides, padding, "NHWC", Targmax, include_batch_in_index)


@op(x=4, g=4, places=4)
def _max_pool_grad_with_argmax(
    x: Tensor,
    g: Tensor,
    places: Tensor,
    *,
    ksize: Ints,
    strides: Ints,
    padding: str,
    include_batch_in_index: bool = False,
) -> Tensor:
    places = ew.cast(places, dtypes.int64)
    if not include_batch_in_index:
        places = places + ix.positions(places, 0) * product(dims(x)[1:])
    return ix.reshape(scatter(ix.zeros([product(dims(x))], g.dtype), g, [places], 0, "add"), dims(x))


def _moments(x: Tensor, axis: int) -> list[Tensor]:
    return list(layers.moments(ew.widened(x), _all_but(x, axis)))


def _normalised(x: Tensor, axis: int, epsilon: float, *vectors: Tensor) -> Tensor:
    scale, offset, mean, variance = (ix.insert_axes(v, _all_but(x, axis)) for v in vectors)
    wide = layers.batch_normalization(ew.cast(x, scale.dtype), mean, variance, offset, scale, epsilon)
    return ew.cast(wide, x.dtype)


def _laid_out(call: Any) -> int:
    return len(call.data_format)


@op(x=_laid_out, scale=1, offset=1, mean=1, variance=1)
def _batch_norm(
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-4,
    exponential_avg_factor: float = 1.0,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> list[Tensor]:
    axis, rate = _channel_axis(x, data_format), exponential_avg_factor
    used = _moments(x, axis) if is_training else [ew.stop_gradient(mean), ew.stop_gradient(variance)]
    saved = running = [ew.stop_gradient(moment) for moment in used]
    if is_training:
        count = product([n for i, n in enumerate(dims(x)) if i != axis])
        whole, spare = (ew.cast(convert(n), scale.dtype) for n in (count, larger(count - 1, 1)))
        running = [saved[0], saved[1] * (whole / spare)]
        if rate != 1:
            running = [(1 - rate) * old + rate * new for old, new in zip((mean, variance), running)]
    return [_normalised(x, axis, epsilon, scale, offset, *used), *running, *saved, ix.zero(scale.dtype)]


@op(g=_laid_out, x=_laid_out, scale=1, mean=1, variance=1, unused=FLAT)
def _batch_norm_grad(
    g: Tensor,
    x: Tensor,
    scale: Tensor,
    mean: Tensor,
    variance: Tensor,
    unused: Tensor,
    *,
    epsilon: float = 1e-4,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> list[Tensor]:
    axis = _channel_axis(x, data_format)

    def forward(x: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
        used = _moments(x, axis) if is_training else [mean, variance]
        return _normalised(x, axis, epsilon, scale, offset, *used)

    return [*gradients(forward, [x, scale, ix.full_like(scale)], g), *[ix.zeros([0], scale.dtype)] * 2]


def _lrn(
    x: Tensor, *, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5
) -> Tensor:
    if depth_radius > _WIDEST_RADIUS:
        raise ValueError(f"a radius of {depth_radius} is too large")
    return layers.local_response_normalization(x, depth_radius, bias, alpha, beta)


def _lrn_grad(
    g: Tensor,
    x: Tensor,
    y: Tensor,
    *,
    depth_radius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
) -> Tensor:
    return gradient(lambda x: _lrn(x, depth_radius=depth_radius, bias=bias, alpha=alpha, beta=beta), x, g)


OPS: dict[str, Converter] = {
    "Relu": unary(activations.relu),
    "Relu6": unary(activations.relu6),
    "LeakyRelu": lambda x, *, alpha=0.2: activations.leaky_relu(x, alpha),
    "Elu": unary(activations.elu),
    "Selu": unary(activations.selu),
    "Softsign": unary(activations.softsign),
    "Softmax": unary(activations.softmax),
    "LogSoftmax": unary(activations.log_softmax),
    "ReluGrad": lambda g, x: ew.select(x > 0, g, 0),
    "Relu6Grad": lambda g, x: ew.select((x > 0) & (x < 6), g, 0),
    "LeakyReluGrad": lambda g, x, *, alpha=0.2: ew.select(x > 0, g, g * alpha),
    "EluGrad": lambda g, y: ew.select(y < 0, g * (y + 1), g),
    "SeluGrad": lambda g, y: ew.select(y < 0, g * (y + SELU_SCALE * SELU_ALPHA), g * SELU_SCALE),
    "SoftplusGrad": lambda g, x: g * ew.sigmoid(x),
    "SoftsignGrad": lambda g, x: g / (1 + abs(x)) ** 2,
    "BiasAdd": lambda x, bias, *, data_format="NHWC": layers.bias_add(x, bias, data_format),
    "BiasAddGrad": _bias_add_grad,
    "L2Loss": unary(l2_loss),
    "SoftmaxCrossEntropyWithLogits": _cross_entropy,
    "SparseSoftmaxCrossEntropyWithLogits": _sparse_cross_entropy,
    **_convolutions("Conv2D Conv2DBackpropInput Conv2DBackpropFilter", convolution.conv2d, "NHWC"),
    **_convolutions("Conv3D Conv3DBackpropInputV2 Conv3DBackpropFilterV2", convolution.conv3d, "NDHWC"),
    **_convolutions(
        "DepthwiseConv2dNative DepthwiseConv2dNativeBackpropInput DepthwiseConv2dNativeBackpropFilter",
        _depthwise,
        "NHWC",
    ),
    **_pools("MaxPool MaxPoolGrad MaxPoolGradGrad", pooling.max_pool2d, "NHWC", *_MAX_POOL),
    **_pools("MaxPool3D MaxPool3DGrad MaxPool3DGradGrad", pooling.max_pool3d, "NDHWC", *_MAX_POOL),
    **_pools("AvgPool AvgPoolGrad", pooling.avg_pool2d, "NHWC", *_AVG_POOL),
    **_pools("AvgPool3D AvgPool3DGrad", pooling.avg_pool3d, "NDHWC", *_AVG_POOL),
    **dict(zip(("MaxPoolV2", "MaxPoolGradV2", "MaxPoolGradGradV2"), map(_pool_by_inputs, _MAX_POOL))),
    "MaxPoolWithArgmax": _max_pool_with_argmax,
    "MaxPoolGradWithArgmax": _max_pool_grad_with_argmax,
    **dict.fromkeys(["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"], _batch_norm),
    "FusedBatchNormGradV3": _batch_norm_grad,
    "LRN": _lrn,
    "LRNGrad": _lrn_grad,
    "SpaceToDepth": lambda x, *, block_size, data_format="NHWC": layers.space_to_depth(
        x, block_size, data_format=data_format
    ),
    "DepthToSpace": lambda x, *, block_size, data_format="NHWC": layers.depth_to_space(
        x, block_size, data_format=data_format
    ),
}
