"""The accuracy of the special functions, against SciPy for float32 and against mpmath for float64."""

import re
from pathlib import Path

import numpy as np
import pytest
from support.lanes import Job, assert_same, processor, run

from tailrace._src.native.codegen.math import special
from tailrace._src.primitives.math import special as primitives

# The documented bounds are the ones that are tested.
BOUNDS = {
    name: {np.float32: float(narrow), np.float64: float(wide)}
    for name, narrow, wide in re.findall(r"^ +(\w+) +([\d.]+) +([\d.]+)$", special.__doc__, re.M)
}
FLOATS = [np.float32, np.float64]
# Written by tools/tabulate_special.py.
TABLE = Path(__file__).with_name("special_values.npz")


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def points(dtype):
    """Scatter points around those of the table, which cover the domain and crowd at its seams."""
    with np.load(TABLE) as table:
        x = np.tile(table["x"], 12)
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    x = x * (1 + rng.normal(size=x.size) * 2 ** rng.uniform(-info.nmant, -1, x.size))
    spread = rng.choice([-1, 1], 2000) * 2 ** rng.uniform(info.minexp - info.nmant, info.maxexp, 2000)
    return np.concatenate([x, spread]).astype(dtype)


def edges(dtype):
    info = np.finfo(dtype)
    sizes = np.array([0, info.tiny, 0.5, 1, 2, 3, 1e4, info.max, np.inf, np.nan], dtype)
    return np.concatenate([sizes, -sizes])


def eager(name, x):
    return getattr(primitives, name).evaluate(x.astype(np.float64))


def ulps(name, x, found, exact, rest=0):
    """Return each distance from `exact * (1 + rest)`, in the units that special.py describes."""
    info, size = np.finfo(found.dtype), abs(exact)
    if name[0] in "jy":
        size = np.maximum(size, np.where(abs(x) > 0.5, np.sqrt(2 / np.pi / abs(x.astype(np.float64))), 0))
    elif name in ("gammaln", "psi") and info.bits == 64:
        size = np.maximum(size, np.where(x < 0, np.maximum(1, eager(name, 1 - x)), 0))
    unit = np.where(size == 0, 0, np.ldexp(1.0, np.frexp(size)[1] - 1 - info.nmant))
    rounded = exact.astype(found.dtype)
    same = (found == rounded) | (np.isnan(found) & np.isnan(exact))
    errors = abs(found - exact - exact * rest) / np.maximum(unit, info.smallest_subnormal)
    return np.where(np.isfinite(rounded) & np.isfinite(found), errors, np.where(same, 0, np.inf))


def computed(x, model):
    """Return each function's values at `x`, having checked its poles, limits and zeros on the way."""
    assert BOUNDS.keys() == special.FUNCTIONS.keys() - special.SERIES.keys()
    corners = edges(x.dtype)
    with processor(model):
        results = run([Job(name, x.dtype, (np.concatenate([corners, x]),), 4) for name in BOUNDS])
    for name, found in zip(BOUNDS, results):
        expected = eager(name, corners).astype(x.dtype)
        exact = ~np.isfinite(expected) | (expected == 0) | (abs(expected) == 1)
        assert_same(found[: corners.size][exact], expected[exact], name)
    return {name: found[corners.size :] for name, found in zip(BOUNDS, results)}


@pytest.mark.parametrize("model", [None, "x86-64"])
def test_float32(model):
    x = points(np.float32)
    for name, found in computed(x, model).items():
        # SciPy rounds the phase of a wave, which shows far out.
        trusted = abs(x) < (2.0**24 if name[0] in "jy" else np.inf)
        assert ulps(name, x, found, eager(name, x))[trusted].max() <= BOUNDS[name][np.float32], name


@pytest.mark.parametrize("model", [None, "x86-64"])
def test_float64(model):
    with np.load(TABLE) as table:
        for name, found in computed(table["x"], model).items():
            errors = ulps(name, table["x"], found, table[name], table[f"{name}_rest"])
            assert errors.max() <= BOUNDS[name][np.float64], name


@pytest.mark.parametrize("dtype", FLOATS)
def test_bits_do_not_depend_on_lanes_or_neighbours(dtype):
    x = np.random.default_rng(0).permutation(points(dtype))
    names = ["gammaln", "psi", "ndtri", "i1e", "k1", "y0"]
    alone, together = (run([Job(name, dtype, (x,), lanes) for name in names]) for lanes in (1, 16))
    for name, first, second in zip(names, alone, together):
        assert_same(second, first, name)


@pytest.mark.parametrize("name", ["gammaln", "i0", "i1"])
def test_eager_mode_is_finite_up_to_the_ends_of_float64(name):
    x = np.array([1e-320, -1e-310, 710, -713, 714, 2.558e305, 1e308, np.inf])
    (found,) = run([Job(name, x.dtype, (x,), 4)])
    np.testing.assert_allclose(found, eager(name, x), 1e-14)
