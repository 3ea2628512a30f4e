"""Reading, setting and deleting `owner[key]`, where only the graph may know the owner or the key."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace._src.autograph import upcalls
from tailrace._src.autograph.captures import following
from tailrace._src.autograph.captures.reads import MAPPINGS, MISSING
from tailrace._src.autograph.runtime import branches, folds, iteration, operators
from tailrace._src.autograph.state import key_order
from tailrace._src.autograph.state.journal import kind_of, may_write, will_write
from tailrace._src.autograph.state.tracing import UNBOUND, active, new, real_text
from tailrace._src.autograph.values import choices, runtime_lists
from tailrace._src.autograph.values.numbers import INT, Number, width_of
from tailrace._src.autograph.values.staged_arrays import StagedArray, rows_of
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.convert import convert
from tailrace._src.values.variable import Variable

# A list of at most this many items stays an ordinary one when a tensor says which item to set.
_SHORT = 8


def _by_key(mapping: Any, key: Number, found: Callable[[Any], Any], missing: Callable[[], Any]) -> Any:
    """Look a Number up in a dict."""
    following.whole(mapping)

    def search(keys: list[Any]) -> Any:
        if not keys:
            return missing()
        return branches.if_else(key == keys[0], lambda: found(keys[0]), lambda: search(keys[1:]))

    return search([k for k in choices.whole(mapping) if width_of(k)])


def lookup(mapping: Any, key: Any, default: Any = None) -> Any:
    """Return `mapping.get(key, default)`."""
    real_text(key)
    if type(key) is Number:
        return _by_key(mapping, key, mapping.__getitem__, lambda: default)
    if type(key) is choices.Choice:
        return choices.each(key, lambda option: lookup(mapping, option, default))
    value = following.item(mapping, key, mapping.get(key, MISSING))
    value = default if value is MISSING else value
    if type(value) is choices.Choice and id(mapping) in active.tracing.partial:
        return choices.each(value, lambda option: default if option is UNBOUND else option)
    return runtime_lists.seen(value)


def set_default(mapping: Any, key: Any, default: Any = None) -> Any:
    """Return `mapping.setdefault(key, default)`."""
    branches.if_(operators.not_in(key, mapping), lambda: setitem(mapping, key, default))
    return getitem(mapping, key)


def _exact_key(key: Any) -> Any:
    if type(key) is tuple:
        return tuple(map(_exact_key, key))
    if type(key) is slice:
        return slice(*map(_exact_key, (key.start, key.stop, key.step)))
    return key.tensor if type(key) is Number and key.width is INT else key


def _has_staged(key: Any) -> bool:
    parts = (key.start, key.stop, key.step) if type(key) is slice else key if type(key) is tuple else None
    return operators.is_staged(key) if parts is None else any(map(_has_staged, parts))


def _missing_key(key: Any) -> Any:
    raise KeyError(key)


def getitem(owner: Any, key: Any) -> Any:
    """Return `owner[key]`."""
    real_text(key)
    if type(key) is not slice:
        real_text(owner)
    if type(key) is choices.Choice:
        return choices.each(key, lambda option: getitem(owner, option))
    if isinstance(owner, (Tensor, Variable)):
        following.whole(key)
        return owner[_exact_key(key)]
    if type(owner := operators.operand(owner, "getitem")) is choices.Choice:
        return choices.each(owner, lambda option: getitem(runtime_lists.seen(option), key))
    if method := upcalls.user_method(owner, "__getitem__"):
        return method(key)
    if type(owner) is iteration.Steps and not owner.iterators:
        if type(key) is slice:
            return getitem(folds.list_(owner), key)
        return owner.item(runtime_lists.checked_index(key, owner.count, "range object index out of range"))
    if type(owner) is StagedArray:
        following.whole(key)
        return owner[key]
    if type(key) is StagedArray and isinstance(owner, np.ndarray):
        return rows_of(owner, key)
    if _has_staged(key):
        owner = owner if isinstance(owner, np.ndarray) else following.opened(owner)
        if isinstance(owner, np.ndarray):
            value = convert(owner)[_exact_key(key)]
            return Number(value, True) if value._type.shape == () and width_of(owner.dtype.type()) else value
        if isinstance(owner, MAPPINGS) and type(key) is Number:
            return _by_key(owner, key, owner.__getitem__, lambda: _missing_key(key))
        if type(owner) is list and type(key) is slice:
            return runtime_lists.staged(new(list(owner)))[key]
        if isinstance(owner, (list, tuple, range, str, collections.deque)) and operators.is_staged(key):
            message = f"{type(owner).__name__} index out of range"
            position = convert(runtime_lists.checked_index(key, len(owner), message))
            return runtime_lists.seen(iteration.element(list(owner), Number(position)) if owner else owner[0])
    if isinstance(owner, dict) and hasattr(owner, "__missing__"):
        may_write(kind_of(owner), owner)
        if key not in owner:
            following.item(owner, key, MISSING)
            return new(owner[key])
    try:
        value = following.item(owner, key, owner[key])
    except LookupError:
        if isinstance(owner, MAPPINGS):
            following.item(owner, key, MISSING)
        else:
            following.length(owner)
        raise
    if type(value) is choices.Choice:
        if getattr(owner, "default_factory", None):
            value = choices.each(value, lambda x: new(owner.default_factory()) if x is UNBOUND else x)
            owner[key] = value
            return runtime_lists.seen(value)
        if isinstance(owner, collections.Counter):
            return choices.each(value, lambda x: 0 if x is UNBOUND else x)
        return choices.bound(value, KeyError, repr(key))
    return runtime_lists.seen(new(value) if type(key) is slice and type(owner) is list else value)


def setitem(owner: Any, key: Any, value: Any) -> None:
    """Do `owner[key] = value`."""
    real_text(key)
    if type(key) is choices.Choice:
        choices.each(key, lambda option: setitem(owner, option, value))
    elif type(owner := runtime_lists.writable(owner)) is choices.Choice:
        choices.each(owner, lambda option: setitem(runtime_lists.seen(option), key, value))
    elif method := upcalls.user_method(owner, "__setitem__"):
        method(key, value)
    elif type(owner) is list and operators.is_staged(key):
        if len(owner) > _SHORT or not owner:
            runtime_lists.staged(owner)[key] = value
        else:
            position = runtime_lists.checked_index(key, len(owner), "list assignment index out of range")
            choices.pick(convert(position), len(owner), lambda i: setitem(owner, i, value))
    elif isinstance(owner, dict) and type(key) is Number:
        message = "A graph cannot add a key to a dict when it runs. Give the dict every key beforehand."
        _by_key(owner, key, lambda k: setitem(owner, k, value), lambda: _missing_key(message))
    else:
        following.used(owner)
        if isinstance(owner, np.ndarray):
            following.whole(key, value)
        if id(owner) in active.tracing.partial and key in owner and key != next(reversed(owner)):
            old = owner[key]
            # On the paths that lack the key, Python adds it at the end.
            if type(old) is choices.Choice and any(option is UNBOUND for option in old._options):
                key_order.lose(owner)
        will_write(kind_of(owner), owner)
        owner[key] = value


class Subscripts:
    """Stands for the owner in `owner[key]`, so that the subscript keeps Python's own syntax."""

    __slots__ = ("_owner",)

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, key: Any) -> Any:
        return getitem(self._owner, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        with runtime_lists.changing(self._owner):
            setitem(self._owner, key, value)

    def __delitem__(self, key: Any) -> None:
        owner = runtime_lists.writable(self._owner)
        if type(owner) is choices.Choice:
            choices.each(owner, lambda option: Subscripts(option).__delitem__(key))
            return
        if type(owner) is list and operators.is_staged(key):
            owner = runtime_lists.staged(owner)
        elif id(owner) in active.tracing.partial:
            getitem(owner, key)
        will_write(kind_of(owner), owner)
        del owner[key]
