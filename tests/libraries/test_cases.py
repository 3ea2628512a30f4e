"""Runs a program on each library, and compares its results with what TensorFlow 2.22 gave.

Each has a process of its own, because the libraries change settings such as NumPy's behaviour.
"""

import os
import random
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.parametrize("path", sorted(HERE.glob("cases/*.py")), ids=lambda path: path.stem)
def test_program(path, tmp_path):
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(HERE.parent), *sys.path])}
    if "tf_quant_finance" in path.read_text():
        env["PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"] = "python"
    command = [sys.executable, __file__, str(path)]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]


def check(path):
    from support.cases import assert_matches, recorded

    import tailrace as tf

    tf.stand_in_for_tensorflow()
    warnings.simplefilter("error", tf.FallbackWarning)
    # DeepXDE's initializers take their seeds when it is imported, and from some starts L-BFGS fails.
    random.seed(0)
    sys.path.insert(0, str(path.parent))
    program = vars(__import__(path.stem))
    assert {name for name in program if name.startswith("case_")} == set(recorded(path))
    for name, want in recorded(path).items():
        assert_matches(program[name](), want, program.get("RTOL", 1e-4), name)


if __name__ == "__main__":
    check(Path(sys.argv[1]))
