"""Independent loops run on different threads, and give what they would one after the other."""

import time

import numpy as np
import pytest
from support.interrupts import ended_by_ctrl_c

import tailrace as tf
from tailrace._src.native.ir.plan import Fork
from tailrace._src.native.pipeline import lowered
from tailrace._src.passes.optimize import optimize

LONG = tf.constant(400_000)


@pytest.fixture(autouse=True, params=[1, 3])
def threads(request):
    tf.config.threading.set_inter_op_parallelism_threads(request.param)
    yield
    tf.config.threading.set_inter_op_parallelism_threads(0)


def orbit(x, steps):
    for _ in tf.range(steps):
        x = tf.sin(x) + 1e-3 * x
    return x


def forks(function, *arguments):
    closure = function.get_concrete_function(*arguments)._trace.program.closure
    steps = lowered(optimize(closure, [x._type for x in arguments]).graph).block.steps
    return [len(step.branches) for step in steps if isinstance(step, Fork)]


def test_only_independent_loops_are_forked():
    three = tf.function(lambda x, n: [orbit(x * scale, n) for scale in (1.0, 2.0, 3.0)])
    chained = tf.function(lambda x, n: orbit(orbit(x, n) + 1, n))
    x, one = tf.linspace(0.1, 1.0, 50), tf.function(orbit)
    assert forks(three, x, LONG) == [3] and forks(chained, x, LONG) == []
    for steps in (tf.constant(0), tf.constant(5), LONG):
        np.testing.assert_array_equal(three(x, steps), [one(x * scale, steps) for scale in (1.0, 2.0, 3.0)])


def test_gradients_use_the_lists_that_the_branches_filled():
    def slope(x, y, steps):
        with tf.GradientTape() as tape:
            tape.watch([x, y])
            total = tf.reduce_sum(orbit(x, steps)) + (tf.reduce_sum(orbit(y, steps)) if y.shape[0] else 0)
        return tape.gradient(total, [x, y])

    both = tf.function(slope)
    x, steps = tf.constant(np.linspace(0.1, 1.0, 40)), tf.constant(5000)
    assert forks(both, x, -x, steps) == [2]
    np.testing.assert_array_equal(both(x, -x, steps)[0], both(x, x[:0], steps)[0])


def test_a_failure_in_any_branch_is_raised_with_its_line():
    def quotients(steps, pole):
        total = 0
        for i in tf.range(steps):
            total += 1000 // (pole - i)
        return total

    f = tf.function(lambda steps, a, b: (quotients(steps, a), quotients(steps, b)))
    fine, pole = tf.constant(-1), tf.constant(300_000)
    for poles in ((fine, pole), (pole, fine), (pole, pole)):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)division by zero.*total \+= 1000"):
            f(LONG, *poles)
    assert [int(total) for total in f(LONG, fine, fine)] == [int(np.sum(1000 // -np.arange(1, 400_001)))] * 2


@pytest.mark.parametrize("first", [10**6, -1])
def test_a_signal_stops_endless_branches(first):
    def count_to(end):
        n = tf.constant(0, tf.int64)
        while n != end:
            n += 1
        return n

    f = tf.function(lambda a, b: count_to(a) + count_to(b))
    small = tf.constant(3, tf.int64)
    assert int(f(small, small)) == 6
    with ended_by_ctrl_c(lambda: time.sleep(0.05)):
        f(tf.constant(first, tf.int64), -small)
    assert int(f(small, small)) == 6
