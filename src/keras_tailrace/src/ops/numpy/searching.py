"""Ops that order, find and count elements."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import tailrace as tf
from keras_tailrace.src.composites import is_composite, on_values
from keras_tailrace.src.tensors import (
    as_axes,
    as_indices,
    cast,
    convert_to_tensor,
    counting,
    floating,
    moved,
    of_tensor,
    promote,
    rank,
    shape,
    tensor,
)
from tailrace import Tensor
from tailrace.experimental import numpy as tnp


def _place_of(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(x: Any, axis: int | None = None, keepdims: bool = False) -> Tensor:
        x = counting(x)
        if axis is None:
            return tf.reshape(function(tf.reshape(x, [-1]), 0, tf.int32), [1] * rank(x) if keepdims else [])
        found = function(x, axis, tf.int32)
        return tf.expand_dims(found, axis) if keepdims else found

    return run


argmax, argmin = _place_of(tf.argmax), _place_of(tf.argmin)


sort = of_tensor(tnp.sort)


def argsort(x: Any, axis: int | None = -1) -> Tensor:
    return cast(tnp.argsort(tensor(x), axis), tf.int32)


def searchsorted(sorted_sequence: Any, values: Any, side: str = "left") -> Tensor:
    edges, values = map(counting, promote(sorted_sequence, values))
    if rank(edges) != 1:
        raise ValueError(f"`searchsorted` only supports 1-D sorted sequences, not shape {edges.shape}.")
    return tf.reshape(tf.searchsorted(edges, tf.reshape(values, [-1]), side), shape(values))


def digitize(x: Any, bins: Any) -> Any:
    if is_composite(x):
        return on_values(lambda values: digitize(values, bins), x)
    x, bins = promote(x, bins)
    if bins.shape[0] in (0, 1):
        return searchsorted(bins, x, "right")
    falling = shape(bins)[0] - searchsorted(bins[::-1], x, "right")
    return tf.where(bins[0] <= bins[-1], searchsorted(bins, x, "right"), falling)


def isin(x1: Any, x2: Any, assume_unique: bool = False, invert: bool = False) -> Tensor:
    x1, x2 = promote(x1, x2)
    found = tf.reduce_any(tf.equal(x1[..., None], tf.reshape(x2, [-1])), -1)
    return ~found if invert else found


def bincount(x: Any, weights: Any = None, minlength: Any = 0, sparse: bool = False) -> Any:
    if sparse or is_composite(x):
        x = cast(x, tf.int32)
        amounts = on_values(tf.ones_like, x) if weights is None else convert_to_tensor(weights)
        counts = tf.sparse.bincount(x, amounts, axis=-1, minlength=minlength or None)
        return counts if sparse else tensor(counts)
    x = tensor(x)
    amounts = tf.ones_like(x, tf.int32) if weights is None else promote(tensor(weights), x)[0]
    if amounts.dtype.size < 4:
        # A narrow total would stop growing.
        wide = cast(amounts, tf.float32 if amounts.dtype.is_floating else tf.int32)
        return cast(bincount(cast(x, tf.int32), wide, minlength), amounts.dtype)
    x = cast(x, tf.int32)
    count = tf.maximum(tf.reduce_max(x) + 1, cast(minlength or 0, tf.int32))
    if rank(x) < 2:
        return tf.math.unsorted_segment_sum(amounts, x, count)
    rows = shape(x)[0]
    totals = tf.math.unsorted_segment_sum(amounts, x + tf.range(rows)[:, None] * count, rows * count)
    return tf.reshape(totals, [rows, count])


def quantile(x: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: bool = False) -> Tensor:
    x = floating(x)
    axes, sizes = as_axes(axis, rank(x)), shape(x)
    others = [n for i, n in enumerate(sizes) if i not in axes]
    count = math.prod(sizes[i] for i in axes)
    rows = tf.reshape(moved(x, axes, range(len(axes))), [count, *others])
    ordered = tf.sort(rows, 0)
    place = cast(q, tf.float64) * cast(count - 1, tf.float64)
    below, above = tf.floor(place), tf.math.ceil(place)
    shares = {
        "linear": place - below,
        "lower": 0 * place,
        "higher": above - below,
        "midpoint": (above - below) / 2,
        "nearest": tf.round(place) - below,
    }
    if method not in shares:
        raise ValueError(f"`method` must be one of {list(shares)}. Received: method={method}")
    share = cast(shares[method], x.dtype)[(..., *[None] * len(others))]
    low, high = (tf.gather(ordered, cast(i, tf.int32)) for i in (below, above))
    y = tf.where((share == 0) | (low == high), low, tf.where(share == 1, high, low + (high - low) * share))
    y = tf.where(tf.reduce_any(tf.math.is_nan(rows), 0), math.nan, y)
    kept = [1 if i in axes else n for i, n in enumerate(sizes)]
    return tf.reshape(y, [*shape(place), *kept]) if keepdims else y


def percentile(x: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: bool = False) -> Tensor:
    return quantile(x, cast(q, tf.float64) / 100, axis, method, keepdims)


def median(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return quantile(x, 0.5, axis, keepdims=keepdims)


def unravel_index(indices: Any, shape: Any) -> tuple[Tensor, ...]:
    if any(n is None for n in shape):
        raise ValueError(f"`shape` argument cannot contain `None`. Received: shape={shape}")
    rest, places = tensor(indices), []
    for size in reversed(list(shape)):
        rest, place = rest // cast(size, rest.dtype), rest % cast(size, rest.dtype)
        places.append(place)
    return tuple(reversed(places))


def unique(
    x: Any,
    sorted: bool = True,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    size: int | None = None,
    fill_value: Any = None,
) -> Any:
    x = tensor(x)
    items = tf.reshape(x, [-1]) if axis is None else moved(x, [axis], [0])

    def group(array: Any) -> list[Any]:
        # NumPy cannot order bfloat16. No NaN equals another.
        array = array.astype(np.float32) if x.dtype is tf.bfloat16 else array
        found = np.unique(array, True, True, True, axis=0 if array.ndim > 1 else None, equal_nan=False)
        first, inverse, counts = (part.ravel() for part in found[1:])
        order = np.arange(len(first)) if sorted else np.argsort(first)
        return [part.astype("int32") for part in (first[order], np.argsort(order)[inverse], counts[order])]

    grouped = tf.numpy_function(group, [items], [tf.int32] * 3, stateful=False)
    first, inverse, counts = (tf.ensure_shape(part, [None]) for part in grouped)
    values = tf.gather(items, as_indices(first))
    if size is not None:

        def fitted(part: Tensor, fill: Any) -> Tensor:
            filler = tf.broadcast_to(cast(fill, part.dtype), [size, *shape(part)[1:]])
            return tf.ensure_shape(tf.concat([part, filler], 0)[:size], filler.shape)

        values = fitted(values, 0 if fill_value is None else fill_value)
        first, counts = fitted(first, 1), fitted(counts, 0)
    if axis is None:
        inverse = tf.reshape(inverse, shape(x))
    else:
        values = moved(values, [0], [axis])
    extras = list(itertools.compress((first, inverse, counts), (return_index, return_inverse, return_counts)))
    return (values, *extras) if extras else values
