"""Elementwise work that follows a product runs on each finished strip of it."""

import numpy as np
import pytest
from support.plans import assert_same_bits, passes_over_memory, planned

import tailrace as tf
from tailrace._src.native.ir.plan import Gemm


def _integers(*shapes, dtype=tf.float32):
    rng = np.random.default_rng(0)
    return [tf.cast(rng.integers(-2, 3, shape), dtype) for shape in shapes]


def _kinds(function, *arguments):
    return [type(step) for step in passes_over_memory(planned(function, *arguments))]


def _residual_block(x, w, scale, shift):
    y = tf.nn.conv2d(x, w, 1, "VALID") * tf.exp(scale * 0) + shift
    return tf.nn.relu(y + x[:, 1:-1, 1:-1])


def test_normalisation_residual_and_activation_take_no_pass_of_their_own():
    arguments = _integers((2, 9, 12, 48), (3, 3, 48, 48), 48, 48)
    *_, product = passes_over_memory(planned(_residual_block, *arguments))
    assert type(product) is Gemm and product.writes() == [product.c]
    assert_same_bits(tf.function(_residual_block)(*arguments), _residual_block(*arguments))


def _several(a, b, bias):
    product = a @ b
    return product, tf.nn.relu(product + bias), tf.cast(product * 2, tf.int16)


@pytest.mark.parametrize(("m", "k", "n"), [(50, 700, 75), (3, 9, 1000), (400, 5, 32)])
def test_the_product_itself_and_results_of_other_dtypes_are_kept(m, k, n):
    arguments = _integers((m, k), (k, n), n)
    assert _kinds(_several, *arguments) == [Gemm]
    assert_same_bits(tf.function(_several)(*arguments), _several(*arguments))


def test_sizes_that_are_not_known():
    def layer(a, b, bias):
        return tf.nn.relu(tf.matmul(a, b, transpose_b=True) + bias) + 1

    specs = [tf.TensorSpec(shape) for shape in ([None, None, None], [None, None, None], [None])]
    compiled = tf.function(layer, input_signature=specs)
    for m, k, n in [(0, 3, 4), (5, 0, 19), (1, 300, 70), (3, 2100, 33), (40, 600, 131)]:
        for length in (1, n):
            arguments = _integers((2, m, k), (2, n, k), length)
            assert_same_bits(compiled(*arguments), layer(*arguments))


def test_work_that_reads_other_elements_stays_apart():
    def symmetric(a):
        product = a @ a
        return product + tf.transpose(product)

    (a,) = _integers((64, 64))
    assert len(_kinds(symmetric, a)) == 2
    assert_same_bits(tf.function(symmetric)(a), symmetric(a))


def test_a_variable_is_still_updated_in_place():
    x, start = _integers((40, 64), (64, 64))
    w = tf.Variable(start)

    def step(x):
        w.assign_sub(tf.matmul(x, x @ w, transpose_a=True))

    *_, update = passes_over_memory(planned(step, x))
    assert [buffer.storage for buffer in update.writes()] == ["cell"]
    tf.function(step)(x)
    assert_same_bits(w, start - tf.transpose(x) @ x @ start)
