"""GPflow: exact and sparse regression, and classification."""

import gpflow
import numpy as np
import tensorflow as tf

RTOL = 5e-3
X = np.linspace(0, 4, 30)[:, None]
Y = np.sin(2 * X) + 0.2 * np.random.RandomState(0).randn(30, 1)
NEW = np.array([[0.5], [4.5]])


def case_kernels():
    k = gpflow.kernels
    return (k.Matern32(lengthscales=0.7) * k.Periodic(k.SquaredExponential()) + k.Linear())(X[:3])


def case_gpr_fit():
    model = gpflow.models.GPR((X, Y), gpflow.kernels.Matern52())
    gpflow.optimizers.Scipy().minimize(model.training_loss, model.trainable_variables)
    return model.log_marginal_likelihood(), model.kernel.lengthscales.numpy(), model.predict_y(NEW)


def case_prior_and_summary():
    import tensorflow_probability as tfp

    model = gpflow.models.GPR((X, Y), gpflow.kernels.SquaredExponential())
    model.kernel.variance.prior = tfp.distributions.Gamma(np.float64(2), np.float64(2))
    gpflow.set_trainable(model.likelihood, False)
    return (
        model.log_posterior_density(),
        sorted(gpflow.utilities.parameter_dict(model)),
        len(model.trainable_variables),
    )


def case_sgpr_fit():
    model = gpflow.models.SGPR((X, Y), gpflow.kernels.SquaredExponential(), X[::4].copy())
    gpflow.set_trainable(model.inducing_variable, False)
    gpflow.optimizers.Scipy().minimize(model.training_loss, model.trainable_variables)
    return model.elbo(), model.posterior().predict_f(NEW)


def case_svgp_natural_gradient():
    model = gpflow.models.SVGP(
        gpflow.kernels.SquaredExponential(), gpflow.likelihoods.Bernoulli(), X[::5].copy()
    )
    loss = model.training_loss_closure((X, (Y > 0).astype(float)))
    natural = gpflow.optimizers.NaturalGradient(0.5)
    step = tf.function(lambda: natural.minimize(loss, [(model.q_mu, model.q_sqrt)]))
    for _ in range(5):
        step()
    return loss(), model.predict_y(NEW)[0]


def case_svgp_adam():
    model = gpflow.models.SVGP(
        gpflow.kernels.Matern32(), gpflow.likelihoods.Gaussian(), X[::5].copy(), num_data=30
    )
    adam = gpflow.keras.tf_keras.optimizers.Adam(0.05)
    step = tf.function(lambda: adam.minimize(lambda: model.training_loss((X, Y)), model.trainable_variables))
    for _ in range(10):
        step()
    return model.elbo((X, Y))
