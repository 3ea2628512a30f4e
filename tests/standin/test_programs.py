"""What a whole program sees of the stand-in, each in a process of its own."""

import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def python(tmp_path):
    def run(*options, **files):
        for name, text in files.items():
            (tmp_path / f"{name}.py").write_text(textwrap.dedent(text))
        environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
        command = [sys.executable, *options, "main.py"]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


def test_what_a_library_checks_and_what_it_hides(python):
    library = """
        import importlib.metadata, importlib.util, sys
        print(importlib.metadata.version("tensorflow"), importlib.util.find_spec("tensorflow") is not None)
        import tf_keras
        from tf_keras import *
        import tensorflow as tf
        print(tf.keras.version()[0], issubclass(optimizers.legacy.Optimizer, optimizers.Optimizer))
        print("keras" in sys.modules)
        try:
            from tensorflow.python.ops import gen_nothing_ops
        except ImportError:
            raise ImportError("install tf-keras") from None
    """
    done = python("-m", "tailrace", "run", main="import library", library=library)
    assert done.stdout.split() == ["2.22.0", "True", "3", "True", "False"]
    *_, error, note = done.stderr.splitlines()
    assert error == "ImportError: install tf-keras"
    assert "tf.python.ops.gen_nothing_ops" in note


def test_a_notebook(python):
    main = r"""
        import sys, types
        from IPython.core.interactiveshell import InteractiveShell
        import tailrace

        run = InteractiveShell.instance().run_cell
        assert not hasattr(tailrace, "raw_ops")
        sys.modules["tensorflow"] = types.ModuleType("tensorflow")
        assert not run("%load_ext tailrace").success
        del sys.modules["tensorflow"]
        run("%load_ext tailrace\nimport tensorflow as tf").raise_error()
        cell = "%%time\n\n%pwd\n@tf.function\ndef odd(n):\n  while n % {0} == 0:\n    n //= {0}\n  return n"
        run(cell.format(2)).raise_error()
        run(cell.format(3) + "\nthirds = odd").raise_error()
        run(cell.format(2)).raise_error()
        run("%time sign = tf.function(lambda x: 1 if x > 0 else -1)").raise_error()
        run("print('got', *(int(f(tf.constant(24))) for f in (odd, thirds, sign)))").raise_error()
        run("import importlib.metadata; print('version', importlib.metadata.version('tensorflow'))")
        run("if not hasattr(tf, 'contrib'): raise ValueError('too old')")
    """
    done = python(main=main)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "got 3 8 1\nversion 2.22.0" in done.stdout
    assert "TensorFlow is already imported" in done.stderr
    assert "asked for tf.contrib" in done.stderr
