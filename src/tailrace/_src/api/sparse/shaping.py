"""Moving, joining and choosing the entries of sparse tensors."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

from tailrace._src.api.sparse.conversion import as_scalar
from tailrace._src.api.sparse.entries import (
    Entries,
    as_sparse,
    bound_of,
    counts_of,
    joined,
    require_none,
    sparse_op,
    unravelled,
)
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import argsort, as_indices, gather, nonzero, sort
from tailrace._src.primitives.array.search import search
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import (
    Size,
    as_axis,
    as_sizes,
    choose,
    dim,
    dims,
    expect,
    expect_same,
    is_known,
    larger,
    product,
    smaller,
    static_ints,
    total,
)
from tailrace._src.values.indexed_slices import IndexedSlices
from tailrace._src.values.sparse import SparseTensor


@sparse_op
def reorder(sp_input: Any, name: str | None = None) -> SparseTensor:
    """Sort the entries row by row, which is the order that other operations expect."""
    return Entries.of(sp_input, "reorder").ordered("reorder").sparse()


@sparse_op
def transpose(sp_input: Any, perm: Any = None, name: str | None = None) -> SparseTensor:
    """Put axis `perm[i]` at position `i`, by default reversing the axes. The result is in order."""
    entries = Entries.of(sp_input, "transpose")
    axes = range(entries.rank)[::-1] if perm is None else static_ints(perm, "perm")
    if sorted(axes) != list(range(entries.rank)):
        raise rejection(ShapeError(f"{list(axes)} is not a permutation of {entries.rank} axes"), "transpose")
    return entries.along(axes).ordered("transpose").sparse()


@sparse_op
def reshape(sp_input: Any, shape: Any, name: str | None = None) -> SparseTensor:
    """Give the elements another dense shape, in which one size may be -1. The entries keep their order."""
    entries, wanted = Entries.of(sp_input, "reshape"), as_sizes(shape)
    if sum(is_known(n, -1) for n in wanted) > 1:
        raise ValueError(f"At most one dimension can be set to -1. Got: shape={list(wanted)}")
    elements, given = product(entries.sizes), product([choose(n == -1, 1, n) for n in wanted])
    sizes = [choose(n == -1, elements // larger(given, 1), n) for n in wanted]
    message, found = "Cannot reshape a tensor with {} elements to a shape with {}", product(sizes)
    keys = expect(entries.keys("reshape"), elements == found, "reshape", message, elements, found)
    for n in sizes:
        keys = expect(keys, n >= 0, "reshape", "size {} must not be negative", n)
    return unravelled(keys, entries.values, sizes).sparse()


@sparse_op
def expand_dims(sp_input: Any, axis: Any = None, name: str | None = None) -> SparseTensor:
    """Insert an axis of size 1, by default at the end."""
    entries = Entries.of(sp_input, "expand_dims")
    places, sizes = list(entries.places), list(entries.sizes)
    axis = as_axis(-1 if axis is None else axis, entries.rank + 1, "expand_dims")
    places.insert(axis, ix.zeros([entries.count], dtypes.int64))
    sizes.insert(axis, 1)
    return Entries(places, entries.values, sizes).sparse()


@sparse_op
def reset_shape(sp_input: Any, new_shape: Any = None) -> SparseTensor:
    """Give the same entries a larger dense shape, or by default the smallest that holds them."""
    entries = Entries.of(sp_input, "reset_shape")
    if new_shape is None:
        return entries._replace(sizes=[bound_of(x) for x in entries.places]).sparse()
    sizes = list(as_sizes(new_shape))
    if len(sizes) != entries.rank:
        raise ValueError(f"`new_shape` has {len(sizes)} sizes, but the tensor has rank {entries.rank}.")
    message = "Requested new_shape should have dimension sizes >= sp_input.shape, but {} < {}."
    for axis, (new, old) in enumerate(zip(sizes, entries.sizes)):
        if (fits := new >= old) is False:
            raise ValueError(message.format(new, old))
        sizes[axis] = require(new, fits, message, new, old)
    return entries._replace(sizes=sizes).sparse()


def _moved(entries: Entries, axis: int, distance: Size) -> Entries:
    return entries._replace(places=[x + distance if i == axis else x for i, x in enumerate(entries.places)])


@sparse_op
def concat(
    axis: Any, sp_inputs: Any, expand_nonconcat_dims: bool = False, name: str | None = None
) -> SparseTensor:
    """Join sparse tensors along an axis. The other sizes must agree, or with the option, are the largest."""
    if not isinstance(sp_inputs, (list, tuple)) or not sp_inputs:
        raise TypeError("Inputs must be a list or tuple of at least one SparseTensor.")
    if len(sp_inputs) == 1:
        return as_sparse(sp_inputs[0])
    parts = [Entries.of(x, "concat") for x in sp_inputs]
    if len({part.rank for part in parts}) > 1:
        raise rejection(ShapeError(f"the ranks differ: {[part.rank for part in parts]}"), "concat")
    axis = as_axis(axis, parts[0].rank, "concat")
    lengths = [part.sizes[axis] for part in parts]
    sizes = [
        functools.reduce(larger, each) if expand_nonconcat_dims else next(filter(is_known, each), each[0])
        for each in zip(*(part.sizes for part in parts))
    ]
    sizes[axis] = total(lengths)
    starts = itertools.accumulate(lengths, initial=0)
    whole = joined([_moved(part.inside("concat"), axis, n) for part, n in zip(parts, starts)], sizes)
    if not expand_nonconcat_dims:
        for part in parts:
            own = [sizes[i] if i == axis else n for i, n in enumerate(part.sizes)]
            first = expect_same(whole.places[0], sizes, own, "concat", "the sizes of the other axes")
            whole = whole._replace(places=[first, *whole.places[1:]])
    return whole.ordered("concat").sparse()


def _region(entries: Entries, start: Sequence[Size], sizes: Sequence[Size]) -> SparseTensor:
    places = [x - first for x, first in zip(entries.places, start)]
    inside = functools.reduce(operator.and_, ((x >= 0) & (x < n) for x, n in zip(places, sizes)))
    return Entries(places, entries.values, sizes).picked(nonzero(inside)).sparse()


@sparse_op
def slice_(sp_input: Any, start: Any, size: Any, name: str | None = None) -> SparseTensor:
    """Take `size` elements along each axis from `start` on, or as many as there are."""
    entries, starts, counts = Entries.of(sp_input, "slice"), as_sizes(start), as_sizes(size)
    if not len(starts) == len(counts) == entries.rank:
        raise rejection(ShapeError(f"`start` and `size` must each have {entries.rank} elements"), "slice")
    sizes = []
    for first, count, n in zip(starts, counts, entries.sizes):
        least, kept = smaller(first, count), larger(smaller(count, n - first), 0)
        sizes.append(require(kept, least >= 0, "slice: `start` and `size` must not hold {}", least))
    return _region(entries, starts, sizes)


@sparse_op
def split(
    sp_input: Any = None, num_split: Any = None, axis: Any = None, name: str | None = None
) -> list[SparseTensor]:
    """Cut along an axis into `num_split` parts. If they cannot be equal, the first are longer by one."""
    for keyword, value in (("sp_input", sp_input), ("num_split", num_split), ("axis", axis)):
        if value is None:
            raise ValueError(f"{keyword} is required")
    entries, (count,) = Entries.of(sp_input, "split"), static_ints(num_split, "num_split")
    axis = as_axis(axis, entries.rank, "split")
    length = entries.sizes[axis]
    message = "split: num_split should be between 1 and the size of the axis, {}, but is {}"
    length = require(length, count > 0 and length >= count, message, length, count)
    parts, start, sizes = [], list[Size]([0] * entries.rank), list(entries.sizes)
    for i in range(count):
        sizes[axis] = (length + (count - 1 - i)) // count
        parts.append(_region(entries, start, sizes))
        start[axis] += sizes[axis]
    return parts


@sparse_op
def retain(sp_input: Any, to_retain: Any) -> SparseTensor:
    """Keep the entries for which a boolean vector is true."""
    entries, kept = Entries.of(sp_input, "retain"), convert(to_retain, None, dtypes.bool_)
    kept.shape.assert_is_compatible_with(sp_input.values.shape.with_rank(1))
    kept = expect_same(kept, dims(kept), [entries.count], "retain", "the numbers of flags and of entries")
    return entries.picked(nonzero(kept)).sparse()


@sparse_op
def fill_empty_rows(
    sp_input: Any, default_value: Any, name: str | None = None
) -> tuple[SparseTensor, Tensor]:
    """Start each empty row with `default_value`. Return the result, and which rows were empty."""
    entries = Entries.of(sp_input, "fill_empty_rows")
    if not entries.rank:
        raise rejection(ShapeError("a scalar has no rows"), "fill_empty_rows")
    fill, rows, count = (
        as_scalar(default_value, sp_input.dtype, "fill_empty_rows"),
        entries.places[0],
        entries.sizes[0],
    )
    message = "fill_empty_rows: indices[{}] is not in one of the {} rows"
    is_empty = counts_of(require_none(rows, (rows < 0) | (rows >= count), message, count), count) == 0
    empty = nonzero(is_empty)
    places = [empty, *[ix.full_like(empty)] * (entries.rank - 1)]
    whole = joined([entries, Entries(places, ix.broadcast(fill, dims(empty)), ())], entries.sizes)
    return whole.picked(argsort(whole.places[0])).sparse(), is_empty


def mask(a: Any, mask_indices: Any, name: str | None = None) -> IndexedSlices:
    """Drop from `IndexedSlices` the rows whose indices are listed."""
    indices = ix.refine(convert(a.indices), (None,))
    wide, dropped = (
        ew.cast(ix.refine(x, (None,)), dtypes.int64) for x in (indices, as_indices(mask_indices))
    )
    rows = ix.insert_axes(sort(dropped), [0]), ix.insert_axes(wide, [0])
    kept = nonzero(ix.reshape(search(*rows, False) == search(*rows, True), [dim(indices, 0)]))
    return IndexedSlices(gather(convert(a.values), [kept]), gather(indices, [kept]), a.dense_shape)


EXPORTS = {
    "reorder": "sparse.reorder",
    "transpose": "sparse.transpose",
    "reshape": "sparse.reshape",
    "expand_dims": "sparse.expand_dims",
    "reset_shape": "sparse.reset_shape",
    "concat": "sparse.concat",
    "slice_": "sparse.slice",
    "split": "sparse.split",
    "retain": "sparse.retain",
    "fill_empty_rows": "sparse.fill_empty_rows",
    "mask": "sparse.mask",
}
