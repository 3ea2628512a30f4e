"""How native code reads and writes Python's objects.

Where `cpython_abi` knows their layout, it uses their memory. Anywhere else it is *portable*: it calls the
functions of Python's stable ABI, and without a GIL it holds `gil.LOCK`. Neither way runs any bytecode, so no
signal handler can start in between.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator
from typing import Any

from tailrace._src.core import gil
from tailrace._src.core.tensor import Cell, EagerTensor
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I32, I64, PTR, Int, IRFunction, IRModule, T, V
from tailrace._src.native.python import cpython_abi
from tailrace._src.native.python.cpython_abi import REFERENCES, SIZE, TYPE, NDArray, is_portable

# The class that has each slot. A cell has its dtype where a tensor does.
_SLOTS: dict[str, type] = {"_value": EagerTensor, "dtype": EagerTensor, "array": Cell, "lent": Cell}


def ndarray(item: V) -> NDArray:
    """Return the fields of a NumPy array."""
    return NDArray(item.at(cpython_abi.array_fields(), I64))


def type_of(item: V) -> V:
    if not is_portable():
        return item.pointer(TYPE)
    kind: V = item.k.call("PyObject_Type", PTR, item)
    item.k.call("Py_DecRef", None, kind)
    return kind


def length(item: V) -> V:
    """Return the length of a list, a dict or a `bytes` object."""
    return item.k.call("PyObject_Size", I64, item) if is_portable() else item[SIZE]


def references(item: V) -> V:
    return item.k.call("tr_references", I64, item) if is_portable() else item[REFERENCES]


def bytes_data(item: V) -> V:
    if is_portable():
        return item.k.call("PyBytes_AsString", PTR, item)  # type: ignore[no-any-return]
    return item.at(cpython_abi.sequences().bytes_data, I64)


def list_item(items: V, index: Int) -> V:
    if is_portable():
        return items.k.call("PyList_GetItem", PTR, items, index)  # type: ignore[no-any-return]
    return items.pointer(cpython_abi.sequences().list_items).pointer(index)


def fill_item(items: V, index: Int, item: V) -> None:
    """Give a reference to a new list."""
    if is_portable():
        items.k.call("PyList_SetItem", I32, items, index, item)
    else:
        items.pointer(cpython_abi.sequences().list_items)[index] = item


def slot(k: IRFunction, name: str) -> Int:
    """Return what the next three functions know a slot by: its name, or its word."""
    return k.external(f"tr_name_{name}") if is_portable() else cpython_abi.slot_of(_SLOTS[name], name)


def get(owner: V, key: Int) -> V:
    """Return what a slot holds, without a reference."""
    return owner.k.call("tr_get_slot", PTR, owner, key) if is_portable() else owner.pointer(key)


def fill(owner: V, key: Int, value: V) -> None:
    """Store an object in a slot of a new one, and change no count of references."""
    if is_portable():
        owner.k.call("tr_set_slot", None, owner, key, value)
    else:
        owner[key] = value


def put(owner: V, key: Int, value: V) -> None:
    """Like `fill`, for a slot that holds something already."""
    if is_portable():
        owner.k.call("Py_IncRef", None, get(owner, key))
    fill(owner, key, value)


def lock(k: IRFunction) -> None:
    if gil.IS_ABSENT:
        k.call("tr_take_lock", None)


def lock_unless_exiting(k: IRFunction) -> None:
    """Return instead if Python is shutting down, when it may have stopped a thread that holds the lock."""
    if gil.IS_ABSENT:
        with _error_set_aside(k):
            is_exiting = _call(k, "tr_is_finalizing")
            k.call("Py_DecRef", None, is_exiting)
        k.return_if(is_exiting.ne(k.external("tr_false")))
    lock(k)


def unlock(k: IRFunction) -> None:
    if gil.IS_ABSENT:
        k.call("tr_drop_lock", None)


def call_locked(k: IRFunction, name: str, result: T | None, *arguments: Any) -> Any:
    """Call a native function that counts on no other thread using variables or idle records meanwhile."""
    lock(k)
    value = k.call(name, result, *arguments)
    unlock(k)
    return value


@contextlib.contextmanager
def _error_set_aside(k: IRFunction) -> Iterator[None]:
    """A failed call tidies up while its exception is set, and Python's functions do not allow for that."""
    parts = k.alloca(I64, 3)
    k.call("PyErr_Fetch", None, *(parts.at(i, I64) for i in range(3)))
    yield
    k.call("PyErr_Restore", None, *map(parts.pointer, range(3)))


def _call(k: IRFunction, name: str, *arguments: V) -> Any:
    (words := k.alloca(I64, 1 + len(arguments))).store_words(arguments)
    return k.call("PyObject_Vectorcall", PTR, k.external(name), words, len(arguments), k.value(0, PTR))


def _define_slots(module: IRModule) -> None:
    with module.function("tr_get_slot", PTR, PTR, PTR) as k:
        with _error_set_aside(k):
            value = k.call("PyObject_GenericGetAttr", PTR, *k.parameters)
            k.call("Py_DecRef", None, value)
        k.ret(value)

    with module.function("tr_set_slot", None, PTR, PTR, PTR) as k, _error_set_aside(k):
        k.call("PyObject_GenericSetAttr", I32, *k.parameters)
        k.call("Py_DecRef", None, k.parameters[2])

    with module.function("tr_references", I64, PTR) as k:
        with _error_set_aside(k):
            number = _call(k, "tr_getrefcount", *k.parameters)
            count = k.call("PyLong_AsSsize_t", I64, number)
            k.call("Py_DecRef", None, number)
        k.ret(count)


def _define_lock(module: IRModule) -> None:
    with module.function("tr_take_lock", None) as k, _error_set_aside(k):
        # A blocking `acquire` would run signal handlers, and might fail.
        is_taken = _call(k, "tr_try_to_acquire")
        k.call("Py_DecRef", None, is_taken)
        with k.when(is_taken.eq(k.external("tr_false")), rare=True):
            # The lock's state is a count and a thread.
            state = k.call("PyTuple_New", PTR, 2)
            for i, item in enumerate([k.call("PyLong_FromSsize_t", PTR, 1), _call(k, "tr_get_ident")]):
                k.call("PyTuple_SetItem", I32, state, i, item)
            for item in (_call(k, "tr_acquire_restore", state), state):
                k.call("Py_DecRef", None, item)

    with module.function("tr_drop_lock", None) as k, _error_set_aside(k):
        k.call("Py_DecRef", None, _call(k, "tr_release_lock"))


_OBJECTS = {
    "tr_false": False,
    "tr_getrefcount": sys.getrefcount,
    "tr_is_finalizing": sys.is_finalizing,
    "tr_get_ident": threading.get_ident,
    "tr_try_to_acquire": functools.partial(gil.LOCK.acquire, False),
    "tr_acquire_restore": gil.LOCK._acquire_restore,
    "tr_release_lock": gil.LOCK.release,
    **{f"tr_name_{name}": sys.intern(name) for name in _SLOTS},
}
for _name, _value in _OBJECTS.items():
    linker.provide_later(_name, functools.partial(id, linker.immortal(_value)))
linker.library(_define_slots, "tr_get_slot", "tr_set_slot", "tr_references")
linker.library(_define_lock, "tr_take_lock", "tr_drop_lock")
