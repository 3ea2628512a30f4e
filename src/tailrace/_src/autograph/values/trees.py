"""Describes a Python value as a layout, and finds the layout that covers two of them."""

from __future__ import annotations

import collections
import dataclasses
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from tailrace._src.autograph.libraries import is_library_class
from tailrace._src.autograph.state import key_order
from tailrace._src.autograph.state.journal import TracedBlock
from tailrace._src.autograph.state.tracing import active
from tailrace._src.autograph.values import choices, layouts
from tailrace._src.autograph.values.layouts import store_of
from tailrace._src.autograph.values.numbers import WIDTHS, Number, fits, is_large, wider
from tailrace._src.autograph.values.staged_arrays import StagedArray
from tailrace._src.core import dtypes, tree, types
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import CellType, ListType, TensorType, Type
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.values.gradients import is_optional
from tailrace._src.values.indexed_slices import IndexedSlices
from tailrace._src.values.variable import has_storage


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
    if isinstance(value, (list, tuple, dict, collections.deque, *tree.FROZEN_DICTS)):
        return None if isinstance(value, list) and store_of(value) else tree.split(value)
    # Of the rest, slices, views and the like have no attributes.
    return tree.split(value) if tree.family_of(value) and tree.attributes_of(value) else None


def describe(value: Any, block: TracedBlock | None = None, path: tuple[int, ...] = ()) -> layouts.Layout:
    """Return the layout of a value as it is now. Mutable parts from before `block` are marked as outer."""
    value = layouts.unwrapped(value)
    value = active.tracing.aliases.forwarded.get(id(value), value)
    kind = type(value)
    if isinstance(value, Tensor):
        if type(value._type) is CellType:
            return layouts.Static(value)
        return replace(with_notes(value, path), is_optional=is_optional(value))
    if kind is Number:
        return layouts.Weak(value.width, value.large, value, value.narrowest)
    if kind is choices.Choice:
        return _flat([describe(x, block, path) for x in value._options], value._from_loop, value._which)
    if kind is StagedArray:
        return layouts.TensorOf(value.tensor._type, value.tensor)
    if watch := active.tracing.watch:
        watch.merged(value)
    if id(value) in path:
        return layouts.Static(value)
    is_outer = block is not None and block.is_older(value)
    _, spoiled = active.tracing.aliases.spoiled.get(id(value), (None, None))
    if kind is list and (store := store_of(value)):
        return layouts.ListOf(store.element, [value], is_outer, store, spoiled)
    if (found := _split(value)) is None:
        return layouts.Static(value)
    parts = [describe(x, block, (*path, id(value))) for x in found.parts]
    record = layouts.StructOf(value, found.form, found.join, parts, [value])
    record.is_unordered = key_order.is_lost(value)
    record.is_outer, record.spoiled = is_outer and record.is_mutable, spoiled
    return record


def with_notes(x: Tensor, path: tuple[int, ...] = ()) -> layouts.TensorOf:
    """Return the layout of a tensor."""
    notes = tree.notes_of(x) if id(x) not in path else {}
    described = {name: describe(note, None, (*path, id(x))) for name, note in notes.items()}
    return layouts.TensorOf(x._type, x, notes=described)


def _beside_none(name: str, note: layouts.Layout, bare: layouts.Layout) -> layouts.Layout | None:
    """Return the layout that covers a note, and a value that lacks it. None drops the note."""
    if name in tree.NOTE_DEFAULTS and tree.NOTE_DEFAULTS[name] is None:
        return None
    if (
        name in tree.NOTE_DEFAULTS
        and isinstance(note, layouts.TensorOf)
        and isinstance(bare, layouts.TensorOf)
    ):
        shape, whole = note.type.shape, bare.type.shape
        if shape is not None and whole is not None and len(shape) <= len(whole):
            return layouts.TensorOf(
                TensorType(note.type.dtype, types.join_shapes(shape, whole[: len(shape)]))
            )
    return join(note, layouts.Static(tree.UNBOUND))


def join_notes(a: layouts.Layout, b: layouts.Layout) -> dict[str, layouts.Layout]:
    """Return the layouts that cover the notes of two values."""
    first, second = layouts.notes_of(a), layouts.notes_of(b)
    joined: dict[str, layouts.Layout] = {}
    for name in sorted(first | second):
        if name in first and name in second:
            joined[name] = join(first[name], second[name])
        elif both := _beside_none(name, (first | second)[name], b if name in first else a):
            joined[name] = both
    return joined


def _flat(options: list[layouts.Layout], from_loop: bool, which: Tensor) -> layouts.Either:
    """Describe a Choice. An option may have given way to a Choice itself."""
    if not any(isinstance(option, layouts.Either) for option in options):
        return layouts.Either(options, from_loop, which)
    flat: list[layouts.Layout] = []
    position = which
    for i, option in enumerate(options):
        inner = option.which if isinstance(option, layouts.Either) and option.which is not None else 0
        position = ew.select(which == i, inner + len(flat), position)
        flat += layouts.options_of(option)
    return layouts.Either(flat, from_loop, position)


def is_symbolic(value: Any) -> bool:
    """Whether a value has a part that belongs to the graph."""

    def has_symbol(layout: layouts.Layout) -> bool:
        if isinstance(layout, layouts.StructOf):
            return any(map(has_symbol, layout.parts))
        if isinstance(layout, layouts.TensorOf):
            return hasattr(layout.value, "_owner")
        return not isinstance(layout, layouts.Static)

    return has_symbol(describe(value))


def alone(layout: layouts.Layout) -> layouts.Layout:
    """Return the layout that covers one value only."""
    if isinstance(layout, (layouts.StructOf, layouts.ListOf)) and layout.is_outer:
        return layouts.Static(layout.origins[0])
    if isinstance(layout, layouts.StructOf):
        return replace(layout, parts=list(map(alone, layout.parts)))
    if isinstance(layout, layouts.Either):
        return layouts.Either(list(map(alone, layout.options)), layout.from_loop)
    return layout


def is_kept_apart(layout: layouts.Layout) -> bool:
    """Whether a value is a variable for which no tensor can stand, because it changes under that name."""
    value = getattr(layout, "value", None)
    return has_storage(value) and id(value._cell) in active.tracing.kept_apart


def _tensor_type(layout: layouts.Layout, dtype: DType) -> Type | None:
    """Return the type that a value has when it meets a tensor of this dtype."""
    if isinstance(layout, layouts.TensorOf):
        return layout.type
    if width := layouts.number_width(layout):
        return TensorType(dtype, ()) if fits(width, dtype) else None
    value = layout.template if isinstance(layout, layouts.StructOf) else getattr(layout, "value", None)
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufc":
        own = dtypes.as_dtype(value.dtype)
        return TensorType(dtype if dtype.kind == own.kind else own, value.shape)
    if dtype is dtypes.string and isinstance(value, (str, bytes)):
        return TensorType(dtype, ())
    if has_storage(value):
        if is_kept_apart(layout):
            return None
        active.tracing.read_at_joins.append(value._cell)
    if has_storage(value) or isinstance(value, IndexedSlices):
        return TensorType(value.dtype, value.shape._dims)
    return None


def _unify_tensors(a: layouts.Layout, b: layouts.Layout) -> layouts.Layout | None:
    dtype = next((x.type.dtype for x in (a, b) if isinstance(x, layouts.TensorOf)), None)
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
    return layouts.TensorOf(types.join(s, t), None, layouts.has_optional([a, b]), join_notes(a, b))


def _origins(a: layouts.StructOf | layouts.ListOf, b: layouts.StructOf | layouts.ListOf) -> list[Any]:
    return list({id(x): x for x in a.origins + b.origins}.values())


def _unify_records(a: layouts.StructOf, b: layouts.StructOf) -> layouts.Layout | None:
    if not layouts.has_same_form(a, b):
        return None
    template, form, rebuild = a.template, a.form, a.join
    if a.is_composite:
        if (template := template._as_composite()._joined(b.template._as_composite())) is None:
            return None
        form, rebuild = form._replace(detail=template._static_key()), template._with_components
    parts = [join(x, y) for x, y in zip(a.parts, layouts.parts_in_order(b, a.names))]
    if a.is_composite and any(isinstance(part, layouts.Either) for part in parts):
        return None
    is_shuffled = isinstance(template, dict) and key_order.differ(a.names or (), b.names or ())
    is_unordered = is_shuffled or a.is_unordered or b.is_unordered
    return layouts.StructOf(template, form, rebuild, parts, _origins(a, b), is_unordered=is_unordered)


def element_of(layout: layouts.Layout) -> layouts.Layout | None:
    """Return the layout that covers the items of a list, or None if it is not a list."""
    if isinstance(layout, layouts.ListOf):
        return layout.element
    if not isinstance(layout, layouts.StructOf) or type(layout.template) is not list:
        return None
    element: layouts.Layout = layouts.EMPTY
    for part in layout.parts:
        element = join(element, part)
    return element


def unify(a: layouts.Layout, b: layouts.Layout) -> layouts.Layout | None:
    """Return the layout that covers two values, if they have a common type."""
    selves = [[x.value] if isinstance(x, layouts.Static) else getattr(x, "origins", []) for x in (a, b)]
    if len(selves[0]) == len(selves[1]) == 1 and layouts.is_same_value(selves[0][0], selves[1][0]):
        return layouts.Static(selves[0][0])
    if (s := layouts.number_width(a)) and (t := layouts.number_width(b)):
        large = any(x.large if isinstance(x, layouts.Weak) else is_large(layouts.value_of(x)) for x in (a, b))
        return layouts.Weak(
            wider(s, t),
            large,
            None,
            min(layouts.narrowest_width(a), layouts.narrowest_width(b), key=WIDTHS.index),
        )
    a, b = (describe(x.value) if isinstance(x, layouts.Static) else x for x in (a, b))
    if (
        isinstance(a, layouts.StructOf)
        and isinstance(b, layouts.StructOf)
        and (record := _unify_records(a, b))
    ):
        return record
    if isinstance(a, (layouts.StructOf, layouts.ListOf)) and isinstance(
        b, (layouts.StructOf, layouts.ListOf)
    ):
        first, second = element_of(a), element_of(b)
        return layouts.ListOf(join(first, second), _origins(a, b)) if first and second else None
    return _unify_tensors(a, b)


def join(a: layouts.Layout, b: layouts.Layout) -> layouts.Layout:
    """Return the layout that covers two values."""
    if layouts.is_empty(a) or layouts.is_empty(b):
        return alone(b if layouts.is_empty(a) else a)
    options = list(layouts.options_of(a))
    for option in layouts.options_of(b):
        for i, known in enumerate(options):
            if both := unify(known, option):
                options[i] = both
                break
        else:
            options.append(option)
    if unranked := [x.type for x in options if isinstance(x, layouts.TensorOf) and x.type.shape is None]:
        # A tensor of unknown rank covers every other of its dtype.
        covered = [
            x for x in options if isinstance(x, layouts.TensorOf) and x.type.dtype is unranked[0].dtype
        ]
        options = [x for x in options if x not in covered]
        options.append(layouts.TensorOf(unranked[0], None, layouts.has_optional(covered)))
    from_loop = any(isinstance(x, layouts.Either) and x.from_loop for x in (a, b))
    return alone(layouts.Either(options, from_loop) if options[1:] else options[0])
