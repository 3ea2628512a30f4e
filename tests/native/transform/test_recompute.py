"""Large values are worked out again, or take the place of an operand, where that saves memory."""

import numpy as np
import pytest
from support.plans import assert_same_bits, passes_over_memory, planned

import tailrace as tf

# Small whole numbers, so a sum is the same in any order.
_IMAGES = np.random.default_rng(0).integers(-3, 4, (2, 30, 28, 24)).astype(np.float32)


def _normalised(x, seed):
    with tf.GradientTape() as tape:
        tape.watch(x)
        total = tf.reduce_sum(x, [0, 1, 2])
        y = tf.nn.relu6((x - tf.reduce_max(x, [0, 1, 2])) * tf.sign(total) + 4)
        y *= tf.reduce_max(y, [1, 2], keepdims=True)
    return y, tape.gradient(y, x, seed)


def _large_results(block):
    return [y for step in passes_over_memory(block) for y in step.writes() if y.bytes == _IMAGES.nbytes]


@pytest.mark.parametrize("batch", [2, None])
def test_a_normalisation_and_its_gradient(batch):
    spec, operands = tf.TensorSpec([batch, 30, 28, 24]), (tf.constant(_IMAGES), tf.constant(_IMAGES[::-1]))
    compiled = tf.function(_normalised, input_signature=[spec, spec])
    for got, want in zip(compiled(*operands), _normalised(*operands), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-3, rtol=1e-5)


def test_a_cheap_value_is_not_stored():
    def scaled(x, bias):
        y = tf.nn.relu6(x * 2 + bias)
        return y / tf.reduce_sum(y, [0, 1, 2])

    assert len(_large_results(planned(scaled, tf.TensorSpec(_IMAGES.shape), tf.TensorSpec([24])))) == 1


def test_a_result_takes_the_place_of_an_operand_that_ends():
    def gated(x):
        y = tf.cumsum(x, 1)
        return tf.cumsum(y * tf.reduce_max(y, [1, 2], keepdims=True), 2) + x

    def twice(x):
        y = tf.nn.max_pool2d(x, 3, 1, "SAME")
        return tf.nn.max_pool2d(y * tf.reduce_max(y, [1, 2], keepdims=True), 3, 1, "SAME")

    pooled, gate, _ = _large_results(planned(twice, tf.TensorSpec(_IMAGES.shape)))
    assert (pooled.storage, pooled.place) == (gate.storage, gate.place)
    for function in (gated, twice):
        assert_same_bits(tf.function(function)(_IMAGES), function(tf.constant(_IMAGES)))
