"""Making sparse tensors, and turning them into dense ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tailrace._src.api.sparse.entries import Entries, as_sparse, sparse_op, unravelled
from tailrace._src.core import dtypes, nest
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather, nonzero, scatter
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import as_size, dims, expect_same, product, smaller
from tailrace._src.values.sparse import SparseTensor


def as_scalar(value: Any, dtype: dtypes.DType, name: str) -> Tensor:
    """Convert the `default_value` of an operation."""
    scalar = convert(value, dtype)
    if rank_of(scalar):
        raise rejection(ShapeError(f"default_value must be a scalar, not of shape {scalar.shape}"), name)
    return scalar


@sparse_op
def to_dense(
    sp_input: Any, default_value: Any = None, validate_indices: bool = True, name: str | None = None
) -> Tensor:
    """Return a tensor with `default_value`, or zero, where there is no entry.

    With `validate_indices`, the indices must be in order and distinct.
    """
    entries = Entries.of(sp_input, "to_dense")
    dtype = entries.values.dtype
    fill = ix.zero(dtype) if default_value is None else as_scalar(default_value, dtype, "to_dense")
    keys = entries.checked_keys("to_dense") if validate_indices else entries.keys("to_dense")
    flat = scatter(ix.broadcast(fill, [product(entries.sizes)]), entries.values, [keys])
    return ix.reshape(flat, entries.sizes)


@sparse_op
def from_dense(tensor: Any, name: str | None = None) -> SparseTensor:
    """Return a sparse tensor of the elements that are not zero."""
    x = convert(tensor)
    flat = ix.reshape(x, [product(dims(x))])
    keys = nonzero(flat != ix.zero(x.dtype))
    return unravelled(keys, gather(flat, [keys]), dims(x)).sparse()


@sparse_op
def eye(
    num_rows: Any, num_columns: Any = None, dtype: Any = dtypes.float32, name: str | None = None
) -> SparseTensor:
    """Return a sparse matrix with ones on its diagonal."""
    rows = as_size(num_rows)
    columns = rows if num_columns is None else as_size(num_columns)
    diagonal = ix.iota(smaller(rows, columns))
    ones = ew.cast(ix.full_like(diagonal, 1), dtypes.as_dtype(dtype))
    return Entries([diagonal, diagonal], ones, [rows, columns]).sparse()


@sparse_op
def to_indicator(sp_input: Any, vocab_size: Any, name: str | None = None) -> Tensor:
    """Return booleans whose last axis, of length `vocab_size`, is true at the ids that each row holds."""
    entries = Entries.of(sp_input, "to_indicator")
    (ids,) = ew.operands("to_indicator", ew.INTEGERS, entries.values)
    places = [*entries.places[:-1], ew.cast(ids, dtypes.int64)]
    marks = Entries(
        places, ix.broadcast(convert(True), dims(ids)), [*entries.sizes[:-1], as_size(vocab_size)]
    )
    return to_dense(marks.sparse(), validate_indices=False)


@sparse_op
def _alike(first: SparseTensor, other: SparseTensor) -> Tensor:
    """Return the values of `other`, which must have the shape and indices of `first`."""
    these, those = Entries.of(first, "map_values"), Entries.of(other, "map_values")
    values = expect_same(those.values, these.sizes, those.sizes, "map_values", "the dense shapes")
    indices = expect_same(other.indices, [these.count], [those.count], "map_values", "the numbers of entries")
    differences = reduce(ew.cast(first.indices != indices, dtypes.int64), [0, 1])
    return require(values, differences == 0, "map_values: the sparse tensors must have the same indices")


def map_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> SparseTensor:
    """Call `op` with the values of each sparse argument in its place. They must have the same indices."""
    sparse = [x for x in nest.flatten((args, kwargs)) if isinstance(x, SparseTensor)]
    if not sparse:
        raise ValueError("No SparseTensor in argument list of map_values")
    first = as_sparse(sparse[0])

    def values(x: Any) -> Any:
        if not isinstance(x, SparseTensor):
            return x
        return x.values if x is first else _alike(first, x)

    args, kwargs = nest.map_structure(values, (args, kwargs))
    return first.with_values(op(*args, **kwargs))


EXPORTS = {
    "to_dense": "sparse.to_dense",
    "from_dense": "sparse.from_dense",
    "eye": "sparse.eye",
    "to_indicator": "sparse.to_indicator",
    "map_values": "sparse.map_values",
}
