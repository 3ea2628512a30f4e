"""Runs each example briefly, as a user would, and checks what it finds."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def output_of(name, *arguments):
    command = [sys.executable, "-m", "tailrace", "run", EXAMPLES / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0 and "FallbackWarning" not in done.stderr, done.stderr
    return done.stdout


def test_digits_classifier(tmp_path):
    pytest.importorskip("sklearn")
    image = pytest.importorskip("matplotlib.image")
    text = output_of("digits_classifier.py", "--epochs", "5", "--output", tmp_path / "curve.png")
    accuracies = [float(x) for x in re.findall(r"accuracy (\S+)", text)]
    assert len(accuracies) == 5 and accuracies[-1] > max(0.9, accuracies[0])
    assert image.imread(tmp_path / "curve.png").std() > 0


def test_fit_pendulum():
    found = dict(re.findall(r"(length|friction) (\S+)", output_of("fit_pendulum.py")))
    assert [float(found["length"]), float(found["friction"])] == pytest.approx([1.3, 0.25], abs=0.02)


def test_q_learning():
    assert "reached the goal in 20 steps" in output_of("q_learning.py")
