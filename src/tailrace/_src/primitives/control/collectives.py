"""`all_reduce`: a call of `MPI_Allreduce`, in program order.

Its second operand holds four words: the function's address, and the handles of the datatype, the operation
and the communicator. They are data, because machine code outlives the process that it was made in. A handle
is an `int` in MPICH and a pointer in Open MPI, and either travels in one 64-bit register.
"""

from __future__ import annotations

import ctypes

import numpy as np

from tailrace._src.core import errors
from tailrace._src.core.primitive import Effect, Primitive
from tailrace._src.core.tensor import Array

# MPI counts elements in an `int`.
MOST_ELEMENTS = 2**31 - 1
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * 6)


def too_many(count: int) -> Exception:
    """Make the error for a tensor that one call cannot carry."""
    return errors.invalid(f"all_reduce: MPI takes at most {MOST_ELEMENTS} elements at once, not {count}.")


def failure(status: int) -> Exception:
    """Make the error for a call that did not succeed."""
    message = f"all_reduce: MPI failed with code {status}. Another rank has probably ended."
    return errors.UnavailableError(None, None, message)


def _all_reduce(x: Array, handles: Array) -> Array:
    if x.size > MOST_ELEMENTS:
        raise too_many(x.size)
    address, *rest = handles.tolist()
    source, target = np.asarray(x, order="C"), np.empty(x.shape, x.dtype)
    if status := _SIGNATURE(address)(source.ctypes.data, target.ctypes.data, x.size, *rest):
        raise failure(status)
    return target


# The other ranks wait for it, so it is an effect even if nothing uses its result.
# Private, since its second operand holds an address to call.
ALL_REDUCE = Primitive("all_reduce", lambda x, handles: x, _all_reduce, effect=Effect.REPORT, is_private=True)
