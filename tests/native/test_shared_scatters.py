"""Threads share a large scatter, and their number changes no bit of it."""

import numpy as np
import pytest
from support.plans import assert_same_bits, planned

import tailrace as tf
from tailrace._src.native.ir.plan import Nest
from tailrace._src.native.ir.schedule import Mode

COUNT = 70_001


def sums(values, at, rows):
    return tf.math.unsorted_segment_sum(values, at - 1, rows)


def maxima(values, at, rows):
    return tf.math.unsorted_segment_max(values, at, rows)


def last_of_each(values, at, rows):
    places = tf.stack([at % 7, at // 7], 1)
    return tf.tensor_scatter_nd_update(tf.ones([7, rows // 7 + 1, *values.shape[1:]]), places, values)


@pytest.mark.parametrize(
    ("function", "rows", "width", "length"),
    [
        (sums, 50, (), COUNT),
        (sums, 50, (), None),
        (sums, 9000, (17,), COUNT),
        (sums, 9000, (17,), None),
        (maxima, 31, (3,), COUNT),
        (last_of_each, 1000, (16,), None),
    ],
)
def test_a_scatter_is_shared_and_the_same_on_any_number_of_threads(function, rows, width, length):
    random, specs = (
        np.random.default_rng(0),
        [tf.TensorSpec([length, *width]), tf.TensorSpec([length], "int32")],
    )
    values = tf.constant(random.standard_normal((COUNT, *width), np.float32))
    at = tf.constant(random.integers(0, rows, COUNT, np.int32))
    compiled = tf.function(lambda values, at: function(values, at, rows), input_signature=specs)
    nests = [x for x in planned(compiled.python_function, *specs).walk() if isinstance(x, Nest) and x.ordered]
    assert nests and all(nest.schedule.levels[0].mode is Mode.PARALLEL for nest in nests)
    results = []
    try:
        for threads in (1, 2, 5):
            tf.config.threading.set_intra_op_parallelism_threads(threads)
            results.append(compiled(values, at))
    finally:
        tf.config.threading.set_intra_op_parallelism_threads(0)
    assert_same_bits(results[1:], results[:1] * 2)
    for count in (COUNT,) if length else (COUNT, 3, 0):
        expected = function(values[:count], at[:count], rows)
        np.testing.assert_allclose(compiled(values[:count], at[:count]), expected, 1e-5, 1e-5)
