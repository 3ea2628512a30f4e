"""Operators and subscripts, for the operands that Python would not know how to handle."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace._src.autograph.captures import following
from tailrace._src.autograph.captures.reads import MISSING
from tailrace._src.autograph.runtime import absent_gradients, branches, builtins, calls, identity, iteration
from tailrace._src.autograph.state import key_order, originals
from tailrace._src.autograph.state.journal import kind_of, may_write, will_write
from tailrace._src.autograph.state.tracing import UNBOUND, active, is_mutable_class, new, real_text, refusal
from tailrace._src.autograph.values import choices, filtered_lists, runtime_lists, trees
from tailrace._src.autograph.values.numbers import (
    INT,
    OPERATORS,
    WIDTHS,
    Number,
    exact,
    is_large,
    narrowest_of,
    number,
    wider,
    width_of,
)
from tailrace._src.autograph.values.staged_arrays import StagedArray, rows_of
from tailrace._src.core import dtypes, types
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.tensor import EagerTensor, SymbolicTensor, Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.presence import Flag, negation
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.values import structures
from tailrace._src.values.gradients import is_optional, presence_of
from tailrace._src.values.variable import Variable

_COMPARISONS = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_FUNCTIONS = {name: getattr(operator, f"__{name}__") for name in (*OPERATORS, *_COMPARISONS)}
_IN_PLACE = {name: getattr(operator, f"__i{name}__") for name in OPERATORS}
_SIMPLE = {int, float, bool, SymbolicTensor, EagerTensor, Number}
# A list of at most this many items stays an ordinary one when a tensor says which item to set.
_SHORT = 8


def is_staged(value: Any) -> bool:
    """Whether a value is known only when the graph runs."""
    if type(value) in (SymbolicTensor, Number, choices.Choice, StagedArray):
        return True
    return isinstance(value, Variable) and context.builder is not None


def _operand(value: Any, name: str) -> Any:
    value = choices.narrowed(value)
    if type(value) is choices.Choice and name not in ("eq", "ne"):
        return choices.without_none(value)
    return value


def operate(name: str, a: Any, b: Any) -> Any:
    """Apply a binary operator."""
    if type(a) in _SIMPLE and type(b) in _SIMPLE:
        return _FUNCTIONS[name](a, b)
    a, b = _operand(a, name), _operand(b, name)
    if type(a) is choices.Choice:
        return choices.each(a, lambda option: operate(name, option, b))
    if type(b) is choices.Choice:
        return choices.each(b, lambda option: operate(name, a, option))
    if name in _COMPARISONS:
        real_text(a), real_text(b)
    elif name == "mod" and type(a) is str and Number in map(type, b if type(b) is tuple else [b]):
        return f"{a} % {b!r}"
    mirrored = f"__{_COMPARISONS[name]}__" if name in _COMPARISONS else f"__r{name}__"
    if (method := calls.user_method(a, f"__{name}__")) and (type(a) is type(b) or not isinstance(b, type(a))):
        if (result := method(b)) is not NotImplemented:
            return result
    elif type(a) in (int, float) and (method := calls.user_method(b, mirrored)):
        if (result := method(a)) is not NotImplemented:
            return result
    elif isinstance(a, (Tensor, Variable)) and (method := calls.user_method(b, mirrored)):
        # Python would call the other operand's method unconverted.
        if (result := getattr(a, f"__{name}__", lambda _: NotImplemented)(b)) is not NotImplemented:
            return result
        if (result := method(a)) is not NotImplemented:
            return result
    with following.passing((a, b), {}, has_stand_ins=True) as ((a, b), _):
        return _built_in(name, a, b)


def _built_in(name: str, a: Any, b: Any) -> Any:
    if type(a) in (tuple, list) and context.builder is not None:
        if name in _COMPARISONS:
            a, b = identity.revealed(a), identity.revealed(b)
        if name in _COMPARISONS and type(b) is type(a) and trees.is_symbolic((a, b)):
            return _compare_sequences(name, a, b)
        if name == "mul" and type(a) is list and type(b) is Number:
            return builtins.repeated(a, b)
    result = _FUNCTIONS[name](a, b)
    return new(result) if kind_of(result) else result


def unary(name: str, value: Any) -> Any:
    """Apply `-`, `+` or `~`."""
    if type(value := _operand(value, name)) is choices.Choice:
        return choices.each(value, lambda option: unary(name, option))
    method = None if type(value) in _SIMPLE else calls.user_method(value, f"__{name}__")
    following.whole(value)
    return method() if method else getattr(operator, name)(value)


def _compare_sequences(name: str, a: Any, b: Any) -> Any:
    if not a or not b or (name in ("eq", "ne") and len(a) != len(b)):
        return _FUNCTIONS[name](len(a), len(b))
    return branches.if_else(
        a[0] is b[0] or operate("eq", a[0], b[0]),
        lambda: _compare_sequences(name, a[1:], b[1:]),
        lambda: name == "ne" if name in ("eq", "ne") else branches.truth(operate(name, a[0], b[0])),
    )


def update(name: str, a: Any, b: Any) -> Any:
    """Apply an operator such as `+=`."""
    if type(a) in _SIMPLE:
        return operate(name, a, b)
    if type(a := _operand(a, name)) is choices.Choice:
        return choices.each(a, lambda option: update(name, option, b))
    if type(a) in (list, runtime_lists.RunList) and name == "add":
        builtins.extend(a, b)
        return getattr(a, "host", a)
    if method := calls.user_method(a, f"__i{name}__"):
        return method(b)
    if not hasattr(a, f"__i{name}__") or (
        isinstance(a, np.ndarray) and isinstance(b, (Tensor, Variable, Number, StagedArray))
    ):
        return operate(name, a, b)
    following.whole(a, b)
    will_write(kind_of(a), a)
    return _IN_PLACE[name](a, b)


def is_(a: Any, b: Any) -> Any:
    """Return `a is b`."""
    if type(b) is choices.Choice and a is not b:
        return choices.each(b, lambda option: is_(a, option))
    if type(a) is choices.Choice and a is not b:
        if type(b) is bool:
            return choices.each(a, lambda option: is_(option, b))
        if b is None:
            return _absence(absent_gradients.choice_presence(a))
        return number(choices.holds(a, lambda option: is_(option, b) is True))
    following.compared(a, b)
    if isinstance(a, Variable) and isinstance(b, Variable):
        return identity.is_same(a, b)
    for x, y in (a, b), (b, a):
        if type(x) is Number and type(y) is bool and x.answer(lambda example: type(example) is bool):
            return x if y else branches.not_(x)
        if y is None and is_optional(x):
            return _absence(presence_of(x))
    if runtime_lists.RunList in (type(a), type(b)):
        return getattr(a, "host", a) is getattr(b, "host", b)
    return originals.is_same(a, b)


def is_item(item: Any, value: Any) -> bool:
    """Whether a search finds a value by its identity. For a tensor, equality will do."""
    return item is value or (not isinstance(item, Tensor) and is_(item, value) is True)


def _absence(present: Flag) -> Any:
    return number(filtered_lists.as_filter(negation(present)))


def is_not(a: Any, b: Any) -> Any:
    """Return `a is not b`."""
    return branches.not_(is_(a, b))


def in_(item: Any, container: Any) -> Any:
    """Return `item in container`."""
    real_text(item), real_text(container)
    if type(container) is choices.Choice:
        return choices.each(container, lambda option: in_(item, option))
    if type(item) is choices.Choice:
        return choices.each(item, lambda option: in_(option, container))
    if method := calls.user_method(container, "__contains__"):
        return branches.truth(method(item))
    if is_staged(item):
        following.whole(container)
    else:
        following.membership(container, item)
    if context.builder is None:
        return item in container
    if isinstance(item, Variable):
        item, container = identity.revealed(item), identity.revealed(container)
    if type(item) is Number and type(container) is range and container.step == 1:
        return (item >= container.start) & (item < container.stop) & (item % 1 == 0)  # type: ignore[operator]
    if isinstance(container, (dict, set, frozenset)) and type(item) is not Number:
        value = active.tracing.partial.get(id(container), {}).get(item)
        if type(value) is choices.Choice:
            return number(choices.holds(value, lambda option: option is not UNBOUND))
        return item in container
    is_python = iteration.steps_of(container) is None and not is_staged(item)
    parts = container if type(container) in (list, tuple) else ()
    if is_python and not any(is_staged(x) or is_optional(x) for x in parts):
        return item in container
    if item is None:
        return builtins.any_(container, lambda x: is_(x, None))
    return builtins.any_(container, lambda x: is_item(x, item) or operate("eq", x, item))


def not_in(item: Any, container: Any) -> Any:
    """Return `item not in container`."""
    return branches.not_(in_(item, container))


_TESTS: dict[str, Callable[[Any, Any], Any]] = {"is_": is_, "is_not": is_not, "in_": in_, "not_in": not_in}


def compare(name: str, a: Any, b: Any) -> Any:
    """Apply any comparison."""
    return _TESTS[name](a, b) if name in _TESTS else operate(name, a, b)


def matches(subject: Any, literal: Any) -> Any:
    """Return whether the subject of a `match` statement equals a literal."""
    return branches.truth(operate("eq", subject, literal))


def structure(subject: Any) -> Any:
    """Return what Python matches a pattern of classes, sequences or mappings against."""
    if type(subject) in (choices.Choice, runtime_lists.RunList, Number):
        raise refusal(
            "The type or length of this subject depends on a tensor condition or loop, so `match` can only"
            " compare it with literals. Use `if` with `isinstance` or `len`."
        )
    following.whole(subject)
    return choices.whole(subject)


def whole(mapping: Any) -> Any:
    """Return what `**mapping` spreads."""
    return following.opened(choices.whole(mapping))


def element(items: Any, index: Any) -> Any:
    """Return the item of a Python sequence at a valid position, which may be a Number."""
    if type(index) is not Number:
        return items[index]
    position, widths = index.tensor, {width_of(x) for x in items}
    if None not in widths:
        width = functools.reduce(wider, widths)  # type: ignore[arg-type]
        if any(type(x) is Number for x in items):
            table = ix.stack([exact(x, width) for x in items])  # type: ignore[arg-type]
        else:
            table = exact(items, width)  # type: ignore[arg-type]
        narrowest = min(map(narrowest_of, items), key=WIDTHS.index)
        return Number(ix.take(table, position), any(map(is_large, items)), narrowest)
    if items[1:] and any(is_mutable_class(type(x)) and not isinstance(x, np.ndarray) for x in items):
        return choices.Choice(ew.cast(position, dtypes.int32), items)
    kinds = {x._type if isinstance(x, Tensor) else None for x in items}
    kind = kinds.pop()
    # Stacking copies every item, so it pays only for small ones.
    if (
        not kinds
        and type(kind) is TensorType
        and types.is_static(kind.shape)
        and np.prod(items[0].shape) <= 16
    ):
        if kind.dtype.kind not in "fc":
            return ix.take(ix.stack(items), position)
        # A stack would give the other items gradients of zero, where they should have none.
        if len(items) > iteration.UNROLLED:
            if all(static_value(x) is not None for x in items):
                return ix.take(ix.stack(items), position)
            return runtime_lists.staged(new(list(items))).at(position)
    return choices.pick(position, len(items), items.__getitem__)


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
    branches.if_(not_in(key, mapping), lambda: setitem(mapping, key, default))
    return getitem(mapping, key)


def _exact_key(key: Any) -> Any:
    if type(key) is tuple:
        return tuple(map(_exact_key, key))
    if type(key) is slice:
        return slice(*map(_exact_key, (key.start, key.stop, key.step)))
    return key.tensor if type(key) is Number and key.width is INT else key


def _has_staged(key: Any) -> bool:
    parts = (key.start, key.stop, key.step) if type(key) is slice else key if type(key) is tuple else None
    return is_staged(key) if parts is None else any(map(_has_staged, parts))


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
    if type(owner := _operand(owner, "getitem")) is choices.Choice:
        return choices.each(owner, lambda option: getitem(runtime_lists.seen(option), key))
    if method := calls.user_method(owner, "__getitem__"):
        return method(key)
    if type(owner) is iteration.Steps and not owner.iterators:
        if type(key) is slice:
            return getitem(builtins.list_(owner), key)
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
        if isinstance(owner, dict) and type(key) is Number:
            return _by_key(owner, key, owner.__getitem__, lambda: _missing_key(key))
        if type(owner) is list and type(key) is slice:
            return runtime_lists.staged(new(list(owner)))[key]
        if isinstance(owner, (list, tuple, range, str, collections.deque)) and is_staged(key):
            position = runtime_lists.checked_index(
                key, len(owner), f"{type(owner).__name__} index out of range"
            )
            return runtime_lists.seen(element(list(owner), Number(position)) if owner else owner[0])
    if isinstance(owner, dict) and hasattr(owner, "__missing__"):
        may_write(kind_of(owner), owner)
        if key not in owner:
            following.item(owner, key, MISSING)
            return new(owner[key])
    try:
        value = following.item(owner, key, owner[key])
    except LookupError:
        if isinstance(owner, dict):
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
    elif method := calls.user_method(owner, "__setitem__"):
        method(key, value)
    elif type(owner) is list and is_staged(key):
        if len(owner) > _SHORT or not owner:
            runtime_lists.staged(owner)[key] = value
        else:
            position = runtime_lists.checked_index(key, len(owner), "list assignment index out of range")
            choices.pick(position, len(owner), lambda i: setitem(owner, i, value))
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


class Items:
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
            choices.each(owner, lambda option: Items(option).__delitem__(key))
            return
        if type(owner) is list and is_staged(key):
            owner = runtime_lists.staged(owner)
        elif id(owner) in active.tracing.partial:
            getitem(owner, key)
        will_write(kind_of(owner), owner)
        del owner[key]


def finished(value: Any) -> Any:
    """Return an item of a list that a graph has made, in the form that its caller gets."""
    if type(value) is list and (store := runtime_lists.store_of(value)):
        return runtime_lists.rebuilt(store.element, [store.count, *store.columns])
    if structures.is_nested(value):
        return structures.rebuild(value, list(map(finished, structures.children(value))))
    return convert(value) if width_of(value) else value
