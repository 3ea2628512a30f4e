"""`Variable` and `Module`."""

import collections
import copy
import pickle

import numpy as np
import pytest

import tailrace as tf


@pytest.fixture(params=["eager", "graph"])
def mode(request):
    return tf.function if request.param == "graph" else lambda function: function


def rows(values, indices):
    return tf.IndexedSlices(tf.constant(values, tf.float32), tf.constant(indices))


UPDATES = {
    "assign": (lambda v: v.assign([1, 2, 3]), [1, 2, 3]),
    "chained": (lambda v: v.assign_add([1, 1, 1]).assign_sub([0, 1, 2]), [3, 4, 7]),
    "slice": (lambda v: v[::-2].assign([0, 1]), [1, 4, 0]),
    "element": (lambda v: v[tf.constant(-1)].assign(0), [2, 4, 0]),
    "from itself": (lambda v: v[1:].assign(v[:2]), [2, 2, 4]),
    "scatter_update": (lambda v: v.scatter_update(rows([9], [1])), [2, 9, 8]),
    "scatter_add": (lambda v: v.scatter_add(rows([1, 2], [0, 0])), [5, 4, 8]),
    "scatter_sub": (lambda v: v.scatter_sub(rows([1, 2], [0, 0])), [-1, 4, 8]),
    "scatter_mul": (lambda v: v.scatter_mul(rows([2, 3], [1, 1])), [2, 24, 8]),
    "scatter_div": (lambda v: v.scatter_div(rows([2, 2], [2, 2])), [2, 4, 2]),
    "scatter_min": (lambda v: v.scatter_min(rows([3, 3], [0, 1])), [2, 3, 8]),
    "scatter_max": (lambda v: v.scatter_max(rows([3, 3], [0, 1])), [3, 4, 8]),
    "batch_scatter_update": (lambda v: v.batch_scatter_update(rows([0, 1], [2, 0])), [1, 4, 0]),
    "scatter_nd_update": (lambda v: v.scatter_nd_update([[2]], [1.0]), [2, 4, 1]),
    "scatter_nd_add": (lambda v: v.scatter_nd_add([[2], [2]], [1.0, 1.0]), [2, 4, 10]),
    "scatter_nd_sub": (lambda v: v.scatter_nd_sub([[0]], [1.0]), [1, 4, 8]),
}


@pytest.mark.parametrize("name", UPDATES)
def test_an_update_changes_the_variable_and_no_earlier_read(mode, name):
    update, expected = UPDATES[name]
    v = tf.Variable([2.0, 4.0, 8.0])
    outside = v.value()
    before, after = mode(lambda: (v.read_value(), update(v)))()
    assert [x.numpy().tolist() for x in (v, after)] == [expected] * 2
    assert [x.numpy().tolist() for x in (outside, before)] == [[2, 4, 8]] * 2


@pytest.mark.parametrize(
    "update",
    [
        lambda v: v.assign([1.0]),
        lambda v: v.assign(tf.constant([1, 2])),
        lambda v: v.assign_add(1.0),
        lambda v: v.scatter_add(rows([1, 1], [0, 2])),
        lambda v: v.scatter_nd_update([[0], [-1]], [1.0, 1.0]),
        lambda v: v[5].assign(1.0),
    ],
)
def test_a_bad_update_changes_nothing(mode, update):
    v = tf.Variable([2.0, 4.0])
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError)):
        mode(update)(v)
    assert v.numpy().tolist() == [2, 4]


def test_an_open_shape_lets_a_variable_grow(mode):
    v = tf.Variable([], shape=[None])
    append = mode(lambda x: v.assign(tf.concat([v, [x]], 0)))
    for x in (1.0, 2.0):
        append(tf.constant(x))
    assert v.numpy().tolist() == [1, 2] and v.shape == [None]


def test_making_variables():
    array = np.zeros(2)
    v = tf.Variable(array)
    array[0] = v.numpy()[1] = 1
    assert v.numpy().tolist() == [0, 0] and v.dtype is tf.float64 and v.trainable
    assert tf.Variable(lambda: 3, dtype=tf.float32).dtype is tf.float32
    assert not tf.Variable(0, synchronization=tf.VariableSynchronization.ON_READ).trainable
    with tf.name_scope("outer"), tf.name_scope("inner"):
        assert (
            repr(tf.Variable(1, name="n")) == "<tf.Variable 'outer/inner/n:0' shape=() dtype=int32, numpy=1>"
        )
    for bad in ({}, {"initial_value": [1], "shape": [2]}, {"initial_value": 1, "constraint": 2}):
        with pytest.raises(ValueError):
            tf.Variable(**bad)


def test_variables_as_python_objects():
    v = tf.Variable(2)
    assert ("abc"[v], float(v), int(2**v), int(-v), bool(v == 2)) == ("c", 2.0, 4, -2, True)
    assert tf.is_tensor(v) and not isinstance(v, tf.Tensor) and v.ref().deref() is v
    with pytest.raises(TypeError, match="unhashable"):
        hash(v)
    with pytest.raises(RuntimeError, match="assign_add"):
        v += 1
    shallow, deep, pickled = copy.copy(v), copy.deepcopy(v), pickle.loads(pickle.dumps(v))
    v.assign(3)
    assert [int(x) for x in (shallow, deep, pickled)] == [3, 2, 2]
    with pytest.raises(NotImplementedError, match="eager"):
        tf.function(v.numpy)()


def test_counting_up_to_a_limit(mode):
    v = tf.Variable(0)
    count = mode(lambda: v.count_up_to(2))
    assert [int(count()), int(count())] == [0, 1]
    with pytest.raises(tf.errors.OutOfRangeError):
        count()


def named(name, **options):
    return tf.Variable(0.0, name=name, **options)


def test_a_module_finds_each_variable_once_in_a_fixed_order():
    root, child, grandchild = tf.Module(), tf.Module(), tf.Module()
    root.z, root.child, child.next = named("z"), child, [grandchild, root]
    root.a = {"y": named("y", trainable=False), "x": (named("x"), root.z)}
    child.w, grandchild.w = named("child"), collections.OrderedDict(b=named("b"), a=named("a"))
    assert [v.name[:-2] for v in root.variables] == ["x", "z", "y", "child", "a", "b"]
    assert [v.name[:-2] for v in root.trainable_variables] == ["x", "z", "child", "a", "b"]
    assert [v.name for v in root.non_trainable_variables] == ["y:0"]
    assert root.submodules == (child, grandchild)


def test_a_module_sees_what_is_added_to_its_containers_later():
    module = tf.Module()
    module.layers, module.slots = [], {}
    module.layers.append(named("layer"))
    for key in (module.layers[0].ref(), "other"):
        module.slots[key] = named("slot")
    assert [v.name for v in module.variables] == ["layer:0", "slot:0", "slot:0"]


def test_module_names_and_scopes():
    class MyHTTPBlock(tf.Module):
        @tf.Module.with_name_scope
        def build(self):
            return named("w")

    assert MyHTTPBlock().build().name == "my_http_block/w:0"
    outer = tf.Module(name="outer")
    with outer.name_scope:
        inner = MyHTTPBlock("inner")
    assert (inner.name, inner.build().name) == ("inner", "outer/inner/w:0")
    with pytest.raises(ValueError, match="not a valid module name"):
        tf.Module("two words")


def chosen(v, n):
    x = v if n else tf.constant(2.0)
    before = x + 0
    v.assign(5.0)
    return before, x + 0


def chosen_twice_and_returned(v, n):
    x = v if n else tf.constant(2.0)
    y = x if n < 2 else x * 3
    tf.function(lambda: v.assign_add(4.0))()
    return [y]


def left_by_a_loop(v, n):
    x = v
    for _ in tf.range(n):
        x = x * 2
    v.assign(7.0)
    return [x + 0]


def chosen_in_a_branch(v, n):
    total = tf.constant(0.0)
    if n < 2:
        x = v if n else total
        for _ in tf.range(2):
            v.assign_add(1.0)
            total += x
    return [total]


@pytest.mark.parametrize("function", [chosen, chosen_twice_and_returned, left_by_a_loop, chosen_in_a_branch])
def test_a_variable_that_met_a_tensor_shows_later_assignments(function):
    def outcomes(run):
        return [[float(y) for y in run(tf.Variable(1.0), tf.constant(n))] for n in range(3)]

    assert outcomes(tf.function(function)) == outcomes(function)


class Doubled(tf.Variable):
    dtype, shape, name, trainable = tf.float32, tf.TensorShape([2]), "doubled", True

    def __init__(self):
        self.half = tf.Variable([1.0, 2.0])

    def read_value(self):
        return 2 * self.half

    def assign(self, value):
        self.half.assign(value / 2)


def test_a_subclass_without_storage_is_read_when_it_is_used(mode):
    @mode
    def step(v, flag):
        chosen = v if flag else tf.zeros(2)
        before = v[0] + v.value()
        v.assign(v + 2)
        return before, chosen + 0

    v = Doubled()
    assert np.array(step(v, tf.constant(True))).tolist() == [[4, 6], [4, 6]]
    assert np.array(step(v, tf.constant(False))).tolist() == [[8, 10], [0, 0]]
    assert np.array(step(Doubled(), tf.constant(True))).tolist() == [[4, 6], [4, 6]]
    assert v.numpy().tolist() == copy.deepcopy(v).numpy().tolist() == [6, 8]


def test_a_subclass_without_storage_is_saved_and_differentiated_by_what_it_reads(tmp_path):
    v = Doubled()
    path = tf.train.Checkpoint(v=v).save(tmp_path / "checkpoint")
    v.assign(tf.zeros(2))
    tf.train.Checkpoint(v=v).restore(path).assert_consumed()
    with tf.GradientTape(persistent=True) as tape:
        y = v * v
    assert tape.gradient(y, v.half).numpy().tolist() == [8, 16]
    with pytest.raises(TypeError, match="no storage"):
        tape.gradient(y, v)
