"""Following what a function reads from objects that have no ordinary `__dict__`."""

import types

import tailrace as tf


def test_a_lazy_import_that_the_code_does_not_reach_is_not_started():
    def load(name):
        raise ModuleNotFoundError(name)

    package = types.ModuleType("package")
    package.__getattr__ = load

    @tf.function(autograph=False)
    def double(x):
        return package.extra(x) if hasattr(x, "tracer") else 2 * x

    assert double(tf.constant(1)) == 2


def test_asking_for_a_slot():
    class Options:
        __slots__ = ("scale",)

    options = Options()
    options.scale = 2
    scaled = tf.function(lambda x: x * getattr(options, "scale", 1))
    assert scaled(tf.constant(1)) == 2
    options.scale = 3
    assert scaled(tf.constant(1)) == 3
