"""Running a graph for a whole batch of examples at once.

A batched tensor has the batch as its first axis, and a batched list holds batched entries. What does not
depend on the example is computed once. A node with no rule runs in a loop over the batch. Where even that
cannot work, because shapes differ between examples, the loop moves outwards.

A branch or loop whose condition differs between examples runs in such a loop too, which native code shares
among threads and lanes. Only if it multiplies by shared weights is it batched, with a mask.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from tailrace._src.autodiff.custom import CUSTOM, with_gradient
from tailrace._src.core import types
from tailrace._src.core.builder import trace
from tailrace._src.core.context import on_behalf_of
from tailrace._src.core.dispatch import static_size
from tailrace._src.core.graph import Closure, Graph, Node, per_graph
from tailrace._src.core.primitive import Effect, Kind
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.core.types import ListType, TensorType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.array.gather import gather
from tailrace._src.primitives.batching import Batching, Unbatchable
from tailrace._src.primitives.control.control_flow import COND, WHILE, cond, loop, repeat
from tailrace._src.primitives.control.effects import PRINT
from tailrace._src.primitives.control.scan import scan_loop
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.linalg.matmul import MATMUL
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.nn.convolution import conv
from tailrace._src.primitives.replay import reapply, replay
from tailrace._src.primitives.sizes import DIM, Size, dims

Flags = Sequence[bool]

# Every example gives these the same result, even for a batched operand.
_MEASURES = (DIM, lists.LENGTH, lists.HAS)
# With this many shared weights, one product for the batch beats one for each example that is left.
# Both sides of a branch take the whole batch, which pays only once the weights outgrow the cache.
_LEAST_WEIGHTS = {WHILE: 1 << 11, COND: 1 << 17}


def _result_flags(graph: Graph, flags: Flags) -> list[bool]:
    """Say which results are batched, given which parameters are."""
    batched = _batched_values(graph, *flags)
    return [id(y) in batched for y in graph.results]


@per_graph
def _batched_values(graph: Graph, *flags: bool) -> set[int]:
    batched = {id(x) for x, flag in zip(graph.parameters, flags) if flag}
    for node in graph.nodes:
        incoming = [id(x) in batched for x in node.operands]
        if any(incoming):
            batched.update(id(y) for y, flag in zip(node.outputs, _output_flags(node, incoming)) if flag)
    return batched


def _output_flags(node: Node, flags: Flags) -> list[bool]:
    count = len(node.outputs)
    if node.primitive is COND and not flags[0]:
        return [a or b for a, b in zip(*(_result_flags(graph, flags[1:]) for graph in node.graphs))]
    if node.primitive is WHILE:
        carries = list(flags[:count])
        while not carries[0]:
            after = _result_flags(node.attrs["body"], [*carries, *flags[count:]])
            if (wider := [a or b for a, b in zip(carries, after)]) == carries:
                return carries
            carries = wider
    return [node.primitive not in _MEASURES] * count


def _batched_type(type_: Type, size: Size) -> Type:
    if isinstance(type_, ListType):
        return ListType(_batched_type(type_.element, size), type_.blank)
    return TensorType(type_.dtype, None if type_.shape is None else (static_size(size), *type_.shape))


def _lift(x: Tensor, size: Size) -> Tensor:
    """Repeat a tensor or list for every example."""
    if x._type.shape is None:
        raise Unbatchable
    if not isinstance(x._type, ListType):
        return ix.broadcast(x, [size, *dims(x)])

    def copy(i: Size, items: Tensor) -> list[Tensor]:
        def present() -> list[Tensor]:
            return [lists.put(items, i, _lift(lists.get(x, i), size), fresh=True)]

        return cond(lists.has(x, i), present, lambda: [items])

    empty = lists.new(_batched_type(x._type.element, size), lists.length(x), x._type.blank)
    return empty if x._type.blank else repeat(lists.length(x), copy, [empty])[0]


def _lifted(values: Sequence[Tensor], have: Flags, want: Flags, size: Size) -> list[Tensor]:
    return [_lift(x, size) if wanted and not had else x for x, had, wanted in zip(values, have, want)]


def _batch_graph(graph: Graph, operands: Sequence[Tensor], flags: Flags, size: Size, want: Flags) -> Any:
    """Replay a graph on batched operands. `want` says which results must be batched."""
    batched = _batched_values(graph, *flags)
    values = dict(zip(map(id, graph.parameters), operands))
    for node in graph.nodes:
        arguments = [values[id(x)] for x in node.operands]
        incoming = [id(x) in batched for x in node.operands]
        with on_behalf_of(node):
            if any(incoming):
                outputs = _batch_node(node, arguments, incoming, size)
            else:
                outputs = reapply(node, arguments, replay)
            for old, new in zip(node.outputs, outputs, strict=True):
                shape = old._type.shape
                if isinstance(old._type, TensorType) and shape is not None:
                    new = ix.refine(new, (None, *shape) if id(old) in batched else shape)
                values[id(old)] = new
    return _lifted([values[id(y)] for y in graph.results], _result_flags(graph, flags), want, size)


def _batch_node(node: Node, operands: Sequence[Tensor], flags: Flags, size: Size) -> Sequence[Tensor]:
    try:
        return _by_rule(node, operands, flags, size)
    except Unbatchable:
        can_split = not any(flag and isinstance(x._type, ListType) for x, flag in zip(operands, flags))
        can_stack = all(
            isinstance(y._type, TensorType) and types.is_static(y._type.shape) for y in node.outputs
        )
        if not (can_split and can_stack and all(_output_flags(node, flags))):
            raise
    return _one_by_one(lambda *xs: reapply(node, xs, replay), operands, flags, size)


def _by_rule(node: Node, operands: Sequence[Tensor], flags: Flags, size: Size) -> Sequence[Tensor]:
    primitive = node.primitive
    if any(x._type.shape is None for x in (*operands, *node.outputs)):
        raise Unbatchable
    if primitive in _HIGHER_ORDER:
        return _HIGHER_ORDER[primitive](node, operands, flags, size)
    own, attrs = node.bind(operands)
    own_flags, size_flags = node.bind(flags)
    varying = {name for name in primitive.sizes if any(flag is True for flag in size_flags[name])}
    if varying and not (varying == {"start"} and primitive in (ix.SLICE, ix.UPDATE_SLICE)):
        raise Unbatchable
    if rule := primitive.batch or (ix.broadcasting if primitive.kind is Kind.ELEMENTWISE else None):
        result = rule(Batching(primitive, size, own_flags, lambda x: _lift(x, size)), *own, **attrs)
        if result is not None:
            return result if primitive.multiple else [result]
    if (expand := primitive.expand) is None:
        raise Unbatchable

    def expanded(*parameters: Tensor) -> Any:
        arguments, bound = node.bind([p if flag else x for p, x, flag in zip(parameters, operands, flags)])
        if (result := expand(*arguments, **bound)) is None:
            raise Unbatchable
        return result if primitive.multiple else [result]

    graph, captured = trace(expanded, [x._type for x in node.operands])
    inner_flags = [*flags, *[False] * len(captured)]
    return _batch_graph(graph, [*operands, *captured], inner_flags, size, [True] * len(node.outputs))  # type: ignore[no-any-return]


def _batch_cond(node: Node, operands: Sequence[Tensor], flags: Flags, size: Size) -> Sequence[Tensor]:
    if flags[0]:
        return _masked_cond(node, operands, flags, size)
    arguments = operands[1:], flags[1:], size, _output_flags(node, flags)
    branches = (
        functools.partial(_batch_graph, node.attrs[name], *arguments) for name in ("on_true", "on_false")
    )
    return cond(operands[0], *branches)


def _batch_while(node: Node, operands: Sequence[Tensor], flags: Flags, size: Size) -> Sequence[Tensor]:
    carried, count = _output_flags(node, flags), len(node.outputs)
    if carried[0]:
        return _masked_while(node, operands, flags, size)

    def step(*carries: Tensor) -> Any:
        arguments = [*carries, *operands[count:]]
        return _batch_graph(node.attrs["body"], arguments, [*carried, *flags[count:]], size, carried)

    return loop(step, _lifted(operands[:count], flags, carried, size))


def _check_masking(node: Node, flags: Flags) -> None:
    """Raise unless a mask is possible, and worth the work for the examples that it leaves out."""
    if any(isinstance(x._type, ListType) or x.dtype.kind == "s" for x in (*node.operands, *node.outputs)):
        raise Unbatchable
    if not all(types.is_static(y._type.shape) for y in node.outputs):
        raise Unbatchable
    least = _LEAST_WEIGHTS[node.primitive]
    for graph in node.graphs:
        batched = _batched_values(graph, *flags[len(flags) - len(graph.parameters) :])
        for product in (inner for inner in graph.nodes if inner.primitive in (MATMUL, conv.forward)):
            shared = [x._type.shape or () for x in product.operands[:2] if id(x) not in batched]
            if len(shared) == 1 and math.prod(n or least for n in shared[0]) >= least:
                return
    raise Unbatchable


def _where(mask: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return ew.select(ix.widen(mask, rank_of(x) - 1), x, y)


def _for_some(graph: Graph, mask: Tensor, operands: Sequence[Tensor], flags: Flags, size: Size) -> Any:
    """Run a graph for the examples that a mask picks, of which there is at least one.

    The others repeat the first of those. So they cannot fail, nor run for ever, nor put NaN in a gradient.
    """
    first = reduce(ew.select(mask, ix.iota(size), size), [0], "minimum")
    arguments = [
        _where(mask, x, gather(ew.stop_gradient(x), [first])) if flag else x
        for x, flag in zip(operands, flags)
    ]
    return _batch_graph(graph, arguments, flags, size, [True] * len(graph.results))


def _masked_cond(node: Node, operands: Sequence[Tensor], flags: Flags, size: Size) -> Sequence[Tensor]:
    _check_masking(node, flags)

    def side(graph: Graph, mask: Tensor) -> list[Tensor]:
        return cond(
            reduce(mask, [0], "maximum"),
            lambda: _for_some(graph, mask, operands[1:], flags[1:], size),
            lambda: [ix.zeros([size, *dims(y)], y.dtype) for y in node.outputs],
        )

    taken, others = side(node.attrs["on_true"], operands[0]), side(node.attrs["on_false"], ~operands[0])
    return [_where(operands[0], x, y) for x, y in zip(taken, others)]


def _masked_while(node: Node, operands: Sequence[Tensor], flags: Flags, size: Size) -> Sequence[Tensor]:
    count = len(node.outputs)
    inner_flags = [*[True] * count, *flags[count:]]
    _check_masking(node, inner_flags)

    def step(_: Tensor, *carries: Tensor) -> list[Tensor]:
        results = _for_some(node.attrs["body"], carries[0], [*carries, *operands[count:]], inner_flags, size)
        following = [_where(carries[0], new, old) for new, old in zip(results, carries)]
        return [reduce(following[0], [0], "maximum"), *following]

    initial = _lifted(operands[:count], flags, inner_flags, size)
    return loop(step, [reduce(initial[0], [0], "maximum"), *initial])[1:]


def _batch_custom(node: Node, operands: Sequence[Tensor], flags: Flags, size: Size) -> Sequence[Tensor]:
    """Batching the gradient's graph too, for a tape that is outside the batch."""
    count, gradient, routes = node.attrs["count"], node.attrs["gradient"], node.attrs["routes"]

    def backward(gs: Sequence[Any], _: Flags) -> list[Tensor]:
        if not isinstance(gradient, Graph):
            raise gradient
        first = len(operands) - len(gradient.parameters) + count
        batch = vectorize(gradient, [*gs, *operands[first:]], [*[True] * count, *flags[first:]], size)
        return [g if flags[i] else reduce(g, [0]) for i, g in zip(routes, replay(*batch))]

    results = _lifted(operands[:count], flags, [True] * count, size)
    return with_gradient(results, [operands[i] for i in routes], backward)


_HIGHER_ORDER = {COND: _batch_cond, WHILE: _batch_while, CUSTOM: _batch_custom}


@op
def _example(x: Tensor, index: Size) -> Tensor:
    return ix.take(x, index)


def _one_by_one(
    function: Callable[..., Sequence[Tensor]], operands: Sequence[Tensor], flags: Flags, size: Size
) -> list[Tensor]:
    """Call `function` on each example in a loop, and stack its results."""

    def step(i: Size, _: Sequence[Tensor]) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        return (), function(*(_example(x, i) if flag else x for x, flag in zip(operands, flags)))

    _, stacked = scan_loop(size, step)
    return stacked


def has_ordered_effects(graph: Graph) -> bool:
    """Whether running the graph for each example in turn differs from running it for all at once."""
    changes_state = graph.effect & (Effect.WRITE | Effect.CALLBACK)
    return bool(changes_state) or any(node.primitive is PRINT for node in graph.walk())


def vectorize(
    graph: Graph, operands: Sequence[Tensor], flags: Flags, size: Size, in_order: bool = False
) -> Closure:
    """Return a closure, with no parameters of its own, that gives the graph's results for every example.

    An effect that does not depend on the example happens only once, unless `in_order` asks for a loop.
    """
    if not in_order:
        try:
            return trace(lambda: _batch_graph(graph, operands, flags, size, [True] * len(graph.results)))
        except Unbatchable:
            pass
    return trace(lambda: _one_by_one(lambda *xs: replay(graph, xs), operands, flags, size))
