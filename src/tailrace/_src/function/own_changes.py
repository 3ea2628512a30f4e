"""Arguments that a function itself changes while it is traced, such as a count in a dataclass.

Each call would have a new key. Once two traces in a row have done the same work, the last serves the objects
as it left them.
"""

from __future__ import annotations

import contextlib
import weakref
from typing import Any, NamedTuple

from tailrace._src.function.keys import Call, CallKey
from tailrace._src.function.sameness import same_work
from tailrace._src.function.traces import Trace
from tailrace._src.function.tracing import Request


class _Left(NamedTuple):
    key: CallKey
    objects: list[weakref.ref[Any]]
    trace: Trace
    is_settled: bool


def _objects(call: Call) -> list[weakref.ref[Any]]:
    found = []
    for value in call.structures:
        with contextlib.suppress(TypeError):
            found.append(weakref.ref(value))
    return found


class OwnChanges:
    """What the last trace of one function made of its arguments."""

    def __init__(self) -> None:
        self._left: _Left | None = None

    def _as_left(self, request: Request) -> _Left | None:
        if (left := self._left) is None or left.key != request.key:
            return None
        objects = _objects(request.call)
        is_same = len(objects) == len(left.objects) and all(a() is b() for a, b in zip(objects, left.objects))
        return left if is_same else None

    def trace_for(self, request: Request) -> Trace | None:
        """Return the trace that serves a call because it has itself changed the arguments."""
        left = self._as_left(request)
        if (
            left is None
            or not left.is_settled
            or not left.trace.captured_cells.isdisjoint(request.call.cells)
        ):
            return None
        return left.trace

    def note(self, request: Request, trace: Trace) -> None:
        """Hear of a new trace for a call."""
        before, self._left = self._as_left(request), None
        is_shared = not (trace.is_transient or trace.pinned or trace.landmarks is not None)
        if not is_shared or request.options.input_signature or not (objects := _objects(request.call)):
            return
        key = CallKey(request.key.parameters, Call(request.call.abstract).keys(request.values))
        if key != request.key:
            is_settled = (
                before is not None
                and before.trace.results.key == trace.results.key
                and same_work(before.trace.program.closure, trace.program.closure)
            )
            self._left = _Left(key, objects, trace, is_settled)
