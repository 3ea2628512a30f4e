"""The values of Const nodes."""

from __future__ import annotations

import functools
import math
from typing import Any

from tailrace._src.core.dispatch import STATIC_LIMIT
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.formats import protos
from tailrace._src.formats.protos.tensors import MAX_BYTES, MAX_RANK, read_tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.convert import constant


class ConstValue:
    """A TensorProto. It is decoded once, however often its function is inlined."""

    def __init__(self, proto: Any) -> None:
        self._proto = proto
        self._shape = [dim.size for dim in proto.tensor_shape.dim]

    @functools.cached_property
    def _listed(self) -> tuple[Array, DType]:
        """The whole array, or if it is large and not spelt out, a vector of the values that are."""
        # Multiplying any number of sizes would let a small file take a long time.
        proto, count = self._proto, math.prod(self._shape[: MAX_RANK + 1])
        if proto.tensor_content or not STATIC_LIMIT < count <= MAX_BYTES or min(self._shape) < 0:
            return read_tensor(proto)
        listed = sum(len(items) for field, items in proto.ListFields() if field.name.endswith("_val"))
        start = protos.TensorProto()
        start.CopyFrom(proto)
        start.ClearField("tensor_shape")
        start.tensor_shape.dim.add(size=min(count, max(listed, 1)))
        return read_tensor(start)

    def tensor(self) -> Tensor:
        """Return the value. The last element listed fills the rest, which takes no memory until it runs."""
        array, dtype = self._listed
        if not (missing := math.prod(self._shape) - array.size):
            return constant(array.reshape(self._shape), dtype)
        last = constant(array[-1:].reshape(()), dtype)
        if array.size == 1:
            return ix.broadcast(last, self._shape)
        return ix.reshape(ix.pad(constant(array, dtype), [0], [missing], last), self._shape)
