"""Finds what a branch or loop body writes, and undoes it, so that the writes can be merged.

An object is copied when it is first about to be written, and compared with the copy when the block ends.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Mapping
from types import CellType
from typing import Any, NamedTuple, Self

import numpy as np

from tailrace._src.autograph.libraries import is_for_tensorflow
from tailrace._src.autograph.state import key_order
from tailrace._src.autograph.state.tracing import UNBOUND, active, attributes_of, new, refusal
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import context, current_line
from tailrace._src.core.source import Source

# The kinds of place. A list is one place, and so is what cannot be merged, such as a set.
VARIABLE, ATTRIBUTE, ENTRY, SEQUENCE, OPAQUE = "variable", "attribute", "entry", "sequence", "opaque"


def cell_value(cell: CellType) -> Any:
    """Return what a variable holds."""
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def put_attribute(owner: Any, name: str, value: Any) -> None:
    """Set or remove an attribute, without running any code of the object's."""
    base: Any = type if isinstance(owner, type) else object
    if value is not UNBOUND:
        base.__setattr__(owner, name, value)
    elif name in attributes_of(owner):
        base.__delattr__(owner, name)


def _contents(kind: str, owner: Any) -> dict[Any, Any]:
    if kind == VARIABLE:
        return {None: cell_value(owner)}
    if kind == ATTRIBUTE:
        return attributes_of(owner)
    if kind == ENTRY:
        return dict(owner)
    return {None: list(owner) if kind == SEQUENCE else owner.copy()}


def _is_unchanged(kind: str, old: Any, now: Any) -> bool:
    if kind == SEQUENCE:
        return len(old) == len(now) and all(a is b for a, b in zip(old, now))
    if kind == OPAQUE:
        return bool(old.tobytes() == now.tobytes() if isinstance(old, np.ndarray) else old == now)
    return old is now or (type(old) is type(now) and type(old) in (int, float, str) and old == now)


class Place(NamedTuple):
    """Somewhere that holds a value."""

    kind: str
    owner: Any
    key: Any = None
    name: str = ""
    source: Source | None = None

    @property
    def identity(self) -> tuple[int, Any]:
        """What tells this place from others."""
        return id(self.owner), self.key

    def get(self) -> Any:
        """Return the value. That of a list is a copy."""
        if self.kind == ENTRY:
            return dict.get(self.owner, self.key, UNBOUND)
        return _contents(self.kind, self.owner).get(self.key, UNBOUND)

    def put(self, value: Any) -> None:
        """Replace the value, unseen by the journal."""
        owner = self.owner
        if self.kind == VARIABLE:
            owner.cell_contents = value
        elif self.kind == ATTRIBUTE:
            put_attribute(owner, self.key, value)
        elif self.kind == ENTRY and value is UNBOUND:
            owner.pop(self.key, None)
        elif self.kind == ENTRY:
            owner[self.key] = value
        elif isinstance(owner, np.ndarray):
            owner[...] = value
        else:
            owner.clear()
            (owner.update if isinstance(owner, set) else owner.extend)(value)

    def __str__(self) -> str:
        kind = type(self.owner).__name__
        if self.kind == VARIABLE:
            return f"`{self.name}`"
        if self.kind == ENTRY:
            return f"the global `{self.key}`" if self.name else f"the entry {self.key!r} of a {kind}"
        return f"the attribute `{self.key}` of a {kind}" if self.kind == ATTRIBUTE else f"a {kind}"


def cells_of(*functions: Callable[..., Any] | None) -> dict[str, CellType]:
    """Return the variables that the functions of a branch or loop share with the code around them."""
    cells: dict[str, CellType] = {}
    for function in functions:
        if function is not None and function.__closure__:
            cells.update(zip(function.__code__.co_freevars, function.__closure__))
    return cells


def variables(cells: Mapping[str, CellType], names: Iterable[str]) -> list[Place]:
    """Return the places of these variables."""
    return [Place(VARIABLE, cells[name], None, name) for name in names if name in cells]


class Change(NamedTuple):
    """A write that a block made."""

    place: Place
    old: Any
    new: Any


class TracedBlock(GraphBuilder):
    """The graph of a tensor branch or loop body, and the journal of what tracing it wrote."""

    def __init__(self, role: str, cells: Mapping[str, CellType]) -> None:
        super().__init__(context.builder, role)
        self.tracing = active.tracing
        self.tracing.clock += 1
        self.began = self.tracing.clock
        self.made_variable = False
        self._cells = [(cell, cell_value(cell)) for cell in cells.values()]
        self._journal: dict[tuple[int, str], tuple[Place, dict[Any, Any]]] = {}

    def variable_made(self) -> None:
        """Hear that the traced code is making a variable. Raise if it may not."""
        super().variable_made()
        self.made_variable = True

    def __enter__(self) -> Self:
        self.tracing.blocks.append(self)
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        super().__exit__()
        self.tracing.blocks.pop()

    def is_older(self, value: object) -> bool:
        """Whether an object was there before this block began."""
        return self.tracing.age(value) < self.began

    def save(self, kind: str, owner: Any, name: str = "") -> None:
        """Copy what an object holds, unless that is done already or the object belongs to this block."""
        if (id(owner), kind) not in self._journal and self.is_older(owner):
            place = Place(kind, owner, None, name, current_line())
            self._journal[id(owner), kind] = place, _contents(kind, owner)

    def owners(self) -> list[Any]:
        """Return the objects that may have been written."""
        return [place.owner for place, _ in self._journal.values()]

    def changes(self) -> list[Change]:
        """Return the writes so far, but for those that stay as Python side effects."""
        found = []
        for place, before in self._journal.values():
            now = _contents(place.kind, place.owner)
            for key in before | now:
                old, value = before.get(key, UNBOUND), now.get(key, UNBOUND)
                kept, when = self.tracing.kept.get((id(place.owner), key), (None, 0))
                old = kept if when >= self.began else old
                if not _is_unchanged(place.kind, old, value):
                    found.append(Change(place._replace(key=key), old, value))
        return found

    def undo(self) -> None:
        """Put back everything that was written."""
        for change in self.changes():
            change.place.put(change.old)
        for place, before in self._journal.values():
            # A key that was moved, or deleted and put back, is now out of its place.
            if place.kind == ENTRY and key_order.differ(before, place.owner):
                key_order.lose(place.owner)
        for cell, value in self._cells:
            if cell_value(cell) is not value and (id(cell), None) not in self.tracing.kept:
                cell.cell_contents = value
        self._journal, self._cells = {}, []

    def writes(self, own: Iterable[Place], is_symbolic: Callable[[Any], bool]) -> list[Place]:
        """Return the places to merge besides the block's `own`. Raise if a write cannot be kept."""
        known, tracing, found = {place.identity for place in own}, self.tracing, []
        for place, old, value in self.changes():
            if place.identity in known:
                continue
            if tracing.age(place.owner) < 0 and place.identity not in tracing.adopted:
                # Building a model on first use is one Python side effect, and keeping a log is another.
                is_log = place.kind == SEQUENCE and _is_unchanged(SEQUENCE, old, value[: len(old)])
                # A library may park a tensor in an attribute. Reading it after the block is an error.
                is_parked = place.source is not None and is_for_tensorflow(place.source.file)
                if is_parked if is_symbolic(value) else self.made_variable or is_log:
                    tracing.keep(place, value)
                    continue
                raise refusal(
                    f"A tensor {self.role} changes {place}, which existed before the function was traced. A"
                    " graph cannot write to a Python object when it runs, so the change would be lost. Keep"
                    " the value in a `tf.Variable` and `assign` to it, or return it from the function.",
                    place.source,
                )
            if place.kind == OPAQUE:
                raise refusal(
                    f"A tensor {self.role} changes {place}, which a graph cannot keep track of. Use a tensor,"
                    " a list or a dict instead.",
                    place.source,
                )
            found.append(place)
        return found


def kind_of(container: object) -> str | None:
    """Return the kind of place that the items of a container are."""
    if isinstance(container, dict):
        return ENTRY
    if isinstance(container, (list, collections.deque)):
        return SEQUENCE
    return OPAQUE if isinstance(container, (set, bytearray, np.ndarray)) else None


def may_write(kind: str | None, owner: Any, name: str = "") -> None:
    """Hear that an object may be about to change."""
    tracing = active.tracing
    if kind and tracing.blocks:
        tracing.blocks[-1].save(kind, owner, name)
    if kind and tracing.outside is not None and tracing.age(owner) < 0:
        tracing.outside.save(kind, owner, name)


def will_write(kind: str | None, owner: Any) -> None:
    """Hear that an object is about to change."""
    tracing = active.tracing
    if any(tracing.age(origin) < 0 for origin in tracing.aliases.origins(owner)):
        raise refusal(
            f"This {type(owner).__name__} may be one that existed before the function was traced, depending"
            " on a tensor condition or loop, so a change to it cannot be kept. Change a copy, or keep the"
            " value in a `tf.Variable`."
        )
    tracing.aliases.will_write(owner)
    may_write(kind, owner)


def rebinding(thunk: Callable[[], Any]) -> None:
    """Hear that the `nonlocal` variables which a lambda reads may be assigned."""
    for name, cell in cells_of(thunk).items():
        may_write(VARIABLE, cell, name)


def owning(thunk: Callable[[], Any]) -> None:
    """Hear that the variables which a lambda reads belong to a call that has just begun."""
    for cell in cells_of(thunk).values():
        new(cell)


def check_iterator(iterator: Any, role: str | None = None) -> None:
    """Hear that a Python iterator is advanced, which a graph cannot do when it runs."""
    blocks = [block for block in active.tracing.blocks if role in (None, block.role)]
    if blocks and blocks[-1].is_older(iterator):
        raise refusal(
            f"A tensor {blocks[-1].role} takes an item from a Python generator or iterator that was made"
            " outside it. That would happen once, while tracing, and not each time that the graph gets here."
            " Put the items in a tensor and index it, or use an iterator of a `tf.data.Dataset`."
        )
