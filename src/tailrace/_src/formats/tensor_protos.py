"""`tf.make_tensor_proto` and `tf.make_ndarray`."""

from __future__ import annotations

from typing import Any

import numpy as np

from tailrace._src.api.array.creation import constant
from tailrace._src.core.context import using
from tailrace._src.core.tensor import Array
from tailrace._src.formats import protos
from tailrace._src.formats.protos.tensors import read_tensor, tensor_proto


def make_tensor_proto(
    values: Any,
    dtype: Any = None,
    shape: Any = None,
    verify_shape: bool = False,
    allow_broadcast: bool = False,
) -> Any:
    """Return the TensorProto message of `tf.constant(values, dtype, shape)`."""
    if isinstance(values, protos.TensorProto):
        return values
    if verify_shape and shape is not None and tuple(shape) != np.shape(values):
        raise TypeError(f"Expected Tensor's shape: {tuple(shape)}, but got {np.shape(values)}.")
    with using(None):
        tensor = constant(values, dtype, shape)
    return tensor_proto(tensor._value, tensor.dtype)


def make_ndarray(tensor: Any) -> Array:
    """Return the array that a TensorProto message holds."""
    return read_tensor(tensor)[0]


EXPORTS = {"make_ndarray": "make_ndarray", "make_tensor_proto": "make_tensor_proto"}
