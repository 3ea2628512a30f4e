"""Ragged and sparse tensors, tables, linear operators and NumPy's functions under XLA_CPU:0."""

import numpy as np
import pytest
from support.on_device import placed

import tailrace as tf

pytest.importorskip("jax")
XLA = "XLA_CPU:0"
MATRIX = tf.constant(np.random.default_rng(0).normal(size=(3, 3)) + 3 * np.eye(3), tf.float32)


def assert_like_eager(function, *calls, falls_back=None):
    compiled = tf.function(function)
    with placed(XLA, falls_back) as reasons:
        results = [tf.nest.flatten(compiled(x), expand_composites=True) for x in calls]
    assert bool(reasons) == bool(falls_back)
    for x, actual in zip(calls, results):
        assert falls_back or any(y.device.endswith(XLA) for y in actual)
        for a, b in zip(actual, tf.nest.flatten(function(x), expand_composites=True), strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-6)


def ragged_rows():
    """Return two tensors whose components have the same shapes, so only values tell their sizes apart."""
    return [tf.RaggedTensor.from_row_lengths([0.0, 1, 2, 1, 0], n) for n in ([3, 0, 2], [1, 4, 0])]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (tf.nn.softmax(x * 2), tf.reduce_sum(x, 1)),
        lambda x: (x.to_tensor(), x[:, :2], tf.gather(x, [2, 0])),
        lambda x: tf.sparse.sparse_dense_matmul(tf.sparse.transpose(x.to_sparse()), MATRIX),
        lambda x: tf.nn.embedding_lookup_sparse(MATRIX, tf.cast(x, tf.int64).to_sparse(), None, "sum"),
    ],
)
def test_ragged_and_sparse_tensors_stay_on_the_device(function):
    assert_like_eager(function, *ragged_rows())


@pytest.mark.parametrize(
    "function", [lambda x: tf.ragged.boolean_mask(x, x > 0), lambda x: tf.sparse.from_dense(x.to_tensor())]
)
def test_choosing_entries_by_their_values_falls_back(function):
    assert_like_eager(function, *ragged_rows(), falls_back="`nonzero`")


def test_tables_are_used_on_the_host_without_a_warning():
    words = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [0, 1]), 2)
    assert_like_eager(
        lambda x: tf.gather(MATRIX, words.lookup(tf.strings.split(x))), tf.constant(["a b", "c"])
    )
    counts = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0)

    @tf.function
    def count(keys):
        counts.insert(keys, counts.lookup(keys) + 1)
        return 2 * counts.lookup(keys)

    with tf.device(XLA):
        assert [count(np.int64(keys)).numpy().tolist() for keys in ([1, 2], [2, 3])] == [[2, 2], [4, 2]]


def test_linear_operators_are_arguments_and_results():
    lower = tf.linalg.LinearOperatorLowerTriangular(MATRIX)
    assert_like_eager(lambda a: (a.solve(MATRIX), a.log_abs_determinant(), a.adjoint()), lower)


def test_numpys_functions():
    tnp = tf.experimental.numpy
    assert_like_eager(
        lambda x: (tnp.kron(x, x), tnp.var(x), tnp.take_along_axis(x, tnp.argsort(x), 1)), MATRIX
    )
