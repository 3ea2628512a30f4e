"""Lists from which `is None` tests have left items out, such as gradients with their variables.

Such a list has a run-time length, but each item that it may hold is known. So a loop over it is unrolled,
with every item under its own branch. A real loop would have to treat tensors of every shape alike.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from tailrace._src.autograph.values import layouts, packing, trees
from tailrace._src.autograph.values.layouts import ListStore
from tailrace._src.autograph.values.numbers import INT
from tailrace._src.core import dtypes
from tailrace._src.core.primitive import Kind
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.control.presence import Flag, both, negation
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew

_FILTERS = "filters"


def as_filter(flag: Flag) -> Flag:
    """Note that a list which a branch on this flag appends to should keep its items apart."""
    if type(flag) is SymbolicTensor:
        flag._facts[_FILTERS] = True
    return flag


def _is_filter(test: Tensor) -> bool:
    stack, seen = [test], set()
    while stack:
        x = stack.pop()
        if type(x) is SymbolicTensor and x.dtype is dtypes.bool_ and id(x) not in seen:
            if _FILTERS in x._facts:
                return True
            seen.add(id(x))
            if x._origin is not None:
                stack.append(x._origin)
            elif x._node is not None and x._node.primitive.kind is Kind.ELEMENTWISE:
                stack += x._node.operands
    return False


class Entry(NamedTuple):
    """An item, described, and whether the list holds it."""

    flag: Flag
    item: layouts.Layout


def _entries(layout: layouts.Layout) -> Sequence[Entry] | None:
    """Return the entries of a described list, if they are known and nothing can change them."""
    if isinstance(layout, layouts.ListOf):
        return layout.value.entries if isinstance(layout.value, FilteredStore) else None
    if isinstance(layout, layouts.StructOf) and type(layout.template) is list:
        return None if any(map(layouts.objects_in, layout.parts)) else [Entry(True, x) for x in layout.parts]
    return None


def _identity(entry: Entry) -> tuple[int, int]:
    item = entry.item
    return id(entry.flag), id(item.which if isinstance(item, layouts.Either) else layouts.value_of(item))


class Appended(NamedTuple):
    """What one side of a branch added to a list that the other side left alone."""

    earlier: Sequence[Entry]
    element: layouts.Layout
    # Whether that side runs.
    flag: Flag
    # For each side, the layout to merge in place of the list's.
    ends: list[layouts.Layout]

    def joined(self, merged: Any) -> list[Any]:
        """Return what the list holds after the branch, given the flags and items that came out of it."""
        added = [Entry(as_filter(both(self.flag, flag)), trees.describe(item)) for flag, item in merged]
        return [FilteredStore(added, self.earlier, self.element)]


def appended(test: Tensor, on_true: layouts.Layout, on_false: layouts.Layout) -> Appended | None:
    """Compare what a list holds at the ends of a branch. Return None unless the branch filters it."""
    first, second = _entries(on_true), _entries(on_false)
    if first is None or second is None or len(first) == len(second) or not _is_filter(test):
        return None
    shorter, longer = sorted([first, second], key=len)
    if any(_identity(a) != _identity(b) for a, b in zip(shorter, longer)):
        return None
    added = trees.describe(tuple((flag, layouts.value_of(item)) for flag, item in longer[len(shorter) :]))
    if longer is first:
        # Two negations give the flag itself, if the test is `not (g is None)`.
        return Appended(shorter, _element(on_false), negation(negation(test)), [added, layouts.EMPTY])
    return Appended(shorter, _element(on_true), negation(test), [layouts.EMPTY, added])


def _element(layout: layouts.Layout) -> layouts.Layout:
    return trees.element_of(layout) or layouts.EMPTY


class FilteredStore(ListStore):
    """The items of a list that was filtered. Its tensors are made only where they are needed.

    It holds the `earlier` entries, which `element` covers, and then those that are `added`.
    """

    def __init__(
        self,
        added: Sequence[Entry],
        earlier: Sequence[Entry] = (),
        element: layouts.Layout | None = None,
    ) -> None:
        self.entries = [*earlier, *added]
        self.element = functools.reduce(trees.join, [item for _, item in added], element or layouts.EMPTY)

    @property
    def count(self) -> Tensor:  # type: ignore[override]
        """The number of items."""
        return functools.reduce(ew.add, [ew.cast(convert(flag), INT) for flag, _ in self.entries])

    @property
    def columns(self) -> list[Tensor]:  # type: ignore[override]
        """One list tensor for each leaf of the elements."""
        columns, count = packing.empty_store(self.element).columns, convert(0, INT)
        for flag, item in self.entries:
            # An item that is left out is overwritten by the next.
            columns = [lists.put(x, count, y) for x, y in zip(columns, packing.pack_full(self.element, item))]
            count += ew.cast(convert(flag), INT)
        return [lists.clear(x, count) for x in columns]

    def candidates(self) -> list[tuple[Flag, Any]]:
        """Return each item that the list may hold, after its flag."""
        return [(flag, layouts.value_of(item)) for flag, item in self.entries]

    def plain(self) -> ListStore:
        return ListStore(self.element, self.count, self.columns)
