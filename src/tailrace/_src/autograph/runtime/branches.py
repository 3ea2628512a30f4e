"""`if`, and the expressions that choose: `and`, `or`, `not`, `a if c else b` and chained comparisons."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tailrace._src.autograph import upcalls
from tailrace._src.autograph.captures import following
from tailrace._src.autograph.runtime import iteration, merging
from tailrace._src.autograph.runtime.merging import NO_CELLS, Thunk
from tailrace._src.autograph.state.journal import cells_of
from tailrace._src.autograph.state.tracing import NOTHING, UNBOUND, Unreachable, active, refusal
from tailrace._src.autograph.values import choices, runtime_lists, trees
from tailrace._src.autograph.values.numbers import Number, number
from tailrace._src.autograph.values.staged_arrays import StagedArray
from tailrace._src.core import dtypes
from tailrace._src.core.context import at_user_line, context
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.primitive import Effect
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.values.variable import Variable


def condition(value: Any) -> Any:
    """Return the truth of a value: a Python bool, or a scalar tensor while a graph is built."""
    kind = type(value)
    if kind is bool:
        return value
    if kind is Number:
        value = value.tensor
    elif kind is choices.Choice:
        return condition(choices.each(value, truth))
    elif type(value := runtime_lists.seen(value)) is runtime_lists.RunList:
        value = value.store.count > 0
    elif kind is iteration.Steps and not value.iterators:
        value = value.count > 0
    if context.builder is None:
        return bool(value)
    if not isinstance(value, (Tensor, Variable, StagedArray)):
        following.truth(value)
        method = upcalls.user_method(value, "__bool__") or upcalls.user_method(value, "__len__")
        return condition(method()) if method else bool(choices.whole(value))
    tensor = convert(value)
    shape = tensor._type.shape
    if any(n not in (1, None) for n in shape or ()):
        message = (
            f"The truth value of a tensor of shape {tensor.shape} is ambiguous: a condition must be a scalar."
            " Use `tf.reduce_any` or `tf.reduce_all`, or `tf.where` to choose for each element."
        )
        raise ValueError(at_user_line(message))
    if shape != ():
        tensor = ix.only_element(tensor)
    return tensor if tensor.dtype is dtypes.bool_ else tensor != ix.zero(tensor.dtype)


def decided(value: Any) -> Any:
    """Like `condition`, but a tensor whose value is known gives a Python bool.

    Not so in a Python loop that it may end: `while True` would be unrolled for as long as it runs.
    """
    test = condition(value)
    if type(test) is bool or active.tracing.unrolling:
        return test
    known = static_value(test)
    return test if known is None else bool(known)


def truth(value: Any) -> Any:
    """Return `bool(value)`."""
    return number(condition(value))


def not_(value: Any) -> Any:
    """Return `not value`."""
    if type(value) is SymbolicTensor and value.dtype is dtypes.bool_ and value._type.shape not in ((), (1,)):
        # TensorFlow's graphs negate each element.
        return ~value
    test = condition(value)
    return not test if type(test) is bool else Number(~test)


def none_of(*flags: Any) -> Any:
    """Return whether no flag of a `return`, `break` or `continue` is set."""
    if any(flag is True for flag in flags):
        return False
    unknown = [condition(flag) for flag in flags if flag is not False]
    return Number(~functools.reduce(ew.bitwise_or, unknown)) if unknown else True


def _nothing() -> Any:
    return None


def if_(
    test: Any, body: Thunk, orelse: Thunk = _nothing, state: Sequence[str] = (), asks: Sequence[str] = ()
) -> None:
    """Run an `if` statement. `state` names the variables that it assigns and that are read later."""
    test = decided(test)
    if type(test) is not bool:
        merging.branch(test, body, orelse, cells_of(body, orelse), state)
    elif asks and active.tracing.blocks:
        _initialise(body if test else orelse, asks)
    else:
        (body if test else orelse)()


def _initialise(body: Thunk, asks: Sequence[str]) -> None:
    """Run a Python branch. If it sets the unset thing that its test asked about, it is set-up on first use.

    Its writes to objects from before the trace are then Python side effects, and stay.
    """
    tracing = active.tracing
    block = tracing.blocks[-1]
    earlier = {change.place.identity for change in block.changes()}
    start = len(block.nodes)
    body()
    fresh = [
        change
        for change in block.changes()
        if change.place.identity not in earlier and tracing.age(change.place.owner) < 0
    ]
    if any(
        (old is UNBOUND or old is None or old is False)
        and (place.key in asks or place.name in asks or (old is UNBOUND and "in" in asks))
        for place, old, _ in fresh
    ):
        if not block.made_variable and any(Effect.WRITE in node.effect for node in block.nodes[start:]):
            raise refusal(
                f"This set-up writes a variable inside a tensor {block.role}, so it cannot happen just once."
                f" Do it before the {block.role}, or keep the flag in a `tf.Variable`."
            )
        for place, _, value in fresh:
            if not trees.is_symbolic(value):
                tracing.keep(place, value)


def if_else(test: Any, body: Thunk, orelse: Thunk, state: Sequence[str] = ()) -> Any:
    """Return `body() if test else orelse()`."""
    test = decided(test)
    if type(test) is bool:
        return body() if test else orelse()
    return merging.branch(test, body, orelse, cells_of(body, orelse) if state else NO_CELLS, state)


def _short_circuit(stop_on: bool, value: Any, rest: Sequence[Thunk], state: Sequence[str]) -> Any:
    for i, operand in enumerate(rest):
        if type(value) is choices.Choice:
            # In `x or default`, the None that `x` may be must not reach the result.
            go_on = functools.partial(_short_circuit, stop_on, rest=rest[i:], state=state)
            return choices.each(value, go_on, cells=cells_of(*rest) if state else NO_CELLS, state=state)
        test = decided(value)
        if type(test) is not bool:
            break
        if test is stop_on:
            return value
        value = operand()
    else:
        return value
    sides = [lambda: _short_circuit(stop_on, operand(), rest[i + 1 :], state), lambda: value]
    on_true, on_false = reversed(sides) if stop_on else sides
    return merging.branch(test, on_true, on_false, cells_of(*rest) if state else NO_CELLS, state)


def and_(first: Any, *rest: Thunk, state: Sequence[str] = ()) -> Any:
    """Return `first and rest[0]() and ...`."""
    return _short_circuit(False, first, rest, state)


def or_(first: Any, *rest: Thunk, state: Sequence[str] = ()) -> Any:
    """Return `first or rest[0]() or ...`."""
    return _short_circuit(True, first, rest, state)


def python_test(value: Any) -> bool:
    """Return the truth of a value, for a test that had to stay Python's own."""
    test = condition(value)
    if type(test) is not bool and (test := static_value(test)) is None:
        raise refusal(
            "This condition is a tensor, but the code that it controls cannot be part of a graph: it has a"
            " `yield`, reads `locals()`, leaves a `finally` block, or is a lazy generator expression. Build a"
            " list instead of yielding, or move that code out of the branch or loop."
        )
    return bool(test)


def result(value: Any) -> Any:
    """Return the result of a function that has several `return` statements."""
    if value is NOTHING:
        raise Unreachable
    return value
