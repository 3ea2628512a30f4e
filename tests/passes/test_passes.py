"""Each pass does its work, has its switch, and keeps NaN, infinity and the sign of zero."""

import numpy as np
import pytest
from support.plans import assert_same_bits, optimized, passes_over_memory, planned
from support.verify import verify

import tailrace as tf
from tailrace._src.core.graph import Graph
from tailrace._src.passes.options import OPTIONS

_SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.5, -3.0, 1e-40, 3e38]
X, N = tf.TensorSpec([9]), tf.TensorSpec([], tf.int32)


@pytest.fixture(autouse=True)
def _restore_options():
    yield
    OPTIONS.clear()


def names(graph):
    return [node.primitive.name for node in graph.nodes if node.primitive.name != "constant"]


def loop_body(graph):
    (body,) = [node.attrs["body"] for node in graph.walk() if node.primitive.name == "while"]
    return body


def _invariant(x, n):
    y = x
    for _ in tf.range(n):
        y += tf.abs(x)
    return y


# For each switch, whether its pass has been at work.
_SIGNS = {
    "constant_folding": lambda: "exp" not in names(optimized(lambda x: x * tf.exp(tf.constant(1.0)), X)),
    "arithmetic_optimization": lambda: (
        names(optimized(lambda x: tf.exp(x * 1) + tf.exp(x), X)) == ["exp", "add"]
    ),
    "loop_optimization": lambda: "absolute" not in names(loop_body(optimized(_invariant, X, N))),
    "remapping": lambda: len(passes_over_memory(planned(tf.nn.softmax, tf.TensorSpec([64, 64])))) == 1,
}


@pytest.mark.parametrize("off", [None, *_SIGNS, "disable_meta_optimizer"])
def test_a_switch_stops_its_own_pass_and_changes_no_result(off):
    if off:
        tf.config.optimizer.set_experimental_options({off: off == "disable_meta_optimizer"})
    assert {name: sign() for name, sign in _SIGNS.items()} == {
        name: off not in (name, "disable_meta_optimizer") for name in _SIGNS
    }

    def f(x, n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = _invariant(x, n) * 1 + tf.reshape(x, tf.shape(x)) / (tf.constant(1.0) + 1)
        return y, tape.gradient(y, x), tf.nn.relu(x)

    x, n = tf.constant(_SPECIAL), tf.constant(2)
    assert_same_bits(tf.function(f, input_signature=[tf.TensorSpec([None]), N])(x, n), f(x, n))


def test_debug_stripper_drops_checks():
    def f(x):
        tf.debugging.assert_positive(x)
        return tf.debugging.check_numerics(x, "not finite") + 1

    tf.config.optimizer.set_experimental_options({"debug_stripper": True})
    assert tf.function(f)(tf.constant([-1.0, np.inf])).numpy().tolist() == [0, np.inf]


@pytest.mark.parametrize(
    ("function", "left"),
    [
        (lambda x: 1 * x * 1, []),
        (lambda x: x - 0.0 + -0.0, []),
        (lambda x: x * tf.ones_like(x), []),
        (lambda x: tf.negative(-x) ** 1, []),
        (lambda x: x / 4, ["multiply"]),
        (lambda x: x**2, ["multiply"]),
        (lambda x: x**-1, ["divide"]),
        (lambda x: tf.where(True, x, -x), []),
        (lambda x: ~~(x > 0) & True | False, ["less"]),
        (lambda x: tf.transpose(tf.transpose(tf.reshape(x, [3, 3]))), ["reshape"]),
        (lambda x: tf.reshape(tf.reshape(x, [3, 3]), [9])[:], []),
        (lambda x: tf.concat([-x, x], 0)[9:], []),
        (lambda x: tf.reduce_sum(tf.ensure_shape(x, [9]), []), []),
        # These look as simple, but would change a special value.
        (lambda x: x + 0.0, ["add"]),
        (lambda x: x - -0.0, ["subtract"]),
        (lambda x: 0.0 - x, ["subtract"]),
        (lambda x: x * 0, ["multiply"]),
        (lambda x: x - x, ["subtract"]),
        (lambda x: x / x, ["divide"]),
        (lambda x: x / 3, ["divide"]),
        (lambda x: x == x, ["equal"]),
        (lambda x: ~(x < 1), ["less", "invert"]),
        (lambda x: x * 2 / 2, ["multiply", "multiply"]),
        (lambda x: (x * 0.0, x * -0.0), ["multiply", "multiply"]),
    ],
)
def test_rewrites_keep_special_values(function, left):
    assert names(optimized(function, X)) == left
    x = tf.constant(_SPECIAL)
    assert_same_bits(tf.function(function)(x), function(x))


def test_a_neutral_operand_that_broadcasts_stays():
    f = tf.function(lambda x: x * tf.ones([3]), input_signature=[tf.TensorSpec([None])])
    assert f([2.0]).numpy().tolist() == [2, 2, 2]
    with pytest.raises(tf.errors.InvalidArgumentError):
        f([1.0, 2.0])


def test_a_constant_that_fails_does_so_only_if_it_is_reached():
    f = tf.function(lambda p: tf.cond(p, lambda: tf.constant(1) // tf.constant(0), lambda: 5))
    assert f(tf.constant(False)) == 5
    with pytest.raises(tf.errors.InvalidArgumentError, match="division by zero"):
        f(tf.constant(True))


@pytest.mark.parametrize(
    "failing",
    [lambda x, k: 1 // (k - 20), lambda x, k: x[k], lambda x, k: tf.reshape(x, [k]), lambda x, k: x + x[:2]],
)
def test_what_can_fail_is_not_hoisted_out_of_a_loop(failing):
    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32), N, N])
    def f(x, k, n):
        total = 0
        for _ in tf.range(n):
            total += tf.reduce_sum(failing(x, k))
        return total

    assert f([1, 2, 3], 20, 0) == 0
    with pytest.raises(tf.errors.InvalidArgumentError):
        f([1, 2, 3], 20, 1)


def test_reads_are_merged_until_something_may_write():
    v = tf.Variable(1.0)

    def f(n):
        seen = [v * 1, v * 1]
        for _ in tf.range(n):
            v.assign_add(1.0)
        seen.append(v * 1)
        tf.py_function(lambda: v.assign(10.0), [], [])
        return [*seen, v * 1, v.assign(20.0) * 1]

    assert names(optimized(f, N)).count("read") == 3
    assert list(map(float, tf.function(f)(tf.constant(2)))) == [1, 1, 3, 10, 20]


def test_two_random_draws_are_not_merged():
    a, b = tf.function(lambda: (tf.random.normal([8]), tf.random.normal([8])))()
    assert not np.array_equal(a, b)


def test_unused_values_and_carries_are_dropped_and_effects_stay():
    v = tf.Variable(0)

    def f(x, n):
        unused = y = x
        for i in tf.range(n):
            unused, y = tf.exp(unused), y + 1
            if i > 0:
                unused = tf.tanh(unused)
                v.assign_add(1)
        tf.sin(unused)
        return y

    found = {node.primitive.name for node in optimized(f, X, N).walk()}
    assert "assign" in found and not found & {"exp", "tanh", "sin"}


def test_the_verifier_refuses_a_graph_that_is_out_of_order():
    graph = optimized(lambda x: tf.exp(tf.sin(x)), X)
    with pytest.raises(AssertionError, match="not defined"):
        verify(Graph(graph.parameters, graph.nodes[::-1], graph.results))
