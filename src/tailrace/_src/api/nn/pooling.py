"""Maximum and average pooling."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tailrace._src.api.array.shaping import index_dtype
from tailrace._src.api.nn.windows import AxisLayout, unimplemented
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.nn import pooling, windows
from tailrace._src.primitives.nn.windows import Ints
from tailrace._src.primitives.sizes import dims, product


def _maximum(
    layout: AxisLayout, x: Tensor, padding: Any, window: Ints, strides: Ints, dilations: Ints
) -> Tensor:
    how = {"window": window, "strides": strides, "dilations": dilations}
    return layout.slide(pooling.max_pool, x, padding=padding, combine="maximum", **how)


def _average(
    layout: AxisLayout, x: Tensor, padding: Any, window: Ints, strides: Ints, dilations: Ints
) -> Tensor:
    ew.operands(layout.name, ew.FLOATS, x)
    if padding == "SAME":
        return pooling.avg_pool(x, window, strides, dilations, same=True)

    def means(values: Tensor) -> Tensor:
        padded = layout.padded(values, padding, window, strides, dilations)
        return pooling.avg_pool(padded, window, strides, dilations)

    if padding == "VALID":
        return means(x)
    # Padding does not count towards an average.
    wide = ew.widened(x)
    return ew.cast(means(wide) / means(ix.broadcast(convert(1, wide.dtype), [1, *dims(x)[1:-1], 1])), x.dtype)


def _pooled_rank(call: Any) -> Any:
    return None if call.rank is None else call.rank + 2


@op(input=_pooled_rank)
def _pool(
    name: str,
    combine: Callable[..., Tensor],
    rank: int | None,
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None,
    dilations: Any = None,
) -> Tensor:
    x = convert(input)
    layout = AxisLayout.of(name, rank_of(x) - 2 if rank is None else rank, data_format)
    if rank_of(x) != layout.rank + 2:
        raise rejection(
            ShapeError(f"the input must have rank {layout.rank + 2}, but has shape {x.shape}"), name
        )
    x = layout.channels_last(x)
    window, steps = layout.per_axis(ksize, "ksize"), layout.per_axis(strides, "strides")
    gaps = layout.spatial(dilations, "dilations")
    if window[0] != 1 or steps[0] != 1:
        raise unimplemented(f"{name}: pooling over the batch dimension is not supported.")
    if window[-1] == steps[-1] == 1:
        return layout.restore(combine(layout, x, padding, window[1:-1], steps[1:-1], gaps))
    if not isinstance(padding, str):
        raise unimplemented(f"{name}: pooling over the channels does not support explicit padding.")
    # The channels become one more spatial axis.
    y = combine(layout, ix.insert_axes(x, [rank_of(x)]), padding, window[1:], steps[1:], (*gaps, 1))
    return layout.restore(ix.reshape(y, dims(y)[:-1]))


def max_pool(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Take the maximum of each window, in as many dimensions as the input has."""
    return _pool("max_pool", _maximum, None, input, ksize, strides, padding, data_format)


def max_pool1d(
    input: Any, ksize: Any, strides: Any, padding: Any, data_format: str = "NWC", name: str | None = None
) -> Tensor:
    """Take the maximum of each window of sequences."""
    return _pool("max_pool1d", _maximum, 1, input, ksize, strides, padding, data_format)


def max_pool2d(
    input: Any, ksize: Any, strides: Any, padding: Any, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    """Take the maximum of each window of images. The first of equal values gets the gradient."""
    return _pool("max_pool2d", _maximum, 2, input, ksize, strides, padding, data_format)


def max_pool3d(
    input: Any, ksize: Any, strides: Any, padding: Any, data_format: str = "NDHWC", name: str | None = None
) -> Tensor:
    """Take the maximum of each window of volumes."""
    return _pool("max_pool3d", _maximum, 3, input, ksize, strides, padding, data_format)


class MaxPoolWithArgmax(NamedTuple):
    """The maximum of each window, and its place in the flattened image."""

    output: Tensor
    argmax: Tensor


@op(input=4)
def max_pool_with_argmax(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    output_dtype: Any = dtypes.int64,
    include_batch_in_index: bool = False,
    name: str | None = None,
) -> MaxPoolWithArgmax:
    """Like `max_pool2d`, but also say where each maximum is, in its image or in the whole batch."""
    if data_format != "NHWC":
        raise ValueError(f"max_pool_with_argmax: `data_format` must be 'NHWC', not {data_format!r}.")
    layout, x = AxisLayout.of("max_pool_with_argmax", 2, data_format), convert(input)
    pooled = max_pool2d(x, ksize, strides, padding)
    window, steps = layout.spatial(ksize, "ksize"), layout.spatial(strides, "strides")

    def seen(values: Tensor, margin: Any) -> Tensor:
        padded = layout.padded(values, padding, window, steps, (1, 1), convert(margin, values.dtype))
        return windows.windows(padded, window, 1, steps, (1, 1))

    shape = dims(x) if include_batch_in_index else (1, *dims(x)[1:])
    places = seen(ix.reshape(ix.iota(product(shape)), shape), dtypes.int64.max)
    # NaN is the maximum of its window.
    values, peaks = seen(ew.stop_gradient(x), 0), ix.insert_axes(pooled, [3, 4])
    first = reduce(
        ew.select((values == peaks) | (values != values), places, dtypes.int64.max), [3, 4], "minimum"
    )
    return MaxPoolWithArgmax(pooled, ew.cast(first, index_dtype(output_dtype, layout.name)))


def avg_pool(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Take the mean of each window, padding left out, in as many dimensions as the input has."""
    return _pool("avg_pool", _average, None, input, ksize, strides, padding, data_format)


def avg_pool1d(
    input: Any, ksize: Any, strides: Any, padding: str, data_format: str = "NWC", name: str | None = None
) -> Tensor:
    """Take the mean of each window of sequences, padding left out."""
    return _pool("avg_pool1d", _average, 1, input, ksize, strides, padding, data_format)


def avg_pool2d(
    input: Any, ksize: Any, strides: Any, padding: str, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    """Take the mean of each window of images, padding left out."""
    return _pool("avg_pool2d", _average, 2, input, ksize, strides, padding, data_format)


def avg_pool3d(
    input: Any, ksize: Any, strides: Any, padding: str, data_format: str = "NDHWC", name: str | None = None
) -> Tensor:
    """Take the mean of each window of volumes, padding left out."""
    return _pool("avg_pool3d", _average, 3, input, ksize, strides, padding, data_format)


def pool(
    input: Any,
    window_shape: Any,
    pooling_type: str,
    strides: Any = None,
    padding: str = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Take the "MAX" or "AVG" of each window. The windows may be dilated."""
    if pooling_type not in ("MAX", "AVG"):
        raise ValueError(f'`pooling_type` must be "MAX" or "AVG", not {pooling_type!r}.')
    combine = _maximum if pooling_type == "MAX" else _average
    return _pool(
        "pool", combine, len(window_shape), input, window_shape, strides, padding, data_format, dilations
    )


EXPORTS = {
    "max_pool_with_argmax": "nn.max_pool_with_argmax",
    "max_pool": "nn.max_pool",
    "max_pool1d": "nn.max_pool1d",
    "max_pool2d": "nn.max_pool2d",
    "max_pool3d": "nn.max_pool3d",
    "avg_pool": "nn.avg_pool",
    "avg_pool1d": "nn.avg_pool1d",
    "avg_pool2d": "nn.avg_pool2d",
    "avg_pool3d": "nn.avg_pool3d",
    "pool": "nn.pool",
}
