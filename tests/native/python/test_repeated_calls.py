"""The native `__call__` serves a repeated call without Python, and only a call that it understands."""

import gc
import sys
import threading
import weakref

import numpy as np
import pytest

import tailrace as tf
from tailrace._src.native.python import cpython_abi

X, Y = tf.constant([1.0, 2.0]), tf.constant([10.0, 20.0])
SCALE = 2.0


def python_calls(call):
    """Repeat a call, and return its last result and how many functions but guards that one ran."""
    if cpython_abi.is_portable():
        pytest.skip("the portable entry is called from Python")
    for _ in range(3):
        call()
    entered = []
    sys.setprofile(
        lambda frame, event, _: entered.append(frame.f_code.co_filename) if event == "call" else None
    )
    try:
        result = call()
    finally:
        sys.setprofile(None)
    return result.numpy().tolist(), len([name for name in entered if name != "<tailrace guards>"]) - 1


class Settings:
    offset = 100.0


def test_simple_arguments_run_no_python():
    pair = tf.function(lambda pair, scale=1.0: (pair[0] - pair[1]) * scale)
    holding, settings = tf.function(lambda settings, x: x + settings.offset), Settings()
    concrete, array = tf.function(lambda x, y: x - y).get_concrete_function(X, Y), np.float32([3, 4])
    assert python_calls(lambda: pair((X, Y))) == ([-9, -18], 0)
    assert python_calls(lambda: pair((array, X), scale=2.0)) == ([4, 4], 0)
    assert python_calls(lambda: holding(settings, X)) == ([101, 102], 0)
    assert python_calls(lambda: concrete(Y, y=X)) == ([9, 18], 0)


@pytest.mark.parametrize("waits_in", ["tape", "trace"])
def test_only_this_threads_tapes_and_traces_detour_a_call(waits_in):
    square, begun, done = tf.function(lambda x: x * x), threading.Event(), threading.Event()

    def wait():
        begun.set()
        done.wait()

    def taped():
        with tf.GradientTape():
            wait()

    other = threading.Thread(target=taped if waits_in == "tape" else tf.function(wait, autograph=False))
    other.start()
    try:
        begun.wait()
        assert python_calls(lambda: square(X)) == ([1, 4], 0)
        with tf.GradientTape() as tape:
            tape.watch(X)
            y = square(X)
        assert tape.gradient(y, X).numpy().tolist() == [2, 4]
    finally:
        done.set()
        other.join()


def test_running_eagerly_holds_for_every_thread():
    runs = []
    f = tf.function(lambda x: runs.append(None) or x, autograph=False)
    assert python_calls(lambda: f(X)) == ([1, 2], 0)
    other = threading.Thread(target=tf.config.run_functions_eagerly, args=[True])
    other.start()
    other.join()
    try:
        runs.clear()
        f(X)
        assert len(runs) == 1
    finally:
        tf.config.run_functions_eagerly(False)


def test_keywords_out_of_order_reach_their_own_parameters():
    f = tf.function(lambda a, b: a - b)
    for _ in range(3):
        f(b=X, a=X), f(a=X, b=X)
    assert f(b=X, a=Y).numpy().tolist() == f(a=Y, b=X).numpy().tolist() == [9, 18]


@pytest.mark.parametrize(
    "other",
    [
        np.float64([1, 2]),
        np.float32([1, 2, 3]),
        np.float32([1, 0, 2, 0])[::2],
        np.float32([1, 2]).astype(">f4"),
        np.int32([1, 2]),
        tf.constant([[1.0, 2.0]]),
        [1.0, 2.0],
    ],
)
def test_another_kind_of_argument_is_noticed(other):
    f = tf.function(lambda x: tf.convert_to_tensor(x) * 2)
    for _ in range(3):
        f(np.float32([5, 6]))
    np.testing.assert_array_equal(f(other), np.asarray(other) * 2)


def test_literals_tapes_eager_mode_and_rebinding_are_noticed(monkeypatch):
    seen = []
    f = tf.function(lambda x, n: seen.append(n) or x * n * SCALE)
    assert python_calls(lambda: f(X, 1)) == ([2, 4], 0)
    assert f(X, 3).numpy().tolist() == [6, 12]
    with tf.GradientTape() as tape:
        tape.watch(X)
        y = f(X, 1)
    assert tape.gradient(y, X).numpy().tolist() == [2, 2]
    assert python_calls(lambda: f(X, 1)) == ([2, 4], 0)
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    assert f(X, 1).numpy().tolist() == [5, 10]
    assert python_calls(lambda: f(X, 1)) == ([5, 10], 0)
    tf.config.run_functions_eagerly(True)
    try:
        f(X, 1)
    finally:
        tf.config.run_functions_eagerly(False)
    assert seen == [1, 3, 1, 1]


def test_a_specific_trace_is_preferred_to_a_general_one():
    f = tf.function(lambda x: x + (x.shape[0] or 100))
    f(X)
    f.get_concrete_function(tf.TensorSpec([None]))
    for _ in range(3):
        assert f(tf.zeros([3])).numpy().tolist() == [100] * 3
    assert f(X).numpy().tolist() == [3, 4]


def test_an_object_argument_is_not_kept_alive():
    f, settings = tf.function(lambda settings, x: x + settings.offset), Settings()
    for _ in range(3):
        f(settings, X)
    alive = weakref.ref(settings)
    del settings
    gc.collect()
    assert alive() is None


def test_a_callback_cannot_change_an_array_argument():
    array = np.zeros(100, np.float32)

    @tf.function
    def f(x):
        tf.py_function(lambda: array.__iadd__(1) is None, [], tf.bool)
        return x + 0.5

    assert [float(f(array)[0]) for _ in range(4)] == [0.5, 1.5, 2.5, 3.5]
