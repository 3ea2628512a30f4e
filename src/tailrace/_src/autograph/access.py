"""Reading and writing variables and attributes."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tailrace._src.autograph import calls, choices, layouts, operators, runlists
from tailrace._src.autograph.journal import ATTRIBUTE, ENTRY, may_write, will_write
from tailrace._src.autograph.libraries import is_library_class, is_library_module, is_user_function
from tailrace._src.autograph.numbers import OPERATORS
from tailrace._src.autograph.reads import BAKED, note_read
from tailrace._src.autograph.state import UNBOUND, active, attributes_of
from tailrace._src.core.tensor import SymbolicTensor

_MISSING = object()


def local(value: Any, name: str) -> Any:
    """Return the value of a local variable."""
    if type(value) is SymbolicTensor:
        return value
    if value is UNBOUND or type(value) is choices.Choice:
        message = f"cannot access local variable {name!r} where it is not associated with a value"
        value = choices.bound(value, UnboundLocalError, message)
    return runlists.seen(value)


def free(thunk: Callable[[], Any]) -> Any:
    """Return the value of the variable of an enclosing function that a lambda reads."""
    value, (name,) = thunk(), thunk.__code__.co_freevars
    if isinstance(value, BAKED):
        note_read("closure", thunk.__closure__[0], name, value, name)  # type: ignore[index]
    elif value is UNBOUND or type(value) is choices.Choice:
        message = f"cannot access free variable {name!r} where it is not associated with a value"
        value = choices.bound(value, NameError, message)
    return runlists.seen(value)


def global_(value: Any, name: str) -> Any:
    """Return the value of a global variable."""
    if isinstance(value, BAKED):
        note_read("global", sys._getframe(1).f_globals, name, value, name)
    return runlists.seen(value)


def keep(thunk: Callable[[], Any]) -> Any:
    """Return what a variable holds, even if it is unbound."""
    try:
        return thunk()
    except NameError:
        return UNBOUND


def rebinding_globals(*names: str) -> None:
    """Hear that the caller's globals may be assigned."""
    may_write(ENTRY, sys._getframe(1).f_globals, "globals")


def _descriptor(owner: Any, name: str, default: Any = None) -> Any:
    for kind in type(owner).__mro__:
        if name in vars(kind):
            return vars(kind)[name]
    return default


def _looked_up(owner: Any, name: str) -> Any:
    """Return `getattr(owner, name)`, with the user's properties and `__getattr__` converted."""
    found, fallback = _descriptor(owner, name), calls.user_method(owner, "__getattr__")
    try:
        if type(found) is property and is_user_function(found.fget):
            return calls.converted(found.fget)(owner)
        if type(found) is functools.cached_property and name not in vars(owner):
            value, blocks = calls.converted(found.func)(owner), active.tracing.blocks
            # A tensor of a branch is of no use outside it.
            if not (blocks and blocks[-1].is_older(owner) and layouts.is_symbolic(value)):
                vars(owner)[name] = value
            return value
        return owner.__getattribute__(name) if fallback else getattr(owner, name)
    except AttributeError:
        if fallback is None:
            raise
    return fallback(name)


def attribute(owner: Any, name: str, spelled: str = "") -> Any:
    """Return `owner.name`. `spelled` is how the code names the owner."""
    if type(owner) is SymbolicTensor:
        return getattr(owner, name)
    if type(owner) is choices.Choice:
        message = f"'NoneType' object has no attribute {name!r}"
        owner = choices.without(
            choices.narrowed(owner), lambda option: option is None, AttributeError, message
        )
        return choices.each(owner, lambda option: attribute(runlists.seen(option), name, spelled))
    value = _looked_up(owner, name)
    if isinstance(value, BAKED):
        if _is_stored(owner, name, value):
            note_read("attribute", owner, name, value, f"{spelled}.{name}" if spelled else name)
    elif type(value) is choices.Choice and (shared := _descriptor(owner, name, _MISSING)) is not _MISSING:
        # Where the object has no attribute of its own, that of its class shows.
        value = choices.each(value, lambda option: shared if option is UNBOUND else option)
    elif type(value) is choices.Choice:
        message = f"{type(owner).__name__!r} object has no attribute {name!r}"
        value = choices.bound(value, AttributeError, message)
    return runlists.seen(value)


def _is_stored(owner: Any, name: str, value: Any) -> bool:
    """Whether an attribute can be rebound, and can be read again without running any code."""
    if isinstance(owner, ModuleType):
        return not is_library_module(owner)
    if isinstance(owner, tuple) or (
        type(owner).__module__.startswith("tailrace.") and not calls.is_module(owner)
    ):
        return False
    if isinstance(owner, type) and is_library_class(owner):
        return False
    stored = inspect.getattr_static(owner, name, _MISSING)
    return stored is value or (hasattr(type(owner), "__slots__") and attributes_of(owner).get(name) is value)


def set_attribute(owner: Any, name: str, value: Any) -> None:
    """Do `owner.name = value`."""
    if type(owner := runlists.writable(owner)) is choices.Choice:
        choices.each(owner, lambda option: set_attribute(option, name, value))
        return
    tracing, place = active.tracing, (id(owner), name)
    if tracing.recording and not tracing.blocks and place not in tracing.reads:
        tracing.adopted.add(place)
    will_write(ATTRIBUTE, owner)
    found = _descriptor(owner, name)
    if method := calls.user_method(owner, "__setattr__"):
        method(name, value)
    elif type(found) is property and is_user_function(found.fset):
        calls.converted(found.fset)(owner, value)
    else:
        setattr(owner, name, value)


def delete_attribute(owner: Any, name: str) -> None:
    """Do `del owner.name`."""
    will_write(ATTRIBUTE, owner)
    delattr(owner, name)


_owner = object.__getattribute__


class Attributes:
    """Stands for the owner in `owner.name = value`, so that the target keeps Python's own syntax."""

    __slots__ = ("owner",)

    def __init__(self, owner: Any) -> None:
        object.__setattr__(self, "owner", owner)

    def __getattribute__(self, name: str) -> Any:
        return attribute(_owner(self, "owner"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        with runlists.changing(_owner(self, "owner")):
            set_attribute(_owner(self, "owner"), name, value)

    def __delattr__(self, name: str) -> None:
        delete_attribute(_owner(self, "owner"), name)


class _Operand:
    """The old value in `owner.name += value`, on which Python calls the operator."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _attach(name: str) -> None:
    setattr(_Operand, f"__i{name}__", lambda self, other: operators.update(name, self.value, other))


for _name in OPERATORS:
    _attach(_name)


class Updating(Attributes):
    """Stands for the `Attributes` or `Items` that an augmented assignment reads and then writes."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        return _Operand(getattr(_owner(self, "owner"), name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_owner(self, "owner"), name, value)

    def __getitem__(self, key: Any) -> Any:
        return _Operand(_owner(self, "owner")[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        _owner(self, "owner")[key] = value
