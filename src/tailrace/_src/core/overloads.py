"""Lets a public function hand a call over to a type of its arguments, such as a ragged tensor.

A function knows nothing of this until it is given its first overload, so a program of plain tensors pays
nothing. Then its code is swapped for an entry that looks at the arguments. It stays the same object, so the
overload also serves those who imported it earlier, and the library's own calls.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tailrace._src.core import forking
from tailrace._src.core.dtypes import DType
from tailrace._src.core.signatures import signature_of
from tailrace._src.core.tensor import EagerTensor, SymbolicTensor

F = TypeVar("F", bound=Callable[..., Any])
# No overload is asked about a call that has only these, and lists of them. `values` adds Variable.
PLAIN: set[type] = {EagerTensor, SymbolicTensor, np.ndarray, DType, int, float, bool, str, bytes, type(None)}
# A function's code must have as many free variables as the function has cells.
_ENTRY = """
def outer({cells}):
    def entry(*args, _overloads, **kwargs):
        if False:
            [{cells}]
        plain = _overloads.plain
        for x in (*args, *kwargs.values()) if kwargs else args:
            kind = x.__class__
            if kind in plain or ((kind is list or kind is tuple) and plain.issuperset(map(type, x))):
                continue
            if (result := _overloads.offer(args, kwargs)) is not NotImplemented:
                return result
            break
        return _overloads.original(*args, **kwargs)
    return entry
"""
_lock = forking.lock()
_BEHIND_OPERATORS = ("tailrace._src.api.math.", "tailrace._src.api.linalg.products")
# The overloads of those modules' functions, by name. An operator looks here for the one that it stands for.
_BY_NAME: dict[str, _Overloads] = {}


class Overload(NamedTuple):
    """Another implementation of a function. `run` may return NotImplemented to leave the call to others."""

    accepts: Callable[[tuple[Any, ...], dict[str, Any]], bool]
    run: Callable[..., Any]
    # What `remove` knows it by.
    owner: Any


class _Overloads:
    """The overloads of one function, the latest first."""

    # The entry runs with its function's globals, so it cannot name this module's.
    plain = PLAIN

    def __init__(self, function: FunctionType) -> None:
        self.entries: list[Overload] = []
        self.original = FunctionType(
            function.__code__,
            function.__globals__,
            function.__name__,
            function.__defaults__,
            function.__closure__,
        )
        self.original.__kwdefaults__ = function.__kwdefaults__
        self.original.__qualname__ = function.__qualname__

    def offer(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for entry in self.entries:
            if entry.accepts(args, kwargs) and (result := entry.run(*args, **kwargs)) is not NotImplemented:
                return result
        return NotImplemented


_ALL: dict[Callable[..., Any], _Overloads] = {}
_ENTRY_CODES: dict[int, CodeType] = {}


def _entry_code(cell_count: int) -> CodeType:
    if cell_count not in _ENTRY_CODES:
        cells = ", ".join(f"cell{i}" for i in range(cell_count))
        namespace: dict[str, Any] = {}
        exec(compile(_ENTRY.format(cells=cells), __file__, "exec"), namespace)
        _ENTRY_CODES[cell_count] = namespace["outer"](*range(cell_count)).__code__
    return _ENTRY_CODES[cell_count]


def pin_signature(function: Any) -> None:
    """Show a function's arguments to `inspect.getfullargspec`, which does not look through wrappers.

    Annotations are left out, since libraries compare the whole result with that of their own functions.
    """
    if type(function) is FunctionType and "__signature__" not in vars(function):
        found = signature_of(function)
        bare = [p.replace(annotation=p.empty) for p in found.parameters.values()]
        vars(function)["__signature__"] = inspect.Signature(bare)


def add(function: Callable[..., Any], entry: Overload) -> None:
    """Give a function an overload, which is asked before those that it has."""
    if type(function) is not FunctionType:
        raise ValueError(f"{function!r} does not support dispatch.")
    with _lock:
        if function not in _ALL:
            pin_signature(function)
            found = _ALL[function] = _Overloads(function)
            # Another thread may call it between these lines, so the old defaults stay.
            function.__kwdefaults__ = {**(function.__kwdefaults__ or {}), "_overloads": found}
            function.__code__ = _entry_code(len(function.__closure__ or ())).replace(
                co_name=function.__name__
            )
            if function.__module__.startswith(_BEHIND_OPERATORS):
                _BY_NAME[function.__name__] = found
        _ALL[function].entries = [entry, *_ALL[function].entries]


def remove(owner: Any) -> bool:
    """Take away the overloads that have this owner. Return whether there were any."""
    with _lock:
        holders = [each for each in _ALL.values() if any(entry.owner is owner for entry in each.entries)]
        for each in holders:
            each.entries = [entry for entry in each.entries if entry.owner is not owner]
    return bool(holders)


def offer(name: str, *args: Any) -> Any:
    """Return what an overload of the function of this name makes of a call, or else NotImplemented."""
    return _BY_NAME[name].offer(args, {}) if name in _BY_NAME else NotImplemented


def having(*kinds: type) -> Callable[[tuple[Any, ...], dict[str, Any]], bool]:
    """Return a test for calls in which an argument, or an item of a list, is of one of these classes."""

    def holds(value: Any) -> bool:
        if type(value) is list or type(value) is tuple:
            return any(isinstance(item, kinds) for item in value)
        return isinstance(value, kinds)

    return lambda args, kwargs: any(map(holds, args)) or any(map(holds, kwargs.values()))


def overload(function: Callable[..., Any], *kinds: type) -> Callable[[F], F]:
    """Have the decorated function take the calls of `function` that `having(*kinds)` accepts."""

    def register(run: F) -> F:
        add(function, Overload(having(*kinds), run, run))
        return run

    return register
