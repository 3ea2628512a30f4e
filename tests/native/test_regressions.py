"""Programs that compiled code once got wrong."""

import numpy as np
from plans import assert_same_bits

import tailrace as tf


def test_a_scatter_whose_updates_have_an_unknown_size_where_the_target_has_one():
    v = tf.Variable(tf.zeros([31, 1]))

    @tf.function(input_signature=[tf.TensorSpec([None, None]), tf.TensorSpec([None], tf.int32)])
    def f(rows, at):
        return v.scatter_add(tf.IndexedSlices(rows, at))

    assert_same_bits(f([[1.0], [2.0]], [3, 30]), np.bincount([3, 30, 30]).astype(np.float32)[:, None])
