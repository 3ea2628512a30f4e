"""Sums of many terms, in every layout, stay as accurate as their dtype allows."""

import numpy as np
import pytest

import tailrace as tf

ROWS = 1_000_000


def bias_gradient(x):
    bias = tf.zeros_like(x[:1])
    with tf.GradientTape() as tape:
        tape.watch(bias)
        y = x + bias
    return tape.gradient(y, bias, output_gradients=x)


def one_segment(x):
    return tf.zeros(tf.shape(x)[0], tf.int32)


def gather_gradient(x):
    table = tf.zeros_like(x[:1])
    with tf.GradientTape() as tape:
        tape.watch(table)
        y = tf.gather(table, one_segment(x))
    return tf.convert_to_tensor(tape.gradient(y, table, output_gradients=x))


# Each gives the totals of the columns, if they are all alike.
TOTALS = {
    "columns": lambda x: tf.reduce_sum(x, 0),
    "transposed": lambda x: tf.reduce_sum(tf.transpose(x), 1),
    "outer axes": lambda x: tf.reduce_sum(tf.reshape(x, [-1, 2, 1]), [0, 2]),
    "rows": lambda x: tf.reduce_sum(tf.reshape(x, [2, -1]), 1),
    "mean": lambda x: tf.reduce_mean(tf.transpose(x), 1) * ROWS,
    "complex": lambda x: tf.math.real(tf.reduce_sum(tf.complex(x, x), 0)),
    "norm": lambda x: tf.norm(tf.transpose(x), axis=1) ** 2 * 10,
    "einsum": lambda x: tf.einsum("ij->j", x),
    "product": lambda x: tf.linalg.matvec(x, tf.ones_like(x[:, 0]), transpose_a=True),
    "running": lambda x: tf.cumsum(x)[-1],
    "softmax": lambda x: tf.nn.softmax(tf.transpose(tf.concat([x, x[:1] + np.log(10)], 0)))[:, -1] ** -1 - 1,
    "gradient": bias_gradient,
    "segments": lambda x: tf.math.unsorted_segment_sum(x, one_segment(x), 1),
    "segment mean": lambda x: tf.math.segment_mean(x, one_segment(x)) * ROWS,
    "scatter": lambda x: tf.scatter_nd(one_segment(x)[:, None], x, [1, 2]),
    "gather": gather_gradient,
    "bins": lambda x: tf.math.bincount(one_segment(x), x[:, 0]),
}


def in_each_mode(function, x):
    unknown = tf.function(function, input_signature=[tf.TensorSpec([None] * x.shape.rank, x.dtype)])
    return [run(x) for run in (function, tf.function(function), unknown)]


@pytest.mark.parametrize("name", TOTALS)
def test_single_precision(name):
    for total in in_each_mode(TOTALS[name], tf.fill([ROWS, 2], 0.1)):
        np.testing.assert_allclose(total, ROWS / 10, rtol=3e-5)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
def test_half_precision(dtype):
    count = 1 << 18

    def summaries(x):
        signs = x * tf.cast(tf.range(count)[:, None] % 2 * 2 - 1, dtype)
        return [
            tf.reduce_sum(tf.transpose(x / 64), 1) / 4096,
            tf.reduce_mean(x, 0),
            tf.cumsum(x / 64)[-1] / 4096,
            tf.math.reduce_std(signs * 512, 0) / 512,
            tf.reduce_logsumexp(x, 0) / (1 + np.log(count)),
            tf.norm(x, axis=0) / 512,
            tf.linalg.global_norm([x[:, 0]]) / 512,
            tf.math.l2_normalize(x, 0)[0] * 512,
            tf.math.unsorted_segment_mean(x, one_segment(x), 1),
            bias_gradient(x / 64) / 4096,
            gather_gradient(x / 64) / 4096,
            tf.add_n([x[0] / 512] * 512),
        ]

    for results in in_each_mode(summaries, tf.ones([count, 2], dtype)):
        for i, y in enumerate(results):
            assert y.dtype == dtype
            np.testing.assert_allclose(tf.cast(y, tf.float32), 1, rtol=1e-2, err_msg=f"result {i}")


def test_sums_of_every_length_around_a_run():
    total = tf.function(
        lambda x: tf.reduce_sum(tf.transpose(x), 1), input_signature=[tf.TensorSpec([None, None])]
    )
    for rows in 0, 1, 1023, 1024, 1025, 2048, 2049, 70_001:
        x = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3) % 7
        np.testing.assert_array_equal(total(x), x.sum(0))


def test_adding_a_list_that_a_loop_made():
    @tf.function
    def total(n):
        return tf.add_n([tf.ones([2], tf.bfloat16) for _ in tf.range(n)])

    assert total(tf.constant(600)).numpy().tolist() == [600, 600]


@pytest.mark.parametrize("measure", [tf.size, tf.shape])
def test_a_size_beyond_int32_is_an_error(measure):
    def measured(n, dtype):
        return measure(tf.broadcast_to(True, [n]), dtype)

    compiled, n = tf.function(measured), tf.constant(3 << 30, tf.int64)
    assert compiled(n, tf.int64) == n
    assert compiled(n // 2, tf.int32) == 3 << 29
    with pytest.raises(tf.errors.InvalidArgumentError, match="3221225472 does not fit in int32"):
        compiled(n, tf.int32)
