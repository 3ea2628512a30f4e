"""An exception that leaves a tensor branch or loop while it is traced becomes a node that raises it."""

from __future__ import annotations

import collections
import contextlib
import dis
import functools
import os
import traceback
from collections.abc import Callable
from typing import Any

from tailrace._src import autograph
from tailrace._src.autograph.libraries import is_library_file
from tailrace._src.autograph.state.journal import VARIABLE, Place, cells_of
from tailrace._src.autograph.state.tracing import Unreachable, active, refusal
from tailrace._src.autograph.values.numbers import Number
from tailrace._src.core import errors, types
from tailrace._src.core.context import attributed_to, current_line
from tailrace._src.core.dispatch import static_value, when_run
from tailrace._src.core.dtypes import as_dtype
from tailrace._src.core.graph import Node
from tailrace._src.core.primitive import Effect, Kind
from tailrace._src.core.source import Source
from tailrace._src.core.tensor import EagerTensor, SymbolicTensor
from tailrace._src.primitives.control.effects import CHECK, check
from tailrace._src.primitives.convert import convert
from tailrace._src.values.variable import Variable

# What the names of the flags for `return` start with.
RETURNED = "returned__"
_AUTOGRAPH = os.path.join(autograph.__path__[0], "")
# These are about tracing, and say nothing of what Python would do.
REFUSALS = (errors.OperatorNotAllowedInGraphError, errors.NotStaticError)
_NEVER_PUT_OFF = (*REFUSALS, RecursionError, MemoryError, Warning)
# With this many branches open, they are why the stack ran out. With so many of one line, it is a recursion.
_DEEP_BRANCHES, _RECURRING = 20, 4
_FROM_VALUES = (LookupError, ArithmeticError, errors.OpError)


class _FailedAssertion(AssertionError, errors.InvalidArgumentError):
    """Python raises one of these classes for an `assert`, and TensorFlow's graphs the other."""

    def __init__(self, *args: Any) -> None:
        errors.InvalidArgumentError.__init__(self, None, None, "")
        self.args, self.message = args, str(args[0]) if args else "Assertion failed"

    __str__ = errors.OpError.__str__


_FailedAssertion.__name__ = _FailedAssertion.__qualname__ = "AssertionError"


def failed_assertion(*message: Any) -> AssertionError:
    """Make the error of an `assert` statement."""
    return _FailedAssertion(*message) if active.tracing.blocks else AssertionError(*message)


class _Quote:
    """A tensor in the message of a `raise`. It leaves a mark, which the running graph fills in."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __format__(self, spec: str) -> str:
        quotes = active.tracing.quotes
        mark = f"<tensor {len(quotes)}>"
        quotes[mark] = self.value, spec
        return mark

    def __str__(self) -> str:
        return format(self)

    __repr__ = __str__


def _is_staged(value: Any) -> bool:
    return type(value) in (SymbolicTensor, Number) or isinstance(value, Variable)


def quoted(value: Any) -> Any:
    """Return what an f-string in a `raise` statement should format."""
    return _Quote(value) if active.tracing.blocks and _is_staged(value) else value


class Raising:
    """Makes an exception like one that was raised while tracing, with the values that it quotes."""

    def __init__(self, error: BaseException, source: Source | None) -> None:
        self.kind, self.source = type(error), source
        self.message = f"{self.kind.__name__}: {error}"
        self._fields = dict(vars(error))
        self._positions = [i for i, value in enumerate(error.args) if _is_staged(value)]
        self._args = [None if _is_staged(value) else value for value in error.args]
        texts = [value for value in (*self._args, *self._fields.values()) if isinstance(value, str)]
        quotes = {k: v for k, v in active.tracing.quotes.items() if any(k in text for text in texts)}
        self._marks = [(mark, spec) for mark, (_, spec) in quotes.items()]
        self.values = [error.args[i] for i in self._positions] + [value for value, _ in quotes.values()]

    def __call__(self, *arrays: Any) -> BaseException:
        def filled(text: Any) -> Any:
            for (mark, spec), array in zip(self._marks, arrays[len(self._positions) :]):
                text = text.replace(mark, format(array[()], spec)) if isinstance(text, str) else text
            return text

        args = list(map(filled, self._args))
        for i, array in zip(self._positions, arrays):
            args[i] = EagerTensor(array.copy(), as_dtype(array.dtype))
        error = self.kind.__new__(self.kind, *args)
        error.args = tuple(args)
        vars(error).update({name: filled(value) for name, value in self._fields.items()})
        if isinstance(error, errors.OpError):
            errors.at(error, self.source)
        elif self.source:
            error.__notes__ = [*self._fields.get("__notes__", ()), f"The graph raised it at:\n{self.source}"]
        return error


def _origin(error: BaseException) -> tuple[Source | None, bool]:
    """Return the user's line that an exception came from, and whether the library itself raised it."""
    source, path, entry = None, "", error.__traceback__
    while entry is not None:
        code = entry.tb_frame.f_code
        if not is_library_file(path := code.co_filename):
            source = Source(path, entry.tb_lineno, code.co_name)
        entry = entry.tb_next
    return source or current_line(), is_library_file(path) and not path.startswith(_AUTOGRAPH)


@functools.cache
def _rejection(traced: type[Exception]) -> type[errors.OpError]:
    """Return the class for bad operands: Python's, and also the one that TensorFlow raises while tracing."""
    kind = errors.InvalidArgumentError
    return type(kind.__name__, (kind, traced), {"__module__": kind.__module__})


def as_eager(error: BaseException) -> BaseException | None:
    """Return what Python would have raised in place of an exception, or None if it would have gone on."""
    if (eager := when_run(error)) is not None:
        both = _rejection(ValueError if isinstance(error, ValueError) else TypeError)
        return errors.at(both(None, None, eager.message), eager._source)
    if isinstance(error, _NEVER_PUT_OFF) or not isinstance(error, Exception):
        return None
    return error if isinstance(error, _FROM_VALUES) or not _origin(error)[1] else None


def is_deliberate(error: BaseException) -> bool:
    """Whether an exception is from the user's `raise`, an unbound name or a bad index."""
    if (eager := when_run(error)) is not None:
        return eager.message.startswith("slice")
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        entry = entry.tb_next
    if entry is None or as_eager(error) is None:
        return False
    code = entry.tb_frame.f_code
    is_raised = dis.opname[code.co_code[entry.tb_lasti]] == "RAISE_VARARGS"
    return isinstance(error, (NameError, IndexError)) or (is_raised and not is_library_file(code.co_filename))


def explained(error: RecursionError) -> BaseException:
    """Return the error for running out of stack, which says so if tensor conditions are the cause."""
    lines, last = collections.Counter[Source](), None
    for frame, line in traceback.walk_tb(error.__traceback__):
        code = frame.f_code
        if not is_library_file(code.co_filename):
            last = Source(code.co_filename, line, code.co_name)
        elif code is attempt.__code__ and last:
            lines[last] += 1
    if lines.total() < _DEEP_BRANCHES:
        return error
    ((source, count),) = lines.most_common(1)
    if count < _RECURRING:
        return refusal("Tensor branches are nested too deeply. Index a list or a tensor instead.", source)
    return refusal(
        "A function calls itself under a tensor condition. Both branches are traced, so the recursion never"
        " ends. Write it as a `while` loop, or bound its depth with a Python number.",
        source,
    )


def attempt(function: Callable[[], Any]) -> tuple[bool, Any]:
    """Trace a block. Return whether it ends in an error, which the graph then raises, and else its result."""
    try:
        return False, function()
    except Unreachable:
        return True, None
    except Exception as error:
        if (eager := as_eager(error)) is None:
            raise
        raising = Raising(eager, _origin(error)[0])
    values, raising.values = raising.values, []
    data = [value.tensor if type(value) is Number else convert(value) for value in values]
    with contextlib.suppress(Unreachable):
        _run_cleanups()
    with attributed_to(raising.source):
        check(False, raising, *data)
    return True, None


def _run_cleanups() -> None:
    """Trace the `finally` blocks around an error, as the graph will not get to them."""
    tracing = active.tracing
    pending = tracing.cleanups
    try:
        for i in reversed(range(len(pending))):
            tracing.cleanups = pending[:i]
            block: Any = pending[i]
            places = [Place(VARIABLE, cell) for cell in cells_of(block.body).values()]
            saved = [place.get() for place in places]
            block()
            for place, value in zip(places, saved):
                place.put(value)
    finally:
        tracing.cleanups = pending


def can_fail(node: Node) -> bool:
    """Whether a node may raise when it runs, apart from the nodes inside it."""
    primitive = node.primitive
    if primitive is CHECK or primitive.effect is Effect.CALLBACK:
        return not primitive.never_fails
    if primitive.restage or not primitive.checks_values:
        return False
    if primitive.kind is Kind.ELEMENTWISE:
        if node.operands[0].dtype.is_floating:
            return False
        # Integers fail only by their divisor or exponent.
        known = static_value(node.operands[-1])
        return known is None or not (known > 0).all()
    if primitive.sizes and all(None not in node.attrs[name] for name in primitive.sizes):
        return not all(types.is_static(x._type.shape) and x._type.shape != () for x in node.operands)
    return True
