"""Python numbers that the graph decides, `finally`, and long sums."""

import numpy as np
import tensorflow as tf

REFERENCE = "eager"


def exact_or_error(function, want):
    try:
        return int(function()) == want
    except OverflowError:
        return True


def case_counter_passes_int32():
    @tf.function
    def tokens_seen(steps):
        tokens = 0
        for _ in tf.range(steps):
            tokens += 65536
        return tokens

    return exact_or_error(lambda: tokens_seen(tf.constant(40000)), 65536 * 40000)


def case_finally_after_failed_operation():
    busy = tf.Variable(False)

    @tf.function
    def look_up(i):
        busy.assign(True)
        try:
            return tf.gather(tf.constant([1, 2]), i)
        finally:
            busy.assign(False)

    try:
        look_up(tf.constant(5))
    except tf.errors.InvalidArgumentError:
        pass
    return busy


def case_round_and_isscalar():
    @tf.function
    def chosen(flag):
        x = 1.0
        if flag:
            x = 0.15
        return tf.constant(1.0) * round(x, 1), tf.constant(np.isscalar(x)), tf.constant(tf.is_tensor(x))

    return chosen(tf.constant(True))


def case_sum_of_transposed_rows():
    x = tf.fill([10_000_000, 2], 0.1) + 0
    total = tf.function(
        lambda x: tf.reduce_sum(tf.transpose(x), 1), input_signature=[tf.TensorSpec([None, None])]
    )
    return tf.reduce_sum(tf.transpose(x), 1), total(x)
