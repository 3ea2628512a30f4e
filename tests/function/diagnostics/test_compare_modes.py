"""`tf.debugging.compare_modes`."""

import itertools
import linecache
import sys

import numpy as np
import pytest

import tailrace as tf

pytestmark = pytest.mark.filterwarnings("ignore::tailrace.StaleCaptureWarning")
compare = tf.debugging.compare_modes


def blamed(report):
    assert not report and not report.agree and report.file == __file__
    text = linecache.getline(report.file, report.line).strip()
    assert text in str(report)
    return text


def by_mode(eager, graph):
    return eager if tf.executing_eagerly() else graph


def test_a_training_step_agrees_and_leaves_no_trace():
    w, generator = tf.Variable(tf.ones([8, 8])), tf.random.Generator.from_seed(1)
    batches = iter(tf.data.Dataset.from_tensor_slices([1.0, 2.0]))

    @tf.function
    def step(x):
        noise = tf.random.normal([8]) + tf.random.normal([8], seed=77) + generator.normal([8])
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.tanh((x + noise) @ w) ** 2) * next(batches)
        w.assign_sub(tape.gradient(loss, w))
        return {"loss": loss, "none": None, "count": 1}

    tf.random.set_seed(3)
    expected, state = tf.random.normal([]), generator.state.numpy()
    tf.random.set_seed(3)
    report = compare(step, x=np.ones([4, 8], np.float32))
    assert report and report.agree and report.line is None and "agrees" in str(report)
    assert (w.numpy() == 1).all() and (generator.state.numpy() == state).all()
    assert tf.random.normal([]) == expected and float(next(batches)) == 1
    assert not tf.config.functions_run_eagerly()


def test_variables_of_a_first_call_are_made_and_keep_their_initial_values():
    made = []

    def lazy(x):
        if not made:
            made.append(tf.Variable(tf.random.normal([]) * 0 + 5))
        return made[0].assign_add(x)

    assert compare(lazy, 1.0) and float(made[0]) == 5


def test_arguments_are_converted_as_for_the_graph():
    f = tf.function(lambda x: x * 2, input_signature=[tf.TensorSpec([None])])
    assert compare(f, [1, 2])
    assert compare(lambda x: (x / 0, tf.strings.as_string(x), 0), tf.constant([0.0, 1.0]))


def test_the_first_line_that_differs_is_named():
    scale = 2.0

    @tf.function(on_stale="ignore")
    def f(x):
        a = x + 1
        b = a * scale
        c = b + 2
        return c

    f(tf.constant(1.0))
    # The eager `b` now equals the graph's `c`, which must not hide it.
    scale = 3.0
    report = compare(f, tf.constant(1.0))
    assert blamed(report) == "b = a * scale"
    assert "the result is 8. eagerly and 6. in the graph" in str(report) and "`b` is 6. eagerly" in str(
        report
    )


def test_a_difference_inside_a_compiled_callee():
    @tf.function
    def noisy(x):
        return x + np.random.default_rng().normal(size=x.shape)

    def f(x):
        y = tf.add(
            x * 2,
            x,
        )
        return tf.reduce_max(noisy(y))

    assert blamed(compare(f, tf.ones([20, 20]))).startswith("return x + np.random")


def test_a_difference_in_an_argument_belongs_to_the_caller():
    def helper(x):
        return x + 1

    def f(x):
        return helper(x * by_mode(1, 2))

    assert blamed(compare(f, tf.constant(1))) == "return helper(x * by_mode(1, 2))"


def test_gradients_before_the_difference_are_not_blamed():
    w = tf.Variable([1.0, 2.0])

    def f():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.sin(w) * w)
        gradients = tape.gradient(loss, [w])
        w.assign_sub(gradients[0] * by_mode(0.1, 0.2))
        return loss

    report = compare(f)
    assert blamed(report).startswith("w.assign_sub") and "variable 'Variable:0'" in str(report)
    assert w.numpy().tolist() == [1, 2]


def test_a_difference_in_a_later_iteration():
    def f(x):
        factors = iter([1, 1, 5, 1])
        for i in tf.range(4):
            y = x + i
            x = y * next(factors)
        return x

    assert blamed(compare(f, tf.constant(1))) == "x = y * next(factors)"


def test_a_write_that_only_the_graph_repeats():
    v, calls = tf.Variable(0), itertools.count()

    def f(x):
        if next(calls) == 0:
            v.assign_add(1)
        return x + 1

    assert blamed(compare(f, tf.constant(1))) == "v.assign_add(1)"
    assert int(v) == 0


@pytest.mark.parametrize(
    ("eager", "graph", "text"),
    [
        (np.ones(2), np.ones(3), "shape (2,) eagerly"),
        (tf.constant(1), tf.constant(1.0), "int32 of shape () eagerly"),
        ([1], [1, 2], "the result[1] is a value only in the graph"),
        (None, 1, "None eagerly"),
        (np.arange(20), np.arange(20) % 15, "at [15] is 15 eagerly and 0"),
    ],
)
def test_kinds_of_difference_in_a_result(eager, graph, text):
    report = compare(lambda: by_mode(eager, graph))
    assert not report and text in str(report)


def test_an_error_in_one_mode_is_a_difference():
    def unused(x):
        tf.gather(x, 5)
        return x

    def needs_a_value(x):
        return x.numpy()

    report = compare(unused, tf.ones([2]))
    assert blamed(report) == "tf.gather(x, 5)" and "only eager mode raises InvalidArg" in str(report)
    report = compare(needs_a_value, tf.ones([2]))
    assert blamed(report) == "return x.numpy()" and "only the graph raises AttributeError" in str(report)


def test_an_error_in_both_modes_is_raised_and_everything_is_restored():
    v, tracer = tf.Variable(0), sys.gettrace()

    def f(x):
        v.assign(1)
        tf.debugging.assert_positive(x)

    with pytest.raises(tf.errors.InvalidArgumentError):
        compare(f, tf.constant(-1))
    assert int(v) == 0 and sys.gettrace() is tracer and not tf.config.functions_run_eagerly()


def test_misuse():
    f = tf.function(lambda x: x)
    with pytest.raises(TypeError, match="Binding inputs"):
        compare(f)
    with pytest.raises(TypeError, match="concrete function"):
        compare(f.get_concrete_function(1))
    with pytest.raises(RuntimeError, match="outside"):
        tf.function(lambda: compare(f, 1))()
