"""Walks that stop at the leaves of a *shallow* structure, and walks that give each leaf's path."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from tailrace._src.core import nest, tree

Path: TypeAlias = tuple[Any, ...]


def is_namedtuple(instance: Any, strict: bool = False) -> bool:
    """Whether a value is a tuple with named fields."""
    return isinstance(instance, tuple) and hasattr(instance, "_fields")


def _opens(structure: Any, expand_composites: bool) -> bool:
    return nest.is_nested(structure) or (
        expand_composites and tree.family_of(structure) is tree.Family.COMPOSITE
    )


def sorted_items(iterable: Any) -> Iterator[tuple[Any, Any]]:
    """Return the direct parts of a structure, each with its key, field or position."""
    family = tree.family_of(iterable)
    if family is tree.Family.COMPOSITE:
        return enumerate(nest.flatten(iterable, expand_composites=True))
    parts = nest.children(iterable)
    if family is tree.Family.MAPPING:
        return zip(nest.sorted_keys(iterable), parts)
    if family is tree.Family.ATTRS:
        return zip((field.name for field in iterable.__attrs_attrs__), parts)
    return zip(iterable._fields, parts) if is_namedtuple(iterable) else enumerate(parts)


def values(iterable: Any) -> Iterator[Any]:
    """Return the direct parts of a structure."""
    return (part for _, part in sorted_items(iterable))


def sequence_like(instance: Any, args: Any) -> Any:
    """Return a structure like `instance` with these direct parts."""
    return nest.rebuild(instance, list(args))


def _is_like(shallow: Any, deep: Any) -> bool:
    if isinstance(deep, type(shallow)):
        return True
    if is_namedtuple(shallow) and is_namedtuple(deep):
        return type(shallow).__name__ == type(deep).__name__ and bool(shallow._fields == deep._fields)
    return any(isinstance(shallow, kind) and isinstance(deep, kind) for kind in (list, Mapping))


def _walk(
    shallow: Any, deep: Any, check_types: bool, expand: bool, path: Path = ()
) -> Iterator[tuple[Path, Any]]:
    """Yield the part of `deep` at each leaf of `shallow`, with its path."""
    if not _opens(shallow, expand):
        yield path, deep
        return
    if not _opens(deep, expand):
        raise TypeError(
            "If shallow structure is a sequence, input must also be a sequence. Input has type:"
            f" {type(deep)}."
        )
    if check_types and not _is_like(shallow, deep):
        raise TypeError(
            f"The two structures don't have the same sequence type. Input structure has type {type(deep)},"
            f" while shallow structure has type {type(shallow)}."
        )
    guides, parts = dict(sorted_items(shallow)), dict(sorted_items(deep))
    if len(guides) != len(parts):
        raise ValueError(
            f"The two structures don't have the same sequence length. Input structure has length"
            f" {len(parts)}, while shallow structure has length {len(guides)}."
        )
    if guides.keys() != parts.keys():
        if isinstance(shallow, Mapping):
            absent = [key for key in guides if key not in parts]
            raise ValueError(f"The shallow structure has keys that the input lacks: {absent}.")
        parts = dict(zip(guides, parts.values()))
    for key, guide in guides.items():
        yield from _walk(guide, parts[key], check_types, expand, (*path, key))


def flatten_with_tuple_paths_up_to(
    shallow_tree: Any, input_tree: Any, check_types: bool = True, expand_composites: bool = False
) -> list[tuple[Path, Any]]:
    """Return the path of each leaf of `shallow_tree`, with what `input_tree` has there."""
    return list(_walk(shallow_tree, input_tree, check_types, expand_composites))


def assert_shallow_structure(
    shallow_tree: Any, input_tree: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    """Raise TypeError or ValueError unless `input_tree` begins as `shallow_tree` does."""
    flatten_with_tuple_paths_up_to(shallow_tree, input_tree, check_types, expand_composites)


def flatten_up_to(
    shallow_tree: Any, input_tree: Any, check_types: bool = True, expand_composites: bool = False
) -> list[Any]:
    """Return what `input_tree` has at each leaf of `shallow_tree`."""
    return [part for _, part in _walk(shallow_tree, input_tree, check_types, expand_composites)]


def flatten_with_tuple_paths(structure: Any, expand_composites: bool = False) -> list[tuple[Path, Any]]:
    """Return each leaf with its path."""
    return list(_walk(structure, structure, False, expand_composites))


def yield_flat_paths(structure: Any, expand_composites: bool = False) -> Iterator[Path]:
    """Return the path of each leaf."""
    return (path for path, _ in _walk(structure, structure, False, expand_composites))


def map_structure_with_tuple_paths_up_to(
    shallow_tree: Any,
    func: Callable[..., Any],
    *inputs: Any,
    check_types: bool = True,
    expand_composites: bool = False,
) -> Any:
    """Call `func` with the path of each leaf of `shallow_tree`, and what the inputs have there."""
    if not inputs:
        raise ValueError("Cannot map over no sequences")
    columns = [flatten_up_to(shallow_tree, each, check_types, expand_composites) for each in inputs]
    results = [func(*row) for row in zip(yield_flat_paths(shallow_tree, expand_composites), *columns)]
    return nest.pack_sequence_as(shallow_tree, results, expand_composites)


def map_structure_up_to(shallow_tree: Any, func: Callable[..., Any], *inputs: Any, **options: bool) -> Any:
    """Call `func` with what the inputs have at each leaf of `shallow_tree`."""
    return map_structure_with_tuple_paths_up_to(shallow_tree, lambda _, *row: func(*row), *inputs, **options)


def map_structure_with_tuple_paths(func: Callable[..., Any], *structure: Any, **options: bool) -> Any:
    """Call `func` with each path and the leaves at it."""
    return map_structure_with_tuple_paths_up_to(structure[0], func, *structure, **options)


def get_traverse_shallow_structure(
    traverse_fn: Callable[[Any], Any], structure: Any, expand_composites: bool = False
) -> Any:
    """Return the top of a structure, down to the parts that `traverse_fn` says not to enter.

    It answers with one truth value, or with one for each direct part.
    """
    enters = traverse_fn(structure)
    if not nest.is_nested(enters) and not isinstance(enters, bool):
        raise TypeError(f"traverse_fn must return a bool, or a structure of them, not {enters!r}.")
    if not _opens(structure, expand_composites) or enters is False:
        return enters
    parts = list(values(structure))
    flags = [True] * len(parts) if enters is True else flatten_up_to(enters, enters)
    tops = [
        flag and get_traverse_shallow_structure(traverse_fn, part, expand_composites)
        for flag, part in zip(flags, parts, strict=True)
    ]
    return sequence_like(structure, tops)
