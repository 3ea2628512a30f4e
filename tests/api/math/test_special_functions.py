"""Special functions in float32, at arguments whose intermediate values are beyond it."""

import numpy as np
import pytest
import scipy.linalg
import scipy.special
import scipy.stats

import tailrace as tf


def slope(function):
    def by_last(*xs):
        with tf.GradientTape() as tape:
            tape.watch(xs[-1])
            y = function(*xs)
        return tape.gradient(y, xs[-1])

    return by_last


BETA = [[30, 30, 7, 1e6], [2000, 1e5, 1e6, 1e6], [0.5, 0.1, 0.5, 0.5002]]


@pytest.mark.parametrize(
    ("function", "reference", "arguments"),
    [
        (tf.math.betainc, scipy.special.betainc, BETA),
        (slope(tf.math.betainc), lambda a, b, x: scipy.stats.beta.pdf(x, a, b), BETA),
        (slope(tf.math.igamma), lambda a, x: scipy.stats.gamma.pdf(x, a), [[1e6, 1e-6], [1.001e6, 1e-20]]),
        (lambda *xs: tf.math.lbeta(tf.stack(xs, 1)), scipy.special.betaln, [[1e7, 1e-30], [2, 1e5]]),
    ],
)
def test_extreme_arguments(function, reference, arguments):
    given = np.array(arguments, np.float32)
    for run in function, tf.function(function):
        found = run(*map(tf.constant, given))
        np.testing.assert_allclose(found, reference(*given.astype(np.float64)), rtol=1e-5, atol=1e-30)


def test_a_real_root_from_a_scipy_that_goes_through_complex_numbers(monkeypatch):
    root = scipy.linalg.sqrtm
    monkeypatch.setattr(scipy.linalg, "sqrtm", lambda a: root(a.astype(complex)) + 1e-16j)
    turn = np.array([[1.0, -2.0], [2.0, 1.0]])
    np.testing.assert_allclose(tf.linalg.sqrtm(turn @ turn), turn)
    assert np.isnan(tf.linalg.sqrtm(np.diag([-1e-6, 1.0]))).all()
