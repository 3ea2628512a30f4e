"""The three functions through which a driver reaches Python, and what may happen to its variables meanwhile.

A loop *pauses* now and then between two iterations. It runs signal handlers, gives a turn to the threads that
wait for its variables, and takes up what was assigned to them. A signal handler may also start in the Python
of any site. Its first use of a variable then recalls the call's cells.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import threading
from collections.abc import Iterator
from typing import Any

from tailrace._src.core import hooks
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I32, I64, PTR, IRFunction, IRModule
from tailrace._src.native.jit.system import system
from tailrace._src.native.python import borrowing, cpython_abi, objects
from tailrace._src.native.python.tables import CallRecord

# Work of this many cycles is done without the GIL.
_LONG_WORK = 100_000
# A pause may have to wait for the GIL. So a loop runs this many times as long as its last pause took, within
# these bounds in nanoseconds. If a thread waits for a variable, it runs only as long as that pause took.
_RUN_PER_PAUSE, _SHORTEST_RUN, _LONGEST_RUN = 20, 5_000_000, 250_000_000

_newest_record = ctypes.c_int64()
# Its `error` is the exception that has ended this thread's loop, until the cleanups begin.
_deferred = threading.local()
# It runs no Python, in which another signal handler could start.
_defer = functools.partial(setattr, _deferred, "error")


def raise_deferred() -> list[Any]:
    """Raise what `tr_poll_deferring` has put aside, if anything."""
    if (error := vars(_deferred).pop("error", None)) is not None:
        raise error
    return []


def register(k: IRFunction, call: CallRecord) -> None:
    """Make a new record known to `_recall`."""
    newest = k.external("tr_newest_record")
    call.older, newest[0] = newest[0], call


def _release_gil(k: IRFunction, call: CallRecord) -> None:
    with k.when(call.thread.eq(0)):
        call.thread = k.call("PyEval_SaveThread", PTR)


@contextlib.contextmanager
def _in_python(k: IRFunction, call: CallRecord) -> Iterator[None]:
    call.in_python = system().this_thread(k)
    yield
    call.in_python = 0


def _define_poll(module: IRModule) -> None:
    with module.function("tr_poll", I64, CallRecord) as k:
        (call,), start = k.parameters, system().nanoseconds(k)
        run, last_pause = start - call.pause_end, call.pause_length
        # The portable entry could ask only with the GIL, so there the queue waits for the usual pause.
        is_wanted = borrowing.has_cells(call) & (not cpython_abi.is_portable() and borrowing.others_wait(k))
        usual_run = k.max(last_pause * _RUN_PER_PAUSE, _SHORTEST_RUN)
        due = k.select(is_wanted | call.thread.eq(0), last_pause, usual_run)
        with k.when(run > k.min(due, _LONGEST_RUN)):
            k.call("tr_hold", None, call)
            with _in_python(k, call):
                has_raised = k.call("PyErr_CheckSignals", I32).ne(0)
            k.return_if(has_raised, 1)
            objects.lock(k)
            with k.when(borrowing.others_wait(k) | k.call("tr_is_outdated", I64, call).ne(0)):
                k.call("tr_recall", None, call)
            status = k.call("tr_resume", I64, call)
            objects.unlock(k)
            k.return_if(status.ne(0), 1)
            call.pause_end = end = system().nanoseconds(k)
            call.pause_length = end - start
        # In a loop that calls Python, Python sees to the switching of threads.
        with k.when(call.has_called_python.eq(0)):
            _release_gil(k, call)
        call.has_called_python = 0
        k.ret(0)


def _define_poll_deferring(module: IRModule) -> None:
    # Like `tr_poll`, but an exception is put aside, and the result is then negative.
    with module.function("tr_poll_deferring", I64, PTR) as k:
        (call,) = k.parameters
        k.return_if(k.call("tr_poll", I64, call).eq(0), 0)
        parts = k.alloca(I64, 3)
        for name in ("PyErr_Fetch", "PyErr_NormalizeException"):
            k.call(name, None, *(parts.at(i, I64) for i in range(3)))
        k.call(
            "PyException_SetTraceback",
            I32,
            parts.pointer(1),
            k.select(parts[2].eq(0), k.external("tr_none"), parts.pointer(2)),
        )
        kept = k.call(
            "PyObject_Vectorcall", PTR, k.external("tr_defer"), parts.at(1, I64), 1, k.value(0, PTR)
        )
        for part in (kept, *map(parts.pointer, range(3))):
            k.call("Py_DecRef", None, part)
        k.return_if(kept.eq(0), 1)
        k.ret(k.select(objects.call_locked(k, "tr_resume", I64, call).eq(0), k.value(-1), k.value(1)))


def _define_host(module: IRModule) -> None:
    with module.function("tr_host", I64, CallRecord, I64, PTR, I64) as k:
        call, site, words, uses_variables = k.parameters
        k.call("tr_hold", None, call)
        call.has_called_python = 1
        with k.when(uses_variables.ne(0)):
            objects.call_locked(k, "tr_recall", None, call)
        text = k.alloca(I32)
        text.store(k.value(int.from_bytes(b"LLL\0", "little"), I32))
        signature = "ptr (ptr, ptr, ...) @PyObject_CallFunction"
        module.declarations["PyObject_CallFunction"] = "declare ptr @PyObject_CallFunction(ptr, ptr, ...)"
        arguments = call.handler, text, site, words.to(I64), call.to(I64)
        with _in_python(k, call):
            error = k.emit(PTR, f"call {signature}({', '.join(map(str, arguments))})")
        k.return_if(error.eq(0), 1)
        with k.when(error.ne(k.external("tr_none"))):
            k.call("PyErr_SetObject", None, objects.type_of(error), error)
            k.call("Py_DecRef", None, error)
            k.ret(1)
        k.call("Py_DecRef", None, error)
        k.ret(objects.call_locked(k, "tr_resume", I64, call))


def define(module: IRModule) -> None:
    """Add these functions to the entry's module."""
    with module.function("tr_hold", None, CallRecord) as k:
        (call,) = k.parameters
        with k.when(call.thread.ne(0)):
            k.call("PyEval_RestoreThread", None, call.thread)
            call.thread = 0

    with module.function("tr_busy", None, CallRecord, I64) as k, k.when(k.parameters[1] > _LONG_WORK):
        _release_gil(k, k.parameters[0])

    # The test is native, so that no thread can run between it and the recall.
    with module.function("tr_recall_from", None, CallRecord, I64) as k:
        call, thread = k.parameters
        with k.when(call.in_python.eq(thread)):
            k.call("tr_recall", None, call)

    _define_poll(module)
    _define_poll_deferring(module)
    _define_host(module)


def _records() -> Iterator[int]:
    call = _newest_record.value
    while call:
        yield call
        call = CallRecord.older.in_memory(call).value


@functools.cache
def _recall_from() -> Any:
    return ctypes.PYFUNCTYPE(None, ctypes.c_int64, ctypes.c_uint64)(linker.address_of("tr_recall_from"))


def _recall(thread: int) -> None:
    for call in _records():
        _recall_from()(call, thread)


@hooks.after_fork.add
def _after_fork() -> None:
    # A new thread may get the id of one that is not in the child.
    own = ctypes.c_int64(threading.get_ident()).value
    for call in _records():
        if (word := CallRecord.in_python.in_memory(call)).value != own:
            word.value = 0


linker.provide_later("tr_defer", functools.partial(id, _defer))
linker.provide_later("tr_newest_record", functools.partial(ctypes.addressof, _newest_record))
hooks.recall_cells.append(_recall)
