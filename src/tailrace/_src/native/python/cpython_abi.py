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
REFERENCES, TYPE, SIZE = 0, 1, 2
DATA, RANK, DIMS, _STRIDES, BASE, DESCR, FLAGS = range(2, 9)


class Sequences(NamedTuple):
    tuple_items: int
    list_items: int
    bytes_data: int


def _words(value: Any, count: int) -> list[int]:
    return list((ctypes.c_int64 * count).from_address(id(value)))


def _refuse() -> UnsupportedError:
    return UnsupportedError("this build of Python or NumPy lays its objects out in a way that is not known")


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
        raise _refuse()
    base, marker = np.zeros((5, 3)), object()
    array, pair, items = base[1:], (marker, None), [marker]
    words = _words(array, 9)
    expected = {TYPE: id(np.ndarray), DATA: array.ctypes.data, BASE: id(base), DESCR: id(array.dtype)}
    if (
        any(words[i] != word for i, word in expected.items())
        or _words(base, 1)[0] & 0xFFFFFFFF != 2 + _extra()
    ):
        raise _refuse()
    if words[RANK] & 0xFFFFFFFF != 2 or list((ctypes.c_int64 * 2).from_address(words[DIMS])) != [4, 3]:
        raise _refuse()
    if words[FLAGS] & 0xFFFF != array.flags.num & 0xFFFF or _words(pair, 3)[SIZE] != 2:
        raise _refuse()
    if ctypes.c_int64.from_address(_words(items, 4)[3]).value != id(marker):
        raise _refuse()
    if _words({marker: None}, 3)[SIZE] != 1:
        raise _refuse()
    return Sequences(
        _words(pair, sys.getsizeof(pair) // 8 - 2).index(id(marker)), 3, bytes.__basicsize__ // 8
    )


def _extra() -> int:
    """How many references passing an object to `_words` adds."""
    fresh = object()
    return (_words(fresh, 1)[0] & 0xFFFFFFFF) - 1


def numpy_function(number: int) -> int:
    """Return the address of a function of NumPy's C API."""
    read = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    table = read(np._core._multiarray_umath._ARRAY_API, None)  # type: ignore[attr-defined]
    return ctypes.c_int64.from_address(table + 8 * number).value
