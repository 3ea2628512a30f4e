"""`while` and `for`. A loop runs in Python until a tensor decides whether it goes on."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tailrace._src.autograph.captures import following
from tailrace._src.autograph.runtime import branches, carries, failures, generators, iteration, merging
from tailrace._src.autograph.runtime.merging import Thunk
from tailrace._src.autograph.state.journal import cells_of
from tailrace._src.autograph.state.tracing import active, refusal
from tailrace._src.autograph.values import choices, runtime_lists
from tailrace._src.autograph.values.layouts import store_of
from tailrace._src.autograph.values.numbers import INT
from tailrace._src.core.context import context
from tailrace._src.core.primitive import Effect
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.control.presence import both
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import as_size, is_known, smaller
from tailrace._src.values.streams import Repeated

# A Python loop that a tensor may end puts at most this many items under a branch each.
_MOST_GUARDED = 2000
_END = object()


@contextlib.contextmanager
def _unrolling(may_end_early: bool) -> Iterator[None]:
    tracing = active.tracing
    outer, tracing.unrolling = tracing.unrolling, tracing.unrolling or may_end_early
    try:
        yield
    finally:
        tracing.unrolling = outer


def _next_test(scope: carries.LoopVariables, test: Thunk) -> Any:
    """Return whether a `while` loop goes on. Its test is not evaluated after a `break` or `return`."""
    going = branches.condition(scope.going())
    if type(going) is bool:
        return going and branches.condition(test())
    value = merging.branch(going, lambda: branches.truth(test()), lambda: False, scope.cells, scope.names)
    return branches.condition(value)


def while_(
    test: Thunk,
    body: Thunk,
    state: Sequence[str] = (),
    results: Sequence[str] = (),
    exits: Sequence[str] = (),
    maximum_iterations: Thunk | None = None,
) -> None:
    """Run a `while` loop. Of what it assigns, its body reads `state` and only later code reads `results`."""
    scope = carries.LoopVariables(cells_of(test, body), state, results, exits, body)
    test = Repeated().each_call(test)
    repeated = Repeated()
    going = branches.condition(test())
    with _unrolling(True):
        while going is True:
            with repeated.copy(anew=True):
                body()
            going = _next_test(scope, test)
    if going is False:
        return
    limit = _limit(maximum_iterations)

    def iterate(*turn: Tensor) -> list[Any]:
        with repeated.copy():
            body()
        go_on = convert(_next_test(scope, test))
        return [go_on] if limit is None else [go_on & (turn[0] + 1 < limit), turn[0] + 1]

    start = [going] if limit is None else [going & (convert(limit, INT) > 0), convert(0, INT)]
    carries.GraphLoop(scope, start, iterate).run()


def _limit(maximum_iterations: Thunk | None) -> Any:
    limit = maximum_iterations and maximum_iterations()
    return None if limit is None else as_size(limit)


def _counted_loop(
    scope: carries.LoopVariables, steps: iteration.Steps, body: Callable[[Any], None], limit: Any = None
) -> None:
    """Add a loop over the positions of `steps`."""
    first, end, item = steps.counter or (convert(0, INT), steps.count, steps.item)
    if limit is not None:
        first, end, item = convert(0, INT), smaller(steps.count, limit), steps.item

    def unless_left(go_on: Tensor) -> Tensor:
        going = branches.condition(scope.going())
        return go_on if going is True else ew.bitwise_and(go_on, going)

    def iterate(position: Tensor, *kept: Tensor) -> list[Any]:
        for memo, value in zip(steps.memos, kept):
            memo.value = value
        body(item(position))
        following = position + 1
        if limit is not None:
            last = smaller(steps.recount(), limit)
        else:
            last = steps.recount() if end is steps.count else end
        return [unless_left(following < last), following, *(memo.value for memo in steps.memos)]

    start = [unless_left(first < end), first, *(memo.value for memo in steps.memos)]
    carries.GraphLoop(scope, start, iterate).run()


def for_(
    items: Any,
    body: Callable[[Any], None],
    state: Sequence[str] = (),
    results: Sequence[str] = (),
    exits: Sequence[str] = (),
    maximum_iterations: Thunk | None = None,
) -> None:
    """Run a `for` loop. The arguments are those of `while_`."""
    scope = carries.LoopVariables(cells_of(body), state, results, exits, body)
    _run_for(scope, items, body, maximum_iterations)


def _run_for(
    scope: carries.LoopVariables, items: Any, body: Callable[[Any], None], bound: Thunk | None
) -> None:
    names: dict[str, Any] = {"cells": scope.cells, "state": scope.names}
    items = choices.narrowed(runtime_lists.seen(items))
    if type(items) is choices.Choice:
        choices.each(items, lambda option: _run_for(scope, option, body, bound), **names)
    elif type(items) is generators.Generated:
        source, step = items.take(body, **names)
        _run_for(scope, source, step, bound)
        is_staged = not hasattr(source, "__next__") or type(scope.going()) is not bool
        if is_staged and scope.going() is not True:
            _lose_position(items)
    elif context.builder is None or (steps := iteration.steps_of(items)) is None:
        _python_loop(scope, items, body)
    elif steps.candidates and bound is None:
        _filtered_loop(scope, items, steps, body)
    elif type(items) is iteration.Steps and is_known(steps.count):
        if not _try_counted(scope, steps, body):
            _python_loop(scope, iter(steps), body)
        steps.use_up()
    else:
        _counted_loop(scope, steps, body, _limit(bound))
        steps.use_up()


def _filtered_loop(
    scope: carries.LoopVariables, items: Any, steps: iteration.Steps, body: Callable[[Any], None]
) -> None:
    """Put the iteration for each item that a filtered list may hold under a branch."""
    store = getattr(items, "store", None)
    for flag, item in steps.candidates or ():

        def iterate(item: Thunk = item) -> None:
            scope.clear_exits()
            body(item())

        test = both(flag, branches.condition(scope.going()))
        if test is True:
            iterate()
        elif test is not False:
            merging.branch(test, iterate, lambda: None, scope.cells, scope.names)
        if getattr(items, "store", None) is not store:
            raise refusal("This loop changes the filtered list that it runs over. Loop over a copy.")
    steps.use_up()


def _try_counted(scope: carries.LoopVariables, steps: iteration.Steps, body: Callable[[Any], None]) -> bool:
    """Add a graph loop in place of a long Python one, unless its body needs a Python number."""
    try:
        _counted_loop(scope, steps, body)
    except failures.REFUSALS as error:
        if hasattr(error, "_is_final") or steps.count > _MOST_GUARDED:
            raise
        return False
    return True


def _python_loop(scope: carries.LoopVariables, items: Any, body: Callable[[Any], None]) -> None:
    iterator = iter(following.opened(items)) if type(items) is list else iteration.iterator_of(items)
    repeated = Repeated()
    done = 0
    with _unrolling(bool(scope.exits) and isinstance(items, (range, itertools.count))):
        for item in iterator:
            with repeated.copy(anew=True):
                body(runtime_lists.seen(item))
            done += 1
            going = scope.going()
            has_grown = type(items) is list and store_of(items)
            if going is not True or has_grown:
                break
        else:
            return
    if going is False:
        return
    body = repeated.each_call(body)
    if has_grown:
        # The body appends to the list under a tensor condition, as a breadth-first search does.
        queue = runtime_lists.RunList(items)
        steps = iteration.Steps(queue.store.count - done, lambda i: queue.at(i + done))
        steps.recount = lambda: queue.store.count - done
        _counted_loop(scope, steps, body)
        return
    rest = iteration.remainder(items, done)
    if rest is None or not _try_counted(scope, rest, body):
        _guarded(scope, runtime_lists.watched(items, iterator), body)
    if iterator is items:
        _lose_position(items)


def _lose_position(iterator: Any) -> None:
    message = "was advanced by a loop that a tensor may end, so its position is not known. Use a list."
    active.tracing.aliases.spoil(iterator, message)


def _guarded(scope: carries.LoopVariables, iterator: Iterator[Any], body: Callable[[Any], None]) -> None:
    """Put each remaining iteration of a Python loop under a branch."""
    builder = context.builder
    assert builder is not None
    for _ in range(_MOST_GUARDED):
        known = len(builder.nodes)
        if (item := next(iterator, _END)) is _END:
            return
        if any(node.effect & ~Effect.READ for node in builder.nodes[known:]):
            break

        def iterate(item: Any = item) -> None:
            scope.clear_exits()
            body(runtime_lists.seen(item))

        if (going := branches.condition(scope.going())) is False:
            return
        merging.branch(convert(going), iterate, lambda: None, scope.cells, scope.names)
    raise refusal(
        "A tensor condition may end this loop over a Python iterator, which is endless or very long, or has"
        " effects of its own, and a graph cannot take its items one by one. Loop over `tf.range`, a tensor"
        " or a dataset, or use `while`."
    )
