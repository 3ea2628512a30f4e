"""Has a graph run a `finally` block, or the exit of a `with` block, when an operation before it fails.

That Python runs once, at the end of its statement, as it may have side effects. The nodes that it adds are
then copied into a cleanup, which goes at the start of the statement.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from tailrace._src.core import types
from tailrace._src.core.builder import GraphBuilder, trace
from tailrace._src.core.context import context, current_line, on_behalf_of, using
from tailrace._src.core.dispatch import apply, apply_all
from tailrace._src.core.graph import Node
from tailrace._src.core.primitive import Effect, Kind
from tailrace._src.core.source import located
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.primitives.control import control_flow
from tailrace._src.primitives.control.cleanups import CLEANUP_OVER, FAILING
from tailrace._src.primitives.control.effects import CHECK
from tailrace._src.primitives.convert import CONSTANT
from tailrace._src.primitives.math.elementwise import CAST
from tailrace._src.primitives.replay import reapply, replay
from tailrace._src.primitives.sizes import DIM

_blocks = itertools.count()
# These are added when a value is first used, and say nothing of when Python made it.
_REMADE = (CONSTANT, CAST, DIM)


def with_inner(nodes: Sequence[Node]) -> Iterator[Node]:
    """Yield some nodes, and those of their graphs."""
    for node in nodes:
        yield node
        for graph in node.graphs:
            yield from graph.walk()


def _may_fail(node: Node) -> bool:
    """Whether values or shapes may make a node fail, apart from the nodes inside it."""
    primitive = node.primitive
    if primitive is CHECK or primitive.effect is Effect.CALLBACK or primitive.kind is Kind.LIBRARY:
        return not primitive.never_fails
    if primitive in (control_flow.COND, control_flow.WHILE):
        # A signal handler may raise between two iterations.
        return primitive is control_flow.WHILE
    has_sizes = any(None in node.attrs[name] for name in primitive.sizes)
    has_shapes = all(types.is_static(x._type.shape) for x in node.operands)
    return primitive.checks_values or has_sizes or not has_shapes


def _has_effects(nodes: Sequence[Node]) -> bool:
    return any(node.effect & ~Effect.READ for node in nodes)


class _TooEarly(Exception):
    """A node needs a value that is not there yet."""


def _repeat(nodes: Sequence[Node], later: set[Node]) -> None:
    """Apply nodes again, up to the first that needs an output of those that come later."""
    values: dict[int, Tensor] = {}

    def value(x: SymbolicTensor) -> Tensor:
        if id(x) not in values and x._node is not None:
            if x._node.primitive in _REMADE:
                again(x._node)
            elif x._node in later:
                raise _TooEarly
        return values.get(id(x), x)

    def again(node: Node) -> None:
        operands = list(map(value, node.operands))
        with on_behalf_of(node):
            values.update(zip(map(id, node.outputs), reapply(node, operands, replay)))

    with contextlib.suppress(_TooEarly):
        for node in nodes:
            again(node)


def _makers(nodes: Sequence[Node]) -> set[Node]:
    """Return the nodes that give these their operands."""
    found: set[Node] = set()
    for maker in filter(None, (x._node for node in nodes for x in node.operands)):
        found |= _makers([maker]) if maker.primitive in _REMADE else {maker}
    return found


class Protected:
    """The body of a `try` or `with` statement, from its start. `what` names the code that follows it."""

    def __init__(self, what: str) -> None:
        self._builder, self._what = context.builder, what
        self._block, self._line = next(_blocks), current_line()
        nodes = self._builder.nodes if self._builder else []
        self._start, self._last_before = len(nodes), nodes[-1] if nodes else None

    def leave(self) -> None:
        """Say that no cleanup is due from here to the end of the current graph."""
        apply_all(CLEANUP_OVER, block=self._block)

    def _first(self, nodes: list[Node]) -> int:
        """Return where the body starts. A gradient may have added nodes before it, or replaced them."""
        last = self._last_before
        last = last.outputs[0]._node if last is not None and last.outputs else last
        return next((i + 1 for i in range(self._start - 1, len(nodes)) if nodes[i] is last), self._start)

    @contextlib.contextmanager
    def ending(self, changed: Sequence[Any] = (), is_always_alike: bool = True) -> Iterator[None]:
        """Trace what follows the body. It uses variables to which the body gave the values `changed`."""
        builder = self._builder
        if builder is None or builder is not context.builder or len(builder.nodes) <= self._start:
            yield
            return
        end = len(builder.nodes)
        yield
        first, nodes = self._first(builder.nodes) if self._start else 0, builder.nodes
        body, ending = nodes[first:end], nodes[end:]
        # A flag may have kept the very effects out of the trace that a failure calls for.
        has_flag = any(type(x) is bool for x in changed)
        if (_has_effects(ending) or has_flag) and any(map(_may_fail, with_inner(body))):
            inside = set(body)
            is_alike = is_always_alike and all(getattr(x, "_node", None) in inside for x in changed)
            with using(builder):
                nodes[first:] = self._guarded(builder, body, ending if is_alike else None) + ending

    def end_unhandled(self) -> None:
        """End a body whose failures Python would handle with code that has not been traced."""
        with self.ending([True]):
            pass

    def _guarded(self, builder: GraphBuilder, body: list[Node], ending: list[Node] | None) -> list[Node]:
        """Return the body with cleanups. Without `ending`, what Python would do on a failure is not known."""
        note = located(
            f"The graph could not run all of this {self._what} after the failure, because what it does"
            " depends on how far the body got. Put the statement around the call of the `tf.function`.",
            self._line,
        )
        if ending is None:
            return self._covered(builder, body, [], note)
        needed = _makers(ending)
        count = max((i + 1 for i, node in enumerate(body) if node in needed), default=0)
        early = self._covered(builder, body[:count], ending, note) if count else []
        return early + self._covered(builder, body[count:], ending, "")

    def _covered(self, builder: GraphBuilder, part: list[Node], ending: list[Node], note: str) -> list[Node]:
        """Return a part of the body, inside a cleanup that does as much of the ending as it can."""

        def cleanup() -> list[Tensor]:
            _repeat(ending, set(part))
            return []

        place = len(builder.nodes)
        failing = apply(FAILING, block=self._block, note=note)
        control_flow.bind_cond(failing, trace(cleanup, role="branch"), trace(list, role="branch"))
        self.leave()
        *before, after = builder.nodes[place:]
        del builder.nodes[place:]
        return [*before, *part, after]
