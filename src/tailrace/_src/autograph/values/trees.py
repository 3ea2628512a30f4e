"""Describes Python values as trees with tensors at the leaves, and finds the tree that covers two of them.

A tree from `describe` holds the value's own tensors. One from `join` has only their types.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from tailrace._src.autograph.captures import following
from tailrace._src.autograph.libraries import is_library_class
from tailrace._src.autograph.state import key_order
from tailrace._src.autograph.state.journal import ATTRIBUTE, Block
from tailrace._src.autograph.state.tracing import NOTHING, active
from tailrace._src.autograph.values import choices, runtime_lists
from tailrace._src.autograph.values.numbers import WIDTHS, Number, fits, is_large, wider, width_of
from tailrace._src.autograph.values.staged_arrays import StagedArray
from tailrace._src.core import dtypes, tree, types
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import CellType, ListType, TensorType, Type
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.values.gradients import is_optional
from tailrace._src.values.indexed_slices import IndexedSlices
from tailrace._src.values.variable import Variable

SELECTOR = TensorType(dtypes.int32, ())
_FLAG = TensorType(dtypes.bool_, ())


@dataclass(eq=False)
class Fixed:
    """One Python value, which needs no tensor."""

    value: Any


@dataclass(eq=False)
class Dense:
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
class Record:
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
class Listed:
    """A list whose length is known only when the graph runs."""

    element: Layout
    origins: list[Any]
    is_outer: bool = False
    value: runtime_lists.Store | None = None
    spoiled: str | None = None


@dataclass(eq=False)
class Either:
    """One of several values that have no common type."""

    options: list[Layout]
    # A loop made it, and the last option is what the loop's body gives.
    from_loop: bool = False
    which: Tensor | None = None


Layout: TypeAlias = Fixed | Dense | Weak | Record | Listed | Either
EMPTY = Fixed(NOTHING)


def _is_plain_object(value: Any) -> bool:
    """Whether an object is no more than its attributes, so that a copy can stand for it."""
    kind = type(value)
    if not dataclasses.is_dataclass(kind) and id(value) not in active.tracing.born:
        return False
    bases = [base for base in kind.__mro__[:-1] if base.__module__ not in ("abc", "typing")]
    return kind is SimpleNamespace or (bool(bases) and not any(map(is_library_class, bases)))


def _split(value: Any) -> tree.Split | None:
    """Take apart a value for which a copy can stand."""
    if isinstance(value, tree.Composite):
        return tree.split(value)
    if _is_plain_object(value):
        return tree.split_object(value)
    if isinstance(value, (list, tuple, dict, collections.deque)):
        return None if isinstance(value, list) and runtime_lists.store_of(value) else tree.split(value)
    # Of the rest, slices, views and the like have no attributes.
    return tree.split(value) if tree.family_of(value) and tree.attributes_of(value) else None


def describe(value: Any, block: Block | None = None, path: tuple[int, ...] = ()) -> Layout:
    """Return the tree of a value as it is now. Mutable parts from before `block` are marked as outer."""
    value = value.host if type(value) is runtime_lists.RunList else value
    value = active.tracing.aliases.forwarded.get(id(value), value)
    kind = type(value)
    if isinstance(value, Tensor):
        if type(value._type) is CellType:
            return Fixed(value)
        return replace(with_notes(value, path), is_optional=is_optional(value))
    if kind is Number:
        return Weak(value.width, value.large, value, value.narrowest)
    if kind is choices.Choice:
        return _flat([describe(x, block, path) for x in value._options], value._from_loop, value._which)
    if kind is StagedArray:
        return Dense(value.tensor._type, value.tensor)
    following.merged(value)
    if id(value) in path:
        return Fixed(value)
    is_outer = block is not None and block.is_older(value)
    _, spoiled = active.tracing.aliases.spoiled.get(id(value), (None, None))
    if kind is list and (store := runtime_lists.store_of(value)):
        return Listed(store.element, [value], is_outer, store, spoiled)
    if (found := _split(value)) is None:
        return Fixed(value)
    parts = [describe(x, block, (*path, id(value))) for x in found.parts]
    record = Record(value, found.form, found.join, parts, [value])
    record.is_unordered = key_order.is_lost(value)
    record.is_outer, record.spoiled = is_outer and record.is_mutable, spoiled
    return record


def with_notes(x: Tensor, path: tuple[int, ...] = ()) -> Dense:
    """Return the tree of a tensor."""
    notes = tree.notes_of(x) if id(x) not in path else {}
    return Dense(
        x._type, x, notes={name: describe(note, None, (*path, id(x))) for name, note in notes.items()}
    )


def notes_of(layout: Layout) -> dict[str, Layout]:
    """Return the notes of a tensor. Other trees have none."""
    return layout.notes if isinstance(layout, Dense) else {}


def _beside_none(name: str, note: Layout, bare: Layout) -> Layout | None:
    """Return the tree that covers a note, and a value that lacks it. None drops the note."""
    if name in tree.NOTE_DEFAULTS and tree.NOTE_DEFAULTS[name] is None:
        return None
    if name in tree.NOTE_DEFAULTS and isinstance(note, Dense) and isinstance(bare, Dense):
        shape, whole = note.type.shape, bare.type.shape
        if shape is not None and whole is not None and len(shape) <= len(whole):
            return Dense(TensorType(note.type.dtype, types.join_shapes(shape, whole[: len(shape)])))
    return join(note, Fixed(tree.UNBOUND))


def join_notes(a: Layout, b: Layout) -> dict[str, Layout]:
    """Return the trees that cover the notes of two values."""
    first, second = notes_of(a), notes_of(b)
    joined: dict[str, Layout] = {}
    for name in sorted(first | second):
        if name in first and name in second:
            joined[name] = join(first[name], second[name])
        elif both := _beside_none(name, (first | second)[name], b if name in first else a):
            joined[name] = both
    return joined


def _flat(options: list[Layout], from_loop: bool, which: Tensor) -> Either:
    """Describe a Choice. An option may have given way to a Choice itself."""
    if not any(isinstance(option, Either) for option in options):
        return Either(options, from_loop, which)
    flat: list[Layout] = []
    position = which
    for i, option in enumerate(options):
        inner = option.which if isinstance(option, Either) and option.which is not None else 0
        position = ew.select(which == i, inner + len(flat), position)
        flat += options_of(option)
    return Either(flat, from_loop, position)


def is_symbolic(value: Any) -> bool:
    """Whether a value has a part that belongs to the graph."""

    def has_symbol(layout: Layout) -> bool:
        if isinstance(layout, Record):
            return any(map(has_symbol, layout.parts))
        if isinstance(layout, Dense):
            return hasattr(layout.value, "_owner")
        return not isinstance(layout, Fixed)

    return has_symbol(describe(value))


def is_empty(layout: Layout) -> bool:
    """Whether nothing will read the value."""
    return type(layout) is Fixed and layout.value is NOTHING


def alone(layout: Layout) -> Layout:
    """Return the tree that covers one value only."""
    if isinstance(layout, (Record, Listed)) and layout.is_outer:
        return Fixed(layout.origins[0])
    if isinstance(layout, Record):
        return replace(layout, parts=list(map(alone, layout.parts)))
    if isinstance(layout, Either):
        return Either(list(map(alone, layout.options)), layout.from_loop)
    return layout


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


def _width(layout: Layout) -> DType | None:
    if isinstance(layout, Weak):
        return layout.width
    return width_of(layout.value) if isinstance(layout, Fixed) else None


def _narrowest(layout: Layout) -> Any:
    return getattr(layout, "narrowest", None) or _width(layout)


def value_of(layout: Layout) -> Any:
    """Return the value that was described."""
    if isinstance(layout, Either):
        assert layout.which is not None
        return choices.Choice(layout.which, list(map(value_of, layout.options)), layout.from_loop)
    return layout.origins[0] if isinstance(layout, (Record, Listed)) else layout.value


def is_kept_apart(layout: Layout) -> bool:
    """Whether a value is a variable for which no tensor can stand, because it changes under that name."""
    value = getattr(layout, "value", None)
    return isinstance(value, Variable) and id(value._cell) in active.tracing.kept_apart


def _tensor_type(layout: Layout, dtype: DType) -> Type | None:
    """Return the type that a value has when it meets a tensor of this dtype."""
    if isinstance(layout, Dense):
        return layout.type
    if width := _width(layout):
        return TensorType(dtype, ()) if fits(width, dtype) else None
    value = layout.template if isinstance(layout, Record) else getattr(layout, "value", None)
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufc":
        own = dtypes.as_dtype(value.dtype)
        return TensorType(dtype if dtype.kind == own.kind else own, value.shape)
    if dtype is dtypes.string and isinstance(value, (str, bytes)):
        return TensorType(dtype, ())
    if isinstance(value, Variable):
        if is_kept_apart(layout):
            return None
        active.tracing.read_at_joins.append(value._cell)
    if isinstance(value, (Variable, IndexedSlices)):
        return TensorType(value.dtype, value.shape._dims)
    return None


def _unify_tensors(a: Layout, b: Layout) -> Layout | None:
    dtype = next((x.type.dtype for x in (a, b) if isinstance(x, Dense)), None)
    if dtype is None:
        # Two NumPy arrays stay apart, so that each can still take the dtype of a tensor that it meets.
        return None
    s, t = _tensor_type(a, dtype), _tensor_type(b, dtype)
    if s is None or t is None or s.dtype is not t.dtype:
        return None
    if isinstance(s, ListType) and isinstance(t, ListType) and s.element.dtype is not t.element.dtype:
        return None
    if s.shape is not None and t.shape is not None and len(s.shape) != len(t.shape):
        return None
    return Dense(types.join(s, t), None, _has_optional([a, b]), join_notes(a, b))


def _has_optional(found: Sequence[Layout]) -> bool:
    return any(isinstance(x, Dense) and x.is_optional for layout in found for x in leaves(layout))


def parts_of(layout: Layout) -> list[Layout]:
    """Return the parts of a record. Other trees have none."""
    return layout.parts if isinstance(layout, Record) else []


def parts_in_order(record: Record, names: Sequence[Any] | None) -> list[Layout]:
    """Return the parts of a record in the order of another's names."""
    if names is None or record.names is None:
        return record.parts
    by_name = dict(zip(record.names, record.parts))
    return [by_name[name] for name in names]


def _origins(a: Record | Listed, b: Record | Listed) -> list[Any]:
    return list({id(x): x for x in a.origins + b.origins}.values())


def has_same_form(a: Record, b: Record) -> bool:
    """Whether two records have one class, and parts that correspond."""
    if a.form.kind is not b.form.kind or len(a.parts) != len(b.parts):
        return False
    # Composites decide for themselves which details must agree.
    return (a.is_composite or a.form.detail == b.form.detail) and set(a.names or ()) == set(b.names or ())


def objects_in(layout: Layout) -> list[Any]:
    """Return the mutable objects in a described value."""
    if isinstance(layout, Either):
        return [x for option in layout.options for x in objects_in(option)]
    is_mutable = isinstance(layout, Listed) or (isinstance(layout, Record) and layout.is_mutable)
    return getattr(layout, "origins", [])[:is_mutable] + [x for y in parts_of(layout) for x in objects_in(y)]


def _unify_records(a: Record, b: Record) -> Layout | None:
    if not has_same_form(a, b):
        return None
    template, form, rebuild = a.template, a.form, a.join
    if a.is_composite:
        if (template := template._joined(b.template)) is None:
            return None
        form, rebuild = form._replace(detail=template._static_key()), template._with_components
    parts = [join(x, y) for x, y in zip(a.parts, parts_in_order(b, a.names))]
    if a.is_composite and any(isinstance(part, Either) for part in parts):
        return None
    is_shuffled = isinstance(template, dict) and key_order.differ(a.names or (), b.names or ())
    is_unordered = is_shuffled or a.is_unordered or b.is_unordered
    return Record(template, form, rebuild, parts, _origins(a, b), is_unordered=is_unordered)


def element_of(layout: Layout) -> Layout | None:
    """Return the tree that covers the items of a list, or None if it is not a list."""
    if isinstance(layout, Listed):
        return layout.element
    if not isinstance(layout, Record) or type(layout.template) is not list:
        return None
    element: Layout = EMPTY
    for part in layout.parts:
        element = join(element, part)
    return element


def unify(a: Layout, b: Layout) -> Layout | None:
    """Return the tree that covers two values, if they have a common type."""
    selves = [[x.value] if isinstance(x, Fixed) else getattr(x, "origins", []) for x in (a, b)]
    if len(selves[0]) == len(selves[1]) == 1 and is_same_value(selves[0][0], selves[1][0]):
        return Fixed(selves[0][0])
    if (s := _width(a)) and (t := _width(b)):
        large = any(x.large if isinstance(x, Weak) else is_large(value_of(x)) for x in (a, b))
        return Weak(wider(s, t), large, None, min(_narrowest(a), _narrowest(b), key=WIDTHS.index))
    a, b = (describe(x.value) if isinstance(x, Fixed) else x for x in (a, b))
    if isinstance(a, Record) and isinstance(b, Record) and (record := _unify_records(a, b)):
        return record
    if isinstance(a, (Record, Listed)) and isinstance(b, (Record, Listed)):
        first, second = element_of(a), element_of(b)
        return Listed(join(first, second), _origins(a, b)) if first and second else None
    return _unify_tensors(a, b)


def options_of(layout: Layout) -> list[Layout]:
    """Return the alternatives of a tree."""
    return layout.options if isinstance(layout, Either) else [layout]


def join(a: Layout, b: Layout) -> Layout:
    """Return the tree that covers two values."""
    if is_empty(a) or is_empty(b):
        return alone(b if is_empty(a) else a)
    options = list(options_of(a))
    for option in options_of(b):
        for i, known in enumerate(options):
            if both := unify(known, option):
                options[i] = both
                break
        else:
            options.append(option)
    if unranked := [x.type for x in options if isinstance(x, Dense) and x.type.shape is None]:
        # A tensor of unknown rank covers every other of its dtype.
        covered = [x for x in options if isinstance(x, Dense) and x.type.dtype is unranked[0].dtype]
        options = [x for x in options if x not in covered]
        options.append(Dense(unranked[0], None, _has_optional(covered)))
    from_loop = any(isinstance(x, Either) and x.from_loop for x in (a, b))
    return alone(Either(options, from_loop) if options[1:] else options[0])


def is_alike(a: Layout, b: Layout) -> bool:
    """Whether two trees differ at most in the types of their leaves."""
    if isinstance(a, (Dense, Weak)):
        first, second = notes_of(a), notes_of(b)
        has_same_notes = list(first) == list(second) and all(map(is_alike, first.values(), second.values()))
        return isinstance(b, (Dense, Weak)) and has_same_notes and _has_optional([a]) == _has_optional([b])
    if isinstance(a, Fixed) and isinstance(b, Fixed):
        return is_same_value(a.value, b.value)
    if isinstance(a, Listed) and isinstance(b, Listed):
        return is_same(a.element, b.element, shapes=False)
    if isinstance(a, Either) and isinstance(b, Either):
        return len(a.options) == len(b.options) and all(map(is_alike, a.options, b.options))
    if not isinstance(a, Record) or not isinstance(b, Record) or type(a.template) is not type(b.template):
        return False
    if a.form.detail != b.form.detail or a.is_unordered != b.is_unordered:
        return False
    return a.names == b.names and len(a.parts) == len(b.parts) and all(map(is_alike, a.parts, b.parts))


def leaves(layout: Layout) -> list[Dense | Weak]:
    """Return a leaf for each tensor that holds a value with this tree."""
    if isinstance(layout, Dense):
        flags = [Dense(_FLAG)] if layout.is_optional else []
        return [layout, *flags, *(leaf for note in layout.notes.values() for leaf in leaves(note))]
    if isinstance(layout, Weak):
        return [layout]
    if isinstance(layout, Record):
        return [leaf for part in layout.parts for leaf in leaves(part)]
    if isinstance(layout, Either):
        return [Dense(SELECTOR), *(leaf for option in layout.options for leaf in leaves(option))]
    if isinstance(layout, Listed):
        columns = [Dense(ListType(type_of(leaf))) for leaf in leaves(layout.element)]
        return [Dense(TensorType(dtypes.int64, ())), *columns]
    return []


def type_of(leaf: Dense | Weak) -> Type:
    """Return the type of the tensor for a leaf."""
    return leaf.type if isinstance(leaf, Dense) else TensorType(leaf.width, ())


def has_grown(a: Layout, b: Layout) -> bool:
    """Whether a number in the second of two like trees may be larger, or of more types, than in the first."""
    if isinstance(a, Weak) and isinstance(b, Weak):
        is_more_mixed = _narrowest(a) is not _narrowest(b)
        return is_more_mixed or (b.large and not a.large and b.width is dtypes.int64)
    if isinstance(a, Listed) and isinstance(b, Listed):
        return has_grown(a.element, b.element)
    if isinstance(a, Either) and isinstance(b, Either):
        return any(map(has_grown, a.options, b.options))
    return any(map(has_grown, parts_of(a), parts_of(b)))


def is_same(a: Layout, b: Layout, shapes: bool = True) -> bool:
    """Whether two trees are equal, if need be but for the shapes of their tensors."""
    return is_alike(a, b) and all(
        type(x) is type(y) and (type_of(x) == type_of(y) if shapes else type_of(x).dtype is type_of(y).dtype)
        for x, y in zip(leaves(a), leaves(b))
    )
