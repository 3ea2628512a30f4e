"""tf-quant-finance: Black-Scholes prices, implied volatility, and Monte Carlo paths."""

import numpy as np
import tensorflow as tf
import tf_quant_finance as tff

RTOL = 1e-3
TERMS = dict(strikes=np.array([90.0, 100.0, 120.0]), expiries=np.float64(1.5), spots=np.float64(100.0))


def case_price_and_implied_vol():
    prices = tf.function(lambda v: tff.black_scholes.option_price(volatilities=v, **TERMS))(
        tf.constant(0.25, tf.float64)
    )
    return prices, tf.function(lambda p: tff.black_scholes.implied_vol(prices=p, **TERMS))(prices)


def case_euler_paths():
    process = tff.models.GenericItoProcess(
        1, lambda t, x: 0.05 * x, lambda t, x: 0.2 * x[..., None], tf.float64
    )
    run = tf.function(
        lambda: process.sample_paths(
            [1.0],
            20000,
            np.array([1.0]),
            time_step=0.05,
            seed=[1, 2],
            random_type=tff.math.random.RandomType.STATELESS,
        )
    )
    return abs(float(tf.reduce_mean(run())) - np.exp(0.05)) < 0.01
