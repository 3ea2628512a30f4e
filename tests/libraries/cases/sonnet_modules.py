"""Sonnet 2: modules, optimisers and recurrent cores."""

import numpy as np
import sonnet as snt
import tensorflow as tf

RTOL = 2e-3


def fill(module):
    for i, v in enumerate(sorted(module.trainable_variables, key=lambda v: v.name)):
        v.assign(0.3 * np.random.RandomState(i).randn(*v.shape).astype("f"))


def case_mlp_with_adam():
    x = tf.reshape(tf.linspace(-1.0, 1.0, 16), [16, 1])
    net, adam = snt.nets.MLP([8, 8, 1], activation=tf.tanh), snt.optimizers.Adam(0.02)
    net(x), fill(net)

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((net(x) - x * x) ** 2)
        adam.apply(tape.gradient(loss, net.trainable_variables), net.trainable_variables)
        return loss

    return [step() for _ in range(20)][-1], [v.name for v in net.variables]


def case_conv_and_batch_norm():
    x = tf.constant(np.random.RandomState(0).randn(2, 6, 6, 2).astype("f"))
    conv, norm = snt.Conv2D(3, 3), snt.BatchNorm(True, True)
    norm(conv(x), is_training=False), fill(conv)
    return tf.function(lambda: tf.reduce_mean(norm(conv(x), is_training=True) ** 3, [0, 1, 2]))()


def case_lstm_unroll():
    x, core = tf.constant(np.random.RandomState(0).randn(5, 2, 3).astype("f")), snt.LSTM(4)
    core(x[0], core.initial_state(2)), fill(core)
    return tf.function(lambda: snt.dynamic_unroll(core, x, core.initial_state(2))[1].hidden)()
