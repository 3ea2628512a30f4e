"""TensorFlow Probability's higher-level workflows. Several need a Keras 2 optimiser."""

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
import tf_keras

tfd, tfb = tfp.distributions, tfp.bijectors
RTOL = 5e-3
SERIES = (np.arange(24) * 0.3 + np.tile([1.0, -1.0, 0.5, -0.5], 6)).astype("f")


def case_variational_fit():
    q = tfp.experimental.vi.build_factored_surrogate_posterior([2], seed=[1, 2])
    goal = tfd.MultivariateNormalDiag([1.0, -1.0], [0.5, 2.0])
    tfp.vi.fit_surrogate_posterior(
        goal.log_prob, q, tf_keras.optimizers.Adam(0.05), 400, sample_size=32, seed=[1, 2]
    )
    return np.abs(q.mean() - [1.0, -1.0]) < 0.4, np.abs(q.stddev() / [0.5, 2.0] - 1) < 0.3


def case_minimize():
    x = tf.Variable([0.0, 0.0])
    losses = tfp.math.minimize(lambda: tf.reduce_sum((x - [1.0, 2.0]) ** 2), 30, tf_keras.optimizers.SGD(0.1))
    return losses[-1] < 1e-3, x


def case_structural_time_series():
    model = tfp.sts.Sum(
        [
            tfp.sts.LocalLinearTrend(observed_time_series=SERIES),
            tfp.sts.Seasonal(4, observed_time_series=SERIES),
        ],
        observed_time_series=SERIES,
    )
    values = [tf.constant(0.1)] * 4
    score = tf.function(lambda v: model.joint_distribution(SERIES).log_prob(*v))
    return score(values), tfp.sts.forecast(model, SERIES, [v[None] for v in values], 3).mean()


def case_windowed_nuts():
    @tfd.JointDistributionCoroutineAutoBatched
    def model():
        spread = yield tfd.LogNormal(0.0, 0.5, name="spread")
        centre = yield tfd.Normal(0.0, 10.0, name="centre")
        yield tfd.Normal(centre * tf.ones(24), spread, name="seen")

    run = tf.function(
        lambda: tfp.experimental.mcmc.windowed_adaptive_nuts(
            200, model, n_chains=4, num_adaptation_steps=150, seed=[1, 2], seen=SERIES
        )[0],
        autograph=False,
    )
    return abs(float(tf.reduce_mean(run().centre)) - float(SERIES.mean())) < 0.2


def case_other_kernels():
    goal = tfd.Normal(2.0, 1.0).log_prob
    kernels = [
        tfp.mcmc.MetropolisAdjustedLangevinAlgorithm(goal, 1.0),
        tfp.mcmc.SliceSampler(goal, 1.0, 3),
        tfp.mcmc.ReplicaExchangeMC(goal, [1.0, 0.3], lambda f: tfp.mcmc.HamiltonianMonteCarlo(f, 0.5, 3)),
    ]
    means = [
        tf.function(lambda: tfp.mcmc.sample_chain(400, tf.zeros(8), kernel=k, trace_fn=None, seed=[1, 2]))()
        for k in kernels
    ]
    return [abs(float(tf.reduce_mean(m[50:])) - 2.0) < 0.2 for m in means]


def case_particle_filter():
    run = tf.function(
        lambda: tfp.experimental.mcmc.particle_filter(
            SERIES[:8],
            tfd.Normal(0.0, 2.0),
            lambda _, x: tfd.Normal(x, 1.0),
            lambda _, x: tfd.Normal(x, 1.0),
            2000,
            seed=[1, 2],
        )
    )
    return -17.0 < float(tf.reduce_sum(run()[3])) < -12.0
