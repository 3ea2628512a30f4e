"""What libraries do to have their own classes taken for tensors and variables."""

import abc
import copy
import inspect
import pickle

import pytest

import tailrace as tf


class Celsius:
    def __init__(self, degrees):
        self.degrees = degrees


tf.register_tensor_conversion_function(
    Celsius, lambda x, dtype=None, name=None, as_ref=False: tf.constant(x.degrees + 273, dtype)
)
tf.register_tensor_conversion_function(
    Celsius, lambda x, **_: tf.constant(0) if x.degrees < -273 else NotImplemented, priority=1
)


def test_conversion_functions_are_asked_by_priority():
    assert tf.convert_to_tensor(Celsius(1)) == 274 and tf.convert_to_tensor(Celsius(-300)) == 0
    total = tf.function(lambda x: x + Celsius(2))(tf.constant(1.0, tf.float64))
    assert total.dtype == tf.float64 and total == 276 and not tf.is_tensor(Celsius(1))
    with pytest.raises(TypeError, match="numeric types"):
        tf.register_tensor_conversion_function(float, print)


class Named(abc.ABC):
    @abc.abstractmethod
    def describe(self): ...


class Clipped(tf.Variable, Named):
    """Has storage, and reads as something else."""

    dtype = property(lambda self: tf.float32)

    def describe(self):
        return "clipped"

    def value(self):
        return tf.minimum(super().value(), 1.0)


class Twice(tf.Variable):
    """Has no storage."""

    def __init__(self, source):
        with pytest.raises(NotImplementedError):
            super().__init__()
        self.source, self._trainable = source, True

    dtype = property(lambda self: self.source.dtype)
    shape = property(lambda self: self.source.shape)

    def value(self):
        return 2 * self.source


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_subclasses_read_through_value(wrap):
    clipped = Clipped([0.5, 3.0])

    def f(x):
        with tf.GradientTape() as tape:
            y = tf.reduce_sum(x * 3.0) + x[1]
        return y, tape.gradient(y, clipped)

    y, gradient = wrap(f)(Twice(clipped))
    assert y == 11 and gradient.numpy().tolist() == [6, 0]
    assert Twice(clipped).trainable and Twice(clipped).numpy().tolist() == [1, 2]
    assert type(copy.deepcopy(clipped)) is Clipped and pickle.loads(pickle.dumps(tf.Variable(2))) == 2


def test_freezing_a_variable():
    module = tf.Module()
    module.fixed, module.free = tf.Variable(1.0), tf.Variable(2.0)

    @tf.function
    def count():
        return len(module.trainable_variables)

    assert count() == 2
    module.fixed._trainable = False
    with tf.GradientTape() as tape:
        y = module.fixed * module.free
    assert tape.gradient(y, module.fixed) is None and count() == 1


def test_creators_run_innermost_first():
    def suffixing(suffix):
        return lambda make, **arguments: make(**arguments | {"name": arguments["name"] + suffix})

    with tf.variable_creator_scope(suffixing("_outer")), tf.variable_creator_scope(suffixing("_inner")):
        assert tf.Variable(1.0, name="v").name == "v_inner_outer:0"
        assert Clipped(1.0, name="v").name == "v:0"
    assert tf.Variable(1.0, name="v").name == "v:0"
    assert next(iter(inspect.signature(tf.Variable).parameters)) == "initial_value"


def test_dimensions_do_arithmetic():
    known, unknown = tf.TensorShape([6, None]).dims
    assert [int(x) for x in (known + 1, 7 - known, known * known, known // 4, 13 % known)] == [7, 1, 36, 1, 1]
    assert (known + unknown).value is None and (known < unknown) is None and known == 6 and known > 5
    assert unknown.merge_with(known) == 6 and tf.zeros([known]).shape == [6]


def test_the_graph_of_a_tensor_while_tracing():
    @tf.function
    def f(x):
        with tf.GradientTape() as tape, x.graph.as_default():
            tape.watch(x)
            y = x * x
        assert y.graph is x.graph and y.op.type == "Mul"
        return tape.gradient(y, x)

    assert f(tf.constant(3.0)) == 6


def test_what_libraries_expect_of_tensors():
    x, y = tf.constant(1.0), tf.Variable(2.0)
    assert isinstance(y, tf.types.experimental.TensorLike) and tf.guarantee_const(x) == 1
    assert sorted(map(float, tf.nest.flatten({x.ref(): x, y.ref(): y}))) == [1, 2]
    assert tf.numpy_function(lambda a, b: a if b is None else b, [x, None], tf.float32) == 1
    assert tf.experimental.numpy.reshape([1, 2], [x, 2]).shape == [1, 2]
    with pytest.raises(TypeError):
        x["type"]


def test_device_specs():
    spec = tf.DeviceSpec.from_string(tf.constant(1).device)
    assert spec == tf.DeviceSpec("localhost", 0, 0, "CPU", 0)
    assert spec.replace(job=None, device_index=None).to_string() == "/replica:0/task:0/device:CPU:*"
    with tf.device(spec):
        assert tf.constant(1).device == spec.to_string()


def test_a_function_follows_what_a_conversion_reads():
    class Scaled(tf.Variable):
        factor, steps = 1.0, 0

        def value(self):
            return self.read_value() * self.factor

        def report(self):
            return self.steps

    scaled, warmth = Scaled(2.0), Celsius(0)
    total = tf.function(lambda: tf.add(scaled, tf.cast(warmth, tf.float32)))
    for scaled.factor, warmth.degrees, scaled.steps in (1.0, 0, 0), (3.0, 0, 1), (3.0, 5, 2), (3.0, 5, 3):
        assert total() == 2 * scaled.factor + warmth.degrees + 273
    assert total.experimental_get_tracing_count() == 3
