"""Ops that rearrange elements."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from keras.src.backend.common.backend_utils import vectorize_impl

import tailrace as tf
from keras_tailrace.src import tensors
from keras_tailrace.src.ops.core import vectorized_map
from keras_tailrace.src.tensors import (
    along,
    as_axes,
    as_axis,
    as_indices,
    as_shape,
    cast,
    moved,
    promote,
    rank,
    tensor,
)
from tailrace import Tensor
from tailrace._src.primitives import sizes
from tailrace._src.primitives.array import gather, indexing


def ndim(x: Any) -> int:
    return rank(tensor(x))


def size(x: Any) -> Tensor:
    return tf.size(tensor(x), tf.int64)


def reshape(x: Any, newshape: Any) -> Tensor:
    return tf.reshape(tensor(x), as_shape(newshape))


def ravel(x: Any) -> Tensor:
    return reshape(x, -1)


def view(x: Any, dtype: Any = None) -> Tensor:
    x = tensor(x)
    target = x.dtype if dtype is None else tensors.as_dtype(dtype)
    if target.size == x.dtype.size:
        return tf.bitcast(x, target)
    *leading, last = tensors.shape(x)
    if target.size > x.dtype.size:
        x = reshape(x, [*leading, -1, target.size // x.dtype.size])
    return reshape(tf.bitcast(x, target), [*leading, last * x.dtype.size // target.size])


def expand_dims(x: Any, axis: Any) -> Tensor:
    x = tensor(x)
    return indexing.insert_axes(x, sorted(as_axes(axis, rank(x) + np.size(axis))))


def squeeze(x: Any, axis: Any = None) -> Tensor:
    x = tensor(x)
    if axis is None:
        return tf.squeeze(x)
    axes = as_axes(axis, rank(x))
    for i in axes:
        if x.shape[i] not in (1, None):
            raise ValueError(
                f"Cannot squeeze axis={i}, because the dimension is not 1: the shape is {x.shape}."
            )
    return tf.squeeze(x, axes) if axes else x


def broadcast_to(x: Any, shape: Any) -> Tensor:
    return tf.broadcast_to(tensor(x), as_shape(shape))


def transpose(x: Any, axes: Any = None) -> Tensor:
    x = tensor(x)
    return tf.transpose(x, None if axes is None else as_axes(axes, rank(x)))


def moveaxis(x: Any, source: Any, destination: Any) -> Tensor:
    return moved(tensor(x), source, destination)


def swapaxes(x: Any, axis1: int, axis2: int) -> Tensor:
    x = tensor(x)
    first, second = as_axes([axis1, axis2], rank(x))
    return transpose(x, [{first: second, second: first}.get(i, i) for i in range(rank(x))])


def flip(x: Any, axis: Any = None) -> Tensor:
    x = tensor(x)
    return tf.reverse(x, as_axes(axis, rank(x)))


def rot90(array: Any, k: int = 1, axes: Any = (0, 1)) -> Tensor:
    x = tensor(array)
    if rank(x) < 2:
        raise ValueError(f"Input array must have at least 2 dimensions. Received: array.ndim={rank(x)}")
    if len(axes) != 2 or len(set(as_axes(axes, rank(x)))) != 2:
        raise ValueError(f"Invalid axes: {axes}. Axes must be a tuple of two different dimensions.")

    def turned(count: int) -> Tensor:
        return swapaxes(flip(turned(count - 1), axes[1]), *axes) if count else x

    if isinstance(k, Tensor):
        return tf.switch_case(cast(k, tf.int32) % 4, [lambda n=n: turned(n) for n in range(4)])
    return turned(k % 4)


def roll(x: Any, shift: Any, axis: Any = None) -> Tensor:
    x = tensor(x)
    if axis is None:
        return reshape(tf.roll(ravel(x), tf.reduce_sum(shift), 0), tensors.shape(x))
    shifts, axes = as_shape(shift), as_axes(axis, rank(x))
    count = max(len(shifts), len(axes))
    return tf.roll(x, shifts * (count // len(shifts)), axes * (count // len(axes)))


def concatenate(xs: Any, axis: int | None = 0) -> Tensor:
    return concatenate([ravel(x) for x in xs]) if axis is None else tf.concat(promote(*xs), axis)


def append(x1: Any, x2: Any, axis: int | None = None) -> Tensor:
    return concatenate([x1, x2], axis)


def stack(x: Any, axis: int = 0) -> Tensor:
    return tf.stack(promote(*x), axis)


def _with_rank(x: Any, least: int) -> Tensor:
    x = tensor(x)
    return indexing.insert_axes(x, range(least - rank(x))) if rank(x) < least else x


def hstack(xs: Any) -> Tensor:
    parts = [_with_rank(x, 1) for x in xs]
    return concatenate(parts, 0 if rank(parts[0]) == 1 else 1)


def vstack(xs: Any) -> Tensor:
    return concatenate([_with_rank(x, 2) for x in xs])


def column_stack(xs: Any) -> Tensor:
    return concatenate([reshape(x, [-1, 1]) if ndim(x) < 2 else x for x in xs], 1)


def split(x: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    x = tensor(x)
    if isinstance(indices_or_sections, (int, np.integer)):
        return tf.split(x, int(indices_or_sections), axis)
    cuts = [None, *as_shape(indices_or_sections), None]
    return [along(x, axis, slice(start, stop)) for start, stop in itertools.pairwise(cuts)]


def tile(x: Any, repeats: Any) -> Tensor:
    counts = as_shape(repeats)
    x = _with_rank(x, len(counts))
    return tf.tile(x, [1] * (rank(x) - len(counts)) + counts)


def repeat(x: Any, repeats: Any, axis: int | None = None) -> Tensor:
    return tf.repeat(tensor(x), repeats, axis)


def pad(x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = None) -> Tensor:
    x = tensor(x)
    if mode != "constant" and constant_values is not None:
        raise ValueError(
            f"Argument `constant_values` can only be provided when `mode == 'constant'`, not {mode!r}."
        )
    if isinstance(pad_width, (list, tuple)) and all(isinstance(pair, (list, tuple)) for pair in pad_width):
        # One number serves both ends, and one pair all axes.
        pairs = [as_shape(pair) * 2 if len(pair) == 1 else as_shape(pair) for pair in pad_width]
        pairs = pairs * rank(x) if len(pairs) == 1 else pairs
    else:
        pairs = [as_shape(pair) for pair in broadcast_to(pad_width, [rank(x), 2])]
    if mode == "constant":
        fill = cast(0 if constant_values is None else constant_values, x.dtype)
        return tf.pad(x, pairs, constant_values=fill)
    for axis, (low, high) in enumerate(pairs):
        if not (sizes.is_known(low, 0) and sizes.is_known(high, 0)):
            count = tensors.shape(x)[axis]
            x = tf.gather(x, folded(tf.range(-low, count + high), count, mode), axis=axis)
    return x


def folded(places: Tensor, count: Any, mode: str) -> Tensor:
    """Bring places outside an axis back into it, in one of `np.pad`'s ways."""
    if mode == "edge":
        return tf.clip_by_value(places, 0, count - 1)
    if mode == "wrap":
        return places % count
    if mode not in ("reflect", "symmetric"):
        raise ValueError(f"Unknown padding mode {mode!r}.")
    repeated = int(mode == "symmetric")
    period = tf.maximum(2 * (count - 1 + repeated), 1)
    return tf.minimum(places % period, period - repeated - places % period)


def _from_either_end(indices: Any, x: Tensor, axis: int) -> Tensor:
    indices = as_indices(indices)
    return tf.where(indices < 0, indices + cast(tensors.shape(x)[axis], indices.dtype), indices)


def take(x: Any, indices: Any, axis: int | None = None) -> Tensor:
    x, axis = (ravel(x), 0) if axis is None else (tensor(x), axis)
    return tf.gather(x, _from_either_end(indices, x, axis), axis=axis)


def take_along_axis(x: Any, indices: Any, axis: int | None = None) -> Tensor:
    x, indices, axis = (ravel(x), ravel(indices), 0) if axis is None else (tensor(x), tensor(indices), axis)
    if rank(x) != rank(indices):
        raise ValueError(
            f"`x` and `indices` must have the same rank, not shapes {x.shape} and {indices.shape}."
        )
    axis = as_axis(axis, rank(x))
    indices = _from_either_end(indices, x, axis)
    shapes = [[1 if i == axis else n for i, n in enumerate(sizes.dims(y))] for y in (x, indices)]
    common = sizes.broadcast_sizes(*shapes)
    x, indices = (
        indexing.broadcast(y, [*common[:axis], sizes.dim(y, axis), *common[axis + 1 :]]) for y in (x, indices)
    )
    return gather.take_along(x, indices, axis)


def diagonal(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    x = moved(tensor(x), [axis1, axis2], [-2, -1])
    return tf.linalg.diag_part(x[..., max(-offset, 0) :, max(offset, 0) :])


def diag(x: Any, k: int = 0) -> Tensor:
    x = tensor(x)
    if rank(x) not in (1, 2):
        raise ValueError(f"`x` must be 1d or 2d. Received: x.shape={x.shape}")
    if rank(x) == 2:
        return diagonal(x, k)
    up, down = max(k, 0), max(-k, 0)
    return pad(tf.linalg.diag(x), [(down, up), (up, down)])


def vectorize(pyfunc: Any, *, excluded: Any = None, signature: Any = None) -> Any:
    def mapped(function: Any, in_axes: Any) -> Any:
        def run(*args: Any) -> Any:
            chosen = [i for i, axis in enumerate(in_axes) if axis is not None]

            def one(rows: Any) -> Any:
                given = dict(zip(chosen, rows))
                return function(*(given.get(i, x) for i, x in enumerate(args)))

            return vectorized_map(one, [args[i] for i in chosen])

        return run

    return vectorize_impl(pyfunc, mapped, excluded=excluded, signature=signature)
