"""Takes out of a loop its reads of variables that it does not write, and all that follows from those alone.

They are invariant only until another thread or a signal handler assigns to one. So the loop becomes two. The
outer one reads and computes, and the inner one does the rest, until it is over or the host reports a change.
"""

from __future__ import annotations

from tailrace._src.core.graph import Graph, Node, per_graph
from tailrace._src.core.primitive import Effect
from tailrace._src.passes.options import enabled
from tailrace._src.passes.simplify import may_fail
from tailrace._src.primitives.control.early_reads import is_loop
from tailrace._src.primitives.control.effects import READ


def outer_body(loop: Node) -> Graph:
    """Return the body of the outer loop, or the loop's own if there is nothing to take out."""
    body: Graph = loop.attrs["body"]
    if Effect.READ not in body.effect or Effect.CALLBACK in body.effect or not enabled("loop_optimization"):
        return body
    return _split(body, loop)


# Lowering may take several passes, and knows a loop by its node.
@per_graph
def _split(body: Graph, loop: Node) -> Graph:
    """Both graphs keep the body's own tensors, so that each list stays in its family."""
    count = len(body.results)
    invariant = {id(x): x for i, x in enumerate(body.parameters) if i >= count and i not in body.written}
    ahead, rest, is_after_loop = list[Node](), list[Node](), False
    for node in body.nodes:
        # What is read after an inner loop may be newer than what that loop saw, but never older.
        is_after_loop = is_after_loop or is_loop(node)
        can_move = not is_after_loop if node.primitive is READ else _is_harmless(node)
        if can_move and all(id(x) in invariant for x in node.operands):
            ahead.append(node)
            invariant.update((id(y), y) for y in node.outputs)
        else:
            rest.append(node)
    if not any(node.primitive is READ for node in ahead):
        return body
    used = {id(x) for x in (*body.results, *(x for node in rest for x in node.operands))}
    given = [*body.parameters[count:], *(y for node in ahead for y in node.outputs)]
    operands = [*body.parameters[:count], *(x for x in given if id(x) in used)]
    attrs = {"body": Graph(operands, rest, body.results), "is_resumed": True}
    inner = loop.replace(operands=operands, attrs=attrs)
    return Graph(body.parameters, [*ahead, inner], loop.outputs)


def _is_harmless(node: Node) -> bool:
    return node.primitive.is_movable and not may_fail(node.primitive, node.operands)
