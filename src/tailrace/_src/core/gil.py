"""Stands in for the GIL, on builds of Python that have none, in the code that shares variables.

That code counts on no other thread running between two of its calls. Here it holds one lock instead, which it
gives up wherever it waits or computes. With a GIL, none of this costs anything.
"""

from __future__ import annotations

import functools
import operator
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from tailrace._src.core import forking

F = TypeVar("F", bound=Callable[..., Any])

# The variable makes any build take the paths of a free-threaded one.
IS_ABSENT = "free-threading" in sys.version or os.environ.get("TAILRACE_PORTABLE_ENTRY") == "1"
LOCK: Any = forking.lock()


def atomic(function: F) -> F:
    """Make a function hold the lock."""

    @functools.wraps(function)
    def locked(*args: Any) -> Any:
        with LOCK:
            return function(*args)

    return locked if IS_ABSENT else function  # type: ignore[return-value]


def _unlocked(function: Callable[..., object], *args: Any) -> object:
    state = LOCK._recursion_count(), threading.get_ident()
    try:
        # An interrupt that follows this call would lose its result, so the state is read beforehand.
        LOCK._release_save()
        return function(*args)
    finally:
        LOCK._acquire_restore(state)


# Within an atomic function, this calls another while other threads go on.
unlocked: Callable[..., object] = _unlocked if IS_ABSENT else operator.call
