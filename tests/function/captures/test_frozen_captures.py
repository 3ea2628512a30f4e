"""`on_stale="warn"` and `"ignore"` keep the Python values that a function was traced with."""

import sys
import types

import numpy as np
import pytest

import tailrace as tf

pytestmark = pytest.mark.filterwarnings("error::tailrace.StaleCaptureWarning")

RATE = 2.0
ONE = tf.constant(1.0)


def by_rate(x):
    return x * RATE


@pytest.fixture
def set_rate(monkeypatch):
    return lambda value: monkeypatch.setattr(sys.modules[__name__], "RATE", value)


class Model(tf.Module):
    shared = 1.0

    def __init__(self):
        self.config = types.SimpleNamespace(scale=2.0)

    @tf.function(on_stale="warn")
    def __call__(self, x):
        return x * self.config.scale * self.shared


def test_a_rebound_global_warns_once_and_keeps_the_old_result(set_rate):
    f = tf.function(by_rate, on_stale="warn")
    assert [float(f(ONE)) for _ in range(3)] == [2] * 3
    set_rate(3.0)
    expected = r"(?s)`RATE`: 3\.0, was 2\.0.*line \d+, in by_rate\n +return x \* RATE"
    with pytest.warns(tf.StaleCaptureWarning, match=expected) as caught:
        assert float(f(ONE)) == 2
    assert [warning.filename for warning in caught] == [__file__]
    set_rate(4.0)
    assert float(f(ONE)) == 2


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (1, 2),
        (1, 1.0),
        (0.0, -0.0),
        (True, False),
        ("a", "b"),
        (np.float32(1), np.float32(2)),
        (np.zeros(()), np.ones(())),
        (ONE, ONE + 1),
    ],
)
def test_a_rebound_closure_variable(old, new):
    value = old
    f = tf.function(lambda: value, on_stale="warn")
    before = f()
    value = new
    with pytest.warns(tf.StaleCaptureWarning, match="`value`"):
        assert f() == before


def test_rebound_attributes(monkeypatch):
    model = Model()
    model(ONE)
    model.config.scale = 5.0
    with pytest.warns(tf.StaleCaptureWarning, match=r"config\.scale`: 5\.0, was 2\.0"):
        model(ONE)
    monkeypatch.setattr(Model, "shared", 7.0)
    with pytest.warns(tf.StaleCaptureWarning, match=r"`self\.shared`"):
        assert float(model(ONE)) == 2


@pytest.mark.parametrize("callee", [by_rate, tf.function(by_rate)], ids=["plain", "compiled"])
def test_a_read_in_a_callee_or_a_loop_counts(set_rate, callee):
    @tf.function(on_stale="warn")
    def f(x):
        for _ in tf.range(2):
            x = callee(x)
        return x

    f(ONE)
    set_rate(3.0)
    with pytest.warns(tf.StaleCaptureWarning, match="`RATE`"):
        assert float(f(ONE)) == 4


def test_a_callee_keeps_its_values_inside_a_function_that_follows(set_rate):
    warning, ignoring = (tf.function(by_rate, on_stale=choice) for choice in ("warn", "ignore"))
    f = tf.function(lambda x: warning(x) + ignoring(x))
    assert float(f(ONE)) == 4
    set_rate(3.0)
    with pytest.warns(tf.StaleCaptureWarning, match="`RATE`"):
        assert float(f(ONE)) == 4


def test_what_is_not_stale_does_not_warn(set_rate):
    state = types.SimpleNamespace(traces=0, v=tf.Variable(1.0), unread=0)

    @tf.function(on_stale="warn")
    def f(x):
        state.traces += 1
        local = types.SimpleNamespace(k=1.0)
        y = x * RATE * state.v * local.k
        local.k = 2.0
        return y + tf.py_function(lambda: float(state.unread), [], tf.float32)

    f(ONE)
    f(tf.ones([2]))
    set_rate(float("2"))
    state.v.assign(5.0)
    state.unread = 1
    assert float(f(ONE)) == 11


def test_draws_are_kept_too():
    def noisy():
        return ONE * np.random.normal()

    f = tf.function(noisy, on_stale="warn")
    with pytest.warns(tf.StaleCaptureWarning, match="tf.random.normal"):
        assert f() == f()
    f = tf.function(noisy, on_stale="ignore")
    assert f() == f()


def test_ignoring_and_a_bad_choice(set_rate):
    f = tf.function(by_rate, on_stale="ignore")
    f(ONE)
    set_rate(3.0)
    assert float(f(ONE)) == 2
    with pytest.raises(ValueError, match="on_stale"):
        tf.function(by_rate, on_stale="raise")
