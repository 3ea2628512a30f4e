"""The way from Python into compiled code and back. One native function serves every graph, led by a table.

It has the operands checked and borrowed, runs the graph and wraps the results.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace._src.core.tensor import Cell, EagerTensor
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I32, I64, PTR, IRFunction, IRModule
from tailrace._src.native.python import borrowing, cpython_abi, objects, pauses
from tailrace._src.native.python.tables import Borrowed, CallRecord, Table, TypeRow
from tailrace._src.native.runtime import heap, panels

# Smaller results are copied into NumPy's own memory.
_MOST_COPIED = 2048
_FASTCALL = 0x80
# Its place in NumPy's table of C functions.
_NEW_FROM_DESCR = 94

_idle = linker.immortal(ctypes.c_int64())


def _idle_call(k: IRFunction) -> CallRecord:
    """Return the record that the next call will use, or null if there is no memory for one."""
    idle = k.external("tr_idle")
    with k.when(idle[0].eq(0), rare=True):
        idle[0] = call = CallRecord(heap.new_record(k, CallRecord))
        with k.when(call.ne(0)):
            pauses.register(k, call)
    return CallRecord(idle.pointer())


def _define_results(module: IRModule) -> None:
    # A block goes back to the record that made it. Any other would gather ever more that it never asks for.
    with module.function("tr_free_result", None, PTR) as k:
        (owner,) = k.parameters
        block = heap.Header(k.call("PyCapsule_GetPointer", PTR, owner, k.value(0, PTR)))
        objects.lock_unless_exiting(k)
        maker, idle = k.call("PyCapsule_GetContext", PTR, owner), k.slot(k.external("tr_idle").pointer())
        with k.forever() as done:
            k.jump_if(idle.get().eq(maker) | idle.get().eq(0), done)
            idle.set(CallRecord(idle.get()).next_idle)
        # One that is not idle may be in use on another thread.
        heap.keep_only_if(block, idle.get().ne(0))
        k.call("tr_release", None, maker, block)
        objects.unlock(k)

    # Makes a tensor of a block and its sizes.
    with module.function("tr_wrap", PTR, CallRecord, TypeRow, PTR) as k:
        call, row, word = k.parameters
        block, size, null = word.pointer(), k.slot(row.item_size), k.value(0, PTR)
        with k.loop(0, row.rank) as axis:
            size.set(size.get() * word[axis + 1])
        is_copied = size.get() <= _MOST_COPIED
        k.call("Py_IncRef", None, row.descr)
        shape = row.rank.to(I32), word.at(1, I64), null
        kind, data = (k.external("tr_array"), row.descr), k.select(is_copied, null, block)
        array = k.call("PyArray_NewFromDescr", PTR, *kind, *shape, data, k.value(0, I32), null)
        k.return_if(array.eq(0), 0)
        with k.when(is_copied) as otherwise:
            k.copy(objects.ndarray(array).data, block, size.get())
            k.call("tr_release", None, call, block)
            otherwise()
            owner = k.call("PyCapsule_New", PTR, block, null, k.address("tr_free_result"))
            objects.ndarray(array).base = owner
            with k.when(owner.eq(0)):
                k.call("Py_DecRef", None, array)
                k.ret(0)
            k.call("PyCapsule_SetContext", I32, owner, call)
            heap.hand_out(heap.Header(block))
        tensor = k.call("PyType_GenericAlloc", PTR, k.external("tr_tensor"), 0)
        with k.when(tensor.eq(0)):
            k.call("Py_DecRef", None, array)
            k.ret(0)
        k.call("Py_IncRef", None, row.dtype)
        objects.fill(tensor, objects.slot(k, "_value"), array)
        objects.fill(tensor, objects.slot(k, "dtype"), row.dtype)
        k.ret(tensor)


def _define_launch(module: IRModule) -> None:
    # Returns a list of tensors, or the only one if `alone`, or NotImplemented if the operands do not fit.
    with module.function("tr_launch", PTR, PTR, PTR, PTR, I64) as k:
        table, handler, operands, alone = k.parameters
        table = Table(objects.bytes_data(table))
        constants = table.at(table.constants, I64)
        panels.review_if_due(k, panels.sites_of(constants), operands, table.operands)
        call = _idle_call(k)
        with k.when(call.eq(0), rare=True):
            k.ret(k.call("PyErr_NoMemory", PTR))
        idle, result = k.external("tr_idle"), k.slot(0, PTR)
        idle[0] = call.next_idle
        words = k.emit(PTR, f"alloca i64, {table.words + table.operands * Borrowed.WORDS}")
        borrowed = words.at(table.words, I64)
        with k.when(table.cells.ne(0)):
            k.clear(borrowed, table.operands * (8 * Borrowed.WORDS))
            call.in_use = 0
        call.handler, call.table, call.arguments = handler, table, operands
        call.words, call.borrowed = words, borrowed
        status, done = k.call("tr_borrow", I64, call), k.label()
        with k.when(status.eq(borrowing.UNFIT)):
            result.set(k.external("tr_not_implemented"))
            k.call("Py_IncRef", None, result.get())
        k.jump_if(status.ne(0), done)
        objects.unlock(k)
        status = k.call(table.code, I64, words.at(table.hidden, I64), constants, call)
        k.call("tr_hold", None, call)
        objects.lock(k)
        k.call("tr_return", None, call)
        with k.when(call.was_recalled.ne(0), rare=True):
            k.call("tr_unpin", None, call)
        k.jump_if(status.ne(0), done)
        # The operands have one word more than they have sizes, and their rows have `TypeRow.WORDS` more.
        rows, row_words = table.at(table.first_result, I64), table.first_result - Table.WORDS
        word = k.slot(words.at(row_words - table.operands * (TypeRow.WORDS - 1), I64))
        with k.when(alone.ne(0)):
            result.set(k.call("tr_wrap", PTR, call, rows, word.get()))
            k.jump(done)
        result.set(k.call("PyList_New", PTR, table.results))
        k.jump_if(result.get().eq(0), done)
        with k.loop(0, table.results) as i:
            tensor = k.call("tr_wrap", PTR, call, row := TypeRow.nth(rows, i), word.get())
            objects.fill_item(result.get(), i, tensor)
            with k.when(tensor.eq(0)):
                k.call("Py_DecRef", None, result.get())
                result.set(0)
                k.jump(done)
            word.set(word.get().at(row.rank + 1, I64))
        k.jump(done, done)
        with k.when(result.get().eq(0), rare=True):
            k.call("tr_sweep", None, call)
        call.next_idle, idle[0] = idle[0], call
        k.ret(result.get())

    # launch(table, handler, *operands)
    with module.function("tr_entry", PTR, PTR, PTR, I64) as k:
        _, arguments, _ = k.parameters
        table, handler, operands = arguments.pointer(0), arguments.pointer(1), arguments.at(2, I64)
        k.ret(objects.call_locked(k, "tr_launch", PTR, table, handler, operands, 0))


def _define(module: IRModule) -> None:
    for part in (borrowing.define, pauses.define, _define_results, _define_launch):
        part(module)


_OBJECTS = {
    "tr_array": np.ndarray,
    "tr_tensor": EagerTensor,
    "tr_cell": Cell,
    "tr_none": None,
    "tr_not_implemented": NotImplemented,
}
for _name, _value in _OBJECTS.items():
    linker.provide_later(_name, functools.partial(id, _value))
linker.provide_later("tr_idle", functools.partial(ctypes.addressof, _idle))
linker.provide_later("PyArray_NewFromDescr", functools.partial(cpython_abi.numpy_function, _NEW_FROM_DESCR))
linker.library(
    _define,
    "tr_entry",
    "tr_launch",
    "tr_host",
    "tr_poll",
    "tr_poll_deferring",
    "tr_busy",
    "tr_recall_from",
    "tr_resize",
)


class MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_DEFINITION = linker.immortal(MethodDefinition(b"launch", None, _FASTCALL, None))


@functools.cache
def launcher() -> Callable[..., Any]:
    """Return `launch(table, handler, *operands)`. The caller must pass as many operands as the table has."""
    _DEFINITION.code = linker.address_of("tr_entry")
    new = cpython_abi.function("PyCFunction_NewEx", ctypes.py_object, *[ctypes.c_void_p] * 3)
    return new(ctypes.addressof(_DEFINITION), None, None)  # type: ignore[no-any-return]
