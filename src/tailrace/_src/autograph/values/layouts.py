"""How a Python value is held in tensors: a tree with a leaf for each.

A layout from `trees.describe` holds the value's own tensors. One from `trees.join` has only their types.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import FunctionType, MethodType
from typing import Any, NoReturn, TypeAlias

import numpy as np

from tailrace._src.autograph.state.journal import ATTRIBUTE
from tailrace._src.autograph.state.tracing import NOTHING, UNKNOWN, refusal
from tailrace._src.autograph.values import choices
from tailrace._src.autograph.values.numbers import width_of
from tailrace._src.core import dtypes, tree
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import ListType, TensorType, Type

_SELECTOR = TensorType(dtypes.int32, ())
_FLAG = TensorType(dtypes.bool_, ())


@dataclass(eq=False)
class Static:
    """One Python value, which needs no tensor."""

    value: Any


@dataclass(eq=False)
class TensorOf:
    """A tensor, and the attributes that were put on it, in the order of their names."""

    type: Type
    value: Any = None
    # It is a gradient that may be absent, so a flag goes with it.
    is_optional: bool = False
    notes: dict[str, Layout] = field(default_factory=dict)


@dataclass(eq=False)
class Weak:
    """A Python number."""

    width: DType
    large: bool = False
    value: Any = None
    # Its type on the path where that is narrowest, if that is not `width`.
    narrowest: DType | None = None


@dataclass(eq=False)
class StructOf:
    """A tuple, list, dict, object or composite with known parts. `origins` are the objects themselves."""

    template: Any
    form: tree.Form
    join: Callable[[list[Any]], Any]
    parts: list[Layout]
    origins: list[Any]
    # It is mutable and older than the branch or loop, so it can stay itself.
    is_outer: bool = False
    # Why it must not be read, if an alias was changed.
    spoiled: str | None = None
    # It is a dict whose order differs by path.
    is_unordered: bool = False

    @property
    def names(self) -> tuple[Any, ...] | None:
        """What tells each part from the others, or None if only its position does."""
        names, attributes = self.form.names, self.form.attributes
        if not attributes:
            return names
        items = range(len(self.parts) - len(attributes)) if names is None else names
        return (*items, *((ATTRIBUTE, name) for name in attributes))

    @property
    def is_composite(self) -> bool:
        """Whether it is one of the library's values, such as a TensorArray."""
        return isinstance(self.template, tree.Composite)

    @property
    def is_mutable(self) -> bool:
        """Whether it matters which object it is."""
        return not self.is_composite and not isinstance(self.template, tuple)


@dataclass(eq=False)
class ListOf:
    """A list whose length is known only when the graph runs."""

    element: Layout
    origins: list[Any]
    is_outer: bool = False
    value: ListStore | None = None
    spoiled: str | None = None


@dataclass(eq=False)
class Either:
    """One of several values that have no common type."""

    options: list[Layout]
    # A loop made it, and the last option is what the loop's body gives.
    from_loop: bool = False
    which: Tensor | None = None


Layout: TypeAlias = Static | TensorOf | Weak | StructOf | ListOf | Either
EMPTY = Static(NOTHING)


def refuse_python_use(*_: Any) -> NoReturn:
    """Stand for each use of a run-time list that needs its items while tracing."""
    raise refusal(
        "The length of this list depends on a tensor condition or loop, so only converted code can use it:"
        " `for`, `len`, indexing, `append`, `tf.stack`, `tf.concat` and the like. Stack it first."
    )


class ListStore:
    """The items of a list: one list tensor for each leaf of the elements. It never changes."""

    _is_staged = True

    def __init__(self, element: Layout, count: Tensor, columns: Sequence[Tensor]) -> None:
        self.element, self.count, self.columns = element, count, list(columns)

    def plain(self) -> ListStore:
        """Return the same items in a store whose tensors are made, as before a loop over them."""
        return self

    __tf_tensor__ = __array__ = refuse_python_use

    def __deepcopy__(self, memo: Any) -> ListStore:
        return self

    def __repr__(self) -> str:
        return f"<items {UNKNOWN}"


class ListView(tree.Composite):
    """What converted code gets in place of `backing`, a Python list that holds a ListStore. See `RunList`."""

    def __init__(self, backing: list[Any]) -> None:
        self.backing = backing


def unwrapped(value: Any) -> Any:
    """Return the Python list behind a view, and any other value as it is."""
    return value.backing if isinstance(value, ListView) else value


def store_of(value: Any) -> ListStore | None:
    """Return the ListStore that a Python list holds, if any."""
    return value[0] if value and isinstance(value[0], ListStore) else None


def is_empty(layout: Layout) -> bool:
    """Whether nothing will read the value."""
    return type(layout) is Static and layout.value is NOTHING


def notes_of(layout: Layout) -> dict[str, Layout]:
    """Return the notes of a tensor. Other layouts have none."""
    return layout.notes if isinstance(layout, TensorOf) else {}


def parts_of(layout: Layout) -> list[Layout]:
    """Return the parts of a record. Other layouts have none."""
    return layout.parts if isinstance(layout, StructOf) else []


def parts_in_order(record: StructOf, names: Sequence[Any] | None) -> list[Layout]:
    """Return the parts of a record in the order of another's names."""
    if names is None or record.names is None:
        return record.parts
    by_name = dict(zip(record.names, record.parts))
    return [by_name[name] for name in names]


def options_of(layout: Layout) -> list[Layout]:
    """Return the alternatives of a tree."""
    return layout.options if isinstance(layout, Either) else [layout]


def value_of(layout: Layout) -> Any:
    """Return the value that was described."""
    if isinstance(layout, Either):
        assert layout.which is not None
        return choices.Choice(layout.which, list(map(value_of, layout.options)), layout.from_loop)
    return layout.origins[0] if isinstance(layout, (StructOf, ListOf)) else layout.value


def objects_in(layout: Layout) -> list[Any]:
    """Return the mutable objects in a described value."""
    if isinstance(layout, Either):
        return [x for option in layout.options for x in objects_in(option)]
    is_mutable = isinstance(layout, ListOf) or (isinstance(layout, StructOf) and layout.is_mutable)
    own = [value_of(layout)] if is_mutable and getattr(layout, "origins", None) else []
    return own + [x for part in parts_of(layout) for x in objects_in(part)]


def leaves(layout: Layout) -> list[TensorOf | Weak]:
    """Return a leaf for each tensor that holds a value with this tree."""
    if isinstance(layout, TensorOf):
        flags = [TensorOf(_FLAG)] if layout.is_optional else []
        return [layout, *flags, *(leaf for note in layout.notes.values() for leaf in leaves(note))]
    if isinstance(layout, Weak):
        return [layout]
    if isinstance(layout, StructOf):
        return [leaf for part in layout.parts for leaf in leaves(part)]
    if isinstance(layout, Either):
        return [TensorOf(_SELECTOR), *(leaf for option in layout.options for leaf in leaves(option))]
    if isinstance(layout, ListOf):
        columns = [TensorOf(ListType(type_of(leaf))) for leaf in leaves(layout.element)]
        return [TensorOf(TensorType(dtypes.int64, ())), *columns]
    return []


def type_of(leaf: TensorOf | Weak) -> Type:
    """Return the type of the tensor for a leaf."""
    return leaf.type if isinstance(leaf, TensorOf) else TensorType(leaf.width, ())


def has_optional(found: Sequence[Layout]) -> bool:
    """Whether any of these has a gradient that may be absent."""
    return any(isinstance(x, TensorOf) and x.is_optional for layout in found for x in leaves(layout))


def number_width(layout: Layout) -> DType | None:
    """Return the width of a number. Other layouts have none."""
    if isinstance(layout, Weak):
        return layout.width
    return width_of(layout.value) if isinstance(layout, Static) else None


def narrowest_width(layout: Layout) -> Any:
    """Like `number_width`, for the path on which a number is narrowest."""
    return getattr(layout, "narrowest", None) or number_width(layout)


def is_same_value(a: Any, b: Any) -> bool:
    """Whether one Python value can stand for the other."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) in (int, float, complex, str, bytes, range, slice) or isinstance(a, np.generic):
        return repr(a) == repr(b)
    if type(a) is FunctionType:
        inner = [[*(f.__closure__ or ()), *(f.__defaults__ or ()), f.__kwdefaults__] for f in (a, b)]
        return a.__code__ is b.__code__ and all(map(is_same_value, *inner))
    if type(a) is MethodType:
        return a.__self__ is b.__self__ and a.__func__ is b.__func__
    return type(a).__name__ == "TensorShape" and repr(a) == repr(b)


def has_same_form(a: StructOf, b: StructOf) -> bool:
    """Whether two records have one class, and parts that correspond."""
    if a.form.kind is not b.form.kind or len(a.parts) != len(b.parts):
        return False
    # Composites decide for themselves which details must agree.
    return (a.is_composite or a.form.detail == b.form.detail) and set(a.names or ()) == set(b.names or ())


def is_alike(a: Layout, b: Layout) -> bool:
    """Whether two layouts differ at most in the types of their leaves."""
    if isinstance(a, (TensorOf, Weak)):
        first, second = notes_of(a), notes_of(b)
        has_same_notes = list(first) == list(second) and all(map(is_alike, first.values(), second.values()))
        return isinstance(b, (TensorOf, Weak)) and has_same_notes and has_optional([a]) == has_optional([b])
    if isinstance(a, Static) and isinstance(b, Static):
        return is_same_value(a.value, b.value)
    if isinstance(a, ListOf) and isinstance(b, ListOf):
        return is_same(a.element, b.element, shapes=False)
    if isinstance(a, Either) and isinstance(b, Either):
        return len(a.options) == len(b.options) and all(map(is_alike, a.options, b.options))
    if not isinstance(a, StructOf) or not isinstance(b, StructOf) or a.form.kind is not b.form.kind:
        return False
    if a.form.detail != b.form.detail or a.is_unordered != b.is_unordered:
        return False
    return a.names == b.names and len(a.parts) == len(b.parts) and all(map(is_alike, a.parts, b.parts))


def is_same(a: Layout, b: Layout, shapes: bool = True) -> bool:
    """Whether two layouts are equal, if need be but for the shapes of their tensors."""
    return is_alike(a, b) and all(
        type(x) is type(y) and (type_of(x) == type_of(y) if shapes else type_of(x).dtype is type_of(y).dtype)
        for x, y in zip(leaves(a), leaves(b))
    )


def has_grown(a: Layout, b: Layout) -> bool:
    """Whether a number in the second of two like layouts may be larger or of more types than in the first."""
    if isinstance(a, Weak) and isinstance(b, Weak):
        is_more_mixed = narrowest_width(a) is not narrowest_width(b)
        return is_more_mixed or (b.large and not a.large and b.width is dtypes.int64)
    if isinstance(a, ListOf) and isinstance(b, ListOf):
        return has_grown(a.element, b.element)
    if isinstance(a, Either) and isinstance(b, Either):
        return any(map(has_grown, a.options, b.options))
    return any(map(has_grown, parts_of(a), parts_of(b)))


def has_choice(layout: Layout) -> bool:
    """Whether a described value has a Choice or a run-time list in it."""
    if isinstance(layout, StructOf):
        return any(map(has_choice, layout.parts))
    return isinstance(layout, (Either, ListOf))
