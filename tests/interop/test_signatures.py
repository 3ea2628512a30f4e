"""Every public name's arguments, defaults and aliases against TensorFlow's. Run by `make interop`."""

import collections
import enum
import inspect

import pytest
from ops.names import exported
from ops.rows import resolve

import tailrace

tensorflow = pytest.importorskip("tensorflow")

# Names that TensorFlow does not have.
OUR_OWN = {"FallbackWarning"}
SHARED = sorted(set(exported()) - OUR_OWN)


def comparable(default):
    if isinstance(default, enum.Enum):
        return default.name
    if type(default).__name__ == "DType":
        return f"tf.{default.name}"
    if default is None or isinstance(default, (bool, int, float, str, tuple, list)):
        return default
    return "required" if default is inspect.Parameter.empty else "some object"


def arguments(function):
    """Return the names and defaults. What `name` defaults to changes no result."""
    parameters = inspect.signature(function).parameters.values()
    return [
        (p.name, None if p.name == "name" else comparable(p.default))
        for p in parameters
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]


@pytest.mark.parametrize("name", SHARED)
def test_arguments_match(name):
    ours, theirs = resolve(tailrace, name), resolve(tensorflow, name)
    if inspect.isfunction(ours) and inspect.isfunction(theirs):
        assert arguments(ours) == arguments(theirs)


def test_every_alias_is_exported():
    """Only modules that we have are searched, which leaves out `compat` and `raw_ops`."""
    aliases = collections.defaultdict(set)
    for module in {name.rpartition(".")[0] for name in SHARED}:
        holder = resolve(tensorflow, module) if module else tensorflow
        for member, value in inspect.getmembers(holder, callable):
            if not member.startswith("_"):
                aliases[id(value)].add(f"{module}.{member}".lstrip("."))
    wanted = set().union(*(aliases[id(resolve(tensorflow, name))] for name in SHARED))
    assert sorted(wanted - set(SHARED)) == []
