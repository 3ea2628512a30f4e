"""Shapes and arrays as TensorShapeProto and TensorProto messages, and back."""

import itertools
import math
from typing import Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Array
from tailrace._src.core.types import Shape
from tailrace._src.formats import protos
from tailrace._src.primitives.strings.wire import read_varint

# A few bytes can describe an array of any size, because the last value repeats. No message is larger.
MAX_BYTES = 2**31
# NumPy's limit.
MAX_RANK = 64

_FIELDS = {
    "float32": "float_val",
    "float64": "double_val",
    "float16": "half_val",
    "bfloat16": "half_val",
    "int64": "int64_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
    "bool": "bool_val",
    "string": "string_val",
    "complex64": "scomplex_val",
    "complex128": "dcomplex_val",
}


def shape_proto(shape: Shape) -> Any:
    """Return the TensorShapeProto of a shape."""
    if shape is None:
        return protos.TensorShapeProto(unknown_rank=True)
    return protos.TensorShapeProto(dim=[{"size": -1 if n is None else n} for n in shape])


def read_shape(proto: Any) -> Shape:
    """Return the shape that a TensorShapeProto describes."""
    return None if proto.unknown_rank else tuple(None if dim.size < 0 else dim.size for dim in proto.dim)


def _listed_as(dtype: DType) -> np.dtype[Any]:
    """The type of the numbers that a TensorProto lists: bits for halves, and parts for complex numbers."""
    return np.dtype(np.uint16) if dtype.kind == "f" and dtype.size == 2 else dtype.real_dtype.numpy


def listed_proto(array: Array, dtype: DType, shape: Shape) -> Any:
    """Return a TensorProto that lists its values one by one."""
    proto = protos.TensorProto(dtype=dtype.as_datatype_enum, tensor_shape=shape_proto(shape))
    values = array.flatten() if dtype is dtypes.string else array.flatten().view(_listed_as(dtype))
    getattr(proto, _FIELDS.get(dtype.name, "int_val")).extend(values.tolist())
    return proto


def tensor_proto(array: Array, dtype: DType) -> Any:
    """Return the TensorProto of an array. Strings are an object array of bytes."""
    array = np.asarray(array, dtype.numpy)
    if dtype is dtypes.string or array.size == 1:
        return listed_proto(array, dtype, array.shape)
    return protos.TensorProto(
        dtype=dtype.as_datatype_enum, tensor_shape=shape_proto(array.shape), tensor_content=array.tobytes()
    )


def _strings_in(content: bytes, count: int) -> Array:
    """All the lengths come first, and then all the bytes."""
    lengths: list[int] = []
    start = 0
    while len(lengths) < count:
        length, start = read_varint(content, start)
        lengths.append(length)
    limits = list(itertools.accumulate(lengths, initial=start))
    if limits[-1] != len(content):
        raise ValueError(f"a constant of {count} strings holds {len(content)} bytes")
    return np.fromiter((content[a:b] for a, b in itertools.pairwise(limits)), object, count)


def read_tensor(proto: Any) -> tuple[Array, DType]:
    """Return the array in a TensorProto and its type. Raise ValueError if it is not a sound one."""
    try:
        dtype = dtypes.as_dtype(proto.dtype)
    except TypeError:
        dtype = dtypes.variant
    if dtype.kind == "o":
        raise ValueError(f"a constant has the unsupported element type number {proto.dtype}")
    shape = tuple(dim.size for dim in proto.tensor_shape.dim)
    if proto.tensor_shape.unknown_rank or len(shape) > MAX_RANK or any(n < 0 for n in shape):
        raise ValueError("a constant has no definite shape")
    if math.prod(n or 1 for n in shape) * dtype.size > MAX_BYTES:
        raise ValueError(f"a constant of shape {shape} is larger than the format allows")
    size, content = math.prod(shape), proto.tensor_content
    if content and dtype is dtypes.string:
        return _strings_in(content, size).reshape(shape), dtype
    if content:
        if len(content) != size * dtype.size:
            raise ValueError(f"a {dtype.name} constant of shape {shape} holds {len(content)} bytes")
        flat = np.frombuffer(content, np.uint8)
        return (flat != 0 if dtype.is_bool else flat.copy().view(dtype.numpy)).reshape(shape), dtype
    listed = list(getattr(proto, _FIELDS.get(dtype.name, "int_val")))
    if dtype is dtypes.string:
        values = np.fromiter(listed, object, len(listed))
    else:
        wide = np.array(listed, np.uint64 if dtype is dtypes.uint64 else None)
        values = wide.astype(_listed_as(dtype)).view(dtype.numpy)
    if len(values) > size:
        raise ValueError(f"a constant of shape {shape} lists {len(values)} values")
    blank = b"" if dtype is dtypes.string else 0
    array = np.empty(size, dtype.numpy)
    array[: len(values)] = values
    array[len(values) :] = values[-1] if len(values) else blank
    return array.reshape(shape), dtype
