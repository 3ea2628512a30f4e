"""Functions of the kinds that people deploy. Each maker returns a concrete function and inputs for it."""

import numpy as np
from api.ops.samples import FULL

import tailrace as tf

MODELS = {}


def model(make):
    def build():
        rng = np.random.default_rng(0)

        def normal(*shape):
            return rng.normal(size=shape).astype(np.float32)

        function, specs, inputs = make(normal, lambda *shape: tf.Variable(normal(*shape) * 0.3))
        return tf.function(function).get_concrete_function(*specs), inputs

    MODELS[make.__name__] = build
    return make


def assert_runs_alike(concrete, run, inputs):
    for arrays in inputs:
        tensors = [tf.constant(x) for x in arrays]
        expected, found = [y.numpy() for y in tf.nest.flatten(concrete(*tensors))], run(*arrays)
        assert [(y.dtype, y.shape) for y in found] == [(y.dtype, y.shape) for y in expected]
        for ours, theirs in zip(found, expected):
            if theirs.dtype.kind != "f":
                np.testing.assert_array_equal(ours, theirs)
                continue
            np.testing.assert_allclose(
                ours, theirs, rtol=1e-3, atol=1e-4 * max(1, np.abs(theirs).max(initial=0))
            )


def spec(*shape, dtype=tf.float32):
    return tf.TensorSpec(shape, dtype)


@model
def mlp(normal, weight):
    w, b, v = weight(200, 300), weight(300), weight(300, 10)
    inputs = [[normal(n, 200)] for n in (1, 0, 67, 500)]
    return lambda x: tf.nn.softmax(tf.nn.relu(x @ w + b) @ v), [spec(None, 200)], inputs


@model
def cnn(normal, weight):
    first, each, up, mean, last = (
        weight(3, 3, 3, 8),
        weight(3, 3, 8, 2),
        weight(3, 3, 4, 16),
        weight(8),
        weight(4, 5),
    )

    def classify(x):
        x = tf.nn.relu(
            tf.nn.batch_normalization(tf.nn.conv2d(x, first, 1, "SAME"), mean, 2.0, None, None, 1e-3)
        )
        x = tf.nn.depthwise_conv2d(tf.nn.max_pool2d(x, 3, 2, "SAME"), each, [1, 1, 1, 1], "SAME")
        x = tf.nn.conv2d_transpose(
            tf.nn.avg_pool2d(x, 2, 2, "VALID"), up, [tf.shape(x)[0], 8, 8, 4], 2, "SAME"
        )
        return tf.reduce_mean(x, [1, 2]) @ last

    return classify, [spec(None, 16, 16, 3)], [[normal(n, 16, 16, 3)] for n in (1, 5)]


@model
def lstm(normal, weight):
    table, w = weight(20, 8), weight(24, 64)

    def tag(tokens):
        x, steps = tf.gather(table, tokens), tf.shape(tokens)[1]
        h = c = tf.zeros([tf.shape(x)[0], 16])
        outputs = tf.TensorArray(tf.float32, steps)
        for t in tf.range(steps):
            i, f, g, o = tf.split(tf.concat([x[:, t], h], 1) @ w, 4, 1)
            c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
            h = tf.sigmoid(o) * tf.tanh(c)
            outputs = outputs.write(t, h)
        return outputs.stack(), c

    shapes = [(1, 1), (3, 7), (2, 0)]
    return tag, [spec(None, None, dtype=tf.int32)], [[np.int32(abs(normal(*s)) * 5 % 20)] for s in shapes]


@model
def attention(normal, weight):
    qkv, up, down = weight(3, 16, 4, 4), weight(16, 32), weight(32, 16)

    def block(x):
        q, k, v = tf.unstack(tf.einsum("btd,ndhk->nbthk", x, qkv))
        steps = tf.shape(x)[1]
        mask = tf.linalg.band_part(tf.ones([steps, steps]), -1, 0)
        weights = tf.nn.softmax(tf.where(mask > 0, tf.einsum("bthk,bshk->bhts", q, k) / 2, -1e9))
        x += tf.reshape(tf.einsum("bhts,bshk->bthk", weights, v), tf.shape(x))
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return x + tf.nn.gelu((x - mean) * tf.math.rsqrt(variance + 1e-5) @ up) @ down

    return block, [spec(None, None, 16)], [[normal(1, 1, 16)], [normal(3, 9, 16)]]


@model
def decoding(normal, weight):
    w = weight(12, 12)

    def decode(start, most):
        tokens, total = tf.reshape(start, [1]), 0.0
        while tf.size(tokens) < most:
            tf.autograph.experimental.set_loop_options(shape_invariants=[(tokens, tf.TensorShape([None]))])
            scores, best = tf.math.top_k(tf.nn.log_softmax(tf.reduce_sum(tf.gather(w, tokens), 0)), 2)
            token = best[1] if best[0] == tokens[-1] else best[0]
            if token == 0:
                break
            tokens, total = tf.concat([tokens, [token]], 0), total + scores[0]
        return tokens, total, tf.boolean_mask(tokens, tokens % 2 == 0)

    return (
        decode,
        [spec(dtype=tf.int32)] * 2,
        [[np.int32(a), np.int32(b)] for a, b in ((3, 9), (5, 0), (7, 30))],
    )


@model
def gradients_of_nested_loops(normal, weight):
    w = weight(3, 3)

    def slopes(x, count):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = x
                for i in tf.range(count):
                    for _ in tf.range(i):
                        y = tf.tanh(y @ w) if i % 2 == 0 else y * tf.sin(y) + x
            first = tape.gradient(y, x) ** 2
        return (y, first, outer.gradient(first, x)) if FULL else (y, first)

    return slopes, [spec(None, 3), spec(dtype=tf.int32)], [[normal(2, 3), np.int32(n)] for n in (0, 2, 4)]


@model
def rewritten_array(normal, weight):
    def relax(x):
        cells = tf.TensorArray(tf.float32, 0, dynamic_size=True, clear_after_read=False).unstack(x)
        count = cells.size()
        for i in tf.range(3 * count):
            cells = cells.write(i % count, cells.read(i % count) + cells.read((i + 1) % count) / 2)
        pieces = tf.TensorArray(tf.float32, count, infer_shape=False, element_shape=[None, 2])
        for i in tf.range(count):
            pieces = pieces.write(i, x[:i])
        return cells.write(count + 1, x[0]).stack(), pieces.concat()

    return relax, [spec(None, 2)], [[normal(n, 2)] for n in (1, 5)]


@model
def independent_loops(normal, weight):
    def both(x, count):
        a = b = x
        for _ in tf.range(count):
            a = tf.cos(a)
        for _ in tf.range(count):
            b = tf.sqrt(b * b / 4 + 1)
        return a, b

    return both, [spec(64), spec(dtype=tf.int32)], [[normal(64), np.int32(n)] for n in (3, 30_000)]


@model
def integers(normal, weight):
    def divide(x, y):
        return x // y, x % y, x // 7, x**3, tf.bitwise.right_shift(x, 2), tf.pow(x, tf.abs(y) * 5)

    x, y = np.array([-7, 7, -7, 7, -(2**31), 2**31 - 1, 0]), np.array([2, -2, -2, 2, -1, -3, 5])
    return divide, [spec(None, dtype=tf.int32)] * 2, [[np.int32(x), np.int32(y)]]


@model
def random_numbers(normal, weight):
    def draw(seed):
        return tf.random.stateless_normal([50], seed), tf.random.stateless_uniform([50], seed, 0, 9, tf.int32)

    return draw, [spec(2, dtype=tf.int32)], [[np.int32([1, 2])], [np.int32([-5, 0])]]
