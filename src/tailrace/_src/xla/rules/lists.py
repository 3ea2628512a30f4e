"""Lists. One whose indices are all known is taken apart while tracing, and any other is a stack of rows."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tailrace._src.xla.values import NotInXlaError, Value, is_known


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Loose:
    """A list of known length, with each entry on its own. They may differ in shape."""

    entries: dict[int, Value]
    length: int = dataclasses.field(metadata={"static": True})


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Same:
    """The rows, and the form, of sizes that are all equal. A loop saves such sizes for its gradient."""

    size: int


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Guess:
    """Sizes that are `size` wherever they matter, as those that a branch saves. As a form it has no rows."""

    rows: Value
    size: int = dataclasses.field(metadata={"static": True})


class Stack(NamedTuple):
    """A list with room for a fixed number of entries. In a list of lists every array has one more axis."""

    rows: Value  # None until the shape of an entry is known.
    has: Value
    length: Value


class Room(NamedTuple):
    """The form of a stack. That of a tensor is a `ShapeDtypeStruct`."""

    capacity: int
    element: Any


def is_list(value: Value) -> bool:
    """Whether a value is a list."""
    return type(value) is Loose or type(value) is Stack


def form_of(value: Value, outer: int = 0) -> Any:
    """Return the shapes of a value, without its first `outer` axes."""
    if type(value) is Loose:
        element = None
        for entry in value.entries.values():
            element = join(element, entry_form(entry))
        return Room(value.length, element)
    if type(value) is Stack:
        return Room(value.has.shape[outer], form_of(value.rows, outer + 1))
    if value is None or type(value) is Same:
        return value
    if type(value) is Guess:
        return Guess(None, value.size)
    return jax.ShapeDtypeStruct(value.shape[outer:], value.dtype)


def entry_form(entry: Value) -> Any:
    """Return the form that a value has as the entry of a list."""
    is_size = is_known(entry) and entry.shape == () and entry.dtype == np.int64
    return Same(int(entry)) if is_size else form_of(entry)


def keeping_sizes(value: Value) -> Value:
    """Return a result, in which the known sizes of a list stay known for the next part of the graph."""
    if type(value) is not Loose:
        return value
    forms = {i: entry_form(x) for i, x in value.entries.items()}
    entries = {i: forms[i] if type(forms[i]) is Same else keeping_sizes(x) for i, x in value.entries.items()}
    return Loose(entries, value.length)


def join(a: Any, b: Any) -> Any:
    """Return a form that holds values of either form."""
    if a is None or b is None:
        return b if a is None else a
    if type(a) is Room:
        return Room(max(a.capacity, b.capacity), join(a.element, b.element))
    if sizes := [form.size for form in (a, b) if type(form) is Same or type(form) is Guess]:
        if len(sizes) == 2 and min(sizes) in (0, max(sizes)):
            return a if a == b else Guess(None, max(sizes))
        return jax.ShapeDtypeStruct((), np.int64)
    if a.shape != b.shape:
        raise NotInXlaError(f"gives a value whose shape varies, from {a.shape} to {b.shape}")
    return a


def conform(value: Value, form: Any, outer: tuple[int, ...] = ()) -> Value:
    """Return a value in a form that holds it, or zeros for None."""
    if type(value) is Loose:
        stack = conform(None, form)._replace(length=np.int64(value.length))
        for index, entry in value.entries.items():
            stack = put(stack, index, entry)
        return stack
    if type(form) is Same:
        return form
    if type(value) is Guess:
        value = value.rows
    if type(form) is Guess:
        return Guess(conform(value, jax.ShapeDtypeStruct((), np.int64), outer), form.size)
    if type(value) is Same:
        return jnp.full(outer, value.size, np.int64)
    if type(form) is not Room:
        return jnp.zeros(outer + form.shape, form.dtype) if value is None and form is not None else value
    inner = (*outer, form.capacity)
    if value is None:
        return Stack(conform(None, form.element, inner), jnp.zeros(inner, bool), np.zeros(outer, np.int64))

    def longer(x: Value) -> Value:
        extra = form.capacity - x.shape[len(outer)]
        return jnp.pad(x, [(0, extra if axis == len(outer) else 0) for axis in range(x.ndim)]) if extra else x

    rows, has = jax.tree.map(longer, (value.rows, value.has))
    return Stack(conform(rows, form.element, inner), has, value.length)


def stacked(items: Value, capacity: int = 1, element: Any = None) -> Stack:
    """Return a list as a stack with at least this much room, for entries of this form too."""
    stack: Stack = conform(items, join(form_of(items), Room(capacity, element)))
    return stack


def _with_row(rows: Value, row: Value, index: Value) -> Value:
    return lax.dynamic_update_index_in_dim(rows, row, index, 0, allow_negative_indices=False)


def _row(rows: Value, index: Value) -> Value:
    return lax.dynamic_index_in_dim(rows, index, 0, False, allow_negative_indices=False)


def put(stack: Stack, index: Value, entry: Value) -> Stack:
    """Set an entry of a stack that has room for it. The length stays."""
    entry = conform(entry, form_of(stack.rows, 1))
    rows = jax.tree.map(lambda rows, row: _with_row(rows, row, index), stack.rows, entry)
    return Stack(rows, _with_row(stack.has, np.True_, index), stack.length)


def has(items: Value, index: Value) -> Value:
    """Whether there is an entry."""
    if type(items) is Loose and (is_known(index) or not items.entries):
        return np.asarray(bool(items.entries) and index in items.entries)
    stack = stacked(items)
    return (index >= 0) & (index < len(stack.has)) & _row(stack.has, index)


def get(items: Value, index: Value) -> Value:
    """Return an entry. If it is missing the result is None, or any value."""
    if type(items) is Loose and is_known(index):
        entry = items.entries.get(index)
    else:
        entry = jax.tree.map(lambda rows: _row(rows, index), stacked(items).rows)
    return np.asarray(entry.size, np.int64) if type(entry) is Same else entry


def clear(items: Value, index: Value) -> Value:
    """Return the list with one entry missing."""
    if type(items) is Loose and is_known(index):
        return Loose({i: x for i, x in items.entries.items() if i != index}, items.length)
    stack = stacked(items)
    is_other = (index < 0) | (index >= len(stack.has))
    return stack._replace(has=_with_row(stack.has, is_other & _row(stack.has, index), index))


def or_nothing(entry: Value, is_present: Value) -> Value:
    """Return an entry if it is present, and else zeros or an empty list."""
    if is_known(is_present) and is_present:
        return entry
    if type(entry) is Stack:
        return Stack(entry.rows, entry.has & is_present, jnp.where(is_present, entry.length, 0))
    return jnp.where(is_present, entry, jnp.zeros_like(entry))
