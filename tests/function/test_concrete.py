"""Concrete functions, their graphs, and `tf.config`."""

import logging

import numpy as np
import pytest

import tailrace as tf
from tailrace._src.passes.optimize import optimize

SCALAR, VECTOR = tf.TensorSpec([]), tf.TensorSpec([None])


def test_asking_again_gives_the_same_function_and_calls_share_it():
    f = tf.function(lambda x: x + 1)
    concrete = f.get_concrete_function(SCALAR)
    assert concrete is f.get_concrete_function(tf.constant(1.0))
    assert float(f(tf.constant(1.0))) == 2 and f.experimental_get_tracing_count() == 1


def test_tracing_runs_nothing():
    v = tf.Variable(0)
    concrete = tf.function(lambda: v.assign_add(1)).get_concrete_function()
    assert (int(v), int(concrete()), int(v)) == (0, 1, 1)


def test_structures_can_be_passed_whole_or_flat():
    f = tf.function(lambda d, k=2: (d["a"] - d["b"]) * k)
    concrete = f.get_concrete_function({"a": SCALAR, "b": tf.TensorSpec([], name="other")})
    a, b = tf.constant(5.0), tf.constant(1.0)
    results = concrete({"b": b, "a": a}), concrete(d={"a": 5, "b": 1}, k=2), concrete(a, other=b)
    assert list(map(float, results)) == [8, 8, 8]


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((), {}, "`x` is missing"),
        ((tf.ones([1]), 3), {}, r"`k` must be Literal\[2\]"),
        ((tf.ones([1]), 2, 2), {}, "takes 2 positional"),
        ((tf.ones([1]),), {"z": 1}, "`z` is unknown"),
        ((tf.ones([1, 1]),), {}, r"must be TensorSpec\(shape=\(None,\)"),
    ],
)
def test_wrong_arguments(args, kwargs, message):
    with pytest.raises(TypeError, match=message):
        tf.function(lambda x, k: x * k).get_concrete_function(VECTOR, 2)(*args, **kwargs)


def test_a_variable_argument_can_be_another_variable():
    a, b = tf.Variable(1.0), tf.Variable(5.0)
    f = tf.function(lambda v: v.assign_add(1.0))
    concrete = f.get_concrete_function(tf.type_spec_from_value(a))
    assert [float(concrete(v)) for v in (a, b)] == [2, 6]
    with pytest.raises(TypeError, match="does not serve these variables"):
        tf.function(lambda v: v + a).get_concrete_function(b)(a)


def test_a_concrete_function_is_differentiable_and_callable_in_a_graph():
    w = tf.Variable(3.0)
    concrete = tf.function(lambda x: tf.reduce_sum(x * w * w)).get_concrete_function(VECTOR)

    def gradient(x):
        with tf.GradientTape() as tape:
            y = concrete(x)
        return tape.gradient(y, w)

    assert float(gradient(tf.ones([2]))) == float(tf.function(gradient)(tf.ones([2]))) == 12


def test_what_a_concrete_function_says_of_itself():
    w, frozen = tf.Variable(2.0), tf.Variable(1.0, trainable=False)

    @tf.function
    def layer(x, *, training=False):
        return {"y": x * w + frozen, "none": None}

    concrete = layer.get_concrete_function(VECTOR)
    for described in (concrete, concrete.graph):
        assert described.structured_input_signature == (
            (tf.TensorSpec([None], name="x"),),
            {"training": False},
        )
        assert described.structured_outputs["y"] is described.outputs[0]
        assert [v.ref() for v in described.variables] == [w.ref(), frozen.ref()]
        assert [v.ref() for v in described.trainable_variables] == [w.ref()]
        assert (described.name, len(described.inputs), described.inputs[0].name) == ("layer", 3, "x:0")
    assert concrete.output_shapes == {"y": tf.TensorShape([None]), "none": None}
    assert concrete.output_dtypes == {"y": tf.float32, "none": None}
    assert concrete.function_type.parameters["x"].type_constraint == VECTOR
    assert len(concrete.function_type.captures) == len(concrete.graph.external_captures) == 2
    assert layer.pretty_printed_concrete_signatures(verbose=False).startswith(
        "(x: TensorSpec(shape=(None,), dtype=tf.float32, name=None), *, training: Literal[False]) -> Dict["
    )


def test_walking_a_graph():
    graph = tf.function(lambda x: tf.reduce_sum(x * x * x)).get_concrete_function(VECTOR).graph
    assert [op.name for op in graph.get_operations()] == ["x", "mul", "mul_1", "Sum", "Identity"]
    product = graph.get_operation_by_name("mul_1")
    assert isinstance(product, tf.Operation) and product.graph is graph and product.type == "Mul"
    assert [x.op.name for x in product.inputs] == ["mul", "x"]
    assert graph.get_tensor_by_name("mul_1:0") is product.outputs[0]
    assert graph.outputs[0].op.inputs[0].op.type == "Sum"
    for name, error in (("nothing:0", KeyError), ("mul:1", KeyError), ("mul", ValueError)):
        with pytest.raises(error):
            graph.get_tensor_by_name(name)
    with pytest.raises(RuntimeError, match="finished"), graph.as_default():
        pass


def test_building_a_graph_by_hand():
    graph = tf.Graph()
    with graph.as_default():
        assert not tf.executing_eagerly()
        total = tf.constant(1.0) + tf.constant(2.0)
    assert tf.executing_eagerly() and total.graph is graph
    assert [op.type for op in graph.get_operations()] == ["Const", "Const", "AddV2"]


def test_scopes_inside_a_function():
    modes, v = [], tf.Variable(0)

    @tf.function
    def f():
        modes.append((tf.executing_eagerly(), tf.inside_function()))
        with tf.init_scope():
            modes.append((tf.executing_eagerly(), tf.inside_function()))
        with tf.name_scope("block"), tf.device("/CPU:0"), tf.control_dependencies([v.assign(4)]):
            return tf.identity(v)

    assert int(f()) == 4 and modes == [(False, True), (True, False)]


def test_running_functions_eagerly_can_be_switched_after_a_trace():
    f = tf.function(lambda x: (x + 1, tf.executing_eagerly()))
    seen = []
    try:
        for eager in (False, False, True, True, False):
            tf.config.run_functions_eagerly(eager)
            seen.append(bool(f(tf.constant(1))[1]))
    finally:
        tf.config.run_functions_eagerly(False)
    assert seen == [False, False, True, True, False]


def test_the_only_device_is_the_cpu():
    (cpu,) = tf.config.list_physical_devices()
    assert cpu.device_type == "CPU" and tf.config.list_physical_devices("GPU") == []
    assert not (tf.test.is_gpu_available() or tf.test.gpu_device_name() or tf.test.is_built_with_cuda())
    tf.config.set_visible_devices([], "GPU")
    assert tf.config.get_visible_devices() == [cpu]
    with pytest.raises(ValueError, match="non-GPU"):
        tf.config.experimental.set_memory_growth(cpu, True)
    with pytest.raises(ValueError, match="Unknown attribute"):
        tf.device("/nonsense")
    tf.config.set_soft_device_placement(False)
    try:
        with pytest.raises(tf.errors.InvalidArgumentError, match="no device"):
            tf.device("/GPU:0")
    finally:
        tf.config.set_soft_device_placement(True)


def test_settings_that_scripts_begin_with():
    assert tf.get_logger() is logging.getLogger("tensorflow")
    tf.config.experimental.enable_op_determinism()
    before = tf.config.threading.get_intra_op_parallelism_threads()
    try:
        tf.config.threading.set_intra_op_parallelism_threads(1)
        assert tf.config.threading.get_intra_op_parallelism_threads() == 1
        np.testing.assert_array_equal(tf.function(lambda x: x + x)(tf.ones([300_000])), 2)
        with pytest.raises(ValueError, match="negative"):
            tf.config.threading.set_intra_op_parallelism_threads(-1)
    finally:
        tf.config.threading.set_intra_op_parallelism_threads(before)


@pytest.mark.parametrize("switch", [{"constant_folding": False}, {"disable_meta_optimizer": True}], ids=str)
def test_a_pass_that_is_switched_off_does_not_run(switch):
    closure = tf.function(lambda: tf.tanh(tf.constant(1.0))).get_concrete_function()._trace.program.closure

    def is_folded():
        return all(node.primitive.name == "constant" for node in optimize(closure, []).graph.nodes)

    before = tf.config.optimizer.get_experimental_options()
    tf.config.optimizer.set_experimental_options(switch)
    try:
        assert not is_folded()
    finally:
        tf.config.optimizer.set_experimental_options(before)
    assert is_folded()


def test_notes_that_a_finished_graph_would_ignore_are_refused(tmp_path):
    module = tf.Module()
    module.scaled = tf.function(lambda xs: xs[0] * getattr(xs[0], "scale", 1.0))
    plain, noted = tf.constant(2.0), tf.constant(2.0)
    noted.scale = tf.constant(3.0)
    concrete = module.scaled.get_concrete_function([plain])
    tf.saved_model.save(module, tmp_path, signatures=concrete)
    loaded = tf.saved_model.load(tmp_path)
    for function in concrete, loaded.scaled, lambda xs: loaded.signatures["serving_default"](*xs)["output_0"]:
        assert [float(function([x])) for x in (plain, plain, plain, tf.identity(noted))] == [2] * 4
        with pytest.raises(TypeError, match="attribute `scale`"):
            function([noted])
    assert float(module.scaled.get_concrete_function([noted])([noted])) == 6


def test_the_answers_to_is_are_checked_on_each_call():
    function = tf.function(lambda a, b: a if a is b else a + b)
    x, y, spec = tf.constant(1.0), tf.constant(2.0), tf.TensorSpec([])
    apart = function.get_concrete_function(spec, spec)
    assert float(function(x, x)) == 1
    same = function.get_concrete_function(x, x)
    for _ in range(3):
        assert (float(apart(x, y)), float(same(y, y))) == (3, 2)
    for concrete, other in (apart, x), (same, y):
        with pytest.raises(TypeError, match="the same object"):
            concrete(x, other)
