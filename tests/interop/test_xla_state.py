"""Variables on a device: updates in place, failures, threads, signals, Keras, and two devices at once."""

import gc
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import tailrace as tf

jax = pytest.importorskip("jax")
XLA = "XLA_CPU:0"
ROWS = 5000


@pytest.fixture
def compiles(monkeypatch):
    """The options of each compilation by XLA."""
    seen, compile_ = [], jax.stages.Lowered.compile
    monkeypatch.setattr(jax.stages.Lowered, "compile", lambda *xs: seen.append(xs[1]) or compile_(*xs))
    return seen


def address(variable):
    return variable._cell.array.buffer.unsafe_buffer_pointer()


def by_rows(table, i):
    table.scatter_add(tf.IndexedSlices(tf.ones([1, 8]), [i]))
    table.scatter_update(tf.IndexedSlices(tf.gather(table, [i, i]) * 2, [i + 1, i + 1]))


def by_slice(table, i):
    table[i].assign(table[i] + 1)


def whole(table, i):
    table.assign(table * 0.5 + tf.gather(table, i) + 1)


def in_a_loop(table, i):
    for _ in tf.range(3):
        by_slice(table, i)


UPDATES = pytest.mark.parametrize("update", [by_rows, by_slice, whole, in_a_loop])


@UPDATES
def test_a_large_variable_is_updated_in_place_and_snapshots_stay(update):
    start = np.zeros([ROWS, 8], np.float32)
    table, expected, compiled = tf.Variable(start), tf.Variable(start), tf.function(update)

    def step():
        with tf.device(XLA):
            compiled(table, tf.constant(2))
        update(expected, 2)

    step(), step()
    before = address(table)
    step()
    assert address(table) == before
    for take in (
        tf.Variable.read_value,
        tf.Variable,
        lambda v: v[:9],
        lambda v: v.read_value().__array__(copy=False),
    ):
        snapshot, then = take(table), np.array(take(expected))
        step(), step()
        np.testing.assert_array_equal(snapshot, then)
    np.testing.assert_array_equal(table, expected)
    assert not start.any()


@UPDATES
@pytest.mark.parametrize("index", [3, ROWS, -ROWS - 1])
def test_a_failure_loses_nothing_that_was_updated_in_place(update, index):
    def step(table, i, limit):
        table.scatter_add(tf.IndexedSlices(tf.ones([1, 8]), [0]))
        update(table, i)
        tf.debugging.assert_less(i, limit)
        update(table, i)

    found = []
    for run in step, tf.function(step):
        table = tf.Variable(tf.ones([ROWS, 8]))
        with tf.device(XLA):
            for _ in range(2):
                run(table, tf.constant(1), tf.constant(2))
            with pytest.raises(tf.errors.InvalidArgumentError):
                run(table, tf.constant(index), tf.constant(2))
            run(table, tf.constant(1), tf.constant(2))
        found.append(table)
    np.testing.assert_array_equal(*found)


def test_a_variable_may_be_an_argument_and_a_result_of_its_own_update():
    a, b = tf.Variable(tf.ones([ROWS, 8])), tf.Variable(tf.zeros([ROWS, 8]))
    step = tf.function(lambda x: (b.assign(a) + 0, a.assign_add(x), x))
    with tf.device(XLA):
        results = [step(a.read_value()) for _ in range(4)]
    assert [[float(y[0, 0]) for y in ys] for ys in results] == [[n, 2 * n, n] for n in (1, 2, 4, 8)]


def test_a_loop_that_outgrows_its_room_updates_once(compiles):
    w = tf.Variable(tf.ones([ROWS, 8]))

    @tf.function
    def step(n):
        with tf.GradientTape() as tape:
            x = 0.0
            for i in tf.range(n):
                x += w[i, 0] ** 2
        w.assign_add(tape.gradient(x, w) / 2)

    with tf.device(XLA):
        for n in (3, 4, 2, 1, 7, 5, 8, 6):
            step(tf.constant(n))
    assert w[:9, 0].numpy().tolist() == [256, 128, 64, 32, 16, 8, 4, 2, 1]
    assert len(compiles) == 2


def test_the_host_and_the_device_lose_no_update_of_each_other():
    v = tf.Variable(tf.zeros([ROWS, 8]))
    bump = tf.function(lambda: v.assign_add(tf.ones([ROWS, 8]), read_value=False)).get_concrete_function()

    def work(device, step):
        with tf.device(device):
            for _ in range(150):
                step()

    jobs = [(XLA, bump), (XLA, bump), ("CPU:0", bump), ("CPU:0", lambda: v.assign_add(tf.ones([ROWS, 8])))]
    threads = [threading.Thread(target=work, args=job) for job in jobs]
    for action in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            action(thread)
    assert np.unique(v).tolist() == [600]


def test_an_interrupt_leaves_the_variables_whole():
    big, count = tf.Variable(tf.zeros([ROWS, 8])), tf.Variable(0.0)

    @tf.function
    def step(i):
        big.assign_add(tf.ones([ROWS, 8]))
        count.assign_add(tf.gather([1.0], i))

    class StopError(BaseException):
        pass

    def stop(*_):
        raise StopError

    saved, zero = signal.signal(signal.SIGALRM, stop), tf.constant(0)
    # The collector's callbacks would swallow the exception, and a signal may skip the end of any `with`.
    gc.disable()
    try:
        with tf.device(XLA), jax.enable_x64(False):
            step(zero)
            for turn in range(300):
                with pytest.raises(StopError):
                    signal.setitimer(signal.ITIMER_REAL, 2e-4 + turn * 3e-6)
                    for _ in range(100_000):
                        step(zero)
                assert big[0, 0] == count
    finally:
        signal.signal(signal.SIGALRM, saved)
        gc.enable()


def test_an_interrupt_inside_jax_leaves_it_working(monkeypatch):
    def interrupted(*_):
        # What a signal does just after `Primitive.bind` has taken the current trace.
        jax.extend.core.set_current_trace(None).__enter__()
        raise KeyboardInterrupt

    double, x = tf.function(lambda x: 2 * x), tf.ones([ROWS, 8])
    with tf.device(XLA):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(jax, "device_put", interrupted)
            double(x)
        assert double(x)[0, 0] == 2 == jax.lax.add(1, 1)


def test_what_xla_cannot_compile_for_a_device_falls_back(monkeypatch):
    def refuse(*_):
        raise jax.errors.JaxRuntimeError("UNIMPLEMENTED: no such kernel")

    monkeypatch.setattr(jax.stages.Lowered, "compile", refuse)
    with tf.device(XLA), pytest.warns(tf.FallbackWarning, match="no such kernel"):
        assert tf.function(tf.negative)(tf.constant(1)) == -1


def test_only_the_longest_length_is_part_of_the_code(compiles):
    mask, rng = tf.function(tf.sequence_mask), np.random.default_rng(0)
    with tf.device(XLA):
        for _ in range(5):
            lengths = tf.constant([6, *rng.integers(6, size=3).tolist()])
            np.testing.assert_array_equal(mask(lengths), tf.sequence_mask(lengths))
    assert len(compiles) == 1


def test_a_value_that_fails_does_not_spoil_the_others():
    ones = tf.function(lambda n: tf.ones([12 // n]))
    with tf.device(XLA):
        for n in (-1, 0, 4, 0, -2, 6):
            if n > 0:
                assert (y := ones(tf.constant(n))).shape == [12 // n] and y.device.endswith(XLA)
            else:
                with pytest.raises(tf.errors.InvalidArgumentError, match=r"lambda n: tf.ones"):
                    ones(tf.constant(n))


@pytest.mark.parametrize("by_shape", [False, True])
def test_compiling_for_many_sizes_warns(by_shape, monkeypatch):
    monkeypatch.setattr("tailrace._src.function.program._MANY_VERSIONS", 3)
    count = tf.function(lambda x: tf.range(x[0]), [tf.TensorSpec([None], tf.int32)])
    with tf.device(XLA), pytest.warns(tf.RetracingWarning, match="compiled 3 times") as caught:
        for n in range(1, 6):
            count([2] * n if by_shape else [n])
    assert len(caught) == 1


def test_a_large_constant_is_not_part_of_the_code(monkeypatch):
    table, sizes = tf.random.normal([ROWS, 8]), []
    compile_ = jax.stages.Lowered.compile
    monkeypatch.setattr(
        jax.stages.Lowered, "compile", lambda *xs: sizes.append(len(xs[0].as_text())) or compile_(*xs)
    )
    with tf.device(XLA):
        np.testing.assert_array_equal(tf.function(lambda i: table[i])(tf.constant(7)), table[7])
    assert sizes[0] < ROWS


def test_a_variable_that_the_host_only_reads_stays_on_the_device():
    v = tf.Variable([1.0, 2.0])

    @tf.function
    def step():
        with tf.device("CPU:0"):
            return v * 2

    with tf.device(XLA):
        tf.function(lambda: v.assign_add([1.0, 1.0]))()
        assert step().numpy().tolist() == [4, 6] and v.device.endswith(XLA)


def test_lists_stay_on_the_device_across_a_print(monkeypatch, capsys):
    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x
            for _ in tf.range(300):
                y = tf.sin(y) * 0.01 + y
        tf.print(tf.size(y))
        return tape.gradient(y, x)

    monkeypatch.setattr("tailrace._src.xla.transfers.fetch", None)
    x = tf.constant([0.5, 1.0])
    with tf.device(XLA):
        np.testing.assert_allclose(tf.function(step, [tf.TensorSpec([None])])(x), step(x), rtol=1e-4)


def test_running_out_of_memory_is_tensorflows_error():
    v = tf.Variable(tf.ones([ROWS, 8]))

    @tf.function
    def step(x, n):
        v.assign_add(tf.ones([ROWS, 8]))
        return x + tf.zeros([n, 2**28])

    with tf.device(XLA):
        for _ in range(2):
            step(tf.constant(1.0), tf.constant(0))
        with pytest.raises(tf.errors.ResourceExhaustedError, match=XLA):
            step(tf.constant(1.0), tf.constant(2**28))
        fill = tf.function(lambda x, n: x + tf.zeros([n, n]))
        for n in 2**23, 2**28, 2**31 - 1:
            with pytest.raises(tf.errors.ResourceExhaustedError, match=XLA):
                fill(tf.constant(1.0), n).numpy()
    assert v[0, 0] == 3


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_later_call_that_runs_out_of_memory_loses_no_variable():
    run_script("""
import resource, pytest, tailrace as tf

for rows in (1, 10_000, 2_000_000):
    table, count = tf.Variable(tf.zeros([rows, 8])), tf.Variable(0)

    def step(x):
        table.scatter_add(tf.IndexedSlices(tf.ones([1, 8]), [0]))
        count.assign_add(1)
        return x + tf.zeros([2**13, 2**13])

    step, x = tf.function(step, autograph=False), tf.constant(1.0)
    with tf.device("XLA_CPU:0"):
        kept = [step(x) for _ in range(3)][-1]
        limits = resource.getrlimit(resource.RLIMIT_AS)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**26, limits[1]))
        with pytest.raises(tf.errors.ResourceExhaustedError):
            step(x)
        resource.setrlimit(resource.RLIMIT_AS, limits)
        step(x)
    assert (table[0, 0], count) == (4, 4)
""")


def test_a_signal_handler_reads_and_writes_the_variables_of_a_call():
    big, handled = tf.Variable(tf.zeros([ROWS, 8])), []
    step = tf.function(lambda: big.assign_add(tf.ones([ROWS, 8]), read_value=False))

    def handler(*_):
        big.assign_add(tf.ones([ROWS, 8]))
        handled.append(True)

    saved, steps = signal.signal(signal.SIGALRM, handler), 1
    try:
        with tf.device(XLA):
            step()
            for turn in range(200):
                signal.setitimer(signal.ITIMER_REAL, 1e-4 + turn * 3e-6)
                while len(handled) == turn:
                    step()
                    steps += 1
    finally:
        signal.signal(signal.SIGALRM, saved)
    assert np.unique(big).tolist() == [steps + 200]


def test_a_loop_on_the_device_sees_another_threads_stop_flag():
    stop, steps = tf.Variable(False), tf.Variable(0)

    @tf.function
    def train(x):
        for _ in tf.range(2):
            while not stop and steps < 10**6:
                x = tf.sin(x)
                steps.assign_add(1)
        return x

    def stop_it():
        while steps < 3:
            pass
        stop.assign(True)

    (thread := threading.Thread(target=stop_it, daemon=True)).start()
    with tf.device(XLA):
        assert train(tf.ones(4)).device.endswith(XLA)
    thread.join()
    assert 3 <= steps < 10**6


def test_the_users_jax_settings_change_nothing():
    scale = tf.function(lambda x, y, i: tf.gather(x * y, i) ** tf.cast(i, tf.float64))
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"), tf.device(XLA):
        assert scale(np.ones([3, 1]), np.array([3.0]), tf.constant(2)).numpy().tolist() == [9]


def test_determinism_is_asked_of_xla(compiles, monkeypatch):
    monkeypatch.setattr("tailrace._src.xla.devices.settings.is_deterministic", False)
    tf.config.experimental.enable_op_determinism()
    with tf.device(XLA):
        assert tf.function(tf.negative)(tf.constant(1)) == -1
    assert compiles[0]["xla_gpu_deterministic_ops"]


def run_script(script, **environment):
    command = [sys.executable, "-W", "error::UserWarning", "-c", script]
    subprocess.run(command, check=True, timeout=300, env=os.environ | environment)


def test_two_of_xlas_host_devices_standing_in_for_gpus():
    script = """
import jax, numpy as np
from tailrace._src.xla import devices
devices.gpus = lambda: tuple(jax.local_devices(backend="cpu")[1:])
import tailrace as tf

assert [d.name for d in tf.config.list_logical_devices("GPU")] == ["/device:GPU:0", "/device:GPU:1"]
w, x = tf.Variable(tf.ones([200, 200]) / 200), tf.ones([50, 200], tf.float32)

def step(x):
    with tf.GradientTape() as tape:
        with tf.device("GPU:0"):
            for _ in tf.range(3):
                x = tf.tanh(x @ w)
        for _ in tf.range(2):
            with tf.device("GPU:1"):
                x = tf.sin(x @ w)
            with tf.device("GPU:0"):
                x = x * x
        with tf.device("GPU:1"):
            loss, wide = tf.reduce_mean(x), tf.constant(2**40) + tf.cast(x[0, 0] * 0, tf.int64)
    with tf.device("GPU:0"):
        w.assign_sub(tape.gradient(loss, w))
    return loss, wide

expected = [step(x) for _ in range(4)], w.numpy()
w.assign(tf.ones([200, 200]) / 200)
compiled = tf.function(step)
results = [compiled(x) for _ in range(4)]
assert w._cell.array._copy is None
assert w.device.endswith("GPU:0") and [y._value.buffer.device.id for y in results[0]] == [2, 2]
np.testing.assert_allclose(results, expected[0], rtol=1e-4, atol=1e-12)
np.testing.assert_allclose(w, expected[1], rtol=1e-4)

bump, fill = tf.function(lambda x: w.assign_add(x[:1, :1] + 0 * w)[0, 0]), tf.function(lambda: tf.ones(3))
for turn in range(6):
    before = w.read_value()
    with tf.device(f"GPU:{turn // 2 % 2}"):
        for y in bump(x), fill():
            assert y._value.buffer.device.id == 1 + turn // 2 % 2
            assert y.device.endswith(f"GPU:{turn // 2 % 2}")
    np.testing.assert_allclose(w, before + 1)

tf.config.set_visible_devices(tf.config.list_physical_devices("GPU")[1], "GPU")
with tf.device("GPU:0"):
    assert fill()._value.buffer.device.id == 2
"""
    run_script(script, XLA_FLAGS="--xla_force_host_platform_device_count=3")


def test_keras_trains_and_saves_on_the_device(tmp_path):
    pytest.importorskip("keras")
    script = """
import os, numpy as np, tailrace as tf
tf.stand_in_for_tensorflow()
keras, layers, rng = tf.keras, tf.keras.layers, np.random.default_rng(0)
x, y = rng.integers(3000, size=(22, 5)), rng.integers(3, size=22)

def trained():
    keras.utils.set_random_seed(0)
    model = keras.Sequential([
        keras.Input((5,), dtype="int32"), layers.Embedding(3000, 8), layers.LSTM(4),
        layers.BatchNormalization(), layers.Dropout(0.2), layers.Dense(3, "softmax"),
    ])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    losses = model.fit(x, y, 11, epochs=2, verbose=0).history["loss"]
    return model, [losses, model.evaluate(x, y, verbose=0), model.predict(x, verbose=0)]

_, expected = trained()
with tf.device("XLA_CPU:0"):
    model, actual = trained()
assert all(v.value.device.endswith("XLA_CPU:0") for v in model.trainable_variables)
for a, b in zip(actual, expected):
    np.testing.assert_allclose(a, b, rtol=1e-3)
model.save(os.environ["MODEL"])
np.testing.assert_allclose(keras.models.load_model(os.environ["MODEL"])(x), expected[2], rtol=1e-3)
"""
    run_script(script, MODEL=str(tmp_path / "m.keras"))


@pytest.mark.parametrize("inner_device", [XLA, "CPU:0"])
@pytest.mark.parametrize("bad", [0, 1, 2, 3, 9])
def test_finally_blocks_run_after_a_failure(bad, inner_device):
    log = tf.Variable(0, dtype=tf.int64)

    def mark(digit, place):
        tf.debugging.assert_none_equal(*place)
        log.assign(10 * log + digit)

    def work(bad):
        try:
            mark(1, (bad, 0))
            for i in tf.range(1, 3):
                try:
                    with tf.device(inner_device):
                        mark(2, (bad, i))
                finally:
                    log.assign(10 * log + 3)
        finally:
            log.assign(10 * log + 4)
        mark(5, (bad, 3))

    def outcome(function):
        log.assign(0)
        with tf.device(XLA):
            try:
                function(tf.constant(bad))
            except tf.errors.InvalidArgumentError:
                return "raised", int(log)
        return "returned", int(log)

    assert outcome(tf.function(work)) == outcome(work)
