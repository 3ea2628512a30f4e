"""Walks the registry: each target has a rule, a decomposition or a stated refusal for every primitive."""

import importlib.util
import re
import sys
from pathlib import Path
from unittest import mock

import pytest

from tailrace._src.core import dtypes, op_names, registry
from tailrace._src.core.primitive import Kind, Primitive
from tailrace._src.formats.graphdef.write import export as graphdef
from tailrace._src.formats.onnx import graphs as onnx
from tailrace._src.formats.onnx import pairs
from tailrace._src.formats.onnx.back_end import ONNX, ONNX_WITH_ATTENTION
from tailrace._src.native.codegen import scalars
from tailrace._src.native.codegen.math import special
from tailrace._src.native.ir import arithmetic
from tailrace._src.native.lower import control, elementwise
from tailrace._src.native.lower.state import RULES as NATIVE_RULES
from tailrace._src.passes import vectorize
from tailrace._src.passes.decompose import DECOMPOSITIONS
from tailrace._src.passes.optimize import NATIVE
from tailrace._src.passes.refusals import REFUSALS, Destination, stated_reason
from tailrace._src.primitives.control.collectives import ALL_REDUCE
from tailrace._src.xla.split import XLA

SOURCE = Path(registry.__file__).parents[1]
# The XLA evaluator keeps the state and the known values, so it deals with these itself.
EVALUATED = {"constant", "dim", "read", "assign", "invalid", "cond", "while"}


@pytest.fixture(scope="module")
def primitives():
    """All of them, with those that a tape, a strategy or a writer defines for its own use."""
    for path in SOURCE.rglob("*.py"):
        if "= Primitive(" in path.read_text(encoding="utf-8"):
            importlib.import_module(".".join(path.relative_to(SOURCE.parents[1]).with_suffix("").parts))
    importlib.import_module("tailrace._src.native.pipeline")
    return dict(registry.primitives())


@pytest.fixture(scope="module")
def xla(primitives):
    """The evaluator's module. Only the keys of its tables are read, so a mock will do where JAX is absent."""
    if importlib.util.find_spec("jax"):
        return importlib.import_module("tailrace._src.xla.evaluate")
    with mock.patch.dict(sys.modules, {name: mock.MagicMock() for name in ("jax", "jax.numpy", "jax.scipy")}):
        return importlib.import_module("tailrace._src.xla.evaluate")


def has_rule(target, primitive, xla):
    name = primitive.name
    match target:
        case Destination.NATIVE if primitive.kind is Kind.ELEMENTWISE:
            return any(scalars.supports(name, x) for x in (dtypes.float32, dtypes.int32, dtypes.complex64))
        case Destination.NATIVE:
            return name in NATIVE_RULES
        case Destination.C:
            return has_rule(Destination.NATIVE, primitive, xla) and primitive is not ALL_REDUCE
        case Destination.BATCHING:
            return bool(
                primitive.batch or primitive.kind is Kind.ELEMENTWISE or primitive in vectorize._HIGHER_ORDER
            )
        case Destination.XLA:
            return name in (*xla._RULES, *XLA.rewrites, *EVALUATED) or primitive.kind is Kind.LIST
        case Destination.GRAPHDEF:
            return name in (*graphdef.RULES, *graphdef._SPECIAL)
        case Destination.EXACT_GRAPHS:
            return not primitive.is_private
        case Destination.ONNX:
            return name in (*onnx.RULES, *pairs._OWN) or primitive.kind in (Kind.BRANCH, Kind.LOOP)


def is_decomposed(target, primitive):
    if target is Destination.EXACT_GRAPHS:
        return False
    # A factorisation's decomposition is only for small operands.
    if primitive.expand and primitive.kind is not Kind.MATRIX:
        return True
    if target is Destination.GRAPHDEF:
        return primitive.name in DECOMPOSITIONS
    return target is Destination.ONNX and primitive.name in ONNX.lacks


def gaps(target, primitives, xla):
    """Return the names that have nothing, and those whose refusal is out of date."""
    missing, stale = [], []
    for primitive in primitives:
        is_covered = has_rule(target, primitive, xla) or is_decomposed(target, primitive)
        if is_covered == bool(stated_reason(target, primitive)):
            (stale if is_covered else missing).append(primitive.name)
    return missing, stale


@pytest.mark.parametrize("target", Destination, ids=lambda target: target.name)
def test_every_primitive_has_a_rule_a_decomposition_or_a_refusal(target, primitives, xla):
    missing, stale = gaps(target, primitives.values(), xla)
    assert not missing, f"Give these a rule, an `expand` or a reason in passes/refusals.py: {missing}"
    assert not stale, f"Take these out of passes/refusals.py: {stale}"


def test_the_walk_finds_a_primitive_that_has_nothing(primitives, xla):
    with mock.patch.dict(registry._PRIMITIVES):
        bare = Primitive("bare", lambda x: x, lambda x: x)
        with pytest.raises(ValueError, match="already a primitive named 'bare'"):
            Primitive("bare", lambda x: x)
    for target in ~Destination.EXACT_GRAPHS:
        assert gaps(target, [bare], xla) == (["bare"], [])


def test_what_a_back_end_keeps_it_has_a_rule_for(primitives, xla):
    for target, back_end in [(Destination.NATIVE, NATIVE), (Destination.ONNX, ONNX)]:
        for name in back_end.keeps:
            assert primitives[name].expand and has_rule(target, primitives[name], xla), (target, name)
        assert set(back_end.lacks) <= set(DECOMPOSITIONS)
    # Where XLA has no rule it wraps the decomposition, under the primitive's name.
    assert all(primitives[name].expand for name in XLA.keeps)


def test_tables_name_only_primitives(primitives, xla):
    tables = {
        "refusals": [name for _, names, _ in REFUSALS for name in names.split()],
        "decompositions": DECOMPOSITIONS,
        "native special functions": special.FUNCTIONS,
        "native": [*NATIVE_RULES, *scalars._LIBM_NAMES.split(), *arithmetic.COMPLEX_OPS],
        "native sizes": [*elementwise._ON_SIZES, *elementwise._ON_CONDITIONS, *elementwise._LOGIC],
        "native branches": control._CHEAP,
        "XLA": [*xla._RULES, *xla._GUARDS, *xla._RESULT_GUARDS, *xla.undo.CONDITIONAL, *EVALUATED],
        "GraphDef": [*graphdef.RULES, *graphdef._SPECIAL, *op_names._OPERATIONS],
        "ONNX": [*onnx.RULES, *pairs._OWN, *pairs._LINEAR],
        "back ends": [name for x in (NATIVE, XLA, ONNX_WITH_ATTENTION) for name in (*x.keeps, *x.rewrites)],
    }
    unknown = {label: names for label, table in tables.items() if (names := set(table) - set(primitives))}
    assert not unknown


def test_no_source_compares_a_primitive_s_name_with_a_string():
    comparison = re.compile(r"""primitive\.name( (==|!=|in|not in) [("']|\.startswith)""")
    found = [
        path.name for path in SOURCE.rglob("*.py") if comparison.search(path.read_text(encoding="utf-8"))
    ]
    assert not found, "Use a trait, or `is` with the primitive."
