"""Random nests of loops and branches have the same derivatives however they are asked for."""

import os
import random

import pytest
from support.derivatives import close, sample, wide

import tailrace as tf

WEIGHT, STATE = tf.Variable(sample(3, seed=1)), tf.Variable(wide(0.0))


@tf.custom_gradient
def bent(x):
    return tf.sin(x), lambda g: g * tf.cos(2.0 * x)


def write_state(a, b, items, x, i):
    STATE.assign(tf.sin(STATE + tf.reduce_sum(a)))
    return a, b * STATE, items


# Each maps two vectors and a TensorArray of four, given the input and an index below 3, to new ones.
STATEMENTS = [
    lambda a, b, items, x, i: (tf.sin(a * b), b, items),
    lambda a, b, items, x, i: (b, a, items),
    lambda a, b, items, x, i: (a, x, items),
    lambda a, b, items, x, i: (a, a, items),
    lambda a, b, items, x, i: (tf.ones_like(a), tf.tanh(a + b), items),
    lambda a, b, items, x, i: (a * x[i], b + tf.gather(WEIGHT, i), items),
    lambda a, b, items, x, i: (a * WEIGHT, b + tf.reshape(a, [1, -1])[0, i], items),
    lambda a, b, items, x, i: (tf.tensor_scatter_nd_update(a, [[i]], b[:1]), b, items),
    lambda a, b, items, x, i: (a + tf.stop_gradient(b), bent(b), items),
    lambda a, b, items, x, i: (a, b, items.write(i, a * b)),
    lambda a, b, items, x, i: (a * items.read(i), b, items),
    lambda a, b, items, x, i: (a, tf.reduce_mean(items.stack(), 0) * b, items),
    lambda a, b, items, x, i: (a + tf.reduce_sum(b[i:]), b, items),
    write_state,
]


def block(rng, depth):
    steps = [statement(rng, depth) for _ in range(rng.randint(1, 3))]

    def run(a, b, items, x, i):
        for step in steps:
            a, b, items = step(a, b, items, x, i)
        return a, b, items

    return run


def statement(rng, depth):
    if depth == 0 or rng.random() < 0.4:
        return rng.choice(STATEMENTS)
    first, second, kind = block(rng, depth - 1), block(rng, depth - 1), rng.randrange(4)

    def branch(a, b, items, x, i):
        condition = i > 0 if kind else a[0] > b[1] + 0.01
        return tf.cond(condition, lambda: first(a, b, items, x, i), lambda: second(a, b, items, x, i))

    def loop(a, b, items, x, i):
        count = i + kind - 2
        return tf.while_loop(
            lambda j, *_: j < count, lambda j, *state: (j + 1, *first(*state, x, j)), (0, a, b, items)
        )[1:]

    return branch if kind < 2 else loop


def program(seed):
    body = block(random.Random(seed), 2)

    def run(x, i):
        STATE.assign(0.5)
        items = tf.TensorArray(tf.float64, 4, clear_after_read=False).unstack(tf.stack([x, x, x * x, x]))
        a, b, items = body(x, tf.cos(x), items, x, i)
        return a * b + tf.reduce_sum(items.stack(), 0)

    return run


def all_derivatives(function, x, i):
    sources = [x, WEIGHT, STATE]
    with tf.GradientTape(persistent=True) as outer, tf.autodiff.ForwardAccumulator(x, x * 2.0) as accumulator:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = function(x, i)
        first = [tf.convert_to_tensor(g) for g in inner.gradient(y, sources, unconnected_gradients="zero")]
    second = outer.gradient(first, sources, unconnected_gradients="zero")
    return [y, *first, *map(tf.convert_to_tensor, second), outer.jacobian(y, x), accumulator.jvp(y)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("TAILRACE_PROGRAMS", "2"))))
def test_graphs_agree_with_eager_mode(seed):
    function, x = program(seed), sample(3)
    signature = [tf.TensorSpec([None] if seed % 2 else [3], tf.float64), tf.TensorSpec([], tf.int32)]
    compiled = tf.function(input_signature=signature, autograph=False)
    inside, outside = compiled(lambda x, i: all_derivatives(function, x, i)), compiled(function)
    for i in map(tf.constant, (0, 2)):
        expected = all_derivatives(function, x, i)
        for found in (inside(x, i), all_derivatives(outside, x, i)):
            for actual, wanted in zip(found, expected, strict=True):
                close(actual, wanted)
