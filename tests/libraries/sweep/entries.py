"""One instance of each public distribution and bijector of TensorFlow Probability.

Keyword arguments are floating-point parameters, which become tensors that the sweep differentiates by. Most
are batches that reach from small values to large, since samplers and special functions change method there.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

tfd, tfb = tfp.distributions, tfp.bijectors
kernels = tfp.math.psd_kernels
TriL, Diag = tf.linalg.LinearOperatorLowerTriangular, tf.linalg.LinearOperatorDiag

ABSTRACT = {
    *("tfd.Distribution", "tfd.AutoCompositeTensorDistribution", "tfd.JointDistribution"),
    *("tfb.Bijector", "tfb.AutoCompositeTensorBijector", "tfb.Composition"),
}
# These are built of Keras 2's layers, which the stand-in refuses.
REFUSED = {
    "tfd.PixelCNN": lambda: tfd.PixelCNN((4, 4, 1), num_resnet=1, num_hierarchies=1, num_filters=2),
    "tfb.BatchNormalization": tfb.BatchNormalization,
    "tfb.Glow": lambda: tfb.Glow((4, 4, 2), 1, 1, tfb.GlowDefaultNetwork, tfb.GlowDefaultExitNetwork),
}
# On TensorFlow too, these mix float32 constants into float64 arithmetic, and fail.
FLOAT32_ONLY = {
    "tfd.PlackettLuce",
    "tfd.Skellam",
    "tfd.ContinuousBernoulli",
    "tfd.DoublesidedMaxwell",
    "tfb.FillScaleTriL",
    "tfb.RayleighCDF",
}
# With NumPy 2.4 this cannot draw samples on TensorFlow either, so it is given points.
UNSAMPLED = {"tfd.FlatDirichlet": [[0.25, 0.25, 0.5], [0.125, 0.75, 0.125]]}
# Run eagerly, on TensorFlow too, these lose gradients that their graphs have. So both are recorded.
DIFFERS_IN_GRAPHS = {"tfb.Cumsum", "tfd.LinearGaussianStateSpaceModel"}
# TensorFlow's gradients of these samples by `loc` and `scale` disagree with finite differences, so the
# reference draws them with the quantile function.
DRAWN_BY_QUANTILE = {"tfd.TruncatedNormal"}


class Entry(NamedTuple):
    make: Callable[..., Any]
    parameters: dict[str, Any]
    # For a bijector, a structure of arrays in its domain.
    point: Any = None


ENTRIES: dict[str, Entry] = {}


def distribution(name, make=None, /, **parameters):
    ENTRIES[f"tfd.{name}"] = Entry(make or getattr(tfd, name), parameters)


def bijector(name, point, make=None, /, **parameters):
    ENTRIES[f"tfb.{name}"] = Entry(make or getattr(tfb, name), parameters, point)


def public_names():
    families = ("tfd", tfd, tfd.Distribution), ("tfb", tfb, tfb.Bijector)
    return {
        f"{prefix}.{name}"
        for prefix, module, base in families
        for name in dir(module)
        if isinstance(kind := getattr(module, name), type) and issubclass(kind, base)
    } - ABSTRACT


LOC, SCALE = [-1.5, 0.2, 4.0], [0.3, 1.1, 5.0]
SHAPE, OTHER = [0.6, 2.5, 30.0], [1.7, 0.8, 12.0]
DF, COUNT = [2.5, 5.0, 40.0], [3.0, 12.0, 200.0]
LOGITS = [[-1.0, 0.3, 1.2], [0.5, 0.1, -2.0]]
TRIL = [[1.2, 0.0, 0.0], [0.4, 0.7, 0.0], [-0.3, 0.5, 2.0]]
SMALL = [[0.9, 0.0], [-0.3, 0.6]]
FACTOR = [[0.5, -0.2], [0.1, 0.8], [-0.6, 0.3]]
PLACES, SEEN = [[-1.0], [0.1], [0.9]], [[-0.6], [0.4]]

for name in "Cauchy DoublesidedMaxwell Gumbel HalfCauchy Laplace Logistic Moyal Normal".split():
    distribution(name, loc=LOC, scale=SCALE)
for name in "LogLogistic LogNormal LogitNormal".split():
    distribution(name, loc=[-1.5, 0.2, 1.0], scale=[0.3, 0.45, 1.2])
for name in "Beta Kumaraswamy SigmoidBeta".split():
    distribution(name, concentration1=SHAPE, concentration0=OTHER)
for name in "ExpInverseGamma InverseGamma Pareto Weibull".split():
    distribution(name, concentration=SHAPE, scale=SCALE)
for name in "ExpGamma Gamma".split():
    distribution(name, concentration=SHAPE, rate=SCALE)
for name in "Bernoulli Categorical ContinuousBernoulli Geometric OneHotCategorical".split():
    distribution(name, logits=LOGITS)
for name in "ExpRelaxedOneHotCategorical RelaxedBernoulli RelaxedOneHotCategorical".split():
    distribution(name, temperature=1.3, logits=LOGITS)
for name in "Binomial NegativeBinomial".split():
    distribution(name, total_count=COUNT, logits=[0.4, -1.0, 0.2])
for name in "Chi Chi2".split():
    distribution(name, df=DF)
for name in "HalfNormal Horseshoe".split():
    distribution(name, scale=SCALE)
for name in "HalfStudentT StudentT".split():
    distribution(name, df=DF, loc=LOC, scale=SCALE)
for name in "GeneralizedExtremeValue GeneralizedPareto".split():
    distribution(name, loc=LOC, scale=SCALE, concentration=[-0.3, 0.1, 0.4])
for name in "TruncatedCauchy TruncatedNormal".split():
    distribution(name, loc=LOC, scale=SCALE, low=[-0.5, -1.0, 3.0], high=[1.0, 2.0, 20.0])
for name in "OrderedLogistic StoppingRatioLogistic".split():
    distribution(name, cutpoints=[-1.0, 0.3, 2.0], loc=LOC)
for name in "Deterministic VectorDeterministic".split():
    distribution(name, loc=LOC)
for name in "PowerSpherical VonMisesFisher".split():
    distribution(name, mean_direction=[0.5, -0.5, 0.5, 0.5], concentration=SHAPE)
for name in "CholeskyLKJ LKJ".split():
    distribution(name, partial(getattr(tfd, name), 3), concentration=[1.5, 6.0])

distribution(
    "Bates", lambda low, high: tfd.Bates(tf.cast([1, 3, 8], low.dtype), low, high), low=LOC, high=5.0
)
distribution("BetaBinomial", total_count=COUNT, concentration1=SHAPE, concentration0=OTHER)
distribution("BetaQuotient", lambda a, b: tfd.BetaQuotient(a, b, b + 2, a), a=[0.8, 2.5], b=[1.7, 3.0])
distribution(
    "DeterminantalPointProcess", eigenvalues=[0.4, 1.0, 3.0], eigenvectors=np.linalg.qr(np.array(TRIL))[0]
)
distribution("Dirichlet", concentration=[SHAPE, OTHER])
distribution("DirichletMultinomial", total_count=COUNT, concentration=OTHER)
distribution("Empirical", samples=[[0.5, -1.0, 0.5, 2.0, 3.0], [1.0, 4.0, 2.0, 2.0, -3.0]])
distribution("Exponential", rate=SCALE)
distribution("ExponentiallyModifiedGaussian", loc=LOC, scale=SCALE, rate=OTHER)
distribution("FiniteDiscrete", outcomes=LOC, logits=LOGITS)
distribution("FlatDirichlet", lambda like: tfd.FlatDirichlet([2, 3], like.dtype), like=0.0)
distribution("GammaGamma", concentration=SHAPE, mixing_concentration=DF, mixing_rate=SCALE)
distribution("GeneralizedNormal", loc=LOC, scale=SCALE, power=[0.9, 2.0, 6.0])
distribution("InverseGaussian", loc=SCALE, concentration=SHAPE)
distribution("JohnsonSU", skewness=LOC, tailweight=DF, loc=LOC, scale=SCALE)
distribution("LambertWNormal", loc=LOC, scale=SCALE, tailweight=[0.05, 0.2, 0.4])
distribution("Multinomial", total_count=COUNT, logits=LOGITS[0])
distribution("NoncentralChi2", df=DF, noncentrality=OTHER)
distribution("NormalInverseGaussian", loc=LOC, scale=SCALE, tailweight=DF, skewness=LOC)
distribution("PERT", low=LOC, peak=4.5, high=[5.0, 7.0, 30.0], temperature=DF)
distribution("PlackettLuce", scores=[SHAPE, OTHER])
distribution("Poisson", rate=[0.3, 8.0, 150.0])
distribution("PoissonLogNormalQuadratureCompound", loc=[-0.5, 2.0], scale=[0.3, 0.8])
distribution("ProbitBernoulli", probits=LOGITS)
distribution("SinhArcsinh", loc=LOC, scale=SCALE, skewness=[-0.5, 0.1, 1.0], tailweight=[0.7, 1.0, 1.5])
distribution("Skellam", rate1=SHAPE, rate2=OTHER)
distribution("SphericalUniform", lambda like: tfd.SphericalUniform(3, [2], like.dtype), like=0.0)
distribution("Triangular", low=LOC, peak=4.5, high=[5.0, 7.0, 30.0])
distribution("TwoPieceNormal", loc=LOC, scale=SCALE, skewness=[0.5, 1.0, 2.0])
distribution("TwoPieceStudentT", df=DF, loc=LOC, scale=SCALE, skewness=[0.5, 1.0, 2.0])
distribution("Uniform", low=LOC, high=[5.0, 7.0, 30.0])
distribution("VonMises", loc=[-1.5, 0.2, 2.0], concentration=SHAPE)
distribution("WishartTriL", df=[4.5, 20.0], scale_tril=TRIL)
distribution("ZeroInflatedNegativeBinomial", inflated_loc_logits=LOGITS[0], total_count=COUNT, logits=0.2)
distribution("Zipf", power=[2.2, 3.5, 6.0])

# Multivariate normals and their relatives.
distribution("MultivariateNormalDiag", loc=LOGITS, scale_diag=SCALE)
distribution("MultivariateNormalTriL", loc=LOGITS, scale_tril=TRIL)
distribution("MultivariateNormalFullCovariance", loc=LOC, covariance_matrix=np.array(TRIL) @ np.array(TRIL).T)
distribution(
    "MultivariateNormalDiagPlusLowRank",
    loc=LOC,
    scale_diag=SCALE,
    scale_perturb_factor=FACTOR,
    scale_perturb_diag=[0.5, 2.0],
)
distribution(
    "MultivariateNormalDiagPlusLowRankCovariance", loc=LOC, cov_diag_factor=SCALE, cov_perturb_factor=FACTOR
)
distribution(
    "MultivariateNormalLinearOperator",
    lambda a, b: tfd.MultivariateNormalLinearOperator(
        scale=tf.linalg.LinearOperatorKronecker([TriL(a), Diag(b)])
    ),
    a=SMALL,
    b=[0.5, 2.0],
)
distribution(
    "MultivariateStudentTLinearOperator",
    lambda df, loc, a: tfd.MultivariateStudentTLinearOperator(df, loc, TriL(a)),
    df=DF,
    loc=LOC,
    a=TRIL,
)
distribution(
    "MatrixNormalLinearOperator",
    lambda loc, a, b: tfd.MatrixNormalLinearOperator(loc, TriL(a), Diag(b)),
    loc=LOGITS,
    a=SMALL,
    b=SCALE,
)
distribution(
    "MatrixTLinearOperator",
    lambda df, loc, a, b: tfd.MatrixTLinearOperator(df, loc, TriL(a), Diag(b)),
    df=6.0,
    loc=LOGITS,
    a=SMALL,
    b=SCALE,
)
distribution("WishartLinearOperator", lambda df, a: tfd.WishartLinearOperator(df, TriL(a)), df=5.5, a=SMALL)


def process(name, kernel, **parameters):
    """Add a process, with the two parameters of its kernel."""

    def make(amplitude, length, **others):
        return getattr(tfd, name)(kernel=kernel(amplitude, length), **others)

    distribution(name, make, amplitude=1.2, length=0.7, observation_noise_variance=0.1, **parameters)


OBSERVED = {"index_points": PLACES, "observation_index_points": SEEN, "observations": [0.3, -0.8]}
process("GaussianProcess", kernels.ExponentiatedQuadratic, index_points=PLACES)
process("GaussianProcessRegressionModel", kernels.MaternFiveHalves, **OBSERVED)
process("StudentTProcess", kernels.MaternThreeHalves, df=6.0, index_points=PLACES)
process("StudentTProcessRegressionModel", kernels.MaternOneHalf, df=6.0, **OBSERVED)
process(
    "VariationalGaussianProcess",
    kernels.ExponentiatedQuadratic,
    index_points=PLACES,
    inducing_index_points=SEEN,
    variational_inducing_observations_loc=[0.3, -0.8],
    variational_inducing_observations_scale=SMALL,
)


def of_normals(name, make):
    """Add a distribution that is made from a batch of three normal ones."""
    distribution(name, lambda loc, scale: make(tfd.Normal(loc, scale)), loc=LOC, scale=SCALE)


def categorical(logits, like):
    return tfd.Categorical(tf.constant(logits, like.dtype))


def shifted(x, normal):
    return tfd.Normal(0.5 * x + normal.loc, normal.scale)


def autoregressive(normal):
    def given(x):
        return tfd.Independent(shifted(tf.cumsum(x, -1, exclusive=True), normal), 1)

    return tfd.Autoregressive(given, tf.zeros_like(normal.loc), 3)


of_normals("Autoregressive", autoregressive)
of_normals("BatchBroadcast", lambda normal: tfd.BatchBroadcast(normal, [2, 1]))
of_normals("BatchConcat", lambda normal: tfd.BatchConcat([normal, tfd.Laplace(normal.loc[:2], 1)], 0))
of_normals("BatchReshape", lambda normal: tfd.BatchReshape(normal, [1, 3]))
of_normals("Blockwise", lambda normal: tfd.Blockwise([tfd.Independent(normal, 1), normal[1]]))
of_normals("Independent", lambda normal: tfd.Independent(normal, 1))
of_normals("Inflated", lambda normal: tfd.Inflated(normal, normal.loc / 4))
of_normals(
    "LambertWDistribution", lambda normal: tfd.LambertWDistribution(normal, normal.loc, normal.scale, 0.2)
)
of_normals("MarkovChain", lambda normal: tfd.MarkovChain(normal, lambda _, x: shifted(x, normal), 4))
# By default what is masked is a draw with a fixed seed, which is not the same number here as in TensorFlow.
of_normals(
    "Masked",
    lambda normal: tfd.Masked(normal, [True, False, True], lambda inner: tf.stop_gradient(inner.mean())),
)
of_normals(
    "Mixture", lambda normal: tfd.Mixture(categorical(LOGITS[0], normal), [normal[i] for i in range(3)])
)
of_normals("QuantizedDistribution", lambda normal: tfd.QuantizedDistribution(normal, -2.0, 6.0))
of_normals("Sample", lambda normal: tfd.Sample(normal, [2]))
of_normals("TransformedDistribution", lambda normal: tfd.TransformedDistribution(normal, tfb.Softplus()))
distribution(
    "MixtureSameFamily",
    lambda logits, loc, scale: tfd.MixtureSameFamily(tfd.Categorical(logits), tfd.Normal(loc, scale), True),
    logits=LOGITS[0],
    loc=LOC,
    scale=SCALE,
)
distribution(
    "HiddenMarkovModel",
    lambda first, moves, loc: tfd.HiddenMarkovModel(
        tfd.Categorical(first), tfd.Categorical(moves), tfd.Normal(loc, 1), 4
    ),
    first=LOGITS[0],
    moves=TRIL,
    loc=LOC,
)
distribution(
    "LinearGaussianStateSpaceModel",
    lambda move, view, noise: tfd.LinearGaussianStateSpaceModel(
        4,
        move,
        tfd.MultivariateNormalDiag(scale_diag=noise[:2]),
        view,
        tfd.MultivariateNormalDiag(scale_diag=noise),
        tfd.MultivariateNormalDiag(noise[1:], noise[:2]),
    ),
    move=SMALL,
    view=FACTOR,
    noise=SCALE,
)


def coroutine(loc, shape):
    def model():
        scale = yield tfd.JointDistributionCoroutine.Root(tfd.Gamma(shape, 2, name="scale"))
        x = yield tfd.Normal(loc, scale, name="x")
        yield tfd.Bernoulli(x, name="y")

    return model


def named(loc, shape):
    return {
        "scale": tfd.Gamma(shape, 2),
        "x": lambda scale: tfd.Normal(loc, scale),
        "y": lambda x: tfd.Bernoulli(x),
    }


def sequential(loc, shape):
    return list(named(loc, shape).values())


def joint(name, model):
    distribution(name, lambda loc, shape: getattr(tfd, name)(model(loc, shape)), loc=0.3, shape=3.0)


for style, model in {"Coroutine": coroutine, "Named": named, "Sequential": sequential}.items():
    joint(f"JointDistribution{style}", model)
    joint(f"JointDistribution{style}AutoBatched", model)


REAL = np.array([[-2.2, 0.1, 0.9], [3.1, -0.4, 1.5]])
POSITIVE, UNIT, LOWER = abs(REAL), abs(REAL) / 3.5, np.array([TRIL, np.array(TRIL) * 0.4])

for name in """
    AbsoluteValue Ascending CorrelationCholesky Cumsum DiscreteCosineTransform Exp Expm1 FillScaleTriL
    FillTriangular Identity IteratedSigmoidCentered NormalCDF Pad Reciprocal Sinh SoftmaxCentered Softsign
    Tanh
""".split():
    bijector(name, REAL)
for name in "Log Log1p Square".split():
    bijector(name, POSITIVE)
for name in "CholeskyOuterProduct CholeskyToInvCholesky MatrixInverseTriL".split():
    bijector(name, LOWER)
for name in "GumbelCDF MoyalCDF".split():
    bijector(name, REAL, loc=LOC, scale=[1.0, 1.1, 5.0])
for name in "GompertzCDF ShiftedGompertzCDF".split():
    bijector(name, UNIT, concentration=OTHER, rate=[0.3, 1.1, 0.5])
for name in "MatvecLU ScaleMatvecLU".split():
    bijector(name, REAL, partial(getattr(tfb, name), permutation=[2, 0, 1]), lower_upper=np.array(TRIL) + 0.2)

bijector("FrechetCDF", POSITIVE, loc=-1.0, scale=SCALE, concentration=[1.7, 0.8, 2.0])
bijector("GeneralizedExtremeValueCDF", UNIT, loc=0.2, scale=SCALE, concentration=[-0.3, 0.0, 0.4])
bijector("GeneralizedPareto", REAL, loc=LOC, scale=SCALE, concentration=[-0.3, 0.1, 0.4])
bijector("Householder", REAL, reflection_axis=LOC)
bijector("KumaraswamyCDF", UNIT, concentration1=[0.6, 2.5, 3.0], concentration0=OTHER)
bijector("LambertWTail", REAL, shift=LOC, scale=SCALE, tailweight=[0.05, 0.2, 0.4])
bijector("Power", POSITIVE, power=[0.5, -1.5, 3.0])
bijector("PowerTransform", POSITIVE, partial(tfb.PowerTransform, 0.5))
bijector("RayleighCDF", UNIT, scale=SCALE)
bijector("Scale", REAL, scale=LOC)
bijector("ScaleMatvecDiag", REAL, scale_diag=LOC)
bijector("ScaleMatvecTriL", REAL, scale_tril=TRIL)
bijector("Shift", REAL, shift=LOC)
bijector("Sigmoid", REAL, low=LOC, high=5.0)
bijector("SinhArcsinh", REAL, skewness=[-0.5, 0.1, 1.0], tailweight=[0.7, 1.0, 1.5])
bijector("SoftClip", REAL, low=-2.0, high=[1.0, 2.0, 5.0], hinge_softness=0.8)
bijector("Softfloor", REAL, temperature=SCALE)
bijector("Softplus", REAL, hinge_softness=[0.5, 1.0, 3.0], low=LOC)
bijector("UnitVector", REAL)
bijector("WeibullCDF", UNIT, scale=SCALE, concentration=[0.6, 2.5, 3.0])
bijector("Permute", REAL, partial(tfb.Permute, [2, 0, 1]))
bijector("Reshape", REAL, partial(tfb.Reshape, [3, 2], [2, 3]))
bijector("Split", REAL, partial(tfb.Split, [1, 2]))
bijector("Transpose", LOWER, partial(tfb.Transpose, [2, 0, 1]))
bijector("Restructure", [REAL, UNIT], partial(tfb.Restructure, {"a": 1, "b": 0}))
bijector("TransformDiagonal", LOWER, lambda hinge: tfb.TransformDiagonal(tfb.Softplus(hinge)), hinge=0.8)
bijector("Blockwise", REAL, lambda a: tfb.Blockwise([tfb.Exp(), tfb.ScaleMatvecTriL(a)], [1, 2]), a=SMALL)
bijector("Chain", REAL, lambda a: tfb.Chain([tfb.SoftmaxCentered(), tfb.Scale(a), tfb.Tanh()]), a=LOC)
bijector("Invert", POSITIVE, lambda hinge: tfb.Invert(tfb.Softplus(hinge)), hinge=0.8)
bijector(
    "JointMap", {"a": REAL, "b": UNIT}, lambda a: tfb.JointMap({"a": tfb.Scale(a), "b": tfb.Log()}), a=LOC
)
bijector(
    "Inline",
    REAL,
    lambda a: tfb.Inline(
        lambda x: tf.exp(a * x),
        lambda y: tf.math.log(y) / a,
        lambda y: -tf.math.log(a * y),
        forward_min_event_ndims=0,
    ),
    a=SCALE,
)
bijector(
    "RationalQuadraticSpline",
    REAL,
    lambda a, b, slopes: tfb.RationalQuadraticSpline(4 * tf.nn.softmax(a), 4 * tf.nn.softmax(b), slopes, -2),
    a=LOGITS[0],
    b=LOGITS[1],
    slopes=[0.5, 2.0],
)
bijector(
    "ScaleMatvecLinearOperator",
    REAL,
    lambda a, u: tfb.ScaleMatvecLinearOperator(
        tf.linalg.LinearOperatorLowRankUpdate(TriL(a), u), adjoint=True
    ),
    a=TRIL,
    u=FACTOR,
)
bijector(
    "ScaleMatvecLinearOperatorBlock",
    [REAL[:, :2], UNIT],
    lambda a, b, c: tfb.ScaleMatvecLinearOperatorBlock(
        tf.linalg.LinearOperatorBlockLowerTriangular(
            [[TriL(a)], [tf.linalg.LinearOperatorFullMatrix(b), Diag(c)]]
        )
    ),
    a=SMALL,
    b=FACTOR,
    c=SCALE,
)


def layer(x, weights):
    """Return a shift and the logarithm of a scale."""
    hidden = tf.linalg.matvec(weights, x)
    return hidden, tf.tanh(hidden)


bijector(
    "MaskedAutoregressiveFlow",
    REAL,
    lambda a: tfb.MaskedAutoregressiveFlow(lambda x: layer(x, a * np.tri(3, k=-1))),
    a=TRIL,
)
bijector("RealNVP", REAL, lambda a: tfb.RealNVP(1, shift_and_log_scale_fn=lambda x, _: layer(x, a)), a=SEEN)
bijector(
    "FFJORD",
    REAL,
    lambda a: tfb.FFJORD(
        lambda t, x: layer(x, tf.stop_gradient(a))[1] * t,
        trace_augmentation_fn=tfb.ffjord.trace_jacobian_exact,
        dtype=a.dtype,
    ),
    a=TRIL,
)
