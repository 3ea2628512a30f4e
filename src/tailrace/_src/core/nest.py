"""`tf.nest`: TensorFlow's view of the structures of `tree`.

It sees only items, takes a mapping's in the order of its sorted keys, and makes containers with their
constructors. Dataclasses and slices are leaves, and so are composites unless it is told to expand them.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence
from typing import Any

from tailrace._src.core import tree
from tailrace._src.core.argument_use import Use, uses
from tailrace._src.core.tree import Family

_NESTED = (Family.SEQUENCE, Family.MAPPING, Family.ATTRS, Family.CUSTOM)


@uses(Use.STRUCTURE)
def is_nested(seq: Any) -> bool:
    """Whether `seq` is a structure rather than a leaf."""
    return tree.family_of(seq) in _NESTED


def sorted_keys(mapping: Mapping[Any, Any]) -> list[Any]:
    """Return the keys of a mapping in the order of its leaves."""
    try:
        return sorted(mapping)
    except TypeError:
        raise TypeError("nest only supports dicts with sortable keys.") from None


def _taken_apart(rule: tree.Rule, structure: Any) -> tree.Split:
    found = rule.split(structure)
    assert found is not None
    return found


def children(structure: Any) -> list[Any]:
    """Return the direct parts of a structure. A mapping's come in the order of its sorted keys."""
    if type(structure) is list or type(structure) is tuple:
        return list(structure)
    rule = tree.rule_of(type(structure))
    if rule is None or rule.family is Family.SEQUENCE:
        return list(structure)
    if rule.family is Family.MAPPING:
        return [structure[key] for key in sorted_keys(structure)]
    return list(_taken_apart(rule, structure).items)


def rebuild(structure: Any, parts: list[Any]) -> Any:
    """Return a structure like the given one, with `parts` in place of its `children`."""
    kind = type(structure)
    if kind is list or kind is tuple:
        return kind(parts)
    rule = tree.rule_of(kind)
    assert rule is not None
    if rule.family is Family.CUSTOM:
        return _taken_apart(rule, structure).join(parts)
    if rule.family is Family.MAPPING:
        by_key = dict(zip(sorted_keys(structure), parts))
        items = {key: by_key[key] for key in structure}
        if isinstance(structure, collections.defaultdict):
            return kind(structure.default_factory, items)
        return kind(items)
    if rule.family is Family.ATTRS or hasattr(kind, "_fields"):
        return kind(*parts)
    return parts if isinstance(structure, MappingView) else kind(parts)


def _same_kind(a: Any, b: Any) -> bool:
    if hasattr(a, "_fields") and hasattr(b, "_fields"):
        return type(a).__name__ == type(b).__name__ and bool(a._fields == b._fields)
    return type(a) is type(b) or any(isinstance(a, k) and isinstance(b, k) for k in (list, Mapping))


class View:
    """Walks over structures. A subclass may open others, and see other children in them."""

    is_nested: Callable[..., bool] = staticmethod(is_nested)
    children: Callable[..., list[Any]] = staticmethod(children)
    rebuild: Callable[..., Any] = staticmethod(rebuild)

    def difference(self, a: Any, b: Any) -> str | None:
        """Say how two structures differ in what is not among their children, if that matters."""
        return None

    def flatten(self, structure: Any, expand_composites: bool = False) -> list[Any]:
        """Return the leaves of a structure, in order."""
        if self.is_nested(structure):
            parts = self.children(structure)
            return [leaf for part in parts for leaf in self.flatten(part, expand_composites)]
        if expand_composites and (opened := tree.expanded(structure)) is not None:
            return self.flatten(opened._components(), True)
        return [structure]

    def _pack(self, structure: Any, leaves: Iterator[Any], expand: bool) -> Any:
        if self.is_nested(structure):
            parts = [self._pack(part, leaves, expand) for part in self.children(structure)]
            return self.rebuild(structure, parts)
        if expand and (opened := tree.expanded(structure)) is not None:
            return opened._with_components(self._pack(opened._components(), leaves, True))
        return next(leaves)

    def pack_sequence_as(
        self, structure: Any, flat_sequence: Sequence[Any], expand_composites: bool = False
    ) -> Any:
        """Return a structure like the given one whose leaves are `flat_sequence`."""
        is_sequence = self.is_nested(flat_sequence) or isinstance(flat_sequence, range)
        if not is_sequence and not hasattr(flat_sequence, "__array__"):
            raise TypeError(f"`flat_sequence` must be a sequence, not {type(flat_sequence).__name__}.")
        count = len(self.flatten(structure, expand_composites))
        if count != len(flat_sequence):
            raise ValueError(
                f"Could not pack sequence. Structure had {count} atoms, but flat_sequence had"
                f" {len(flat_sequence)} items. Structure: {structure!r:.200}"
            )
        return self._pack(structure, iter(flat_sequence), expand_composites)

    def assert_same_structure(
        self, nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False
    ) -> None:
        """Raise ValueError if two structures nest differently, and TypeError if their containers differ."""

        def problem(reason: str) -> str:
            return f"The two structures don't have the same nested structure: {reason}.\n{nest1!r}\n{nest2!r}"

        def compare(a: Any, b: Any) -> None:
            if expand_composites:
                first, second = tree.expanded(a), tree.expanded(b)
                if first is not None and second is not None:
                    if type(first) is type(second) and first._joined(second) is None:
                        raise ValueError(problem("their composite tensors have no common TypeSpec"))
                    a, b = first._components(), second._components()
            if self.is_nested(a) != self.is_nested(b):
                raise ValueError(problem("one has a sequence where the other has a leaf"))
            if not self.is_nested(a):
                return
            if check_types and not _same_kind(a, b):
                raise TypeError(problem(f"one has a {type(a).__name__} and the other a {type(b).__name__}"))
            if isinstance(a, Mapping) and isinstance(b, Mapping) and a.keys() != b.keys():
                raise ValueError(problem("their keys differ"))
            if reason := self.difference(a, b):
                raise ValueError(problem(reason))
            left, right = self.children(a), self.children(b)
            if len(left) != len(right):
                raise ValueError(problem("their lengths differ"))
            for pair in zip(left, right):
                compare(*pair)

        compare(nest1, nest2)

    def map_structure(
        self,
        func: Callable[..., Any],
        *structure: Any,
        check_types: bool = True,
        expand_composites: bool = False,
    ) -> Any:
        """Apply `func` to corresponding leaves, and return the results in the first structure's form."""
        if not callable(func):
            raise TypeError(f"func must be callable, got: {func}")
        if not structure:
            raise ValueError("Must provide at least one structure")
        for other in structure[1:]:
            self.assert_same_structure(structure[0], other, check_types, expand_composites)
        results = [func(*leaves) for leaves in zip(*(self.flatten(s, expand_composites) for s in structure))]
        return self._pack(structure[0], iter(results), expand_composites)


_VIEW = View()


@uses(Use.STRUCTURE)
def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    """Return the leaves of a structure, in order."""
    return _VIEW.flatten(structure, expand_composites)


@uses(Use.STRUCTURE)
def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any], expand_composites: bool = False) -> Any:
    """Return a structure like the given one whose leaves are `flat_sequence`."""
    return _VIEW.pack_sequence_as(structure, flat_sequence, expand_composites)


@uses(Use.STRUCTURE)
def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    """Raise ValueError if two structures nest differently, and TypeError if their containers differ."""
    _VIEW.assert_same_structure(nest1, nest2, check_types, expand_composites)


@uses(Use.STRUCTURE)
def map_structure(
    func: Callable[..., Any], *structure: Any, check_types: bool = True, expand_composites: bool = False
) -> Any:
    """Apply `func` to corresponding leaves, and return the results in the first structure's form."""
    return _VIEW.map_structure(func, *structure, check_types=check_types, expand_composites=expand_composites)


EXPORTS = {
    "is_nested": "nest.is_nested",
    "flatten": "nest.flatten",
    "pack_sequence_as": "nest.pack_sequence_as",
    "assert_same_structure": "nest.assert_same_structure",
    "map_structure": "nest.map_structure",
}
