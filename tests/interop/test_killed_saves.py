"""A save is killed before each of its file operations in turn."""

import os
import subprocess
import sys

import pytest

import tailrace as tf
from tailrace._src.formats.saved_model.folders import MODEL

KILLER = """
import itertools, os, signal, sys
import tailrace as tf

def model(number):
    root = tf.Module()
    root.v = tf.Variable(number)
    setattr(root, f"version_{number}", tf.Module())
    return root

for step in itertools.count():
    folder = f"{sys.argv[1]}/{step}/model"
    tf.saved_model.save(model(1), folder)
    if sys.argv[2] == "shared":
        open(folder + "/notes.txt", "w").close()
    if not (child := os.fork()):
        events = itertools.count()
        def kill(event, arguments):
            if event in ("open", "os.rename", "os.remove", "os.link", "os.rmdir") and next(events) == step:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(kill)
        tf.saved_model.save(model(2), folder)
        os._exit(0)
    if (status := os.waitpid(child, 0)[1]) != signal.SIGKILL:
        sys.exit(bool(status))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("kind", ["alone", "shared"])
def test_a_killed_save_leaves_one_whole_model(kind, tmp_path):
    subprocess.run([sys.executable, "-c", KILLER, tmp_path, kind], check=True)
    versions = []
    for step in range(len(os.listdir(tmp_path))):
        folder = tmp_path / str(step) / "model"
        loaded = tf.saved_model.load(folder)
        versions.append(int(loaded.v))
        assert hasattr(loaded, f"version_{versions[-1]}")
        # The next save clears away what the killed one left.
        tf.saved_model.save(loaded, folder)
        assert os.listdir(folder.parent) == ["model"]
        assert set(os.listdir(folder)) == {
            MODEL,
            "variables",
            "assets.extra",
            *["notes.txt"] * (kind == "shared"),
        }
    assert versions == sorted(versions) and versions.count(1) > 5 and versions.count(2) > 2
