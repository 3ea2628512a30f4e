"""Corners of `keras.ops`, with the results of Keras's TensorFlow backend or, where that wraps, of NumPy."""

import numpy as np
import pytest

import tailrace as tf

ops = tf.keras.ops
INF, NAN = np.inf, np.nan
BYTES = np.array([100, -100], "int8")

CORNERS = {
    "mean of int64": (lambda: ops.mean(np.array([2**40, 2**40 + 2])), np.float64(2**40 + 1)),
    "quotient of int64": (lambda: ops.divide(np.int64(2**40 + 1), 1), np.float64(2**40 + 1)),
    "root of int32": (lambda: ops.sqrt(np.int32(4)), np.float32(2)),
    "size": (lambda: ops.size(BYTES), np.int64(2)),
    "dot with a number": (lambda: ops.dot(BYTES, 2), np.int32([200, -200])),
    "outer with a number": (lambda: ops.outer(2, BYTES), np.int32([[200, -200]])),
    "shift of a number": (lambda: ops.left_shift(2, np.uint8(7)), np.int32(256)),
    "wide limits": (lambda: ops.clip(np.uint8([0, 200]), -1, 300), np.uint8([0, 200])),
    "floor of infinity": (lambda: ops.floor_divide(np.float32([INF, 7]), 2), np.float32([NAN, 3])),
    "quantile among infinities": (lambda: ops.quantile(np.float32([1, INF, INF]), 0.75), np.float32(INF)),
    "integer linspace": (lambda: ops.linspace(-5, 0, 3, dtype="int32"), np.int32([-5, -3, 0])),
    "squareplus of integers": (lambda: ops.squareplus(np.int32([0])), np.float32([1])),
    "rfft of float16": (lambda: ops.rfft(np.float16([1, 2]))[0], np.float32([3, -1])),
    "long count": (lambda: ops.bincount(np.zeros(4096, int), np.ones(4096, "float16")), np.float16([4096])),
    "unique NaNs": (lambda: ops.unique(np.float32([NAN, 1, NAN])), np.float32([1, NAN, NAN])),
    "unsorted unique": (
        lambda: ops.concatenate(ops.unique(np.int32([5, 1, 5, 3]), False, True, True, True)),
        np.int32([5, 1, 3, 0, 1, 3, 0, 1, 0, 2, 2, 1, 1]),
    ),
}


@pytest.mark.parametrize("name", CORNERS)
def test_corner(name):
    function, expected = CORNERS[name]
    for run in (function, tf.function(function)):
        np.testing.assert_array_equal(run().numpy(), expected, strict=True)


def test_an_eager_loop_keeps_python_numbers():
    assert float(ops.fori_loop(0, 3, lambda i, total: total + [1, 2, 4][i] * i, ops.array(0.5))) == 10.5
    assert float(ops.while_loop(lambda x: x < 2, lambda x: x + 0.75, 0)) == 2.25


def test_a_loop_does_not_cut_floats_to_integers():
    def halves():
        return ops.while_loop(lambda x: x < 2, lambda x: ops.add(x, 0.5), ops.array(0), maximum_iterations=9)

    assert float(halves()) == 2
    with pytest.raises(TypeError, match="float32"):
        tf.function(halves)()


def test_attention_takes_a_scale_for_each_head():
    q, k, v = np.random.default_rng(0).normal(size=(3, 1, 4, 2, 3)).astype(np.float32)
    found = ops.dot_product_attention(q, k, v, scale=np.float32([0.5, 2]).reshape(2, 1, 1))
    np.testing.assert_allclose(found, ops.dot_product_attention(q * [[0.5], [2]], k, v, scale=1.0), atol=1e-5)


def test_multi_head_attention_is_exported_as_one_operator(tmp_path):
    pytest.importorskip("onnxruntime")
    from formats.export.in_onnx import Exported

    layer = tf.keras.layers.MultiHeadAttention(2, 3)
    x = np.random.default_rng(0).normal(size=(2, 5, 4)).astype(np.float32)
    expected = layer(x, x, use_causal_mask=True)
    attend = tf.function(lambda x: layer(x, x, use_causal_mask=True), [tf.TensorSpec([None, None, 4])])
    model = Exported(attend, tmp_path)
    assert model.operators.count("Attention") == 1 and "Softmax" not in model.operators
    np.testing.assert_allclose(model(x)[0], expected, atol=1e-5)
