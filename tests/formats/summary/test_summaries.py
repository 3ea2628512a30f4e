"""`tf.summary`: a graph writes the events that the same code writes eagerly."""

import io
import struct
import threading

import numpy as np
import pytest

import tailrace as tf
from tailrace._src.core.checksums import masked_crc
from tailrace._src.formats import protos
from tailrace._src.formats.protos.tensors import read_tensor

both_modes = pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])


def events(folder):
    (path,) = folder.iterdir()
    data, found = path.read_bytes(), []
    while data:
        size, check = struct.unpack_from("<QI", data)
        body, rest = data[12 : 12 + size], data[12 + size :]
        assert (check, struct.unpack_from("<I", rest)[0]) == (masked_crc(data[:8]), masked_crc(body))
        found.append(protos.Event.FromString(body))
        data = rest[4:]
    assert found[0].file_version == "brain.Event:2"
    return found[1:]


def logged(folder):
    return [
        (v.tag, e.step, read_tensor(v.tensor)[0].tolist()) for e in events(folder) for v in e.summary.value
    ]


@both_modes
def test_each_kind(tmp_path, wrap):
    image = pytest.importorskip("PIL.Image")
    pixels = np.linspace(-0.5, 1.5, 72, dtype=np.float32).reshape(3, 2, 4, 3)

    @wrap
    def log(x):
        with tf.name_scope("train"):
            tf.summary.scalar("loss", x[1], 1, description="**mean**")
        tf.summary.histogram("x", x, 2, buckets=2)
        tf.summary.histogram("same", tf.ones([3]), 2, buckets=2)
        tf.summary.text("note", [["a", "é"]], 3)
        return tf.summary.image("pictures", pixels, 2**40, max_outputs=2)

    with tf.summary.create_file_writer(tmp_path).as_default():
        assert log(tf.constant([0.0, 0.5, 4.0, np.nan]))
    *rest, (_, step, (width, height, *files)) = logged(tmp_path)
    assert rest == [
        ("train/loss", 1, 0.5),
        ("x", 2, [[0, 2, 2], [2, 4, 1]]),
        ("same", 2, [[1, 1, 0], [1, 1, 3]]),
        ("note", 3, [[b"a", "é".encode()]]),
    ]
    assert (step, width, height) == (2**40, b"4", b"2")
    decoded = [np.array(image.open(io.BytesIO(file))) for file in files]
    np.testing.assert_allclose(decoded, np.clip(pixels[:2], 0, 1) * 255, atol=1)
    metadata = [e.summary.value[0].metadata for e in events(tmp_path)]
    assert [
        m.plugin_data.plugin_name for m in metadata
    ] == "scalars histograms histograms text images".split()
    assert metadata[0].summary_description == "**mean**"


@both_modes
def test_the_callers_writer_step_and_condition_are_those_of_each_call(tmp_path, wrap):
    log = wrap(lambda: tf.summary.scalar("x", 1.0))
    a, b = (tf.summary.create_file_writer(tmp_path / name) for name in "ab")
    assert not log()
    for step, writer in enumerate([a, b, a, b]):
        with writer.as_default(step), tf.summary.record_if(lambda step=step: step < 3):
            assert bool(log()) == bool(tf.summary.should_record_summaries()) == (step < 3)
    assert (logged(tmp_path / "a"), logged(tmp_path / "b")) == ([("x", 0, 1), ("x", 2, 1)], [("x", 1, 1)])


@both_modes
def test_scopes_in_a_function_reach_the_functions_that_it_calls(tmp_path, wrap):
    a, b = (tf.summary.create_file_writer(tmp_path / name) for name in "ab")
    log, w = wrap(lambda x: tf.summary.scalar("x", x)), tf.Variable(1.0)

    @wrap
    def train():
        with tf.GradientTape() as tape:
            x = w * 1
            for i in tf.range(4):
                x = x * w * 2
                with a.as_default(step=i), tf.summary.record_if(i % 2 == 1):
                    log(x)
        log(gradient := tape.gradient(x, w))
        return gradient

    with b.as_default(9):
        assert train() == 80
    assert (logged(tmp_path / "a"), logged(tmp_path / "b")) == ([("x", 1, 4), ("x", 3, 16)], [("x", 9, 80)])


@both_modes
def test_defaults_belong_to_a_thread_and_a_variable_step_is_read_in_order(tmp_path, wrap):
    step, writer = tf.Variable(0), tf.summary.create_file_writer(tmp_path)

    @wrap
    def train():
        writer.set_as_default(step)
        for _ in tf.range(2):
            step.assign_add(5)
            tf.summary.scalar("x", 0)
        tf.summary.experimental.set_step(step * 2)

    (thread := threading.Thread(target=lambda: (train(), tf.summary.scalar("y", 1)))).start()
    thread.join()
    assert logged(tmp_path) == [("x", 5, 0), ("x", 10, 0), ("y", 20, 1)]
    assert tf.summary.experimental.get_step() is None
    assert not tf.summary.scalar("z", 1, 0)


@both_modes
def test_mistakes_name_the_line(tmp_path, wrap):
    with (writer := tf.summary.create_file_writer(tmp_path)).as_default():
        for error, words, log in [
            (ValueError, "No step set", lambda: tf.summary.scalar("x", 1.0)),
            (ValueError, "rank 0", lambda: tf.summary.scalar("x", [1.0], 0)),
            (ValueError, "one number", lambda: tf.summary.scalar("x", 1.0, [0])),
            (TypeError, "takes strings", lambda: tf.summary.text("x", 1.0, 0)),
            (
                tf.errors.InvalidArgumentError,
                "channels",
                lambda: tf.summary.image("x", tf.ones([1, 2, 2, 5]), 0),
            ),
        ]:
            with pytest.raises(error, match=f"(?s){words}.*test_summaries"):
                wrap(log)()
    writer.close()
    with pytest.raises(RuntimeError, match="closed"):
        writer.as_default()
    assert logged(tmp_path) == []


def test_graphs(tmp_path):
    @tf.function
    def absolute(x):
        tf.summary.scalar("x", x, 0)
        return x if x > 0 else -x

    x = tf.constant(1.0)
    for _ in range(4):
        absolute(x)
    tf.summary.trace_on()
    absolute(x), absolute(x)
    with tf.summary.create_file_writer(tmp_path).as_default():
        tf.summary.trace_export("calls", step=3)
        assert tf.summary.graph(absolute.get_concrete_function(x).graph)
        with pytest.raises(ValueError, match="Must enable trace"):
            tf.summary.trace_export("again", step=4)
    ((tag, step, run),) = logged(tmp_path)
    (traced,) = protos.RunMetadata.FromString(run).function_graphs
    assert (tag, step) == ("calls", 3)
    for graph in (traced.pre_optimization_graph, protos.GraphDef.FromString(events(tmp_path)[1].graph_def)):
        assert {"Placeholder", "Greater"} <= {node.op for node in graph.node}
