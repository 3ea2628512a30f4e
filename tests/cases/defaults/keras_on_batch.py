"""What Keras's trainer reports, batch by batch."""

import numpy as np
import tensorflow as tf


def identity_model(**options):
    model = tf.keras.Sequential(
        [tf.keras.Input([1]), tf.keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")]
    )
    model.compile(tf.keras.optimizers.SGD(0.0), "mae", **options)
    return model


def batch(error):
    return np.zeros((2, 1), "float32"), np.full((2, 1), error, "float32")


def case_train_on_batch_reports_only_its_batch():
    model = identity_model()
    return [float(model.train_on_batch(*batch(error))) for error in (100, 2, 0)]


def case_test_on_batch_reports_only_its_batch():
    model = identity_model(metrics=["mse"])
    model.fit(*batch(10), verbose=0)
    return [float(value) for value in model.test_on_batch(*batch(1))]


def case_index_at_the_end_of_a_short_execution():
    ends = []
    model = identity_model(steps_per_execution=4)
    listener = tf.keras.callbacks.LambdaCallback(on_train_batch_end=lambda index, logs: ends.append(index))
    model.fit(np.zeros((6, 1)), np.zeros((6, 1)), batch_size=1, callbacks=[listener], verbose=0)
    return ends
