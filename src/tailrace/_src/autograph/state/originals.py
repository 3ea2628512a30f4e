"""Answers `is` for the tensors and structures among the arguments.

Traced code gets placeholders and copies, and one trace serves many calls. So `is` compares the *originals*,
and a trace that has asked serves only calls with the same *pattern*: which of their arguments are one object,
and which are *landmarks*, the other objects that an argument was compared with.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping
from typing import Any, Self, TypeAlias

from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.values.specs import TensorSpec

Pattern: TypeAlias = tuple[tuple[int, int], ...]


class Originals:
    """What the arguments of one trace stand for, for as long as a `with` block lasts."""

    def __init__(self) -> None:
        # By the id of what the function is given: that, and the caller's value.
        self._known: dict[int, tuple[Any, Any]] = {}
        # By id. None until the function has asked.
        self.landmarks: dict[int, Any] | None = None

    def add(self, given: Any, original: Any) -> None:
        """Note what the function is given for one of the caller's values."""
        self._known[id(given)] = given, original

    def __enter__(self) -> Self:
        _thread.open.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _thread.open.pop()
        self._known = {}


class _OpenTraces(threading.local):
    def __init__(self) -> None:
        # One for each function that is being traced, outermost first.
        self.open: list[Originals] = []


_thread = _OpenTraces()


def _is_argument(value: Any) -> bool:
    return any(id(value) in originals._known for originals in _thread.open)


def _resolved(value: Any, landmarks: Mapping[int, Any]) -> Any:
    """Return the outermost caller's value. Each trace on the way has now asked."""
    for originals in reversed(_thread.open):
        if found := originals._known.get(id(value)):
            originals.landmarks = {**(originals.landmarks or {}), **landmarks}
            value = found[1]
    return value


def is_same(a: Any, b: Any) -> bool:
    """Return `a is b` as it is in eager mode."""
    is_alike = type(a) is type(b) or (isinstance(a, Tensor) and isinstance(b, Tensor))
    if not is_alike or not (_is_argument(a) or _is_argument(b)):
        return a is b
    # A structure without tensors is given as it is, so it may have been reached from outside as well.
    as_is = [x for x in (a, b) if any(id(x) in o._known and o._known[id(x)][1] is x for o in _thread.open)]
    outside = [x for x in (a, b) if not _is_argument(x)] or as_is
    if (a is b and not as_is) or any(type(x) is SymbolicTensor for x in outside):
        return a is b
    landmarks = {id(x): x for x in outside}
    return _resolved(a, landmarks) is _resolved(b, landmarks)


def _original(value: Any) -> Any:
    """Return the outermost caller's value. This is not asking."""
    for originals in reversed(_thread.open):
        value = originals._known.get(id(value), (value, value))[1]
    return value


def address(value: Any) -> int:
    """Return `id(value)` as it is in eager mode. For an argument, the trace then serves only that object."""
    if not _is_argument(value):
        return id(value)
    original = _original(value)
    # A spec stands for any tensor.
    return id(_resolved(value, {} if isinstance(original, TensorSpec) else {id(original): original}))


def names_of(value: Any) -> list[Any]:
    """Return all that stands for the same object as a value in the open traces."""
    given = [x for originals in _thread.open for x, _ in originals._known.values()]
    root = _original(value)
    return [x for x in (*given, root) if _original(x) is root]


def pattern_of(values: Iterable[Any], landmarks: Mapping[int, Any]) -> Pattern:
    """Return for each value which of the distinct ones it is, and its id if it is a landmark."""
    distinct: dict[int, int] = {}
    addresses = [id(_resolved(value, landmarks)) for value in values]
    return tuple((distinct.setdefault(x, len(distinct)), x if x in landmarks else 0) for x in addresses)
