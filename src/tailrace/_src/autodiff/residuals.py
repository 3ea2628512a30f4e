"""How the gradient of a branch or loop gets values from inside the forward graph.

They are not kept until a gradient is asked for: then the forward node, whose builder is still open, is
replaced by one that also returns them, a loop's in lists. Lists are differentiable, so doing the same again
gives the next order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tailrace._src.autodiff.backprop import FullRecorder, Origin, Recorder, Sums
from tailrace._src.autodiff.origins import backprop_inside, with_aliases
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import context, using
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.primitive import Kind
from tailrace._src.core.records import Record
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.primitives.array.indexing import SLICE
from tailrace._src.primitives.convert import CONSTANT
from tailrace._src.primitives.replay import reapply, replay


class Forward:
    """A branch or loop body traced again under a tape, and left open to take more results.

    `active` are the positions of the inputs that want a gradient, and `asked` those of the results whose
    origins are wanted.
    """

    def __init__(
        self,
        owner: GraphBuilder,
        graph: Graph,
        carries: int,
        captured: Sequence[Tensor],
        active: Sequence[int],
        asked: Sequence[int],
    ) -> None:
        self.builder = GraphBuilder(owner, "loop" if carries else "branch")
        # The branch or loop around this one, if that is being differentiated too.
        around = context.builder
        self.outer: Forward | None = around.forward if isinstance(around, Backward) else None
        self.is_repeated: bool = bool(carries) or (self.outer is not None and self.outer.is_repeated)
        self.inputs = [*(self.builder.parameter(x._type) for x in graph.parameters[:carries]), *captured]
        self.sources = [self.inputs[i] for i in active]
        self.asked = asked
        self.tape = FullRecorder() if asked else Recorder()
        self.tape.follow(self.sources)
        with using(self.builder, (self.tape,)):
            self.results = replay(graph, self.inputs)
        # A result may be a source at the next order, so the backward graph must use that very value.
        self.returned = set(map(id, with_aliases(self.results)))
        # Values that are the same in every iteration are computed again instead of stacked.
        self.invariant: set[int] = set()
        if carries:
            self._find_invariants()

    def _find_invariants(self) -> None:
        for node in self.builder.nodes:
            if not node.effect and not node.primitive.restage and all(map(self.is_invariant, node.operands)):
                self.invariant.update(map(id, node.outputs))

    def backprop(self, sums: Sums) -> dict[int, Origin]:
        """Carry gradients back to the inputs. Return the origins of the results that were asked about."""
        asked = [self.results[i] for i in self.asked]
        found = backprop_inside(self.tape.records, sums, self.sources, asked, self.inputs)
        return dict(zip(self.asked, found))

    def is_invariant(self, x: SymbolicTensor) -> bool:
        return x._origin is not None or id(x) in self.invariant

    def varies(self, x: Tensor) -> bool:
        """Whether the nearest loop around this graph would have to keep `x` for each iteration."""
        if type(x) is not SymbolicTensor or not self.is_repeated:
            return False
        if x._origin is not None:
            return self.varies(x._origin)
        if x._owner is self.builder:
            return id(x) not in self.invariant
        return self.builder.role == "branch" and self.outer is not None and self.outer.varies(x)

    def is_cheap(self, x: SymbolicTensor) -> bool:
        """Whether to compute `x` again from its operands, which costs less than keeping it."""
        node = x._node
        if id(x) in self.returned and x.dtype.kind in "fc":
            return False
        if node is None or id(x) in self.invariant:
            return node is not None
        if node.primitive is SLICE:
            return self.is_invariant(node.operands[0]) and not self.varies(node.operands[0])
        return node.primitive.kind is Kind.VIEW or node.primitive is CONSTANT


class Backward(GraphBuilder):
    """Traces a backward graph. A value of the forward graph that it uses is fetched by `keep`."""

    def __init__(self, forward: Forward, keep: Callable[[SymbolicTensor], Tensor]) -> None:
        super().__init__(context.builder, forward.builder.role)
        self.forward, self.keep = forward, keep
        self.restored: dict[int, Tensor] = {}

    def capture(self, tensor: Tensor) -> SymbolicTensor:
        if type(tensor) is SymbolicTensor and tensor._owner is self.forward.builder:
            with self:
                tensor = self._restore(tensor)
        return super().capture(tensor)

    def _restore(self, x: SymbolicTensor) -> Tensor:
        # An explicit stack, because a chain of invariant values can be long.
        stack = [x]
        while stack:
            top = stack.pop()
            if id(top) in self.restored:
                continue
            if top._origin is not None:
                self.restored[id(top)] = top._origin
            elif top._node is None or not self.forward.is_cheap(top):
                self.restored[id(top)] = self.keep(top)
            elif missing := [y for y in top._node.operands if id(y) not in self.restored]:
                stack += [top, *missing]
            else:
                outputs = reapply(top._node, [self.restored[id(y)] for y in top._node.operands], replay)
                self.restored.update(zip(map(id, top._node.outputs), outputs))
        return self.restored[id(x)]


def owner_of(record: Record) -> GraphBuilder:
    output = record.outputs[0]
    assert isinstance(output, SymbolicTensor)
    return output._owner


def _move_ahead(nodes: list[Node], end: int, node: Node | None) -> int:
    """Move the nodes from `end` on to just before an earlier one, and return where that now is."""
    added, nodes[end:] = nodes[end:], []
    place = next(i for i in reversed(range(end)) if nodes[i] is node)
    nodes[place:place] = added
    return place + len(added)


def replace_node(
    record: Record, operands: Callable[[], Sequence[Tensor]], attrs: dict[str, Any], extra: Sequence[Tensor]
) -> None:
    """Put a node with more outputs in place of the record's, after whatever `operands` adds."""
    owner, old = owner_of(record), record.node
    assert old is not None
    end = len(owner.nodes)
    with owner:
        record.operands = operands()
    record.attrs, record.outputs = attrs, [*record.outputs, *extra]
    outputs = [y for y in record.outputs if isinstance(y, SymbolicTensor)]
    record.node = old.replace(
        operands=[owner.capture(x) for x in record.operands], attrs=attrs, outputs=outputs
    )
    for y in outputs:
        y._node = record.node
    owner.nodes[_move_ahead(owner.nodes, end, old)] = record.node
    for tape in record.listeners:
        tape.follow(extra)


def ahead_of(record: Record, compute: Callable[[], Tensor]) -> Tensor:
    """Compute a value in the forward graph, just before the record's node."""
    owner = owner_of(record)
    end = len(owner.nodes)
    with owner:
        value = compute()
    _move_ahead(owner.nodes, end, record.node)
    return value


def distinct(operands: Sequence[Tensor], positions: Sequence[int]) -> list[int]:
    """Keep one position for each tensor, as its gradient is one sum."""
    return list({id(operands[i]): i for i in positions}.values())
