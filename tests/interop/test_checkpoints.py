"""Checkpoints and event files against TensorFlow and TensorBoard. Run by `make interop`."""

import collections
import io
import os
import subprocess
import sys
import time

import numpy as np
import pytest

import tailrace

tensorflow = pytest.importorskip("tensorflow")

Pair = collections.namedtuple("Pair", "left right")
DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64 complex64"
both_ways = pytest.mark.parametrize(
    ("writer", "reader"), [(tailrace, tensorflow), (tensorflow, tailrace)], ids=["to", "from"]
)


def model(tf, k):
    m = tf.Module()
    m.numbers = {name: tf.Variable(tf.cast([[k, 2 * k, 0]], name)) for name in DTYPES.split()}
    m.text, m.empty = tf.Variable([b"", b"\xff\0" * 100 * k]), tf.Variable(tf.zeros([0, 2]))
    m.inner = tf.Module()
    m.inner.items = [3, tf.Variable(k), {"a.b/é": tf.Variable(1.5 * k)}, (Pair(tf.Variable(k), 0),), []]
    m.again, m.inner.outer, m.rng = m.text, m, tf.random.Generator.from_seed(k)
    return m


def values(m):
    return [(v.dtype.name, v.numpy().tolist()) for v in (*m.variables, m.rng.state)]


@both_ways
@pytest.mark.parametrize("as_root", [False, True])
def test_objects(tmp_path, writer, reader, as_root):
    def checkpoint(tf, m):
        return tf.train.Checkpoint(m, step=tf.Variable(1)) if as_root else tf.train.Checkpoint(m=m)

    path = checkpoint(writer, saved := model(writer, 1)).save(str(tmp_path / "a" / "ckpt"))
    assert reader.train.latest_checkpoint(str(tmp_path / "a")) == path
    restored = checkpoint(reader, fresh := model(reader, 0))
    restored.restore(path).assert_consumed()
    assert values(fresh) == values(saved)
    again = restored.save(str(tmp_path / "b" / "ckpt"))
    assert again.endswith("-2")
    assert reader.train.list_variables(path) == writer.train.list_variables(again)


@both_ways
def test_deferred(tmp_path, writer, reader):
    path = writer.train.Checkpoint(m=model(writer, 4)).write(str(tmp_path / "ckpt"))
    m = reader.Module()
    reader.train.Checkpoint(m=m).read(path).expect_partial()
    m.inner = reader.Module()
    m.inner.items = [0]
    m.inner.items.append(reader.Variable(0))
    assert m.inner.items[1].numpy() == 4


def test_managers_take_turns(tmp_path):
    for turn, tf in enumerate([tailrace, tensorflow] * 3):
        checkpoint = tf.train.Checkpoint(v=tf.Variable(0))
        manager = tf.train.CheckpointManager(checkpoint, str(tmp_path), max_to_keep=2)
        manager.restore_or_initialize()
        assert checkpoint.v.assign_add(1).numpy() == turn + 1
        manager.save()
    files = [f"ckpt-{n}.{end}" for n in (5, 6) for end in ("data-00000-of-00001", "index")]
    assert sorted(os.listdir(tmp_path)) == ["checkpoint", *files]


@both_ways
def test_an_index_of_several_blocks(tmp_path, writer, reader):
    def many(tf, k):
        return tf.train.Checkpoint(d={f"{i}{'x' * 1500}": tf.Variable(k * i) for i in range(400)})

    path, fresh = many(writer, 1).write(str(tmp_path / "ckpt")), many(reader, 0)
    fresh.read(path).assert_consumed()
    assert [int(v) for v in fresh.d.values()] == list(range(400))


def test_a_tensor_that_is_split_over_shards(tmp_path):
    array = np.arange(9000 * 3, dtype=np.float32).reshape(9000, 3)
    policy = tensorflow.train.experimental.MaxShardSizePolicy(max_shard_size=5000)
    options = tensorflow.train.CheckpointOptions(experimental_sharding_callback=policy)
    path = tensorflow.train.Checkpoint(v=tensorflow.Variable(array)).write(str(tmp_path / "ckpt"), options)
    assert len(list(tmp_path.glob("*.data-*"))) > 20
    tailrace.train.Checkpoint(v=(v := tailrace.Variable(array * 0))).read(path).assert_consumed()
    np.testing.assert_array_equal(v, array)


def test_the_variables_of_a_saved_model(tmp_path):
    tensorflow.saved_model.save(saved := model(tensorflow, 2), str(tmp_path))
    tailrace.train.Checkpoint(fresh := model(tailrace, 0)).restore(tmp_path)
    assert values(fresh) == values(saved)


SAVER = """
import itertools, sys, tailrace as tf
checkpoint = tf.train.Checkpoint(a=tf.Variable(tf.zeros([200_000])), b=tf.Variable(0.0))
manager = tf.train.CheckpointManager(checkpoint, sys.argv[1], 1)
for i in itertools.count():
    checkpoint.a.assign_add(tf.ones([200_000])), checkpoint.b.assign_add(1.0)
    manager.save(i // 3)
    print(i, flush=True)
"""


def test_tensorflow_reads_what_a_killed_process_leaves(tmp_path):
    for attempt in range(12):
        with subprocess.Popen([sys.executable, "-c", SAVER, tmp_path], stdout=subprocess.PIPE) as saver:
            assert saver.stdout.readline()
            time.sleep(0.0031 * attempt)
            saver.kill()
        for tf in (tailrace, tensorflow):
            checkpoint = tf.train.Checkpoint(a=tf.Variable(tf.zeros([200_000])), b=tf.Variable(0.0))
            checkpoint.restore(tf.train.latest_checkpoint(str(tmp_path))).assert_consumed()
            assert set(checkpoint.a.numpy()) == {checkpoint.b.numpy()} != {0}


def logged(tf, folder):
    """Return what TensorBoard's own reader makes of some summaries, which are written from a graph."""
    from PIL import Image
    from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

    x = np.random.default_rng(0).normal(size=[4, 5, 6, 4]).astype(np.float32)

    @tf.function
    def log(x, step):
        with tf.name_scope("train"):
            tf.summary.scalar("a loss!", tf.reduce_max(x), step, description="about")
        for name, data in {"x": x, "same": tf.ones([5]), "none": tf.ones([0])}.items():
            tf.summary.histogram(name, data, step)
        tf.summary.text("text", ["a", "b"], step)
        for channels in range(1, 5):
            tf.summary.image(f"image{channels}", x[..., :channels], step)

    with (writer := tf.summary.create_file_writer(str(folder))).as_default():
        log(tf.constant(x), tf.constant(7, tf.int64))
    writer.close()
    found = {}
    for event in EventFileLoader(str(next(folder.iterdir()))).Load():
        for value in event.summary.value:
            array, metadata = tensorflow.make_ndarray(value.tensor), value.metadata
            if metadata.plugin_data.plugin_name == "images":
                array = [*array[:2], *(np.array(Image.open(io.BytesIO(png))).tolist() for png in array[2:])]
            else:
                array = (array.round(9) if array.dtype.kind == "f" else array).tolist()
            found[value.tag] = event.step, metadata, value.tensor.dtype, array
    return found


def test_tensorboard_reads_the_same_summaries_from_both(tmp_path):
    pytest.importorskip("tensorboard")
    ours, theirs = logged(tailrace, tmp_path / "a"), logged(tensorflow, tmp_path / "b")
    assert len(ours) == 9
    assert ours == theirs
