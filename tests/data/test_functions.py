"""Datasets and iterators in `tf.function`."""

import numpy as np
import pytest
from support.data_pipelines import plain

import tailrace as tf
from tailrace._src.core.primitive import Effect

Dataset = tf.data.Dataset
slices = Dataset.from_tensor_slices
ZERO = tf.constant(0, tf.int64)


def generated(n):
    return Dataset.from_generator(lambda: range(n), output_signature=tf.TensorSpec([], tf.int64))


def calls_python(function, *args):
    return Effect.CALLBACK in function.get_concrete_function(*args)._trace.program.closure.graph.effect


@tf.function
def all_rows(dataset, epochs):
    rows = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False, element_shape=[None])
    for _ in tf.range(epochs):
        for batch in dataset:
            rows = rows.write(rows.size(), batch)
    return rows.concat()


def noisy(x):
    return tf.cast(x, tf.float32) + tf.random.uniform([], 0, 0.5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Dataset.range(11).shuffle(11).map(noisy).batch(4).prefetch(tf.data.AUTOTUNE),
        lambda: Dataset.range(5).map(noisy).shuffle(3).repeat().skip(2).batch(7).take(3),
        lambda: (
            Dataset.zip(Dataset.range(4).repeat().shuffle(6), Dataset.range(9))
            .map(lambda a, b: noisy(a * b))
            .batch(2)
        ),
        lambda: generated(6).shuffle(4).map(noisy).batch(4).prefetch(2),
    ],
)
def test_a_loop_gives_the_elements_of_eager_iteration(make):
    tf.random.set_seed(1)
    dataset = make()
    eager = [np.concatenate(list(dataset)).tolist() for _ in range(3)]
    assert eager[0] != eager[1]
    tf.random.set_seed(1)
    dataset = make()
    assert plain(all_rows(dataset, tf.constant(2))) == eager[0] + eager[1]
    assert np.concatenate(list(dataset)).tolist() == eager[2]


def test_a_training_run_is_one_call_without_python():
    x = np.random.default_rng(0).normal(size=[50, 3]).astype(np.float32)
    w = tf.Variable(tf.zeros([3]))

    @tf.function
    def train(dataset):
        for _ in tf.range(30):
            for step, (inputs, targets) in enumerate(dataset):
                with tf.GradientTape() as tape:
                    loss = tf.reduce_mean((tf.linalg.matvec(inputs, w) - targets) ** 2)
                w.assign_sub(0.1 / tf.cast(1 + step, tf.float32) * tape.gradient(loss, w))

    dataset = slices((x, x @ np.float32([1, 2, 3]))).map(lambda a, b: (a, 2 * b)).cache().shuffle(50).batch(8)
    train(dataset.prefetch(1))
    np.testing.assert_allclose(w, [2, 4, 6], atol=1e-2)
    assert not calls_python(train, dataset.prefetch(1))
    assert calls_python(tf.function(lambda d: next(iter(d))), generated(1))


def test_datasets_that_are_built_alike_share_a_trace():
    total = tf.function(lambda dataset: dataset.reduce(0, lambda s, batch: s + tf.reduce_sum(batch)))
    for n in range(3, 7):
        scale = tf.constant(n)
        dataset = slices(tf.range(n)).shuffle(n, seed=n).map(lambda x: x * scale + 1).repeat(n).batch(n - 1)  # noqa: B023
        assert int(total(dataset)) == n * sum(x * n + 1 for x in range(n))
    assert total.experimental_get_tracing_count() == 1
    assert [int(total(slices([1, 2]).map(f).batch(2))) for f in (lambda x: x + 1, lambda x: x + 2)] == [5, 7]


def test_all_streams_with_one_spec_share_a_trace():
    total = tf.function(lambda dataset: dataset.reduce(ZERO, tf.add) + dataset.cardinality())
    streams = (
        generated(4),
        Dataset.range(9).filter(lambda x: x > 6),
        Dataset.range(4).batch(2, True).unbatch(),
    )
    assert [int(total(dataset)) for dataset in streams] == [6 - 2, 15 - 2, 6 + 4]
    assert total.experimental_get_tracing_count() == 1


def test_a_dataset_spec_in_a_signature():
    @tf.function(input_signature=[tf.data.DatasetSpec(tf.TensorSpec([None], tf.int64))])
    def total(dataset):
        return dataset.reduce(ZERO, lambda s, x: s + tf.reduce_sum(x))

    assert [int(total(d)) for d in (Dataset.range(5).batch(2, True), generated(3).batch(2))] == [6, 3]
    with pytest.raises(TypeError, match="must be"):
        total(Dataset.range(3))


def test_a_dataset_made_from_symbolic_tensors():
    @tf.function(input_signature=[tf.TensorSpec([None]), tf.TensorSpec([], tf.int32)])
    def sums(x, size):
        maxima, scaled = 0.0, slices(x).map(lambda v: v * x[0]).cache()
        for batch in scaled.batch(size):
            maxima += tf.reduce_max(batch)
        large = scaled.filter(lambda v: v > x[0]).cache().repeat(size)
        return maxima, large.reduce(0.0, tf.add), len(scaled)

    assert [plain(sums([2.0, 1.0, 5.0], size)) for size in (1, 2)] == [(16, 14, 3), (14, 28, 3)]
    assert plain(sums([3.0], 9)) == (9, 81, 1)


def test_a_seeded_dataset_starts_again_each_time_that_it_is_made():
    def orders():
        dataset = Dataset.range(9).shuffle(9, seed=4).batch(9)
        return dataset.get_single_element(), dataset.get_single_element()

    function = tf.function(orders)
    assert plain(function()) == plain(function()) == plain(orders())


@pytest.mark.parametrize("source", [Dataset.range, generated])
def test_iterators(source):
    draw = tf.function(lambda iterator: next(iterator))

    @tf.function
    def until_two(iterator):
        total = ZERO
        for x in iterator:
            total += x
            if x == 2:
                break
        return total, iterator.get_next_as_optional().has_value()

    for n in (4, 5):
        iterator = iter(source(n))
        assert [int(draw(iterator)), int(next(iterator)), plain(until_two(iterator))] == [0, 1, (2, True)]
        assert plain(until_two(iterator)) == (4 * (n - 4), False)
        with pytest.raises(tf.errors.OutOfRangeError):
            draw(iterator)
    assert draw.experimental_get_tracing_count() == until_two.experimental_get_tracing_count() == 1


def test_shuffled_iterators_keep_their_order_between_modes():
    draw = tf.function(lambda iterator: next(iterator))
    expected, a, b = (iter(Dataset.range(5).shuffle(5, seed=2).repeat().batch(3)) for _ in range(3))
    for step in (draw, next, draw, draw, next):
        assert plain(step(a)) == plain(draw(b)) == plain(next(expected))
    assert draw.experimental_get_tracing_count() == 1


@pytest.mark.parametrize("source", [Dataset.range, generated])
def test_zip_and_iter_in_a_function(source):
    @tf.function
    def products(a, b):
        iterator, total = iter(a), ZERO
        for x, y in zip(a, b):
            total += x * y + next(iterator)
        return total

    assert [int(products(source(5), source(n))) for n in (3, 4, 0)] == [8, 20, 0]


@pytest.mark.parametrize("source", [Dataset.range, generated])
def test_the_end_comes_before_a_default_or_a_limit(source):
    @tf.function
    def count(dataset):
        iterator, steps = iter(dataset), 0
        for _ in iterator:
            tf.autograph.experimental.set_loop_options(maximum_iterations=3)
            steps += 1
        return steps, next(iterator, ZERO - 1)

    assert [plain(count(source(n))) for n in (2, 9)] == [(2, -1), (3, 3)]


def test_a_loop_carries_the_order_of_a_shuffle():
    """Or else it would shuffle again at each step, and still give the right elements."""

    @tf.function
    def total(dataset):
        found = ZERO
        for _, (x, y) in enumerate(zip(dataset, dataset)):
            found += x[0] + y[0]
        return found

    graph = total.get_concrete_function(Dataset.range(9).shuffle(9).batch(2))._trace.program.closure.graph
    (loop,) = (node for node in graph.nodes if node.primitive.name == "while")
    assert [y.shape.rank for y in loop.outputs].count(1) == 2


def test_a_function_returns_a_dataset():
    make = tf.function(lambda x: slices(x).map(lambda v: v + x[0]).batch(2))
    assert plain(make(tf.constant([1, 2, 3]))) == [[2, 3], [4]]
    assert plain(tf.function(lambda n: generated(9).take(n))(tf.constant(2))) == [0, 1]


def test_a_module_does_not_own_the_state_of_a_dataset():
    module = tf.Module()
    module.dataset = Dataset.range(3).shuffle(3)
    module.iterator = iter(module.dataset)
    assert module.variables == ()


def test_map_reads_a_variable_when_it_runs_and_python_values_when_it_is_called():
    dataset, offset = Dataset.range(2), tf.Variable(ZERO)
    for step in (1, 10):
        dataset = dataset.map(lambda x: x + step + offset)  # noqa: B023
    offset.assign(100)
    assert list(dataset.as_numpy_iterator()) == [211, 212]
