"""Runs the example that needs TensorFlow Probability, as a user would."""

import re
import subprocess
import sys
from pathlib import Path

from matplotlib import image

EXAMPLE = Path(__file__).parents[2] / "examples" / "bayesian_growth.py"


def test_the_posterior_covers_the_truth(tmp_path):
    command = [sys.executable, "-m", "tailrace", "run", EXAMPLE, "--output", tmp_path / "posterior.png"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert done.returncode == 0 and "FallbackWarning" not in done.stderr, done.stderr
    found = re.findall(r"(\S+) ± (\S+) \(true (\S+), R-hat (\S+)\)", done.stdout)
    assert len(found) == 4
    for mean, deviation, truth, r_hat in (map(float, row) for row in found):
        assert abs(mean - truth) < 3 * deviation and r_hat < 1.05
    assert image.imread(tmp_path / "posterior.png").std() > 0
