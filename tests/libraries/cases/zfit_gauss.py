"""zfit: an unbinned Gaussian fit."""

import numpy as np
import zfit

RTOL = 5e-3


def case_fit():
    space = zfit.Space("x", -8, 8)
    mu, sigma = zfit.Parameter("mu", 0.3, -3, 3), zfit.Parameter("sigma", 1.4, 0.1, 5)
    data = zfit.Data(np.random.RandomState(0).normal(1.0, 0.8, 500), obs=space)
    result = zfit.minimize.Minuit().minimize(zfit.loss.UnbinnedNLL(zfit.pdf.Gauss(mu, sigma, space), data))
    return [float(result.params[p]["value"]) for p in (mu, sigma)]
