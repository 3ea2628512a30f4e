"""Runs a function eagerly once for each replica of one process, so that they can meet in the middle.

Each replica has a thread, but only to keep its Python stack: they take turns, in order. A turn ends at a
meeting or at the end of the function.
"""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable
from typing import Any

from tailrace._src.core.context import at_user_line, context
from tailrace._src.core.primitive import Effect, Primitive
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.distribute.values import add_all
from tailrace._src.primitives.convert import convert

UNEVEN = "Every replica must make the same calls of `all_reduce`, `apply_gradients` and the like, in order."
OUTSIDE = "`all_reduce` and its gradient can be computed only inside `strategy.run`."
_ALONE = (
    "In a graph, the replicas of a `MirroredStrategy` cannot meet inside `py_function`, or to compute a"
    " variable's initial value. Call `all_reduce` before the first, and `assign` its result for the second."
)


def _meet(x: Array) -> Array:
    replica = context.replica
    if replica is None or replica._threads is None:
        raise RuntimeError(at_user_line(_ALONE if replica else OUTSIDE))
    return replica._threads.meet(replica._index, convert(x))._value  # type: ignore[no-any-return]


# The sum of every replica's operand. The others run meanwhile, so it counts as a callback. In a graph that
# holds all the replicas, `interleave` replaces it.
MEET = Primitive("meet", lambda x: x, _meet, effect=Effect.CALLBACK, is_private=True, never_fails=True)


class _Cancelled(BaseException):
    """Unwinds a replica after another has failed."""


class ReplicaThreads:
    """One run of several replicas."""

    def __init__(self, count: int) -> None:
        self._turn, self._changed = 0, threading.Condition()
        self._running = list(range(count))
        self._offers: list[Tensor] = []
        self._results: list[Any] = [None] * count
        self._outcome: Any = None
        self._error: BaseException | None = None

    def run(self, function: Callable[[int], Any]) -> list[Any]:
        """Return `function(index)` for each replica. The first runs on this thread."""
        prefixes = context.name_prefixes

        def follow(index: int) -> None:
            context.name_prefixes = prefixes
            self._play(function, index)

        threads = [
            threading.Thread(target=contextvars.copy_context().run, args=(follow, i), daemon=True)
            for i in self._running[1:]
        ]
        for thread in threads:
            thread.start()
        self._play(function, 0)
        for thread in threads:
            thread.join()
        if self._error is not None:
            raise self._error
        return self._results

    def meet(self, index: int, value: Tensor) -> Any:
        """Wait until every replica has brought a value, and return their sum."""
        self._offers.append(value)
        if index == self._running[-1]:
            offers, self._offers = self._offers, []
            if len(offers) < len(self._results):
                self._fail(RuntimeError(at_user_line(UNEVEN)))
            else:
                try:
                    self._outcome = add_all(offers)
                except Exception as error:
                    self._fail(error)
        self._pass_on(index)
        self._wait(index)
        if self._error is not None:
            raise _Cancelled
        return self._outcome

    def _play(self, function: Callable[[int], Any], index: int) -> None:
        try:
            self._wait(index)
            if self._error is None:
                self._results[index] = function(index)
                if self._offers:
                    self._fail(RuntimeError(UNEVEN))
        except BaseException as error:
            self._fail(error)
        # An interrupt may have come while it was another's turn.
        self._wait(index)
        self._running.remove(index)
        self._pass_on(index)

    def _fail(self, error: BaseException) -> None:
        if self._error is None:
            self._error = error

    def _wait(self, index: int) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._turn == index)

    def _pass_on(self, index: int) -> None:
        with self._changed:
            self._turn = next((i for i in self._running if i > index), min(self._running, default=-1))
            self._changed.notify_all()
