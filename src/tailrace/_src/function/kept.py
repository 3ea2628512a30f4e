"""Which values a compiled call under a tape hands to its gradient, so that they are not computed twice.

It keeps what is costly: products, convolutions and factorisations. What lies between them is elementwise or
nearly so, and fuses into the gradient for about what reading it would cost. The choice needs only the forward
graph, so a call that is never differentiated traces and compiles no gradient.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from tailrace._src.autodiff.custom import pass_through
from tailrace._src.core.context import context, using
from tailrace._src.core.graph import Graph, Node, per_graph
from tailrace._src.core.primitive import Kind
from tailrace._src.core.records import notify
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.core.types import TensorType, is_differentiable
from tailrace._src.passes.prune import prune
from tailrace._src.primitives.linalg.matmul import MATMUL
from tailrace._src.primitives.nn.attention import ATTENTION
from tailrace._src.primitives.nn.convolution import conv
from tailrace._src.primitives.replay import Run
from tailrace._src.primitives.sizes import DIM

Step = Callable[[Node, Sequence[Tensor], Run], Sequence[Tensor]]
# To hand a value over takes 2 microseconds, which is the time of about this many multiplications.
_LEAST_WORK = 1 << 17
# With fewer terms than this, to compute an element again is as quick as to store it and read it.
_LEAST_DEPTH = 32
# A product that is so many times its operands' size, as attention's scores are, needs this many to be kept.
_WIDE, _LEAST_WIDE_DEPTH = 4, 256
_UNKNOWN_SIZE = 64


def _count(shape: Sequence[int | None] | None) -> int:
    return math.prod(_UNKNOWN_SIZE if n is None else n for n in shape or ())


def _is_costly(node: Node) -> bool:
    primitive = node.primitive
    if primitive is not MATMUL and primitive not in conv.primitives:
        return primitive is ATTENTION or primitive.kind in (Kind.MATRIX, Kind.LIBRARY)
    a, b, y = (x._type.shape or () for x in (*node.operands[:2], node.outputs[0]))
    if primitive is MATMUL:
        depth = _count(b[node.attrs["batch"] :][: node.attrs["inner"]])
    else:
        depth = _count(b) // max(1, _count(y[-1:]))
    grows_faster = y.count(None) > max(a.count(None), b.count(None))
    is_wide = grows_faster or _count(y) > _WIDE * max(_count(a), _count(b))
    return depth >= (_LEAST_WIDE_DEPTH if is_wide else _LEAST_DEPTH) and depth * _count(y) >= _LEAST_WORK


def _can_cross(x: Tensor) -> bool:
    return type(x._type) is TensorType and x._type.shape is not None and x.dtype.kind in "biufc"


def _differentiated(graph: Graph, watched: Sequence[bool]) -> set[Node]:
    """Return the nodes that a gradient may pass on its way from a result to a watched parameter."""
    active = {id(x) for x, is_watched in zip(graph.parameters, watched) if is_watched}
    for node in graph.nodes:
        if node.primitive.gradient != () and not active.isdisjoint(map(id, node.operands)):
            active.update(id(y) for y in node.outputs if is_differentiable(y._type))
    useful, found = active.intersection(map(id, graph.results)), set()
    for node in reversed(graph.nodes):
        if not useful.isdisjoint(map(id, node.outputs)):
            useful |= active.intersection(map(id, node.operands))
            found.add(node)
    return found


@per_graph
def kept_values(graph: Graph, watched: tuple[bool, ...]) -> tuple[SymbolicTensor, ...]:
    """Choose the values to keep, given which parameters the tapes watch."""
    if any(type(x._type) is TensorType and x._type.shape is None for x in graph.parameters):
        # The gradient is specialised to a call's ranks, and must fold whatever follows from them.
        return ()
    graph = prune(graph)
    differentiated = _differentiated(graph, watched)
    kept: dict[int, SymbolicTensor] = {}
    # Where no gradient goes, as in frozen layers, only the last values matter. By the id of each that
    # follows costly work, this has the one to keep for it.
    ends: dict[int, SymbolicTensor] = {}
    for node in graph.nodes:
        sources = [ends[id(x)] for x in node.operands if id(x) in ends]
        if node in differentiated:
            own = node.outputs if _is_costly(node) and all(map(_can_cross, node.outputs)) else ()
            kept.update((id(x), x) for x in (*sources, *own))
        elif node.primitive.kind is Kind.VIEW:
            ends.update((id(y), x) for y, x in zip(node.outputs, sources))
        elif node.primitive is not DIM and (sources or node.primitive.restage or _is_costly(node)):
            ends.update((id(y), y) for y in node.outputs if _can_cross(y))
    return tuple(kept.values())


def reusing(step: Step, kept: Sequence[Tensor], values: Sequence[Tensor]) -> Step:
    """Return a step for `replay` that gives these values for the kept ones, with the same gradients.

    Their nodes stay, for the next order to go through, and the optimiser drops them.
    """
    known = dict(zip(map(id, kept), values))

    def reuse(node: Node, operands: Sequence[Tensor], run: Run) -> Sequence[Tensor]:
        def replaced() -> list[Tensor]:
            pairs = zip(node.outputs, step(node, operands, run))
            return [pass_through(known[id(old)], y) if id(old) in known else y for old, y in pairs]

        if known.keys().isdisjoint(map(id, node.outputs)):
            return step(node, operands, run)
        if not _is_costly(node):
            return replaced()
        # Its gradient rule may use its outputs, so the tapes must hear of the kept ones instead.
        with using(context.builder):
            outputs = replaced()
        notify(node.primitive, *node.bind(operands), outputs)
        return outputs

    return reuse if known else step
