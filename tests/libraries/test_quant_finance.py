"""tf-quant-finance's prices, models, curves and dates, against closed forms."""

import numpy as np
import pytest
import scipy.interpolate
import scipy.stats
import tensorflow as tf
import tf_quant_finance as tff
from numpy.testing import assert_allclose

F64 = np.float64
STRIKES, VOL, RATE = np.array([90.0, 100.0, 110.0]), 0.2, 0.03
TERMS = {"strikes": STRIKES, "expiries": F64(1), "spots": F64(100), "dtype": F64}
DRAWS = {"random_type": tff.math.random.RandomType.STATELESS_ANTITHETIC, "seed": [1, 2]}


def call(rate=RATE, vol=VOL):
    d = (np.log(100 / STRIKES) + rate + vol**2 / 2) / vol
    return 100 * scipy.stats.norm.cdf(d) - STRIKES * np.exp(-rate) * scipy.stats.norm.cdf(d - vol)


def payoff(final):
    return tf.reduce_mean(tf.nn.relu(final - STRIKES), 0)


def vega():
    def price(vol):
        return tff.black_scholes.option_price(volatilities=vol, discount_rates=F64(RATE), **TERMS)

    return tff.math.fwd_gradient(price, tf.constant(VOL, tf.float64))


def by_heston_formula():
    calm = {"variances": VOL**2, "mean_reversion": 1.0, "theta": VOL**2, "volvol": 0.001, "rho": 0.0}
    return tff.models.heston.approximations.european_option_price(discount_rates=RATE, **calm, **TERMS)


def by_heston_paths():
    model = tff.models.HestonModel(1.0, VOL**2, 0.001, 0.0, dtype=F64)
    paths = model.sample_paths([1.0], np.array([np.log(100), VOL**2]), 20000, time_step=0.1, **DRAWS)
    return payoff(tf.exp(paths[:, 0, :1]))


def by_sobol_paths():
    model = tff.models.GeometricBrownianMotion(0.0, VOL, dtype=F64)
    sobol = tff.math.random.RandomType.SOBOL
    return payoff(model.sample_paths([0.5, 1.0], [100.0], 4096, random_type=sobol)[:, -1])


def by_sabr_paths():
    model = tff.models.sabr.SabrModel(1.0, 0.001, 0.0, dtype=F64)
    return payoff(model.sample_paths(100.0, VOL, [1.0], 0.1, 20000, **DRAWS)[:, 0, :1])


def by_regression():
    model = tff.models.GeometricBrownianMotion(RATE, VOL, dtype=F64)
    times, lsm = np.linspace(0.25, 1, 4), tff.models.longstaff_schwartz
    paths = model.sample_paths(times, [100.0], 20000, **DRAWS)
    put, basis = lsm.make_basket_put_payoff(STRIKES, dtype=F64), lsm.make_polynomial_basis(3)
    return lsm.least_square_mc(paths, range(4), put, basis, np.exp(-RATE * times), dtype=F64)


def by_finite_differences():
    pde = tff.math.pde
    grid = pde.grids.uniform_grid([0.0], [300.0], [301], dtype=F64)
    model = tff.models.GenericItoProcess(1, lambda t, x: 0 * x, lambda t, x: VOL * x[..., None], F64)
    values = tf.nn.relu(grid[0] - STRIKES[:, None])
    return model.fd_solver_backward(1.0, 0.0, grid, values, num_steps=50, dtype=F64)[0][:, 100]


def flat(t):
    return RATE * tf.ones_like(t)


def hull_white_discount():
    model = tff.models.hull_white.HullWhiteModel1F([0.1], [0.01], flat, dtype=F64)
    curves, _ = model.sample_discount_curve_paths([0.0, 0.5], [1.0], 1000, **DRAWS)
    return tf.reduce_mean(curves[:, 0], 0)[:, 0]


def hjm_discount():
    model = tff.models.hjm.GaussianHJM(1, [0.1], [0.01], flat, dtype=F64)
    return tf.reduce_mean(model.sample_paths([1.0], 1000, time_step=0.1, **DRAWS)[1])


def cir_mean():
    model = tff.models.cir.CirModel(0.04, 1.0, 0.1, dtype=F64)
    draws = DRAWS | {"random_type": tff.math.random.RandomType.STATELESS}
    return tf.reduce_mean(model.sample_paths([1.0], [0.04], 10000, **draws))


def bond_curve():
    flows, times = [np.array([5.0, 105.0]), np.array([4.0, 4.0, 104.0])], [np.arange(1.0, n) for n in (3, 4)]
    values = [F64(cash @ np.exp(-RATE * when)) for cash, when in zip(flows, times)]
    return tff.rates.hagan_west.bond_curve(flows, times, values, dtype=F64).discount_rates


def business_days():
    calendar = tff.datetime.create_holiday_calendar(
        tff.datetime.WeekendMask.SATURDAY_SUNDAY, [(2023, 1, 2), (2024, 1, 1)]
    )
    return calendar.add_business_days(
        tff.datetime.dates_from_tuples([(2023, 12, 29), (2024, 2, 28)]), 2
    ).day()


def spline():
    cubic = tff.math.interpolation.cubic
    return cubic.interpolate(STRIKES / 50, cubic.build_spline(np.arange(5.0), np.arange(5.0) ** 3))


def descent():
    bowl = tff.math.make_val_and_grad_fn(lambda x: tf.reduce_sum((x - STRIKES) ** 2))
    return tff.math.optimizer.conjugate_gradient_minimize(bowl, np.zeros(3)).position


MARKET = {"volatilities": F64(VOL), "discount_rates": F64(RATE), **TERMS}
AMERICAN_PUT = [2.86, 6.74, 12.73]
KNOWN = {
    "vega": (vega, (call(vol=VOL + 1e-6) - call()) / 1e-6, 1e-4),
    "tree": (lambda: tff.black_scholes.option_price_binomial(**MARKET), call(), 0.01),
    "american": (
        lambda: tff.black_scholes.approximations.adesi_whaley(is_call_options=False, **MARKET)[0],
        AMERICAN_PUT,
        0.02,
    ),
    "heston formula": (by_heston_formula, call(), 1e-3),
    "heston paths": (by_heston_paths, call(0), 0.05),
    "sobol": (by_sobol_paths, call(0), 0.02),
    "sabr": (by_sabr_paths, call(0), 0.05),
    "regression": (by_regression, AMERICAN_PUT, 0.05),
    "finite differences": (by_finite_differences, call(0), 0.01),
    "hull-white": (hull_white_discount, np.exp(-RATE), 1e-3),
    "hjm": (hjm_discount, np.exp(-RATE), 1e-3),
    "cir": (cir_mean, 0.04, 0.02),
    "bond curve": (bond_curve, RATE, 1e-5),
    "business days": (business_days, [3, 1], 0),
    "spline": (
        spline,
        scipy.interpolate.CubicSpline(range(5), np.arange(5) ** 3, 0, "natural")(STRIKES / 50),
        1e-9,
    ),
    "brent": (
        lambda: tff.math.root_search.brentq(lambda x: x * x - 2, F64(0), F64(2)).estimated_root,
        2**0.5,
        1e-6,
    ),
    "integral": (lambda: tff.math.integration.integrate(tf.exp, 0.0, 1.0, dtype=F64), np.e - 1, 1e-6),
    "conjugate gradient": (descent, STRIKES, 1e-6),
}


@pytest.mark.parametrize(("compute", "expected", "rtol"), KNOWN.values(), ids=KNOWN)
def test_known_values(compute, expected, rtol):
    assert_allclose(tf.function(compute)(), expected, rtol=rtol)
