"""Strategies in one process. tests/interop/test_ranks.py runs the same programs on MPI."""

import copy
import threading

import numpy as np
import pytest
from support import distributed_programs as programs
from support.distributed_programs import local, number

import tailrace as tf

ON_READ, AGGREGATION = tf.VariableSynchronization.ON_READ, tf.VariableAggregation


@pytest.mark.parametrize("mode", programs.MODES)
def test_replicas_train_as_one_does(strategy, mode):
    expected = programs.custom_loop(tf.distribute.get_strategy(), "eager")
    np.testing.assert_allclose(programs.custom_loop(strategy, mode), expected, atol=1e-5)


@pytest.mark.parametrize(
    "program",
    [programs.shared_statistic, programs.contrastive, programs.keras_loop, programs.fit, *programs.FITS],
)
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


def test_the_default_is_every_logical_cpu(strategy):
    for devices in (None, []):
        assert tf.distribute.MirroredStrategy(devices).num_replicas_in_sync == 3
    names = tf.distribute.MirroredStrategy(["CPU:2", "/cpu:0"]).extended.worker_devices
    assert names == tuple(f"/job:localhost/replica:0/task:0/device:CPU:{i}" for i in (2, 0))
    assert strategy.cluster_resolver is None
    with pytest.raises(ValueError, match="twice"):
        tf.distribute.MirroredStrategy(["CPU:0", "/device:CPU:0"])


def test_one_device_is_placed_as_tf_device_does():
    missing = tf.distribute.OneDeviceStrategy("/gpu:7")
    assert missing.run(tf.function(lambda: tf.ones([]) + 1)) == 2
    tf.config.set_soft_device_placement(False)
    try:
        with pytest.raises(tf.errors.InvalidArgumentError, match="no device"):
            tf.distribute.OneDeviceStrategy("/gpu:7")
    finally:
        tf.config.set_soft_device_placement(True)


def test_values_from_a_function(strategy):
    def make():
        return strategy.experimental_distribute_values_from_function(
            lambda where: {"x": tf.constant([where.replica_id_in_sync_group, where.num_replicas_in_sync])}
        )

    for values in (make(), tf.function(make)()):
        assert local(strategy, strategy.run(lambda v: v["x"] * 2, (values,))) == [[0, 6], [2, 6], [4, 6]]


def test_options_are_checked(strategy):
    kinds = tf.distribute
    for ops in (kinds.ReductionToOneDevice(), kinds.HierarchicalCopyAllReduce(2), kinds.NcclAllReduce()):
        both = kinds.MirroredStrategy(["CPU:0", "CPU:1"], cross_device_ops=ops)
        assert both.reduce("SUM", both.run(number, options=kinds.RunOptions()), None) == 1
    options = kinds.experimental.CommunicationOptions(implementation="ring")
    assert options.implementation is kinds.experimental.CommunicationImplementation.RING
    with pytest.raises(ValueError, match="bytes_per_pack"):
        kinds.experimental.CommunicationOptions(-1)
    with pytest.raises(NotImplementedError, match="timeout"):
        kinds.experimental.CommunicationOptions(timeout_seconds=5)
    with pytest.raises(NotImplementedError, match="accumulation_fn"):
        kinds.ReductionToOneDevice(accumulation_fn=max)
    each = kinds.InputOptions(experimental_replication_mode=kinds.InputReplicationMode.PER_REPLICA)
    with pytest.raises(NotImplementedError, match="PER_REPLICA"):
        strategy.distribute_datasets_from_function(lambda _: tf.data.Dataset.range(3), each)


def test_merge_call_needs_one_replica_in_the_process(strategy):
    def merged(strategy, x, factor):
        assert tf.distribute.in_cross_replica_context()
        return strategy.reduce("SUM", x, 0) * factor

    def step():
        return (
            tf.distribute.get_replica_context().merge_call(merged, (tf.range(3),), {"factor": 2}) + number()
        )

    assert tf.distribute.OneDeviceStrategy("CPU:0").run(step) == 6
    with pytest.raises(NotImplementedError, match="`all_reduce` or `all_gather`"):
        strategy.run(step)


def test_shapes_must_agree_and_not_only_sizes(strategy):
    def step():
        shape = [2, 3] if number() else [3, 2]
        return tf.distribute.get_replica_context().all_reduce("SUM", [tf.ones(shape), 1.0])

    with pytest.raises(tf.errors.InvalidArgumentError, match="shapes differ"):
        strategy.run(step)


def test_gather_takes_each_copy_of_a_variable(strategy):
    with strategy.scope():
        counts = tf.Variable([0], synchronization=ON_READ, aggregation=AGGREGATION.SUM)
    strategy.run(lambda: counts.assign_add([number()]))
    assert strategy.gather(counts, 0).numpy().tolist() == [0, 1, 2]


def test_elements_of_unknown_rank_are_split(strategy):
    def doubled(i):
        return tf.py_function(lambda x: 2 * x, [i], tf.int64)

    batches = strategy.experimental_distribute_dataset(tf.data.Dataset.range(5).map(doubled).batch(4))
    assert [local(strategy, batch) for batch in batches] == [[[0, 2], [4, 6], []], [[8], [], []]]

    @tf.function
    def total(batches):
        result = tf.constant(0, tf.int64)
        for batch in batches:
            sums = strategy.run(lambda x: tf.reduce_sum(x) * tf.cast(number() + 1, tf.int64), (batch,))
            result += strategy.reduce("SUM", sums, None)
        return result

    assert total(batches) == 2 + 2 * 10 + 8


def test_cardinality_counts_steps(strategy):
    seven = tf.data.Dataset.range(7).batch(1)
    assert strategy.experimental_distribute_dataset(seven).cardinality == 7
    for dataset, steps in [(seven, 3), (seven.repeat(), -1), (seven.filter(lambda x: x[0] > 0), -2)]:
        assert strategy.distribute_datasets_from_function(lambda _, d=dataset: d).cardinality == steps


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
    for name in ("CPU:3", "TPU:0", "XLA_CPU:0"):
        with pytest.raises(tf.errors.InvalidArgumentError, match="logical CPU"):
            tf.distribute.MirroredStrategy([name])
    with pytest.raises(tf.errors.InvalidArgumentError, match="logical CPU"):
        tf.distribute.OneDeviceStrategy("CPU:3")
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


def test_fit_refuses_parts_that_are_not_the_models(strategy):
    x, y = programs.data(6)
    parts = strategy.distribute_datasets_from_function(lambda _: tf.data.Dataset.from_tensors((x, y)))
    outside = programs.keras_model(0)
    outside.compile("sgd", "mse")
    with pytest.raises(ValueError, match="scope of the strategy that distributes"):
        outside.fit(parts)
    with strategy.scope():
        model = programs.keras_model(0)
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match="part of its elements"):
        model.fit(parts, y)


def test_fit_keeps_moving_averages_alike_and_finite(strategy):
    keras = tf.keras
    with strategy.scope():
        model = keras.Sequential([keras.layers.BatchNormalization(), keras.layers.Dense(2)])
        model.build((None, 3))
    model.compile("sgd", "mse")
    x, y = programs.data(4)
    history = model.fit(x, y, epochs=2, verbose=0).history
    copies = [local(strategy, w.value) for w in model.weights]
    assert np.isfinite(history["loss"]).all() and all(np.isfinite(c).all() for c in copies)
    assert all(first == second == third for first, second, third in copies)
    np.testing.assert_allclose(model.layers[0].moving_mean, (1 - 0.99**2) * x.mean(0), atol=1e-6)


def test_fit_leaves_statistics_alone_that_do_not_move(strategy):
    keras, means = tf.keras, np.random.default_rng(0).normal(size=50).astype("float32")

    class Tuned(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense, self.fixed = keras.layers.Dense(50), keras.layers.BatchNormalization()

        def call(self, x):
            return self.fixed(self.dense(x), training=False)[:, :2]

    with strategy.scope():
        model = Tuned()
        model(tf.zeros([1, 3]))
    model.fixed.moving_mean.assign(means)
    model.compile("sgd", "mse")
    model.fit(*programs.data(7), verbose=0)
    assert local(strategy, model.fixed.moving_mean.value) == [means.tolist()] * 3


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
