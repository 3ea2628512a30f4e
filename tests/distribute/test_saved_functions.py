"""Saving the functions that only replicas have called."""

import pytest

import tailrace as tf


class Scale(tf.Module):
    def __init__(self):
        self.w = tf.Variable(3.0)

    @tf.function
    def __call__(self, x, shift=0.0):
        return self.w * x + shift

    @tf.function
    def total(self, x):
        return tf.distribute.get_replica_context().all_reduce("sum", self.w * x)

    @tf.function
    def in_python(self, x):
        return tf.numpy_function(abs, [x], tf.float32)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_a_function_that_ran_only_on_replicas_is_saved(strategy, wrap, tmp_path):
    with strategy.scope():
        module = Scale()

    @wrap
    def run(x):
        strategy.run(module, [x], {"shift": 1.0})
        strategy.run(module.total, [x])

    run(tf.ones([2]))
    tf.saved_model.save(module, tmp_path)
    loaded, x = tf.saved_model.load(tmp_path), tf.constant([1.0, 2.0])
    assert loaded(x, shift=1.0).numpy().tolist() == [4, 7] and loaded.total(x).numpy().tolist() == [3, 6]


def test_such_a_function_that_calls_python_does_not_keep_the_rest_from_being_saved(strategy, tmp_path):
    with strategy.scope():
        module = Scale()
    strategy.run(module.in_python, [tf.constant(1.0)])
    with pytest.warns(UserWarning, match="`in_python` is not saved"):
        tf.saved_model.save(module, tmp_path)
    assert tf.saved_model.load(tmp_path).w == 3


def test_the_processor_stands_in_for_absent_gpus_only_if_placement_is_soft():
    strategy = tf.distribute.MirroredStrategy(["GPU:8", "/device:GPU:9"])
    assert strategy.reduce("sum", strategy.run(lambda: tf.constant(2.0)), None) == 4
    tf.config.set_soft_device_placement(False)
    try:
        with pytest.raises(tf.errors.InvalidArgumentError, match="GPU:8"):
            tf.distribute.MirroredStrategy(["GPU:8"])
    finally:
        tf.config.set_soft_device_placement(True)
