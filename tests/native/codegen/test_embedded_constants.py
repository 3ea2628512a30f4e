"""The driver writes the elements of small constants into its code."""

import numpy as np
import pytest

import tailrace as tf


@pytest.mark.parametrize("size", [2, 4])
def test_each_lane_of_a_vector_gets_its_own_element(size):
    divisors = [2.0, 3.0, 5.0, 7.0][:size]
    found = tf.function(lambda x: tf.exp(x) / divisors)(tf.zeros(size))
    np.testing.assert_allclose(found, 1 / np.float32(divisors))
