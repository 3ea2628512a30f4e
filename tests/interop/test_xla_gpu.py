"""What can be known of the GPU path without one: its lowering for CUDA, and the command that checks it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.on_device import PROMISES

import tailrace as tf

jax = pytest.importorskip("jax")
CHECK = [sys.executable, str(Path(__file__).parents[2] / "tools" / "gpu_check.py")]


@pytest.mark.parametrize("promise", PROMISES, ids=lambda promise: promise.__name__)
def test_a_promise_holds_and_its_code_lowers_for_cuda_at_full_precision(promise, monkeypatch):
    lower, texts = jax.stages.Traced.lower, []

    def also_for_cuda(traced):
        texts.append(lower(traced, lowering_platforms=("cuda",)).as_text())
        return lower(traced)

    monkeypatch.setattr(jax.stages.Traced, "lower", also_for_cuda)
    promise("XLA_CPU:0")
    assert texts
    for line in re.findall(r"stablehlo\.(?:dot_general|convolution).*", "\n".join(texts)):
        assert "HIGHEST" in line


def test_real_transforms_keep_their_values():
    x = tf.constant(np.random.default_rng(0).normal(size=[4, 5]) * (1 + 2j))
    for size in 1, 2, 7, 8, 9, 12:
        with tf.device("XLA_CPU:0"):
            found = tf.function(tf.signal.irfft)(x, [size])
        np.testing.assert_allclose(found, np.fft.irfft(x, size), atol=1e-12)


def without_packages(folder, **sources):
    """Return an environment in which each of these modules is replaced, and there is no GPU."""
    for name, source in sources.items():
        (folder / f"{name}.py").write_text(source)
    path = os.pathsep.join([str(folder), *filter(None, [os.environ.get("PYTHONPATH")])])
    return os.environ | {"PYTHONPATH": path, "JAX_PLATFORMS": "cpu"}


def test_the_check_needs_only_jax_and_says_what_it_left_out(tmp_path):
    absent = "raise ModuleNotFoundError(name=__name__)"
    names = "llvmlite google google_crc32c re2 farmhash siphash24 pytest".split()
    environment = without_packages(tmp_path, **dict.fromkeys(names, absent))
    done = subprocess.run([*CHECK, "promises", "threads"], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    summary = done.stdout.partition("Summary")[2]
    assert "NO GPU" in summary and "LEFT OUT (llvmlite is not installed)" in summary
    assert f"promises: {len(PROMISES)} of {len(PROMISES)} passed" in summary


@pytest.mark.parametrize(
    ("source", "budget", "expected"),
    [("import threading; threading.Event().wait()", 2, "late"), ("import os; os._exit(7)", 60, "status 7")],
)
def test_the_check_outlives_a_hang_and_a_crash(source, budget, expected, tmp_path):
    command, environment = [*CHECK, f"--budget={budget}"], without_packages(tmp_path, jax=source)
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100)
    assert done.returncode == 1 and expected in done.stdout
