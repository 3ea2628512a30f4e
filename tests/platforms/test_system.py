"""What depends on the operating system. `make platforms` runs these on each platform, beside the cases."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.interrupts import ended_by_ctrl_c

import tailrace as tf
from tailrace._src.core import files
from tailrace._src.formats import locks
from tailrace._src.native.jit.limits import available_memory
from tailrace._src.native.runtime import threads

# The rest of the suite covers what these do, on the machine that it runs on.
starts_processes = pytest.mark.skipif("TAILRACE_PLATFORM" not in os.environ, reason="for `make platforms`")


@pytest.fixture
def three_threads():
    before = threads.get_threads()
    threads.set_threads(3, 3)
    yield
    threads.set_threads(*before)


def command(*arguments):
    words = [sys.executable, "-m", "tailrace", *map(str, arguments)]
    return subprocess.run(words, input="", capture_output=True, text=True, check=False)


def test_saving_over_a_checkpoint_that_was_restored(tmp_path):
    first, path = tf.Variable(1.0), str(tmp_path / "model")
    checkpoint = tf.train.Checkpoint(first=first, later=tf.Variable(5.0))
    checkpoint.write(path)
    partial = tf.train.Checkpoint(first=first)
    partial.read(path).expect_partial()
    first.assign(2.0)
    tf.train.Checkpoint(first=first, later=tf.Variable(6.0)).write(path)
    # A variable that is made late still gets the value of the checkpoint that was read.
    partial.later = tf.Variable(0.0)
    checkpoint.read(path)
    assert [float(x) for x in (partial.later, checkpoint.first, checkpoint.later)] == [5, 2, 6]


def test_saving_over_a_model_that_was_loaded(tmp_path):
    module, loaded = tf.Module(), []
    module.count = tf.Variable(0)
    for _ in range(3):
        module.count.assign_add(1)
        tf.saved_model.save(module, tmp_path / "model")
        loaded.append(tf.saved_model.load(tmp_path / "model"))
    assert [int(each.count) for each in loaded] == [1, 2, 3]
    # Windows would refuse this if a file in it were still open.
    (tmp_path / "model").rename(tmp_path / "moved")


def test_an_open_file_can_be_replaced_and_removed(tmp_path):
    files.write_atomically(path := str(tmp_path / "é 文"), b"old")
    with files.open_file(path) as old:
        assert files.is_current(old)
        files.write_atomically(path, b"new")
        with files.open_file(path) as new:
            files.remove(path)
            files.write_atomically(path, b"newest")
            assert (old.read(), new.read()) == (b"old", b"new")
            assert not files.is_current(old) and not files.is_current(new)
    assert os.listdir(tmp_path) == ["é 文"]


def test_writers_take_turns(tmp_path):
    (path := tmp_path / "count").write_text("0")

    def add_one(_):
        with locks.sole_writer(str(path)) as is_alone:
            files.write_atomically(str(path), b"%d" % (int(path.read_text()) + is_alone))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(20)))
    assert path.read_text() == "20" and os.listdir(tmp_path) == ["count"]


def test_the_size_of_memory_is_known():
    assert 2**27 < available_memory() < 2**50


def test_the_pool_and_loops_side_by_side(three_threads):
    def count(step, steps):
        return tf.while_loop(lambda i, _: i < steps, lambda i, x: (i + 1, x * 3 % 1009 + step), (0, 0))[1]

    product, x = tf.function(lambda x: x @ x), np.random.default_rng(0).normal(size=(200, 200))
    np.testing.assert_allclose(product(x), x @ x, atol=1e-9)
    assert threads._pool[threads.Pool.started.index] >= 2
    steps = tf.constant(1_000_000)
    both = tf.function(lambda steps: [count(1, steps), count(2, steps)])(steps)
    assert both == [tf.function(count)(step, steps) for step in (1, 2)]


def test_ctrl_c_ends_a_compiled_loop():
    steps = tf.Variable(0, dtype=tf.int64)

    @tf.function
    def endless():
        while steps >= 0:
            steps.assign_add(1)

    def wait_for_a_step():
        while int(steps) == 0:
            time.sleep(0.01)

    with ended_by_ctrl_c(wait_for_a_step):
        endless()
    assert steps.assign(7) == 7


@starts_processes
def test_run_and_the_disk_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TAILRACE_CACHE_DIR", str(tmp_path / "cache"))
    (script := tmp_path / "a script.py").write_text(
        """if True:
        import sys, warnings
        import tensorflow as tf
        from tailrace._src.native.jit import compiler

        warnings.simplefilter("error", tf.FallbackWarning)
        if sys.argv[1] == "from the cache":
            compiler.compile_text = None
        sys.exit(int(tf.function(lambda x: tf.reduce_sum(x * x))(tf.range(5))))
        """
    )
    for argument in ("compiled", "from the cache"):
        ended = command("run", script, argument)
        assert ended.returncode == 30, ended.stderr


@starts_processes
def test_info():
    ended = command("info")
    assert ended.returncode == 0 and "Native code: works" in ended.stdout, ended.stdout + ended.stderr
