"""What TensorFlow's introduction to graphs teaches, and its guide to graph optimisation."""

import contextlib

import numpy as np
import pytest

import tailrace as tf


def affine(x, w, b):
    return tf.matmul(x, w) + b


def clipped(x):
    if tf.greater(x, 0):
        return x
    else:
        return 0


@contextlib.contextmanager
def eagerly():
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(False)


@contextlib.contextmanager
def options(changes):
    before = tf.config.optimizer.get_experimental_options()
    tf.config.optimizer.set_experimental_options(changes)
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options(before)


def test_a_compiled_function_gives_what_the_python_gives():
    operands = tf.constant([[2.0, 5.0]]), tf.constant([[1.0], [3.0]]), tf.constant(0.5)
    compiled = tf.function(affine)
    assert isinstance(compiled, tf.types.experimental.PolymorphicFunction)
    assert compiled(*operands).numpy() == affine(*operands).numpy() == 17.5


def test_callees_become_part_of_the_graph():
    @tf.function
    def outer(x):
        return affine(x, tf.constant([[1.0], [3.0]]), tf.constant(0.5))

    x = tf.constant([[2.0, 5.0]])
    assert outer(x).numpy().tolist() == [[17.5]]
    assert "MatMul" in [op.type for op in outer.get_concrete_function(x).graph.get_operations()]


def test_python_branches_become_graph_branches():
    compiled = tf.function(clipped)
    assert [int(compiled(tf.constant(n))) for n in (4, -4)] == [4, 0]
    assert "def " in tf.autograph.to_code(clipped)
    text = str(compiled.get_concrete_function(tf.constant(1)).graph.as_graph_def())
    assert 'op: "Placeholder"' in text and 'input: "x"' in text


def test_one_function_holds_a_graph_for_each_signature():
    @tf.function
    def floor_at_one(x):
        return tf.maximum(1.0, x)

    assert float(floor_at_one(tf.constant(2.5))) == 2.5
    assert floor_at_one([3, -3]).numpy().tolist() == [3, 1]
    assert floor_at_one(tf.constant([3.0, -3.0])).numpy().tolist() == [3, 1]
    floor_at_one(tf.constant(-7.0))
    floor_at_one(tf.constant([0.0, 9.0]))
    shown = floor_at_one.pretty_printed_concrete_signatures()
    assert shown.count("Input Parameters:") == 3
    assert "x (POSITIONAL_OR_KEYWORD): List[Literal[3], Literal[-3]]" in shown
    assert "x (POSITIONAL_OR_KEYWORD): TensorSpec(shape=(2,), dtype=tf.float32, name=None)" in shown


def test_print_runs_while_tracing_unless_functions_run_eagerly(capsys):
    @tf.function
    def squared_error(a, b):
        print("in Python")
        return tf.reduce_mean(tf.pow(a - b, 2))

    a, b = tf.constant([1, 5, 9]), tf.constant([2, 2, 2])
    assert [int(squared_error(a, b)) for _ in range(3)] == [19] * 3
    assert capsys.readouterr().out == "in Python\n"
    with eagerly():
        assert tf.config.functions_run_eagerly()
        assert [int(squared_error(a, b)) for _ in range(3)] == [19] * 3
    assert capsys.readouterr().out == "in Python\n" * 3


def test_a_graph_skips_what_its_results_do_not_need():
    def wasteful(x):
        tf.gather(x, [3])
        return x

    with pytest.raises(tf.errors.InvalidArgumentError):
        wasteful(tf.constant([1.0]))
    assert tf.function(wasteful)(tf.constant([1.0])).numpy().tolist() == [1.0]


def test_a_python_loop_of_products():
    def power(x, n):
        result = tf.eye(4, dtype=tf.dtypes.int32)
        for _ in range(n):
            result = tf.matmul(x, result)
        return result

    x = tf.random.uniform([4, 4], minval=-1, maxval=2, dtype=tf.dtypes.int32)
    np.testing.assert_array_equal(tf.function(power)(x, 9), np.linalg.matrix_power(x.numpy(), 9))


def test_python_arguments_cause_traces_and_tensors_do_not(capsys):
    @tf.function
    def polynomial(x):
        print("traced")
        return x * x + tf.constant(1)

    assert [int(polynomial(tf.constant(n))) for n in (2, 3)] == [5, 10]
    assert capsys.readouterr().out.count("traced") == 1
    assert [int(polynomial(n)) for n in (2, 3)] == [5, 10]
    assert capsys.readouterr().out.count("traced") == 2


@pytest.mark.parametrize(
    "changes",
    [
        {"constant_folding": False},
        {"constant_folding": True},
        {"arithmetic_optimization": False, "loop_optimization": False},
        {"disable_meta_optimizer": True},
    ],
    ids=str,
)
def test_optimiser_switches_leave_results_alone(changes):
    a = np.random.default_rng(0).random((6, 6), np.float32) / 3

    def chain(x):
        product = tf.constant(a)
        for _ in range(4):
            product = product @ a
        return tf.reduce_mean(product + x)

    with options(changes):
        assert changes.items() <= tf.config.optimizer.get_experimental_options().items()
        np.testing.assert_allclose(tf.function(chain)(tf.constant(2.0)), chain(2.0), rtol=1e-5)


def test_the_debug_stripper_removes_checks():
    def checked(x):
        tf.debugging.check_numerics(x, "not finite")
        tf.debugging.assert_less(x, 1.0)
        return x

    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.function(checked)(tf.constant(np.inf))
    with options({"debug_stripper": True}):
        assert float(tf.function(checked)(tf.constant(np.inf))) == np.inf
        with pytest.raises(tf.errors.InvalidArgumentError, match="not finite"):
            checked(tf.constant(np.inf))
