"""Where Python and NumPy keep what the native entry reads. Every offset is checked on real objects."""

from __future__ import annotations

import ctypes
import functools
import sys
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.native.jit.linker import UnsupportedError

# Bits of an array's flags.
C_CONTIGUOUS, ALIGNED, WRITEABLE = 0x1, 0x100, 0x400
# The words of an object, of an array, and of a tuple, list or dict.
REFERENCES, TYPE, SIZE, _ITEMS = range(4)
DATA, RANK, DIMS, _STRIDES, BASE, DESCR, FLAGS = range(2, 9)
_UNKNOWN_LAYOUT = "this build of Python or NumPy lays its objects out in a way that is not known"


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
def checked() -> Sequences:
    """Raise UnsupportedError unless objects are laid out as the entry expects."""
    if sys.implementation.name != "cpython" or sys.maxsize < 2**32 or sys.byteorder != "little":
        raise UnsupportedError(_UNKNOWN_LAYOUT)
    base, marker = np.zeros((5, 3)), object()
    array, pair, items = base[1:], (marker, None), [marker]
    words = _words(array, FLAGS + 1)
    expected = {TYPE: id(np.ndarray), DATA: array.ctypes.data, BASE: id(base), DESCR: id(array.dtype)}
    if not (
        all(words[i] == word for i, word in expected.items())
        and _words(base, 1)[REFERENCES] & 0xFFFFFFFF == 2 + _extra()
        and words[RANK] & 0xFFFFFFFF == 2
        and list((ctypes.c_int64 * 2).from_address(words[DIMS])) == [4, 3]
        and words[FLAGS] & 0xFFFF == array.flags.num & 0xFFFF
        and (_words(pair, SIZE + 1)[SIZE], _words({marker: None}, SIZE + 1)[SIZE]) == (2, 1)
        and ctypes.c_int64.from_address(_words(items, _ITEMS + 1)[_ITEMS]).value == id(marker)
    ):
        raise UnsupportedError(_UNKNOWN_LAYOUT)
    tuple_items = _words(pair, sys.getsizeof(pair) // 8 - 2).index(id(marker))
    return Sequences(tuple_items, _ITEMS, bytes.__basicsize__ // 8)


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
