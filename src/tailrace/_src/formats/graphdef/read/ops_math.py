"""Elementwise ops, reductions, segments and sorting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tailrace._src.api.array import sorting
from tailrace._src.api.math import (
    arithmetic,
    casts,
    elementary,
    logic,
    ranking,
    reductions,
    segments,
    special,
)
from tailrace._src.api.math.clipping import clip_by_value
from tailrace._src.api.math.sobol import sobol_sample
from tailrace._src.core import dtypes, types
from tailrace._src.core.dispatch import apply, static_value
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import SymbolicTensor, Tensor, rank_of
from tailrace._src.formats.graphdef.read.adapters import Converter, binary, ternary, unary
from tailrace._src.formats.graphdef.read.shape_vectors import sizes_in
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather, nonzero
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.math.special import gammainc_by_shape
from tailrace._src.primitives.sizes import Size, as_size, as_sizes, choose, dims, is_known, product


def _by_name(module: Any, names: str, wrap: Callable[[Converter], Converter]) -> dict[str, Converter]:
    """Read `Op=function`, or just `Op` if the function has that name in lower case."""
    pairs = [word.partition("=") for word in names.split()]
    return {name: wrap(getattr(module, own or name.lower())) for name, _, own in pairs}


def _cast(x: Tensor, *, DstT: DType) -> Any:
    is_shape = DstT in (dtypes.int32, dtypes.int64) and x.ndim == 1 and static_value(x) is None
    if is_shape and (sizes := sizes_in(x)):
        return ix.size_tensor(sizes, DstT)
    return casts.cast(x, DstT)


def _quotient(x: Tensor, y: Tensor) -> Tensor:
    return arithmetic.truncatediv(x, y) if x.dtype.is_integer else arithmetic.realdiv(x, y)


def _comparison(compare: Converter, otherwise: bool) -> Converter:
    def converter(x: Tensor, y: Tensor, *, incompatible_shape_error: bool = True) -> Tensor:
        try:
            types.broadcast_shapes(x._type.shape, y._type.shape)
        except ShapeError:
            if not incompatible_shape_error:
                return convert(otherwise)
        return compare(x, y)  # type: ignore[no-any-return]

    return converter


def _reduction(function: Converter) -> Converter:
    def converter(x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Any:
        known = static_value(axes)
        if known is None or x.ndim is None or not all(-x.ndim <= axis < x.ndim for axis in known.flat):
            return function(x, axes, keep_dims)
        # Unlike the functions, the ops take an axis that is repeated.
        return function(x, sorted({int(axis) % x.ndim for axis in known.flat}), keep_dims)

    return converter


def _sum(x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Any:
    if keep_dims and x.ndim is not None and type(axes) is SymbolicTensor and static_value(axes) is None:
        kept = axes._facts.get("unbroadcast")
        if kept is None or len(kept) != x.ndim:
            listed = [reductions.reduce_any((axes == i) | (axes == i - x.ndim)) for i in range(x.ndim)]
            kept = [choose(is_listed, 1, n) for is_listed, n in zip(listed, dims(x))]
        return apply(ix.SUM_TO, x, shape=tuple(kept))
    return _reduction(reductions.reduce_sum)(x, axes, keep_dims=keep_dims)


def _product(x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Any:
    known = static_value(axes)
    is_whole = x.ndim == 1 and known is not None and known.ravel().tolist() in ([0], [-1])
    if is_whole and static_value(x) is None and (sizes := sizes_in(x)) is not None:
        return ix.size_tensor((product(sizes),) if keep_dims else product(sizes), x.dtype)
    return _reduction(reductions.reduce_prod)(x, axes, keep_dims=keep_dims)


@op(result=1)
def _broadcast_gradient_args(first: Tensor, second: Tensor) -> list[Tensor]:
    """Return, for each of two shapes, the axes over which a gradient is summed to get that shape."""
    shapes = as_sizes(first), as_sizes(second)
    rank = max(map(len, shapes))
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]

    def axes(own: tuple[Size, ...]) -> Tensor:
        if all(map(is_known, (*padded[0], *padded[1]))):
            found = tuple(i for i, n in enumerate(own) if n == 1 and padded[0] != padded[1])
            return ix.size_tensor(found, first.dtype)
        vector = ew.cast(nonzero(ix.size_tensor(own, dtypes.int64) == 1), first.dtype)
        if type(vector) is SymbolicTensor:
            vector._facts["unbroadcast"] = own
        return vector

    return list(map(axes, padded))


def _scan(function: Converter) -> Converter:
    return lambda x, axis, *, exclusive=False, reverse=False: function(x, axis, exclusive, reverse)


@op(size=0, result=lambda call: None if call.by_row else 1)
def _bincount(x: Tensor, size: Tensor, weights: Tensor, by_row: bool, binary_output: bool) -> Tensor:
    # Without weights, the op is given an empty vector.
    given = None if weights._type.shape == (0,) else weights
    count, axis = as_size(size), -1 if by_row and rank_of(x) == 2 else None
    return segments.bincount(x, given, count, count, weights.dtype, axis=axis, binary_output=binary_output)


@op
def _bucketize(x: Tensor, *, boundaries: Sequence[float]) -> Tensor:
    edges = ew.cast(convert(list(boundaries), dtypes.float32), dtypes.float64)
    flat = ew.cast(ix.reshape(x, [product(dims(x))]), dtypes.float64)
    return ix.reshape(sorting.searchsorted(edges, flat, "right"), dims(x))


@op(x=1, y=1)
def _list_diff(x: Tensor, y: Tensor, *, out_idx: DType = dtypes.int32) -> list[Tensor]:
    is_kept = reduce(ix.insert_axes(x, [1]) != y, [1], "minimum")
    # Gradients find axes this way, and those must be known while tracing.
    known = static_value(is_kept)
    if known is None:
        kept = nonzero(is_kept)
    else:
        kept = ix.size_tensor(tuple(known.nonzero()[0].tolist()), dtypes.int64)
    return [gather(x, [kept]), ew.cast(kept, out_idx)]


@op(n=0)
def _nth_element(x: Tensor, n: Tensor, *, reverse: bool = False) -> Tensor:
    ordered = sorting.sort(x, -1, "DESCENDING" if reverse else "ASCENDING")
    return ix.take(ordered, as_size(n), rank_of(x) - 1)


def _population_count(x: Tensor) -> Tensor:
    bits = [ew.cast(ew.right_shift(x, i) & 1, dtypes.uint8) for i in range(8 * x.dtype.size)]
    return sum(bits[1:], bits[0])


OPS: dict[str, Converter] = {
    "SobolSample": lambda dim, count, skip, *, dtype=dtypes.float32: sobol_sample(dim, count, skip, dtype),
    **_by_name(
        arithmetic, "Abs=abs_ ComplexAbs=abs_ Neg=negative Sign Reciprocal Inv=reciprocal Square", unary
    ),
    **_by_name(
        arithmetic,
        """Add AddV2=add Sub=subtract Mul=multiply FloorDiv FloorMod TruncateDiv TruncateMod Mod=truncatemod
        Pow=pow_ Maximum Minimum SquaredDifference=squared_difference DivNoNan=divide_no_nan
        MulNoNan=multiply_no_nan NextAfter""",
        binary,
    ),
    **_by_name(
        elementary,
        """Floor Ceil Rint Round=round_ Sqrt Rsqrt Exp Expm1 Log Log1p Sin Cos Tan Asin Acos Atan Sinh Cosh
        Tanh Asinh Acosh Atanh Sigmoid Softplus""",
        unary,
    ),
    **_by_name(elementary, "Atan2 Xlogy Xlog1py Xdivy", binary),
    **_by_name(logic, "IsNan=is_nan IsInf=is_inf IsFinite=is_finite LogicalNot=logical_not Invert", unary),
    **_by_name(
        logic,
        """Less LessEqual=less_equal Greater GreaterEqual=greater_equal LogicalAnd=logical_and
        LogicalOr=logical_or BitwiseAnd=bitwise_and BitwiseOr=bitwise_or BitwiseXor=bitwise_xor
        LeftShift=left_shift RightShift=right_shift""",
        binary,
    ),
    **_by_name(special, "Lgamma Digamma Erf Erfc Erfinv Ndtri Dawsn", unary),
    **{
        f"Bessel{kind}": unary(getattr(special, f"bessel_{kind.lower()}"))
        for kind in "I0 I0e I1 I1e J0 J1 K0 K0e K1 K1e Y0 Y1".split()
    },
    **_by_name(special, "Polygamma Zeta Igamma Igammac", binary),
    **_by_name(casts, "Real Imag Conj Angle", unary),
    "Betainc": ternary(special.betainc),
    "IgammaGradA": binary(gammainc_by_shape),
    "Complex": binary(casts.complex_),
    "Cast": _cast,
    "Bitcast": lambda x, *, type: casts.bitcast(x, type),
    "Div": _quotient,
    "RealDiv": _quotient,
    "Equal": _comparison(logic.equal, False),
    "NotEqual": _comparison(logic.not_equal, True),
    "ApproximateEqual": lambda x, y, *, tolerance=1e-5: abs(x - y) < tolerance,
    "ClipByValue": ternary(clip_by_value),
    "PopulationCount": _population_count,
    "ReciprocalGrad": lambda y, g: -g * casts.conj(y) * casts.conj(y),
    "InvGrad": lambda y, g: -g * casts.conj(y) * casts.conj(y),
    "SqrtGrad": lambda y, g: 0.5 * g / casts.conj(y),
    "RsqrtGrad": lambda y, g: -0.5 * g * casts.conj(y) * casts.conj(y * y),
    "SigmoidGrad": lambda y, g: g * casts.conj(y * (1 - y)),
    "TanhGrad": lambda y, g: g * casts.conj(1 - y * y),
    "Sum": _sum,
    "Prod": _product,
    **_by_name(
        reductions,
        """Max=reduce_max Min=reduce_min Mean=reduce_mean Any=reduce_any All=reduce_all
        EuclideanNorm=reduce_euclidean_norm""",
        _reduction,
    ),
    "BroadcastGradientArgs": _broadcast_gradient_args,
    "ArgMax": lambda x, axis, *, output_type=dtypes.int64: reductions.argmax(x, axis, output_type),
    "ArgMin": lambda x, axis, *, output_type=dtypes.int64: reductions.argmin(x, axis, output_type),
    **_by_name(reductions, "Cumsum Cumprod CumulativeLogsumexp=cumulative_logsumexp", _scan),
    **{
        f"Segment{kind}": binary(getattr(segments, f"segment_{kind.lower()}"))
        for kind in ("Sum", "Prod", "Max", "Min", "Mean")
    },
    **{
        f"UnsortedSegment{kind}": ternary(getattr(segments, f"unsorted_segment_{kind.lower()}"))
        for kind in ("Sum", "Prod", "Max", "Min")
    },
    "Bincount": lambda x, size, weights: _bincount(x, size, weights, False, False),
    "DenseBincount": lambda x, size, weights, *, binary_output=False: _bincount(
        x, size, weights, True, binary_output
    ),
    "HistogramFixedWidth": lambda x, ends, count, *, dtype=dtypes.int32: segments.histogram_fixed_width(
        x, ends, count, dtype
    ),
    "Bucketize": _bucketize,
    "TopKV2": lambda x, k, *, sorted=True, index_type=dtypes.int32: ranking.top_k(x, k, sorted, index_type),
    "InTopKV2": lambda predictions, targets, k: ranking.in_top_k(targets, predictions, k),
    "InvertPermutation": unary(ranking.invert_permutation),
    "NthElement": _nth_element,
    "LowerBound": lambda x, y, *, out_type=dtypes.int32: sorting.searchsorted(x, y, "left", out_type),
    "UpperBound": lambda x, y, *, out_type=dtypes.int32: sorting.searchsorted(x, y, "right", out_type),
    "Unique": lambda x, *, out_idx=dtypes.int32: sorting.unique(x, out_idx),
    "UniqueWithCounts": lambda x, *, out_idx=dtypes.int32: sorting.unique_with_counts(x, out_idx),
    "ListDiff": _list_diff,
}
