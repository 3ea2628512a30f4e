"""Compiled replicas run on the thread pool at the same time, and give what they would one after another."""

import signal
import threading

import numpy as np
import pytest
from support.distributed_programs import local, number

import tailrace as tf
from tailrace._src.native.ir.plan import Assign, CopyOnWrite, Fork, Gemm
from tailrace._src.native.pipeline import lowered
from tailrace._src.passes.optimize import optimize

WIDTH = 128
X = tf.constant(np.random.default_rng(0).normal(size=(3, 96, WIDTH)))


# One team for all, fewer teams than replicas, a thread each, and teams of several.
needs_timers = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timers")
any_threads = pytest.mark.parametrize("threads", [(2, 1), (2, 2), (3, 3), (7, 4)], ids=str, indirect=True)


@pytest.fixture(autouse=True)
def threads(request):
    intra, inter = getattr(request, "param", (7, 4))
    tf.config.threading.set_intra_op_parallelism_threads(intra)
    tf.config.threading.set_inter_op_parallelism_threads(inter)
    yield
    tf.config.threading.set_intra_op_parallelism_threads(0)
    tf.config.threading.set_inter_op_parallelism_threads(0)


def forks(function, *arguments):
    closure = function.get_concrete_function(*arguments)._trace.program.closure
    types = [x._type for x in closure.graph.parameters[: len(arguments)]]
    return [step for step in lowered(optimize(closure, types).graph).block.walk() if isinstance(step, Fork)]


def trainer(strategy, middle=lambda h: h):
    with strategy.scope():
        w = tf.Variable(np.eye(WIDTH) + 0.01)

    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.tanh(middle(tf.tanh(x[number()] @ w)) @ w) ** 2)
        w.assign_sub(tf.distribute.get_replica_context().all_reduce("SUM", tape.gradient(loss, w)))
        return loss

    def train(x):
        loss = tf.constant(0.0, x.dtype)
        for _ in tf.range(3):
            loss += strategy.reduce("SUM", strategy.run(step, (x,)), None)
        return loss

    return w, train


def centred(h):
    return h - tf.distribute.get_replica_context().all_reduce("MEAN", tf.reduce_mean(h, 0))


def recurrent(h):
    for _ in tf.range(2 + number()):
        h = tf.sin(h)
    return h


MIDDLES = {
    "plain": lambda h: h,
    "meeting": centred,
    "lists_across_a_meeting": lambda h: centred(recurrent(h)),
    "data_dependent_size": lambda h: centred(tf.boolean_mask(h, h[:, 0] > 0)),
    "transforms": lambda h: tf.signal.irfft(tf.signal.rfft(h) * 0.5),
    "callback": lambda h: tf.ensure_shape(tf.py_function(tf.sin, [h], h.dtype), h.shape),
    "random": lambda h: tf.nn.dropout(tf.nn.dropout(h, 0.1) * h, 0.2),
}


@pytest.mark.parametrize("name", MIDDLES)
@pytest.mark.parametrize("rows", [96, None])
def test_training_is_as_in_eager_mode(strategy, name, rows):
    (eager_w, eager), (w, train) = (trainer(strategy, MIDDLES[name]) for _ in range(2))
    compiled = tf.function(train, input_signature=[tf.TensorSpec([3, rows, WIDTH], X.dtype)])
    losses = []
    for f in (eager, compiled):
        tf.random.set_seed(5)
        losses.append([float(f(X)), float(f(-X))])
    np.testing.assert_allclose(*losses, 1e-9)
    np.testing.assert_allclose(local(strategy, w), local(strategy, eager_w), atol=1e-9)
    assert forks(compiled, X)


@pytest.mark.parametrize("name", ["plain", "random"])
def test_each_replica_has_a_branch_with_all_its_products(strategy, name):
    found = forks(tf.function(trainer(strategy, MIDDLES[name])[1]), X)
    assert [5, 5, 5] in [[sum(isinstance(s, Gemm) for s in b.walk()) for b in f.blocks()] for f in found]


def test_small_replicas_are_not_forked(strategy):
    assert forks(tf.function(lambda x: strategy.run(lambda: tf.tanh(x[number()]))), X[:, 0]) == []


def test_a_loop_that_meets_updates_its_carries_in_place(strategy):
    def history(x):
        h, rows = x[number()], tf.zeros([50, WIDTH], x.dtype)
        for i in tf.range(50):
            h = centred(tf.tanh(h @ tf.transpose(h) @ h))
            rows = tf.tensor_scatter_nd_update(rows, [[i]], h[:1])
        return rows

    run = tf.function(lambda x: strategy.run(history, (x,)))
    found = forks(run, X)
    assert found and not any(isinstance(s, CopyOnWrite) for f in found for b in f.blocks() for s in b.walk())


def test_replicas_draw_different_numbers(strategy):
    for wrap in (lambda f: f, tf.function):
        assert len(set(local(strategy, strategy.run(wrap(lambda: tf.random.normal([], dtype=X.dtype)))))) == 3


def test_replicas_agree_about_a_draw_with_a_seed(strategy):
    def draw():
        return tf.random.normal([], dtype=X.dtype, seed=3)

    tf.random.set_seed(5)
    expected = [[float(draw())] * 3 for _ in range(2)]
    inner, concrete = tf.function(draw), tf.function(draw).get_concrete_function()
    outer = tf.function(lambda: strategy.run(draw))
    for run in (outer, lambda: strategy.run(inner), lambda: strategy.run(concrete)):
        np.testing.assert_allclose([local(strategy, run()) for _ in range(2)], expected)


def test_shared_variables_and_prints_keep_the_order_of_the_replicas(strategy, capsys):
    shared = tf.Variable(np.eye(WIDTH))

    def step(x):
        before = x[number()] @ shared
        tf.print("reads", number())
        shared.assign(tf.tanh(tf.transpose(before) @ before))
        tf.print("wrote", number())
        return before @ shared

    found = []
    for f in (step, tf.function(step)):
        shared.assign(np.eye(WIDTH))
        found.append((local(strategy, strategy.run(f, (X / 10,))), shared.numpy(), capsys.readouterr().err))
    np.testing.assert_allclose(found[0][0], found[1][0], atol=1e-9)
    np.testing.assert_allclose(found[0][1], found[1][1], atol=1e-9)
    assert found[0][2] == found[1][2] != ""


def test_a_snapshot_outlives_a_write_in_a_branch(strategy):
    with strategy.scope():
        w = tf.Variable(np.eye(WIDTH))

    @tf.function
    def run(x):
        old = w.read_value()
        strategy.run(lambda: w.assign(tf.transpose(x) @ x + old))
        return old

    (fork,) = forks(run, X[0])
    assert all(any(isinstance(step, Assign) for step in block.steps) for block in fork.blocks())
    np.testing.assert_array_equal(run(X[0]), np.eye(WIDTH))
    np.testing.assert_allclose(local(strategy, w), [np.eye(WIDTH) + tf.transpose(X[0]) @ X[0]] * 3, atol=1e-9)


@any_threads
def test_the_first_replica_that_fails_is_reported(strategy):
    def step(x, rows):
        y, row = x @ tf.transpose(x), rows[number()]
        tf.debugging.assert_non_negative(tf.stack([row, 7]), "a row")
        return tf.gather(y, row)

    run = tf.function(lambda x, rows: strategy.run(step, (x, rows)))
    assert forks(run, X[0], tf.constant([0, 1, 2]))
    for rows, message in (
        ([0, 1, 500], r"500.*tf\.gather"),
        ([0, 400, 500], r"400.*tf\.gather"),
        ([300, -1, 0], r"300.*tf\.gather"),
        ([0, -21, 500], "a row.*-21"),
    ):
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"(?s){message}"):
            run(X[0], tf.constant(rows))
        np.testing.assert_allclose(local(strategy, run(X[0], tf.range(3))), X[0, :3] @ tf.transpose(X[0]))


def count_to(ends):
    n = tf.constant(0, tf.int64)
    while n != ends[number()]:
        n += 1
    return n // n


@any_threads
@pytest.mark.parametrize("ends", [[-1, -1, -1], [5, 5, -1], [-1, 5, 5]])
@needs_timers
def test_a_signal_or_a_failure_stops_endless_replicas(strategy, ends):
    run, fine = tf.function(lambda ends: strategy.run(count_to, (ends,))), tf.constant([1, 2, 3], tf.int64)
    assert forks(run, fine) and local(strategy, run(fine)) == [1, 1, 1]
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            run(tf.constant(ends, tf.int64))
    finally:
        signal.signal(signal.SIGALRM, previous)
    with pytest.raises(tf.errors.InvalidArgumentError, match="division by zero"):
        run(tf.constant([0, *ends[1:]], tf.int64))
    assert local(strategy, run(fine)) == [1, 1, 1]


@needs_timers
def test_a_loop_around_forks_counts_their_work_towards_its_polls(strategy):
    with strategy.scope():
        steps = tf.Variable(0)

    def step(x):
        steps.assign_add(tf.cast(tf.reduce_max(x @ x) > 0, tf.int32))

    @tf.function(input_signature=[tf.TensorSpec([None, None]), tf.TensorSpec([], tf.int32)])
    def repeat(x, count):
        for i in tf.range(count):
            strategy.run(step, (x + tf.cast(i, x.dtype),))

    x = tf.ones([512, 512])
    repeat(x, 0)
    assert forks(repeat, x, tf.constant(0))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            repeat(x, 10**6)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert steps < 200


@any_threads
def test_several_threads_run_replicas_at_once(strategy):
    run = tf.function(lambda x: strategy.gather(strategy.run(lambda: x[number()] @ tf.transpose(x[0])), 0))
    expected, wrong = run(X).numpy(), []
    np.testing.assert_allclose(expected, tf.reshape(X, [-1, WIDTH]) @ tf.transpose(X[0]), atol=1e-9)

    def work():
        wrong.append(sum(not np.array_equal(run(X), expected) for _ in range(50)))

    workers = [threading.Thread(target=work) for _ in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert wrong == [0, 0, 0]
