"""TensorFlow reads the GraphDefs and SavedModels that tailrace writes."""

import collections

import numpy as np
import pytest
from formats.saved_model import models

import tailrace as tf
from tailrace._src.formats import protos
from tailrace._src.formats.graphdef.write.ops import OPS
from tailrace._src.formats.protos import schema

tensorflow = pytest.importorskip("tensorflow")


@pytest.fixture
def theirs(tmp_path):
    def reload(root, **options):
        tf.saved_model.save(root, tmp_path, **options)
        return tensorflow.saved_model.load(tmp_path)

    return reload


def test_the_table_of_operations_is_tensorflows():
    from tensorflow.python.framework import op_def_registry

    def described(argument):
        kind = argument.type_attr or argument.type_list_attr or tensorflow.as_dtype(argument.type).name
        return argument.name, kind, "*" if argument.number_attr else "[]" if argument.type_list_attr else ""

    for name, (inputs, outputs) in OPS.items():
        real = op_def_registry.get(name)
        outputs = [x._replace(many="*") if "*" in x.many else x for x in outputs]
        assert (inputs, outputs) == (
            list(map(described, real.input_arg)),
            list(map(described, real.output_arg)),
        )


def test_the_messages_have_tensorflows_fields():
    pool, seen = tensorflow.compat.v1.GraphDef.DESCRIPTOR.file.pool, set()

    def compare(ours, real):
        seen.add(ours.name)
        for field in ours.fields:
            other = real.fields_by_number[field.number]
            assert (field.name, field.is_repeated) == (other.name, other.is_repeated)
            assert field.type == other.type or other.enum_type
            if field.message_type and (
                field.message_type.containing_type or field.message_type.name not in seen
            ):
                compare(field.message_type, other.message_type)

    for name in ("SavedModel", "Event", "TrackableObjectGraph", "CheckpointState", "RunMetadata"):
        compare(getattr(protos, name).DESCRIPTOR, pool.FindMessageTypeByName(f"tensorflow.{name}"))
    assert len(seen & set(schema.MESSAGES)) > 50


def test_a_plain_graph_has_tensorflows_nodes():
    def nodes(library):
        def layer(x, w):
            y = library.nn.relu(library.matmul(x, w) + 1.0) * 2.0
            return library.reduce_sum(y, [1]) > 0.5

        specs = [library.TensorSpec([2, 3]), library.TensorSpec([3, 4])]
        graph = library.function(layer).get_concrete_function(*specs).graph
        return [(node.name, node.op, list(node.input)) for node in graph.as_graph_def().node]

    assert nodes(tf) == nodes(tensorflow)


def test_a_graph_def_with_control_flow_is_imported():
    @tf.function
    def steps(n):
        count = 0
        while n > 1:
            n, count = n // 2 if n % 2 == 0 else 3 * n + 1, count + 1
        return count

    data = steps.get_concrete_function(tf.constant(1)).graph.as_graph_def().SerializeToString()
    with tensorflow.Graph().as_default(), tensorflow.compat.v1.Session() as session:
        tensorflow.import_graph_def(tensorflow.compat.v1.GraphDef.FromString(data), name="")
        assert session.run("Identity:0", {"n:0": 27}) == 111


@pytest.mark.parametrize("name", models.FUNCTIONS)
def test_values_gradients_and_effects(name, theirs):
    root = models.build(name)
    loaded = theirs(root)
    for rows in (1, 4):
        for got, want in zip(models.observe(tensorflow, loaded, rows), models.observe(tf, root, rows)):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, strict=True)


def test_training_goes_on_and_is_saved_again(theirs, tmp_path):
    loaded, x = theirs(models.build("recurrent")), tensorflow.ones([5, 3])

    @tensorflow.function
    def step():
        with tensorflow.GradientTape() as tape:
            loss = tensorflow.reduce_mean((loaded.f(x) - 0.3) ** 2)
        loaded.w.assign_sub(tape.gradient(loss, loaded.w))
        return loss

    losses = [float(step()) for _ in range(60)]
    assert losses[-1] < losses[0] / 2
    tensorflow.saved_model.save(loaded, tmp_path)
    np.testing.assert_allclose(tf.saved_model.load(tmp_path).f(x.numpy()), loaded.f(x), atol=1e-5)


def test_python_and_structured_arguments(theirs):
    Pair = collections.namedtuple("Pair", "second first")

    class Model(tf.Module):
        def __init__(self):
            self.parts = {"b": [tf.Variable(2.0)], "a": (tf.Variable(3.0),)}

        @tf.function
        def __call__(self, inputs, training=False, *, activation=tf.tanh, mode="sum"):
            total = activation(inputs["z"] - inputs["a"][0] * self.parts["b"][0]) + (
                10.0 if training else 0.0
            )
            return {"y": Pair(total, None), "x": [inputs["a"][1], mode]}

        @tf.function
        def bump(self, variable, by):
            variable.assign_add(by)

        @tf.function(input_signature=[tf.TensorSpec([None], tf.int32)])
        def rows(self, indices, scale=2.0):
            return tf.IndexedSlices(tf.cast(indices, tf.float32) * scale, indices, tf.constant([4]))

    def inputs(library):
        return {"z": library.constant(5.0), "a": [library.constant(2.0), library.constant([7])]}

    root = Model()
    root(inputs(tf)), root(inputs(tf), True, mode="max"), root.bump(tf.Variable(1.0), tf.constant(1.0))
    loaded = theirs(root)
    result = loaded(inputs(tensorflow), training=True, mode="max")
    assert float(result["y"].second) == pytest.approx(10 + np.tanh(1)) and result["y"].first is None
    assert result["x"][0].numpy().tolist() == [7] and result["x"][1].numpy() == b"max"
    assert float(loaded(inputs(tensorflow))["y"].second) == pytest.approx(np.tanh(1))
    loaded.bump(variable := tensorflow.Variable(loaded.parts["a"][0]), tensorflow.constant(4.0))
    assert float(variable) == 7
    assert tensorflow.convert_to_tensor(loaded.rows([1, 3])).numpy().tolist() == [0, 2, 0, 6]


def test_signatures_serve_in_a_session(theirs, tmp_path):
    root, x = models.build("large_constant"), np.ones((2, 3), "float32")
    two = tf.function(lambda b, a: {"d": b - a, "c": a}).get_concrete_function(*[tf.TensorSpec([])] * 2)
    loaded = theirs(root, signatures={"serving_default": root.f, "two": two})
    np.testing.assert_allclose(
        loaded.signatures["serving_default"](tensorflow.constant(x))["output_0"], root.f(x), 1e-5
    )
    assert {k: float(y) for k, y in loaded.signatures["two"](a=1.0, b=5.0).items()} == {"c": 1, "d": 4}
    with tensorflow.Graph().as_default(), tensorflow.compat.v1.Session() as session:
        found = tensorflow.compat.v1.saved_model.load(session, ["serve"], str(tmp_path)).signature_def
        one, two = found["serving_default"], found["two"]
        np.testing.assert_allclose(
            session.run(one.outputs["output_0"].name, {one.inputs["x"].name: x}), root.f(x), 1e-5
        )
        assert session.run(two.outputs["d"].name, {two.inputs["a"].name: 1, two.inputs["b"].name: 5}) == 4


def test_a_signature_names_its_inputs_as_tensorflow_does(tmp_path):
    def served(library):
        root, spec = library.Module(), library.TensorSpec([])
        root.f = library.function(lambda d, e: d["a"] - 10 * d["b"] + 100 * e)
        concrete = root.f.get_concrete_function({"b": spec, "a": spec}, library.TensorSpec([], name="Own"))
        library.saved_model.save(root, str(folder := tmp_path / library.__name__), concrete)
        signature = tensorflow.saved_model.load(folder).signatures["serving_default"]
        names = sorted(signature.structured_input_signature[1])
        return names, float(signature(**dict(zip(names, [1.0, 2.0, 3.0])))["output_0"])

    assert served(tf) == served(tensorflow)


def test_an_unknown_rank(theirs):
    root = tf.Module()
    root.f = tf.function(
        lambda x: tf.reduce_sum(tf.nn.softmax(x) * x, -1), input_signature=[tf.TensorSpec(None)]
    )
    loaded = theirs(root)
    for shape in [(3,), (2, 1, 3)]:
        x = np.random.default_rng(0).normal(size=shape).astype("float32")
        np.testing.assert_allclose(loaded.f(x), root.f(x), rtol=1e-5)
    with pytest.raises(tensorflow.errors.InvalidArgumentError, match="ranks up to 6"):
        loaded.f(np.ones((1,) * 7, "float32"))


def test_random_draws_differ_and_a_generator_goes_on(theirs):
    root = tf.Module()
    root.generator = tf.random.Generator.from_seed(1)
    root.f = tf.function(lambda: [tf.random.normal([2000]), root.generator.normal([3])], input_signature=[])
    loaded = theirs(root)
    (first, own), (second, _) = loaded.f(), loaded.f()
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.15 and abs(np.std(first) - 1) < 0.15
    np.testing.assert_allclose(own, root.f()[1], atol=1e-5)


def test_prints_and_checks_keep_their_order(theirs, capfd):
    root = tf.Module()

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32)])
    def count(n):
        for i in tf.range(n):
            tf.print("step {}", {"i": i})
            tf.debugging.assert_less(i, 2, message="too far")

    root.f = count
    with pytest.raises(tensorflow.errors.InvalidArgumentError, match="too far"):
        theirs(root).f(5)
    lines = [line for line in capfd.readouterr().err.splitlines() if line.startswith("step")]
    assert lines == [f"step {{}} {{'i': {i}}}" for i in range(3)]


def test_a_custom_gradient_that_tensorflow_cannot_have_is_refused_there(theirs):
    @tf.custom_gradient
    def square(x):
        return x * x, lambda g: g * x

    root = tf.Module()
    root.f = tf.function(lambda x: square(x) if x > 0 else x, input_signature=[tf.TensorSpec([])])
    loaded, x = theirs(root), tensorflow.Variable(3.0)
    assert float(loaded.f(x)) == 9
    with pytest.raises(LookupError, match="custom gradient"), tensorflow.GradientTape() as tape:
        tape.gradient(loaded.f(x), x)
