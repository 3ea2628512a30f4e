"""Makes modules of the table in `names.py`. Each name is imported on first use."""

from __future__ import annotations

import functools
import importlib
from types import ModuleType
from typing import Any

from tailrace._src import public
from tailrace._src.standin import misses
from tailrace._src.standin.private.names import MODULES
from tailrace._src.standin.private.refusals import Refused, refusing

_EVERY_NAME = "*"


@functools.cache
def _origins(module: str) -> dict[str, tuple[str | Refused, str]]:
    """Map each name of a module to its origin, and to the name that it has there."""
    found = {}
    for origin, entries in MODULES.get(module, {}).items():
        for entry in entries.split():
            name, _, there = entry.partition("=")
            found[name] = origin, there or name
    return found


def _has_module(dotted: str) -> bool:
    return dotted in MODULES or any(module.startswith(f"{dotted}.") for module in MODULES)


def _load(origin: str, name: str) -> Any:
    if origin.partition(".")[0] == "tf":
        return functools.reduce(
            getattr, f"{origin}.{name}".split(".")[1:], importlib.import_module("tailrace")
        )
    package = __package__ if origin.startswith(".") else None
    return functools.reduce(getattr, name.split("."), importlib.import_module(origin, package))


def find(module: str, name: str) -> Any:
    """Return a private name of a module such as "tf.compat.v1", or raise AttributeError."""
    dotted, origins = f"{module}.{name}", _origins(module)
    if name in origins:
        origin, there = origins[name]
    elif _has_module(dotted):
        return module_named(dotted)
    elif _EVERY_NAME in origins and not name.startswith("__"):
        origin, there = origins[_EVERY_NAME]
        there = there.replace(_EVERY_NAME, name)
    else:
        misses.remember(dotted)
        raise public.lacking(dotted)
    return refusing(dotted, origin) if isinstance(origin, Refused) else _load(origin, there)


class _Module(ModuleType):
    """A module whose names are in the table."""

    def __init__(self, dotted: str) -> None:
        top, dot, rest = dotted.partition(".")
        super().__init__(f"{'tensorflow' if top == 'tf' else top}{dot}{rest}", "An adapter of tailrace's.")
        self.__dotted = dotted
        self.__path__: list[str] = []

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [each for each in dir(self) if not each.startswith("_")]
        found = vars(self)[name] = find(self.__dotted, name)
        return found

    def __dir__(self) -> list[str]:
        prefix = f"{self.__dotted}."
        below = {each.removeprefix(prefix).partition(".")[0] for each in MODULES if each.startswith(prefix)}
        return sorted(below | _origins(self.__dotted).keys() - {_EVERY_NAME})


@functools.cache
def module_named(dotted: str) -> ModuleType:
    """Return the one module with this name."""
    return _Module(dotted)
