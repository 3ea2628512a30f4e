"""The one table of decompositions, and how a back end says which of them it wants.

A *composite* has its decomposition in its record, as `expand`. A back end gets that, unless it `keeps` the
composite. The basic primitives in `DECOMPOSITIONS` stay whole, unless a back end `lacks` them. Either kind
of decomposition may return None, before it applies anything, for a node that is as simple as it can be.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from tailrace._src.core import dtypes
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.graph import Graph, bind_sizes
from tailrace._src.core.primitive import Primitive, Rule
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.core.types import Type
from tailrace._src.passes.formulas import FORMULAS
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather, scatter
from tailrace._src.primitives.control.control_flow import loop
from tailrace._src.primitives.convert import constant, convert
from tailrace._src.primitives.linalg.matmul import contract
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import identity_of
from tailrace._src.primitives.nn.windows import Ints, places
from tailrace._src.primitives.sizes import Size, dim, dims, product

Sizes: TypeAlias = Sequence[Size]
# Like a rule, it gets a node's operands and attributes.
Condition: TypeAlias = Callable[..., bool]


def always(*operands: Tensor, **attrs: Any) -> bool:
    """The condition that every node meets."""
    return True


def is_floating(x: Tensor, *others: Tensor, **attrs: Any) -> bool:
    """The condition that a node works on floats."""
    return x.dtype.is_floating


@dataclasses.dataclass(frozen=True)
class BackEnd:
    """What a compiler or a format wants to be given. Each table is by the name of a primitive."""

    # The composites that it has rules for, and on which nodes.
    keeps: Mapping[str, Condition] = dataclasses.field(default_factory=dict)
    # The entries of `DECOMPOSITIONS` that it needs, and on which nodes.
    lacks: Mapping[str, Condition] = dataclasses.field(default_factory=dict)
    # Rules that give a node a form which only this back end knows, or None. They come first.
    rewrites: Mapping[str, Rule] = dataclasses.field(default_factory=dict)

    def restate(self, primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any]) -> Any:
        """Apply what replaces a node, and return its result. Return None if the node stays."""
        name = primitive.name
        operands, attrs = bind_sizes(primitive, operands, attrs)
        if name in self.rewrites and (result := self.rewrites[name](*operands, **attrs)) is not None:
            return result
        if primitive.expand and not (name in self.keeps and self.keeps[name](*operands, **attrs)):
            return primitive.expand(*operands, **attrs)
        if name in self.lacks and self.lacks[name](*operands, **attrs):
            return DECOMPOSITIONS[name](*operands, **attrs)
        return None


def decomposition(primitive: Primitive) -> Rule | None:
    """Return the rule that computes a primitive by way of others, if it has one."""
    return primitive.expand or DECOMPOSITIONS.get(primitive.name)


def expansion(primitive: Primitive, types: Sequence[Type], attrs: dict[str, Any]) -> Graph | None:
    """Return a composite's node as a graph of its own."""
    if primitive.expand is None:
        return None
    with GraphBuilder() as builder:
        operands, attrs = bind_sizes(primitive, list(map(builder.parameter, types)), attrs)
        if (result := primitive.expand(*operands, **attrs)) is None:
            return None
        graph, captured = builder.finish(result if primitive.multiple else [result])
    return None if captured else graph


def is_plain_product(a: Tensor, b: Tensor, batch: int, inner: int) -> bool:
    """Whether a contraction is what NumPy's `@` does."""
    has_rows = rank_of(a) == batch + 2 or (not batch and rank_of(a) > 2)
    return inner == 1 and rank_of(b) == batch + 2 and has_rows


def _matmul(a: Tensor, b: Tensor, batch: int, inner: int) -> Tensor | None:
    if is_plain_product(a, b, batch, inner):
        return None
    left, right, cut = dims(a), dims(b), rank_of(a) - inner
    outer, rows, columns = left[:batch], left[batch:cut], right[batch + inner :]
    a = ix.reshape(a, [*outer, product(rows), product(left[cut:])])
    b = ix.reshape(b, [*right[:batch], product(right[batch : batch + inner]), product(columns)])
    return ix.reshape(contract(a, b, batch), outer + rows + columns)


def _merged(x: Tensor, indices: Sequence[Tensor], axis: int) -> tuple[Tensor, Tensor]:
    """Make one axis of those that are indexed, and one index, which is out of range if any of them is."""
    if len(indices) == 1:
        return x, indices[0]
    shape, end = dims(x), axis + len(indices)
    place, fits = convert(0, dtypes.int64), convert(True)
    for index, n in zip(indices, shape[axis:]):
        index = ew.cast(index, dtypes.int64)
        place = place * n + index
        fits = fits & (index >= 0) & (index < n)
    count = product(shape[axis:end])
    return ix.reshape(x, (*shape[:axis], count, *shape[end:])), ew.select(fits, place, count)


def _gather(x: Tensor, *indices: Tensor, axis: int) -> Tensor | None:
    """Leave only gathers along one axis."""
    if len(indices) == 1:
        return None
    rows, index = _merged(x, indices, axis)
    return gather(rows, [index], axis)


def _scatter(x: Tensor, updates: Tensor, *indices: Tensor, axis: int, combine: str) -> Tensor | None:
    """Leave only scatters along one axis, by a vector of indices."""
    if len(indices) == 1 and rank_of(indices[0]) == 1:
        return None
    rows, index = _merged(x, indices, axis)
    count, shape = product(dims(index)), dims(rows)
    updates = ix.reshape(updates, [*shape[:axis], count, *shape[axis + 1 :]])
    return ix.reshape(scatter(rows, updates, [ix.reshape(index, [count])], axis, combine), dims(x))


def _window_cells(space: Sizes, counts: Sizes, window: Sizes, strides: Ints, dilations: Ints) -> Tensor:
    """Return [places..., window...]: where each element is, in the flattened space."""
    rank, parts = len(window), []
    for axis, (count, step) in enumerate(zip((*counts, *window), strides + dilations)):
        along = ix.iota(count) * (step * product(space[axis % rank + 1 :]))
        parts.append(ix.insert_axes(along, [other for other in range(2 * rank) if other != axis]))
    return functools.reduce(operator.add, parts)


def _windows(x: Tensor, window: Sizes, axis: int, strides: Ints, dilations: Ints) -> Tensor:
    if not window:
        return x
    shape, end = dims(x), axis + len(window)
    space = shape[axis:end]
    counts = places(space, window, strides, dilations)
    flat = ix.reshape(x, (*shape[:axis], product(space), *shape[end:]))
    return gather(flat, [_window_cells(space, counts, window, strides, dilations)], axis)


def _overlap_add(x: Tensor, space: Sizes, axis: int, strides: Ints, dilations: Ints) -> Tensor:
    if not space:
        return x
    shape, middle, end = dims(x), axis + len(space), axis + 2 * len(space)
    cells = _window_cells(space, shape[axis:middle], shape[middle:end], strides, dilations)
    flat = ix.zeros((*shape[:axis], product(space), *shape[end:]), x.dtype)
    return ix.reshape(scatter(flat, x, [cells], axis, "add"), (*shape[:axis], *space, *shape[end:]))


def _cumulative(x: Tensor, axis: int, combine: str) -> Tensor:
    """Each round combines an element with the one that is twice as far back as in the last round."""
    count, start = dim(x, axis), constant(identity_of(combine, x.dtype), x.dtype)
    logical = {"maximum": ew.bitwise_or, "minimum": ew.bitwise_and}
    function = logical[combine] if x.dtype.is_bool else getattr(ew, combine)

    def double(_: Tensor, reach: Tensor, y: Tensor) -> list[Tensor]:
        low = [reach if i == axis else 0 for i in range(rank_of(x))]
        earlier = ix.slice_(ix.pad(y, low, [0] * len(low), start), [0] * len(low), dims(x))
        return [reach * 2 < count, reach * 2, function(y, earlier)]

    one = convert(1, dtypes.int64)
    *_, result = loop(double, [one < count, one, x])
    return result


DECOMPOSITIONS: dict[str, Rule] = {
    "matmul": _matmul,
    "gather": _gather,
    "scatter": _scatter,
    "windows": _windows,
    "overlap_add": _overlap_add,
    "cumulative": _cumulative,
    **FORMULAS,
}
