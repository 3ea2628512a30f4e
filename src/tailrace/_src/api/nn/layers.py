"""The other parts of networks: biases, normalisation, dropout, embeddings and moving space into depth."""

from __future__ import annotations

import itertools
import numbers
import re
from collections.abc import Sequence
from typing import Any

from tailrace._src.api.array.gathering import gather
from tailrace._src.api.math.reductions import reduce_mean, reduce_sum, safe_sqrt
from tailrace._src.api.nn.windows import AxisLayout
from tailrace._src.api.random.seeds import stateful_key, stateless_key
from tailrace._src.autodiff.fused import fused
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.core.types import compatible
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import nonzero, scatter
from tailrace._src.primitives.control.rank_rules import kept_rank, rank_like
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert, convert_all, is_tensor_like
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math import random
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.nn.windows import windows
from tailrace._src.primitives.sizes import as_axes, as_sizes, dim, dims, expect, product


@op(bias=1)
def bias_add(value: Any, bias: Any, data_format: str | None = None, name: str | None = None) -> Tensor:
    """Add a vector along the channels: the last axis, or axis 1 if `data_format` starts with "NC"."""
    if data_format is not None and not re.fullmatch("NC.*|N.*C", data_format):
        raise ValueError(f"`data_format` must be of the form `N...C` or `NC...`, not {data_format!r}.")
    x, b = convert_all((value, bias))
    if rank_of(x) < 2 or rank_of(b) != 1:
        problem = f"needs a value of rank 2 or more and a vector, but the shapes are {x.shape} and {b.shape}"
        raise rejection(ShapeError(problem), "bias_add")
    axis = 1 if data_format and data_format.startswith("NC") else rank_of(x) - 1
    count, channels = dim(b, 0), dim(x, axis)
    b = expect(b, count == channels, "bias_add", "there are {} biases for {} channels", count, channels)
    return x + ix.insert_axes(b, range(1, rank_of(x) - axis))


def _finish(
    statistics: Sequence[Tensor], like: Tensor, axes: Sequence[int], keepdims: bool
) -> tuple[Tensor, ...]:
    """Give statistics that have kept their axes the dtype of the data, and drop the axes if wanted."""
    kept = [n for i, n in enumerate(dims(statistics[0])) if i not in axes]
    return tuple(ew.cast(y if keepdims else ix.reshape(y, kept), like.dtype) for y in statistics)


@op(result=kept_rank("x"))
def moments(
    x: Any, axes: Any, shift: Any = None, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, ...]:
    """Return the mean and the variance along some axes. `shift` has no effect, as in TensorFlow."""
    x = convert(x)
    wide, axes = ew.widened(x), as_axes(axes, rank_of(x), "moments")
    mean = reduce_mean(wide, axes, keepdims=True)
    # The deviations sum to zero, so the mean adds nothing to the variance's gradient.
    deviation = wide - ew.stop_gradient(mean)
    return _finish([mean, reduce_mean(deviation * deviation, axes, keepdims=True)], x, axes, keepdims)


@op
def weighted_moments(
    x: Any, axes: Any, frequency_weights: Any, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, ...]:
    """Return the mean and the variance of elements that each count as often as their weight says."""
    x = convert(x)
    wide, axes = ew.widened(x), as_axes(axes, rank_of(x), "weighted_moments")
    weights = ew.cast(convert(frequency_weights), wide.dtype) + ix.full_like(wide)
    total = reduce_sum(weights, axes, keepdims=True)

    def average(values: Tensor) -> Tensor:
        sums = reduce_sum(weights * values, axes, keepdims=True)
        return ew.select(total == 0, 0, sums / ew.select(total == 0, 1, total))

    mean = average(wide)
    deviation = wide - mean
    return _finish([mean, average(deviation * deviation)], x, axes, keepdims)


def batch_normalization(
    x: Any, mean: Any, variance: Any, offset: Any, scale: Any, variance_epsilon: Any, name: str | None = None
) -> Tensor:
    """Return `(x - mean) / sqrt(variance + variance_epsilon) * scale + offset`. The last two may be None."""
    x = convert(x)
    factor = 1 / ew.sqrt(convert(variance, None, x.dtype) + variance_epsilon)
    factor = factor if scale is None else factor * scale
    shift = -(factor * mean) if offset is None else ew.subtract(offset, factor * mean)
    return ew.add(x * ew.cast(factor, x.dtype), ew.cast(shift, x.dtype))


@fused
@op(input=4)
def local_response_normalization(
    input: Any,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
    name: str | None = None,
) -> Tensor:
    """Divide by `(bias + alpha * s) ** beta`, where `s` sums the squares of the channels nearby."""
    (x,) = ew.operands("lrn", ew.FLOATS, input)
    if rank_of(x) != 4:
        raise rejection(ShapeError(f"the input must have rank 4, but has shape {x.shape}"), "lrn")
    wide, margin = ew.widened(x), [0, 0, 0, depth_radius]
    nearby = windows(ix.pad(wide * wide, margin, margin), [2 * depth_radius + 1], 3, (1,), (1,))
    return ew.cast(wide * (bias + alpha * reduce(nearby, [4])) ** -beta, x.dtype)


@op(rate=0, noise_shape=1)
def _dropout(key: Tensor, x: Tensor, rate: Any, noise_shape: Any) -> Tensor:
    if not x.dtype.is_floating:
        raise ValueError(f"`x` must be floating-point, since it is scaled, but has dtype {x.dtype.name}.")
    if is_tensor_like(rate):
        rate = convert(rate, x.dtype)
        if not compatible(rate._type.shape, ()):
            raise ValueError(f"`rate` must be a scalar, but has shape {rate.shape}.")
        scaled, rate = x / ew.select(rate == 1, 1, 1 - rate), ew.widened(rate)
    elif not isinstance(rate, numbers.Real) or not 0 <= float(rate) < 1:
        raise ValueError(f"`rate` must be a scalar tensor or a float in the range [0, 1), not {rate!r}.")
    elif rate == 0:
        return x
    else:
        scaled = x * (1 / (1 - float(rate)))
    if isinstance(noise_shape, (list, tuple, TensorShape)) and len(noise_shape) == rank_of(x):
        noise_shape = [whole if n is None else n for n, whole in zip(noise_shape, dims(x))]
    shape = dims(x) if noise_shape is None else as_sizes(noise_shape)
    noise = random.uniform(key, shape, x.dtype if x.dtype is dtypes.float64 else dtypes.float32)
    return ew.select(noise >= rate, scaled, 0)


def dropout(
    x: Any, rate: Any, noise_shape: Any = None, seed: int | None = None, name: str | None = None
) -> Tensor:
    """Zero each element with chance `rate`, and scale the others to keep the expected value.

    Elements share their fate along the axes where `noise_shape` has a 1.
    """
    return _dropout(stateful_key(seed), convert(x), rate, noise_shape)


def stateless_dropout(
    x: Any, rate: Any, seed: Any, rng_alg: Any = None, noise_shape: Any = None, name: str | None = None
) -> Tensor:
    """Like `dropout`, but a function of `seed`, a pair of integers."""
    return _dropout(stateless_key(seed, rng_alg), convert(x), rate, noise_shape)


@op(shards=rank_like("shards"))
def _lookup_in_shards(shards: list[Tensor], ids: Tensor) -> Tensor:
    flat, row = ew.cast(ix.reshape(ids, [product(dims(ids))]), dtypes.int64), dims(shards[0])[1:]
    rows = ix.zeros([dim(flat, 0), *row], shards[0].dtype)
    starts = [0, *itertools.accumulate(dim(shard, 0) for shard in shards[:-1])]
    # An id that is out of range goes to the first or last shard, which rejects it.
    owners = sum((ew.cast(flat >= start, dtypes.int32) for start in starts[1:]), convert(0))
    for number, (shard, start) in enumerate(zip(shards, starts)):
        places = nonzero(owners == number)
        rows = scatter(rows, gather(shard, gather(flat, places) - start), [places])
    return ix.reshape(rows, dims(ids) + row)


@op
def _limit_norms(rows: Tensor, ids: Tensor, max_norm: Any) -> Tensor:
    norms = safe_sqrt(reduce(rows * rows, range(rank_of(ids), rank_of(rows)), keepdims=True))
    return ew.divide(rows * max_norm, ew.maximum(norms, max_norm))


def embedding_lookup(params: Any, ids: Any, max_norm: Any = None, name: str | None = None) -> Tensor:
    """Return the rows of a table that `ids` name, scaled down to `max_norm` if they are longer.

    `params` may be a list of shards, each with the rows that follow those of the one before.
    """
    shards = params if isinstance(params, list) else [params]
    if params is None or not shards:
        raise ValueError("`params` must be a tensor or a list of at least one.")
    (ids,) = ew.operands("embedding_lookup", ew.INTEGERS, ids)
    rows = gather(shards[0], ids) if len(shards) == 1 else _lookup_in_shards(convert_all(shards), ids)
    return rows if max_norm is None else _limit_norms(rows, ids, max_norm)


def _blocks(name: str, input: Any, block_size: int, data_format: str) -> tuple[AxisLayout, Tensor]:
    layout, x = AxisLayout.of(name, 2, data_format), convert(input)
    if rank_of(x) != 4 or block_size < 2:
        problem = f"needs rank 4 and a `block_size` of 2 or more, not shape {x.shape} and {block_size}"
        raise rejection(ShapeError(problem), name)
    return layout, layout.channels_last(x)


@op(input=4)
def space_to_depth(input: Any, block_size: int, data_format: str = "NHWC", name: str | None = None) -> Tensor:
    """Turn each square block of pixels into one pixel with all their channels."""
    layout, x = _blocks("space_to_depth", input, block_size, data_format)
    (batch, height, width, depth), k = dims(x), block_size
    problem = "the height, {}, and the width, {}, must be multiples of the block size, {}"
    x = expect(x, height % k + width % k == 0, layout.name, problem, height, width, k)
    x = ix.move_axis(ix.reshape(x, [batch, height // k, k, width // k, k, depth]), 2, 3)
    return layout.restore(ix.reshape(x, [batch, height // k, width // k, k * k * depth]))


@op(input=4)
def depth_to_space(input: Any, block_size: int, data_format: str = "NHWC", name: str | None = None) -> Tensor:
    """Spread each pixel's channels over a square block of pixels. It undoes `space_to_depth`."""
    layout, x = _blocks("depth_to_space", input, block_size, data_format)
    (batch, height, width, depth), k = dims(x), block_size
    problem = "the depth, {}, must be a multiple of the square of the block size, {}"
    x = expect(x, depth % (k * k) == 0, layout.name, problem, depth, k)
    x = ix.move_axis(ix.reshape(x, [batch, height, width, k, k, depth // (k * k)]), 2, 3)
    return layout.restore(ix.reshape(x, [batch, height * k, width * k, depth // (k * k)]))


EXPORTS = {
    "bias_add": "nn.bias_add",
    "moments": "nn.moments",
    "weighted_moments": "nn.weighted_moments",
    "batch_normalization": "nn.batch_normalization",
    "local_response_normalization": "nn.local_response_normalization nn.lrn",
    "dropout": "nn.dropout",
    "stateless_dropout": "nn.experimental.stateless_dropout",
    "embedding_lookup": "nn.embedding_lookup",
    "space_to_depth": "nn.space_to_depth",
    "depth_to_space": "nn.depth_to_space",
}
