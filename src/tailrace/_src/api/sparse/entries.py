"""A sparse tensor as a list of entries: their coordinates, their order, and the groups that share a place."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, ParamSpec, TypeVar

from tailrace._src.core import dtypes, nest
from tailrace._src.core.context import context
from tailrace._src.core.errors import NotStaticError
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import argsort, gather, nonzero, scatter
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce, running
from tailrace._src.primitives.sizes import (
    Size,
    as_float,
    as_sizes,
    dim,
    dims,
    expect,
    expect_same,
    is_known,
    product,
)
from tailrace._src.values.sparse import SparseTensor

P = ParamSpec("P")
R = TypeVar("R")


class _Parts(NamedTuple):
    indices: Tensor
    values: Tensor
    dense_shape: Tensor


def _opened(structure: Any) -> Any:
    def opened(x: Any) -> Any:
        return _Parts(x.indices, x.values, x.dense_shape) if isinstance(x, SparseTensor) else x

    return nest.map_structure(opened, structure)


def _closed(structure: Any) -> Any:
    if type(structure) is _Parts:
        return SparseTensor(*structure)
    if type(structure) is dict:
        return {key: _closed(x) for key, x in structure.items()}
    if isinstance(structure, (list, tuple)):
        return getattr(structure, "_make", type(structure))(map(_closed, structure))
    return structure


def sparse_op(function: Callable[P, R]) -> Callable[P, R]:
    """Like `op`, for a function that takes or returns sparse tensors."""

    def on_parts(args: Any, kwargs: Any) -> Any:
        return _opened(function(*_closed(args), **_closed(kwargs)))

    on_parts.__name__ = function.__name__
    waiting = op(on_parts)

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Any:
        if context.builder is None:
            return function(*args, **kwargs)
        return _closed(waiting(_opened(args), _opened(kwargs)))

    return wrapper


def as_sparse(value: Any) -> SparseTensor:
    """Return an argument that must be a sparse tensor."""
    if not isinstance(value, SparseTensor):
        raise TypeError(f"Input must be a SparseTensor, but is a {type(value).__name__}.")
    return value


def require_none(x: Tensor, is_bad: Tensor, message: str, *facts: Size) -> Tensor:
    """Return `x` if no element of a vector is true. The first `{}` in `message` is for one that is."""
    first = reduce(ew.select(is_bad, ix.iota(dim(is_bad, 0)), dtypes.int64.max), [0], "minimum")
    return require(x, first == dtypes.int64.max, message, first, *facts)


def previous(x: Tensor, first: Any) -> Tensor:
    """Return the element before each of a vector's, and `first` for the one that has none."""
    return ix.slice_axis(ix.pad(x, [1], [0], convert(first, x.dtype)), 0, 0, dim(x, 0))


def starts_of_runs(x: Tensor) -> Tensor:
    """Mark the elements of a vector that differ from the one before, and the first."""
    return (x != previous(x, 0)) | (ix.iota(dim(x, 0)) == 0)


def places_in_runs(x: Tensor) -> Tensor:
    """Count, for each element of a vector, the equal ones that come straight before it."""
    index = ix.iota(dim(x, 0))
    return index - running(ew.select(starts_of_runs(x), index, 0), 0, "maximum")


def counts_of(ids: Tensor, count: Size) -> Tensor:
    """Return how often each of `count` ids occurs."""
    return scatter(ix.zeros([count], dtypes.int64), ix.full_like(ids, 1), [ids], 0, "add")


def bound_of(x: Tensor) -> Tensor:
    """Return one more than the largest of a vector's elements, or 0 if it has none."""
    return ew.maximum(reduce(x, [0], "maximum"), -1) + 1


class Groups(NamedTuple):
    """The distinct keys in ascending order: the first entry that has each, and the group of each entry."""

    firsts: Tensor
    ids: Tensor

    @classmethod
    def of(cls, keys: Tensor) -> Groups:
        """Group entries by their keys."""
        order = argsort(keys)
        starts = starts_of_runs(gather(keys, [order]))
        ids = running(ew.cast(starts, dtypes.int64), 0) - 1
        return cls(gather(order, [nonzero(starts)]), scatter(order, ids, [order]))

    def combined(self, values: Tensor, combine: str = "add") -> Tensor:
        """Return the sum or the maximum of the values of each group."""
        if combine == "add":
            return scatter(ix.zeros([dim(self.firsts, 0)], values.dtype), values, [self.ids], 0, "add")
        lowest = convert(-math.inf if values.dtype.is_floating else values.dtype.min, values.dtype)
        return scatter(ix.broadcast(lowest, [dim(self.firsts, 0)]), values, [self.ids], 0, combine)


class Entries(NamedTuple):
    """For each axis a vector of coordinates, the values, and the sizes of the whole tensor."""

    places: Sequence[Tensor]
    values: Tensor
    sizes: Sequence[Size]

    @classmethod
    def of(cls, value: Any, name: str) -> Entries:
        """Take apart an argument of the operation with this name."""
        sparse = as_sparse(value)
        if sparse.shape.rank is None:
            raise NotStaticError("This operation needs to know the rank of its sparse operand.")
        sizes = as_sizes(sparse.dense_shape)
        indices, values = ix.refine(sparse.indices, (None, len(sizes))), ix.refine(sparse.values, (None,))
        count = dim(indices, 0)
        values = expect_same(values, [count], [dim(values, 0)], name, "the numbers of indices and of values")
        return cls([ix.take(indices, axis, 1) for axis in range(len(sizes))], values, sizes)

    @property
    def count(self) -> Size:  # type: ignore[override]
        """The number of entries."""
        return dim(self.places[0] if self.places else self.values, 0)

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self.sizes)

    def sparse(self) -> SparseTensor:
        """Put the entries together."""
        indices = ix.stack(self.places, 1) if self.places else ix.zeros([self.count, 0], dtypes.int64)
        return SparseTensor(indices, self.values, ix.size_tensor(tuple(self.sizes), dtypes.int64))

    def along(self, axes: Sequence[int]) -> Entries:
        """Keep the coordinates of these axes, in this order."""
        return Entries([self.places[i] for i in axes], self.values, [self.sizes[i] for i in axes])

    def picked(self, positions: Tensor) -> Entries:
        """Keep the entries at these positions, in this order."""
        # The identity makes the gradient a tensor, and not a set of rows.
        values = gather(ew.identity(self.values), [positions])
        return Entries([gather(x, [positions]) for x in self.places], values, self.sizes)

    def inside(self, name: str) -> Entries:
        """Return the same entries, which fail if one is out of bounds."""
        if not self.places:
            return self
        outside = functools.reduce(
            operator.or_, ((x < 0) | (x >= n) for x, n in zip(self.places, self.sizes))
        )
        bounds = ",".join(["{}"] * self.rank)
        message = f"{name}: indices[{{}}] is out of bounds: need 0 <= index < [{bounds}]"
        first = require_none(self.places[0], outside, message, *self.sizes)
        return self._replace(places=[first, *self.places[1:]])

    def keys(self, name: str) -> Tensor:
        """Return the position of each entry among all the elements, row by row."""
        if not self.places:
            return ix.zeros([self.count], dtypes.int64)
        keys, *rest = self.inside(name).places
        elements: Any = math.prod(n if is_known(n) else as_float(n) for n in self.sizes)
        limit = 2**63 if type(elements) is int else 2.0**63
        keys = expect(keys, elements < limit, name, "the dense shape has more than 2**63 elements")
        for x, n in zip(rest, self.sizes[1:]):
            keys = keys * n + x
        return keys

    def ordered(self, name: str) -> Entries:
        """Sort the entries row by row. Those that share a place keep their order."""
        if math.prod(filter(is_known, self.sizes)) < 2**63:
            return self.picked(argsort(self.keys(name)))
        # No key can number the elements, as when the columns are hashes.
        entries = self.inside(name)
        for axis in reversed(range(self.rank)):
            entries = entries.picked(argsort(entries.places[axis]))
        return entries

    def checked_keys(self, name: str) -> Tensor:
        """Return keys, which fail unless they ascend."""
        keys = self.keys(name)
        before = previous(keys, -1)
        advice = "Many sparse ops require sorted indices. Use `tf.sparse.reorder` to create an ordered copy."
        checked = require_none(keys, keys < before, f"{name}: indices[{{}}] is out of order. {advice}")
        return require_none(checked, keys == before, f"{name}: indices[{{}}] is repeated")


def unravelled(keys: Tensor, values: Tensor, sizes: Sequence[Size]) -> Entries:
    """Return the entries that have these keys."""
    places: list[Tensor] = []
    for n in reversed(sizes[1:]):
        # An empty tensor has no keys.
        divisor = max(n, 1) if is_known(n) else ew.maximum(n, 1)
        places.insert(0, keys % divisor)
        keys = keys // divisor
    return Entries([keys, *places] if sizes else [], values, sizes)


def joined(parts: Sequence[Entries], sizes: Sequence[Size]) -> Entries:
    """Return the entries of all the parts, one part after another."""
    places = [ix.concat(columns, 0) for columns in zip(*(part.places for part in parts))]
    return Entries(places, ix.concat([part.values for part in parts], 0), sizes)


def every_element(x: Tensor) -> Entries:
    """Return entries for all the elements of a dense tensor, zeros too."""
    sizes = dims(x)
    flat = [ix.reshape(ix.broadcast(ix.positions(x, i), sizes), [product(sizes)]) for i in range(len(sizes))]
    return Entries(flat, ix.reshape(x, [product(sizes)]), sizes)


def as_entries(value: Any, name: str) -> Entries:
    """Take apart a sparse, ragged or dense tensor."""
    value = sparse_if_ragged(value)
    return Entries.of(value, name) if isinstance(value, SparseTensor) else every_element(convert(value))


def sparse_if_ragged(value: Any) -> Any:
    """Return a ragged tensor as a sparse one, and anything else as it is."""
    return value.to_sparse() if hasattr(value, "ragged_rank") else value
