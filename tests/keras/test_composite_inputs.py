"""Layers and ops give each row of a ragged tensor what they give it alone, and keep sparse tensors sparse."""

import numpy as np
import pytest

import tailrace as tf

layers, ops = tf.keras.layers, tf.keras.ops
ROWS = [np.random.default_rng(n).normal(size=(n, 2)).astype(np.float32) for n in (3, 1, 4)]
STEPS = tf.ragged.constant(ROWS, ragged_rank=1)
LAYERS = {
    "dense": lambda: layers.Dense(3, "softmax"),
    "relu": lambda: layers.ReLU(0.5, 0.1),
    "layer norm": layers.LayerNormalization,
    "batch norm": layers.BatchNormalization,
    "pool": layers.GlobalMaxPooling1D,
    "distributed": lambda: layers.TimeDistributed(layers.Dense(1, "gelu")),
    "lstm": lambda: layers.LSTM(2),
    "backwards": lambda: layers.SimpleRNN(2, return_sequences=True, go_backwards=True),
    "both ways": lambda: layers.Bidirectional(layers.GRU(2, return_sequences=True, return_state=True)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_each_row_gets_what_it_gets_alone(name):
    layer = LAYERS[name]()
    together = tf.nest.flatten(layer(STEPS))
    for i, row in enumerate(ROWS):
        for found, wanted in zip(together, tf.nest.flatten(layer(row[None])), strict=True):
            np.testing.assert_allclose(found[i], wanted[0], atol=1e-5)


def test_training_on_ragged_rows_is_training_on_padded_ones():
    words, labels = tf.ragged.constant([[3, 1, 0, 4], [], [5, 2], [6]]), np.array([0.0, 1, 1, 0])
    model = tf.keras.Sequential([layers.Embedding(7, 2, mask_zero=True), layers.GRU(2), layers.Dense(1)])
    model.compile("sgd", "mse")
    model(words)
    start, found = model.get_weights(), []
    for x in (words, words.to_tensor()):
        model.set_weights(start)
        model.fit(x, labels, batch_size=2, shuffle=False, verbose=0)
        found.append(model.get_weights())
    for pair in zip(*found):
        np.testing.assert_allclose(*pair, atol=1e-6)


def test_statistics_and_dropout_see_only_the_steps_that_exist():
    normal = layers.BatchNormalization(epsilon=1e-9)(STEPS, training=True).flat_values.numpy()
    np.testing.assert_allclose([normal.mean(0), normal.std(0)], [[0, 0], [1, 1]], atol=1e-5)
    factors = (layers.Dropout(0.5, seed=1)(STEPS, training=True) / STEPS).flat_values.numpy()
    assert set(factors.ravel()) == {0, 2}
    with pytest.raises(ValueError, match="along a ragged axis"):
        layers.LayerNormalization(1, center=False, scale=False)(STEPS)


@pytest.mark.parametrize(
    "op",
    [
        ops.tanh,
        ops.transpose,
        lambda x: ops.add(x, x),
        lambda x: ops.multiply(np.arange(3.0), x),
        lambda x: ops.reshape(x, [-1, 2]),
        lambda x: ops.concatenate([x, ops.cast(x, "int32")], -1),
    ],
)
def test_sparse_tensors_stay_sparse(op):
    dense = tf.constant([[0.0, 2, 0], [-3, 0, 4]])
    np.testing.assert_allclose(tf.sparse.to_dense(op(tf.sparse.from_dense(dense))), op(dense))


def test_losses_and_metrics_take_each_unmasked_step_for_an_example():
    words = tf.ragged.constant([[3, 0, 4], [], [5, 2]])
    model = tf.keras.Sequential([layers.Embedding(7, 2, mask_zero=True), layers.Dense(3, "softmax")])
    model.compile(loss="sparse_categorical_crossentropy", metrics=["accuracy"], run_eagerly=True)
    model(words)
    ragged = model.test_on_batch(words, words % 3, np.float32([1, 5, 2]))
    flat = np.array([[3], [4], [5], [2]])
    np.testing.assert_allclose(ragged, model.test_on_batch(flat, flat % 3, np.float32([1, 1, 2, 2])), 1e-5)
    with pytest.raises(tf.errors.InvalidArgumentError, match="rows of the operands differ"):
        model.test_on_batch(words, words[::-1] % 3)
