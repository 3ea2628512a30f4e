"""`RaggedTensor`. The operations are in the other files, which are imported on first use."""

from __future__ import annotations

import functools
import importlib
import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tailrace._src.api.ragged.partition import (
    SPLITS_DTYPES,
    RowPartition,
    checked_rising,
    element,
    everywhere,
    greatest,
    index_vector,
    pick,
    wide,
)
from tailrace._src.autograph.runtime.iteration import Steps
from tailrace._src.core import dtypes
from tailrace._src.core.context import at_user_line
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import NotStaticError, OperatorNotAllowedInGraphError
from tailrace._src.core.shapes import TensorShape, shape_of
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.core.types import Shape
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import Size, as_size, choose, dim, dims, is_known, larger, product
from tailrace._src.values.type_spec import CompositeTensor

if TYPE_CHECKING:
    from tailrace._src.core.tensor import Array


@functools.cache
def operations() -> Any:
    """Import the operations, which overloads the public functions. Other programs never pay for that."""
    return importlib.import_module("tailrace._src.api.ragged.operations")


def _values(values: Any) -> Values:
    """Convert what is to be divided into rows."""
    x = values if isinstance(values, RaggedTensor) else convert(values)
    if x.shape.rank == 0:
        raise ValueError("The values of a RaggedTensor must have rank 1 or more, and not be a scalar.")
    return x


def _vector(value: Any, name: str, values: Values, validate: Any) -> Tensor:
    if not isinstance(validate, bool):
        raise TypeError(f"Argument `validate` must have type bool. Received {validate!r}.")
    return index_vector(value, name, values._rows.dtype if isinstance(values, RaggedTensor) else dtypes.int64)


def _assembled(values: Values, rows: RowPartition, validate: bool, name: str) -> RaggedTensor:
    if validate:
        end, count = element(rows.splits, rows.nrows), nrows_of(values)
        message = f"{name}: the rows hold {{}} values, but {{}} were given"
        rows = rows.with_splits(require(rows.stored, end == count, message, end, count))
    if isinstance(values, RaggedTensor):
        values = values.with_row_splits_dtype(rows.dtype)
    return RaggedTensor(values, rows, internal=True)


def _nested(make: Callable[..., Any], flat_values: Any, levels: Any, name: str, **options: Any) -> Any:
    if not isinstance(levels, (list, tuple)):
        raise TypeError(f"`{name}` must be a list of tensors, not {type(levels).__name__}.")
    return functools.reduce(lambda x, level: make(x, level, **options), reversed(levels), flat_values)


class RaggedTensor(CompositeTensor):
    """A tensor whose rows differ in length. Make one with `tf.ragged.constant` or `from_*`."""

    __slots__ = ("__dict__", "__weakref__", "_rows", "_values")
    __array_priority__ = 100
    # Alike values have the same spec object, so a repeated call can be matched by that.
    _has_shared_spec = True
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, values: Any, row_partition: RowPartition, internal: bool = False) -> None:
        if not internal:
            raise ValueError(
                "RaggedTensor's constructor is private. Use `RaggedTensor.from_row_lengths` or its kin."
            )
        operations()
        self._values: Values = values
        self._rows = row_partition
        row_partition.measure(values._rows if isinstance(values, RaggedTensor) else values)

    @classmethod
    def from_row_splits(
        cls, values: Any, row_splits: Any, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Make row `i` of `values[row_splits[i]:row_splits[i + 1]]`."""
        values = _values(values)
        splits = _vector(row_splits, "row_splits", values, validate)
        if splits.shape[0] == 0:
            raise ValueError("row_splits tensor may not be empty.")
        if validate:
            splits = require(splits, element(wide(splits), 0) == 0, "row_splits must start with 0")
            splits = checked_rising(splits, "row_splits")
        return _assembled(values, RowPartition(splits), validate, "from_row_splits")

    @classmethod
    def from_row_lengths(
        cls, values: Any, row_lengths: Any, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Divide `values` into rows of these lengths."""
        values = _values(values)
        lengths = _vector(row_lengths, "row_lengths", values, validate)
        if validate:
            lengths = require(lengths, everywhere(lengths >= 0), "row_lengths must be nonnegative")
        return _assembled(
            values, RowPartition.from_lengths(lengths, lengths.dtype), validate, "from_row_lengths"
        )

    @classmethod
    def from_row_starts(
        cls, values: Any, row_starts: Any, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Divide `values` into rows that start at these positions."""
        values = _values(values)
        starts = _vector(row_starts, "row_starts", values, validate)
        splits = ix.concat([starts, ix.size_tensor((nrows_of(values),), starts.dtype)], 0)
        return cls.from_row_splits(values, splits, validate=validate)

    @classmethod
    def from_row_limits(
        cls, values: Any, row_limits: Any, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Divide `values` into rows that end before these positions."""
        values = _values(values)
        limits = _vector(row_limits, "row_limits", values, validate)
        return cls.from_row_splits(values, ix.pad(limits, [1], [0]), validate=validate)

    @classmethod
    def from_value_rowids(
        cls, values: Any, value_rowids: Any, nrows: Any = None, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Put each value in the row that a sorted vector names. `nrows` allows for empty rows at the end."""
        values = _values(values)
        ids = _vector(value_rowids, "value_rowids", values, validate)
        count = greatest(wide(ids), -1) + 1 if nrows is None else as_size(nrows)
        if is_known(count) and count < 0:
            raise ValueError(f"Expected nrows >= 0; got {count}")
        if validate:
            ids = checked_rising(ids, "value_rowids")
            ids = require(
                ids, everywhere((ids >= 0) & (wide(ids) < count)), "value_rowids must be in [0, {})", count
            )
        return _assembled(values, RowPartition.from_ids(ids, count, ids.dtype), validate, "from_value_rowids")

    @classmethod
    def from_uniform_row_length(
        cls,
        values: Any,
        uniform_row_length: Any,
        nrows: Any = None,
        validate: bool = True,
        name: str | None = None,
    ) -> RaggedTensor:
        """Divide `values` into rows of one length. The new axis is not ragged."""
        values, length = _values(values), as_size(uniform_row_length)
        dtype = values._rows.dtype if isinstance(values, RaggedTensor) else dtypes.int64
        dtype = uniform_row_length.dtype if isinstance(uniform_row_length, Tensor) else dtype
        if is_known(length) and length < 0:
            raise ValueError(f"uniform_row_length must be >= 0, got {length}.")
        count = (
            choose(length == 0, 0, nrows_of(values) // larger(length, 1)) if nrows is None else as_size(nrows)
        )
        return _assembled(
            values, RowPartition.even(count, length, dtype), validate, "from_uniform_row_length"
        )

    @classmethod
    def from_nested_row_splits(
        cls, flat_values: Any, nested_row_splits: Any, name: str | None = None, validate: bool = True
    ) -> Any:
        """Apply `from_row_splits` for each ragged axis. The list starts with the outermost."""
        return _nested(
            cls.from_row_splits, flat_values, nested_row_splits, "nested_row_splits", validate=validate
        )

    @classmethod
    def from_nested_row_lengths(
        cls, flat_values: Any, nested_row_lengths: Any, name: str | None = None, validate: bool = True
    ) -> Any:
        """Apply `from_row_lengths` for each ragged axis. The list starts with the outermost."""
        return _nested(
            cls.from_row_lengths, flat_values, nested_row_lengths, "nested_row_lengths", validate=validate
        )

    @classmethod
    def from_nested_value_rowids(
        cls,
        flat_values: Any,
        nested_value_rowids: Any,
        nested_nrows: Any = None,
        name: str | None = None,
        validate: bool = True,
    ) -> Any:
        """Apply `from_value_rowids` for each ragged axis. The lists start with the outermost."""
        if isinstance(nested_value_rowids, Tensor) or isinstance(nested_nrows, Tensor):
            raise TypeError("`nested_value_rowids` and `nested_nrows` must be lists of tensors.")
        counts = [None] * len(nested_value_rowids) if nested_nrows is None else nested_nrows
        if len(counts) != len(nested_value_rowids):
            raise ValueError("`nested_nrows` must have the same length as `nested_value_rowids`.")
        levels = list(zip(nested_value_rowids, counts))
        return _nested(
            lambda x, level: cls.from_value_rowids(x, level[0], level[1], None, validate),
            flat_values,
            levels,
            "",
        )

    @classmethod
    def from_tensor(
        cls,
        tensor: Any,
        lengths: Any = None,
        padding: Any = None,
        ragged_rank: int = 1,
        name: str | None = None,
        row_splits_dtype: Any = dtypes.int64,
    ) -> Any:
        """Make rows of a tensor, cut to `lengths` or without the `padding` at their ends."""
        return operations().dense.from_tensor(
            tensor, lengths, padding, ragged_rank, dtypes.as_dtype(row_splits_dtype)
        )

    @classmethod
    def from_sparse(cls, st_input: Any, name: str | None = None, row_splits_dtype: Any = dtypes.int64) -> Any:
        """Make rows of a sparse matrix whose values are at the start of each row."""
        return operations().dense.from_sparse(st_input, dtypes.as_dtype(row_splits_dtype))

    @property
    def dtype(self) -> DType:
        """The dtype of the values."""
        return self._values.dtype

    @property
    def shape(self) -> TensorShape:
        """The shape, with None for ragged axes and for sizes that are not known."""
        return shape_of(self._dims)

    @property
    def _dims(self) -> Shape:
        inner = self._values._dims if isinstance(self._values, RaggedTensor) else self._values._type.shape
        return None if inner is None else (self._rows.static_nrows, self._rows.static_length, *inner[1:])

    def get_shape(self) -> TensorShape:
        """Return `shape`."""
        return self.shape

    @property
    def _partitions(self) -> list[RowPartition]:
        return [self._rows, *(self._values._partitions if isinstance(self._values, RaggedTensor) else ())]

    @property
    def ragged_rank(self) -> int:
        """How many axes divide values into rows."""
        return len(self._partitions)

    @property
    def values(self) -> Values:
        """The rows, end to end: a tensor with one axis fewer."""
        return self._values

    @property
    def flat_values(self) -> Tensor:
        """The innermost `values`, which are not ragged."""
        return self._values.flat_values if isinstance(self._values, RaggedTensor) else self._values

    @property
    def row_splits(self) -> Tensor:
        """Where in `values` each row starts, and then where the last ends."""
        return self._rows.stored

    @property
    def nested_row_splits(self) -> tuple[Tensor, ...]:
        """The `row_splits` of each ragged axis, from the outermost."""
        return tuple(rows.stored for rows in self._partitions)

    @property
    def uniform_row_length(self) -> Tensor | None:
        """The length of every row, or None if the second axis is ragged."""
        return None if self._rows.uniform is None else ix.size_tensor(self._rows.uniform, self._rows.dtype)

    def nrows(self, out_type: Any = None, name: str | None = None) -> Tensor:
        """Return the number of rows."""
        return ix.size_tensor(self._rows.nrows, dtypes.as_dtype(out_type or self._rows.dtype))

    def row_starts(self, name: str | None = None) -> Tensor:
        """Return where in `values` each row starts."""
        return ew.cast(self._rows.starts, self._rows.dtype)

    def row_limits(self, name: str | None = None) -> Tensor:
        """Return where in `values` each row ends."""
        return ew.cast(self._rows.limits, self._rows.dtype)

    def value_rowids(self, name: str | None = None) -> Tensor:
        """Return the row of each of `values`."""
        return ew.cast(self._rows.ids, self._rows.dtype)

    def nested_value_rowids(self, name: str | None = None) -> tuple[Tensor, ...]:
        """Return the `value_rowids` of each ragged axis, from the outermost."""
        return tuple(ew.cast(rows.ids, rows.dtype) for rows in self._partitions)

    def row_lengths(self, axis: int = 1, name: str | None = None) -> Any:
        """Return the length of each row along an axis, in the shape of the axes before it."""
        axis = axis_of(self, axis)
        if axis <= 1:
            return ew.cast(self._rows.lengths, self._rows.dtype) if axis else self.nrows()
        if isinstance(self._values, RaggedTensor):
            return self.with_values(self._values.row_lengths(axis - 1))
        sizes = dims(self._values)
        return self.with_values(
            ix.broadcast(ix.size_tensor(sizes[axis - 1], self._rows.dtype), sizes[: axis - 1])
        )

    def nested_row_lengths(self, name: str | None = None) -> tuple[Tensor, ...]:
        """Return a vector of row lengths for each ragged axis, from the outermost."""
        return tuple(ew.cast(rows.lengths, rows.dtype) for rows in self._partitions)

    def _bounds(self) -> tuple[Size, ...]:
        return (self._rows.nrows, *(rows.longest for rows in self._partitions), *dims(self.flat_values)[1:])

    def bounding_shape(self, axis: Any = None, name: str | None = None, out_type: Any = None) -> Tensor:
        """Return the shape of the smallest tensor that holds all rows, or its sizes along some axes."""
        bounds, dtype = self._bounds(), dtypes.as_dtype(out_type or self._rows.dtype)
        if axis is None or isinstance(axis, int):
            return ix.size_tensor(bounds if axis is None else bounds[axis], dtype)
        return pick(ix.size_tensor(bounds, dtype), convert(axis))

    def with_values(self, new_values: Any) -> RaggedTensor:
        """Return the same rows of other `values`."""
        values, mine = _values(new_values), self._values.shape[:1]
        if not mine.is_compatible_with(values.shape[:1]):
            raise ValueError(f"The rows hold {mine[0]} values, but {values.shape[0]} were given.")
        if isinstance(values, RaggedTensor):
            values = values.with_row_splits_dtype(self._rows.dtype)
        return RaggedTensor(values, self._rows, internal=True)

    def with_flat_values(self, new_values: Any) -> RaggedTensor:
        """Return the same rows of other `flat_values`."""
        inner = self._values
        return self.with_values(
            inner.with_flat_values(new_values) if isinstance(inner, RaggedTensor) else new_values
        )

    def with_row_splits_dtype(self, dtype: Any) -> RaggedTensor:
        """Return this tensor with row splits of int32 or int64."""
        if (dtype := dtypes.as_dtype(dtype)) not in SPLITS_DTYPES:
            raise ValueError(f"The dtype of row splits must be int32 or int64, not {dtype.name}.")
        if dtype is self._rows.dtype:
            return self
        partitions = [rows.with_splits(ew.cast(rows.stored, dtype)) for rows in self._partitions]
        return divided(self.flat_values, *partitions)  # type: ignore[no-any-return]

    def merge_dims(self, outer_axis: int, inner_axis: int) -> Any:
        """Flatten the axes from `outer_axis` to `inner_axis` into one."""
        outer, inner = axis_of(self, outer_axis), axis_of(self, inner_axis)
        if outer > inner:
            raise ValueError(
                f"Expected outer_axis ({outer}) to be less than or equal to inner_axis ({inner})."
            )
        return operations().shaping.merged(self, outer, inner)

    def to_tensor(self, default_value: Any = None, name: str | None = None, shape: Any = None) -> Any:
        """Pad the rows with a value, by default zero. The sizes that `shape` gives pad or cut further."""
        return operations().dense.to_tensor(self, default_value, shape)

    def to_sparse(self, name: str | None = None) -> Any:
        """Return the same values as a `SparseTensor`."""
        return operations().dense.to_sparse(self)

    def _is_eager(self) -> bool:
        return all(type(x) is EagerTensor for x in (self.flat_values, *self.nested_row_splits))

    def _cut(self, values: Any, method: str) -> list[Any]:
        if not self._is_eager():
            raise ValueError(f"RaggedTensor.{method}() is only supported in eager mode.")
        return [values[start:end] for start, end in itertools.pairwise(self.row_splits._value.tolist())]

    def to_list(self) -> list[Any]:
        """Return the values in nested Python lists."""
        inner = self._values
        flat = (
            inner.to_list()
            if isinstance(inner, RaggedTensor)
            else self._is_eager() and inner.numpy().tolist()
        )
        return self._cut(flat, "to_list")

    def numpy(self) -> Array:
        """Return an array. If the rows differ in length, it is a vector of objects that are arrays."""
        values: Any = self._is_eager() and self._values.numpy()
        rows = self._cut(values, "numpy")
        if len(set(map(len, rows))) <= 1:
            return values.reshape(len(rows), len(rows[0]) if rows else 0, *values.shape[1:])  # type: ignore[no-any-return]
        return np.fromiter(rows, object, len(rows))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        raise TypeError(
            at_user_line(
                "A RaggedTensor cannot be used as a dense tensor here. Use its `to_tensor()`, or"
                " `tf.ragged.map_flat_values`."
            )
        )

    def __getitem__(self, key: Any) -> Any:
        return operations().indexing.getitem(self, key)

    def __iter__(self) -> Iterator[Any]:
        if (count := self._rows.static_nrows) is None:
            raise OperatorNotAllowedInGraphError(
                at_user_line("The number of rows is not known while tracing. Use `tf.map_fn`.")
            )
        return (self[i] for i in range(count))

    def _loop_source(self) -> Steps:
        return Steps(self._rows.nrows, self.__getitem__)

    def __bool__(self) -> bool:
        raise TypeError("RaggedTensor may not be used as a boolean.")

    def __repr__(self) -> str:
        if not self._is_eager():
            return f"tf.RaggedTensor(values={self._values}, row_splits={self.row_splits})"
        return f"<tf.RaggedTensor {_shown(self.numpy())}>"

    @property
    def _type_spec(self) -> Any:
        return operations().spec.described(self._dims, self.dtype, self.ragged_rank, self._rows.dtype)

    def _shape_invariant_to_type_spec(self, shape: Any) -> Any:
        return operations().spec.RaggedTensorSpec(shape, self.dtype, self.ragged_rank, self._rows.dtype)

    if TYPE_CHECKING:
        # `elementwise` attaches the operators.
        def _binary(self, other: Any) -> Any: ...

        __add__ = __sub__ = __mul__ = __truediv__ = __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _binary
        __or__ = __ror__ = _binary


Values: TypeAlias = Tensor | RaggedTensor


def _shown(x: Any) -> str:
    if not isinstance(x, np.ndarray):
        return repr(x) if isinstance(x, bytes) else str(x)
    return np.array2string(x, separator=", ", formatter={"all": _shown}) if x.size else repr(x.tolist())


def divided(values: Values, *partitions: RowPartition) -> Any:
    """Return values in rows, unchecked. The partitions start with the outermost."""
    for rows in reversed(partitions):
        values = RaggedTensor(values, rows, internal=True)
    return values


def nrows_of(x: Values) -> Size:
    """Return the size of the first axis."""
    if isinstance(x, RaggedTensor):
        return x._rows.nrows
    return ix.row_count(x) if x.ndim is None else dim(x, 0)


def known_rank(x: Values) -> int:
    """Return the rank, which must be known."""
    if (rank := x.shape.rank) is None:
        raise NotStaticError("This operation needs the rank of its operand. Give the spec a shape.")
    return rank


def axis_of(x: Values, axis: Any, extra: int = 0) -> int:
    """Convert an axis that may be negative, of a result that has `extra` more axes than `x`."""
    if not is_known(found := as_size(axis)):
        raise ValueError("The axis of a ragged operation must be known while tracing.")
    if found >= 0 and x.shape.rank is None:
        return found
    rank = known_rank(x) + extra
    if not -rank <= found < rank:
        raise ValueError(f"axis={found} out of bounds: expected {-rank}<=axis<{rank}")
    return found % rank


def lifted(x: Values, ragged_rank: int = 1, dtype: DType = dtypes.int64) -> Any:
    """Return `x` with at least this many partitions. New ones have rows of one length."""
    if not ragged_rank:
        return x
    if isinstance(x, RaggedTensor):
        inner = lifted(x._values, ragged_rank - 1, x._rows.dtype)
        return x if inner is x._values else divided(inner, x._rows)
    if known_rank(x) <= ragged_rank:
        raise ValueError(f"A tensor of shape {x.shape} has too few axes to match a ragged tensor.")
    count, length, *rest = dims(x)
    values = ix.reshape(x, [product([count, length]), *rest])
    return divided(lifted(values, ragged_rank - 1, dtype), RowPartition.even(count, length, dtype))


EXPORTS = {"RaggedTensor": "RaggedTensor"}
