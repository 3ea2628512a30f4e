"""State that a function both reads and writes."""

import types

import numpy as np
import pytest

import tailrace as tf

ONE = tf.constant(1.0)
pytestmark = pytest.mark.filterwarnings("ignore::tailrace.RetracingWarning")


@pytest.mark.parametrize(("start", "done"), [(False, True), (True, False), (0, 1), ("new", "ready")])
def test_set_up_happens_once_and_again_when_it_is_asked_for(start, done):
    state, origin = types.SimpleNamespace(phase=start), tf.Variable(0.0)

    @tf.function
    def distance(x):
        if state.phase == start:
            origin.assign(x)
            state.phase = done
        return x - origin

    for first in (1, 5):
        state.phase = start
        assert [float(distance(ONE * (first + k))) for k in range(3)] == [0, 1, 2]


def test_a_first_step_that_a_count_marks():
    state, origin = types.SimpleNamespace(step=0), tf.Variable(0.0)

    @tf.function
    def distance(x):
        if state.step == 0:
            origin.assign(x)
        state.step += 1
        return x - origin

    assert [float(distance(ONE * k)) for k in (1, 2, 3)] == [0, 1, 2]


def test_a_count_that_is_also_read_counts_each_trace_once():
    state = types.SimpleNamespace(count=0, log=[])

    @tf.function
    def f(x):
        state.log.append(state.count)
        state.count = state.count + 1
        return x

    for x in (ONE, tf.ones([2])) * 3:
        f(x)
    assert (state.count, state.log) == (2, [0, 1])


def test_a_tensor_that_set_up_has_kept_serves_every_trace():
    state = types.SimpleNamespace(origin=None)

    @tf.function
    def distance(x):
        if state.origin is None:
            state.origin = tf.reduce_sum(x)
        return x - state.origin

    assert [float(distance(ONE * k)) for k in (1, 2)] == [0, 1]
    assert distance(tf.ones([2]) * 4).numpy().tolist() == [3, 3]


def test_traces_that_each_set_one_place_up_come_to_rest():
    state = types.SimpleNamespace(size=None, table=None)

    @tf.function
    def f(x):
        if state.size != len(x):
            state.size, state.table = len(x), np.arange(len(x))
        return x + state.table

    for n in (2, 3) * 8:
        assert f(tf.zeros([n])).numpy().tolist() == list(range(n))
    assert f.experimental_get_tracing_count() <= 4


def clamped(state):
    state.values[0] = min(state.values[0], 2.0)
    return state.values[0]


def beside_a_count(state):
    state.values[1] += 1
    return state.values[0]


def pushed_and_popped(state):
    state.values.append(state.values[0] * 2)
    return state.values.pop()


@pytest.mark.parametrize("read", [clamped, beside_a_count, pushed_and_popped])
def test_the_caller_s_changes_are_followed_in_what_the_function_writes(read):
    state = types.SimpleNamespace(values=[0.0, 0])
    f = tf.function(lambda: ONE * read(state))
    for value in (1.0, 5.0, 1.5, 0.5):
        state.values[0] = value
        assert float(f()) == read(types.SimpleNamespace(values=[value, 0]))


def test_set_up_that_writes_a_variable_in_a_loop_is_refused():
    state, v = types.SimpleNamespace(ready=False), tf.Variable(0.0)

    @tf.function
    def f():
        for _ in tf.range(3):
            if not state.ready:
                v.assign(1.0)
                state.ready = True

    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError, match="before the loop"):
        f()
