import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tailrace as tf


def test_py_function_sees_eager_tensors_and_variables_in_order(run):
    v, seen = tf.Variable(0), []

    def note(x):
        seen.append((x.numpy().tolist(), int(v.numpy())))
        v.assign_add(10)
        return x * 2, 7

    def f(x):
        v.assign(1)
        return tf.py_function(note, [x], [tf.int32, tf.float64]), v + 0

    (doubled, seven), after = run(f, [1, 2])
    assert_array_equal(doubled, [2, 4])
    assert (seven.dtype, float(seven), int(after), seen) == (tf.float64, 7, 11, [([1, 2], 1)])


def test_numpy_function_may_change_its_arguments(run):
    def sort(x, name):
        x.sort()
        return x, name.upper()

    def f(x):
        return *tf.numpy_function(sort, [x, "a"], [tf.int32, tf.string]), x

    ordered, name, original = run(f, [2, 1])
    assert (ordered.numpy().tolist(), name.numpy(), original.numpy().tolist()) == ([1, 2], b"A", [2, 1])


@pytest.mark.parametrize("decorator", [tf.py_function, tf.numpy_function])
def test_as_decorators(run, decorator):
    @decorator(Tout=tf.float32)
    def difference(a, b):
        return a - b

    assert difference.__name__ == "difference"
    assert float(run(lambda x: difference(x, 1.0), 3.0)) == 2


def test_results_have_unknown_shape_until_it_is_declared():
    @tf.function
    def f(x):
        y = tf.numpy_function(np.unique, [x], tf.int32)
        z = tf.py_function(lambda x: x, [x], tf.TensorSpec([None], tf.int32))
        assert (y.shape.rank, z.shape.as_list()) == (None, [None])
        y.set_shape([None])
        return tf.concat([y, z], 0)

    assert_array_equal(f(tf.constant([3, 1, 3])), [1, 3, 3, 1, 3])


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda: int("a"), tf.errors.InvalidArgumentError, "ValueError: invalid literal"),
        (lambda: {}[1], tf.errors.UnknownError, "KeyError: 1"),
        (lambda: next(iter(())), tf.errors.OutOfRangeError, "StopIteration"),
        (lambda: (tf.constant(1), 1.0), tf.errors.InvalidArgumentError, "result 0 is int32"),
        (lambda: (1.0, [1.0]), tf.errors.InvalidArgumentError, "result 1 has shape"),
        (lambda: 1.0, tf.errors.InvalidArgumentError, "returned 1 values"),
    ],
)
def test_failures(run, function, error, message):
    with pytest.raises(error, match=message):
        run(lambda: tf.py_function(function, [], [tf.float32, tf.TensorSpec([])]))


def test_a_graph_holds_numpy_function_to_its_dtype():
    with pytest.raises(tf.errors.InvalidArgumentError, match="float64, but `Tout` says float32"):
        tf.function(lambda: tf.numpy_function(lambda: np.zeros(1), [], tf.float32))()


def test_tout_is_required():
    with pytest.raises(TypeError, match="Tout"):
        tf.py_function(print, [1])


def test_timestamps_are_read_in_order_on_every_call(run):
    before = time.time()
    first, second = run(lambda: (tf.timestamp(), tf.timestamp()))
    assert first.dtype == tf.float64 and first.shape == ()
    assert before <= first <= second <= time.time()
