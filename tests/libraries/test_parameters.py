"""Parameters and distributions that hold variables, as arguments of functions."""

import gpflow
import tensorflow as tf
import tensorflow_probability as tfp


def test_a_parameter_stays_itself():
    @tf.function
    def slope(parameter):
        with tf.GradientTape() as tape:
            y = parameter * parameter + parameter.log_prior_density()
        return tape.gradient(y, parameter.unconstrained_variable)

    first, second = gpflow.Parameter(1.0), gpflow.Parameter(3.0)
    assert slope(first) == 2 and slope(second) == 6
    first.assign(5.0)
    assert slope(first) == 10


def test_a_signature_takes_any_distributions_variables():
    first, second = (tfp.distributions.Normal(tf.Variable(x), 1.0) for x in (1.0, 3.0))
    mean = tf.function(lambda d: d.mean(), input_signature=[tf.type_spec_from_value(first)])
    assert mean(first) == 1 and mean(second) == 3
