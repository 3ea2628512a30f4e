"""Takes a value apart into the tensors of a layout, and builds one from them."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from tailrace._src.autograph.state import key_order
from tailrace._src.autograph.state.tracing import NOTHING, UNBOUND, Unreachable, active, new, refusal
from tailrace._src.autograph.values import choices, joined_variables, layouts, trees
from tailrace._src.autograph.values.layouts import ListStore
from tailrace._src.autograph.values.numbers import INT, Number, insist, merged
from tailrace._src.core import dtypes, tree
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import ListType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.control.control_flow import repeat
from tailrace._src.primitives.control.presence import as_flag, flagged
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import Size
from tailrace._src.values.gradients import presence_of

# A list with more copies of one value than this, such as `[0] * 100`, is filled by a loop.
_MOST_REPEATED = 8
_Mutable: TypeAlias = layouts.StructOf | layouts.ListOf


def filler(type_: Type) -> Tensor:
    """Return a value of a type, for a path on which nothing reads it."""
    if isinstance(type_, ListType):
        return lists.new(type_.element, 0, type_.blank)
    return ix.zeros([n or 0 for n in type_.shape or ()], type_.dtype)


def pack(layout: layouts.Layout, value: layouts.Layout) -> list[Tensor | None]:
    """Return the tensors of a described value in a layout that covers it. None is one that is not read."""
    if isinstance(layout, layouts.Static):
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
        return [merged(layouts.value_of(value), layout.width)]
    if isinstance(layout, layouts.TensorOf):
        given, notes = layouts.value_of(value), layouts.notes_of(value)
        tensor = convert(given, None, layout.type.dtype)
        own: list[Any] = [tensor, convert(presence_of(given))] if layout.is_optional else [tensor]
        for name, note in layout.notes.items():
            own += _pack_note(tensor, name, note, notes)
        return own
    if isinstance(value, layouts.Static):
        value = trees.describe(value.value)
    if isinstance(layout, layouts.ListOf):
        store = as_store(value, layout.element)
        return [store.count, *store.columns]
    assert isinstance(value, layouts.StructOf)
    return [x for pair in zip(layout.parts, layouts.parts_in_order(value, layout.names)) for x in pack(*pair)]


def _pack_note(
    x: Tensor, name: str, layout: layouts.Layout, given: dict[str, layouts.Layout]
) -> list[Tensor | None]:
    if name in given or not isinstance(layout, layouts.TensorOf):
        return pack(layout, given.get(name, layouts.Static(UNBOUND)))
    default, shape = tree.NOTE_DEFAULTS[name], layout.type.shape
    assert default is not None and shape is not None
    return [ix.refine(default(x, len(shape), layout.type.dtype), shape)]


def pack_full(layout: layouts.Layout, value: layouts.Layout) -> list[Tensor]:
    """Like `pack`, but with a tensor for every leaf."""
    pairs = zip(pack(layout, value), layouts.leaves(layout))
    return [filler(layouts.type_of(leaf)) if x is None else x for x, leaf in pairs]


def _position(options: list[layouts.Layout], value: layouts.Layout) -> int:
    unified = [(i, both) for i, option in enumerate(options) if (both := trees.unify(option, value))]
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
    """Builds values from a run of tensors. It notes the Numbers that it makes, by the id of their tensor.

    `test` is the condition of the branch that merged them, and `within` the list that they are taken from.
    """

    def __init__(self, tensors: Iterable[Tensor], test: Tensor | None = None, within: Any = None) -> None:
        self._tensors: Iterator[Tensor] = iter(tensors)
        self._test, self._within = test, within
        # The ids of the objects that the merged variables held before, and now let go of.
        self.dropped: set[int] = set()
        self.numbers: dict[int, Number] = {}
        self.copies: list[tuple[Any, list[list[_Mutable]]]] = []

    def build(self, layout: layouts.Layout, *paths: layouts.Layout, backing: Any = None) -> Any:
        """Return the next value. `paths` describe what it stands for, and `backing` will take its items."""
        if isinstance(layout, layouts.Static):
            return layout.value
        if isinstance(layout, layouts.TensorOf):
            tensor = next(self._tensors)
            if layout.is_optional:
                tensor = flagged(tensor, as_flag(next(self._tensors)))
            if active.tracing.read_at_joins:
                joined_variables.note(tensor, paths)
            return self.noted(tensor, layout)
        if isinstance(layout, layouts.Weak):
            tensor = next(self._tensors)
            return self.numbers.setdefault(id(tensor), Number(tensor, layout.large, layout.narrowest))
        if isinstance(layout, layouts.Either):
            which, options = next(self._tensors), [self.build(x, *paths) for x in layout.options]
            known = static_value(which)
            return choices.Choice(which, options, layout.from_loop) if known is None else options[int(known)]
        found = [_candidates(layout, path) for path in paths]
        if isinstance(layout, layouts.ListOf):
            count, *columns = (next(self._tensors) for _ in layouts.leaves(layout))
            made: Any = [ListStore(layout.element, count, columns)]
            for x in (x for path in found for x in path):
                note_stored(layouts.parts_of(x), made if backing is None else backing)
        else:
            ordered = [[layouts.parts_in_order(x, layout.names) for x in path] for path in found]  # type: ignore[arg-type]
            parts = [
                self.build(part, *(_any_of([x[i] for x in path]) for path in ordered))
                for i, part in enumerate(layout.parts)
            ]
            made = rebuilt(layout, parts)
            if not layout.is_mutable:
                return made
        if backing is None and active.tracing.recording:
            self._note(new(made), found, not any(isinstance(path, layouts.Either) for path in paths))
        return made

    def noted(self, x: Tensor, layout: layouts.TensorOf) -> Tensor:
        """Put the next values on a tensor, as the notes of its layout."""
        return tree.with_notes(x, [(name, self.build(note)) for name, note in layout.notes.items()])

    def _note(self, made: Any, found: list[list[_Mutable]], is_plain: bool) -> None:
        tracing, test = active.tracing, self._test
        if self._within is not None:
            tracing.aliases.note_held(made, self._within)
            return
        self.copies.append((made, found))
        tracing.aliases.note_copy(made, self, [[x.origins[0] for x in path] for path in found])
        if reason := next((x.spoiled for path in found for x in path if x.spoiled), None):
            tracing.aliases.spoiled[id(made)] = made, reason
            return
        if test is None or not is_plain or not all(found):
            return
        sides, which = [path[0] for path in found], ew.cast(~test, dtypes.int32)

        def choice() -> Any:
            own = copy.copy(made)
            tracing.born[id(own)] = own, tracing.age(made)
            tracing.aliases.note_copy(own, self, [[] if x.is_outer else x.origins for x in sides])
            return choices.Choice(which, [x.origins[0] if x.is_outer else own for x in sides])

        outer = {id(x.origins[0]) for x in sides if x.is_outer}
        if outer:
            tracing.aliases.note_choice(made, choice, not outer <= self.dropped)


def _any_of(options: list[layouts.Layout]) -> layouts.Layout:
    flat = [x for option in options for x in layouts.options_of(option)]
    return flat[0] if len(flat) == 1 else layouts.Either(flat)


def _candidates(layout: _Mutable, path: layouts.Layout) -> list[_Mutable]:
    """Return the options of a described value that a record or list was made to cover."""
    found: list[_Mutable] = []
    for x in layouts.options_of(path):
        if isinstance(layout, layouts.ListOf):
            if isinstance(x, layouts.ListOf) or (
                isinstance(x, layouts.StructOf) and type(x.template) is list
            ):
                found.append(x)
        elif isinstance(x, layouts.StructOf) and layouts.has_same_form(x, layout):
            found.append(x)
    return found


def rebuilt(record: layouts.StructOf, parts: list[Any]) -> Any:
    """Return an object like that of a record, with these parts."""
    if isinstance(record.template, dict):
        made = record.join(parts)
        for part in parts:
            choices.note_partial(made, part)
        return key_order.lose(made) if record.is_unordered else made
    if record.is_composite or isinstance(record.template, (Sequence, Mapping)):
        return record.join(parts)
    return record.join([UNBOUND if part is NOTHING else part for part in parts])


def empty_store(element: layouts.Layout) -> ListStore:
    """Return a store with no items."""
    columns = [lists.new(layouts.type_of(leaf), 0, blank=False) for leaf in layouts.leaves(element)]
    return ListStore(element, convert(0, INT), columns)


def collected(count: Size, item: Callable[[Size], Any], element: layouts.Layout) -> ListStore:
    """Return a store of `item(i)` for each position, filled by a loop."""

    def step(i: Size, *columns: Tensor) -> list[Tensor]:
        leaves = pack_full(element, trees.describe(item(i)))
        return [lists.put(x, i, y, fresh=True) for x, y in zip(columns, leaves)]

    columns = empty_store(element).columns
    return ListStore(element, convert(count, INT), repeat(count, step, columns) if columns else [])


def item_of(store: ListStore, index: Size, within: Any = None) -> Any:
    """Return the item at a valid index."""
    if layouts.is_empty(store.element):
        insist(convert(False), IndexError, "list index out of range")
        raise Unreachable
    leaves = [lists.get_item(x, index) for x in store.columns]
    return Builder(leaves, within=within).build(store.element)


def with_item(store: ListStore, index: Size | None, value: layouts.Layout) -> ListStore:
    """Return a store with a described value at a valid index. None adds it at the end."""
    is_new = index is None
    position = store.count if index is None else index
    wide = _widened(store, trees.join(store.element, value))
    leaves = pack_full(wide.element, value)
    columns = [lists.put(x, position, y, fresh=is_new) for x, y in zip(wide.columns, leaves)]
    return ListStore(wide.element, store.count + 1 if is_new else store.count, columns)


def _widened(store: ListStore, element: layouts.Layout) -> ListStore:
    """Return the same items in a layout that covers theirs."""
    if layouts.is_same(store.element, element, shapes=False):
        return ListStore(element, store.count, store.columns)
    if layouts.is_empty(store.element):
        return empty_store(element)
    return collected(store.count, functools.partial(item_of, store.plain()), element)


def as_store(value: layouts.Layout, element: layouts.Layout) -> ListStore:
    """Return the items of a described list of either kind, in a layout that covers them."""
    if isinstance(value, layouts.ListOf):
        assert value.value is not None
        return _widened(value.value, element)
    assert isinstance(value, layouts.StructOf)
    parts = value.parts
    values = [x.value for x in parts if isinstance(x, layouts.Static)]
    if len(values) == len(parts) > _MOST_REPEATED and all(x is values[0] for x in values):
        return collected(len(parts), lambda _: values[0], element)
    columns = empty_store(element).columns
    for i, part in enumerate(parts):
        columns = [lists.put(x, i, y, fresh=True) for x, y in zip(columns, pack_full(element, part))]
    return ListStore(element, convert(len(parts), INT), columns)


def note_shared(element: layouts.Layout) -> None:
    """Hear that items like this may be in a run-time list twice, or in two of them."""
    if layouts.objects_in(element):
        aliases = active.tracing.aliases
        aliases.has_shared_items = True
        if aliases.has_put_back:
            raise refusal(
                "This puts one list or object in several places of a list whose length depends on a tensor,"
                " and such items are also changed in place, which a graph cannot follow. Add a copy instead."
            )


def note_stored(items: Sequence[layouts.Layout], backing: list[Any], is_added: bool = False) -> None:
    """Hear that a list has copies of these items, and so would miss a later change to one."""
    met: set[int] = set()
    for item in items:
        if isinstance(item, layouts.ListOf) or (isinstance(item, layouts.StructOf) and item.is_mutable):
            tracing, value = active.tracing, item.origins[0]
            is_repeated = is_added and any(x.role == "loop" and x.is_older(value) for x in tracing.blocks)
            if is_repeated or (is_added and tracing.aliases.is_held(value)) or id(value) in met:
                note_shared(item)
            met.add(id(value))
            tracing.aliases.note_held(value, backing)
        inner = item.options if isinstance(item, layouts.Either) else layouts.parts_of(item)
        note_stored(inner, backing, is_added)
