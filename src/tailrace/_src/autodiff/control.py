"""Gradients of branches and loops.

The backward graph needs values from inside the forward one. They are not kept until a gradient is asked
for: then the forward node, whose builder is still open, is replaced by one that also returns them, a
loop's in lists. Lists are differentiable, so doing the same again gives the next order.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from tailrace._src.autodiff import scatters
from tailrace._src.autodiff.backprop import Recorder, Sums, backprop
from tailrace._src.autodiff.flow import cond_flow, flow, loop_flow, reached_from
from tailrace._src.core import dtypes, types
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import context, using
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.records import Record
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.core.types import CellType, ListType, TensorType, Type
from tailrace._src.primitives import indexing as ix
from tailrace._src.primitives import lists
from tailrace._src.primitives.control import COND, WHILE, bind_cond, bind_while, share_captures
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.deferred import DEFERRED, op, suggest_ranks
from tailrace._src.primitives.elementwise import identity
from tailrace._src.primitives.gather import SCATTER, gather, scatter_backward
from tailrace._src.primitives.replay import reapply, replay
from tailrace._src.primitives.sizes import SIZE


class _Forward:
    """A branch or loop body traced again under a tape, and left open to take more results."""

    def __init__(
        self,
        owner: GraphBuilder,
        graph: Graph,
        carries: int,
        captured: Sequence[Tensor],
        active: Sequence[int],
    ) -> None:
        self.builder = GraphBuilder(owner, "loop" if carries else "branch")
        # The branch or loop around this one, if that is being differentiated too.
        self.outer: _Forward | None = (
            context.builder.forward if isinstance(context.builder, _Backward) else None
        )
        self.is_repeated: bool = bool(carries) or (self.outer is not None and self.outer.is_repeated)
        self.inputs = [*(self.builder.parameter(x._type) for x in graph.parameters[:carries]), *captured]
        self.sources = [self.inputs[i] for i in active]
        self.tape = Recorder()
        self.tape.follow(self.sources)
        with using(self.builder, (self.tape,)):
            self.results = replay(graph, self.inputs)
        # Values that are the same in every iteration are computed again instead of stacked.
        self.invariant: set[int] = set()
        for node in self.builder.nodes if carries else ():
            if not node.effect and not node.primitive.restage and all(map(self.is_invariant, node.operands)):
                self.invariant.update(map(id, node.outputs))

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
        if node is None or id(x) in self.invariant:
            return node is not None
        if node.primitive.name == "slice":
            return self.is_invariant(node.operands[0]) and not self.varies(node.operands[0])
        return node.primitive.kind == "view" or node.primitive.name == "constant"


class _Backward(GraphBuilder):
    """Traces a backward graph. A value of the forward graph that it uses is fetched by `keep`."""

    def __init__(self, forward: _Forward, keep: Callable[[SymbolicTensor], Tensor]) -> None:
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


def _owner(record: Record) -> GraphBuilder:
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
    owner, old = _owner(record), record.node
    assert old is not None
    end = len(owner.nodes)
    with owner:
        record.operands = operands()
    record.attrs, record.outputs = attrs, [*record.outputs, *extra]
    outputs = [y for y in record.outputs if isinstance(y, SymbolicTensor)]
    record.node = Node(old.primitive, [owner.capture(x) for x in record.operands], attrs, outputs, old.source)
    for y in outputs:
        y._node = record.node
    owner.nodes[_move_ahead(owner.nodes, end, old)] = record.node
    for tape in record.listeners:
        tape.follow(extra)


def _gradient_type(type_: Type) -> Type:
    if isinstance(type_, ListType):
        return ListType(_gradient_type(type_.element), type_.blank)
    return TensorType(type_.dtype, type_.shape) if isinstance(type_, CellType) else type_


def _or_zeros(g: Tensor | None, x: Tensor) -> Tensor:
    return lists.zeros_like(x) if g is None else g


def _distinct(operands: Sequence[Tensor], positions: Sequence[int]) -> list[int]:
    """Keep one position for each tensor, as its gradient is one sum."""
    return list({id(operands[i]): i for i in positions}.values())


def _while_backward(
    record: Record, gs: Sequence[Tensor | None], wanted: Sequence[bool], sums: Sums
) -> tuple[()]:
    body, operands, outputs = record.attrs["body"], record.operands, record.outputs
    owner, count, reach = _owner(record), len(outputs), loop_flow(body)
    useful, varied = reached_from(reach, gs), sum(1 << i for i, want in enumerate(wanted) if want)
    carries = [i for i in range(count) if useful >> i & 1 and reach[i] & varied]
    captures = _distinct(operands, [i for i in range(count, len(operands)) if (useful & varied) >> i & 1])
    if not carries:
        return ()
    forward = _Forward(owner, body, count, operands[count:], carries + captures)
    trips = SymbolicTensor(SIZE, owner)
    kept: list[tuple[SymbolicTensor, SymbolicTensor]] = []

    def keep(x: SymbolicTensor) -> Tensor:
        kept.append((x, SymbolicTensor(ListType(x._type), owner)))
        # Index instead of popping: a persistent tape may run this loop twice.
        return lists.get(kept[-1][1], iteration)

    with _Backward(forward, keep) as builder:
        builder.parameter(TensorType(dtypes.bool_, ()))
        iteration = builder.parameter(SIZE) - 1
        inner = Sums()
        # A capture's running total goes in first, so that a gather adds into it in place.
        totals = [builder.parameter(_gradient_type(operands[i]._type)) for i in captures]
        for i, total in zip(captures, totals):
            inner.add(operands[i], total)
        for i in carries:
            inner.add(forward.results[i], builder.parameter(_gradient_type(body.parameters[i]._type)))
        backprop(forward.tape.records, inner, forward.sources)
        found = [_or_zeros(inner.get(forward.inputs[i]), forward.inputs[i]) for i in captures + carries]
        backward = builder.finish([iteration > 0, iteration, *found])

    with forward.builder as extended:
        index = extended.parameter(SIZE)
        stacks = [lists.put(extended.parameter(stack._type), index, x, fresh=True) for x, stack in kept]
        graph, captured = extended.finish([*forward.results, index + 1, *stacks])

    def new_operands() -> list[Tensor]:
        return [
            *operands[:count],
            convert(0, dtypes.int64),
            *(lists.new(x._type) for x, _ in kept),
            *captured,
        ]

    replace_node(record, new_operands, {"body": graph}, [trips, *(stack for _, stack in kept)])
    initial = [_or_zeros(sums.pop(operands[i]), operands[i]) for i in captures]
    initial += [_or_zeros(gs[i], outputs[i]) for i in carries]
    for i, g in zip(captures + carries, bind_while([trips > 0, trips, *initial], backward)[2:]):
        if wanted[i]:
            sums.add(operands[i], g)
    return ()


def _is_small(type_: Type) -> bool:
    return isinstance(type_, TensorType) and types.is_static(type_.shape) and math.prod(type_.shape) <= 16  # type: ignore[arg-type]


def _cond_backward(
    record: Record, gs: Sequence[Tensor | None], wanted: Sequence[bool], sums: Sums
) -> tuple[()]:
    (condition, *captured), owner = record.operands, _owner(record)
    useful = reached_from(cond_flow(**record.attrs), gs)
    active = _distinct(captured, [i for i in range(len(captured)) if useful >> i + 1 & 1 and wanted[i + 1]])
    if not active:
        return ()
    forwards = [_Forward(owner, record.attrs[name], 0, captured, active) for name in ("on_true", "on_false")]
    totals = [sums.pop(captured[i]) for i in active]
    kept: list[tuple[SymbolicTensor, SymbolicTensor]] = []

    def keep(x: SymbolicTensor) -> Tensor:
        # The other branch must return something too, and an empty list costs it nothing.
        boxed = not _is_small(x._type)
        kept.append((x, SymbolicTensor(ListType(x._type) if boxed else x._type, owner)))
        return lists.get(kept[-1][1], 0) if boxed else kept[-1][1]

    backwards = []
    for forward in forwards:
        with _Backward(forward, keep) as builder:
            inner = Sums()
            for x, g in (*zip(forward.sources, totals), *zip(forward.results, gs)):
                if g is not None:
                    inner.add(x, g)
            backprop(forward.tape.records, inner, forward.sources)
            backwards.append(builder.finish([_or_zeros(inner.get(x), x) for x in forward.sources]))

    def residual(x: SymbolicTensor) -> Tensor:
        if _is_small(x._type):
            return x if x._owner is context.builder else ix.zeros(x.shape.as_list(), x.dtype)
        box = lists.new(x._type)
        return lists.put(box, 0, x, fresh=True) if x._owner is context.builder else box

    closures = []
    for forward in forwards:
        with forward.builder as extended:
            closures.append(extended.finish([*forward.results, *(residual(x) for x, _ in kept)]))
    (on_true, on_false), now_captured = share_captures(closures)
    attrs = {"on_true": on_true, "on_false": on_false}
    replace_node(record, lambda: [condition, *now_captured], attrs, [output for _, output in kept])
    for i, g in zip(active, bind_cond(condition, *backwards)):
        sums.add(captured[i], g)
    return ()


def _ahead_of(record: Record, compute: Callable[[], Tensor]) -> Tensor:
    """Compute a value in the forward graph, just before the record's node."""
    owner = _owner(record)
    end = len(owner.nodes)
    with owner:
        value = compute()
    _move_ahead(owner.nodes, end, record.node)
    return value


def _scatter_backward(record: Record, gs: Sequence[Tensor], wanted: Sequence[bool], sums: Sums) -> list[Any]:
    builder = context.builder
    if not (isinstance(builder, _Backward) and builder.forward.is_repeated and scatters.is_sparse(record)):
        return scatter_backward(record, gs, wanted, sums)
    x, _, *indices = record.operands
    old = _ahead_of(record, lambda: gather(x, indices, record.attrs["axis"]))
    return scatters.sparse_gradients(record, gs[0], old)


def _deferred_backward(
    record: Record, gs: Sequence[Tensor | None], wanted: Sequence[bool], _: Sums
) -> list[Any]:
    call, operands = record.attrs["call"], record.operands[: record.attrs["count"]]
    useful = reached_from(flow(record.attrs["probe"]), gs)
    active = [i for i in range(len(operands)) if wanted[i] and useful >> i & 1]

    @op
    def gradient(operands: Sequence[Tensor], gs: Sequence[Tensor | None]) -> list[Tensor]:
        # Fresh tensors, because one tensor may be several operands.
        own = [identity(x) if i in active and x.dtype.kind != "o" else x for i, x in enumerate(operands)]
        sources, tape, inner = [own[i] for i in active], Recorder(), Sums()
        tape.follow(sources)
        with using(context.builder, (*context.tapes, tape)):
            results = call(*own)
        for y, g in zip(results, gs):
            if g is not None:
                inner.add(y, g)
        backprop(tape.records, inner, sources)
        return [_or_zeros(inner.get(x), x) for x in sources]

    # These ranks are known to trace, and with many operands few others do.
    probe = record.attrs["probe"]
    suggest_ranks([*operands, *gs], [*probe.parameters[: len(operands)], *probe.results])
    found = dict(zip(active, gradient(list(operands), list(gs))))
    return [found.get(i) for i in range(len(operands))]


WHILE.backward, COND.backward, DEFERRED.backward = _while_backward, _cond_backward, _deferred_backward
SCATTER.backward = _scatter_backward
