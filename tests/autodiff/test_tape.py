"""GradientTape and ForwardAccumulator, topic by topic."""

import gc
import weakref

import numpy as np
import pytest
from support.derivatives import close, finite_differences, sample, slope, wide

import tailrace as tf

both_modes = pytest.mark.parametrize("mode", [lambda function: function, tf.function], ids=["eager", "graph"])


def test_gradients_come_in_the_structure_of_the_sources():
    w, b = tf.Variable([[1.0], [2.0]]), tf.Variable([0.5])
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.constant([[3.0, 4.0]]) @ w + b)
    found = tape.gradient(loss, {"w": w, "rest": (b,)})
    close(found["w"], [[3.0], [4.0]])
    close(found["rest"][0], [1.0])


def test_a_module_is_trained_through_its_variables():
    model = tf.Module()
    model.scale, model.frozen = tf.Variable(2.0), tf.Variable(3.0, trainable=False)
    with tf.GradientTape() as tape:
        y = model.scale * model.frozen
    assert [float(g) for g in tape.gradient(y, model.trainable_variables)] == [3.0]


def test_only_trainable_variables_are_watched_unasked():
    trained, frozen, constant = tf.Variable(2.0), tf.Variable(3.0, trainable=False), tf.constant(4.0)
    derived = trained + 1.0
    with tf.GradientTape() as tape:
        y = trained * frozen * constant * derived
    first, *others = tape.gradient(y, [trained, frozen, constant, derived])
    assert float(first) == 36.0
    assert others == [None, None, None]
    assert [id(v) for v in tape.watched_variables()] == [id(trained)]


def test_watching_can_be_left_entirely_to_the_user():
    a, b, frozen = tf.Variable(2.0), tf.Variable(3.0), tf.Variable(5.0, trainable=False)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch([b, frozen])
        y = a * b * frozen
    by_a, by_b, by_frozen = tape.gradient(y, [a, b, frozen])
    assert (by_a, float(by_b), float(by_frozen)) == (None, 10.0, 6.0)


def test_intermediate_results_and_variables_can_be_sources_and_targets():
    v = tf.Variable(3.0)
    with tf.GradientTape(persistent=True) as tape:
        y = v * v
        z = y * y
    assert [float(g) for g in tape.gradient(z, [y, v])] == [18.0, 108.0]
    assert float(tape.gradient(v, v)) == 1.0


def test_several_targets_and_their_elements_are_summed_or_weighted():
    x = tf.Variable([1.0, 2.0])
    with tf.GradientTape(persistent=True) as tape:
        squares, total = x * x, tf.reduce_sum(x)
    close(tape.gradient({"a": squares, "b": total}, x), [3.0, 5.0])
    close(tape.gradient([squares, total], x, [tf.constant([1.0, 10.0]), None]), [3.0, 41.0])
    close(tape.gradient(squares, x, tf.constant(2.0)), [4.0, 8.0])
    with pytest.raises(ValueError, match="2 output gradients for 1 targets"):
        tape.gradient(squares, x, [1.0, 2.0])


def test_python_control_flow_records_only_the_path_taken():
    a, b = tf.Variable(2.0), tf.Variable(3.0)
    with tf.GradientTape() as tape:
        y = a * a if a > 0 else b
    by_a, by_b = tape.gradient(y, [a, b])
    assert (float(by_a), by_b) == (4.0, None)


def test_what_breaks_the_chain():
    x, state = tf.Variable([1.0, 2.0]), tf.Variable([0.0, 0.0])
    with tf.GradientTape(persistent=True) as tape:
        through_numpy = tf.constant(np.mean((x * x).numpy()))
        through_integers = tf.cast(tf.cast(x, tf.int32), tf.float32)
        state.assign_add(x)
        through_state = state * state
        stopped = tf.stop_gradient(x * x)
    for y in (through_numpy, through_integers, through_state, stopped, tf.floor(x)):
        assert tape.gradient(y, x) is None
    close(tape.gradient(stopped, x, unconnected_gradients=tf.UnconnectedGradients.ZERO), [0.0, 0.0])


def test_integers_have_no_gradient():
    n = tf.constant(3)
    with tf.GradientTape() as tape:
        tape.watch(n)
        y = n * n
    assert tape.gradient(y, n) is None


def test_complex_gradients_are_conjugated():
    close(slope(lambda z: z * z)(tf.constant(1 + 2j)), 2 - 4j)


def test_a_tape_that_is_not_persistent_works_once_and_lets_go():
    x = tf.Variable(2.0)
    with tf.GradientTape() as tape:
        hidden = tf.exp(x)
        y = hidden * hidden
    kept = weakref.ref(hidden)
    del hidden
    assert kept() is not None
    tape.gradient(y, x)
    gc.collect()
    assert kept() is None
    with pytest.raises(RuntimeError, match="persistent"):
        tape.jacobian(y, x)


@both_modes
def test_recording_can_be_paused_or_reset(mode):
    x = tf.Variable(2.0)

    @mode
    def gradients():
        with tf.GradientTape() as paused, tf.GradientTape() as restarted:
            y = x * x
            restarted.reset()
            with paused.stop_recording():
                y += x * 10.0
        return paused.gradient(y, x, unconnected_gradients="zero"), restarted.gradient(y, x)

    assert [float(g) for g in gradients()] == [0.0, 10.0]


def test_tapes_are_independent_and_can_be_entered_again():
    x = tf.constant(2.0)
    tape = tf.GradientTape()
    with tape, tf.GradientTape() as other:
        tape.watch(x)
        y = x * x
    with tape:
        z = y * x
    assert float(tape.gradient(z, x)) == 12.0
    assert other.gradient(y, x) is None


def test_a_persistent_tape_records_its_own_gradient():
    x = tf.Variable(2.0)
    with tf.GradientTape(persistent=True) as tape:
        first = tape.gradient(x**3, x)
    assert float(tape.gradient(first, x)) == 12.0


def test_misuse_is_named():
    x, tape = tf.constant(1.0), tf.GradientTape(persistent=True)
    with pytest.raises(ValueError, match="not recording"):
        tape.reset()
    with pytest.raises(ValueError, match=r"expected tf\.Tensor"):
        tape.watch(1.0)
    with pytest.raises(TypeError, match="None"):
        tape.gradient(None, x)
    with pytest.raises(ValueError, match="unconnected_gradients"):
        tape.gradient(x, x, unconnected_gradients="ones")
    with tape, pytest.raises(ValueError, match="still recording"), tape:
        pass


@both_modes
def test_a_penalty_on_the_input_gradient_trains_the_weights(mode):
    x = sample(2, 3)

    def penalty(w):
        return tf.norm(slope(lambda x: tf.tanh(x @ w))(x))

    w = sample(3, 2, seed=1)
    close(mode(slope(penalty))(w), finite_differences(penalty, w))


@both_modes
def test_a_table_that_is_only_gathered_from_gets_rows(mode):
    table = tf.Variable(np.arange(8, dtype=np.float32).reshape(4, 2))

    @mode
    def gradients():
        with tf.GradientTape(persistent=True) as tape:
            sparse = tf.reduce_sum(tf.gather(table, [[3], [1]])) + tf.reduce_sum(2 * tf.gather(table, 3))
            dense = sparse + tf.reduce_sum(table)
        return tape.gradient(sparse, table), tape.gradient(dense, table)

    sparse, dense = gradients()
    assert isinstance(sparse, tf.IndexedSlices)
    assert sorted(sparse.indices.numpy()) == [1, 3, 3]
    close(tf.convert_to_tensor(sparse), [[0, 0], [1, 1], [0, 0], [3, 3]])
    close(dense.numpy(), [[1, 1], [2, 2], [1, 1], [4, 4]])


def test_gradients_and_hessians_need_a_graph_but_no_tape():
    v = tf.Variable(2.0)

    @tf.function
    def derivatives(x):
        doubled = 2 * x
        y = tf.reduce_sum(doubled * x * v)
        return (
            tf.gradients(y, [x, v]),
            tf.gradients(y, x, grad_ys=10.0, stop_gradients=[doubled]),
            tf.hessians(y, x),
            tf.gradients(doubled, [v]),
        )

    (by_x, by_v), (partial,), (hessian,), unconnected = derivatives(tf.constant([1.0, 2.0]))
    close(by_x, [8.0, 16.0])
    close(by_v, 10.0)
    close(partial, [40.0, 80.0])
    close(hessian, 8 * np.eye(2))
    assert unconnected == [None]
    with pytest.raises(RuntimeError, match="GradientTape"):
        tf.gradients(v, v)


def test_a_tape_and_tf_gradients_can_share_a_loop():
    @tf.function
    def both(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            (y,) = tf.while_loop(lambda y: y < 10.0, lambda y: [y * x], [x])
        return tf.gradients(y, x)[0], tape.gradient(y, x)

    assert [float(g) for g in both(tf.constant(2.0))] == [32.0, 32.0]


def curve(x):
    return tf.sin(x) * tf.reduce_sum(x * x)


@both_modes
def test_forward_mode_gives_the_jacobian_times_a_vector(mode):
    x, direction, v = sample(3), sample(3, seed=1), tf.Variable(wide(2.0))

    @mode
    def products(x):
        with tf.autodiff.ForwardAccumulator([x, v], [direction, wide(0.5)]) as accumulator:
            y = curve(x) * v
        return accumulator.jvp({"y": y, "x": x, "v": v, "other": direction})

    found = products(x)
    close(found["y"], 2 * finite_differences(curve, x) @ direction.numpy() + 0.5 * curve(x))
    close(found["x"], direction)
    close(found["v"], 0.5)
    assert found["other"] is None


@both_modes
def test_forward_and_reverse_mode_nest_in_any_order(mode):
    x, direction = sample(3), sample(3, seed=1)

    def along(function):
        def product(x):
            with tf.autodiff.ForwardAccumulator(x, direction) as accumulator:
                y = function(x)
            return accumulator.jvp(y)

        return product

    def total(x):
        return tf.reduce_sum(curve(x))

    expected = finite_differences(slope(total), x) @ direction.numpy()
    close(mode(along(slope(total)))(x), expected)
    close(mode(slope(along(total)))(x), expected)
    close(mode(along(along(total)))(x), expected @ direction.numpy())
    close(along(along(mode(total)))(x), expected @ direction.numpy())


def test_a_primal_cannot_be_given_twice():
    x = tf.constant(1.0)
    with pytest.raises(ValueError, match="multiple times"):
        tf.autodiff.ForwardAccumulator([x, x], [x, x])


@pytest.mark.parametrize("function", [tf.sqrt, tf.math.rsqrt, tf.math.reciprocal])
def test_a_masked_pole_adds_no_nan(function):
    masked = slope(lambda x: tf.where(x > 0, function(x), 0))
    x = wide([0, -1, 4])
    for run in (masked, tf.function(masked)):
        close(run(x), [0, 0, slope(function)(x)[2]])


@pytest.mark.parametrize(
    ("function", "expected"), [(tf.sqrt, 0.5), (tf.math.rsqrt, 0.5), (tf.math.reciprocal, 2.0)]
)
def test_a_zero_gradient_still_has_a_second_derivative(function, expected):
    close(slope(slope(lambda x: (function(x) - 1) ** 2))(wide(1)), expected)
