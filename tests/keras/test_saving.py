"""Keras's own files are replaced in one step."""

import os

import numpy as np
import pytest

import tailrace as tf

keras = tf.keras


@pytest.mark.parametrize("name", ["m.keras", "m.h5", "m.weights.h5"])
def test_the_old_file_is_whole_until_the_new_one_is(name, tmp_path, monkeypatch):
    import h5py

    model, path = keras.Sequential([keras.Input([2]), keras.layers.Dense(1)]), tmp_path / name
    save = model.save_weights if "weights" in name else model.save
    save(path)
    path.chmod(0o640)
    old, seen = path.read_bytes(), []
    model.set_weights([np.ones([2, 1]), np.ones([1])])

    def interrupted(*args, **kwargs):
        seen.append(path.read_bytes())
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(h5py.Group, "create_dataset", interrupted)
        with pytest.raises(KeyboardInterrupt):
            save(path)
    assert set(seen) == {old} and path.read_bytes() == old
    save(path)
    model.set_weights([np.zeros([2, 1]), np.zeros([1])])
    model.load_weights(path)
    assert model.get_weights()[1] == 1
    assert os.listdir(tmp_path) == [name] and path.stat().st_mode & 0o777 == 0o640


def test_shards_keep_their_names(tmp_path):
    model = keras.Sequential([keras.Input([64]), keras.layers.Dense(64), keras.layers.Dense(64)])
    model.save_weights(tmp_path / "m.weights.json", max_shard_size=2e-5)
    other = keras.models.clone_model(model)
    other.load_weights(tmp_path / "m.weights.json")
    np.testing.assert_array_equal(other.get_weights()[2], model.get_weights()[2])
