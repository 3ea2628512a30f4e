"""Joining a TensorArray keeps a length that a call's shapes decide, so it stays on an XLA device."""

import warnings

import numpy as np
import pytest

import tailrace as tf

pytest.importorskip("jax")


def test_concat_with_an_unwritten_entry_stays_on_the_device():
    @tf.function(input_signature=[tf.TensorSpec([None])])
    def f(x):
        parts = tf.TensorArray(tf.float32, 3)
        for i in tf.range(2):
            parts = parts.write(i + 1, x + tf.cast(i, tf.float32))
        return parts.concat()

    with warnings.catch_warnings(), tf.device("XLA_CPU:0"):
        warnings.simplefilter("error", tf.FallbackWarning)
        np.testing.assert_array_equal(f(tf.constant([1.0, 5.0])), [0, 0, 1, 5, 2, 6])
