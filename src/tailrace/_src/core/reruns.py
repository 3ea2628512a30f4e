"""Lets eager code run a second time as it ran the first, without touching what other threads share.

The first run logs what it reads from variables and draws from streams. A rerun takes those values from the
log, and leaves out its writes.
"""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from tailrace._src.core.context import context, setting
from tailrace._src.core.tensor import Tensor

_Value = TypeVar("_Value")


class StateLog:
    """The cells that a run has used, and what it got from them, in order."""

    def __init__(self) -> None:
        self._cells: dict[int, Tensor] = {}
        self._values: dict[Hashable, list[Any]] = {}
        # During a rerun, how many values of each list it has taken.
        self._taken: collections.Counter[Hashable] | None = None
        self._outer: StateLog | None = None

    def kept(self, is_rerun: bool) -> contextlib.AbstractContextManager[None]:
        """Make a block of this thread the first run, or a rerun."""
        run = StateLog()
        run._cells, run._values, run._outer = self._cells, self._values, context.state_log
        run._taken = collections.Counter() if is_rerun else None
        return setting(state_log=run)

    def value(self, cell: Tensor, fetch: Callable[[], _Value], site: Hashable = None) -> _Value:
        """Return the next value from a cell. Each `site` has its own sequence."""
        key = id(cell), site
        if self._taken is not None and key in self._values:
            logged: list[_Value] = self._values[key]
            self._taken[key] += 1
            return logged[min(self._taken[key], len(logged)) - 1]
        found = fetch() if self._outer is None else self._outer.value(cell, fetch, site)
        if self._taken is None:
            self._cells[id(cell)] = cell
            self._values.setdefault(key, []).append(found)
        return found

    def has_written(self, cell: Tensor) -> bool:
        """Hear of a write. Return whether a first run has made it already."""
        if self._taken is None:
            self._cells[id(cell)] = cell
        elif id(cell) in self._cells:
            return True
        return self._outer is not None and self._outer.has_written(cell)


def is_repeated_write(cell: Tensor) -> bool:
    """Whether an eager write to a cell must be left out."""
    log: StateLog | None = context.state_log
    return log is not None and context.builder is None and log.has_written(cell)
