"""Batches of tensors that differ in shape, as ragged tensors."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.ragged.spec import RaggedTensorSpec
from tailrace._src.api.ragged.tensor import RaggedTensor, lifted
from tailrace._src.core import dtypes
from tailrace._src.data import composites, elements
from tailrace._src.values import structures
from tailrace._src.values.specs import TensorSpec


def as_rows(dataset: Any, row_splits_dtype: Any) -> Any:
    """Return the same elements, with specs that make `batch` ragged along their unknown axes."""
    dtype = dtypes.as_dtype(row_splits_dtype)

    def row_spec(spec: Any) -> Any:
        if isinstance(spec, RaggedTensorSpec):
            return RaggedTensorSpec(spec.shape, spec.dtype, spec.ragged_rank, dtype)
        if not isinstance(spec, TensorSpec) or spec.shape.rank is None or spec.shape.is_fully_defined():
            return spec
        last_unknown = max(axis for axis, size in enumerate(spec.shape) if size is None)
        return RaggedTensorSpec(spec.shape, spec.dtype, last_unknown, dtype)

    def row(spec: Any, value: Any) -> Any:
        if not isinstance(spec, RaggedTensorSpec):
            return value
        value = lifted(value, spec.ragged_rank, dtype)
        return value.with_row_splits_dtype(dtype) if isinstance(value, RaggedTensor) else value

    specs = elements.map_specs(row_spec, dataset._spec)
    if elements.types_of(specs) != elements.types_of(dataset._spec):
        dataset = dataset.map(composites.of_whole(lambda x: structures.map_structure(row, specs, x), specs))
    return dataset._then(dataset._stage, specs)
