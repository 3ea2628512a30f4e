"""The same workloads in idiomatic JAX."""

import inputs
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

jax.config.update("jax_cpu_enable_async_dispatch", False)


def _arrays(arrays):
    jax.config.update("jax_enable_x64", any(a.dtype == np.float64 for a in arrays))
    return [jnp.array(a) for a in arrays]


def _call(function, *arrays):
    compiled, arrays = jax.jit(function), _arrays(arrays)
    return lambda: compiled(*arrays).block_until_ready()


def _stateful(update, state, batch):
    compiled = jax.jit(update, donate_argnums=0)

    def step():
        nonlocal state
        state, loss = compiled(state, *batch)
        return loss.block_until_ready()

    return step


def _train(loss_of, params, *batch):
    def momentum_step(state, *batch):
        loss, grads = jax.value_and_grad(loss_of)([p for p, _ in state], *batch)
        speeds = [0.9 * v + g for (_, v), g in zip(state, grads)]
        return [(p - 1e-3 * v, v) for (p, _), v in zip(state, speeds)], loss

    batch = _arrays(batch)
    return _stateful(momentum_step, [(jnp.array(p), jnp.zeros_like(p)) for p in params], batch)


def _network(params, x, activation):
    for w, b in zip(params[:-2:2], params[1:-2:2]):
        x = activation(x @ w + b)
    return x @ params[-2] + params[-1]


def _cross_entropy(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()


def _classifier_loss(params, x, y):
    return _cross_entropy(_network(params, x, jax.nn.relu), y)


def second_derivative():
    def residual(params, x):
        def u(x):
            return _network(params, x, jnp.tanh)

        curvature = jax.grad(lambda x: jax.grad(lambda x: u(x).sum())(x).sum())(x)
        return jnp.square(curvature + u(x) - jnp.sin(x)).mean()

    return _train(residual, inputs.layers(1, 32, 32, 32, 1), inputs.normal(256, 1))


def gradient_in_loop():
    def leapfrog(x, y, q):
        def energy(q):
            z = x @ q
            return (jax.nn.softplus(z) - y * z).sum() + 0.5 * (q * q).sum()

        def advance(_, state):
            q, p = state
            p -= 0.01 * jax.grad(energy)(q)
            return q + 0.01 * p, p

        return lax.fori_loop(0, 200, advance, (q, jnp.ones_like(q)))[0]

    return _call(leapfrog, *inputs.regression())


def kalman_float64():
    def track(f, h, sightings):
        def advance(state, z):
            x, p = f @ state[0], f @ state[1] @ f.T + 0.01 * jnp.eye(4)
            gain = jnp.linalg.solve(h @ p @ h.T + jnp.eye(2), h @ p).T
            return (x + gain @ (z[:, None] - h @ x), p - gain @ h @ p), None

        return lax.scan(advance, (jnp.zeros((4, 1)), jnp.eye(4)), sightings)[0][0]

    return _call(track, *inputs.tracking())


def cholesky_in_loop():
    def newton(x, y, w):
        def advance(_, w):
            p = jax.nn.sigmoid(x @ w)
            curvature = (x * (p * (1 - p))[:, None]).T @ x + jnp.eye(10)
            factor = jax.scipy.linalg.cho_factor(curvature, lower=True)
            return w - 0.2 * jax.scipy.linalg.cho_solve(factor, x.T @ (p - y) + w)

        return lax.fori_loop(0, 20, advance, 0.1 * w)

    return _call(newton, *inputs.regression())


def pairwise_forces():
    def forces(x):
        gaps = x[None] - x[:, None]
        return (gaps * lax.rsqrt((gaps * gaps).sum(-1, keepdims=True) + 0.01) ** 3).sum(1)

    return _call(forces, inputs.normal(700, 3))


def kmeans():
    def fit(points, centres):
        def advance(_, centres):
            nearest = jnp.square(points[:, None] - centres).sum(-1).argmin(1)
            counts = jax.ops.segment_sum(jnp.ones_like(points[:, :1]), nearest, 12)
            return jax.ops.segment_sum(points, nearest, 12) / counts

        return lax.fori_loop(0, 5, advance, centres)

    return _call(fit, *inputs.clusters())


def greedy_decoding():
    def decode(table, wx, wh, out):
        def advance(state, _):
            h, token = state
            a, b = 20 * table[token] @ wx, h @ wh
            update, reset = jax.nn.sigmoid(a[:128] + b[:128]), jax.nn.sigmoid(a[128:256] + b[128:256])
            h = update * h + (1 - update) * jnp.tanh(a[256:] + reset * b[256:])
            token = jnp.argmax(h @ out)
            return (h, token), token

        return lax.scan(advance, (jnp.zeros(128), 1), length=60)[1]

    return _call(decode, *inputs.decoder())


def tensor_array_scan():
    def smooth(xs):
        def advance(state, x):
            level, trend = state
            new = 0.3 * x + 0.7 * (level + trend)
            return (new, 0.1 * (new - level) + 0.9 * trend), new

        return lax.scan(advance, (xs[0], jnp.zeros(5)), xs)[1]

    return _call(smooth, inputs.normal(5000, 5))


def strided_cnn_train():
    def loss(params, x, y):
        for w in params[:-1]:
            x = jax.nn.relu(
                lax.conv_general_dilated(x, w, (2, 2), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))
            )
        return _cross_entropy(x.mean((1, 2)) @ params[-1], y)

    return _train(loss, *inputs.strided_cnn())


def odd_sizes_train():
    return _train(_classifier_loss, *inputs.classifier(97, 131, 211, 67, 13))


def float64_train():
    return _train(_classifier_loss, *inputs.classifier(64, 100, 128, 128, 10, dtype=np.float64))


def any_batch_train():
    # JAX compiles again for each batch size.
    return _train(_classifier_loss, *inputs.classifier(64, 100, 128, 128, 10))


def embedding_train():
    def update(state, word, context):
        def loss_of(a, b):
            return _cross_entropy(jnp.einsum("bd,bnd->bn", 100 * a, 100 * b), jnp.zeros_like(word))

        loss, grads = jax.value_and_grad(loss_of, (0, 1))(state[0][word], state[1][context])
        return [table.at[rows].add(-1e-4 * g) for table, rows, g in zip(state, (word, context), grads)], loss

    tables, *batch = inputs.word_pairs()
    return _stateful(update, _arrays(tables), _arrays(batch))
