"""The `tailrace` command and `stand_in_for_tensorflow`, each in a process of its own."""

import importlib.metadata
import os
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest

COMMAND = [str(Path(sysconfig.get_path("scripts"), "tailrace"))]
MODULE = [sys.executable, "-m", "tailrace"]


@pytest.fixture
def launch(tmp_path):
    """Run a command in a folder with these files, and with another `tensorflow` installed."""

    def run(*command, **files):
        (site := tmp_path / "site").mkdir(exist_ok=True)
        (site / "tensorflow.py").write_text("raise SystemExit('the other TensorFlow')")
        for name, text in files.items():
            (tmp_path / f"{name}.py").write_text(textwrap.dedent(text))
        path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
        environment = os.environ | {"PYTHONPATH": path}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
        )

    return run


@pytest.mark.parametrize(
    "command", [[*COMMAND, "run", "main.py"], [*MODULE, "run", "main.py"], [*COMMAND, "run", "-m", "main"]]
)
def test_run(launch, command):
    main = """
        import os, sys
        import neighbour
        import tensorflow as tf

        @tf.function
        def halve(n):
            while n % 2 == 0:
                n //= 2
            return n

        print(__name__, os.path.basename(sys.argv[0]), sys.argv[1:], tf.__name__, neighbour.tf is tf)
        sys.exit(int(halve(tf.constant(24))))
    """
    done = launch(*command, "-h", "--", "a b", main=main, neighbour="import tensorflow.compat.v2 as tf")
    assert (done.returncode, done.stdout) == (3, "__main__ main.py ['-h', '--', 'a b'] tailrace True\n")


@pytest.mark.parametrize("program", [["main.py"], ["absent.py"], ["-m", "absent"]])
def test_failures_look_as_under_python(launch, program):
    ours = launch(*MODULE, "run", *program, main="def f():\n    return 1 / 0\nf()")
    pythons = launch(sys.executable, *program)
    assert ours.returncode != 0
    assert (ours.returncode, ours.stderr) == (pythons.returncode, pythons.stderr)


@pytest.mark.parametrize("options", [["-O", "-W", "error", "-m"], ["-W", "error", "-Om"]])
def test_pythons_options_are_kept(launch, options):
    main = "import sys; print(sys.flags.optimize, sys.warnoptions)"
    assert launch(sys.executable, *options, "tailrace", "run", "main.py", main=main).stdout == "1 ['error']\n"


def test_child_processes_get_tailrace(launch):
    main = """
        import multiprocessing
        import tensorflow as tf

        def name():
            return tf.__name__

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(name))
    """
    assert launch(*COMMAND, "run", "main.py", main=main).stdout == "tailrace\n"


@pytest.mark.parametrize("arguments", [[], ["run"], ["run", "-m"], ["run", "-I", "main.py"], ["walk"]])
def test_usage_errors(launch, arguments):
    done = launch(*COMMAND, *arguments)
    assert done.returncode == 2 and done.stderr.startswith("usage: tailrace")


def test_version(launch):
    assert launch(*COMMAND, "--version").stdout == f"tailrace {importlib.metadata.version('tailrace')}\n"


def test_demo(launch):
    done = launch(*COMMAND, "demo")
    assert (done.returncode, done.stderr, done.stdout.count(" agree\n")) == (0, "", 3)


def test_stand_in_for_tensorflow(launch):
    main = """
        import tailrace
        tailrace.stand_in_for_tensorflow()
        tailrace.stand_in_for_tensorflow()

        import tensorflow.math
        import tensorflow.compat.v2.data.experimental as experimental
        from tensorflow.nn import relu

        assert tensorflow is tailrace and relu is tailrace.nn.relu
        assert tensorflow.__version__.startswith("2.22.0+tailrace.")
        assert experimental is tailrace.data.experimental
        assert tensorflow.math.__spec__.name == "tailrace.math"
        for statement in ("import tensorflow.lite", "from tensorflow import lite", "tensorflow.lite"):
            try:
                exec(statement)
            except (ImportError, AttributeError) as error:
                print(error)
    """
    done = launch(sys.executable, "main.py", main=main)
    assert (done.stderr, done.stdout.count("does not have tf.lite")) == ("", 3)


def test_info(launch, monkeypatch):
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", "3")
    done = launch(*COMMAND, "info")
    assert done.returncode == 0 and done.stdout.endswith("Native code: works\n")
    assert "3 intra-op" in done.stdout and "llvmlite" in done.stdout
    monkeypatch.setenv("TAILRACE_CPU", "pentium9")
    done = launch(*COMMAND, "info")
    assert done.returncode == 1 and "Native code: fails with ValueError: TAILRACE_CPU" in done.stdout


def test_taking_our_keras_chooses_the_backend_for_a_plain_import(launch, monkeypatch):
    monkeypatch.delenv("KERAS_BACKEND", raising=False)
    main = "from tailrace import keras\nfrom keras import backend\nprint(backend.backend())"
    assert launch(sys.executable, "main.py", main=main).stdout == "tailrace\n"
