"""TensorFlow's rules for turning Python and NumPy values into arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import BY_NUMPY, DType
from tailrace._src.core.tensor import Array

# The kinds of dtype that a Python value of each kind may take.
_ACCEPTS = {"b": "biufc", "i": "iufc", "u": "iufc", "f": "fc", "c": "c", "s": "s"}


def _encode(item: Any) -> bytes:
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, bytes):
        return bytes(item)
    raise ValueError(f"Cannot convert a value ({item!r:.80}) of type {type(item).__name__} to a Tensor.")


def string_array(value: Any) -> Array:
    """Return an object array of bytes."""
    items = np.array(value, object)
    result = np.empty(items.shape, object)
    result.flat = [_encode(item) for item in items.flat]
    return result


def _default_dtype(value: Any, array: Array, found: DType) -> DType:
    """Python's numbers are narrowed to 32 bits, and NumPy's inside a list keep their type."""
    first = value
    while isinstance(first, (list, tuple)) and first:
        first = first[0]
    if isinstance(first, (np.ndarray, np.generic)):
        own = BY_NUMPY.get(first.dtype)
        return own if own is not None and own.kind == found.kind else found
    if found is dtypes.float64:
        return dtypes.float32
    if found is dtypes.int64 and (not array.size or (array.min() >= -(2**31) and array.max() < 2**31)):
        return dtypes.int32
    return found


def to_array(value: Any, dtype: DType | None = None, hint: DType | None = None) -> tuple[Array, DType]:
    """Copy `value` into a new array. It must take `dtype`, and it takes `hint` if it can."""
    from_numpy = isinstance(value, (np.ndarray, np.generic)) or hasattr(value, "__array__")
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError("Can't convert non-rectangular Python sequence to Tensor.") from None
    if array.dtype.kind == "O" and array.size and all(isinstance(x, (int, float)) for x in array.flat):
        array = np.array(array.tolist())
        if array.dtype.kind == "O":
            if (dtype or hint or dtypes.int32).kind not in "fc":
                raise ValueError("Can't convert Python sequence with out-of-range integer to Tensor.")
            array = array.astype(np.float64)
    if array.dtype.kind in "OSUT":
        array, found = string_array(value), dtypes.string
    else:
        found = BY_NUMPY.get(array.dtype) or dtypes.as_dtype(array.dtype)

    def accepts(target: DType) -> bool:
        if from_numpy and found.kind != "s":
            return target.kind in "biufc" and (found.kind != "c" or target.kind == "c")
        return target.kind in _ACCEPTS[found.kind] or not array.size

    if dtype is None:
        if hint is not None and accepts(hint) and (found.kind != "b" or from_numpy):
            dtype = hint
        else:
            dtype = found if from_numpy else _default_dtype(value, array, found)
    elif not accepts(dtype) and not (dtype.kind == "b" and found.kind == "i"):
        raise TypeError(f"Cannot convert {value!r:.80} to EagerTensor of dtype {dtype.name}")
    if dtype is found:
        return np.array(array, dtype.numpy, order="C"), dtype
    with np.errstate(all="ignore"):
        return array.astype(dtype.numpy, order="C"), dtype
