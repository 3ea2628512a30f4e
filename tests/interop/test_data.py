"""The elements, specs and lengths of datasets against TensorFlow's. Run by `make interop`."""

import numpy as np
import pytest
from support.data_pipelines import collect, pipelines, plain, write_files

import tailrace

tensorflow = pytest.importorskip("tensorflow")
MODULES = tailrace, tensorflow


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    write_files(folder := tmp_path_factory.mktemp("data"))
    return [pipelines(tf, folder) for tf in MODULES]


def described(spec):
    if hasattr(spec, "element_spec"):
        return "dataset", described(spec.element_spec)
    if isinstance(spec, (tuple, dict)):
        return {k: described(v) for k, v in (spec.items() if isinstance(spec, dict) else enumerate(spec))}
    return (spec.dtype.name, str(spec.shape)) if hasattr(spec, "dtype") else None


def facts(dataset):
    return plain(dataset), described(dataset.element_spec), int(dataset.cardinality())


@pytest.mark.parametrize("name", pipelines(tailrace, None))
def test_each_method(tables, name):
    ours, theirs = (facts(table[name][0]()) for table in tables)
    assert ours == theirs


# These make a variable, or have elements that are not all tensors.
EAGER_ONLY = {"effects of skipped", "map to none", "window", "window with gaps", "window of pairs"}


@pytest.mark.parametrize("name", [name for name in pipelines(tailrace, None) if name not in EAGER_ONLY])
def test_each_method_in_a_function(tables, name):
    found, (ours, theirs) = [], (table[name][0] for table in tables)
    tailrace.function(lambda: collect(tailrace, ours(), found))()
    assert found == plain(theirs())


def random_pipeline(tf, seed):
    rng, data = np.random.default_rng(seed), tf.data.Dataset
    stages = [
        lambda d, a, b: d.take(3 * a),
        lambda d, a, b: d.skip(a),
        lambda d, a, b: d.repeat(b),
        lambda d, a, b: d.repeat().take(5 * a),
        lambda d, a, b: d.shard(a + b, a - 1),
        lambda d, a, b: d.map(lambda x: x * a - b),
        lambda d, a, b: d.filter(lambda x: x % (a + 1) > 0),
        lambda d, a, b: d.batch(a, b > 1).map(lambda x: tf.reduce_sum(x)),
        lambda d, a, b: d.batch(a, b > 1).unbatch(),
        lambda d, a, b: d.concatenate(d.skip(a)),
        lambda d, a, b: data.zip(d, d.skip(b)).map(lambda x, y: x - 2 * y),
        lambda d, a, b: d.window(a, b, b % 2 + 1, a > 2).flat_map(lambda w: w),
        lambda d, a, b: d.interleave(lambda x: data.range(x, x + x % 4), a, b),
        lambda d, a, b: d.enumerate(a).map(lambda i, x: i + x),
        lambda d, a, b: d.cache(),
        lambda d, a, b: d.prefetch(a),
    ]
    dataset = data.range(int(rng.integers(20)))
    for i in rng.integers(len(stages), size=4):
        dataset = stages[i](dataset, int(rng.integers(1, 5)), int(rng.integers(1, 4)))
    return dataset.batch(3)


@pytest.mark.parametrize("seed", range(100))
def test_random_pipelines(seed):
    ours, theirs = (facts(random_pipeline(tf, seed)) for tf in MODULES)
    assert ours == theirs


def test_a_buffer_moves_elements_as_far():
    def distances(tf):
        orders = tf.data.Dataset.range(40).shuffle(8, seed=1).repeat(500).batch(40)
        return np.mean(plain(orders), 0)

    np.testing.assert_allclose(*map(distances, MODULES), atol=2)


def failing():
    yield 1
    raise KeyError


@pytest.mark.parametrize(
    "action",
    [
        lambda tf, data: data.range(3).batch(0),
        lambda tf, data: data.range(3).shuffle(0),
        lambda tf, data: data.range(3).shard(2, 2),
        lambda tf, data: data.range(3).window(0),
        lambda tf, data: data.range(3).unbatch(),
        lambda tf, data: data.range(3).filter(lambda x: x),
        lambda tf, data: data.range(3).concatenate(data.from_tensors(1.0)),
        lambda tf, data: data.range(3).map(lambda n: tf.range(n)).batch(2),
        lambda tf, data: data.range(3).map(lambda n: tf.range(n)).padded_batch(3, [1]),
        lambda tf, data: data.range(3).apply(tf.data.experimental.assert_cardinality(2)),
        lambda tf, data: data.range(3).get_single_element(),
        lambda tf, data: data.from_generator(failing, tf.int32),
        lambda tf, data: data.from_generator(lambda: [[1]], tf.int32, []),
        lambda tf, data: data.from_generator(lambda: ["a"], tf.int32),
        lambda tf, data: data.list_files("no such folder/*"),
        lambda tf, data: tf.data.TextLineDataset("no such file"),
    ],
)
def test_errors(action):
    def failure(tf):
        with pytest.raises((tf.errors.OpError, TypeError, ValueError)) as caught:
            list(action(tf, tf.data.Dataset))
        return caught.type.__name__

    assert failure(tailrace) == failure(tensorflow)
