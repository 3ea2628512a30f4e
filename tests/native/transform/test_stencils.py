"""Depthwise convolutions and pools as stencils. `tools/fuzz.py --kind windows` tries many more."""

import numpy as np
import pytest
from fuzz.window_programs import Case, compare
from support.plans import assert_same_bits, passes_over_memory, planned

import tailrace as tf

_CASES = {
    "ragged tiles": Case("conv", (2, 9, 11, 40), (3, 3), is_special=True),
    "overlapping tiles": Case("conv", (1, 4, 23, 16), (2, 5), is_special=True),
    "a pad and strides": Case("conv", (1, 9, 14, 24), (5, 3), 2, padding="VALID", pad=(0, 1, 0)),
    "dilations and a multiplier": Case("conv", (1, 7, 9, 9), (2, 3), dilations=2, multiplier=3),
    "few channels": Case("conv", (2, 9, 37, 3), (3, 5), is_special=True),
    "unknown sizes": Case("conv", (2, 23, 16), (3,), dtype="float64", unknown=(0, 1)),
    "maxima": Case("max", (1, 9, 9, 24), (3, 3), 2, is_special=True),
    "windows apart": Case("max", (2, 7, 9, 6), (2, 2), (2, 3), padding="VALID"),
    "rows apart": Case("avg", (1, 9, 23, 2), (2, 3), (3, 1), padding="VALID"),
    "one channel": Case("conv", (1, 9, 7, 1), (1, 2), (3, 1), (1, 2), "VALID", unknown=(1,)),
    "averages": Case("avg", (1, 7, 14, 8), (3, 2), (2, 1), dtype="float16"),
}


@pytest.mark.parametrize("name", _CASES)
def test_results_and_gradients_equal_the_eager_ones(name):
    compare(_CASES[name])


def test_a_pad_a_window_and_an_activation_are_one_pass():
    def block(x, w, bias):
        padded = tf.pad(x, [[0, 0], [0, 1], [0, 1], [0, 0]])
        return tf.nn.relu6(tf.nn.depthwise_conv2d(padded, w, [1, 2, 2, 1], "VALID") + bias)

    specs = map(tf.TensorSpec, ([2, 12, 12, 32], [3, 3, 32, 1], [32]))
    assert len(passes_over_memory(planned(block, *specs))) == 1


def test_one_window_after_another():
    def pooled(x):
        rows = tf.cast(tf.nn.max_pool1d(x[:, :, :1], 3, 1, "SAME"), tf.int32)[:, :, 0]
        return tf.nn.max_pool1d(tf.nn.max_pool1d(tf.gather(x[0], rows), 3, 2, "SAME"), 2, 1, "VALID")

    x = tf.constant(np.random.default_rng(0).integers(0, 20, (2, 20, 16)).astype(np.float32))
    assert_same_bits(tf.function(pooled)(x), pooled(x))
