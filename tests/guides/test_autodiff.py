"""What TensorFlow's basic and advanced guides to automatic differentiation teach, in both modes."""

import numpy as np
import pytest

import tailrace as tf


@pytest.fixture(params=["eager", "graph"])
def run(request):
    """Call a function, and return its result with lists and numbers for tensors."""

    def call(function):
        result = (tf.function(function) if request.param == "graph" else function)()
        return tf.nest.map_structure(lambda x: None if x is None else x.numpy().tolist(), result)

    return call


def test_gradients_come_in_the_structure_of_their_sources(run):
    w, b = tf.Variable([[1.0], [2.0]]), tf.Variable([0.5])

    def gradients():
        with tf.GradientTape(persistent=True) as tape:
            loss = tf.reduce_mean(([[1.0, 3.0]] @ w + b) ** 2)
        return tape.gradient(loss, [w, b]), tape.gradient(loss, {"bias": b})

    assert run(gradients) == ([[[15], [45]], [15]], {"bias": [15]})


def test_gradients_for_the_variables_of_a_module(run):
    model = tf.Module()
    model.scale, model.shift = tf.Variable(2.0), tf.Variable(1.0)

    def gradients():
        with tf.GradientTape() as tape:
            y = model.scale * 5 + model.shift
        return tape.gradient(y, model.trainable_variables)

    assert run(gradients) == (5, 1)


def test_only_trainable_variables_are_watched_unasked(run):
    trained, frozen = tf.Variable(3.0, name="trained"), tf.Variable(3.0, trainable=False)

    def gradients():
        derived, constant = trained + 1.0, tf.constant(3.0)
        with tf.GradientTape() as tape:
            y = trained**2 + frozen**2 + derived**2 + constant**2
        assert [v.name for v in tape.watched_variables()] == ["trained:0"]
        return tape.gradient(y, [trained, frozen, derived, constant])

    assert run(gradients) == [6, None, None, None]


def test_choosing_what_is_watched(run):
    a, b = tf.Variable(1.0), tf.Variable(0.0)

    def gradients():
        c = tf.constant(4.0)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch([b, c])
            y = tf.math.sin(a) + tf.nn.softplus(b) + c * c
        return tape.gradient(y, [a, b, c])

    assert run(gradients) == [None, 0.5, 8]


def test_intermediate_results_and_persistent_tapes(run):
    def gradients():
        x = tf.constant(2.0)
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            y = x * x
            z = y * y
        return tape.gradient(z, y), tape.gradient(z, x), tape.gradient(y, x)

    assert run(gradients) == (8, 32, 4)


def test_a_plain_tape_serves_once():
    x = tf.Variable(1.0)
    with tf.GradientTape() as tape:
        y = x * x
    tape.gradient(y, x)
    with pytest.raises(RuntimeError):
        tape.gradient(y, x)


def test_several_targets_are_summed(run):
    x = tf.Variable(2.0)

    def gradients():
        with tf.GradientTape(persistent=True) as tape:
            square, inverse, vector = x**2, 1 / x, x * [3.0, 5.0]
        return tape.gradient({"a": square, "b": inverse}, x), tape.gradient(vector, x)

    assert run(gradients) == (3.75, 8)


def test_an_elementwise_derivative(run):
    def slopes():
        x = tf.linspace(-4.0, 4.0, 9)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.nn.sigmoid(x)
        return tape.gradient(y, x), y * (1 - y)

    np.testing.assert_allclose(*run(slopes), rtol=1e-5)


def test_eager_control_flow_connects_only_the_branch_taken():
    x, a, b = tf.constant(1.0), tf.Variable(2.0), tf.Variable(3.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = a if x > 0 else b**2
    da, db, dx = tape.gradient(y, [a, b, x])
    assert (float(da), db, dx) == (1, None, None)


def test_why_a_gradient_is_none():
    v, other = tf.Variable([2.0, 3.0]), tf.Variable([1.0, 1.0])
    replaced, integers = v + 1, tf.constant(4)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(integers)
        from_replaced, through_numpy = replaced * 2, tf.reduce_mean(np.mean(v**2, keepdims=True))
        from_integers = integers * integers
        other.assign_add(v)
        through_state = other**2
    assert tape.gradient(from_replaced, replaced) is None
    assert tape.gradient(through_numpy, v) is None
    assert tape.gradient(from_integers, integers) is None
    assert tape.gradient(through_state, v) is None
    zeros = tape.gradient(through_state, v, unconnected_gradients=tf.UnconnectedGradients.ZERO)
    assert zeros.numpy().tolist() == [0, 0]


def test_stopping_and_resetting_a_recording(run):
    x, y = tf.Variable(2.0), tf.Variable(3.0)

    def paused():
        with tf.GradientTape() as tape:
            first = x**2
            with tape.stop_recording():
                second = y**2
            z = first + second
        return tape.gradient(z, {"x": x, "y": y})

    def reset():
        with tf.GradientTape() as tape:
            second = y**2
            tape.reset()
            z = x**2 + second
        return tape.gradient(z, {"x": x, "y": y})

    def stopped():
        with tf.GradientTape() as tape:
            z = x**2 + tf.stop_gradient(y**2)
        return tape.gradient(z, {"x": x, "y": y})

    assert run(paused) == run(reset) == run(stopped) == {"x": 4, "y": None}


def test_a_custom_gradient_clips_on_the_way_back(run):
    @tf.custom_gradient
    def clip_backward(y):
        return y, lambda dy: tf.clip_by_norm(dy, 0.25)

    v = tf.Variable(3.0)

    def gradient():
        with tf.GradientTape() as tape:
            y = clip_backward(v * v)
        return tape.gradient(y, v)

    assert run(gradient) == 1.5


def test_tapes_side_by_side_and_nested(run):
    v = tf.Variable(2.0)

    def side_by_side():
        a, b = tf.constant(0.0), tf.constant(0.0)
        with tf.GradientTape() as first, tf.GradientTape() as second:
            first.watch(a)
            second.watch(b)
            y = tf.reduce_sum(tf.math.sin(a) + tf.nn.sigmoid(b))
        return first.gradient(y, a), second.gradient(y, b)

    def nested():
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                y = v * v * v
            slope = inner.gradient(y, v)
        return slope, outer.gradient(slope, v)

    assert run(side_by_side) == (1, 0.25)
    assert run(nested) == (12, 12)


def test_a_penalty_on_the_gradient_of_the_input(run):
    w = tf.Variable([[3.0], [4.0]])

    def gradient():
        x = tf.ones([1, 2])
        with tf.GradientTape() as outer:
            with tf.GradientTape(watch_accessed_variables=False) as inner:
                inner.watch(x)
                y = tf.reduce_sum(x @ w)
            penalty = tf.norm(inner.gradient(y, x))
        return outer.gradient(penalty, w)

    np.testing.assert_allclose(run(gradient), [[0.6], [0.8]], rtol=1e-6)


def test_jacobians_for_a_scalar_and_a_tensor_source(run):
    shift, w = tf.Variable(0.0), tf.Variable(np.ones([2, 3], np.float32))

    def jacobians():
        with tf.GradientTape(persistent=True) as tape:
            squares = (tf.constant([1.0, 2.0]) + shift) ** 2
            y = tf.constant([[1.0, 2.0], [3.0, 4.0]]) @ w
        return tape.jacobian(squares, shift), tape.jacobian(y, w), tape.gradient(y, w)

    by_shift, by_w, summed = run(jacobians)
    assert by_shift == [2, 4] and np.shape(by_w) == (2, 3, 2, 3)
    np.testing.assert_array_equal(np.sum(by_w, (0, 1)), summed)


def test_a_newton_step_with_the_hessian(run):
    a, w = np.array([[2, 1], [1, 3]], np.float32), tf.Variable([[5.0], [-4.0]])

    def step():
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                loss = tf.reduce_sum((w - 1) * (a @ (w - 1))) / 2
            gradient = inner.gradient(loss, w)
        size = tf.reduce_prod(w.shape)
        hessian = tf.reshape(outer.jacobian(gradient, w), [size, size])
        return hessian, w - tf.linalg.solve(hessian, gradient)

    hessian, minimum = run(step)
    assert hessian == a.tolist()
    np.testing.assert_allclose(minimum, [[1], [1]], rtol=1e-5)


def test_a_batch_jacobian_is_the_diagonal_of_the_whole(run):
    def jacobians():
        x = tf.reshape(tf.range(6.0), [3, 2]) / 4
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            y = tf.nn.elu(x @ tf.constant([[1.0, -2.0, 0.5], [0.5, 1.0, -3.0]]))
        return tape.batch_jacobian(y, x), tf.einsum("bybx->byx", tape.jacobian(y, x))

    np.testing.assert_allclose(*run(jacobians), rtol=1e-5)
