"""Rules for convolution and pooling. What TensorFlow's kernels cannot do is left to the decompositions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor
from tailrace._src.formats.graphdef.write.rules import rule, tf_op, vector
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.nn.windows import Ints, places
from tailrace._src.primitives.sizes import Size, dims, is_known, product

# Where a sequence gains the height that makes it an image, and where its filters do.
_IMAGE, _FILTER = 1, 0
# Each is a tensor or the shape of one, with one of those axes.
Operands: TypeAlias = Sequence[tuple[Tensor | Sequence[Size], int]]


def _slide(
    ops: Sequence[str],
    operands: Operands,
    result: int,
    strides: Ints,
    dilations: Ints,
    window: Ints | None = None,
    same: bool = False,
) -> Tensor | None:
    """Apply `ops[0]` over one or two axes of space, or `ops[1]` over three, if there is one.

    `result` is `_IMAGE` or `_FILTER`.
    """
    tensors, rank = [x for x, _ in operands if isinstance(x, Tensor)], len(strides)
    # TensorFlow's processor kernels have no gradient for a dilated window.
    if not tensors[0].dtype.is_floating or not 1 <= rank <= len(ops) + 1 or set(dilations) != {1}:
        return None
    if any(0 in ix.known_dims(x._type) for x in tensors):
        return None
    if rank == 1:
        taller = [
            (ix.insert_axes(x, [axis]) if isinstance(x, Tensor) else (*x[:axis], 1, *x[axis:]), axis)
            for x, axis in operands
        ]
        y = _slide(ops, taller, result, strides * 2, (1, 1), window and (1, *window), same)
        assert y is not None
        return tf_op("Squeeze", y, squeeze_dims=[result])
    inputs = [x if isinstance(x, Tensor) else vector(x, dtypes.int32) for x, _ in operands]
    attrs: dict[str, Any] = {"strides": [1, *strides, 1], "padding": "SAME" if same else "VALID"}
    if window:
        attrs["ksize"] = [1, *window, 1]
    return tf_op(ops[rank - 2], *inputs, **attrs)


def _for_input(ops: Sequence[str], y: Tensor, w: Tensor, space: Sequence[Size], **how: Any) -> Tensor | None:
    shape = (dims(y)[0], *space, dims(w)[-2])
    return _slide(ops, [(shape, _IMAGE), (w, _FILTER), (y, _IMAGE)], _IMAGE, **how)


@rule("conv")
def _conv(x: Tensor, w: Tensor, **how: Any) -> Tensor | None:
    return _slide(["Conv2D", "Conv3D"], [(x, _IMAGE), (w, _FILTER)], _IMAGE, **how)


@rule("conv_input")
def _conv_input(y: Tensor, w: Tensor, **how: Any) -> Tensor | None:
    return _for_input(["Conv2DBackpropInput", "Conv3DBackpropInputV2"], y, w, **how)


@rule("conv_filter")
def _conv_filter(x: Tensor, y: Tensor, window: Sequence[Size], **how: Any) -> Tensor | None:
    operands: Operands = [(x, _IMAGE), ((*window, dims(x)[-1], dims(y)[-1]), _FILTER), (y, _IMAGE)]
    return _slide(["Conv2DBackpropFilter", "Conv3DBackpropFilterV2"], operands, _FILTER, **how)


def _depthwise(suffix: str, strides: Ints, **how: Any) -> list[str]:
    """The kernels take only one stride for both axes."""
    return [f"DepthwiseConv2dNative{suffix}"] if len(set(strides)) == 1 else []


def _channels_merged(y: Tensor) -> Tensor:
    return ix.reshape(y, (*dims(y)[:-2], product(dims(y)[-2:])))


@rule("depthwise_conv")
def _depthwise_conv(x: Tensor, w: Tensor, **how: Any) -> Tensor | None:
    if (y := _slide(_depthwise("", **how), [(x, _IMAGE), (w, _FILTER)], _IMAGE, **how)) is None:
        return None
    batch, *space, _ = dims(x)
    return tf_op("Reshape", y, vector([batch, *places(space, dims(w)[:-2], **how), *dims(w)[-2:]]))


@rule("depthwise_conv_input")
def _depthwise_conv_input(y: Tensor, w: Tensor, **how: Any) -> Tensor | None:
    return _for_input(_depthwise("BackpropInput", **how), _channels_merged(y), w, **how)


@rule("depthwise_conv_filter")
def _depthwise_conv_filter(x: Tensor, y: Tensor, window: Sequence[Size], **how: Any) -> Tensor | None:
    operands: Operands = [(x, _IMAGE), ((*window, *dims(y)[-2:]), _FILTER), (_channels_merged(y), _IMAGE)]
    w, batch = _slide(_depthwise("BackpropFilter", **how), operands, _FILTER, **how), dims(x)[0]
    # For an empty batch, the kernel leaves its result uninitialised.
    return w if w is None or is_known(batch) else ew.select(batch > 0, w, 0)


def _pools(op: str, suffix: str, x: Tensor) -> list[str]:
    """The kernels for volumes have no float64."""
    return [f"{op}{suffix}"] if x.dtype is dtypes.float64 else [f"{op}{suffix}", f"{op}3D{suffix}"]


@rule("max_pool")
def _max_pool(x: Tensor, **how: Any) -> Tensor | None:
    return _slide(_pools("MaxPool", "", x), [(x, _IMAGE)], _IMAGE, **how)


@rule("max_pool_grad")
def _max_pool_grad(*operands: Tensor, **how: Any) -> Tensor | None:
    # MaxPool3DGrad gives the gradient to every cell that is near the maximum.
    return _slide(["MaxPoolGrad"], [(x, _IMAGE) for x in operands], _IMAGE, **how)


@rule("avg_pool")
def _avg_pool(x: Tensor, **how: Any) -> Tensor | None:
    return _slide(_pools("AvgPool", "", x), [(x, _IMAGE)], _IMAGE, **how)


@rule("avg_pool_grad")
def _avg_pool_grad(y: Tensor, space: Sequence[Size], **how: Any) -> Tensor | None:
    shape = (dims(y)[0], *space, dims(y)[-1])
    return _slide(_pools("AvgPool", "Grad", y), [(shape, _IMAGE), (y, _IMAGE)], _IMAGE, **how)
