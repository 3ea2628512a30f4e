"""The workloads as a user of TensorFlow Probability or GPflow writes them."""

import gpflow
import inputs
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

tfd = tfp.distributions


def _call(function, *arrays):
    compiled, tensors = tf.function(function, autograph=False), [tf.constant(a) for a in arrays]
    return lambda: compiled(*tensors)


def _close_to(draws, mean, deviation):
    centred = tf.abs(tf.reduce_mean(draws, 0) - mean) < 0.5 * deviation
    spread = tf.abs(tf.math.reduce_std(draws, 0) - deviation) < 0.35 * deviation
    return tf.cast(tf.concat([centred, spread], 0), tf.float32)


def _loss_and_gradient_norms(loss_of, parameters, *batch):
    variables = [p.unconstrained_variable for p in parameters]

    def step(*batch):
        with tf.GradientTape() as tape:
            loss = loss_of(*batch)
        return tf.stack([loss, *(tf.norm(g) for g in tape.gradient(loss, variables))])

    return _call(step, *batch)


def hmc_logistic():
    truth = inputs.logistic_posterior()

    def sample(x, y, seed):
        def log_prob(w):
            prior = tf.reduce_sum(tfd.Normal(0.0, 1.0).log_prob(w))
            return prior + tf.reduce_sum(tfd.Bernoulli(logits=tf.linalg.matvec(x, w)).log_prob(y))

        kernel = tfp.mcmc.HamiltonianMonteCarlo(log_prob, inputs.HMC_STEP_SIZE, inputs.HMC_LEAPFROGS)
        draws = tfp.mcmc.sample_chain(inputs.HMC_STEPS, tf.zeros(10), kernel=kernel, trace_fn=None, seed=seed)
        return _close_to(draws[inputs.HMC_BURN_IN :], *truth)

    return _call(sample, *inputs.logistic_data(), np.int32([1, 2]))


def nuts_eight_schools():
    truth = inputs.schools_posterior()

    def log_prob(mu, log_tau, z):
        prior = tfd.Normal(0.0, 10.0).log_prob(mu) + tfd.Normal(1.0, 1.0).log_prob(log_tau)
        seen = tfd.Normal(mu[..., None] + tf.exp(log_tau)[..., None] * z, inputs.ERRORS)
        return prior + tf.reduce_sum(tfd.Normal(0.0, 1.0).log_prob(z) + seen.log_prob(inputs.EFFECTS), -1)

    def sample(seed):
        chains = inputs.NUTS_CHAINS
        start = [tf.zeros(chains), tf.zeros(chains), tf.zeros([chains, 8])]
        kernel = tfp.mcmc.NoUTurnSampler(log_prob, inputs.NUTS_STEP_SIZE)
        mu, log_tau, _ = tfp.mcmc.sample_chain(
            inputs.NUTS_STEPS, start, kernel=kernel, trace_fn=None, seed=seed
        )
        draws = tf.stack([mu, log_tau], -1)[inputs.NUTS_BURN_IN :]
        return _close_to(tf.reshape(draws, [-1, 2]), *truth)

    return _call(sample, np.int32([1, 2]))


def lbfgs_rosenbrock():
    def rosenbrock(p):
        return tf.reduce_sum(100 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2)

    def minimize(start):
        return tfp.optimizer.lbfgs_minimize(
            lambda p: tfp.math.value_and_gradient(rosenbrock, p), start, max_iterations=300, tolerance=1e-8
        ).position

    return _call(minimize, np.zeros(20))


def dormand_prince():
    def slope(_, y):
        return tf.stack([1.5 * y[0] - y[0] * y[1], y[0] * y[1] - 3 * y[1]])

    def solve(start):
        solver = tfp.math.ode.DormandPrince(rtol=1e-7, atol=1e-9)
        return solver.solve(slope, inputs.ODE_TIMES[0], start, inputs.ODE_TIMES[1:]).states

    return _call(solve, np.array([2.0, 1.0]))


def kalman_gradient():
    def gradient(noise, series):
        def log_likelihood(noise):
            return tfd.LinearGaussianStateSpaceModel(
                num_timesteps=series.shape[0],
                transition_matrix=[[1.0, 1.0], [0.0, 1.0]],
                transition_noise=tfd.MultivariateNormalDiag(scale_diag=noise),
                observation_matrix=[[1.0, 0.0]],
                observation_noise=tfd.MultivariateNormalDiag(scale_diag=[0.5]),
                initial_state_prior=tfd.MultivariateNormalDiag(scale_diag=[1.0, 1.0]),
            ).log_prob(series)

        value, slope = tfp.math.value_and_gradient(log_likelihood, noise)
        return tf.concat([value[None], slope], 0)

    return _call(gradient, np.float32([0.5, 0.1]), inputs.random_walk())


def gpr_gradient():
    kernel = gpflow.kernels.Matern52(lengthscales=np.ones(3))
    model = gpflow.models.GPR(inputs.regression_data(200), kernel)
    parameters = kernel.lengthscales, kernel.variance, model.likelihood.variance
    return _loss_and_gradient_norms(model.training_loss, parameters)


def svgp_gradient():
    z, mean, root = inputs.inducing_state()
    kernel = gpflow.kernels.Matern52(lengthscales=np.ones(3))
    model = gpflow.models.SVGP(kernel, gpflow.likelihoods.Gaussian(), z, q_mu=mean, q_sqrt=root[None])
    parameters = kernel.lengthscales, kernel.variance, model.likelihood.variance
    parameters += model.inducing_variable.Z, model.q_mu, model.q_sqrt
    return _loss_and_gradient_norms(
        lambda x, y: model.training_loss((x, y)), parameters, *inputs.regression_data(256)
    )
