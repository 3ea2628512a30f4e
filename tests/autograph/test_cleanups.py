"""`finally` and `with` blocks, when an operation inside them fails as the graph runs."""

import contextlib

import pytest

import tailrace as tf
from tailrace._src.interpreter import interpret

log = tf.Variable(0, dtype=tf.int64)


def mark(digit):
    log.assign(10 * log + tf.cast(digit, tf.int64))


def at(i):
    return tf.gather([1, 2, 3], i)


class Marking:
    def __enter__(self):
        self.before = log.read_value()
        mark(1)

    def __exit__(self, *exception):
        mark(self.before + 2)


@contextlib.contextmanager
def marking():
    mark(1)
    try:
        yield
    finally:
        mark(2)
    mark(3)


def kinds_of_failure(i):
    try:
        mark(1)
        tf.debugging.assert_less(i, 9)
        total = 8 // (i - 8) + tf.reduce_sum(tf.ones([1 + tf.cast(i == 7, tf.int32)], tf.int32) + [1, 2, 3])
        mark(2)
        total += tf.strings.to_number(tf.where(i == 6, "x", "1"), tf.int32)
        total += tf.py_function(lambda i: at(i if i == 5 else 0), [i], tf.int32)
        mark(3)
        return total + at(i)
    finally:
        mark(4)


def nested(i):
    first = at(i % 9)
    try:
        try:
            second = at(i % 7 + i // 7)
        finally:
            mark(1)
            second = at(i // 2)
            mark(2)
        mark(second)
    finally:
        mark(first + 5)
    return at(2 * i)


def in_and_around_loops(i):
    try:
        for j in tf.range(i + 1):
            try:
                if j != 1:
                    mark(at(j))
            finally:
                mark(j)
    finally:
        mark(9)


def raise_beside_failure(i):
    try:
        if i == 4:
            raise KeyError("four")
        mark(at(i))
    finally:
        mark(7)


def managers(i):
    with marking(), Marking():
        if i == 4:
            raise KeyError("four")
        mark(at(i))


def late_reads_and_branches(i):
    try:
        other.assign(i)
        found = at(i % 4 % 3)
        mark(at(i))
    finally:
        mark(found)
        if other > 3:
            mark(other)


other = tf.Variable(0)


@tf.function
def inner_function(i):
    if i == 4:
        raise KeyError("four")
    with Marking():
        return at(i)


def under_a_tape(i):
    x = tf.constant([1.0, 2.0, 3.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = x
        for _ in tf.range(i):
            y = y * x
        try:
            gradient = tape.gradient(y, x)
            mark(inner_function(i))
        finally:
            mark(8)
    return gradient


def outcome(function, i):
    log.assign(0)
    try:
        function(tf.constant(i))
    except (tf.errors.OpError, KeyError) as error:
        return type(error), int(log)
    return None, int(log)


@pytest.mark.parametrize(
    "program",
    [
        kinds_of_failure,
        nested,
        in_and_around_loops,
        raise_beside_failure,
        managers,
        late_reads_and_branches,
        under_a_tape,
    ],
)
def test_the_same_effects_as_in_eager_mode(program):
    compiled = tf.function(program).get_concrete_function(tf.TensorSpec([], tf.int32))
    graph, captured = compiled._trace.program.closure
    expected = [outcome(program, i) for i in range(12)]
    assert [outcome(compiled, i) for i in range(12)] == expected
    assert [outcome(lambda i: interpret(graph, [i, *captured]), i) for i in range(12)] == expected


def test_the_python_of_a_finally_block_runs_once():
    runs = []

    @tf.function
    def run(i):
        try:
            return at(i)
        finally:
            runs.append(1)
            mark(1)

    assert outcome(run, 5) == (tf.errors.InvalidArgumentError, 1)
    assert runs == [1]


def by_flag(i):
    is_done = False
    try:
        mark(at(i))
        is_done = True
    finally:
        if not is_done:
            mark(9)


def by_handler(i):
    try:
        mark(at(i))
    except tf.errors.InvalidArgumentError:
        mark(9)
        raise


class Committing:
    def __enter__(self):
        pass

    def __exit__(self, kind, *_):
        mark(9 if kind else 8)


def by_exception(i):
    with Committing():
        mark(at(i))


@pytest.mark.parametrize("program", [by_flag, by_handler, by_exception])
def test_the_error_tells_of_code_that_only_a_failure_would_have_traced(program):
    compiled = tf.function(program)
    assert outcome(compiled, 1) == outcome(program, 1)
    log.assign(0)
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        compiled(tf.constant(5))
    assert "could not run all of this" in caught.value.__notes__[0]
    assert int(log) == 0


def test_a_saved_model_keeps_its_cleanups(tmp_path):
    model = tf.Module()
    model.log, model.run = log, tf.function(nested, input_signature=[tf.TensorSpec([], tf.int32)])
    expected = outcome(nested, 2)[1]
    log.assign(0)
    tf.saved_model.save(model, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    with pytest.raises(tf.errors.InvalidArgumentError):
        loaded.run(2)
    assert int(loaded.log) == expected
    loaded.log.assign(0)
    with pytest.raises(tf.errors.InvalidArgumentError):
        loaded.run(9)
    assert int(loaded.log) == outcome(nested, 9)[1]
