"""Values that differ between replicas, and the arithmetic that brings them together."""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from tailrace._src.api.math.arithmetic import add_n
from tailrace._src.core import dtypes
from tailrace._src.core.context import context, using
from tailrace._src.core.dispatch import apply
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.core.tree import Composite
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import Size, as_size, dim, dims, product
from tailrace._src.values import structures


class Summing(Protocol):
    """Adds up one tensor over all replicas, or over all ranks."""

    def __call__(self, x: Tensor, packed: Sequence[Tensor] = ()) -> Tensor:
        """If `x` is several tensors laid end to end, they are in `packed`, and their shapes must agree."""


@dataclasses.dataclass(frozen=True)
class ValueContext:
    """What a function that makes one replica's value is told."""

    replica_id_in_sync_group: int = 0
    num_replicas_in_sync: int = 1


class ReduceOp(enum.Enum):
    """How the values of replicas are combined."""

    SUM = "SUM"
    MEAN = "MEAN"


def as_reduce_op(reduce_op: Any) -> ReduceOp:
    """Convert a `ReduceOp`, or its name in any case."""
    return ReduceOp(reduce_op.upper() if isinstance(reduce_op, str) else reduce_op)


class PerReplica(Composite):
    """One value for each replica of this process. With a single replica, values are not wrapped."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.values = tuple(values)

    def _components(self) -> list[Any]:
        return list(self.values)

    def _with_components(self, components: Sequence[Any]) -> PerReplica:
        return PerReplica(components)

    def _map_replicas(self, function: Callable[[Any], Any]) -> PerReplica:
        return PerReplica(list(map(function, self.values)))

    def __repr__(self) -> str:
        return "PerReplica:{\n" + ",\n".join(f"  {i}: {x}" for i, x in enumerate(self.values)) + "\n}"


def select(structure: Any, index: int) -> Any:
    """Return one replica's view of a structure. What holds no `PerReplica` stays the same object."""
    if isinstance(structure, PerReplica):
        return structure.values[index]
    if not structures.is_nested(structure):
        return structure
    parts = structures.children(structure)
    chosen = [select(part, index) for part in parts]
    return structure if all(map(operator.is_, parts, chosen)) else structures.rebuild(structure, chosen)


def regroup(values: Sequence[Any]) -> Any:
    """Turn a structure for each replica into one structure with `PerReplica` leaves."""

    def group(*leaves: Any) -> Any:
        return leaves[0] if all(x is leaves[0] for x in leaves) else PerReplica(leaves)

    return values[0] if len(values) == 1 else structures.map_structure(group, *values)


def as_operand(value: Any) -> Tensor:
    """Convert what is to be reduced or gathered."""
    x = convert(value)
    if x.dtype.numpy.kind == "O":
        raise TypeError(f"Replicas cannot exchange tensors of dtype {x.dtype.name}.")
    if x._type.shape is None:
        raise ValueError("Replicas cannot exchange a tensor of unknown rank. Use `tf.ensure_shape` first.")
    return x


def add_all(tensors: Sequence[Tensor]) -> Tensor:
    """Add the tensors of this process's replicas, whose shapes must agree."""
    if tensors[0].dtype.is_bool:
        return functools.reduce(operator.or_, tensors)
    return tensors[0] if len(tensors) == 1 else add_n(tensors)


def divided(total: Tensor, count: Any) -> Tensor:
    """Turn a sum into a mean. Integers give floats, as `/` does."""
    return total / ew.cast(convert(count), total.dtype)


# `total` is the sum of every replica's `x`. So the gradient for `x` is the sum of every replica's gradient.
_SUMMED = Primitive(
    "summed",
    lambda x, total, summing: total,
    lambda x, total, summing: total,
    [lambda g, y, x, total, summing: summed(g, summing), None],
    expand=lambda x, total, summing: total,
    # A replica that has no gradient adds zeros, and still gets those of the others.
    takes_absent=True,
    is_private=True,
)


def summed(x: Tensor, summing: Summing, packed: Sequence[Tensor] = ()) -> Tensor:
    """Return `summing(x)`, with a gradient."""
    with using(context.builder):
        total = summing(x, packed)
    return apply(_SUMMED, x, total, summing=summing)


def summed_together(values: Sequence[Any], summing: Summing) -> list[Any]:
    """Sum many tensors with one exchange for each dtype. None stays None, and `IndexedSlices` turn dense."""
    results = [None if x is None else as_operand(x) for x in values]
    groups: dict[Any, dict[int, Tensor]] = collections.defaultdict(dict)
    for i, x in enumerate(results):
        if x is not None:
            groups[x.dtype][i] = x
    for group in groups.values():
        counts = [product(dims(x)) for x in group.values()]
        flat = [ix.reshape(x, [n]) for x, n in zip(group.values(), counts)]
        total = summed(ix.concat(flat, 0) if len(flat) > 1 else flat[0], summing, list(group.values()))
        for (i, x), part in zip(group.items(), ix.split(total, counts, 0) if len(flat) > 1 else [total]):
            results[i] = ix.reshape(part, dims(x))
    return results


def joined(x: Tensor, axis: int, index: int, count: int, summing: Summing) -> Tensor:
    """Join the tensors of `count` replicas. Each puts its own among zeros, so that a sum does it."""
    own = ix.reshape(convert(dim(x, axis), dtypes.int64), [1])
    lengths = summed(ix.pad(own, [index], [count - index - 1]), summing)
    margins = [as_size(reduce(part, [0])) for part in (lengths[:index], lengths[index + 1 :])]
    low: list[Size]
    low, high = ([n if i == axis else 0 for i in range(rank_of(x))] for n in margins)
    # Adding -0.0 changes nothing, where adding 0.0 would change -0.0.
    blank = convert(-0.0, x.dtype) if x.dtype.is_floating else None
    return summed(ix.pad(x, low, high, blank), summing)


EXPORTS = {
    "PerReplica": "distribute.DistributedValues",
    "ReduceOp": "distribute.ReduceOp",
    "ValueContext": "distribute.experimental.ValueContext",
}
