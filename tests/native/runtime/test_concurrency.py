"""Threads, nested calls, fork and Ctrl-C."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.plans import assert_same_bits, output_of, start_script

import tailrace as tf
from tailrace._src.native.python import borrowing, entry
from tailrace._src.native.python.tables import CallRecord

needs_posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and timers")


def in_threads(task, count=6):
    start = threading.Barrier(count)

    def run(number):
        start.wait()
        return task(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


@pytest.fixture
def use_threads():
    yield tf.config.threading.set_intra_op_parallelism_threads
    tf.config.threading.set_intra_op_parallelism_threads(0)


def test_threads_share_a_function_from_its_first_call():
    @tf.function(input_signature=[tf.TensorSpec([None, 96]), tf.TensorSpec([], tf.int32)])
    def f(x, n):
        rows = []
        for _ in tf.range(n):
            x = (x @ tf.ones([96, 96])) % 5 + 1
            rows.append(x)
        return tf.stack(rows)

    def task(number):
        x, n = tf.fill([50 * number + 1, 96], float(number)), tf.constant(number + 1)
        expected = f.python_function(x, n)
        for _ in range(20):
            assert_same_bits(f(x, n), expected)

    in_threads(task)
    assert f.experimental_get_tracing_count() == 1


@pytest.mark.parametrize("size", [1, 300_000])
def test_threads_lose_no_update_of_shared_variables_and_see_none_half_done(size):
    up, down = tf.Variable(tf.zeros(size)), tf.Variable(tf.zeros(size))
    one = tf.function(lambda: (up.assign_add(tf.ones(size)), down.assign_sub(tf.ones(size)))[0][0])
    other = tf.function(lambda: (down.assign_sub(tf.ones(size)), up.assign_add(tf.ones(size)))[1][0])
    imbalance = tf.function(lambda: tf.reduce_max(tf.abs(up + down)))

    def task(number):
        seen = []
        for _ in range(40):
            seen.append(float((one if number % 2 else other)()))
            assert float(imbalance()) == 0
            snapshot = up.numpy()
            assert snapshot.min() == snapshot.max()
        return seen

    assert sorted(np.ravel(in_threads(task))) == list(range(1, 241))


def test_eager_and_compiled_updates_from_several_threads_all_count():
    v, ones = tf.Variable(tf.zeros(100_000)), tf.ones(100_000)
    steps = [lambda: v.assign_add(ones), tf.function(lambda: v.assign_add(ones))]
    in_threads(lambda number: [steps[number % 2]() for _ in range(50)])
    assert set(v.numpy()) == {300}


def test_a_strided_tensor_keeps_the_copy_that_another_thread_is_reading(monkeypatch):
    x, copy, used = tf.transpose(tf.ones([40, 50])), np.array, []

    def overtaken(*arguments, **options):
        # A second thread makes its own dense copy, and starts to run on it, while the first is copying.
        monkeypatch.undo()
        borrowing.settle(x)
        used.append(x._value)
        return copy(*arguments, **options)

    monkeypatch.setattr(np, "array", overtaken)
    borrowing.settle(x)
    assert x._value is used[0]


def test_a_callback_may_call_the_function_that_called_it():
    calls = tf.Variable(tf.zeros(100))

    @tf.function
    def factorial(n):
        before = calls.read_value()
        calls.assign_add(tf.ones(100))
        kept = tf.fill([1000], n) * tf.range(1000)
        result = tf.constant(1)
        if n > 1:
            result = n * tf.ensure_shape(tf.py_function(lambda m: factorial(m)[0], [n - 1], tf.int32), [])
        return result, kept, calls - before

    for _ in range(3):
        result, kept, made = factorial(tf.constant(6))
        assert (int(result), set(made.numpy())) == (720, {6})
        assert_same_bits(kept, 6 * tf.range(1000))


def test_a_callback_may_wait_for_a_thread_that_writes_the_same_variable():
    v = tf.Variable(tf.zeros(100))
    double = tf.function(lambda: v.assign(v * 2))

    @tf.function
    def f():
        v.assign_add(tf.ones(100))
        tf.py_function(lambda: in_threads(lambda _: double(), 2) and None, [], [])
        return v.assign_add(tf.ones(100))

    assert [float(f()[0]) for _ in range(3)] == [5, 25, 105]


def test_results_that_are_dropped_during_other_calls_do_not_pile_up():
    def kept_bytes():
        total, record = 0, entry._idle.value
        while record:
            total += CallRecord.kept.in_memory(record).value
            record = CallRecord.next_idle.in_memory(record).value
        return total

    results, x = [], tf.zeros([2**16])
    drop_results = results.clear

    @tf.function
    def step(x):
        tf.numpy_function(drop_results, [], [])
        return x + 1

    results.append(step(x))
    before = kept_bytes()
    for _ in range(50):
        results.append(step(x))
    assert kept_bytes() - before < 5 * x.numpy().nbytes


def test_a_loop_that_fails_beside_another_raises_and_spares_later_calls():
    @tf.function
    def f(table, long, short):
        totals = []
        for n, shift in ((long, 0), (short, short)):
            total, rows = tf.zeros(100), []
            for i in tf.range(n):
                total += table[i % 10 + shift]
                if i < 3:
                    rows.append(total)
            totals += [total, tf.stack(rows)]
        return totals

    table, long = tf.ones([20, 100]), tf.constant(1_000_000)
    for _ in range(3):
        assert [float(tf.reduce_max(y)) for y in f(table, long, tf.constant(10))] == [1e6, 3, 10, 3]
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)20.*test_concurrency"):
            f(table, long, tf.constant(11))


def test_results_do_not_depend_on_the_number_of_threads(use_threads):
    rng = np.random.default_rng(0)
    x, image = (tf.constant(rng.normal(size=shape), tf.float32) for shape in [(2500, 130), (4, 30, 30, 8)])
    at = tf.constant(rng.integers(0, 7, 2500))

    def f(x, image):
        w = tf.reshape(x[:9, :64], [3, 3, 8, 8])
        with tf.GradientTape() as tape:
            tape.watch([w, image])
            y = tf.nn.max_pool2d(tf.nn.conv2d(image, w, 1, "SAME"), 3, 2, "SAME") ** 2
        sums = [tf.reduce_sum(x, axis) for axis in (None, 0, 1)]
        products = [tf.matmul(x, x, transpose_a=True), x @ x[:130], tf.linalg.matvec(x, x[0])]
        others = [tf.nn.softmax(x), tf.cumsum(x), tf.sort(x), tf.math.unsorted_segment_sum(x, at, 7)]
        return (
            sums,
            products,
            others,
            tape.gradient(y, [w, image]),
            tf.random.stateless_normal([99_999], [1, 2]),
        )

    compiled = tf.function(f, input_signature=[tf.TensorSpec([None, 130]), tf.TensorSpec(image.shape)])
    use_threads(1)
    expected = compiled(x, image)
    for count in (2, 3, 7, 2):
        use_threads(count)
        assert_same_bits(compiled(x, image), expected)


@needs_posix
def test_a_forked_child_runs_graphs_whatever_other_threads_were_doing(tmp_path):
    source = """
        import os, signal, threading, time

        tf.config.threading.set_intra_op_parallelism_threads(3)
        v, w, x = tf.Variable(tf.zeros(500_000)), tf.Variable(tf.zeros(500_000)), tf.ones([300, 300])
        square = tf.function(lambda x: x @ x)

        @tf.function
        def count(n):
            for _ in tf.range(n):
                v.assign_add(tf.ones_like(v))

        def keep_writing(write):
            while True:
                write()

        def child():
            signal.alarm(20)
            for variable in (v, w):
                assert variable.numpy().min() >= 1
                variable.assign(tf.zeros_like(variable))
            count(tf.constant(2))
            assert set(v.numpy()) == {2} and set(square(x).numpy().flat) == {300}
            assert tf.function(lambda x: x - 5)(x)[0, 0] == -4

        square(x), count(tf.constant(1)), w.assign_add(tf.ones_like(w))
        rows = tf.IndexedSlices(tf.ones(500_000), tf.range(500_000))
        for write in (lambda: count(tf.constant(2**31 - 1)), lambda: w.scatter_add(rows)):
            threading.Thread(target=keep_writing, args=[write], daemon=True).start()
        for _ in range(3):
            while not isinstance(v._cell.array, int):
                time.sleep(0.001)
            if not (pid := os.fork()):
                child()
                os._exit(0)
            print(os.waitpid(pid, 0)[1], flush=True)
        os._exit(0)
    """
    assert output_of(start_script(tmp_path, source)).split() == ["0"] * 3


@needs_posix
def test_a_fork_beside_a_thread_that_holds_a_lock_leaves_the_child_able_to_compile(tmp_path):
    source = """
        import os, signal, threading

        from tailrace._src.core import forking
        from tailrace._src.core.graph import Graph

        has_lock, is_forking, has_forked = threading.Event(), threading.Event(), threading.Event()
        # The hook that is registered last runs first.
        os.register_at_fork(before=is_forking.set)

        def hold(lock, until):
            with lock:
                has_lock.set()
                until.wait()

        def import_slowly():
            import importlib._bootstrap

            hold(importlib._bootstrap._ModuleLockManager("tailrace._src.native.pipeline"), is_forking)

        def hold_llvm():
            import llvmlite.binding as llvm

            hold(llvm.ffi.lib._lock, is_forking)

        def hold_the_rest():
            from tailrace._src.formats import protos

            with getattr(Graph.effect, "lock", forking.lock()):
                hold(protos._building, has_forked)

        def work(k):
            from tailrace._src.formats import protos

            assert protos.GraphDef and tf.function(lambda x: x + k)(tf.constant(0.0)) == k

        for task in (import_slowly, hold_llvm, hold_the_rest):
            has_lock.clear(), is_forking.clear(), has_forked.clear()
            (thread := threading.Thread(target=task)).start()
            has_lock.wait()
            if not (pid := os.fork()):
                signal.alarm(30)
                work(2.0)
                os._exit(0)
            has_forked.set(), thread.join()
            print(os.waitpid(pid, 0)[1], flush=True)
            tf.function(tf.negative)(tf.constant(1))
    """
    assert output_of(start_script(tmp_path, source)).split() == ["0"] * 3


@needs_posix
def test_ctrl_c_stops_an_endless_loop_within_a_second_and_the_function_still_works(tmp_path):
    source = """
        import signal, time

        tf.config.threading.set_inter_op_parallelism_threads(3)
        v = tf.Variable(tf.zeros(1000))

        def scalar(n):
            x = 0.0
            while n != 0:
                n, x = n - 2, x + 1
            return x

        def costly_scalar(n):
            x = tf.constant(1.0, tf.float64)
            while n != 0:
                n, x = n - 2, tf.math.lgamma(tf.atan2(x, 3.0) ** x + 3) + tf.math.erf(tf.sin(x))
            return x

        def kernels(n):
            x = tf.ones([300, 300])
            while n != 0:
                n, x = n - 2, tf.nn.softmax(x @ x)
            return x[0, 0]

        def nested(n):
            x = 0.0
            for _ in tf.range(3):
                m = n
                while m != 0:
                    for _ in tf.range(1000):
                        x += 1
                    m -= 2
            return x

        def writing(n):
            v.assign(tf.zeros(1000))
            while n != 0:
                v.assign_add(tf.ones(1000))
                n -= 2
            return v[0]

        def copying_a_list(n):
            items, x = tf.TensorArray(tf.float32, 100_000, clear_after_read=False).write(99_999, 1.0), 0.0
            while n != 0:
                n, x = n - 2, x + items.write(0, x).read(99_999)
            return x

        def library(n):
            x = tf.eye(100)
            while n != 0:
                n, x = n - 2, tf.linalg.inv(x)
            return x[0, 0]

        def side_by_side(n):
            return scalar(n + n % 2 * 5_000_001) + scalar(n + 2) + kernels(n)

        # The timer counts processor time, so a busy machine changes nothing.
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        for f in (scalar, costly_scalar, kernels, nested, writing, copying_a_list, library, side_by_side):
            compiled = tf.function(f)
            expected = [compiled(tf.constant(4)) for _ in range(3)][0]
            start = time.thread_time()
            try:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
                compiled(tf.constant(1))
            except KeyboardInterrupt:
                print(f.__name__, time.thread_time() - start, flush=True)
            assert compiled(tf.constant(4)) == expected
    """
    seconds = dict(map(str.split, output_of(start_script(tmp_path, source)).splitlines()))
    assert len(seconds) == 8
    assert max(map(float, seconds.values())) < 1, seconds
