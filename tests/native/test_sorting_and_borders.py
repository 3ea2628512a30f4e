"""Each way of sorting, and joins that fuse as pads do, against eager results."""

import numpy as np
import pytest
from support.plans import assert_same_bits, passes_over_memory, planned

import tailrace as tf


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int64", "uint32"])
def test_sorting_keeps_ties_in_order_for_every_length_and_count(dtype):
    def orders(x, k):
        return tf.argsort(x, stable=True), tf.math.top_k(x, k).indices

    specs = [tf.TensorSpec([2, None], dtype), tf.TensorSpec([], tf.int32)]
    compiled, random = tf.function(orders, input_signature=specs), np.random.default_rng(0)
    for length, k in [(0, 0), (1, 1), (31, 5), (95, 95), (96, 32), (700, 17), (3000, 40), (3000, 1000)]:
        x = (
            (random.integers(-50, 50, (2, length)) * random.choice([1, 0.3, 77], (2, length)))
            .astype(int)
            .astype(dtype)
        )
        if x.dtype.kind == "f":
            x[:, ::7], x[:, ::11], x[:, ::13] = np.nan, -0.0, -np.inf
        x[1] = np.sort(x[1])
        assert_same_bits(compiled(x, tf.constant(k)), orders(tf.constant(x), k))


def neighbours(x):
    return sum(tf.roll(x, [i, j], [0, 1]) * (3 * i + j) for i in (-1, 0, 1) for j in (-1, 2))


def mirrored(x):
    return tf.concat([x[:, 1:2], x + 1, tf.zeros_like(x[:, :2])], 1)[::-1, 1:] * 2


@pytest.mark.parametrize("function", [neighbours, mirrored])
@pytest.mark.parametrize("shape", [(17, 48), (40, 131), (3, 300)])
def test_rolls_and_borders(function, shape):
    x = tf.reshape(tf.range(shape[0] * shape[1]), shape)
    assert_same_bits(tf.function(function)(x), function(x))


def test_a_periodic_stencil_is_one_pass():
    block = planned(lambda x: tf.roll(x, 1, 0) + tf.roll(x, -1, 0) - 2 * x, tf.ones([500]))
    assert len(passes_over_memory(block)) == 1
