"""Sums, extremes, reductions and products of sparse tensors."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.sparse.entries import Entries, Groups, joined, sparse_op
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection, static_value
from tailrace._src.core.errors import DTypeError, ShapeError
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather, nonzero, scatter
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.linalg.sparse import sparse_product
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import (
    as_axis,
    as_sizes,
    choose,
    dim,
    dims,
    expect,
    expect_same,
    is_known,
    product,
    static_ints,
)
from tailrace._src.values.sparse import SparseTensor

# Up to this many rows, keeping a total for each is no burden, and spares a sort.
_MOST_TOTALS = 1 << 26


def _union(name: str, a: Any, b: Any) -> tuple[Entries, Groups, Entries]:
    """Return the entries of both, their groups by place, and the entries of `a`."""
    left, right = Entries.of(a, name), Entries.of(b, name)
    if a.dtype is not b.dtype:
        raise rejection(DTypeError(f"the dtypes differ: {a.dtype.name} and {b.dtype.name}"), name)
    keys = expect_same(right.keys(name), left.sizes, right.sizes, name, "the shapes of the operands")
    return joined([left, right], left.sizes), Groups.of(ix.concat([left.keys(name), keys], 0)), left


def _add_to_dense(sparse: SparseTensor, dense: Any) -> Tensor:
    entries = Entries.of(sparse, "add")
    values, x = ew.operands("add", ew.NUMBERS, entries.values, dense)
    x = expect_same(x, entries.sizes, dims(x), "add", "the shapes of the operands")
    flat = scatter(ix.reshape(x, [product(dims(x))]), values, [entries.keys("add")], 0, "add")
    return ix.reshape(flat, dims(x))


@sparse_op
def add(a: Any, b: Any, threshold: Any = 0) -> Any:
    """Add two tensors of one shape, at least one of them sparse. The sum is sparse if both are.

    Where both have an entry, a sum whose magnitude is below `threshold` is dropped.
    """
    if not isinstance(a, SparseTensor) and not isinstance(b, SparseTensor):
        raise TypeError("At least one input should be SparseTensor; to add two dense tensors, use tf.add.")
    if not isinstance(a, SparseTensor) or not isinstance(b, SparseTensor):
        return _add_to_dense(a, b) if isinstance(a, SparseTensor) else _add_to_dense(b, a)
    both, groups, _ = _union("add", a, b)
    (values,) = ew.operands("add", ew.NUMBERS, both.values)
    sums = both.picked(groups.firsts)._replace(values=groups.combined(values))
    least = convert(threshold, a.dtype.real_dtype)
    if static_value(least) == 0:
        return sums.sparse()
    is_alone = groups.combined(ix.full_like(groups.ids, 1)) == 1
    return sums.picked(nonzero(is_alone | (abs(sums.values) >= least))).sparse()


@sparse_op
def scaled(sparse: SparseTensor, dense: Any, divides: bool) -> SparseTensor:
    """Multiply or divide the entries by a dense tensor, which must broadcast to their shape."""
    name = "sparse / dense" if divides else "sparse * dense"
    entries, x = Entries.of(sparse, name), convert(dense, sparse.dtype)
    if (extra := entries.rank - rank_of(x)) < 0:
        raise rejection(ShapeError(f"cannot broadcast dense {x.shape} to sparse {sparse.shape}"), name)
    values, places = entries.values, []
    for place, n, m in zip(entries.places[extra:], entries.sizes[extra:], dims(x)):
        problem = "cannot broadcast a dense size of {} to a sparse size of {}"
        values = expect(values, is_known(m, 1) or m is n or (m == n) | (m == 1), name, problem, m, n)
        places.append(convert(choose(m == 1, 0, place), dtypes.int64))
    factors = gather(ew.identity(x), places) if places else x
    return sparse.with_values(values / factors if divides else values * factors)


def _extremes(primitive: ew.Elementwise, a: Any, b: Any) -> SparseTensor:
    both, groups, left = _union(primitive.name, a, b)
    is_left = ix.iota(both.count) < left.count
    sides = (groups.combined(ew.select(mask, both.values, 0)) for mask in (is_left, ~is_left))
    return both.picked(groups.firsts)._replace(values=primitive(*sides)).sparse()


@sparse_op
def maximum(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
    """Take the larger of each pair of elements. The result has an entry wherever either has one."""
    return _extremes(ew.maximum, sp_a, sp_b)


@sparse_op
def minimum(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
    """Take the smaller of each pair of elements. The result has an entry wherever either has one."""
    return _extremes(ew.minimum, sp_a, sp_b)


def _reduced(name: str, combine: str, sparse: Any, axis: Any, keepdims: Any, is_sparse: bool) -> Any:
    entries = Entries.of(sparse, name)
    (values,) = ew.operands(name, ew.NUMBERS if combine == "add" else ew.REALS, entries.values)
    listed = range(entries.rank) if axis is None else static_ints(axis, "axis")
    axes = {as_axis(i, entries.rank, name) for i in listed}
    if keepdims:
        places = [ix.full_like(x) if i in axes else x for i, x in enumerate(entries.places)]
        kept = Entries(places, values, [1 if i in axes else n for i, n in enumerate(entries.sizes)])
    else:
        kept = entries.along([i for i in range(entries.rank) if i not in axes])
    keys = kept.keys(name)
    if is_sparse:
        groups = Groups.of(keys)
        return kept.picked(groups.firsts)._replace(values=groups.combined(values, combine)).sparse()
    start = ix.zeros([product(kept.sizes)], values.dtype)
    if combine == "maximum":
        # The zeros that are not stored take no part, except in a result that has no entry at all.
        lowest = float("-inf") if values.dtype.is_floating else values.dtype.min
        start = scatter(start, ix.full_like(values, lowest), [keys])
    return ix.reshape(scatter(start, values, [keys], 0, combine), kept.sizes)


@sparse_op
def reduce_sum(
    sp_input: Any,
    axis: Any = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: str | None = None,
) -> Any:
    """Add the entries along some axes, by default all. The result is dense unless `output_is_sparse`."""
    return _reduced("reduce_sum", "add", sp_input, axis, keepdims, output_is_sparse)


@sparse_op
def reduce_max(
    sp_input: Any,
    axis: Any = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: str | None = None,
) -> Any:
    """Take the largest entry along some axes, by default all. Where there is no entry, the result is 0."""
    return _reduced("reduce_max", "maximum", sp_input, axis, keepdims, output_is_sparse)


@sparse_op
def softmax(sp_input: Any, name: str | None = None) -> SparseTensor:
    """Take the softmax of the entries along the last axis. The zeros that are not stored take no part."""
    entries = Entries.of(sp_input, "softmax")
    if entries.rank < 2:
        raise rejection(ShapeError(f"the input should have rank >= 2, not {entries.rank}"), "softmax")
    (values,) = ew.operands("softmax", ew.FLOATS, entries.values)
    rows, wide = entries.along(range(entries.rank - 1)), ew.widened(values)
    keys, count = rows.keys("softmax"), rows.sizes[0]
    has_few_rows = rows.rank == 1 and not (is_known(count) and count > _MOST_TOTALS)
    groups = Groups(ix.iota(count), keys) if has_few_rows else Groups.of(keys)
    powers = ew.exp(wide - gather(groups.combined(ew.stop_gradient(wide), "maximum"), [groups.ids]))
    shares = powers / gather(groups.combined(powers), [groups.ids])
    return sp_input.with_values(ew.cast(shares, values.dtype))  # type: ignore[no-any-return]


def _times_dense(sparse: SparseTensor, b: Tensor, transposes: bool) -> Tensor:
    name = "sparse_dense_matmul"
    if sparse.shape.rank not in (None, 2) or rank_of(b) != 2:
        raise rejection(ShapeError(f"needs two matrices, not shapes {sparse.shape} and {b.shape}"), name)
    sizes = as_sizes(ix.refine(sparse.dense_shape, (2,)))
    rows, inner = sizes[::-1] if transposes else sizes
    problem = "Cannot multiply A and B because inner dimension does not match: {} vs. {}"
    b = expect(b, inner is dim(b, 0) or inner == dim(b, 0), name, problem, inner, dim(b, 0))
    values, b = ew.operands(name, ew.NUMBERS, ix.refine(sparse.values, (None,)), b)
    indices = ix.refine(sparse.indices, (None, 2))
    return ew.cast(sparse_product(indices, ew.widened(values), ew.widened(b), rows, transposes), b.dtype)


@sparse_op
def sparse_dense_matmul(
    sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False, name: str | None = None
) -> Tensor:
    """Multiply two matrices, of which one is sparse. Its entries may be in any order, and may repeat."""

    def conjugate(x: Any, wanted: bool) -> Any:
        if not wanted or not x.dtype.is_complex:
            return x
        return x.with_values(ew.conj(x.values)) if isinstance(x, SparseTensor) else ew.conj(x)

    def flipped(x: Tensor, wanted: bool) -> Tensor:
        return ix.transpose(x, range(rank_of(x))[::-1]) if wanted else x

    if isinstance(sp_a, SparseTensor):
        dense = flipped(conjugate(convert(b, None, sp_a.dtype), adjoint_b), adjoint_b)
        return _times_dense(conjugate(sp_a, adjoint_a), dense, bool(adjoint_a))
    if not isinstance(b, SparseTensor):
        raise TypeError("One of the inputs must be a SparseTensor.")
    dense = flipped(conjugate(convert(sp_a, None, b.dtype), adjoint_a), not adjoint_a)
    return flipped(_times_dense(conjugate(b, adjoint_b), dense, not adjoint_b), True)


@op(dense_shape=1)
def sampled_addmm(
    indices: Any,
    values: Any,
    dense_shape: Any,
    mat1: Any,
    mat2: Any,
    beta: Any = 1.0,
    alpha: Any = 1.0,
    output_type: Any = dtypes.float32,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the parts of `beta * sparse + alpha * mat1 @ mat2` at the entries alone, for each of a batch."""
    name, dtype, pairs, shape = (
        "sampled_addmm",
        dtypes.as_dtype(output_type),
        convert(indices),
        convert(dense_shape),
    )
    old, a, b = (ew.cast(convert(x), dtype) for x in (values, mat1, mat2))
    if not rank_of(a) == rank_of(b) == rank_of(pairs) >= 2:
        raise rejection(
            ShapeError(f"shapes {pairs.shape}, {a.shape} and {b.shape} need one rank of 2 or more"), name
        )
    (*outer, rows, inner), (*others, depth, columns) = dims(a), dims(b)
    a = expect_same(a, [*outer, inner], [*others, depth], name, "the batch and inner sizes")
    a = expect_same(a, as_sizes(shape)[-2:], [rows, columns], name, "`dense_shape` and the product's shape")
    batch = [ix.positions(old, axis) for axis in range(len(outer))]
    left, right = (
        gather(x, [*batch, ix.take(pairs, i, -1)]) for i, x in enumerate((a, ix.move_axis(b, -1, -2)))
    )
    return pairs, old * beta + reduce(left * right, [len(outer) + 1]) * alpha, shape


EXPORTS = {
    "sampled_addmm": "sparse.sampled_addmm",
    "add": "sparse.add",
    "maximum": "sparse.maximum",
    "minimum": "sparse.minimum",
    "reduce_sum": "sparse.reduce_sum",
    "reduce_max": "sparse.reduce_max",
    "softmax": "sparse.softmax",
    "sparse_dense_matmul": "sparse.sparse_dense_matmul",
}
