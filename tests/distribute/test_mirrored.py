"""Strategies in one process. tests/interop/test_ranks.py runs the same programs on MPI."""

import copy
import threading

import distributed_programs as programs
import numpy as np
import pytest
from distributed_programs import local, number

import tailrace as tf

ON_READ, AGGREGATION = tf.VariableSynchronization.ON_READ, tf.VariableAggregation


@pytest.mark.parametrize("mode", programs.MODES)
def test_replicas_train_as_one_does(strategy, mode):
    expected = programs.custom_loop(tf.distribute.get_strategy(), "eager")
    np.testing.assert_allclose(programs.custom_loop(strategy, mode), expected, atol=1e-5)


@pytest.mark.parametrize("program", [programs.shared_statistic, programs.keras_loop, programs.fit])
def test_programs_do_not_depend_on_the_replicas(strategy, program):
    np.testing.assert_allclose(program(strategy), program(tf.distribute.get_strategy()), atol=1e-5)


def test_strategies_with_one_replica():
    expected = programs.custom_loop(tf.distribute.get_strategy(), "eager")
    kinds = tf.distribute
    for one in (
        kinds.OneDeviceStrategy("/cpu:0"),
        kinds.MirroredStrategy(),
        kinds.MultiWorkerMirroredStrategy(),
    ):
        assert one.num_replicas_in_sync == 1
        assert programs.custom_loop(one, "eager") == expected


def test_contexts(strategy):
    assert not tf.distribute.has_strategy() and number() == 0
    with strategy.scope():
        assert tf.distribute.get_strategy() is strategy and tf.distribute.get_replica_context() is None
        with pytest.raises(RuntimeError, match="Mixing different"), tf.distribute.MirroredStrategy().scope():
            pass
    inner = tf.function(number)
    assert [inner(), inner()] == [0, 0]
    assert local(strategy, strategy.run(lambda: inner())) == [0, 1, 2]


def test_a_method_is_traced_once(strategy):
    class Counter:
        traces = 0

        @tf.function
        def step(self, x):
            Counter.traces += 1
            return x * number()

    counter = Counter()
    for x in (1, 2):
        assert local(strategy, strategy.run(counter.step, (tf.constant(x),))) == [0, x, 2 * x]
    assert Counter.traces == 3


def test_reduce_and_gather_take_uneven_parts(strategy):
    (batch,) = strategy.experimental_distribute_dataset(tf.data.Dataset.range(4).batch(4))
    assert local(strategy, batch) == [[0, 1], [2, 3], []]
    assert strategy.reduce("SUM", batch, axis=0) == 6 and strategy.reduce("mean", batch, axis=0) == 1.5
    assert strategy.gather({"a": batch}, 0)["a"].numpy().tolist() == [0, 1, 2, 3]
    assert strategy.reduce("SUM", 2.0, axis=None) == 6
    with pytest.raises(ValueError, match="Call `batch`"):
        strategy.experimental_distribute_dataset(tf.data.Dataset.range(4))


def test_replicas_that_run_out_get_empty_batches(strategy):
    batches = strategy.distribute_datasets_from_function(
        lambda where: tf.data.Dataset.range(8).batch(where.get_per_replica_batch_size(6), True)
    )
    assert [local(strategy, batch) for batch in batches] == [[[0, 1], [2, 3], [4, 5]], [[6, 7], [], []]]

    @tf.function
    def total(batches):
        result = tf.constant(0, tf.int64)
        for batch in batches:
            result += strategy.reduce("SUM", batch, axis=0)
        return result

    assert total(batches) == 28
    iterator = iter(batches)
    assert [bool(iterator.get_next_as_optional().has_value()) for _ in range(3)] == [True, True, False]
    with pytest.raises(tf.errors.OutOfRangeError):
        iterator.get_next()


@pytest.mark.parametrize(("aggregation", "expected"), [("SUM", 6), ("MEAN", 2), ("ONLY_FIRST_REPLICA", 1)])
@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_aggregation(strategy, aggregation, expected, wrap, tmp_path):
    with strategy.scope():
        written = tf.Variable(0.0, aggregation=AGGREGATION[aggregation])
        counted = tf.Variable(0.0, aggregation=AGGREGATION[aggregation], synchronization=ON_READ)

    def step(counted):
        for variable in (written, counted):
            variable.assign_add(tf.cast(number() + 1, tf.float32))

    wrap(lambda: strategy.run(step, (counted,)))()
    assert local(strategy, written) == [expected] * 3 and local(strategy, counted) == [1, 2, 3]
    assert counted.numpy() == counted + 0 == copy.deepcopy(counted) == expected
    checkpoint = tf.train.Checkpoint(written=written, counted=counted)
    path = checkpoint.save(tmp_path / "saved")
    assert written.assign(9) == counted.assign(9) == 9
    checkpoint.restore(path)
    assert local(strategy, written) == [expected] * 3 and counted == expected


def test_a_write_outside_run_reaches_every_copy(strategy):
    with strategy.scope():
        v = tf.Variable([0, 0, 0])
    v[0].assign(1)
    tf.function(lambda: v.scatter_nd_add([[2]], [5]))()
    assert local(strategy, v) == [[1, 0, 5]] * 3


@pytest.mark.parametrize("odd_one", [0, 1, 2])
def test_a_replica_that_fails_or_strays_ends_the_run(strategy, odd_one):
    def step(leave):
        if number() == odd_one:
            return leave()
        return tf.distribute.get_replica_context().all_reduce("SUM", 1.0)

    threads = threading.active_count()
    with pytest.raises(ZeroDivisionError):
        strategy.run(step, (lambda: 1 / 0,))
    with pytest.raises(RuntimeError, match="same calls"):
        strategy.run(step, (lambda: 0.0,))
    assert threading.active_count() <= threads and not tf.distribute.has_strategy()


def test_refusals(strategy, monkeypatch):
    with pytest.raises(RuntimeError, match="cross-replica"):
        strategy.run(lambda: strategy.reduce("SUM", 1.0, axis=None))
    with pytest.raises(NotImplementedError, match="tape"), tf.GradientTape():
        strategy.run(number)
    outer = tf.function(lambda: tf.function(lambda: strategy.reduce("SUM", strategy.run(number), None))())
    assert int(outer()) == 3
    with pytest.raises(NotImplementedError, match="tape"), tf.GradientTape():
        outer()
    for name in ("CPU:3", "GPU:0", "XLA_CPU:0"):
        with pytest.raises(tf.errors.InvalidArgumentError, match="logical CPU"):
            tf.distribute.OneDeviceStrategy(name)
    monkeypatch.setenv("TF_CONFIG", '{"cluster": {"worker": ["a", "b"]}}')
    with pytest.raises(NotImplementedError, match="TF_CONFIG"):
        tf.distribute.MultiWorkerMirroredStrategy()


def test_keras_refuses_what_was_made_outside_the_scope(strategy):
    model = programs.keras_model(0)
    with strategy.scope():
        optimizer = tf.keras.optimizers.SGD()
        with pytest.raises(ValueError, match="outside"):
            model.compile(optimizer, "mse")
    pairs = [(tf.ones_like(w), w) for w in model.weights]
    with pytest.raises(ValueError, match="not made in this strategy's scope"):
        strategy.run(lambda: optimizer.apply_gradients(pairs))
    with pytest.raises(RuntimeError, match=r"inside `strategy\.run`"):
        optimizer.apply_gradients(pairs)


def test_an_empty_part_leaves_moving_averages_finite(strategy):
    keras = tf.keras
    with strategy.scope():
        model = keras.Sequential([keras.layers.BatchNormalization(), keras.layers.Dense(2)])
        model.build((None, 3))
    model.compile("sgd", "mse")
    history = model.fit(*programs.data(4), epochs=2, verbose=0).history
    copies = [x for w in model.weights for x in strategy.experimental_local_results(w.value)]
    assert np.isfinite(history["loss"]).all() and all(np.isfinite(x).all() for x in copies)


def test_overflow_on_one_replica_skips_the_step_on_all(strategy):
    with strategy.scope():
        v = tf.keras.Variable([0.0])
        optimizer = tf.keras.optimizers.LossScaleOptimizer(tf.keras.optimizers.SGD(1.0), initial_scale=2.0)
    step = tf.function(lambda g: optimizer.apply([g[number()]], [v]))
    strategy.run(step, (tf.constant([[1.0], [np.inf], [1.0]]),))
    assert local(strategy, v.value) == [[0.0]] * 3
    strategy.run(step, (tf.ones([3, 1]),))
    assert local(strategy, v.value) == [[-3.0]] * 3


def test_loss_helpers(strategy):
    average = tf.nn.compute_average_loss
    assert average([1.0, 3.0]) == 2 and average([[1.0], [3.0]], [2, 1], 10) == 0.5
    assert average(tf.zeros([0])) == 0
    assert local(strategy, strategy.run(average, ([3.0, 9.0],))) == [2, 2, 2]
    assert local(strategy, strategy.run(tf.nn.scale_regularization_loss, ([3.0, 9.0],))) == [4, 4, 4]
    with pytest.raises(RuntimeError, match="cross replica"), strategy.scope():
        average([1.0])
    with pytest.raises(TypeError, match="must be an int"):
        average([1.0], global_batch_size=2.0)
