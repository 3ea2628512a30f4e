"""Saving objects, and restoring them now or as they are built."""

import collections
import gc
import logging
import weakref

import numpy as np
import pytest

import tailrace as tf
from tailrace._src.core.hooks import before_variable_use

Pair = collections.namedtuple("Pair", "left right")
DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64 complex128"


@pytest.fixture
def prefix(tmp_path):
    yield str(tmp_path / "ckpt")
    gc.collect()


class Dense(tf.Module):
    def __init__(self, fill=0.0):
        self.fill, self.w = fill, None

    def __call__(self, x):
        if self.w is None:
            self.w = tf.Variable(tf.fill([2], self.fill))
        return x * self.w


def model(k):
    m = tf.Module()
    m.w = tf.Variable([k, 2.0 * k])
    m.items = [1, tf.Variable(3.0 * k), {"a.b/c": tf.Variable(4.0 * k)}, (Pair(tf.Variable(5.0 * k), 0),)]
    m.again, m.itself = m.w, m
    return m


def test_keys_follow_the_shortest_path_and_are_escaped(prefix):
    path = tf.train.Checkpoint(m=model(1.0)).save(prefix)
    keys = [key.removesuffix("/.ATTRIBUTES/VARIABLE_VALUE") for key, _ in tf.train.list_variables(path)]
    assert keys[1:] == ["m/items/1", "m/items/2/a..b.Sc", "m/items/3/0/left", "m/w", "save_counter"]
    assert tf.train.load_variable(path, "m/w/.ATTRIBUTES/VARIABLE_VALUE").tolist() == [1, 2]


@pytest.mark.parametrize("make", [lambda m: tf.train.Checkpoint(m=m), tf.train.Checkpoint])
def test_round_trip(prefix, make):
    path = make(model(1.0)).save(prefix)
    checkpoint = make(fresh := model(0.0))
    checkpoint.restore(path).assert_consumed().assert_nontrivial_match()
    assert [v.numpy().tolist() for v in fresh.variables] == [[1, 2], 3, 4, 5]
    assert checkpoint.save(prefix) == prefix + "-2"


def test_every_dtype_and_odd_shapes(prefix):
    values = [tf.cast(tf.reshape(tf.range(6), [2, 3]), name) for name in DTYPES.split()]
    values += [
        tf.transpose(values[3]),
        tf.zeros([0, 3]),
        tf.constant([[b"", b"\0\xff" * 99]]),
        tf.constant(""),
    ]
    tf.train.Checkpoint(v=[tf.Variable(x) for x in values]).write(prefix)
    fresh = [tf.Variable(tf.zeros([], x.dtype), shape=tf.TensorShape(None)) for x in values]
    tf.train.Checkpoint(v=fresh).read(prefix).assert_consumed()
    for variable, x in zip(fresh, values, strict=True):
        assert (variable.dtype, np.array(variable).tolist()) == (x.dtype, np.array(x).tolist())


def test_a_generator_goes_on_where_it_was(prefix):
    generator = tf.random.Generator.from_seed(3)
    generator.normal([2])
    tf.train.Checkpoint(g=generator).write(prefix)
    tf.train.Checkpoint(g=(other := tf.random.Generator.from_seed(0))).read(prefix)
    np.testing.assert_array_equal(other.normal([3]), generator.normal([3]))


def test_a_compiled_function_sees_the_restored_value(prefix):
    v = tf.Variable([1.0, 2.0])
    step, checkpoint = tf.function(lambda: v.assign_add([1.0, 1.0]) + 0), tf.train.Checkpoint(v=v)
    checkpoint.write(prefix)
    for _ in range(3):
        checkpoint.read(prefix)
        assert [step().numpy().tolist(), step().numpy().tolist()] == [[2, 3], [3, 4]]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_layers_that_are_built_later(prefix, wrap):
    saved = tf.Module()
    saved.layers = [Dense(2.0), Dense(3.0)]
    [layer(1.0) for layer in saved.layers]
    tf.train.Checkpoint(m=saved).write(prefix)
    fresh = tf.Module()
    fresh.layers = []
    status = tf.train.Checkpoint(m=fresh).read(prefix).assert_existing_objects_matched()
    with pytest.raises(AssertionError, match="m/layers/0/w"):
        status.assert_consumed()
    fresh.layers += [Dense(), Dense()]
    assert wrap(lambda x: fresh.layers[1](fresh.layers[0](x)))(tf.ones([2])).numpy().tolist() == [6, 6]
    status.assert_consumed()
    assert not before_variable_use


def test_a_variable_is_restored_once_when_it_is_attached(prefix):
    tf.train.Checkpoint(v=tf.Variable(7.0), d={"k": tf.Variable(8.0)}).write(prefix)
    checkpoint, v = tf.train.Checkpoint(d={}), tf.Variable(0.0)
    checkpoint.read(prefix)
    assert v.numpy() == 0
    checkpoint.v = v
    v.assign_add(1.0)
    checkpoint.d["k"] = tf.Variable(0.0)
    assert (checkpoint.d["k"].numpy(), v.numpy()) == (8, 8)


def test_the_later_of_two_restores_wins(prefix):
    for k in (1.0, 2.0):
        tf.train.Checkpoint(v=tf.Variable(k)).write(f"{prefix}{k}")
    checkpoint = tf.train.Checkpoint()
    checkpoint.read(f"{prefix}2.0").expect_partial()
    checkpoint.read(f"{prefix}1.0")
    # Waiting values outlive the files.
    tf.train.Checkpoint(v=tf.Variable(5.0)).write(f"{prefix}1.0")
    checkpoint.v = tf.Variable(0.0)
    assert checkpoint.v.numpy() == 1


def test_a_waiting_restore_keeps_nothing_alive_and_reports_what_was_not_taken(prefix, caplog):
    tf.train.Checkpoint(m=model(1.0)).write(prefix)
    for partial in (True, False):
        fresh = tf.Module()
        fresh.items = [fresh]
        with caplog.at_level(logging.WARNING, "tensorflow"):
            status = tf.train.Checkpoint(m=fresh).read(prefix)
            status = partial and status.expect_partial()
            watch, fresh, status = weakref.ref(fresh), None, None
            gc.collect()
        assert watch() is None
        assert ("m/items/1" in caplog.text) != partial


def test_status_names_what_is_missing(prefix):
    tf.train.Checkpoint(a=tf.Variable(1)).save(prefix)
    status = tf.train.Checkpoint(b=[tf.Variable(1)]).restore(prefix + "-1").expect_partial()
    with pytest.raises(AssertionError, match="b/0"):
        status.assert_existing_objects_matched()
    with pytest.raises(AssertionError, match="Nothing except the root"):
        status.assert_nontrivial_match()
    with pytest.raises(AssertionError, match="save_path=None"):
        tf.train.Checkpoint().restore(None).expect_partial().assert_consumed()


@pytest.mark.parametrize(
    ("value", "error", "words"),
    [([0.0, 0.0], ValueError, r"shape \(2,\)"), (0, tf.errors.InvalidArgumentError, "int32")],
)
def test_a_restore_that_fails_changes_nothing(prefix, value, error, words):
    tf.train.Checkpoint(a=tf.Variable(1.0), b=tf.Variable(2.0)).write(prefix)
    checkpoint = tf.train.Checkpoint(a=tf.Variable(0.0), b=tf.Variable(value))
    with pytest.raises(error, match=words):
        checkpoint.read(prefix)
    assert checkpoint.a.numpy() == 0


def test_any_class_can_join(prefix):
    class Weight:
        def __init__(self, x):
            self.inner = tf.Variable(x)

        def _trackable_variable(self):
            return self.inner

    class Layer:
        weights = ()

        def _trackable_children(self, save_type):
            return {f"weight-{i}": w for i, w in enumerate(self.weights)}

    saved, fresh = Layer(), Layer()
    saved.weights = [Weight(4.0)]
    tf.train.Checkpoint(saved).write(prefix)
    status = tf.train.Checkpoint(fresh).read(prefix)
    fresh.weights = [Weight(0.0)]
    status.assert_consumed()
    assert fresh.weights[0].inner.numpy() == 4


def test_a_graph_writes_the_values_of_its_moment(prefix):
    v = tf.Variable(0)
    checkpoint = tf.train.Checkpoint(v=v)

    @tf.function
    def train():
        for i in tf.range(3):
            v.assign_add(10)
            checkpoint.write(tf.strings.join([prefix, tf.strings.as_string(i)]))

    train()
    assert [tf.train.load_variable(f"{prefix}{i}", "v/.ATTRIBUTES/VARIABLE_VALUE") for i in range(3)] == [
        10,
        20,
        30,
    ]


def test_refusals(prefix):
    with pytest.raises(ValueError, match="expecting step to be a trackable"):
        tf.train.Checkpoint(step=3)
    with pytest.raises(ValueError, match="keys must be strings"):
        tf.train.Checkpoint(d={1: tf.Variable(1)}).write(prefix)
    with pytest.raises(ValueError, match=r"root\.w exists"):
        tf.train.Checkpoint(model(1.0), w=tf.Variable(1))
    with pytest.raises(tf.errors.NotFoundError, match=r"ckpt\.index"):
        tf.train.Checkpoint().restore(prefix)
    for method in ("save", "read", "restore"):
        with pytest.raises(NotImplementedError, match="test_restore"):
            tf.function(getattr(tf.train.Checkpoint(), method))(prefix)


def test_a_saved_models_folder_is_a_checkpoint(tmp_path):
    tf.saved_model.save(model(2.0), str(tmp_path))
    tf.train.Checkpoint(fresh := model(0.0)).restore(tmp_path)
    assert [v.numpy().tolist() for v in fresh.variables] == [[2, 4], 6, 8, 10]
