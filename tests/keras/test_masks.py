"""A mask stays with its tensor through branches, loops and calls."""

import numpy as np
import pytest

import tailrace as tf

keras = tf.keras
TOKENS = tf.constant([[1, 2, 0]])
EMBED = keras.layers.Embedding(3, 1, mask_zero=True)
EMBED(TOKENS)
EMBED.embeddings.assign([[9.0], [1.0], [2.0]])
RELU, POOL = keras.layers.Activation("relu"), keras.layers.GlobalAveragePooling1D()


class MaskFirst(keras.layers.Layer):
    def call(self, x):
        return x

    def compute_mask(self, x, mask=None):
        return x[..., 0] > 1


def kept(x, n):
    for _ in tf.range(n):
        x = RELU(x)
    return x


def lost(x, n):
    return x * 2 if n > 0 else x


def gained(x, n):
    x = x + 1
    while n > 0:
        x, n = EMBED(TOKENS), n - 1
    return x


def set_in_a_branch(x, n):
    x = x + 0
    if n > 0:
        MaskFirst()(x)
    return x


def collected(x, n):
    steps = [x]
    for _ in tf.range(n):
        steps.append(RELU(steps[-1]))
    return steps[-1]


PROGRAMS = [
    kept,
    lost,
    gained,
    set_in_a_branch,
    collected,
    lambda x, n: tf.function(lost)(x, n),
    lambda x, n: tf.cond(n > 0, lambda: x + 1, lambda: RELU(x)),
    lambda x, n: keras.ops.switch(n, [RELU, tf.square, RELU], x),
    lambda x, n: keras.ops.fori_loop(0, n, lambda _, y: RELU(y), x),
    lambda x, n: tf.while_loop(lambda i, _: i < n, lambda i, _: (i + 1, RELU(x)), (0, x + 1))[1],
    lambda x, n: tf.foldl(lambda y, _: RELU(y), tf.range(n), x),
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_mask_gives_what_it_gives_eagerly(program):
    compiled = tf.function(program)
    for n in map(tf.constant, (0, 2)):
        np.testing.assert_allclose(POOL(compiled(EMBED(TOKENS), n)), POOL(program(EMBED(TOKENS), n)))


def test_a_mask_is_no_part_of_a_signature(tmp_path):
    module = tf.Module()
    module.embed = tf.function(
        lambda tokens: EMBED(tokens), input_signature=[tf.TensorSpec([1, 3], tf.int32)]
    )
    assert module.embed(TOKENS)._keras_mask.numpy().tolist() == [[True, True, False]]
    tf.saved_model.save(module, str(tmp_path))
    assert list(tf.saved_model.load(str(tmp_path)).signatures["serving_default"](TOKENS)) == ["output_0"]


def test_a_mask_passes_an_input_signature():
    pool = tf.function(lambda xs: POOL(xs["x"]), input_signature=[{"x": tf.TensorSpec([None, None, 1])}])
    x = EMBED(TOKENS)
    assert [float(pool({"x": y})[0, 0]) for y in (x + 0, x, x + 0)] == [4, 1.5, 4]
