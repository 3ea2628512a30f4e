"""The special functions that are sums of series, against eager mode."""

import itertools
import re

import numpy as np
import pytest
from support.lanes import Job, assert_same, processor, run

from tailrace._src.native.codegen.math import special
from tailrace._src.primitives.math import special as primitives

# The documented bounds are the ones that are tested.
BOUNDS = {name: float(bound) for name, bound in re.findall(r"^ +(\w+) +(\de-\d+)$", special.__doc__, re.M)}
COUNT = 1500


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def points(name, dtype):
    """Cover the range of shapes, and for each both the bulk and the tails."""
    rng = np.random.default_rng(0)

    def spread(low, high):
        return np.concatenate([10 ** rng.uniform(low, high, COUNT), rng.uniform(0, 30, COUNT)])

    def either(x, y):
        return np.where(rng.random(2 * COUNT) < 0.5, x, y)

    a, b, deviations = spread(-6, 3), rng.permutation(spread(-6, 3)), rng.normal(0, 3, 2 * COUNT)
    if name == "zeta":
        operands = 1 + spread(-6, 1.5), b
    elif name == "polygamma":
        operands = np.floor(spread(0, 1.3) - 1).clip(0), either(b, -b)
    elif name == "betainc":
        bulk = (a + deviations * np.sqrt(a * b / (a + b + 1))) / (a + b)
        operands = a, b, either(bulk, 1 / (1 + np.exp(2 * deviations))).clip(1e-9, 1)
    else:
        operands = a, either(abs(a + deviations * np.sqrt(a)), b)
    return [x.astype(dtype) for x in operands]


def eager(name, *operands):
    return getattr(primitives, name).evaluate(*(x.astype(np.float64) for x in operands))


def errors(name, operands, found):
    """Return the relative errors beyond the rounding of the result, in the terms of special.py."""
    exact, limits = eager(name, *operands), np.finfo(found.dtype)
    size = abs(exact) + limits.tiny
    if name == "polygamma":
        order, x = operands
        size += np.where(x < 0, abs(eager(name, order, x % 1)), 0) + (order == 0)
    elif name == "gammainc_by_shape":
        size += eager("gammainc", *operands) * eager("gammaincc", *operands) / operands[0]
    distance = abs(found - exact) - size * limits.eps - limits.tiny / limits.eps
    relative = distance / size / np.maximum(1, -np.log(size) / 10)
    same = (found == exact.astype(found.dtype)) | (np.isnan(found) & np.isnan(exact))
    return np.where(same, 0, relative)


@pytest.mark.parametrize(("dtype", "model"), [(np.float32, None), (np.float64, None), (np.float64, "x86-64")])
def test_accuracy(dtype, model):
    assert BOUNDS.keys() == special.SERIES.keys()
    with processor(model):
        jobs = [Job(name, dtype, points(name, dtype), 4) for name in BOUNDS]
        for job, found in zip(jobs, run(jobs)):
            bound = BOUNDS[job.op] if dtype is np.float64 else np.finfo(dtype).eps
            assert errors(job.op, job.operands, found).max() <= bound, job.op


def test_limits_and_bits_do_not_depend_on_neighbours():
    edges = [-np.inf, -2.5, -1, 0, 0.5, 1, 3, 1e30, np.inf, np.nan]
    for name in "zeta", "polygamma", "gammaincc", "betainc":
        usual = points(name, np.float64)
        # SciPy gives NaN for the zeta function of a huge exponent.
        first = [x for x in edges if name not in ("zeta", "polygamma") or x < 1e30 or x != x]
        corners = np.array(list(itertools.product(first, *[edges] * (len(usual) - 1)))).T
        operands = [np.concatenate(pair) for pair in zip(corners, usual)]
        alone, together = run([Job(name, np.float64, operands, lanes) for lanes in (1, 8)])
        assert_same(together, alone, name)
        np.testing.assert_allclose(alone[: len(corners[0])], eager(name, *corners), 1e-12, err_msg=name)


def test_huge_shapes():
    rng = np.random.default_rng(0)
    a, b = 10 ** rng.uniform(3, 10, [2, 400])
    deviations = rng.uniform(-4.4, 4.4, 400)
    shares = (a + deviations * np.sqrt(a * b / (a + b))) / (a + b)
    jobs = [Job("gammainc", np.float64, (a, a + deviations * np.sqrt(a)), 4)]
    jobs.append(Job("betainc", np.float64, (a, b, shares), 4))
    for job, found in zip(jobs, run(jobs)):
        np.testing.assert_allclose(found, eager(job.op, *job.operands), 1e-9, err_msg=job.op)
