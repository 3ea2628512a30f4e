"""Gives a class the buffer protocol on Python 3.11, which does not yet look for `__buffer__`.

The slot needs a C function of an object, a view and flags, that returns 0 or else -1 with an error set. A
ctypes callback will not do: it drops an exception, a KeyboardInterrupt too, and returns garbage. Python's own
`PySequence_DelSlice` has just that signature, and passes both numbers to `__delitem__` as a slice.
"""

from __future__ import annotations

import ctypes
import opcode
import sys
from typing import Any, NoReturn

# The words of a type object that hold its flags, which are checked, and its buffer functions.
_AS_BUFFER, _FLAGS = 20, 21
# Views are on the stack or in Python's arenas, far above this. No index into a tensor is.
_LOWEST_ADDRESS = 2**32
_INT_BITS = 2**32 - 1
_DEL_STATEMENT = opcode.opmap["DELETE_SUBSCR"]


def _refuse(self: Any, *_: Any) -> NoReturn:
    raise TypeError("A tensor cannot be changed. Use `tf.tensor_scatter_nd_update`, or a `tf.Variable`.")


def export_buffers(kind: Any) -> None:
    """Make Python ask `kind.__buffer__` for the memory of an instance."""
    words = (ctypes.c_size_t * (_FLAGS + 1)).from_address(id(kind))
    if words[_FLAGS] != kind.__flags__:
        return
    signature = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int)
    get_buffer = signature(("PyObject_GetBuffer", ctypes.pythonapi))

    def fill_view(self: Any, key: Any) -> None:
        if type(key) is not slice or type(key.start) is not int or key.start < _LOWEST_ADDRESS:
            _refuse(self)
        # A `del` statement may have any number in its slice, and that must not be taken for an address.
        caller = sys._getframe(1)
        if caller.f_code.co_code[caller.f_lasti] == _DEL_STATEMENT:
            _refuse(self)
        flags = key.stop & _INT_BITS
        get_buffer(self.__buffer__(flags), key.start, flags)

    kind.__delitem__, kind.__setitem__ = fill_view, _refuse
    function = ctypes.cast(ctypes.pythonapi.PySequence_DelSlice, ctypes.c_void_p)
    ctypes.c_void_p.from_address(words[_AS_BUFFER]).value = function.value
