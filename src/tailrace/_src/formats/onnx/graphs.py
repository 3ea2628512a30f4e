"""Translates a graph's nodes, with branches, loops and variables.

A variable is its name. Its value is in the scope's `state`, and passes through whatever writes it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.types import ListType, Shape, Type
from tailrace._src.formats.export.model import op_name
from tailrace._src.formats.onnx import lists, pairs
from tailrace._src.formats.onnx.lists import SlotList
from tailrace._src.formats.onnx.loop_carries import LoopCarries
from tailrace._src.formats.onnx.operators import RULES, rule, update_slice
from tailrace._src.formats.onnx.scope import InexpressibleError, NodeArg, Scope
from tailrace._src.passes.refusals import Destination, stated_reason
from tailrace._src.primitives.array.gather import SCATTER
from tailrace._src.primitives.control.control_flow import COND, WHILE
from tailrace._src.primitives.control.effects import INVALID


def translate(g: Scope, graph: Graph, operands: Sequence[Any]) -> list[Any]:
    """Add a graph's nodes, and return its results. What cannot be expressed goes to `g.problems`."""
    values = {id(x): _typed(value, x._type) for x, value in zip(graph.parameters, operands, strict=True)}
    outer_source = g.source
    for node in graph.nodes:
        g.source = node.source
        try:
            outputs = _node(g, node, [values[id(x)] for x in node.operands])
        except InexpressibleError as error:
            g.problems.append((f"`{op_name(node)}` {error}", node.source))
            outputs = [_anything(g, y._type) for y in node.outputs]
        values.update((id(y), _typed(value, y._type)) for y, value in zip(node.outputs, outputs, strict=True))
    g.source = outer_source
    return [values[id(y)] for y in graph.results]


def _typed(value: Any, type_: Type) -> Any:
    return value._replace(shape=_shape(type_)) if isinstance(value, NodeArg) else value


def _shape(type_: Type) -> Shape:
    return (*type_.shape, 2) if type_.dtype.is_complex and type_.shape is not None else type_.shape


def _node(g: Scope, node: Node, operands: Sequence[Any]) -> Sequence[Any]:
    primitive, name = node.primitive, node.primitive.name
    if primitive in (COND, WHILE):
        written = list(
            dict.fromkeys(operands[i - len(x.parameters)] for x in node.graphs for i in sorted(x.written))
        )
        return (_cond if primitive is COND else _while)(g, node, operands, written)
    kinds = {x.dtype.kind for x in (*node.operands, *node.outputs)}
    reason = stated_reason(Destination.ONNX, primitive)
    if reason or (name not in RULES and "c" not in kinds):
        raise InexpressibleError(reason or "has no ONNX operator")
    if "s" in kinds:
        raise InexpressibleError("works on strings")
    # onnxruntime's optimiser takes an Expand from 1 to 0 for one that does nothing.
    shape = node.outputs[0]._type.shape if len(node.outputs) == 1 and primitive is not INVALID else None
    if shape and 0 in shape and None not in shape:
        return [_anything(g, node.outputs[0]._type)]
    if primitive is SCATTER and 0 in (operands[1].shape or ()):
        return operands[:1]
    operands, attrs = node.bind(operands)
    is_complex = "c" in kinds and primitive is not INVALID
    result = pairs.apply(g, node, operands, attrs) if is_complex else RULES[name](g, *operands, **attrs)
    return list(result) if node.primitive.multiple else [result]


def _anything(g: Scope, type_: Type) -> Any:
    """Return some value of a type, for the nodes after a failure."""
    if isinstance(type_, ListType):
        return lists.new(g, [0], type_)
    if type_.dtype.kind not in "biufc":
        return NodeArg("", type_.dtype)
    shape = [1 if n is None else n for n in _shape(type_) or ()]
    zero = g.constant(np.zeros(shape if 0 in shape else ()), type_.dtype.real_dtype)
    return zero if 0 in shape else g("Expand", zero, shape)


@rule("invalid")
def _invalid(g: Scope, types: Sequence[Type], message: str) -> list[Any]:
    g.insist(g.constant(False, dtypes.bool_), message)
    return [_anything(g, type_) for type_ in types]


RULES["read"] = lambda g, variable: g.state[variable]


@rule("assign")
def _assign(g: Scope, variable: str, x: NodeArg) -> tuple[()]:
    g.state[variable] = x._replace(shape=g.state[variable].shape)
    return ()


def _flat(values: Sequence[Any]) -> list[NodeArg]:
    return [
        part
        for x in values
        for part in ([x.slots._replace(shape=(None,)), *x.pools] if type(x) is SlotList else [x])
    ]


def _like(models: Sequence[Any], parts: Iterator[NodeArg]) -> list[Any]:
    """Undo `_flat`."""
    return [
        SlotList(next(parts), tuple(next(parts) for _ in x.pools), x.dtype)
        if type(x) is SlotList
        else next(parts)
        for x in models
    ]


def _take_state(g: Scope, written: Sequence[str], parts: Iterator[NodeArg]) -> None:
    for variable in written:
        _assign(g, variable, next(parts))


def _cond(g: Scope, node: Node, operands: Sequence[Any], written: Sequence[str]) -> list[Any]:
    results: list[Any] = []

    def arm(g: Scope, graph: Graph) -> list[NodeArg]:
        results[:] = translate(g, graph, operands[1:])
        return _flat(results) + [g.state[variable] for variable in written]

    on_true, on_false = node.attrs["on_true"], node.attrs["on_false"]
    parts = iter(g.branch(operands[0], lambda g: arm(g, on_true), lambda g: arm(g, on_false)))
    outputs = _like(results, parts)
    _take_state(g, written, parts)
    return outputs


def _while(g: Scope, node: Node, operands: Sequence[Any], written: Sequence[str]) -> list[Any]:
    body: Graph = node.attrs["body"]
    count = len(body.results)
    is_outermost = not g.is_in_loop
    carries = LoopCarries(body, operands)
    stacked = carries.stacked()
    carried = [i for i in range(count) if i not in stacked]
    initial = [_typed(operands[i], body.parameters[i]._type) for i in carried]
    lean = Graph(
        body.parameters,
        [inner for inner in body.nodes if inner not in stacked.values()],
        [*(body.results[i] for i in carried), *(update.operands[1] for update in stacked.values())],
    )

    def iterate(g: Scope, _: NodeArg, go_on: NodeArg, *flat: NodeArg) -> list[NodeArg]:
        parts, arguments = iter(flat), list(operands)
        for i, value in zip(carried, _like(initial, parts)):
            arguments[i] = value._replace(is_counter=is_outermost) if i in carries.counters else value
        _take_state(g, written, parts)
        results = translate(g, lean, arguments)
        rows = [g("Squeeze", y, [0])._replace(shape=y.shape[1:]) for y in results[len(carried) :]]
        return [results[0], *_flat(results[: len(carried)]), *(g.state[name] for name in written), *rows]

    # ONNX does not return its own condition, so that is a carry too.
    parts = iter(g.loop(None, [initial[0], *_flat(initial), *(g.state[name] for name in written)], iterate))
    outputs = dict(zip(carried, _like(initial, parts)))
    _take_state(g, written, parts)
    for i, update in stacked.items():
        rank = len(_shape(update.outputs[0]._type) or ())
        outputs[i] = update_slice(g, operands[i], next(parts), [0] * rank, [1] * rank, update.attrs["add"])
    return [outputs[i] for i in range(count)]
