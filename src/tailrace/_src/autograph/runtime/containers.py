"""The methods of lists, dicts, sets and arrays."""

from __future__ import annotations

from typing import Any

from tailrace._src.autograph import upcalls
from tailrace._src.autograph.captures import following
from tailrace._src.autograph.runtime import folds, identity, library_calls, operators, subscripts
from tailrace._src.autograph.state import key_order
from tailrace._src.autograph.state.journal import kind_of, will_write
from tailrace._src.autograph.values import choices, runtime_lists

_WRITERS = frozenset(
    "append appendleft extend extendleft insert pop popleft popitem remove clear reverse rotate sort update"
    " setdefault add discard fill __setitem__ __delitem__".split()
)
_VIEWS = ("ravel", "reshape", "squeeze", "swapaxes", "transpose")
# These methods of a container do not look at what it holds.
BLIND = frozenset(
    "append appendleft extend extendleft insert clear update add discard fill __setitem__".split()
)


def call_method(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a method of a list, dict, set or array."""
    with runtime_lists.changing(method.__self__ if method.__name__ in _WRITERS else None):
        return _call_method(method, *args, **kwargs)


def _call_method(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    name = method.__name__
    owner = (runtime_lists.writable if name in _WRITERS else runtime_lists.seen)(method.__self__)
    if type(owner) is choices.Choice:
        return choices.each(owner, lambda option: upcalls.converted(getattr(option, name))(*args, **kwargs))
    following.returned(owner)
    if name in _VIEWS and not kwargs and (view := following.view(owner, name, args)) is not None:
        return view
    if name in BLIND or name in ("get", "setdefault"):
        following.used(owner)
    elif name in ("items", "values", "copy") and type(owner) in (list, dict):
        method = getattr(following.opened(owner), name)
    elif name == "keys":
        following.keys(owner)
    else:
        following.whole(owner)
    if name not in ("append", "appendleft", "get", "setdefault"):
        following.whole(args, kwargs)
    if type(owner) is list:
        if name in ("count", "index", "remove"):
            owner, args = identity.revealed(owner), identity.revealed(args)
        if name in ("pop", "insert") and args and operators.is_staged(args[0]):
            owner = runtime_lists.staged(owner)
        elif name == "extend":
            return folds.extend(owner, *args)
        elif name in ("count", "index") and any(map(operators.is_staged, (*owner, *args))):
            return upcalls.list_methods[name](owner, *args)
        elif name == "sort":
            will_write(kind_of(owner), owner)
            owner[:] = upcalls.converted(sorted)(owner, **kwargs)
            return None
    if type(owner) is runtime_lists.RunList:
        return getattr(owner, name)(*args, **kwargs)
    if isinstance(owner, dict):
        if name == "get":
            return subscripts.lookup(owner, *args)
        if name == "setdefault":
            return subscripts.set_default(owner, *args)
        if name == "__setitem__" and type(owner) is dict:
            return subscripts.setitem(owner, *args)
        if name == "popitem":
            key_order.needed(owner)
        elif name in ("keys", "values", "items", "copy") and key_order.is_lost(owner):
            return key_order.lose(library_calls.result_in([getattr(choices.whole(owner), name)()]))
        if name == "update":
            key_order.passed_on(owner, *args)
        else:
            choices.whole(owner)
    if name in _WRITERS:
        will_write(kind_of(owner), owner)
    return library_calls.result_in([method(*args, **kwargs)])
