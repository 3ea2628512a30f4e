"""Operators and subscripts, for the operands that Python would not know how to handle."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace._src.autograph import upcalls
from tailrace._src.autograph.captures import following
from tailrace._src.autograph.runtime import absent_gradients, branches, folds, identity, iteration, merging
from tailrace._src.autograph.runtime.merging import NO_CELLS, Thunk
from tailrace._src.autograph.state import key_order, originals
from tailrace._src.autograph.state.journal import cells_of, kind_of, will_write
from tailrace._src.autograph.state.tracing import UNBOUND, active, new, real_text, refusal
from tailrace._src.autograph.values import choices, filtered_lists, layouts, runtime_lists, trees
from tailrace._src.autograph.values.numbers import OPERATORS, Number, number
from tailrace._src.autograph.values.staged_arrays import StagedArray
from tailrace._src.core.context import context
from tailrace._src.core.tensor import EagerTensor, SymbolicTensor, Tensor
from tailrace._src.primitives.control.presence import Flag, negation
from tailrace._src.values.gradients import is_optional, presence_of
from tailrace._src.values.variable import Variable

_COMPARISONS = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_FUNCTIONS = {name: getattr(operator, f"__{name}__") for name in (*OPERATORS, *_COMPARISONS)}
_IN_PLACE = {name: getattr(operator, f"__i{name}__") for name in OPERATORS}
_SIMPLE = {int, float, bool, SymbolicTensor, EagerTensor, Number}


def is_staged(value: Any) -> bool:
    """Whether a value is known only when the graph runs."""
    if type(value) in (SymbolicTensor, Number, choices.Choice, StagedArray):
        return True
    return isinstance(value, Variable) and context.builder is not None


def operand(value: Any, name: str) -> Any:
    """Return a value less the options that an operator cannot take."""
    value = choices.narrowed(value)
    if type(value) is choices.Choice and name not in ("eq", "ne"):
        return choices.without_none(value)
    return value


def operate(name: str, a: Any, b: Any) -> Any:
    """Apply a binary operator."""
    if type(a) in _SIMPLE and type(b) in _SIMPLE:
        if name == "add" and type(b) in (int, float):
            following.added_to(a)
        return _FUNCTIONS[name](a, b)
    if b is None and name in ("eq", "ne") and is_optional(a):
        return is_(a, b) if name == "eq" else is_not(a, b)
    a, b = operand(a, name), operand(b, name)
    if type(a) is choices.Choice:
        return choices.each(a, lambda option: operate(name, option, b))
    if type(b) is choices.Choice:
        return choices.each(b, lambda option: operate(name, a, option))
    if name in _COMPARISONS:
        real_text(a), real_text(b)
    elif name == "mod" and type(a) is str and Number in map(type, b if type(b) is tuple else [b]):
        return f"{a} % {b!r}"
    mirrored = f"__{_COMPARISONS[name]}__" if name in _COMPARISONS else f"__r{name}__"
    method = upcalls.user_method(a, f"__{name}__")
    if method and (type(a) is type(b) or not isinstance(b, type(a))):
        if (result := method(b)) is not NotImplemented:
            return result
    elif type(a) in (int, float) and (method := upcalls.user_method(b, mirrored)):
        if (result := method(a)) is not NotImplemented:
            return result
    elif isinstance(a, (Tensor, Variable)) and (method := upcalls.user_method(b, mirrored)):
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
            return folds.repeated(a, b)
    result = key_order.passed_on(_FUNCTIONS[name](a, b), a, b)
    return new(result) if kind_of(result) else result


def unary(name: str, value: Any) -> Any:
    """Apply `-`, `+` or `~`."""
    if type(value := operand(value, name)) is choices.Choice:
        return choices.each(value, lambda option: unary(name, option))
    method = None if type(value) in _SIMPLE else upcalls.user_method(value, f"__{name}__")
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
    if type(a := operand(a, name)) is choices.Choice:
        return choices.each(a, lambda option: update(name, option, b))
    if type(a) in (list, runtime_lists.RunList) and name == "add":
        folds.extend(a, b)
        return layouts.unwrapped(a)
    if method := upcalls.user_method(a, f"__i{name}__"):
        return method(b)
    is_staged_operand = isinstance(b, (Tensor, Variable, Number, StagedArray))
    if not hasattr(a, f"__i{name}__") or (isinstance(a, np.ndarray) and is_staged_operand):
        return operate(name, a, b)
    following.whole(a, b)
    will_write(kind_of(a), a)
    return key_order.passed_on(_IN_PLACE[name](a, b), b)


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
        return layouts.unwrapped(a) is layouts.unwrapped(b)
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
    if method := upcalls.user_method(container, "__contains__"):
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
        return folds.any_(container, lambda x: is_(x, None))
    return folds.any_(container, lambda x: is_item(x, item) or operate("eq", x, item))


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


def chain(left: Any, *rest: Thunk, tests: Sequence[str], state: Sequence[str] = ()) -> Any:
    """Return a chained comparison, in which each operand is evaluated at most once."""
    right = rest[0]()
    value = compare(tests[0], left, right)
    if len(rest) == 1 or (test := branches.decided(value)) is False:
        return value

    def remainder() -> Any:
        return chain(right, *rest[1:], tests=tests[1:], state=state)

    if test is True:
        return remainder()
    return merging.branch(test, remainder, lambda: value, cells_of(*rest) if state else NO_CELLS, state)
