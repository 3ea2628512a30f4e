"""Replicas of one process meet wherever the Python does: in branches, loops and inner functions."""

import numpy as np
import pytest
from support.distributed_programs import local, number

import tailrace as tf

X = tf.constant(np.linspace(-1.0, 2.0, 12).reshape(3, 4))


def total(x):
    return tf.distribute.get_replica_context().all_reduce("SUM", x)


def in_a_branch(x):
    if total(tf.reduce_sum(x)) > 0:
        return x * total(x)
    return x - total(total(x) ** 2)


def until_agreed(x):
    steps = 0
    while total(tf.reduce_sum((x - total(x) / 3) ** 2)) > 1e-3:
        x, steps = (x + total(x) / 3) / 2, steps + 1
    return x + tf.cast(steps, x.dtype)


def nested(x):
    for i in tf.range(4):
        # This loop is a replica's own, so its length may differ.
        for _ in tf.range(number()):
            x = tf.sin(x)
        if i % 2 == 0:
            for _ in tf.range(i):
                x = tf.cos(total(x)) + x
        if total(tf.reduce_max(x)) > 100:
            break
    return x


def collected(x):
    rows = tf.TensorArray(x.dtype, 0, dynamic_size=True, infer_shape=False)
    for i in tf.range(3):
        rows = rows.write(i, total(x[i:]) * x[i:])
    return rows.concat()


def differentiated(program, order=1):
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.reduce_sum(tf.sin((differentiated(program, order - 1) if order > 1 else program)(x)))
        return tape.gradient(y, x)

    return slope


def inner_function(program):
    inner = tf.function(program)
    return lambda x: inner(x) + inner(-x)


PROGRAMS = {f.__name__: f for f in (in_a_branch, until_agreed, nested)}
PROGRAMS |= {f"slope_{name}": differentiated(f) for name, f in PROGRAMS.items()}
PROGRAMS |= {"collected": collected, "curvature": differentiated(until_agreed, 2)}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("shape", [[3, 4], [3, None]])
def test_a_graph_meets_as_eager_replicas_do(strategy, name, shape):
    def run(x):
        return strategy.run(lambda: PROGRAMS[name](x[number()]))

    compiled = tf.function(run, input_signature=[tf.TensorSpec(shape, X.dtype)])
    for x in (X, -X):
        np.testing.assert_allclose(local(strategy, compiled(x)), local(strategy, run(x)), 1e-9)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
@pytest.mark.parametrize("name", ["in_a_branch", "nested", "slope_until_agreed"])
def test_replicas_meet_inside_a_function_that_they_call(strategy, name, wrap):
    program, inner = PROGRAMS[name], inner_function(PROGRAMS[name])
    expected = strategy.run(lambda: program(X[number()]) + program(-X[number()]))
    found = wrap(lambda x: strategy.run(lambda: inner(x[number()])))(X)
    np.testing.assert_allclose(local(strategy, found), local(strategy, expected), 1e-9)


def test_an_eager_tape_sees_meetings_inside_a_function(strategy):
    found, expected = (
        local(strategy, strategy.run(lambda f: differentiated(f)(X[number()]), (f,)))
        for f in (tf.function(nested), nested)
    )
    np.testing.assert_allclose(found, expected, 1e-9)


def test_an_optimizer_steps_inside_a_branch_of_a_loop(strategy):
    def train(wrap):
        with strategy.scope():
            w, optimizer = tf.keras.Variable(np.ones(4, "float32")), tf.keras.optimizers.Adam(0.1)
            optimizer.build([w])

        def accumulate(x):
            gradient = tf.zeros(4)
            for i in tf.range(6):
                gradient += w * tf.cast(x[number()], tf.float32)
                if i % 2 == 1:
                    optimizer.apply([gradient], [w])
                    gradient = tf.zeros(4)

        strategy.run(wrap(accumulate), (X,))
        return local(strategy, w.value)

    np.testing.assert_allclose(train(tf.function), train(lambda f: f), 1e-5)


def test_replicas_that_part_ways_fail_at_the_condition(strategy):
    @tf.function
    def branching(x):
        return total(x) if x[number()] > 0 else x

    @tf.function
    def looping(x):
        for _ in tf.range(x[number()]):
            x += total(0)
        return x

    for f, line in ((branching, "return total"), (looping, "for _ in")):
        for parted in ([1, 0, 1], [0, 0, 1]):
            with pytest.raises(tf.errors.AbortedError, match=f"(?s)disagree.*{line}"):
                strategy.run(f, (tf.constant(parted),))
        assert len(local(strategy, strategy.run(f, (tf.constant([2, 2, 2]),)))) == 3
    with pytest.raises(tf.errors.AbortedError, match="disagree"):
        strategy.run(looping, (tf.constant([2, 2, 3]),))


def test_uneven_meetings_are_refused_while_tracing(strategy):
    first_only = iter([True, False, False])
    with pytest.raises(RuntimeError, match=r"(?s)same calls.*all_reduce"):
        strategy.run(tf.function(lambda x: total(x) if next(first_only) else x), (X,))
    with pytest.raises(ValueError, match="shapes"):
        strategy.run(tf.function(lambda x: total(x[: int(tf.get_static_value(number()))])), (X,))


def test_python_state_keeps_the_tensors_of_replicas(strategy):
    @tf.function
    def gathered(x):
        seen = []
        strategy.run(lambda: seen.append(total(x[number()]) * x[number()]))
        return tf.stack(seen)

    np.testing.assert_allclose(gathered(X), tf.reduce_sum(X, 0) * X)

    @tf.function
    def crossed(x):
        seen = [x]
        strategy.run(lambda: seen.append(total(seen[-1] * 2) + 1))

    with pytest.raises(RuntimeError, match="only after they next meet"):
        crossed(X)


def test_a_replica_may_make_variables_from_earlier_effects(strategy):
    counter, made = tf.Variable(1.0), []

    def step():
        if not made:
            made.append(tf.Variable(counter * 2))
        return total(made[0] + 1)

    @tf.function
    def run():
        counter.assign_add(1.0)
        return strategy.run(step)

    assert local(strategy, run()) == [15] * 3 and counter == 2


def test_a_list_that_a_loop_fills_is_each_replicas_own(strategy):
    def history(x):
        rows = [x[number()]]
        for _ in tf.range(2):
            rows.append(total(rows[-1]) * rows[0])
        return tf.stack(rows)

    found, expected = (local(strategy, strategy.run(f, (X,))) for f in (tf.function(history), history))
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("call", [tf.py_function, tf.numpy_function])
def test_a_callback_runs_as_its_replica(strategy, call):
    with strategy.scope():
        v = tf.Variable(10)
    strategy.run(tf.function(lambda: call(lambda: v.assign_add(number()), [], [])))
    assert local(strategy, v) == [10, 11, 12] and not tf.distribute.has_strategy()
    with pytest.raises(tf.errors.UnknownError, match="cannot meet inside `py_function`"):
        strategy.run(tf.function(lambda: call(lambda: total(1), [], [])))


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_a_caught_error_keeps_what_came_before_the_meeting(strategy, wrap):
    with strategy.scope():
        v = tf.Variable(0)

    def step(problems):
        v.assign_add(1)
        if next(problems):
            raise KeyError
        try:
            v.assign_add(total(5))
        except Exception:
            v.assign(-1)

    def run():
        try:
            strategy.run(step, (iter([False, True]),))
        except KeyError:
            v.assign_add(10)

    wrap(run)()
    assert local(strategy, v) == [11, 11, 10]
