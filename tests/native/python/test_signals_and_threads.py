"""Variables beside a running graph: signal handlers, waiting threads, and what a loop sees of them.

Nothing here waits for a time. Time limits only end a test that has failed.
"""

import contextlib
import functools
import os
import signal
import sys
import threading

import numpy as np
import pytest
from support.interrupts import ended_by_ctrl_c
from support.plans import assert_same_bits, passes_over_memory, planned

import tailrace as tf
from tailrace._src.api import config
from tailrace._src.core import lending
from tailrace._src.native.ir import plan

# The loops that something must stop end by themselves after this many iterations, so a failure is no hang.
LONG = 2**31 - 2


def until(condition):
    """Wait for another thread, which sets no event because it runs no Python."""
    for _ in range(200_000):
        if condition():
            return
        threading.Event().wait(1e-4)
    raise AssertionError("The other thread never got there.")


def is_lent(variable):
    return isinstance(variable._cell.array, int)


@contextlib.contextmanager
def beside(task):
    """Run a task on a thread during a block. The list gets its result."""
    outcome, failures = [], []

    def run():
        try:
            outcome.append(task())
        except BaseException as error:
            failures.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    yield outcome
    thread.join(60)
    if failures:
        raise failures[0]
    assert outcome


@contextlib.contextmanager
def signalled(handler, when):
    """Send SIGTERM to this thread as soon as a condition holds."""
    old, main = signal.signal(signal.SIGTERM, lambda *_: handler()), threading.get_ident()
    # On Windows a signal always arrives on another thread.
    send = functools.partial(signal.pthread_kill, main) if os.name == "posix" else signal.raise_signal
    try:
        with beside(lambda: (until(when), send(signal.SIGTERM))):
            yield
    finally:
        signal.signal(signal.SIGTERM, old)


def nothing_more(x):
    pass


def printing(x):
    tf.print(x[0], output_stream=f"file://{os.devnull}")


def an_inner_loop(x):
    while x[0] > 1:
        x = x / 2
    tf.debugging.assert_non_negative(x[0])


@pytest.mark.parametrize("more", [nothing_more, printing, an_inner_loop])
@pytest.mark.parametrize("shape", [[200], [None]])
def test_a_signal_handler_saves_a_whole_checkpoint_during_a_loop_and_stops_it(tmp_path, more, shape):
    w, step, stop = tf.Variable(tf.zeros(200, tf.int32), shape=shape), tf.Variable(0), tf.Variable(False)
    checkpoint = tf.train.Checkpoint(w=w, step=step)

    @tf.function
    def train(limit):
        while step < limit and not stop:
            step.assign_add(1)
            w.assign_add(tf.ones(200, tf.int32))
            more(w + 0)

    train(tf.constant(1))
    with signalled(lambda: (checkpoint.write(tmp_path / "c"), stop.assign(True)), lambda: is_lent(w)):
        train(tf.constant(LONG))
    last = int(step)
    assert set(w.numpy()) == {last} and last < LONG
    checkpoint.read(tmp_path / "c").assert_consumed()
    assert set(w.numpy()) == {int(step)}


def test_a_loop_goes_on_from_what_a_handler_assigns_and_its_snapshots_stay():
    w, rate, table = tf.Variable(tf.zeros(100)), tf.Variable(0.0), tf.Variable(tf.eye(100))
    steps = tf.Variable(0)

    @tf.function
    def run(limit):
        first_w, first_table = w.read_value(), table.read_value()
        x = tf.zeros(100)
        while steps < limit and x[0] == 0:
            steps.assign_add(1)
            x = tf.linalg.matvec(tf.transpose(tf.square(table)), tf.ones(100)) * rate
            w.assign_add(x)
        w.scatter_nd_add([[0]], [1.0])
        return first_w, first_table, x, tf.tensor_scatter_nd_add(first_w, [[1]], [1.0])

    def handler():
        w.scatter_nd_update([[1]], [10.0])
        table.scatter_nd_update([[0, 0]], [3.0])
        rate.assign(2.0)

    run(tf.constant(0)), w.assign(tf.fill([100], 5.0))
    with signalled(handler, lambda: is_lent(w)):
        first_w, first_table, x, changed = run(tf.constant(LONG))
    assert set(first_w.numpy()) == {5} and np.array_equal(first_table, np.eye(100))
    assert (x.numpy()[:2].tolist(), changed.numpy()[:2].tolist()) == ([18, 2], [5, 6])
    assert w.numpy()[:3].tolist() == [24, 12, 7]


@pytest.mark.parametrize("restore", ["whole", "updated"])
def test_a_snapshot_from_before_a_handler_can_be_assigned_back(restore):
    w, stop = tf.Variable(tf.ones(100)), tf.Variable(True)

    @tf.function
    def run():
        before, i = w.read_value(), 0
        while not stop and i < LONG:
            i += 1
        w.assign(before if restore == "whole" else tf.tensor_scatter_nd_add(before, [[0]], [0.0]))
        return i

    run(), stop.assign(False)
    with signalled(lambda: (w.assign(tf.zeros(100)), stop.assign(True)), lambda: is_lent(w)):
        run()
    assert set(w.numpy()) == {1}


def test_a_handler_may_swap_variables_call_functions_and_wait_for_a_thread():
    a, b, stop = tf.Variable(tf.ones(100)), tf.Variable(tf.zeros(100)), tf.Variable(True)
    double, seen = tf.function(lambda: b.assign(b * 2)), []

    @tf.function
    def run():
        before, i = a.read_value(), 0
        while not stop and i < LONG:
            b.assign(tf.abs(b))
            i += 1
        b.assign_add(tf.ones(100))
        return before + 0

    def handler():
        with beside(b.numpy) as read:
            pass
        seen.append(read[0][0])
        double(), b.assign(a), a.assign(tf.zeros(100)), stop.assign(True)

    run(), double(), stop.assign(False)
    with signalled(handler, lambda: is_lent(b)):
        assert set(run().numpy()) == {1}
    assert (seen, set(a.numpy()), set(b.numpy())) == ([2], {0}, {2})


def test_a_handler_that_raises_leaves_its_assignments_and_a_working_function():
    w = tf.Variable(tf.zeros(100))

    @tf.function
    def run(n):
        for _ in tf.range(n):
            w.assign_add(tf.ones(100))

    def handler():
        w.assign(tf.fill([100], -5.0))
        raise SystemExit

    run(tf.constant(1))
    with signalled(handler, lambda: is_lent(w)), pytest.raises(SystemExit):
        run(tf.constant(LONG))
    run(tf.constant(2))
    assert set(w.numpy()) == {-3}


@pytest.mark.parametrize("is_before", [True, False])
def test_a_handler_in_the_middle_of_an_eager_update_loses_nothing(is_before):
    v, interruptions = tf.Variable([0, 0]), [lambda: v.assign_add([0, 1])]

    def write(array):
        while is_before and interruptions:
            interruptions.pop()()
        array[0] += 1
        while interruptions:
            interruptions.pop()()

    v._cell.modify(write)
    assert v.numpy().tolist() == [1, 1]


def test_a_handler_stops_replicas_that_loop_side_by_side(monkeypatch):
    monkeypatch.setattr(config._settings, "split", None)
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy()
    with strategy.scope():
        counts = tf.Variable(tf.zeros(5000, tf.int32), synchronization=tf.VariableSynchronization.ON_READ)
    stop, seen = tf.Variable(True), []

    def count():
        i = 0
        while not stop and i < LONG:
            counts.assign_add(tf.ones(5000, tf.int32))
            i += 1
        return i

    def run():
        return strategy.experimental_local_results(strategy.run(count))

    def handler():
        seen.extend(len(set(x.numpy())) for x in strategy.experimental_local_results(counts))
        stop.assign(True)

    assert any(isinstance(step, plan.Fork) for step in planned(run).walk())
    compiled = tf.function(run)
    compiled(), stop.assign(False)
    with signalled(handler, lambda: is_lent(counts)):
        totals = compiled()
    assert seen == [1, 1]
    for total, copy in zip(totals, strategy.experimental_local_results(counts)):
        assert set(copy.numpy()) == {int(total)} and total < LONG


def plain(stop):
    i = 0
    while not stop and i < LONG:
        i += 1
    return i


def by_break(stop):
    last = 0
    for i in tf.range(LONG):
        last = i
        if stop:
            break
    return last + 1


def nested(stop):
    total = 0
    for _ in tf.range(3):
        total += plain(stop)
        tf.debugging.assert_equal(stop, True)
    return total


def in_a_branch(stop):
    i = LONG
    if not stop:
        i = tf.function(plain)(stop)
        tf.debugging.assert_equal(stop, True)
    return i


def differentiated(stop):
    x, i = tf.constant(1.0), 0
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = x
        while not stop and i < LONG:
            y, i = y + x, i + 1
    tf.debugging.assert_positive(tape.gradient(y, x))
    return i


@pytest.mark.parametrize("loop", [plain, by_break, nested, in_a_branch, differentiated])
def test_a_loop_sees_another_threads_stop_flag(loop):
    stop, started = tf.Variable(False), tf.Variable(False)

    @tf.function
    def run():
        started.assign(True)
        return loop(stop)

    with beside(lambda: (until(started.numpy), stop.assign(True))):
        assert 0 < run() < LONG


@pytest.mark.parametrize(
    ("old", "new", "shape"), [([0.0] * 100, [1.0] * 100, [100]), ([0], [0, 1], [None]), ("", "stop", [])]
)
def test_a_loop_sees_a_new_value_of_any_variable(old, new, shape):
    v, started = tf.Variable(old, shape=shape), tf.Variable(False)

    @tf.function
    def run():
        started.assign(True)
        first, i = v.read_value(), 0
        while tf.reduce_all(v == first) and i < LONG:
            i += 1
        return first, i

    with beside(lambda: (until(started.numpy), v.assign(new))):
        first, iterations = run()
    assert np.array_equal(first, tf.constant(old)) and iterations < LONG


def test_loops_side_by_side_see_a_new_value():
    rate, started = tf.Variable(0.0), tf.Variable(False)

    def last_rate(n, factor):
        x = 0.0
        for _ in tf.range(n):
            x = tf.sin(x) * 0 + rate * factor
        return x

    def pure(n):
        started.assign(True)
        return last_rate(n, 1), last_rate(n, 2)

    assert any(isinstance(step, plan.Fork) for step in planned(pure, tf.constant(1)).walk())
    compiled, n = tf.function(pure), 100_000
    with beside(lambda: (until(started.numpy), rate.assign(1.0))):
        # The other thread gets its turn in some call that is long enough.
        while (found := [float(y) for y in compiled(tf.constant(n))]) != [1, 2] and n < LONG:
            n *= 2
    assert found == [1, 2]


@pytest.mark.parametrize("iterations", [1, LONG])
def test_readers_and_writers_get_turns_beside_a_training_thread(iterations):
    w, b, stop = tf.Variable(tf.zeros([300, 300])), tf.Variable(0.0), tf.Variable(False)
    extra, read = tf.ones([300, 300]), tf.function(lambda: (w[0, 0], b + 0))

    @tf.function
    def train(n):
        while n > 0 and not stop:
            w.assign_add(tf.sign(tf.abs(w @ w) + 1))
            b.assign_add(1.0)
            n -= 1

    def keep_training():
        while not stop:
            train(tf.constant(iterations))

    train(tf.constant(1)), read()
    with beside(keep_training):
        for done in range(10):
            until(lambda: is_lent(w))
            corner, steps = read()
            assert corner == steps + done
            w.assign_add(extra)
        stop.assign(True)
    assert set(w.numpy().flat) == {float(b) + 10}


def test_a_call_gives_way_to_a_thread_that_has_been_waiting(monkeypatch):
    v, order, may_go = tf.Variable(0), [], threading.Event()
    step, nap = tf.function(lambda: v.assign_add(1)), lending.time.sleep
    step(), step()
    monkeypatch.setattr(lending, "_COURTESY", LONG)

    def sleep(seconds):
        # The reader oversleeps until the call has joined the queue behind it.
        if threading.current_thread() is threading.main_thread():
            may_go.set()
        assert may_go.wait(60)
        nap(seconds)

    def hold(array):
        reader.start()
        until(lambda: lending.QUEUE)

    monkeypatch.setattr(lending.time, "sleep", sleep)
    reader = threading.Thread(target=lambda: order.append(int(v._cell.get())))
    v._cell.modify(hold)
    order.append(int(step()))
    may_go.set(), reader.join()
    assert sorted(order) == [2, 3]


def dropped_once(x):
    return tf.nn.dropout(x, 0.5)


def dropped_in_a_loop(x):
    total = tf.zeros_like(x)
    for _ in tf.range(200):
        total += tf.nn.dropout(x, 0.5)
    return total


def dropped_after_a_callback(x):
    tf.py_function(lambda: None, [], [])
    return tf.nn.dropout(x, 0.5)


@pytest.mark.parametrize("dropped", [dropped_once, dropped_in_a_loop, dropped_after_a_callback])
def test_threads_that_tape_one_dropout_function_get_their_own_masks(dropped):
    scale, x, is_over = (
        tf.Variable(1.0),
        tf.ones(20_000 if dropped is dropped_once else 2000),
        threading.Event(),
    )
    compiled = tf.function(lambda x: dropped(x) * scale)

    def taped():
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = compiled(x)
        np.testing.assert_array_equal(tape.gradient(y, x), y)
        return y.numpy().tobytes()

    def disturb():
        while not is_over.is_set():
            tf.random.uniform([]), compiled(x), scale.assign(3 - scale)

    taped()
    with beside(disturb), contextlib.ExitStack() as threads:
        threads.callback(is_over.set)
        found = [threads.enter_context(beside(lambda: [taped() for _ in range(12)])) for _ in range(3)]
    assert len({mask for (masks,) in found for mask in masks}) == 36


def test_a_taped_call_can_be_stopped_and_then_refuses_its_gradient():
    stop, started, x = tf.Variable(False), tf.Variable(False), tf.constant(1.0)

    @tf.function
    def run(x):
        started.assign(True)
        return x * tf.cast(plain(stop), tf.float32)

    with beside(lambda: (until(started.numpy), stop.assign(True))), tf.GradientTape() as tape:
        tape.watch(x)
        y = run(x)
    assert y < LONG / 2
    with pytest.raises(tf.errors.FailedPreconditionError, match="ends a loop of `run`"):
        tape.gradient(y, x)


@pytest.mark.parametrize("by", ["tape", "gradients"])
def test_the_gradient_of_nested_loops_keeps_a_variable_once(by):
    w = tf.Variable(tf.eye(30) / 2)

    def forward(n):
        x = tf.ones([1, 30])
        for _ in tf.range(n):
            for _ in tf.range(n):
                x = tf.tanh(x @ w)
        return x

    def taped(n):
        with tf.GradientTape() as tape:
            y = forward(n)
        return tape.gradient(y, w)

    gradient, n = taped if by == "tape" else lambda n: tf.gradients(forward(n), w)[0], tf.constant(2)
    kept = [step.value.shape for step in planned(gradient, n).walk() if isinstance(step, plan.ListPut)]
    assert (1, 30) in kept and (30, 30) not in kept
    np.testing.assert_allclose(tf.function(gradient)(n), taped(n), rtol=1e-5)


def test_what_follows_from_a_variable_alone_stays_out_of_the_inner_loop():
    w = tf.Variable(tf.eye(50))

    def run(n):
        x = tf.ones([4, 50])
        for _ in tf.range(n):
            x = x @ tf.exp(w)
        return x

    _, inner = (step for step in planned(run, tf.constant(1)).walk() if isinstance(step, plan.Loop))
    assert [type(step) for step in passes_over_memory(inner.body)] == [plan.Gemm]


def test_a_variable_of_open_shape_grows_and_shrinks_without_python():
    def run(rows, n):
        before = rows.read_value()
        for i in tf.range(n):
            rows.assign(tf.concat([rows, tf.fill([i, 2], i)], 0))
            if i % 4 == 3:
                rows.assign(rows[i * 2 :] + 1)
        return before, rows.assign_add(rows * 2)

    compiled = tf.function(run)
    found, expected = (tf.Variable(tf.zeros([0, 2], tf.int32), shape=[None, 2]) for _ in range(2))
    assert not any(isinstance(step, plan.Host) for step in planned(lambda: run(found, 9)).walk())
    snapshots = [(compiled(found, tf.constant(n))[0], run(expected, n)[0]) for n in (0, 4, 1, 9, 0)]
    assert_same_bits(*zip(*snapshots, (found, expected)))


@pytest.mark.parametrize("shape", [[None], tf.TensorShape(None)])
def test_threads_lose_no_update_of_a_variable_of_open_shape(shape):
    count, log = tf.Variable([0], shape=shape), tf.Variable("")

    @tf.function
    def bump():
        count.assign_add([1])
        log.assign(log + "x")

    bump()
    with contextlib.ExitStack() as threads:
        for task in (bump, bump, bump, lambda: count.assign_add([1])):
            threads.enter_context(beside(lambda task=task: [task() for _ in range(300)]))
    assert (count.numpy().tolist(), len(log.numpy())) == ([1201], 901)


@pytest.mark.parametrize(
    ("start", "shape", "one", "count"),
    [
        (0.0, tf.TensorShape(None), 1.0, float),
        ("", None, "a", len),
        ([""], [None], ["a"], lambda x: len(x[0])),
    ],
)
def test_a_handler_may_start_anywhere_in_an_update_that_python_makes(start, shape, one, count):
    v, handled = tf.Variable(start, shape=shape), []

    @tf.function
    def add(n):
        for _ in tf.range(n):
            v.assign_add(one)
            v.assign_add(one)

    def interrupt(frame, event, argument):
        # Like a signal handler, this starts in the middle of whatever Python the graph calls.
        if event == "call" and frame.f_code.co_name == "reapply" and len(handled) < 20:
            handled.append(v.assign_add(one))

    add(tf.constant(1))
    sys.setprofile(interrupt)
    try:
        add(tf.constant(30))
    finally:
        sys.setprofile(None)
    assert handled and count(v.numpy()) == 62 + len(handled)


def test_finally_blocks_run_when_a_handler_raises_in_a_loop():
    log, steps = tf.Variable(0), tf.Variable(0, dtype=tf.int64)

    @tf.function
    def spin(n):
        try:
            for _ in tf.range(n):
                try:
                    for _ in tf.range(n):
                        steps.assign_add(1)
                finally:
                    log.assign(1)
        finally:
            log.assign(10 * log + 2)

    spin(tf.constant(3, tf.int64))
    log.assign(0)
    with ended_by_ctrl_c(lambda: until(lambda: steps.numpy() > 9)):
        spin(tf.constant(2**62, tf.int64))
    assert int(log) == 12
    spin(tf.constant(3, tf.int64))


def test_a_loop_that_only_waits_is_kept():
    has_begun, flag, answer = tf.Variable(False), tf.Variable(False), tf.Variable(0)

    @tf.function
    def wait():
        has_begun.assign(True)
        while not flag:
            pass
        return answer + 0

    def reply():
        while not has_begun.numpy():
            pass
        answer.assign(7)
        flag.assign(True)

    thread = threading.Thread(target=reply)
    thread.start()
    assert int(wait()) == 7
    thread.join()


def test_a_handler_may_start_while_an_update_gets_its_rank():
    v, delta, handled = tf.Variable([0.0]), tf.Variable([1.0], shape=tf.TensorShape(None)), []
    add = tf.function(lambda: v.assign_add(delta, read_value=False))

    def interrupt(frame, event, argument):
        if event == "call" and frame.f_code.co_name == "reapply":
            handled.append(v.assign_add([1.0]))

    add()
    sys.setprofile(interrupt)
    try:
        add()
    finally:
        sys.setprofile(None)
    assert handled and v.numpy() == 2 + len(handled)
