"""The traces of one function: finding one for a call, making it if need be, and saying why."""

from __future__ import annotations

import collections
import enum
import functools
import threading
import types
import weakref
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

from tailrace._src.autograph.state.originals import Pattern, pattern_of
from tailrace._src.core import hooks
from tailrace._src.core.context import at_user_line, context
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tracebacks import warn
from tailrace._src.function import keys
from tailrace._src.function.captures.guards import CaptureGuard, Test, is_same
from tailrace._src.function.captures.promotion import Promotions
from tailrace._src.function.diagnostics.printing import differences
from tailrace._src.function.keys import Call, CallKey, VariableKey
from tailrace._src.function.locking import TracingLock
from tailrace._src.function.own_changes import OwnChanges
from tailrace._src.function.program import RetracingWarning
from tailrace._src.function.shortcuts import Shortcuts
from tailrace._src.function.traces import Trace
from tailrace._src.function.tracing import Request, is_alike, make_trace, promoted_trace
from tailrace._src.values.streams import Retraces

# A function keeps this many traces. The oldest makes way for a new one.
TRACE_LIMIT = 256
# For one kind of arguments, it also keeps traces for this many earlier settings of the captured values.
_MOST_VARIANTS = 8
# Tracing this many times within so many calls earns a warning.
_FREQUENT_TRACES, _FREQUENT_CALLS = 5, 10
# The reason for a new trace compares it with this many of the latest, and lists this many differences.
_MOST_COMPARED, _MOST_LISTED = 16, 4

_LASTING = (types.FunctionType, type, enum.Enum, DType)
_FIX_STALE = "Keep the value in a `tf.Variable` and `assign` to it, or pass it as a tensor."
_FIX_IDENTITY = "Compare their values instead."
_FIX_PINNED = "Pass the same variables each time, or use each variable only through its argument."


class _Pinned(NamedTuple):
    """Where a trace is kept that serves only certain variables, or one pattern of identities."""

    key: CallKey
    cells: tuple[int, ...]
    pattern: Pattern


_Slot: TypeAlias = CallKey | _Pinned


def _listed(reasons: Sequence[str]) -> str:
    more = f"; and {len(reasons) - _MOST_LISTED} more" if len(reasons) > _MOST_LISTED else ""
    return "; ".join(reasons[:_MOST_LISTED]) + more or "a captured array lies elsewhere in memory"


def _may_come_back(guard: CaptureGuard) -> bool:
    """Whether to keep a trace that this change has made stale. It must not keep an old model alive."""
    if guard.test is Test.SAME:
        return True
    return guard.test is Test.IDENTITY and isinstance(guard.expected(), _LASTING)


def _evict(cache: weakref.ref[TraceCache], slot: _Slot, _: object) -> None:
    if (alive := cache()) is not None:
        alive._drop(slot)


class TraceCache:
    """Finding a trace takes no lock. Making one takes this function's own."""

    def __init__(self) -> None:
        self.traces: dict[_Slot, Trace] = {}
        # Also has the keys that a more general trace was found to serve.
        self.dispatch: dict[_Slot, Trace] = {}
        self.calls = self.trace_count = 0
        # The most levels of custom gradients that a caller has needed. A plain call needs none.
        self.levels = 0
        self.shortcuts = Shortcuts()
        self.reasons: collections.deque[str] = collections.deque(maxlen=TRACE_LIMIT)
        self._general: dict[_Slot, Trace] = {}
        self._watches: dict[_Slot, list[weakref.ref[Any]]] = {}
        self._last_key: CallKey | None = None
        self._traced_at: collections.deque[int] = collections.deque(maxlen=_FREQUENT_TRACES)
        self._warned: set[Any] = set()
        self._streams = Retraces()
        self._variants: dict[_Slot, list[Trace]] = {}
        self._promotions = Promotions()
        self._own_changes = OwnChanges()
        # Those of all the traces, or None if none has asked which objects its arguments are.
        self._landmarks: dict[int, Any] | None = None
        self._reset_lock()
        _CACHES.add(self)

    def _reset_lock(self) -> None:
        self._lock = TracingLock()
        self._in_progress: list[tuple[int, CallKey]] = []

    def _pinned(self, key: CallKey, call: Call) -> _Pinned:
        landmarks = self._landmarks
        pattern = () if landmarks is None else pattern_of([*call.tensors, *call.structures], landmarks)
        return tuple.__new__(_Pinned, (key, tuple(call.cells), pattern))

    def _gather_landmarks(self, new: Sequence[Trace]) -> None:
        variants = [trace for traces in self._variants.copy().values() for trace in traces]
        traces = [*self.traces.copy().values(), *variants, *new]
        asking = [trace.landmarks for trace in traces if trace.landmarks is not None]
        self._landmarks = {at: x for found in asking for at, x in found.items()} if asking else None

    def find(self, key: CallKey, call: Call) -> Trace | None:
        """Return the trace that is known to serve a call."""
        trace = self.dispatch.get(key)
        may_be_pinned = call.cells or self._landmarks is not None
        if may_be_pinned and (trace is None or not trace.captured_cells.isdisjoint(call.cells)):
            return self.dispatch.get(self._pinned(key, call))
        return trace

    def is_certain(self, trace: Trace) -> bool:
        """Whether every call that fits a trace is meant for it, and not for a more specific one."""
        if self.traces.get(trace.key) is not trace:
            return False
        return len(self.traces) == 1 or trace.key not in self._general or not keys.has_open_tensor(trace.key)

    def inputs_of(self, trace: Trace) -> Sequence[Any] | None:
        """Check a trace's guards. Return the values of its inputs, or None if it is stale."""
        if trace.levels < self.levels:
            return None
        for frozen in trace.captures.frozen:
            frozen.warn_of_changes(self._warned)
        return trace.captures.current()

    def obtain(self, request: Request) -> tuple[Trace, Sequence[Any] | None]:
        """Return a trace for a call, and its inputs: one that covers the call, or else a new one."""
        with self._lock:
            key, call, options = request.key, request.call, request.options
            stale = self.find(key, call) or self._find_general(key, call)
            own = None if stale else self._own_changes.trace_for(request)
            if own is not None and (inputs := self.inputs_of(own)) is not None:
                return own, inputs
            variants: list[Trace] = []
            if stale is None:
                reason, fix = self._explain(key)
                key = self._generalized(key) if options.reduce_retracing else key
            else:
                key = stale.key
                slot = key if self.traces.get(key) is stale else self._pinned(key, call)
                if found := self._fresh_variant(slot, stale):
                    return found
                failed = stale.captures.guards.examine()[1]
                self._promotions.note(stale.captures.guards, failed)
                reason, fix = _listed([guard.change(value) for guard, value in failed]), _FIX_STALE
                if stale.levels < self.levels and not failed:
                    reason = "a custom gradient that was left out may now be needed"
                if failed and all(_may_come_back(guard) for guard, _ in failed):
                    variants = [stale, *self._variants.get(slot, ())][:_MOST_VARIANTS]
            trace = self._trace(request._replace(key=key), stale)
            if stale is not None:
                self._drop(slot)
            self.trace_count += 1
            self.reasons.append(reason)
            self._last_key = key
            self._own_changes.note(request, trace)
            if not trace.is_transient:
                self._gather_landmarks([trace, *variants])
                self._variants[self._add(trace, call)] = variants
            if context.builder is None and not call.abstract:
                self._warn_if_frequent(options.name, reason, fix)
            # If another thread has changed a value meanwhile, this call has the one that the trace saw.
            return trace, self.inputs_of(trace)

    def _fresh_variant(self, slot: _Slot, current: Trace) -> tuple[Trace, Sequence[Any]] | None:
        """Return the trace in a slot, or an earlier one, if it fits today's captured values."""
        variants = self._variants.get(slot, [])
        for trace in (current, *variants):
            if (inputs := self.inputs_of(trace)) is not None:
                if trace is not current:
                    variants[variants.index(trace)] = current
                    for table in (self.traces, self.dispatch, self._general):
                        table.update({at: trace for at, old in table.copy().items() if old is current})
                return trace, inputs
        return None

    def _trace(self, request: Request, stale: Trace | None) -> Trace:
        task = threading.get_ident(), request.key
        if task in self._in_progress:
            message = (
                f"`{request.options.name}` calls itself with the same kind of arguments while it is traced,"
                " so tracing would never end. Bound the recursion with a Python argument, or use a loop."
            )
            raise RecursionError(at_user_line(message))
        self._in_progress.append(task)
        try:
            trace = self._retrace(request, stale) if stale else make_trace(request, self._may_set_up())
            self._streams.carry_on(trace.key, trace.program.closure.captured)
            return trace
        finally:
            self._in_progress = self._in_progress[:-1]

    def _may_set_up(self) -> bool:
        """A function may make variables on its first call, and again for a model that replaces another."""
        latest = list(self.traces.values())[-1:]
        return not self.trace_count or any(trace.captures.current() is None for trace in latest)

    def _retrace(self, request: Request, stale: Trace) -> Trace:
        """Trace a call whose captured values have changed, with as many of them promoted as can be."""
        trace, met_set_up = None, False
        changing: frozenset[Hashable] = frozenset()
        for changing in self._promotions.attempts():
            trace, met_set_up = promoted_trace(request, changing, stale)
            if trace or met_set_up:
                break
        if trace is None:
            trace, changing = make_trace(request, True, not self._is_contested(stale)), frozenset()
        # A promotion that failed because the function has changed its ways deserves another try.
        if not met_set_up and is_alike(trace, stale):
            self._promotions.keep_only(changing)
        trace.captures.learn_from(stale.captures)
        return trace

    def _is_contested(self, stale: Trace) -> bool:
        """Whether two traces each set one place up in their own way. Following it would never end."""
        others = [trace.captures.set_up for trace in list(self.traces.values()) if trace is not stale]
        return any(
            guard.path in stale.captures.set_up and guard.path in left and is_same(left[guard.path], value)
            for guard, value in stale.captures.guards.examine()[1]
            for left in others
        )

    def _find_general(self, key: CallKey, call: Call) -> Trace | None:
        best = None
        for slot, trace in list(self._general.items()):
            if slot is trace.key:
                serves = trace.captured_cells.isdisjoint(call.cells)
            else:
                serves = slot == self._pinned(trace.key, call)
            if serves and keys.is_subtype(key, trace.key):
                best = trace if best is None or keys.is_subtype(trace.key, best.key) else best
        if best is not None:
            if len(self.dispatch) >= 8 * TRACE_LIMIT:
                self.dispatch = self.traces.copy()
            self.dispatch[key if self.traces.get(best.key) is best else self._pinned(key, call)] = best
        return best

    def _generalized(self, key: CallKey) -> CallKey:
        for trace in list(self.traces.values()):
            key = keys.supertype(key, trace.key) or key
        return key

    def _add(self, trace: Trace, call: Call) -> _Slot:
        is_taken = bool(call.cells) and trace.key in self.traces
        is_pinned = trace.pinned or trace.landmarks is not None or is_taken
        slot = self._pinned(trace.key, call) if is_pinned else trace.key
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
        return slot

    def _drop(self, slot: _Slot) -> None:
        """Forget a trace. The garbage collector may call this at any time, on any thread."""
        for table in (self.traces, self._general, self._watches, self._variants):
            table.pop(slot, None)
        self.dispatch = self.traces.copy()
        self.shortcuts.clear()

    def _explain(self, key: CallKey) -> tuple[str, str]:
        """Say how a key differs from the nearest that was traced, and how to avoid that."""
        if self._last_key is None:
            return "first call", ""
        latest = list(self.traces.values())[-_MOST_COMPARED:]
        recent = [self._last_key, *(trace.key for trace in reversed(latest))]
        alike = [old for old in recent if old.parameters is key.parameters] or recent
        found = min((differences(key, old) for old in alike), key=len)
        if found:
            return _listed([text for text, _ in found]), found[0][1]
        if self._landmarks is not None:
            return "other objects, in a function that compares them with `is` or `id`", _FIX_IDENTITY
        if any(type(leaf) is VariableKey for leaf in keys.leaves(key)):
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


def forget_traces() -> None:
    """Have every function traced again, because what Python's operators do has changed."""
    for cache in list(_CACHES):
        cache._own_changes = OwnChanges()
        for slot in list(cache.traces):
            cache._drop(slot)


@hooks.after_fork.add
def _after_fork() -> None:
    # A thread that was tracing does not exist in the child, so it would never release its lock.
    for cache in _CACHES:
        cache._reset_lock()
