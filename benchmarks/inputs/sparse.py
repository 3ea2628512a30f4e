"""A graph network's training step, and a sparse matrix times a dense one."""

import numpy as np
import tensorflow as tf
from on_scipy import _random_product


def _sparse(matrix):
    entries = matrix.tocoo()
    return tf.SparseTensor(
        np.stack([entries.row, entries.col], 1).astype(np.int64), entries.data, matrix.shape
    )


def sparse_product(folder):
    matrix, dense = _random_product()
    product, operands = tf.function(tf.sparse.sparse_dense_matmul), (_sparse(matrix), tf.constant(dense))
    return lambda: product(*operands)


def graph_network(folder):
    """Three graph convolutions over 10,000 nodes with ten neighbours each, trained with momentum."""
    (links, features), rng = _random_product(10_000, 10, 64), np.random.default_rng(1)
    links = _sparse(links + links.T)
    features, labels = tf.constant(features), tf.constant(rng.integers(0, 8, len(features)))
    shapes = (64, 32), (32, 32), (32, 8)
    kernels = [tf.Variable(rng.normal(0, 0.2, shape).astype(np.float32)) for shape in shapes]
    speeds = [tf.Variable(tf.zeros(shape)) for shape in shapes]

    @tf.function
    def step(links, x, labels):
        scale = tf.math.rsqrt(tf.sparse.reduce_sum(links, 1) + 1)
        links = links * scale[:, None] * scale[None, :]
        with tf.GradientTape() as tape:
            for kernel in kernels:
                messages = x @ kernel
                logits = tf.sparse.sparse_dense_matmul(links, messages) + messages * (scale * scale)[:, None]
                x = tf.nn.relu(logits)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        for kernel, speed, gradient in zip(kernels, speeds, tape.gradient(loss, kernels)):
            kernel.assign_sub(0.1 * speed.assign(0.9 * speed + gradient))
        return loss

    return lambda: step(links, features, labels)
