"""Several writers of one checkpoint or model, and readers beside them."""

import concurrent.futures
import contextlib
import itertools
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import tailrace as tf
from tailrace._src.core import files
from tailrace._src.formats import locks

PATIENCE = 60


def state(value):
    """Its shapes and its function differ with its value, so that no mix of two passes for whole."""
    root = tf.Module()
    root.v = tf.Variable(np.full(value, value, np.float32), shape=tf.TensorShape([None]))
    root.f = tf.function(lambda: tf.zeros([value]), input_signature=[])
    return root


def value_of(root):
    (value,) = set(root.v.numpy().tolist())
    assert root.v.numpy().size == value
    return value


class Prefix:
    def __init__(self, folder):
        self.path = folder / "ckpt"

    def write(self, value):
        tf.train.Checkpoint(state(value)).write(self.path)

    def read(self):
        tf.train.Checkpoint(root := state(0)).read(self.path)
        return value_of(root)


class Managed(Prefix):
    def write(self, value):
        tf.train.CheckpointManager(tf.train.Checkpoint(state(value)), self.path, 1).save(value)

    def read(self):
        assert tf.train.latest_checkpoint(self.path) and tf.train.list_variables(self.path)
        manager = tf.train.CheckpointManager(tf.train.Checkpoint(root := state(0)), self.path, 1)
        manager.restore_or_initialize()
        return value_of(root)


class Model(Prefix):
    def write(self, value):
        tf.saved_model.save(state(value), self.path)

    def read(self):
        model = tf.saved_model.load(self.path)
        assert model.f.get_concrete_function().outputs[0].shape[0] == value_of(model)
        return value_of(model)


class ModelAmongFiles(Model):
    def __init__(self, folder):
        super().__init__(folder)
        tf.io.write_file(self.path / "notes", "mine")


@pytest.fixture(params=[Prefix, Managed, Model, ModelAmongFiles])
def store(request, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda handle: None)
    store = request.param(tmp_path)
    store.write(1)
    return store


@contextlib.contextmanager
def before_call(number, owner, names, action):
    """Run `action` just before one of this thread's calls of some functions. Gives whether it has run."""
    calls, thread, ran = itertools.count(), threading.get_ident(), []

    def watched(real):
        def call(*args, **kwargs):
            if threading.get_ident() == thread and next(calls) == number:
                ran.append(action())
            return real(*args, **kwargs)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in names:
            patch.setattr(owner, name, watched(getattr(owner, name)))
        yield ran


def at_each_step(owner, names, run, action):
    """Run something once for each of its calls of some functions, with `action` before that call."""
    for number in itertools.count():
        with before_call(number, owner, names, action) as ran:
            result = run()
        if not ran:
            assert number > 1
            return
        yield result, ran[0]


def test_a_reader_that_a_writer_overtakes_gets_a_whole_one(store):
    values = itertools.cycle([2, 3, 1])
    steps = at_each_step(files, ["open_regular", "read_all"], store.read, lambda: store.write(next(values)))
    assert {found for found, _ in steps} <= {1, 2, 3}


def test_a_reader_in_the_middle_of_a_write_gets_a_whole_one(store):
    values = itertools.cycle([2, 1])
    steps = at_each_step(os, ["replace", "unlink"], lambda: store.write(next(values)), store.read)
    assert {found for _, found in steps} == {1, 2}


@pytest.mark.skipif(os.name != "posix", reason="watches `flock`")
def test_a_second_writer_waits_for_the_first(store, monkeypatch):
    import fcntl

    is_waiting, flock = threading.Event(), fcntl.flock

    def noting(handle, operation):
        try:
            flock(handle, operation | fcntl.LOCK_NB)
        except BlockingIOError:
            is_waiting.set()
            flock(handle, operation)

    def start_second():
        second = pool.submit(store.write, 3)
        assert is_waiting.wait(PATIENCE) and not second.done()
        return second

    monkeypatch.setattr(fcntl, "flock", noting)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        with before_call(1, os, ["replace"], start_second) as ran:
            store.write(2)
        ran[0].result(PATIENCE)
    assert store.read() == 3
    assert not list(store.path.parent.rglob(".*"))


def test_a_signal_handler_that_saves_waits_for_the_save_that_it_interrupts(store):
    def handler(number, frame):
        found.append(store.read())
        store.write(3)

    found, usual = [], signal.signal(signal.SIGTERM, handler)
    try:
        with before_call(1, os, ["replace"], lambda: signal.raise_signal(signal.SIGTERM)):
            store.write(2)
    finally:
        assert signal.signal(signal.SIGTERM, usual) is handler
    assert found == [2] and store.read() == 3


def test_a_list_names_only_checkpoints_that_are_there(tmp_path):
    def manager(keep):
        return tf.train.CheckpointManager(tf.train.Checkpoint(state(1)), tmp_path, keep)

    first = manager(5)
    first.save(1)
    manager(1).save(2)
    assert [first.save(3)] == list(tf.train.get_checkpoint_state(tmp_path).all_model_checkpoint_paths)


def test_threads_may_share_a_manager(tmp_path):
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(state(1)), tmp_path, 2)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(manager.save, range(12)))
    assert sorted(str(path.with_suffix("")) for path in tmp_path.glob("*.index")) == sorted(
        manager.checkpoints
    )
    assert len(manager.checkpoints) == 2 and manager.latest_checkpoint == tf.train.latest_checkpoint(tmp_path)


HOLDER = """
import sys
from tailrace._src.formats import locks
with locks.sole_writer(sys.argv[1]):
    print("held", flush=True)
    input()
"""


def test_another_process_holds_the_lock_until_it_is_killed(tmp_path):
    command = [sys.executable, "-c", HOLDER, tmp_path / "file"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline().strip() == b"held"
        (lock,) = tmp_path.iterdir()
        # Windows does not even open it.
        refusal = BlockingIOError if os.name == "posix" else PermissionError
        with pytest.raises(refusal), lock.open("a") as file:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        holder.kill()
    with locks.sole_writer(str(tmp_path / "file")) as is_alone:
        assert is_alone
    assert not list(tmp_path.iterdir())
