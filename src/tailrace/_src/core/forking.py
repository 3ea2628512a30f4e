"""Keeps `os.fork` from leaving a child with a lock that no thread of its own will ever release.

The fork waits for the work that cannot be left half done, which is compiling and importing. Other locks are
simply free in the child.
"""

from __future__ import annotations

import _imp
import functools
import importlib
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

from tailrace._src.core import hooks

# The re-entrant locks that a fork takes, in the order in which threads take them.
AWAITED: list[Any] = []
_LOCKS: weakref.WeakSet[Any] = weakref.WeakSet()
# What the library imports on first use. The import of a user's module may last as long as the program does.
_IMPORTED_LATE = sys.stdlib_module_names.union(
    [
        "tailrace",
        "keras_tailrace",
        "numpy",
        "ml_dtypes",
        "llvmlite",
        "scipy",
        "google",
        "google_crc32c",
        "re2",
        "farmhash",
        "siphash24",
    ]
)
_NAP_SECONDS = 0.002
# An import that takes this long must be waiting for the thread that forks.
_MOST_NAPS = 10_000
# By the id of each thread that is forking, what releases the locks that it has taken.
_taken: dict[int, list[Callable[[], None]]] = {}


def lock() -> threading.RLock:
    """Return a re-entrant lock that is free in a forked child, unless the thread that forked held it."""
    _LOCKS.add(new := threading.RLock())
    return new


def _another_thread_imports() -> bool:
    thread, locks = threading.get_ident(), importlib._bootstrap._module_locks.copy()  # type: ignore[attr-defined]
    busy = [reference() for name, reference in locks.items() if name.partition(".")[0] in _IMPORTED_LATE]
    return any(each is not None and each.owner != thread for each in busy)


def _before() -> None:
    taken = _taken[threading.get_ident()] = []
    for naps in range(_MOST_NAPS + 1):
        for each in (awaited := AWAITED.copy()):
            each.acquire()
            taken.append(each.release)
        # No import can begin while this is held.
        _imp.acquire_lock()
        taken.append(_imp.release_lock)
        if naps == _MOST_NAPS or (awaited == AWAITED and not _another_thread_imports()):
            return
        _release(taken)
        time.sleep(_NAP_SECONDS)


def _release(taken: list[Callable[[], None]]) -> None:
    while taken:
        taken.pop()()


def _after() -> None:
    _release(_taken.pop(threading.get_ident(), []))


def _locks_of_properties() -> list[Any]:
    """Before Python 3.12, each `cached_property` has one lock for all instances."""
    modules = [module for name, module in sys.modules.copy().items() if name.startswith("tailrace._src.")]
    classes = {id(x): x for module in modules for x in vars(module).values() if issubclass(type(x), type)}
    members = (member for kind in classes.values() for member in vars(kind).values())
    return [member.lock for member in members if type(member) is functools.cached_property]  # type: ignore[attr-defined]


def _after_in_child() -> None:
    _after()
    for each in [*AWAITED, *_LOCKS, *(_locks_of_properties() if sys.version_info < (3, 12) else ())]:
        if not each._is_owned():
            each._at_fork_reinit()
    hooks.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_after_in_child)
