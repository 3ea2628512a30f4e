"""The view of structures that `tf.cond`, `tf.while_loop`, `tf.map_fn`, datasets and strategies take.

The leaves come in the order of `tf.nest`. But a dataclass is a structure too, and nothing is lost on the way:
the tensors and arrays in other attributes follow the items as leaves, and the rest of them stay as they are.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sized
from typing import Any, TypeAlias

import numpy as np

from tailrace._src.core import nest, tree
from tailrace._src.core.tensor import Reference, Tensor
from tailrace._src.primitives.convert import is_tensor_like
from tailrace._src.values.type_spec import TypeSpec

Test: TypeAlias = Callable[[Any], bool]
# What the `detail` of a form is called in an error.
_DETAILS: dict[Any, str] = {tree.Family.SEQUENCE: "maxlen", tree.Family.MAPPING: "default_factory"}


def _is_data(value: Any) -> bool:
    """Whether a value in an attribute is a leaf, and not a setting."""
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, (Tensor, TypeSpec, tree.Composite)) or getattr(type(value), "_is_weak", False)


def _replaced(value: Any, is_data: Test, change: Callable[[Any], Any], path: tuple[int, ...]) -> Any:
    """Return an attribute's value with `change(x)` for the data in it."""
    if is_data(value):
        return change(value)
    if id(value) in path or (found := tree.split(value)) is None:
        return value
    parts = [_replaced(part, is_data, change, (*path, id(value))) for part in found.parts]
    return value if all(new is old for new, old in zip(parts, found.parts)) else found.join(parts)


def fingerprint(value: Any, is_ignored: Test | None = None, path: tuple[int, ...] = ()) -> Hashable:
    """Return what is equal for two structures only if one can stand for the other."""
    if is_ignored is not None and is_ignored(value):
        return None
    if id(value) in path:
        return path.index(id(value))
    if found := tree.split(value):
        return found.form, tuple(fingerprint(x, is_ignored, (*path, id(value))) for x in found.parts)
    if isinstance(value, (float, np.generic, np.ndarray, set)):
        return id(type(value)), frozenset(value) if isinstance(value, set) else np.asarray(value).tobytes()
    try:
        hash(value)
    except TypeError:
        return Reference(value)
    return id(type(value)), value


def _split(structure: Any) -> tree.Split | None:
    """Take a structure apart, unless it computes its items, so that only `tf.nest` can find them."""
    if type(structure) in (list, tuple, dict) or (found := tree.split(structure)) is None:
        return None
    is_container = tree.family_of(structure) in (tree.Family.SEQUENCE, tree.Family.MAPPING)
    computes_items = is_container and isinstance(structure, Sized) and len(structure) != len(found.items)
    return None if computes_items else found


def _order(structure: Any, found: tree.Split) -> list[int]:
    """Return the positions of the items, in the order in which they are leaves."""
    if not isinstance(structure, Mapping) or found.form.names is None:
        return list(range(len(found.items)))
    positions = {key: i for i, key in enumerate(found.form.names)}
    return [positions[key] for key in nest.sorted_keys(positions)]


def attribute_data(structure: Any, is_data: Test = _is_data) -> dict[str, list[Any]]:
    """Return the leaves that each attribute of a structure has, for those that have any."""
    data: dict[str, list[Any]] = {}
    if (found := _split(structure)) is None:
        return data
    for name, value in sorted(found.attributes.items()):

        def collect(leaf: Any, name: str = name) -> Any:
            data.setdefault(name, []).append(leaf)
            return leaf

        _replaced(value, is_data, collect, (id(structure),))
    return data


def items(structure: Any) -> list[Any]:
    """Return the children that are items or fields."""
    if (found := _split(structure)) is None:
        return nest.children(structure)
    return [found.parts[i] for i in _order(structure, found)]


def _settings(structure: Any) -> dict[str, Hashable]:
    """Return all of a structure but its items and the data in its attributes."""
    if (found := _split(structure)) is None:
        return {}
    settings = {name: fingerprint(x, _is_data, (id(structure),)) for name, x in found.attributes.items()}
    return settings | {_DETAILS.get(tree.family_of(structure), "metadata"): found.form.detail}


class _Whole(nest.View):
    """`is_data` says which values in attributes are leaves."""

    def __init__(self, is_data: Test) -> None:
        self._is_data = is_data

    def is_nested(self, value: Any) -> bool:
        if tree.family_of(value) is tree.Family.DATACLASS:
            return tree.split(value) is not None
        return nest.is_nested(value)

    def children(self, structure: Any) -> list[Any]:
        attributes = attribute_data(structure, self._is_data)
        return items(structure) + [x for data in attributes.values() for x in data]

    def rebuild(self, structure: Any, parts: list[Any]) -> Any:
        if (found := _split(structure)) is None:
            return nest.rebuild(structure, parts)
        given: Iterator[Any] = iter(parts)
        by_position = dict(zip(_order(structure, found), given))
        attributes = found.attributes
        for name in sorted(attributes):
            attributes[name] = _replaced(
                attributes[name], self._is_data, lambda _: next(given), (id(structure),)
            )
        return found.join([*(by_position[i] for i in range(len(by_position))), *attributes.values()])

    def difference(self, a: Any, b: Any, ignored: Container[str] = ()) -> str | None:
        if type(a) is not type(b):
            is_record = tree.Family.DATACLASS in (tree.family_of(a), tree.family_of(b))
            return f"one has a {type(a).__name__} and the other a {type(b).__name__}" if is_record else None
        first, second = _settings(a), _settings(b)
        for name in first | second:
            if name not in ignored and first.get(name, tree.UNBOUND) != second.get(name, tree.UNBOUND):
                return f"two {type(a).__name__} objects differ in their `{name}`, and only tensors may differ"
        return None


# What a tape differentiates by. A variable in an attribute is a source too, and gets its gradient.
SOURCES = _Whole(lambda value: is_tensor_like(value) or isinstance(value, tree.Composite))
_VIEW = _Whole(_is_data)
is_nested, children, rebuild, difference = _VIEW.is_nested, _VIEW.children, _VIEW.rebuild, _VIEW.difference
flatten, pack_sequence_as = _VIEW.flatten, _VIEW.pack_sequence_as
assert_same_structure, map_structure = _VIEW.assert_same_structure, _VIEW.map_structure
