"""Each way of sorting, and joins that fuse as pads do, against eager results."""

import numpy as np
import pytest
from support.plans import assert_same_bits, passes_over_memory, planned

import tailrace as tf


def awkward_rows(dtype, rows, length):
    """Return rows with ties, with keys that differ only in their last bits, and with the extremes."""
    random, dtype = np.random.default_rng(length), np.dtype(dtype)
    x = random.integers(0, 256, (rows, length * dtype.itemsize), np.uint8).view(dtype)
    x[:, ::2] = random.integers(0, 40, x[:, ::2].shape).astype(f"u{dtype.itemsize}").view(dtype)
    if dtype.kind == "f":
        x[x != x] = 1
        x[:, ::7], x[:, ::11], x[:, ::13], x[:, 3::14] = np.nan, -0.0, -np.inf, -np.nan
    else:
        x[:, ::7], x[:, ::11] = np.iinfo(dtype).max, np.iinfo(dtype).min
    x[1:2], x[2:3] = np.sort(x[1:2], kind="stable"), x[2:3, :1]
    return x


def orders(x, k):
    return tf.argsort(x), tf.math.top_k(x, k).indices, tf.sort(x), tf.sort(x, direction="DESCENDING")


def assert_sorts(function, x, k):
    up = np.argsort(x, kind="stable")
    down = x.shape[1] - 1 - np.argsort(x[:, ::-1], kind="stable")[:, ::-1]
    expected = up.astype("i"), down[:, :k].astype("i"), *(np.take_along_axis(x, i, 1) for i in (up, down))
    assert [y.numpy().tobytes() for y in function(x)] == [y.tobytes() for y in expected]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int64", "uint32"])
def test_sorting_keeps_ties_in_order_for_every_length_and_count(dtype):
    specs = [tf.TensorSpec([None, None], dtype), tf.TensorSpec([], tf.int32)]
    compiled = tf.function(orders, input_signature=specs)
    shapes = [(3, 0, 0), (0, 5, 2), (3, 1, 1), (40, 31, 5), (3, 65, 65), (3, 129, 32), (3, 700, 17)]
    tf.config.threading.set_intra_op_parallelism_threads(3)
    try:
        for rows, length, k in [*shapes, (3, 3000, 1000), (1, 20011, 40), (2, 13000, 7000)]:
            assert_sorts(lambda x, k=k: compiled(x, k), awkward_rows(dtype, rows, length), k)
    finally:
        tf.config.threading.set_intra_op_parallelism_threads(0)


@pytest.mark.parametrize("dtype", ["float32", "uint64"])
def test_short_rows_are_sorted_in_lanes(dtype):
    for mode in (tf.function, lambda function: function):
        assert_sorts(mode(lambda x: orders(x, 2)), awkward_rows(dtype, 37, 5), 2)


def test_positions_are_checked_against_a_shorter_tensor():
    pick = tf.function(lambda x, short: tf.gather(short, tf.math.top_k(x, 2, index_type=tf.int64).indices))
    assert_same_bits(pick(-tf.range(100), tf.range(2)), tf.range(2))
    with pytest.raises(tf.errors.InvalidArgumentError, match="index 99 is not in"):
        pick(tf.range(100), tf.range(2))


def neighbours(x):
    return sum(tf.roll(x, [i, j], [0, 1]) * (3 * i + j) for i in (-1, 0, 1) for j in (-1, 2))


def mirrored(x):
    return tf.concat([x[:, 1:2], x + 1, tf.zeros_like(x[:, :2])], 1)[::-1, 1:] * 2


@pytest.mark.parametrize("function", [neighbours, mirrored])
@pytest.mark.parametrize("shape", [(17, 48), (40, 131), (3, 300)])
def test_rolls_and_borders(function, shape):
    x = tf.reshape(tf.range(shape[0] * shape[1]), shape)
    assert_same_bits(tf.function(function)(x), function(x))


def test_a_periodic_stencil_is_one_pass():
    block = planned(lambda x: tf.roll(x, 1, 0) + tf.roll(x, -1, 0) - 2 * x, tf.ones([500]))
    assert len(passes_over_memory(block)) == 1
