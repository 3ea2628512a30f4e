"""A sentence classifier that trains on ragged batches of 64 sentences with 1 to 60 words."""

import itertools

import numpy as np
import tensorflow as tf

WORDS, WIDTH, CLASSES = 5_000, 64, 10


def _batches(rng):
    batches = []
    for _ in range(8):
        lengths = rng.integers(1, 61, 64)
        words = tf.RaggedTensor.from_row_lengths(rng.integers(0, WORDS, lengths.sum(), np.int32), lengths)
        batches.append((words, tf.constant(rng.integers(0, CLASSES, 64, np.int32))))
    return batches


def ragged_sequence_step(folder):
    """Embed words, mix each with its sentence's mean, pool by attention and by maximum, and descend."""
    rng = np.random.default_rng(0)
    shapes = [(WORDS, WIDTH), (WIDTH, WIDTH), (WIDTH,), (2 * WIDTH, CLASSES)]
    weights = [tf.Variable(rng.normal(0, 0.1, shape).astype(np.float32)) for shape in shapes]
    table, mixer, query, head = weights

    @tf.function(
        input_signature=[tf.RaggedTensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32)]
    )
    def step(words, labels):
        with tf.GradientTape() as tape:
            vectors = tf.gather(table, words)
            vectors += tf.reduce_mean(vectors, axis=1, keepdims=True)
            hidden = tf.tanh(tf.ragged.map_flat_values(tf.matmul, vectors, mixer))
            attention = tf.nn.softmax(tf.reduce_sum(hidden * query, axis=2))
            pooled = tf.reduce_sum(hidden * tf.expand_dims(attention, 2), axis=1)
            logits = tf.concat([pooled, tf.reduce_max(hidden, axis=1)], 1) @ head
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        for weight, gradient in zip(weights, tape.gradient(loss, weights)):
            if isinstance(gradient, tf.IndexedSlices):
                weight.scatter_sub(tf.IndexedSlices(0.1 * gradient.values, gradient.indices))
            else:
                weight.assign_sub(0.1 * gradient)
        return loss

    batches = itertools.cycle(_batches(rng))
    return lambda: step(*next(batches)).numpy()
