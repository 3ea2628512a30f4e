"""The rules with which `@op` says what it knows before the ranks of its operands are known.

Each keyword of `@op(...)` names an argument, or is `result`, and its rule is one of:

- a rank or a shape;
- the name of another argument, whose shape it shares;
- `FLAT`, for an argument whose rank makes no difference to the result;
- None, which says nothing;
- a function that returns one of these, given the call's arguments as attributes.

A rule for an argument is about the tensor that it converts to, so `shape=1` makes a scalar of each entry
of a list. It promises that every call which works has the result that a trace with such an operand shows.
A list for `result` has a rule for each tensor.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tailrace._src.core import nest
from tailrace._src.core.errors import NotStaticError
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import Shape
from tailrace._src.primitives.sizes import as_sizes, is_known


class _Flat(enum.Enum):
    FLAT = enum.auto()


FLAT = _Flat.FLAT
ShapeRule: TypeAlias = "int | Shape | str | _Flat | list[Shape] | Callable[[Any], ShapeRule]"


def known_shape(value: Any) -> Shape:
    """Return what is known of the shape of the tensor that an argument converts to."""
    if isinstance(value, Tensor):
        return value._type.shape
    if isinstance(value, (list, tuple)):
        entry = next((shape for shape in map(known_shape, value) if shape is not None), None)
        return None if entry is None else (len(value), *entry)
    return np.shape(value) if isinstance(value, (np.ndarray, np.generic, int, float, str, bytes)) else None


def known_rank(value: Any) -> int | None:
    """Return the rank of the tensor that an argument converts to, if it is known."""
    shape = known_shape(value)
    return None if shape is None else len(shape)


def rank_like(name: str, more: int = 0) -> ShapeRule:
    """It has the rank of an argument, or `more` axes. For a list, that says its entries have one rank."""
    return lambda call: None if (rank := known_rank(getattr(call, name))) is None else rank + more


def length_of(*names: str) -> ShapeRule:
    """It has an axis for each entry of any of these arguments."""

    def rule(call: Any) -> int | None:
        shapes = [known_shape(getattr(call, name)) for name in names]
        return next((shape[0] for shape in shapes if shape and shape[0] is not None), None)

    return rule


def per_axis_of(name: str) -> ShapeRule:
    """It is a vector with an entry for each axis of an argument."""
    return lambda call: (known_rank(getattr(call, name)),)


def sizes_of(name: str) -> ShapeRule:
    """It has the sizes that an argument lists."""

    def rule(call: Any) -> Shape:
        try:
            return tuple(n if is_known(n) else None for n in as_sizes(getattr(call, name)))
        except NotStaticError:
            return None

    return rule


def kept_rank(name: str) -> ShapeRule:
    """With `keepdims`, it has the rank of an argument."""
    return lambda call: rank_like(name) if call.keepdims else None


def flat_without_axis(call: Any) -> ShapeRule:
    """The rank of the operand makes no difference if there is no `axis`, and no axes are kept."""
    return FLAT if call.axis is None and not getattr(call, "keepdims", False) else None


def _chosen(rule: ShapeRule, call: Any) -> Any:
    return _chosen(rule(call), call) if callable(rule) else rule


def _shape(rule: Any, call: Any) -> Shape:
    if isinstance(rule, str):
        return known_shape(getattr(call, rule))
    return (None,) * rule if isinstance(rule, int) else rule


def _spread(value: Any, shape: Shape) -> list[Shape]:
    if isinstance(value, (list, tuple)):
        return [found for entry in value for found in _spread(entry, shape[1:] if shape else None)]
    return [shape if isinstance(value, Tensor) else None] * len(nest.flatten(value))


def leaf_shapes(rule: ShapeRule, call: Any, argument: Any) -> list[Shape]:
    """Return the shape that a rule gives each leaf of an argument."""
    chosen = _chosen(rule, call)
    if chosen is FLAT:
        return [(None,)] * len(nest.flatten(argument))
    return _spread(argument, _shape(chosen, call))


def result_shapes(rule: ShapeRule, call: Any, count: int) -> list[Shape]:
    """Return the shape that a rule gives each of `count` results."""
    chosen = _chosen(rule, call)
    return chosen if isinstance(chosen, list) else [_shape(chosen, call)] * count
