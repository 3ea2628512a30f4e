"""What a graph does on its way out when an operation fails, for `finally` and `with` blocks.

A cleanup is the true side of a `cond` on `failing`, which is false whenever a run reaches it. So every
transform sees an ordinary branch. If a later node fails before `cleanup_over`, the interpreter and native
code go back and run that side. For another device the host does so. Exports expand both primitives away.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.match import made_by
from tailrace._src.core.primitive import Effect, Kind, Primitive
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.primitives.convert import convert

# `block` is a number for one run of a `try` or `with` statement. `note` is empty, or else tells the user what
# the cleanup leaves undone.
FAILING = Primitive(
    "failing",
    lambda block, note: TensorType(dtypes.bool_, ()),
    lambda block, note: False,
    gradient=(),
    expand=lambda block, note: convert(False),
    effect=Effect.REPORT,
)
# Inside a branch or loop that came later than the cleanup, this holds until the end of that graph.
CLEANUP_OVER = Primitive(
    "cleanup_over",
    lambda block: (),
    lambda block: (),
    gradient=(),
    expand=lambda block: (),
    effect=Effect.REPORT,
    multiple=True,
)


def failing_node(condition: Tensor) -> Node | None:
    """If a branch on this condition is a cleanup, return the node that says so."""
    return made_by(condition, FAILING)


def clean_up(
    error: BaseException,
    nodes: Sequence[Node],
    values: Mapping[int, Tensor],
    run: Callable[[Graph, Sequence[Tensor]], Any],
) -> None:
    """Run the cleanups that are pending after these nodes, innermost first. `values` are by id."""
    # The graphs around this one will see the same exception.
    over: set[int] = vars(error).get("_cleanups_over", set())
    pending: list[Node] = []
    for node in reversed(nodes):
        if node.primitive is CLEANUP_OVER:
            over.add(node.attrs["block"])
            vars(error)["_cleanups_over"] = over
        elif node.primitive is FAILING:
            if node.attrs["block"] in over:
                over.remove(node.attrs["block"])
            elif node.attrs["note"]:
                error.add_note(node.attrs["note"])
        elif node.primitive.kind is Kind.BRANCH:
            failing = failing_node(node.operands[0])
            if failing and failing.attrs["block"] not in over:
                pending.append(node)
    _run_all(pending, values, run)


def _run_all(cleanups: Sequence[Node], values: Mapping[int, Tensor], run: Callable[..., Any]) -> None:
    if cleanups:
        try:
            run(cleanups[0].attrs["on_true"], [values[id(x)] for x in cleanups[0].operands[1:]])
        finally:
            _run_all(cleanups[1:], values, run)
