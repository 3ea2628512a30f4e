"""The manager's folder, damaged bundles, and saves that are cut off."""

import itertools
import os
import shutil
import time

import numpy as np
import pytest

import tailrace as tf
from tailrace._src.formats import protos
from tailrace._src.formats.bundle import bundle, sorted_table

KEY = "v/.ATTRIBUTES/VARIABLE_VALUE"


def manager(folder, keep=2, **options):
    return tf.train.CheckpointManager(tf.train.Checkpoint(v=tf.Variable(0)), folder, keep, **options)


def names(paths):
    return [os.path.basename(path) for path in paths]


def test_a_manager_takes_over_a_moved_folder(tmp_path):
    first = manager(tmp_path / "a", init_fn=lambda: first.checkpoint.v.assign(10))
    assert first.restore_or_initialize() is None
    for _ in range(3):
        first.checkpoint.v.assign_add(1)
        first.save()
    second = manager(shutil.move(tmp_path / "a", tmp_path / "b"))
    assert second.restore_or_initialize() == str(tmp_path / "b" / "ckpt-3")
    assert second.checkpoint.v.numpy() == 13
    assert second.save() == second.latest_checkpoint == tf.train.latest_checkpoint(tmp_path / "b")
    assert names(second.checkpoints) == ["ckpt-3", "ckpt-4"]
    files = [f"ckpt-{n}.{end}" for n in (3, 4) for end in ("data-00000-of-00001", "index")]
    assert sorted(os.listdir(tmp_path / "b")) == ["checkpoint", *files]


def test_numbers_intervals_and_spared_checkpoints(tmp_path, monkeypatch):
    step, clock = tf.Variable(0), [1e9]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    m = manager(tmp_path, 1, step_counter=step, checkpoint_interval=2, keep_checkpoint_every_n_hours=1)
    saved = []
    for _ in range(9):
        saved += [m.save(step), m.save(step, check_interval=False) if step == 0 else None]
        step.assign_add(1)
        clock[0] += 1000
    assert names(filter(None, saved)) == [f"ckpt-{n}" for n in (0, 2, 4, 6, 8)]
    assert sorted(path.stem for path in tmp_path.glob("*.index")) == ["ckpt-4", "ckpt-8"]
    assert names(m.checkpoints) == ["ckpt-8"]


def test_a_manager_deletes_nothing_outside_its_folder(tmp_path):
    other = manager(tmp_path / "other").save()
    (tmp_path / "own").mkdir()
    listed = f'all_model_checkpoint_paths: "../other/ckpt-1" all_model_checkpoint_timestamps: {time.time()}'
    (tmp_path / "own" / "checkpoint").write_text(f"model_checkpoint_path: {other!r} {listed}")
    manager(tmp_path / "own", 1).save()
    assert tf.train.load_variable(other, KEY) == 0


@pytest.mark.parametrize(
    "text", [b"", b"\xff", b"model_checkpoint_path: 'a", b"model_checkpoint_path: '\\0'"]
)
def test_a_damaged_list_is_not_taken_for_an_empty_one(tmp_path, text):
    (tmp_path / "checkpoint").write_bytes(text)
    with pytest.raises(tf.errors.DataLossError, match="checkpoint is damaged"):
        manager(tmp_path)


@pytest.mark.parametrize("number", [1, 2])
@pytest.mark.parametrize("has_links", [True, False])
def test_a_save_that_stops_anywhere_leaves_a_whole_checkpoint(tmp_path, monkeypatch, number, has_links):
    """The folder is copied before each change to it, which is what a kill at that point would leave."""
    folder, copies = tmp_path / "live", []
    m = manager(folder, 1)
    m.save(1)

    def watched(real):
        def change(*args):
            copies.append(shutil.copytree(folder, tmp_path / str(len(copies))))
            if real.__name__ == "link" and not has_links:
                raise PermissionError
            return real(*args)

        return change

    m.checkpoint.v.assign(7)
    m.checkpoint.more = tf.Variable([1.0, 2.0])
    with monkeypatch.context() as patch:
        for name in ("replace", "unlink", "link", "fsync"):
            patch.setattr(os, name, watched(getattr(os, name)))
        m.save(number)
    found = []
    for copy in [*copies, folder]:
        again = manager(copy, 1)
        again.checkpoint.more = tf.Variable([0.0, 0.0])
        again.restore_or_initialize()
        found.append((int(again.checkpoint.v), again.checkpoint.more.numpy().tolist()))
        again.checkpoint.v.assign(9)
        assert tf.train.load_variable(again.save(number), KEY) == 9
        assert not list(copy.glob(".*data*"))
    assert [key for key, _ in itertools.groupby(found)] == [(0, [0, 0]), (7, [1, 2])]


def read_all(prefix):
    reader = bundle.BundleReader(prefix)
    return {key: reader.read(key).tolist() for key in reader.keys()}  # noqa: SIM118


@pytest.mark.parametrize("suffix", [".index", ".data-00000-of-00001"])
def test_every_cut_and_every_changed_byte_is_noticed_or_harmless(tmp_path, suffix):
    prefix, path = str(tmp_path / "b"), tmp_path / f"b{suffix}"
    bundle.write_bundle(prefix, [("a", np.arange(3.0)), ("s", np.array([b"x", b"yz"], object))])
    good, data = read_all(prefix), path.read_bytes()
    for i in range(len(data)):
        path.write_bytes(data[:i])
        with pytest.raises(tf.errors.DataLossError, match=f"b{suffix} is damaged"):
            read_all(prefix)
        path.write_bytes(data[:i] + bytes([data[i] ^ 0x81]) + data[i + 1 :])
        try:
            assert read_all(prefix) == good
        except tf.errors.DataLossError as error:
            assert "is damaged" in str(error)


@pytest.mark.parametrize(
    ("dims", "fields"),
    [
        ([2**40], {"size": 2**42}),
        ([2**40], {"size": 8}),
        ([2**40], {"size": 8, "dtype": 7}),
        ([2**40, 2**40, 0], {}),
        ([-1], {}),
        ([2], {"size": 8, "offset": -8}),
        ([2], {"size": 8, "shard_id": 1}),
        ([2**40], {"slices": [{"extent": []}]}),
    ],
)
def test_an_impossible_entry_is_refused_before_memory_is_taken(tmp_path, dims, fields):
    bundle.write_bundle(prefix := str(tmp_path / "b"), [("a", np.zeros(2, np.float32))])
    table = sorted_table.decode((tmp_path / "b.index").read_bytes())
    entry = protos.BundleEntryProto(**{"dtype": 1} | fields, shape={"dim": [{"size": n} for n in dims]})
    (tmp_path / "b.index").write_bytes(sorted_table.encode(table | {b"a": entry.SerializeToString()}))
    with pytest.raises(tf.errors.DataLossError):
        read_all(prefix)


def test_an_oversized_index_and_a_table_of_many_blocks(tmp_path):
    table = {b"%06d" % i: bytes(i % 200) for i in range(6000)}
    assert sorted_table.decode(sorted_table.encode(table)) == table
    with open(tmp_path / "b.index", "wb") as file:
        file.truncate(2**29)
    with pytest.raises(tf.errors.DataLossError, match="at most"):
        tf.train.load_checkpoint(tmp_path / "b")


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_reading_and_writing_files_keeps_program_order(tmp_path, wrap):
    @wrap
    def twice(path):
        before = tf.io.read_file(path)
        tf.io.write_file(path, tf.strings.join([before, before]))
        return tf.io.read_file(path)

    tf.io.write_file(path := tmp_path / "new" / "é", b"\xff\0")
    assert [twice(tf.constant(str(path))).numpy() for _ in range(2)] == [b"\xff\0" * 2, b"\xff\0" * 4]
    with pytest.raises(tf.errors.NotFoundError, match=r"(?s)absent.*before = tf"):
        twice(tf.constant(str(tmp_path / "absent")))
    with pytest.raises(tf.errors.InvalidArgumentError, match="one string"):
        twice(tf.constant([str(path)]))
