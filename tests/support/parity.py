"""Turns a program into a test that its graph does what its Python does."""

import numpy as np

import tailrace as tf

VECTOR = tf.TensorSpec([None], tf.float32)
MATRIX = tf.TensorSpec([None, 2], tf.float32)
INT = tf.TensorSpec([], tf.int32)


def outcome(function, *args):
    try:
        return function(*args)
    except tf.errors.OperatorNotAllowedInGraphError:
        raise
    except Exception as error:
        return error


def assert_same(got, want, where):
    """A graph returns a tensor for a Python number or string, in which case only the value counts."""
    if isinstance(got, Exception) and not isinstance(want, Exception):
        raise got
    if isinstance(want, Exception):
        assert isinstance(got, type(want)), f"{where}: {got!r}, but Python raises {want!r}"
    elif want is None:
        assert got is None, where
    elif isinstance(want, dict):
        assert list(got) == list(want), where
        for key in want:
            assert_same(got[key], want[key], where)
    elif isinstance(want, (list, tuple)):
        assert isinstance(got, (list, tuple)) and len(got) == len(want), f"{where}: {got}, not {want}"
        for pair in zip(got, want):
            assert_same(*pair, where)
    elif isinstance(want, str):
        assert got.numpy() == want.encode(), where
    else:
        assert not isinstance(want, tf.Tensor) or got.dtype == want.dtype, f"{where}: {got}, not {want}"
        assert np.shape(got) == np.shape(want), f"{where}: {got}, not {want}"
        got, want = np.asarray(got), np.asarray(want)
        assert np.allclose(got, want, 1e-5, 1e-6) if got.dtype.kind == "f" else np.all(got == want), (
            f"{where}: {got}, not {want}"
        )


def agrees(*calls, signature=None):
    """Decorate a program. Each call is one argument or a tuple of them, which are made tensors."""

    def decorate(program):
        def test():
            graph = tf.function(program, input_signature=signature)
            for call in calls:
                args = [tf.constant(x) for x in (call if isinstance(call, tuple) else [call])]
                assert_same(outcome(graph, *args), outcome(program, *args), f"given {call}")

        test.program = program
        return test

    return decorate
