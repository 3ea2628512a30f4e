"""The private names. `tests/interop/test_private_names.py` compares their results with TensorFlow's."""

import functools
import warnings

import numpy as np
import pytest
import scipy.stats

import tailrace as tf
from tailrace._src.standin.private import deprecation, modules, names, raw_ops

python, v1, tf_keras = map(modules.module_named, ("tf.python", "tf.compat.v1", "tf_keras"))


def test_every_name_resolves():
    for dotted in names.MODULES:
        module = modules.module_named(dotted)
        for name in dir(module):
            assert getattr(module, name) is not None


def test_a_refused_name_can_be_derived_from_but_not_used():
    class Dense(tf_keras.layers.Layer):
        pass

    assert not isinstance(1, Dense)
    with pytest.raises(NotImplementedError, match=r"Dense is built on.*tf_keras.layers.Layer.*Keras 3"):
        Dense(3)
    with pytest.raises(NotImplementedError, match="no sessions"):
        v1.Session()
    with pytest.raises(AttributeError, match=r"does not have tf\.python\.ops\.absent"):
        _ = python.ops.absent


def test_gradients_are_summed_over_axes_that_only_the_run_knows():
    @tf.function(input_signature=[tf.TensorSpec([None, None]), tf.TensorSpec([None, None, None])])
    def unbroadcast(x, y):
        axes, _ = raw_ops.BroadcastGradientArgs(s0=tf.shape(x), s1=tf.shape(y))
        with tf.GradientTape() as tape:
            tape.watch(y)
            summed = tf.reshape(tf.reduce_sum(x * y, axes), tf.shape(x))
        return summed, tf.reduce_max(x * y, axes, keepdims=True), tape.gradient(summed, y)

    y = np.arange(24, dtype="f").reshape(2, 3, 4)
    for shape, axes in {(3, 4): (0,), (1, 4): (0, 1), (3, 1): (0, 2), (1, 1): (0, 1, 2)}.items():
        summed, largest, gradient = unbroadcast(np.full(shape, 2, "f"), y)
        np.testing.assert_array_equal(summed, 2 * y.sum(axes).reshape(shape), strict=True)
        np.testing.assert_array_equal(largest, 2 * y.max(axes, keepdims=True), strict=True)
        np.testing.assert_array_equal(gradient, np.full_like(y, 2))


def test_deprecations_warn_unless_silenced():
    @deprecation.deprecated_args(None, "Use `y`.", "x", ("mode", "plain"))
    def f(x=None, mode="plain", y=0):
        return y

    with pytest.warns(DeprecationWarning, match="`x` of .*f is deprecated. Use `y`"):
        f(np.zeros(2))
    with warnings.catch_warnings(action="error"):
        assert f(mode="plain", y=2) == 2
        with deprecation.silence():
            f(mode="other")


def test_arguments_are_seen_through_our_wrappers():
    def f(a, b=1):
        pass

    for wrapped in (tf.function(f), tf.custom_gradient(f), deprecation.deprecated(None, "")(f)):
        assert python.util.tf_inspect.getfullargspec(wrapped).args == ["a", "b"]


def test_a_prevented_gradient_raises():
    x = tf.Variable(2.0)
    with tf.GradientTape() as tape:
        y = python.ops.array_ops.prevent_gradient(x * 3, "not smooth")
    assert float(y) == 6
    with pytest.raises(LookupError, match="not smooth"):
        tape.gradient(y, x)


@pytest.mark.parametrize("bounds", [(-1, 2), (0, np.inf), (8, 9), (-np.inf, -50), (100, 100.01)])
def test_truncated_normals(bounds):
    low, high = (np.float64(1 + 2 * x) for x in bounds)
    draw = functools.partial(tf.random.stateless_parameterized_truncated_normal, [4000], [1, 2])
    found = draw(np.float64(1), 2, low, high)
    assert scipy.stats.kstest(found, scipy.stats.truncnorm(*bounds, 1, 2).cdf).pvalue > 0.01
    with pytest.raises(tf.errors.InvalidArgumentError, match="minvals < maxvals"):
        draw(np.float64(1), 2, high, low)


def test_truncated_normals_take_parameters_by_row():
    draws = python.ops.random_ops.parameterized_truncated_normal([2, 50], minvals=[0, 3], maxvals=[1, 4])
    np.testing.assert_array_equal(np.floor(draws), np.repeat([[0], [3]], 50, 1))
