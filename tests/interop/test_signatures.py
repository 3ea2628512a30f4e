"""Every public name's arguments, defaults and aliases against TensorFlow's. Run by `make interop`."""

import collections
import enum
import inspect

import pytest
from api.ops.names import exported
from api.ops.rows import resolve

import tailrace

tensorflow = pytest.importorskip("tensorflow")

# Names that TensorFlow does not have.
OUR_OWN = {
    "enable_v2_behavior",
    "load_ipython_extension",
    "FallbackWarning",
    "RetracingWarning",
    "StaleCaptureWarning",
    "stand_in_for_tensorflow",
}
OUR_OWN |= {"debugging.compare_modes", "export.to_c", "export.to_onnx", "export.to_stablehlo"}
OUR_OWN_ARGUMENTS = {"function": {"on_stale"}}
NOT_CONSTRUCTED = {"Tensor", "DType", "dtypes.DType", "Operation", "data.Dataset", "data.Iterator"}
NOT_CONSTRUCTED |= {"distribute.Strategy", "distribute.ReplicaContext"}
NOT_CONSTRUCTED |= {"experimental.DynamicRaggedShape", "experimental.RowPartition"}
# Methods that only TensorFlow's own machinery calls with the arguments that differ.
INTERNAL = {"Graph.as_graph_def"}
INTERNAL |= {f"types.experimental.FunctionType.{member}" for member in ("__init__", "from_callable")}
# These come from unittest, and absl gives them other arguments.
INTERNAL |= {f"test.TestCase.{member}" for member in ("assertDictEqual", "assertRaisesRegexp", "fail")}
SHARED = sorted(set(exported()) - OUR_OWN)


def comparable(default):
    if isinstance(default, enum.Enum):
        return default.name
    if type(default).__name__ == "DType":
        return f"tf.{default.name}"
    if type(default) is object:
        # A mark for "not given".
        return None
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


def assert_same_arguments(name, ours, theirs):
    found, wanted = arguments(ours), arguments(theirs)
    ignored = OUR_OWN_ARGUMENTS.get(name, set())
    if any(p.kind is p.VAR_KEYWORD for p in inspect.signature(theirs).parameters.values()):
        # TensorFlow reads some keywords out of `**kwargs`.
        ignored = ignored | (dict(found).keys() - dict(wanted).keys())
    assert [pair for pair in found if pair[0] not in ignored] == wanted


def methods():
    """Yield the public methods and the constructor of every class that users make."""
    for name in SHARED:
        ours = resolve(tailrace, name)
        if inspect.isclass(ours) and not issubclass(ours, (BaseException, enum.Enum)):
            for member, _ in inspect.getmembers(ours, inspect.isroutine):
                if not member.startswith("_") or (member == "__init__" and name not in NOT_CONSTRUCTED):
                    yield name, member


@pytest.mark.parametrize("name", SHARED)
def test_arguments_match(name):
    ours, theirs = resolve(tailrace, name), resolve(tensorflow, name)
    if inspect.isfunction(ours) and inspect.isfunction(theirs):
        assert_same_arguments(name, ours, theirs)


@pytest.mark.parametrize(("name", "member"), [pair for pair in methods() if ".".join(pair) not in INTERNAL])
def test_methods_match(name, member):
    ours, theirs = (getattr(resolve(tf, name), member, None) for tf in (tailrace, tensorflow))
    if inspect.isfunction(theirs) or inspect.ismethod(theirs):
        assert_same_arguments(f"{name}.{member}", ours, theirs)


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
