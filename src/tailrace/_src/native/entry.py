"""The way from Python into compiled code and back. One native function serves every graph, led by a table.

It checks the operands, borrows the arrays of variables, runs the graph and wraps the results. It also
supplies the functions through which a graph reaches Python.
"""

from __future__ import annotations

import array
import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tailrace._src.core.tensor import Cell, EagerTensor, aligned_copy
from tailrace._src.core.types import CellType, Type
from tailrace._src.native import heap, jit, layouts
from tailrace._src.native.ir import I32, I64, PTR, Function, Module, V
from tailrace._src.native.layouts import BASE, DATA, DIMS, FLAGS, RANK, REFERENCES, TYPE

# The words of a table. A record for each operand and for each result follows, and then the constants.
_CODE, OPERANDS, _RESULTS, _WORDS, _CELLS, _FIRST_RESULT, _CONSTANTS, _RECORDS = range(8)
# The words of a record. An operand's sizes follow, with -1 for any.
_DESCR, _DTYPE, _RANK, _MODE, _SIZES = range(5)
_ITEM_SIZE = _MODE
_TENSOR, _READ, _WRITTEN = range(3)
# The host's words in a call's record.
_NEXT_IDLE, _THREAD, _HANDLER, _TABLE, _ARGUMENTS, _CALL_WORDS, _HELD, _POLLS = range(heap.FIRST_FREE_WORD, 9)
# Smaller results are copied into NumPy's own memory.
_MOST_COPIED = 2048
# Work of this many cycles is done without the GIL.
_LONG_WORK = 100_000
_POLLS_FOR_SIGNALS = 32
_FASTCALL = 0x80

_idle = ctypes.c_int64()


def table(
    code: int,
    operands: Sequence[Type],
    written: frozenset[int],
    results: Sequence[Type],
    constants: Sequence[int],
    takes_arrays: bool,
) -> bytes:
    """Describe a compiled graph to the entry. Every rank is known. NumPy arrays may stand for tensors."""
    words: list[int] = [0] * _RECORDS
    for i, type_ in enumerate(operands):
        mode = _TENSOR if not isinstance(type_, CellType) else _WRITTEN if i in written else _READ
        sizes = [-1 if n is None else n for n in type_.shape or ()]
        descr = id(type_.dtype.numpy) if takes_arrays and mode == _TENSOR else 0
        words += [descr, id(type_.dtype), len(sizes), mode, *sizes]
    words[_FIRST_RESULT] = len(words)
    for type_ in results:
        words += [id(type_.dtype.numpy), id(type_.dtype), len(type_.shape or ()), type_.dtype.size]
    size = sum(1 + len(type_.shape or ()) for type_ in (*operands, *results))
    words[:_FIRST_RESULT] = (
        code,
        len(operands),
        len(results),
        size,
        any(isinstance(t, CellType) for t in operands),
    )
    words[_CONSTANTS] = len(words)
    return array.array("q", [*words, *constants]).tobytes()


def _settle(operand: EagerTensor | Cell) -> None:
    """Give an operand an array that native code can use: dense, aligned and, for a cell, its own."""
    if isinstance(operand, EagerTensor):
        dense = np.array(old := operand._value, order="C")
        # Another thread may have been quicker, and be running on its own copy by now.
        if operand._value is old:
            operand._value = dense
        return
    operand.modify(lambda array: None)
    if not (flags := operand.get().flags).c_contiguous or not flags.aligned:
        old = operand.get()
        operand.replace(old, aligned_copy(old))


def _low(word: V) -> V:
    """Read a C `int`."""
    return word.to(I32).to(I64)


@contextlib.contextmanager
def _each_operand(k: Function, call: V) -> Iterator[tuple[V, V, V, V]]:
    """Loop over the operands, with the record, the first word and the borrowed array of each."""
    table = call.pointer(_TABLE)
    record, word = k.slot(table.at(_RECORDS, I64)), k.slot(call.pointer(_CALL_WORDS))
    with k.loop(0, table[OPERANDS]) as i:
        yield call.pointer(_ARGUMENTS).pointer(i), record.get(), word.get(), call.pointer(_HELD).at(i, I64)
        word.set(word.get().at(record.get()[_RANK] + 1, I64))
        record.set(record.get().at(record.get()[_RANK] + _SIZES, I64))


def _has_flags(array: V, flags: int) -> V:
    return (array[FLAGS] & flags).eq(flags)


def _call_python(k: Function, function: V, *arguments: V) -> V:
    vector = k.alloca(PTR, len(arguments))
    for i, argument in enumerate(arguments):
        vector[i] = argument
    return k.call("PyObject_Vectorcall", PTR, function, vector, len(arguments), k.value(0, PTR))  # type: ignore[no-any-return]


def _define_borrowing(module: Module) -> None:
    value, held, dtype = (
        layouts.slot_of(EagerTensor, "_value"),
        layouts.slot_of(Cell, "array"),
        layouts.slot_of(Cell, "dtype"),
    )
    lent, usable = layouts.slot_of(Cell, "lent"), layouts.C_CONTIGUOUS | layouts.ALIGNED

    # Returns 0 once the words hold the operands, 1 after an exception, and 2 if they do not fit the graph.
    with module.function("tr_borrow", I64, PTR) as k:
        (call,), unfit = k.parameters, k.label()
        # Settling runs Python, which lets other threads run. So it is repeated until a pass needs none.
        with k.forever() as settled:
            is_ready = k.slot(1)
            with _each_operand(k, call) as (operand, record, word, _):
                is_cell, unsettled, following = record[_MODE].ne(_TENSOR), k.label(), k.label()
                kind, found = (
                    k.select(is_cell, k.external("tr_cell"), k.external("tr_tensor")),
                    k.slot(operand),
                )
                with k.when(operand.pointer(TYPE).eq(kind)) as otherwise:
                    found.set(operand.pointer(k.select(is_cell, held, value)))
                    k.jump_if(found.get().pointer(TYPE).ne(k.external("tr_array")), unsettled, rare=True)
                    k.jump_if(operand[dtype].ne(record[_DTYPE]), unfit)
                    otherwise()
                    k.jump_if(operand.pointer(TYPE).ne(k.external("tr_array")), unfit)
                    k.jump_if(operand[layouts.DESCR].ne(record[_DESCR]) | ~_has_flags(operand, usable), unfit)
                array = found.get()
                k.jump_if(_low(array[RANK]).ne(record[_RANK]), unfit)
                with k.loop(0, record[_RANK]) as axis:
                    word[axis + 1] = size = array.pointer(DIMS)[axis]
                    k.jump_if(size.ne(record[axis + _SIZES]) & (record[axis + _SIZES] >= 0), unfit)
                word[0] = array[DATA]
                # The same test as in `Cell.modify`.
                owner = k.select(array[BASE].eq(0), array, array.pointer(BASE))
                is_own = (
                    array[REFERENCES].eq(1) & owner[REFERENCES].eq(1) & _has_flags(array, layouts.WRITEABLE)
                )
                is_own &= owner[TYPE].eq(array[TYPE])
                is_own &= k.load(owner.at(BASE, I64), I64, is_own).eq(0)
                k.jump_if(_has_flags(array, usable) & (is_own | record[_MODE].ne(_WRITTEN)), following)
                k.jump(unsettled, unsettled)
                result = _call_python(k, k.external("tr_settle"), operand)
                with k.when(result.eq(0)):
                    k.ret(1)
                k.call("Py_DecRef", None, result)
                is_ready.set(0)
                k.jump(following, following)
            k.jump_if(is_ready.get().ne(0), settled)
        with k.when(call.pointer(_TABLE)[_CELLS].ne(0)):
            thread = k.call("PyLong_FromUnsignedLong", PTR, k.call("PyThread_get_thread_ident", I64))
            with k.when(thread.eq(0)):
                k.ret(1)
            with _each_operand(k, call) as (operand, record, _, borrowed), k.when(record[_MODE].ne(_TENSOR)):
                borrowed[0] = array = operand.pointer(held)
                # Others wait for a cell that is written. One that is only read they may replace.
                operand[held] = stand_in = k.select(record[_MODE].eq(_WRITTEN), thread, array)
                k.call("Py_IncRef", None, stand_in)
                with k.when(record[_MODE].eq(_WRITTEN)):
                    operand[lent] = array  # It shares the reference that `borrowed` holds.
            k.call("Py_DecRef", None, thread)
        k.ret(0)
        k.jump(unfit, unfit)
        k.ret(2)

    with module.function("tr_return", None, PTR) as k:
        (call,) = k.parameters
        with k.when(call.pointer(_TABLE)[_CELLS].ne(0)):
            with _each_operand(k, call) as (operand, record, _, borrowed):
                is_lent = record[_MODE].eq(_WRITTEN) & borrowed[0].ne(0)
                with k.when(is_lent):
                    operand[held], borrowed[0] = borrowed[0], operand[held]
                    operand[lent] = k.external("tr_none")
            # Freeing an array may run Python, so every cell is whole again first.
            with _each_operand(k, call) as (_, _, _, borrowed):
                array, borrowed[0] = borrowed.pointer(), 0
                k.call("Py_DecRef", None, array)


def _define_host(module: Module) -> None:
    def let_go(call: V) -> None:
        with k.when(call[_THREAD].eq(0)):
            call[_THREAD] = k.call("PyEval_SaveThread", PTR)

    with module.function("tr_hold", None, PTR) as k:
        (call,) = k.parameters
        with k.when(call[_THREAD].ne(0)):
            k.call("PyEval_RestoreThread", None, call.pointer(_THREAD))
            call[_THREAD] = 0

    with module.function("tr_busy", None, PTR, I64) as k, k.when(k.parameters[1] > _LONG_WORK):
        let_go(k.parameters[0])

    with module.function("tr_poll", I64, PTR) as k:
        (call,) = k.parameters
        call[_POLLS] = polls = call[_POLLS] + 1
        # Taking the GIL may mean waiting for another thread, so most polls do not.
        with k.when((polls % _POLLS_FOR_SIGNALS).eq(0)):
            k.call("tr_hold", None, call)
            with k.when(k.call("PyErr_CheckSignals", I32).ne(0)):
                k.ret(1)
        let_go(call)
        k.ret(0)

    with module.function("tr_host", I64, PTR, I64, PTR, I64) as k:
        call, site, words, uses_variables = k.parameters
        k.call("tr_hold", None, call)
        with k.when(uses_variables.ne(0)):
            k.call("tr_return", None, call)
        text = k.alloca(I32)
        text.store(k.value(int.from_bytes(b"LLL\0", "little"), I32))
        signature = "ptr (ptr, ptr, ...) @PyObject_CallFunction"
        module.declarations["PyObject_CallFunction"] = "declare ptr @PyObject_CallFunction(ptr, ptr, ...)"
        error = k.emit(
            PTR,
            f"call {signature}({call.pointer(_HANDLER)}, {text}, {site}, {words.to(I64)}, {call.to(I64)})",
        )
        with k.when(error.eq(0)):
            k.ret(1)
        with k.when(error.ne(k.external("tr_none"))):
            k.call("PyErr_SetObject", None, error.pointer(TYPE), error)
            k.call("Py_DecRef", None, error)
            k.ret(1)
        k.call("Py_DecRef", None, error)
        with k.when(uses_variables.ne(0)):
            status = k.call("tr_borrow", I64, call)
            with k.when(status.eq(2)):
                k.call("PyErr_SetNone", None, k.external("PyExc_RuntimeError").pointer())
            k.ret(status)
        k.ret(0)


def _idle_call(k: Function) -> V:
    """Return the record that the next call will use, or null if there is no memory for one."""
    idle = k.external("tr_idle")
    with k.when(idle[0].eq(0), rare=True):
        idle[0] = heap.new_record(k)
    return idle.pointer()


def _define_results(module: Module) -> None:
    value, dtype = layouts.slot_of(EagerTensor, "_value"), layouts.slot_of(EagerTensor, "dtype")

    with module.function("tr_free_result", None, PTR) as k:
        call = _idle_call(k)
        with k.when(call.ne(0)):
            k.call(
                "tr_release",
                None,
                call,
                k.call("PyCapsule_GetPointer", PTR, k.parameters[0], k.value(0, PTR)),
            )

    # Makes a tensor of a block and its sizes.
    with module.function("tr_wrap", PTR, PTR, PTR, PTR) as k:
        call, record, word = k.parameters
        block, size, null = word.pointer(), k.slot(record[_ITEM_SIZE]), k.value(0, PTR)
        with k.loop(0, record[_RANK]) as axis:
            size.set(size.get() * word[axis + 1])
        is_copied = size.get() <= _MOST_COPIED
        k.call("Py_IncRef", None, record.pointer(_DESCR))
        shape = record[_RANK].to(I32), word.at(1, I64), null
        kind, data = (k.external("tr_array"), record.pointer(_DESCR)), k.select(is_copied, null, block)
        array = k.call("PyArray_NewFromDescr", PTR, *kind, *shape, data, k.value(0, I32), null)
        with k.when(array.eq(0)):
            k.ret(0)
        with k.when(is_copied) as otherwise:
            k.copy(array.pointer(DATA), block, size.get())
            k.call("tr_release", None, call, block)
            otherwise()
            array[BASE] = owner = k.call("PyCapsule_New", PTR, block, null, k.address("tr_free_result"))
            with k.when(owner.eq(0)):
                k.call("Py_DecRef", None, array)
                k.ret(0)
            heap.hand_out(block)
        tensor = k.call("PyType_GenericAlloc", PTR, k.external("tr_tensor"), 0)
        with k.when(tensor.eq(0)):
            k.call("Py_DecRef", None, array)
            k.ret(0)
        k.call("Py_IncRef", None, record.pointer(_DTYPE))
        tensor[value], tensor[dtype] = array, record[_DTYPE]
        k.ret(tensor)


def _define_launch(module: Module) -> None:
    sequences = layouts.checked()

    # Returns a list of tensors, or the only one if `alone`, or NotImplemented if the operands do not fit.
    with module.function("tr_launch", PTR, PTR, PTR, PTR, I64) as k:
        table, handler, operands, alone = k.parameters
        table, call = table.at(sequences.bytes_data, I64), _idle_call(k)
        with k.when(call.eq(0), rare=True):
            k.ret(k.call("PyErr_NoMemory", PTR))
        idle, result = k.external("tr_idle"), k.slot(0, PTR)
        idle[0] = call[_NEXT_IDLE]
        words = k.emit(PTR, f"alloca i64, {table[_WORDS] + table[OPERANDS]}")
        held = words.at(table[_WORDS], I64)
        with k.when(table[_CELLS].ne(0)):
            k.clear(held, table[OPERANDS] * 8)
        call[_HANDLER], call[_TABLE], call[_ARGUMENTS], call[_CALL_WORDS], call[_HELD] = (
            handler,
            table,
            operands,
            words,
            held,
        )
        status, done = k.call("tr_borrow", I64, call), k.label()
        with k.when(status.eq(2)):
            result.set(k.external("tr_not_implemented"))
            k.call("Py_IncRef", None, result.get())
        k.jump_if(status.ne(0), done)
        status = k.call(table.pointer(_CODE), I64, words, table.at(table[_CONSTANTS], I64), call)
        k.call("tr_hold", None, call)
        k.call("tr_return", None, call)
        k.jump_if(status.ne(0), done)
        # The operands have one word more than they have sizes, and their records have `_SIZES` more.
        records = table.at(table[_FIRST_RESULT], I64)
        word = k.slot(words.at(table[_FIRST_RESULT] - _RECORDS - table[OPERANDS] * (_SIZES - 1), I64))
        with k.when(alone.ne(0)):
            result.set(k.call("tr_wrap", PTR, call, records, word.get()))
            k.jump(done)
        result.set(k.call("PyList_New", PTR, table[_RESULTS]))
        k.jump_if(result.get().eq(0), done)
        with k.loop(0, table[_RESULTS]) as i:
            record = records.at(i * 4, I64)
            result.get().pointer(sequences.list_items)[i] = tensor = k.call(
                "tr_wrap", PTR, call, record, word.get()
            )
            with k.when(tensor.eq(0)):
                k.call("Py_DecRef", None, result.get())
                result.set(0)
                k.jump(done)
            word.set(word.get().at(record[_RANK] + 1, I64))
        k.jump(done, done)
        with k.when(result.get().eq(0), rare=True):
            k.call("tr_sweep", None, call)
        call[_NEXT_IDLE], idle[0] = idle[0], call
        k.ret(result.get())

    # launch(table, handler, *operands)
    with module.function("tr_entry", PTR, PTR, PTR, I64) as k:
        _, arguments, _ = k.parameters
        k.ret(k.call("tr_launch", PTR, arguments.pointer(0), arguments.pointer(1), arguments.at(2, I64), 0))


def _define(module: Module) -> None:
    layouts.checked()
    for part in (_define_borrowing, _define_host, _define_results, _define_launch):
        part(module)


_OBJECTS = {
    "tr_array": np.ndarray,
    "tr_tensor": EagerTensor,
    "tr_cell": Cell,
    "tr_settle": _settle,
    "tr_none": None,
    "tr_not_implemented": NotImplemented,
}
for _name, _value in _OBJECTS.items():
    jit.provide_later(_name, functools.partial(id, _value))
jit.provide_later("tr_idle", functools.partial(ctypes.addressof, _idle))
jit.provide_later("PyArray_NewFromDescr", functools.partial(layouts.numpy_function, 94))
jit.library(_define, "tr_entry", "tr_launch", "tr_host", "tr_poll", "tr_busy")


class MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_DEFINITION = MethodDefinition(b"launch", None, _FASTCALL, None)


@functools.cache
def launcher() -> Callable[..., Any]:
    """Return `launch(table, handler, *operands)`. The caller must pass as many operands as the table has."""
    _DEFINITION.code = jit.address_of("tr_entry")
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
    return signature(("PyCFunction_NewEx", ctypes.pythonapi))(ctypes.addressof(_DEFINITION), None, None)  # type: ignore[no-any-return]
