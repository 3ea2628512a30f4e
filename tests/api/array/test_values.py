"""Dtype rules and corners that random inputs do not reach."""

import numpy as np
import pytest

import tailrace as tf

NAN = float("nan")


def assert_tensor(x, expected, dtype):
    assert x.dtype == dtype
    np.testing.assert_array_equal(x.numpy(), np.array(expected, dtype.as_numpy_dtype), strict=True)


@pytest.mark.parametrize(
    ("call", "expected", "dtype"),
    [
        (lambda: tf.constant(2**40), 2**40, tf.int64),
        (lambda: tf.constant([1, 2, 3, 4], "float64", (2, 2)), [[1, 2], [3, 4]], tf.float64),
        (lambda: tf.constant("a", shape=[2]), [b"a", b"a"], tf.string),
        (lambda: tf.convert_to_tensor(1, dtype_hint=tf.float64), 1, tf.float64),
        (lambda: tf.convert_to_tensor(1.5, dtype_hint=tf.int32), 1.5, tf.float32),
        (lambda: tf.zeros(2, np.uint8), [0, 0], tf.uint8),
        (lambda: tf.zeros([1], tf.string), [b""], tf.string),
        (lambda: tf.ones((), tf.bool), True, tf.bool),
        (lambda: tf.fill([2], 7), [7, 7], tf.int32),
        (lambda: tf.range(1, 2, 0.5), [1, 1.5], tf.float32),
        (lambda: tf.range(np.int64(2)), [0, 1], tf.int64),
        (lambda: tf.range(tf.constant(2), dtype=tf.float64), [0, 1], tf.float64),
        (lambda: tf.range(-(2**31), 2**31 - 1, 2**31 - 1), [-(2**31), -1, 2**31 - 2], tf.int32),
        (lambda: tf.linspace(0, 1, 3), [0, 0.5, 1], tf.float64),
        (lambda: tf.linspace(2.0, np.inf, 1), [2], tf.float32),
        (lambda: tf.linspace(-3.3, 0.1, 7)[-1], 0.1, tf.float32),
        (lambda: tf.one_hot([1, -1], 2, on_value=5), [[0, 5], [0, 0]], tf.int32),
        (lambda: tf.one_hot(np.uint8(3), 300)[259], 0, tf.float32),
        (lambda: tf.stack([1, 2.5]), [1, 2.5], tf.float32),
        (lambda: tf.parallel_stack([1, tf.constant(2, tf.int64)]), [1, 2], tf.int64),
        (lambda: tf.concat([[], tf.constant([1])], 0), [1], tf.int32),
        (lambda: tf.reshape(tf.zeros([0, 2, 3]), [0, -1]), np.zeros((0, 6)), tf.float32),
        (lambda: tf.pad(["a"], [[1, 0]]), [b"", b"a"], tf.string),
        (lambda: tf.where([True, False], 0, tf.constant(2, tf.float64)), [0, 2], tf.float64),
    ],
)
def test_dtypes_and_values(call, expected, dtype):
    assert_tensor(call(), expected, dtype)
    assert_tensor(tf.function(call, autograph=False)(), expected, dtype)


def test_a_constant_does_not_follow_its_array():
    array = np.zeros(2)
    x = tf.constant(array)
    array[0] = 1
    assert_tensor(x, [0, 0], tf.float64)


def test_is_tensor():
    slices = tf.IndexedSlices(tf.ones([1]), tf.constant([0]))
    assert all(map(tf.is_tensor, [tf.constant(1), tf.Variable(1), slices]))
    assert not any(map(tf.is_tensor, [1, [tf.constant(1)], np.zeros(1), None]))


def test_identity_takes_a_snapshot_of_a_variable():
    variable = tf.Variable(1)
    before = tf.identity(variable)
    variable.assign(2)
    assert_tensor(before, 1, tf.int32)


def test_rows_with_one_index_add_up_in_indexed_slices():
    slices = tf.identity(tf.IndexedSlices(tf.constant([[1], [2]]), tf.constant([2, 2]), tf.constant([3, 1])))
    assert (slices.shape, slices.dtype) == ([3, 1], tf.int32)
    assert_tensor(tf.convert_to_tensor(-slices), [[0], [0], [-3]], tf.int32)
    with pytest.raises(ValueError, match="dense_shape"):
        tf.convert_to_tensor(tf.IndexedSlices(slices.values, slices.indices))


@pytest.mark.parametrize(
    ("call", "sparse"),
    [
        (lambda x: tf.gather(x, [1, 1]), True),
        (lambda x: tf.gather_nd(x, [[1]]), True),
        (tf.sort, False),
        (lambda x: tf.repeat(x, [1, 2]), False),
        (lambda x: tf.boolean_mask(x, [True, False]), False),
    ],
)
def test_only_gathers_have_sparse_gradients(call, sparse):
    x = tf.Variable([2.0, 1.0])
    with tf.GradientTape() as tape:
        y = call(x)
    assert isinstance(tape.gradient(y, x), tf.IndexedSlices) == sparse


@pytest.mark.parametrize("length", [5, None])
def test_nan_is_the_largest_value_and_equals_nothing(length):
    def order(x):
        ranked = tf.sort(x)
        return ranked, tf.searchsorted(ranked, x), tf.searchsorted(ranked, x, "right"), tf.unique(x).idx

    for run in (order, tf.function(order, input_signature=[tf.TensorSpec([length])])):
        found = [y.numpy() for y in run(tf.constant([NAN, 0.0, np.inf, -0.0, NAN]))]
        np.testing.assert_equal(
            found, [[0, 0, np.inf, NAN, NAN], [3, 0, 2, 0, 3], [5, 2, 3, 2, 5], [0, 1, 2, 1, 3]]
        )


def test_a_size_of_minus_one_may_arrive_when_the_graph_runs():
    @tf.function(input_signature=[tf.TensorSpec([None, None]), tf.TensorSpec([2], tf.int32)])
    def reshape(x, shape):
        return tf.reshape(x, shape)

    for old, new in [
        ((2, 3), (-1, 2)),
        ((2, 3), (6, -1)),
        ((2, 3), (3, 2)),
        ((0, 3), (0, -1)),
        ((0, 3), (-1, 5)),
    ]:
        assert reshape(tf.zeros(old), tf.constant(new)).shape == tf.reshape(tf.zeros(old), new).shape
    for new in [(-1, -1), (-1, 4), (-2, -3)]:
        with pytest.raises(tf.errors.InvalidArgumentError):
            reshape(tf.zeros([2, 3]), tf.constant(new))
