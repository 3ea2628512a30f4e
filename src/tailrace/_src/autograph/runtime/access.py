"""Reading and writing variables and attributes, also by way of `locals()`, `vars()` and `dir()`."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from tailrace._src.autograph import libraries, upcalls
from tailrace._src.autograph.captures import following
from tailrace._src.autograph.captures.reads import MISSING, PLAIN, is_table
from tailrace._src.autograph.captures.scanning import MODULE_LISTS
from tailrace._src.autograph.libraries import is_library_class, is_user_function
from tailrace._src.autograph.runtime import operators
from tailrace._src.autograph.state.journal import ATTRIBUTE, ENTRY, may_write, will_write
from tailrace._src.autograph.state.tracing import UNBOUND, active, attributes_of, new
from tailrace._src.autograph.values import choices, runtime_lists, trees
from tailrace._src.autograph.values.numbers import OPERATORS
from tailrace._src.core.tensor import EagerTensor, SymbolicTensor
from tailrace._src.values.module import Module
from tailrace._src.values.variable import StandIn, Variable

_SETTINGS = (int, float, complex, str, bytes, np.generic, EagerTensor)


def local(value: Any, name: str) -> Any:
    """Return the value of a local variable."""
    if type(value) is SymbolicTensor:
        return value
    if value is UNBOUND or type(value) is choices.Choice:
        message = f"cannot access local variable {name!r} where it is not associated with a value"
        value = choices.bound(value, UnboundLocalError, message)
    return runtime_lists.seen(value)


def free(thunk: Callable[[], Any]) -> Any:
    """Return the value of the variable of an enclosing function that a lambda reads."""
    value, (name,) = thunk(), thunk.__code__.co_freevars
    if value is UNBOUND or type(value) is choices.Choice:
        message = f"cannot access free variable {name!r} where it is not associated with a value"
        value = choices.bound(value, NameError, message)
    else:
        value = following.closure_variable(thunk.__closure__[0], name, value)  # type: ignore[index]
    return runtime_lists.seen(value)


def global_(value: Any, name: str) -> Any:
    """Return the value of a global variable."""
    return runtime_lists.seen(following.global_variable(sys._getframe(1).f_globals, name, value))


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
    found, fallback = _descriptor(owner, name), upcalls.user_method(owner, "__getattr__")
    try:
        if type(found) is property and is_user_function(found.fget):
            return upcalls.converted(found.fget)(owner)
        if type(found) is functools.cached_property and name not in vars(owner):
            value, blocks = upcalls.converted(found.func)(owner), active.tracing.blocks
            # A tensor of a branch is of no use outside it.
            if not (blocks and blocks[-1].is_older(owner) and trees.is_symbolic(value)):
                vars(owner)[name] = value
            return value
        return owner.__getattribute__(name) if fallback else getattr(owner, name)
    except AttributeError:
        if fallback is None:
            raise
    if hasattr(owner, "__dict__"):
        following.not_own(owner, name)
    return fallback(name)


def attribute(owner: Any, name: str, spelled: str = "") -> Any:
    """Return `owner.name`. `spelled` is how the code names the owner."""
    if type(owner) is SymbolicTensor:
        return getattr(owner, name)
    if type(owner) is choices.Choice:
        message = f"'NoneType' object has no attribute {name!r}"
        owner = choices.without(choices.narrowed(owner), lambda x: x is None, AttributeError, message)
        return choices.each(owner, lambda option: attribute(runtime_lists.seen(option), name, spelled))
    spelled = f"{spelled}.{name}" if spelled else name
    try:
        value = _looked_up(owner, name)
    except AttributeError:
        note_absent(owner, name)
        raise
    if type(value) is not choices.Choice:
        value = _followed(owner, name, value, spelled)
    elif (shared := _descriptor(owner, name, MISSING)) is not MISSING:
        # Where the object has no attribute of its own, that of its class shows.
        value = choices.each(value, lambda option: shared if option is UNBOUND else option)
    else:
        message = f"{type(owner).__name__!r} object has no attribute {name!r}"
        value = choices.bound(value, AttributeError, message)
    return runtime_lists.seen(value)


def _can_change(owner: Any) -> bool:
    """Whether the user can give an object other attributes."""
    if isinstance(owner, ModuleType):
        return not libraries.is_library_module(owner)
    if isinstance(owner, type):
        return not is_library_class(owner)
    if isinstance(owner, Variable) or type(owner).__module__ == "builtins":
        return type(owner) is FunctionType
    return not isinstance(owner, PLAIN) and (
        isinstance(owner, Module) or not libraries.is_own_class(type(owner))
    )


def _is_users_attribute(owner: Any, name: str) -> bool:
    """Whether an object of this library's, such as a variable or a checkpoint, was given this attribute."""
    is_given = name in getattr(owner, "__dict__", ()) and not name.startswith("_") and name != "dtype"
    return is_given and not isinstance(owner, Module)


def note_absent(owner: Any, name: str) -> None:
    """Hear that an object was found to lack an attribute."""
    if _can_change(owner) and _descriptor(owner, name, MISSING) is MISSING:
        if not upcalls.user_method(owner, "__getattr__"):
            following.attribute(owner, name, MISSING, name)
    else:
        following.used(owner)


def _followed(owner: Any, name: str, value: Any, spelled: str) -> Any:
    """Return what converted code gets for the value of an attribute, which later calls will check."""
    tracing = active.tracing
    if isinstance(owner, np.ndarray):
        return following.array_attribute(owner, name, value)
    if is_table(owner):
        if name in ("shape", "columns", "index", "ndim", "size", "empty"):
            return following.attribute(owner, name, value, spelled)
        following.whole(owner)
        return value
    if type(owner) is StandIn and name in vars(owner._real).keys() - vars(owner).keys():
        owner = owner._real
    if libraries.is_own_class(type(owner)) and _is_users_attribute(owner, name):
        return following.attribute(owner, name, value, spelled)
    if not tracing.recording or not _can_change(owner):
        return value
    if isinstance(owner, tuple) and name in getattr(owner, "_fields", ()):
        return following.item(owner, owner._fields.index(name), value)  # type: ignore[attr-defined]
    stored = inspect.getattr_static(owner, name, MISSING)
    if stored is value or type(stored) is MemberDescriptorType:
        if isinstance(value, _SETTINGS) and tracing.age(owner) < 0:
            tracing.settings.add((id(owner), name))
        if tracing.age(owner) >= 0 and name not in attributes_of(owner) and not isinstance(owner, type):
            # The object is new, but its class is not.
            owner = type(owner)
        return following.attribute(owner, name, value, spelled)
    bases = (owner if isinstance(owner, type) else type(owner)).__mro__
    holders = [kind for kind in bases if name in vars(kind)]
    if holders and not is_library_class(holders[0]):
        following.method(owner, name, holders[0])
    elif isinstance(owner, Module) and name in MODULE_LISTS:
        following.variables_of(owner)
    elif upcalls.user_method(owner, "__getattr__") and stored is MISSING:
        following.used(owner)
    elif isinstance(value, PLAIN) or (stored is MISSING and isinstance(owner, dict)):
        # A library's property, such as a layer's `trainable`, or an entry that reads as an attribute.
        return following.attribute(owner, name, value, spelled)
    elif (stored is MISSING or isinstance(value, (list, dict))) and getattr(owner, name) is value:
        return following.attribute(owner, name, value, spelled)
    return value


def set_attribute(owner: Any, name: str, value: Any) -> None:
    """Do `owner.name = value`."""
    if type(owner := runtime_lists.writable(owner)) is choices.Choice:
        choices.each(owner, lambda option: set_attribute(option, name, value))
        return
    tracing, place = active.tracing, (id(owner), name)
    if tracing.recording and not tracing.blocks and place not in tracing.settings:
        tracing.adopted.add(place)
    will_write(ATTRIBUTE, owner)
    following.used(owner)
    found = _descriptor(owner, name)
    if method := upcalls.user_method(owner, "__setattr__"):
        method(name, value)
    elif type(found) is property and is_user_function(found.fset):
        upcalls.converted(found.fset)(owner, value)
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
        with runtime_lists.changing(_owner(self, "owner")):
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


def _own_variables(frame: Mapping[str, Any], names: Sequence[str], code: CodeType) -> dict[str, Any]:
    # What is no variable of the code at all was put there by `exec`.
    variables = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    names = [*names, *(name for name in frame if name not in variables)]
    found = {name: frame[name] for name in names if frame.get(name, UNBOUND) is not UNBOUND}
    for value in found.values():
        choices.note_partial(found, value)
    return new(found)


def own_variables(frame: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """Return those of the caller's variables that the user wrote, and that are bound."""
    return _own_variables(frame, names, sys._getframe(1).f_code)


def own_names(frame: Mapping[str, Any], names: Sequence[str]) -> list[str]:
    """Return `dir()`."""
    return new(sorted(choices.whole(_own_variables(frame, names, sys._getframe(1).f_code))))
