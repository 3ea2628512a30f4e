"""Realistic programs and the benchmark's workloads under XLA_CPU:0. TAILRACE_OPS=full runs them all."""

import functools
import sys
from pathlib import Path

import numpy as np
import pytest
from api.ops.samples import FULL
from cases.test_cases import cases, load
from support.on_device import check_program

import tailrace as tf

pytest.importorskip("jax")

SUITE = Path(__file__).parents[2] / "benchmarks" / "suite"
PROGRAMS = [
    case
    for case in cases("programs/*.py")
    if FULL or case.values[0].stem in ("mlp_adam", "beam_search", "cnn_batch_norm")
]


@functools.cache
def workloads():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [str(SUITE), *sys.path])
        module = load(SUITE / "on_tensorflow.py")
    return {name: f for name, f in vars(module).items() if callable(f) and not name.startswith("_")}


@pytest.mark.parametrize(("path", "name"), PROGRAMS)
def test_program(path, name, record_property):
    for reason in check_program(load.__wrapped__(path), name, "XLA_CPU:0"):
        record_property("fallback", reason)


@pytest.mark.parametrize("name", workloads() if FULL else ["collatz", "lstm_train", "cnn_train"])
def test_workload_stays_on_the_device(name):
    native, on_device = workloads()[name](), workloads()[name]()
    for _ in range(3):
        with tf.device("XLA_CPU:0"):
            actual = on_device()
        expected = native().numpy()
        assert actual.device.endswith("XLA_CPU:0")
        np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=1e-4 * np.abs(expected).max())
