"""What a library function does with arguments that are not tensors, which converted code must know."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


class Use(enum.Enum):
    """How a function treats its Python arguments."""

    # It converts them to tensors, or they are settings.
    ORDINARY = enum.auto()
    # It makes string tensors of text, so the text must be real.
    TEXT = enum.auto()
    # It shows them, whatever they are.
    SHOWN = enum.auto()
    # It takes their lists, tuples and dicts apart.
    STRUCTURE = enum.auto()


def uses(use: Use) -> Callable[[F], F]:
    """Mark a function."""

    def mark(function: F) -> F:
        vars(function)["_argument_use"] = use
        return function

    return mark


def use_of(function: Any) -> Use:
    """Return the mark of a function."""
    return getattr(function, "_argument_use", Use.ORDINARY)
