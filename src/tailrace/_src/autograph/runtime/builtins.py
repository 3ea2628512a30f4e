"""Python's built-in functions and the searches of its lists, for values that only the graph knows."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from tailrace._src.autograph import upcalls
from tailrace._src.autograph.captures import following
from tailrace._src.autograph.runtime import (
    access,
    branches,
    folds,
    generators,
    identity,
    iteration,
    loops,
    math_functions,
    merging,
    operators,
    subscripts,
)
from tailrace._src.autograph.state import key_order
from tailrace._src.autograph.state.journal import check_iterator
from tailrace._src.autograph.state.tracing import UNBOUND, attributes_of, new, real_text
from tailrace._src.autograph.values import choices, layouts, runtime_lists
from tailrace._src.autograph.values.numbers import Number, insist, number, width_of
from tailrace._src.autograph.values.staged_arrays import StagedArray
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.control import control_flow
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.values.variable import StandIn, Variable

_ABSENT: Any = object()


def unzip(function: Any, rows: Any) -> Any:
    """Return `function(*rows)`, for a function that is called `zip`."""
    if function is not zip or type(rows) is not runtime_lists.RunList:
        return upcalls.converted(function)(*iteration.unpacked(rows, None))
    columns = [folds.list_(iteration.map_(lambda row, k=k: row[k], rows)) for k in range(rows.width())]
    return new(iter(columns))


def starred(value: Any, before: int, after: int) -> Any:
    """Return one item for each name of a target that has a starred one between others."""
    items = folds.list_(value)
    if type(items) is choices.Choice:
        return choices.each(items, lambda option: starred(runtime_lists.seen(option), before, after))
    message = f"not enough values to unpack (expected at least {before + after})"
    insist(branches.condition(len_(items) >= before + after), ValueError, message)
    middle = subscripts.getitem(items, slice(before, -after or None))
    return *(items[i] for i in range(before)), middle, *(items[i] for i in range(-after, 0))


def _all(items: Any) -> Any:
    return branches.not_(folds.any_(items, branches.not_))


def _sum(items: Any, /, start: Any = 0) -> Any:
    items = following.opened(items)
    if type(items) in (list, tuple) and all(type(x) in (int, float) for x in (*items, start)):
        return sum(items, start)
    return folds.fold(items, functools.partial(operators.operate, "add"), start)


def _extreme(name: str, test: str) -> Callable[..., Any]:
    def extreme(*values: Any, key: Any = None, default: Any = _ABSENT) -> Any:
        def better(best: Any, item: Any) -> Any:
            entry = item, (item if key is None else upcalls.converted(key)(item))
            if best is None:
                return entry
            if key is None:
                chosen = _choose(operators.operate(test, item, best[0]), item, best[0])
                return chosen, chosen
            return branches.if_else(operators.operate(test, entry[1], best[1]), lambda: entry, lambda: best)

        def from_first(steps: iteration.Steps) -> Any:
            return folds.fold(steps.rest(), better, better(None, steps.item(0)))[0]

        empty = f"{name}() arg is empty"
        items = iteration.unrolled(values[0]) if len(values) == 1 else values
        items = folds.list_(items) if type(items) is generators.Generated else items
        if (steps := iteration.steps_of(items)) is None:
            best = folds.fold(items, better, None)
            insist(best is not None or default is not _ABSENT, ValueError, empty)
            return default if best is None else best[0]
        if default is not _ABSENT:
            return branches.if_else(steps.count > 0, lambda: from_first(steps), lambda: default)
        insist(steps.count > 0, ValueError, empty)
        return from_first(steps)

    return extreme


def _choose(test: Any, a: Any, b: Any) -> Any:
    """Return `a if test else b`, with a number converted to the dtype of a scalar beside it."""
    test = branches.decided(test)
    scalars = [x for x in (a, b) if isinstance(x, Tensor) and x._type.shape == ()]
    are_scalars = all(width_of(x) or any(x is y for y in scalars) for x in (a, b))
    if type(test) is not bool and scalars and are_scalars:
        first, second = (convert(x, None, scalars[0].dtype) for x in (a, b))
        if first.dtype.is_floating:
            # `select` would give the other one a gradient of zero, where it should have none.
            return control_flow.cond(test, lambda: [first], lambda: [second])[0]
        return ew.select(test, first, second)
    return branches.if_else(test, lambda: a, lambda: b)


def _sorted(items: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    items = list(folds.list_(new(list(items)) if key_order.is_lost(items) else items))
    keys = items if key is None else list(map(upcalls.converted(key), items))
    if not any(map(operators.is_staged, [y for x in keys for y in (x if type(x) is tuple else [x])])):
        return new([items[i] for i in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)])
    # Exchanging only neighbours keeps equal items in their order.
    rows = list(zip(keys, items))
    for turn in range(len(rows)):
        for i in range(turn % 2, len(rows) - 1, 2):
            a, b = rows[i : i + 2]
            is_wrong = operators.operate("lt", *((a[0], b[0]) if reverse else (b[0], a[0])))
            rows[i : i + 2] = branches.if_else(is_wrong, lambda a=a, b=b: (b, a), lambda a=a, b=b: (a, b))  # type: ignore[misc]
    return new([item for _, item in rows])


def len_(value: Any) -> Any:
    """Return `len(value)`."""
    if type(value) is choices.Choice:
        return choices.each(choices.narrowed(value), lambda option: len_(runtime_lists.seen(option)))
    if type(value) is runtime_lists.RunList:
        return number(value.store.count)
    if isinstance(value, Tensor) and value._type.shape != ():
        return number(iteration.length_of(value))
    if type(value) is iteration.Steps:
        return number(value.count)
    if hasattr(type(value), "_loop_source") and hasattr(type(value), "_length"):
        return number(value._length())
    method = upcalls.user_method(real_text(value), "__len__")
    following.length(value)
    return method() if method else len(choices.whole(value))


def type_(value: Any) -> Any:
    """Return `type(value)`."""
    if type(value) is choices.Choice:
        return choices.each(value, lambda option: type_(runtime_lists.seen(option)))
    if type(value) is Number:
        return value.answer(type)
    if type(value) is StagedArray:
        return type(value.example)
    if type(value) is StandIn:
        return Variable
    return list if type(value) is runtime_lists.RunList else type(value)


def _callable(value: Any) -> Any:
    return number(choices.holds(value, callable)) if type(value) is choices.Choice else callable(value)


def _isinstance(value: Any, kinds: Any) -> Any:
    if type(value) is choices.Choice:
        return number(choices.holds(value, lambda option: _isinstance(runtime_lists.seen(option), kinds)))
    if type(value) is Number:
        return value.answer(lambda example: isinstance(example, kinds))
    if type(value) is StagedArray:
        return isinstance(value.example, kinds)
    following.used(value)
    return isinstance(layouts.unwrapped(value), kinds)


def _getattr(owner: Any, name: Any, default: Any = _ABSENT) -> Any:
    real_text(name)
    if default is _ABSENT:
        return choices.each(name, lambda option: access.attribute(owner, option))
    return branches.if_else(_hasattr(owner, name), lambda: access.attribute(owner, name), lambda: default)


def _hasattr(owner: Any, name: str) -> Any:
    if type(owner) is choices.Choice:
        return choices.each(owner, lambda option: _hasattr(option, name))
    if type(owner) is Number:
        return owner.answer(lambda example: hasattr(example, name))
    if type(value := attributes_of(owner).get(name)) is choices.Choice and not hasattr(type(owner), name):
        return number(choices.holds(value, lambda option: option is not UNBOUND))
    if not (found := hasattr(owner, name)):
        access.note_absent(owner, name)
    elif name in attributes_of(owner):
        following.not_own(owner, name)
    return found


def _next(iterator: Any, *default: Any) -> Any:
    if type(iterator) is iteration.Steps and iterator.iterators:
        empty = (lambda: default[0]) if default else iteration.exhausted
        item = branches.if_else(iterator.count > 0, lambda: iterator.item(0), empty)
        iterator.use_up()
        return item
    if not default and (method := upcalls.user_method(iterator, "__next__")):
        return method()
    if default and hasattr(type(iterator), "get_next_as_optional"):
        return merging.branch(iterator._has_next(), iterator.get_next, lambda: default[0])
    if not type(iterator).__module__.startswith("tailrace."):
        check_iterator(iterator)
    return runtime_lists.seen(next(iterator, *default))


def _filter(test: Any, items: Any) -> Any:
    keeps, kept = branches.truth if test is None else upcalls.converted(test), new(list[Any]())
    if iteration.steps_of(items) is None and hasattr(items, "__next__"):
        return new(filter(keeps, iteration.iterator_of(items)))

    def body(item: Any) -> None:
        branches.if_(keeps(item), lambda: upcalls.converted(kept.append)(item))

    loops.for_(iteration.unrolled(items), body)
    steps = iteration.steps_of(kept)
    return steps.once() if steps else new(iter(kept))


def reduce(function: Any, items: Any, initial: Any = _ABSENT) -> Any:
    """Return `functools.reduce(function, items, initial)`."""
    if initial is _ABSENT:
        items, empty = iteration.unrolled(items), "reduce() of empty iterable with no initial value"
        items = folds.list_(items) if type(items) is generators.Generated else items
        if steps := iteration.steps_of(items):
            insist(steps.count > 0, TypeError, empty)
            initial, items = steps.item(0), steps.rest()
        else:
            items = iteration.iterator_of(items)
            insist((initial := next(items, _ABSENT)) is not _ABSENT, TypeError, empty)
    return folds.fold(items, upcalls.converted(function), initial)


def _unary(python: Callable[..., Any], method: str) -> Callable[..., Any]:
    def apply(value: Any = "", /, *rest: Any, **options: Any) -> Any:
        if rest or options:
            return python(value, *rest, **options)
        if type(value) is choices.Choice:
            return choices.each(choices.narrowed(value), apply)
        following.whole(value)
        return (upcalls.user_method(value, method) or (lambda: python(value)))()

    return apply


def _divmod(a: Any, b: Any) -> Any:
    if isinstance(a, (Tensor, Variable)) or isinstance(b, (Tensor, Variable)):
        return a // b, a % b
    return divmod(a, b)


@functools.cache
def overloads() -> dict[int, Callable[..., Any]]:
    """Return what converted code calls in place of each built-in function, by its id."""
    multiply = functools.partial(operators.operate, "mul")
    table: dict[Any, Callable[..., Any]] = {
        abs: _unary(abs, "__abs__"),
        all: _all,
        any: lambda items: folds.any_(items, branches.truth),
        bool: lambda value=False: branches.truth(value),
        callable: _callable,
        delattr: access.delete_attribute,
        divmod: _divmod,
        enumerate: iteration.enumerate_,
        filter: _filter,
        getattr: _getattr,
        hasattr: _hasattr,
        id: identity.id_,
        isinstance: _isinstance,
        len: len_,
        list: folds.list_,
        map: iteration.map_,
        max: _extreme("max", "gt"),
        min: _extreme("min", "lt"),
        next: _next,
        range: iteration.range_,
        reversed: iteration.reversed_,
        str: _unary(str, "__str__"),
        setattr: access.set_attribute,
        sorted: _sorted,
        sum: _sum,
        tuple: folds.tuple_,
        zip: iteration.zip_,
        functools.reduce: reduce,
        math.prod: lambda items, start=1: folds.fold(items, multiply, start),
        **math_functions.overloads(),
    }
    return {id(function): overload for function, overload in table.items()}


def are_equal(a: Any, b: Any) -> Any:
    """Return `a == b` for two lists."""

    def differ(pair: tuple[Any, Any]) -> Any:
        return branches.not_(operators.operate("eq", *pair))

    is_as_long = len_(a) == len_(b)
    return branches.and_(is_as_long, lambda: branches.not_(folds.any_(iteration.zip_(a, b), differ)))


def _is_or_equals(item: Any, value: Any) -> Any:
    """Compare as a search of a list does."""
    return operators.is_item(item, value) or operators.matches(item, value)


def count(items: Any, value: Any) -> Any:
    """Return `items.count(value)`."""
    return folds.fold(items, lambda total, x: total + _is_or_equals(x, value), 0)


def index(items: Any, value: Any) -> Any:
    """Return `items.index(value)`."""

    def step(found: Any, pair: tuple[Any, Any]) -> Any:
        is_first = branches.and_(found < 0, lambda: _is_or_equals(pair[1], value))
        return branches.if_else(is_first, lambda: pair[0], lambda: found)

    found = folds.fold(iteration.enumerate_(items), step, -1)
    insist(branches.condition(found >= 0), ValueError, "the value is not in the list")
    return found
