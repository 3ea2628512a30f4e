"""Updates of the variables that Python holds: those of strings, and those without a fixed rank.

A signal handler may start in any call of Python. So the read, the arithmetic and the assignment become one
call, which starts again if the variable was assigned meanwhile.
"""

from __future__ import annotations

from collections.abc import Sequence

from tailrace._src.core import errors
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.primitive import Effect, Primitive
from tailrace._src.core.tensor import Cell, EagerTensor, Tensor
from tailrace._src.native.python.callbacks import stays_in_python
from tailrace._src.primitives.control.effects import ASSIGN, READ
from tailrace._src.primitives.replay import replay

# No method of a variable takes more nodes. A longer computation stays native.
_MOST_NODES = 12


def _update(run: object, cell: Cell, *operands: Tensor, change: Graph) -> list[Tensor]:
    while True:
        old = cell.get_borrowed()
        new, *results = replay(change, [EagerTensor(old, cell.dtype), *operands])
        try:
            ASSIGN.infer(cell._type, new._type)
        except errors.ShapeError as error:
            raise rejection(error, ASSIGN.name) from None
        if cell.replace_borrowed(old, new._value):
            return results


# `change` maps the old value and the other operands to the new value and the outputs.
_UPDATE = Primitive(
    "update",
    lambda *operands, change: [y._type for y in change.results[1:]],
    restage=_update,
    effect=Effect.READ | Effect.WRITE,
    multiple=True,
    is_private=True,
)


def _joined(read: Node, between: Sequence[Node], assign: Node, later: set[int]) -> list[Node] | None:
    """Return nodes that do the same, if the assigned value comes from the one that was read."""
    made, change, others = {id(read.outputs[0]): read.outputs[0]}, list[Node](), list[Node]()
    for node in between:
        if made.keys().isdisjoint(map(id, node.operands)):
            others.append(node)
        else:
            change.append(node)
            made.update((id(y), y) for y in node.outputs)
    cell, value = assign.operands
    if id(value) not in made or len(change) > _MOST_NODES:
        return None
    operands = list({id(x): x for node in change for x in node.operands if id(x) not in made}.values())
    outputs = [y for key, y in made.items() if key in later]
    graph = Graph([read.outputs[0], *operands], change, [value, *outputs])
    return [
        *others,
        Node(_UPDATE, [cell, *operands], {"change": graph}, outputs, assign.source, assign.placement),
    ]


def with_whole_updates(graph: Graph) -> Sequence[Node]:
    """Return a graph's nodes, with one for each update of a variable that Python holds."""
    nodes: list[Node] = []
    for i, node in enumerate(graph.nodes):
        if node.primitive is ASSIGN and stays_in_python(node.operands[0]._type):
            start = next((k for k in reversed(range(len(nodes))) if nodes[k].effect), None)
            if (
                start is not None
                and nodes[start].primitive is READ
                and nodes[start].operands[0] is node.operands[0]
            ):
                later = {id(x) for n in graph.nodes[i + 1 :] for x in n.operands} | set(
                    map(id, graph.results)
                )
                if joined := _joined(nodes[start], nodes[start + 1 :], node, later):
                    nodes[start:] = joined
                    continue
        nodes.append(node)
    return nodes
