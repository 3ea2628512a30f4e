import pytest

import tailrace as tf
from tailrace._src.api import config


@pytest.fixture
def strategy(monkeypatch):
    """Three replicas in this process."""
    monkeypatch.setattr(config._settings, "split", None)
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 3)
    return tf.distribute.MirroredStrategy(tf.config.list_logical_devices("CPU"))
