"""`saved_model.load` and `tailrace show`. Models that TensorFlow saves are in tests/interop."""

import copy
import os

import numpy as np
import pytest
from google.protobuf import text_format

import tailrace as tf
from tailrace._src.cli.main import main
from tailrace._src.formats import protos
from tailrace._src.formats.saved_model import folders

X = np.array([[1, 2], [3, 5], [0, -1]], np.float32)


class Line(tf.Module):
    def __init__(self):
        self.w = tf.Variable([[0.5], [0.5]], name="slope")
        self.rest = {"calls": tf.Variable(0, trainable=False), "items": [7, tf.Variable(0.0)]}

    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def __call__(self, x):
        self.rest["calls"].assign_add(1)
        return x @ self.w + self.rest["items"][1]


@pytest.fixture
def folder(tmp_path):
    tf.saved_model.save(Line(), tmp_path / "line")
    return tmp_path / "line"


def edited(folder, change):
    """Change the saved_model.pb in a folder. Its operations are then what is loaded."""
    model = protos.SavedModel.FromString((folder / folders.MODEL).read_bytes())
    change(model.meta_graphs[0])
    (folder / folders.MODEL).write_bytes(model.SerializeToString())
    return folder


def node(name, op, *inputs, **attrs):
    listed = "".join(f'input: "{x}" ' for x in inputs)
    listed += "".join(f'attr {{ key: "{key}" value {{ {value} }} }} ' for key, value in attrs.items())
    return f'node_def {{ name: "{name}" op: "{op}" {listed} }}'


def function(name, result, *nodes, effects=()):
    """Write a function from the float `x` and the variable `v` to one float."""
    inputs = 'input_arg { name: "x" type: DT_FLOAT } input_arg { name: "v" type: DT_RESOURCE }'
    signature = f'signature {{ name: "{name}" {inputs} output_arg {{ name: "y" type: DT_FLOAT }} }}'
    ends = [f'control_ret {{ key: "{x}" value: "{x}" }}' for x in effects]
    return f'function {{ {signature} {" ".join([*nodes, *ends])} ret {{ key: "y" value: "{result}" }} }}'


def calling(name, target, x="x"):
    return node(name, "StatefulPartitionedCall", x, "v", f=f'func {{ name: "{target}" }}')


@pytest.fixture
def with_functions(tmp_path):
    """Load a model whose `f` is the first of some functions, which are given as text."""

    def load(*texts):
        model = tf.Module()
        model.v = tf.Variable(1.0)
        model.f = tf.function(lambda x: x * model.v, input_signature=[tf.TensorSpec([])])
        tf.saved_model.save(model, tmp_path, signatures={})

        def change(graph):
            (name,) = graph.object_graph_def.concrete_functions
            graph.graph_def.ClearField("library")
            text_format.Parse("".join(texts), graph.graph_def.library).function[0].signature.name = name

        return tf.saved_model.load(edited(tmp_path, change))

    return load


@pytest.mark.parametrize("from_operations", [False, True])
def test_a_loaded_model_trains_and_saves_again(folder, from_operations):
    if from_operations:
        (folder / folders.EXACT).unlink()
    model, target = tf.saved_model.load(folder), X @ [[2], [-1]] + 3
    assert [v.name for v in model.trainable_variables] == ["Variable:0", "slope:0"]
    assert len(model.variables) == 3 and model.rest["items"][0] is None

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(X) - target) ** 2)
        for v, g in zip(model.trainable_variables, tape.gradient(loss, model.trainable_variables)):
            v.assign_sub(0.05 * g)

    for _ in range(8000):
        step()
    tf.saved_model.save(model, folder)
    again = tf.saved_model.load(folder)
    assert again.rest["calls"].numpy() == 8000
    np.testing.assert_allclose(again.signatures["serving_default"](x=X)["output_0"], target, atol=0.01)
    with pytest.raises(TypeError):
        again.signatures["other"] = again.__call__


def test_a_signature_outlives_its_model_and_loading_works_while_tracing(folder):
    signature = tf.saved_model.load(folder).signatures["serving_default"]
    traced = tf.function(lambda x: tf.saved_model.load(folder)(x))
    assert (
        signature(tf.constant(X))["output_0"].numpy().tolist()
        == traced(X).numpy().tolist()
        == [[1.5], [4], [-0.5]]
    )


def test_characters_from_operations(tmp_path):
    def split(text):
        return (
            tf.strings.unicode_split(text, "UTF-8"),
            tf.strings.unicode_decode(text, "UTF-8"),
            tf.strings.bytes_split(text),
        )

    model = tf.Module()
    model.split = tf.function(split, input_signature=[tf.TensorSpec([], tf.string)])
    tf.saved_model.save(model, tmp_path, signatures={})
    (tmp_path / folders.EXACT).unlink()
    loaded = tf.saved_model.load(tmp_path)
    for text in ("aé€😀", ""):
        assert [list(y.numpy()) for y in loaded.split(text)] == [list(y.numpy()) for y in split(text)]


def test_effects_run_if_the_function_lists_them_and_in_their_order(with_functions):
    model = with_functions(
        function(
            "f",
            "leaky:activations:0",
            node("leaky", "LeakyRelu", "read:value:0"),
            node("again", "AssignAddVariableOp", "v", "x", "^read"),
            node("read", "ReadVariableOp", "v", "^add"),
            node("add", "AssignAddVariableOp", "v", "x"),
            node("unlisted", "AssignVariableOp", "v", "x"),
            effects=["again"],
        )
    )
    # The default slope of LeakyRelu is 0.2.
    assert model.f(-6.0).numpy() == -1 and model.v.numpy() == -11


def test_unsupported_ops_are_named_together(with_functions, tmp_path, capsys):
    first = function(
        "f",
        "loop:output:0",
        node("python", "PyFunc", "x"),
        node("loop", "While", "python:output:0", "v", cond='func { name: "g" }', body='func { name: "g" }'),
        node("write", "PrintV2", "x", output_stream=f's: "file://{tmp_path.as_posix()}/out"'),
        effects=["write"],
    )
    inner = function(
        "g", "b:y:0", node("a", "ReadFile", "x"), node("b", "Neg", "a:contents:0", new="b: true")
    )
    words = "Neg with the attribute 'new', PrintV2 with output_stream=.*, PyFunc, ReadFile"
    model = with_functions(first, inner, function("unused", "a:y:0", node("a", "Unknown")))
    with pytest.raises(tf.errors.UnimplementedError, match=words):
        model.f(1.0)
    assert main(["show", str(tmp_path)]) == 0
    assert capsys.readouterr().out.endswith("PyFunc, ReadFile\n")


def test_an_unsupported_op_blocks_only_the_graphs_that_use_it(tmp_path):
    model = tf.Module()
    model.v = tf.Variable(2.0)
    model.good = tf.function(lambda x: x * model.v, input_signature=[tf.TensorSpec([])])
    model.bad = tf.function(lambda x: tf.cond(x > 0, lambda: tf.tanh(x), lambda: x), [tf.TensorSpec([])])
    model.either = tf.function(lambda x, squash: tf.tanh(x) if squash else -x)
    for squash in (True, False):
        model.either.get_concrete_function(tf.TensorSpec([]), squash)
    tf.saved_model.save(model, tmp_path, signatures={"good": model.good, "bad": model.bad})

    def change(graph):
        for step in (step for f in graph.graph_def.library.function for step in f.node_def):
            step.op = "Novel" if step.op == "Tanh" else step.op

    loaded, x = tf.saved_model.load(edited(tmp_path, change)), tf.constant(3.0)
    assert [loaded.good(x), loaded.either(x, False), loaded.signatures["good"](x)["output_0"]] == [6, -3, 6]
    assert len(loaded.variables) == 1
    for use in (
        lambda: loaded.bad(x),
        lambda: loaded.either(x, True),
        lambda: tf.function(lambda: loaded.bad(x))(),
        lambda: loaded.signatures["bad"](x),
        lambda: loaded.signatures["bad"].structured_outputs,
        lambda: tf.saved_model.save(loaded, tmp_path),
    ):
        with pytest.raises(tf.errors.UnimplementedError, match="Novel"):
            use()
    tf.train.Checkpoint(loaded).write(tmp_path / "values")
    del loaded.bad, loaded.either, loaded.signatures
    tf.saved_model.save(loaded, tmp_path)
    assert tf.saved_model.load(tmp_path).good(x) == 6


def test_a_deep_copy_never_shares_variables_with_a_loaded_model(folder):
    model = tf.saved_model.load(folder)
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.deepcopy([model])
    tf.saved_model.save(tf.train.Checkpoint(w=model.w), folder)
    model = tf.saved_model.load(folder)
    copy.deepcopy(model).w.assign([[1.0], [1.0]])
    assert model.w.numpy().tolist() == [[0.5], [0.5]]


def doubling(depth):
    twice = [(calling("a", f"f{i + 1}"), calling("b", f"f{i + 1}", "a:output:0")) for i in range(depth)]
    return [
        *(function(f"f{i}", "b:output:0", *calls) for i, calls in enumerate(twice)),
        function(f"f{depth}", "x"),
    ]


def constant(*sizes):
    shape = "".join(f"dim {{ size: {n} }} " for n in sizes)
    return node(
        "c", "Const", value=f"tensor {{ dtype: DT_FLOAT tensor_shape {{ {shape} }} float_val: [1, 2] }}"
    )


UNSOUND = {
    "is recursive": [
        function("f", "a:output:0", calling("a", "g")),
        function("g", "a:output:0", calling("a", "g")),
    ],
    "depends on itself": [function("f", "a:y:0", node("a", "Neg", "b:y:0"), node("b", "Neg", "a:y:0"))],
    "'b' is missing": [function("f", "a:y:0", node("a", "Neg", "b:y:0"))],
    "has no output 3": [function("f", "a:y:3", node("a", "Neg", "x"))],
    "given a variable": [function("f", "a:y:0", node("a", "Neg", "v"))],
    "expected a variable": [function("f", "a:value:0", node("a", "ReadVariableOp", "x"))],
    "more than 500,000 nodes": doubling(40),
    "nest more than": doubling(200),
    "larger than the format allows": [function("f", "c:output:0", constant(2**20, 2**20))],
    "cannot make": [function("f", "a:output:0", node("a", "Unpack", "x", num=f"i: {2**40}"))],
}


@pytest.mark.parametrize("words", UNSOUND)
def test_unsound_functions(with_functions, words):
    with pytest.raises(tf.errors.DataLossError, match=f"saved_model.pb is damaged: .*{words}"):
        with_functions(*UNSOUND[words])


def test_the_last_value_of_a_constant_fills_it(with_functions):
    axes = node(
        "axes", "Const", value="tensor { dtype: DT_INT32 tensor_shape { dim { size: 2 } } int_val: [0, 1] }"
    )
    total = node("a", "Sum", "c:output:0", "axes:output:0")
    assert with_functions(function("f", "a:output:0", constant(50, 40), axes, total)).f(0.0).numpy() == 3999


def test_names_in_a_file_are_only_names(folder, capsys):
    def change(graph):
        for name in ("__class__", "__dict__", "\x1b[2J"):
            graph.object_graph_def.nodes[0].children.insert(
                0, protos.ObjectReference(node_id=1, local_name=name)
            )

    model = tf.saved_model.load(edited(folder, change))
    assert isinstance(model, tf.Module) and vars(model)["__class__"] is model.w
    assert main(["show", str(folder)]) == 0 and "?[2J" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["words.txt", "../../secret", "/etc/hosts"])
def test_an_asset_is_inside_the_model(folder, name):
    def change(graph):
        objects = graph.object_graph_def.nodes
        objects[0].children.add(node_id=len(objects), local_name="words")
        objects.add().asset.SetInParent()
        graph.asset_file_def.add(filename=name)

    if name == "words.txt":
        model = tf.saved_model.load(edited(folder, change))
        assert model.words.asset_path.numpy().decode() == str(folder / "assets" / name)
        tf.io.write_file(model.words.asset_path, "tail race")
        for target in (folder, folder.parent / "again"):
            tf.saved_model.save(model, target)
            assert tf.saved_model.load(target).words.asset_path == str(target / "assets" / name)
            assert (target / "assets" / name).read_text() == "tail race"
    else:
        with pytest.raises(tf.errors.DataLossError, match="not a file of the model"):
            tf.saved_model.load(edited(folder, change))


def test_missing_cut_and_oversized_files(folder):
    with pytest.raises(OSError, match="SavedModel file does not exist"):
        tf.saved_model.load(folder / "variables")
    with pytest.raises(ValueError, match="has the tags"):
        tf.saved_model.load(folder, tags=["train"])
    (folder / f"{folders.VARIABLES}.index").unlink()
    with pytest.raises(tf.errors.NotFoundError, match="variables"):
        tf.saved_model.load(folder, tags="serve")
    with pytest.raises(tf.errors.UnimplementedError, match="TensorFlow 1"):
        tf.saved_model.load(edited(folder, lambda graph: graph.ClearField("object_graph_def")))
    for size, words in ((100, "cut short"), (0, "no graph"), (2**31 + 1, "at most")):
        os.truncate(folder / folders.MODEL, size)
        with pytest.raises(tf.errors.DataLossError, match=words):
            tf.saved_model.load(folder)


def test_show(folder, capsys):
    assert main(["show", str(folder)]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "Signatures:",
        "  serving_default(x=float32[?, 2]) -> {output_0: float32[?, 1]}",
        "Functions:",
        "  __call__(float32[?, 2]) -> float32[?, 1]",
        "Variables: 3, with 4 elements",
        "  w             float32[2, 1]  trainable  slope",
        "  rest.calls    int32[]                   Variable",
        "  rest.items.1  float32[]      trainable  Variable",
    ]
    assert main(["show", str(folder / "nothing")]) == 1
    assert "does not exist" in capsys.readouterr().err
