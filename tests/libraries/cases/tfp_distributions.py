"""TensorFlow Probability's distributions and bijectors, as a modeller uses them."""

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

tfd, tfb = tfp.distributions, tfp.bijectors
RTOL = 1e-3


def case_scalar_densities():
    @tf.function
    def densities(x):
        family = [
            tfd.Normal(0.5, 2.0),
            tfd.Gamma(2.0, 3.0),
            tfd.Beta(2.0, 5.0),
            tfd.StudentT(4.0, 0.0, 1.5),
            tfd.LogNormal(0.0, 0.5),
            tfd.HalfCauchy(0.0, 1.0),
            tfd.Weibull(1.5, 2.0),
        ]
        return [d.log_prob(x) for d in family], [d.cdf(x) for d in family]

    return densities(tf.constant([0.1, 0.4, 0.9]))


def case_counts():
    k = tf.constant([0.0, 1.0, 4.0])
    return [
        tfd.Poisson(2.5).log_prob(k),
        tfd.Binomial(6.0, probs=0.3).log_prob(k),
        tfd.NegativeBinomial(3.0, probs=0.4).log_prob(k),
        tfd.Categorical(logits=[0.0, 1.0, -1.0]).entropy(),
    ]


def case_multivariate_normal_and_kl():
    @tf.function
    def both(scale):
        p = tfd.MultivariateNormalTriL([0.0, 1.0], scale)
        q = tfd.MultivariateNormalDiag([0.5, 0.5], [1.0, 2.0])
        return p.log_prob([[0.0, 0.0], [1.0, 2.0]]), p.kl_divergence(q), p.covariance()

    return both(tf.constant([[1.0, 0.0], [0.6, 0.8]]))


def case_sample_moments():
    draw = tf.function(lambda: tfd.Gamma([2.0, 6.0], 2.0).sample(20000, seed=[1, 2]))
    return np.abs(draw().numpy().mean(0) - [1.0, 3.0]) < 0.05


def case_bijector_chain():
    chain = tfb.Chain([tfb.Shift(1.0), tfb.Scale(2.0), tfb.Softplus()])
    run = tf.function(
        lambda x: (chain.forward(x), chain.inverse(x + 3.0), chain.forward_log_det_jacobian(x, 1))
    )
    return run(tf.constant([-1.0, 0.0, 2.0]))


def case_mixture_gradient():
    @tf.function
    def slope(loc):
        def nll(m):
            mix = tfd.MixtureSameFamily(tfd.Categorical(probs=[0.3, 0.7]), tfd.Normal(m, [1.0, 0.5]))
            return -tf.reduce_sum(mix.log_prob([-1.0, 0.2, 2.0]))

        return tfp.math.value_and_gradient(nll, loc)

    return slope(tf.constant([-0.5, 1.0]))


def case_joint_coroutine():
    @tfd.JointDistributionCoroutineAutoBatched
    def model():
        spread = yield tfd.HalfNormal(1.0, name="spread")
        centre = yield tfd.Normal(0.0, 2.0, name="centre")
        yield tfd.Normal(centre * tf.ones(3), spread, name="seen")

    score = tf.function(lambda s, c: model.log_prob(spread=s, centre=c, seen=[0.1, 0.5, -0.3]))
    return score(tf.constant([0.5, 1.0]), tf.constant([0.0, 0.3])), list(
        model.sample(4, seed=[1, 2]).seen.shape
    )


def case_distribution_as_argument_and_result():
    widen = tf.function(lambda d: tfd.Normal(d.loc, d.scale * 2.0))
    return widen(tfd.Normal(tf.constant(1.0), tf.constant(3.0))).stddev()


def case_transformed_variable():
    scale = tfp.util.TransformedVariable(2.0, tfb.Softplus())
    d = tfd.Normal(tf.Variable(0.0), scale)

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = -tf.reduce_mean(d.log_prob([1.0, 2.0, 3.0]))
        for v, g in zip(d.trainable_variables, tape.gradient(loss, d.trainable_variables)):
            v.assign_sub(0.3 * g)

    for _ in range(20):
        step()
    return d.mean(), d.stddev()


def case_gaussian_process():
    x = np.linspace(-1, 1, 8)[:, None]
    kernel = tfp.math.psd_kernels.MaternThreeHalves(np.float64(1.2), np.float64(0.7))
    gp = tfd.GaussianProcess(kernel, x, observation_noise_variance=np.float64(0.1))
    return tf.function(gp.log_prob)(np.sin(3 * x[:, 0]))


def case_kalman_filter():
    model = tfd.LinearGaussianStateSpaceModel(
        num_timesteps=12,
        transition_matrix=[[1.0, 1.0], [0.0, 1.0]],
        transition_noise=tfd.MultivariateNormalDiag(scale_diag=[0.1, 0.05]),
        observation_matrix=[[1.0, 0.0]],
        observation_noise=tfd.MultivariateNormalDiag(scale_diag=[0.5]),
        initial_state_prior=tfd.MultivariateNormalDiag(scale_diag=[1.0, 1.0]),
    )
    return tf.function(model.log_prob)(tf.reshape(tf.range(12.0) * 0.4, [12, 1]))


def case_hidden_markov():
    hmm = tfd.HiddenMarkovModel(
        tfd.Categorical(probs=[0.7, 0.3]),
        tfd.Categorical(probs=[[0.9, 0.1], [0.2, 0.8]]),
        tfd.Normal([0.0, 3.0], [1.0, 1.0]),
        num_steps=6,
    )
    seen = tf.constant([0.1, -0.4, 2.9, 3.2, 2.5, 0.3])
    return tf.function(lambda y: (hmm.log_prob(y), hmm.posterior_mode(y)))(seen)
