"""What depends on the processor, or on how the system calls functions. Eager mode is the oracle."""

import numpy as np
import pytest
from support.plans import assert_same_bits

import tailrace as tf
from tailrace._src.native.jit.target import processor


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64, tf.float16, tf.bfloat16], ids=lambda x: x.name)
def test_extremes_of_zeros(dtype):
    def extremes(a, b):
        results = {"relu": tf.nn.relu(a), "clip": tf.clip_by_value(a, -0.0, 0.0)}
        for function in (tf.maximum, tf.minimum):
            pairs = [(a, b), (a, 0.0), (a, -0.0), (0.0, a), (-0.0, a), (a[1], b[1]), (b[1], a[1])]
            results |= {f"{function.__name__} {i}": function(*pair) for i, pair in enumerate(pairs)}
        return {name: tf.cast(x, tf.float64) for name, x in results.items()}

    values = np.array([0.0, -0.0, np.nan, 1, -np.inf])
    a, b = (tf.constant(x.ravel(), dtype) for x in np.meshgrid(values, values))
    assert_same_bits(tf.function(extremes)(a, b), extremes(a, b))


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64], ids=lambda x: x.name)
def test_reductions_of_zeros(dtype):
    if processor().is_x86:
        pytest.skip("NumPy's own choice between 0 and -0 depends on the width of its vectors")

    def reductions(x):
        ids = tf.range(40) % 3
        return {
            "rows": tf.reduce_max(x, 1),
            "columns": tf.reduce_min(x, 0),
            "all": tf.reduce_max(x),
            "segments": tf.math.unsorted_segment_max(x, ids, 3),
            "scatter": tf.tensor_scatter_nd_min(x, ids[:, None], x),
            "pool": tf.nn.max_pool2d(x[None, :, :, None], 2, 2, "VALID"),
        }

    signs = np.random.default_rng(0).random((40, 37)) < np.linspace(0, 1, 40)[:, None]
    x = tf.constant(np.where(signs, -0.0, 0.0), dtype)
    assert_same_bits(tf.function(reductions)(x), reductions(x))


def test_calls_of_lapack_and_the_c_library():
    def calls(z, x):
        return [
            tf.linalg.solve(z, z @ z),
            tf.linalg.svd(z, compute_uv=False),
            tf.linalg.slogdet(z)[1],
            tf.math.floormod(x, 0.37),
            tf.sin(x),
        ]

    parts = np.random.default_rng(0).normal(size=(2, 12, 12))
    z, x = tf.constant(parts[0] + 1j * parts[1], tf.complex64), tf.constant([1e30, -3e12, 0.5])
    for got, want in zip(tf.function(calls)(z, x), calls(z, x)):
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-3)


def test_kernels_with_integers_of_128_bits():
    def kernels(x):
        return tf.strings.as_string(x, precision=9), tf.sort(x)

    x = tf.constant(np.random.default_rng(0).normal(0, 1e4, 3000))
    for got, want in zip(tf.function(kernels)(x), kernels(x)):
        np.testing.assert_array_equal(got, want)
