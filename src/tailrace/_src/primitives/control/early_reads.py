"""Reading a variable ahead of a branch or loop that does not write it.

A loop that reads for itself sees what other threads and signal handlers assign, so most loops do. Reading
ahead is for gradients, which then keep the value just once, and for back ends that nothing can reach while
they run.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tailrace._src.core import dtypes
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import context
from tailrace._src.core.graph import Closure, Graph, Node, per_graph
from tailrace._src.core.primitive import Effect, Kind
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.core.types import CellType
from tailrace._src.primitives.control.effects import READ, read
from tailrace._src.primitives.replay import Run, reapply, replay


def is_loop(node: Node) -> bool:
    """Whether a node is a loop or holds one. Variables may be assigned from outside while it runs."""
    if not node.primitive.restage:
        return False
    return node.primitive.kind is Kind.LOOP or any(is_loop(n) for graph in node.graphs for n in graph.nodes)


def _is_flag(cell: Tensor) -> bool:
    """Whether a variable is of the kind that stops a loop. It has no gradient, and is cheap to keep."""
    return cell._type.shape == () and cell.dtype.kind in "biu"


def deciding_cells(loop: Node) -> list[SymbolicTensor]:
    """Return the variables among a loop's operands that have a say in when it ends."""
    body: Graph = loop.attrs["body"]
    carries, used = {0}, set[int]()
    while True:
        used.update(id(body.results[i]) for i in carries)
        for node in reversed(body.nodes):
            if not used.isdisjoint(map(id, node.outputs)):
                used.update(map(id, node.operands))
        needed = {i for i, x in enumerate(body.parameters) if id(x) in used}
        if (wider := {i for i in needed if i < len(body.results)}) <= carries:
            return [x for i, x in enumerate(loop.operands) if i in needed and type(x._type) is CellType]
        carries |= wider


def may_wait(node: Node) -> bool:
    """Whether a node is or holds a loop that ends when something outside assigns to a scalar variable."""
    if Effect.READ not in node.effect or not is_loop(node):
        return False
    if node.primitive.kind is Kind.LOOP and any(x._type.shape == () for x in deciding_cells(node)):
        return True
    return any(may_wait(inner) for graph in node.graphs for inner in graph.nodes)


def _flags_of(node: Node) -> list[SymbolicTensor]:
    """Return the operands that are flags by which something outside may end a loop, or one inside a node."""
    found = deciding_cells(node) if node.primitive.kind is Kind.LOOP else []
    found += [node.operands[i - len(graph.parameters)] for graph in node.graphs for i in stop_flags(graph)]
    written = set(map(id, node.written()))
    return [x for x in found if _is_flag(x) and id(x) not in written]


@per_graph
def stop_flags(graph: Graph) -> set[int]:
    """Return the positions of the parameters that are such flags."""
    found = {id(x) for node in filter(is_loop, graph.nodes) for x in _flags_of(node)}
    return {i for i, x in enumerate(graph.parameters) if id(x) in found} - graph.written


def switches(node: Node) -> set[int]:
    """Return the ids of a node's boolean flags. An integer is more likely a bound than a request to stop."""
    return {id(x) for x in _flags_of(node) if x.dtype.kind == "b"}


def _unwritten(closures: Sequence[Closure]) -> dict[int, Tensor]:
    """Return the cells that some graphs capture and leave alone, by their ids."""
    if any(Effect.CALLBACK in graph.effect for graph, _ in closures):
        return {}
    written = {id(captured[i - len(graph.parameters)]) for graph, captured in closures for i in graph.written}
    cells = (x for _, captured in closures for x in captured if type(x._type) is CellType)
    return {id(cell): cell for cell in cells if id(cell) not in written}


def _with_snapshots(closure: Closure, snapshots: dict[int, Tensor], role: str) -> Closure:
    """Trace a graph again, with snapshots in place of its reads of some cells, however deep they are."""
    graph, captured = closure

    def step(node: Node, operands: Sequence[Tensor], run: Run) -> Sequence[Tensor]:
        if node.primitive is READ and id(operands[0]) in snapshots:
            return [snapshots[id(operands[0])]]
        return reapply(node, operands, run)

    with GraphBuilder(context.builder, role) as builder:
        own = [builder.parameter(x._type) for x in graph.parameters[: len(graph.parameters) - len(captured)]]
        return builder.finish(replay(graph, [*own, *captured], step))


def _hoisted(closure: Closure, snapshot_of: Callable[[Tensor], Tensor | None]) -> Closure:
    """Make parameters of a graph's reads that come before its first loop. This traces nothing."""
    graph, captured = closure
    outer = {id(inner): x for inner, x in zip(reversed(graph.parameters), reversed(captured))}
    parameters, captured, nodes = list(graph.parameters), list(captured), []
    first_reads: dict[int, SymbolicTensor] = {}
    renamed: dict[int, SymbolicTensor] = {}
    for node in graph.nodes:
        cell = outer.get(id(node.operands[0])) if node.primitive is READ else None
        if cell is None or (snapshot := snapshot_of(cell)) is None:
            if is_loop(node):
                outer = {}
            if renamed and any(id(x) in renamed for x in node.operands):
                operands = [renamed.get(id(x), x) for x in node.operands]
                node = node.replace(operands=operands)
            nodes.append(node)
        elif id(cell) in first_reads:
            renamed[id(node.outputs[0])] = first_reads[id(cell)]
        else:
            first_reads[id(cell)] = node.outputs[0]
            parameters.append(node.outputs[0])
            captured.append(snapshot)
    return Closure(Graph(parameters, nodes, [renamed.get(id(x), x) for x in graph.results]), captured)


def _reading_ahead(closures: Sequence[Closure], cells: dict[int, Tensor], role: str | None) -> list[Closure]:
    """Read some cells now. With the graphs' role, that goes for their reads in and after loops too."""
    snapshots: dict[int, Tensor] = {}

    def snapshot_of(cell: Tensor) -> Tensor | None:
        if id(cell) in cells and id(cell) not in snapshots:
            snapshots[id(cell)] = read(cell)
        return snapshots.get(id(cell))

    changed = []
    for closure in closures:
        own = [x for x in closure.captured if id(x) in cells]
        if role and own and any(map(is_loop, closure.graph.nodes)):
            # Strings have no gradient to gain by it, and a lookup table is not to be read at all.
            for cell in own:
                if cell.dtype is not dtypes.string:
                    snapshot_of(cell)
            changed.append(_with_snapshots(closure, snapshots, role))
        else:
            changed.append(_hoisted(closure, snapshot_of) if own else closure)
    return changed


def for_gradient(closures: Sequence[Closure], role: str) -> list[Closure]:
    """Have the graphs of a branch or loop read ahead, all but their flags."""
    cells = {key: cell for key, cell in _unwritten(closures).items() if not _is_flag(cell)}
    return _reading_ahead(closures, cells, role)


def for_branch(closures: Sequence[Closure]) -> list[Closure]:
    """Have the graphs of a branch read ahead, as far as their first loops."""
    if context.tapes:
        closures = for_gradient(closures, "branch")
    return _reading_ahead(closures, _unwritten(closures), None)


def undisturbed(
    node: Node, operands: Sequence[Tensor], run: Run, but_switches: bool = False
) -> Sequence[Tensor]:
    """A step for `replay`, for a back end on which nothing else assigns to variables while a loop runs."""
    if node.primitive.kind is not Kind.LOOP or Effect.READ not in node.effect:
        return reapply(node, operands, run)
    count = len(node.outputs)
    body = [Closure(node.attrs["body"], list(operands[count:]))]
    spared = switches(node) if but_switches else set()
    live = {id(x) for own, x in zip(node.operands, operands) if id(own) in spared}
    cells = {key: cell for key, cell in _unwritten(body).items() if key not in live}
    ((graph, captured),) = _reading_ahead(body, cells, "loop")
    changed = node.replace(attrs={"body": graph})
    return reapply(changed, [*operands[:count], *captured], run)
