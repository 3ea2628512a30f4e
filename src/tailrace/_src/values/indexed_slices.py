"""`IndexedSlices`, the form that the gradient of `tf.gather` takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.core.dispatch import static_size
from tailrace._src.core.dtypes import DType
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.tree import Composite
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import scatter
from tailrace._src.primitives.control.presence import flagged, presence
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.sizes import as_sizes


class IndexedSlices(Composite):
    """A tensor that is zero except in some rows. Rows with the same index add up."""

    def __init__(self, values: Any, indices: Any, dense_shape: Any = None) -> None:
        self.values, self.indices, self.dense_shape = values, indices, dense_shape

    @property
    def dtype(self) -> DType:
        """The dtype of the values."""
        return convert(self.values).dtype

    @property
    def shape(self) -> TensorShape:
        """The shape of the whole tensor, as far as it is known."""
        if self.dense_shape is None:
            return TensorShape(None)
        return TensorShape([static_size(n) for n in as_sizes(self.dense_shape)])

    def __tf_tensor__(self, dtype: DType | None = None, name: str | None = None) -> Tensor:
        if self.dense_shape is None:
            raise ValueError("Cannot convert IndexedSlices without a `dense_shape` to a tensor.")
        values = convert(self.values)
        whole = scatter(
            ix.zeros(as_sizes(self.dense_shape), values.dtype), values, [convert(self.indices)], 0, "add"
        )
        return flagged(whole, presence(values))

    def _components(self) -> list[Any]:
        return [self.values, self.indices] + ([] if self.dense_shape is None else [self.dense_shape])

    def _with_components(self, components: Sequence[Any]) -> IndexedSlices:
        return IndexedSlices(*components)

    def __neg__(self) -> IndexedSlices:
        return IndexedSlices(-self.values, self.indices, self.dense_shape)

    def __repr__(self) -> str:
        return f"IndexedSlices(indices={self.indices}, values={self.values}, dense_shape={self.dense_shape})"


EXPORTS = {"IndexedSlices": "IndexedSlices"}
