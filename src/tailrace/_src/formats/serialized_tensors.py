"""Tensors as `TensorProto` messages, and as the strings of those."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, errors, types
from tailrace._src.core.context import using
from tailrace._src.core.dispatch import apply, static_value
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import DTypeError, ShapeError
from tailrace._src.core.primitive import Kind, Primitive
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.core.types import TensorType, Type
from tailrace._src.formats import protos
from tailrace._src.formats.protos.tensors import (
    MAX_BYTES,
    listed_proto,
    read_tensor,
    shape_proto,
    tensor_proto,
)
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.strings.kernels import objects


def serialized(x: Array) -> bytes:
    """Return the bytes of an array's `TensorProto`."""
    if x.nbytes >= MAX_BYTES:
        raise errors.invalid(f"serialize_tensor: {x.nbytes:,} bytes are more than a message can hold")
    proto = protos.TensorProto(
        dtype=dtypes.as_dtype(x.dtype).as_datatype_enum, tensor_shape=shape_proto(x.shape)
    )
    if x.dtype == object:
        proto.string_val.extend(x.flat)
    else:
        proto.tensor_content = x.tobytes()
    return bytes(proto.SerializeToString())


def _infer_parse(text: Type, dtype: DType) -> TensorType:
    if text.dtype is not dtypes.string:
        raise DTypeError(f"`serialized` must be a string tensor, not {text.dtype.name}")
    if not types.compatible(text.shape, ()):
        raise ShapeError(f"Expected `serialized` to be a scalar, got shape: {text.shape}")
    return TensorType(dtype, None)


def _parse(text: Array, dtype: DType) -> Array:
    from google.protobuf.message import DecodeError

    try:
        array, found = read_tensor(protos.TensorProto.FromString(text.item()))
    except (DecodeError, ValueError) as error:
        raise errors.invalid(f"Could not parse `serialized` as TensorProto: {error}") from None
    if found is not dtype:
        raise errors.invalid(f"Type mismatch between parsed tensor ({found.name}) and dtype ({dtype.name})")
    return array


SERIALIZE_TENSOR = Primitive(
    "serialize_tensor",
    lambda x: TensorType(dtypes.string, ()),
    lambda x: objects([serialized(x)], ()),
    gradient=(),
    kind=Kind.LIBRARY,
)
PARSE_TENSOR = Primitive("parse_tensor", _infer_parse, _parse, (), kind=Kind.LIBRARY, checks_values=True)


def serialize_tensor(tensor: Any, name: str | None = None) -> Tensor:
    """Return a tensor as one string: a serialised `TensorProto`."""
    return apply(SERIALIZE_TENSOR, convert(tensor))


def parse_tensor(serialized: Any, out_type: Any, name: str | None = None) -> Tensor:
    """Return the tensor that `serialize_tensor` made a string of. A graph does not know its shape."""
    return apply(PARSE_TENSOR, convert(serialized, dtypes.string), dtype=dtypes.as_dtype(out_type))


def serialize_sparse(sp_input: Any, out_type: Any = dtypes.string, name: str | None = None) -> Tensor:
    """Return the indices, the values and the shape of a `SparseTensor` as three strings."""
    if dtypes.as_dtype(out_type) is not dtypes.string:
        raise NotImplementedError("`serialize_sparse` gives only strings.")
    if not all(hasattr(sp_input, part) for part in ("indices", "values", "dense_shape")):
        raise TypeError(f"Input must be a SparseTensor, not {sp_input!r:.80}.")
    return ix.stack(list(map(serialize_tensor, (sp_input.indices, sp_input.values, sp_input.dense_shape))))


def make_tensor_proto(
    values: Any,
    dtype: Any = None,
    shape: Any = None,
    verify_shape: bool = False,
    allow_broadcast: bool = False,
) -> Any:
    """Return a `TensorProto`. If `shape` has room for more values, the last one stands for the rest."""
    if allow_broadcast and verify_shape:
        raise ValueError("allow_broadcast and verify_shape are not both allowed.")
    if isinstance(values, protos.TensorProto):
        return values
    if values is None:
        raise ValueError("None values not supported.")
    wanted = None if dtype is None else dtypes.as_dtype(dtype)
    if isinstance(values, (np.ndarray, np.generic)) and wanted is not None and wanted is not dtypes.string:
        values = values.astype(wanted.numpy)
    with using(None):
        tensor = convert(values, wanted)
    if (array := static_value(tensor)) is None:
        raise TypeError(f"Expected values that are known now, but got {values!r:.80}.")
    dims = array.shape if shape is None else tuple(map(int, TensorShape(shape).as_list()))
    size = math.prod(dims)
    if (verify_shape and array.shape != dims) or (allow_broadcast and array.size not in (1, size)):
        raise TypeError(f"Expected Tensor's shape: {dims}, but got {array.shape}.")
    if array.size > size:
        raise ValueError(f"Too many elements provided. Takes at most {size}, but got {array.size}.")
    if array.size == size and tensor.dtype.kind not in "bc":
        return tensor_proto(array.reshape(dims), tensor.dtype)
    return listed_proto(array, tensor.dtype, dims)


def make_ndarray(tensor: Any) -> Array:
    """Return the array that a `TensorProto` holds."""
    return read_tensor(tensor)[0]


EXPORTS = {
    "make_ndarray": "make_ndarray",
    "make_tensor_proto": "make_tensor_proto",
    "parse_tensor": "io.parse_tensor",
    "serialize_sparse": "io.serialize_sparse",
    "serialize_tensor": "io.serialize_tensor",
}
