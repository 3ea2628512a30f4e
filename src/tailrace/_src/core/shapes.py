"""`TensorShape`, the public face of a static shape."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, overload

import numpy as np

from tailrace._src.core import types
from tailrace._src.core.errors import NotStaticError
from tailrace._src.core.types import Dims, Shape


def _on_sizes(function: Callable[[int, int], Any], is_reflected: bool = False) -> Callable[[Any, Any], Any]:
    """Return an operator of dimensions. What involves an unknown size is unknown."""
    is_comparison = isinstance(function(1, 1), bool)

    def method(self: Dimension, other: Any) -> Any:
        try:
            a, b = self.value, _dimension(other)
        except (TypeError, ValueError):
            return NotImplemented
        result = None if a is None or b is None else function(b, a) if is_reflected else function(a, b)
        return result if is_comparison else Dimension(result)

    return method


class Dimension:
    """One entry of `TensorShape.dims`: a size that may be unknown."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = _dimension(value)

    __add__ = __radd__ = _on_sizes(operator.add)
    __mul__ = __rmul__ = _on_sizes(operator.mul)
    __sub__, __rsub__ = _on_sizes(operator.sub), _on_sizes(operator.sub, True)
    __floordiv__, __rfloordiv__ = _on_sizes(operator.floordiv), _on_sizes(operator.floordiv, True)
    __mod__, __rmod__ = _on_sizes(operator.mod), _on_sizes(operator.mod, True)
    __lt__, __le__ = _on_sizes(operator.lt), _on_sizes(operator.le)
    __gt__, __ge__ = _on_sizes(operator.gt), _on_sizes(operator.ge)
    __eq__, __ne__ = _on_sizes(operator.eq), _on_sizes(operator.ne)

    def is_compatible_with(self, other: Any) -> bool:
        """Whether the sizes can be equal."""
        return types.compatible((self.value,), (_dimension(other),))

    def assert_is_compatible_with(self, other: Any) -> None:
        """Raise ValueError if the sizes are known to differ."""
        if not self.is_compatible_with(other):
            raise ValueError(f"Dimensions {self} and {other} are not compatible")

    def merge_with(self, other: Any) -> Dimension:
        """Return what is known from either size."""
        self.assert_is_compatible_with(other)
        return Dimension(other if self.value is None else self)

    def __index__(self) -> int:
        return operator.index(self.value)  # type: ignore[arg-type]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if self.value is None:
            raise ValueError("Cannot convert an unknown Dimension to a Tensor.")
        return np.array(self.value, dtype or (np.int32 if self.value < 2**31 else np.int64))

    def __bool__(self) -> bool:
        return bool(self.value)

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return f"Dimension({self.value})"

    def __str__(self) -> str:
        return "?" if self.value is None else str(self.value)


def _dimension(value: Any) -> int | None:
    value = value.value if isinstance(value, Dimension) else value
    if value is None:
        return None
    try:
        size = operator.index(value)
    except TypeError:
        raise TypeError(f"Dimension value must be integer or None, got {value!r}.") from None
    if size < 0:
        raise ValueError(f"Dimension {size} must be >= 0")
    return size


class TensorShape:
    """A shape whose rank or dimensions may be unknown."""

    __slots__ = ("_dims",)
    _dims: Shape

    def __init__(self, dims: Any) -> None:
        if dims is None or isinstance(dims, TensorShape):
            self._dims = None if dims is None else dims._dims
        elif hasattr(dims, "__iter__") and getattr(dims, "ndim", 1) != 0:
            self._dims = tuple(map(_dimension, dims))
        else:
            self._dims = (_dimension(dims),)

    def _known(self, action: str) -> Dims:
        if self._dims is None:
            raise NotStaticError(f"Cannot {action} a shape with unknown rank.")
        return self._dims

    @property
    def rank(self) -> int | None:
        """The number of dimensions, or None."""
        return None if self._dims is None else len(self._dims)

    ndims = rank

    @property
    def dims(self) -> list[Dimension] | None:
        """The dimensions as objects with a `value`, or None."""
        return None if self._dims is None else [Dimension(n) for n in self._dims]

    def as_list(self) -> list[Any]:
        """Return the dimensions: integers, and None where unknown."""
        return list(self._known("list"))

    def num_elements(self) -> int | None:
        """Return the number of elements, or None."""
        return math.prod(self) if self.is_fully_defined() else None

    def is_fully_defined(self) -> bool:
        """Whether the rank and every dimension are known."""
        return types.is_static(self._dims)

    def is_compatible_with(self, other: Any) -> bool:
        """Whether some tensor has both shapes."""
        return types.compatible(self._dims, TensorShape(other)._dims)

    def is_subtype_of(self, other: Any) -> bool:
        """Whether every tensor of this shape also has the other."""
        return isinstance(other, TensorShape) and types.join_shapes(self._dims, other._dims) == other._dims

    def most_specific_compatible_shape(self, other: Any) -> TensorShape:
        """Return what the two shapes have in common."""
        return shape_of(types.join_shapes(self._dims, TensorShape(other)._dims))

    def most_specific_common_supertype(self, others: Any) -> TensorShape:
        """Return what this shape and all the others have in common."""
        result = self
        for other in others:
            result = result.most_specific_compatible_shape(other)
        return result

    def merge_with(self, other: Any) -> TensorShape:
        """Return what is known from either shape."""
        self.assert_is_compatible_with(other)
        return shape_of(types.merge_shapes(self._dims, TensorShape(other)._dims))

    def concatenate(self, other: Any) -> TensorShape:
        """Return these dimensions followed by the other's."""
        tail = TensorShape(other)._dims
        return shape_of(None if self._dims is None or tail is None else self._dims + tail)

    def with_rank(self, rank: int) -> TensorShape:
        """Return this shape, which must have the given rank."""
        self.assert_has_rank(rank)
        return self.merge_with([None] * rank)

    def with_rank_at_least(self, rank: int) -> TensorShape:
        """Return this shape, which must have at least the given rank."""
        if self.rank is not None and self.rank < rank:
            raise ValueError(f"Shape {self} must have rank at least {rank}")
        return self

    def with_rank_at_most(self, rank: int) -> TensorShape:
        """Return this shape, which must have at most the given rank."""
        if self.rank is not None and self.rank > rank:
            raise ValueError(f"Shape {self} must have rank at most {rank}")
        return self

    def assert_has_rank(self, rank: int) -> None:
        """Raise ValueError if the rank is known to differ."""
        if self.rank not in (None, rank):
            raise ValueError(f"Shape {self} must have rank {rank}")

    def assert_same_rank(self, other: Any) -> None:
        """Raise ValueError if the ranks are known to differ."""
        if (rank := TensorShape(other).rank) is not None:
            self.assert_has_rank(rank)

    def assert_is_compatible_with(self, other: Any) -> None:
        """Raise ValueError if no tensor has both shapes."""
        if not self.is_compatible_with(other):
            raise ValueError(f"Shapes {self} and {TensorShape(other)} are incompatible")

    def assert_is_fully_defined(self) -> None:
        """Raise ValueError if anything is unknown."""
        if not self.is_fully_defined():
            raise ValueError(f"Shape {self} is not fully defined")

    def __len__(self) -> int:
        return len(self._known("take the length of"))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._known("iterate over"))

    def __bool__(self) -> bool:
        return self._dims is not None

    @overload
    def __getitem__(self, key: slice) -> TensorShape: ...
    @overload
    def __getitem__(self, key: int) -> Any: ...
    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return shape_of(None if self._dims is None else self._dims[key])
        return None if self._dims is None else self._dims[key]

    def __add__(self, other: Any) -> TensorShape:
        return self.concatenate(other)

    def __radd__(self, other: Any) -> TensorShape:
        return TensorShape(other).concatenate(self)

    def __eq__(self, other: object) -> bool:
        try:
            return self._dims == TensorShape(other)._dims
        except (TypeError, ValueError):
            return NotImplemented

    def __hash__(self) -> int:
        return hash(self._dims)

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorShape, (self._dims,)

    def __repr__(self) -> str:
        return f"TensorShape({None if self._dims is None else list(self._dims)})"

    def __str__(self) -> str:
        return "<unknown>" if self._dims is None else str(self._dims)


def shape_of(dims: Shape) -> TensorShape:
    """Wrap dimensions that are known to be valid."""
    shape = object.__new__(TensorShape)
    shape._dims = dims
    return shape


EXPORTS = {"TensorShape": "TensorShape"}
