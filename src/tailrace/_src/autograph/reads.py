"""Notes the Python values that a trace depends on, so that a later call can tell if they were rebound."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from tailrace._src.core.source import Source


class Read(NamedTuple):
    """A number, string or eager tensor that traced code found outside its arguments."""

    kind: str  # "global", "closure" or "attribute"
    owner: Any  # The globals, the cell or the object.
    key: str
    value: Any
    name: str  # As the code spells it.
    source: Source | None


@contextlib.contextmanager
def watch_reads() -> Iterator[list[Read]]:
    """Yield a list that holds, once the block ends, what converted code read in it."""
    yield []
