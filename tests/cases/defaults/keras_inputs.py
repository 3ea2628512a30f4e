"""Inputs to `fit` that TensorFlow takes. Needs pandas."""

import numpy as np
import pandas as pd
import tensorflow as tf

layers = tf.keras.layers
table = pd.DataFrame({"city": np.array(["a", "b", "c", "a"], object), "y": [0.0, 1.0, 1.0, 0.0]})


def model():
    m = tf.keras.Sequential([
        tf.keras.Input([1], dtype="string"),
        layers.StringLookup(vocabulary=["a", "b"], output_mode="one_hot"),
        layers.Dense(1, kernel_initializer="ones"),
    ])  # fmt: skip
    m.compile("sgd", "mse")
    return m


def case_strings_with_series_labels():
    return model().fit(table.city.to_numpy(object), table.y, verbose=0).history["loss"]
