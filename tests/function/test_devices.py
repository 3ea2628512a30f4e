"""`tf.device` where JAX is absent or unused. tests/interop has the tests that run XLA."""

import pytest

import tailrace as tf
from tailrace._src.core.hooks import detours
from tailrace._src.xla import devices


def test_the_cpu_needs_no_detour():
    before = len(detours)
    with tf.device("/job:localhost/device:CPU:0"), tf.device("GPU:99"), tf.device(None), tf.device(""):
        assert len(detours) == before
        assert tf.function(lambda x: x + 1)(tf.constant(1)).device.endswith(":CPU:0")


@pytest.mark.skipif(devices.has_jax(), reason="JAX is installed")
def test_what_needs_jax_says_so():
    assert tf.config.list_physical_devices("XLA_CPU") == tf.config.list_physical_devices("GPU") == []
    with pytest.raises(tf.errors.InvalidArgumentError, match="needs JAX"):
        tf.device("XLA_CPU:0")
    with pytest.raises(ImportError, match="needs JAX"):
        tf.export.to_stablehlo(tf.function(lambda: 1, []))
