"""What is known of results while tracing, when some dimensions or ranks are not."""

import itertools

import numpy as np
import pytest

import tailrace as tf
from tailrace._src.primitives.control import unknown_rank


def traced(function, *shapes, dtype=tf.float32):
    specs = [shape if isinstance(shape, tf.TensorSpec) else tf.TensorSpec(shape, dtype) for shape in shapes]
    return tf.function(function, autograph=False).get_concrete_function(*specs)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda x: tf.reshape(x, [tf.shape(x)[0], -1]), [None, 12]),
        (lambda x: tf.reshape(x, [-1, tf.shape(x)[2] // 2]), [None, 2]),
        (lambda x: tf.reshape(x, tf.concat([tf.shape(x)[:-1], [2, 2]], 0)), [None, 3, 2, 2]),
        (lambda x: tf.zeros(tf.shape(x)), [None, 3, 4]),
        (lambda x: tf.zeros(tf.shape(x, tf.int64)[:0:-1]), [4, 3]),
        (lambda x: tf.zeros(tf.stack(tf.unstack(tf.shape(x))[1:])), [3, 4]),
        (lambda x: tf.range(tf.shape(x)[1]), [3]),
        (lambda x: tf.eye(tf.shape(x)[-1], batch_shape=tf.shape(x)[:1]), [None, 4, 4]),
        (lambda x: x[tf.shape(x)[0] - 1], [3, 4]),
        (lambda x: x[1:, ::2, None, -1], [None, 2, 1]),
        (lambda x: tf.slice(x, [tf.shape(x)[0] - 2, 0, 1], [2, -1, -1]), [2, 3, 3]),
        (lambda x: tf.pad(x, [[1, 1], [2, 0], [0, 1]], "REFLECT"), [None, 5, 5]),
        (lambda x: tf.tile(x, [tf.shape(x)[0], 2, 1]), [None, 6, 4]),
        (lambda x: tf.repeat(x, [1, 0, 4], 1), [None, 5, 4]),
        (lambda x: tf.roll(x, tf.shape(x)[0], 1), [None, 3, 4]),
        (lambda x: tf.split(x, [1, -1], 2)[1], [None, 3, 3]),
        (lambda x: tf.where(x > 0), [None, 3]),
        (lambda x: tf.ensure_shape(x, [7, None, None]), [7, 3, 4]),
        (lambda x: tf.squeeze(x), None),
    ],
)
def test_with_an_unknown_batch(call, expected):
    assert traced(call, [None, 3, 4]).structured_outputs.shape == tf.TensorShape(expected)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (tf.shape, [None]),
        (tf.rank, []),
        (tf.size, []),
        (lambda x: tf.reshape(x, [-1, 2]), [None, 2]),
        (lambda x: tf.transpose(x, [1, 0]), [None, None]),
        (lambda x: tf.zeros([tf.shape(x)[0], 3]), [None, 3]),
        (tf.squeeze, None),
        (tf.transpose, None),
        (lambda x: x[0], None),
        (lambda x: x[:, :, :, :, :, :, 0], None),
        (lambda x: tf.boolean_mask(x, x > 0), None),
        (tf.reduce_mean, []),
        (lambda x: tf.reduce_sum(x, 20), None),
        (lambda x: tf.reduce_sum(x, keepdims=True), None),
        (lambda x: tf.reshape([x, x], [-1]), [None]),
        (lambda x: tf.concat([x, tf.ones([2, 3])], 0), [None, 3]),
        (lambda x: tf.stack([x, tf.ones([2, 3])], 1), [2, 2, 3]),
        (lambda x: tf.stack([[x, x], [1.0, 2.0]]), [2, 2]),
        (lambda x: tf.tile(x, [2] * 9), [None] * 9),
        (lambda x: tf.broadcast_to(x, [4, 3]), [4, 3]),
        (lambda x: tf.where(x > 0), [None, None]),
        (lambda x: tf.fill([2], x), [2]),
        (lambda x: tf.nn.max_pool2d(x, 2, 2, "SAME"), [None] * 4),
        (lambda x: tf.nn.conv2d(tf.ones([5, 4, 4, 1]), x, 1, "SAME"), [5, None, None, None]),
    ],
)
def test_with_an_unknown_rank(call, expected):
    assert traced(call, None).structured_outputs.shape == tf.TensorShape(expected)


@pytest.mark.parametrize(
    "call", [tf.reduce_sum, tf.squeeze, tf.nn.softmax, lambda x: x @ x, lambda x: tf.gather(x, [0], axis=1)]
)
def test_an_operation_that_waits_for_a_rank_is_traced_once_or_twice(call, monkeypatch):
    probes, probe = [], unknown_rank._probe
    monkeypatch.setattr(unknown_rank, "_probe", lambda *args: probes.append(args) or probe(*args))
    traced(call, None)
    assert 1 <= len(probes) <= 2


def test_a_rank_that_depends_on_a_value_is_not_claimed():
    contract = traced(lambda x, n: tf.tensordot(x, x, n), [2, 2], tf.TensorSpec([], tf.int32))
    assert contract.structured_outputs.shape.rank is None


def test_operands_of_unknown_rank_need_not_share_it():
    x, unranked = np.arange(24).reshape(2, 3, 4), tf.TensorSpec(None, tf.int64)
    pick = traced(lambda x, i, j: x[i, j:], None, None, None, dtype=tf.int64)
    np.testing.assert_array_equal(pick(x, np.int64(1), np.int64(2)), x[1, 2:])
    keep = traced(tf.boolean_mask, unranked, tf.TensorSpec(None, tf.bool))
    for mask in (x > 5, x[..., 0] > 5):
        np.testing.assert_array_equal(keep(x, mask), x[mask])


def test_squeeze_finds_the_ones_of_each_call():
    squeeze = traced(tf.squeeze, [None, 1, None])
    for shape in [(2, 1, 3), (1, 1, 3), (1, 1, 1)]:
        assert squeeze(tf.zeros(shape)).shape == np.zeros(shape).squeeze().shape


@pytest.mark.filterwarnings("ignore::tailrace.FallbackWarning")
def test_axes_may_be_known_only_when_the_graph_runs():
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    join = traced(lambda x, axis: tf.concat([x, x], axis), [2, 3], tf.TensorSpec([], tf.int32))
    assert join.structured_outputs.shape == [None, None]
    for axis in (0, -1):
        np.testing.assert_array_equal(join(x, np.int32(axis)), np.concatenate([x, x], axis))
    reshape = traced(tf.reshape, [2, 3], tf.TensorSpec([None], tf.int32))
    for shape in ([6], [3, -1, 1]):
        np.testing.assert_array_equal(reshape(x, np.int32(shape)), x.reshape(shape))


def test_an_operation_that_waits_for_a_rank_keeps_its_arguments_as_they_were():
    indices = np.array([1, 0])
    pick = traced(lambda x: tf.gather(x, indices), None)
    indices[:] = 0
    assert pick(tf.constant([5.0, 6.0])).numpy().tolist() == [6, 5]


def test_get_static_value():
    seen = {}

    def look(x):
        shape = tf.shape(x)
        values = {"x": x, "width": shape[1], "batch": shape[0], "sum": tf.constant([1, 2]) + 1}
        seen.update({name: tf.get_static_value(value) for name, value in values.items()})
        seen["partial"] = tf.get_static_value(shape, partial=True).tolist()
        assert tf.is_symbolic_tensor(x)

    traced(look, [None, 3])
    np.testing.assert_equal(seen, {"x": None, "width": 3, "batch": None, "sum": [2, 3], "partial": [None, 3]})
    assert tf.get_static_value(tf.Variable(1)) is None
    assert tf.get_static_value([1]) == [1]


def test_broadcast_static_shape():
    assert tf.broadcast_static_shape(tf.TensorShape([None, 1, 3]), tf.TensorShape([2, None])) == [None, 2, 3]
    assert tf.broadcast_static_shape(tf.TensorShape(None), tf.TensorShape([2])).rank is None


@pytest.mark.filterwarnings("ignore::tailrace.FallbackWarning")
@pytest.mark.parametrize("shape", [None, [None, 1]])
@pytest.mark.parametrize(
    "call", [lambda x, axis: x[()], lambda x, axis: tf.squeeze(x), lambda x, axis: tf.expand_dims(x, axis)]
)
def test_gradients_pass_through_operations_that_wait(call, shape):
    def gradients(x, axis):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = call(x, axis) ** 3
            first = inner.gradient(y, x)
        return first, outer.gradient(first, x)

    found = traced(gradients, shape, tf.TensorSpec([], tf.int32))(tf.constant([[1.0], [2.0]]), tf.constant(2))
    assert [g.numpy().tolist() for g in found] == [[[3], [12]], [[6], [12]]]


@pytest.mark.parametrize("spec", [[None, None, None], [None, None, 2], [None, 0, None], [None, 0, 2]])
def test_reshape_beside_a_size_that_turns_out_zero(spec):
    def f(x):
        a, b = tf.shape(x)[0], tf.shape(x)[1]
        shapes = [a, -1], [-1, b], [a, -1, 2], [a, b, -1], [a * 1, -1], [a, b + 0, -1]
        return [tf.shape(tf.reshape(x, shape)) for shape in shapes]

    graph = tf.function(f, input_signature=[tf.TensorSpec(spec)])
    for shape in itertools.product([0, 1, 3], [0, 1, 3], [2, 4]):
        if tf.TensorShape(spec).is_compatible_with(shape):
            x = tf.zeros(shape)
            assert [y.numpy().tolist() for y in graph(x)] == [y.numpy().tolist() for y in f(x)], shape
