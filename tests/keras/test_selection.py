"""How a program comes to have Keras on tailrace. Each of these needs a new process."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "keras_digits.py"


def run(*arguments, **settings):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("KERAS_")}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=clean | settings, capture_output=True, text=True, timeout=240)


def test_the_example_trains_with_a_progress_bar():
    pytest.importorskip("sklearn")
    done = run("-m", "tailrace", "run", EXAMPLE, "--epochs", "3")
    assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
    assert "38/38" in done.stdout and "━━━" in done.stdout
    assert float(re.search(r"test accuracy (\S+)", done.stdout)[1]) > 0.9


def test_every_way_to_import_keras_under_the_command(tmp_path):
    program = """
import keras
import tensorflow as tf
import tensorflow.keras.backend as K
from tensorflow import keras as same
from tensorflow.keras import callbacks, layers
from tensorflow.keras.layers import Dense
from tensorflow.keras.models import *
from tensorflow.keras.preprocessing.sequence import pad_sequences
assert keras.layers.Dense is Dense is layers.Dense is same.layers.Dense and Sequential is keras.Sequential
assert tf.optimizers.Adam is keras.optimizers.Adam and callbacks.History is keras.callbacks.History
# With the stand-in active, Keras would send this layer to its TensorFlow backend.
print(keras.config.backend(), tf.function(layers.Rescaling(2.0))(K.ones(1)).numpy(), same.__version__[:4])
"""
    (tmp_path / "program.py").write_text(program)
    done = run("-m", "tailrace", "run", tmp_path / "program.py", KERAS_BACKEND="tensorflow")
    assert done.stdout == "tailrace [2.] 3.16\n", done.stderr


def test_without_keras_the_error_says_what_to_install():
    program = """
import importlib.metadata as metadata
from tailrace import *
def absent(name):
    raise metadata.PackageNotFoundError(name)
metadata.version = absent
keras.layers
"""
    assert 'pip install "tailrace[keras]"' in run("-c", program).stderr.splitlines()[-1]


def test_keras_on_another_backend_is_refused():
    program = """
import sys, types, tailrace
sys.modules["keras"] = keras = types.ModuleType("keras")
keras.config = types.SimpleNamespace(backend=lambda: "jax")
tailrace.keras.layers
"""
    assert "already imported with its jax backend" in run("-c", program).stderr
