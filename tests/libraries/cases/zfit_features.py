"""zfit: shapes, composed models, losses, minimisers, uncertainties and samples."""

import pickle

import numpy as np
import zfit
import zfit.z.numpy as znp
from zfit import Parameter, pdf

RTOL = 5e-3
RANDOM = np.random.RandomState(0)
SPACE = zfit.Space("x", 0, 10)
EVENTS = np.concatenate([RANDOM.normal(5, 0.6, 300), RANDOM.exponential(4, 500)])
EVENTS = EVENTS[EVENTS < 10]
POINTS = np.array([1.0, 4.5, 8.0])


def peak_on_slope():
    centre, width, slope = (
        Parameter("centre", 4.7, 3, 7),
        Parameter("width", 0.8, 0.1, 3),
        Parameter("slope", -0.2, -2, -0.01),
    )
    signal = pdf.Gauss(centre, width, SPACE, extended=Parameter("signal", 250, 0, 2000))
    return pdf.SumPDF([signal, pdf.Exponential(slope, SPACE, extended=Parameter("background", 450, 0, 2000))])


def fitted(result):
    return {parameter.name: float(found["value"]) for parameter, found in result.params.items()}


def case_shapes_and_integrals():
    shapes = [
        pdf.CrystalBall(5, 1, 1.2, 3, SPACE),
        pdf.DoubleCB(5, 1, 1.2, 3, 1.5, 4, SPACE),
        pdf.Cauchy(5, 1, SPACE),
        pdf.Chebyshev(SPACE, [0.2, -0.1]),
        pdf.Legendre(SPACE, [0.3]),
        pdf.Bernstein(SPACE, [1, 2, 0.5]),
        pdf.Voigt(5, 1, 0.5, SPACE),
        pdf.StudentT(4, 5, 1, SPACE),
        pdf.TruncatedGauss(5, 2, 1, 9, SPACE),
    ]
    return [(each.pdf(POINTS), each.integrate((2, 6))) for each in shapes]


def case_extended_fit_with_uncertainties():
    model = peak_on_slope()
    result = zfit.minimize.Minuit(gradient=False).minimize(
        zfit.loss.ExtendedUnbinnedNLL(model, zfit.Data(EVENTS, obs=SPACE))
    )
    centre = next(p for p in result.params if p.name == "centre")
    errors = [
        result.hesse(method=method, name=method)[centre]["error"] for method in ("minuit_hesse", "hesse_np")
    ]
    profile = result.errors([centre], method="minuit_minos")[0][centre]
    return (
        fitted(result),
        [float(x) for x in (*errors, profile["lower"], profile["upper"])],
        bool(result.valid),
    )


def case_gradient_and_hessian():
    loss = zfit.loss.ExtendedUnbinnedNLL(
        peak_on_slope(), zfit.Data(EVENTS, obs=SPACE, weights=np.linspace(0.5, 1.5, len(EVENTS)))
    )
    return loss.value_gradient_hessian(sorted(loss.get_params(), key=lambda p: p.name), full=True)


def case_simultaneous_fit_with_composed_parameters_and_a_constraint():
    centre, width, ratio = (
        Parameter("centre", 4.8),
        Parameter("width", 0.7, 0.1, 3),
        Parameter("ratio", 1.4, 0.5, 4),
    )
    wider = zfit.ComposedParameter("wider", lambda a, b: a * b, params=[width, ratio])
    samples = [zfit.Data(np.random.RandomState(i).normal(5, 0.5 * i, 200), obs=SPACE) for i in (1, 2)]
    constraint = zfit.constraint.GaussianConstraint(ratio, observation=2.2, sigma=0.1)
    loss = zfit.loss.UnbinnedNLL(
        [pdf.Gauss(centre, s, SPACE) for s in (width, wider)], samples, constraints=constraint
    )
    return fitted(zfit.minimize.ScipyLBFGSB(tol=1e-5).minimize(loss)), float(wider.value())


def case_a_shape_of_ones_own_in_two_dimensions():
    class Ramp(pdf.ZPDF):
        _N_OBS, _PARAMS = 1, ("tilt",)

        @zfit.supports()
        def _unnormalized_pdf(self, x, params):
            return 1 + params["tilt"] * znp.square(x[0])

    tilt, other = Parameter("tilt", 0.5, 0, 5), zfit.Space("y", -1, 1)
    model = pdf.ProductPDF([pdf.Gauss(5.0, 1.0, SPACE), Ramp(obs=other, tilt=tilt)])
    points = zfit.Data(np.array([[5.0, 0.5], [4.0, -0.9]]), obs=SPACE * other)
    before = model.pdf(points)
    with tilt.set_value(2.0):
        return before, model.pdf(points)


def case_binned_fit():
    bins = SPACE.with_binning(20)
    model, counts = peak_on_slope().to_binned(bins), zfit.Data(EVENTS, obs=SPACE).to_binned(bins)
    result = zfit.minimize.Minuit().minimize(zfit.loss.ExtendedBinnedNLL(model, counts))
    return counts.values(), fitted(result), zfit.loss.ExtendedBinnedChi2(model, counts).value(full=True)


def case_density_estimates_and_convolution():
    data = zfit.Data(EVENTS, obs=SPACE)
    estimates = [kind(data, obs=SPACE) for kind in (pdf.KDE1DimExact, pdf.KDE1DimGrid, pdf.KDE1DimFFT)]
    smeared = pdf.FFTConvPDFV1(pdf.Cauchy(5.0, 0.5, SPACE), pdf.Gauss(0.0, 0.3, zfit.Space("x", -1, 1)))
    return [each.pdf(POINTS) for each in (*estimates, smeared)]


def case_samples_and_toys():
    zfit.settings.set_seed(3)
    centre = Parameter("centre", 5.0)
    model = pdf.SumPDF([pdf.Gauss(centre, 0.5, SPACE), pdf.Chebyshev(SPACE, [0.0])], 0.8)
    sampler = model.create_sampler(2000)
    loss, found = zfit.loss.UnbinnedNLL(model, sampler), []
    for truth in (4.0, 6.0):
        centre.set_value(truth)
        sampler.resample()
        found.append(round(fitted(zfit.minimize.Minuit().minimize(loss))["centre"]))
    return found, int(model.sample(50).num_entries)


def case_copies():
    model = peak_on_slope()
    return zfit.hs3.loads(zfit.hs3.dumps(model))["distributions"]["SumPDF"].pdf(POINTS), pickle.loads(
        zfit.dill.dumps(model)
    ).pdf(POINTS)
