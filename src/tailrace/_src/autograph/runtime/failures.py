"""Errors under tensor control flow, and the statements that deal with errors.

An exception that leaves a tensor branch or loop while it is traced becomes a node that raises it when the
graph gets there. A graph cannot catch, so a handler that might have to is refused.
"""

from __future__ import annotations

import collections
import contextlib
import dis
import functools
import inspect
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from tailrace._src import autograph
from tailrace._src.autograph.libraries import is_library_file
from tailrace._src.autograph.runtime import calls
from tailrace._src.autograph.runtime.cleanups import Protected, with_inner
from tailrace._src.autograph.state.journal import VARIABLE, Place, cell_value, cells_of
from tailrace._src.autograph.state.tracing import Unreachable, active, refusal
from tailrace._src.autograph.values.numbers import Number
from tailrace._src.core import errors, types
from tailrace._src.core.context import attributed_to, context, current_line
from tailrace._src.core.dispatch import when_run
from tailrace._src.core.dtypes import as_dtype
from tailrace._src.core.graph import Node
from tailrace._src.core.primitive import Effect, Kind
from tailrace._src.core.source import Source
from tailrace._src.core.tensor import EagerTensor, SymbolicTensor, Tensor
from tailrace._src.primitives.control.effects import CHECK, check
from tailrace._src.primitives.convert import convert
from tailrace._src.values.variable import Variable

# What the names of the flags for `return` start with.
RETURNED = "returned__"
_AUTOGRAPH = os.path.join(autograph.__path__[0], "")
# These are about tracing, and say nothing of what Python would do.
_NEVER_PUT_OFF = (
    errors.OperatorNotAllowedInGraphError,
    errors.NotStaticError,
    RecursionError,
    MemoryError,
    Warning,
)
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


class _Raising:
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
    if lines.total() < 20:
        return error
    ((source, count),) = lines.most_common(1)
    if count < 4:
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
        raising = _Raising(eager, _origin(error)[0])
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


class finally_:
    """Runs a `finally` block. While a generator `yields` before it, the code that runs is not inside it."""

    def __init__(self, body: Callable[[], None], yields: bool = False) -> None:
        self.body, self._pending = body, [] if yields else active.tracing.cleanups
        self._protected, self._yields = Protected("`finally` block"), yields
        self._before = [(cell, cell_value(cell)) for cell in cells_of(body).values()]

    def __enter__(self) -> None:
        self._pending.append(self)

    def __call__(self) -> None:
        """Trace the block ahead of a `raise`."""
        self._protected.leave()
        self.body()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._pending.remove(self)
        if kind is GeneratorExit or (kind is Unreachable and self._yields):
            self.body()
        elif kind is not Unreachable:
            changed = [now for cell, old in self._before if (now := cell_value(cell)) is not old]
            with self._protected.ending([x._tensor if type(x) is Number else x for x in changed]):
                self.body()


def can_fail(node: Node) -> bool:
    """Whether a node may raise when it runs, apart from the nodes inside it."""
    primitive = node.primitive
    if primitive is CHECK or primitive.effect is Effect.CALLBACK:
        return not primitive.never_fails
    if primitive.restage or not primitive.checks_values:
        return False
    if primitive.kind is Kind.ELEMENTWISE:
        return not node.operands[0].dtype.is_floating
    if primitive.sizes and all(None not in node.attrs[name] for name in primitive.sizes):
        return not all(types.is_static(x._type.shape) and x._type.shape != () for x in node.operands)
    return True


class _Span:
    """The nodes that are added to the current graph from now on."""

    def __init__(self) -> None:
        self._builder = context.builder
        self._start = len(self._builder.nodes) if self._builder else 0

    def nodes(self) -> list[Node]:
        return list(with_inner(self._builder.nodes[self._start :])) if self._builder else []

    def refuse_catching(self, kinds: Callable[[], Any]) -> None:
        for node in filter(can_fail, self.nodes()):
            kind = getattr(node.attrs.get("error"), "kind", errors.InvalidArgumentError)
            if issubclass(kind, kinds()):
                raise refusal(
                    f"This would catch the {kind.__name__} that the graph may raise when it runs, but a graph"
                    " cannot catch errors. Test for the problem with `if`, or put the `try` around the call"
                    f" of the `tf.function`. The error would come from:\n{node.source}\nIt is caught at:"
                )


class catching:
    """Watches the body of a `try` statement whose handlers catch the classes `kinds()`.

    If it `acts`, it also has a handler that does something and then raises again.
    """

    def __init__(self, kinds: Callable[[], Any], acts: bool = False) -> None:
        self._kinds, self._span = kinds, _Span()
        self._protected = Protected("`except` block") if acts else None

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        if not isinstance(error, errors.OperatorNotAllowedInGraphError):
            self._span.refuse_catching(self._kinds)
        if self._protected and error is None:
            self._protected.end_unhandled()
        # A shape error has another class while tracing than the handler was written for.
        eager = error and when_run(error)
        if eager and isinstance(eager, self._kinds()) and not isinstance(error, self._kinds()):
            raise eager from None


def handling() -> None:
    """Begin an `except` block, unless Python would not have entered it."""
    error = sys.exception()
    if isinstance(error, RecursionError):
        error = explained(error)
    if isinstance(error, (errors.OperatorNotAllowedInGraphError, Unreachable)):
        raise error


def _ignores_exception(exit_: Any) -> bool:
    """Whether a context manager's `__exit__` method never looks at its arguments."""
    if (code := getattr(exit_, "__code__", None)) is None:
        return False
    names = set(code.co_varnames[1 : code.co_argcount + bool(code.co_flags & inspect.CO_VARARGS)])
    used = [x.argval for x in dis.get_instructions(code) if x.opcode in (*dis.haslocal, *dis.hasfree)]
    # Newer Pythons load two variables with one instruction.
    return not any(names.intersection(name if type(name) is tuple else [name]) for name in used)


class _Manager:
    """A context manager that the graph's own errors would bypass."""

    def __init__(self, manager: Any) -> None:
        self._manager = manager

    def __enter__(self) -> Any:
        value = calls.converted(self._manager.__enter__)()
        self._body, self._protected = _Span(), Protected("context manager's exit")
        return value

    def __exit__(self, *exception: Any) -> Any:
        manager, is_refused = self._manager, isinstance(exception[1], errors.OperatorNotAllowedInGraphError)
        if isinstance(manager, contextlib.suppress) and not is_refused:
            self._body.refuse_catching(lambda: vars(manager)["_exceptions"])
        raising = [node for node in self._body.nodes() if isinstance(node.attrs.get("error"), _Raising)]
        if isinstance(manager, contextlib._GeneratorContextManager):
            # Only the generator's own `finally` and `with` blocks run after a failure.
            ending: Any = contextlib.nullcontext()
            is_covered = True
        else:
            is_covered = _ignores_exception(manager.__exit__)
            ending = self._protected.ending(is_always_alike=is_covered)
        with ending:
            leaving = _Span()
            swallows = calls.converted(manager.__exit__)(*exception)
            has_effects = any(node.primitive.effect & ~Effect.READ for node in leaving.nodes())
        # A `raise` runs the `finally` blocks around it first, which would be out of order.
        if raising and has_effects and (not is_covered or active.tracing.cleanups):
            raise refusal(
                "This context manager has effects when it is left, but the graph would skip them when it"
                f" raises the error from:\n{raising[0].source}\nUse `try` and `finally` instead of:"
            )
        return swallows and not is_refused and exception[0] is not Unreachable


def manager(value: Any) -> Any:
    """Return what a `with` statement should enter."""
    kind = type(value)
    is_own = kind.__module__.startswith("tailrace.") or isinstance(value, Tensor)
    return value if is_own or context.builder is None or not hasattr(kind, "__exit__") else _Manager(value)
