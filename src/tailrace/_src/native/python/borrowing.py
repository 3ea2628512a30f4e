"""How a call borrows the arrays of its operands, gives them back, and does without them for a while.

A call's cells may be *recalled* wherever it runs Python, which is only ever between two whole assignments. A
snapshot that shares a variable's memory must outlast that, so its array is pinned: whoever writes to the
variable then copies it first. When the call *resumes*, an array that was replaced is kept for as long as it
is in use.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tailrace._src.core import lending
from tailrace._src.core.arrays import CACHE_LINE, aligned_copy
from tailrace._src.core.tensor import Cell, EagerTensor
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I32, I64, PTR, IRFunction, IRModule, V
from tailrace._src.native.jit.system import system
from tailrace._src.native.python import cpython_abi, objects
from tailrace._src.native.python.objects import ndarray, references, type_of
from tailrace._src.native.python.tables import (
    IS_CELL,
    IS_HIDDEN,
    IS_OPEN,
    IS_WRITTEN,
    Borrowed,
    CallRecord,
    TypeRow,
    each_operand,
)
from tailrace._src.native.runtime import heap

# What `tr_borrow` returns if the operands do not fit the graph. 0 is success, and 1 an exception.
UNFIT = 2
# Microseconds between two looks at whether the branches of a fork have stopped.
_NAP = 50


def settle(operand: EagerTensor | Cell) -> None:
    """Give an operand an array that native code can use: one of NumPy's, dense and aligned."""
    if isinstance(operand, EagerTensor):
        dense = np.array(old := operand._value, order="C")
        # Another thread may have been quicker, and be running on its own copy by now.
        if operand._value is old:
            operand._value = dense
        return
    if type(operand.array) is not np.ndarray:
        operand.modify(lambda array: None)
    if not (flags := (old := operand.get()).flags).c_contiguous or not flags.aligned:
        operand.replace(old, aligned_copy(old))


def _await_turn(*operands: object) -> None:
    """Each operand is there twice if the call writes it, and else None follows it."""
    cells, written = ([x for x in some if type(x) is Cell] for some in (operands[::2], operands[1::2]))
    lending.wait_for(cells, written)


def has_cells(call: CallRecord) -> Any:
    return call.table.cells.ne(0)


def others_wait(k: IRFunction) -> V:
    return objects.length(k.external("tr_queue")).ne(0)


def _has_flags(array: V, flags: int) -> Any:
    return (ndarray(array).flags & flags).eq(flags)


def _call_python(k: IRFunction, name: str, arguments: V, count: V | int) -> None:
    """Call a function for its effect, and return 1 if it raises."""
    result = k.call("PyObject_Vectorcall", PTR, k.external(name), arguments, count, k.value(0, PTR))
    k.return_if(result.eq(0), 1)
    k.call("Py_DecRef", None, result)


def _is_unshared(k: IRFunction, array: V, pinned: V) -> Any:
    """The same test as in `Cell.modify`. The call's own pin does not count."""
    owner = k.select(ndarray(array).base.eq(0), array, ndarray(array).base)
    is_own = references(array).eq(pinned.eq(array).to(I64) + 1) & _has_flags(array, cpython_abi.WRITEABLE)
    is_own &= (owner.eq(array) | references(owner).eq(1)) & type_of(owner).eq(type_of(array))
    # Only an array has these fields.
    owner = k.select(is_own, owner, array)
    return is_own & _has_flags(owner, cpython_abi.WRITEABLE) & ndarray(owner).base.eq(0)


def _new_array(k: IRFunction, row: TypeRow, descr: V, dims: V) -> tuple[V, V]:
    """Make an array as `aligned_copy` does, and count its bytes. Return 1 after an exception.

    This keeps the GIL. Otherwise a busy reader could share one variable again while the next is copied.
    """
    null, count = k.value(0, PTR), k.slot(1)
    with k.loop(0, row.rank) as axis:
        count.set(count.get() * dims[axis])

    def array(rank: V, dims: V, data: V, flags: int) -> Any:
        k.call("Py_IncRef", None, descr)
        shape, kind = (rank.to(I32), dims, null), (k.external("tr_array"), descr)
        return k.call("PyArray_NewFromDescr", PTR, *kind, *shape, data, k.value(flags, I32), null)

    (length := k.alloca(I64)).store(count.get() + k.value(CACHE_LINE) // row.item_size)
    owner = array(k.value(1), length, null, 0)
    k.return_if(owner.eq(0), 1)
    data = ndarray(owner).data
    start = data.at((CACHE_LINE - data.to(I64)) & (CACHE_LINE - 1))
    view = array(row.rank, dims, start, cpython_abi.WRITEABLE)
    with k.when(view.eq(0)):
        k.call("Py_DecRef", None, owner)
        k.ret(1)
    ndarray(view).base = owner
    return view, count.get() * row.item_size


def _define_borrow(module: IRModule) -> None:
    usable = cpython_abi.C_CONTIGUOUS | cpython_abi.ALIGNED

    with module.function("tr_wait", I64, CallRecord) as k:
        (call,) = k.parameters
        count = call.table.operands * 2
        pair = k.slot(pairs := k.emit(PTR, f"alloca i64, {count}"))
        with each_operand(k, call) as (operand, row, _, _):
            pair.get()[0] = operand
            pair.get()[1] = k.select(row.has_mode(IS_WRITTEN), operand, k.external("tr_none"))
            pair.set(pair.get().at(2, I64))
        _call_python(k, "tr_await_turn", pairs, count)
        k.ret(0)

    # Puts the operands into the call's words. It borrows all the cells at once, so calls cannot deadlock.
    with module.function("tr_borrow", I64, CallRecord) as k:
        (call,), unfit = k.parameters, k.label()
        value, held, lent, dtype = (objects.slot(k, name) for name in ("_value", "array", "lent", "dtype"))
        must_wait = k.slot((has_cells(call) & others_wait(k)).to(I64))
        # Waiting and settling run Python, which lets other threads run. So it repeats until neither is due.
        with k.forever() as settled:
            with k.when(must_wait.get().ne(0), rare=True):
                k.return_if(k.call("tr_wait", I64, call).ne(0), 1)
                must_wait.set(0)
            is_ready = k.slot(1)
            with each_operand(k, call) as (operand, row, word, borrowed):
                is_cell, unsettled, following = row.has_mode(IS_CELL), k.label(), k.label()
                kind = k.select(is_cell, k.external("tr_cell"), k.external("tr_tensor"))
                found = k.slot(operand)
                with k.when(type_of(operand).eq(kind)) as otherwise:
                    found.set(objects.get(operand, k.select(is_cell, held, value)))
                    is_array = type_of(found.get()).eq(k.external("tr_array"))
                    with k.when(~is_array | row.has_mode(IS_HIDDEN), rare=True):
                        is_lent = type_of(found.get()).eq(k.external("PyLong_Type"))
                        must_wait.set(must_wait.get() | is_lent.to(I64))
                        k.jump_if(is_lent | row.has_mode(IS_HIDDEN), following)
                        k.jump(unsettled)
                    k.jump_if(objects.get(operand, dtype).ne(row.dtype), unfit)
                    otherwise()
                    k.jump_if(type_of(operand).ne(k.external("tr_array")), unfit)
                    is_other_dtype = ndarray(operand).descr.ne(row.descr)
                    k.jump_if(is_other_dtype | ~_has_flags(operand, usable), unfit)
                array = found.get()
                fields = ndarray(array)
                k.jump_if(fields.rank.to(I32).to(I64).ne(row.rank), unfit)
                with k.loop(0, row.rank) as axis:
                    word[axis + 1] = size = fields.dims[axis]
                    k.jump_if(size.ne(wanted := row.sizes[axis]) & (wanted >= 0), unfit)
                word[0] = fields.data
                k.jump_if(~_has_flags(array, usable), unsettled, rare=True)
                k.jump_if(~row.has_mode(IS_WRITTEN), following)
                k.jump_if(_is_unshared(k, array, borrowed.pinned), following)
                copy, length = _new_array(k, row, fields.descr, fields.dims)
                k.copy(ndarray(copy).data, fields.data, length)
                objects.put(operand, held, copy)
                k.call("Py_DecRef", None, array)
                is_ready.set(0)
                k.jump(following, unsettled)
                (argument := k.alloca(PTR)).store(operand)
                _call_python(k, "tr_settle", argument, 1)
                # Another thread may have reserved a cell meanwhile.
                must_wait.set(must_wait.get() | (has_cells(call) & others_wait(k)).to(I64))
                is_ready.set(0)
                k.jump(following, following)
            k.jump_if(is_ready.get().ne(0) & must_wait.get().eq(0), settled)
        with k.when(has_cells(call)):
            thread = k.call("PyLong_FromUnsignedLong", PTR, k.call("PyThread_get_thread_ident", I64))
            k.return_if(thread.eq(0), 1)
            with each_operand(k, call) as (operand, row, _, borrowed), k.when(row.has_mode(IS_CELL)):
                borrowed.array = array = objects.get(operand, held)
                # Others wait for a cell that is written. One that is only read they may replace.
                stand_in = k.select(row.has_mode(IS_WRITTEN), thread, array)
                objects.put(operand, held, stand_in)
                k.call("Py_IncRef", None, stand_in)
                with k.when(row.has_mode(IS_WRITTEN)):
                    objects.put(operand, lent, array)  # It takes over the cell's reference.
            k.call("Py_DecRef", None, thread)
        k.ret(0)
        k.jump(unfit, unfit)
        k.ret(UNFIT)

    with module.function("tr_return", None, CallRecord) as k:
        (call,), held, lent = k.parameters, objects.slot(k, "array"), objects.slot(k, "lent")
        with k.when(has_cells(call)):
            with each_operand(k, call) as (operand, row, _, borrowed):
                is_lent = row.has_mode(IS_WRITTEN) & borrowed.array.ne(0)
                with k.when(is_lent):
                    borrowed.array = objects.get(operand, held)
                    objects.put(operand, held, objects.get(operand, lent))
                    objects.put(operand, lent, k.external("tr_none"))
            # Freeing an array may run Python, so every cell is whole again first.
            with each_operand(k, call) as (_, _, _, borrowed):
                array, borrowed.array = borrowed.array, 0
                k.call("Py_DecRef", None, array)

    # Gives the open cell that has these words an array of other sizes. It returns 0, or 1 after an exception.
    with module.function("tr_resize", I64, CallRecord, PTR, PTR) as k:
        k.call("tr_hold", None, k.parameters[0])
        k.ret(objects.call_locked(k, "tr_replace_lent", I64, *k.parameters))

    with module.function("tr_replace_lent", I64, CallRecord, PTR, PTR) as k:
        (call, cell_words, dims), lent = k.parameters, objects.slot(k, "lent")
        with each_operand(k, call) as (operand, row, word, _), k.when(word.eq(cell_words)):
            old = objects.get(operand, lent)
            new, _ = _new_array(k, row, ndarray(old).descr, dims)
            objects.put(operand, lent, new)
            word[0] = ndarray(new).data
            k.copy(word.at(1, I64), dims, row.rank * 8)
            k.call("Py_DecRef", None, old)
        k.ret(0)

    # Whether a variable that the call only reads has been given a new value.
    with (
        module.function("tr_is_outdated", I64, CallRecord) as k,
        k.when(has_cells(k.parameters[0])) as otherwise,
    ):
        with each_operand(k, k.parameters[0]) as (operand, row, _, borrowed):
            is_read = row.has_mode(IS_CELL) & ~row.has_mode(IS_WRITTEN)
            with k.when(is_read), k.when(objects.get(operand, objects.slot(k, "array")).ne(borrowed.array)):
                k.ret(1)
        k.ret(0)
        otherwise()
        k.ret(0)


def _define_recall(module: IRModule) -> None:
    def current(k: IRFunction, operand: V, row: TypeRow, borrowed: Borrowed) -> V:
        lent = objects.get(operand, objects.slot(k, "lent"))
        return k.select(row.has_mode(IS_WRITTEN), lent, borrowed.array)

    # Whether a driver has a snapshot in an array.
    with module.function("tr_is_in_use", I64, CallRecord, PTR) as k:
        call, array = k.parameters
        with heap.with_branches(k, call) as each, k.when(each.in_use.ne(0)):
            addresses = each.in_use
            with k.loop(0, addresses[0]) as i, k.when(addresses.pointer(i + 1).eq(ndarray(array).data)):
                k.ret(1)
        k.ret(0)

    with module.function("tr_recall", None, CallRecord) as k:
        (call,) = k.parameters
        k.return_if(call.is_recalled.ne(0) | ~has_cells(call))
        call.is_recalled = call.was_recalled = 1
        k.atomic("xchg", CallRecord.stopping.address(call), 1)
        with k.forever() as stopped:
            k.jump_if(k.atomic_load(CallRecord.running.address(call)).eq(0), stopped)
            system().sleep(k, _NAP)
        with each_operand(k, call) as (operand, row, _, borrowed), k.when(row.has_mode(IS_CELL)):
            array, unpinned = current(k, operand, row, borrowed), k.label()
            # A driver copies what it reads from the others, and does not say which it watches.
            with k.when(~row.has_mode(IS_HIDDEN | IS_OPEN)):
                k.jump_if(k.call("tr_is_in_use", I64, call, array).eq(0), unpinned)
            borrowed.pinned = array
            k.call("Py_IncRef", None, array)
            k.jump(unpinned, unpinned)
        k.call("tr_return", None, call)

    # Borrows the cells again, if they were recalled. It returns 0, or 1 after an exception.
    with module.function("tr_resume", I64, CallRecord) as k:
        (call,) = k.parameters
        k.return_if(call.is_recalled.eq(0), 0)
        outdated, before = k.call("PyList_New", PTR, 0), call.outdated
        k.return_if(outdated.eq(0), 1)
        call.outdated, status = outdated, k.slot(0, I32)

        def keep(array: V) -> None:
            status.set(status.get() | k.call("PyList_Append", I32, outdated, array))

        with k.when(before.ne(0)):
            with k.loop(0, objects.length(before)) as i:
                array = objects.list_item(before, i)
                with k.when(k.call("tr_is_in_use", I64, call, array).ne(0)):
                    keep(array)
            k.call("Py_DecRef", None, before)
        k.return_if(status.get().ne(0), 1)
        with k.when((failure := k.call("tr_borrow", I64, call)).ne(0)):
            with k.when(failure.eq(UNFIT)):
                k.call("PyErr_SetNone", None, k.external("PyExc_RuntimeError").pointer())
            k.ret(1)
        call.is_recalled = 0
        with each_operand(k, call) as (operand, row, _, borrowed), k.when(borrowed.pinned.ne(0)):
            pinned, borrowed.pinned = borrowed.pinned, 0
            with k.when(pinned.ne(current(k, operand, row, borrowed))):
                with k.when(~row.has_mode(IS_HIDDEN)):
                    keep(pinned)
                with heap.with_branches(k, call) as each:
                    each.changes = each.changes + 1
            k.call("Py_DecRef", None, pinned)
        k.ret(status.get().ne(0).to(I64))

    # Lets go of what a call has kept because it was recalled.
    with module.function("tr_unpin", None, CallRecord) as k:
        (call,) = k.parameters
        outdated = call.outdated
        call.is_recalled = call.was_recalled = call.outdated = 0
        k.call("Py_DecRef", None, outdated)
        with each_operand(k, call) as (_, _, _, borrowed):
            k.call("Py_DecRef", None, borrowed.pinned)


def define(module: IRModule) -> None:
    """Add these functions to the entry's module."""
    _define_borrow(module)
    _define_recall(module)


for _name, _value in {"tr_settle": settle, "tr_await_turn": _await_turn, "tr_queue": lending.QUEUE}.items():
    linker.provide_later(_name, functools.partial(id, _value))
