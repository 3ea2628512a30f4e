"""Notes the Python values that a trace depends on, so that a later call can tell if they were rebound."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.autograph.state import active
from tailrace._src.core.source import Source, user_line
from tailrace._src.core.tensor import EagerTensor

BAKED = (int, float, complex, str, bytes, np.generic, EagerTensor)


class Read(NamedTuple):
    """A number, string or eager tensor that traced code found outside its arguments."""

    kind: str  # "global", "closure" or "attribute"
    owner: Any  # The globals, the cell or the object.
    key: str
    value: Any
    name: str  # As the code spells it.
    source: Source | None


def note_read(kind: str, owner: Any, key: str, value: Any, name: str) -> None:
    """Hear that converted code read one of the `BAKED` values."""
    tracing, place = active.tracing, (id(owner), key)
    is_outside = tracing.recording and id(owner) not in tracing.born and place not in tracing.adopted
    if is_outside and place not in tracing.reads:
        tracing.reads[place] = Read(kind, owner, key, value, name, user_line())


@contextlib.contextmanager
def watch_reads() -> Iterator[list[Read]]:
    """Yield a list that holds, once the block ends, what converted code read in the current trace."""
    found: list[Read] = []
    yield found
    found += active.tracing.reads.values()
