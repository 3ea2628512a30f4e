"""Slices whose sizes are not known while JAX traces."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp

from tailrace._src.core.graph import Graph, Node, per_graph
from tailrace._src.core.primitive import Primitive
from tailrace._src.primitives.array.indexing import SLICE, UPDATE_SLICE
from tailrace._src.xla.values import Value, both, is_known


class OpenSlice(NamedTuple):
    """A slice whose sizes are not known. It can only be copied into another tensor."""

    x: Value
    start: Sequence[Value]
    shape: Sequence[Value]

    def fits(self) -> Value:
        """Whether it lies within its tensor."""
        fits = True
        for n, first, count in zip(self.x.shape, self.start, self.shape):
            fits = both(fits, (count == 0) | ((count > 0) & (first >= 0) & (first + count <= n)))
        return fits

    def copied_into(self, whole: Value, start: Sequence[Value], add: bool) -> Value:
        """Copy the most that it could hold, and drop what is beyond its ends."""
        part, places = self.x, []
        if not part.size or not whole.size:
            return whole
        for axis, (n, first, count, to) in enumerate(zip(whole.shape, self.start, self.shape, start)):
            steps = jnp.arange(min(n, part.shape[axis], count if is_known(count) else n))
            part = jnp.take(part, first + steps, axis, mode="clip")
            places.append(jnp.where(steps < count, to + steps, n))
        target = jnp.asarray(whole).at[jnp.ix_(*places)]
        return (target.add if add else target.set)(part, mode="drop")


@per_graph
def only_copied(graph: Graph) -> set[Node]:
    """Return the dense slices that are only copied into other tensors, and so need no known size."""

    def is_dense(node: Node, primitive: Primitive) -> bool:
        return node.primitive is primitive and all(step == 1 for step in node.attrs["step"])

    needed = set(map(id, graph.results))
    for node in graph.nodes:
        is_copy = is_dense(node, UPDATE_SLICE)
        needed.update(id(x) for i, x in enumerate(node.operands) if i != 1 or not is_copy)
    return {n for n in graph.nodes if is_dense(n, SLICE) and id(n.outputs[0]) not in needed}
