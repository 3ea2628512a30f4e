"""More kinds of work, as a TensorFlow user writes them."""

import inputs
import numpy as np
import tensorflow as tf


def _call(function, *arrays, any_batch=False):
    tensors = [tf.constant(a) for a in arrays]
    specs = [tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in tensors] if any_batch else None
    compiled = tf.function(function, input_signature=specs)
    return lambda: compiled(*tensors)


def _train(loss_of, params, *batch, any_batch=False):
    params = [tf.Variable(p) for p in params]
    speeds = [tf.Variable(tf.zeros_like(p)) for p in params]

    def momentum_step(*batch):
        with tf.GradientTape() as tape:
            loss = loss_of(params, *batch)
        for p, v, g in zip(params, speeds, tape.gradient(loss, params)):
            v.assign(0.9 * v + g)
            p.assign_sub(1e-3 * v)
        return loss

    return _call(momentum_step, *batch, any_batch=any_batch)


def _network(params, x, activation):
    for w, b in zip(params[:-2:2], params[1:-2:2]):
        x = activation(x @ w + b)
    return x @ params[-2] + params[-1]


def _cross_entropy(logits, labels):
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))


def _classifier_loss(params, x, y):
    return _cross_entropy(_network(params, x, tf.nn.relu), y)


def second_derivative():
    def residual(params, x):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                u = _network(params, x, tf.tanh)
            slope = inner.gradient(u, x)
        return tf.reduce_mean(tf.square(outer.gradient(slope, x) + u - tf.sin(x)))

    return _train(residual, inputs.layers(1, 32, 32, 32, 1), inputs.normal(256, 1))


def gradient_in_loop():
    def leapfrog(x, y, q):
        p = tf.ones_like(q)
        for _ in tf.range(200):
            with tf.GradientTape() as tape:
                tape.watch(q)
                z = tf.linalg.matvec(x, q)
                energy = tf.reduce_sum(tf.nn.softplus(z) - y * z) + 0.5 * tf.reduce_sum(q * q)
            p -= 0.01 * tape.gradient(energy, q)
            q += 0.01 * p
        return q

    return _call(leapfrog, *inputs.regression())


def kalman_float64():
    def track(f, h, sightings):
        x, p = tf.zeros([4, 1], tf.float64), tf.eye(4, dtype=tf.float64)
        for z in sightings:
            x, p = f @ x, f @ p @ tf.transpose(f) + 0.01 * tf.eye(4, dtype=tf.float64)
            s = h @ p @ tf.transpose(h) + tf.eye(2, dtype=tf.float64)
            gain = tf.transpose(tf.linalg.solve(s, h @ p))
            x, p = x + gain @ (z[:, None] - h @ x), p - gain @ h @ p
        return x

    return _call(track, *inputs.tracking())


def cholesky_in_loop():
    def newton(x, y, w):
        w = 0.1 * w
        for _ in tf.range(20):
            p = tf.sigmoid(tf.linalg.matvec(x, w))
            curvature = tf.matmul(x * (p * (1 - p))[:, None], x, transpose_a=True) + tf.eye(10)
            slope = tf.linalg.matvec(x, p - y, transpose_a=True) + w
            w -= 0.2 * tf.linalg.cholesky_solve(tf.linalg.cholesky(curvature), slope[:, None])[:, 0]
        return w

    return _call(newton, *inputs.regression())


def pairwise_forces():
    def forces(x):
        gaps = x[None] - x[:, None]
        inverse = tf.math.rsqrt(tf.reduce_sum(gaps * gaps, -1, keepdims=True) + 0.01)
        return tf.reduce_sum(gaps * inverse**3, 1)

    return _call(forces, inputs.normal(700, 3))


def kmeans():
    def fit(points, centres):
        for _ in tf.range(5):
            nearest = tf.argmin(tf.reduce_sum(tf.square(points[:, None] - centres), -1), 1)
            counts = tf.math.unsorted_segment_sum(tf.ones_like(points[:, :1]), nearest, 12)
            centres = tf.math.unsorted_segment_sum(points, nearest, 12) / counts
        return centres

    return _call(fit, *inputs.clusters())


def greedy_decoding():
    def decode(table, wx, wh, out):
        h, token, tokens = tf.zeros([128]), tf.constant(1), tf.TensorArray(tf.int32, 60)
        for i in tf.range(60):
            a, b = tf.linalg.matvec(wx, 20 * table[token], True), tf.linalg.matvec(wh, h, True)
            update, reset = tf.sigmoid(a[:128] + b[:128]), tf.sigmoid(a[128:256] + b[128:256])
            h = update * h + (1 - update) * tf.tanh(a[256:] + reset * b[256:])
            token = tf.argmax(tf.linalg.matvec(out, h, True), output_type=tf.int32)
            tokens = tokens.write(i, token)
        return tokens.stack()

    return _call(decode, *inputs.decoder())


def tensor_array_scan():
    def smooth(xs):
        level, trend, found = xs[0], tf.zeros([5]), tf.TensorArray(tf.float32, len(xs))
        for i in tf.range(len(xs)):
            new = 0.3 * xs[i] + 0.7 * (level + trend)
            level, trend = new, 0.1 * (new - level) + 0.9 * trend
            found = found.write(i, level)
        return found.stack()

    return _call(smooth, inputs.normal(5000, 5))


def strided_cnn_train():
    def loss(params, x, y):
        for w in params[:-1]:
            x = tf.nn.relu(tf.nn.conv2d(x, w, 2, "SAME"))
        return _cross_entropy(tf.reduce_mean(x, [1, 2]) @ params[-1], y)

    return _train(loss, *inputs.strided_cnn())


def odd_sizes_train():
    return _train(_classifier_loss, *inputs.classifier(97, 131, 211, 67, 13))


def float64_train():
    return _train(_classifier_loss, *inputs.classifier(64, 100, 128, 128, 10, dtype=np.float64))


def any_batch_train():
    return _train(_classifier_loss, *inputs.classifier(64, 100, 128, 128, 10), any_batch=True)


def embedding_train():
    tables, *batch = inputs.word_pairs()
    words, contexts = map(tf.Variable, tables)

    def step(word, context):
        with tf.GradientTape() as tape:
            logits = tf.einsum("bd,bnd->bn", 100 * tf.gather(words, word), 100 * tf.gather(contexts, context))
            loss = _cross_entropy(logits, tf.zeros_like(word))
        for table, g in zip((words, contexts), tape.gradient(loss, [words, contexts])):
            table.scatter_sub(tf.IndexedSlices(1e-4 * g.values, g.indices))
        return loss

    return _call(step, *batch)
