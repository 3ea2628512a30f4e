"""Bad calls fail with the right class, eagerly, while tracing and when a graph runs."""

import re

import numpy as np
import pytest

import tailrace as tf

Invalid = tf.errors.InvalidArgumentError
MATRIX = np.zeros((2, 3), np.float32)

# Each is wrong for a matrix of shape (2, 3), in a way that shows as soon as that shape is known.
BAD_FOR_THE_SHAPE = {
    "cannot reshape": lambda x: tf.reshape(x, [4, -1]),
    "only one size may be -1": lambda x: tf.reshape(x, [-1, -1]),
    "Dimension -2": lambda x: tf.reshape(x, [-2, 3]),
    "axis 3 is out of range": lambda x: tf.expand_dims(x, 3),
    "cannot remove dimension 1, of size 3": lambda x: tf.squeeze(x, 1),
    "not a permutation": lambda x: tf.transpose(x, [1, 1]),
    "cannot broadcast": lambda x: tf.broadcast_to(x, [4, 3]),
    "Incompatible shapes": lambda x: tf.broadcast_dynamic_shape(tf.shape(x), [2]),
    "expected shape": lambda x: tf.ensure_shape(x, [None, 4]),
    "differ outside axis 0": lambda x: tf.concat([x, tf.transpose(x)], 0),
    "cannot join scalars": lambda x: tf.concat([x[0, 0], x[0, 1]], 0),
    "must match": lambda x: tf.stack([x, x[0]]),
    "do not add up": lambda x: tf.unstack(x, 3),
    "do not evenly divide size 3": lambda x: tf.split(x, 2, 1),
    "Dimension -1": lambda x: tf.split(x, [3, -1]),
    "index 3 is out of bounds": lambda x: tf.slice(x, [0, 2], [1, 2]),
    "begin 4": lambda x: tf.slice(x, [0, 4], [1, 0]),
    "index 2 is out of bounds": lambda x: x[2],
    "too many indices": lambda x: x[0, 0, 0],
    "step must not be zero": lambda x: x[::0],
    "non-negative": lambda x: tf.pad(x, [[0, 0], [-1, 0]]),
    "must have shape (2, 2)": lambda x: tf.pad(x, [[1, 1]]),
    "padding 2 is not in [0, 1]": lambda x: tf.pad(x, [[2, 0], [0, 0]], "REFLECT"),
    "one entry for each axis": lambda x: tf.tile(x, [2]),
    "duplicate": lambda x: tf.reverse(x, [0, -2]),
    "the batch differ": lambda x: tf.reverse_sequence(x, [1], 1),
    "batch dimensions differ": lambda x: tf.gather(x, [0], batch_dims=1),
    "cannot index 3 axes": lambda x: tf.gather_nd(x, [[0, 0, 0]]),
    "updates have shape": lambda x: tf.tensor_scatter_nd_update(x, [[0]], [1.0]),
    "leading dimensions": lambda x: tf.dynamic_partition(x, [0, 1, 0], 2),
    "numbers of rows": lambda x: tf.searchsorted(x, x[:1]),
    "expected a vector": tf.unique,
    "must be a scalar": lambda x: tf.fill([2, 3], x),
}

# Each is wrong when its scalar is -1, which no trace can know.
BAD_FOR_THE_VALUE = {
    "gather: index -1 is not in [0, 2)": lambda i: tf.gather(MATRIX, [0, i]),
    "gather: index -1 is not in [0, 3)": lambda i: tf.gather_nd(MATRIX, [[0, i]]),
    "scatter: index -1": lambda i: tf.scatter_nd([[i]], [1.0], [3]),
    "must be >= 0": lambda i: tf.zeros([i]),
    "must lead from": tf.range,
    "must not be zero": lambda i: tf.range(0, 5, i + 1),
    "must not be negative": lambda i: tf.repeat([1, 2], [2, i]),
    "size -2 must be 2 or -1": lambda i: tf.reshape(MATRIX, [2 * i, 3]),
    "a length is not in [0, 3]": lambda i: tf.reverse_sequence(MATRIX, [1, i], 1),
    "a partition is not in [0, 2)": lambda i: tf.dynamic_partition(MATRIX, [0, i], 2),
    "an index is not in [0, 6)": lambda i: tf.unravel_index(i, [2, 3]),
}

BAD_IN_PYTHON = [
    (TypeError, "cannot fill", lambda: tf.constant([1, 2, 3], shape=[2, 3])),
    (TypeError, "tf.cast", lambda: tf.constant(tf.constant(1), tf.float32)),
    (ValueError, "tf.cast", lambda: tf.convert_to_tensor(tf.constant(1), tf.float32)),
    (TypeError, "Expected an integer", lambda: tf.zeros([2.0])),
    (ValueError, "tf.shape", lambda: tf.zeros([None, 2])),
    (TypeError, "must agree", lambda: tf.one_hot([0], 2, on_value=1.0, off_value=0)),
    (ValueError, "indexing", lambda: tf.meshgrid([1], indexing="yx")),
    (ValueError, "not in the range", lambda: tf.stack([MATRIX, tf.constant(MATRIX)], 3)),
    (ValueError, "not in the range", lambda: tf.unstack(MATRIX, axis=2)),
    (ValueError, "mode", lambda: tf.pad([1], [[1, 1]], "WRAP")),
    (ValueError, "both", lambda: tf.where([True], 1)),
    (ValueError, "scalar", lambda: tf.boolean_mask(MATRIX, True)),
    (ValueError, "incompatible", lambda: tf.boolean_mask(MATRIX, [True])),
    (ValueError, "direction", lambda: tf.sort([1], direction="UP")),
    (ValueError, "side", lambda: tf.searchsorted([1], [1], "middle")),
    (ValueError, "bad_indices_policy", lambda: tf.gather_nd([1], [[0]], bad_indices_policy="CLIP")),
    (ValueError, "Incompatible", lambda: tf.broadcast_static_shape([2], [3])),
    (tf.errors.ResourceExhaustedError, "allocate", lambda: tf.zeros([2**40, 2**40])),
]


@pytest.mark.parametrize("message", BAD_FOR_THE_SHAPE)
def test_a_wrong_shape_fails_as_soon_as_it_is_known(message):
    call = BAD_FOR_THE_SHAPE[message]
    with pytest.raises(Invalid, match=re.escape(message)) as caught:
        call(tf.constant(MATRIX))
    assert "test_errors.py" in str(caught.value)
    with pytest.raises(ValueError, match=re.escape(message)):
        tf.function(call).get_concrete_function(tf.TensorSpec([2, 3]))
    with pytest.raises((Invalid, ValueError)):
        tf.function(call, input_signature=[tf.TensorSpec([None, None])])(MATRIX)


@pytest.mark.parametrize("message", BAD_FOR_THE_VALUE)
def test_a_wrong_value_fails_when_the_graph_runs(message):
    call = BAD_FOR_THE_VALUE[message]
    traced = tf.function(call).get_concrete_function(tf.TensorSpec([], tf.int32))
    with pytest.raises(Invalid):
        call(tf.constant(-1))
    with pytest.raises(Invalid, match=re.escape(message)):
        traced(tf.constant(-1))
    np.testing.assert_equal(
        *([y.numpy() for y in tf.nest.flatten(f(tf.constant(1)))] for f in (traced, call))
    )


@pytest.mark.parametrize(("error", "message", "call"), BAD_IN_PYTHON)
def test_a_wrong_argument_is_named(error, message, call):
    with pytest.raises(error, match=re.escape(message)):
        call()


def test_operands_must_share_a_dtype():
    def join(x):
        return tf.concat([x, tf.cast(x, tf.int32)], 0)

    with pytest.raises(Invalid, match="float32 and int32"):
        join(tf.zeros([1]))
    with pytest.raises(TypeError, match="float32 and int32"):
        tf.function(join)(tf.zeros([1]))


def test_the_number_of_parts_must_be_known_while_tracing():
    for call in (tf.unstack, lambda sizes: tf.split(MATRIX, sizes)):
        with pytest.raises(ValueError, match="Cannot infer argument `num`"):
            tf.function(call).get_concrete_function(tf.TensorSpec([None], tf.int32))


def test_an_unused_bad_index_is_not_an_error():
    @tf.function
    def unused(x, i):
        tf.gather(x, i), x[i], tf.range(-i)
        return x

    assert unused(tf.ones([2]), tf.constant(9)).shape == [2]
