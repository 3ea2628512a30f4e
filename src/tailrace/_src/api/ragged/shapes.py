"""`DynamicRaggedShape`: what `tf.shape` gives for a ragged tensor, and the functions that take one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.api.array import creation, shaping
from tailrace._src.api.ragged.broadcasting import aligned
from tailrace._src.api.ragged.creation import as_values
from tailrace._src.api.ragged.row_partition import RowPartition
from tailrace._src.api.ragged.shaping import flat_of, partitions_of, with_flat
from tailrace._src.api.ragged.tensor import RaggedTensor, Values, divided, known_rank, nrows_of
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import static_size, static_value
from tailrace._src.core.dtypes import DType
from tailrace._src.core.overloads import overload
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.tree import Composite
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.sizes import Size, as_sizes, dims


class DynamicRaggedShape(Composite):
    """The shape of a ragged tensor: the lengths of its rows, and the sizes of its other axes."""

    # A tensor of this shape, whose values are never read.
    _mould: Values
    dtype: DType

    def __init__(
        self,
        row_partitions: Sequence[RowPartition],
        inner_shape: Any,
        dtype: Any = None,
        validate: bool = False,
    ) -> None:
        mould: Values = ix.zeros(as_sizes(inner_shape), dtypes.bool_)
        for partition in reversed(row_partitions):
            mould = partition._applied(mould)
        self._adopt(mould, dtypes.as_dtype(dtype or (row_partitions[0].dtype if row_partitions else "int64")))

    def _adopt(self, mould: Values, dtype: DType) -> DynamicRaggedShape:
        self._mould = mould.with_row_splits_dtype(dtype) if isinstance(mould, RaggedTensor) else mould
        self.dtype = dtype
        return self

    @classmethod
    def _of(cls, mould: Values, dtype: DType) -> DynamicRaggedShape:
        return cls.__new__(cls)._adopt(mould, dtype)

    @classmethod
    def from_tensor(cls, t: Any, dtype: Any = None) -> DynamicRaggedShape:
        """Return the shape of a tensor or a ragged tensor."""
        x = as_values(t)
        return cls._of(
            with_flat(x, ix.zeros(dims(flat_of(x)), dtypes.bool_)), dtypes.as_dtype(dtype or dtypes.int64)
        )

    @classmethod
    def from_lengths(
        cls, lengths: Sequence[Any], num_row_partitions: int | None = None, dtype: Any = dtypes.int64
    ) -> DynamicRaggedShape:
        """Make a shape of a size for each uniform axis, and a tuple of row lengths for each ragged one."""
        ragged = [axis for axis, entry in enumerate(lengths) if isinstance(entry, (tuple, list))]
        levels = max(ragged, default=0) if num_row_partitions is None else num_row_partitions
        if 0 in ragged or not max(ragged, default=0) <= levels < max(len(lengths), 1):
            raise ValueError(f"{lengths} is not a shape with {levels} row partitions.")
        counts = list(lengths[:1])
        for axis in range(1, levels + 1):
            counts.append(sum(lengths[axis]) if axis in ragged else counts[-1] * lengths[axis])
        mould: Values = ix.zeros(as_sizes([*counts[-1:], *lengths[levels + 1 :]]), dtypes.bool_)
        for axis in range(levels, 0, -1):
            if axis in ragged:
                mould = RaggedTensor.from_row_lengths(mould, lengths[axis])
            else:
                mould = RaggedTensor.from_uniform_row_length(mould, lengths[axis], counts[axis - 1])
            if nrows_of(mould) != counts[axis - 1]:
                raise ValueError(f"Axis {axis} of {lengths} needs {counts[axis - 1]} row lengths.")
        return cls._of(mould, dtypes.as_dtype(dtype))

    @property
    def rank(self) -> int:
        """The number of axes."""
        return known_rank(self._mould)

    @property
    def num_row_partitions(self) -> int:
        """The `ragged_rank` of tensors of this shape."""
        return self._mould.ragged_rank if isinstance(self._mould, RaggedTensor) else 0

    @property
    def inner_shape(self) -> Tensor:
        """The shape of the flat values."""
        return ix.size_tensor(dims(flat_of(self._mould)), self.dtype)

    @property
    def inner_rank(self) -> int:
        """The rank of the flat values."""
        return self.rank - self.num_row_partitions

    @property
    def row_partitions(self) -> tuple[RowPartition, ...]:
        """How each axis after the first divides values into rows, up to the last ragged one."""
        return tuple(map(RowPartition, partitions_of(self._mould)))

    def _sizes(self) -> list[Size | None]:
        return [
            nrows_of(self._mould),
            *(rows.uniform for rows in partitions_of(self._mould)),
            *dims(flat_of(self._mould))[1:],
        ]

    def is_uniform(self, axis: int) -> bool:
        """Whether an axis is not ragged."""
        return self._sizes()[axis] is not None

    def static_lengths(self, ragged_lengths: bool = True) -> list[Any]:
        """Return what `from_lengths` takes, with None for what is not known while tracing."""
        found: list[Any] = [None if n is None else static_size(n) for n in self._sizes()]
        for axis, rows in enumerate(partitions_of(self._mould), 1):
            if ragged_lengths and rows.uniform is None and (splits := static_value(rows.stored)) is not None:
                found[axis] = tuple((splits[1:] - splits[:-1]).tolist())
        return found

    def _first(self, count: int) -> DynamicRaggedShape:
        partitions = partitions_of(self._mould)[: max(count - 1, 0)]
        inner = dims(flat_of(self._mould))[1 : max(count - self.num_row_partitions, 0)]
        outer = [partitions[-1].count if partitions else nrows_of(self._mould)] if count else []
        return self._of(divided(ix.zeros([*outer, *inner], dtypes.bool_), *partitions), self.dtype)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            start, stop, step = index.indices(self.rank)
            if start or step != 1:
                raise ValueError("A slice of a ragged shape must start at 0, and have no step.")
            return self._first(stop)
        if (size := self._sizes()[index]) is None:
            raise ValueError(f"Index {index} is not uniform")
        return ix.size_tensor(size, self.dtype)

    def _components(self) -> list[Any]:
        return [self._mould]

    def _with_components(self, components: Sequence[Any]) -> DynamicRaggedShape:
        return self._of(components[0], self.dtype)

    def __repr__(self) -> str:
        lengths, levels = self.static_lengths(), self.num_row_partitions
        return f"<DynamicRaggedShape lengths={lengths} num_row_partitions={levels}>"


@overload(shaping.shape, RaggedTensor)
def _shape(input: RaggedTensor, out_type: Any = None, name: str | None = None) -> DynamicRaggedShape:
    return DynamicRaggedShape.from_tensor(input, out_type or dtypes.int32)


@overload(shaping.broadcast_dynamic_shape, DynamicRaggedShape)
def _broadcast_shapes(shape_x: Any, shape_y: Any) -> DynamicRaggedShape:
    x, y = (
        shape if isinstance(shape, DynamicRaggedShape) else DynamicRaggedShape([], shape)
        for shape in (shape_x, shape_y)
    )
    return DynamicRaggedShape._of(x._mould | y._mould, x.dtype if x is shape_x else y.dtype)


@overload(creation.fill, DynamicRaggedShape)
def _fill(dims: DynamicRaggedShape, value: Any, name: str | None = None, layout: Any = None) -> Any:
    return with_flat(dims._mould, creation.fill(dims.inner_shape, value, layout=layout))


@overload(creation.zeros, DynamicRaggedShape)
def _zeros(
    shape: DynamicRaggedShape, dtype: Any = dtypes.float32, name: str | None = None, layout: Any = None
) -> Any:
    return with_flat(shape._mould, creation.zeros(shape.inner_shape, dtype, layout=layout))


@overload(creation.ones, DynamicRaggedShape)
def _ones(
    shape: DynamicRaggedShape, dtype: Any = dtypes.float32, name: str | None = None, layout: Any = None
) -> Any:
    return with_flat(shape._mould, creation.ones(shape.inner_shape, dtype, layout=layout))


@overload(shaping.reshape, RaggedTensor, DynamicRaggedShape)
def _reshape(tensor: Any, shape: Any, name: str | None = None) -> Any:
    flat = flat_of(as_values(tensor))
    if not isinstance(shape, DynamicRaggedShape):
        return shaping.reshape(flat, shape)
    return with_flat(shape._mould, shaping.reshape(flat, shape.inner_shape))


@overload(shaping.broadcast_to, RaggedTensor, DynamicRaggedShape)
def _broadcast_to(input: Any, shape: Any, name: str | None = None) -> Any:
    x = as_values(input)
    mould = shape._mould if isinstance(shape, DynamicRaggedShape) else ix.zeros(as_sizes(shape), dtypes.bool_)
    if not isinstance(x, RaggedTensor) and not isinstance(mould, RaggedTensor):
        return ix.broadcast(x, dims(mould))
    if known_rank(x) > known_rank(mould):
        raise ValueError(f"Cannot broadcast a tensor of shape {x.shape} to fewer axes, {mould.shape}.")
    partitions, (_, flat) = aligned(mould, x)
    inner = dims(flat_of(mould))[known_rank(flat_of(mould)) - (known_rank(mould) - len(partitions) - 1) :]
    return divided(ix.broadcast(flat, [partitions[-1].count, *inner]), *partitions)


EXPORTS = {"DynamicRaggedShape": "experimental.DynamicRaggedShape"}
