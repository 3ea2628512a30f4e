"""`Variable`: a tensor's worth of mutable state."""

from __future__ import annotations

import weakref
from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.context import using
from tailrace._src.core.dtypes import DType
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Cell, Operators, Reference, Tensor
from tailrace._src.core.types import CellType
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.effects import assign, read


class Variable(Operators):
    """A tensor whose value can be replaced."""

    _handle: Tensor  # A Cell, or the graph parameter that stands for one.

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        dtype: Any = None,
        name: Any = None,
        **_: Any,
    ) -> None:
        with using(None):
            value = convert(initial_value, None if dtype is None else dtypes.as_dtype(dtype))
        self.dtype, self.trainable = value.dtype, trainable is None or trainable
        self._handle = Cell(value._value, CellType(value.dtype, value._type.shape, self.trainable))
        self._handle.variable = weakref.ref(self)

    @property
    def shape(self) -> TensorShape:
        """The shape."""
        return self._handle.shape

    def __tf_tensor__(self, dtype: DType | None = None, name: str | None = None) -> Tensor:
        return read(self._handle)

    def read_value(self) -> Tensor:
        """Return the current value."""
        return read(self._handle)

    def numpy(self) -> Any:
        """Return a copy of the current value."""
        return self.read_value().numpy()

    def ref(self) -> Reference:
        """Return a hashable reference to this variable."""
        return Reference(self)

    def assign(self, value: Any) -> Variable:
        """Replace the value."""
        assign(self._handle, convert(value, self.dtype))
        return self

    def assign_add(self, delta: Any) -> Variable:
        """Add to the value."""
        return self.assign(self + delta)

    def assign_sub(self, delta: Any) -> Variable:
        """Subtract from the value."""
        return self.assign(self - delta)


EXPORTS = {"Variable": "Variable"}
