"""Loops over any iterable, from which lists and the built-in reductions are made."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tailrace._src.autograph import upcalls
from tailrace._src.autograph.runtime import branches, generators, iteration, loops
from tailrace._src.autograph.state.journal import SEQUENCE, will_write
from tailrace._src.autograph.state.tracing import new
from tailrace._src.autograph.values import choices, layouts, runtime_lists
from tailrace._src.autograph.values.layouts import store_of
from tailrace._src.autograph.values.numbers import insist
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.sums import total_dtype

# `list` of up to this many steps gives an ordinary list, with operations of its own for each item.
_MOST_LISTED = 1024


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
    target = layouts.unwrapped(target)
    if layouts.unwrapped(items) is target:
        items = items.copy()
    items = iteration.unrolled(items)
    if not store_of(target) and not _is_staged(items):
        will_write(SEQUENCE, target)
        target.extend(iteration.iterator_of(items))
    else:
        loops.for_(items, lambda item: upcalls.converted(target.append)(item))


def list_(items: Any = ()) -> Any:
    """Return `list(items)`."""
    if type(items) is runtime_lists.RunList:
        return items.copy()
    if type(items) is choices.Choice:
        return choices.each(items, lambda option: list_(runtime_lists.seen(option)))
    if (steps := iteration.steps_of(items)) and type(steps.count) is int and steps.count <= _MOST_LISTED:
        steps.use_up()
        return new(list(steps))
    return spread(items)


def spread(*parts: Any) -> Any:
    """Return the list for a display with starred items, given one iterable for each run."""
    made: list[Any] = new([])
    for part in parts:
        extend(made, part)
    return runtime_lists.seen(made)


def tuple_(items: Any = ()) -> Any:
    """Return `tuple(items)`. One whose length only the graph knows is a list."""
    made = list_(items)
    return tuple(made) if type(made) is list else made


def repeated(items: Any, times: Any) -> Any:
    """Return `items * times`."""
    made: list[Any] = new([])
    loops.for_(iteration.range_(times), lambda _: extend(made, items))
    return runtime_lists.seen(made)


def any_(items: Any, test: Callable[[Any], Any]) -> Any:
    """Return whether some item passes a test. No item after that one is tested."""
    found = False

    def body(item: Any) -> None:
        nonlocal found
        found = branches.truth(test(item))

    loops.for_(iteration.unrolled(items), body, results=("found",), exits=("found",))
    return found


def add_n(items: Any) -> Tensor:
    """Return `tf.add_n(items)` for a run-time list."""
    steps = iteration.steps_of(items)
    assert steps is not None
    insist(steps.count > 0, ValueError, "`inputs` must be a list of at least one tensor.")
    first = convert(items[0])
    wide = total_dtype(first.dtype, None)
    total = fold(steps.rest(), lambda y, x: y + ew.cast(convert(x, first.dtype), wide), ew.cast(first, wide))
    return ew.cast(convert(total), first.dtype)
