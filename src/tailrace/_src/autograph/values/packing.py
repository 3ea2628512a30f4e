"""Takes a value apart into the tensors of a layout, and builds one from them."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from tailrace._src.autograph.state import key_order
from tailrace._src.autograph.state.tracing import NOTHING, UNBOUND, active, new
from tailrace._src.autograph.values import choices, runtime_lists, trees
from tailrace._src.autograph.values.numbers import Number, merged
from tailrace._src.core import dtypes, tree
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import ListType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.control.presence import as_flag, flagged
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.values.gradients import presence_of


def filler(type_: Type) -> Tensor:
    """Return a value of a type, for a path on which nothing reads it."""
    if isinstance(type_, ListType):
        return lists.new(type_.element, 0, type_.blank)
    return ix.zeros([n or 0 for n in type_.shape or ()], type_.dtype)


def pack(layout: trees.Layout, value: trees.Layout) -> list[Tensor | None]:
    """Return the tensors of a described value in a layout that covers it. None is one that is not read."""
    if isinstance(layout, trees.Fixed):
        return []
    if trees.is_empty(value):
        return [None] * len(trees.leaves(layout))
    if isinstance(layout, trees.Either):
        return _pack_either(layout, value)
    if isinstance(value, trees.Either):
        # Its options have come to have a common type.
        slots = [pack_full(layout, option) for option in value.options]
        return list(choices.select(value.which, slots))
    if isinstance(layout, trees.Weak):
        return [merged(trees.value_of(value), layout.width)]
    if isinstance(layout, trees.Dense):
        given, notes = trees.value_of(value), trees.notes_of(value)
        tensor = convert(given, None, layout.type.dtype)
        own = [tensor, convert(presence_of(given))] if layout.is_optional else [tensor]
        return [
            *own,
            *(x for name, note in layout.notes.items() for x in _pack_note(tensor, name, note, notes)),
        ]
    if isinstance(value, trees.Fixed):
        value = trees.describe(value.value)
    if isinstance(layout, trees.Listed):
        store = runtime_lists.as_store(value, layout.element)
        return [store.count, *store.columns]
    assert isinstance(value, trees.Record)
    return [x for pair in zip(layout.parts, trees.parts_in_order(value, layout.names)) for x in pack(*pair)]


def _pack_note(
    x: Tensor, name: str, layout: trees.Layout, given: dict[str, trees.Layout]
) -> list[Tensor | None]:
    if name in given or not isinstance(layout, trees.Dense):
        return pack(layout, given.get(name, trees.Fixed(UNBOUND)))
    default, shape = tree.NOTE_DEFAULTS[name], layout.type.shape
    assert default is not None and shape is not None
    return [ix.refine(default(x, len(shape), layout.type.dtype), shape)]


def pack_full(layout: trees.Layout, value: trees.Layout) -> list[Tensor]:
    """Like `pack`, but with a tensor for every leaf."""
    pairs = zip(pack(layout, value), trees.leaves(layout))
    return [filler(trees.type_of(leaf)) if x is None else x for x, leaf in pairs]


def _position(options: list[trees.Layout], value: trees.Layout) -> int:
    unified = [(i, both) for i, option in enumerate(options) if (both := trees.unify(option, value))]
    return next((i for i, both in unified if trees.is_same(both, options[i])), unified[0][0])


def _pack_either(layout: trees.Either, value: trees.Layout) -> list[Tensor | None]:
    given = trees.options_of(value)
    positions = [_position(layout.options, option) for option in given]
    which = value.which if isinstance(value, trees.Either) else None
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
            packed += pack(option, given[mine[0]] if mine else trees.EMPTY)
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

    def build(self, layout: trees.Layout, *paths: trees.Layout, host: Any = None) -> Any:
        """Return the next value. `paths` describe what it stands for, and `host` will take its items."""
        if isinstance(layout, trees.Fixed):
            return layout.value
        if isinstance(layout, trees.Dense):
            tensor = next(self._tensors)
            if layout.is_optional:
                tensor = flagged(tensor, as_flag(next(self._tensors)))
            return self.noted(tensor, layout)
        if isinstance(layout, trees.Weak):
            tensor = next(self._tensors)
            return self.numbers.setdefault(id(tensor), Number(tensor, layout.large, layout.narrowest))
        if isinstance(layout, trees.Either):
            which, options = next(self._tensors), [self.build(x, *paths) for x in layout.options]
            known = static_value(which)
            return choices.Choice(which, options, layout.from_loop) if known is None else options[int(known)]
        found = [_candidates(layout, path) for path in paths]
        if isinstance(layout, trees.Listed):
            count, *columns = (next(self._tensors) for _ in trees.leaves(layout))
            made: Any = [runtime_lists.Store(layout.element, count, columns)]
            for x in (x for path in found for x in path):
                runtime_lists.note_stored(trees.parts_of(x), made if host is None else host)
        else:
            ordered = [[trees.parts_in_order(x, layout.names) for x in path] for path in found]  # type: ignore[arg-type]
            parts = [
                self.build(part, *(_any_of([x[i] for x in path]) for path in ordered))
                for i, part in enumerate(layout.parts)
            ]
            made = rebuilt(layout, parts)
            if not layout.is_mutable:
                return made
        if host is None and active.tracing.recording:
            self._note(new(made), found, not any(isinstance(path, trees.Either) for path in paths))
        return made

    def noted(self, x: Tensor, layout: trees.Dense) -> Tensor:
        """Put the next values on a tensor, as the notes of its layout."""
        return tree.with_notes(x, [(name, self.build(note)) for name, note in layout.notes.items()])

    def _note(self, made: Any, found: list[list[_Mutable]], is_plain: bool) -> None:
        tracing, test = active.tracing, self._test
        if self._within is not None:
            tracing.aliases.note_held(made, self._within)
            return
        self.copies.append((made, found))
        tracing.aliases.note_copy(made, self, [[x.origins[0] for x in path] for path in found])
        for reason in (x.spoiled for path in found for x in path if x.spoiled):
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


_Mutable: TypeAlias = "trees.Record | trees.Listed"


def _any_of(options: list[trees.Layout]) -> trees.Layout:
    flat = [x for option in options for x in trees.options_of(option)]
    return flat[0] if len(flat) == 1 else trees.Either(flat)


def _candidates(layout: _Mutable, path: trees.Layout) -> list[_Mutable]:
    """Return the options of a described value that a record or list was made to cover."""
    found: list[_Mutable] = []
    for x in trees.options_of(path):
        if isinstance(layout, trees.Listed):
            if isinstance(x, trees.Listed) or (isinstance(x, trees.Record) and type(x.template) is list):
                found.append(x)
        elif isinstance(x, trees.Record) and trees.has_same_form(x, layout):
            found.append(x)
    return found


def rebuilt(record: trees.Record, parts: list[Any]) -> Any:
    """Return an object like that of a record, with these parts."""
    if isinstance(record.template, dict):
        made = record.join(parts)
        for part in parts:
            choices.note_partial(made, part)
        return key_order.lose(made) if record.is_unordered else made
    if record.is_composite or isinstance(record.template, (Sequence, Mapping)):
        return record.join(parts)
    return record.join([UNBOUND if part is NOTHING else part for part in parts])
