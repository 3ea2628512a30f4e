"""`export.to_onnx`, in onnxruntime. tests/interop/test_exports.py runs the op table."""

import collections
import sys

import numpy as np
import pytest
from formats.export.models import MODELS, assert_runs_alike, spec

import tailrace as tf

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
from formats.export.in_onnx import Exported  # noqa: E402


def export(folder, function, *specs):
    return Exported(tf.function(function).get_concrete_function(*specs), folder)


@pytest.mark.parametrize("name", ["lstm", "decoding", "rewritten_array", "integers"])
def test_model(name, tmp_path):
    concrete, inputs = MODELS[name]()
    assert_runs_alike(concrete, Exported(concrete, tmp_path), inputs)


def test_layers_are_onnx_operators(tmp_path):
    counts = collections.Counter(Exported(MODELS["cnn"]()[0], tmp_path).operators)
    assert [counts[op] for op in ("Conv", "Relu", "MaxPool", "AveragePool", "ConvTranspose")] == [
        2,
        1,
        2,
        1,
        1,
    ]
    assert Exported(MODELS["mlp"]()[0], tmp_path).operators[:5] == [
        "MatMul",
        "Add",
        "Relu",
        "MatMul",
        "Softmax",
    ]


def test_stacking_a_list_does_not_copy_the_whole_for_each_row(tmp_path):
    loops = [
        node
        for node in onnx.load(Exported(MODELS["lstm"]()[0], tmp_path).path).graph.node
        if node.op_type == "Loop"
    ]
    assert "ScatterElements" not in [node.op_type for node in loops[-1].attribute[0].g.node]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_is_ordered_as_in_tailrace(tmp_path, dtype):
    def orders(x):
        sorts = [tf.argsort(x, direction=way) for way in ("ASCENDING", "DESCENDING")]
        return [tf.argmax(x, 1), tf.argmin(x, 1), tf.math.top_k(x, 2).indices, *sorts]

    x = np.array([[3, np.nan, np.inf, 1, np.nan, -np.inf], [2, 5, 0, 5, 1, 0]], dtype)
    found = export(tmp_path, orders, tf.TensorSpec([None, 6], dtype))(x)
    assert [y.tolist() for y in found] == [y.numpy().tolist() for y in orders(x)]


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_a_max_pool_keeps_nan(tmp_path, padding):
    def pool(x):
        return [tf.nn.max_pool1d(x, 3, 2, padding)]

    x = np.float32([[np.nan, 1, 2, 3, 4, np.nan, -np.inf, 0, 5, 1], [1, 2, 3, 4, np.nan, 6, 7, 8, np.inf, 0]])
    found = export(tmp_path, pool, spec(None, 10, 1))(x[..., None])
    np.testing.assert_array_equal(found[0], pool(x[..., None])[0])


def test_erfc_keeps_its_tail(tmp_path):
    x = np.append(np.linspace(-4, 9, 53), [np.inf, -np.inf, np.nan]).astype(np.float32)
    (found,) = export(tmp_path, tf.math.erfc, tf.TensorSpec([None]))(x)
    np.testing.assert_allclose(found, tf.math.erfc(x.astype(np.float64)), rtol=2e-5)


def test_names_versions_and_weights(tmp_path):
    scale = tf.Variable([2.0, 3.0], name="layer/scale")
    model = export(
        tmp_path, lambda x: {"same": x, "parts": [x * scale, 1.0]}, tf.TensorSpec([None, 2], name="rows")
    )
    scale.assign([0.0, 0.0])
    proto = onnx.load(model.path)
    assert (proto.ir_version, proto.opset_import[0].version) == (10, 21)
    assert [(x.name, x.shape) for x in model.session.get_inputs()] == [("rows", ["rows_dim0", 2])]
    assert "layer_scale" in [x.name for x in proto.graph.initializer]
    found = dict(zip([y.name for y in proto.graph.output], model(np.ones((1, 2), np.float32))))
    assert {name: y.tolist() for name, y in found.items()} == {
        "same": [[1, 1]],
        "parts_0": [[2, 3]],
        "parts_1": 1,
    }


def test_written_variables_become_inputs_and_outputs(tmp_path):
    total = tf.Variable(100, name="total")

    def add_evens(n):
        for i in tf.range(n):
            if i % 2 == 0:
                total.assign_add(i)
        return total * 2

    with pytest.warns(UserWarning, match=r"keeps no state.*\['total'\]"):
        model = export(tmp_path, add_evens, spec(dtype=tf.int32))
    assert [y.name for y in model.session.get_outputs()] == ["output_0", "new_total"]
    assert model(np.int32(5)) == model(np.int32(5)) == [212, 106]
    assert model(np.int32(5), total=np.int32(106)) == [224, 112]


def raising(x, i):
    if i > 2:
        raise ValueError("too far")
    return x


@pytest.mark.parametrize(
    ("function", "good", "bad", "message"),
    [
        (lambda x, i: [tf.debugging.assert_less(i, 2, "keep it small"), x][1], 1, 2, "keep it small"),
        (raising, 2, 3, "ValueError: too far"),
        (lambda x, i: tf.gather(x, [i]), 2, -1, "Gather"),
        (lambda x, i: x[i], -3, -4, ""),
        (lambda x, i: x[i], 2, 3, ""),
        (lambda x, i: x // i, -1, 0, "division by zero"),
        (lambda x, i: tf.tensor_scatter_nd_add(x, [[i]], [1]), 0, -1, "Scatter"),
        (lambda x, i: tf.TensorArray(tf.int32, 2).unstack(x[:2]).read(i), 1, -1, ""),
    ],
)
def test_a_run_fails_where_the_graph_does(function, good, bad, message, tmp_path):
    model, x = (
        export(tmp_path, function, spec(None, dtype=tf.int32), spec(dtype=tf.int32)),
        np.int32([4, 5, 6]),
    )
    np.testing.assert_array_equal(model(x, np.int32(good))[0], function(tf.constant(x), tf.constant(good)))
    with pytest.raises(Exception, match=rf"(?s)Non-zero status.*{message}.*test_onnx\.py:\d+"):
        model(x, np.int32(bad))


def test_spectrogram(tmp_path):
    def features(audio):
        spectrum = tf.signal.stft(audio, 30, 10)
        return tf.abs(spectrum), tf.signal.inverse_stft(spectrum * spectrum, 30, 10)

    concrete = tf.function(features).get_concrete_function(spec(None))
    assert_runs_alike(concrete, Exported(concrete, tmp_path), [[np.sin(np.arange(100, dtype=np.float32))]])


def test_refusals_come_together_and_keep_the_old_file(tmp_path):
    def unfit(x):
        if x[0, 0] > 0:
            x = tf.linalg.sqrtm(x)
        return tf.numpy_function(np.sinh, [x], tf.float32)

    path = tmp_path / "model.onnx"
    path.write_text("old")
    with pytest.raises(tf.errors.UnimplementedError) as caught:
        tf.export.to_onnx(tf.function(unfit).get_concrete_function(spec(2, 2)), path)
    for part in (
        "`sqrtm` has no ONNX",
        "x = tf.linalg.sqrtm(x)",
        "calls back into Python",
        "np.sinh, [x]",
    ):
        assert part in str(caught.value)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_bad_arguments(tmp_path, monkeypatch):
    double, path = tf.function(lambda x: x * 2), tmp_path / "model.onnx"
    with pytest.raises(TypeError, match="get_concrete_function"):
        tf.export.to_onnx(double, path)
    with pytest.raises(ValueError, match="rank of `x` is unknown"):
        tf.export.to_onnx(double.get_concrete_function(tf.TensorSpec(None)), path)
    with pytest.raises(ValueError, match="takes a variable"):
        tf.export.to_onnx(double.get_concrete_function(tf.Variable(1.0)), path)
    with pytest.raises(ValueError, match="such as None or a tensor"):
        tf.export.to_onnx(tf.function(lambda x: x if x > 0 else None).get_concrete_function(spec()), path)
    rows = tf.function(lambda x: tf.TensorArray(tf.float32, 2).unstack(x))
    with pytest.raises(ValueError, match="returns a TensorArray"):
        tf.export.to_onnx(rows.get_concrete_function(spec(2)), path)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"tailrace\[onnx\]"):
        tf.export.to_onnx(double.get_concrete_function(spec()), path)
