"""An eager tape around a compiled function."""

import numpy as np
import pytest
from support.derivatives import close, finite_differences, sample, slope

import tailrace as tf
from tailrace._src.function.program import Program
from tailrace._src.primitives.linalg.matmul import MATMUL


def test_the_gradient_repeats_no_effect_and_traces_nothing(capsys):
    w, traces = tf.Variable(3.0), []

    @tf.function
    def use_then_change(x):
        traces.append(None)
        tf.print("ran")
        y = w * w * x
        w.assign_add(1.0)
        return y

    for value in (3.0, 4.0):
        x = tf.constant(2.0)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = use_then_change(x)
        assert [float(g) for g in tape.gradient(y, [w, x])] == [4 * value, value**2]
    assert (float(w), len(traces), capsys.readouterr().err) == (5.0, 1, "ran\nran\n")


def test_each_output_reaches_only_its_own_inputs():
    inputs = [tf.constant(x) for x in (2.0, 5.0, 7.0)]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        square, same, count = tf.function(lambda a, b, _: (a * a, b, tf.size(a)))(*inputs)
    as_floats = lambda gs: [None if g is None else float(g) for g in gs]  # noqa: E731
    assert as_floats(tape.gradient(square, inputs)) == [4.0, None, None]
    assert as_floats(tape.gradient(same, inputs)) == [None, 1.0, None]
    assert as_floats(tape.gradient(count, inputs)) == [None, None, None]


def test_one_tensor_may_be_two_arguments_and_a_capture():
    x, other = tf.constant(2.0), tf.constant(5.0)
    function = tf.function(lambda a, b: a * b * b * x)
    assert float(slope(lambda x: function(x, x))(x)) == 32.0
    assert float(slope(lambda x: function(other, x))(x)) == 60.0
    assert float(slope(lambda _: function(other, other))(x)) == 125.0


def test_a_variable_argument_is_not_mixed_up_with_an_earlier_one():
    function = tf.function(lambda a, b: a * a * b)
    u, v = tf.Variable(2.0), tf.Variable(3.0)
    for a, b, expected in ((u, v, 12.0), (v, u, 9.0), (u, u, 12.0), (v, v, 0.0)):
        with tf.GradientTape() as tape:
            y = function(a, b)
        assert float(tape.gradient(y, u, unconnected_gradients="zero")) == expected


def test_rows_of_a_table_stay_rows():
    table = tf.Variable(np.ones((5, 2), np.float32))
    with tf.GradientTape() as tape:
        y = tf.function(lambda ids: tf.gather(table, ids) * 2.0)(tf.constant([4, 1]))
    gradient = tape.gradient(y, table)
    assert gradient.indices.numpy().tolist() == [4, 1]
    close(gradient.values, np.full((2, 2), 2.0))


def test_a_variable_that_a_callback_writes_is_read_as_it_was_then():
    v = tf.Variable(2.0)

    @tf.function
    def program(x):
        x = x * v
        tf.py_function(lambda: v.assign_add(1.0), [], [])
        return x * v

    assert float(slope(program)(tf.constant(1.0))) == 6.0
    assert float(v) == 3.0


def test_a_jacobian_and_its_own_gradient():
    calls = tf.Variable(0)

    def program(x):
        calls.assign_add(1)
        for _ in tf.range(2):
            x = tf.sin(x) * tf.reduce_sum(x)
        return x

    def jacobian_of(function):
        def jacobian(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = function(x)
            return tape.jacobian(y, x)

        return jacobian

    x, function = sample(3), tf.function(program)
    close(jacobian_of(function)(x), finite_differences(program, x))
    expected = slope(jacobian_of(program))(x)
    calls.assign(0)
    close(slope(jacobian_of(function))(x), expected)
    assert int(calls) == 1


def products_of_each_program(monkeypatch):
    """Return a list that gets the number of matrix products in each graph that is compiled."""
    counts, compile_graph = [], Program._executable

    def counting(self, graph):
        counts.append(sum(node.primitive is MATMUL for node in graph.walk()))
        return compile_graph(self, graph)

    monkeypatch.setattr(Program, "_executable", counting)
    return counts


def layers(count):
    rng = np.random.default_rng(0)
    return [tf.Variable(rng.standard_normal((64, 64)) / 8) for _ in range(count)]


@pytest.mark.parametrize(("frozen", "products"), [(0, [3, 5]), (2, [3, 1])])
def test_the_gradient_repeats_no_product(frozen, products, monkeypatch):
    weights, x, calls = layers(3), tf.constant(sample(40, 64)), tf.Variable(0)

    def network(x):
        calls.assign_add(1)
        for w in weights:
            x = tf.tanh(x @ w)
        return x

    def gradients(function):
        with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
            tape.watch(weights[frozen:])
            y = function(x)
        return [tape.gradient(y, weights[frozen:]) for _ in range(2)]

    wanted, counts = gradients(network), products_of_each_program(monkeypatch)
    close(gradients(tf.function(network, [tf.TensorSpec([None, 64], tf.float64)])), wanted)
    assert (counts, int(calls)) == (products, 2)


def test_scores_of_unknown_length_are_not_kept():
    attend = tf.function(lambda x: tf.nn.softmax(tf.matmul(x, x, transpose_b=True)) @ x)
    with tf.GradientTape() as tape:
        tape.watch(x := tf.constant(sample(10, 64)))
        attend.get_concrete_function(tf.TensorSpec([None, 64], tf.float64))(x)
    (record,) = tape._recorder.records
    assert [tuple(y.shape) for y in record.attrs["call"].residuals] == [(10, 64)]


def test_the_next_order_goes_through_kept_values():
    (w,) = layers(1)

    def energy(x):
        factor = tf.linalg.cholesky(tf.matmul(x, x, transpose_a=True) + tf.eye(64, dtype=x.dtype))
        return tf.reduce_sum(tf.sin(factor @ w))

    def curvature(function):
        return slope(lambda x: tf.reduce_sum(slope(function)(x) ** 2))(tf.constant(sample(40, 64)))

    close(curvature(tf.function(energy)), curvature(energy))
