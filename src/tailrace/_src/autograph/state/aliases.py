"""Which mutable objects may be one and the same when the graph runs.

Merging two lists, dicts or objects makes a third, a copy that stands for one or the other. That is exact
until one of them is written. Then a branch's copy gives way to a Choice between the two, so that the write
goes to the right one. Where that cannot be done, the others are spoiled: reading one is refused.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from tailrace._src.core.context import at_user_line

_ADVICE = (
    "may be or hold the same object as another name does, depending on a tensor condition or loop, and a"
    " graph cannot follow a change through both. Make a new object instead of changing that one, as in"
    " `rows[i] = rows[i] + [x]`. It was changed at:"
)


class _Copy(NamedTuple):
    value: Any
    # Copies with one `merge` take the same path. For each path, the objects that this one may then be.
    merge: object
    paths: Sequence[Sequence[Any]]
    order: int


def _reach(start: Iterable[Any], step: Callable[[Any], Iterable[Any]]) -> dict[int, Any]:
    found: dict[int, Any] = {}
    stack = list(start)
    while stack:
        fresh = {id(x): x for x in step(stack.pop()) if id(x) not in found}
        found |= fresh
        stack += fresh.values()
    return found


class Aliases:
    """The copies of one trace. Everything is keyed by id, and kept alive."""

    def __init__(self) -> None:
        self._made: dict[int, _Copy] = {}
        self._copies: dict[int, list[Any]] = {}
        # The run-time lists that hold the value of an object, and so miss a change to it.
        self._holders: dict[int, list[Any]] = {}
        self._choices: dict[int, tuple[Callable[[], Any], bool]] = {}
        self.forwarded: dict[int, Any] = {}
        self.spoiled: dict[int, tuple[Any, str]] = {}
        self.written: set[int] = set()
        # For an item of a run-time list: the list, the position, and the ListStore that it was taken from.
        self.taken: dict[int, tuple[Any, Any, Any]] = {}
        # A change to an item can be put back in its list only if no item is in two places.
        self.has_shared_items = self.has_put_back = False

    def note_copy(self, value: Any, merge: object, paths: Sequence[Sequence[Any]]) -> None:
        """Hear of a copy."""
        self._made[id(value)] = _Copy(value, merge, paths, len(self._made))
        for origin in self._origins(value):
            self._copies.setdefault(id(origin), []).append(value)

    def note_choice(self, value: Any, make: Callable[[], Any], is_shared: bool) -> None:
        """Hear how to make the Choice for a copy. If `is_shared`, an origin is likely to be used again."""
        self._choices[id(value)] = make, is_shared

    def note_held(self, value: Any, holder: Any) -> None:
        """Hear that a run-time list has, or has given, the value of an object."""
        self._holders.setdefault(id(value), [value]).append(holder)

    def is_held(self, value: Any) -> bool:
        """Whether a run-time list has the value of an object."""
        return id(value) in self._holders

    def spoil(self, value: Any, reason: str, noun: str = "") -> None:
        """Refuse later reads of an object. `reason` goes on from "This list"."""
        self.spoiled[id(value)] = value, f"This {noun or type(value).__name__} {reason}"

    def release(self, value: Any, holder: Any) -> None:
        """Hear that an item is about to change and be put back. The list's other items may be that one."""
        del self._holders[id(value)], self.taken[id(value)]
        message = at_user_line(_ADVICE)
        for other, *holders in self._holders.values():
            if any(x is holder or any(x is y for y in self.origins(holder)) for x in holders):
                self.spoil(other, message)

    def _origins(self, value: Any) -> list[Any]:
        made = self._made.get(id(value))
        return [x for path in made.paths for x in path] if made else []

    def origins(self, value: Any) -> list[Any]:
        """Return all the objects that a copy may stand for."""
        return list(_reach([value], self._origins).values())

    def may_be_same(self, a: Any, b: Any) -> bool:
        """Whether two objects are one on some path."""
        stack, seen = [(a, b)], set()
        while stack:
            a, b = stack.pop()
            if a is b:
                return True
            if (id(a), id(b)) in seen:
                continue
            seen.add((id(a), id(b)))
            first, second = self._made.get(id(a)), self._made.get(id(b))
            if first and second and first.merge is second.merge:
                stack += [(x, y) for xs, ys in zip(first.paths, second.paths) for x in xs for y in ys]
            elif first and (not second or first.order > second.order):
                stack += [(x, b) for x in self._origins(a)]
            else:
                stack += [(a, y) for y in self._origins(b)]
        return False

    def target(self, value: Any, always: bool = False) -> Any:
        """Return what a change to an object should be applied to."""
        found = self._choices.get(id(value))
        if found and (always or found[1]):
            del self._choices[id(value)]
            self.forwarded[id(value)] = found[0]()
        return self.forwarded.get(id(value), value)

    def will_write(self, value: Any) -> None:
        """Hear that an object is about to change."""
        key = id(value)
        if key not in self._made and key not in self._copies and key not in self._holders:
            return
        self.written.add(key)
        self._choices.pop(key, None)
        origins = _reach([value], self._origins)
        copies = _reach([value], lambda x: self._copies.get(id(x), ()))
        for copy in self._copies.get(key, ())[:]:
            if id(copy) not in self.spoiled:
                self.target(copy, always=True)
        family = _reach([value, *origins.values()], lambda x: self._copies.get(id(x), ()))
        same = origins | copies
        same |= {k: x for k, x in family.items() if k not in same and self.may_be_same(value, x)}
        holders = _reach([value, *same.values()], lambda x: self._holders.get(id(x), [])[1:])
        same |= holders | _reach(holders.values(), lambda x: self._copies.get(id(x), ()))
        message = at_user_line(_ADVICE)
        for other in same.values():
            if other is not value and id(other) not in self.forwarded:
                self.spoil(other, message)
