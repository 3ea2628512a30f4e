"""What the tests of differentiation share."""

import numpy as np

import tailrace as tf


def wide(value):
    return tf.constant(value, tf.float64)


def sample(*shape, seed=0):
    return wide(np.random.default_rng(seed).uniform(0.2, 1.2, shape))


def slope(function):
    """Return the function that gives the gradient of the sum of `function` for its first argument."""

    def gradient(x, *rest):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x, *rest)
        return tf.convert_to_tensor(tape.gradient(y, x, unconnected_gradients="zero"))

    return gradient


def finite_differences(function, x, *rest, step=1e-6):
    """Return the Jacobian of an eager function."""
    point = x.numpy()
    columns = []
    for shift in np.eye(point.size).reshape(-1, *point.shape) * step:
        above, below = function(wide(point + shift), *rest), function(wide(point - shift), *rest)
        columns.append((above.numpy() - below.numpy()) / (2 * step))
    return np.stack(columns, -1).reshape(columns[0].shape + point.shape)


def close(actual, expected, tolerance=1e-6):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(np.asarray(actual), np.asarray(expected), rtol=tolerance, atol=tolerance)
