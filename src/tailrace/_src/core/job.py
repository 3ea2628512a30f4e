"""What the layers that write files need to know of a job of several processes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

# Once this process is one of several ranks, holds the function that has only the first of them act.
ON_FIRST_RANK: list[Callable[[Callable[[], Any]], None]] = []


def once(action: Callable[[], Any]) -> None:
    """Do something once for the whole job. Every rank calls this, and goes on when rank 0 has done it."""
    if ON_FIRST_RANK:
        ON_FIRST_RANK[0](action)
    else:
        action()
