"""Draws from the generators of Python and NumPy are made anew on each call, as they are eagerly."""

import random
import types

import numpy as np
import pytest
import scipy.stats

import tailrace as tf

X = tf.constant([1.0, 2.0, 3.0])
DATA = np.arange(30.0).reshape(10, 3)
state = types.SimpleNamespace(rng=np.random.default_rng(0))


def seed_all():
    random.seed(1), np.random.seed(2)
    state.rng.bit_generator.state = np.random.default_rng(3).bit_generator.state


def walk(x):
    for _ in tf.range(4):
        x += np.sqrt(0.1) * state.rng.normal(size=3)
    return x + np.random.rand()


def explore(x):
    if random.random() < 0.5:
        return x * random.randint(1, 9)
    return x + np.sqrt(random.uniform(1, 2))


def minibatch(x):
    rows = np.random.permutation(10)[:4]
    return tf.reduce_sum(DATA[rows] * x, 0)


def scaled_in_place(x):
    noise = np.random.randn(3).astype(np.float32)
    noise *= 2
    return x + np.clip(noise, -1, 1) + noise.mean()


def seeded_loop(x):
    rng = np.random.default_rng(5)
    x += rng.normal()
    for _ in tf.range(3):
        x = 2 * x + rng.normal()
    return x


def seeded_callee(x):
    np.random.seed(4)
    return NOISY(x)


def probed(x):
    before = np.random.get_state()
    np.random.seed(1)
    probe = np.random.rand()
    np.random.set_state(before)
    return x * probe + np.random.rand()


KERNELS = scipy.stats.gaussian_kde([0, 1, 2.0])
NOISY = tf.function(lambda x: x + np.random.normal(size=3))
PROGRAMS = {
    "walk": walk,
    "explore": explore,
    "minibatch": minibatch,
    "scaled_in_place": scaled_in_place,
    "seeded_loop": seeded_loop,
    "seeded_callee": seeded_callee,
    "probed": probed,
    "resampled": lambda x: x + KERNELS.resample(3)[0],
    "callee": lambda x: NOISY(NOISY(x)),
    "choice of functions": lambda x: random.choice([tf.square, tf.negative, tf.exp])(x),
    "position": lambda x: x * [1.0, 5.0, 7.0][state.rng.integers(3)],
    "probabilities": lambda x: tf.gather(x, state.rng.choice(3, p=tf.constant([0.25, 0.25, 0.5]) + 0 * x)),
    "as a constant": lambda x: x * tf.constant(np.random.uniform(size=3), tf.float32),
    "scipy": lambda x: x + scipy.stats.norm.rvs(size=3),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_graph_draws_what_the_python_draws(name):
    python, f = PROGRAMS[name], tf.function(PROGRAMS[name])
    tf.config.run_functions_eagerly(True)
    try:
        seed_all()
        expected = [python(X) for _ in range(6)]
    finally:
        tf.config.run_functions_eagerly(False)
    seed_all()
    np.testing.assert_allclose([f(X) for _ in range(6)], expected, rtol=1e-5, atol=1e-6)
    assert f.experimental_get_tracing_count() == 1


def test_a_generator_without_a_seed_differs_between_calls():
    f = tf.function(lambda: tf.constant(np.random.default_rng().normal(size=2)))
    assert len({f().numpy().tobytes() for _ in range(4)}) == 4


def test_draws_that_are_made_once():
    held = types.SimpleNamespace(w=None, features=None)

    @tf.function
    def f(x):
        if held.w is None:
            held.w = tf.Variable(np.linalg.qr(np.random.randn(3, 3))[0], dtype=tf.float32)
        if held.features is None:
            held.features = np.random.randn(3)
        with tf.init_scope():
            shift = np.random.rand()
        return tf.linalg.matvec(held.w, x) * held.features + shift + np.random.RandomState(0).rand()

    f(X)
    assert len({f(X).numpy().tobytes() for _ in range(3)}) == 1
    assert "PyFunc" not in str([op.type for op in f.get_concrete_function(X).graph.get_operations()])


def test_a_draw_that_is_stored_stays_a_number():
    held = types.SimpleNamespace()

    @tf.function
    def mixed(x):
        held.share = np.random.beta(1, 1)
        return x * held.share

    assert mixed(X)[0] != mixed(X)[0] and type(held.share) is float


def drifting(x):
    state.noise = 0.9 * getattr(state, "noise", 0.0) + np.random.normal()
    return x * state.noise


def shuffled(x):
    order = [0, 1, 2]
    random.shuffle(order)
    return tf.gather(x, order)


@pytest.mark.parametrize(
    ("python", "options", "advice"),
    [
        (shuffled, {}, "tf.random.shuffle"),
        (drifting, {}, "tf.random.normal"),
        (lambda x: x * {"a": 1, "b": 2}[np.random.choice(["a", "b"])], {}, "tf.random.categorical"),
        (lambda x: x + np.array([random.gauss(0, 1)]), {}, "tf.random.normal"),
        (lambda x: x + np.random.normal(), {"autograph": False}, "tf.random.normal"),
        (lambda x: x + state.rng.random(), {"autograph": False}, "tf.random.uniform"),
    ],
)
def test_a_draw_that_cannot_be_repeated_is_refused(python, options, advice):
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError, match=advice):
        tf.function(python, **options)(X)


def test_a_draw_in_a_dataset_differs_between_elements():
    values = [float(x) for x in tf.data.Dataset.range(4).map(lambda _: tf.constant(np.random.rand()))]
    assert len(set(values)) == 4
