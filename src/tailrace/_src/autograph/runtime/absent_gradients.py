"""Gradients that converted code has tested with `is None`, in the form that library code needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.autograph.runtime import folds, iteration
from tailrace._src.autograph.state.tracing import UNBOUND, new
from tailrace._src.autograph.values import choices, filtered_lists, runtime_lists, trees
from tailrace._src.primitives.control.presence import Flag, both, either
from tailrace._src.values.gradients import is_optional, only_where, presence_of


def choice_presence(choice: choices.Choice) -> Flag:
    """Return whether the option is neither None nor an absent gradient."""
    present: Flag = choices.holds(choice, lambda option: option is not None)
    for i, option in enumerate(choice._options):
        if is_optional(option):
            present = both(present, either(choice._which != i, presence_of(option)))
    return present


def as_gradient(value: Any) -> Any:
    """Turn a value that is None on some paths into a gradient that is absent there."""
    if type(value) is not choices.Choice:
        return value
    value = choices.bound(value, NameError, "This gradient has no value here.")
    given = [x for x in getattr(value, "_options", ()) if x is not None and x is not UNBOUND]
    return only_where(given[0], choice_presence(value)) if len(given) == 1 else value


def entries_of(items: Any) -> list[tuple[Flag, Any]] | None:
    """Return each item that a filtered list may hold, after its flag. Any other value gives None."""
    if type(items) is iteration.Steps and items.candidates:
        items = folds.list_(items)
    items = runtime_lists.seen(items)
    if type(items) is not runtime_lists.RunList or not isinstance(items.store, filtered_lists.FilteredStore):
        return None
    return items.store.candidates()


def from_entries(entries: Sequence[tuple[Flag, Any]]) -> Any:
    """Return the list that has these `entries_of`."""
    described = [filtered_lists.Entry(flag, trees.describe(item)) for flag, item in entries]
    return runtime_lists.RunList(new([filtered_lists.FilteredStore(described)]))
