"""Ops that rearrange elements."""

from __future__ import annotations

from typing import Any

from keras.src.backend.common.backend_utils import vectorize_impl

import tailrace as tf
from keras_tailrace.src import tensors
from keras_tailrace.src.composites import is_ragged, on_values
from keras_tailrace.src.ops.core import vectorized_map
from keras_tailrace.src.tensors import (
    as_indices,
    as_shape,
    of_tensor,
    promote,
    tensor,
)
from tailrace import Tensor
from tailrace.experimental import numpy as tnp

ndim, ravel, expand_dims, squeeze = map(of_tensor, (tnp.ndim, tnp.ravel, tnp.expand_dims, tnp.squeeze))
transpose, moveaxis, swapaxes = map(of_tensor, (tnp.transpose, tnp.moveaxis, tnp.swapaxes))
flip, rot90, roll, split = map(of_tensor, (tnp.flip, tnp.rot90, tnp.roll, tnp.split))
tile, repeat, diagonal, diag = map(of_tensor, (tnp.tile, tnp.repeat, tnp.diagonal, tnp.diag))


def size(x: Any) -> Tensor:
    return tf.size(tensor(x), tf.int64)


def reshape(x: Any, newshape: Any) -> Tensor:
    return tf.reshape(tensor(x), as_shape(newshape))


def view(x: Any, dtype: Any = None) -> Tensor:
    x = tensor(x)
    target = x.dtype if dtype is None else tensors.as_dtype(dtype)
    if target.size == x.dtype.size:
        return tf.bitcast(x, target)
    *leading, last = tensors.shape(x)
    if target.size > x.dtype.size:
        x = reshape(x, [*leading, -1, target.size // x.dtype.size])
    return reshape(tf.bitcast(x, target), [*leading, last * x.dtype.size // target.size])


def broadcast_to(x: Any, shape: Any) -> Tensor:
    return tf.broadcast_to(tensor(x), as_shape(shape))


def concatenate(xs: Any, axis: int | None = 0) -> Tensor:
    return tnp.concatenate(promote(*(map(ravel, xs) if axis is None else xs)), axis)


def append(x1: Any, x2: Any, axis: int | None = None) -> Tensor:
    return concatenate([x1, x2], axis)


def stack(x: Any, axis: int = 0) -> Tensor:
    return tf.stack(promote(*x), axis)


def hstack(xs: Any) -> Tensor:
    return tnp.hstack(promote(*map(tensor, xs)))


def vstack(xs: Any) -> Tensor:
    return tnp.vstack(promote(*map(tensor, xs)))


def column_stack(xs: Any) -> Tensor:
    return concatenate([reshape(x, [-1, 1]) if ndim(x) < 2 else x for x in xs], 1)


def pad(x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = None) -> Tensor:
    if mode != "constant" and constant_values is not None:
        raise ValueError(
            f"Argument `constant_values` can only be provided when `mode == 'constant'`, not {mode!r}."
        )
    return tnp.pad(tensor(x), pad_width, mode, 0 if constant_values is None else constant_values)


def take(x: Any, indices: Any, axis: int | None = None) -> Any:
    if is_ragged(indices) and not axis:
        return on_values(lambda values: take(x, values, axis), indices)
    return tnp.take(tensor(x), as_indices(indices), axis, mode="raise")


def take_along_axis(x: Any, indices: Any, axis: int | None = None) -> Tensor:
    return tnp.take_along_axis(tensor(x), as_indices(indices), axis)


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
