"""Python values that a trace has baked in, and that were rebound since."""

import gc
import sys
import types
import weakref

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

    @tf.function
    def __call__(self, x):
        return x * self.config.scale * self.shared


def test_a_rebound_global_warns_once_and_keeps_the_old_result(set_rate):
    f = tf.function(by_rate)
    assert [float(f(ONE)) for _ in range(3)] == [2] * 3
    set_rate(3.0)
    expected = r"(?s)`RATE` was 2\.0 .* now 3\.0.*line \d+, in by_rate\n +return x \* RATE"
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
        (ONE, ONE + 1),
    ],
)
def test_a_rebound_closure_variable(old, new):
    value = old
    f = tf.function(lambda: value)
    before = f()
    value = new
    with pytest.warns(tf.StaleCaptureWarning, match="`value`"):
        assert f() == before


def test_rebound_attributes(monkeypatch):
    model = Model()
    model(ONE)
    model.config.scale = 5.0
    with pytest.warns(tf.StaleCaptureWarning, match=r"config\.scale` was 2\.0"):
        model(ONE)
    monkeypatch.setattr(Model, "shared", 7.0)
    with pytest.warns(tf.StaleCaptureWarning, match=r"`self\.shared`"):
        assert float(model(ONE)) == 2


@pytest.mark.parametrize("callee", [by_rate, tf.function(by_rate)], ids=["plain", "compiled"])
def test_a_read_in_a_callee_or_a_loop_counts(set_rate, callee):
    @tf.function
    def f(x):
        for _ in tf.range(2):
            x = callee(x)
        return x

    f(ONE)
    set_rate(3.0)
    with pytest.warns(tf.StaleCaptureWarning, match="`RATE`"):
        assert float(f(ONE)) == 4


def test_what_is_not_stale_does_not_warn(set_rate):
    state = types.SimpleNamespace(traces=0, v=tf.Variable(1.0), tensor=tf.constant(1.0), unread=0)

    @tf.function
    def f(x):
        state.traces += 1
        local = types.SimpleNamespace(k=1.0)
        y = x * RATE * state.v * state.tensor * local.k
        local.k = 2.0
        return y + tf.py_function(lambda: float(state.unread), [], tf.float32)

    f(ONE)
    f(tf.ones([2]))
    set_rate(float("2"))
    state.v.assign(5.0)
    state.tensor, state.unread = tf.constant(1.0), 1
    assert float(f(ONE)) == 11


def test_retracing_instead(set_rate):
    f = tf.function(by_rate, on_stale="retrace")
    results = []
    for rate in (2.0, 2.0, 3.0, 3.0, tf.Variable(4.0)):
        set_rate(rate)
        results.append(float(f(ONE)))
    assert results == [2, 2, 3, 3, 4]
    assert f.retrace_reasons()[:2] == ["first call", "global `RATE`: 3.0, was 2.0"]
    assert f.experimental_get_tracing_count() == 3


def test_retracing_reaches_through_compiled_calls(set_rate):
    retracing, warning = tf.function(by_rate, on_stale="retrace"), tf.function(by_rate)
    callers = tf.function(lambda x: retracing(x)), tf.function(lambda x: warning(x), on_stale="retrace")
    assert [float(f(ONE)) for f in callers] == [2, 2]
    set_rate(3.0)
    assert [float(f(ONE)) for f in callers] == [3, 3]


def test_ignoring_and_a_bad_choice(set_rate):
    f = tf.function(by_rate, on_stale="ignore")
    f(ONE)
    set_rate(3.0)
    assert float(f(ONE)) == 2
    with pytest.raises(ValueError, match="on_stale"):
        tf.function(by_rate, on_stale="raise")


def test_watching_an_attribute_does_not_keep_its_owner():
    f, model = tf.function(lambda m: m.shared * m.config.scale), Model()
    f(model)
    watch = weakref.ref(model)
    del model
    gc.collect()
    assert watch() is None
