"""Normalization, attention and encodings."""

from __future__ import annotations

import math
from typing import Any

import tailrace as tf
from keras_tailrace.src.composites import is_ragged, on_values, sparse_one_hot
from keras_tailrace.src.tensors import (
    as_dtype,
    as_indices,
    cast,
    floating,
    promote,
    rank,
    shape,
    tensor,
)
from tailrace import Tensor
from tailrace._src.primitives.nn.attention import attention


def one_hot(x: Any, num_classes: Any, axis: int = -1, dtype: Any = None, sparse: bool = False) -> Any:
    if is_ragged(x) and axis == -1 and not sparse:
        return on_values(lambda values: one_hot(values, num_classes, axis, dtype), x)
    if sparse:
        return sparse_one_hot(as_indices(x), num_classes, axis, as_dtype(dtype))
    return cast(tf.one_hot(as_indices(x), num_classes, True, False, axis), as_dtype(dtype))


def multi_hot(x: Any, num_classes: Any, axis: int = -1, dtype: Any = None, sparse: bool = False) -> Any:
    x = x if is_ragged(x) else tensor(x)
    rows, merged = (
        one_hot(x, num_classes, axis, tf.int32 if sparse else tf.bool, sparse),
        1 if rank(x) > 1 else 0,
    )
    return cast(
        tf.sparse.reduce_max(rows, merged, output_is_sparse=True) if sparse else tf.reduce_any(rows, merged),
        dtype,
    )


def moments(x: Any, axes: Any, keepdims: bool = False, synchronized: bool = False) -> tuple[Tensor, Tensor]:
    x = floating(x)
    if x.dtype.size >= 4:
        mean, variance = tf.nn.moments(x, axes, keepdims=keepdims)
        return mean, variance
    mean, variance = (tf.saturate_cast(y, x.dtype) for y in moments(cast(x, tf.float32), axes, keepdims))
    return mean, variance


def batch_normalization(
    x: Any, mean: Any, variance: Any, axis: int, offset: Any = None, scale: Any = None, epsilon: float = 1e-3
) -> Tensor:
    x = floating(x)

    def spread(values: Any) -> Tensor:
        return tf.reshape(cast(values, x.dtype), [-1 if i == axis % rank(x) else 1 for i in range(rank(x))])

    factor = tf.math.rsqrt(spread(variance) + epsilon)
    y = (x - spread(mean)) * (factor if scale is None else factor * spread(scale))
    return y if offset is None else y + spread(offset)


def dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    bias: Any = None,
    mask: Any = None,
    scale: Any = None,
    is_causal: bool = False,
    flash_attention: Any = None,
    attn_logits_soft_cap: float | None = None,
) -> Tensor:
    if flash_attention:
        raise ValueError("Flash attention is not supported by the tailrace backend.")
    query, key, value = promote(query, key, value)
    if not rank(query) == rank(key) == rank(value) == 4:
        shapes = f"{query.shape}, {key.shape} and {value.shape}"
        raise ValueError(f"`dot_product_attention` only supports 4D inputs. Received shapes {shapes}.")
    heads, shared = query.shape[2], key.shape[2]
    if heads and shared and heads != shared:
        key, value = (tf.repeat(x, heads // shared, 2) for x in (key, value))
    wide = tf.float64 if query.dtype is tf.float64 else tf.float32
    depth = shape(key)[-1]
    if scale is None:
        scale = 1 / math.sqrt(depth) if isinstance(depth, int) else tf.math.rsqrt(cast(depth, wide))
    bias = None if bias is None else cast(bias, wide)
    mask = None if mask is None else cast(mask, tf.bool)
    cap = None if attn_logits_soft_cap is None else float(attn_logits_soft_cap)
    return attention(query, key, value, cast(scale, wide), bias, mask, bool(is_causal), cap)
