"""The classes of the objects that `load` returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from tailrace._src.core.tensor import Tensor
from tailrace._src.values.module import Module


class _UnlessSaved:
    """A property of Module that gives way to a saved attribute of its name, such as Keras's `variables`."""

    def __init__(self, inherited: Any) -> None:
        self._inherited = inherited

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self._inherited.__get__(instance, owner)


class LoadedObject(Module):
    """An object of a SavedModel. It has the saved attributes: variables, functions and other objects."""


for _name, _member in vars(Module).items():
    if isinstance(_member, property):
        setattr(LoadedObject, _name, _UnlessSaved(_member))


class CallableObject(LoadedObject):
    """An object that was saved with a `__call__` function."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__dict__["__call__"](*args, **kwargs)


class Asset(LoadedObject):
    """A file that was saved with a model."""

    asset_path: Tensor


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
