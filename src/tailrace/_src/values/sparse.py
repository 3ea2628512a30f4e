"""`SparseTensor` and its spec. The functions of `tf.sparse` are in `api/sparse`."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from tailrace._src.core import dtypes, errors, hooks
from tailrace._src.core.dispatch import static_size
from tailrace._src.core.dtypes import DType
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.search import search
from tailrace._src.primitives.control.effects import check, require
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce, running
from tailrace._src.primitives.sizes import Size, as_sizes, dim, larger
from tailrace._src.values.specs import TensorSpec
from tailrace._src.values.type_spec import BatchableTypeSpec, CompositeTensor, register

_add_overloads = functools.cache(hooks.Service[[], None]("tailrace._src.api.sparse.overloads", "install"))
_scaled = hooks.Service[[Any, Any, bool], Any]("tailrace._src.api.sparse.arithmetic", "scaled")


class SparseTensor(CompositeTensor):
    """A tensor of shape `dense_shape` that is zero, except that it has `values[i]` at `indices[i]`."""

    # Makes `array * sparse` call this class's operator instead of NumPy's.
    __array_priority__ = 100
    _indices: Tensor
    _values: Tensor
    _dense_shape: Tensor
    _shape: TensorShape
    # Alike values have the same spec object, so a repeated call can be matched by that.
    _has_shared_spec = True

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        _add_overloads()
        indices, values = convert(indices, dtypes.int64), convert(values)
        dense_shape = convert(dense_shape, dtypes.int64)
        if _are_fitting_arrays(indices, values, dense_shape):
            self._indices, self._values, self._dense_shape = indices, values, dense_shape
            self._shape = TensorShape(dense_shape._value.tolist())
            return
        count, rank = indices.shape.with_rank(2)
        values.shape.with_rank(1).assert_is_compatible_with([count])
        (rank,) = dense_shape.shape.with_rank(1).merge_with([rank])
        self._indices, self._values = ix.refine(indices, (None, rank)), values
        self._set_dense_shape(ix.refine(dense_shape, (rank,)))

    def _set_dense_shape(self, dense_shape: Tensor) -> None:
        # All that is known of the shape is kept in this vector, so the three tensors are the whole value.
        self._dense_shape = dense_shape
        has_rank = dense_shape.shape.is_fully_defined()
        self._shape = TensorShape(list(map(static_size, as_sizes(dense_shape))) if has_rank else None)

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> SparseTensor:
        """Return a new sparse tensor with the parts of another."""
        if not isinstance(sparse_tensor_value, SparseTensor):
            raise TypeError(
                f"Argument sparse_tensor_value={sparse_tensor_value!r:.80} is not a SparseTensor."
            )
        return cls(sparse_tensor_value.indices, sparse_tensor_value.values, sparse_tensor_value.dense_shape)

    @property
    def indices(self) -> Tensor:
        """An int64 matrix, with the coordinates of one entry in each row."""
        return self._indices

    @property
    def values(self) -> Tensor:
        """The vector of the entries' values."""
        return self._values

    @property
    def dense_shape(self) -> Tensor:
        """The shape, as an int64 vector."""
        return self._dense_shape

    @property
    def dtype(self) -> DType:
        """The dtype of the values."""
        return self._values.dtype

    @property
    def shape(self) -> TensorShape:
        """The shape, as far as it is known."""
        return self._shape

    def get_shape(self) -> TensorShape:
        """Return `shape`."""
        return self._shape

    def set_shape(self, shape: Any) -> None:
        """Declare more of the shape. A graph checks the claim when it runs."""
        merged = self._shape.merge_with(shape)
        if merged._dims != self._shape._dims:
            self._indices = ix.refine(self._indices, (None, merged.rank))
            for found, wanted in zip(as_sizes(ix.refine(self._dense_shape, (merged.rank,))), merged):
                message = f"set_shape: a sparse tensor with a size of {{}} does not have shape {merged}"
                self._indices = require(self._indices, wanted is None or found == wanted, message, found)
            self._set_dense_shape(_declared(self._dense_shape, merged))

    def with_values(self, new_values: Any) -> SparseTensor:
        """Return a sparse tensor with the same indices and shape, and these values."""
        return SparseTensor(self._indices, new_values, self._dense_shape)

    @property
    def _type_spec(self) -> SparseTensorSpec:
        return _shared_spec(self._shape._dims, self.dtype)

    def _shape_invariant_to_type_spec(self, shape: Any) -> SparseTensorSpec:
        # As in TensorFlow, the invariant is that of `dense_shape`.
        shape = TensorShape(shape)
        if shape.rank not in (None, 1):
            raise ValueError(f"Expected a shape with 1 dimension. Obtained: {shape}.")
        rank = None if shape.rank is None else shape[0]
        return SparseTensorSpec(None if rank is None else [None] * rank, self.dtype)

    def __mul__(self, other: Any) -> SparseTensor:
        return _scaled(self, other, False)  # type: ignore[no-any-return]

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> SparseTensor:
        return _scaled(self, other, True)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        parts = f"indices={self._indices!s}, values={self._values!s}, dense_shape={self._dense_shape!s}"
        return f"SparseTensor({parts})"


def _are_fitting_arrays(indices: Tensor, values: Tensor, dense_shape: Tensor) -> bool:
    """Whether eager parts fit each other. Finding that out with shapes would take ten times as long."""
    if not type(indices) is type(values) is type(dense_shape) is EagerTensor:
        return False
    counts, ranks = values._value.shape, dense_shape._value.shape
    return len(counts) == len(ranks) == 1 and indices._value.shape == counts + ranks


def _places(ordered: Tensor, values: Tensor) -> Tensor:
    """Count, for each value, the smaller elements of a sorted vector."""
    found = search(ix.insert_axes(ordered, [0]), ix.insert_axes(values, [0]), False)
    return ew.cast(ix.take(found, 0), dtypes.int64)


def _declared(dense_shape: Tensor, shape: TensorShape) -> Tensor:
    """Return a vector of sizes with constants for those that `shape` knows."""
    if shape.rank is None or (type(dense_shape) is EagerTensor and dense_shape.shape == [shape.rank]):
        return dense_shape
    found = as_sizes(dense_shape := ix.refine(dense_shape, (shape.rank,)))
    if all(n is None or static_size(m) is not None for m, n in zip(found, shape)):
        return dense_shape
    return ix.size_tensor(tuple(m if n is None else n for m, n in zip(found, shape)), dtypes.int64)


@register("tf.SparseTensorSpec")
class SparseTensorSpec(BatchableTypeSpec):
    """Describes sparse tensors by a dtype and a dense shape. They may have any number of entries."""

    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32) -> None:
        self._shape, self._dtype = TensorShape(shape), dtypes.as_dtype(dtype)

    @classmethod
    def from_value(cls, value: Any) -> SparseTensorSpec:
        """Describe a sparse tensor."""
        if not isinstance(value, SparseTensor):
            raise TypeError(f"Expected SparseTensor. Received: {value!r:.80} of type {type(value).__name__}.")
        return cls(value.shape, value.dtype)

    @property
    def shape(self) -> TensorShape:
        """The dense shape, as far as it is fixed."""
        return self._shape

    @property
    def dtype(self) -> DType:
        """The dtype of the values."""
        return self._dtype

    @property
    def value_type(self) -> type:
        """The class of the values that are described."""
        return SparseTensor

    def _serialize(self) -> tuple[TensorShape, DType]:
        return self._shape, self._dtype

    @property
    def _component_specs(self) -> list[TensorSpec]:
        return list(_specs_of_parts(self._shape.rank, self._dtype))

    def _to_components(self, value: SparseTensor) -> list[Tensor]:
        return [value.indices, value.values, value.dense_shape]

    def _from_components(self, components: Sequence[Any]) -> SparseTensor:
        indices, values, dense_shape = components
        return SparseTensor(indices, values, _declared(convert(dense_shape, dtypes.int64), self._shape))

    def _batch(self, batch_size: int | None) -> SparseTensorSpec:
        return SparseTensorSpec(TensorShape([batch_size]).concatenate(self._shape), self._dtype)

    def _unbatch(self) -> SparseTensorSpec:
        if self._shape.rank == 0:
            raise ValueError("Unbatching a tensor is only supported for rank >= 1")
        return SparseTensorSpec(self._shape[1:], self._dtype)

    _is_stackable = False

    def _row_count(self, value: SparseTensor) -> Size:
        rows, count = ix.take(value.indices, 0, 1), as_sizes(value.dense_shape)[0]
        pairs = larger(dim(rows, 0) - 1, 0)
        falls = ix.slice_axis(rows, 0, dim(rows, 0) - pairs, pairs) < ix.slice_axis(rows, 0, 0, pairs)
        is_ordered = reduce(ew.cast(falls, dtypes.int64), [0]) == 0
        message = "The rows of a sparse tensor must be in order to be taken apart. Use `tf.sparse.reorder`."
        check(is_ordered, lambda: errors.invalid(message))
        return count

    def _row(self, value: SparseTensor, index: Size) -> SparseTensor:
        bounds = ix.size_tensor((index, index + 1), dtypes.int64)
        start, end = as_sizes(_places(ix.take(value.indices, 0, 1), bounds))
        indices, values = (ix.slice_axis(x, 0, start, end - start) for x in (value.indices, value.values))
        return SparseTensor(indices[:, 1:], values, value.dense_shape[1:])

    def _to_pieces(self, value: SparseTensor) -> list[Tensor]:
        length = ix.size_tensor((dim(value.values, 0),), dtypes.int64)
        return [value.indices, value.values, length, ix.insert_axes(value.dense_shape, [0])]

    def _from_pieces(self, pieces: Iterator[Tensor], count: int | None) -> SparseTensor:
        indices, values, lengths, shapes = itertools.islice(pieces, 4)
        rows = _places(running(lengths, 0, "add"), ix.iota(dim(values, 0)) + 1)
        least = convert([n or 0 for n in self._shape] if self._shape else 0, dtypes.int64)
        largest = ew.maximum(reduce(shapes, [0], "maximum"), least)
        dense_shape = ix.concat([ix.size_tensor((dim(lengths, 0),), dtypes.int64), largest], 0)
        indices = ix.concat([ix.insert_axes(rows, [1]), indices], 1)
        return self._batch(count)._from_components([indices, values, dense_shape])


# A call of a function asks for these, and making them would take a third of its time.
_shared_spec = functools.lru_cache(maxsize=64)(SparseTensorSpec)


@functools.cache
def _specs_of_parts(rank: int | None, dtype: DType) -> tuple[TensorSpec, ...]:
    return TensorSpec([None, rank], dtypes.int64), TensorSpec([None], dtype), TensorSpec([rank], dtypes.int64)


EXPORTS = {"SparseTensor": "SparseTensor sparse.SparseTensor", "SparseTensorSpec": "SparseTensorSpec"}
