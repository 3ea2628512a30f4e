"""Programs whose results must not depend on how many replicas run them."""

import numpy as np

import tailrace as tf


def number():
    return tf.distribute.get_replica_context().replica_id_in_sync_group


def local(strategy, value):
    return [x.numpy().tolist() for x in strategy.experimental_local_results(value)]


def data(count=21):
    rng = np.random.default_rng(0)
    return rng.normal(size=(count, 3)).astype("float32"), rng.normal(size=(count, 2)).astype("float32")


def custom_loop(strategy, mode, seed=0):
    """Train on batches of 5, 5, 5, 5 and 1, so that parts are uneven and one is empty."""
    with strategy.scope():
        w = tf.Variable(np.random.default_rng(seed).normal(size=(3, 2)).astype("float32"))
        b = tf.Variable([0.0, 0.0])
        seen = tf.Variable(
            0, synchronization=tf.VariableSynchronization.ON_READ, aggregation=tf.VariableAggregation.SUM
        )
    batches = strategy.experimental_distribute_dataset(tf.data.Dataset.from_tensor_slices(data()).batch(5))

    def step(x, y):
        replica = tf.distribute.get_replica_context()
        size = replica.all_reduce("SUM", tf.shape(x)[0])
        with tf.GradientTape() as tape:
            errors = tf.reduce_sum((tf.tanh(x @ w) + b - y) ** 2, 1)
            loss = tf.nn.compute_average_loss(errors, global_batch_size=size)
            loss += tf.nn.scale_regularization_loss(0.01 * w * w)
        for variable, gradient in zip([w, b], replica.all_reduce("SUM", tape.gradient(loss, [w, b]))):
            variable.assign_sub(0.1 * gradient)
        seen.assign_add(tf.shape(x)[0])
        return loss

    inner = tf.function(step) if mode == "inner" else step

    def run(batch):
        return strategy.reduce(tf.distribute.ReduceOp.SUM, strategy.run(inner, args=batch), axis=None)

    @tf.function
    def epoch(source):
        losses = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        for batch in source:
            losses = losses.write(losses.size(), run(batch))
        return losses.stack()

    if mode in ("loop", "iterator"):
        losses = epoch(batches if mode == "loop" else iter(batches))
    else:
        each = tf.function(run, input_signature=[batches.element_spec]) if mode == "step" else run
        losses = [each(batch) for batch in batches]
    return [*np.array(losses).tolist(), *w.numpy().ravel().tolist(), *b.numpy().tolist(), int(seen)]


MODES = ["eager", "inner", "step", "loop", "iterator"]


def shared_statistic(strategy):
    """The gradient flows through an all-reduce, as in synchronised batch normalisation."""
    x = tf.data.Dataset.from_tensor_slices(data(6)[0]).batch(6, drop_remainder=True)

    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            mean = tf.distribute.get_replica_context().all_reduce("MEAN", tf.reduce_mean(x, 0))
            loss = tf.reduce_sum(tf.sin(x - mean) * x)
        return tape.gradient(loss, x)

    run = tf.function(lambda batch: strategy.gather(strategy.run(step, (batch,)), 0))
    return run(next(iter(strategy.experimental_distribute_dataset(x)))).numpy().ravel().tolist()


def keras_model(seed):
    keras = tf.keras

    keras.utils.set_random_seed(seed)
    layers = [
        keras.Input((3,)),
        keras.layers.Dense(4, "tanh", kernel_regularizer="l2"),
        keras.layers.Dense(2),
    ]
    return keras.Sequential(layers)


def fit(strategy, seed=0, callbacks=()):
    keras = tf.keras

    with strategy.scope():
        model = keras_model(seed)
        model.compile(keras.optimizers.Adam(0.05, global_clipnorm=0.5), "mse", metrics=["mae"])
    x, y = data()
    history = model.fit(
        x, y, batch_size=5, epochs=2, verbose=0, validation_data=(x[:5], y[:5]), callbacks=list(callbacks)
    ).history
    numbers = [*history.values(), *model.get_weights(), model.predict(x[:3], verbose=0)]
    return np.concatenate([np.ravel(part) for part in numbers]).tolist()


def _fitted(strategy, layers, options, *arguments, **more):
    with strategy.scope():
        tf.keras.utils.set_random_seed(0)
        model = tf.keras.Sequential(layers())
        model.compile(tf.keras.optimizers.SGD(0.1), **options)
    history = model.fit(*arguments, epochs=2, verbose=0, shuffle=False, **more).history
    numbers = [*history.values(), *model.get_weights()]
    return np.concatenate([np.ravel(part) for part in numbers]).tolist()


def fit_own_batches(strategy):
    """Each replica reads its own rows of batches of 6, 6 and 1."""
    x, labels = data(13)[0], np.arange(13) % 2

    def own(where):
        batches = tf.data.Dataset.from_tensor_slices((x, labels)).batch(where.get_per_replica_batch_size(6))
        return batches.shard(where.num_input_pipelines, where.input_pipeline_id)

    def layers():
        return [tf.keras.Input((3,)), tf.keras.layers.Dense(1, "sigmoid")]

    batches = strategy.distribute_datasets_from_function(own)
    options = {"loss": "binary_crossentropy", "metrics": ["accuracy"], "steps_per_execution": 2}
    return _fitted(strategy, layers, options, batches, validation_data=batches, class_weight={0: 1, 1: 3})


def fit_masked(strategy):
    """The replicas have different numbers of tokens that count, and their statistics are shared."""
    keras, tokens = tf.keras, np.random.default_rng(0).integers(0, 3, (6, 4))

    def layers():
        embedding = keras.layers.Embedding(3, 3, mask_zero=True)
        return [
            keras.Input((4,), dtype="int32"),
            embedding,
            keras.layers.BatchNormalization(synchronized=True),
        ]

    options = {"loss": keras.losses.SparseCategoricalCrossentropy(from_logits=True)}
    return _fitted(strategy, layers, options, tokens, tokens[::-1], batch_size=5)


def fit_weighted(strategy):
    keras = tf.keras

    def layers():
        normalisation = keras.layers.BatchNormalization(synchronized=True)
        return [keras.Input((3,)), keras.layers.Dense(2), normalisation]

    options = {"loss": keras.losses.MeanSquaredError("mean_with_sample_weight")}
    return _fitted(strategy, layers, options, *data(10), sample_weight=np.arange(10.0), batch_size=5)


FITS = [fit_own_batches, fit_masked, fit_weighted]


def draws(strategy, wrap):
    """Draw on the replicas, outside them, and on them again."""
    with strategy.scope():
        generator = tf.random.Generator.from_seed(1)

    def each():
        return strategy.gather(strategy.run(generator.normal, ([1],)), 0)

    def run():
        return tf.concat([each(), generator.normal([1]), each()], 0)

    return wrap(run)().numpy().tolist()


def contrastive(strategy):
    """Each row is compared with the rows of all replicas, whose parts are uneven."""

    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            everyone = tf.distribute.get_replica_context().all_gather(x, 0)
            loss = tf.reduce_sum(tf.reduce_logsumexp(tf.matmul(x, everyone, transpose_b=True), 1))
        return tape.gradient(loss, x)

    def run(batch):
        return strategy.gather(strategy.run(step, (batch,)), 0)

    (batch,) = strategy.experimental_distribute_dataset(tf.data.Dataset.from_tensors(data(5)[0]))
    return np.ravel([run(batch), tf.function(run)(batch)]).tolist()


def keras_loop(strategy, seed=0):
    keras = tf.keras

    with strategy.scope():
        model, optimizer, metric = keras_model(seed), keras.optimizers.SGD(0.1, 0.9), keras.metrics.Mean()

    def step(x, y):
        with tf.GradientTape() as tape:
            errors = tf.reduce_sum((model(x) - y) ** 2, 1)
            loss = tf.nn.compute_average_loss(errors, global_batch_size=6)
        optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_weights), model.trainable_weights))
        metric.update_state(errors)

    run = tf.function(lambda batch: strategy.run(step, batch))
    for batch in strategy.experimental_distribute_dataset(
        tf.data.Dataset.from_tensor_slices(data(18)).batch(6)
    ):
        run(batch)
    numbers = [metric.result(), optimizer.iterations.numpy(), *model.get_weights()]
    return np.concatenate([np.ravel(part) for part in numbers]).tolist()
