"""Applying a graph's nodes again: this inlines, specialises, optimises or evaluates it, by context."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tailrace._src.core import errors
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import apply_all, static_size, when_run
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.match import made_by
from tailrace._src.core.primitive import Effect
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.primitives.array.indexing import refine
from tailrace._src.primitives.control.cleanups import clean_up
from tailrace._src.primitives.control.effects import CALLBACK, INVALID, REQUIRE, check
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.sizes import DIM, SIZE

Run: TypeAlias = Callable[[Graph, Sequence[Tensor]], list[Tensor]]


def reapply(node: Node, operands: Sequence[Tensor], run: Run) -> Sequence[Tensor]:
    """Apply a node's primitive to other operands. `run` replays the graphs that it holds."""
    primitive = node.primitive
    operands, attrs = node.bind(operands)
    if primitive.restage:
        return primitive.restage(run, *operands, **attrs)  # type: ignore[no-any-return]
    if primitive is CALLBACK and hasattr(attrs["function"], "reapply"):
        # A summary takes its writer and step from the graph that it is inlined into.
        return attrs["function"].reapply(*operands)  # type: ignore[no-any-return]
    if primitive is DIM and (shape := operands[0]._type.shape) and shape[attrs["axis"]] is not None:
        # So a function that is inlined knows as much of its results' shapes as if it were traced here.
        return (convert(shape[attrs["axis"]], SIZE.dtype),)
    return apply_all(primitive, *operands, **attrs)


def _certain_failure(x: Tensor) -> str | None:
    """Return the message with which computing `x` is known to fail, if it is."""
    if node := made_by(x, INVALID):
        return str(node.attrs["message"])
    if node := made_by(x, REQUIRE):
        ok, *facts = map(static_size, node.operands[1:])
        return node.attrs["message"].format(*facts) if ok == 0 else None
    return None


def _failure(node: Node, operands: Sequence[Tensor], message: str) -> Sequence[Tensor]:
    """Better known shapes may show that a node must fail. That is an error only if a run reaches it."""
    # The failure takes no operands, so an earlier one, which is nearer the cause, would be pruned.
    message = next(filter(None, map(_certain_failure, operands)), message)
    if node.effect:
        check(False, lambda: errors.invalid(message))
    return apply_all(INVALID, types=tuple(y._type for y in node.outputs), message=message)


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

    try:
        operands = keeping_shapes(graph.parameters, operands)
    except ValueError as error:
        if (failure := when_run(error)) is None:
            raise
        check(False, functools.partial(errors.invalid, failure.message))
        return apply_all(INVALID, types=tuple(y._type for y in graph.results), message=failure.message)
    values: dict[int, Any] = dict(zip(map(id, graph.parameters), operands))
    outer = context.source, context.placement
    try:
        for node in graph.nodes:
            context.source, context.placement = node.source, node.placement
            arguments = [values[id(x)] for x in node.operands]
            try:
                outputs = step(node, arguments, run)
                outputs = keeping_shapes(node.outputs, outputs)
            except ValueError as error:
                if (failure := when_run(error)) is None:
                    raise
                outputs = _failure(node, arguments, failure.message)
            values.update(zip(map(id, node.outputs), outputs))
    except BaseException as error:
        if context.builder is None and Effect.REPORT in graph.effect:
            clean_up(error, graph.nodes[: graph.nodes.index(node)], values, run)
        raise
    finally:
        context.source, context.placement = outer
    return [values[id(x)] for x in graph.results]
