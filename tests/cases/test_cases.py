"""Runs programs written for TensorFlow, and compares their results with what TensorFlow 2.22 gave.

Each `case_*` function of a program is one test, and the JSON file beside it holds the results. Those of
`parity/` were recorded with functions run eagerly: they are what the Python means.
"""

import functools
import importlib.util
import sys
from pathlib import Path
from unittest import mock

import pytest
from support.cases import assert_matches, recorded

import tailrace as tf
from tailrace._src.api import config

HERE = Path(__file__).parent


def cases(pattern):
    return [
        pytest.param(path, name, id=f"{path.parent.name}/{path.stem}:{name.removeprefix('case_')}")
        for path in sorted(HERE.glob(pattern))
        for name in recorded(path)
    ]


@functools.cache
def load(path):
    """Import a program, for which alone `import tensorflow` gives tailrace."""
    spec = importlib.util.spec_from_file_location(f"cases_{path.parent.name}_{path.stem}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "tensorflow", tf)
        # The logical devices that a program sets up are for its own cases alone.
        patch.setattr(config._settings, "split", None)
        spec.loader.exec_module(module)
        module._split = config._settings.split
    return module


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    tf.config.run_functions_eagerly(False)


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("*/*.py")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_every_case_is_recorded(path):
    assert {name for name in vars(load(path)) if name.startswith("case_")} == set(recorded(path))


@pytest.mark.parametrize(("path", "name"), cases("*/*.py"))
def test_result(path, name, monkeypatch):
    module = load(path)
    monkeypatch.setattr(config._settings, "split", module._split)
    try:
        got = getattr(module, name)()
    except tf.errors.OperatorNotAllowedInGraphError as error:
        if name not in getattr(module, "MAY_REFUSE", ()):
            raise
        assert str(path) in str(error)
    else:
        assert_matches(got, recorded(path)[name], getattr(module, "RTOL", 1e-4))


def functions_entered(path, action):
    """Return the names of the functions in a file that run during `action()`."""
    entered, outer = [], sys.getprofile()

    def note(frame, event, _):
        if event == "call" and frame.f_code.co_filename == str(path):
            entered.append(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        action()
    finally:
        sys.setprofile(outer)
    return entered


class Repeating:
    """Stands for a `tf.function`. It repeats each outermost call, and notes what Python that runs."""

    def __init__(self, function, path, log):
        self.function, self.path, self.log = function, path, log

    def __get__(self, instance, owner=None):
        return Repeating(self.function.__get__(instance, owner), self.path, self.log)

    def __getattr__(self, name):
        return getattr(self.function, name)

    def __call__(self, *args, **kwargs):
        if not tf.executing_eagerly():
            return self.function(*args, **kwargs)
        result = self.function(*args, **kwargs)
        self.log.append(functions_entered(self.path, lambda: self.function(*args, **kwargs)))
        return result


@pytest.mark.parametrize(("path", "name"), cases("parity/*.py"))
def test_a_repeated_call_runs_none_of_the_python(path, name):
    log, function = [], tf.function

    def repeating(func=None, **options):
        if func is None:
            return functools.partial(repeating, **options)
        return Repeating(function(func, **options), path, log)

    with mock.patch.object(tf, "function", repeating):
        getattr(load.__wrapped__(path), name)()
    assert log and not any(log)
