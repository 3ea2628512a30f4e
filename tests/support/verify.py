"""Checks that a graph is well formed. Tests run this on the input and output of the passes."""

from __future__ import annotations

from tailrace._src.core import types
from tailrace._src.core.graph import Graph
from tailrace._src.core.types import TensorType
from tailrace._src.primitives.control.control_flow import COND, WHILE


def verify(graph: Graph) -> None:
    """Raise AssertionError unless the graph is closed, in order, and typed as its shape rules say."""
    defined = set(map(id, graph.parameters))
    assert len(defined) == len(graph.parameters), "a parameter appears twice"
    for node in graph.nodes:
        name = node.primitive.name
        assert all(id(x) in defined for x in node.operands), f"{name} uses a value that is not defined"
        assert not any(id(y) in defined for y in node.outputs), f"{name} defines a value again"
        operands, _ = node.bind(node.operands)
        inferred = node.primitive.infer(*(x._type for x in operands), **node.attrs)
        for y, type_ in zip(node.outputs, inferred if node.primitive.multiple else [inferred], strict=True):
            assert y.dtype is type_.dtype, f"{name} has the wrong dtype"
            assert type(type_) is not TensorType or types.compatible(y._type.shape, type_.shape), name
        if node.primitive is COND or node.primitive is WHILE:
            for inner in node.graphs:
                passed = node.operands[1:] if node.primitive is COND else node.operands
                assert [x.dtype for x in passed] == [x.dtype for x in inner.parameters], name
                verify(inner)
        defined.update(map(id, node.outputs))
    assert all(id(y) in defined for y in graph.results), "a result is not defined"
