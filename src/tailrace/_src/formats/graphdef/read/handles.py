"""Values of the dtypes `resource` and `variant`: variables, lists and optionals.

An optional is a list of one entry. Some kinds of list stay Python objects for as long as they can.
"""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple, TypeAlias, TypeGuard

from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import CellType, ListType, TensorType, Type
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.control.control_flow import cond, repeat
from tailrace._src.primitives.sizes import Size, smaller


@dataclasses.dataclass(eq=False)
class TensorRows:
    """A list of the rows of a tensor. Reading one is then a view, and nothing is copied."""

    tensor: Tensor


@dataclasses.dataclass(eq=False)
class Prefix:
    """The start of a list. Popping from it only changes the length."""

    items: Tensor
    length: Size


@dataclasses.dataclass(eq=False)
class Untyped:
    """A list with no entry set, whose file does not say what it will hold."""

    length: Size


class ListKind(NamedTuple):
    """How deeply lists nest, and the dtype and rank of the tensors in them."""

    depth: int
    dtype: DType
    rank: int | None


@dataclasses.dataclass(eq=False)
class Mixed:
    """An optional, or a list of them, as one list for each kind of thing that it may hold.

    For a gradient, two branches return what they computed in the same optionals, whatever its type.
    """

    parts: dict[ListKind, Value]


Value: TypeAlias = Tensor | TensorRows | Prefix | Untyped | Mixed


def kind_of(type_: Type) -> ListKind:
    """Return the kind of a list or a tensor."""
    depth = 0
    while isinstance(type_, ListType):
        depth, type_ = depth + 1, type_.element
    return ListKind(depth, type_.dtype, None if type_.shape is None else len(type_.shape))


def parts_of(value: Value) -> dict[ListKind, Value]:
    """Return the parts that a value has, or would have if it were mixed."""
    if isinstance(value, Mixed):
        return value.parts
    if isinstance(value, Untyped):
        return {}
    value = value if isinstance(value, Prefix) else settled(value)
    return {kind_of((value.items if isinstance(value, Prefix) else value)._type): value}


def part_of(value: Value, kind: ListKind | None) -> Value:
    """Return one part of a value, or with None all of it."""
    if kind is None or isinstance(value, Untyped):
        return value
    return parts_of(value).get(kind, Untyped(0))


def is_cell(value: Value) -> bool:
    """Whether a value is a variable."""
    return isinstance(value, Tensor) and type(value._type) is CellType


def is_array(value: Value) -> TypeGuard[Tensor]:
    """Whether a value is an ordinary tensor."""
    return isinstance(value, Tensor) and type(value._type) is TensorType


def as_cell(value: Value) -> Any:
    """Return a value that must be a variable."""
    if not is_cell(value):
        raise TypeError("expected a variable")
    return value


def unset_like(items: Tensor, length: Size) -> Tensor:
    """Return a list of the same type with no entry set."""
    assert isinstance(items._type, ListType)
    return lists.new(items._type.element, length, items._type.blank)


def _resized(items: Tensor, length: Size) -> Tensor:
    def keep(i: Size, kept: Tensor) -> list[Tensor]:
        return cond(lists.has(items, i), lambda: [lists.put(kept, i, lists.get(items, i))], lambda: [kept])

    return repeat(smaller(lists.length(items), length), keep, [unset_like(items, length)])[0]


def as_prefix(value: Value) -> Prefix:
    """Return a value that must be a list, ready to be popped."""
    return value if isinstance(value, Prefix) else Prefix(items := as_list(value), lists.length(items))


def settled(value: Value, like: Type | None = None) -> Tensor:
    """Return a value as a tensor. An untyped list takes the element type of the list type `like`."""
    if isinstance(value, Mixed):
        if len(value.parts) != 1:
            raise NotImplementedError("the type of a list's entries depends on a branch")
        return settled(next(iter(value.parts.values())), like)
    if isinstance(value, TensorRows):
        return lists.unstack(value.tensor)
    if isinstance(value, Prefix):
        return _resized(value.items, value.length)
    if not isinstance(value, Untyped):
        return value
    if not isinstance(like, ListType):
        raise TypeError("a list is used before anything shows what it holds")
    return lists.new(like.element, value.length)


def as_list(value: Value, element: Type | None = None) -> Tensor:
    """Return a value that must be a list. If it is untyped, it is to hold `element`."""
    items = settled(value, element and ListType(element))
    if type(items._type) is not ListType:
        raise TypeError("expected a list")
    return items
