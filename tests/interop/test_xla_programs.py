"""Realistic programs and the benchmark's workloads under XLA_CPU:0. TAILRACE_OPS=full runs them all."""

import functools
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from api.ops.samples import FULL
from cases.test_cases import assert_matches, cases, load, recorded

import tailrace as tf

pytest.importorskip("jax")

SUITE = Path(__file__).parents[2] / "benchmarks" / "suite"
# The programs that may leave the device, and why.
LEAVING = {"beam_search": "shape varies", "box_suppression": "`nonzero`", "word2vec": "`nonzero`"}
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
    module = load.__wrapped__(path)
    with warnings.catch_warnings(record=True) as caught, tf.device("XLA_CPU:0"):
        warnings.simplefilter("always", tf.FallbackWarning)
        assert_matches(getattr(module, name)(), recorded(path)[name], getattr(module, "RTOL", 1e-4))
    for reason in {str(w.message) for w in caught if w.category is tf.FallbackWarning}:
        record_property("fallback", reason)
        assert LEAVING[path.stem] in reason


@pytest.mark.parametrize("name", workloads() if FULL else ["collatz", "lstm_train", "cnn_train"])
def test_workload_stays_on_the_device(name):
    native, on_device = workloads()[name](), workloads()[name]()
    for _ in range(3):
        with tf.device("XLA_CPU:0"):
            actual = on_device()
        expected = native().numpy()
        assert actual.device.endswith("XLA_CPU:0")
        np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=1e-4 * np.abs(expected).max())
