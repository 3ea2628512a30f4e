"""A compiled function follows the settings of the layers and optimizers that it uses."""

import numpy as np

import tailrace as tf

keras = tf.keras
X = tf.ones([4, 2])


def test_a_layer_s_settings():
    model = keras.Sequential(
        [keras.Input([2]), keras.layers.Rescaling(2.0), keras.layers.Activation(tf.square)]
    )
    f = tf.function(lambda x: model(x))
    assert float(f(X)[0, 0]) == 4
    model.layers[0].scale = 3.0
    assert float(f(X)[0, 0]) == 9
    model.add(keras.layers.Rescaling(-1.0))
    assert float(f(X)[0, 0]) == -9


def test_a_layer_that_is_frozen_between_steps_is_left_alone():
    layers = [keras.layers.Dense(1, use_bias=False, kernel_initializer="ones") for _ in range(2)]
    model, optimizer = keras.Sequential([keras.Input([2]), *layers]), keras.optimizers.SGD(0.01)

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(X))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)

    for layers[0].trainable in (True, False, False, True):
        before = layers[0].kernel.numpy()
        step()
        assert np.array_equal(before, layers[0].kernel.numpy()) != layers[0].trainable


def test_an_optimizer_s_settings():
    w, optimizer = tf.Variable(0.0), keras.optimizers.SGD(1.0)
    step = tf.function(lambda: optimizer.apply([tf.constant(4.0)], [w]))
    step()
    optimizer.clipvalue = 1.0
    step()
    assert float(w) == -5


def test_the_settings_of_a_regularizer_and_a_loss():
    layer = keras.layers.Dense(1, kernel_initializer="ones", kernel_regularizer=keras.regularizers.L2(1.0))
    loss = keras.losses.MeanSquaredError()
    f = tf.function(lambda: loss(tf.zeros([4, 1]), layer(X)) + sum(layer.losses))
    assert float(f()) == 6
    layer.kernel_regularizer.l2, loss.reduction = 2.0, "sum"
    assert float(f()) == 20
