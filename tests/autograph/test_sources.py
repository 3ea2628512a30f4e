"""Source converts however it was saved, and only if it is the code that runs."""

import importlib.util
import linecache
import os

import pytest

import tailrace as tf

PLAIN = "def f(x):\n    if x > 0:\n        return x + 1\n    return -x\n"
METHOD = '''class A:
    def f(self, x):
# A comment at the margin.
        text = """
at the margin
"""
        if x > \\
0:
            return x + len(text) - 14
        return (
-x)
f = A().f
'''
SAVED = {
    "crlf": METHOD.replace("\n", "\r\n").encode(),
    "cr": PLAIN.replace("\n", "\r").encode(),
    "bom": PLAIN.encode("utf-8-sig"),
    "latin-1": ("# coding: latin-1\n" + PLAIN.replace("x + 1", "x + len('é')")).encode("latin-1"),
    "tabs": PLAIN.replace("    ", "\t").encode(),
    "names": PLAIN.replace("x", "größe_ﬁ").encode(),
    "margin": METHOD.encode(),
    "form feed": ("'a\x0cb\u2028c'\n\x0c\n" + PLAIN).encode(),
    "no last newline": PLAIN.rstrip().encode(),
    "semicolons": b"a = 1; f = lambda x: (x + a\n  if x > 0 else -x); b = lambda x: x\n",
    "nested lambdas": "é = 1; f = (lambda k: lambda x: x + k if x > 0 else -x)(é)\n".encode(),
    "future": ("from __future__ import annotations\n" + PLAIN.replace("(x)", "(x: Unknown)")).encode(),
    "indented": (
        "if True:\n  try:\n" + "".join("    " + x for x in PLAIN.splitlines(True)) + "  finally: pass\n"
    ).encode(),
}


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.f


def results(function):
    return [int(tf.function(function)(tf.constant(x))) for x in (2, -5)]


@pytest.mark.parametrize("name", SAVED)
def test_as_saved(tmp_path, name):
    (path := tmp_path / "saved.py").write_bytes(SAVED[name])
    assert results(load(path)) == [3, 5]


@pytest.mark.parametrize(
    "edited",
    [PLAIN.replace("+ 1", "+ 2"), PLAIN.replace(">", "<"), "\n" + PLAIN, "def f(:", ""],
    ids=range(5),
)
def test_an_edited_file_is_no_source(tmp_path, edited):
    (path := tmp_path / "edited.py").write_text(PLAIN)
    function = load(path)
    path.write_text(edited)
    with pytest.raises(TypeError, match="could not convert `f`: its source code"):
        results(function)


def test_a_reloaded_file_converts(tmp_path):
    (path := tmp_path / "reloaded.py").write_text(PLAIN.replace("+ 1", "+ 70"))
    assert results(load(path)) == [72, 5]
    path.write_text(PLAIN)
    os.utime(path, (1, 1))
    assert results(load(path)) == [3, 5]


def test_without_source_only_tensor_conditions_fail():
    names = {}
    exec(PLAIN + "def g(x):\n    return x + 1 if x.shape == () else x", names)
    assert results(names["g"]) == [3, -4]
    with pytest.raises(TypeError, match=r"source code is not available.*in a file or a notebook"):
        results(names["f"])


def test_a_notebook_cell(monkeypatch):
    # IPython keeps a cell's text in `linecache`, and compiles one statement at a time.
    import ast

    name, names = "<ipython-input-3-0a1b2c>", {}
    text = "import math\n" + PLAIN.replace("+ 1", "+ math.floor(1.5)") + "f\n"
    monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
    for statement in ast.parse(text).body:
        exec(compile(ast.Module([statement], []), name, "exec"), names)
    assert results(names["f"]) == [3, 5]


def test_a_long_run_of_early_returns(tmp_path):
    tests = "".join(f"    if x == {i}:\n        return {i + 1}\n    y = x\n" for i in range(40, 0, -1))
    (path := tmp_path / "long.py").write_text(f"def f(x):\n{tests}    return -y\n")
    assert results(load(path)) == [3, 5]
