"""Lowers a whole graph, with its arguments and results."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tailrace._src.core import dtypes
from tailrace._src.core.graph import Graph
from tailrace._src.core.types import CellType, ListType
from tailrace._src.native.ir.plan import Block, Buffer, Merge
from tailrace._src.native.jit.linker import UnsupportedError
from tailrace._src.native.lower import (  # noqa: F401 (they register rules)
    cleanups,
    collectives,
    convolutions,
    fourier,
    indexing,
    linalg,
    maps,
    products,
    sorting,
    sparse,
    stencils,
    strings,
)
from tailrace._src.native.lower.lists import Families
from tailrace._src.native.lower.nodes import lower_nodes
from tailrace._src.native.lower.state import Lowering, as_opaque, stored
from tailrace._src.native.python.callbacks import Site, stays_in_python
from tailrace._src.native.python.handles import Handles
from tailrace._src.primitives.control.effects import CALLBACK


class Plan(NamedTuple):
    """A lowered graph. A call's words hold each argument's address and sizes, and then each result's."""

    arguments: list[Merge]
    block: Block
    sites: list[Site]
    # The strings that constants refer to.
    handles: Handles


def _gets_unranked_values(graph: Graph) -> bool:
    """Whether a callback or a variable gives the graph a tensor whose rank is not known."""
    given = [y for node in graph.walk() if node.primitive is CALLBACK for y in node.outputs]
    return any(x._type.shape is None for x in (*graph.parameters, *given))


def lower(graph: Graph, lowering: Callable[[set[Any]], Lowering] = Lowering) -> Plan:
    has_unranked = _gets_unranked_values(graph)
    if not has_unranked and any(isinstance(x._type, ListType) for x in (*graph.parameters, *graph.results)):
        raise UnsupportedError("a list of lists, or of tensors of unknown rank, is an argument or a result")
    families, varying = Families(graph, has_unranked), set[Any]()
    while True:
        lo, arguments, values, place = lowering(varying), [], [], 0
        lo.entries, lo.has_unranked = families, has_unranked
        families.start_pass()
        for i, parameter in enumerate(graph.parameters):
            type_, opaque = parameter._type, stays_in_python(parameter._type)
            dtype, shape = (dtypes.string, ()) if opaque else (type_.dtype, type_.shape or ())
            local, symbols = lo.landing(dtype, shape)
            kind = "cell" if isinstance(type_, CellType) and not opaque else "argument"
            buffer = Buffer(local.dtype, local.shape, kind, place)
            buffer.is_mutable = i in graph.written and not opaque
            arguments.append(Merge(buffer, symbols))
            values.append(as_opaque(buffer, type_.dtype) if opaque else stored(buffer))
            place += 1 + len(buffer.shape)
        lo.block.results = [lo.realize(y) for y in lower_nodes(lo, graph, values)]
        if not lo.must_repeat:
            return Plan(arguments, lo.block, lo.sites, lo.handles)
