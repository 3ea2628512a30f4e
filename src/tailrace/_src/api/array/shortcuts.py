"""The shortcuts of the most used public functions, each as one call to NumPy. See `core/shortcuts.py`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.arrays import QUIET
from tailrace._src.core.dtypes import DType
from tailrace._src.core.shortcuts import LARGE, MEDIUM, MEDIUM_PRODUCT
from tailrace._src.core.tensor import Array, EagerTensor
from tailrace._src.primitives.array.gather import GATHER, scatter_into
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math.sums import LONGEST_PLAIN_SUM

_WIDE_FLOATS = {dtypes.float32, dtypes.float64}


def _array(x: Any, dtype: DType | None = None) -> Array:
    if type(x) is not EagerTensor or (dtype is not None and x.dtype is not dtype):
        raise TypeError
    return x._value  # type: ignore[no-any-return]


def _indices(x: Any) -> Array:
    return _array(x, dtypes.int64 if x.dtype is dtypes.int64 else dtypes.int32)


def _shape(shape: Any) -> Any:
    """Return a list of Python integers, none below -1. NumPy would take any negative size for -1."""
    for n in shape if type(shape) in (list, tuple) else [None]:
        if type(n) is not int or n < -1:
            raise TypeError
    return shape


def constant(value: Any, dtype: Any = None) -> Any:
    if dtype is None and type(value) is float and -1e38 < value < 1e38:
        return EagerTensor(np.array(value, np.float32), dtypes.float32)
    if dtype is None and type(value) is int:
        return EagerTensor(np.array(value, np.int32), dtypes.int32)
    if dtype is None and type(value) is list and len(value) < 32:
        for item in value:
            if type(item) is not float or not -1e38 < item < 1e38:
                return None
        return EagerTensor(np.array(value, np.float32), dtypes.float32)
    return None


def zeros(shape: Any, dtype: DType = dtypes.float32) -> Any:
    return EagerTensor(np.zeros(_shape(shape), dtype.numpy), dtype) if dtype.kind in "biufc" else None


def ones(shape: Any, dtype: DType = dtypes.float32) -> Any:
    result = zeros(shape, dtype)
    result._value.fill(1)
    return result


def fill(dims: Any, value: Any) -> Any:
    scalar = convert(value)
    result = zeros(dims, scalar.dtype)
    result._value[...] = scalar._value
    return None if scalar._value.ndim else result


def zeros_like(input: Any) -> Any:
    return zeros(_array(input).shape, input.dtype)


def ones_like(input: Any) -> Any:
    return ones(_array(input).shape, input.dtype)


def range_(start: Any, limit: Any = None) -> Any:
    if limit is None:
        start, limit = 0, start
    if type(start) is int and type(limit) is int and 0 <= start <= limit < 2**31:
        return EagerTensor(np.arange(start, limit, dtype=np.int32), dtypes.int32)
    return None


def one_hot(indices: Any, depth: Any) -> Any:
    if type(depth) is not int or depth < 0 or depth * indices._value.size >= LARGE:
        return None
    hot = _indices(indices)[..., None] == np.arange(depth)
    return EagerTensor(hot.astype(np.float32), dtypes.float32)


def reshape(tensor: Any, shape: Any) -> Any:
    array = _array(tensor)
    if array.size >= MEDIUM and not array.flags.c_contiguous:
        return None
    return EagerTensor(array.reshape(_shape(shape)), tensor.dtype)


def expand_dims(input: Any, axis: Any) -> Any:
    value = _array(input)
    if type(axis) is not int or not -value.ndim - 1 <= axis <= value.ndim:
        return None
    axis %= value.ndim + 1
    return EagerTensor(value.reshape((*value.shape[:axis], 1, *value.shape[axis:])), input.dtype)


def squeeze(input: Any, axis: Any = None) -> Any:
    value = _array(input)
    if value.ndim and (axis is None or type(axis) is int):
        return EagerTensor(value.squeeze(axis), input.dtype)
    return None


def transpose(a: Any, perm: Any = None) -> Any:
    return EagerTensor(_array(a).transpose(perm if perm is None else _shape(perm)), a.dtype)


def concat(values: Any, axis: Any) -> Any:
    if type(values) not in (list, tuple) or type(axis) is not int:
        return None
    dtype = values[0].dtype
    if values[0]._value.size >= LARGE:
        return None
    return EagerTensor(np.concatenate([_array(x, dtype) for x in values], axis), dtype)


def stack(values: Any, axis: Any = 0) -> Any:
    if type(values) not in (list, tuple) or type(axis) is not int or values[0].dtype is dtypes.string:
        return None
    dtype = values[0].dtype
    if axis and values[0]._value.size >= MEDIUM:
        return None
    joined = np.array([_array(x, dtype) for x in values], dtype.numpy)
    if axis:
        order = list(range(1, joined.ndim))
        order.insert(range(joined.ndim)[axis], 0)
        joined = np.ascontiguousarray(joined.transpose(order))
    return EagerTensor(joined, dtype)


def unstack(value: Any, num: Any = None, axis: Any = 0) -> Any:
    if num is not None:
        return None
    array, dtype = _array(value), value.dtype
    before = (slice(None),) * range(array.ndim)[axis]
    return [EagerTensor(array[(*before, i, ...)], dtype) for i in range(array.shape[axis])]


def split(value: Any, num_or_size_splits: Any, axis: Any = 0) -> Any:
    array, count = _array(value), num_or_size_splits
    if type(count) is not int or count < 1 or array.shape[axis] % count:
        return None
    before, n = (slice(None),) * range(array.ndim)[axis], array.shape[axis] // count
    return [EagerTensor(array[(*before, slice(i * n, i * n + n))], value.dtype) for i in range(count)]


def tile(input: Any, multiples: Any) -> Any:
    array = _array(input)
    if len(_shape(multiples)) != array.ndim or min(multiples) < 1:
        return None
    return EagerTensor(np.tile(array, multiples), input.dtype)


def roll(input: Any, shift: Any, axis: Any) -> Any:
    array = _array(input)
    if type(shift) is not int or type(axis) is not int:
        return None
    before, cut = (slice(None),) * range(array.ndim)[axis], -shift % array.shape[axis]
    parts = array[(*before, slice(cut, None))], array[(*before, slice(cut))]
    return EagerTensor(np.concatenate(parts, axis), input.dtype)


def gather(params: Any, indices: Any, validate_indices: Any = None, axis: Any = 0) -> Any:
    array = _array(params)
    if array.size * indices._value.size >= LARGE * array.shape[axis]:
        return None
    picked = GATHER.evaluate(array, _indices(indices), axis=range(array.ndim)[axis])  # type: ignore[misc]
    return EagerTensor(picked, params.dtype)


def _columns(indices: Any, rank: int) -> list[Array]:
    index = _indices(indices)
    if not 0 < index.shape[-1] <= rank:
        raise IndexError
    return [index[..., i] for i in range(index.shape[-1])]


def gather_nd(params: Any, indices: Any) -> Any:
    array = _array(params)
    return EagerTensor(GATHER.evaluate(array, *_columns(indices, array.ndim), axis=0), params.dtype)  # type: ignore[misc]


def tensor_scatter_nd_update(tensor: Any, indices: Any, updates: Any) -> Any:
    array, values = _array(tensor), _array(updates, tensor.dtype)
    columns = _columns(indices, array.ndim)
    if values.shape != columns[0].shape + array.shape[len(columns) :]:
        return None
    return EagerTensor(scatter_into(array.copy(), values, *columns, axis=0, combine="set"), tensor.dtype)


def matmul(a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False) -> Any:
    left, right = _array(a), _array(b, a.dtype)
    if a.dtype not in _WIDE_FLOATS or left.ndim != 2 or right.ndim != 2:
        return None
    if left.size * right.shape[0 if transpose_b else 1] >= MEDIUM_PRODUCT:
        return None
    product = QUIET.copy().run(np.matmul, left.T if transpose_a else left, right.T if transpose_b else right)
    return EagerTensor(product, a.dtype)


@functools.lru_cache(maxsize=256)
def _scalar(value: int, dtype: DType) -> Array:
    """NumPy takes longer to convert a Python number than to run on a small array."""
    return np.array(value, dtype.numpy)


def _reduction(reduce: Callable[..., Any], divides: bool = False) -> Callable[..., Any]:
    def quick(input_tensor: Any, axis: Any = None, keepdims: bool = False) -> Any:
        if type(input_tensor) is not EagerTensor:
            return None
        array, dtype = input_tensor._value, input_tensor.dtype
        size, plain_axis = array.size, axis is None or (type(axis) is int and array.ndim)
        if dtype not in _WIDE_FLOATS or not 0 < size <= LONGEST_PLAIN_SUM or not plain_axis:
            return None
        quiet = QUIET.copy()
        result = quiet.run(reduce, array, axis, None, None, keepdims)
        if type(result) is not np.ndarray:
            result = np.asarray(quiet.run(operator.truediv, result, size) if divides else result)
        elif divides:
            quiet.run(np.divide, result, _scalar(size // result.size, dtype), result)
        return EagerTensor(result, dtype)

    return quick


reduce_sum, reduce_mean = _reduction(np.add.reduce), _reduction(np.add.reduce, divides=True)
reduce_max, reduce_min = _reduction(np.maximum.reduce), _reduction(np.minimum.reduce)


def _arg_extreme(find: Callable[..., Any]) -> Callable[..., Any]:
    def quick(input: Any, axis: Any = 0) -> Any:
        is_plain = type(axis) is int and input.dtype.kind in "iuf" and _array(input).ndim
        is_plain = is_plain and input._value.size < LARGE
        return EagerTensor(np.asarray(find(input._value, axis)), dtypes.int64) if is_plain else None

    return quick


argmax, argmin = _arg_extreme(np.ndarray.argmax), _arg_extreme(np.ndarray.argmin)


def relu(features: Any) -> Any:
    dtype = features.dtype
    if type(features) is not EagerTensor or dtype not in _WIDE_FLOATS or not features._value.ndim:
        return None
    if features._value.size >= LARGE:
        return None
    # A maximum raises no floating-point warning, so there is none to silence.
    return EagerTensor(np.maximum(features._value, _scalar(0, dtype)), dtype)


def where(condition: Any, x: Any, y: Any) -> Any:
    if condition._value.size >= MEDIUM:
        return None
    dtype = (x if type(x) is EagerTensor else y).dtype
    if type(x) is float or type(y) is float:
        x, y = convert(x, None, dtype), convert(y, None, dtype)
    return EagerTensor(np.where(_array(condition, dtypes.bool_), _array(x, dtype), _array(y, dtype)), dtype)
