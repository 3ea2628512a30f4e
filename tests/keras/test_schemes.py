"""Paths with a scheme in Keras's files."""

import os

import numpy as np
import pytest

import tailrace as tf

keras = tf.keras
X = np.ones([1, 2], np.float32)


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(1)])
    from keras.src.utils import file_utils

    # With either of these, Keras would handle remote paths itself.
    for module in (file_utils.gfile, file_utils.epath):
        monkeypatch.setattr(module, "_available", False)
    return model


def test_a_scheme_that_cannot_be_reached_is_refused(model):
    for use, name in [
        (model.save, "m.keras"),
        (model.save, "m.h5"),
        (model.save_weights, "m.weights.h5"),
        (model.load_weights, "m.weights.h5"),
        (model.export, "m"),
        (keras.models.load_model, "m.keras"),
        (lambda path: keras.layers.StringLookup(vocabulary=path), "words.txt"),
        (keras.callbacks.BackupAndRestore, "backup"),
    ]:
        with pytest.raises(tf.errors.UnimplementedError, match="scheme 'nosuch'"):
            use(f"nosuch://bucket/{name}")
    assert not os.listdir()


def test_file_urls(model, tmp_path):
    model.save(f"file://{tmp_path}/m.keras")
    model.save_weights(f"file://{tmp_path}/m.weights.h5")
    loaded = keras.models.load_model(f"file://{tmp_path}/m.keras")
    loaded.set_weights([0 * w for w in loaded.get_weights()])
    loaded.load_weights(f"file://{tmp_path}/m.weights.h5")
    assert loaded(X) == model(X) and sorted(os.listdir()) == ["m.keras", "m.weights.h5"]


def test_remote_storage(model):
    for name in ("m.keras", "m.h5", "m.weights.h5"):
        (model.save_weights if "weights" in name else model.save)(f"memory://keras/{name}")
    assert keras.models.load_model("memory://keras/m.h5")(X) == model(X)
    loaded = keras.models.load_model("memory://keras/m.keras")
    loaded.set_weights([0 * w for w in loaded.get_weights()])
    loaded.load_weights("memory://keras/m.weights.h5")
    tf.io.gfile.rmtree("memory://keras")
    assert loaded(X) == model(X) and not os.listdir()
