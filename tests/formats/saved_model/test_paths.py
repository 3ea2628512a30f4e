"""Every reader and writer of paths takes `file://`, and refuses other schemes."""

import os
from pathlib import Path

import pytest

import tailrace as tf

Dataset = tf.data.Dataset
NEGATE = tf.function(lambda x: -x, [tf.TensorSpec([])])


def checkpoint():
    return tf.train.Checkpoint(v=tf.Variable(1.0))


WRITERS = {
    "save": lambda path: checkpoint().save(path),
    "write": lambda path: checkpoint().write(path),
    "write in a graph": lambda path: tf.function(checkpoint().write)(path),
    "manager": lambda path: tf.train.CheckpointManager(checkpoint(), path, 1).save(),
    "model": lambda path: tf.saved_model.save(checkpoint(), path),
    "summaries": lambda path: tf.summary.create_file_writer(path).close(),
    "cache": lambda path: list(Dataset.range(2).cache(path)),
    "write_file": lambda path: tf.io.write_file(path, "text"),
    "onnx": lambda path: tf.export.to_onnx(NEGATE, path),
    "report": lambda path: NEGATE.explain(1.0).save(path),
}
OTHERS = {
    "c": lambda path: tf.export.to_c(NEGATE, path),
    "restore": lambda path: checkpoint().restore(path),
    "read": lambda path: checkpoint().read(path),
    "latest": tf.train.latest_checkpoint,
    "list_variables": tf.train.list_variables,
    "load": tf.saved_model.load,
    "read_file": tf.io.read_file,
    "list_files": Dataset.list_files,
    "lines": lambda path: list(tf.data.TextLineDataset(path)),
    "records": lambda path: list(tf.data.FixedLengthRecordDataset(path, 1)),
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", WRITERS | OTHERS)
def test_another_scheme_is_refused_by_name(name):
    for path in ("nosuch://bucket/run", b"nosuch://bucket/run", Path("nosuch://bucket/run")):
        with pytest.raises(tf.errors.UnimplementedError, match="scheme 'nosuch'"):
            (WRITERS | OTHERS)[name](path)
    assert not os.listdir()


@pytest.mark.parametrize("name", WRITERS)
def test_writing_to_a_file_url(name, tmp_path):
    WRITERS[name](f"file://{tmp_path}/out")
    found = set(os.listdir()) - {"checkpoint"}
    assert found and all(file.startswith("out") for file in found)


def test_reading_from_a_file_url(tmp_path):
    tf.io.write_file("a.txt", "one\ntwo")
    tf.saved_model.save(checkpoint(), "model")
    checkpoint().save("run/ckpt")
    for url in (
        f"file://{tmp_path}",
        tmp_path.as_uri().replace("//", "//localhost", 1),
        tmp_path.as_uri(),
        Path(f"file://{tmp_path}"),
    ):
        lines = tf.data.TextLineDataset(Dataset.list_files(f"{url}/*.txt"))
        assert list(lines) == list(tf.data.TextLineDataset(f"{url}/a.txt")) == [b"one", b"two"]
        assert tf.saved_model.load(f"{url}/model").v == 1
        checkpoint().restore(tf.train.latest_checkpoint(f"{url}/run")).assert_consumed()
    with pytest.raises(tf.errors.UnimplementedError, match="on the host 'model'"):
        tf.saved_model.load("file://model/1")


@pytest.mark.skipif(os.name == "nt", reason="Names there have no colons.")
@pytest.mark.parametrize("path", ["12:30/x", "run:1/x", "./gs:/x", "a/gs://x"])
def test_other_colons_are_part_of_a_name(path):
    tf.io.write_file(path, "text")
    assert Path(path).read_text() == "text"


@pytest.mark.skipif(os.name != "nt", reason="needs drives")
def test_a_drive_is_no_scheme(tmp_path):
    tf.io.write_file(f"{tmp_path}/out".replace(":\\", "://"), "text")
    assert Path("out").read_text() == "text"


def test_a_remote_checkpoint_in_a_list_is_not_taken_for_none():
    Path("checkpoint").write_text('model_checkpoint_path: "nosuch://bucket/ckpt-1"')
    with pytest.raises(tf.errors.UnimplementedError, match="nosuch"):
        tf.train.latest_checkpoint(".")
