"""Small TensorFlow programs of many kinds under XLA_CPU:0, against eager mode. None may fall back."""

import numpy as np
import pytest

import tailrace as tf

jax = pytest.importorskip("jax")
XLA = "XLA_CPU:0"
SCRIPTS = []


def script(function):
    SCRIPTS.append(function)
    return function


def numbers(*shape, seed=0):
    return tf.constant(np.random.default_rng(seed).normal(size=shape).astype(np.float32))


def with_gradient(function, x, *rest):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x, *rest)
    return y, tf.convert_to_tensor(tape.gradient(y, x))


def with_two_gradients(function, x, *rest):
    return with_gradient(lambda x: tf.reduce_sum(with_gradient(function, x, *rest)[1] ** 2), x)


def regression():
    """Return a step of gradient descent, and its weights."""
    w = tf.Variable(tf.zeros([3, 1]))

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((x @ w - y) ** 2)
        w.assign_sub(0.05 * tape.gradient(loss, w))
        return loss

    return step, w


def samples(count):
    return tf.data.Dataset.from_tensor_slices((numbers(count, 3), numbers(count, 1, seed=1)))


def epochs(dataset):
    step, w = regression()

    @tf.function
    def train(dataset):
        total = 0.0
        for _ in tf.range(2):
            for x, y in dataset:
                total += step(x, y)
        return total

    return train(dataset), train(dataset), w


@script
def shuffled_batches():
    return epochs(samples(24).shuffle(10, seed=1).batch(4, drop_remainder=True))


@script
def shuffled_batches_with_a_short_last_one():
    return epochs(samples(23).shuffle(100, seed=1).batch(4))


@script
def many_batches_with_a_short_last_one():
    return epochs(samples(601).map(lambda x, y: (x * 0.5, y)).batch(2))


@script
def batches_from_an_iterator():
    (step, w), batches = regression(), iter(samples(11).shuffle(11, seed=2).batch(4).repeat())
    train = tf.function(lambda batches: step(*next(batches)))
    return [train(batches) for _ in range(7)], w


@script
def several_steps_a_call_from_an_iterator():
    (step, w), batches = regression(), iter(samples(19).batch(4).repeat())

    @tf.function
    def train(batches, steps):
        for _ in tf.range(steps):
            step(*next(batches))

    for _ in range(4):
        train(batches, tf.constant(3))
    return w


@script
def loop_over_an_iterator_that_logs():
    (step, w), dataset, seen = regression(), samples(23).shuffle(9, seed=1).batch(4).enumerate(), []

    @tf.function
    def train(batches):
        for i, (x, y) in batches:
            loss = step(x, y)
            if i % 2 == 1:
                tf.numpy_function(seen.append, [loss], [])

    train(iter(dataset))
    return w, seen


@script
def reduced_dataset():
    dataset = tf.data.Dataset.range(10).shuffle(4, seed=3).batch(3)
    return tf.function(lambda: dataset.reduce(np.int64(0), lambda total, x: total * 2 + tf.reduce_sum(x)))()


@script
def metropolis():
    generator = tf.random.Generator.from_seed(4)

    @tf.function
    def chain(x, count):
        draws = tf.TensorArray(tf.float32, count)
        accepted = tf.constant(0)
        for i in tf.range(count):
            proposal = x + generator.normal([2])
            if tf.math.log(generator.uniform([])) < tf.reduce_sum(x * x - proposal * proposal) / 2:
                x, accepted = proposal, accepted + 1
            draws = draws.write(i, x)
        return draws.stack(), accepted

    return chain(tf.zeros(2), tf.constant(30)), generator.state


@script
def hamiltonian_with_random_path_lengths():
    def force(q):
        return with_gradient(lambda q: -tf.reduce_sum(q**4), q)[1]

    @tf.function
    def move(q):
        p = tf.random.normal([3])
        for _ in tf.range(tf.random.uniform([], 2, 9, tf.int32)):
            p += 0.05 * force(q)
            q += 0.05 * p
        return q, tf.random.gamma([2], 1.5), tf.random.categorical([q], 2), tf.random.poisson([2], 3.0)

    return move(move(numbers(3))[0])


def rnn(w, x, lengths):
    state = tf.zeros([tf.shape(x)[0], 4])
    for t in tf.range(tf.reduce_max(lengths)):
        state = tf.where(t < lengths[:, None], tf.tanh(state @ w + x[:, t]), state)
    return tf.reduce_sum(state * state)


@script
def rnn_that_stops_at_the_longest_sequence():
    step, x = tf.function(lambda *xs: with_gradient(rnn, *xs)), numbers(20, 9, 4)
    return [step(numbers(4, 4), x, tf.range(20) % longest + 1) for longest in (3, 9, 2)]


@script
def rnn_with_outputs_and_unknown_sizes():
    def outputs(w, x, lengths):
        longest = tf.reduce_max(lengths)
        rows, state = tf.TensorArray(tf.float32, longest), tf.zeros_like(x[:, 0])
        for t in tf.range(longest):
            state = tf.tanh(state @ w + x[:, t])
            rows = rows.write(t, state)
        return tf.transpose(rows.stack(), [1, 0, 2]) * tf.sequence_mask(lengths, dtype=tf.float32)[..., None]

    specs = [tf.TensorSpec([4, 4]), tf.TensorSpec([None, None, 4]), tf.TensorSpec([None], tf.int32)]
    step = tf.function(lambda *xs: with_gradient(outputs, *xs), specs)
    return step(numbers(4, 4), numbers(20, 6, 4), tf.range(20) % 5 + 1)


@script
def oscillator_until_a_given_time():
    def by_time(x, end, dt):
        t, v = 0.0, tf.zeros_like(x)
        while t < end:
            t, x, v = t + dt, x + dt * v, v - dt * tf.sin(x)
        return x

    def by_count(x, end, dt):
        for _ in tf.range(tf.cast(end / dt, tf.int32)):
            x -= dt * tf.sin(x)
        return x

    both = tf.function(lambda *xs: [with_gradient(f, *xs) for f in (by_time, by_count)])
    return [both(numbers(2), tf.constant(end), tf.constant(0.125)) for end in (1.0, 5.0)]


def bouncing(x, steps):
    v = tf.zeros_like(x)
    for _ in tf.range(steps):
        if tf.reduce_mean(x) < 0:
            v = v * 0.9 + 0.01 * tf.reduce_mean(x * x)
            if tf.reduce_max(v) > 0.05:
                v = v * tf.cos(x)
        else:
            v = v - 0.01 * tf.sigmoid(x)
        x = x + 0.1 * v
    return x


@script
def branches_in_a_long_loop_with_unknown_sizes():
    specs = [tf.TensorSpec([None, None]), tf.TensorSpec([], tf.int32)]
    return tf.function(lambda *xs: with_gradient(bouncing, *xs), specs)(numbers(2, 3) / 9, tf.constant(260))


@script
def second_gradient_of_branches_in_a_loop_with_unknown_sizes():
    def damped(x):
        for _ in tf.range(258):
            x = x - 0.01 * x * tf.sin(x) if x[0] > 0.5 else x + 0.001 * x * x
        return x

    return tf.function(lambda x: with_two_gradients(damped, x), [tf.TensorSpec([None])])(tf.ones(2))


@script
def inner_loops_of_varying_length():
    def drift(x):
        for i in tf.range(260):
            for _ in tf.range(i % 3):
                x += 0.001 * tf.sin(x)
        return x

    return tf.function(lambda x: with_gradient(drift, x))(numbers(2))


@script
def windows_joined_after_a_long_loop():
    def joined(x, count):
        parts = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False)
        for i in tf.range(count):
            x = tf.cos(x)
            parts = parts.write(i, x)
        return parts.concat()

    specs = [tf.TensorSpec([None]), tf.TensorSpec([], tf.int32)]
    return tf.function(lambda *xs: with_gradient(joined, *xs), specs)(numbers(2), tf.constant(260))


@script
def meta_learning():
    def adapted_loss(w, x, y, steps):
        for _ in tf.range(steps):
            w = w - 0.1 * with_gradient(lambda w: tf.reduce_mean((tf.tanh(x @ w) - y) ** 2), w)[1]
        return tf.reduce_mean((x @ w - y) ** 2)

    step = tf.function(lambda *xs: with_gradient(adapted_loss, *xs))
    return [step(numbers(3, 1), numbers(5, 3), numbers(5, 1), tf.constant(n)) for n in (0, 3, 4)]


@script
def custom_gradients():
    w = tf.Variable(numbers(3))

    @tf.custom_gradient
    def quantised(x):
        return tf.round(x * 4) / 4, lambda g: tf.clip_by_norm(g, 1.0)

    block = tf.recompute_grad(lambda x: tf.nn.gelu(x * w))

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            for _ in tf.range(3):
                x = quantised(block(x) + 1)
        return x, tape.gradient(x, w)

    return step(numbers(3, seed=2))


@script
def kalman_filter():
    def likelihood(a, ys):
        def update(carry, y):
            mean, cov, _ = carry
            mean, cov = a @ mean, a @ cov @ tf.transpose(a) + tf.eye(2)
            gain, error = cov @ tf.linalg.inv(cov + tf.eye(2)), y[:, None] - mean
            return mean + gain @ error, cov - gain @ cov, tf.linalg.logdet(cov) + tf.reduce_sum(error**2)

        return tf.scan(update, ys, (tf.zeros([2, 1]), tf.eye(2), tf.constant(0.0)))[2]

    return tf.function(lambda *xs: with_gradient(likelihood, *xs))(numbers(2, 2) / 2, numbers(6, 2))


@script
def jacobians_and_maps():
    @tf.function
    def run(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.map_fn(lambda row: tf.foldl(lambda a, b: a * tf.cos(b) + b, row), x)
        return tape.jacobian(y, x), tf.vectorized_map(lambda row: tf.sort(row) * tf.norm(row), x)

    return run(numbers(3, 4))


@script
def replay_buffer():
    memory, count = tf.Variable(tf.zeros([8, 2])), tf.Variable(0)

    @tf.function
    def add(rows, valid):
        memory[count : count + valid].assign(rows[:valid])
        count.assign_add(valid)
        return tf.gather(memory, tf.random.uniform([2], 0, count, tf.int32))

    return [add(numbers(3, 2, seed=n), tf.constant(n)) for n in (2, 3, 1)], memory, count


@script
def greedy_decoder_with_a_cache():
    table = numbers(7, 4)

    @tf.function
    def decode(token):
        cache, tokens = tf.zeros([6, 4]), tf.TensorArray(tf.int32, 6, element_shape=[])
        for i in tf.range(6):
            cache = tf.tensor_scatter_nd_update(cache, [[i]], [table[token]])
            weights = tf.nn.softmax(tf.linalg.matvec(cache[: i + 1], table[token]))
            scores = tf.linalg.matvec(table, tf.linalg.matvec(cache[: i + 1], weights, transpose_a=True))
            token = tf.argmin(scores, output_type=tf.int32)
            tokens = tokens.write(i, token)
            if token == 0:
                break
        return tokens.stack()

    return decode(tf.constant(3)), decode(tf.constant(5))


@script
def k_means():
    @tf.function
    def fit(points, centres):
        moved = 1.0
        while moved > 1e-4:
            nearest = tf.argmin(tf.reduce_sum((points[:, None] - centres) ** 2, -1), 1)
            new = tf.math.unsorted_segment_mean(points, nearest, 3)
            moved, centres = tf.reduce_max(abs(new - centres)), new
        return centres

    return fit(numbers(30, 2), numbers(30, 2)[:3])


@script
def sparse_updates_of_an_embedding():
    table = tf.Variable(numbers(9, 2))

    @tf.function
    def step(ids):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.nn.embedding_lookup(table, ids) ** 2) / 10
        table.scatter_sub(tape.gradient(loss, table))
        return loss

    return step(tf.constant([1, 1, 4])), step(tf.constant([0, 8, 4])), table


def across_devices(x, steps):
    for _ in tf.range(steps):
        with tf.device("CPU:0"):
            y = tf.sin(x)
        with tf.device(XLA):
            x = x + 0.1 * y * tf.cos(x)
    return x


@script
def second_gradient_of_a_loop_across_devices():
    return tf.function(lambda *xs: with_two_gradients(across_devices, *xs))(numbers(3), tf.constant(40))


@script
def gradient_of_a_loop_that_logs():
    seen = []

    def logging(x):
        rows = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        for i in tf.range(40):
            x = tf.sin(x) * 1.1
            rows = rows.write(i, x)
            if i % 10 == 0:
                tf.numpy_function(lambda x: seen.append(x.sum()), [x], [])
        return rows.stack()

    return tf.function(lambda x: with_gradient(logging, x), [tf.TensorSpec([None])])(numbers(3)), seen


@script
def eager_tape_around_functions():
    w = tf.Variable(numbers(4, 4))
    forward = tf.function(lambda x, lengths: rnn(w, x, lengths))
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            loss = forward(numbers(2, 3, 4), tf.constant([3, 2]))
        size = tf.reduce_sum(inner.gradient(loss, w) ** 2)
    return loss, outer.gradient(size, w)


@script
def variable_that_changes_shape():
    history = tf.Variable(tf.zeros([0]), shape=[None])
    note = tf.function(lambda x: tf.reduce_mean(history.assign(tf.concat([history, x], 0))))
    return note(numbers(2)), note(numbers(3)), history


def test_checkpoint_and_saved_model_of_a_variable_that_is_updated_in_place(tmp_path):
    def run(folder):
        module, x = tf.Module(), numbers(2, 8)
        module.table = tf.Variable(tf.ones([5000, 8]))

        @tf.function(input_signature=[tf.TensorSpec([None, 8]), tf.TensorSpec([], tf.int32)])
        def step(x, count):
            for i in tf.range(count):
                x = tf.tanh(x * module.table[i])
            module.table.assign(module.table * 1.1)
            return x

        module.step, checkpoint = step, tf.train.Checkpoint(module)
        found = [step(x, 2) for _ in range(3)]
        path = checkpoint.save(folder / "checkpoint")
        found += [step(x, 2), step(x, 2)]
        checkpoint.restore(path)
        found.append(step(x, 2))
        tf.saved_model.save(module, folder / "model")
        loaded = tf.saved_model.load(folder / "model")
        return values([found, loaded.step(x, 3), with_gradient(loaded.step, x, tf.constant(2)), loaded.table])

    with tf.device(XLA):
        actual = run(tmp_path / "device")
    for a, b in zip(actual, run(tmp_path / "host"), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4)


def test_loops_that_are_too_long_to_count():
    def drift(x, steps):
        for _ in tf.range(steps):
            x += 1e-5 * tf.sin(x)
        return tf.while_loop(
            lambda x: x[0] * x[0] > 1e-3, lambda x: [tf.sin(x)], [x], maximum_iterations=10**9
        )[0]

    def run():
        x, dataset = tf.cast(numbers(2), tf.float64), tf.data.Dataset.range(200_001).batch(2)
        total = tf.function(lambda: dataset.reduce(np.int64(0), lambda total, x: total + tf.reduce_sum(x)))
        return *tf.function(lambda *xs: with_gradient(drift, *xs))(x, tf.constant(200_000)), total()

    with tf.device(XLA):
        actual = run()
    for a, b in zip(actual, run()):
        np.testing.assert_allclose(a, b, rtol=1e-6)


def values(results):
    return [np.asarray(x) for x in tf.nest.flatten(results)]


@pytest.mark.parametrize("run", SCRIPTS)
def test_script(run, monkeypatch):
    tf.random.set_seed(0)
    tf.config.run_functions_eagerly(True)
    try:
        expected = values(run())
    finally:
        tf.config.run_functions_eagerly(False)
    compiled, compile_ = [], jax.stages.Lowered.compile
    monkeypatch.setattr(jax.stages.Lowered, "compile", lambda *xs: compiled.append(1) or compile_(*xs))
    tf.random.set_seed(0)
    with tf.device(XLA):
        actual = values(run())
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=2e-3, atol=1e-5, strict=True)
    # Compiling for each iteration would be right too, but far slower than a fallback.
    assert 0 < len(compiled) < 30
