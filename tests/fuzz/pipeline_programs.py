"""Random streams, which must give the same elements and errors in chunks as one element at a time."""

import itertools
import random

import numpy as np

import tailrace as tf

Dataset = tf.data.Dataset
_MOST_ELEMENTS = 400


def _checked(x):
    tf.debugging.assert_positive(tf.reduce_sum(x) % 23)
    return x


def _reparsed(x):
    words = tf.strings.as_string(tf.range(x % 3 + 1) + x)
    fields = tf.strings.split(tf.strings.reduce_join(words, separator=","), ",")
    return tf.strings.to_number(fields, tf.int64)


def _through_text(x):
    line = tf.strings.as_string(x) + tf.gather([" 1", " 2 3", " 4", " five"], x % 4 * tf.minimum(x % 9, 1))
    return tf.strings.to_number(tf.strings.split(line)[: 1 + x % 31 // 30], tf.int64)[-1]


def _fields(x):
    return tf.strings.length(tf.strings.split(tf.strings.as_string(x * 77), "7"))


def _noisy(x):
    return x + tf.random.uniform([], 0, 99, tf.int64, seed=5)


def _rounded(x):
    mean = tf.reduce_mean(tf.exp(tf.cast(x, tf.float64) / 900) * 1.1 + 0.3)
    return tf.bitcast(mean, tf.int64) % 1000


_INNER = [
    lambda x: Dataset.range(x % 4),
    lambda x: Dataset.range(x, x + 9, x % 3 + 1).skip(x % 3).take(x % 5 - 1).repeat(x % 3),
    lambda x: Dataset.from_tensors(x).repeat(3).map(_checked),
    lambda x: Dataset.from_tensor_slices(tf.range(x % 5) + x),
    lambda x: Dataset.from_tensor_slices([_checked(x), -x]).enumerate().map(tf.add),
    lambda x: Dataset.range(x % 7).batch(3).map(tf.reduce_sum),
    lambda x: Dataset.range(x % 20).filter(lambda i: i % 2 == 0),
    lambda x: Dataset.range(8).map(lambda i: i + x),
    lambda x: Dataset.range(x, x + 5, x % 11),
]


def _windows(rng, d):
    size, drops = rng.choice([1, 2, 5, 40]), rng.random() < 0.5
    windows = d.window(size, rng.choice([1, 1, 3, 50]), rng.choice([1, 1, 2]), rng.random() < 0.5)
    part = rng.choice([size, size, 2])
    inner = rng.choice([lambda w: w.batch(part, drops), lambda w: w.skip(1).batch(part), lambda w: w])
    return windows.interleave(inner, rng.choice([1, 1, 1, 2]))


def _paired_windows(rng, d):
    windows = d.enumerate().window(4, 2)
    pairs = windows.flat_map(lambda a, b: Dataset.zip(a.batch(4, True), b.batch(4, True)))
    return pairs.map(lambda a, b: tf.reduce_sum(a) + tf.reduce_sum(b))


# Each takes a dataset of int64 tensors. The second list is only for scalars.
_ANY = [
    lambda rng, d: d.map(rng.choice([lambda x: x * 3 + 1, _checked, _noisy, _rounded, tf.reduce_sum])),
    lambda rng, d: d.filter(
        rng.choice([lambda x: tf.size(x) != 2, lambda x: tf.reduce_sum(_checked(x)) % 3 > 0])
    ),
    lambda rng, d: d.take_while(lambda x: tf.reduce_sum(x) % 97 != 96),
    lambda rng, d: d.shuffle(rng.choice([1, 3, 50, 1000]), seed=1),
    lambda rng, d: d.shuffle(7, seed=2).repeat(rng.choice([2, 3])),
    lambda rng, d: d.take(rng.choice([0, 5, 70, -1])),
    lambda rng, d: d.skip(rng.choice([1, 45])),
    lambda rng, d: d.shard(3, rng.randrange(3)),
    lambda rng, d: d.batch(rng.choice([1, 3, 40]), rng.random() < 0.5),
    lambda rng, d: d.padded_batch(3).unbatch(),
    lambda rng, d: d.concatenate(d.take(9)),
    lambda rng, d: Dataset.zip(d, d.skip(2)).map(lambda a, b: a + tf.reduce_sum(b)),
    lambda rng, d: d.ignore_errors(),
    _windows,
    _windows,
    _paired_windows,
]
_OF_SCALARS = [
    lambda rng, d: d.map(rng.choice([lambda x: tf.range(x % 4), _reparsed, _through_text])),
    lambda rng, d: d.map(lambda x: tf.cast(_fields(x), tf.int64)),
    lambda rng, d: d.flat_map(rng.choice(_INNER)),
    lambda rng, d: d.flat_map(rng.choice(_INNER)),
    lambda rng, d: d.interleave(rng.choice(_INNER), rng.choice([2, 3]), rng.choice([1, 2])),
]


def _one_by_one(dataset):
    """A function that calls Python has no chunks, and nor has any stage after it."""
    (spec,) = tf.nest.flatten(dataset.element_spec)
    return dataset.map(lambda x: tf.ensure_shape(tf.numpy_function(np.copy, [x], x.dtype), spec.shape))


def _outcomes(dataset, most):
    iterator = iter(dataset)
    for _ in range(most):
        try:
            x = next(iterator).numpy()
        except StopIteration:
            return
        except tf.errors.OpError as error:
            yield type(error).__name__, error.message
        else:
            yield x.shape, x.tolist()


def outcomes(seed, source, after_each):
    """Return what a part of one pass gives, and then another pass."""
    rng = random.Random(seed)
    tf.random.set_seed(seed)
    dataset = source(Dataset.range(1, rng.choice([1, 4, 60, 60, 150, 330])))
    for _ in range(rng.randint(1, 4)):
        steps = _ANY if dataset.element_spec.shape.rank else _ANY + _OF_SCALARS * 2
        dataset = after_each(rng.choice(steps)(rng, dataset))
    return [*itertools.chain(_outcomes(dataset, rng.choice([1, 20, 70])), _outcomes(dataset, _MOST_ELEMENTS))]


def _as_stream(dataset):
    return dataset.flat_map(Dataset.from_tensors)


def _without_blocks(dataset):
    """Under `batch`, an error in a block of a `map` or a `filter` takes the whole block with it."""
    return dataset.take(-1)


def check(seed):
    assert outcomes(seed, _as_stream, _without_blocks) == outcomes(seed, _one_by_one, _one_by_one)
