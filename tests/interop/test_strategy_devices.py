"""Strategies together with XLA's devices."""

import numpy as np
import pytest
from support import distributed_programs as programs

import tailrace as tf
from tailrace._src.api import config

pytest.importorskip("jax")


def test_one_device_runs_functions_there():
    strategy = tf.distribute.OneDeviceStrategy("XLA_CPU:0")

    def step(x):
        return x * 2

    for run in (
        lambda x: strategy.run(tf.function(step), (x,)),
        tf.function(lambda x: strategy.run(step, (x,))),
    ):
        y = run(tf.constant([1.0, 2.0]))
        assert y.device == strategy.extended.worker_devices[0] and y.numpy().tolist() == [2, 4]


def test_mirrored_replicas_train_on_xla(monkeypatch):
    monkeypatch.setattr(config._settings, "split", None)
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    expected = programs.custom_loop(tf.distribute.get_strategy(), "eager")
    with tf.device("XLA_CPU:0"):
        found = programs.custom_loop(tf.distribute.MirroredStrategy(), "step")
    np.testing.assert_allclose(found, expected, atol=1e-5)
