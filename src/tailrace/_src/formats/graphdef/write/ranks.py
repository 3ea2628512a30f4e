"""Functions whose arguments have unknown ranks.

Most operations on such a tensor wait in the graph as Python code, which no file can hold. So the graph
is written once for each of the likely ranks, under branches that pick one.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any

from tailrace._src.core import dtypes, errors
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.dispatch import apply, apply_all
from tailrace._src.core.graph import Graph
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.passes.prune import prune
from tailrace._src.primitives.array.indexing import refine
from tailrace._src.primitives.control.control_flow import cond
from tailrace._src.primitives.control.effects import INVALID, check
from tailrace._src.primitives.control.unknown_rank import DEFERRED
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.replay import replay


def _rank(x: Tensor) -> Tensor:
    return apply(RANK, x) if x._type.shape is None else convert(len(x._type.shape))


# It is a constant by the time that a graph is compiled, and then only one branch is.
RANK = Primitive(
    "rank", lambda x: TensorType(dtypes.int32, ()), gradient=(), restage=lambda run, x: [_rank(x)]
)


def waits_for_ranks(graph: Graph) -> bool:
    """Whether a graph has an operation that is not yet made of primitives."""
    return any(node.primitive is DEFERRED for node in graph.walk())


def _choices(count: int) -> tuple[list[tuple[int, ...]], str]:
    """Return the combinations of ranks to write for this many tensors, and how to say so."""
    if count <= 2:
        highest = 6 if count == 1 else 4
        return list(itertools.product(range(highest + 1), repeat=count)), f"ranks up to {highest}"
    if count == 3:
        mixed = (ranks for rank in range(5) for ranks in itertools.product((0, rank), repeat=count))
        return list(dict.fromkeys(mixed)), "scalars and tensors of one rank up to 4"
    return [(rank,) * count for rank in range(5)], "tensors of one rank up to 4"


def for_each_rank(graph: Graph) -> Graph:
    """Return a graph with the same parameters in which nothing waits for their ranks, if that can be."""
    types = [x._type for x in graph.parameters]
    unranked = [i for i, type_ in enumerate(types) if type(type_) is TensorType and type_.shape is None]
    if not unranked or not waits_for_ranks(graph):
        return graph
    choices, covered = _choices(len(unranked))
    versions: list[tuple[tuple[int, ...], Graph]] = []
    for ranks in choices:
        ranked = dict(zip(unranked, ranks))
        with (
            contextlib.suppress(ValueError, IndexError, TypeError, errors.OpError),
            GraphBuilder() as builder,
        ):
            own = [
                TensorType(t.dtype, (None,) * ranked[i]) if i in ranked else t for i, t in enumerate(types)
            ]
            version = prune(builder.finish(replay(graph, list(map(builder.parameter, own)))).graph)
            if not waits_for_ranks(version):
                versions.append((ranks, version))
    if not versions:
        return graph
    message = (
        f"This function was saved with arguments of unknown rank, and so only for {covered} that it accepts."
    )

    def refuse() -> Any:
        check(False, lambda: errors.invalid(message))
        return apply_all(INVALID, types=tuple(y._type for y in graph.results), message=message)

    def pick(
        operands: Sequence[Tensor], among: list[tuple[tuple[int, ...], Graph]], depth: int
    ) -> list[Tensor]:
        if not among:
            return list(refuse())
        if depth == len(unranked):
            return replay(among[0][1], operands)
        position, rank = unranked[depth], among[0][0][depth]

        def chosen() -> list[Tensor]:
            own = [refine(x, (None,) * rank) if i == position else x for i, x in enumerate(operands)]
            return pick(own, [version for version in among if version[0][depth] == rank], depth + 1)

        others = [version for version in among if version[0][depth] != rank]
        return cond(_rank(operands[position]) == rank, chosen, lambda: pick(operands, others, depth))

    with GraphBuilder() as builder:
        return builder.finish(pick(list(map(builder.parameter, types)), versions, 0)).graph
