"""Scopes that say how the operations of a block are run."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from tailrace._src.core.context import context, using


def executing_eagerly() -> bool:
    """Whether operations run at once, instead of being added to a graph."""
    return context.builder is None


def inside_function() -> bool:
    """Whether a graph is being traced."""
    return context.builder is not None


def init_scope() -> AbstractContextManager[None]:
    """Run a block eagerly, even while a function is traced. Tapes do not record it."""
    return using(None)


def control_dependencies(control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
    """Run a block after some operations. Effects always keep program order, so this has nothing to do."""
    for item in control_inputs or ():
        if callable(item):
            item()
    return contextlib.nullcontext()


EXPORTS = {
    "control_dependencies": "control_dependencies",
    "executing_eagerly": "executing_eagerly",
    "init_scope": "init_scope",
    "inside_function": "inside_function",
}
