"""Applying a graph's nodes again: this inlines, specialises, optimises or evaluates it, by context."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tailrace._src.core import errors
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import apply, when_run
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.primitives.effects import INVALID, check
from tailrace._src.primitives.indexing import refine

Run: TypeAlias = Callable[[Graph, Sequence[Tensor]], list[Tensor]]


def reapply(node: Node, operands: Sequence[Tensor], run: Run) -> Sequence[Tensor]:
    """Apply a node's primitive to other operands. `run` replays the graphs that it holds."""
    primitive = node.primitive
    operands, attrs = node.bind(operands)
    if primitive.restage:
        return primitive.restage(run, *operands, **attrs)  # type: ignore[no-any-return]
    result = apply(primitive, *operands, **attrs)
    return result if primitive.multiple else (result,)  # type: ignore[no-any-return]


def _failure(node: Node, message: str) -> Sequence[Tensor]:
    """Better known shapes may show that a node must fail. That is an error only if a run reaches it."""
    if node.effect:
        check(False, lambda: errors.invalid(message))
    return apply(INVALID, types=tuple(y._type for y in node.outputs), message=message)  # type: ignore[no-any-return]


def replay(
    graph: Graph,
    operands: Sequence[Tensor],
    step: Callable[[Node, Sequence[Tensor], Run], Sequence[Tensor]] = reapply,
) -> list[Tensor]:
    """Apply each node in turn with `step`, and return the results."""

    def run(inner: Graph, arguments: Sequence[Tensor]) -> list[Tensor]:
        return replay(inner, arguments, step)

    def keeping_shapes(old: Sequence[Tensor], new: Sequence[Tensor]) -> Sequence[Tensor]:
        # `set_shape` may have declared more than the shape rules know.
        return [
            y if x._type == y._type or type(x._type) is not TensorType else refine(y, x._type.shape)
            for x, y in zip(old, new, strict=True)
        ]

    values: dict[int, Any] = dict(zip(map(id, graph.parameters), keeping_shapes(graph.parameters, operands)))
    outer_source = context.source
    try:
        for node in graph.nodes:
            context.source = node.source
            try:
                outputs = step(node, [values[id(x)] for x in node.operands], run)
                outputs = keeping_shapes(node.outputs, outputs)
            except ValueError as error:
                if (failure := when_run(error)) is None:
                    raise
                outputs = _failure(node, failure.message)
            values.update(zip(map(id, node.outputs), outputs))
    finally:
        context.source = outer_source
    return [values[id(x)] for x in graph.results]
