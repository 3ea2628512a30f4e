"""Ops that make tensors."""

from __future__ import annotations

import math
from typing import Any

import tailrace as tf
from keras_tailrace.src import tensors
from keras_tailrace.src.tensors import as_dtype, as_shape, cast, floating, moved, promote, rank, tensor
from tailrace import Tensor


def array(x: Any, dtype: Any = None) -> Tensor:
    return tensor(x, dtype)


def copy(x: Any) -> Tensor:
    return tf.identity(tensor(x))


def zeros(shape: Any, dtype: Any = None) -> Tensor:
    return tf.zeros(as_shape(shape), as_dtype(dtype))


def ones(shape: Any, dtype: Any = None) -> Tensor:
    return tf.ones(as_shape(shape), as_dtype(dtype))


empty = zeros


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    return tf.broadcast_to(cast(fill_value, dtype), as_shape(shape))


def full_like(x: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    x = tensor(x)
    return full(tensors.shape(x), fill_value, dtype or x.dtype)


def zeros_like(x: Any, dtype: Any = None) -> Tensor:
    return tf.zeros_like(tensor(x), None if dtype is None else as_dtype(dtype))


def ones_like(x: Any, dtype: Any = None) -> Tensor:
    return tf.ones_like(tensor(x), None if dtype is None else as_dtype(dtype))


def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Tensor:
    bounds = (0, start) if stop is None else (start, stop)
    given = *bounds, 1 if step is None else step
    found = promote(*given)[0].dtype
    dtype = found if dtype is None else as_dtype(dtype)
    wide = tf.float64 if found.is_floating else tf.int64
    start, stop, step = (cast(x, wide) for x in given)
    return cast(tf.range(start, stop, step), dtype)


def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    if isinstance(num, int) and num < 0:
        raise ValueError(f"`num` must be a non-negative integer. Received: num={num}")
    dtype = dtype or promote(start, stop, at_least=float)[0].dtype
    start, stop = cast(start, tf.float64), cast(stop, tf.float64)
    gaps = cast(num, tf.float64) - int(endpoint)
    step = (stop - start) / tf.maximum(gaps, 1)
    counts = arange(num, dtype=tf.float64)
    is_last = (counts == gaps) & (gaps > 0)
    values = tf.where(is_last, stop[..., None], start[..., None] + step[..., None] * counts)
    values = tf.floor(values) if as_dtype(dtype).is_integer else values
    values = cast(moved(values, [-1], [axis]), dtype)
    return (values, cast(tf.where(gaps > 0, step, math.nan), dtype)) if retstep else values


def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    powers = linspace(start, stop, num, endpoint, dtype=tf.float64, axis=axis)
    return cast(cast(base, tf.float64) ** powers, dtype or promote(start, stop, at_least=float)[0].dtype)


def _offsets(rows: Any, columns: Any) -> Tensor:
    """Return how far above the diagonal each cell of a matrix is."""
    if any(isinstance(n, float) or (tensors.is_tensor(n) and n.dtype.is_floating) for n in (rows, columns)):
        raise TypeError(f"A matrix's sizes must be integers. Received: {rows}, {columns}")
    columns = rows if columns is None else columns
    return arange(columns, dtype=tf.int32) - arange(rows, dtype=tf.int32)[:, None]


def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Tensor:
    return cast(_offsets(N, M) == cast(k, tf.int32), dtype)


def identity(n: Any, dtype: Any = None) -> Tensor:
    return eye(n, dtype=dtype)


def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Tensor:
    return cast(_offsets(N, M) <= cast(k, tf.int32), dtype)


def _lower(x: Tensor, k: Any) -> Tensor:
    sizes = tensors.shape(x)
    return tri(sizes[max(-2, -rank(x))], sizes[-1], k, tf.bool)


def tril(x: Any, k: Any = 0) -> Tensor:
    x = tensor(x)
    return tf.where(_lower(x, k), x, zeros((), x.dtype))


def triu(x: Any, k: Any = 0) -> Tensor:
    x = tensor(x)
    return tf.where(_lower(x, k - 1), zeros((), x.dtype), x)


def meshgrid(*x: Any, indexing: str = "xy") -> list[Tensor]:
    return tf.meshgrid(*map(tensor, x), indexing=indexing)


def vander(x: Any, N: Any = None, increasing: bool = False) -> Tensor:
    x = tensors.counting(x)
    powers = arange(tensors.shape(x)[0] if N is None else N, dtype=x.dtype)
    return x[:, None] ** (powers if increasing else powers[::-1])


def _across_window(length: Any) -> Tensor:
    """Return the places of a window's points, from -1 to 1."""
    gaps = cast(length, None) - 1
    return (2 * arange(cast(length, tf.int32), dtype=gaps.dtype) - gaps) / tf.maximum(gaps, 1)


def bartlett(x: Any) -> Tensor:
    return 1 - tf.abs(_across_window(x))


def kaiser(x: Any, beta: Any) -> Tensor:
    places = _across_window(x)
    beta = cast(floating(beta), places.dtype)
    return tf.math.bessel_i0(beta * tf.sqrt(1 - places * places)) / tf.math.bessel_i0(beta)
