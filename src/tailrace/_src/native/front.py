"""A native `__call__` for functions, which serves a repeated call without running any Python.

A function keeps a list of shortcuts. The first whose arguments and guards match is launched. Any other
call goes to the method that is written in Python.
"""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any

from tailrace._src.core.context import DETOURS
from tailrace._src.core.tensor import Tensor
from tailrace._src.native import jit, layouts
from tailrace._src.native.entry import MethodDefinition
from tailrace._src.native.executable import Executable
from tailrace._src.native.ir import I32, I64, PTR, Module, V
from tailrace._src.native.layouts import SIZE

# In a pattern, this stands for a tensor. Anything else must be the argument itself.
TENSOR = NotImplemented
_TABLE, _HANDLER, _PATTERN, _CAPTURED, _GUARDS, _PACK, _COUNTER = range(7)
_FASTCALL_WITH_KEYWORDS = 0x82
_DEFINITION = MethodDefinition(
    b"__call__", None, _FASTCALL_WITH_KEYWORDS, b"Run the graph for these arguments."
)


def shortcut(
    executable: Executable,
    pattern: Sequence[Any],
    captured: Sequence[Tensor],
    guards: Sequence[tuple[Callable[[], Any], Any]],
    pack: Callable[[list[Tensor]], Any] | None,
    counter: ctypes.c_int64,
) -> tuple[Any, ...]:
    """Describe a call. Each guard's function must return its value. Without `pack`, there is one result."""
    parts = tuple(pattern), tuple(captured), tuple(x for guard in guards for x in guard), pack
    return (
        executable.table,
        executable.handler,
        *parts,
        struct.pack("q", ctypes.addressof(counter)),
        executable,
        counter,
    )


def _define(slot: int, module: Module) -> None:
    sequences = layouts.checked()

    def items(sequence: V) -> V:
        return sequence.at(sequences.tuple_items, I64)

    # Returns NotImplemented if the shortcut is not for this call.
    with module.function("tr_try", PTR, PTR, PTR, I64) as k:
        (entry, arguments, count), no, null = k.parameters, k.external("tr_not_implemented"), k.value(0, PTR)
        pattern, captured, guards, pack = (
            items(entry).pointer(i) for i in (_PATTERN, _CAPTURED, _GUARDS, _PACK)
        )
        refuse = k.label()
        k.jump_if(pattern[SIZE].ne(count), refuse)
        operands, taken = k.emit(PTR, f"alloca i64, {count + captured[SIZE]}"), k.slot(0)
        with k.loop(0, count) as i, k.when(items(pattern).pointer(i).eq(no)) as otherwise:
            operands[taken.get()] = arguments[i]
            taken.set(taken.get() + 1)
            otherwise()
            k.jump_if(items(pattern)[i].ne(arguments[i]), refuse)
        with k.loop(0, captured[SIZE]) as i:
            operands[taken.get() + i] = items(captured)[i]
        with k.loop(0, guards[SIZE], 2) as i:
            found = k.call("PyObject_CallNoArgs", PTR, items(guards).pointer(i))
            with k.when(found.eq(0), rare=True):
                with k.when(
                    k.call("PyErr_ExceptionMatches", I32, k.external("PyExc_Exception").pointer()).eq(0)
                ):
                    k.ret(0)
                k.call("PyErr_Clear", None)
            k.call("Py_DecRef", None, found)
            k.jump_if(found.ne(items(guards).pointer(i + 1)), refuse)
        is_alone = pack.eq(k.external("tr_none"))
        result = k.call(
            "tr_launch",
            PTR,
            items(entry)[_TABLE].to(PTR),
            items(entry).pointer(_HANDLER),
            operands,
            is_alone.to(I64),
        )
        with k.when(result.eq(no) | result.eq(0)):
            k.ret(result)
        counter = items(entry).pointer(_COUNTER).pointer(sequences.bytes_data)
        counter[0] = counter[0] + 1
        with k.when(is_alone):
            k.ret(result)
        operands = k.alloca(PTR)
        operands[0] = result
        packed = k.call("PyObject_Vectorcall", PTR, pack, operands, 1, null)
        k.call("Py_DecRef", None, result)
        k.ret(packed)
        k.jump(refuse, refuse)
        k.call("Py_IncRef", None, no)
        k.ret(no)

    with module.function("tr_front", PTR, PTR, PTR, I64, PTR) as k:
        function, arguments, count, keywords = k.parameters
        shortcuts, i = function.pointer(slot), k.slot(0)
        with (
            k.when(keywords.eq(0) & shortcuts.ne(0) & k.external("tr_detours")[SIZE].eq(0)),
            k.forever() as missed,
        ):
            k.jump_if(i.get() >= shortcuts[SIZE], missed)
            # The list may be emptied while the graph runs.
            entry = shortcuts.pointer(sequences.list_items).pointer(i.get())
            k.call("Py_IncRef", None, entry)
            result = k.call("tr_try", PTR, entry, arguments, count)
            k.call("Py_DecRef", None, entry)
            with k.when(result.ne(k.external("tr_not_implemented"))):
                k.ret(result)
            k.call("Py_DecRef", None, result)
            i.set(i.get() + 1)
        total = count + k.load(keywords.at(SIZE, I64), I64, keywords.ne(0))
        everything = k.emit(PTR, f"alloca i64, {total + 1}")
        everything[0] = function
        k.copy(everything.at(1, I64), arguments, total * 8)
        k.ret(k.call("PyObject_Vectorcall", PTR, k.external("tr_slow_call"), everything, count + 1, keywords))


@functools.cache
def install(owner: type, shortcuts: str, slow_call: Callable[..., Any]) -> None:
    """Replace the `__call__` of a class, whose instances keep their shortcuts in the slot of this name."""
    with jit.LOCK:
        jit.provide("tr_detours", id(DETOURS))
        jit.provide("tr_slow_call", id(slow_call))
        jit.library(functools.partial(_define, layouts.slot_of(owner, shortcuts)), "tr_front")
        _DEFINITION.code = jit.address_of("tr_front")
    new_method = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_void_p)
    owner.__call__ = new_method(("PyDescr_NewMethod", ctypes.pythonapi))(owner, ctypes.addressof(_DEFINITION))  # type: ignore[method-assign]
