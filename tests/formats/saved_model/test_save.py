"""`as_graph_def` and `saved_model.save`. tests/interop/ has TensorFlow read what they write."""

import dataclasses
import hashlib
import os

import numpy as np
import pytest
from formats.saved_model import models

import tailrace as tf
from tailrace._src.core import registry
from tailrace._src.formats import protos
from tailrace._src.formats.graphdef.write.export import _SPECIAL
from tailrace._src.formats.graphdef.write.rules import RULES
from tailrace._src.formats.saved_model.folders import EXACT, MODEL
from tailrace._src.formats.saved_model.read.stored import StoredModel
from tailrace._src.passes.decompose import decomposition
from tailrace._src.passes.optimize import optimize

SCALAR = tf.TensorSpec([])


@pytest.fixture
def reload(tmp_path):
    def save_and_load(root, **options):
        tf.saved_model.save(root, tmp_path / "model", **options)
        return tf.saved_model.load(tmp_path / "model")

    return save_and_load


def holding(function, *specs):
    root = tf.Module()
    root.f = tf.function(function, input_signature=specs)
    return root


def test_every_primitive_can_be_written():
    unwritten = [
        name
        for name, p in registry.primitives().items()
        if not (p.is_private or name in RULES or name in _SPECIAL or decomposition(p))
    ]
    assert not unwritten and len(registry.primitives()) > 150


def test_a_graph_def_has_tensorflows_names():
    def relu(x):
        if tf.greater(x, 0):
            return x
        else:
            return 0

    graph = tf.function(relu).get_concrete_function(tf.constant(1)).graph
    written = graph.as_graph_def()
    assert [(node.name, node.op, list(node.input)) for node in written.node] == [
        ("x", "Placeholder", []),
        ("Greater/y", "Const", []),
        ("Greater", "Greater", ["x", "Greater/y"]),
        ("cond/input_1", "Const", []),
        ("cond", "StatelessIf", ["Greater", "x", "cond/input_1"]),
        ("Identity", "Identity", ["cond"]),
    ]
    branches = {written.node[4].attr[key].func.name for key in ("then_branch", "else_branch")}
    assert branches == {function.signature.name for function in written.library.function}
    assert "type: DT_INT32" in str(written)
    assert "_output_shapes" in graph.as_graph_def(add_shapes=True).node[2].attr


def test_a_graph_def_shows_what_cannot_be_saved():
    root = holding(lambda x: tf.py_function(abs, [x], tf.float32), SCALAR)
    assert "EagerPyFunc" in [node.op for node in root.f.get_concrete_function().graph.as_graph_def().node]
    with tf.Graph().as_default() as graph:
        tf.exp(tf.constant(1.0))
    assert [node.op for node in graph.as_graph_def().node] == ["Const", "Exp"]


def compiled_primitives(function):
    closure = function.get_concrete_function()._trace.program.closure
    return [
        node.primitive.name for node in optimize(closure, [closure.graph.parameters[0]._type]).graph.walk()
    ]


@pytest.mark.parametrize("name", models.FUNCTIONS)
def test_a_loaded_function_compiles_to_the_same_graph(name, reload):
    root = models.build(name)
    assert sorted(compiled_primitives(reload(root).f)) == sorted(compiled_primitives(root.f))


@pytest.mark.parametrize("name", ["custom_gradients"])
def test_values_and_gradients_survive_two_saves(name, reload):
    root = models.build(name)
    loaded = reload(reload(root))
    for got, want in zip(models.observe(tf, loaded, 4), models.observe(tf, root, 4)):
        np.testing.assert_allclose(got, want, rtol=1e-6, strict=True)


def test_an_unknown_rank(reload):
    root = holding(lambda x, y: tf.reduce_sum(x * x, -1) * y, tf.TensorSpec(None), tf.TensorSpec(None))
    loaded, x = reload(root), tf.Variable(np.ones((2, 3), "float32"))
    with tf.GradientTape() as tape:
        y = loaded.f(x, 2.0)
    assert y.numpy().tolist() == [6, 6] and tape.gradient(y, x).numpy().tolist() == [[4] * 3] * 2
    with pytest.raises(tf.errors.InvalidArgumentError, match="ranks up to 4"):
        loaded.f(tf.ones([1] * 5), 1.0)


def test_random_draws_follow_the_seed_of_the_process(reload):
    root = holding(lambda: tf.random.uniform([3]) + tf.random.normal([3], seed=4))
    draws = []
    for function in (root.f, reload(root).f):
        tf.random.set_seed(7)
        draws.append([function().numpy().tolist() for _ in range(2)])
    tf.random.set_seed(None)
    assert draws[0] == draws[1] and draws[0][0] != draws[0][1]


def test_checks_keep_their_exception_and_line(reload, capfd):
    def checked(x):
        tf.print("x is", x)
        if x < 0:
            raise KeyError("negative")
        tf.debugging.assert_less(x, 5.0, message="too large")
        return x

    loaded = reload(holding(checked, SCALAR))
    with pytest.raises(KeyError, match=r"negative.*<test_save.py>"):
        loaded.f(-1.0)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)too large.*7.*in checked"):
        loaded.f(7.0)
    assert capfd.readouterr().err == "x is -1\nx is 7\n"


def test_a_loaded_function_writes_to_no_file(reload, tmp_path, capfd):
    reload(holding(lambda: tf.print("hello", output_stream=f"file://{tmp_path}/log"))).f()
    assert capfd.readouterr().err == "hello\n" and not (tmp_path / "log").exists()


def test_python_and_structured_arguments(reload):
    @dataclasses.dataclass
    class Result:
        total: object

    @tf.function
    def f(inputs, scale=1, *, activation=tf.abs):
        return {"z": Result(activation(inputs["b"] - inputs["a"][0]) * scale), "a": inputs["b"]}

    root, inputs = tf.Module(), {"b": tf.constant(1.0), "a": [tf.constant(5.0)]}
    root.f = f
    f(inputs), f(inputs, 3), f(inputs, activation=tf.square)
    with pytest.warns(UserWarning, match="`f` is not saved, because its argument `activation`"):
        loaded = reload(root)
    assert [float(loaded.f(inputs, *more)["z"].total) for more in ((), (3,))] == [4, 12]
    assert float(loaded.f(inputs)["a"]) == 1


def test_variables_that_no_attribute_reaches_are_saved(reload):
    hidden = tf.Variable(2.0)
    loaded = reload(holding(lambda x: hidden.assign_add(x), SCALAR))
    assert [float(loaded.f(1.0)), float(loaded.f(1.0)), float(hidden)] == [3, 4, 2]


def test_a_variable_of_any_shape_stays_one(reload):
    variable = tf.Variable(1.0, shape=tf.TensorShape(None))
    loaded = reload(holding(lambda x: variable.assign(x), tf.TensorSpec(None)))
    assert loaded.f([1.0, 2.0]).numpy().tolist() == [1, 2]


@pytest.mark.parametrize("from_operations", [False, True])
def test_a_custom_gradient_of_unknown_rank(tmp_path, from_operations):
    @tf.custom_gradient
    def double(x):
        return 2 * x, lambda g: g * tf.reduce_sum(x) + tf.cast(tf.rank(g), g.dtype)

    tf.saved_model.save(holding(lambda x: double(x), tf.TensorSpec(None)), tmp_path, signatures={})
    if from_operations:
        (tmp_path / EXACT).unlink()
    loaded = tf.saved_model.load(tmp_path)
    for x in (tf.constant(3.0), tf.ones([2, 2])):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = loaded.f(x)
        np.testing.assert_array_equal(tape.gradient(y, x), np.full(x.shape, np.sum(x) + x.ndim))


def test_a_large_constant_is_written_once(tmp_path):
    root, table = tf.Module(), tf.constant(np.random.default_rng(0).normal(size=50_000))
    root.f, root.g = (holding(lambda: tf.reduce_sum(table)).f for _ in range(2))
    root.h = holding(lambda: tf.constant(np.arange(50_000.0)) + 1).f
    tf.saved_model.save(root, tmp_path, signatures=root.h)
    assert sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()) < 850_000


def test_signatures_and_options(reload, tmp_path):
    root = holding(lambda x: [x, -x], SCALAR)
    assert float(reload(root).signatures["serving_default"](x=tf.constant(2.0))["output_1"]) == -2
    options = tf.saved_model.SaveOptions(function_aliases={"both": root.f}, extra_tags=["small"])
    tf.saved_model.save(root, tmp_path, {"a": root.f}, options)
    (meta_graph,) = protos.SavedModel.FromString((tmp_path / MODEL).read_bytes()).meta_graphs
    assert list(meta_graph.signature_def) == ["a"] and meta_graph.meta_info_def.tags == ["serve", "small"]
    assert set(meta_graph.meta_info_def.function_aliases.values()) == {"both"}


def with_dataset():
    root = tf.Module()
    root.total = tf.function(lambda numbers: numbers.reduce(0, tf.add))
    root.total.get_concrete_function(tf.data.Dataset.from_tensor_slices([1, 2]))
    return root


def calling_python(x):
    return tf.numpy_function(abs, [x], tf.float32)


@pytest.mark.parametrize(
    ("make", "signatures", "message"),
    [
        (
            lambda: holding(calling_python, SCALAR),
            None,
            r"(?s)`calling_python`.*into Python.*tf.numpy_function\(abs",
        ),
        (with_dataset, None, "argument `numbers` is or holds a Dataset"),
        (
            lambda: holding(
                lambda x, a: tf.reduce_sum(x, a), tf.TensorSpec([2, 2]), tf.TensorSpec([], "int32")
            ),
            None,
            "reduce_sum",
        ),
        (lambda: holding(lambda: tf.TensorArray(tf.float32, 1)), None, "returns a TensorArray"),
        (lambda: holding(lambda: tf.io.write_file("unwritten", "a")), None, "through Python"),
        (tf.Module, tf.function(abs), "must be a concrete function"),
        (tf.Module, holding(lambda: [[tf.ones([])]]).f, "'output_0' is not a tensor"),
        (object, None, "Expected a `tf.Module`"),
    ],
)
def test_a_refusal_names_the_cause_and_keeps_the_old_model(make, signatures, message, tmp_path):
    tf.saved_model.save(tf.Module(), tmp_path)
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    with pytest.raises(ValueError, match=message):
        tf.saved_model.save(make(), tmp_path, signatures)
    assert before == {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}


def test_a_file_in_the_way_is_kept(tmp_path):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(tf.errors.FailedPreconditionError, match="taken"):
        tf.saved_model.save(tf.Module(), tmp_path / "taken")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("old", "new"), [(b'"tanh"', b'"callback"'), (b'"add"}', b'"x"}'), (b'"tuple",1]', b'"tuple",9]')]
)
def test_unsound_graphs_give_way_to_the_operations(old, new, tmp_path):
    tf.saved_model.save(holding(lambda x: tf.reduce_sum(tf.tanh(x), 1), tf.TensorSpec([2, 3])), tmp_path)
    model, (head, body) = (tmp_path / MODEL).read_bytes(), (tmp_path / EXACT).read_bytes().split(b"\n")
    assert old in body and StoredModel(tmp_path).exact_functions()
    body = body.replace(old, new)
    (tmp_path / EXACT).write_bytes(
        head[:-64] + hashlib.sha256(model + body).hexdigest().encode() + b"\n" + body
    )
    assert not StoredModel(tmp_path).exact_functions()
    np.testing.assert_allclose(tf.saved_model.load(tmp_path).f(tf.ones([2, 3])), [3 * np.tanh(1)] * 2, 1e-6)


def test_the_current_folder_and_its_other_files_stay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    for value in (1.0, 2.0):
        tf.saved_model.save(tf.train.Checkpoint(v=tf.Variable(value)), ".")
    assert float(tf.saved_model.load(".").v) == 2
    assert set(os.listdir(".")) == {MODEL, "variables", "assets.extra", "notes.txt"}
