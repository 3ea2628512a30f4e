"""Between ragged tensors and dense or sparse ones."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.ragged.indexing import getitem
from tailrace._src.api.ragged.partition import RowPartition, everywhere, index_vector, wide
from tailrace._src.api.ragged.shaping import coordinates, fully_ragged, with_flat
from tailrace._src.api.ragged.tensor import RaggedTensor, divided, known_rank, lifted
from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather, scatter
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import (
    Size,
    as_size,
    as_sizes,
    choose,
    dim,
    dims,
    expect_same,
    is_known,
    is_natural,
)
from tailrace._src.values.sparse import SparseTensor


def _wanted_sizes(shape: Any, bounds: tuple[Size, ...]) -> list[Size]:
    """Return the sizes that `shape` gives, and the bounds where it has None or -1."""
    if shape is None or (isinstance(shape, TensorShape) and shape.rank is None):
        return list(bounds)
    if isinstance(shape, (list, tuple, TensorShape)):
        shape = [-1 if n is None else n for n in shape]
    elif (shape := convert(shape)).ndim == 0:
        return list(bounds)
    else:
        shape = ix.refine(shape, (len(bounds),))
    if len(given := as_sizes(shape)) != len(bounds):
        raise ValueError(f"`shape` has rank {len(given)}, but the ragged tensor has rank {len(bounds)}.")
    return [n if is_natural(n) else choose(n < 0, bound, n) for n, bound in zip(given, bounds)]


def to_tensor(x: RaggedTensor, default_value: Any = None, shape: Any = None) -> Tensor:
    """Pad the rows to one length."""
    bounds, outer = x._bounds(), x.ragged_rank + 1
    sizes = _wanted_sizes(shape, bounds)
    is_same = [n is bound or (is_known(n) and is_known(bound, n)) for n, bound in zip(sizes, bounds)]
    if not all(is_same):
        x = getitem(x, tuple(slice(None if same else n) for n, same in zip(sizes, is_same)))
    filler = ix.zero(x.dtype) if default_value is None else convert(default_value, x.dtype)
    flat = x.flat_values
    if rank_of(filler) >= rank_of(flat):
        raise ValueError(
            f"default_value.shape={filler.shape} does not fit a ragged tensor of shape {x.shape}."
        )
    if not all(is_same[outer:]):
        room = [dim(flat, 0), *sizes[outer:]]
        flat = ix.update_slice(ix.broadcast(filler, room), flat, [0] * len(room))
    if all(is_same[:outer]) and all(rows.uniform is not None for rows in x._partitions):
        return ix.reshape(flat, sizes)
    return scatter(ix.broadcast(filler, sizes), flat, coordinates(x))


def cut_to(x: Tensor, lengths: Tensor, dtype: DType = dtypes.int64) -> Any:
    """Return the first so many values of each row."""
    lengths = expect_same(
        wide(lengths), dims(lengths), dims(x)[:1], "from_tensor", "the numbers of lengths and rows"
    )
    rows = RowPartition.from_lengths(ew.minimum(ew.maximum(lengths, 0), dim(x, 1)), dtype)
    return divided(gather(x, [rows.ids, rows.positions]), rows)


def _unpadded_lengths(x: Tensor, padding: Any) -> Tensor:
    filler = convert(padding, x.dtype)
    if not filler.shape.is_compatible_with(x.shape[2:]) and filler.ndim:
        raise ValueError(f"`padding` has shape {filler.shape}, but the values have shape {x.shape[2:]}.")
    is_value = reduce(ew.not_equal(x, filler), range(2, rank_of(x)), "maximum")
    return reduce(ew.select(is_value, ix.iota(dim(x, 1)) + 1, 0), [1], "maximum")


def from_tensor(tensor: Any, lengths: Any, padding: Any, ragged_rank: int, dtype: DType) -> Any:
    """Make rows of a tensor."""
    if lengths is not None and padding is not None:
        raise ValueError("Specify argument `lengths` or `padding`, but not both.")
    if not isinstance(ragged_rank, int):
        raise TypeError(f"Argument `ragged_rank` must be an int. Received {ragged_rank!r}.")
    if ragged_rank <= 0:
        raise ValueError(f"Argument `ragged_rank` must be greater than 0. Received {ragged_rank}.")
    x = convert(tensor)
    is_nested = (
        isinstance(lengths, (list, tuple))
        and len(lengths)
        and (isinstance(lengths[0], (list, tuple)) or getattr(lengths[0], "ndim", 0))
    )
    if is_nested and ragged_rank not in (1, len(lengths)):
        raise ValueError(f"`lengths` has {len(lengths)} levels, but `ragged_rank` is {ragged_rank}.")
    if known_rank(x) <= (len(lengths) if is_nested else ragged_rank):
        raise ValueError(f"A tensor of shape {x.shape} has too few axes for this ragged rank.")
    if is_nested:
        partitions = []
        for level in lengths:
            cut = cut_to(x, index_vector(level, "lengths"), dtype)
            x = cut.values
            partitions.append(cut._rows)
        return divided(x, *partitions)
    if lengths is None and padding is None:
        return lifted(x, ragged_rank, dtype)
    if ragged_rank > 1:
        outer = lifted(x, ragged_rank - 1, dtype)
        return with_flat(outer, from_tensor(outer.flat_values, lengths, padding, 1, dtype))
    return cut_to(
        x, _unpadded_lengths(x, padding) if lengths is None else index_vector(lengths, "lengths"), dtype
    )


def to_sparse(x: RaggedTensor) -> SparseTensor:
    """Return the same values with their coordinates."""
    whole = fully_ragged(x)
    return SparseTensor(
        ix.stack(coordinates(whole), 1), whole.flat_values, ix.size_tensor(x._bounds(), dtypes.int64)
    )


def sparse_rows(x: SparseTensor, dtype: DType = dtypes.int64) -> RowPartition:
    """Return the partition of the values of a sparse matrix, which are in order."""
    if x.shape.rank not in (None, 2):
        raise ValueError("rank(st_input) must be 2.")
    ids = ix.take(ix.refine(x.indices, (None, 2)), 0, 1)
    return RowPartition.from_ids(ids, as_size(ix.take(x.dense_shape, 0)), dtype)


def from_sparse(x: Any, dtype: DType) -> Any:
    """Make rows of a sparse matrix whose values are at the start of each row."""
    if not isinstance(x, SparseTensor):
        raise TypeError(
            f"Argument `st_input` must be of type SparseTensor, but is of type {type(x).__name__}."
        )
    rows = sparse_rows(x, dtype)
    is_packed = everywhere(rows.positions == ix.take(ix.refine(x.indices, (None, 2)), 1, 1))
    return divided(
        x.values, rows.with_splits(require(rows.stored, is_packed, "SparseTensor is not right-ragged"))
    )
