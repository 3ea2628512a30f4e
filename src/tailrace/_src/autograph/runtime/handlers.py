"""`try` and `with`. A graph cannot catch an error, so a handler that might have to is refused."""

from __future__ import annotations

import contextlib
import dis
import inspect
import sys
from collections.abc import Callable
from typing import Any

from tailrace._src.autograph.libraries import is_own_class
from tailrace._src.autograph.runtime import calls, failures
from tailrace._src.autograph.runtime.cleanups import Protected, with_inner
from tailrace._src.autograph.state.journal import cell_value, cells_of
from tailrace._src.autograph.state.tracing import Unreachable, active, refusal
from tailrace._src.autograph.values.numbers import Number
from tailrace._src.core import errors
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import when_run
from tailrace._src.core.graph import Node
from tailrace._src.core.primitive import Effect
from tailrace._src.core.tensor import Tensor


class finally_:
    """Runs a `finally` block. While a generator `yields` before it, the code that runs is not inside it."""

    def __init__(self, body: Callable[[], None], yields: bool = False) -> None:
        self.body, self._yields = body, yields
        self._pending = [] if yields else active.tracing.cleanups
        self._protected = Protected("`finally` block")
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


class _AddedNodes:
    """The nodes that are added to the current graph from now on."""

    def __init__(self) -> None:
        self._builder = context.builder
        self._start = len(self._builder.nodes) if self._builder else 0

    def nodes(self) -> list[Node]:
        return list(with_inner(self._builder.nodes[self._start :])) if self._builder else []

    def refuse_catching(self, kinds: Callable[[], Any]) -> None:
        for node in filter(failures.can_fail, self.nodes()):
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
        self._kinds, self._span = kinds, _AddedNodes()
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
        error = failures.explained(error)
    if isinstance(error, (errors.OperatorNotAllowedInGraphError, Unreachable)):
        raise error


def _ignores_exception(exit_: Any) -> bool:
    """Whether a context manager's `__exit__` method never looks at its arguments."""
    if (code := getattr(exit_, "__code__", None)) is None:
        return False
    count = code.co_argcount + (1 if code.co_flags & inspect.CO_VARARGS else 0)
    names = set(code.co_varnames[1:count])
    used = [x.argval for x in dis.get_instructions(code) if x.opcode in (*dis.haslocal, *dis.hasfree)]
    # Newer Pythons load two variables with one instruction.
    return not any(names.intersection(name if type(name) is tuple else [name]) for name in used)


class _Manager:
    """A context manager that the graph's own errors would bypass."""

    def __init__(self, manager: Any) -> None:
        self._manager = manager

    def __enter__(self) -> Any:
        value = calls.converted(self._manager.__enter__)()
        self._body, self._protected = _AddedNodes(), Protected("context manager's exit")
        return value

    def __exit__(self, *exception: Any) -> Any:
        manager, is_refused = self._manager, isinstance(exception[1], errors.OperatorNotAllowedInGraphError)
        if isinstance(manager, contextlib.suppress) and not is_refused:
            self._body.refuse_catching(lambda: vars(manager)["_exceptions"])
        raising = [x for x in self._body.nodes() if isinstance(x.attrs.get("error"), failures.Raising)]
        if isinstance(manager, contextlib._GeneratorContextManager):
            # Only the generator's own `finally` and `with` blocks run after a failure.
            ending: Any = contextlib.nullcontext()
            is_covered = True
        else:
            is_covered = _ignores_exception(manager.__exit__)
            ending = self._protected.ending(is_always_alike=is_covered)
        with ending:
            leaving = _AddedNodes()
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
    is_own = is_own_class(kind) or isinstance(value, Tensor)
    return value if is_own or context.builder is None or not hasattr(kind, "__exit__") else _Manager(value)
