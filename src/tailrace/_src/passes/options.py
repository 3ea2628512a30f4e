"""Switches for the passes, under the names of `tf.config.optimizer.set_experimental_options`."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterable, Iterator

OPTIONS: dict[str, bool] = {}
_OFF: contextvars.ContextVar[frozenset[str]] = contextvars.ContextVar("off", default=frozenset())


def enabled(name: str) -> bool:
    """Whether a pass runs. All do, until they are switched off."""
    return (
        OPTIONS.get(name, True)
        and not OPTIONS.get("disable_meta_optimizer", False)
        and name not in _OFF.get()
    )


@contextlib.contextmanager
def without(names: Iterable[str]) -> Iterator[None]:
    """Switch some passes off for a block, on this thread only."""
    token = _OFF.set(frozenset(names))
    try:
        yield
    finally:
        _OFF.reset(token)
