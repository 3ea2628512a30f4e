"""A flag that comes from Python has no static rank. TensorFlow branches on it."""

import numpy as np
import tensorflow as tf


def finished(i):
    return tf.cast(tf.numpy_function(lambda i: np.int32(i >= 2), [i], tf.int32), tf.bool)


def case_if():
    @tf.function
    def f(x):
        if finished(x):
            x += 10
        return x

    return f(tf.constant(3))


def case_break():
    @tf.function
    def f():
        total = 0
        for i in tf.range(9):
            total += i
            if finished(i):
                break
        return total

    return f()


def case_break_with_tensor_array():
    @tf.function
    def f():
        seen = tf.TensorArray(tf.int32, 0, dynamic_size=True)
        for i in tf.range(9):
            seen = seen.write(i, i)
            if finished(i):
                break
        return seen.stack()

    return f()


def case_break_under_tape():
    w = tf.Variable(2.0)

    @tf.function
    def f():
        with tf.GradientTape() as tape:
            y = 1.0
            for i in tf.range(9):
                y *= w
                if finished(i):
                    break
        return tape.gradient(y, w)

    return f()


def case_rewards_of_unknown_rank():
    w = tf.Variable(2.0)

    @tf.function
    def f():
        with tf.GradientTape() as tape:
            values = tf.TensorArray(tf.float32, 0, dynamic_size=True)
            rewards = tf.TensorArray(tf.int32, 0, dynamic_size=True)
            for i in tf.range(4):
                values = values.write(i, w * tf.cast(i, tf.float32))
                rewards = rewards.write(i, tf.numpy_function(lambda i: np.int32(i + 1), [i], tf.int32))
            backwards = tf.cast(rewards.stack()[::-1], tf.float32)
            loss = tf.reduce_sum(values.stack() * backwards) + backwards[0]
        return loss, tape.gradient(loss, w)

    return f()


def case_axis_beyond_seven():
    total = tf.function(lambda x: tf.reduce_sum(x, 8), input_signature=[tf.TensorSpec(None)])
    return tf.reshape(total(tf.ones([1] * 8 + [3])), [-1])
