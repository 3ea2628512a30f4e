"""What TensorFlow's guides to modules and to random numbers teach."""

import numpy as np
import pytest

import tailrace as tf


class Dense(tf.Module):
    def __init__(self, inputs, outputs, name=None):
        super().__init__(name=name)
        self.w = tf.Variable(tf.random.normal([inputs, outputs]), name="w")
        self.b = tf.Variable(tf.zeros([outputs]), name="b")

    def __call__(self, x):
        return tf.nn.relu(tf.matmul(x, self.w) + self.b)


class LazyDense(tf.Module):
    def __init__(self, outputs):
        super().__init__()
        self.outputs, self.built = outputs, False

    def __call__(self, x):
        if not self.built:
            self.w = tf.Variable(tf.random.normal([x.shape[-1], self.outputs]), name="w")
            self.built = True
        return tf.matmul(x, self.w)


class Chain(tf.Module):
    def __init__(self, first, second, name=None):
        super().__init__(name=name)
        self.first, self.second = first, second

    @tf.function
    def __call__(self, x):
        return self.second(self.first(x))


def test_a_module_collects_its_variables():
    class Scale(tf.Module):
        def __init__(self):
            super().__init__(name="scale")
            self.factor = tf.Variable(3.0, name="factor")
            self.offset = tf.Variable(1.0, trainable=False, name="offset")

        def __call__(self, x):
            return self.factor * x + self.offset

    scale = Scale()
    assert float(scale(tf.constant(2.0))) == 7
    assert [v.name for v in scale.variables] == ["factor:0", "offset:0"]
    assert repr(scale.trainable_variables) == "(<tf.Variable 'factor:0' shape=() dtype=float32, numpy=3.0>,)"


def test_modules_nest():
    model = Chain(Dense(3, 4), Dense(4, 2), name="model")
    assert model.submodules == (model.first, model.second)
    assert [(v.name, v.shape) for v in model.variables] == [
        ("b:0", [4]),
        ("w:0", [3, 4]),
        ("b:0", [2]),
        ("w:0", [4, 2]),
    ]


def test_variables_can_wait_for_the_first_input():
    model, x = Chain(LazyDense(4), LazyDense(2)), tf.ones([1, 3])
    assert model.variables == ()
    y = model(x)
    assert [v.shape for v in model.variables] == [[3, 4], [4, 2]]
    np.testing.assert_allclose(y, x @ model.first.w @ model.second.w, rtol=1e-4, atol=1e-5)


def test_a_compiled_module_takes_lists_and_batches():
    model = Chain(Dense(2, 3), Dense(3, 1))
    row, batch = model([[1.0, 2.0]]), model([[[1.0, 2.0], [1.0, 2.0]]])
    assert (row.shape, batch.shape) == ([1, 1], [1, 2, 1])
    np.testing.assert_allclose(batch[0, 1], row[0], rtol=1e-4, atol=1e-5)


def draw(generator):
    return generator.normal([3]).numpy().tolist()


def test_a_seed_decides_a_generator():
    a, b = tf.random.Generator.from_seed(5), tf.random.Generator.from_seed(5, alg="philox")
    first, second = draw(a), draw(a)
    assert first == draw(b) != second
    a.reset_from_seed(5)
    assert draw(a) == first
    unseeded = tf.random.Generator.from_non_deterministic_state
    assert draw(unseeded()) != draw(unseeded())


def test_the_global_generator_can_be_reset_and_replaced():
    before = tf.random.get_global_generator()
    try:
        tf.random.set_global_generator(tf.random.Generator.from_seed(8))
        first = draw(tf.random.get_global_generator())
        tf.random.get_global_generator().reset_from_seed(8)
        assert draw(tf.random.get_global_generator()) == first
    finally:
        tf.random.set_global_generator(before)


def test_splitting_gives_independent_streams_and_advances_the_parent():
    parent = tf.random.Generator.from_seed(2)
    with tf.device("cpu"):
        children = parent.split(3)
    streams = [*children, parent, tf.random.Generator.from_seed(2)]
    assert len({tuple(draw(generator)) for generator in streams}) == 5


def test_a_function_draws_what_eager_code_draws():
    eager, captured, made = tf.random.Generator.from_seed(3), tf.random.Generator.from_seed(3), []

    @tf.function
    def outside():
        return captured.normal([])

    @tf.function
    def inside():
        if not made:
            made.append(tf.random.Generator.from_seed(3))
        return made[0].normal([])

    expected = [eager.normal([]) for _ in range(3)]
    np.testing.assert_allclose([outside() for _ in range(3)], expected, rtol=1e-5)
    np.testing.assert_allclose([inside() for _ in range(3)], expected, rtol=1e-5)
    with pytest.raises(ValueError, match="singleton"):
        tf.function(lambda: tf.random.Generator.from_seed(3).normal([]))()


def test_each_generator_argument_has_its_own_state():
    sample = tf.function(lambda generator: generator.normal([]))
    a, b = tf.random.Generator.from_seed(1), tf.random.Generator.from_seed(1)
    first, second = float(sample(a)), float(sample(a))
    assert [float(sample(b)), float(sample(b))] == [first, second] and first != second


def test_stateless_draws_depend_only_on_their_seed():
    def sample(seed):
        return tf.random.stateless_normal(shape=[2, 3], seed=seed)

    np.testing.assert_array_equal(sample([1, 2]), sample([1, 2]))
    np.testing.assert_allclose(tf.function(sample)(tf.constant([1, 2])), sample([1, 2]), rtol=1e-5)
    assert not np.array_equal(sample([1, 2]), sample([1, 3]))
