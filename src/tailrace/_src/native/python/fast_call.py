"""A native `__call__` for functions, which serves a repeated call without running any Python.

A function keeps a list of shortcuts. The first whose arguments and guards match is launched. Any other
call goes to the method that is written in Python.
"""

from __future__ import annotations

import ctypes
import functools
import sys
import weakref
from typing import Any, NamedTuple

from tailrace._src.core.hooks import detours
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I64, PTR, IRModule, V
from tailrace._src.native.python import cpython_abi
from tailrace._src.native.python.cpython_abi import SIZE, TYPE
from tailrace._src.native.python.entry import MethodDefinition
from tailrace._src.native.python.tables import Table

# In a pattern, this stands for a tensor or a NumPy array. A tuple stands for a tuple that matches it, a weak
# reference for its object, and anything else for itself.
TENSOR = NotImplemented
_FASTCALL_WITH_KEYWORDS = 0x82
_KEPT: dict[str, str] = {}
_DOC = b"Run the graph for these arguments."
_DEFINITION = MethodDefinition(b"__call__", None, _FASTCALL_WITH_KEYWORDS, _DOC)


class Shortcut(NamedTuple):
    """A call that can be served natively. Native code reads this tuple."""

    table: Any
    handler: Any
    pattern: Any
    keywords: Any
    captured: Any
    checks: Any  # Functions that must each return True.
    pack: Any  # It makes the result from a list of tensors. Without it, there is one result.
    counter: Any  # The bytes of the address at which the calls are counted.
    owners: Any  # What keeps the code and the counter alive.


def _define(slot: int, module: IRModule) -> None:
    sequences = cpython_abi.sequences()

    def items(sequence: V) -> V:
        return sequence.at(sequences.tuple_items, I64)

    # Writes the tensors among some arguments from `place` on. Returns the next place, or null on a mismatch.
    with module.function("tr_match", PTR, PTR, PTR, I64, PTR) as k:
        (pattern, arguments, count, first), refuse = k.parameters, k.label()
        place = k.slot(first)
        k.jump_if(pattern[SIZE].ne(count), refuse)
        with k.loop(0, count) as i:
            wanted, given = items(pattern).pointer(i), arguments.pointer(i)
            with k.when(wanted.eq(k.external("tr_not_implemented"))) as otherwise:
                # A tensor with notes, such as a mask, has another key.
                notes = k.call("_PyObject_GetDictPtr", PTR, given)
                with k.when(notes.ne(0)), k.when(notes[0].ne(0)):
                    k.jump_if(k.call("PyDict_Size", I64, notes.pointer()).ne(0), refuse)
                place.get()[0] = given
                place.set(place.get().at(8))
                otherwise()
                with k.when(wanted.pointer(TYPE).eq(k.external("PyTuple_Type"))) as not_a_tuple:
                    k.jump_if(given[TYPE].ne(wanted[TYPE]), refuse)
                    place.set(k.call("tr_match", PTR, wanted, items(given), given[SIZE], place.get()))
                    k.jump_if(place.get().eq(0), refuse)
                    not_a_tuple()
                    with k.when(wanted.pointer(TYPE).eq(k.external("tr_weak_reference"))) as literal:
                        alive = k.call("PyObject_CallNoArgs", PTR, wanted)
                        k.call("Py_DecRef", None, alive)
                        k.jump_if(alive.ne(given) | alive.eq(k.external("tr_none")), refuse)
                        literal()
                        k.jump_if(wanted.ne(given), refuse)
        k.ret(place.get())
        k.jump(refuse, refuse)
        k.ret(0)

    # Returns NotImplemented if the shortcut is not for this call.
    with module.function("tr_try", PTR, PTR, PTR, I64, PTR) as k:
        (entry, arguments, count, keywords), no = k.parameters, k.external("tr_not_implemented")
        own = Shortcut._make(items(entry).pointer(i) for i in range(len(Shortcut._fields)))
        refuse, null = k.label(), k.value(0, PTR)
        k.jump_if(own.keywords[SIZE].ne(k.load(keywords.at(SIZE, I64), I64, keywords.ne(0))), refuse)
        with k.loop(0, own.keywords[SIZE]) as i:
            k.jump_if(items(own.keywords)[i].ne(items(keywords)[i]), refuse)
        operands = k.emit(PTR, f"alloca i64, {Table(own.table.at(sequences.bytes_data, I64)).operands}")
        rest = k.call("tr_match", PTR, own.pattern, arguments, count, operands)
        k.jump_if(rest.eq(0), refuse)
        with k.loop(0, own.captured[SIZE]) as i:
            rest[i] = items(own.captured)[i]
        with k.loop(0, own.checks[SIZE]) as i:
            found = k.call("PyObject_CallNoArgs", PTR, items(own.checks).pointer(i))
            k.return_if(found.eq(0), 0, rare=True)
            k.call("Py_DecRef", None, found)
            k.jump_if(found.ne(k.external("tr_true")), refuse)
        is_alone = own.pack.eq(k.external("tr_none"))
        result = k.call("tr_launch", PTR, own.table, own.handler, operands, is_alone.to(I64))
        k.return_if(result.eq(no) | result.eq(0), result)
        counter = own.counter.pointer(sequences.bytes_data)
        counter[0] = counter[0] + 1
        k.return_if(is_alone, result)
        operands = k.alloca(PTR)
        operands[0] = result
        packed = k.call("PyObject_Vectorcall", PTR, own.pack, operands, 1, null)
        k.call("Py_DecRef", None, result)
        k.ret(packed)
        k.jump(refuse, refuse)
        k.call("Py_IncRef", None, no)
        k.ret(no)

    with module.function("tr_fast_call", PTR, PTR, PTR, I64, PTR) as k:
        function, arguments, count, keywords = k.parameters
        shortcuts, i = function.pointer(slot), k.slot(0)
        total = count + k.load(keywords.at(SIZE, I64), I64, keywords.ne(0))
        is_direct = k.slot(shortcuts.ne(0).to(I64))
        with k.when(k.external("tr_detours")[SIZE].ne(0), rare=True):
            # This is `detours.hold_here()`. Another thread's tape or trace is no reason to go through Python.
            own = k.call("PyObject_GetAttr", PTR, k.external("tr_own_detours"), k.external("tr_count"))
            k.return_if(own.eq(0), 0)
            reasons = k.call("PyLong_AsSsize_t", I64, own) + k.external("tr_shared_detours")[SIZE]
            k.call("Py_DecRef", None, own)
            is_direct.set(is_direct.get() & reasons.eq(0).to(I64))
        with k.when(is_direct.get().ne(0)), k.forever() as missed:
            k.jump_if(i.get() >= shortcuts[SIZE], missed)
            # The list may be emptied while the graph runs.
            entry = shortcuts.pointer(sequences.list_items).pointer(i.get())
            k.call("Py_IncRef", None, entry)
            result = k.call("tr_try", PTR, entry, arguments, total, keywords)
            k.call("Py_DecRef", None, entry)
            k.return_if(result.ne(k.external("tr_not_implemented")), result)
            k.call("Py_DecRef", None, result)
            i.set(i.get() + 1)
        everything = k.emit(PTR, f"alloca i64, {total + 1}")
        everything[0] = function
        k.copy(everything.at(1, I64), arguments, total * 8)
        method = k.external("tr_slow_call")
        k.ret(k.call("PyObject_VectorcallMethod", PTR, method, everything, count + 1, keywords))


@functools.cache
def install(owner: type, shortcuts: str, slow_call: str) -> None:
    """Replace the `__call__` of a class, given the names of a slot with shortcuts and of a method."""
    with linker.LOCK:
        linker.provide("tr_detours", id(detours))
        linker.provide("tr_own_detours", id(detours.own))
        linker.provide("tr_shared_detours", id(detours.shared))
        for symbol, name in ("tr_count", "count"), ("tr_slow_call", slow_call):
            linker.provide(symbol, id(_KEPT.setdefault(name, sys.intern(name))))
        linker.provide("tr_true", id(True))
        linker.provide("tr_weak_reference", id(weakref.ref))
        linker.library(functools.partial(_define, cpython_abi.slot_of(owner, shortcuts)), "tr_fast_call")
        _DEFINITION.code = linker.address_of("tr_fast_call")
    new_method = cpython_abi.function(
        "PyDescr_NewMethod", ctypes.py_object, ctypes.py_object, ctypes.c_void_p
    )
    owner.__call__ = new_method(owner, ctypes.addressof(_DEFINITION))  # type: ignore[method-assign]
