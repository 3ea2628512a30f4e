"""TensorFlow Probability's joint distributions, samplers and variational fits, against known answers."""

import collections

import numpy as np
import pytest
import scipy.stats
import tensorflow as tf
import tensorflow_probability as tfp
import tf_keras
from numpy.testing import assert_allclose

tfd, tfb, mcmc, extra = tfp.distributions, tfp.bijectors, tfp.mcmc, tfp.experimental.mcmc
SEED = (1, 2)
# A normal mean with a standard normal prior and unit noise has this posterior.
SEEN = np.float32([1.2, 0.4, 2.1, 1.5])
MEAN, STDDEV = SEEN.sum() / 5, 5**-0.5
EVIDENCE = scipy.stats.multivariate_normal(np.zeros(4), np.eye(4) + 1).logpdf(SEEN)


def likelihood(m):
    return tf.reduce_sum(tfd.Normal(m[..., None], 1.0).log_prob(SEEN), -1)


def posterior(m):
    return tfd.Normal(0.0, 1.0).log_prob(m) + likelihood(m)


def check_draws(draws):
    assert_allclose([np.mean(draws), np.std(draws)], [MEAN, STDDEV], atol=0.06)


def named_model():
    return tfd.JointDistributionNamedAutoBatched(
        {"m": tfd.Normal(0.0, 1.0), "seen": lambda m: tfd.Sample(tfd.Normal(m, 1.0), 4)}
    )


def test_every_kind_of_joint_distribution_agrees():
    Pair = collections.namedtuple("Pair", "m seen")

    def story():
        m = yield tfd.JointDistributionCoroutine.Root(tfd.Normal(0.0, 1.0, name="m"))
        yield tfd.Sample(tfd.Normal(m, 1.0), 4, name="seen")

    parts = [tfd.Normal(0.0, 1.0), lambda m: tfd.Sample(tfd.Normal(m, 1.0), 4)]
    models = [
        named_model(),
        tfd.JointDistributionSequential(parts),
        tfd.JointDistributionSequentialAutoBatched(parts),
        tfd.JointDistributionNamed(Pair(*parts)),
        tfd.JointDistributionCoroutine(story),
    ]
    m = tf.constant([0.0, 1.0, 2.0])
    for model in models:
        value = tf.nest.pack_sequence_as(model.dtype, [m, SEEN])
        assert_allclose(tf.function(model.log_prob)(value), posterior(m), rtol=1e-5)
        draws = tf.nest.flatten(tf.function(model.sample)([50, 40], seed=SEED))
        assert draws[1].shape == (50, 40, 4)
        assert_allclose(np.var(draws[1]), 2, atol=0.2)


def test_a_hierarchy_with_constraints_and_groups():
    group = np.int32([0, 0, 1, 2, 2, 2])
    counts = np.float32([1, 0, 4, 2, 3, 1])

    @tfd.JointDistributionCoroutineAutoBatched
    def model():
        rates = yield tfd.Sample(tfd.Gamma(2.0, 1.0), 3, name="rates")
        yield tfd.Beta(2.0, 3.0, name="shares")
        yield tfd.CholeskyLKJ(2, 2.0, name="root")
        yield tfd.Poisson(tf.gather(rates, group), name="counts")

    pinned = model.experimental_pin(counts=counts)

    @tf.function
    def run():
        kernel = mcmc.TransformedTransitionKernel(
            mcmc.NoUTurnSampler(pinned.unnormalized_log_prob, 0.3),
            pinned.experimental_default_event_space_bijector(),
        )
        start = pinned.sample_unpinned(8, seed=SEED)
        return mcmc.sample_chain(400, start, kernel=kernel, num_burnin_steps=50, trace_fn=None, seed=SEED)

    draws = run()
    assert_allclose(np.mean(draws.rates, (0, 1)), [3 / 3, 6 / 2, 8 / 4], rtol=0.1)
    assert_allclose(np.mean(draws.shares, (0, 1)), 0.4, atol=0.03)


def hmc(step=0.3):
    return mcmc.HamiltonianMonteCarlo(posterior, step, 3)


KERNELS = {
    "uniform walk": lambda: mcmc.RandomWalkMetropolis(posterior, mcmc.random_walk_uniform_fn(1.0)),
    "metropolis": lambda: mcmc.MetropolisHastings(mcmc.UncalibratedLangevin(posterior, 0.3)),
    "elliptical": lambda: extra.EllipticalSliceSampler(
        lambda seed: tfd.Normal(tf.zeros(16), 1.0).sample(seed=seed), likelihood
    ),
    "mass": lambda: extra.DiagonalMassMatrixAdaptation(
        extra.PreconditionedHamiltonianMonteCarlo(posterior, 0.25, 3),
        tfp.experimental.stats.RunningVariance.from_stats(10.0, tf.zeros(16), tf.ones(16)),
    ),
    "preconditioned nuts": lambda: extra.PreconditionedNoUTurnSampler(posterior, 0.3),
    "trajectory": lambda: mcmc.DualAveragingStepSizeAdaptation(
        extra.GradientBasedTrajectoryLengthAdaptation(hmc(), 80), 80
    ),
    "thinning": lambda: extra.ThinningKernel(hmc(), 2),
}


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_kernels(kernel):
    options = {"num_burnin_steps": 100, "trace_fn": None, "seed": SEED}
    check_draws(tf.function(lambda: mcmc.sample_chain(400, tf.zeros(16), kernel=kernel(), **options))())


def test_a_chain_runs_eagerly_with_its_whole_trace():
    states, trace = mcmc.sample_chain(5, tf.zeros(3), kernel=hmc(), trace_fn=lambda _, r: r, seed=3)
    assert_allclose(trace.accepted_results.target_log_prob, posterior(states), rtol=1e-5)


def test_streaming_reducers():
    reducers = [extra.ExpectationsReducer(), extra.VarianceReducer(), extra.PotentialScaleReductionReducer()]
    run = tf.function(lambda: extra.sample_fold(600, tf.zeros(8), kernel=hmc(), reducer=reducers, seed=SEED))
    mean, variance, rhat = run()[0]
    assert_allclose([np.mean(mean), np.mean(variance), rhat], [MEAN, STDDEV**2, 1], atol=0.05)


def test_windowed_hmc():
    options = {"n_chains": 8, "num_adaptation_steps": 200, "num_leapfrog_steps": 2, "seed": SEED}
    draws, _ = tf.function(lambda: extra.windowed_adaptive_hmc(400, named_model(), seen=SEEN, **options))()
    check_draws(draws["m"])


def test_snaper():
    run = tf.function(lambda: extra.sample_snaper_hmc(posterior, 200, init_state=tf.zeros(32), seed=SEED))
    check_draws(run().trace[0])


def test_annealing_finds_the_evidence():
    prior = tfd.Normal(0.0, 1.0)

    @tf.function
    def run():
        start = prior.sample(500, seed=SEED)
        return mcmc.sample_annealed_importance_chain(
            50, prior.log_prob, posterior, start, lambda f: mcmc.HamiltonianMonteCarlo(f, 0.3, 2), seed=SEED
        )

    assert_allclose(tfp.math.reduce_logmeanexp(run()[1]), EVIDENCE, atol=0.1)


def test_sequential_monte_carlo():
    prior = tfd.Normal(0.0, 1.0)
    start = prior.sample(2000, seed=SEED)
    run = tf.function(lambda: extra.sample_sequential_monte_carlo(prior.log_prob, likelihood, start, seed=3))
    check_draws(run()[1])


def test_particle_trajectories():
    walk = tfd.Normal(0.0, 1.0), lambda _, x: tfd.Normal(x, 0.5), lambda _, x: tfd.Normal(x, 1.0)
    paths, steps = tf.function(lambda: extra.infer_trajectories(SEEN, *walk, 4000, seed=SEED))()
    prior = 1 + 0.25 * np.minimum.outer(range(4), range(4))
    total = prior + np.eye(4)
    assert_allclose(np.mean(paths, 1), prior @ np.linalg.solve(total, SEEN), atol=0.1)
    assert_allclose(np.sum(steps), scipy.stats.multivariate_normal(cov=total).logpdf(SEEN), atol=0.1)


def test_halton_and_monte_carlo():
    points = tf.function(lambda: mcmc.sample_halton_sequence(2, 1000, seed=SEED))()
    assert_allclose(tfp.monte_carlo.expectation(lambda x: x[:, 0] * x[:, 1], points), 0.25, atol=0.005)


SURROGATES = {
    "factored": lambda d: tfp.experimental.vi.build_factored_surrogate_posterior(d.event_shape, seed=SEED),
    "affine": lambda d: tfp.experimental.vi.build_affine_surrogate_posterior(
        d.event_shape, "tril", seed=SEED
    ),
    "structured": lambda d: tfp.experimental.vi.build_asvi_surrogate_posterior(
        tfd.JointDistributionNamed({"m": tfd.Normal(0.0, 1.0)}), seed=SEED
    ),
}


@pytest.mark.parametrize("build", SURROGATES.values(), ids=SURROGATES)
def test_surrogate_posteriors(build):
    pinned = named_model().experimental_pin(seen=SEEN)
    q = build(pinned)
    adam = tf_keras.optimizers.Adam(tf_keras.optimizers.schedules.ExponentialDecay(0.1, 200, 0.1))
    losses = tfp.vi.fit_surrogate_posterior(pinned.log_prob, q, adam, 400, sample_size=64, seed=SEED)
    assert_allclose(-np.mean(losses[-20:]), EVIDENCE, atol=0.05)
    check_draws(q.sample(4000, seed=SEED)["m"])


def test_a_gamma_surrogate_with_importance_weights():
    q = tfp.experimental.util.make_trainable(tfd.Gamma, seed=SEED)
    options = {"sample_size": 32, "importance_sample_size": 2, "jit_compile": True, "seed": SEED}
    tfp.vi.fit_surrogate_posterior(tfd.Gamma(3.0, 2.0).log_prob, q, tf.optimizers.Adam(0.03), 600, **options)
    assert_allclose(q.mean(), 1.5, rtol=0.15)


def test_gradients_of_draws_with_unknown_sizes():
    @tf.function(input_signature=[tf.TensorSpec([None, None]), tf.TensorSpec([None])])
    def slopes(a, x):
        return tfp.math.value_and_gradient(lambda a, x: tfp.math.owens_t(a, x) + tfp.math.lbeta(a, x), a, x)[
            1
        ]

    for a in (tf.constant([[1.0], [2.0]]), tf.constant([[1.0, 2.0, 0.5]])):
        x = tf.constant([0.5, 1.0, 3.0])
        for found, expected in zip(slopes(a, x), slopes.python_function(a, x), strict=True):
            assert_allclose(found, expected, rtol=1e-4)


def test_keras_2_layers_refuse():
    for make in (tfp.layers.DenseFlipout, tfp.layers.IndependentNormal, tfb.AutoregressiveNetwork):
        with pytest.raises(NotImplementedError, match="none of Keras 2's layers"):
            make(2)


def test_one_graph_samples_for_any_amount_of_data():
    @tf.function(input_signature=[tf.TensorSpec([None]), tf.TensorSpec([None])])
    def run(seen, start):
        def target(m):
            return tfd.Normal(0.0, 1.0).log_prob(m) + tf.reduce_sum(
                tfd.Normal(m[:, None], 1.0).log_prob(seen), 1
            )

        kernel = mcmc.NoUTurnSampler(target, 0.3)
        return mcmc.sample_chain(300, start, kernel=kernel, num_burnin_steps=50, trace_fn=None, seed=SEED)

    check_draws(run(SEEN, tf.zeros(8)))


def test_a_bad_argument_is_reported_at_the_users_line():
    density = tf.function(lambda scale: tfd.Normal(0.0, scale, validate_args=True).log_prob(1.0))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)must be positive.*test_tfp_sampling\.py"):
        density(tf.constant(-1.0))
