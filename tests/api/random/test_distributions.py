"""Draws follow their distributions. Seeds are fixed, so these tests cannot fail by chance."""

import numpy as np
import pytest
import scipy.special
from scipy import stats

import tailrace as tf

Invalid = tf.errors.InvalidArgumentError
N = 20000
UNLIKELY = 1e-3


@pytest.fixture(autouse=True)
def seeded():
    tf.random.set_seed(0)


def assert_moments(x, law):
    mean, variance, kurtosis = law.stats("mvk")
    assert abs(x.mean() - mean) < 4 * np.sqrt(variance / x.size)
    assert abs(x.var() / variance - 1) < 4 * np.sqrt((kurtosis + 2) / x.size) + 1e-3


def assert_follows(draws, law):
    x = np.asarray(draws, np.float64).ravel()
    assert_moments(x, law)
    if hasattr(law, "pmf"):
        # Spreading each count evenly over its step makes the distribution function continuous.
        quantiles = law.cdf(x) - law.pmf(x) * np.random.default_rng(0).random(x.size)
    else:
        quantiles = law.cdf(x)
    assert stats.kstest(quantiles, "uniform").pvalue > UNLIKELY


@pytest.mark.parametrize("dtype", [tf.float16, tf.float32, tf.float64])
def test_normal_and_uniform(dtype):
    assert_follows(tf.random.normal([N], 1, 3, dtype), stats.norm(1, 3))
    assert_follows(tf.random.truncated_normal([N], 1, 3, dtype), stats.truncnorm(-2, 2, 1, 3))
    assert_follows(tf.random.uniform([N], -1, 3, dtype), stats.uniform(-1, 4))


def test_normal_has_its_tails():
    x = tf.random.normal([1000000]).numpy()
    assert (abs(x) > 4).sum() == pytest.approx(2e6 * stats.norm.sf(4), abs=30)


@pytest.mark.parametrize("dtype", [tf.bfloat16, tf.float16])
def test_uniform_never_rounds_up_to_one(dtype):
    x = tf.random.uniform([N], dtype=dtype)
    assert x.dtype == dtype
    assert (x.numpy().min(), x.numpy().max() < 1) == (0, True)


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        (-3, 4, tf.int32),
        (-(2**31), 2**31 - 1, tf.int32),
        (0, 3 * 2**29, tf.int32),
        (-(2**40), 2**41, tf.int64),
    ],
)
def test_integers(low, high, dtype):
    x = tf.random.uniform([N], low, high, dtype).numpy()
    assert low <= x.min() <= x.max() < high
    spread = x.astype(np.float64) + np.random.default_rng(0).random(N)
    assert_follows(spread, stats.uniform(low, high - low))


def test_every_bit_of_a_full_integer_is_fair():
    words = tf.random.stateless_uniform([N], [1, 2], None, None, tf.uint64).numpy()
    ones = np.unpackbits(words.view(np.uint8).reshape(N, 8), axis=1).mean(0)
    assert abs(ones - 0.5).max() < 2 / np.sqrt(N)


def test_neighbours_are_unrelated():
    """Along a draw, from draw to draw, and between seeds that differ by one."""
    first, second = tf.random.normal([N]).numpy(), tf.random.normal([N]).numpy()
    others = [tf.random.stateless_normal([N], seed).numpy() for seed in ([0, 0], [0, 1], [1, 0])]
    correlations = np.corrcoef([first, np.roll(first, 1), second, np.roll(second, 1), *others])
    assert abs(correlations - np.eye(7)).max() < 4 / np.sqrt(N)
    assert_follows([tf.random.uniform([]) for _ in range(2000)], stats.uniform())


def test_keys_do_not_give_shifted_copies_of_one_stream():
    from tailrace._src.primitives.math import random

    def stream(key):
        return random.bits(tf.constant(np.uint64(key)), [100], tf.uint64).numpy().tolist()

    # Plain SplitMix64, whose first output for seed 0 is well known, would step by exactly this.
    assert stream(0)[1] == 0xE220A8397B1DCDAF
    assert not set(stream(0)) & set(stream(0x9E3779B97F4A7C15))


@pytest.mark.parametrize("alpha", [0.1, 0.9, 1.0, 2.5, 300.0])
def test_gamma(alpha):
    assert_follows(tf.random.gamma([N], alpha, beta=2.0), stats.gamma(alpha, scale=0.5))


def test_gamma_at_the_edges_of_its_domain():
    tiny, negative, missing = tf.random.gamma([], [0.0, -1.0, np.nan]).numpy()
    assert tiny == np.finfo(np.float32).tiny
    assert np.isnan([negative, missing]).all()


@pytest.mark.parametrize("mode", [lambda f: f, tf.function])
def test_gamma_draws_move_with_their_parameters(mode):
    def draw(alpha, beta):
        with tf.GradientTape() as tape:
            tape.watch([alpha, beta])
            x = tf.random.gamma([], alpha, beta, tf.float64)
        return x, *tape.gradient(x, [alpha, beta])

    alpha, beta = np.array([0.2, 1.0, 40.0]), np.array([1.0, 2.0, 0.5])
    x, by_alpha, by_beta = (y.numpy() for y in mode(draw)(tf.constant(alpha), tf.constant(beta)))
    quantile = scipy.special.gammainc(alpha, x * beta)
    above, below = (scipy.special.gammaincinv(alpha + h, quantile) / beta for h in (1e-6, -1e-6))
    np.testing.assert_allclose(by_alpha, (above - below) / 2e-6, rtol=1e-5)
    np.testing.assert_allclose(by_beta, -x / beta)


def test_poisson():
    rates = [0.05, 3, 9.99, 10, 77, 1e6]
    counts = tf.random.poisson([N], rates, tf.int64).numpy()
    for column, rate in zip(counts.T, rates, strict=True):
        assert_follows(column, stats.poisson(rate))
    np.testing.assert_array_equal(tf.random.poisson([], [0, -1, np.nan, np.inf]), [0, 0, np.nan, np.inf])


def test_binomial():
    trials, chances = [1, 10, 1000], [0.3, 0.5, 0.99]
    counts = tf.random.stateless_binomial([N // 4, 3], [1, 2], trials, chances).numpy()
    for column, n, p in zip(counts.T, trials, chances, strict=True):
        assert_follows(column, stats.binom(n, p))
    assert tf.random.stateless_binomial([3], [1, 2], [5, 5, 0], [0, 1, 0.5]).numpy().tolist() == [0, 5, 0]


def test_the_shapes_of_parameters_follow_the_shape_of_the_sample():
    assert tf.random.gamma([4], [1.0, 2.0], [[1.0], [2.0], [3.0]]).shape == (4, 3, 2)
    assert tf.random.poisson([4, 0], [1.0, 20.0]).shape == (4, 0, 2)
    assert tf.random.stateless_gamma([4, 2], [1, 2], [1.0, 2.0]).shape == (4, 2)


def test_categorical():
    chances = np.array([[0.1, 0.0, 0.6, 0.3], [0.0, 0.5, 0.5, 0.0]])
    with np.errstate(divide="ignore"):
        draws = tf.random.categorical(np.log(chances) + 1000, N)
    assert (draws.dtype, draws.shape) == (tf.int64, (2, N))
    for row, expected in zip(draws.numpy(), chances):
        counts, possible = np.bincount(row, minlength=4), expected > 0
        assert not counts[~possible].any()
        assert stats.chisquare(counts[possible], N * expected[possible]).pvalue > UNLIKELY


def test_shuffle_gives_every_order_of_whole_rows():
    rows = tf.constant([[0, 0], [1, 1], [2, 2]])
    orders, counts = np.unique([tf.random.shuffle(rows) for _ in range(1200)], axis=0, return_counts=True)
    assert len(orders) == 6
    assert (orders[..., 0] == orders[..., 1]).all()
    assert stats.chisquare(counts).pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (Invalid, "-1 must be >= 0", lambda: tf.random.normal([-1])),
        (Invalid, "dtype int32", lambda: tf.random.normal([2], dtype=tf.int32)),
        (ValueError, "maxval", lambda: tf.random.uniform([2], dtype=tf.int32)),
        (ValueError, "not bool", lambda: tf.random.uniform([2], dtype=tf.bool)),
        (Invalid, "got 5 >= 5", lambda: tf.random.uniform([2], 5, 5, tf.int32)),
        (Invalid, "must be scalars", lambda: tf.random.uniform([2], [0, 1], 5, tf.int32)),
        (Invalid, "must be a matrix", lambda: tf.random.categorical([1.0, 2.0], 1)),
        (Invalid, "at least one class", lambda: tf.random.categorical(tf.zeros([2, 0]), 1)),
        (ValueError, "int32 or int64", lambda: tf.random.categorical([[1.0]], 1, tf.float32)),
        (Invalid, r"shape \[2\]", lambda: tf.random.stateless_normal([2], [1, 2, 3])),
        (Invalid, "must be integers", lambda: tf.random.stateless_normal([2], [1.0, 2.0])),
        (ValueError, "philox", lambda: tf.random.stateless_normal([2], [1, 2], alg="dice")),
        (Invalid, "cannot broadcast", lambda: tf.random.stateless_gamma([3], [1, 2], [1.0, 2.0])),
        (Invalid, "must be an integer", lambda: tf.random.fold_in([1, 2], 0.5)),
        (TypeError, "integer", lambda: tf.random.set_seed(0.5)),
    ],
)
def test_bad_arguments(error, message, call):
    with pytest.raises(error, match=message):
        call()
