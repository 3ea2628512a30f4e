"""The gamma, Poisson, binomial and truncated normal samplers, over all of their parameters' range."""

import numpy as np
import pytest
import scipy.special
from scipy import stats

import tailrace as tf
from tailrace._src.primitives.math import draws, random

N = 20000
UNLIKELY = 1e-4
SEED = [3, 4]
INF, NAN = np.inf, np.nan
EDGES = [-INF, -1.0, -0.0, 0.0, 5e-324, 1e-300, 0.3, 0.5, 1.0, 1.5, 20.0, 2.0**53, 1e40, 1.7e308, INF, NAN]


def wide(values):
    return tf.constant(values, tf.float64)


def binomial(shape, n, p, seed=SEED):
    return tf.random.stateless_binomial(shape, seed, n, p, tf.float64)


def poisson(shape, rate, seed=SEED):
    return tf.random.stateless_poisson(shape, seed, rate, tf.float64)


def gamma(shape, alpha, seed=SEED):
    return tf.random.stateless_gamma(shape, seed, alpha, dtype=tf.float64)


def in_both_modes(sampler, shape, *parameters):
    """Return the compiled draws, which must be the eager ones. Each vector holds a mix of parameters."""
    parameters = list(map(wide, parameters))
    found = tf.function(sampler)(shape, *parameters).numpy()
    np.testing.assert_allclose(found, sampler(shape, *parameters), rtol=1e-11)
    return found


def assert_counts_follow(counts, law):
    edges = np.unique(law.ppf(np.linspace(0.001, 0.999, 60)))
    edges = edges[law.sf(edges) > 5e-4]
    expected = np.diff([0, *law.cdf(edges), 1]) * len(counts)
    found = np.bincount(np.searchsorted(edges, counts), minlength=len(expected))
    assert stats.chisquare(found, expected).pvalue > UNLIKELY, law.args


def assert_normal(x, mean, variance):
    assert stats.kstest((x - mean) / np.sqrt(variance), "norm").pvalue > UNLIKELY, mean


def test_binomial_on_each_side_of_each_change_of_method():
    cases = [(1, 0.3), (3, 0.9), (19, 0.5), (20, 0.5), (21, 0.51), (999, 0.01), (1001, 0.01), (1001, 0.99)]
    cases += [(5000, 0.3), (10**9, 0.7), (10**12, 3e-12), (10**12, 2e-11)]
    for column, case in zip(in_both_modes(binomial, [N, len(cases)], *zip(*cases)).T, cases, strict=True):
        assert_counts_follow(column, stats.binom(*case))


def test_poisson_on_each_side_of_the_change_of_method():
    rates = [0.01, 1.0, 9.999, 10.0, 14.5, 1e3, 1e7]
    for column, rate in zip(in_both_modes(poisson, [N, len(rates)], rates).T, rates, strict=True):
        assert_counts_follow(column, stats.poisson(rate))


def test_gamma_on_each_side_of_one():
    alphas = [0.02, 0.5, 0.999, 1.0, 1.001, 7.0, 1e5]
    for column, alpha in zip(in_both_modes(gamma, [N, len(alphas)], alphas).T, alphas, strict=True):
        assert stats.kstest(column, stats.gamma(alpha).cdf).pvalue > UNLIKELY, alpha


@pytest.mark.parametrize("size", [1e15, 1e18, 1e24])
def test_huge_parameters_lose_nothing_to_cancellation(size):
    assert_normal(binomial([N], wide(size), wide(0.25)).numpy(), size / 4, size * 3 / 16)
    assert_normal(poisson([N], wide(size)).numpy(), size, size)
    assert_normal(gamma([N], wide(size)).numpy(), size, size)
    assert_counts_follow(binomial([N], wide(size), wide(4 / size)).numpy(), stats.poisson(4))
    assert_counts_follow(binomial([N], wide(size), wide(40 / size)).numpy(), stats.poisson(40))


def test_binomial_at_the_edges_of_its_domain():
    n, p = np.meshgrid(EDGES, EDGES)
    found = in_both_modes(binomial, [8, *n.shape], n, p)
    none, missing = (n < 1) | (p <= 0), np.isnan(n) | np.isnan(p)
    every = ~none & ~missing & ((p >= 1) | (n == INF))
    assert (found[:, none] == 0).all()
    assert np.isnan(found[:, missing & ~none]).all()
    assert (found[:, every] == np.floor(n[every])).all()
    assert ((found >= 0) & (found <= n) & (found == np.floor(found)))[:, ~none & ~missing].all()


def test_poisson_and_gamma_at_the_edges_of_their_domains():
    edges = np.array(EDGES)
    counts, sizes = (in_both_modes(f, [32, len(edges)], edges) for f in (poisson, gamma))
    assert (counts[:, edges < 1e-200] == 0).all()
    assert np.isnan(sizes[:, edges < 0]).all()
    assert (sizes[:, (edges >= 0) & (edges < 1e-200)] == np.finfo(np.float64).tiny).all()
    for found in (counts, sizes):
        np.testing.assert_allclose(found[:, -4:], np.tile(edges[-4:], [32, 1]), rtol=1e-12)


def test_a_draw_does_not_depend_on_its_neighbours():
    rates = np.full(37, 30.0)
    alone = poisson([37], rates).numpy()
    rates[1::2] = np.resize([2.0, 1e9, NAN], 18)
    np.testing.assert_array_equal(in_both_modes(poisson, [37], rates)[::2], alone[::2])
    assert in_both_modes(poisson, [], 30.0) == alone[0]


@pytest.mark.parametrize("primitive", [draws.gamma, draws.poisson, draws.binomial], ids=str)
def test_the_decomposition_gives_the_same_numbers(primitive):
    words = random.bits(tf.constant(np.uint64(5)), [4, len(EDGES), len(EDGES)], tf.uint64)
    parameters = [wide(EDGES), wide(EDGES)[:, None]][: 2 if primitive is draws.binomial else 1]
    np.testing.assert_array_equal(primitive.expand(words, *parameters), primitive(words, *parameters))


def test_batches_of_seeds_and_parameters_of_unknown_size():
    def row(seed, x):
        shape = tf.shape(x)
        return binomial(shape, x, 0.4, seed) + poisson(shape, x, seed) + gamma(shape, x, seed)

    @tf.function(
        input_signature=[tf.TensorSpec([None, 2], tf.int32), tf.TensorSpec([None, None], tf.float64)]
    )
    def batched(seeds, x):
        return tf.vectorized_map(lambda pair: row(*pair), (seeds, x))

    seeds, x = tf.constant([[1, 2], [3, 4], [5, 6]]), wide(np.geomspace(0.5, 500, 33).reshape(3, 11))
    np.testing.assert_allclose(batched(seeds, x), list(map(row, seeds, x)), rtol=1e-12)


def test_the_correction_to_stirling_s_formula():
    x = np.arange(1.0, 40)
    formula = (x - 0.5) * np.log(x) - x + np.log(2 * np.pi) / 2
    np.testing.assert_allclose(draws._stirling_error(x), scipy.special.gammaln(x) - formula, 0, 1e-13)


@pytest.mark.parametrize(("dtype", "tolerance"), [(tf.float32, 2e-6), (tf.float64, 1e-14)])
def test_a_truncated_normal_is_the_quantile_of_a_uniform_draw(dtype, tolerance):
    def draw():
        return tf.random.stateless_truncated_normal([N], SEED, dtype=dtype)

    expected = stats.truncnorm(-2, 2).ppf(
        tf.random.stateless_uniform([N], SEED, dtype=dtype).numpy().astype(float)
    )
    for found in (draw(), tf.function(draw)()):
        np.testing.assert_allclose(found, expected, 0, tolerance)


@pytest.mark.parametrize("dtype", [tf.bfloat16, tf.float16])
def test_a_truncated_normal_never_rounds_to_its_bound(dtype):
    x = tf.random.stateless_truncated_normal([10 * N], SEED, dtype=dtype)
    assert 1.99 < abs(x.numpy().astype(float)).max() < 2
