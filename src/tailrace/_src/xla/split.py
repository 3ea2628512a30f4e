"""Cuts a graph into parts that each lie on one device. A value moves when a part on another one uses it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.graph import Closure, Graph, Node
from tailrace._src.core.placement import HOST, device_of
from tailrace._src.core.primitive import Effect, Primitive
from tailrace._src.core.tensor import EagerTensor, SymbolicTensor, Tensor
from tailrace._src.core.types import ListType, Type
from tailrace._src.passes.prune import prune
from tailrace._src.passes.simplify import Simplifier
from tailrace._src.primitives.control import COND, WHILE
from tailrace._src.primitives.convert import CONSTANT, constant
from tailrace._src.primitives.effects import ASSIGN, CHECK, READ
from tailrace._src.primitives.replay import replay
from tailrace._src.xla.resident import Resident

Runner = Callable[[Sequence[Tensor]], list[Tensor]]


class XlaBuilder(Simplifier):
    """Optimises a graph, but leaves convolutions whole, because XLA has kernels for them."""

    def child(self, role: str) -> GraphBuilder:
        return type(self)(self, role) if role in ("branch", "loop") else GraphBuilder(self, role)

    def append(
        self, primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any], types: Sequence[Type]
    ) -> Sequence[Tensor]:
        if primitive.name in ("conv", "conv_input", "conv_filter") and types[0].dtype.is_floating:
            operands = [constant(x._value, x.dtype) if type(x) is EagerTensor else x for x in operands]
            return self._pure(primitive, operands, attrs, types)
        return super().append(primitive, operands, attrs, types)


def specialise(closure: Closure, types: Sequence[Type]) -> Closure:
    """Optimise a closure for XLA, given the exact types of its operands."""
    with XlaBuilder() as builder:
        results = replay(prune(closure.graph), [*map(builder.parameter, types), *closure.captured])
        graph, captured = builder.finish(results)
    return Closure(prune(graph), captured)


def _holds_objects(x: Tensor) -> bool:
    type_ = x._type
    while type(type_) is ListType:
        type_ = type_.element
    return type_.dtype.kind in "so"


def needs_host(node: Node) -> bool:
    """Whether a node works on strings or has an effect outside the graph. Inner graphs do not count."""
    if node.primitive.effect is not Effect.NONE and node.primitive not in (READ, ASSIGN, CHECK):
        return True
    return any(map(_holds_objects, [*node.operands, *node.outputs]))


def _device(node: Node, default: str) -> str | None:
    """Return where a node runs, or None for a branch or loop that spans several devices."""
    if node.primitive is not COND and node.primitive is not WHILE:
        return HOST if needs_host(node) else device_of(node.source) or default
    inner = [n for graph in node.graphs for n in graph.nodes if n.primitive is not CONSTANT]
    found = {_device(n, default) for n in inner} or {device_of(node.source) or default}
    if needs_host(node):
        found.add(HOST)
    return found.pop() if len(found) == 1 else None


class _Step(NamedTuple):
    run: Runner
    operands: list[int]
    outputs: list[int]


class Splitter:
    """Makes runners of graphs. `on_host` makes one that uses native code."""

    def __init__(self, name: str, default: str, on_host: Callable[[Graph], Runner]) -> None:
        self._name, self._default, self._on_host = name, default, on_host

    def runner(self, graph: Graph) -> Runner:
        """Return a function that runs the parts of a graph in order."""
        constants = {id(node.outputs[0]): node for node in graph.nodes if node.primitive is CONSTANT}
        others = (node for node in graph.nodes if node.primitive is not CONSTANT)
        groups = [(d, list(ns)) for d, ns in itertools.groupby(others, lambda n: _device(n, self._default))]
        steps: list[_Step] = []
        later = set(map(id, graph.results))
        for device, nodes in reversed(groups):
            if device is None:
                for node in reversed(nodes):
                    steps.append(_step(self._steer(node), node.operands, node.outputs))
            else:
                part = _part(nodes, constants, later)
                steps.append(_step(self._on(device, part), part.parameters, part.results))
            later.update(id(x) for node in nodes for x in node.operands)
        steps.reverse()
        fixed = {
            key: EagerTensor(node.attrs["value"], node.attrs["dtype"]) for key, node in constants.items()
        }
        wanted = {key for step in steps for key in step.operands} | set(map(id, graph.results))
        start: dict[int, Tensor] = {key: x for key, x in fixed.items() if key in wanted}
        parameters = list(map(id, graph.parameters))

        def run(operands: Sequence[Tensor]) -> list[Tensor]:
            values = start | dict(zip(parameters, operands, strict=True))
            for step in steps:
                values.update(zip(step.outputs, step.run([values[key] for key in step.operands])))
            return [values[id(y)] for y in graph.results]

        return run

    def _on(self, device: str, graph: Graph) -> Runner:
        native = self._on_host(graph)

        def on_host(operands: Sequence[Tensor]) -> list[Tensor]:
            return native(list(map(_for_host, operands)))

        if device == HOST:
            return on_host
        from tailrace._src.xla.segment import Segment

        return Segment(graph, self._name, device, on_host)

    def _steer(self, node: Node) -> Runner:
        """Python takes the decisions of a branch or loop that spans devices."""
        if node.primitive is COND:
            on_true, on_false = self.runner(node.attrs["on_true"]), self.runner(node.attrs["on_false"])
            return lambda operands: (on_true if operands[0] else on_false)(operands[1:])
        body, count = self.runner(node.attrs["body"]), len(node.outputs)

        def loop(operands: Sequence[Tensor]) -> list[Tensor]:
            carries = list(operands[:count])
            while carries[0]:
                carries = body([*carries, *operands[count:]])
            return carries

        return loop


def _for_host(x: Tensor) -> Tensor:
    """Native code would take the tensor itself off its device."""
    return EagerTensor(np.asarray(x._value), x.dtype) if type(x._value) is Resident else x


def _step(run: Runner, operands: Sequence[Tensor], outputs: Sequence[Tensor]) -> _Step:
    return _Step(run, list(map(id, operands)), list(map(id, outputs)))


def _part(nodes: Sequence[Node], constants: dict[int, Node], later: set[int]) -> Graph:
    """Close some nodes into a graph, with its own constants, that returns the values in `later`."""
    made: dict[int, SymbolicTensor] = {id(y): y for node in nodes for y in node.outputs}
    used = {id(x): x for node in nodes for x in node.operands if id(x) not in made}
    parameters = [x for key, x in used.items() if key not in constants]
    own = [constants[key] for key in used if key in constants]
    return Graph(parameters, [*own, *nodes], [y for key, y in made.items() if key in later])
