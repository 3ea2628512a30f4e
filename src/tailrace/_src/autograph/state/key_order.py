"""Dicts whose keys are in one order on one path and in another on another.

A graph keeps only one order. That is unseen until code iterates over the dict or returns it, which is
refused.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar

from tailrace._src.autograph.state.tracing import active, refusal

T = TypeVar("T")


def differ(these: Iterable[Any], those: Iterable[Any]) -> bool:
    """Whether the keys that two runs have in common come in different orders."""
    first, second = dict.fromkeys(these), dict.fromkeys(those)
    return [key for key in first if key in second] != [key for key in second if key in first]


def lose(value: T) -> T:
    """Note that the order of a dict, or of a view of one, depends on the path."""
    active.tracing.unordered[id(value)] = value
    return value


def is_lost(value: Any) -> bool:
    """Whether the order of a value depends on the path."""
    return id(value) in active.tracing.unordered


def passed_on(made: T, *sources: Any) -> T:
    """Return what was made of some values. If that is a dict, it has lost its order if one of them has."""
    if active.tracing.unordered and isinstance(made, dict) and any(map(is_lost, sources)):
        lose(made)
    return made


def needed(value: T) -> T:
    """Return a value whose order is about to show."""
    if is_lost(value):
        raise refusal(
            "The order of this dict's keys depends on a tensor condition or loop, and a graph cannot follow"
            " it. Use `sorted`, or set the keys in the same order on every path."
        )
    return value
