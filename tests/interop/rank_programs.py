"""What the ranks of test_ranks.py run. The first argument names a function, whose result is saved."""

import json
import os
import signal
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
from support import distributed_programs as programs

import tailrace as tf

warnings.simplefilter("error", tf.FallbackWarning)
is_second = "1" in (os.environ.get("PMI_RANK"), os.environ.get("PMIX_RANK"))
if is_second and sys.argv[2:] in (["early"], ["quiet"]):
    sys.exit(3 if sys.argv[2] == "early" else 0)
strategy = tf.distribute.MultiWorkerMirroredStrategy()
# As a seed it gives each rank other initial values, which rank 0's must replace.
rank = strategy.cluster_resolver.task_id


def summed(x):
    return strategy.reduce("SUM", x, axis=None)


def loops():
    found = {mode: programs.custom_loop(strategy, mode, seed=rank) for mode in programs.MODES}
    return found | {f.__name__: f(strategy) for f in (programs.shared_statistic, programs.contrastive)}


def keras():
    saving = [
        tf.keras.callbacks.ModelCheckpoint("model.keras"),
        tf.keras.callbacks.BackupAndRestore("backup"),
    ]
    found = {"fit": programs.fit(strategy, rank, saving), "loop": programs.keras_loop(strategy, rank)}
    assert not os.path.exists("backup")
    kernel = tf.keras.models.load_model("model.keras").get_weights()[0]
    assert set(kernel.ravel().tolist()) <= set(found["fit"])
    # Importing Keras is slow, so each rank also works out half of the undistributed results.
    others = {program.__name__: program for program in programs.FITS}
    found |= {name: program(strategy) for name, program in others.items()}
    own = [*{"fit": programs.fit, "loop": programs.keras_loop, **others}.items()][rank::2]
    fit_without_sharding()
    return found | {"alone": {name: program(tf.distribute.get_strategy()) for name, program in own}}


def unsharded(dataset):
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return dataset.with_options(options)


def fit_without_sharding():
    with strategy.scope():
        model = tf.keras.Sequential([tf.keras.Input((1,)), tf.keras.layers.Identity()])
        model.compile(loss="mae")
    rows = np.array([[[1.0], [2.0], [3.0]], [[10.0]]][rank], "float32")
    loss = model.evaluate(unsharded(tf.data.Dataset.from_tensor_slices((rows, 0 * rows)).batch(2)), verbose=0)
    np.testing.assert_allclose(loss, 4, rtol=1e-6)


def collectives():
    names = "int8 uint16 int32 int64 uint64 float16 bfloat16 float32 float64 complex64 complex128".split()
    values = [tf.cast([[1, 2], [3, rank]], name) for name in names] + [
        tf.zeros([0, 2]),
        tf.constant(rank == 1),
    ]
    for run in (summed, tf.function(summed)):
        *totals, empty, either = run(values)
        assert [x.dtype.name for x in totals] == names and empty.shape == (0, 2) and either
        assert all(x.numpy().tolist() == [[2, 4], [6, 1]] for x in totals)

    # Gradients share a call, after one that compares the ranks, and none is made from Python.
    step = tf.function(lambda xs: tf.distribute.get_replica_context().all_reduce("MEAN", xs))
    outer = tf.function(lambda xs: strategy.run(step, (xs,)))
    parts = [tf.fill([n, 2], float(rank)) for n in range(1, 6)]
    nodes = outer.get_concrete_function(parts).graph.get_operations()
    assert sum("allreduce" in node.type.lower().replace("_", "") for node in nodes) == 2
    assert all((x.numpy() == 0.5).all() for x in outer(parts))
    called = []
    sys.setprofile(lambda frame, event, _: called.append(frame.f_code.co_filename))
    outer(parts)
    sys.setprofile(None)
    assert not [name for name in called if "distribute" in name or "collectives" in name]

    uneven = tf.ones([2, 1 + rank]) * rank
    assert strategy.gather(uneven, 1).numpy().tolist() == [[0, 1, 1]] * 2
    np.testing.assert_allclose(strategy.reduce("MEAN", uneven, axis=1), [2 / 3] * 2)
    assert np.signbit(strategy.gather(tf.constant([-0.0, 0.0]), 0)).tolist() == [True, False] * 2
    # One rank's graph knows its sizes, and the other's does not.
    signature = [tf.TensorSpec([None, None] if rank else [2, 3])]
    assert (tf.function(summed, signature)(tf.ones([2, 3])).numpy() == 2).all()
    for run in (summed, tf.function(summed, signature)):
        with np.testing.assert_raises_regex(tf.errors.InvalidArgumentError, "shapes differ"):
            run(tf.ones([2 + rank, 3 - rank]))
    with np.testing.assert_raises_regex(tf.errors.InvalidArgumentError, "shapes differ"):
        summed([tf.ones(2 + rank), tf.ones(3 - rank)])

    def merging(x):
        return tf.distribute.get_replica_context().merge_call(lambda _, x: summed(x), (x,))

    own = strategy.experimental_distribute_values_from_function(lambda c: c.replica_id_in_sync_group + 1)
    assert strategy.run(tf.function(merging), (own,)) == 3

    dataset = tf.data.Dataset.range(50).shuffle(50).batch(7)
    if rank == 0:
        next(iter(dataset))
    shuffled = strategy.experimental_distribute_dataset(dataset)
    for _ in range(2):
        assert sorted(np.concatenate([strategy.gather(batch, 0) for batch in shuffled])) == list(range(50))
    own = strategy.distribute_datasets_from_function(
        lambda where: tf.data.Dataset.range(2 + 3 * where.input_pipeline_id).batch(2)
    )
    assert [strategy.gather(batch, 0).numpy().tolist() for batch in own] == [[0, 1, 0, 1], [2, 3], [4]]
    assert tf.function(count_rows)(own) == 7 and own.cardinality == 3
    whole = strategy.experimental_distribute_dataset(
        unsharded(tf.data.Dataset.range(10 * rank, 15 * rank + 3).batch(4))
    )
    expected = [[0, 1, 10, 11], [2, 12, 13], [14, 15], [16, 17]]
    assert [strategy.gather(batch, 0).numpy().tolist() for batch in whole] == expected
    assert tf.function(count_rows)(whole) == 11

    with strategy.scope():
        mean = tf.Variable(0.0, aggregation=tf.VariableAggregation.MEAN)
        text = tf.Variable([f"of rank {rank}"])
    strategy.run(lambda: mean.assign_add(float(rank)))
    assert mean == 0.5 and text[0] == "of rank 0"
    path = tf.train.Checkpoint(mean=mean).save(f"of-{rank}/saved")
    assert os.path.exists("of-0/saved-1.index") and not os.path.exists("of-1"), path

    with strategy.scope():
        counted = tf.Variable(
            1, synchronization=tf.VariableSynchronization.ON_READ, aggregation=tf.VariableAggregation.SUM
        )
    for folder in ("model", f"model-{rank}"):
        tf.saved_model.save(tf.train.Checkpoint(counted=counted), folder)
        summed(0)
        assert tf.saved_model.load(folder).counted == 2
    assert len(set(programs.draws(strategy, tf.function))) == 5
    return "checked"


def cores():
    return [sorted(os.sched_getaffinity(0)), int(summed(1))]


def count_rows(batches):
    count = 0
    for batch in batches:
        count += summed(tf.size(batch))
    return count


def resumable(*kill):
    with strategy.scope():
        w, steps = tf.Variable(np.full((3, 2), rank, "float32")), tf.Variable(0)
        seen = tf.Variable(
            0, synchronization=tf.VariableSynchronization.ON_READ, aggregation=tf.VariableAggregation.SUM
        )
    dataset = tf.data.Dataset.from_tensor_slices(programs.data()).shuffle(21, seed=1).batch(4)
    batches = iter(strategy.experimental_distribute_dataset(dataset))
    manager = tf.train.CheckpointManager(
        tf.train.Checkpoint(w=w, steps=steps, seen=seen, at=batches), "saved", 2
    )
    manager.restore_or_initialize()
    first = int(steps)

    @tf.function
    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum((x @ w - y) ** 2)
        w.assign_sub(0.05 * tf.distribute.get_replica_context().all_reduce("SUM", tape.gradient(loss, w)))
        steps.assign_add(1)
        seen.assign_add(len(x))

    for batch in batches:
        if kill and rank == 1 and steps == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        strategy.run(step, batch)
        manager.save()
    return {"first step": first, "w": w.numpy().tolist(), "steps": int(steps), "seen": int(seen)}


def warned():
    heard = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: heard.set())
    if summed(1) == 2 and rank == 0:
        print("ready", flush=True)
    # The signal may reach another thread, and then only ends a wait when that runs out.
    return int(summed(int(any(heard.wait(0.05) for _ in range(1200)))))


def failing(how):
    if rank == 1 and how == "raise":
        raise KeyError("lost")
    if rank == 1 and how == "exit":
        sys.exit()
    if rank == 1 and how == "vanish":
        os._exit(0)
    if rank == 1 and how == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    tf.function(summed)(tf.ones([2 + rank]))


Path(f"rank-{rank}.json").write_text(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
