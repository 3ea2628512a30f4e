"""Works out a symbolic initial value now, so that a variable can be made while its function is traced.

Only the nodes that the value needs are run. Those with effects, such as drawing a random key, must not run
again with the graph, so they become constants.
"""

from __future__ import annotations

from typing import Any

from tailrace._src.core.builder import GraphBuilder, out_of_scope
from tailrace._src.core.context import at_user_line, on_behalf_of, using
from tailrace._src.core.graph import Node
from tailrace._src.core.primitive import Effect
from tailrace._src.core.tensor import Cell, SymbolicTensor, Tensor
from tailrace._src.core.types import CellType
from tailrace._src.primitives.convert import CONSTANT
from tailrace._src.primitives.replay import reapply, replay


def lift(tensor: Tensor) -> Tensor:
    """Return the eager value that a tensor of an open graph has in the call being traced."""
    if type(tensor) is not SymbolicTensor:
        return tensor
    if not tensor._owner.open:
        raise out_of_scope(tensor)
    # Outer graphs come first, as their effects do.
    needed = {id(tensor): tensor}
    cells: set[int] = set()
    plans = []
    builder: GraphBuilder | None = tensor._owner
    while builder is not None:
        plans.append((builder, _plan(builder, needed, cells)))
        builder = builder.parent
    values: dict[int, Tensor] = {}
    for _, nodes in reversed(plans):
        for node in nodes:
            with using(None), on_behalf_of(node):
                outputs = reapply(node, [_value(x, values) for x in node.operands], replay)
            values.update(zip(map(id, node.outputs), outputs))
    written = {_identity(cell) for _, nodes in plans for node in nodes for cell in node.written()}
    for builder, nodes in plans:
        _freeze(builder, nodes, written, values)
    return _value(tensor, values)


def _outer(x: SymbolicTensor) -> Tensor:
    """Return the value that a parameter stands for."""
    found = x._origin if x._origin is not None else (x._owner.inputs | (x._owner.arguments or {})).get(id(x))
    if found is None:
        message = (
            "A variable's initial value cannot depend on a loop variable, or on an argument that is only a"
            " `tf.TensorSpec`. Build it from the static shape, as in `tf.zeros(x.shape)`, or make the"
            " variable outside the function."
        )
        raise ValueError(at_user_line(message))
    return found


def _value(x: Tensor, values: dict[int, Tensor]) -> Tensor:
    while type(x) is SymbolicTensor and id(x) not in values:
        x = _outer(x)
    return values.get(id(x), x)


def _identity(cell: Any) -> int:
    while type(cell) is not Cell and cell._origin is not None:
        cell = cell._origin
    return id(cell)


def _cells(node: Node) -> set[int]:
    return {_identity(x) for x in node.operands if type(x._type) is CellType}


def _is_certain(builder: GraphBuilder | None) -> bool:
    """Whether the nodes of this graph are sure to run, exactly once, in the call being traced."""
    return builder is None or (builder.arguments is not None and _is_certain(builder.parent))


def _plan(builder: GraphBuilder, needed: dict[int, SymbolicTensor], cells: set[int]) -> list[Node]:
    """Choose the nodes that give the needed values, and the earlier uses of the variables that they use."""
    certain, chosen = _is_certain(builder), []

    def need(x: Tensor) -> None:
        while type(x) is SymbolicTensor and x._node is None:
            x = _outer(x)
        if type(x) is SymbolicTensor:
            needed[id(x)] = x

    for x in list(needed.values()):
        need(x)
    nodes = builder.ordered_nodes()
    changed = {_identity(cell) for node in nodes for cell in node.written()} if certain else set()
    for node in reversed(nodes):
        wanted = any(id(y) in needed for y in node.outputs)
        if wanted or (cells and _cells(node) & cells & changed):
            chosen.append(node)
            cells |= _cells(node)
            for x in node.operands:
                need(x)
    return chosen[::-1]


def _freeze(builder: GraphBuilder, nodes: list[Node], written: set[int], values: dict[int, Tensor]) -> None:
    """Replace the nodes that would act twice, or would now read another value, by their results."""
    frozen = {id(node) for node in nodes if node.effect & ~Effect.READ or _cells(node) & written}
    if not frozen:
        return
    kept = []
    for node in builder.nodes:
        if id(node) not in frozen:
            kept.append(node)
            continue
        for y in node.outputs:
            attrs = {"value": values[id(y)]._value, "dtype": y.dtype}
            y._node = node.replace(primitive=CONSTANT, operands=(), attrs=attrs, outputs=[y])
            kept.append(y._node)
    builder.nodes[:] = kept
