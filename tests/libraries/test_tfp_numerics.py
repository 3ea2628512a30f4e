"""TensorFlow Probability's optimizers, solvers, statistics and mathematics, against NumPy and SciPy."""

import functools

import numpy as np
import pytest
import scipy.special
import scipy.stats
import tensorflow as tf
import tensorflow_probability as tfp
from numpy.testing import assert_allclose

tfd, math, stats, optimizer = tfp.distributions, tfp.math, tfp.stats, tfp.optimizer
SEED = (1, 2)
DATA = np.random.default_rng(0).normal(size=(50, 3))
SQUARE = DATA.T @ DATA
POSITIVE = np.array([0.3, 1.5, 7.0])
BOTTOM = np.array([1.0, -2.0])


def bowl(x):
    return tf.reduce_sum(tf.math.cosh(x - BOTTOM), -1)


def with_slope(x):
    return math.value_and_gradient(bowl, x)


MINIMIZERS = {
    "bfgs": lambda: optimizer.bfgs_minimize(with_slope, DATA[:4, :2]).position,
    "lbfgs": lambda: optimizer.lbfgs_minimize(with_slope, DATA[:4, :2]).position,
    "evolution": lambda: optimizer.differential_evolution_minimize(bowl, DATA[:, :2] * 2, seed=1).position,
    "simplex": lambda: (
        optimizer.nelder_mead_minimize(bowl, DATA[:3, :2], batch_evaluate_objective=True).position
    ),
}


@pytest.mark.parametrize("minimize", MINIMIZERS.values(), ids=MINIMIZERS)
def test_minimizers(minimize):
    assert_allclose(tf.function(minimize)() - BOTTOM, 0, atol=0.01)


def test_langevin_dynamics_and_variational_descent():
    tf.random.set_seed(1)
    # It refuses to be made eagerly.
    langevin = functools.cache(lambda: optimizer.StochasticGradientLangevinDynamics(0.05, 0.999))
    descent = optimizer.VariationalSGD(1, 100, burnin=50, max_learning_rate=0.1, burnin_max_learning_rate=0.1)
    for stepper, spread in ((langevin, 1), (lambda: descent, 0)):
        x = tf.Variable(tf.zeros(200))
        step = tf.function(lambda x=x, stepper=stepper: stepper().minimize(lambda: 0.5 * (x - 3) ** 2, [x]))
        for _ in range(600):
            step()
        assert_allclose([np.mean(x), np.std(x)], [3, spread], atol=0.25)


@pytest.mark.parametrize("solver", [math.ode.DormandPrince, math.ode.BDF])
def test_equations_with_nested_states_and_their_gradients(solver):
    def swing(t, state, speed):
        return {"x": state["v"], "v": -(speed**2) * state["x"]}

    def position(speed):
        start = {"x": np.float64(1), "v": np.float64(0)}
        return solver(1e-7, 1e-9).solve(swing, 0.0, start, [1.0], constants={"speed": speed}).states["x"][0]

    found = tf.function(lambda speed: math.value_and_gradient(position, speed))(tf.constant(2.0, tf.float64))
    assert_allclose(found, [np.cos(2), -np.sin(2)], rtol=1e-3)


@pytest.mark.parametrize("solver", [math.ode.DormandPrince, math.ode.BDF])
def test_a_solver_chooses_its_times(solver):
    times = math.ode.ChosenBySolver(2.0)
    found = tf.function(lambda: solver(1e-6).solve(lambda t, y: -y, 0.0, np.ones(1), times))()
    assert_allclose(found.states[:, 0], np.exp(-found.times), rtol=1e-3)


def kahan_total():
    return math.reduce_kahan_sum(DATA, 0).total


EDGES = np.linspace(-4, 4, 6)
KNOWN = {
    "percentile": (lambda: stats.percentile(DATA, [5, 50], 0, "linear"), np.percentile(DATA, [5, 50], 0)),
    "quantiles": (lambda: stats.quantiles(DATA, 2, 0, "midpoint"), np.quantile(DATA, [0, 0.5, 1], 0)),
    "covariance": (lambda: stats.covariance(DATA), np.cov(DATA.T, bias=True)),
    "correlation": (lambda: stats.correlation(DATA), np.corrcoef(DATA.T)),
    "autocorrelation": (
        lambda: stats.auto_correlation(DATA[:, 0], max_lags=3, center=False, normalize=False),
        [np.mean(DATA[k:, 0] * DATA[: 50 - k, 0]) for k in range(4)],
    ),
    "histogram": (lambda: stats.histogram(DATA, EDGES), np.histogram(DATA, EDGES)[0]),
    "histograms": (
        lambda: stats.histogram(DATA, EDGES, axis=0),
        np.transpose([np.histogram(column, EDGES)[0] for column in DATA.T]),
    ),
    "count": (lambda: stats.count_integers(tf.constant([1, 1, 3])), [0, 2, 0, 1]),
    "running variance": (lambda: stats.cumulative_variance(DATA)[-1], DATA.var(0)),
    "windowed mean": (lambda: stats.windowed_mean(DATA)[-1], DATA[25:].mean(0)),
    "kendall": (
        lambda: stats.kendalls_tau(DATA[:9, 0], DATA[:9, 1]),
        scipy.stats.kendalltau(DATA[:9, 0], DATA[:9, 1]).statistic,
    ),
    "brier": (lambda: stats.brier_score([0], [[0.0, 0.0]]), [-0.5]),
    "calibration": (lambda: stats.expected_calibration_error(2, [[9.0, -9.0]] * 2, [0, 1]), 0.5),
    "mode of rows": (lambda: tfd.Empirical([[1.0, 2], [3, 4], [3, 2], [3, 4]], 1).mode(), [3, 4]),
    "bessel": (
        lambda: math.bessel_kve(POSITIVE, POSITIVE[::-1]),
        scipy.special.kve(POSITIVE, POSITIVE[::-1]),
    ),
    "lambert": (lambda: math.lambertw(POSITIVE), scipy.special.lambertw(POSITIVE).real),
    "erfcx": (lambda: math.erfcx(POSITIVE), scipy.special.erfcx(POSITIVE)),
    "inverse gamma": (lambda: math.igammainv(POSITIVE, 0.3), scipy.special.gammaincinv(POSITIVE, 0.3)),
    "inverse beta": (lambda: math.betaincinv(POSITIVE, 2.0, 0.3), scipy.special.betaincinv(POSITIVE, 2, 0.3)),
    "running logsumexp": (lambda: math.log_cumsum_exp(DATA, 0), np.logaddexp.accumulate(DATA)),
    "associative scan": (lambda: math.scan_associative(tf.add, tf.constant(DATA)), DATA.cumsum(0)),
    "kahan": (kahan_total, DATA.sum(0)),
    "trapezoids": (lambda: math.trapz(DATA[0], POSITIVE), np.trapezoid(DATA[0], POSITIVE)),
    "triangle": (lambda: math.fill_triangular_inverse(math.fill_triangular(DATA[:6, 0])), DATA[:6, 0]),
    "lu": (lambda: math.lu_matrix_inverse(*tf.linalg.lu(SQUARE)), np.linalg.inv(SQUARE)),
    "rank one update": (
        lambda: math.cholesky_update(np.linalg.cholesky(SQUARE), POSITIVE),
        np.linalg.cholesky(SQUARE + np.outer(POSITIVE, POSITIVE)),
    ),
    "pivoted": (lambda: (lambda r: r @ tf.transpose(r))(math.pivoted_cholesky(SQUARE, 3)), SQUARE),
    "interpolation": (
        lambda: math.batch_interp_regular_nd_grid([[0.5, 0.5]], [0.0, 0], [1.0, 1], [[0.0, 1], [2, 5]], -2),
        [2],
    ),
    "secant": (lambda: math.find_root_secant(lambda x: x * x - POSITIVE, np.ones(3))[0], POSITIVE**0.5),
    "bracket": (lambda: math.find_root_chandrupatla(lambda x: x - np.float32(3))[0], 3),
    "forward mode": (
        lambda: math.value_and_gradient(tf.sin, POSITIVE, use_gradient_tape=True)[1],
        np.cos(POSITIVE),
    ),
    "diagonal": (lambda: math.diag_jacobian([tf.constant(POSITIVE)], fn=lambda x: x**2)[1][0], 2 * POSITIVE),
    "sparse": (
        lambda: math.sparse_or_dense_matmul(math.dense_to_sparse(DATA), tf.constant(SQUARE)),
        DATA @ SQUARE,
    ),
    "sphere": (lambda: tf.norm(tfp.random.spherical_uniform([4], 3, seed=SEED), axis=-1), np.ones(4)),
    "signs": (lambda: abs(tfp.random.rademacher([4], seed=SEED)), np.ones(4)),
}


@pytest.mark.parametrize(("compute", "expected"), KNOWN.values(), ids=KNOWN)
def test_known_values(compute, expected):
    assert_allclose(tf.function(compute)(), expected, rtol=1e-5, atol=1e-7)
    assert_allclose(compute(), expected, rtol=1e-5, atol=1e-7)
