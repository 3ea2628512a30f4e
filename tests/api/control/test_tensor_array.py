import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tailrace as tf
from tailrace._src.core import dispatch

ROWS = np.arange(6, dtype=np.float32).reshape(3, 2)


def array(size, **options):
    return tf.TensorArray(tf.float32, size, **options)


def test_unwritten_entries_are_zeros(run):
    def f(x, i):
        a = array(3).write(i, x)
        return a.stack(), a.read(0), a.read(i), a.read(i), a.size(), a.concat(), a.gather([i, 0])

    stacked, unwritten, written, again, size, joined, gathered = run(f, [1.0, -0.0], 1)
    assert_array_equal(stacked, [[0, 0], [1, 0], [0, 0]])
    assert np.signbit(stacked.numpy()[1, 1]) and not np.signbit(stacked.numpy()[0, 0])
    assert_array_equal([unwritten, written, again], [[0, 0], [1, 0], [1, 0]])
    assert (size.dtype, int(size)) == (tf.int32, 3)
    assert_array_equal(joined, [0, 0, 1, 0, 0, 0])
    assert_array_equal(gathered, [[1, 0], [0, 0]])


def test_unknown_dimensions_come_from_any_written_entry():
    @tf.function(input_signature=[tf.TensorSpec([None])])
    def f(x):
        a = array(3).write(2, x)
        return a.stack(), a.read(0)

    stacked, unwritten = f(tf.constant([1.0, 2.0]))
    assert_array_equal(stacked, [[0, 0], [0, 0], [1, 2]])
    assert_array_equal(unwritten, [0, 0])


def test_dynamic_size(run):
    assert_array_equal(run(lambda i: array(0, dynamic_size=True).write(i, 5).stack(), 2), [0, 0, 5])


def test_unstack_scatter_and_split(run):
    def f(x, indices, lengths):
        parts = array(2, infer_shape=False).split(x, lengths)
        return (
            array(4).unstack(x).stack(),
            array(4).scatter(indices, x).stack(),
            parts.read(1),
            parts.concat(),
        )

    unstacked, scattered, part, joined = run(f, ROWS, [3, 0, 1], [1, 2])
    assert_array_equal(unstacked, ROWS)
    assert_array_equal(scattered, [[2, 3], [4, 5], [0, 0], [0, 1]])
    assert_array_equal(part, ROWS[1:])
    assert_array_equal(joined, ROWS)


def test_empty(run):
    def f():
        shaped = array(0, element_shape=[2, 3])
        return array(0).stack(), shaped.stack(), shaped.concat(), shaped.gather([])

    assert [x.shape for x in run(f)] == [(0,), (0, 2, 3), (0, 3), (0, 2, 3)]


def test_static_shapes_survive_a_loop():
    @tf.function
    def f(x):
        fixed, growing = array(3), array(0, dynamic_size=True)
        for i in tf.range(3):
            fixed, growing = fixed.write(i, x), growing.write(i, x)
        assert fixed.element_shape == [2]
        return fixed.stack(), growing.stack()

    outputs = f.get_concrete_function(tf.TensorSpec([2])).structured_outputs
    assert [x.shape.as_list() for x in outputs] == [[3, 2], [None, 2]]


def test_branches_may_give_different_sizes(run):
    def f(p):
        return tf.cond(p, lambda: array(1).write(0, 1.0), lambda: array(2).write(1, 2.0)).stack()

    assert_array_equal(run(f, False), [0, 2])


def recurrence(x, n):
    a = array(n)
    for i in tf.range(n):
        a = a.write(i, 2 * (a.read(i - 1) if i > 0 else x))
    return a.stack()


def sum_of_earlier(x, n):
    a = array(n)
    for i in tf.range(n):
        total = x
        for j in tf.range(i):
            total += a.read(j)
        a = a.write(i, total)
    return a.stack()


def recurrence_with_functions(x, n):
    def body(i, a):
        return i + 1, a.write(i, 2 * tf.cond(i > 0, lambda: a.read(i - 1), lambda: x))

    return tf.while_loop(lambda i, _: i < n, body, (0, array(n)))[1].stack()


def stack_so_far(x, n):
    def body(i, a, last):
        last = tf.cond(i > 0, lambda: a.stack()[-1], lambda: last)
        return i + 1, a.write(i, x * tf.cast(2**i, tf.float32)), last

    _, a, last = tf.while_loop(lambda i, *_: i < n, body, (0, array(0, dynamic_size=True), x))
    return a.stack() + 0 * last


@pytest.mark.parametrize(
    ("f", "factors"),
    [
        (recurrence, [2, 4, 8]),
        (sum_of_earlier, [1, 2, 4]),
        (recurrence_with_functions, [2, 4, 8]),
        (stack_so_far, [1, 2, 4]),
    ],
)
def test_reading_before_the_first_traced_write(run, f, factors):
    def with_gradient(x, n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = f(x, n)
        assert y.shape.rank == 2
        return y, tape.gradient(y, x)

    y, gradient = run(with_gradient, [1.0, 3.0], 3)
    assert_array_equal(y, np.outer(factors, [1, 3]))
    assert_array_equal(gradient, [sum(factors)] * 2)


def test_gradient_skips_an_overwritten_entry(run):
    def f(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            a = array(3).unstack(x).write(1, x[0] * x[0])
            y = tf.reduce_sum(a.gather([1, 1, 2])) + tf.reduce_sum(a.concat())
        return tape.gradient(y, x)

    assert_allclose(run(f, ROWS), [[1, 7], [0, 0], [2, 2]])


def test_eager_work_is_linear(monkeypatch):
    def elements_made(n):
        made, wrap = [], dispatch.wrap
        with monkeypatch.context() as patch:
            patch.setattr(dispatch, "wrap", lambda v, t: made.append(getattr(v, "size", 1)) or wrap(v, t))
            x = tf.ones([n, 4])
            with tf.GradientTape() as tape:
                tape.watch(x)
                source, target = array(n).unstack(x), array(n)
                for i in range(n):
                    target = target.write(i, source.read(i) * 2)
                y = target.stack()
            assert_array_equal(tape.gradient(y, x), np.full([n, 4], 2))
        return sum(made)

    assert elements_made(200) < 11 * elements_made(20)


def test_an_eager_write_also_changes_the_array_in_place():
    a = array(1)
    a.write(0, 4.0).mark_used()
    assert_array_equal(a.stack(), [4])


def test_a_traced_write_that_is_dropped_warns():
    @tf.function
    def f():
        a = array(1, element_shape=[])
        a.write(0, 4.0)
        return a.stack()

    with pytest.warns(UserWarning, match="write to a TensorArray is lost"):
        f()


def test_flow_and_identity(run):
    def f(x):
        a = array(1).write(0, x).identity()
        assert (a.dtype, a.dynamic_size, a.handle, a.close()) == (tf.float32, False, None, None)
        return tf.TensorArray(tf.float32, flow=a.flow).stack()

    assert_array_equal(run(f, 2.0), [2])


@pytest.mark.parametrize("index", [-1, 2])
@pytest.mark.parametrize(
    "action",
    [
        lambda a, i: a.read(i),
        lambda a, i: a.write(i, 1.0).stack(),
        lambda a, i: a.scatter([i], [1.0]).stack(),
    ],
)
def test_an_index_out_of_range(run, action, index):
    error = tf.errors.OutOfRangeError if run.eager else tf.errors.InvalidArgumentError
    with pytest.raises(error, match=f"(?s)index {index} .*test_tensor_array.py"):
        run(lambda i: action(array(2, element_shape=[]), i), index)


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: array(None), ValueError, "size"),
        (lambda: array(2).write(0, tf.constant(1)), tf.errors.InvalidArgumentError, "dtype is float32"),
        (lambda: array(2).write(0, [1.0]).write(1, [1.0, 2.0]), ValueError, "infer_shape=False"),
        (lambda: array(2, element_shape=[3]).write(0, [1.0]), ValueError, "Incompatible shape"),
        (lambda: array(2).unstack(ROWS), ValueError, "Cannot unstack 3"),
        (lambda: array(2).stack(), tf.errors.InvalidArgumentError, "never written"),
        (lambda: array(2, element_shape=[None]).read(0), tf.errors.InvalidArgumentError, "never written"),
        (lambda: array(2).split(ROWS, [1, 1]).read(0), tf.errors.InvalidArgumentError, "add up to 2"),
        (lambda: array(3).split(ROWS, [1, 2]).read(0), tf.errors.InvalidArgumentError, "2 parts"),
        (
            lambda: array(2, infer_shape=False).write(0, [1.0]).write(1, [1.0, 2.0]).stack(),
            tf.errors.InvalidArgumentError,
            "shape",
        ),
    ],
)
def test_misuse(run, action, error, message):
    with pytest.raises(error, match=message):
        run(action)


@pytest.mark.parametrize("shape", [[2, 2], [None, 2], [None, None], None])
def test_concat_takes_unwritten_entries_for_zeros(shape):
    def f(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            joined = array(4).write(1, x).write(3, x * x).concat()
        return joined, tape.gradient(joined, x)

    x = ROWS[1:]
    joined, gradient = tf.function(f, input_signature=[tf.TensorSpec(shape)])(x)
    assert_array_equal(joined, np.concatenate([0 * x, x, 0 * x, x * x]))
    assert not np.signbit(joined).any()
    assert_array_equal(gradient, 1 + 2 * x)


def test_concat_refuses_an_unwritten_entry_of_doubtful_shape(run):
    def uneven(x, n):
        return array(3, infer_shape=False).write(0, x).write(2, x[:n]).concat()

    assert run(uneven, ROWS, 3).shape == (9, 2)
    with pytest.raises(tf.errors.InvalidArgumentError, match="differ in length"):
        run(uneven, ROWS, 1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="never written"):
        run(lambda: array(3, element_shape=[None, 2]).concat())


def test_concat_of_one_scalar_is_that_scalar(run):
    def f(i):
        return array(0, dynamic_size=True).write(i, 5.0).concat()

    assert run(f, 0).numpy().tolist() == 5
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot join scalars"):
        run(f, 1)
