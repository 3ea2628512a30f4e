"""Ops that make tensors."""

from __future__ import annotations

from typing import Any

import tailrace as tf
from keras_tailrace.src import tensors
from keras_tailrace.src.tensors import as_dtype, as_shape, cast, floating, of_tensor, promote, tensor
from tailrace import Tensor
from tailrace.experimental import numpy as tnp

copy, tril, triu = map(of_tensor, (tnp.copy, tnp.tril, tnp.triu))
vander = of_tensor(tnp.vander, tensors.counting)


def array(x: Any, dtype: Any = None) -> Tensor:
    return tensor(x, dtype)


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
    start, stop = (0, start) if stop is None else (start, stop)
    step = 1 if step is None else step
    return tnp.arange(start, stop, step, as_dtype(dtype or promote(start, stop, step)[0].dtype))


def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    dtype = as_dtype(dtype or promote(start, stop, at_least=float)[0].dtype)
    return tnp.linspace(
        start, stop, num if isinstance(num, int) else cast(num, tf.int32), endpoint, retstep, dtype, axis
    )


def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    dtype = as_dtype(dtype or promote(start, stop, at_least=float)[0].dtype)
    return tnp.logspace(start, stop, num, endpoint, base, dtype, axis)


def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Tensor:
    return tnp.eye(N, M, k, as_dtype(dtype))


def identity(n: Any, dtype: Any = None) -> Tensor:
    return eye(n, dtype=dtype)


def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Tensor:
    return tnp.tri(N, M, k, as_dtype(dtype))


def meshgrid(*x: Any, indexing: str = "xy") -> list[Tensor]:
    return tnp.meshgrid(*map(tensor, x), indexing=indexing)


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
