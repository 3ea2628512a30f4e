"""Files that earlier releases wrote must open for ever, so never write those in `released/` again.

To add a release's, run this file with the folder to write: `python test_released_files.py released/VERSION`.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import tailrace as tf

RELEASES = sorted((Path(__file__).parent / "released").glob("[0-9]*"))
KERNEL = np.array([[0.5, -1.0], [0.25, 2.0]], np.float32)
STEPS = np.linspace(-1, 1, 8, dtype=np.float32).reshape(4, 2)


class Recurrence(tf.Module):
    def __init__(self, kernel, words):
        self.kernel = tf.Variable(kernel, name="kernel")
        self.notes = {"calls": tf.Variable(0, dtype=tf.int64, trainable=False), "words": [tf.Variable(words)]}

    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def __call__(self, steps):
        self.notes["calls"].assign_add(1)
        states, h = tf.TensorArray(tf.float32, tf.shape(steps)[0]), tf.zeros([2])
        for t in tf.range(tf.shape(steps)[0]):
            h = tf.tanh(tf.linalg.matvec(self.kernel, h) + steps[t]) if steps[t, 0] < 0.5 else -h
            states = states.write(t, h)
        return {"states": states.stack(), "chances": tf.nn.softmax(h)}


def expected_states():
    states = [np.zeros(2)]
    for step in STEPS:
        states.append(np.tanh(KERNEL @ states[-1] + step) if step[0] < 0.5 else -states[-1])
    return np.array(states[1:])


def test_there_are_released_files():
    assert RELEASES


@pytest.mark.parametrize("from_operations", [False, True])
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_model(release, from_operations, tmp_path):
    left_out = shutil.ignore_patterns("assets.extra") if from_operations else None
    model = tf.saved_model.load(shutil.copytree(release / "model", tmp_path / "model", ignore=left_out))
    states = expected_states()
    np.testing.assert_allclose(model(STEPS)["states"], states, rtol=1e-5)
    chances = model.signatures["serving_default"](steps=STEPS)["chances"]
    np.testing.assert_allclose(chances, np.exp(states[-1]) / np.exp(states[-1]).sum(), rtol=1e-5)
    assert model.notes["calls"].numpy() == 2 and list(model.notes["words"][0].numpy()) == [b"tail", b"race"]


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_checkpoint(release):
    model = Recurrence(0 * KERNEL, ["", ""])
    checkpoint = tf.train.Checkpoint(model=model)
    checkpoint.restore(tf.train.latest_checkpoint(release / "checkpoint")).assert_consumed()
    assert (model.kernel.numpy() == KERNEL).all() and checkpoint.save_counter.numpy() == 1
    assert list(model.notes["words"][0].numpy()) == [b"tail", b"race"]


if __name__ == "__main__":
    saved, folder = Recurrence(KERNEL, ["tail", "race"]), Path(sys.argv[1])
    folder.mkdir(parents=True)
    tf.saved_model.save(saved, folder / "model")
    tf.train.CheckpointManager(tf.train.Checkpoint(model=saved), folder / "checkpoint", 1).save()
