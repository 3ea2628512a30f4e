"""Takes a value apart into the tensors of a layout, and builds one from them."""

from __future__ import annotations

import collections
import copy
from collections.abc import Iterable, Iterator
from typing import Any

from tailrace._src.autograph import choices, layouts, runlists
from tailrace._src.autograph.journal import put_attribute
from tailrace._src.autograph.numbers import Number, exact
from tailrace._src.autograph.state import NOTHING, active, new
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import ListType, Type
from tailrace._src.primitives import elementwise as ew
from tailrace._src.primitives import indexing as ix
from tailrace._src.primitives import lists
from tailrace._src.primitives.convert import convert


def filler(type_: Type) -> Tensor:
    """Return a value of a type, for a path on which nothing reads it."""
    if isinstance(type_, ListType):
        return lists.new(type_.element, 0, type_.blank)
    return ix.zeros([n or 0 for n in type_.shape or ()], type_.dtype)


def pack(layout: layouts.Layout, value: layouts.Layout) -> list[Tensor | None]:
    """Return the tensors of a described value in a layout that covers it. None is one that is not read."""
    if isinstance(layout, layouts.Fixed):
        return []
    if layouts.is_empty(value):
        return [None] * len(layouts.leaves(layout))
    if isinstance(layout, layouts.Either):
        return _pack_either(layout, value)
    if isinstance(value, layouts.Either):
        # Its options have come to have a common type.
        slots = [pack_full(layout, option) for option in value.options]
        return list(choices.select(value.which, slots))
    if isinstance(layout, layouts.Weak):
        return [exact(layouts.value_of(value), layout.width)]
    if isinstance(layout, layouts.Dense):
        return [convert(layouts.value_of(value), None, layout.type.dtype)]
    if isinstance(value, layouts.Fixed):
        value = layouts.describe(value.value)
    if isinstance(layout, layouts.Listed):
        store = runlists.as_store(value, layout.element)
        return [store.count, *store.columns]
    assert isinstance(value, layouts.Record)
    return [x for pair in zip(layout.parts, layouts.parts_in_order(value, layout.names)) for x in pack(*pair)]


def pack_full(layout: layouts.Layout, value: layouts.Layout) -> list[Tensor]:
    """Like `pack`, but with a tensor for every leaf."""
    pairs = zip(pack(layout, value), layouts.leaves(layout))
    return [filler(layouts.type_of(leaf)) if x is None else x for x, leaf in pairs]


def _position(options: list[layouts.Layout], value: layouts.Layout) -> int:
    unified = [(i, both) for i, option in enumerate(options) if (both := layouts.unify(option, value))]
    return next((i for i, both in unified if layouts.is_same(both, options[i])), unified[0][0])


def _pack_either(layout: layouts.Either, value: layouts.Layout) -> list[Tensor | None]:
    given = layouts.options_of(value)
    positions = [_position(layout.options, option) for option in given]
    which = value.which if isinstance(value, layouts.Either) else None
    selector = convert(positions[0], dtypes.int32)
    if positions == list(range(len(given))) and which is not None:
        selector = which
    else:
        for old, position in list(enumerate(positions))[1:]:
            selector = ew.select(which == old, position, selector)
    packed: list[Tensor | None] = [selector]
    for i, option in enumerate(layout.options):
        mine = [old for old, position in enumerate(positions) if position == i]
        if len(mine) < 2:
            packed += pack(option, given[mine[0]] if mine else layouts.EMPTY)
        else:
            slots = [pack_full(option, given[old if old in mine else mine[0]]) for old in range(len(given))]
            packed += choices.select(which, slots)
    return packed


class Builder:
    """Builds values from a run of tensors. It notes the Numbers that it makes, by the id of their tensor."""

    def __init__(self, tensors: Iterable[Tensor], within: Any = None) -> None:
        self._tensors: Iterator[Tensor] = iter(tensors)
        # The list that the values are taken from, if any.
        self._within = within
        self.numbers: dict[int, Number] = {}

    def build(self, layout: layouts.Layout) -> Any:
        """Return the next value."""
        if isinstance(layout, layouts.Fixed):
            return layout.value
        if isinstance(layout, layouts.Dense):
            return next(self._tensors)
        if isinstance(layout, layouts.Weak):
            tensor = next(self._tensors)
            return self.numbers.setdefault(id(tensor), Number(tensor, layout.large))
        if isinstance(layout, layouts.Either):
            which, options = next(self._tensors), list(map(self.build, layout.options))
            known = static_value(which)
            return choices.Choice(which, options, layout.from_loop) if known is None else options[int(known)]
        if isinstance(layout, layouts.Listed):
            count, *columns = (next(self._tensors) for _ in layouts.leaves(layout))
            return self._copy([runlists.Store(layout.element, count, columns)], layout.origins)
        made = rebuilt(layout, list(map(self.build, layout.parts)))
        return self._copy(made, layout.origins) if layout.is_mutable else made

    def _copy(self, made: Any, origins: list[Any]) -> Any:
        tracing = active.tracing
        if tracing.recording and self._within is None:
            tracing.link(new(made), origins)
        elif tracing.recording:
            # A change to the item would miss the list, but the list may change without harm.
            tracing.origins[id(new(made))] = [self._within]
        return made


def rebuilt(record: layouts.Record, parts: list[Any]) -> Any:
    """Return an object like that of a record, with these parts."""
    template, kind = record.template, type(record.template)
    if record.is_composite:
        return template._with_components(parts)
    if isinstance(template, tuple):
        return tuple.__new__(kind, parts)
    if record.names is None:
        return parts if kind is list else collections.deque(parts, template.maxlen)
    if isinstance(template, dict):
        made = copy.copy(template)
        made.clear()
        for name, part in zip(record.names, parts):
            made[name] = part
            choices.note_partial(made, part)
        return made
    made = kind() if kind.__module__ == "types" else object.__new__(kind)
    for name, part in zip(record.names, parts):
        if part is not NOTHING:
            put_attribute(made, name, part)
    return made
