import numpy as np
import pytest

import tailrace as tf

Dataset = tf.data.Dataset
slices = Dataset.from_tensor_slices


def plain(element):
    return tf.nest.map_structure(lambda x: np.asarray(x).tolist(), element)


PIPELINES = [
    (lambda: slices([1, 2, 3, 4, 5]).batch(2).prefetch(tf.data.AUTOTUNE), [[1, 2], [3, 4], [5]]),
    (lambda: Dataset.range(5).batch(2, drop_remainder=True).batch(2), [[[0, 1], [2, 3]]]),
    (lambda: slices(({"a": [1, 2]}, [[3], [4]])), [({"a": 1}, [3]), ({"a": 2}, [4])]),
    (lambda: Dataset.range(9, 0, -2).skip(1).take(3).batch(2), [[7, 5], [3]]),
    (lambda: Dataset.range(3).repeat(2).batch(4), [[0, 1, 2, 0], [1, 2]]),
    (lambda: Dataset.range(3).repeat().skip(1).batch(2).take(2), [[1, 2], [0, 1]]),
    (lambda: Dataset.from_tensors([1, 2]).repeat(2).enumerate(5), [(5, [1, 2]), (6, [1, 2])]),
    (lambda: Dataset.zip(Dataset.range(9), slices([4, 5])).batch(3), [([0, 1], [4, 5])]),
    (
        lambda: slices(([1, -2, 3], [4, 5, 6])).map(lambda a, b: [a if a > 0 else b, 1]).batch(2),
        [([1, 5], [1, 1]), ([3], [1])],
    ),
    (lambda: Dataset.range(3).take(-1).skip(5).repeat().batch(2), []),
]


@pytest.mark.parametrize(("make", "expected"), PIPELINES)
def test_elements(make, expected):
    dataset = make()
    assert [plain(element) for element in dataset] == expected
    assert [plain(element) for element in dataset.as_numpy_iterator()] == expected
    assert len(dataset) == int(dataset.cardinality()) == len(expected)


@pytest.mark.parametrize(("make", "expected"), PIPELINES)
def test_a_loop_in_a_function(make, expected):
    @tf.function
    def sums(dataset):
        found = tf.TensorArray(tf.int64, 0, dynamic_size=True, element_shape=[])
        for element in dataset:
            for x in tf.nest.flatten(element):
                found = found.write(found.size(), tf.cast(tf.reduce_sum(x), tf.int64))
        return found.stack()

    def leaves(element):
        parts = element.values() if isinstance(element, dict) else element
        return [element] if isinstance(element, (int, list)) else [x for part in parts for x in leaves(part)]

    assert plain(sums(make())) == [np.sum(x) for element in expected for x in leaves(element)]


def test_datasets_that_are_built_alike_share_a_trace():
    traces = []

    @tf.function
    def last(dataset):
        traces.append(1)
        return dataset.reduce(0, lambda _, batch: tf.reduce_sum(batch))

    batches = [slices([1, 2, 3]).batch(2), slices([4, 5, 6]).batch(2), slices([4, 5, 6]).batch(3)]
    assert ([int(last(dataset)) for dataset in batches], len(traces)) == ([3, 6, 15], 2)


def test_a_dataset_made_from_symbolic_tensors():
    @tf.function(input_signature=[tf.TensorSpec([None]), tf.TensorSpec([], tf.int32)])
    def sum_of_maxima(x, size):
        total = 0.0
        for batch in slices(x).map(lambda v: v * x[0]).batch(size):
            total += tf.reduce_max(batch)
        return total

    assert [float(sum_of_maxima([2.0, 1.0, 5.0], size)) for size in (1, 2, 9)] == [16, 14, 10]


def test_map_takes_python_values_as_they_are_when_it_is_called():
    dataset = Dataset.range(2)
    for step in (1, 10):
        dataset = dataset.map(lambda x: x + step)  # noqa: B023
    assert list(dataset.apply(lambda d: d.take(5)).as_numpy_iterator()) == [11, 12]


def test_an_iterator_advances_inside_a_function():
    iterator = iter(Dataset.range(4))
    draw = tf.function(lambda source: next(source))

    @tf.function
    def rest(source):
        total = tf.constant(0, tf.int64)
        for x in source:
            total += x
        return total

    assert [int(draw(iterator)), int(next(iterator)), int(rest(iterator))] == [0, 1, 5]
    with pytest.raises(tf.errors.OutOfRangeError):
        draw(iterator)


def test_element_spec():
    dataset = slices({"x": np.zeros([5, 3], np.float32)})
    assert dataset.element_spec == {"x": tf.TensorSpec([3])}
    assert dataset.batch(2).element_spec == {"x": tf.TensorSpec([None, 3])}
    assert dataset.batch(2, True).map(lambda d: d["x"] > 0).element_spec == tf.TensorSpec([2, 3], tf.bool)
    assert int(dataset.repeat().enumerate().cardinality()) == tf.data.INFINITE_CARDINALITY


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: slices(([1, 2], [1, 2, 3])), ValueError, "Dimensions 2 and 3"),
        (lambda: slices(1), ValueError, "not scalars"),
        (lambda: Dataset.range(3).batch(0), tf.errors.InvalidArgumentError, "greater than zero"),
        (lambda: Dataset.range(0, 3, 0), tf.errors.InvalidArgumentError, "non-zero"),
        (lambda: len(Dataset.range(3).repeat()), TypeError, "infinite"),
        (lambda: Dataset.zip([Dataset.range(3)]), TypeError, "tuples or dicts"),
        (lambda: Dataset.range(3).snapshot, AttributeError, "does not have tf.data.Dataset.snapshot"),
        (lambda: Dataset.load, AttributeError, "does not have tf.data.Dataset.load"),
        (tf.function(lambda: list(Dataset.range(3)), autograph=False), TypeError, "Python cannot iterate"),
    ],
)
def test_misuse(action, error, message):
    with pytest.raises(error, match=message):
        action()
