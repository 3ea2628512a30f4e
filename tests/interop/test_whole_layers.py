"""The layers that stay whole, in TensorFlow, in onnxruntime and in XLA."""

import warnings

import pytest
from formats.export.layers import LAYERS

import tailrace as tf

each_layer = pytest.mark.parametrize("name", LAYERS)


@each_layer
@pytest.mark.parametrize("known", ["batch", "channels"])
def test_tensorflow_runs_the_gradients_and_derives_its_own(name, known, tmp_path):
    tensorflow = pytest.importorskip("tensorflow")
    layer, root = LAYERS[name], tf.Module()
    root.plain, root.both = layer.concrete(False, known), layer.concrete(True, known)
    tf.saved_model.save(root, tmp_path)
    loaded = tensorflow.saved_model.load(tmp_path)
    for batch in (3, 0):
        inputs = list(map(tensorflow.constant, layer.inputs(batch)))
        layer.assert_gives(loaded.both(*inputs), batch)
    theirs = layer._replace(function=lambda *xs: loaded.plain(*xs)[0])
    layer.assert_gives(theirs.with_gradients(*map(tensorflow.constant, layer.inputs()), tf=tensorflow))


@each_layer
def test_onnx_with_unknown_sizes(name, tmp_path):
    pytest.importorskip("onnxruntime")
    from formats.export.in_onnx import Exported

    layer = LAYERS[name]
    model = Exported(layer.concrete(True, "channels"), tmp_path)
    # onnxruntime's Attention takes no empty batch.
    for batch in (3, 1) if layer.onnx == "Attention" else (3, 0):
        layer.assert_gives(model(*layer.inputs(batch)), batch)


@each_layer
def test_xla(name):
    pytest.importorskip("jax")
    layer = LAYERS[name]
    assert layer.stablehlo in tf.export.to_stablehlo(layer.concrete(False, "all"))
    function = tf.function(layer.with_gradients, list(map(tf.TensorSpec, layer.shapes)), autograph=False)
    for batch in (3, 0):
        with warnings.catch_warnings(), tf.device("XLA_CPU:0"):
            warnings.simplefilter("error", tf.FallbackWarning)
            found = function(*layer.inputs(batch))
        layer.assert_gives(found, batch)
