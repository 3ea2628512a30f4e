"""NumPy arrays in every layout, and graphs that cannot be compiled."""

import numpy as np
import pytest
from support.plans import assert_same_bits

import tailrace as tf


def _unaligned(a):
    moved = np.ndarray(a.shape, a.dtype, bytearray(a.nbytes + 1), 1)
    moved[...] = a
    return moved


_LAYOUTS = {
    "strided": lambda a: np.repeat(a, 2, 1)[:, ::2],
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "columns first": np.asfortranarray,
    "broadcast": lambda a: np.broadcast_to(a[0], a.shape),
    "read-only": lambda a: np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape),
    "unaligned": _unaligned,
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "a field": lambda a: np.rec.fromarrays([np.zeros(a.shape, np.uint8), a]).f1,
}


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16", "complex64"])
def test_any_layout_works_as_argument_constant_variable_and_result_of_a_callback(dtype):
    plain = (np.arange(40 * 37).reshape(40, 37) % 11).astype(dtype)
    v, returned = tf.Variable(plain), []

    @tf.function
    def f(x):
        v.assign_add(x)
        changed = tf.tensor_scatter_nd_add(x, [[0]], x[:1])
        return changed, tf.numpy_function(returned.pop, [], dtype) + 1

    for name, layout in _LAYOUTS.items():
        array = layout(plain)
        values = np.array(array, dtype, order="C")
        for argument in (array, tf.convert_to_tensor(array), tf.transpose(tf.constant(array.T))):
            v.assign(argument)
            returned.append(array)
            changed = np.concatenate([values[:1] * 2, values[1:]])
            assert_same_bits([f(argument), v], [changed, values + 1, values * 2])
            assert np.array_equal(array, values) and np.array_equal(argument, values), name
        assert_same_bits(tf.function(lambda x, array=array: x + array)(plain), plain + values)


def test_changing_an_array_later_changes_no_result_or_variable():
    array, v = np.ones(1000, np.float32), tf.Variable(tf.zeros(1000))
    f = tf.function(lambda x: (x, v.assign(x)))
    results = [f(array) for _ in range(3)]
    array[:] = 7
    assert_same_bits([results, v], [np.ones(1000, np.float32)] * 7)


def test_a_variable_may_be_updated_from_its_own_snapshot():
    v = tf.Variable(tf.range(1000.0))
    f = tf.function(lambda x: v.assign_add(x[::-1]))
    for _ in range(3):
        snapshot, before = v.read_value(), v.numpy().copy()
        assert_same_bits([f(snapshot), snapshot], [before + before[::-1], before])


def _by_branch(x, n):
    return tf.cond(n > 1, lambda: x, lambda: x[0]) + 1


def _by_axes(x, n):
    return tf.reduce_sum(x, tf.range(n))


@pytest.mark.parametrize("function", [_by_branch, _by_axes])
def test_a_rank_that_depends_on_data_warns_once_and_is_interpreted(function):
    f, x = tf.function(function), tf.ones([2, 3])
    with pytest.warns(tf.FallbackWarning, match=f"(?s){function.__name__}.*rank.*test_inputs.py") as caught:
        for n in map(tf.constant, (1, 2, 1)):
            assert_same_bits(f(x, n), function(x, n))
    assert len(caught) == 1
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"cannot be compiled.*rank"):
        tf.function(function, jit_compile=True)(x, tf.constant(1))


def test_an_argument_of_unknown_rank_is_compiled_for_each_rank():
    f = tf.function(lambda x: tf.reduce_sum(x * x), input_signature=[tf.TensorSpec(None)], jit_compile=True)
    assert [float(f(tf.ones(shape))) for shape in ([], [3], [2, 4], [5])] == [1, 3, 8, 5]


@pytest.mark.parametrize("size", [100, 5000])
@pytest.mark.parametrize(
    "look", [lambda v: v[3:9], lambda v: tf.reshape(v, [2, -1]), lambda v: v.numpy()[::2]]
)
def test_a_view_of_a_variable_keeps_its_values_through_an_update_in_place(size, look):
    v = tf.Variable(np.zeros(size, np.float32))
    f = tf.function(lambda: v.assign_add(tf.ones(size))[0])
    views = [(f(), look(v))[1] for _ in range(4)]
    assert [np.unique(view).tolist() for view in views] == [[1], [2], [3], [4]]
