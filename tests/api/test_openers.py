"""The lines that scripts open with: logging, questions about the build, and switches for debugging."""

import logging
import pathlib
import traceback
import types

import numpy as np
import pytest

import tailrace as tf
from tailrace._src.api import memory
from tailrace._src.core import tracebacks
from tailrace._src.core.source import LIBRARY


def test_conversions_of_text():
    assert tf.compat.as_bytes("né") == tf.compat.as_bytes(bytearray(b"n\xc3\xa9")) == b"n\xc3\xa9"
    assert tf.compat.as_str(b"n\xe9", "latin-1") == tf.compat.as_text("né") == "né"
    assert [tf.compat.as_str_any(x) for x in (b"a", 1)] == ["a", "1"]
    assert [tf.compat.path_to_str(x) for x in (pathlib.Path("a"), b"a")] == ["a", b"a"]
    with pytest.raises(TypeError, match="binary or unicode"):
        tf.compat.as_bytes(1)


def test_verbosity_chooses_what_is_logged(caplog):
    caplog.set_level(tf.compat.v1.logging.DEBUG, "tensorflow")
    tf.compat.v1.logging.set_verbosity(tf.compat.v1.logging.WARN)
    tf.compat.v1.logging.info("hidden")
    tf.compat.v1.logging.warning("step %d", 1)
    tf.compat.v1.logging.error("step %d", 2)
    assert caplog.messages == ["step 1", "step 2"]
    assert tf.compat.v1.logging.get_verbosity() == logging.WARNING
    assert tf.compat.v1.logging.INFO < tf.compat.v1.logging.ERROR < tf.compat.v1.logging.FATAL


def test_the_build():
    assert not tf.test.is_built_with_gpu_support() and not tf.test.is_built_with_rocm()
    assert not tf.sysconfig.get_build_info()["is_cuda_build"]
    assert tf.test.is_built_with_xla() == bool(tf.config.list_physical_devices("XLA_CPU"))
    assert tf.version.GIT_VERSION.startswith("tailrace-")
    assert tf.compat.v2.enable_v2_behavior is tf.enable_v2_behavior
    tf.enable_v2_behavior()
    assert tf.executing_eagerly()


def test_there_is_no_tpu():
    resolver = tf.distribute.cluster_resolver.TPUClusterResolver
    for resolve in (resolver, resolver.connect):
        with pytest.raises(ValueError, match="does not run on TPUs"):
            resolve()


def test_memory_of_the_cpu_and_of_missing_devices():
    tf.config.experimental.reset_memory_stats("/device:CPU:0")
    assert tf.config.experimental.get_memory_info("CPU:0") == {"current": 0, "peak": 0}
    for name in ("CPU", "GPU:99"):
        with pytest.raises(ValueError, match=name):
            tf.config.experimental.get_memory_info(name)


def test_a_gpus_peak_starts_again(monkeypatch):
    stats = {"bytes_in_use": 10, "peak_bytes_in_use": 50}
    monkeypatch.setattr(memory, "_gpu", lambda _: types.SimpleNamespace(id=0, memory_stats=lambda: stats))
    monkeypatch.setattr(memory, "_RESETS", {})
    assert tf.config.experimental.get_memory_info("GPU:0") == {"current": 10, "peak": 50}
    tf.config.experimental.reset_memory_stats("GPU:0")
    assert tf.config.experimental.get_memory_info("GPU:0") == {"current": 10, "peak": 10}
    stats["peak_bytes_in_use"] = 70
    assert tf.config.experimental.get_memory_info("GPU:0") == {"current": 10, "peak": 70}


def test_traceback_filtering(monkeypatch):
    monkeypatch.setattr(tracebacks._settings, "is_filtering", None)

    def shows_library():
        with pytest.raises(ValueError, match="matmul") as caught:
            tf.function(lambda x: x @ x)(tf.ones([2, 3]))
        return sum(frame.filename.startswith(LIBRARY) for frame in traceback.extract_tb(caught.tb)) > 2

    tf.debugging.disable_traceback_filtering()
    assert shows_library() and not tf.debugging.is_traceback_filtering_enabled()
    tf.debugging.enable_traceback_filtering()
    assert not shows_library() and tf.debugging.is_traceback_filtering_enabled()


@pytest.fixture
def checked():
    tf.debugging.enable_check_numerics()
    yield
    tf.debugging.disable_check_numerics()


def hidden_pole(x):
    for _ in tf.range(3):
        x -= 1
        small = tf.minimum(1 / x, 1)
    return small


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "compiled"])
def test_checking_names_the_first_operation_and_its_line(checked, wrap):
    function = wrap(hidden_pole)
    assert function(tf.constant([5.0])) == 0.5
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)`divide`.* 1 \+Inf.*1 / x"):
        function(tf.constant([2.0]))


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "compiled"])
def test_gradients_are_checked(checked, wrap):
    x = tf.Variable(0.0)
    with tf.GradientTape() as tape:
        y = wrap(lambda: tf.sqrt(x))()
    with pytest.raises(tf.errors.InvalidArgumentError, match="Infinity or NaN"):
        tape.gradient(y, x)


def test_a_mask_of_infinities_passes(checked):
    assert tf.reduce_max(tf.where([True, False], [1.0, 2.0], -np.inf)) == 1


def test_functions_follow_the_switch():
    log, x = tf.function(tf.math.log), tf.constant(-1.0)
    assert all(np.isnan(log(x)) for _ in range(3))
    tf.debugging.enable_check_numerics()
    try:
        with pytest.raises(tf.errors.InvalidArgumentError, match="1 NaN"):
            log(x)
    finally:
        tf.debugging.disable_check_numerics()
    assert np.isnan(log(x))


def test_checked_numerics_report_nothing_that_only_a_composite_sees():
    x, boxes = tf.constant([0.0, -100.0, 100.0]), [[0.0, 0, 1, 1], [0, 0, 1, 0.9], [2, 2, 2, 2]]
    tf.debugging.enable_check_numerics()
    try:
        with tf.GradientTape() as tape:
            tape.watch(x)
            totals = tf.math.cumulative_logsumexp(x)
        slopes = tape.gradient(totals, x)
        kept, _ = tf.image.non_max_suppression_with_scores(boxes, [0.9, 0.8, 0.7], 3, soft_nms_sigma=0.5)
        (clipped,), _ = tf.clip_by_global_norm([x * 0], 1.0)
    finally:
        tf.debugging.disable_check_numerics()
    np.testing.assert_allclose([totals, slopes, clipped], [[0, 0, 100], [2, 0, 1], [0, 0, 0]], atol=1e-6)
    assert kept.numpy().tolist() == [0, 2, 1]
