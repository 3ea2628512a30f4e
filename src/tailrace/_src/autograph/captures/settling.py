"""Decides, when a trace ends, which of its reads a later call must check.

A place that the traced code has itself changed is no reason to trace again, or a count of traces would never
stop. But if the code made use of what was there before, the change may be set-up on first use, and the
function is traced once more to see what later calls do.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from types import CellType, FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.autograph.captures import following
from tailrace._src.autograph.captures.inputs import is_current
from tailrace._src.autograph.captures.reads import (
    FETCH,
    MISSING,
    SUMMARIES,
    Access,
    OuterRead,
    Reads,
    is_data,
    is_symbolic,
    own_parts,
)
from tailrace._src.autograph.captures.scanning import CodeScan, callables_in
from tailrace._src.autograph.state.journal import OPAQUE, SEQUENCE, Change, TracedBlock
from tailrace._src.autograph.state.tracing import Tracing
from tailrace._src.core.tensor import SymbolicTensor
from tailrace._src.core.tree import UNBOUND
from tailrace._src.values.lifting import lift


class Settled(NamedTuple):
    """The reads to guard, those of them that are inputs of the graph, and those that may be set-up."""

    reads: list[OuterRead]
    inputs: list[OuterRead]
    set_up: list[OuterRead]


def settle(tracing: Tracing) -> Settled:
    """Return what a trace that has just ended depends on."""
    watch, journal = tracing.watch, tracing.outside
    assert watch is not None and journal is not None
    reads = watch.reads
    for function in watch.callbacks:
        for value in _held_by(function):
            reads.pin(value)
    for read in list(reads):
        if read.parameter is not None and isinstance(read.value, np.ndarray):
            _settle_array(read, reads, journal)
        elif is_data(read.value) and read is reads.reached.get(id(read.value)) and not read.is_used:
            reads.bake_whole(read.value)
    changes = {(id(change.place.owner), change.place.key): change for change in journal.changes()}
    dropped, set_up = _only_for_callbacks(watch, tracing), []
    for read in reads:
        change = _change_to(read, changes)
        if read.parent in dropped or (change and _came_after(read, change)):
            dropped.add(read)
        elif read.has_changed():
            dropped.add(read)
            if _is_set_up(read, change):
                set_up.append(read)
                _keep_value(change)
    kept = [read for read in reads if read not in dropped]
    return Settled(kept, [read for read in kept if read.parameter is not None], set_up)


def _settle_array(read: OuterRead, reads: Reads, journal: TracedBlock) -> None:
    assert read.parameter is not None
    read.parameter._facts.pop("offered", None)
    arrays = [x for x in journal.owners() if isinstance(x, np.ndarray)]
    if not is_current(read) or any(np.may_share_memory(x, read.value) for x in arrays):
        # The code uses the array as scratch space, so the graph keeps what it held at the time.
        read.parameter = None
        reads.bake_whole(read.value)
    elif read.parameter._facts.pop("value", None) is not None:
        reads.bake_whole(read.value)


def _change_to(read: OuterRead, changes: dict[tuple[int, Any], Change]) -> Change | None:
    """Return the trace's own write to what a read has looked at, if it made one."""
    if read.step is Access.ATTRIBUTE and not isinstance(read.owner, CellType):
        return changes.get((id(read.owner), read.key))
    if isinstance(read.owner, dict):
        return (
            changes.get((id(read.owner), read.key)) if read.step in (Access.ITEM, Access.MEMBERSHIP) else None
        )
    return None if read.step is Access.ITSELF else changes.get((id(read.owner), None))


def _came_after(read: OuterRead, change: Change) -> bool:
    """Whether a read saw what the trace had written, and not what was there before."""
    if change.place.kind == SEQUENCE:
        try:
            before = FETCH[read.step](change.old, read.key)
        except (LookupError, ValueError):
            return True
    elif change.place.kind == OPAQUE:
        return True
    elif read.step is Access.MEMBERSHIP:
        before = change.old is not UNBOUND
    else:
        before = MISSING if change.old is UNBOUND else change.old
        # An attribute that the object lacked may have come from its class.
        if before is MISSING and read.step is Access.ATTRIBUTE:
            return read.value is change.new
    return bool(before != read.value) if read.step in SUMMARIES else before is not read.value


def _is_set_up(read: OuterRead, change: Change | None) -> bool:
    old = read.value
    now = change.new if change and read.step is Access.MEMBERSHIP else read.now()
    # A count may begin as a missing entry.
    if (old is MISSING or read.step is Access.MEMBERSHIP) and type(now) is int:
        return False
    if read.is_suspected:
        # Nothing tells whether such code used the old value, so only one that means "not yet" counts.
        return read.step not in SUMMARIES and (old is None or old is False or old is MISSING)
    if read.step in (Access.LENGTH, Access.KEYS, Access.CONTENTS):
        return not old
    return read.uses > 0


def _keep_value(change: Change | None) -> None:
    """Give a place that set-up has filled with a tensor of the graph the value that it has in this call."""
    if change is not None and type(change.new) is SymbolicTensor:
        # One that depends on a spec has none, and then serves this trace only.
        with contextlib.suppress(ValueError, TypeError):
            change.place.put(lift(change.new))


def _only_for_callbacks(watch: following.Watch, tracing: Tracing) -> set[OuterRead]:
    """Return the reads that a scan found only in functions which the graph calls when it runs."""
    if not watch.callbacks or not watch.scan.roots:
        return set()
    functions = [x for callback in watch.callbacks for x in callables_in(callback)]
    again = Reads(tracing)
    CodeScan(again, {x.__code__ for x in functions if isinstance(x, FunctionType)}).add(*watch.scan.roots)
    found = watch.reads.found.items()
    return {read for place, read in found if read.is_suspected and place not in again.found}


def lets_stand_ins_out(tracing: Tracing, promoted: Sequence[OuterRead]) -> bool:
    """Whether a stand-in, or a number made from one, is left where Python will look for a real value."""
    assert tracing.watch is not None and tracing.outside is not None
    held = [x for function in tracing.watch.callbacks for x in _held_by(function)]
    written = [change.new for change in tracing.outside.changes()]
    return bool(promoted) and _holds_symbols([*held, *written])


def _held_by(function: Any) -> Iterator[Any]:
    """Yield the values that a callback has taken from the trace around it."""
    for found in callables_in(function):
        if isinstance(found, MethodType):
            yield found.__self__
        elif isinstance(found, functools.partial):
            yield from (*found.args, *found.keywords.values())
        elif isinstance(found, FunctionType):
            yield from found.__defaults__ or ()
            for cell in found.__closure__ or ():
                with contextlib.suppress(ValueError):
                    yield cell.cell_contents


def _holds_symbols(value: Any, depth: int = 4) -> bool:
    """Whether a value has a part that means nothing outside the graph."""
    return is_symbolic(value) or (depth > 0 and any(_holds_symbols(x, depth - 1) for x in own_parts(value)))
