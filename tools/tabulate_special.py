"""Tabulate the special functions for the tests of their float64 accuracy. It needs mpmath.

SciPy cannot serve there: near zeros and poles, its own error is far larger than the bounds.
"""

from functools import partial
from pathlib import Path

import mpmath as mp
import numpy as np

mp.mp.dps = 40
TARGET = Path(__file__).parents[1] / "tests/native/codegen/special_values.npz"
POINTS_IN_A_RANGE = 32
# Where one formula hands over to another, some poles, and some zeros of gammaln and psi.
SEAMS = [1, 2, 4, 8, 0.5, 0.99876, 0.00062, 1.4616321449683622, -1, -2.4570247382208006, -0.5040830082644554]


def points(count):
    rng = np.random.default_rng(0)
    parts = [rng.uniform(-reach / 2, reach, count) for reach in (1, 2, 4, 8, 16, 100, 720)]
    for low, high in [(-1074, 1024), (-1074, 0), (-30, 45)]:
        parts.append(rng.choice([-1, 1, 1], count) * 2 ** rng.uniform(low, high, count))
    parts += [seam + rng.normal(size=count // 4) * 2 ** rng.uniform(-50, 0, count // 4) for seam in SEAMS]
    return np.concatenate(parts)


def is_pole(x):
    return x <= 0 and mp.isint(x)


def gammaln(x):
    return mp.inf if is_pole(x) else mp.loggamma(x).real


def psi(x):
    if is_pole(x):
        return mp.nan
    return mp.digamma(x) if x > 0 else mp.digamma(1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x)


def ndtri(p):
    if not 0 < p < 1:
        return mp.nan
    if p > 0.01:
        return mp.sqrt(2) * mp.erfinv(2 * p - 1)
    return mp.findroot(lambda y: mp.log(mp.ncdf(y) / p), -mp.sqrt(-2 * mp.log(p)))


def bessel(kind, order, scaled, x):
    if kind in "ky" and x < 0:
        return mp.nan
    value = getattr(mp, f"bessel{kind}")(order, x).real
    return value * mp.exp(x if kind == "k" else -abs(x)) if scaled else value


FUNCTIONS = {
    "gammaln": gammaln,
    "psi": psi,
    "erfinv": lambda x: mp.erfinv(x) if abs(x) <= 1 else mp.nan,
    "ndtri": ndtri,
    "dawsn": lambda x: x * mp.hyp1f1(1, 1.5, -x * x),
    **{f"{kind}{n}": partial(bessel, kind, n, False) for kind in "ijky" for n in (0, 1)},
    **{f"{kind}{n}e": partial(bessel, kind, n, True) for kind in "ik" for n in (0, 1)},
}


def tabulate(x):
    """Return each function's rounded values, and the share of each that rounding left off."""
    table = {"x": x}
    for name, function in FUNCTIONS.items():
        values = [function(mp.mpf(point)) for point in x.tolist()]
        table[name] = np.array([float(value) for value in values])
        rest = [value / float(value) - 1 if 0 < abs(float(value)) < np.inf else 0 for value in values]
        table[f"{name}_rest"] = np.array(rest, np.float32)
    return table


if __name__ == "__main__":
    np.savez_compressed(TARGET, **tabulate(points(POINTS_IN_A_RANGE)))
