"""Keeps Python's garbage collector out of the way of tracing and compiling."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator

# How many objects may be made between two runs of the collector.
_COLLECT_AFTER = 200_000


@contextlib.contextmanager
def collecting_seldom() -> Iterator[None]:
    """Nodes and steps stay alive, so looking for garbage among them would take most of the time."""
    first, *rest = gc.get_threshold()
    if not 0 < first < _COLLECT_AFTER:
        yield
        return
    gc.set_threshold(_COLLECT_AFTER, *rest)
    try:
        yield
    finally:
        gc.set_threshold(first, *rest)
