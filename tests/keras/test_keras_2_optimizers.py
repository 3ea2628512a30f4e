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


@pytest.mark.parametrize("name", ["Adam", "Nadam", "RMSprop", "SGD"])
def test_a_legacy_optimizer_takes_new_variables(name):
    def steps(optimizer, knows_both):
        a, b = tf.Variable(1.0), tf.Variable([2.0, 3.0])
        if knows_both:
            optimizer.build([a, b])
        for chosen in [a], [b, a], [a], [b]:
            optimizer.minimize(lambda: tf.reduce_sum(a * b * b), chosen)
        return [a.numpy(), *b.numpy()]

    wanted = steps(getattr(optimizers, name)(0.01), knows_both=True)
    np.testing.assert_allclose(steps(getattr(optimizers.legacy, name)(0.01), knows_both=False), wanted)


def test_a_rate_may_be_any_number_or_a_variable():
    x, rate = tf.Variable(0.0), tf.Variable(1.0)
    optimizers.SGD(np.float32(2)).minimize(lambda: -x, [x])
    sgd = optimizers.legacy.SGD(learning_rate=rate)
    step = tf.function(lambda: sgd.minimize(lambda: -x, [x]))
    step()
    rate.assign(4.0)
    step()
    assert x == 7


def test_a_legacy_subclass_applies_constraints():
    class Plain(optimizers.LegacyOptimizer):
        def _resource_apply_dense(self, grad, var):
            var.assign_sub(grad)

    x = tf.Variable([1.0, 2.0], constraint=lambda value: tf.maximum(value, 0.5))
    Plain("plain").minimize(lambda: tf.reduce_sum(x), [x])
    np.testing.assert_array_equal(x, [0.5, 1.0])
