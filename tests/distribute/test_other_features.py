"""Saved models, concrete functions, random numbers, summaries and printing, under a strategy."""

import numpy as np
import pytest
from support import distributed_programs as programs
from support.distributed_programs import local, number

import tailrace as tf


class Counter(tf.Module):
    def __init__(self):
        self.w = tf.Variable([1.0, 2.0])
        self.seen = tf.Variable(
            0.0, synchronization=tf.VariableSynchronization.ON_READ, aggregation=tf.VariableAggregation.SUM
        )

    @tf.function(input_signature=[tf.TensorSpec([])])
    def scaled(self, x):
        return self.w * x

    @tf.function(input_signature=[])
    def bump(self):
        for _ in tf.range(2):
            self.w.assign_add([0.5, 0.5])
        return self.seen + 0


@pytest.fixture
def saved(strategy, tmp_path):
    with strategy.scope():
        counter = Counter()
    strategy.run(lambda: counter.seen.assign_add(2.0))
    tf.saved_model.save(counter, tmp_path, {"scaled": counter.scaled, "bump": counter.bump})
    return tmp_path


def test_a_saved_model_has_one_copy_of_each_variable(saved):
    loaded = tf.saved_model.load(saved)
    assert loaded.bump() == loaded.seen == 6 and loaded.w.numpy().tolist() == [2, 3]


def test_a_saved_step_of_all_replicas_starts_from_the_one_copy(strategy, tmp_path):
    with strategy.scope():
        counter = Counter()

    def step():
        counter.w.assign_add(tf.distribute.get_replica_context().all_reduce("SUM", counter.w))
        counter.seen.assign_add(1.0)

    counter.step = tf.function(lambda: strategy.run(step), [])
    counter.step()
    tf.saved_model.save(counter, tmp_path)
    for model in (counter, tf.saved_model.load(tmp_path)):
        model.bump()
        model.step()
        assert model.bump() == model.seen == 6 and model.w.numpy().tolist() == [21, 37]
    with pytest.raises(ValueError, match="each replica's copy"):
        strategy.run(lambda whole: whole(), (counter.step.get_concrete_function(),))


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_a_loaded_model_keeps_its_copies_alike(strategy, saved, wrap):
    with strategy.scope():
        loaded = tf.saved_model.load(saved)
    for bump in (loaded.bump, loaded.signatures["bump"]):
        wrap(lambda f=bump: f())()
        wrap(lambda f=bump: strategy.run(lambda: f()))()
    assert local(strategy, loaded.w) == [[5, 6]] * 3

    def gradient():
        with tf.GradientTape() as tape:
            y = loaded.signatures["scaled"](tf.cast(number(), tf.float32))["output_0"]
        return tape.gradient(y, loaded.w)

    assert local(strategy, wrap(lambda: strategy.run(gradient))()) == [[0, 0], [1, 1], [2, 2]]


def test_a_replica_gets_its_own_concrete_function(strategy):
    with strategy.scope():
        v = tf.Variable(0)
    step = tf.function(lambda: v.assign_add(number() + 1, read_value=False))
    strategy.run(lambda: step.get_concrete_function()())
    assert local(strategy, v) == [1, 2, 3]


def test_a_generator_gives_each_replica_other_numbers(strategy):
    eager, compiled = (programs.draws(strategy, wrap) for wrap in (lambda f: f, tf.function))
    np.testing.assert_allclose(eager, compiled, atol=1e-6)
    assert len(set(eager)) == len(eager) == 7


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_the_first_replica_writes_summaries(strategy, wrap, tmp_path):
    writer = tf.summary.create_file_writer(tmp_path)

    def step():
        with writer.as_default():
            return tf.summary.scalar("x", 1.0, step=0), tf.summary.should_record_summaries()

    for written in wrap(lambda: strategy.run(step))():
        assert local(strategy, written) == [True, False, False]


def test_print_shows_the_values_of_replicas(strategy, capsys):
    tf.function(lambda x: tf.print(strategy.run(lambda: x * number())))(tf.constant([1, 2]))
    assert capsys.readouterr().err == "PerReplica:{\n  0: [0 0],\n  1: [1 2],\n  2: [2 4]\n}\n"


def test_predict_takes_a_distributed_dataset(strategy):
    with strategy.scope():
        model = programs.keras_model(0)
    x = programs.data()[0]
    batches = strategy.experimental_distribute_dataset(tf.data.Dataset.from_tensor_slices(x).batch(4))
    np.testing.assert_allclose(model.predict(batches, verbose=0), model(x), atol=1e-6)
