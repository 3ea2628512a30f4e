"""Sonnet 2: its layers, networks, optimisers, functional style, saving and replicas."""

import copy
import pickle

import numpy as np
import sonnet as snt
import tensorflow as tf

RTOL = 2e-3


def data(*shape):
    return tf.constant(np.random.RandomState(len(shape)).randn(*shape).astype("f"))


def filled(module, *args, **kwargs):
    module(*args, **kwargs)
    for i, v in enumerate(module.trainable_variables):
        v.assign(0.3 * np.random.RandomState(i).randn(*v.shape).astype("f"))
    return module


def measured(module, *args, **kwargs):
    """Return a summary of a module's output and of its gradients, compiled."""
    filled(module, *args, **kwargs)

    @tf.function
    def run():
        with tf.GradientTape() as tape:
            total = tf.add_n(
                [tf.reduce_mean(tf.sin(y) ** 2) for y in tf.nest.flatten(module(*args, **kwargs))]
            )
        return total, tf.linalg.global_norm(tape.gradient(total, module.trainable_variables))

    return run()


def case_convolutions():
    return [
        measured(snt.Conv1D(2, 3, rate=2, padding=snt.pad.causal), data(2, 7, 3)),
        measured(snt.Conv2D(2, 3, stride=2), data(2, 5, 5, 3)),
        measured(snt.Conv3D(2, 2, padding="VALID"), data(1, 3, 3, 3, 2)),
        measured(snt.Conv1DTranspose(2, 3, stride=2), data(2, 4, 3)),
        measured(snt.Conv2DTranspose(2, 3, stride=2), data(1, 3, 3, 2)),
        measured(snt.DepthwiseConv2D(3, channel_multiplier=2), data(1, 4, 4, 2)),
    ]


def case_normalisation():
    x, norm = data(3, 4, 4, 4), snt.BatchNorm(True, True, decay_rate=0.5)
    found = [
        measured(each, x)
        for each in (
            snt.LayerNorm(-1, True, True),
            snt.InstanceNorm(True, True),
            snt.GroupNorm(2, create_scale=True, create_offset=True),
        )
    ]
    return found, measured(norm, x, is_training=True), tf.function(norm)(x, False)[0, 0]


def case_small_modules():
    net = snt.Sequential(
        [
            snt.Embed(5, 4),
            snt.BatchApply(snt.Linear(3)),
            tf.nn.relu,
            snt.Bias(),
            snt.Reshape([3, -1]),
            snt.Flatten(),
        ]
    )
    average, total = snt.ExponentialMovingAverage(0.5), snt.Mean()
    for x in (1.0, 2.0, 4.0):
        average(tf.constant(x)), total(tf.constant([x]))
    dropped = tf.function(snt.Dropout(0.5))(tf.ones([1000]), is_training=True)
    return (
        measured(net, tf.constant([[0, 4], [4, 2]])),
        average.value,
        total.value,
        sorted(set(dropped.numpy().tolist())),
        repr(snt.Linear(3)),
        snt.format_variables(net.variables),
    )


def case_recurrent_cores():
    def unrolled(core, x, unroll):
        module = snt.Module()
        module.core = core
        module.run = lambda: unroll(core, x, core.initial_state(2), sequence_length=tf.constant([4, 2]))
        return measured(
            type(
                "Unrolled",
                (snt.Module,),
                {
                    "__call__": lambda self: module.run(),
                    "trainable_variables": property(lambda self: core.trainable_variables),
                },
            )()
        )

    x, whole = data(4, 2, 3), snt.UnrolledLSTM(3)
    cores = [
        snt.VanillaRNN(3),
        snt.GRU(3),
        snt.LSTM(4, projection_size=2),
        snt.DeepRNN([snt.LSTM(3), tf.tanh, snt.GRU(2)]),
    ]
    found = [unrolled(core, x, snt.dynamic_unroll) for core in cores] + [
        unrolled(snt.GRU(2), x, snt.static_unroll)
    ]
    found.append(unrolled(snt.Conv1DLSTM([3, 1], 2, 2), x[..., None], snt.dynamic_unroll))
    # TensorFlow's kernel drops the gradient of the last cell state, so only the values are compared.
    return found, measured(whole, x, whole.initial_state(2))[0], whole(x, whole.initial_state(2))[1].cell


def case_networks():
    quantiser = snt.nets.VectorQuantizerEMA(2, 3, 0.25, 0.5)
    quantiser.embeddings.assign(data(2, 3))
    quantised = tf.function(quantiser)(data(6, 2), is_training=True)
    resnet = snt.nets.ResNet([1, 1, 1, 1], 3, channels_per_group_list=[4, 4, 8, 8])
    return (
        quantised["loss"],
        quantised["perplexity"],
        quantiser.embeddings,
        measured(resnet, data(4, 40, 40, 3), is_training=True),
    )


def case_optimisers_with_dense_and_sparse_gradients():
    found = []
    for optimiser in [
        snt.optimizers.SGD(0.1),
        snt.optimizers.Momentum(0.1, 0.9, True),
        snt.optimizers.RMSProp(0.1, centered=True),
        snt.optimizers.Adam(0.1),
    ]:
        table, scale = tf.Variable(data(4, 2)), tf.Variable(1.5)

        @tf.function
        def step():
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum((scale * tf.gather(table, [0, 2, 0])) ** 2)
            optimiser.apply(tape.gradient(loss, [table, scale]), [table, scale])

        step(), step()
        found += [table, scale]
    return found


def case_initialisers_and_regularisers():
    kinds = snt.initializers
    drawn = [
        each([100, 100], tf.float32)
        for each in (
            kinds.VarianceScaling(100.0),
            kinds.TruncatedNormal(),
            kinds.RandomUniform(-1, 1),
            kinds.Orthogonal(10.0),
        )
    ]
    penalties = [
        each([data(3, 3)])
        for each in (
            snt.regularizers.L1(0.1),
            snt.regularizers.L2(0.1),
            snt.regularizers.OffDiagonalOrthogonal(0.1),
        )
    ]
    return (
        [round(float(tf.math.reduce_std(x)), 1) for x in drawn],
        kinds.Identity()([2, 2], tf.float32),
        penalties,
    )


def case_functional_style():
    fn = snt.functional
    with fn.variables():
        net = snt.nets.MLP([3, 1], w_init=snt.initializers.Constant(0.2))
    init, apply = fn.transform(lambda x: tf.reduce_mean(net(x) ** 2))
    x = data(4, 2)
    parameters = {key: value + 0.1 for key, value in init(x).items()}
    return apply(parameters, x), fn.jit(apply)(parameters, x)


def case_getters_and_mixed_precision():
    net, x = filled(snt.nets.MLP([3, 1]), data(4, 2)), data(4, 2)
    with snt.custom_variable_getter(lambda v: 2 * v):
        doubled = tf.function(lambda: net(x))()
    halved = snt.mixed_precision.modes([tf.float32, tf.float16])(snt.Linear.__call__)
    layer = filled(snt.Linear(2), x)
    with snt.mixed_precision.scope(tf.float16):
        return doubled, np.round(halved(layer, x).numpy(), 1)


def case_saving():
    x = data(2, 3)
    net, other = filled(snt.nets.MLP([4, 2]), x), snt.nets.MLP([4, 2])
    path = tf.train.Checkpoint(module=net).save("checkpoint")
    tf.train.Checkpoint(module=other).restore(path)
    holder = snt.Module()
    holder.infer, holder.weights = (
        tf.function(lambda x: net(x), input_signature=[tf.TensorSpec([None, 3])]),
        list(net.variables),
    )
    tf.saved_model.save(holder, "saved")
    loaded, built = tf.saved_model.load("saved"), snt.build(snt.Linear(5), tf.TensorSpec([None, 3]))
    copies = [other, loaded.infer, copy.deepcopy(net), pickle.loads(pickle.dumps(net))]
    return (
        [each(x) for each in copies],
        [name for name, _ in tf.train.list_variables(path)],
        built.shape.as_list(),
    )


def case_replicator():
    strategy, x = snt.distribute.Replicator(["CPU:0"]), data(4, 2)
    with strategy.scope():
        net, descent = filled(snt.Linear(1), x), snt.optimizers.SGD(0.1)

    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(net(x) ** 2)
        slopes = tf.distribute.get_replica_context().all_reduce(
            "mean", tape.gradient(loss, net.trainable_variables)
        )
        descent.apply(slopes, net.trainable_variables)
        return loss

    run = tf.function(lambda: strategy.reduce("mean", strategy.run(step), axis=None))
    return run(), run()
