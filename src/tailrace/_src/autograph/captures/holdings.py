"""Finds the user's code inside the objects of libraries that build graphs.

A joint distribution holds the function that describes its model, and a mixture may hold an instance of the
user's own class. The library calls these unconverted, so they have to be scanned.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator
from types import FunctionType, MethodType
from typing import Any

from tailrace._src.autograph.captures.reads import PLAIN
from tailrace._src.autograph.libraries import builds_graphs, is_library_class, is_user_function
from tailrace._src.autograph.rewrite.pipeline import is_converted
from tailrace._src.autograph.state.journal import cell_value
from tailrace._src.core.tree import attributes_of


def is_holder(value: Any) -> bool:
    """Whether a value is of a class from such a library, or of one derived from it."""
    return any(builds_graphs(base.__module__) for base in type(value).__mro__)


def overriding_methods(kind: type) -> Iterator[Any]:
    """Yield the user's members that a library's base class may use: those that it has, and private ones.

    Special methods are left out, since they are scanned in any case.
    """
    inherited = {name for base in filter(is_library_class, kind.__mro__) for name in vars(base)}
    for base in itertools.filterfalse(is_library_class, kind.__mro__):
        for name, member in vars(base).items():
            if (name in inherited or name.startswith("_")) and not name.startswith("__"):
                yield member


def users_code_in(values: Iterable[Any], seen: dict[int, Any]) -> Iterator[Any]:
    """Yield the user's functions and objects that these hold. `seen` gets the holders that were searched."""
    waiting, opened = list(values), set()
    while waiting:
        value = waiting.pop()
        if isinstance(value, PLAIN) or id(value) in seen or id(value) in opened:
            continue
        opened.add(id(value))
        if isinstance(value, (list, tuple)):
            waiting.extend(value)
        elif is_holder(value):
            seen[id(value)] = value
            waiting += attributes_of(value).values()
            if not is_library_class(type(value)):
                yield from (value, *overriding_methods(type(value)))
        elif isinstance(value, dict):
            waiting += value.values()
        elif isinstance(value, MethodType):
            waiting += value.__func__, value.__self__
        elif isinstance(value, functools.partial):
            waiting += value.func, value.args, value.keywords
        elif not is_library_class(type(value)):
            yield value
        elif is_user_function(value):
            if not is_converted(value.__code__):
                yield value
        elif isinstance(value, FunctionType) and builds_graphs(value.__module__):
            waiting += map(cell_value, value.__closure__ or ())
