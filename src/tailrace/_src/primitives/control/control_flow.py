"""Branches and loops. Their graphs are closed: every outer value that they use is an operand.

`autodiff.control` adds the gradients.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from tailrace._src.core import dtypes, types
from tailrace._src.core.builder import trace
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import apply_all, static_value
from tailrace._src.core.errors import DTypeError, OperatorNotAllowedInGraphError, OpError, ShapeError
from tailrace._src.core.graph import Closure, Graph
from tailrace._src.core.primitive import Kind, Primitive
from tailrace._src.core.source import Source, located
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.core.types import ListType, TensorType, Type
from tailrace._src.primitives.control import early_reads
from tailrace._src.primitives.control.cleanups import failing_node
from tailrace._src.primitives.control.unknown_rank import DEFERRED
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.replay import Run, replay
from tailrace._src.primitives.sizes import Size

Body = Callable[..., Sequence[Tensor]]


def _check_condition(condition: Type) -> None:
    if condition.dtype is not dtypes.bool_:
        raise DTypeError(f"the condition must be bool, not {condition.dtype.name}")
    if condition.shape != ():
        raise ShapeError(f"the condition must be a scalar, but has shape {condition.shape}")


def _infer_cond(condition: Type, *captured: Type, on_true: Graph, on_false: Graph) -> list[Type]:
    _check_condition(condition)
    return [types.join(a._type, b._type) for a, b in zip(on_true.results, on_false.results, strict=True)]


def _restage_cond(run: Run, condition: Tensor, *captured: Tensor, on_true: Graph, on_false: Graph) -> Any:
    if (known := static_value(condition)) is not None:
        return run(on_true if known else on_false, captured)
    return cond(condition, lambda: run(on_true, captured), lambda: run(on_false, captured))


# Operands: the condition, then the parameters of both branches.
COND = Primitive(
    "cond", _infer_cond, restage=_restage_cond, multiple=True, checks_values=True, kind=Kind.BRANCH
)


def _infer_while(*operands: Type, body: Graph) -> list[Type]:
    _check_condition(operands[0])
    return [parameter._type for parameter in body.parameters[: len(body.results)]]


def _restage_while(run: Run, *operands: Tensor, body: Graph) -> Any:
    count = len(body.results)
    return loop(lambda *carries: run(body, [*carries, *operands[count:]]), operands[:count])


# Operands: the first values of the carries, then the captures. The body maps these to the next carries,
# and runs for as long as the first carry is true.
WHILE = Primitive(
    "while", _infer_while, restage=_restage_while, multiple=True, checks_values=True, kind=Kind.LOOP
)


def share_captures(closures: Sequence[Closure]) -> tuple[list[Graph], list[Tensor]]:
    """Give graphs whose parameters are all captures the same parameters."""
    captured = list({id(x): x for closure in closures for x in closure.captured}.values())
    graphs = []
    for graph, own in closures:
        inner = dict(zip(map(id, own), graph.parameters))
        parameters = [inner[id(x)] if id(x) in inner else _unused_parameter(x._type) for x in captured]
        graphs.append(Graph(parameters, graph.nodes, graph.results))
    return graphs, captured


def _unused_parameter(type_: Type) -> SymbolicTensor:
    return trace(lambda x: (), [type_]).graph.parameters[0]


def bind_cond(condition: Tensor, on_true: Closure, on_false: Closure) -> list[Tensor]:
    """Add a branch between two traced graphs that have no parameters but their captures."""
    # A cleanup runs later than its place in the graph, so it must read variables for itself.
    sides = [on_true, on_false] if failing_node(condition) else early_reads.for_branch([on_true, on_false])
    (true_graph, false_graph), captured = share_captures(sides)
    return apply_all(COND, condition, *captured, on_true=true_graph, on_false=false_graph)


def cond(condition: Tensor, on_true: Body, on_false: Body) -> list[Tensor]:
    """Run one of two functions, which return flat tensors, by a boolean scalar."""
    if context.builder is None:
        return list(on_true() if condition else on_false())
    return bind_cond(condition, trace(on_true, role="branch"), trace(on_false, role="branch"))


def _carry_types(initial: Sequence[Type], body: Graph) -> list[Type]:
    """Join the types that a carry starts with, is traced with, and is given by the body."""
    pairs = zip(initial, body.parameters, body.results)
    return [types.join(types.join(start, old._type), new._type) for start, old, new in pairs]


def _is_blank(type_: Type) -> bool:
    return isinstance(type_, ListType) and type_.blank


def _next_types(initial: Sequence[Type], carried: Sequence[Type], body: Graph) -> list[Type]:
    """Return the types to trace a body with, after a trace with `carried`."""
    wider = _carry_types(carried, body)
    if any(_is_blank(old) and not _is_blank(new) for old, new in zip(carried, wider)):
        # What was read from a blank list had no shape, so the other carries start afresh.
        return [new if _is_blank(start) else start for start, new in zip(initial, wider)]
    return wider


def settle(body: Body, initial: Sequence[Type], extra: Sequence[Type] = ()) -> tuple[Closure, list[Type]]:
    """Trace a user's function as seldom as possible, until it covers every iteration.

    It maps carries and `extra` arguments to the next carries and any further results. Returns the
    trace, which is to be replayed, and the types of the carries.
    """
    carried = list(initial)
    while True:
        closure = trace(body, [*carried, *extra], "loop")
        wider = _carry_types(carried, closure.graph)
        # Replaying is enough to tell a list its element type.
        if all(old == new or _is_blank(old) for old, new in zip(carried, wider)):
            return closure, wider
        carried = _next_types(initial, carried, closure.graph)


def _with_guessed_ranks(initial: Sequence[Type], body: Closure) -> Closure:
    """Find the rank of a list that starts blank, when what is written to it depends on what is read.

    A blank list fits any element type, so a guess is proved right if the body keeps to it.
    """
    graph, captured = body
    unranked = {
        i: type_.element.dtype
        for i, start in enumerate(initial)
        if _is_blank(start)
        and isinstance(type_ := graph.results[i]._type, ListType)
        and not type_.blank
        and type_.element.shape is None
    }
    if not unranked or not any(
        node.primitive is DEFERRED and any(isinstance(x._type, ListType) for x in node.operands)
        for node in graph.walk()
    ):
        return body
    alike = [(rank,) * len(unranked) for rank in range(5)]
    mixed = itertools.islice(itertools.product(range(5), repeat=len(unranked)), 25)
    for ranks in dict.fromkeys([*alike, *mixed]):
        guess = list(initial)
        for (i, dtype), rank in zip(unranked.items(), ranks):
            guess[i] = ListType(TensorType(dtype, (None,) * rank))
        with contextlib.suppress(ValueError, IndexError, TypeError, OpError):
            closure = _fixed_point(lambda *carries: replay(graph, [*carries, *captured]), guess)
            if all(closure.graph.parameters[i]._type == guess[i] for i in unranked):
                return closure
    return body


def keep_apart(carry: SymbolicTensor, other: Tensor, line: Source | None) -> None:
    """Note that a gradient holds only if a loop's variable is never another tensor."""
    carry._facts.setdefault("apart from", []).append((other, line))


def check_apart(initial: Sequence[Tensor], body: Closure) -> None:
    """Raise if a loop's variable is, in some iteration, a tensor that it must be kept apart from."""
    graph, captured = body
    outer = dict(zip(map(id, graph.parameters[len(initial) :]), captured))
    first = dict(zip(map(id, graph.parameters), initial))
    following = {id(x): outer.get(id(y), y) for x, y in zip(graph.parameters, graph.results)}
    for carry in graph.parameters[: len(initial)]:
        for other, line in carry._facts.get("apart from", ()):
            if any(values[id(carry)] is values.get(id(other), other) for values in (first, following)):
                message = (
                    "In some iterations of this tensor loop, the source has a second name that the target"
                    " uses, and the graph cannot count those uses only then. Give the loop's variable"
                    " a tensor of its own, as in `adversarial = tf.identity(x)`."
                )
                raise OperatorNotAllowedInGraphError(located(message, line))


def bind_while(initial: Sequence[Tensor], body: Closure) -> list[Tensor]:
    """Add a loop whose body was traced with parameters that cover the shapes of every iteration."""
    check_apart(initial, body)
    graph, captured = body = _with_guessed_ranks([x._type for x in initial], body)
    count = len(initial)
    if _carry_types([x._type for x in initial], graph) != [x._type for x in graph.parameters[:count]]:
        # A list learns its element type from its first write.
        return loop(lambda *carries: replay(graph, [*carries, *captured]), initial)
    if context.tapes:
        ((graph, captured),) = early_reads.for_gradient([body], "loop")
    # A carry that never changes is a capture: it can be hoisted, and gradients do not stack it.
    moving = [i for i in range(count) if i == 0 or graph.results[i] is not graph.parameters[i]]
    order = moving + sorted(set(range(count)) - set(moving))
    parameters = [graph.parameters[i] for i in order] + list(graph.parameters[count:])
    graph = Graph(parameters, graph.nodes, [graph.results[i] for i in moving])
    final = list(initial)
    for i, output in zip(moving, apply_all(WHILE, *(initial[i] for i in order), *captured, body=graph)):
        final[i] = output
    return final


def loop(body: Body, initial: Sequence[Tensor]) -> list[Tensor]:
    """Apply `body` to flat carries while the first one is true. It is traced until their types settle."""
    carries = list(initial)
    if context.builder is None:
        while carries[0]:
            carries = list(body(*carries))
        return carries
    return bind_while(initial, _fixed_point(body, [x._type for x in initial]))


def _fixed_point(body: Body, initial: Sequence[Type]) -> Closure:
    carried = list(initial)
    while True:
        closure = trace(body, carried, "loop")
        wider = _next_types(initial, carried, closure.graph)
        if wider == carried:
            return closure
        carried = wider


def repeat(count: Size, body: Body, initial: Sequence[Tensor]) -> list[Tensor]:
    """Apply `body(i, *carries)` for each size `i` below `count`, and return the carries."""
    if context.builder is None:
        for i in range(count):
            initial = body(i, *initial)
        return list(initial)

    def step(_: Tensor, i: Tensor, *carries: Tensor) -> list[Tensor]:
        carries, following = tuple(body(i, *carries)), i + 1
        return [following < count, following, *carries]

    start = convert(0, dtypes.int64)
    return loop(step, [start < count, start, *initial])[2:]
