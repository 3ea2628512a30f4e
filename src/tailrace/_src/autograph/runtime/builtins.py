"""Python's built-in functions and the methods of its lists, for values that only the graph knows."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from tailrace._src.autograph.captures import following
from tailrace._src.autograph.runtime import (
    access,
    branches,
    calls,
    generators,
    identity,
    iteration,
    loops,
    operators,
)
from tailrace._src.autograph.state import key_order
from tailrace._src.autograph.state.journal import SEQUENCE, will_write
from tailrace._src.autograph.state.tracing import UNBOUND, attributes_of, new, real_text
from tailrace._src.autograph.values import choices, runtime_lists
from tailrace._src.autograph.values.numbers import (
    FLOAT,
    INT,
    Number,
    exact,
    float_power,
    insist,
    insist_on_float,
    number,
    whole_number,
    width_of,
)
from tailrace._src.autograph.values.staged_arrays import StagedArray
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control import control_flow
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.sums import total_dtype
from tailrace._src.values.variable import StandIn, Variable

_ABSENT: Any = object()


def _is_staged(items: Any) -> bool:
    return type(items) is generators.Generated or iteration.steps_of(items) is not None


def fold(items: Any, step: Callable[[Any, Any], Any], total: Any) -> Any:
    """Apply `total = step(total, item)` for each item."""

    def body(item: Any) -> None:
        nonlocal total
        total = step(runtime_lists.seen(total), item)

    loops.for_(iteration.unrolled(items), body, state=("total",))
    return runtime_lists.seen(total)


def extend(target: Any, items: Any) -> None:
    """Do `target.extend(items)`."""
    target, items = runtime_lists.writable(target), runtime_lists.seen(items)
    if type(target) is choices.Choice:
        choices.each(target, lambda option: extend(option, items))
        return
    if type(items) is choices.Choice:
        choices.each(items, lambda option: extend(target, option))
        return
    target = getattr(target, "host", target)
    if getattr(items, "host", items) is target:
        items = items.copy()
    items = iteration.unrolled(items)
    if not runtime_lists.store_of(target) and not _is_staged(items):
        will_write(SEQUENCE, target)
        target.extend(calls.iterator_of(items))
    else:
        loops.for_(items, lambda item: calls.converted(target.append)(item))


def list_(items: Any = ()) -> Any:
    """Return `list(items)`."""
    if type(items) is runtime_lists.RunList:
        return items.copy()
    if type(items) is choices.Choice:
        return choices.each(items, lambda option: list_(runtime_lists.seen(option)))
    if (steps := iteration.steps_of(items)) and type(steps.count) is int and steps.count <= 1024:
        steps.use_up()
        return new(list(steps))
    return spread(items)


def spread(*parts: Any) -> Any:
    """Return the list for a display with starred items, given one iterable for each run."""
    made: list[Any] = new([])
    for part in parts:
        extend(made, part)
    return runtime_lists.seen(made)


def unzip(function: Any, rows: Any) -> Any:
    """Return `function(*rows)`, for a function that is called `zip`."""
    if function is not zip or type(rows) is not runtime_lists.RunList:
        return calls.converted(function)(*iteration.unpacked(rows, None))
    columns = [list_(iteration.map_(lambda row, k=k: row[k], rows)) for k in range(rows.width())]
    return new(iter(columns))


def starred(value: Any, before: int, after: int) -> Any:
    """Return one item for each name of a target that has a starred one between others."""
    items = list_(value)
    if type(items) is choices.Choice:
        return choices.each(items, lambda option: starred(runtime_lists.seen(option), before, after))
    message = f"not enough values to unpack (expected at least {before + after})"
    insist(branches.condition(len_(items) >= before + after), ValueError, message)
    middle = operators.getitem(items, slice(before, -after or None))
    return *(items[i] for i in range(before)), middle, *(items[i] for i in range(-after, 0))


def tuple_(items: Any = ()) -> Any:
    """Return `tuple(items)`. One whose length only the graph knows is a list."""
    made = list_(items)
    return tuple(made) if type(made) is list else made


def repeated(items: Any, times: Any) -> Any:
    """Return `items * times`."""
    made: list[Any] = new([])
    loops.for_(iteration.range_(times), lambda _: extend(made, items))
    return runtime_lists.seen(made)


def are_equal(a: Any, b: Any) -> Any:
    """Return `a == b` for two lists."""

    def differ(pair: tuple[Any, Any]) -> Any:
        return branches.not_(operators.operate("eq", *pair))

    return branches.and_(len_(a) == len_(b), lambda: branches.not_(any_(iteration.zip_(a, b), differ)))


def _is_or_equals(item: Any, value: Any) -> Any:
    """Compare as a search of a list does."""
    return operators.is_item(item, value) or operators.matches(item, value)


def count(items: Any, value: Any) -> Any:
    """Return `items.count(value)`."""
    return fold(items, lambda total, x: total + _is_or_equals(x, value), 0)


def index(items: Any, value: Any) -> Any:
    """Return `items.index(value)`."""

    def step(found: Any, pair: tuple[Any, Any]) -> Any:
        is_first = branches.and_(found < 0, lambda: _is_or_equals(pair[1], value))
        return branches.if_else(is_first, lambda: pair[0], lambda: found)

    found = fold(iteration.enumerate_(items), step, -1)
    insist(branches.condition(found >= 0), ValueError, "the value is not in the list")
    return found


def any_(items: Any, test: Callable[[Any], Any]) -> Any:
    """Return whether some item passes a test. No item after that one is tested."""
    found = False

    def body(item: Any) -> None:
        nonlocal found
        found = branches.truth(test(item))

    loops.for_(iteration.unrolled(items), body, results=("found",), exits=("found",))
    return found


def _all(items: Any) -> Any:
    return branches.not_(any_(items, branches.not_))


def _sum(items: Any, /, start: Any = 0) -> Any:
    items = following.opened(items)
    if type(items) in (list, tuple) and all(type(x) in (int, float) for x in (*items, start)):
        return sum(items, start)
    return fold(items, lambda total, item: operators.operate("add", total, item), start)


def _extreme(name: str, test: str) -> Callable[..., Any]:
    def extreme(*values: Any, key: Any = None, default: Any = _ABSENT) -> Any:
        def better(best: Any, item: Any) -> Any:
            entry = item, (item if key is None else calls.converted(key)(item))
            if best is None:
                return entry
            if key is None:
                chosen = _choose(operators.operate(test, item, best[0]), item, best[0])
                return chosen, chosen
            return branches.if_else(operators.operate(test, entry[1], best[1]), lambda: entry, lambda: best)

        def from_first(steps: iteration.Steps) -> Any:
            return fold(steps.rest(), better, better(None, steps.item(0)))[0]

        items, empty = iteration.unrolled(values[0]) if len(values) == 1 else values, f"{name}() arg is empty"
        items = list_(items) if type(items) is generators.Generated else items
        if (steps := iteration.steps_of(items)) is None:
            best = fold(items, better, None)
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
    if (
        type(test) is not bool
        and scalars
        and all(width_of(x) or any(x is y for y in scalars) for x in (a, b))
    ):
        first, second = (convert(x, None, scalars[0].dtype) for x in (a, b))
        if first.dtype.is_floating:
            # `select` would give the other one a gradient of zero, where it should have none.
            return control_flow.cond(test, lambda: [first], lambda: [second])[0]
        return ew.select(test, first, second)
    return branches.if_else(test, lambda: a, lambda: b)


def _sorted(items: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    items = list(list_(new(list(items)) if key_order.is_lost(items) else items))
    keys = items if key is None else list(map(calls.converted(key), items))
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
        return runtime_lists.length(value)
    if isinstance(value, Tensor) and value._type.shape != ():
        return number(iteration.length_of(value))
    if type(value) is iteration.Steps:
        return number(value.count)
    if hasattr(type(value), "_loop_source") and hasattr(type(value), "_length"):
        return number(value._length())
    method = calls.user_method(real_text(value), "__len__")
    following.length(value)
    return method() if method else len(choices.whole(value))


def _scalar(value: Any) -> Tensor:
    if type(value) is Number:
        return value.tensor
    tensor = convert(value)
    if any(n not in (1, None) for n in tensor._type.shape or ()):
        raise TypeError(f"A tensor of shape {tensor.shape} cannot be converted to a Python scalar.")
    # A Python number has no gradient.
    return ew.stop_gradient(ix.only_element(tensor))


def _cast(python: Callable[..., Any], width: DType) -> Callable[..., Any]:
    def cast(*values: Any, **options: Any) -> Any:
        if len(values) != 1 or not operators.is_staged(value := values[0]):
            following.whole(values)
            return python(*values, **options)
        if type(value) is choices.Choice:
            return choices.each(value, cast)
        scalar = _scalar(value)
        is_narrow = scalar.dtype.size < 4 and not scalar.dtype.is_floating
        is_large = value.large or value.width is FLOAT if type(value) is Number else not is_narrow
        return Number(whole_number(scalar) if width is INT else ew.cast(scalar, width), is_large)

    return cast


def _math(
    python: Callable[..., Any], function: Callable[..., Tensor], domain: Any = None
) -> Callable[..., Any]:
    def apply(*values: Any) -> Any:
        if not any(map(operators.is_staged, values)):
            following.whole(values)
            return python(*values)
        given = [ew.cast(_scalar(x), FLOAT) if operators.is_staged(x) else exact(x, FLOAT) for x in values]
        for x in given if domain else ():
            insist(~domain(x), ValueError, "math domain error")
        return Number(function(*given), True)

    return apply


def _whole(python: Callable[..., Any], function: Callable[..., Tensor]) -> Callable[..., Any]:
    """Return `math.floor` or `math.ceil`. A float64 could not hold every int that they leave as it is."""
    of_float = _math(python, lambda x: whole_number(function(x)))
    return lambda x: +x if type(x) is Number and x.width is not FLOAT else of_float(x)


def _in_range(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    insist_on_float(result := function(x), x)
    return result


def _log(x: Tensor, base: Tensor | None = None) -> Tensor:
    if base is None:
        return ew.log(x)
    insist(base != 1, ZeroDivisionError, "float division by zero")
    return ew.log(x) / ew.log(base)


def _exact_log(x: Tensor, base: float) -> Tensor:
    """Return a logarithm that is whole for a power of the base, as programs go on to round it down."""
    rough = ew.log(x) / math.log(base)
    return ew.select(base ** ew.rint(rough) == x, ew.rint(rough), rough)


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
    return isinstance(value.host if type(value) is runtime_lists.RunList else value, kinds)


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
    if not default and (method := calls.user_method(iterator, "__next__")):
        return method()
    if default and hasattr(type(iterator), "get_next_as_optional"):
        return branches.branch(iterator._has_next(), iterator.get_next, lambda: default[0])
    if not type(iterator).__module__.startswith("tailrace."):
        iteration.check_iterator(iterator)
    return runtime_lists.seen(next(iterator, *default))


def _filter(test: Any, items: Any) -> Any:
    keeps, kept = branches.truth if test is None else calls.converted(test), new(list[Any]())
    if iteration.steps_of(items) is None and hasattr(items, "__next__"):
        return new(filter(keeps, calls.iterator_of(items)))

    def body(item: Any) -> None:
        branches.if_(keeps(item), lambda: calls.converted(kept.append)(item))

    loops.for_(iteration.unrolled(items), body)
    steps = iteration.steps_of(kept)
    return steps.once() if steps else new(iter(kept))


def reduce(function: Any, items: Any, initial: Any = _ABSENT) -> Any:
    """Return `functools.reduce(function, items, initial)`."""
    if initial is _ABSENT:
        items, empty = iteration.unrolled(items), "reduce() of empty iterable with no initial value"
        items = list_(items) if type(items) is generators.Generated else items
        if steps := iteration.steps_of(items):
            insist(steps.count > 0, TypeError, empty)
            initial, items = steps.item(0), steps.rest()
        else:
            items = calls.iterator_of(items)
            insist((initial := next(items, _ABSENT)) is not _ABSENT, TypeError, empty)
    return fold(items, calls.converted(function), initial)


def add_n(items: Any) -> Tensor:
    """Return `tf.add_n(items)` for a run-time list."""
    insist(branches.condition(len_(items) > 0), ValueError, "`inputs` must be a list of at least one tensor.")
    first = convert(items[0])
    wide = total_dtype(first.dtype, None)
    rest = iteration.steps_of(items).rest()  # type: ignore[union-attr]
    total = fold(rest, lambda total, x: total + ew.cast(convert(x, first.dtype), wide), ew.cast(first, wide))
    return ew.cast(convert(total), first.dtype)


def _unary(python: Callable[..., Any], method: str) -> Callable[..., Any]:
    def apply(value: Any = "", /, *rest: Any, **options: Any) -> Any:
        if rest or options:
            return python(value, *rest, **options)
        if type(value) is choices.Choice:
            return choices.each(choices.narrowed(value), apply)
        following.whole(value)
        return (calls.user_method(value, method) or (lambda: python(value)))()

    return apply


def _divmod(a: Any, b: Any) -> Any:
    if isinstance(a, (Tensor, Variable)) or isinstance(b, (Tensor, Variable)):
        return a // b, a % b
    return divmod(a, b)


def overloads() -> dict[int, Callable[..., Any]]:
    """Return what converted code calls in place of each built-in function, by its id."""
    table: dict[Any, Callable[..., Any]] = {
        abs: _unary(abs, "__abs__"),
        all: _all,
        any: lambda items: any_(items, branches.truth),
        bool: lambda value=False: branches.truth(value),
        callable: _callable,
        delattr: access.delete_attribute,
        divmod: _divmod,
        enumerate: iteration.enumerate_,
        filter: _filter,
        float: _cast(float, FLOAT),
        getattr: _getattr,
        hasattr: _hasattr,
        id: identity.id_,
        int: _cast(int, INT),
        isinstance: _isinstance,
        len: len_,
        list: list_,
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
        tuple: tuple_,
        zip: iteration.zip_,
        functools.reduce: reduce,
        math.prod: lambda items, start=1: fold(items, lambda a, b: operators.operate("mul", a, b), start),
        math.sqrt: _math(math.sqrt, ew.sqrt, lambda x: x < 0),
        math.log: _math(math.log, _log, lambda x: x <= 0),
        math.floor: _whole(math.floor, ew.floor),
        math.ceil: _whole(math.ceil, ew.ceil),
        math.trunc: _cast(math.trunc, INT),
        math.log2: _math(math.log2, lambda x: _exact_log(x, 2.0), lambda x: x <= 0),
        math.log10: _math(math.log10, lambda x: _exact_log(x, 10.0), lambda x: x <= 0),
        math.log1p: _math(math.log1p, ew.log1p, lambda x: x <= -1),
        math.asin: _math(math.asin, ew.asin, lambda x: abs(x) > 1),
        math.acos: _math(math.acos, ew.acos, lambda x: abs(x) > 1),
        math.fabs: _math(math.fabs, abs),
        math.pow: _math(math.pow, functools.partial(float_power, at_pole=ValueError)),
        math.isnan: _math(math.isnan, lambda x: x != x),
        math.isinf: _math(math.isinf, lambda x: abs(x) == math.inf),
        math.isfinite: _math(math.isfinite, lambda x: abs(x) < math.inf),
    }
    for name in ("exp", "expm1", "sinh", "cosh"):
        table[getattr(math, name)] = _math(
            getattr(math, name), functools.partial(_in_range, getattr(ew, name))
        )
    for name in ("sin", "cos", "tan"):
        table[getattr(math, name)] = _math(
            getattr(math, name), getattr(ew, name), lambda x: abs(x) == math.inf
        )
    for name in ("atan", "atan2", "tanh", "erf", "erfc"):
        table[getattr(math, name)] = _math(getattr(math, name), getattr(ew, name))
    return {id(function): overload for function, overload in table.items()}
