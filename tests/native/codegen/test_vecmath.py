"""The accuracy of the transcendental functions, against references of higher precision."""

import math
import re

import numpy as np
import pytest
import scipy.special
from support.lanes import Job, assert_same, processor, run

from tailrace._src.native.codegen.math import vecmath
from tailrace._src.primitives.math import elementwise as ew

# The documented bounds are the ones that are tested.
BOUNDS = {
    name: {np.float32: float(narrow), np.float64: float(wide)}
    for name, narrow, wide in re.findall(r"^ +(\w+) +([\d.]+) +([\d.]+)$", vecmath.__doc__, re.M)
}
BINARY = ["power", "atan2", "hypot"]
FLOATS = [np.float32, np.float64]


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def long_erf(x):
    """A series with no negative term."""
    x = np.clip(x, -7, 7)
    term, total = x, x
    for n in range(1, 200):
        term = term * 2 * x * x / (2 * n + 1)
        total = total + term
    return total * np.exp(-x * x) / np.sqrt(np.arctan(x.dtype.type(1)))


def long_erfc(x):
    """Laplace's continued fraction."""
    fraction = x
    for n in range(400, 0, -1):
        fraction = x + n / 2 / fraction
    tail = np.exp(-x * x) / fraction / np.sqrt(4 * np.arctan(x.dtype.type(1)))
    return np.where(x > 1, tail, 1 - long_erf(x))


def reference(name, *operands):
    narrow = operands[0].dtype == np.float32
    operands = [x.astype(np.float64 if narrow else np.longdouble) for x in operands]
    if name in ("erf", "erfc"):
        return (getattr(scipy.special, name) if narrow else {"erf": long_erf, "erfc": long_erfc}[name])(
            *operands
        )
    return interpreted(name, *operands)


def interpreted(name, *operands):
    return (np.hypot if name == "hypot" else getattr(ew, name).evaluate)(*operands)


def ulps(found, exact):
    """Return each error in units of the last place."""
    info, rounded = np.finfo(found.dtype), exact.astype(found.dtype)
    unit = np.ldexp(exact.dtype.type(1), np.frexp(exact)[1] - 1 - info.nmant)
    unit = np.where(exact == 0, info.smallest_subnormal, np.maximum(unit, info.smallest_subnormal))
    same = (found == rounded) | (np.isnan(found) & np.isnan(exact))
    return np.where(
        np.isfinite(rounded) & np.isfinite(found), abs(found - exact) / unit, np.where(same, 0, np.inf)
    )


def points(name, dtype, count, seed=0):
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    parts = [rng.uniform(-reach, reach, count) for reach in (1, 2, 5, 30, 1.2 * math.log(info.max))]
    for low, high in [(info.minexp - info.nmant, info.maxexp), (-30, 45)]:
        parts.append(rng.choice([-1, 1], count) * 2 ** rng.uniform(low, high, count))
    parts.append(1 + rng.normal(size=count) * 2 ** rng.uniform(-info.nmant, 0, count))
    parts.append(np.rint(2 ** rng.uniform(0, 42, count)) * (np.pi / 2))
    x = np.concatenate(parts).astype(dtype)
    if name not in BINARY:
        return (x,)
    if name != "power":
        return np.tile(x, 2), np.concatenate([rng.permutation(x), x * rng.normal(size=x.size).astype(dtype)])
    # Exponents that take the result all over the range, where the logarithm's error counts most.
    y = (rng.uniform(-1.1, 1.1, x.size) * info.maxexp / np.log2(abs(x))).astype(dtype)
    return np.concatenate([abs(x), x, x]), np.concatenate([y, np.rint(y), rng.permutation(x)])


@pytest.mark.parametrize("model", [None, "haswell", "x86-64"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_bounds(dtype, model):
    if np.finfo(np.longdouble).nmant <= np.finfo(dtype).nmant:
        pytest.skip("needs a longer float")
    assert len(BOUNDS) == 21
    jobs = [Job(name, dtype, points(name, dtype, 300 if "erf" in name else 2000), 8) for name in BOUNDS]
    with processor(model):
        results = run(jobs)
    for job, found in zip(jobs, results):
        assert ulps(found, reference(job.op, *job.operands)).max() <= BOUNDS[job.op][dtype], job.op


@pytest.mark.parametrize("dtype", FLOATS)
def test_bits_do_not_depend_on_lanes(dtype):
    for name in BOUNDS:
        operands = points(name, dtype, 500)
        counts = (1, 2, 4, 16, 64) if name in ("exp", "log") else (1, 16)
        first, *rest = run([Job(name, dtype, operands, lanes) for lanes in counts])
        for other in rest:
            assert_same(other, first, name)


@pytest.mark.parametrize("model", [None, "x86-64"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_special_values(dtype, model):
    info = np.finfo(dtype)
    sizes = np.array(
        [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 3, 1e4, info.max, np.inf, np.nan], dtype
    )
    x = np.concatenate([sizes, -sizes])
    grid = [part.ravel() for part in np.meshgrid(x, x)]
    jobs = [Job(name, dtype, grid if name in BINARY else (x,), 4) for name in BOUNDS]
    with processor(model):
        results = run(jobs)
    for job, found in zip(jobs, results):
        expected = interpreted(job.op, *job.operands)
        exact = ~np.isfinite(expected) | (expected == 0) | (abs(expected) == 1)
        assert_same(found[exact], expected[exact], job.op)
        np.testing.assert_allclose(found, expected, 8 * info.eps, 2 * info.smallest_subnormal, err_msg=job.op)


@pytest.mark.parametrize("dtype", FLOATS)
def test_whole_powers_are_exact(dtype):
    cases = [
        (x, y, x**y) for x in range(-40, 40) for y in range(53) if abs(x**y) < 2 ** np.finfo(dtype).nmant
    ]
    x, y, expected = np.array(cases, dtype).T.copy()
    assert_same(run([Job("power", dtype, (x, y), 8)])[0], expected, "power")


@pytest.mark.parametrize("dtype", FLOATS)
def test_results_stay_within_one(dtype):
    peak = np.linspace(-0.002, 0.002, 100_001)
    turns = np.concatenate([peak + n * np.pi / 2 for n in range(4)]).astype(dtype)
    rise = np.linspace(2, 25, 200_000, dtype=dtype)
    jobs = [
        Job(name, dtype, (x,), 8)
        for name, x in [("sin", turns), ("cos", turns), ("tanh", rise), ("erf", rise)]
    ]
    for job, found in zip(jobs, run(jobs)):
        assert abs(found).max() == 1, job.op
