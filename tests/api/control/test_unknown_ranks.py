"""Values that come from Python have no rank while tracing. Graphs that use them are still compiled."""

import numpy as np
import pytest

import tailrace as tf


def unranked(x):
    """Return `x` by way of Python. It has no gradient."""
    x = tf.convert_to_tensor(x)
    return tf.numpy_function(lambda array: array, [x], x.dtype)


def differentiable(x):
    return tf.py_function(lambda tensor: tensor * 1, [x], x.dtype)


def conditions(x, n):
    flag, row = unranked(n > 2), unranked(tf.reshape(n > 100, [1, 1]))
    y = x + 1 if flag else x - 1
    if row or not flag:
        y *= 3
    if unranked(n) and unranked(1) < unranked(n) <= 7:
        y += 10
    assert unranked(n) >= 0
    return y, tf.cond(row, lambda: x, lambda: -x), tf.switch_case(unranked(n), [lambda: x, lambda: 2 * x])


def conversions(x, n):
    count = int(unranked(n)) + len(unranked(x))
    return x * float(unranked(2.0)), count, bool(unranked(n)), max(unranked(n), 2), [1, 2, 3, 4][unranked(n)]


def while_loops(x, n):
    i, done = unranked(0), unranked(n == 0)
    while not done:
        i, x = i + 1, x * unranked(2.0)
        done = unranked(i >= n)
    j, y = tf.while_loop(lambda j, y: unranked(j < n), lambda j, y: (j + 1, y + unranked(y)), (0, x))
    return i, x, j, y


def for_loops(x, n):
    total = 0.0
    for row in unranked(x):
        total += row
    for i in tf.range(unranked(n)):
        if unranked(i == 1):
            continue
        total += unranked(1.0)
    for i in range(unranked(n)):
        total += i
    for i, (a, b) in enumerate(zip(unranked(x), x)):
        total += i * a * b
    return total


def early_return(x, n):
    for i in tf.range(5):
        if unranked(i == n):
            return unranked(x) * 2
    return x


def tensor_arrays(x, n):
    rows = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    fixed = tf.TensorArray(tf.float32, 3).write(1, unranked(x))
    for i in tf.range(n + 1):
        rows = rows.write(i, unranked(x * tf.cast(i, tf.float32)))
        if unranked(i == 1):
            rows = rows.write(0, rows.read(i) + x)
    apart = tf.TensorArray(tf.float32, 0, dynamic_size=True).unstack(unranked(x))
    return rows.stack(), rows.concat(), rows.gather([0, 0]), rows.size(), fixed.stack(), apart.read(1)


def returned_array(x, n):
    rows = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    for i in tf.range(n + 1):
        rows = rows.write(i, unranked(x))
    return rows


def python_lists(x, n):
    rows, pairs = [x], []
    for i in tf.range(n + 1):
        rows.append(unranked(x) + rows[-1])
        pairs.append((unranked(i), i))
    return tf.stack(rows), tf.concat(rows, 0), sum(a * b for a, b in reversed(pairs)), rows, pairs


def sweeps(x, n):
    mapped = tf.map_fn(lambda row: unranked(row) + 1, x)
    running = tf.scan(lambda total, row: total + unranked(row), unranked(x))
    return mapped, running, tf.foldl(lambda total, row: total * row, unranked(x))


def shapes(x, n):
    y = unranked(x)
    noise = tf.random.stateless_normal(tf.shape(y), [1, 2]) + 0 * tf.random.uniform(tf.shape(y))
    return tf.reshape(x, tf.shape(y)), tf.zeros(tf.shape(y)), noise, tf.reduce_sum(x, unranked(n % 2))


def operands_of_several_ranks(x, n):
    y, i = unranked(x), unranked(n % 2)
    product = tf.einsum("ab,cb,c,->a", y, y, unranked(x[:, 0]), unranked(2.0))
    return product, y[i : i + 2, i], x[i, ::-1], tf.linalg.banded_triangular_solve(y[:1] + 1, y[:2])


def variables(x, n):
    total.assign(tf.zeros_like(x))
    for _ in tf.range(n):
        total.assign_add(unranked(x))
        total[0].assign(unranked(x[1]))
    return total + 0


total = tf.Variable(tf.zeros([3, 2]))


def gradient_of_loop(x, n):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = x
        for i in tf.range(9):
            y = tf.sin(differentiable(y)) * unranked(1.5) + x
            if unranked(i >= n):
                break
        loss = tf.reduce_sum(y * y)
    return loss, tape.gradient(loss, x)


def gradient_of_branch(x, n):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = differentiable(x)
        y = tf.exp(y) @ tf.transpose(y) if unranked(n > 1) else y * y
        loss = tf.reduce_mean(y)
    return tape.gradient(loss, x)


def gradient_of_array(x, n):
    with tf.GradientTape() as tape:
        tape.watch(x)
        rows, listed = tf.TensorArray(tf.float32, 0, dynamic_size=True), []
        for i in tf.range(n + 1):
            rows = rows.write(i, differentiable(x) * unranked(tf.cast(i + 1, tf.float32)))
            listed.append(x * unranked(x))
        loss = tf.reduce_sum(rows.stack()[::-1] ** 2 * tf.stack(listed)) + tf.reduce_sum(rows.read(0))
    return tape.gradient(loss, x)


def gradient_of_nested_loops(x, n):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = x
        for i in tf.range(n):
            for _ in tf.range(i + 1):
                y = tf.tanh(y * unranked(x)) if unranked(i != 1) else y + x
    return tape.gradient(y, x)


def second_derivative(x, n):
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = x
            for _ in tf.range(n + 1):
                y = y * x * unranked(0.5)
        slope = inner.gradient(y, x)
    return outer.gradient(slope, x)


def plain(result):
    return tf.nest.map_structure(lambda x: x.stack() if isinstance(x, tf.TensorArray) else x, result)


def assert_close(got, want):
    for a, b in zip(tf.nest.flatten(plain(got)), tf.nest.flatten(plain(want)), strict=True):
        assert np.shape(a) == np.shape(b)
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-6)


X = tf.reshape(tf.range(6.0), [3, 2]) / 7


@pytest.mark.parametrize(
    "program",
    [
        conditions,
        conversions,
        while_loops,
        for_loops,
        early_return,
        tensor_arrays,
        returned_array,
        python_lists,
        sweeps,
        shapes,
        operands_of_several_ranks,
        variables,
        gradient_of_loop,
        gradient_of_branch,
        gradient_of_array,
        gradient_of_nested_loops,
        second_derivative,
    ],
)
def test_a_graph_agrees_with_eager_mode(program):
    compiled = tf.function(program, jit_compile=True)
    for n in map(tf.constant, (0, 3)):
        assert_close(compiled(X, n), program(X, n))


def test_a_tape_outside_the_function():
    def scaled(x, n):
        rows = tf.TensorArray(tf.float32, n)
        for i in tf.range(n):
            x = differentiable(x) * x
            rows = rows.write(i, x)
        return rows.stack()

    def slope(function):
        with tf.GradientTape() as tape:
            tape.watch(X)
            y = function(X, tf.constant(2))
        return tape.gradient(y, X)

    assert_close(slope(tf.function(scaled)), slope(scaled))


def test_a_condition_of_several_elements_fails_when_it_runs():
    choose = tf.function(lambda x: 1 if unranked(x) else 2)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"test_unknown_ranks\.py"):
        choose(tf.constant([True, False]))


class Corridor:
    """A walker is paid for each step to the right, until it meets a wall."""

    def reset(self):
        self.position = 0
        return self.state()

    def state(self):
        return np.array([self.position / 4, 1], np.float32)

    def step(self, action):
        self.position += 2 * int(action) - 1
        return self.state(), np.int32(action), np.int32(abs(self.position) == 4)


class Agent(tf.Module):
    def __init__(self):
        self.actor, self.critic = tf.Variable(tf.zeros([2, 2])), tf.Variable(tf.zeros([2, 1]))
        self.generator, self.world = tf.random.Generator.from_seed(3), Corridor()

    def play(self, state, most_steps):
        chances, values, rewards = (
            tf.TensorArray(dtype, 0, dynamic_size=True) for dtype in (tf.float32, tf.float32, tf.int32)
        )
        for t in tf.range(most_steps):
            batch = tf.expand_dims(state, 0)
            logits = batch @ self.actor
            action = tf.random.stateless_categorical(logits, 1, self.generator.make_seeds(1)[:, 0])[0, 0]
            chances = chances.write(t, tf.nn.softmax(logits)[0, action])
            values = values.write(t, tf.squeeze(batch @ self.critic))
            state, reward, done = tf.numpy_function(
                self.world.step, [action], [tf.float32, tf.int32, tf.int32]
            )
            state.set_shape([2])
            rewards = rewards.write(t, reward)
            if tf.cast(done, tf.bool):
                break
        return chances.stack(), values.stack(), rewards.stack()

    @staticmethod
    def discounted(rewards):
        count, backwards = tf.shape(rewards)[0], tf.cast(rewards[::-1], tf.float32)
        returns, ahead = tf.TensorArray(tf.float32, count), tf.constant(0.0)
        for i in tf.range(count):
            ahead = backwards[i] + 0.5 * ahead
            returns = returns.write(i, ahead)
        returns = returns.stack()[::-1]
        return (returns - tf.reduce_mean(returns) / 2) / (tf.math.reduce_std(returns) + 1)

    def learn(self, state):
        with tf.GradientTape() as tape:
            chances, values, rewards = self.play(state, 12)
            chances, values, returns = (
                tf.expand_dims(x, 1) for x in (chances, values, self.discounted(rewards))
            )
            advantage = returns - values
            loss = tf.reduce_sum(advantage**2 - tf.math.log(chances) * tf.stop_gradient(advantage))
        weights = [self.actor, self.critic]
        for weight, gradient in zip(weights, tape.gradient(loss, weights)):
            weight.assign_sub(0.05 * gradient)
        return tf.reduce_sum(rewards)


def test_an_actor_and_a_critic_learn_as_they_do_eagerly():
    def train(wrap):
        agent = Agent()
        learn = wrap(agent.learn)
        return [learn(tf.constant(agent.world.reset())) for _ in range(15)], agent.actor, agent.critic

    found = train(tf.function)
    assert_close(found, train(lambda function: function))
    assert found[1][1, 1] > found[1][1, 0]
