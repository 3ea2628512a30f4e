"""Looking for what unconverted code reads must run none of a module's own code."""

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
