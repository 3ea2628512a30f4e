"""NumPy arrays: running NumPy quietly, aligned copies, and TensorFlow's rules for converting values."""

from __future__ import annotations

import contextvars
from typing import TYPE_CHECKING, Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import BY_NUMPY, DType
from tailrace._src.core.shapes import TensorShape

if TYPE_CHECKING:
    from tailrace._src.core.tensor import Array

# NumPy keeps its warning settings in a context variable. Running in a copy of this context silences
# overflow and NaN warnings at a tenth of the cost of `np.errstate`.
QUIET = contextvars.Context()
QUIET.run(np.seterr, all="ignore")
# In bytes.
CACHE_LINE = 64
# An array of fewer elements is copied without aligning it.
_LEAST_ALIGNED = 2048
# The kinds of dtype that a Python value of each kind may take.
_ACCEPTS = {"b": "biufc", "i": "iufc", "u": "iufc", "f": "fc", "c": "c", "s": "s"}
# Narrowing that the caller did not ask for must not turn a number into infinity.
_LOUD = QUIET.copy()
_LOUD.run(np.seterr, over="raise")


def aligned_copy(array: Array, dtype: np.dtype[Any] | None = None) -> Array:
    """Copy an array. A large one starts on a cache line, which up to doubles the speed of reading it."""
    dtype = array.dtype if dtype is None else dtype
    if array.size < _LEAST_ALIGNED or dtype.hasobject:
        return array.astype(dtype, "C")
    memory = np.empty(array.size + CACHE_LINE // dtype.itemsize, dtype)
    start = -memory.__array_interface__["data"][0] % CACHE_LINE // dtype.itemsize
    copy = memory[start : start + array.size].reshape(array.shape)
    copy[...] = array
    return copy


def _encode(item: Any) -> bytes:
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, bytes):
        return bytes(item)
    raise ValueError(f"Cannot convert a value ({item!r:.80}) of type {type(item).__name__} to a Tensor.")


def string_array(value: Any) -> Array:
    """Return an object array of bytes."""
    items = np.array(value, object)
    return np.fromiter(map(_encode, items.flat), object, items.size).reshape(items.shape)


def _is_all_ints(value: Any) -> bool:
    return all(type(x) is int and x >= 0 for x in np.array(value, object).flat)


def _fits_int32(array: Array) -> bool:
    # Python is quicker than NumPy's reductions on a few elements.
    extremes = array.ravel().tolist() if array.size < 32 else (array.min(), array.max())
    return not extremes or (min(extremes) >= -(2**31) and max(extremes) < 2**31)


def _as_found(value: Any, wanted: DType | None) -> tuple[Array, DType]:
    """Return `value` in a dtype that loses nothing. It may be the caller's own array."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError("Can't convert non-rectangular Python sequence to Tensor.") from None
    if wanted is dtypes.uint64 and array.dtype.kind == "f" and _is_all_ints(value):
        # NumPy makes floats of a list that has integers on both sides of 2**63.
        array = np.array(value, np.uint64)
    if (found := BY_NUMPY.get(array.dtype)) is not None and found is not dtypes.string:
        return array, found
    if array.dtype.kind == "O" and array.size and all(isinstance(x, (int, float)) for x in array.flat):
        array = np.array(array.tolist())
        if array.dtype.kind == "O":
            if wanted is None or wanted.kind not in "fc":
                raise ValueError("Can't convert Python sequence with out-of-range integer to Tensor.")
            array = array.astype(np.float64)
    if array.dtype.kind in "OSUT":
        return string_array(value), dtypes.string
    if (found := dtypes.from_numpy(array.dtype)) is None:
        raise ValueError(f"Cannot convert a NumPy array of dtype {array.dtype} to a Tensor.")
    return array, found


def _default_dtype(value: Any, array: Array, found: DType) -> DType:
    """Real numbers take 32 bits, except wide integers and a list that starts with a NumPy float."""
    if found.kind in "iu":
        wide = found if found is dtypes.uint64 else dtypes.int64
        return dtypes.int32 if _fits_int32(array) else wide
    if found.kind != "f":
        return dtypes.complex128 if found.kind == "c" else found
    if isinstance(value, TensorShape):
        return dtypes.int32
    first = value
    while isinstance(first, (list, tuple)) and first:
        first = first[0]
    own = BY_NUMPY.get(first.dtype) if isinstance(first, (np.ndarray, np.generic)) else None
    return own if own is not None and own.kind == "f" else dtypes.float32


def _accepts(target: DType, found: DType, from_numpy: bool) -> bool:
    if from_numpy and found.kind != "s":
        return target.kind in "biufc" and (found.kind != "c" or target.kind == "c")
    return target.kind in _ACCEPTS[found.kind]


def refusal(value: Any, dtype: DType) -> TypeError:
    """Make the error for a value that cannot take a dtype."""
    return TypeError(f"Cannot convert {value!r:.80} to EagerTensor of dtype {dtype.name}")


def to_array(value: Any, dtype: DType | None = None, hint: DType | None = None) -> tuple[Array, DType]:
    """Copy `value` into a new array. It must take `dtype`, and it takes `hint` if it can."""
    from_numpy = hasattr(value, "__array__")
    array, found = _as_found(value, dtype or hint)
    if dtype is not None:
        if array.size and not _accepts(dtype, found, from_numpy) and (dtype.kind, found.kind) != ("b", "i"):
            raise refusal(value, dtype)
    elif hint is not None and (not array.size or _accepts(hint, found, from_numpy)):
        dtype = hint
    elif from_numpy:
        dtype = found
    else:
        dtype = _default_dtype(value, array, found)
        try:
            return _LOUD.copy().run(array.astype, dtype.numpy, "C"), dtype
        except FloatingPointError:
            raise ValueError(f"{value!r:.80} is out of range for {dtype.name}. Give a wider dtype.") from None
    return QUIET.copy().run(aligned_copy, array, dtype.numpy), dtype
