"""GPflow: a model for each main section of its manual."""

import copy
import gc
import pickle

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from gpflow import inducing_variables, kernels, likelihoods, models
from gpflow.keras import tf_keras
from gpflow.utilities import parameter_dict

RTOL = 2e-3
tfd, f64 = tfp.distributions, np.float64
RANDOM = np.random.RandomState(1)
X = np.sort(RANDOM.uniform(0, 5, (24, 1)), 0)
Y = np.cos(1.5 * X) + 0.3 * X + 0.15 * RANDOM.randn(24, 1)
PAIR = np.hstack([Y, 2 - Y + 0.1 * RANDOM.randn(24, 1)])
PLANE = RANDOM.randn(5, 2)
NEW, Z = np.array([[0.7], [2.2], [5.5]]), np.linspace(0, 5, 5)[:, None]


def fit(model, loss=None, steps=12, **options):
    loss = loss or model.training_loss
    gpflow.optimizers.Scipy().minimize(loss, model.trainable_variables, options={"maxiter": steps}, **options)
    return loss()


def values(model):
    return {path: np.array(x) for path, x in parameter_dict(model).items()}


def case_regression_with_a_mean_function():
    model = models.GPR(
        (X, Y), kernels.SquaredExponential(), gpflow.functions.Linear() + gpflow.functions.Constant()
    )
    loss = fit(model)
    samples = model.predict_f_samples(NEW, 4)
    return (
        loss,
        model.predict_f(NEW, full_cov=True),
        model.predict_log_density((X[:3], Y[:3])),
        samples.shape.as_list(),
    )


def case_every_plain_kernel_and_its_gradient():
    k = kernels
    family = [
        k.RationalQuadratic(alpha=2.0),
        k.Matern12(lengthscales=[1.0, 2.0]),
        k.Exponential(),
        k.Cosine(),
        k.ArcCosine(1),
        k.Polynomial(2),
        k.White(0.1) + k.Constant(),
        k.Linear(active_dims=[1]) * k.Matern52(active_dims=[0]),
        k.Periodic(k.Matern32(), 1.5),
    ]

    @tf.function
    def sums(x):
        with tf.GradientTape() as tape:
            totals = [
                tf.reduce_sum(each(x, x[:3] + 0.5)) + tf.reduce_sum(each(x, full_cov=False))
                for each in family
            ]
        return totals, tape.gradient(totals, [each.trainable_variables for each in family])

    return sums(PLANE)


def case_a_kernel_of_ones_own():
    class Bridge(kernels.Kernel):
        def __init__(self):
            super().__init__(active_dims=[0])
            self.size = gpflow.Parameter(1.0, transform=gpflow.utilities.positive())

        def K(self, a, b=None):
            b = a if b is None else b
            return self.size * (tf.minimum(a, tf.transpose(b)) - a * tf.transpose(b) / 6)

        def K_diag(self, a):
            return self.size * (a - a * a / 6)[:, 0]

    model = models.GPR((X, Y), Bridge())
    return fit(model), model.predict_y(NEW)


def case_change_points():
    model = models.GPR(
        (X, Y), kernels.ChangePoints([kernels.Matern32(), kernels.Constant()], [2.5], steepness=3.0)
    )
    return fit(model, steps=5), model.kernel.locations.numpy()


def case_parameters_priors_and_transforms():
    model = models.GPR((X, Y), kernels.Matern32())
    model.kernel.lengthscales = gpflow.Parameter(1.0, transform=tfp.bijectors.Sigmoid(f64(0.5), f64(1.2)))
    model.kernel.variance.prior, model.kernel.variance.prior_on = tfd.Normal(f64(0), f64(1)), "unconstrained"
    model.likelihood.variance.assign(0.05)
    gpflow.set_trainable(model.likelihood, False)
    loss, table = fit(model), gpflow.utilities.tabulate_module_summary(model, "plain")
    return (
        loss,
        values(model),
        [v.name for v in model.variables],
        [row.split()[:5] for row in table.splitlines()],
    )


def case_noise_that_varies_with_the_input():
    noise = likelihoods.Gaussian(scale=gpflow.functions.Polynomial(1, w=[[0.5, 0.1]]))
    model = models.GPR((X, Y), kernels.Matern52(), likelihood=noise)
    return fit(model, steps=6), model.predict_y(NEW)


def case_binary_classification():
    model = models.VGP((X, (Y > 0.8).astype(float)), kernels.SquaredExponential(), likelihoods.Bernoulli())
    return fit(model, steps=8), model.predict_y(NEW)[0]


def case_several_classes():
    labels = np.digitize(Y, [0.3, 1.2]).astype(float)
    robust = likelihoods.MultiClass(3, invlink=likelihoods.RobustMax(3))
    model = models.SVGP(
        kernels.Matern32() + kernels.White(0.01), robust, Z.copy(), num_latent_gps=3, q_diag=True
    )
    return fit(model, model.training_loss_closure((X, labels)), 6), model.predict_y(NEW)[0]


def case_likelihoods():
    mean, variance, counts = 0.3 * Y[:4], np.full((4, 1), 0.2), np.array([[1.0], [0], [2], [1]])
    family = [
        (likelihoods.StudentT(), Y[:4]),
        (likelihoods.Poisson(), counts),
        (likelihoods.Gamma(), counts + 0.5),
        (likelihoods.Exponential(), counts + 0.5),
        (likelihoods.Beta(), counts / 4 + 0.2),
        (likelihoods.Ordinal(np.array([-1.5, -0.5, 0.5, 1.5])), counts + 1),
    ]

    @tf.function
    def measures(mean):
        return [
            (
                each.variational_expectations(X[:4], mean, variance, y),
                each.predict_log_density(X[:4], mean, variance, y),
                each.predict_mean_and_var(X[:4], mean, variance),
            )
            for each, y in family
        ]

    *others, ordinal = measures(mean)
    # TensorFlow gives NaN for whatever involves the infinite edges of the outer classes, as the mean does.
    return [*others, ordinal[:2]]


def case_sparse_bounds():
    collapsed, fitc = (kind((X, Y), kernels.Matern52(), Z.copy()) for kind in (models.SGPR, models.GPRFITC))
    conjugate = models.CGLB((X, Y), kernel=kernels.Matern52(), inducing_variable=Z.copy())
    return (
        fit(collapsed, steps=5),
        collapsed.upper_bound(),
        fitc.training_loss(),
        conjugate.elbo(),
        conjugate.predict_f(NEW),
    )


def case_minibatches_with_natural_gradients_and_adam():
    model = models.SVGP(kernels.SquaredExponential(), likelihoods.Gaussian(), Z.copy(), num_data=len(X))
    gpflow.set_trainable([model.q_mu, model.q_sqrt], False)
    batches = iter(tf.data.Dataset.from_tensor_slices((X, Y)).repeat().batch(10))
    loss = model.training_loss_closure(batches)
    natural, adam = gpflow.optimizers.NaturalGradient(0.1), tf_keras.optimizers.Adam(0.02)

    @tf.function
    def step():
        natural.minimize(loss, [(model.q_mu, model.q_sqrt, gpflow.optimizers.XiSqrtMeanVar())])
        adam.minimize(loss, model.trainable_variables)

    for _ in range(8):
        step()
    return model.elbo((X, Y)), values(model)


def case_one_natural_step_is_exact():
    model = models.VGP((X, Y), kernels.Matern32(), likelihoods.Gaussian(0.1))
    gpflow.optimizers.NaturalGradient(1.0).minimize(model.training_loss, [(model.q_mu, model.q_sqrt)])
    return model.elbo(), models.GPR((X, Y), kernels.Matern32(), noise_variance=0.1).log_marginal_likelihood()


def case_several_outputs():
    def points():
        return inducing_variables.InducingPoints(Z.copy())

    two = [kernels.Matern32(), kernels.SquaredExponential()]
    shared = inducing_variables.SharedIndependentInducingVariables(points())
    separate = inducing_variables.SeparateIndependentInducingVariables([points(), points()])
    found = []
    for kernel, inducing in [
        (kernels.SharedIndependent(kernels.Matern12(), 2), shared),
        (kernels.SeparateIndependent(two), separate),
        (
            kernels.LinearCoregionalization(copy.deepcopy(two), np.array([[1.0, 0.2], [-0.7, 0.5]])),
            copy.deepcopy(shared),
        ),
    ]:
        model = models.SVGP(kernel, likelihoods.Gaussian(), inducing, num_latent_gps=2)
        found += [
            fit(model, model.training_loss_closure((X, PAIR)), 4),
            model.predict_f(NEW, full_output_cov=True),
        ]
    return found


def case_coregionalisation():
    which = (np.arange(24) % 2)[:, None].astype(float)
    kernel = kernels.Matern32(active_dims=[0]) * kernels.Coregion(2, 1, active_dims=[1])
    switched = likelihoods.SwitchedLikelihood([likelihoods.Gaussian(0.2), likelihoods.StudentT()])
    model = models.VGP((np.hstack([X, which]), np.hstack([Y, which])), kernel, switched, num_latent_gps=1)
    return fit(model, steps=5), model.predict_f(np.hstack([NEW, np.ones((3, 1))]))


def case_heteroskedastic():
    likelihood = likelihoods.HeteroskedasticTFPConditional(tfd.Normal, tfp.bijectors.Exp())
    inducing = inducing_variables.SharedIndependentInducingVariables(
        inducing_variables.InducingPoints(Z.copy())
    )
    model = models.SVGP(
        kernels.SeparateIndependent([kernels.Matern52(), kernels.Matern52()]),
        likelihood,
        inducing,
        num_latent_gps=2,
    )
    return fit(model, model.training_loss_closure((X, Y)), 5), model.predict_y(NEW)


def case_latent_variables():
    data = np.hstack([PAIR, X])[::2]
    start = data[:, :2] - data[:, :2].mean(0)
    plain = models.GPLVM(data, 2, start.copy())
    bayesian = models.BayesianGPLVM(
        data,
        start.copy(),
        np.full((12, 2), 0.1),
        kernels.RBF(lengthscales=[1.0, 1.0]),
        inducing_variable=PLANE.copy(),
    )
    return (
        fit(plain, steps=4),
        fit(bayesian, steps=4),
        bayesian.predict_f(PLANE[:2]),
        np.abs(gpflow.utilities.ops.pca_reduce(tf.constant(data), 1)),
    )


def case_convolutional_kernel():
    images = np.random.RandomState(0).rand(6, 16)
    kernel = kernels.Convolutional(kernels.SquaredExponential(), [4, 4], [2, 2])
    model = models.SVGP(
        kernel, likelihoods.Bernoulli(), inducing_variables.InducingPatches(images[:3, :4].copy())
    )
    return fit(model, model.training_loss_closure((images, (images[:, :1] > 0.5).astype(float))), 4)


def case_markov_chains():
    counts = np.round(np.exp(Y))
    found = []
    for model in [
        models.GPR((X, Y), kernels.Matern52(), noise_variance=0.1),
        models.GPMC((X, counts), kernels.Matern32(), likelihoods.Poisson()),
        models.SGPMC((X, counts), kernels.Matern32(), likelihoods.Poisson(), inducing_variable=Z.copy()),
    ]:
        if hasattr(model, "inducing_variable"):
            gpflow.set_trainable(model.inducing_variable, False)
        for parameter in model.trainable_parameters:
            parameter.prior = parameter.prior or tfd.Gamma(f64(2), f64(2))
        helper = gpflow.optimizers.SamplingHelper(model.log_posterior_density, model.trainable_parameters)
        hmc = tfp.mcmc.HamiltonianMonteCarlo(helper.target_log_prob_fn, f64(0.01), 3)
        chain = tf.function(
            lambda: tfp.mcmc.sample_chain(
                5, helper.current_state, kernel=hmc, trace_fn=lambda _, r: r.is_accepted, seed=(1, 2)
            )
        )
        start = [tf.identity(x) for x in helper.current_state]
        with tf.GradientTape() as tape:
            tape.watch(start)
            density = helper.target_log_prob_fn(*start)
        found += [density, tape.gradient(density, start)]
        states, accepted = chain()
        found += [
            [x.shape.as_list() for x in helper.convert_to_constrained_values(states)],
            bool(tf.reduce_any(accepted)),
        ]
    return found


def case_monitoring():
    model, seen = models.GPR((X, Y), kernels.Matern32()), []
    tasks = [
        gpflow.monitor.ModelToTensorBoard("logs", model),
        gpflow.monitor.ScalarToTensorBoard("logs", lambda: model.training_loss(), "loss"),
    ]
    monitor = gpflow.monitor.Monitor(gpflow.monitor.MonitorTaskGroup(tasks, period=2))
    descent = tf_keras.optimizers.SGD(0.01)

    @tf.function
    def step(i):
        descent.minimize(model.training_loss, model.trainable_variables)
        monitor(i)

    for i in tf.range(4, dtype=tf.int64):
        step(i)
    fit(model, steps=3, step_callback=lambda i, variables, found: seen.append(found), track_loss_history=True)
    return seen, len(tf.io.gfile.glob("logs/events*")) > 0


def case_checkpoints_and_copies():
    def fresh():
        return models.SVGP(kernels.Matern32() + kernels.Linear(), likelihoods.Gaussian(), Z.copy())

    model, restored, assigned = fresh(), fresh(), fresh()
    fit(model, model.training_loss_closure((X, Y)), 3)
    path = tf.train.CheckpointManager(tf.train.Checkpoint(model=model), "checkpoints", 2).save()
    tf.train.Checkpoint(model=restored).restore(path).assert_consumed()
    gpflow.utilities.multiple_assign(assigned, pickle.loads(pickle.dumps(values(model))))
    # TFP's cache fails to clear itself if the collector frees one of its keys meanwhile.
    gc.collect()
    others = [restored, assigned, gpflow.utilities.deepcopy(model), gpflow.utilities.freeze(model)]
    return [each.predict_f(NEW)[0] for each in others], [name for name, _ in tf.train.list_variables(path)]


def case_saved_model_and_fast_predictions():
    model = models.GPR((X, Y), kernels.Matern52(), noise_variance=0.1)
    posterior, any_points = (
        model.posterior(gpflow.posteriors.PrecomputeCacheType.VARIABLE),
        [tf.TensorSpec([None, 1], tf.float64)],
    )
    model.predict = tf.function(lambda x: model.predict_y(x), input_signature=any_points)
    tf.saved_model.save(model, "saved")
    quick = tf.function(posterior.predict_f, input_signature=any_points)
    before = quick(NEW)
    model.kernel.lengthscales.assign(0.3)
    posterior.update_cache()
    loaded = tf.saved_model.load("saved")
    return loaded.predict(NEW[:2]), before, quick(NEW)


def case_data_that_grows():
    data = tuple(tf.Variable(x[:6], shape=[None, 1], trainable=False) for x in (X, Y))
    model = models.GPR(data, kernels.Matern32())
    loss = model.training_loss_closure()
    found = [fit(model, loss, 3)]
    data[0].assign(X), data[1].assign(Y)
    variational = models.VGP((X[:6], Y[:6]), kernels.Matern32(), likelihoods.Gaussian())
    return found, fit(model, loss, 3), variational.elbo()


def case_single_precision():
    with gpflow.config.as_context(gpflow.config.Config(float=np.float32, jitter=1e-4)):
        model = models.GPR((X.astype("f"), Y.astype("f")), kernels.Matern32())
        return tf.function(model.predict_f, jit_compile=True)(NEW.astype("f"))
