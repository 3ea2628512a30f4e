"""The `*_initializer` classes."""

import numpy as np
import pytest

import tailrace as tf


def test_zeros_and_ones():
    assert tf.zeros_initializer()([2]).numpy().tolist() == [0, 0]
    assert tf.zeros_initializer()([2]).dtype == tf.float32
    assert tf.ones_initializer()(shape=(1, 2), dtype=tf.bool).numpy().tolist() == [[True, True]]
    assert tf.ones_initializer()([8, 2], partition_shape=[4, 2], partition_offset=[4, 0]).shape == (4, 2)


def test_constant_fills_or_reshapes():
    assert tf.constant_initializer(7)([2], tf.float32).numpy().tolist() == [7, 7]
    assert tf.constant_initializer([1, 2, 3, 4])([2, 2]).numpy().tolist() == [[1, 2], [3, 4]]


def test_distributions():
    tf.random.set_seed(0)
    normal = tf.random_normal_initializer(mean=1.0)([10000]).numpy()
    assert (normal.mean(), normal.std()) == pytest.approx((1, 0.05), abs=0.002)
    uniform = tf.random_uniform_initializer()([10000], tf.float64).numpy()
    assert (uniform.min(), uniform.max()) == pytest.approx((-0.05, 0.05), abs=1e-4)
    assert set(tf.random_uniform_initializer(0, 3)([100], tf.int32).numpy()) == {0, 1, 2}


@pytest.mark.parametrize("kind", [tf.random_normal_initializer, tf.random_uniform_initializer])
def test_only_a_seed_makes_calls_repeat(kind):
    seeded, unseeded = kind(seed=3), kind()
    np.testing.assert_array_equal(seeded([5]), seeded([5]))
    np.testing.assert_array_equal(kind.from_config(seeded.get_config())([5]), seeded([5]))
    assert not np.array_equal(seeded([5]), kind(seed=4)([5]))
    assert not np.array_equal(unseeded([5]), unseeded([5]))


def test_a_variable_made_on_the_first_call_keeps_its_draw():
    made = []

    @tf.function
    def weights():
        if not made:
            made.append(tf.Variable(tf.random_normal_initializer()([4])))
        return made[0].read_value()

    first = weights().numpy()
    assert first.all()
    np.testing.assert_array_equal(weights(), first)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "numeric or bool", lambda: tf.ones_initializer()([2], tf.string)),
        (ValueError, "floating-point", lambda: tf.random_normal_initializer()([2], tf.int32)),
        (TypeError, "colour", lambda: tf.zeros_initializer()([2], colour=1)),
        (TypeError, "Python scalar", lambda: tf.constant_initializer(tf.constant(1.0))),
        (TypeError, "3", lambda: tf.constant_initializer([1, 2, 3])([2, 2])),
        (ValueError, "support_partition", lambda: tf.constant_initializer(1)([2], partition_shape=[1])),
    ],
)
def test_bad_arguments(error, message, call):
    with pytest.raises(error, match=message):
        call()
