"""`Module`: an object that finds the variables and modules among its attributes."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, cast

from tailrace._src.core import nest, tree
from tailrace._src.values.names import name_scope, scoped
from tailrace._src.values.variable import Variable

F = TypeVar("F", bound=Callable[..., Any])
Path = tuple[Any, ...]


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", name).lower()


def _items(structure: Any) -> list[tuple[Any, Any]]:
    if not isinstance(structure, Mapping):
        return list(enumerate(nest.children(structure)))
    try:
        keys = sorted(structure)
    except TypeError:
        # Such as an optimiser's slots, under `variable.ref()`.
        keys = list(structure)
    return [(key, structure[key]) for key in keys]


def _leaves(value: Any, path: Path, expand_composites: bool) -> Iterator[tuple[Path, Any]]:
    # The variables in a dataset or its iterator are not the module's.
    if expand_composites and isinstance(value, tree.Composite) and not hasattr(type(value), "_loop_source"):
        # One that has no spec is searched as the module that it may also be.
        with contextlib.suppress(NotImplementedError, TypeError, ValueError):
            value = value._as_composite()._components()
    if isinstance(value, Module) or not nest.is_nested(value):
        yield path, value
        return
    for key, item in _items(value):
        yield from _leaves(item, (*path, key), expand_composites)


def _variables(module: Module) -> Iterator[Variable]:
    return module._flatten(predicate=lambda x: isinstance(x, Variable), expand_composites=True)


class Module:
    """A named container of variables and other modules. Assign them to attributes, in any nesting."""

    _TF_MODULE_IGNORED_PROPERTIES = frozenset({"_traced_methods"})

    def __init__(self, name: str | None = None) -> None:
        if name is not None and not re.fullmatch(r"[a-zA-Z_]\w*", name, re.ASCII):
            raise ValueError(f"{name!r} is not a valid module name. It must be a Python identifier.")
        self._name = name or _snake_case(type(self).__name__)
        self._scope_name = scoped(self._name) + "/"

    @property
    def name(self) -> str:
        """The name given at construction, or else the class's in snake case."""
        return vars(self).get("_name") or _snake_case(type(self).__name__)

    @property
    def name_scope(self) -> name_scope:
        """A scope that puts this module's name before those of new variables."""
        return name_scope(vars(self).get("_scope_name") or self.name + "/")

    def _no_dependency(self, value: Any) -> Any:
        """Libraries pass an attribute through this to keep it unwrapped, as every one is here."""
        return value

    @property
    def variables(self) -> tuple[Variable, ...]:
        """This module's variables by attribute name, and then those of its submodules."""
        return tuple(_variables(self))

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        """The trainable ones among `variables`."""
        return tuple(x for x in _variables(self) if x.trainable)

    @property
    def non_trainable_variables(self) -> tuple[Variable, ...]:
        """The ones among `variables` that are not trainable."""
        return tuple(x for x in _variables(self) if not x.trainable)

    @property
    def submodules(self) -> tuple[Module, ...]:
        """The modules among the attributes, and theirs in turn."""
        return tuple(self._flatten(predicate=lambda x: isinstance(x, Module)))

    @classmethod
    def with_name_scope(cls, method: F) -> F:
        """Decorate a method so that it runs in its module's name scope."""

        @functools.wraps(method)
        def in_scope(self: Module, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return method(self, *args, **kwargs)

        return cast(F, in_scope)

    def _flatten(
        self,
        recursive: bool = True,
        predicate: Callable[[Any], bool] | None = None,
        attribute_traversal_key: Callable[[str], Any] | None = None,
        with_path: bool = False,
        expand_composites: bool = False,
    ) -> Iterator[Any]:
        """Yield the attribute values that satisfy `predicate`: each once, or with each of its paths."""
        seen = {id(self)}

        def visit(module: Module, prefix: Path, ancestors: frozenset[int]) -> Iterator[Any]:
            inner, attributes = [], vars(module)
            for name in sorted(attributes, key=attribute_traversal_key or str):
                if name in module._TF_MODULE_IGNORED_PROPERTIES:
                    continue
                for path, leaf in _leaves(attributes[name], (*prefix, name), expand_composites):
                    if id(leaf) in seen and not with_path:
                        continue
                    seen.add(id(leaf))
                    if predicate is None or predicate(leaf):
                        yield (path, leaf) if with_path else leaf
                    if recursive and isinstance(leaf, Module) and id(leaf) not in ancestors:
                        inner.append((path, leaf))
            for path, leaf in inner:
                yield from visit(leaf, path, ancestors | {id(leaf)})

        return visit(self, (), frozenset(seen))


tree.register_opaque(Module)

EXPORTS = {"Module": "Module"}
