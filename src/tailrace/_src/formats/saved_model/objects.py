"""The classes of the objects that `load` returns."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, Self

from tailrace._src.core import errors
from tailrace._src.core.context import current_line
from tailrace._src.formats import trackable
from tailrace._src.function.concrete import ConcreteFunction
from tailrace._src.function.polymorphic import Function
from tailrace._src.values.module import Module

# The attribute of a loaded function that says why some of its graphs, or all, cannot be run.
UNSUPPORTED = "_why_unsupported"


class _UnlessSaved:
    """A property of Module that gives way to a saved attribute of its name, such as Keras's `variables`."""

    def __init__(self, inherited: Any) -> None:
        self._inherited = inherited

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self._inherited.__get__(instance, owner)


class LoadedObject(Module):
    """An object of a SavedModel. It has the saved attributes: variables, functions and other objects."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        nodes = trackable.walk(self, trackable.SAVED_MODEL)
        has_functions = any(isinstance(node.value, (Function, ConcreteFunction)) for node in nodes)
        if has_functions and any(node.variable is not None for node in nodes):
            raise TypeError(
                "A loaded model cannot be copied, because the copy's functions would use the original's"
                " variables. Call `tf.saved_model.load` again, and assign the variables that have changed."
            )
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin


for _name, _member in vars(Module).items():
    if isinstance(_member, property):
        setattr(LoadedObject, _name, _UnlessSaved(_member))


class CallableObject(LoadedObject):
    """An object that was saved with a `__call__` function."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__dict__["__call__"](*args, **kwargs)


class UnsupportedFunction:
    """Stands for a saved function that cannot be run here. Any use of it says why."""

    def __init__(self, problem: str) -> None:
        vars(self)[UNSUPPORTED] = problem

    def __call__(self, /, *args: Any, **kwargs: Any) -> NoReturn:
        raise errors.at(errors.UnimplementedError(None, None, vars(self)[UNSUPPORTED]), current_line())

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not (hasattr(ConcreteFunction, name) or hasattr(Function, name)):
            raise AttributeError(f"A saved function has no attribute {name!r}.")
        self()

    def _trackable_children(self, save_type: str) -> dict[str, Any]:
        return {}

    def __repr__(self) -> str:
        return f"<unsupported function: {vars(self)[UNSUPPORTED]}>"


class SignatureMap(Mapping[str, Any]):
    """A model's signatures, by name."""

    def __init__(self) -> None:
        self._functions: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        return self._functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    def __repr__(self) -> str:
        return f"_SignatureMap({self._functions})"
