"""Taking arguments and results apart, and putting them together again.

Unlike `nest`, this keeps the order of a dict, and looks inside dataclasses, slices and composites.
"""

from __future__ import annotations

import collections
import copy
import dataclasses
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from tailrace._src.core import nest
from tailrace._src.values.module import Module


class Form(NamedTuple):
    """All of a structure that is not in its parts."""

    kind: type
    names: tuple[Any, ...] | None = None  # The keys or fields, if the parts have any.
    detail: Hashable = None


class Split(NamedTuple):
    """A structure, taken apart."""

    form: Form
    parts: Sequence[Any]
    join: Callable[[list[Any]], Any]


def _split_mapping(value: Mapping[Any, Any]) -> Split:
    kind: Any = type(value)
    keys = tuple(value)
    first = (value.default_factory,) if isinstance(value, collections.defaultdict) else ()
    # The keys 1, 1.0 and True are equal, but they are not the same.
    form = Form(kind, keys, tuple(map(type, keys)))
    return Split(form, list(value.values()), lambda parts: kind(*first, dict(zip(keys, parts))))


def _split_fields(value: Any, names: tuple[str, ...]) -> Split:
    def join(parts: list[Any]) -> Any:
        # A copy skips the validators and converters, which have run already.
        joined = copy.copy(value)
        for name, part in zip(names, parts):
            object.__setattr__(joined, name, part)
        return joined

    return Split(Form(type(value), names), [getattr(value, name, None) for name in names], join)


def _hashable(metadata: Any) -> Any:
    """Return what must be equal in the static parts of two objects that flatten themselves."""
    if found := split(metadata):
        return found.form, tuple(map(_hashable, found.parts))
    return type(metadata), metadata


def split(value: Any) -> Split | None:
    """Take one level of a structure apart. Return None for a leaf."""
    kind: Any = type(value)
    if kind is list or kind is tuple:
        return Split(Form(kind), value, kind)
    if kind is dict:
        return _split_mapping(value)
    if isinstance(value, Module):
        return None
    if hasattr(kind, "_components"):
        detail = value._static_key() if hasattr(kind, "_static_key") else None
        return Split(Form(kind, None, detail), value._components(), value._with_components)
    if hasattr(kind, "__tf_flatten__"):
        metadata, parts = value.__tf_flatten__()
        form = Form(kind, None, _hashable(metadata))
        return Split(form, parts, lambda parts: kind.__tf_unflatten__(metadata, tuple(parts)))
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return Split(Form(kind, kind._fields), value, lambda parts: tuple.__new__(kind, parts))
    if isinstance(value, Mapping):
        return _split_mapping(value)
    if kind is slice:
        return Split(Form(kind), (value.start, value.stop, value.step), lambda parts: slice(*parts))
    if fields := getattr(kind, "__attrs_attrs__", None):
        return _split_fields(value, tuple(field.name for field in fields))
    if dataclasses.is_dataclass(kind) and kind.__eq__ is not object.__eq__:
        return _split_fields(value, tuple(field.name for field in dataclasses.fields(kind)))
    if nest.is_nested(value):
        return Split(Form(kind), list(value), kind if isinstance(value, Sequence) else list)
    return None
