"""Keras on tailrace against Keras on TensorFlow. A process holds one backend, so each gets its own."""

import os
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("tensorflow")
HERE = Path(__file__).parent
CASES = runpy.run_path(str(HERE / "keras_cases.py"))["CASES"]
BACKENDS = ("tensorflow", "tailrace")


def start(backend, *arguments, folder=None):
    settings = {"KERAS_BACKEND": backend, "KERAS_ALLOW_UNOFFICIAL_BACKEND": "1"}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([sys.executable, *arguments], env=os.environ | settings, cwd=folder, **output)


def finish(process):
    output = process.communicate(timeout=600)[0]
    assert process.returncode == 0, output[-5000:]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keras")
    running = [start(name, "-W", "ignore", HERE / "keras_cases.py", name, folder / name) for name in BACKENDS]
    for process in running:
        finish(process)
    return [pickle.loads((folder / name).read_bytes()) for name in BACKENDS]


@pytest.mark.parametrize("name", CASES)
def test_results_are_tensorflows(results, name):
    expected = results[0][name, "eager"]
    assert not isinstance(expected, str), expected
    for mode in ("eager", "compiled"):
        found = results[1][name, mode]
        assert not isinstance(found, str), found
        for i, (got, want) in enumerate(zip(found, expected, strict=True)):
            if want.dtype.kind in "fc":
                np.testing.assert_allclose(got, want, 1e-3, 1e-4, err_msg=f"{mode}, result {i}", strict=True)
            else:
                np.testing.assert_array_equal(got, want, err_msg=f"{mode}, result {i}", strict=True)


def test_whole_programs():
    finish(start("tailrace", "-m", "pytest", "-q", "--tb=short", HERE / "keras_programs.py"))


EXCHANGE = """
import importlib, os, sys, numpy as np
own, other, tests = sys.argv[1:]
sys.path.append(tests)
tf = importlib.import_module(own)
keras, layers = tf.keras, tf.keras.layers
x = np.random.default_rng(0).standard_normal((8, 4, 3)).astype("float32")

def make():
    stack = layers.Conv1D(3, 2), layers.BatchNormalization(), layers.GRU(3), layers.Dense(3)
    model = keras.Sequential([keras.Input([4, 3]), *stack])
    model.compile("adam", "mse", metrics=["mae"])
    return model

def train(model):
    model.fit(x, x[:, 0], batch_size=4, shuffle=False, verbose=0)
    return model.predict(x, verbose=0)

model = make()
before = train(model)
model.save(f"{own}.keras")
model.export(f"{own}_export")
tf.train.Checkpoint(model=model, optimizer=model.optimizer).write(f"{own}_checkpoint")
np.save(own, [before, train(model)])
if os.path.exists(f"{other}.keras"):
    before, after = np.load(f"{other}.npy")
    np.testing.assert_allclose(train(keras.models.load_model(f"{other}.keras")), after, atol=1e-4)
    exported = tf.saved_model.load(f"{other}_export")
    np.testing.assert_allclose(exported.serve(x), before, atol=1e-4)
    served = exported.signatures["serving_default"](tf.constant(x))
    np.testing.assert_allclose(served["output_0"], before, atol=1e-4)
    model = make()
    model.optimizer.build(model.trainable_weights)
    tf.train.Checkpoint(model=model, optimizer=model.optimizer).read(f"{other}_checkpoint").expect_partial()
    np.testing.assert_allclose(train(model), after, atol=1e-4)

from support import preprocessing_models
words, rows = preprocessing_models.make(tf, keras, "."), preprocessing_models.inputs(tf)
words.export(f"{own}_words")
os.remove("fruit.txt")
if os.path.exists(f"{other}_words"):
    exported = tf.saved_model.load(f"{other}_words")
    for found, expected in zip(exported.serve(rows), words(rows), strict=True):
        np.testing.assert_allclose(found, expected, 1e-6, strict=True)
"""


def test_models_exports_and_checkpoints_pass_both_ways(tmp_path):
    for own, other in (BACKENDS[::-1], BACKENDS, BACKENDS[::-1]):
        finish(start(own, "-c", EXCHANGE, own, other, HERE.parent, folder=tmp_path))
