"""Which writer, step and condition apply to a summary.

Those that a traced function sets are part of its graph. The rest are looked up each time that the graph
runs, as eager code would look them up.
"""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import context
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.control.effects import emit
from tailrace._src.primitives.convert import convert


class _Eager(threading.local):
    def __init__(self) -> None:
        self.settings: dict[str, Any] = {"writer": None, "step": None, "condition": True}


_eager = _Eager()
_traced: weakref.WeakKeyDictionary[GraphBuilder, dict[str, Any]] = weakref.WeakKeyDictionary()


def settings() -> dict[str, Any]:
    """Return this thread's settings or, while tracing, only those that the function has made."""
    builder = context.builder
    if builder is None:
        return _eager.settings
    while builder.role != "function" and builder.parent is not None:
        builder = builder.parent
    return _traced.setdefault(builder, {})


@contextlib.contextmanager
def scope(**values: Any) -> Iterator[None]:
    """Change some settings for a block."""
    current = settings()
    before = {name: current[name] for name in values if name in current}
    current.update(values)
    try:
        yield
    finally:
        for name in values:
            del current[name]
        current.update(before)


def set_default(name: str, value: Any) -> None:
    """Change a setting from here on. A graph does so when it runs."""
    if name in (current := settings()):
        current[name] = value
    elif isinstance(value, Tensor):
        emit(lambda array: _eager.settings.update({name: convert(array)}), value)
    else:
        emit(lambda: _eager.settings.update({name: value}))


def record_if(condition: Any) -> contextlib.AbstractContextManager[None]:
    """Write a block's summaries only if a bool, a tensor or the result of a function is true."""
    return scope(condition=condition)


def set_step(step: Any) -> None:
    """Set the step of this thread's summaries that are given none. A variable is read for each of them."""
    set_default("step", step)


def get_step() -> Any:
    """Return the default step, or None."""
    return settings().get("step", _eager.settings["step"])


EXPORTS = {
    "get_step": "summary.experimental.get_step",
    "record_if": "summary.record_if",
    "set_step": "summary.experimental.set_step",
}
