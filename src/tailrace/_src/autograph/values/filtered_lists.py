"""Lists from which `is None` tests have left items out, such as gradients with their variables.

Such a list has a run-time length, but each item that it may hold is known. So a loop over it is unrolled,
with every item under its own branch. A real loop would have to treat tensors of every shape alike.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tailrace._src.autograph.runtime import builtins, iteration
from tailrace._src.autograph.state.tracing import new
from tailrace._src.autograph.values import runtime_lists, trees
from tailrace._src.core import dtypes
from tailrace._src.core.primitive import Kind
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.primitives.control.presence import Flag, both, negation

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
    item: trees.Layout


def entries_of(items: Any) -> list[tuple[Flag, Any]] | None:
    """Return each item that a filtered list may hold, after its flag. Any other value gives None."""
    if type(items) is iteration.Steps and items.candidates:
        items = builtins.list_(items)
    items = runtime_lists.seen(items)
    if type(items) is not runtime_lists.RunList or not isinstance(items.store, runtime_lists.FilteredStore):
        return None
    return [(flag, trees.value_of(item)) for flag, item in items.store.entries]


def from_entries(entries: Sequence[tuple[Flag, Any]]) -> Any:
    """Return the list that has these `entries_of`."""
    described = [Entry(flag, trees.describe(item)) for flag, item in entries]
    return runtime_lists.RunList(new([runtime_lists.FilteredStore(described)]))


def _entries(layout: trees.Layout) -> Sequence[Entry] | None:
    """Return the entries of a described list, if they are known and nothing can change them."""
    if isinstance(layout, trees.Listed):
        return layout.value.entries if isinstance(layout.value, runtime_lists.FilteredStore) else None
    if isinstance(layout, trees.Record) and type(layout.template) is list:
        return None if any(map(trees.objects_in, layout.parts)) else [Entry(True, x) for x in layout.parts]
    return None


def _identity(entry: Entry) -> tuple[int, int]:
    item = entry.item
    return id(entry.flag), id(item.which if isinstance(item, trees.Either) else trees.value_of(item))


class Appended(NamedTuple):
    """What one side of a branch added to a list that the other side left alone."""

    earlier: Sequence[Entry]
    element: trees.Layout
    # Whether that side runs.
    flag: Flag
    # For each side, the tree to merge in place of the list's.
    ends: list[trees.Layout]

    def joined(self, merged: Any) -> list[Any]:
        """Return what the list holds after the branch, given the flags and items that came out of it."""
        added = [Entry(as_filter(both(self.flag, flag)), trees.describe(item)) for flag, item in merged]
        return [runtime_lists.FilteredStore(added, self.earlier, self.element)]


def appended(test: Tensor, on_true: trees.Layout, on_false: trees.Layout) -> Appended | None:
    """Compare what a list holds at the ends of a branch. Return None unless the branch filters it."""
    first, second = _entries(on_true), _entries(on_false)
    if first is None or second is None or len(first) == len(second) or not _is_filter(test):
        return None
    shorter, longer = sorted([first, second], key=len)
    if any(_identity(a) != _identity(b) for a, b in zip(shorter, longer)):
        return None
    added = trees.describe(tuple((flag, trees.value_of(item)) for flag, item in longer[len(shorter) :]))
    if longer is first:
        # Two negations give the flag itself, if the test is `not (g is None)`.
        return Appended(shorter, _element(on_false), negation(negation(test)), [added, trees.EMPTY])
    return Appended(shorter, _element(on_true), negation(test), [trees.EMPTY, added])


def _element(layout: trees.Layout) -> trees.Layout:
    return trees.element_of(layout) or trees.EMPTY
