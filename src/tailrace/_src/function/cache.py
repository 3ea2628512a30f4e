"""The traces of one function: finding one for a call, making it if need be, and saying why."""

from __future__ import annotations

import collections
import functools
import os
import threading
import weakref
from typing import Any

from tailrace._src.core.context import context, current_line
from tailrace._src.core.source import located
from tailrace._src.core.tracebacks import warn
from tailrace._src.function import keys
from tailrace._src.function.keys import Call, Key
from tailrace._src.function.locking import TracingLock
from tailrace._src.function.printing import differences
from tailrace._src.function.shortcuts import Shortcuts
from tailrace._src.function.tracing import Request, Trace, caller_retraces, make_trace
from tailrace._src.values.streams import Retraces

# A function keeps this many traces. The oldest makes way for a new one.
TRACE_LIMIT = 256
# Tracing this many times within so many calls earns a warning.
_FREQUENT_TRACES, _FREQUENT_CALLS = 5, 10

_FIX_STALE = "Keep the value in a `tf.Variable`, or pass it as a tensor."
_FIX_PINNED = "Pass the same variables each time, or use each variable only through its argument."


class RetracingWarning(UserWarning):
    """A function is traced for most of its calls, which is slow."""


def _pinned(key: Key, call: Call) -> Key:
    """Return the key of a trace that serves only this call's variables."""
    return key, tuple(call.cells)


def _evict(cache: weakref.ref[TraceCache], slot: Key, _: object) -> None:
    if (alive := cache()) is not None:
        alive._drop(slot)


class TraceCache:
    """Finding a trace takes no lock. Making one takes this function's own."""

    def __init__(self) -> None:
        self.traces: dict[Key, Trace] = {}
        # Also has the keys that a more general trace was found to serve.
        self.dispatch: dict[Key, Trace] = {}
        self.calls = self.trace_count = 0
        self.shortcuts = Shortcuts()
        self.reasons: collections.deque[str] = collections.deque(maxlen=TRACE_LIMIT)
        self._general: dict[Key, Trace] = {}
        self._watches: dict[Key, list[weakref.ref[Any]]] = {}
        self._last_key: Key = None
        self._traced_at: collections.deque[int] = collections.deque(maxlen=_FREQUENT_TRACES)
        self._warned: set[Any] = set()
        self._streams = Retraces()
        self._reset_lock()
        _CACHES.add(self)

    def _reset_lock(self) -> None:
        self._lock = TracingLock()
        self._in_progress: list[tuple[int, Key]] = []

    def find(self, key: Key, call: Call) -> Trace | None:
        """Return the trace that is known to serve a call."""
        trace = self.dispatch.get(key)
        if call.cells and (trace is None or not trace.captured_cells.isdisjoint(call.cells)):
            return self.dispatch.get(_pinned(key, call))
        return trace

    def is_certain(self, trace: Trace) -> bool:
        """Whether every call that fits a trace is meant for it, and not for a more specific one."""
        return self.traces.get(trace.key) is trace and (
            len(self.traces) == 1 or trace.key not in self._general
        )

    def is_fresh(self, trace: Trace, name: str) -> bool:
        """Check a trace's guards, warning of any change. Return whether the trace is still to be used."""
        for guard in trace.guards:
            if guard.is_stale():
                if guard.retraces or caller_retraces():
                    return False
                trace.guards = tuple(other for other in trace.guards if other is not guard)
                if guard.place not in self._warned:
                    self._warned.add(guard.place)
                    warn(guard.warning(name))
        return True

    def obtain(self, request: Request) -> Trace:
        """Return a trace for a call: one that covers it, or else a new one."""
        with self._lock:
            key, call, options = request.key, request.call, request.options
            trace = self.find(key, call) or self._find_general(key, call)
            if trace is not None and self.is_fresh(trace, options.name):
                return trace
            if trace is not None:
                changes = [guard.change() for guard in trace.guards if guard.is_stale()]
                reason, fix, key = "; ".join(changes), _FIX_STALE, trace.key
                self._drop(_pinned(key, call) if self.traces.get(key) is not trace else key)
            else:
                reason, fix = self._explain(key)
                key = self._generalized(key) if options.reduce_retracing else key
            trace = self._trace(request._replace(key=key))
            self.trace_count += 1
            self.reasons.append(reason)
            self._last_key = key
            if not trace.is_transient:
                self._add(trace, call)
            if context.builder is None and not call.abstract:
                self._warn_if_frequent(options.name, reason, fix)
            return trace

    def _trace(self, request: Request) -> Trace:
        task = threading.get_ident(), request.key
        if task in self._in_progress:
            message = (
                f"`{request.options.name}` calls itself with the same kind of arguments while it is traced,"
                " so tracing would never end. Bound the recursion with a Python argument, or use a loop."
            )
            raise RecursionError(located(message, current_line()))
        self._in_progress.append(task)
        try:
            trace = make_trace(request, is_first=not self.trace_count)
            self._streams.carry_on(trace.key, trace.program.closure.captured)
            return trace
        finally:
            self._in_progress = self._in_progress[:-1]

    def _find_general(self, key: Key, call: Call) -> Trace | None:
        best = None
        for slot, trace in list(self._general.items()):
            if slot is trace.key:
                serves = trace.captured_cells.isdisjoint(call.cells)
            else:
                serves = slot[1] == tuple(call.cells)
            if serves and keys.is_subtype(key, trace.key):
                best = trace if best is None or keys.is_subtype(trace.key, best.key) else best
        if best is not None:
            if len(self.dispatch) >= 8 * TRACE_LIMIT:
                self.dispatch = self.traces.copy()
            self.dispatch[key if self.traces.get(best.key) is best else _pinned(key, call)] = best
        return best

    def _generalized(self, key: Key) -> Key:
        for trace in list(self.traces.values()):
            key = keys.supertype(key, trace.key) or key
        return key

    def _add(self, trace: Trace, call: Call) -> None:
        is_pinned = trace.pinned or (bool(call.cells) and trace.key in self.traces)
        slot = _pinned(trace.key, call) if is_pinned else trace.key
        needed = call.objects + [cell for _, cell in call.cells.values() if is_pinned]
        if len(self.traces) >= TRACE_LIMIT:
            self._drop(next(iter(self.traces.copy())))
        evict = functools.partial(_evict, weakref.ref(self), slot)
        self._watches[slot] = [weakref.ref(x, evict) for x in needed]
        self.traces[slot] = trace
        if keys.is_general(trace.key):
            self._general[slot] = trace
        # The new trace may suit some calls better than the one that they were sent to.
        self.dispatch = self.traces.copy()
        self.shortcuts.clear()

    def _drop(self, slot: Key) -> None:
        """Forget a trace. The garbage collector may call this at any time, on any thread."""
        for table in (self.traces, self._general, self._watches):
            table.pop(slot, None)
        self.dispatch = self.traces.copy()
        self.shortcuts.clear()

    def _explain(self, key: Key) -> tuple[str, str]:
        """Say how a key differs from the nearest that was traced, and how to avoid that."""
        if self._last_key is None:
            return "first call", ""
        recent = [self._last_key, *(trace.key for trace in list(self.traces.values())[:-17:-1])]
        alike = [old for old in recent if old[1] is key[1]] or recent
        found = min((differences(key, old) for old in alike), key=len)
        if found:
            more = f"; and {len(found) - 4} more" if len(found) > 4 else ""
            return "; ".join(text for text, _ in found[:4]) + more, found[0][1]
        if any(not keys.is_tensor(leaf) and leaf[0] == keys.VARIABLE for leaf in keys.leaves(key)):
            return "other variables, in a function that depends on which they are", _FIX_PINNED
        return "the earlier trace was not kept", "Pass tensors as arguments, instead of closing over them."

    def _warn_if_frequent(self, name: str, reason: str, fix: str) -> None:
        self._traced_at.append(calls := self.calls + self.shortcuts.served.value)
        if len(self._traced_at) < _FREQUENT_TRACES or calls - self._traced_at[0] >= _FREQUENT_CALLS:
            return
        if RetracingWarning not in self._warned:
            self._warned.add(RetracingWarning)
            text = f"`{name}` has been traced {self.trace_count} times, and retracing is slow."
            warn(RetracingWarning(f"{text} The last reason was {reason}. {fix}"))


_CACHES: weakref.WeakSet[TraceCache] = weakref.WeakSet()


def _after_fork() -> None:
    # A thread that was tracing does not exist in the child, so it would never release its lock.
    for cache in _CACHES:
        cache._reset_lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

EXPORTS = {"RetracingWarning": "RetracingWarning"}
