"""TensorFlow Probability's time series, regressions and Gaussian processes, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.optimize
import scipy.stats
import tensorflow as tf
import tensorflow_probability as tfp
import tf_keras
from numpy.testing import assert_allclose

tfd, tfb, sts, kernels = tfp.distributions, tfp.bijectors, tfp.sts, tfp.math.psd_kernels
SEED = (1, 2)
RANDOM = np.random.default_rng(0)
TIME = np.arange(40.0)
SERIES = 0.3 * TIME + np.tile([2.0, 0, -2, 0], 10) + RANDOM.normal(0, 0.1, 40)
FUTURE = 0.3 * np.arange(40, 44) + [2, 0, -2, 0]
DESIGN = RANDOM.normal(size=(200, 3))
WEIGHTS = np.array([1.0, 0.0, -0.5])
X = np.linspace(-1, 1, 12)[:, None]
Y, NEW = np.sin(3 * X[:, 0]), np.array([[-0.3], [0.55]])


def seasonal_trend():
    parts = [sts.LocalLinearTrend(observed_time_series=SERIES), sts.Seasonal(4, observed_time_series=SERIES)]
    return sts.Sum(parts, observed_time_series=SERIES)


def test_a_variational_forecast_and_its_parts():
    model = seasonal_trend()
    q = sts.build_factored_surrogate_posterior(model, seed=SEED)
    target = model.joint_distribution(SERIES).log_prob
    tfp.vi.fit_surrogate_posterior(target, q, tf_keras.optimizers.Adam(0.1), 150, seed=SEED)
    draws = q.sample(5, seed=SEED)

    @tf.function
    def summary():
        future = sts.forecast(model, SERIES, draws, 4)
        parts = sts.decompose_by_component(model, SERIES, draws)
        ahead = sts.one_step_predictive(model, SERIES, draws, timesteps_are_event_shape=False)
        return future.mean(), future.sample(50, seed=SEED), [d.mean() for d in parts.values()], ahead.mean()

    mean, paths, (_, season), ahead = summary()
    assert_allclose(mean[:, 0], FUTURE, atol=0.5)
    assert_allclose(np.mean(paths, 0)[:, 0], FUTURE, atol=0.7)
    assert_allclose(season[-4:], [2, 0, -2, 0], atol=0.3)
    assert_allclose(ahead[-4:], SERIES[-4:], atol=0.6)


def test_missing_values_are_imputed_after_hmc():
    is_missing = TIME % 13 == 7
    gappy = sts.MaskedTimeSeries(np.where(is_missing, np.nan, SERIES), is_missing)
    model = sts.Sum([sts.LocalLinearTrend(observed_time_series=gappy)], observed_time_series=gappy)
    options = {"num_results": 5, "num_warmup_steps": 5, "num_variational_steps": 20, "seed": SEED}
    draws, _ = sts.fit_with_hmc(model, gappy, **options)
    filled = sts.impute_missing_values(model, gappy, draws, timesteps_are_event_shape=False).mean()
    assert_allclose(filled.numpy()[is_missing], 0.3 * TIME[is_missing], atol=1.5)


def test_other_components_have_the_density_of_their_covariance():
    y = SERIES[:10]
    parts = [
        sts.Autoregressive(2, observed_time_series=y),
        sts.AutoregressiveIntegratedMovingAverage(1, 1, 1, observed_time_series=y),
        sts.SmoothSeasonal(4.0, [1.0], observed_time_series=y),
        sts.SemiLocalLinearTrend(observed_time_series=y),
        sts.DynamicLinearRegression(DESIGN[:10], observed_time_series=y),
        sts.SparseLinearRegression(DESIGN[:10]),
    ]
    model = sts.Sum(parts, observed_time_series=y)
    values = [tf.fill(p.prior.event_shape, np.float64(0.3)) for p in model.parameters]

    @tf.function
    def density(values):
        states = model.make_state_space_model(10, values)
        with tf.GradientTape() as outer:
            outer.watch(centre := states.mean())
            slope = tfp.math.value_and_gradient(states.log_prob, centre)[1]
        precision = -outer.jacobian(slope, centre)[:, 0, :, 0]
        return states.log_prob(y[:, None]), centre[:, 0], precision, states.variance()[:, 0]

    found, centre, precision, variance = density(values)
    covariance = np.linalg.inv(precision)
    assert_allclose(np.diag(covariance), variance, rtol=1e-6)
    assert_allclose(found, scipy.stats.multivariate_normal(centre, covariance).logpdf(y), rtol=1e-6)


@pytest.mark.parametrize("parallel", [False, True])
def test_kalman_smoothing(parallel):
    unit = tfd.MultivariateNormalDiag(scale_diag=np.ones(1))
    one = np.ones((1, 1))
    model = tfd.LinearGaussianStateSpaceModel(
        8, one, unit, one, unit, unit, experimental_parallelize=parallel
    )
    y = SERIES[:8, None]
    prior = 1.0 + np.minimum.outer(range(8), range(8))
    run = tf.function(lambda: (model.posterior_marginals(y)[0], model.posterior_sample(y, 2000, seed=SEED)))
    means, draws = run()
    assert_allclose(means, prior @ np.linalg.solve(prior + np.eye(8), y), atol=1e-9)
    assert_allclose(np.mean(draws, 0), means, atol=0.1)


def test_gibbs_sampling_of_a_regression():
    gibbs = tfp.experimental.sts_gibbs
    y, x = np.float32(DESIGN @ WEIGHTS + RANDOM.normal(0, 0.1, 200)), np.float32(DESIGN)
    small = tfd.InverseGamma(1.0, 0.001)
    model = gibbs.build_model_for_gibbs_fitting(y, x, tfd.Normal(0.0, 5.0), small, small)
    draws = tf.function(lambda: gibbs.fit_with_gibbs_sampling(model, y, (), 30, 30, seed=SEED))()
    assert_allclose(np.mean(draws.weights, 0), WEIGHTS, atol=0.05)


def test_poisson_regression():
    y = RANDOM.poisson(np.exp(DESIGN @ WEIGHTS)).astype(float)
    found, _, converged, _ = tf.function(lambda: tfp.glm.fit(DESIGN, y, tfp.glm.Poisson()))()
    assert converged
    assert_allclose(DESIGN.T @ (y - np.exp(DESIGN @ found.numpy())), 0, atol=1e-3)


def test_lasso():
    y = DESIGN @ WEIGHTS
    options = {"tolerance": 1e-10, "l1_regularizer": 20.0, "maximum_iterations": 10}
    found = tf.function(lambda: tfp.glm.fit_sparse(DESIGN, y, tfp.glm.Normal(), np.zeros(3), **options))()[0]
    assert found[1] == 0
    assert_allclose((DESIGN.T @ (y - DESIGN @ found.numpy()))[::2], [20, -20], rtol=1e-2)


def squared_exponential(a, b, length=0.5):
    return np.exp(-0.5 * ((a - b.T) / length) ** 2)


def test_gaussian_process_regression():
    kernel = kernels.ExponentiatedQuadratic(np.float64(1), np.float64(0.5))
    gain = np.linalg.solve(squared_exponential(X, X) + 0.1 * np.eye(12), squared_exponential(X, NEW)).T
    covariance = squared_exponential(NEW, NEW) - gain @ squared_exponential(X, NEW)

    @tf.function(input_signature=[tf.TensorSpec([None, 1], tf.float64)])
    def predict(x):
        direct = tfd.GaussianProcessRegressionModel(kernel, x, X, Y, np.float64(0.1), np.float64(0))
        kept = tfd.GaussianProcess(kernel, X, observation_noise_variance=0.1).posterior_predictive(Y, x)
        student = tfd.StudentTProcessRegressionModel(np.float64(5), kernel, x, X, Y, np.float64(0.1))
        return [direct.mean(), kept.mean(), student.mean()], direct.covariance(), direct.sample(3, seed=SEED)

    means, found, draws = predict(NEW)
    assert_allclose(means, [gain @ Y] * 3, atol=1e-4)
    assert_allclose(found, covariance, atol=1e-4)
    assert draws.shape == (3, 2)


def test_a_length_scale_is_learnt():
    length = tfp.util.TransformedVariable(1.0, tfb.Exp(), dtype=tf.float64)
    gp = tfd.GaussianProcess(kernels.ExponentiatedQuadratic(None, length), X, observation_noise_variance=0.1)
    stop = tfp.optimizer.convergence_criteria.LossNotDecreasing(atol=1e-9, min_num_steps=150)
    tfp.math.minimize(lambda: -gp.log_prob(Y), 300, tf_keras.optimizers.legacy.Adam(0.05), stop)

    def loss(length):
        return -scipy.stats.multivariate_normal(
            cov=squared_exponential(X, X, length) + 0.1 * np.eye(12)
        ).logpdf(Y)

    assert_allclose(length, scipy.optimize.minimize_scalar(loss, bounds=(0.1, 2)).x, rtol=0.01)


def test_a_variational_process_has_tensorflows_loss():
    kernel, noise = kernels.MaternFiveHalves(np.float64(1), np.float64(0.5)), np.float64(0.1)
    Process = tfd.VariationalGaussianProcess

    @tf.function
    def loss():
        loc, scale = Process.optimal_variational_posterior(kernel, X, X, Y, noise)
        process = Process(kernel, X, X, loc, scale, observation_noise_variance=noise)
        return process.variational_loss(Y)

    assert_allclose(loss(), 30.36872, rtol=1e-6)


def test_a_flow_keeps_its_mass():
    def conditioner(x, width):
        return tf.sin(x), 0.3 * tf.tanh(x)

    def earlier(x):
        return conditioner(tf.pad(x[..., :1], [[0, 0], [1, 0]]), 2)

    flow = tfb.Chain(
        [tfb.RealNVP(1, None, conditioner), tfb.Permute([1, 0]), tfb.MaskedAutoregressiveFlow(earlier)]
    )
    model = tfd.TransformedDistribution(tfd.MultivariateNormalDiag([0.0, 0.0]), flow)
    grid = np.float32(np.mgrid[-8:8:0.1, -8:8:0.1].reshape(2, -1).T)
    density = tf.function(model.prob)(grid).numpy()
    assert_allclose(density.sum() * 0.01, 1, atol=0.005)
    assert_allclose(np.mean(tf.function(model.sample)(5000, seed=SEED), 0), 0.01 * density @ grid, atol=0.08)
