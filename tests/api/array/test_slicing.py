"""`x[...]` against NumPy, with bounds that are Python integers or tensors."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tailrace as tf

BOUND = st.integers(-7, 7)
STEP = st.integers(-4, 4).filter(bool)
SLICES = st.builds(slice, st.none() | BOUND, st.none() | BOUND, st.none() | STEP)
PARTS = st.one_of(SLICES, SLICES, st.integers(-3, 3), st.none(), st.just(...))
KEYS = st.lists(PARTS, max_size=4).map(tuple)
SHAPES = st.lists(st.integers(0, 5), max_size=3)


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


def counting(shape):
    return np.arange(np.prod(shape, dtype=int), dtype=np.float32).reshape(shape)


def numpy_slice(array, key):
    """Return the slice and the gradient of its sum of squares, or None if NumPy refuses the key."""
    try:
        part = array[key]
    except IndexError:
        return None
    gradient = np.zeros_like(array)
    gradient[key] = 2 * part
    return part, gradient


def slice_with_gradient(x, key):
    with tf.GradientTape() as tape:
        tape.watch(x)
        part = x[key]
        squares = part * part
    return part, tape.gradient(squares, x)


def assert_matches(run, expected):
    if expected is None:
        with pytest.raises((tf.errors.InvalidArgumentError, ValueError)):
            run()
        return
    for found, wanted in zip(run(), expected):
        np.testing.assert_array_equal(found.numpy(), wanted, strict=True)


def map_integers(function, key):
    def one(part):
        if isinstance(part, slice):
            return slice(*map(one, (part.start, part.stop, part.step)))
        return function(part) if isinstance(part, int) else part

    return tuple(map(one, key))


@seeded(600)
@given(SHAPES, KEYS)
def test_eager_slices_match_numpy(shape, key):
    array = counting(shape)
    x, expected = tf.constant(array), numpy_slice(array, key)
    assert_matches(lambda: [x[key]], expected)
    assert_matches(lambda: slice_with_gradient(x, key), expected)
    assert_matches(lambda: slice_with_gradient(x, map_integers(tf.constant, key)), expected)


@pytest.mark.parametrize("bounds", ["python", "tensor"])
@pytest.mark.parametrize("known", ["shape", "rank", "nothing"])
@seeded(15)
@given(st.lists(st.tuples(*[st.integers(0, 5)] * 3), min_size=3, max_size=3), KEYS)
def test_traced_slices_match_numpy(known, bounds, shapes, key):
    integers = []
    map_integers(integers.append, key)
    spec = tf.TensorSpec({"shape": shapes[0], "rank": [None] * 3, "nothing": None}[known])

    @tf.function(input_signature=[spec, tf.TensorSpec([len(integers)], tf.int32)], autograph=False)
    def traced(x, values):
        values = iter(tf.unstack(values))
        return slice_with_gradient(
            x, key if bounds == "python" else map_integers(lambda _: next(values), key)
        )

    for shape in shapes[:1] if known == "shape" else shapes:
        array = counting(shape)
        assert_matches(lambda: traced(array, np.array(integers, np.int32)), numpy_slice(array, key))  # noqa: B023


@pytest.mark.parametrize("length", [4, None])
def test_every_bound_and_step_of_a_vector(length):
    @tf.function(input_signature=[tf.TensorSpec([length]), *[tf.TensorSpec([], tf.int64)] * 3])
    def cut(x, start, stop, step):
        return x[start:stop:step], x[start::step], x[:stop:step], x[start:stop], x[start:stop:-2]

    for n in [4] if length else [0, 1, 4]:
        x = counting([n])
        for start, stop, step in np.ndindex(11, 11, 4):
            start, stop, step = start - 5, stop - 5, (-3, -1, 1, 2)[step]
            expected = x[start:stop:step], x[start::step], x[:stop:step], x[start:stop], x[start:stop:-2]
            found = cut(x, *map(np.int64, (start, stop, step)))
            assert [y.numpy().tolist() for y in found] == [y.tolist() for y in expected]


@pytest.mark.parametrize("huge", [2**63 - 1, 2**70])
def test_bounds_and_steps_may_be_huge(huge):
    def cut(x):
        return x[:huge], x[-huge:], x[::huge], x[::-huge], x[huge:], x[huge:-huge:-1]

    x = counting([3])
    for run in (cut, tf.function(cut), tf.function(cut, input_signature=[tf.TensorSpec([None])])):
        assert [y.numpy().tolist() for y in run(tf.constant(x))] == [y.tolist() for y in cut(x)]


def test_a_tensor_index_is_checked_when_the_graph_runs():
    pick = tf.function(lambda x, i, step: x[i, ::step])
    x = tf.constant(counting([3, 2]))
    for i, step, message in [(3, 1, "index 3"), (-4, 1, "index -4"), (0, 0, "must not be zero")]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            pick(x, tf.constant(i), tf.constant(step))
    assert pick(x, tf.constant(-3), tf.constant(-1)).numpy().tolist() == [1, 0]


@pytest.mark.parametrize("key", [1.0, "a", slice(0.5), np.array([0, 1]), [[0, 1]], (0, [0]), (0, True)])
def test_other_keys_point_to_gather(key):
    with pytest.raises(TypeError, match=r"tf\.gather"):
        tf.zeros([2, 2])[key]


def test_a_boolean_tensor_masks():
    x = tf.constant([[1, -2], [-3, 4]])
    assert x[x > 0].numpy().tolist() == [1, 4]
    assert x[np.array([False, True])].numpy().tolist() == [[-3, 4]]
    assert tf.function(lambda x: x[x < 0])(x).numpy().tolist() == [-2, -3]


def test_strings_and_variables_can_be_sliced():
    assert tf.constant(["a", "b"])[-1].numpy() == b"b"
    variable = tf.Variable([1, 2, 3])
    tail = variable[1:]
    tf.function(lambda: variable.assign_add([10, 10, 10]))()
    assert tail.numpy().tolist() == [2, 3]
