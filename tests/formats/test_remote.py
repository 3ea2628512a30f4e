"""Every reader and writer of paths works on remote storage, for which fsspec's memory stands."""

import itertools
import os
import sys
from pathlib import Path

import fsspec
import pytest

import tailrace as tf
from tailrace._src.core import storage

gfile = tf.io.gfile
ROOT = "memory://bucket"


@pytest.fixture(autouse=True)
def empty_storage(tmp_path, monkeypatch):
    system = type(fsspec.filesystem("memory"))
    monkeypatch.setattr(system, "store", {})
    monkeypatch.setattr(system, "pseudo_dirs", [""])
    monkeypatch.chdir(tmp_path)
    yield
    assert not list(tmp_path.iterdir())


def holding(value):
    return tf.train.Checkpoint(v=tf.Variable(value), w=tf.Variable([value] * 3))


def test_a_manager_keeps_the_last_checkpoints():
    state = holding(0.0)
    manager = tf.train.CheckpointManager(state, f"{ROOT}/run[1]", 2)
    for value in range(3):
        state.v.assign(value)
        manager.save()
    assert sorted({name.split(".")[0] for name in gfile.listdir(f"{ROOT}/run[1]")}) == [
        "checkpoint",
        "ckpt-2",
        "ckpt-3",
    ]
    gfile.rename(f"{ROOT}/run[1]", f"{ROOT}/moved")
    again = holding(9.0)
    assert (
        tf.train.CheckpointManager(again, f"{ROOT}/moved", 2).restore_or_initialize()
        == f"{ROOT}/moved/ckpt-3"
    )
    assert again.v == 2 == tf.train.load_variable(f"{ROOT}/moved", "v/.ATTRIBUTES/VARIABLE_VALUE")


def restored(path):
    state = holding(-1.0)
    state.read(path)
    return state


@pytest.mark.parametrize(
    ("save", "load"), [(tf.saved_model.save, tf.saved_model.load), (tf.train.Checkpoint.write, restored)]
)
def test_a_save_that_stops_at_any_step_leaves_the_old_or_the_new(save, load, monkeypatch):
    save(holding(0.0), path := f"{ROOT}/model")
    old = 0.0
    for last in itertools.count():
        steps, new = itertools.count(), last + 1.0
        with monkeypatch.context() as patch:
            for work in (storage.REMOTE.upload, storage.REMOTE.remove):

                def step(*args, work=work, steps=steps, last=last):
                    if next(steps) >= last:
                        raise KeyboardInterrupt
                    work(*args)

                patch.setattr(storage.REMOTE, work.__name__, step)
            try:
                save(holding(new), path)
                break
            except KeyboardInterrupt:
                pass
        found = load(path)
        assert float(found.v) in (old, new) and found.w[2] == found.v
        old = float(found.v)
    assert last > 1 and load(path).v == new
    assert not gfile.glob(f"{path}/.*")


def test_datasets_and_file_operations():
    for name in "ab":
        tf.io.write_file(f"{ROOT}/text/{name}.txt", f"{name}1\n{name}2")
    names = tf.data.Dataset.list_files(f"{ROOT}/*/*.txt", shuffle=False)
    lines = tf.data.TextLineDataset(names).cache(f"{ROOT}/cache")
    assert list(lines) == [b"a1", b"a2", b"b1", b"b2"]
    assert tf.io.read_file(Path(f"{ROOT}/text/a.txt")) == b"a1\na2"
    assert list(tf.function(tf.io.matching_files)(f"{ROOT}/text/?.txt")) == list(names)
    gfile.rmtree(f"{ROOT}/text")
    assert len(list(lines)) == 4
    with pytest.raises(tf.errors.NotFoundError, match=r"a\.txt; No such file"):
        tf.io.read_file(f"{ROOT}/text/a.txt")


def test_summaries_are_sent_when_flushed():
    writer = tf.summary.create_file_writer(f"{ROOT}/logs")
    [path] = gfile.glob(f"{ROOT}/logs/events.*")
    with writer.as_default():
        tf.summary.scalar("first", 1.0, 0)
        assert b"first" not in tf.io.read_file(path).numpy()
        tf.summary.flush()
        assert b"first" in tf.io.read_file(path).numpy()
        tf.summary.scalar("second", 1.0, 0)
    writer.close()
    assert b"second" in tf.io.read_file(path).numpy()


def test_two_readers_have_their_own_places():
    tf.io.write_file(path := f"{ROOT}/a", "0123")
    first, second = gfile.GFile(path), gfile.GFile(path)
    assert [first.read(1), second.read(2), first.read()] == ["0", "01", "123"]


def test_storage_that_fails_does_not_pass_for_empty(monkeypatch):
    def refuse(*args):
        raise RuntimeError("no credentials")

    monkeypatch.setattr(type(fsspec.filesystem("memory")), "info", refuse)
    with pytest.raises(tf.errors.UnknownError, match="no credentials"):
        tf.train.latest_checkpoint(f"{ROOT}/run")


def test_without_fsspec_the_scheme_is_refused_with_the_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(tf.errors.UnimplementedError, match=r"scheme 'memory'.*tailrace\[remote\]"):
        gfile.exists(ROOT)
    assert gfile.get_registered_schemes() == ["", "file"]


@pytest.mark.parametrize("is_remote", [False, True])
def test_gfile(is_remote, tmp_path_factory):
    root = tf.io.gfile.join(ROOT if is_remote else tmp_path_factory.mktemp("gfile"), "a[1]")
    tf.io.gfile.makedirs(f"{root}/b")
    tf.io.gfile.mkdir(f"{root}/c")
    with tf.io.gfile.GFile(path := f"{root}/b/x.txt", "w") as file:
        file.write("é1\r\n")
        file.flush()
        assert tf.io.gfile.stat(path).length == file.size() == file.tell() == 5
    with gfile.GFile(path, "ab") as file:
        file.write(b"two\nthree")
    file = gfile.GFile(path)
    assert [file.read(1), file.readline(), file.seek(-5, 2), file.readlines()] == ["é", "1\n", 9, ["three"]]
    file.close()
    assert file.closed and file.seekable() and (file.name, file.mode) == (path, "r")
    tf.io.gfile.copy(path, f"{root}/y")
    with pytest.raises(tf.errors.AlreadyExistsError):
        tf.io.gfile.rename(path, f"{root}/y")
    gfile.rename(path, path, overwrite=True)
    gfile.rename(f"{root}/b", f"{root}/d")
    found = sorted((top[len(root) :], sorted(inner), names) for top, inner, names in tf.io.gfile.walk(root))
    slash = "/" if is_remote else os.sep
    assert found == [("", ["c", "d"], ["y"]), (f"{slash}c", [], []), (f"{slash}d", [], ["x.txt"])]
    assert tf.io.gfile.glob(root.replace("[", "[[]") + "/*/?.txt") == [slash.join([root, "d", "x.txt"])]
    tf.io.gfile.remove(f"{root}/y")
    assert sorted(tf.io.gfile.listdir(root)) == ["c", "d"] and tf.io.gfile.isdir(f"{root}/d")
    tf.io.gfile.rmtree(root)
    assert not tf.io.gfile.exists(root) and "memory" in tf.io.gfile.get_registered_schemes()
    for use in (gfile.listdir, gfile.remove, gfile.rmtree, gfile.stat):
        with pytest.raises(tf.errors.NotFoundError):
            use(root)


def test_records_and_saved_datasets():
    with tf.io.TFRecordWriter(f"{ROOT}/a", "GZIP") as writer:
        writer.write(b"one")
    tf.data.TFRecordDataset(f"{ROOT}/a", "GZIP").save(f"{ROOT}/saved")
    assert list(tf.data.Dataset.load(f"{ROOT}/saved")) == [b"one"]


def test_closing_makes_a_file_that_nothing_was_written_to():
    tf.io.write_file(path := f"{ROOT}/done", "old")
    for mode, size in [("r+", 3), ("a", 3), ("w", 0)]:
        gfile.GFile(path, mode).close()
        assert gfile.stat(path).length == size


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("[^a]", ["^", "b"]),
        ("[!a]", ["^", "b"]),
        ("[a^]", ["^", "a"]),
        (r"\[^a\]", ["[^a]"]),
        ("[[]^*", ["[^a]"]),
    ],
)
def test_patterns(pattern, names):
    if os.sep in pattern:
        pytest.skip("On Windows a backslash ends a folder's name.")
    for name in "a", "b", "^", "[^a]":
        tf.io.write_file(f"{ROOT}/{name}", "")
    assert gfile.glob(f"{ROOT}/{pattern}") == [f"{ROOT}/{name}" for name in names]
