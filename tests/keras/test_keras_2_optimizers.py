"""The optimizers that the stand-in gives as `tf_keras.optimizers`."""

import pickle

import numpy as np
import pytest

import tailrace as tf
from tailrace._src.standin.private import optimizers


@pytest.mark.parametrize("stage", [tf.function, lambda f: f])
def test_minimize(stage):
    x, sgd = tf.Variable([1.0, 2.0], dtype=tf.float64), optimizers.SGD(lr=0.25)

    @stage
    def steps():
        sgd.minimize(lambda: tf.reduce_sum(x * x), [x])
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(x * x)
        sgd.minimize(loss, lambda: [x], tape=tape)

    steps()
    np.testing.assert_allclose(x, [0.25, 0.5])
    assert int(sgd.iterations) == 2 and float(sgd.lr) == 0.25
    assert len(sgd.variables()) == len(sgd.variables)
    assert isinstance(sgd, optimizers.Optimizer) and isinstance(sgd, tf.keras.optimizers.SGD)
    copy = pickle.loads(pickle.dumps(sgd))
    assert type(copy) is type(sgd) and int(copy.iterations) == 2
    with pytest.raises(ValueError, match="`tape` is required"):
        sgd.minimize(tf.reduce_sum(x), [x])
