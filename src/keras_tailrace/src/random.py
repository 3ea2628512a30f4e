"""`keras.random`. Every draw is a stateless one, from the pair that Keras's seed gives."""

from __future__ import annotations

from typing import Any

from keras.src.random.seed_generator import SeedGenerator, draw_seed, make_default_seed

import tailrace as tf
from keras_tailrace.src import tensors
from keras_tailrace.src.tensors import as_dtype, as_shape, cast, floating, tensor
from tailrace import Tensor

__all__ = ["SeedGenerator", "draw_seed", "make_default_seed"]


def seed_dtype() -> str:
    return "int32"


def normal(shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None) -> Tensor:
    dtype = as_dtype(dtype)
    noise = tf.random.stateless_normal(as_shape(shape), draw_seed(seed), dtype=dtype)
    return noise * cast(stddev, dtype) + cast(mean, dtype)


def truncated_normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    dtype = as_dtype(dtype)
    noise = tf.random.stateless_truncated_normal(as_shape(shape), draw_seed(seed), dtype=dtype)
    return noise * cast(stddev, dtype) + cast(mean, dtype)


def uniform(shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: Any = None, seed: Any = None) -> Tensor:
    dtype = as_dtype(dtype)
    low, high = cast(minval, dtype), cast(maxval, dtype)
    return tf.random.stateless_uniform(as_shape(shape), draw_seed(seed), low, high, dtype)


def randint(shape: Any, minval: Any, maxval: Any, dtype: Any = "int32", seed: Any = None) -> Tensor:
    return cast(uniform(shape, minval, maxval, tf.int64, seed), dtype)


def categorical(logits: Any, num_samples: Any, dtype: Any = "int64", seed: Any = None) -> Tensor:
    return cast(tf.random.stateless_categorical(floating(logits), num_samples, draw_seed(seed)), dtype)


def dropout(inputs: Any, rate: Any, noise_shape: Any = None, seed: Any = None) -> Tensor:
    x = tensor(inputs)
    if isinstance(rate, (int, float)) and rate in (0, 1):
        return tf.zeros_like(x) if rate else x
    sizes = tensors.shape(x)
    if noise_shape is not None:
        # Like any broadcast, the noise's shape lines up with the last axes.
        own = sizes[len(sizes) - len(noise_shape) :]
        sizes = tuple(size if n is None else n for n, size in zip(noise_shape, own))
    kept = uniform(sizes, dtype=tf.float32, seed=seed) >= cast(rate, tf.float32)
    return tf.where(kept, x * (1 / (1 - cast(rate, x.dtype))), 0)


def shuffle(x: Any, axis: int = 0, seed: Any = None) -> Tensor:
    x = tensor(x)
    order = tf.argsort(uniform([tensors.shape(x)[axis]], dtype=tf.float64, seed=seed))
    return tf.gather(x, order, axis=axis)


def _gamma(shape: Any, alpha: Any, pair: Tensor) -> Tensor:
    sizes = as_shape(shape)
    alphas = tf.broadcast_to(cast(alpha, tf.float64), sizes)
    return tf.random.stateless_gamma(sizes, pair, alphas, dtype=tf.float64)


def gamma(shape: Any, alpha: Any, dtype: Any = None, seed: Any = None) -> Tensor:
    return cast(_gamma(shape, alpha, draw_seed(seed)), dtype)


def beta(shape: Any, alpha: Any, beta: Any, dtype: Any = None, seed: Any = None) -> Tensor:
    pairs = tf.random.split(draw_seed(seed))
    first, second = _gamma(shape, alpha, pairs[0]), _gamma(shape, beta, pairs[1])
    return cast(first / (first + second), dtype)


def binomial(shape: Any, counts: Any, probabilities: Any, dtype: Any = None, seed: Any = None) -> Tensor:
    counts, probabilities = cast(counts, tf.float64), cast(probabilities, tf.float64)
    return cast(tf.random.stateless_binomial(as_shape(shape), draw_seed(seed), counts, probabilities), dtype)
