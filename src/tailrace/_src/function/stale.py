"""Notices that a Python value which a trace has baked in was rebound since."""

from __future__ import annotations

import contextlib
import functools
import types
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tailrace._src.autograph.reads import Read
from tailrace._src.core.source import located
from tailrace._src.core.tensor import EagerTensor

_MISSING = object()
_BAKED = (int, float, complex, str, bytes, np.generic, EagerTensor)


class StaleCaptureWarning(UserWarning):
    """A graph still uses the old value of a global, closure variable or attribute that was rebound."""


def _same(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    if type(a) is EagerTensor:
        if a._type != b._type or a.dtype.kind == "s":
            return a._type == b._type and np.array_equal(a._value, b._value)
        return bool(a._value.tobytes() == b._value.tobytes())
    return repr(a) == repr(b) if isinstance(a, (float, np.floating)) else bool(a == b)


def _brief(value: Any) -> str:
    text = " ".join(str(value).split()) if isinstance(value, EagerTensor) else repr(value)
    return text if len(text) <= 100 else text[:97] + "..."


class Guard:
    """One place that traced code read, and the value that it found."""

    __slots__ = ("key", "kind", "name", "owner", "retraces", "source", "value")

    def __init__(self, read: Read, retraces: bool) -> None:
        self.kind, self.key, self.value = read.kind, read.key, read.value
        self.name, self.source, self.retraces = read.name, read.source, retraces
        owner = read.owner
        self.owner: Callable[[], Any] = lambda: owner
        if read.kind == "attribute":
            with contextlib.suppress(TypeError):
                self.owner = weakref.ref(owner)

    @property
    def place(self) -> tuple[int, str]:
        """What identifies the variable or attribute."""
        return id(self.owner()), self.key

    def current(self) -> Any:
        """Return the value that is there now."""
        owner = self.owner()
        if self.kind == "attribute":
            return self.value if owner is None else getattr(owner, self.key, _MISSING)
        if type(owner) is not types.CellType:
            return owner.get(self.key, _MISSING)
        try:
            return owner.cell_contents
        except ValueError:
            return _MISSING

    def getter(self) -> Callable[[], Any]:
        """Return a function that does what `current` does, or raises, without running Python."""
        owner = self.owner()
        if self.kind != "attribute":
            is_cell = type(owner) is types.CellType
            return (
                functools.partial(getattr, owner, "cell_contents")
                if is_cell
                else functools.partial(owner.get, self.key)
            )
        if owner is None:
            return self.current
        return functools.partial(
            getattr, weakref.proxy(owner) if type(self.owner) is weakref.ref else owner, self.key
        )

    def is_stale(self) -> bool:
        """Whether the place holds another value now."""
        now = self.current()
        if now is self.value or now is _MISSING:
            return False
        if _same(now, self.value):
            # From now on, identity is enough again.
            self.value = now
            return False
        return self.retraces or isinstance(now, _BAKED)

    def change(self) -> str:
        """Say what changed."""
        noun = "closure variable" if self.kind == "closure" else self.kind
        return f"{noun} `{self.name}`: {_brief(self.current())}, was {_brief(self.value)}"

    def warning(self, function: str) -> StaleCaptureWarning:
        """Make the warning for a change."""
        message = (
            f"`{self.name}` was {_brief(self.value)} when `{function}` was traced and is now"
            f" {_brief(self.current())}, but the graph keeps the old value. Pass it as an argument, keep it"
            ' in a `tf.Variable`, or use `tf.function(on_stale="retrace")`. It was read at:'
        )
        return StaleCaptureWarning(located(message, self.source))


def guards_for(reads: Iterable[Read], inherited: Iterable[Guard], retraces: bool) -> tuple[Guard, ...]:
    """Return the guards of a trace that has just ended, given those of the functions that it called."""
    chosen: dict[tuple[int, str], Guard] = {}
    rebound = set()
    for inner in inherited:
        read = Read(inner.kind, inner.owner(), inner.key, inner.value, inner.name, inner.source)
        guard = Guard(read, retraces or inner.retraces)
        if guard.retraces or guard.place not in chosen:
            chosen[guard.place] = guard
    for guard in (*chosen.values(), *(Guard(read, retraces) for read in reads)):
        chosen.setdefault(guard.place, guard)
        if not _same(guard.current(), guard.value):
            # The traced code itself changes it, as it does a count of traces. That is a side effect.
            rebound.add(guard.place)
    return tuple(guard for place, guard in chosen.items() if place not in rebound)


EXPORTS = {"StaleCaptureWarning": "StaleCaptureWarning"}
