"""What stays whole, and what each back end makes of it. tests/interop/test_whole_layers.py has the rest."""

import numpy as np
import pytest
from formats.export.layers import LAYERS, MASK

import tailrace as tf
from tailrace._src.core import registry
from tailrace._src.core.dispatch import apply
from tailrace._src.core.primitive import Primitive
from tailrace._src.formats.saved_model.read.stored import StoredModel
from tailrace._src.primitives.nn.attention import attention

each_layer = pytest.mark.parametrize("name", LAYERS)


def exported(concrete, folder):
    pytest.importorskip("onnxruntime")
    from formats.export.in_onnx import Exported

    return Exported(concrete, folder)


@each_layer
def test_graph_def_has_the_layers_own_operations(name):
    ops = {node.op for node in LAYERS[name].concrete(True).graph.as_graph_def().node}
    assert set(LAYERS[name].graph_def.split()) <= ops and "EagerPyFunc" not in ops


@each_layer
def test_onnx_has_the_layers_own_operator(name, tmp_path):
    layer = LAYERS[name]
    model = exported(layer.concrete(True), tmp_path)
    assert set(layer.onnx.split()) <= set(model.operators)
    layer.assert_gives(model(*layer.inputs(3)), 3)


def test_only_attention_raises_the_opset_and_the_user_may_forbid_that(tmp_path):
    onnx = pytest.importorskip("onnx")

    def written(name, **options):
        tf.export.to_onnx(LAYERS[name].concrete(False), tmp_path / "m.onnx", **options)
        model = onnx.load(tmp_path / "m.onnx")
        return model.opset_import[0].version, "Attention" in [node.op_type for node in model.graph.node]

    assert written("attention", opset=23) == (23, True)
    assert written("attention", opset=21) == written("average") == written("attention_capped") == (21, False)
    with pytest.raises(ValueError, match="`opset` must be 21, 23 or None, not 17"):
        written("average", opset=17)


@pytest.mark.parametrize("name", ["depthwise", "average", "maximum_sequence", "attention_masked"])
def test_saved_layers_load_from_exact_graphs_and_from_operations(name, tmp_path):
    layer, root = LAYERS[name], tf.Module()
    root.f = tf.function(layer.with_gradients, list(map(tf.TensorSpec, layer.shapes)), autograph=False)
    tf.saved_model.save(root, tmp_path)
    assert StoredModel(tmp_path).exact_functions()
    layer.assert_gives(tf.saved_model.load(tmp_path).f(*layer.inputs()))
    next(tmp_path.rglob("tailrace_graphs.json")).unlink()
    layer.assert_gives(tf.saved_model.load(tmp_path).f(*layer.inputs()))


def by_hand(q, k, v, scale, bias, mask, cap):
    logits = tf.tanh((tf.einsum("btnh,bsnh->bnts", q, k) * scale + bias) / cap) * cap
    allowed = mask & (tf.range(5) <= tf.range(4)[:, None])
    return tf.einsum("bnts,bsnh->btnh", tf.nn.softmax(tf.where(allowed, logits, -1e300)), v)


@pytest.mark.parametrize("mode", ["eager", "compiled"])
def test_attention_has_two_orders_of_gradient(mode):
    q, k, v, bias = (tf.constant(x, tf.float64) for x in LAYERS["attention_masked"].inputs())
    xs = [q, k, v, tf.constant(0.7, tf.float64), bias]

    def derivatives(function):
        with tf.GradientTape() as outer:
            outer.watch(xs)
            with tf.GradientTape() as inner:
                inner.watch(xs)
                y = tf.sin(function(*xs))
            first = inner.gradient(y, xs)
            size = tf.add_n([tf.reduce_sum(g * g) for g in first])
        return [y, *first, *outer.gradient(size, xs)]

    run = derivatives if mode == "eager" else tf.function(derivatives, autograph=False)
    found = run(lambda *xs: attention(*xs, MASK, causal=True, cap=2.0))
    for a, b in zip(found, derivatives(lambda *xs: by_hand(*xs, MASK, 2.0)), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-10)


def test_attention_names_shapes_that_do_not_fit():
    q, k, v = map(tf.constant, LAYERS["attention"].inputs())
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"attention: .*\(3, 1, 1, 1, 5\)"):
        attention(q, k, v, tf.constant(1.0), mask=tf.ones([3, 1, 1, 1, 5], tf.bool))


@pytest.mark.parametrize("name", ["depthwise", "average", "maximum_sequence", "attention_masked"])
def test_layers_are_batched(name):
    layer = LAYERS[name]
    stacks = [tf.stack([x, 2 * x]) for x in layer.inputs()]
    layer.assert_gives([y[0] for y in tf.vectorized_map(lambda xs: layer.with_gradients(*xs), stacks)])


def test_a_composite_loads_where_it_is_unknown(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(registry, "_PRIMITIVES", dict(registry.primitives()))
        inner = Primitive("scaled", lambda x, by: x, expand=lambda x, by: x * by)
        outer = Primitive("cubic", lambda x: x, expand=lambda x: apply(inner, x * x * x, by=0.5))
        root = tf.Module()
        root.f = tf.function(lambda x: apply(outer, x) + 1, [tf.TensorSpec([None])], autograph=False)
        tf.saved_model.save(root, tmp_path)
    assert "cubic" not in registry.primitives() and StoredModel(tmp_path).exact_functions()
    x = tf.Variable([1.0, 2.0])
    with tf.GradientTape() as tape:
        y = tf.saved_model.load(tmp_path).f(x)
    assert [y.numpy().tolist(), tape.gradient(y, x).numpy().tolist()] == [[1.5, 5], [1.5, 6]]
