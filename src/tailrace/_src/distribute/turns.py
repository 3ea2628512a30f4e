"""Runs a function once for each replica of one process, so that the replicas can meet in the middle.

Each replica has a thread, but only to keep its Python stack: they take turns, in order, and write to one
graph. A turn ends at a meeting or at the end of the function.
"""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Sequence
from typing import Any

from tailrace._src.autograph.state import active
from tailrace._src.core.context import attributed_to, context, current_line, using
from tailrace._src.core.source import located
from tailrace._src.values.names import _scopes

_UNEVEN = "Every replica must make the same calls of `all_reduce`, `apply_gradients` and the like, in order."
_NESTED = (
    "The replicas of a `MirroredStrategy` cannot meet inside a tensor branch or loop, or inside a"
    " `tf.function` that the replica's function calls. Move this call out of it, and put `tf.function` and"
    " loops around `strategy.run`."
)


class _Cancelled(BaseException):
    """Unwinds a replica after another has failed."""


class Turns:
    """One run of several replicas."""

    def __init__(self, count: int) -> None:
        self._builder = context.builder
        self._turn, self._changed = 0, threading.Condition()
        self._running = list(range(count))
        self._offers: list[Any] = []
        self._results: list[Any] = [None] * count
        self._outcome: Any = None
        self._error: BaseException | None = None

    def run(self, function: Callable[[int], Any]) -> list[Any]:
        """Return `function(index)` for each replica. The first runs on this thread."""
        builder, source, tracing, prefixes = (
            context.builder,
            context.source,
            active.tracing,
            _scopes.prefixes[:],
        )

        def follow(index: int) -> None:
            active.tracing, _scopes.prefixes = tracing, prefixes[:]
            with using(builder), attributed_to(source):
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

    def meet(self, index: int, value: Any, combine: Callable[[Sequence[Any]], Any]) -> Any:
        """Wait until every replica has brought a value, and return `combine(values)`."""
        if context.builder is not self._builder:
            raise RuntimeError(located(_NESTED, current_line()))
        self._offers.append(value)
        if index == self._running[-1]:
            offers, self._offers = self._offers, []
            if len(offers) < len(self._results):
                self._fail(RuntimeError(located(_UNEVEN, current_line())))
            else:
                try:
                    self._outcome = combine(offers)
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
                    self._fail(RuntimeError(_UNEVEN))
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
