"""Helpers for sparse and ragged tensors. `ops/overloads.py` says which ops take them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tailrace as tf
from tailrace._src.values.type_spec import CompositeTensor

Op = Callable[..., Any]


def is_composite(x: Any) -> bool:
    """Whether a value is a sparse or a ragged tensor."""
    return CompositeTensor in type(x).__mro__ and isinstance(x, (tf.SparseTensor, tf.RaggedTensor))


def is_sparse(x: Any) -> bool:
    """Whether a value is a sparse tensor."""
    return is_composite(x) and isinstance(x, tf.SparseTensor)


def is_ragged(x: Any) -> bool:
    """Whether a value is a ragged tensor."""
    return is_composite(x) and isinstance(x, tf.RaggedTensor)


def as_dense(x: Any) -> Any:
    """Return a sparse tensor as a dense one, for an op that needs that."""
    if isinstance(x, tf.RaggedTensor):
        raise TypeError(
            "This Keras op or layer takes no `tf.RaggedTensor`. Pad the rows with `to_tensor()`, or use the"
            " function in `tf`."
        )
    return tf.sparse.to_dense(x, validate_indices=False)


def composite_shape(x: Any) -> tuple[Any, ...]:
    """Return sizes as `keras.ops.shape` does. A ragged axis has None."""
    if isinstance(x, tf.SparseTensor):
        found, ragged_axes = x.dense_shape, range(0)
    else:
        found, ragged_axes = x.bounding_shape(), range(1, 1 + x.ragged_rank)
    return tuple(
        tf.cast(found[i], tf.int32) if n is None and i not in ragged_axes else n
        for i, n in enumerate(x.shape)
    )


def sparse_rows(x: Any, key: Any) -> Any:
    """Take the rows of a sparse tensor that a slice or some indices pick."""
    rows = tf.range(x.dense_shape[0])[key] if isinstance(key, slice) else tf.cast(key, tf.int64)
    starts, limits = (tf.searchsorted(x.indices[:, 0], rows, side, tf.int64) for side in ("left", "right"))
    entries = tf.ragged.range(starts, limits)
    indices = tf.concat([entries.value_rowids()[:, None], tf.gather(x.indices, entries.values)[:, 1:]], 1)
    return tf.SparseTensor(indices, tf.gather(x.values, entries.values), [len(rows), *x.shape[1:]])


def on_values(function: Op, x: Any) -> Any:
    """Apply a function to the values that a sparse or ragged tensor stores."""
    return x.with_values(on_values(function, x.values)) if is_composite(x) else function(x)


def sparse_one_hot(x: tf.Tensor, depth: Any, axis: int, dtype: tf.DType) -> Any:
    """Return one-hot rows without ever holding their zeros."""
    is_class = (x >= 0) & (x < tf.cast(depth, x.dtype))
    places = tf.where(is_class)
    classes = tf.cast(tf.boolean_mask(x[None], is_class[None]), tf.int64)
    axis, sizes = axis % (len(x.shape) + 1), tf.shape(x, tf.int64)
    indices = tf.concat([places[:, :axis], classes[:, None], places[:, axis:]], 1)
    shape = tf.concat([sizes[:axis], [tf.cast(depth, tf.int64)], sizes[axis:]], 0)
    found = tf.SparseTensor(indices, tf.ones_like(classes, dtype), shape)
    found = found if axis == len(x.shape) else tf.sparse.reorder(found)
    found.set_shape([*x.shape[:axis], tf.get_static_value(depth), *x.shape[axis:]])
    return found
