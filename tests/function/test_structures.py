"""A structure is the same value after it has crossed a call, a branch, a loop or a dataset."""

import collections
import collections.abc
import dataclasses
import functools

import numpy as np
import pytest

import tailrace as tf
from tailrace._src.core import tree

pytestmark = pytest.mark.filterwarnings("ignore::tailrace.RetracingWarning")
ONE, TWO = tf.constant(1.0), tf.constant(2.0)


@dataclasses.dataclass
class Plain:
    x: tf.Tensor
    weight: dataclasses.InitVar[float]

    def __post_init__(self, weight):
        self.scale, self.twice = weight, 2 * self.x


class _Derived:
    __slots__ = ("scale", "twice")


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen(_Derived):
    x: tf.Tensor
    weight: dataclasses.InitVar[float]

    def __post_init__(self, weight):
        object.__setattr__(self, "scale", weight)
        object.__setattr__(self, "twice", 2 * self.x)


class AttrsLike:
    __attrs_attrs__ = (collections.namedtuple("Attribute", "name")("x"),)

    def __init__(self, x, weight):
        self.x, self.scale, self.twice = x, weight, 2 * x


class Named(collections.namedtuple("Named", "x")):
    def __new__(cls, x, weight):
        made = super().__new__(cls, x)
        made.scale, made.twice = weight, 2 * x
        return made


def subclass(base, key):
    def init(self, x, weight):
        base.__init__(self, *[list] * (base is collections.defaultdict), [x] if key == 0 else {key: x})
        self.scale, self.twice = weight, 2 * x

    return type(f"My{base.__name__}", (base,), {"__init__": init, "x": property(lambda self: self[key])})


class Table(collections.abc.Mapping):
    def __init__(self, x, weight):
        self._data, self.scale, self.twice = {"x": x}, weight, 2 * x

    x = property(lambda self: self["x"])

    def __getitem__(self, key):
        return self._data[key]

    def __iter__(self):
        return iter(self._data)

    def __len__(self):
        return len(self._data)


DICTS = (dict, collections.OrderedDict, collections.defaultdict, collections.UserDict)
ELEMENTS = [Plain, Frozen, AttrsLike, Named, Table, *(subclass(base, "x") for base in DICTS)]
KINDS = [*ELEMENTS, *(subclass(base, 0) for base in (list, collections.deque, collections.UserList))]
every_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)


def summary(value):
    return type(value), np.asarray(value.x).tolist(), float(value.scale), np.asarray(value.twice).tolist()


@every_kind
def test_arguments_and_results(kind):
    step = tf.function(lambda v: kind(v.x * v.scale + v.twice, v.scale + 1))
    for x, weight in (ONE, 3.0), (TWO, 3.0), (TWO, 5.0):
        result = step(kind(x, weight))
        assert summary(result) == summary(step.python_function(kind(x, weight)))
        assert type(result.scale) is float
    assert step.experimental_get_tracing_count() == 2


@every_kind
def test_branches_and_loops(kind):
    def run(x, n):
        value = kind(x, 1.0)
        for i in tf.range(n):
            value = kind(value.twice + value.scale, 2.0) if i % 2 == 0 else kind(value.x - 1, 3.0)
        value = tf.cond(n > 2, lambda: kind(value.twice, 4.0), lambda: kind(value.scale * x, 4.0))
        return tf.while_loop(lambda v: v.x < 50, lambda v: [kind(v.twice + v.scale, 4.0)], [value])[0]

    compiled = tf.function(run)
    for n in map(tf.constant, (0, 1, 2, 3)):
        assert summary(compiled(ONE, n)) == summary(run(ONE, n))


@pytest.mark.parametrize("kind", ELEMENTS, ids=lambda kind: kind.__name__)
def test_datasets_and_maps(kind):
    rows = kind(tf.constant([1.0, 2.0]), 3.0)

    def change(v):
        return kind(v.x * v.scale + v.twice, v.scale)

    expected = kind, [5, 10], 3, [10, 20]
    (batch,) = tf.data.Dataset.from_tensor_slices(rows).map(change).batch(2)
    assert summary(batch) == expected
    assert summary(tf.map_fn(change, rows)) == summary(tf.vectorized_map(change, rows)) == expected


def test_datasets_that_differ_in_an_attribute_do_not_share_a_trace():
    batch = subclass(dict, "x")

    @tf.function
    def total(dataset):
        return sum(v.x * v.scale for v in dataset)

    datasets = [tf.data.Dataset.from_tensor_slices(batch(tf.ones([2]), weight)) for weight in (3.0, 5.0)]
    assert [float(total(dataset)) for dataset in datasets] == [6, 10]
    with pytest.raises(TypeError):
        datasets[0].concatenate(datasets[1])


def test_a_generator_must_give_the_attributes_of_its_signature():
    batch = subclass(dict, "x")
    spec = tf.data.Dataset.from_tensors(batch(ONE, 3.0)).element_spec

    def dataset(weight):
        return tf.data.Dataset.from_generator(lambda: [batch(4.0, weight)], output_signature=spec)

    assert [summary(v) for v in dataset(3.0)] == [(batch, 4, 3, 8)]
    with pytest.raises((TypeError, tf.errors.InvalidArgumentError), match="`scale`"):
        list(dataset(5.0))


def test_cond_refuses_python_attributes_that_differ():
    choose = tf.function(lambda c: tf.cond(c, lambda: Plain(ONE, 1.0), lambda: Plain(ONE, 2.0)))
    with pytest.raises(TypeError, match="`scale`"):
        choose(tf.constant(True))


def test_the_settings_of_containers():
    push = tf.function(lambda window, x: list(window + collections.deque([x])))
    assert [len(push(collections.deque([ONE, TWO], limit), ONE)) for limit in (2, 3, None)] == [2, 3, 3]
    missing = tf.function(lambda table: table["x"] + table.copy()["y"])
    factories = lambda: 1.0, lambda: 2.0, float
    assert [float(missing(collections.defaultdict(f, x=ONE))) for f in factories] == [2, 3, 1]
    ordered = collections.OrderedDict(a=ONE, b=TWO)
    ordered.move_to_end("a")
    assert list(tf.function(lambda table: table)(ordered)) == ["b", "a"]
    assert tf.function(lambda counts: counts)(collections.Counter(a=ONE))["b"] == 0
    chained = tf.function(lambda chain: chain["x"] + chain.parents["x"])
    assert float(chained(collections.ChainMap({"x": ONE}, {"x": TWO}))) == 3


def test_no_method_of_a_container_runs_again():
    class Doubling(dict):
        def __setitem__(self, key, value):
            super().__setitem__(key, 2 * value)

    class Namespace(dict):
        def __init__(self, **entries):
            super().__init__(entries)
            self.__dict__ = self

    table = Doubling()
    table["x"] = ONE
    assert float(tf.function(lambda t: t)(table)["x"]) == 2
    grow = tf.function(lambda n: Namespace(x=n.x + 1))
    assert float(grow(grow(Namespace(x=ONE))).x) == 3


def test_numpy_values_in_attributes_stay_numpy():
    @dataclasses.dataclass
    class Settings:
        rate: float

        def __post_init__(self):
            self.table = np.arange(2) * self.rate

    f = tf.function(lambda s, x: x * s.table * (1 - s.rate) + np.sum(s.table))
    first, second = Settings(np.float64(0.5)), Settings(np.float64(0.25))
    for settings in first, second, first:
        assert f(settings, ONE).numpy().tolist() == f.python_function(settings, ONE).numpy().tolist()
        first.table[0] += 1
    assert float(f.get_concrete_function(second, ONE)(second, TWO)[1]) == 0.625


def test_caches_set_up_and_cycles():
    @dataclasses.dataclass
    class Node:
        x: object

        @functools.cached_property
        def square(self):
            return tf.square(self.x)

    square = tf.function(lambda node: node.square)
    settings = Node(3.0)
    assert [float(square(node)) for node in (Node(TWO), Node(ONE), settings, settings)] == [4, 1, 9, 9]

    @tf.function
    def count(node):
        if not hasattr(node, "calls"):
            node.calls = tf.Variable(0)
        return node.calls.assign_add(1)

    node = Node(None)
    assert [int(count(node)) for _ in range(3)] == [1, 2, 3]
    through_child = tf.function(lambda parent: parent.x + parent.child.parent.x)
    for x in ONE, TWO:
        parent = Node(x)
        parent.child = Node(ONE)
        parent.child.parent = parent
        assert float(through_child(parent)) == 2 * float(x)


def test_changing_an_attribute_of_an_argument_is_refused():
    def change(v):
        v.twice += 1

    with pytest.raises(ValueError, match="should not modify"):
        tf.function(change)(Plain(ONE, 1.0))


def test_a_concrete_function_checks_attributes():
    concrete = tf.function(lambda v: v.twice * v.scale).get_concrete_function(Plain(ONE, 3.0))
    assert float(concrete(Plain(TWO, 3.0))) == 12
    with pytest.raises(TypeError, match="must be Literal"):
        concrete(Plain(TWO, 4.0))


def test_a_reason_names_the_attribute():
    f = tf.function(lambda v: None)
    for weight in 1.0, 2.0:
        f(Plain(ONE, weight))
    assert f.retrace_reasons()[-1] == "argument `v.scale`: Python float 2.0, was 1.0"


def test_saving(tmp_path):
    batch, module = subclass(dict, "x"), tf.Module()
    module.make = tf.function(lambda x: (Plain(x, 1.0), batch(x + 1, 1.0), x + 2))
    module.weigh = tf.function(lambda v: v.x * v.scale)
    module.make(ONE)
    module.weigh(batch(ONE, 3.0))
    with pytest.warns(UserWarning, match="attribute `scale`"):
        tf.saved_model.save(module, str(tmp_path))
    record, table, last = tf.saved_model.load(str(tmp_path)).make(TWO)
    assert [float(x) for x in (record.x, record.twice, table["x"], last)] == [2, 4, 3, 4]


def test_a_dataclass_in_signatures(tmp_path):
    @dataclasses.dataclass
    class Scaled:
        x: tf.Tensor
        rate: float = None

    double = tf.function(lambda v: 2 * v.x, input_signature=[Scaled(*[tf.TensorSpec([])] * 2)])
    assert float(double(Scaled(3.0, 1.0))) == 6
    module = tf.Module()
    module.scale = tf.function(lambda v: v.x * v.rate)
    module.scale(Scaled(ONE, np.float64(0.5)))
    module.scale(Scaled(ONE, 3.0))
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    assert [float(loaded.scale(Scaled(TWO, rate))) for rate in (np.float64(0.5), 3.0)] == [1, 6]


@every_kind
def test_gradients(kind):
    source = kind(TWO + 0, 3.0)
    object.__setattr__(source, "twice", tf.Variable(5.0))
    with tf.GradientTape() as tape:
        tape.watch(source)
        y = tf.function(lambda v: v.x * v.twice * v.scale)(source)
    assert summary(tape.gradient(y, source)) == (kind, 15, 3, 6)


@pytest.mark.parametrize("base", [int, float, str, set])
def test_a_subclass_of_a_value_with_an_attribute(base):
    kind, read = type("Tagged", (base,), {}), tf.function(lambda value: value.tag + bool(value))
    for tag in 1, 2:
        value = kind()
        value.tag = tag
        assert read(value) == tag
    if base is set:
        value.add(0)
        assert read(value) == 3


def test_a_module_may_be_a_composite():
    class Scaled(tf.Module, tree.Composite):
        def __init__(self, factor):
            self.factor = factor

        def _components(self):
            return [self.factor]

        def _with_components(self, components):
            return Scaled(*components)

    @tf.function
    def grow(scaled):
        while scaled.factor < 5:
            scaled = Scaled(scaled.factor * 3)
        return scaled

    assert [float(grow(Scaled(x)).factor) for x in (ONE, TWO)] == [9, 6]
    assert grow.experimental_get_tracing_count() == 1
    assert tf.nest.flatten(Scaled(1), expand_composites=True) == [1]
