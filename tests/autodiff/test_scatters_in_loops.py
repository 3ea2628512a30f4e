"""In a loop, the gradient of a combining scatter is eager mode's, and costs only its updates."""

import numpy as np
import pytest
from support.plans import optimized

import tailrace as tf
from tailrace._src.core.types import ListType
from tailrace._src.primitives.array.gather import scatter

ROWS = tf.TensorSpec([None, 3], tf.float64)


def scatter_product(x, indices, updates):
    return scatter(x, tf.convert_to_tensor(updates), tf.unstack(indices, axis=1), 0, "multiply")


def one_row(update, x):
    for i in tf.range(1, tf.shape(x)[0]):
        x = update(x, [[i]], [x[i - 1]])
    return x


def repeated_rows(update, x):
    y = x
    for i in tf.range(tf.shape(x)[0]):
        y = update(y, [[i // 2], [i], [i // 2]], tf.gather(x, [i, i // 3, i]))
    return y


def elements_in_a_branch(update, x):
    for i in tf.range(1, tf.shape(x)[0]):
        if x[i, 0] >= 0:
            x = update(x, [[i, 1], [i - 1, 2], [i, 1]], x[i - 1])
    return x


def any_number_of_rows(update, x):
    for i in tf.range(3):
        for j in tf.range(i, i + 3):
            rows = tf.range(i, j)
            x = update(x, rows[:, None] // 2, tf.gather(x, rows + 1))
    return x


def gradient_of(function):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.sin(function(x))
        return tf.convert_to_tensor(tape.gradient(y, x))

    return gradient


CASES = [
    (one_row, tf.tensor_scatter_nd_min),
    (repeated_rows, tf.tensor_scatter_nd_max),
    (repeated_rows, scatter_product),
    (elements_in_a_branch, tf.tensor_scatter_nd_max),
    (any_number_of_rows, tf.tensor_scatter_nd_min),
]


@pytest.mark.parametrize(("loop", "update"), CASES)
def test_two_orders_agree_with_eager_mode(loop, update):
    # So few values make ties and zeros common.
    x = tf.constant(np.random.default_rng(0).integers(-2, 3, (8, 3)) / 2)
    first = gradient_of(lambda x: loop(update, x))
    for function in first, gradient_of(first):
        np.testing.assert_allclose(tf.function(function, input_signature=[ROWS])(x), function(x), atol=1e-12)


@pytest.mark.parametrize(("loop", "update"), CASES)
def test_no_iteration_keeps_the_whole_tensor(loop, update):
    graph = optimized(gradient_of(lambda x: loop(update, x)), tf.TensorSpec([1000, 3], tf.float64))
    lists = [y._type for node in graph.walk() for y in node.outputs if isinstance(y._type, ListType)]
    assert lists
    assert not any(type_.element.shape == (1000, 3) for type_ in lists)
