"""Programs that compiled code once got wrong."""

import numpy as np
import pytest
from support.plans import assert_same_bits

import tailrace as tf


def test_a_scatter_whose_updates_have_an_unknown_size_where_the_target_has_one():
    v = tf.Variable(tf.zeros([31, 1]))

    @tf.function(input_signature=[tf.TensorSpec([None, None]), tf.TensorSpec([None], tf.int32)])
    def f(rows, at):
        return v.scatter_add(tf.IndexedSlices(rows, at))

    assert_same_bits(f([[1.0], [2.0]], [3, 30]), np.bincount([3, 30, 30]).astype(np.float32)[:, None])


@pytest.mark.parametrize("is_constant", [False, True])
def test_a_gather_of_no_indices_reads_nothing(is_constant):
    @tf.function
    def f(x, n, k):
        return tf.gather(x, tf.fill([n], 2**31 - 1 if is_constant else k))

    assert f(tf.ones(100), tf.constant(0), tf.constant(2**31 - 1)).shape == [0]
    with pytest.raises(tf.errors.InvalidArgumentError, match="not in"):
        f(tf.ones(100), tf.constant(1), tf.constant(2**31 - 1))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: tf.cumsum(x, np.int64(n)),
        lambda x, n: tf.argsort(x, np.int32(n)),
        lambda x, n: tf.math.top_k(x, np.int64(2), sorted=np.bool_(n)).values * np.float32(n),
        lambda x, n: tf.transpose(x, np.array([n, 1 - n])),
        lambda x, n: x + np.full((40, 40), n, np.float32)[3, 4],
        lambda x, n: x + tf.constant(np.arange(1600.0, dtype=np.float32) * n)[7],
    ],
)
def test_graphs_that_differ_in_one_attribute_share_no_cached_code(function):
    x = tf.reshape(tf.range(1600.0) % 7, [40, 40])
    for n in (0, 1):
        assert_same_bits(tf.function(function)(x, n), function(x, n))


def test_a_size_times_a_large_number_wraps_around():
    def f(x):
        return x[tf.size(x) * 2**29 + 3], tf.cast(tf.size(x) * 2**24, tf.int64) < 0

    x = tf.range(200.0)
    assert_same_bits(tf.function(f, input_signature=[tf.TensorSpec([None])])(x), f(x))


@pytest.mark.parametrize(("wide", "narrow"), [("int32", "int8"), ("int64", "int32"), ("float32", "bfloat16")])
def test_a_narrowing_store_of_one_lane_leaves_its_neighbour(wide, narrow):
    def joined(first, x):
        # The last element of each row of `x` lands just before an element that is stored earlier.
        return tf.concat([first, tf.cast(x + 1, narrow)], 1)

    operands = tf.ones([3, 32], narrow), tf.ones([3, 65], wide)
    np.testing.assert_array_equal(tf.function(joined)(*operands), joined(*operands))


@pytest.mark.parametrize("rows", [3, 9])
def test_the_mask_of_a_last_vector_is_right_when_registers_are_scarce(rows):
    def flags(x):
        return (tf.range(4, dtype=tf.int64) < x[0][:, None]) & (tf.transpose(x) != 2)

    x = tf.constant(np.random.default_rng(0).integers(0, 3, (4, rows)))
    compiled = tf.function(flags, input_signature=[tf.TensorSpec([4, None], tf.int64)])
    np.testing.assert_array_equal(compiled(x), flags(x))
