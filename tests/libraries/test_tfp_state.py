"""Functions give today's results when what TensorFlow Probability's objects hold or remember has changed."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp

tfd, tfb = tfp.distributions, tfp.bijectors


def test_a_graph_takes_nothing_from_the_cache_of_eager_calls():
    scale = tf.Variable(2.0)
    stretched = tfd.TransformedDistribution(tfd.Normal(0.0, 1.0), tfb.Scale(scale))
    draws = stretched.sample(5, seed=(1, 2))

    @tf.function
    def slope():
        with tf.GradientTape() as tape:
            total = tf.reduce_sum(stretched.log_prob(draws))
        return tape.gradient(total, scale)

    for value in 2.0, 3.0:
        scale.assign(value)
        assert slope().numpy() == pytest.approx(np.sum(draws**2 / value**3 - 1 / value), rel=1e-5)


def test_a_graph_leaves_nothing_in_the_cache():
    bijector, x = tfb.Softplus(), tf.constant([1.0, 2.0])
    for stage in tf.function, tf.function, lambda f: f:
        found = stage(lambda: bijector.forward_log_det_jacobian(x, 0))()
        np.testing.assert_allclose(found, tf.math.log_sigmoid(x), rtol=1e-6)


@pytest.mark.parametrize("is_argument", [False, True])
def test_a_model_follows_what_its_function_reads(is_argument):
    features, settings = np.float32([1, 2]), {"noise": 1.0}

    @tfd.JointDistributionCoroutineAutoBatched
    def model():
        slope = yield tfd.Normal(0.0, 1.0)
        yield tfd.Normal(slope * features, settings["noise"])

    def density(given=None):
        return (model if given is None else given).log_prob(0.5, [0.0, 1.0])

    staged, arguments = tf.function(density), [model] * is_argument
    for features, settings["noise"] in (features, 1.0), (features + 2, 1.0), (features, 3.0):  # noqa: B007, B020
        for _ in range(2):
            np.testing.assert_allclose(staged(*arguments), density(), rtol=1e-6)
    assert staged.experimental_get_tracing_count() == 3


def test_a_subclass_inside_another_distribution_is_followed():
    class Tempered(tfd.Normal):
        heat = 1.0

        def _log_prob(self, x):
            return super()._log_prob(x) / self.heat

    inner = Tempered([0.0, 1.0], 1.0)
    outer = tfd.Independent(inner, 1)
    staged = tf.function(outer.log_prob)
    for inner.heat in 1.0, 4.0:
        np.testing.assert_allclose(staged([0.5, 0.5]), outer.log_prob([0.5, 0.5]), rtol=1e-6)


def test_a_deferred_tensor_follows_what_its_function_reads():
    settings = {"gain": 2.0}
    deferred = tfp.util.DeferredTensor(tf.Variable(1.0), lambda x: x * settings["gain"])
    called, applied = tf.function(lambda: tf.add(deferred, 1.0)), tf.function(lambda: deferred + 1)
    passed = tf.function(lambda x: x + 1)
    for settings["gain"] in 2.0, 3.0:
        assert called() == applied() == passed(deferred) == settings["gain"] + 1
