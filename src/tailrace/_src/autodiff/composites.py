"""Gradients of and by composite tensors: those of their floating-point components."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tailrace._src.core import nest
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.control.presence import unflagged
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.values.type_spec import CompositeTensor


def is_composite(value: Any) -> bool:
    """Whether a value has a gradient for each of several components, and does not act as one tensor."""
    return isinstance(value, CompositeTensor) and not is_tensor_like(value)


def _is_floating(component: Any) -> bool:
    return component is not None and component.dtype.kind in "fc"


def differentiable_parts(value: Any) -> list[Any]:
    """Return the components of a composite that can have gradients, or any other value in a list."""
    if not is_composite(value):
        return [value]
    if own := getattr(value, "__composite_gradient__", None):
        return [
            x for part in nest.flatten(own.get_gradient_components(value)) for x in differentiable_parts(part)
        ]
    return list(filter(_is_floating, nest.flatten(value, expand_composites=True)))


def with_parts(value: Any, parts: Iterator[Any]) -> Any:
    """Return a value like this one with other `differentiable_parts`, or None if they all are None."""
    if not is_composite(value):
        return next(parts)
    if own := getattr(value, "__composite_gradient__", None):
        found = nest.map_structure(lambda x: with_parts(x, parts), own.get_gradient_components(value))
        is_absent = all(x is None for x in nest.flatten(found))
        return None if is_absent else own.replace_gradient_components(value, found)
    components = nest.flatten(value, expand_composites=True)
    taken = {i: next(parts) for i, x in enumerate(components) if _is_floating(x)}
    if all(x is None for x in taken.values()):
        return None
    for i, x in taken.items():
        components[i] = lists.zeros_like(convert(components[i])) if x is None else unflagged(convert(x))
    return nest.pack_sequence_as(value, components, expand_composites=True)
