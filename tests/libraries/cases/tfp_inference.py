"""TensorFlow Probability's samplers, optimisers and solvers."""

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

tfd, tfb = tfp.distributions, tfp.bijectors
RTOL = 5e-3
CENTRE, SPREAD = np.float32([1.0, -2.0, 0.5]), np.float32([1.0, 0.5, 2.0])


def target(x):
    return tf.reduce_sum(tfd.Normal(CENTRE, SPREAD).log_prob(x), -1)


def moments_are_right(kernel, steps=1000):
    @tf.function(autograph=False)
    def run():
        return tfp.mcmc.sample_chain(
            steps, tf.zeros([8, 3]), kernel=kernel, num_burnin_steps=300, trace_fn=None, seed=[3, 4]
        )

    draws = run().numpy().reshape(-1, 3)
    return [
        bool(np.all(np.abs(draws.mean(0) - CENTRE) < 0.2 * SPREAD)),
        bool(np.all(np.abs(draws.std(0) / SPREAD - 1) < 0.15)),
    ]


def case_random_walk():
    return moments_are_right(tfp.mcmc.RandomWalkMetropolis(target), 4000)


def case_hmc():
    return moments_are_right(tfp.mcmc.HamiltonianMonteCarlo(target, step_size=0.3, num_leapfrog_steps=7))


def case_nuts_with_dual_averaging():
    nuts = tfp.mcmc.NoUTurnSampler(target, step_size=0.1)
    return moments_are_right(tfp.mcmc.DualAveragingStepSizeAdaptation(nuts, num_adaptation_steps=250))


def case_constrained_hmc_with_autograph():
    inner = tfp.mcmc.HamiltonianMonteCarlo(tfd.Gamma(4.0, 2.0).log_prob, step_size=0.2, num_leapfrog_steps=4)
    kernel = tfp.mcmc.SimpleStepSizeAdaptation(tfp.mcmc.TransformedTransitionKernel(inner, tfb.Exp()), 200)

    @tf.function
    def run():
        draws = tfp.mcmc.sample_chain(
            1500, tf.ones([8]), kernel=kernel, num_burnin_steps=300, trace_fn=None, seed=[5, 6]
        )
        return (
            tf.reduce_mean(draws),
            tfp.mcmc.potential_scale_reduction(draws),
            tfp.mcmc.effective_sample_size(draws),
        )

    mean, rhat, ess = run()
    return [abs(float(mean) - 2.0) < 0.1, float(rhat) < 1.1, float(tf.reduce_sum(ess)) > 200]


def valley(p):
    return tf.reduce_sum(50.0 * (p[1:] - p[:-1] ** 2) ** 2 + (1.0 - p[:-1]) ** 2)


def case_lbfgs():
    fit = tf.function(
        lambda p: tfp.optimizer.lbfgs_minimize(
            lambda q: tfp.math.value_and_gradient(valley, q), p, max_iterations=200, tolerance=1e-9
        )
    )
    found = fit(tf.constant([-1.0, 0.5, 0.0, 2.0], tf.float64))
    return found.converged, found.position


def case_nelder_mead():
    fit = tf.function(
        lambda p: tfp.optimizer.nelder_mead_minimize(valley, initial_vertex=p, func_tolerance=1e-12).position
    )
    return fit(tf.constant([-1.0, 0.5], tf.float64))


def prey(t, y, rate):
    return tf.stack([rate * y[0] - y[0] * y[1], y[0] * y[1] - y[1]])


def case_dormand_prince_with_adjoint():
    @tf.function
    def run(rate):
        with tf.GradientTape() as tape:
            tape.watch(rate)
            path = (
                tfp.math.ode.DormandPrince(rtol=1e-7, atol=1e-9)
                .solve(
                    prey, 0.0, tf.constant([2.0, 1.0], tf.float64), [1.0, 2.0, 4.0], constants={"rate": rate}
                )
                .states
            )
            last = path[-1, 0]
        return path, tape.gradient(last, rate)

    return run(tf.constant(1.5, tf.float64))


def case_bdf():
    run = tf.function(
        lambda y: (
            tfp.math.ode.BDF(rtol=1e-6, atol=1e-9)
            .solve(lambda t, y: prey(t, y, 1.5), 0.0, y, [1.0, 2.0])
            .states
        )
    )
    return run(tf.constant([2.0, 1.0], tf.float64))


def case_root_and_interpolation():
    root = tf.function(lambda c: tfp.math.find_root_chandrupatla(lambda x: x**3 - c, 0.0, 5.0).estimated_root)
    return (
        root(tf.constant([2.0, 27.0])),
        tfp.math.interp_regular_1d_grid([0.25, 0.8], 0.0, 1.0, [0.0, 1.0, 4.0]),
        tfp.stats.percentile(tf.range(20.0), [10.0, 50.0], interpolation="linear"),
    )


def case_glm():
    x = np.random.RandomState(0).randn(60, 3).astype("f")
    y = (x @ np.float32([1, -1, 0.5]) + np.random.RandomState(1).randn(60) > 0).astype("f")
    return tf.function(lambda: tfp.glm.fit(x, y, tfp.glm.Bernoulli())[0])()
