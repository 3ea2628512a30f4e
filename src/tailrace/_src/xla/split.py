"""Cuts a graph into parts that each lie on one device. A value moves when a part on another one uses it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core.graph import Closure, Graph, Node
from tailrace._src.core.placement import HOST
from tailrace._src.core.primitive import Effect
from tailrace._src.core.tensor import Cell, EagerList, EagerTensor, SymbolicTensor, Tensor
from tailrace._src.core.types import ListType, Type
from tailrace._src.interpreter import interpret
from tailrace._src.passes.decompose import BackEnd, is_floating
from tailrace._src.passes.optimize import CLEANUPS, optimize
from tailrace._src.primitives.control.cleanups import CLEANUP_OVER, FAILING, clean_up, failing_node
from tailrace._src.primitives.control.control_flow import COND, WHILE
from tailrace._src.primitives.control.early_reads import switches, undisturbed
from tailrace._src.primitives.control.effects import ASSIGN, CHECK, READ
from tailrace._src.primitives.convert import CONSTANT
from tailrace._src.xla.resident import Resident, ResidentList
from tailrace._src.xla.values import Caller, Runner

# Where the lists of a steered loop are kept. On a device, each of their lengths would need its own code.
_PYTHON = "Python"
# Where cleanups are kept, in a graph of several parts.
_ON_FAILURE = "on failure"
# A larger constant is an operand on a device. In the code it would be copied for each version, and folded.
_MOST_EMBEDDED = 1 << 14


# Not the gradient of a max pool: XLA's own loses a NaN. Attention has no rule, and so stays a composite.
_WHOLE = """conv conv_input conv_filter depthwise_conv depthwise_conv_input depthwise_conv_filter
    max_pool avg_pool avg_pool_grad attention attention_grad"""
XLA = BackEnd(keeps=dict.fromkeys(_WHOLE.split(), is_floating))

# The device runs no cleanups. They stay in the graph for the host, which repeats what has failed.
_WITH_CLEANUPS = BackEnd(keeps={**XLA.keeps, **CLEANUPS})


def specialise(closure: Closure, types: Sequence[Type]) -> Closure:
    """Optimise a closure for XLA, given the exact types of its operands."""
    return optimize(closure, types, _WITH_CLEANUPS, functools.partial(undisturbed, but_switches=True))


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


def _is_cleanup(node: Node) -> bool:
    if node.primitive is COND:
        return failing_node(node.operands[0]) is not None
    return node.primitive is FAILING or node.primitive is CLEANUP_OVER


def _device(node: Node, default: str) -> str | None:
    """Return where a node runs, or None for a branch or loop that Python must steer."""
    if node.primitive is not COND and node.primitive is not WHILE:
        return HOST if needs_host(node) else node.placement.device or default
    if switches(node):
        # Only between calls can the device hear that another thread has set one.
        return None
    inner = [
        n for graph in node.graphs for n in graph.nodes if n.primitive is not CONSTANT and not _is_cleanup(n)
    ]
    found = {_device(n, default) for n in inner} or {node.placement.device or default}
    if needs_host(node):
        found.add(HOST)
    return found.pop() if len(found) == 1 else None


def _is_list(x: Tensor) -> bool:
    return type(x._type) is ListType


def _groups(graph: Graph, default: str, is_steered: bool) -> list[tuple[str | None, list[Node]]]:
    """Return the runs of nodes that lie on one device."""
    in_python = {id(x) for x in graph.parameters if is_steered and _is_list(x)}
    groups: list[tuple[str | None, list[Node]]] = []
    # What the last group makes, and whether it has effects.
    made: set[int] = set()
    has_effects = False
    for node in graph.nodes:
        if node.primitive is CONSTANT:
            continue
        device = _ON_FAILURE if _is_cleanup(node) else _device(node, default)
        uses_lists = device != _ON_FAILURE and not in_python.isdisjoint(map(id, node.operands))
        if uses_lists and (device != HOST or is_steered):
            if not node.graphs:
                device = _PYTHON
            elif device != HOST:
                device = None
        if device in (None, HOST, _PYTHON):
            in_python.update(id(y) for y in node.outputs if _is_list(y))
        if groups and groups[-1][0] == device:
            groups[-1][1].append(node)
        elif device == _PYTHON and groups and not has_effects and made.isdisjoint(map(id, node.operands)):
            # Reading a list early saves cutting the last group in two.
            if len(groups) == 1 or groups[-2][0] != _PYTHON:
                groups.insert(-1, (_PYTHON, []))
            groups[-2][1].append(node)
            continue
        else:
            groups.append((device, [node]))
            made, has_effects = set(), False
        made.update(map(id, node.outputs))
        has_effects |= node.effect not in (Effect.NONE, Effect.READ)
    devices = {device for device, _ in groups}
    if (
        _ON_FAILURE in devices
        and len(others := devices - {_ON_FAILURE}) == 1
        and others.isdisjoint([None, _PYTHON])
    ):
        return [(others.pop(), [node for _, nodes in groups for node in nodes])]
    return groups


class _Part(NamedTuple):
    run: Runner
    operands: list[int]
    outputs: list[int]
    # The values that nothing needs afterwards.
    spent: list[int]
    # The nodes before it that say which cleanups are pending.
    cleanups: Sequence[Node]


class Splitter:
    """Makes runners of graphs. Nodes that have no device of their own get the default."""

    def __init__(self, caller: Caller, default: str) -> None:
        self._caller, self._default = caller, default

    def runner(self, graph: Graph, is_steered: bool = False) -> Runner:
        """Return a function that runs the parts of a graph in order."""
        constants = {id(node.outputs[0]): node for node in graph.nodes if node.primitive is CONSTANT}
        small = {key: node for key, node in constants.items() if node.attrs["value"].size <= _MOST_EMBEDDED}
        steps: list[_Part] = []
        groups = _groups(graph, self._default, is_steered)
        cleanups = [node for device, nodes in groups if device == _ON_FAILURE for node in nodes]
        later = set(map(id, [*graph.results, *(x for node in cleanups for x in node.operands[1:])]))

        def prepend(run: Runner, operands: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
            keys = list(map(id, operands))
            steps.append(_Part(run, keys, list(map(id, outputs)), list(set(keys) - later), cleanups[:]))
            later.update(keys)

        for device, nodes in reversed(groups):
            if device == _ON_FAILURE:
                del cleanups[-len(nodes) :]
            elif device is None:
                for node in reversed(nodes):
                    prepend(self._steer(node), node.operands, node.outputs)
            else:
                part = _part(graph, nodes, constants if device == HOST else small, later)
                prepend(self._on(device, part), part.parameters, part.results)
        steps.reverse()
        fixed = {
            key: EagerTensor(node.attrs["value"], node.attrs["dtype"]) for key, node in constants.items()
        }
        start: dict[int, Tensor] = {key: x for key, x in fixed.items() if key in later}
        parameters, results = list(map(id, graph.parameters)), list(map(id, graph.results))
        has_lists = any(map(_is_list, graph.results))
        is_one_step = [(step.operands, step.outputs) for step in steps] == [(parameters, results)]
        if is_one_step and not has_lists and not steps[0].cleanups:
            return steps[0].run

        def run(operands: Sequence[Tensor]) -> list[Tensor]:
            values = start | dict(zip(parameters, operands, strict=True))
            for step in steps:
                try:
                    values.update(zip(step.outputs, step.run([values[key] for key in step.operands])))
                except BaseException as error:
                    clean_up(error, step.cleanups, values, lambda inner, xs: self._on(HOST, inner)(xs))
                    raise
                for key in step.spent:
                    del values[key]
            return [_with_items(values[key]) if has_lists else values[key] for key in results]

        return run

    def _on(self, device: str, graph: Graph) -> Runner:
        if device == _PYTHON:
            return lambda operands: interpret(graph, list(map(_with_items, operands)))
        native = self._caller.on_host(graph)
        may_write = range(len(graph.parameters)) if Effect.CALLBACK in graph.effect else graph.written

        def on_host(operands: Sequence[Tensor]) -> list[Tensor]:
            return native(
                [x if type(x) is Cell and i in may_write else _for_host(x) for i, x in enumerate(operands)]
            )

        if device == HOST:
            return on_host
        from tailrace._src.xla.segment import Segment

        if any(map(_is_cleanup, graph.walk())):
            graph = optimize(Closure(graph, []), [x._type for x in graph.parameters], XLA).graph
        return Segment(graph, self._caller, device, on_host)

    def _steer(self, node: Node) -> Runner:
        """Python takes the decisions of a branch or loop that spans devices."""
        runner = functools.partial(self.runner, is_steered=True)
        if node.primitive is COND:
            on_true, on_false = runner(node.attrs["on_true"]), runner(node.attrs["on_false"])
            return lambda operands: (on_true if operands[0] else on_false)(operands[1:])
        body, count = runner(node.attrs["body"]), len(node.outputs)

        def loop(operands: Sequence[Tensor]) -> list[Tensor]:
            operands = list(map(_with_items, operands))
            carries = list(operands[:count])
            while carries[0]:
                carries = body([*carries, *operands[count:]])
            return carries

        return loop


def _with_items(x: Tensor) -> Tensor:
    if type(x) is not EagerList or type(x._value) is not ResidentList:
        return x
    from tailrace._src.xla.transfers import fetch

    return EagerList(fetch(x._value), x._type)


def _for_host(x: Tensor) -> Tensor:
    """Native code would take the tensor itself, or a variable that it only reads, off its device."""
    if type(x) is Cell:
        value: Any = x.get()
        return Cell(np.asarray(value), x._type) if type(value) is Resident else x
    return EagerTensor(np.asarray(x._value), x.dtype) if type(x._value) is Resident else _with_items(x)


def _part(graph: Graph, nodes: Sequence[Node], constants: dict[int, Node], later: set[int]) -> Graph:
    """Close some nodes into a graph, with its own constants, that returns the values in `later`.

    Parameters and results keep the order that they have in the whole graph.
    """
    made: dict[int, SymbolicTensor] = {id(y): y for node in nodes for y in node.outputs}
    used = {id(x): x for node in nodes for x in node.operands if id(x) not in made}
    parameters = {id(x): x for x in graph.parameters if id(x) in used} | used
    results = {id(y): y for y in graph.results if id(y) in made} | made
    return Graph(
        [x for key, x in parameters.items() if key not in constants],
        [*(constants[key] for key in used if key in constants), *nodes],
        [y for key, y in results.items() if key in later],
    )
