"""Sparse tensors and sets. TensorFlow's ops take and give the three tensors of each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tailrace._src.api.array.shaping import shape as shape_of
from tailrace._src.api.nn import ctc_decoders
from tailrace._src.api.sparse import arithmetic, counting, segments, sequences, sets, shaping
from tailrace._src.api.sparse.entries import Entries, Groups, counts_of, every_element, sparse_op
from tailrace._src.api.strings import crosses
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor
from tailrace._src.formats.graphdef.read.adapters import Converter
from tailrace._src.formats.graphdef.read.adjoints import transposed
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import argsort, gather, scatter
from tailrace._src.primitives.control.rank_rules import FLAT
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce, running
from tailrace._src.primitives.sizes import dim, dims, product
from tailrace._src.values.sparse import SparseTensor


def _parts(*tensors: SparseTensor) -> list[Tensor]:
    """Return all their indices, then all their values, and then all their shapes."""
    return [getattr(x, name) for name in ("indices", "values", "dense_shape") for x in tensors]


def _joined(parts: Sequence[Tensor]) -> list[SparseTensor]:
    """Undo `_parts`."""
    count = len(parts) // 3
    return [SparseTensor(*parts[i::count]) for i in range(count)]


def _pair(inputs: Sequence[Tensor]) -> tuple[SparseTensor, SparseTensor]:
    return SparseTensor(*inputs[:3]), SparseTensor(*inputs[3:6])


def _pattern(indices: Tensor, dense_shape: Tensor) -> SparseTensor:
    return SparseTensor(indices, ix.take(ix.refine(indices, (None, None)), 0, 1), dense_shape)


def _reshape(indices: Tensor, dense_shape: Tensor, new_shape: Tensor) -> list[Tensor]:
    return _parts(shaping.reshape(_pattern(indices, dense_shape), new_shape))[::2]


def _reduction(function: Callable[..., Any], is_sparse: bool) -> Converter:
    def converter(
        indices: Tensor, values: Tensor, shape: Tensor, axes: Tensor, *, keep_dims: bool = False
    ) -> Any:
        result = function(SparseTensor(indices, values, shape), axes, keep_dims, is_sparse)
        return _parts(result) if is_sparse else result

    return converter


def _plus_dense(indices: Tensor, values: Tensor, shape: Tensor, dense: Tensor) -> Tensor:
    return values + (SparseTensor(indices, ix.full_like(values, 1), shape) * dense).values


def _divided(indices: Tensor, values: Tensor, shape: Tensor, dense: Tensor) -> Tensor:
    return ew.cast((SparseTensor(indices, values, shape) / dense).values, values.dtype)


@op(g=1, known=2, wanted=2)
def _values_at(g: Tensor, known: Tensor, wanted: Tensor) -> Tensor:
    """Return the element of `g` whose row of `known` is each row of `wanted`, or 0 if there is none."""
    both = ix.concat([known, wanted], 0)
    both = both - reduce(both, [0], "minimum")
    extent = ew.maximum(reduce(both, [0], "maximum"), 0) + 1
    groups = Groups.of(Entries.of(_pattern(both, extent), "gradient").keys("gradient"))
    sums = groups.combined(ix.pad(g, [0], [dim(wanted, 0)]))
    return gather(sums, [ix.slice_axis(groups.ids, 0, dim(known, 0), dim(wanted, 0))])


@sparse_op
def _places_after_filling(sparse: SparseTensor) -> Tensor:
    """Return where `fill_empty_rows` puts each entry."""
    entries = Entries.of(sparse, "fill_empty_rows")
    rows, order = entries.places[0], argsort(entries.places[0])
    added = running(ew.cast(counts_of(rows, entries.sizes[0]) == 0, dtypes.int64), 0)
    return scatter(order, ix.iota(entries.count), [order]) + gather(added, [rows])


def _fill_empty_rows(indices: Tensor, values: Tensor, shape: Tensor, default: Tensor) -> list[Tensor]:
    filled, was_empty = shaping.fill_empty_rows(sparse := SparseTensor(indices, values, shape), default)
    return [filled.indices, filled.values, was_empty, _places_after_filling(sparse)]


@op(places=1, g=1)
def _fill_empty_rows_grad(places: Tensor, g: Tensor) -> list[Tensor]:
    own = gather(ew.identity(g), [places])
    return [own, reduce(scatter(g, ix.full_like(own), [places]), [0])]


def _segment_ops(name: str, function: Callable[..., Tensor]) -> dict[str, Converter]:
    @op(indices=1, ids=1, rows=0)
    def gradient(g: Tensor, indices: Tensor, ids: Tensor, rows: Tensor) -> Tensor:
        shape = ix.concat([ix.reshape(ew.cast(rows, dtypes.int32), [1]), shape_of(g)[1:]], 0)
        return transposed(function, shape, g, after=[indices, ids, shape_of(g)[0]])

    @op(indices=1, ids=1, rows=0)
    def by_rows(g: Tensor, indices: Tensor, ids: Tensor, rows: Tensor) -> list[Tensor]:
        groups = Groups.of(indices)
        return [gradient(g, groups.ids, ids, shape_of(groups.firsts)[0]), gather(indices, [groups.firsts])]

    return {
        f"SparseSegment{name}": lambda x, indices, ids: function(x, indices, ids),
        f"SparseSegment{name}WithNumSegments": lambda x, indices, ids, count: function(
            x, indices, ids, count
        ),
        f"SparseSegment{name}Grad": gradient,
        f"SparseSegment{name}GradV2": by_rows,
    }


def _on_sets(operands: Callable[..., Sequence[Any]]) -> Converter:
    def converter(*inputs: Tensor, set_operation: str, validate_indices: bool = True) -> list[Tensor]:
        a, b = operands(inputs)
        if set_operation in ("a-b", "b-a"):
            return _parts(sets.difference(a, b, set_operation == "a-b", validate_indices))
        if set_operation not in ("union", "intersection"):
            raise NotImplementedError(f"it has the set operation {set_operation!r:.100}")
        return _parts(getattr(sets, set_operation)(a, b, validate_indices))

    return converter


def _crossed(inputs: Sequence[Tensor], count: int) -> list[Any]:
    return [*_joined(inputs[: 3 * count]), *inputs[3 * count :]]


def _cross(*inputs: Tensor, N: int, hashed_output: bool, num_buckets: int, hash_key: int) -> list[Tensor]:
    if hashed_output:
        return _parts(crosses.hashed_crosses(_crossed(inputs, N), num_buckets, hash_key))
    return _parts(crosses.joined_crosses(_crossed(inputs, N), "_X_"))


@op(values=1, weights=FLAT)
def _amounts(values: Tensor, weights: Tensor) -> Tensor:
    """No weights, which may show only when the graph runs, mean ones."""
    weights = ix.reshape(weights, [count := product(dims(weights))])
    return ix.pad(weights, [0], [dim(values, 0) - count], ix.zero(weights.dtype) + 1)


def _weighted(sparse: SparseTensor, weights: Tensor, is_binary: bool) -> SparseTensor | None:
    return None if is_binary else sparse.with_values(_amounts(sparse.values, weights))


def _bincount(
    i: Tensor, x: Tensor, shape: Tensor, size: Tensor, weights: Tensor, *, binary_output: bool = False
) -> Tensor:
    given = _weighted(sparse := SparseTensor(i, x, shape), weights, binary_output)
    return counting.dense_bincount(sparse, given, size, size, weights.dtype, None, -1, binary_output)


@op
def _sparse_counts(
    *inputs: Tensor, minlength: int = -1, maxlength: int = -1, binary_output: bool
) -> list[Tensor]:
    *parts, weights = inputs
    sparse = SparseTensor(*parts) if len(parts) > 1 else every_element(parts[0]).sparse()
    least, most = (None if n < 0 else n for n in (minlength, maxlength))
    counts = counting.bincount(
        sparse, _weighted(sparse, weights, binary_output), -1, least, most, binary_output
    )
    return [counts.indices, ew.cast(counts.values, weights.dtype), counts.dense_shape]


def _greedy(
    x: Tensor, lengths: Tensor, *, merge_repeated: bool = False, blank_index: int = -1
) -> list[Tensor]:
    paths, scores = ctc_decoders.ctc_greedy_decoder(x, lengths, merge_repeated, blank_index)
    return [*_parts(*paths), scores]


def _beam_search(x: Tensor, lengths: Tensor, *, beam_width: int, top_paths: int) -> list[Tensor]:
    paths, scores = ctc_decoders.ctc_beam_search_decoder(x, lengths, beam_width, top_paths)
    return [*_parts(*paths), scores]


OPS: dict[str, Converter] = {
    "SparseAdd": lambda *xs: _parts(arithmetic.add(*_pair(xs), xs[6])),
    "SparseAddGrad": lambda g, a, b, total: [_values_at(g, total, x) for x in (a, b)],
    "SparseTensorDenseAdd": lambda i, x, shape, b: arithmetic.add(
        SparseTensor(ew.cast(i, dtypes.int64), x, ew.cast(shape, dtypes.int64)), b
    ),
    "SparseTensorDenseMatMul": lambda i, x, shape, b, *, adjoint_a=False, adjoint_b=False: (
        arithmetic.sparse_dense_matmul(
            SparseTensor(ew.cast(i, dtypes.int64), x, shape), b, adjoint_a, adjoint_b
        )
    ),
    "SparseSparseMaximum": lambda *xs: _parts(arithmetic.maximum(*_pair(xs)))[:2],
    "SparseSparseMinimum": lambda *xs: _parts(arithmetic.minimum(*_pair(xs)))[:2],
    "SparseDenseCwiseAdd": _plus_dense,
    "SparseDenseCwiseMul": lambda i, x, shape, dense: (SparseTensor(i, x, shape) * dense).values,
    "SparseDenseCwiseDiv": _divided,
    "SparseSoftmax": lambda i, x, shape: arithmetic.softmax(SparseTensor(i, x, shape)).values,
    "SparseReduceSum": _reduction(arithmetic.reduce_sum, False),
    "SparseReduceMax": _reduction(arithmetic.reduce_max, False),
    "SparseReduceSumSparse": _reduction(arithmetic.reduce_sum, True),
    "SparseReduceMaxSparse": _reduction(arithmetic.reduce_max, True),
    "SparseReorder": lambda i, x, shape: _parts(shaping.reorder(SparseTensor(i, x, shape)))[:2],
    "SparseReshape": _reshape,
    "SparseConcat": lambda *xs, concat_dim: _parts(shaping.concat(concat_dim, _joined(xs))),
    "SparseSlice": lambda i, x, shape, start, size: _parts(
        shaping.slice_(SparseTensor(i, x, shape), start, size)
    ),
    "SparseSliceGrad": lambda g, whole, start, part: _values_at(g, part + start, whole),
    "SparseSplit": lambda axis, i, x, shape, *, num_split: _parts(
        *shaping.split(SparseTensor(i, x, shape), num_split, axis)
    ),
    "SparseFillEmptyRows": _fill_empty_rows,
    "SparseFillEmptyRowsGrad": _fill_empty_rows_grad,
    **_segment_ops("Sum", segments.segment_sum),
    **_segment_ops("Mean", segments.segment_mean),
    **_segment_ops("SqrtN", segments.segment_sqrt_n),
    "SparseBincount": _bincount,
    "DenseCountSparseOutput": _sparse_counts,
    "SparseCountSparseOutput": _sparse_counts,
    "SparseCross": _cross,
    "SparseCrossV2": lambda *xs, N: _parts(crosses.joined_crosses(_crossed(xs[:-1], N), xs[-1])),
    "DenseToDenseSetOperation": _on_sets(tuple),
    "DenseToSparseSetOperation": _on_sets(lambda xs: (xs[0], SparseTensor(*xs[1:]))),
    "SparseToSparseSetOperation": _on_sets(_pair),
    "SetSize": lambda i, x, shape, *, validate_indices=True: sets.size(
        SparseTensor(i, x, shape), validate_indices
    ),
    "EditDistance": lambda *xs, normalize=True: sequences.edit_distance(*_pair(xs), normalize),
    "CTCGreedyDecoder": _greedy,
    "CTCBeamSearchDecoder": _beam_search,
}
_SPARSE, _SET = "output_indices output_values output_shape", "result_indices result_values result_shape"
# As in `converters.py`.
OUTPUTS = {
    **dict.fromkeys("SparseConcat SparseSlice SparseCross SparseCrossV2".split(), _SPARSE),
    **dict.fromkeys(["SparseReduceSumSparse", "SparseReduceMaxSparse"], _SPARSE),
    **dict.fromkeys(
        ["SparseSparseMaximum", "SparseSparseMinimum", "SparseReorder"], "output_indices output_values"
    ),
    **{f"{kinds}SetOperation": _SET for kinds in ("DenseToDense", "DenseToSparse", "SparseToSparse")},
    **{f"SparseSegment{name}GradV2": "output sorted_unique_indices" for name in ("Sum", "Mean", "SqrtN")},
    **{
        f"{kind}CountSparseOutput": "output_indices output_values output_dense_shape"
        for kind in ("Dense", "Sparse")
    },
    "SparseAdd": "sum_indices sum_values sum_shape",
    "SparseAddGrad": "a_val_grad b_val_grad",
    "SparseReshape": "output_indices output_shape",
    "SparseSplit": "output_indices*num_split output_values*num_split output_shape*num_split",
    "SparseFillEmptyRows": "output_indices output_values empty_row_indicator reverse_index_map",
    "SparseFillEmptyRowsGrad": "d_values d_default_value",
    "CTCGreedyDecoder": "decoded_indices decoded_values decoded_shape log_probability",
    "CTCBeamSearchDecoder": """decoded_indices*top_paths decoded_values*top_paths decoded_shape*top_paths
        log_probability""",
}
