"""Where Python and NumPy keep what the native entry reads. Every offset is checked on real objects."""

from __future__ import annotations

import ctypes
import functools
import sys
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core import gil
from tailrace._src.native.jit.builder import PTR
from tailrace._src.native.jit.linker import UnsupportedError
from tailrace._src.native.jit.structs import Field, Struct, fields

# Bits of an array's flags.
C_CONTIGUOUS, ALIGNED, WRITEABLE = 0x1, 0x100, 0x400
# The words of an object, and of a tuple, list or dict.
REFERENCES, TYPE, SIZE, _ITEMS = range(4)


class NDArray(Struct):
    """NumPy's fields of an array. Only the low 32 bits of the rank and of the flags count."""

    data, rank = Field(PTR), Field()
    dims, strides, base, descr = fields(4, PTR)
    flags = Field()


class Sequences(NamedTuple):
    tuple_items: int
    list_items: int
    bytes_data: int


def _words(value: Any, count: int) -> list[int]:
    return list((ctypes.c_int64 * count).from_address(id(value)))


def slot_of(owner: type, name: str) -> int:
    """Return the word in which instances of a class keep a slot."""
    probe: object = object.__new__(owner)
    marker = object()
    getattr(owner, name).__set__(probe, marker)
    return _words(probe, owner.__basicsize__ // 8).index(id(marker))


@functools.cache
def array_fields() -> int:
    """Return the word of an array at which its fields start, or raise UnsupportedError.

    They follow Python's header, whatever its size, in an order that is part of NumPy's ABI.
    """
    if sys.implementation.name != "cpython" or sys.maxsize < 2**32 or sys.byteorder != "little":
        raise UnsupportedError("native code needs a 64-bit, little-endian build of CPython")
    base, first = np.zeros((5, 3)), object.__basicsize__ // 8
    array = base[1:]
    data, rank, dims, _, owner, descr, flags = _words(array, first + NDArray.WORDS)[first:]
    if not (
        (data, owner, descr) == (array.ctypes.data, id(base), id(array.dtype))
        and (rank & 0xFFFFFFFF, flags & 0xFFFF) == (2, array.flags.num & 0xFFFF)
        and list((ctypes.c_int64 * 2).from_address(dims)) == [4, 3]
    ):
        raise UnsupportedError("this build of NumPy lays its arrays out in a way that is not known")
    return first


@functools.cache
def is_portable() -> bool:
    """Whether native code must keep out of the memory of Python's own objects."""
    if gil.IS_ABSENT or array_fields() != TYPE + 1:
        return True
    marker = object()
    pair, items, text = (marker, None), [marker], b"bytes"
    # Every word is checked before it is used as an address.
    return not (
        _words(marker, TYPE + 1)[TYPE] == id(object)
        and _words(marker, 1)[REFERENCES] & 0xFFFFFFFF == 3 + _extra()
        and [_words(x, SIZE + 1)[SIZE] for x in (pair, items, {0: 0}, text)] == [2, 1, 1, 5]
        and _words(pair, tuple.__basicsize__ // 8 + 1)[sequences().tuple_items] == id(marker)
        and ctypes.string_at(id(text) + 8 * sequences().bytes_data, 6) == b"bytes\0"
        and list.__basicsize__ // 8 == _ITEMS + 2
        and ctypes.c_int64.from_address(_words(items, _ITEMS + 1)[_ITEMS]).value == id(marker)
    )


def sequences() -> Sequences:
    """Return the words at which sequences keep their items, unless `is_portable`."""
    return Sequences(tuple.__basicsize__ // 8, _ITEMS, bytes.__basicsize__ // 8)


def _extra() -> int:
    """How many references passing an object to `_words` adds."""
    fresh = object()
    return (_words(fresh, 1)[0] & 0xFFFFFFFF) - 1


def function(name: str, result: Any, *parameters: Any) -> Any:
    """Return a function of Python's C API."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def opened(capsule: object) -> tuple[bytes, int]:
    """Return the name and the address that a capsule holds."""
    name = function("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)(capsule)
    pointer = function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return name, pointer(capsule, name)


def numpy_function(number: int) -> int:
    """Return the address of a function of NumPy's C API."""
    _, table = opened(np._core._multiarray_umath._ARRAY_API)  # type: ignore[attr-defined]
    return ctypes.c_int64.from_address(table + 8 * number).value
