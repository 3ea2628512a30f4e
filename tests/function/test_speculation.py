"""Graphs are compiled for the ranks that callbacks return, and stay right when those change."""

import numpy as np
import pytest

import tailrace as tf
from tailrace._src.function import speculation
from tailrace._src.native.python import callbacks


class Source:
    """Gives arrays of these shapes in turn, each full of the number of the call."""

    def __init__(self, shapes):
        self.shapes, self.calls = shapes, 0

    def __call__(self):
        def draw():
            self.calls += 1
            return np.full(self.shapes[(self.calls - 1) % len(self.shapes)], self.calls, np.float32)

        return tf.numpy_function(draw, [], tf.float32)


def rewards(source, total, n):
    found = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    for i in tf.range(n):
        found = found.write(i, tf.sqrt(source()) * 2)
    stacked = found.stack()
    total.assign_add(tf.reduce_sum(stacked[::-1]))
    return stacked


def nested(source, total, n):
    seen, last = tf.TensorArray(tf.float32, n), 0.0
    for i in tf.range(n):
        total.assign_add(1.0)
        for j in tf.range(2):
            last += tf.reduce_sum(source()) * total if i != j else -1.0
            total.assign(total * 0.5)
        seen = seen.write(i, last)
    return seen.stack()


def differentiated(source, total, n):
    with tf.GradientTape() as tape:
        y = tf.constant(1.0)
        for _ in tf.range(n):
            y = tf.sin(y * total + tf.reduce_mean(source()))
    return tape.gradient(y, total)


def mirrored(source, total, n):
    """A scalar is no image, so the first guess cannot even be traced."""
    for _ in tf.range(n):
        total.assign_add(tf.image.flip_left_right(source())[0, 0, 0])
    return total + 0


def assert_as_eager(program, shapes, counts):
    def run(function):
        source, total = Source(shapes), tf.Variable(0.5)
        call = function(lambda n: program(source, total, n))
        return [call(tf.constant(n)) for n in counts], total, source.calls

    got, want = run(lambda f: tf.function(f, jit_compile=True)), run(lambda f: f)
    for a, b in zip(tf.nest.flatten(got), tf.nest.flatten(want), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("program", "shapes", "counts"),
    [
        (rewards, [(2,)], [2, 3, 0]),
        (nested, [(), (), (), (2, 1)], [3, 2]),
        (differentiated, [(), (), (3,)], [4]),
        (mirrored, [(1, 2, 1)], [2]),
    ],
)
def test_a_wrong_guess_changes_no_result_and_repeats_no_callback(program, shapes, counts):
    assert_as_eager(program, shapes, counts)


@pytest.fixture
def python_calls(monkeypatch):
    """The operations for which native code calls Python."""
    names, run = [], callbacks.PythonSite.run

    def noting(site, *args):
        names.append(site.node.primitive.name)
        run(site, *args)

    monkeypatch.setattr(callbacks.PythonSite, "run", noting)
    return names


def test_a_loop_calls_python_only_for_its_callback(python_calls):
    source, total = Source([()]), tf.Variable(0.0)
    tf.function(rewards)(source, total, tf.constant(5))
    assert python_calls == ["callback"] * 5


def test_a_graph_without_loops_is_compiled_for_the_ranks_once_it_is_hot(python_calls, monkeypatch):
    monkeypatch.setattr(speculation, "_HOT_RUNS", 3)
    source = Source([(2, 3)] * 5 + [(4,)])
    step = tf.function(lambda: tf.reduce_sum(tf.transpose(source() + 1), 0))
    assert [step().numpy().tolist() for _ in range(3)] == [[6, 6], [9, 9], [12, 12]]
    python_calls.clear()
    assert [step().numpy().tolist() for _ in range(2)] == [[15, 15], [18, 18]]
    assert python_calls == ["callback"] * 2
    assert [step().numpy().tolist() for _ in range(2)] == [28, [24, 24]]


def test_the_rest_of_a_run_updates_variables_in_native_code(monkeypatch):
    """Only native code keeps other threads out from a read to its assignment."""
    interpreted, reapply = [], speculation.reapply

    def noting(node, operands, run):
        if tf.executing_eagerly():
            interpreted.append(node.primitive.name)
        return reapply(node, operands, run)

    monkeypatch.setattr(speculation, "reapply", noting)
    source, total = Source([(2,)]), tf.Variable(0.0)

    @tf.function
    def add():
        for _ in tf.range(2):
            total.assign_add(tf.reduce_sum(source()))

    add()
    assert total.numpy() == 6
    assert interpreted and not {"read", "assign"} & set(interpreted)
