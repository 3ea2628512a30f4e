"""What is known about a value while tracing."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import DTypeError, ShapeError

Dims: TypeAlias = tuple[int | None, ...]
Shape: TypeAlias = Dims | None  # None is an unknown rank.


class TensorType(NamedTuple):
    """An array."""

    dtype: DType
    shape: Shape


class ListType(NamedTuple):
    """An immutable list, some of whose entries may be missing."""

    element: Type
    # Nothing was written yet, so the first write may choose the element's shape.
    blank: bool = False

    @property
    def dtype(self) -> DType:
        return dtypes.variant

    @property
    def shape(self) -> Shape:
        return ()


class CellType(NamedTuple):
    """The storage of a variable."""

    dtype: DType
    shape: Shape
    trainable: bool


Type: TypeAlias = TensorType | ListType | CellType


def is_static(shape: Shape) -> bool:
    """Whether the rank and every dimension are known."""
    return shape is not None and None not in shape


def is_differentiable(type_: Type) -> bool:
    """Whether a value of this type can have a gradient."""
    while isinstance(type_, ListType):
        type_ = type_.element
    return type_.dtype.kind in "fc"


def compatible(a: Shape, b: Shape) -> bool:
    """Whether some array has both shapes."""
    if a is None or b is None:
        return True
    return len(a) == len(b) and all(m is None or n is None or m == n for m, n in zip(a, b))


def merge_shapes(a: Shape, b: Shape) -> Shape:
    """Return all that is known of an array that has both shapes."""
    if a is None or b is None:
        return b if a is None else a
    if not compatible(a, b):
        raise ShapeError(f"shapes {a} and {b} are incompatible")
    return tuple(n if m is None else m for m, n in zip(a, b))


def join_shapes(a: Shape, b: Shape) -> Shape:
    """Return all that is known of an array that has one shape or the other."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(m if m == n else None for m, n in zip(a, b))


def join(a: Type, b: Type) -> Type:
    """Return the type of a value that has one type or the other."""
    if a == b:
        return a
    if isinstance(a, ListType) and isinstance(b, ListType):
        element = join(a.element, b.element)
        if a.blank != b.blank:
            return b if a.blank else a
        return ListType(element, a.blank)
    if isinstance(a, TensorType) and isinstance(b, TensorType) and a.dtype is b.dtype:
        return TensorType(a.dtype, join_shapes(a.shape, b.shape))
    raise DTypeError(f"one value is {a.dtype.name} and the other is {b.dtype.name}")


def broadcast_shapes(*shapes: Shape) -> Shape:
    """Return the shape that NumPy's rules give. An unknown dimension may turn out to be 1."""
    result: Dims = ()
    for shape in shapes:
        if shape is None:
            return None
        if not result or shape == result:
            result = shape
            continue
        rank = max(len(shape), len(result))
        dims = []
        for m, n in zip((1,) * (rank - len(result)) + result, (1,) * (rank - len(shape)) + shape):
            if m not in (1, None, n) and n not in (1, None):
                raise ShapeError("Incompatible shapes: " + " vs. ".join(map(str, shapes)))
            dims.append(n if m == 1 or (m is None and n != 1) else m)
        result = tuple(dims)
    return result


def is_open_cell(type_: Type) -> bool:
    """Whether this is a variable that an assignment may give another shape."""
    return type(type_) is CellType and not is_static(type_.shape)
