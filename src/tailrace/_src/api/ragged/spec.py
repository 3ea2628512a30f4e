"""`RaggedTensorSpec`: how functions, datasets and `tf.map_fn` take ragged tensors apart."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from tailrace._src.api.ragged.creation import constant
from tailrace._src.api.ragged.partition import RowPartition
from tailrace._src.api.ragged.tensor import RaggedTensor, Values, divided, lifted, nrows_of
from tailrace._src.core import dtypes, types
from tailrace._src.core.dtypes import DType
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.sizes import Size
from tailrace._src.values.specs import TensorSpec
from tailrace._src.values.type_spec import BatchableTypeSpec, register


@register("tf.RaggedTensorSpec")
class RaggedTensorSpec(BatchableTypeSpec):
    """Describes ragged tensors. With a `ragged_rank` of 0, it describes the rows of a ragged matrix."""

    _is_stackable = False

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        ragged_rank: int | None = None,
        row_splits_dtype: Any = dtypes.int64,
        flat_values_spec: Any = None,
    ) -> None:
        self._shape, self._dtype = TensorShape(shape), dtypes.as_dtype(dtype)
        self._row_splits_dtype = dtypes.as_dtype(row_splits_dtype)
        rank = self._shape.rank
        if flat_values_spec is not None:
            raise ValueError("`flat_values_spec` is not supported: the flat values are always a tensor.")
        if ragged_rank is None:
            if rank is None:
                raise ValueError("Must specify ragged_rank or a shape with a known rank.")
            ragged_rank = rank - 1
        if not isinstance(ragged_rank, int):
            raise TypeError(f"Argument `ragged_rank` must be an int. Received {ragged_rank!r}.")
        if rank is not None and ragged_rank >= rank:
            raise ValueError(f"Argument `ragged_rank` ({ragged_rank}) must be less than rank ({rank}).")
        self._ragged_rank = ragged_rank
        # Each call of a function compares specs, which `TypeSpec` does some times more slowly.
        self._form = self._dtype, ragged_rank, self._row_splits_dtype

    @classmethod
    def from_value(cls, value: Any) -> RaggedTensorSpec:
        """Describe a ragged tensor."""
        return value._type_spec  # type: ignore[no-any-return]

    @property
    def shape(self) -> TensorShape:
        """The shape, with None for ragged axes and for sizes that may be anything."""
        return self._shape

    @property
    def dtype(self) -> DType:
        """The dtype of the values."""
        return self._dtype

    @property
    def ragged_rank(self) -> int:
        """How many axes divide values into rows."""
        return self._ragged_rank

    @property
    def row_splits_dtype(self) -> DType:
        """The dtype of the row splits."""
        return self._row_splits_dtype

    @property
    def value_type(self) -> type:
        """The class of the values that are described."""
        return RaggedTensor if self._ragged_rank > 0 else Tensor

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether some value fits both this spec and the given spec or value."""
        if self._ragged_rank <= 0 and isinstance(spec_or_value, (Tensor, TensorSpec)):
            return TensorSpec(self._shape, self._dtype).is_compatible_with(spec_or_value)
        other = getattr(spec_or_value, "_type_spec", spec_or_value)
        is_alike = type(other) is RaggedTensorSpec and self._form == other._form
        return is_alike and types.compatible(self._shape._dims, other._shape._dims)

    def __eq__(self, other: Any) -> bool:
        is_alike = type(other) is RaggedTensorSpec and self._form == other._form
        return is_alike and self._shape._dims == other._shape._dims

    def __hash__(self) -> int:
        return hash((self._shape._dims, self._ragged_rank))

    def _serialize(self) -> tuple[Any, ...]:
        return self._shape, self._dtype, self._ragged_rank, self._row_splits_dtype

    @functools.cached_property
    def _component_specs(self) -> list[TensorSpec]:
        if self._ragged_rank <= 0:
            return [TensorSpec(self._shape, self._dtype)]
        flat = TensorShape([None]).concatenate(self._shape[self._ragged_rank + 1 :])
        count = self._shape[0] if self._shape.rank else None
        sizes = [None if count is None else count + 1, *[None] * (self._ragged_rank - 1)]
        return [TensorSpec(flat, self._dtype), *(TensorSpec([n], self._row_splits_dtype) for n in sizes)]

    def _to_components(self, value: Any) -> list[Tensor]:
        return [value.flat_values, *value.nested_row_splits] if isinstance(value, RaggedTensor) else [value]

    def _from_components(self, components: Any) -> Any:
        flat, *splits = components
        lengths = self._shape._dims[1:] if self._shape._dims else itertools.repeat(None)
        return divided(flat, *map(RowPartition, splits, lengths))

    def _batch(self, batch_size: int | None) -> RaggedTensorSpec:
        shape = TensorShape([batch_size]).concatenate(self._shape)
        return RaggedTensorSpec(shape, self._dtype, self._ragged_rank + 1, self._row_splits_dtype)

    def _unbatch(self) -> RaggedTensorSpec:
        return RaggedTensorSpec(self._shape[1:], self._dtype, self._ragged_rank - 1, self._row_splits_dtype)

    def cast(self, value: Any, casting_context: Any) -> Any:
        """Convert lists, or a ragged tensor with too few partitions. Another value is returned as it is."""
        if type(value) is RaggedTensor and value._type_spec._form == self._form:
            return value
        if isinstance(value, (list, tuple, np.ndarray)):
            return constant(value, self._dtype, self._ragged_rank, row_splits_dtype=self._row_splits_dtype)
        if isinstance(value, RaggedTensor) and (value.shape.rank or 0) > self._ragged_rank:
            return lifted(value, self._ragged_rank).with_row_splits_dtype(self._row_splits_dtype)
        return value

    def _row_count(self, value: Values) -> Size:
        return nrows_of(value)

    def _row(self, value: Any, index: Size) -> Any:
        return value[index]

    def _to_pieces(self, value: Values) -> list[Tensor]:
        """Return the flat values of one row, and its lengths at each level. A batch's lie end to end."""
        x = lifted(value, self._ragged_rank)
        flat, partitions = (x.flat_values, x._partitions) if isinstance(x, RaggedTensor) else (x, [])
        return [flat, ix.size_tensor((nrows_of(x),), dtypes.int64), *(rows.lengths for rows in partitions)]

    def _from_pieces(self, pieces: Iterator[Tensor], count: int | None) -> Any:
        flat, outer, *inner = (next(pieces) for _ in range(self._ragged_rank + 2))
        levels = [ix.refine(outer, (count,)), *(ix.refine(x, (None,)) for x in inner)]
        uniform = self._shape if self._shape.rank else itertools.repeat(None)
        partitions = [
            RowPartition.from_lengths(x, self._row_splits_dtype, n) for x, n in zip(levels, uniform)
        ]
        return divided(ix.refine(flat, self._batch(count)._component_specs[0].shape._dims), *partitions)

    def __repr__(self) -> str:
        return f"RaggedTensorSpec({', '.join(map(repr, self._serialize()))})"


# The specs of values, which are asked for on each call of a function.
described = functools.lru_cache(maxsize=256)(RaggedTensorSpec)

EXPORTS = {"RaggedTensorSpec": "RaggedTensorSpec"}
