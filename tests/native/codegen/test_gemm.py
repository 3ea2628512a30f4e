"""Matrix products in every dtype and layout, at sizes around the tiles, panels and blocks."""

import contextlib
import itertools

import numpy as np
import pytest
from support.lanes import processor
from support.plans import assert_same_bits, planned

import tailrace as tf
from tailrace._src.native.ir.plan import Gemm

_DTYPES = (
    "float32 float64 float16 bfloat16 complex64 complex128 int8 int16 int32 int64 uint8 uint16 uint32 uint64"
)
_SHAPES = [(0, 5, 7), (5, 0, 7), (5, 7, 0), (1, 1, 1), (6, 16, 64), (7, 17, 65), (13, 3, 31), (25, 33, 130)]
_SHAPES += [(9, 513, 20), (19, 2100, 70), (130, 70, 257)]


def _integers(rng, shape, dtype):
    """Products of these are exact, or wrap around alike."""
    parts = rng.integers(-2, 3, (2, *shape))
    return tf.cast(tf.complex(*(1.0 * parts)) if dtype.is_complex else parts[0], dtype)


def _expected(a, b):
    wide = np.complex128 if a.dtype.is_complex else np.float64
    product = np.asarray(a).astype(wide) @ np.asarray(b).astype(wide) if not a.dtype.is_integer else None
    return np.asarray(a) @ np.asarray(b) if product is None else product.astype(a.dtype.as_numpy_dtype)


def _check_every_layout(dtype, shapes):
    rng = np.random.default_rng(0)

    @tf.function(input_signature=[tf.TensorSpec([None, None], dtype)] * 4)
    def products(a, a_flipped, b, b_flipped):
        flips = itertools.product([False, True], repeat=2)
        return [tf.matmul(a_flipped if i else a, b_flipped if j else b, i, j) for i, j in flips]

    for m, k, n in shapes:
        a, b = _integers(rng, (m, k), dtype), _integers(rng, (k, n), dtype)
        for result in products(a, tf.transpose(a), b, tf.transpose(b)):
            np.testing.assert_array_equal(result, _expected(a, b), strict=True)


@pytest.mark.parametrize("dtype", _DTYPES.split())
def test_every_dtype_and_layout_with_unknown_sizes(dtype):
    _check_every_layout(tf.as_dtype(dtype), _SHAPES + [(3, 9000, 5)] * (dtype[-1] == "8"))


@pytest.mark.parametrize("model", ["haswell", "x86-64"])
def test_narrower_vectors(model):
    with processor(model):
        _check_every_layout(tf.float32, _SHAPES)


@pytest.mark.parametrize(
    ("m", "k", "n"), [*_SHAPES[4:], (1, 300, 200), (2, 40, 40), (40, 40, 1), (2, 40, 1), (8, 4096, 16)]
)
def test_known_sizes_with_batches_and_views(m, k, n):
    rng = np.random.default_rng(0)
    a, b = _integers(rng, (2, m + 1, 2 * k), tf.float32), _integers(rng, (2, k + 3, n + 1), tf.float32)

    def operands(a, b):
        plain_a, plain_b = a[:, 1:, :k], b[:, 2:-1, 1:]
        flipped = tf.linalg.matrix_transpose(tf.reshape(b, [2, n + 1, k + 3])[:, :n, :k])
        return [
            (plain_a, plain_b),
            (a[:, :m, ::-2], plain_b[0]),
            (plain_a[1], flipped),
            (plain_a[0], b[0, :k, :0:-1]),
        ]

    results = tf.function(lambda a, b: [x @ y for x, y in operands(a, b)])(a, b)
    for result, (x, y) in zip(results, operands(a, b), strict=True):
        np.testing.assert_array_equal(result, _expected(x, y), strict=True)


def test_a_transposed_operand_is_read_in_place():
    x = tf.ones([70, 70])
    steps = planned(lambda a, b: tf.transpose(a) @ tf.transpose(b), x, x).steps
    assert [type(step) for step in steps] == [Gemm]


def test_nan_and_infinity_reach_only_their_own_row_and_column():
    a, b = np.ones((13, 21), np.float32), np.ones((21, 35), np.float32)
    a[12, 20], b[0, 34] = np.nan, np.inf
    assert_same_bits(tf.function(tf.matmul)(a, b), (a[:, :, None] * b).sum(1))


@pytest.mark.parametrize("columns", [64, 128, 160, 70])
def test_an_unknown_batch_of_few_rows(columns):
    random = np.random.default_rng(0)
    b = tf.constant(random.integers(-4, 5, (700, columns)), tf.float32)
    product = tf.function(lambda a: a @ b, input_signature=[tf.TensorSpec([None, 700])])
    for rows in (0, 1, 2, 3, 9):
        a = tf.constant(random.integers(-4, 5, (rows, 700)), tf.float32)
        np.testing.assert_array_equal(product(a), a @ b)


@pytest.mark.parametrize("model", [None, "x86-64"])
@pytest.mark.parametrize(
    ("a", "b"),
    [("int8", "int8"), ("uint8", "uint8"), ("int8", "uint8"), ("int16", "int16")],
)
def test_narrow_integers_at_the_ends_of_their_range(a, b, model):
    rng = np.random.default_rng(0)
    x, y = (rng.choice([np.iinfo(t).min, np.iinfo(t).max, 1], (20, 68)).astype(t) for t in (a, b))

    def products(x, y):
        x, y = tf.cast(x, tf.int32), tf.cast(y, tf.int32)
        return tf.matmul(x, y, transpose_a=True), tf.matmul(x[:3], y, transpose_b=True), x[:2, :20] @ y

    with processor(model) if model else contextlib.nullcontext():
        assert_same_bits(tf.function(products)(x, y), products(x, y))


def test_bfloat16_is_summed_in_float32():
    rng = np.random.default_rng(0)
    a, b = (tf.cast(rng.standard_normal(shape), tf.bfloat16) for shape in [(30, 1200), (1200, 70)])
    product = tf.function(lambda a, b: tf.matmul(a, b, output_type=tf.float32))
    np.testing.assert_allclose(product(a, b), product.python_function(a, b), 0, 1e-4)
