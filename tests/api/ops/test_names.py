"""Every promised name exists, is documented and is tested."""

import inspect
import re

import pytest
from api.ops.names import GENERATOR, HERE, exported, promised
from api.ops.rows import all_rows, resolve

import tailrace as tf


def exists(name):
    try:
        resolve(tf, name)
    except AttributeError:
        return False
    return True


def test_promised_names_resolve():
    assert [name for name in promised() if not exists(name)] == []


def test_names_in_the_table_resolve():
    assert [name for row in all_rows() for name in row.names if not exists(name)] == []


def test_public_functions_and_classes_have_docstrings():
    found = {name: resolve(tf, name) for name in [*promised(), *exported()]}
    documentable = {name: x for name, x in found.items() if callable(x) or isinstance(x, property)}
    assert [name for name, x in documentable.items() if not inspect.getdoc(x)] == []


def test_promised_names_are_tested():
    sources = [path for path in HERE.parents[1].rglob("*.py") if path.parent.name != "interop"]
    text = "\n".join(path.read_text() for path in sources)
    mentioned = {name for row in all_rows() for name in row.names}
    for dotted in re.findall(r"\btf\.([\w.]+)", text):
        parts = dotted.split(".")
        mentioned.update(".".join(parts[: i + 1]) for i in range(len(parts)))
    origins, attributes = exported(), set(re.findall(r"\.(\w+)", text))
    # Testing one alias tests them all.
    tested = {origins[name] for name in mentioned if name in origins}

    def is_tested(name):
        owner, _, member = name.rpartition(".")
        if owner in origins:
            return origins[owner] in tested and member in attributes
        return origins.get(name) in tested

    assert [name for name in promised() if not is_tested(name)] == []


@pytest.mark.parametrize("generated", ["render", "render_page"])
def test_public_modules_and_the_compatibility_page_are_up_to_date(generated):
    files = GENERATOR[generated]()
    stale = [path for path, text in files.items() if not path.exists() or path.read_text() != text]
    assert stale == [], "run `make api`"
