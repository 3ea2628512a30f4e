"""Reductions of ragged tensors, along axes and over segments."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from tailrace._src.api.array import gathering
from tailrace._src.api.math import reductions, segments
from tailrace._src.api.nn import activations
from tailrace._src.api.ragged.creation import as_values
from tailrace._src.api.ragged.elementwise import map_flat_values
from tailrace._src.api.ragged.indexing import take_rows
from tailrace._src.api.ragged.joining import by_ids
from tailrace._src.api.ragged.partition import RowPartition, greatest, pick
from tailrace._src.api.ragged.shaping import coordinates, expand_dims, flat_of, partitions_of, with_flat
from tailrace._src.api.ragged.tensor import RaggedTensor, Values, axis_of, divided, known_rank
from tailrace._src.api.sparse.entries import places_in_runs
from tailrace._src.api.strings import text
from tailrace._src.api.strings.segments import unsorted_segment_join
from tailrace._src.core import dtypes
from tailrace._src.core.overloads import overload
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import argsort, nonzero, scatter
from tailrace._src.primitives.control.control_flow import loop
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import Size, as_size, dim, dims, product, static_ints


class _Reduction(NamedTuple):
    """One way of combining, as `along(x, axis)` and as `by_segment(x, ids, count)`."""

    along: Callable[..., Tensor]
    by_segment: Callable[[Tensor, Tensor, Size], Tensor]


def _scattering(along: Callable[..., Tensor], combine: str, kinds: str) -> _Reduction:
    @op
    def by_segment(x: Tensor, ids: Tensor, count: Size) -> Tensor:
        (x,) = ew.operands(along.__name__, kinds, x)
        if x.dtype is dtypes.bool_:
            start: Any = combine == "minimum"
        elif combine in ("add", "multiply"):
            start = int(combine == "multiply")
        else:
            start = x.dtype.min if combine == "maximum" else x.dtype.max
        return segments.combine_segments(x, ids, count, combine, start)

    return _Reduction(along, by_segment)


_SUM = _scattering(reductions.reduce_sum, "add", ew.NUMBERS)
_PROD = _scattering(reductions.reduce_prod, "multiply", ew.NUMBERS)
_MAX = _scattering(reductions.reduce_max, "maximum", ew.REALS)
_MIN = _scattering(reductions.reduce_min, "minimum", ew.REALS)
_ANY = _scattering(reductions.reduce_any, "maximum", "b")
_ALL = _scattering(reductions.reduce_all, "minimum", "b")


def _segments_of(x: Values, ids: Tensor, count: Size) -> tuple[list[RowPartition], Tensor, Size]:
    """Plan to combine the rows that share an id, into a row that is as long as the longest of them.

    Returns the partitions of the result, where in its flat values those of `x` go, and their number.
    """
    partitions = []
    for rows in partitions_of(x):
        if rows.uniform is None:
            lengths = scatter(ix.zeros([count], dtypes.int64), rows.lengths, [ids], 0, "maximum")
            result = RowPartition.from_lengths(lengths, rows.dtype)
        else:
            result = RowPartition.even(count, rows.uniform, rows.dtype)
        ids, count = rows.ranges(pick(result.starts, ids)), result.count
        partitions.append(result)
    return partitions, ids, count


def _by_segment(x: Values, ids: Tensor, count: Size, by_segment: Callable[..., Tensor]) -> Any:
    partitions, ids, count = _segments_of(x, ids, count)
    return divided(by_segment(flat_of(x), ids, count), *partitions)


def _owners(rows: RowPartition, axis: int) -> tuple[Tensor, Size]:
    """Return the segment of each value when one of the first two axes is reduced, and how many there are."""
    return (rows.ids, rows.nrows) if axis else (rows.positions, rows.longest)


def _along(x: Values, axis: int, how: _Reduction) -> Any:
    if not isinstance(x, RaggedTensor):
        return how.along(x, axis)
    rows = x._rows
    if axis > 1:
        return divided(_along(x.values, axis - 1, how), rows)
    return _by_segment(x.values, *_owners(rows, axis), how.by_segment)


def _reduce(
    how: _Reduction,
    input_tensor: RaggedTensor,
    axis: Any = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Any:
    if axis is None:
        whole = how.along(input_tensor.flat_values, None)
        return ix.reshape(whole, [1] * known_rank(input_tensor)) if keepdims else whole
    axes = sorted({axis_of(input_tensor, each) for each in static_ints(axis, "axis")})
    result = input_tensor
    for each in reversed(axes):
        result = _along(result, each, how)
    return functools.reduce(expand_dims, axes, result) if keepdims else result


def _mapped(function: Callable[..., Tensor], *alike: Values) -> Any:
    """Apply a function to the flat values of tensors that are known to have the same rows."""
    return with_flat(alike[0], function(*map(flat_of, alike)))


def _ones(x: Values) -> Any:
    """Return what counts the terms of a sum. It has one element for each flat value's first axis."""
    flat = flat_of(x)
    return with_flat(x, ix.broadcast(ix.zero(dtypes.int64) + 1, [dims(flat)[0], *[1] * (rank_of(flat) - 1)]))


@overload(reductions.reduce_mean, RaggedTensor)
def _mean(
    input_tensor: RaggedTensor, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Any:
    x = input_tensor
    axes = range(known_rank(x)) if axis is None else {axis_of(x, each) for each in static_ints(axis, "axis")}
    totals = _reduce(_SUM, _mapped(ew.widened, x), axis, keepdims)
    counts = _reduce(_SUM, _ones(x), axis, keepdims)
    inner = product([dims(x.flat_values)[each - x.ragged_rank] for each in axes if each > x.ragged_rank])

    def divide(total: Tensor, count: Tensor) -> Tensor:
        mean = total / ew.cast(count * inner, total.dtype)
        return mean if x.dtype.is_integer else ew.cast(mean, x.dtype)

    return _mapped(divide, totals, counts)


def _for_each_value(results: Values, x: RaggedTensor, axis: Any) -> Tensor:
    """Return, for each flat value, the result that it has a part in, of a reduction that kept its axes."""
    if axis is None:
        return ix.reshape(flat_of(results), [])
    axes = {axis_of(x, each) for each in static_ints(axis, "axis")}
    columns = [ix.full_like(column) if i in axes else column for i, column in enumerate(coordinates(x))]
    return gathering.gather_nd(results, ix.stack(columns, 1))


@overload(reductions.reduce_variance, RaggedTensor)
def _variance(
    input_tensor: RaggedTensor, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Any:
    x = input_tensor
    if x.dtype.is_integer:
        x = with_flat(x, ew.cast(x.flat_values, dtypes.float64))
    centres = _for_each_value(_mean(x, axis, keepdims=True), x, axis)
    return _mean(with_flat(x, reductions.squared_magnitude(x.flat_values - centres)), axis, keepdims)


@overload(reductions.reduce_std, RaggedTensor)
def _std(
    input_tensor: RaggedTensor, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Any:
    return _mapped(reductions.safe_sqrt, _variance(input_tensor, axis, keepdims))


@overload(text.reduce_join, RaggedTensor)
def _reduce_join(
    inputs: RaggedTensor,
    axis: Any = None,
    keepdims: bool = False,
    separator: Any = "",
    name: str | None = None,
) -> Any:
    along = functools.partial(text.reduce_join, separator=separator)
    return _reduce(
        _Reduction(along, functools.partial(unsorted_segment_join, separator=separator)),
        inputs,
        axis,
        keepdims,
    )


def _unsorted(
    function: Callable[..., Tensor], data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Any:
    x, ids = by_ids(as_values(data), as_values(segment_ids, dtypes.int64), function.__name__)
    if isinstance(x, RaggedTensor):
        # Rows with a negative id are dropped.
        kept = nonzero(ids >= 0)
        x, ids = take_rows(x, kept), pick(ids, kept)
    return _by_segment(x, ids, as_size(num_segments), function)


for _how in (_SUM, _PROD, _MAX, _MIN, _ANY, _ALL):
    overload(_how.along, RaggedTensor)(functools.partial(_reduce, _how))
for _name in ("sum", "prod", "max", "min", "mean", "sqrt_n"):
    _function = getattr(segments, f"unsorted_segment_{_name}")
    overload(_function, RaggedTensor)(functools.partial(_unsorted, _function))


def _running_totals(x: Tensor, ids: Tensor, exclusive: bool) -> Tensor:
    """Return totals that start again wherever the id changes.

    Each pass doubles how far back they reach. Differences of one long total would lose small values.
    """
    count, places = dim(x, 0), places_in_runs(ids)
    longest, places = greatest(places) + 1, ix.insert_axes(places, range(1, rank_of(x)))

    def earlier(y: Tensor, distance: Size) -> Tensor:
        moved = pick(y, ew.maximum(ix.iota(count) - distance, 0))
        return ix.reshape(ew.select(places >= distance, moved, 0), dims(x))

    def double(_: Tensor, reach: Tensor, totals: Tensor) -> list[Tensor]:
        return [reach * 2 < longest, reach * 2, totals + earlier(totals, reach)]

    one = ix.size_tensor(1, dtypes.int64)
    return loop(double, [one < longest, one, earlier(x, 1) if exclusive else x])[2]


@overload(reductions.cumsum, RaggedTensor)
def _cumsum(
    x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Any:
    axis = axis_of(x, axis)
    if axis > x.ragged_rank:
        return with_flat(x, reductions.cumsum(x.flat_values, axis - x.ragged_rank, exclusive, reverse))
    if axis > 1:
        return divided(_cumsum(x.values, axis - 1, exclusive, reverse), x._rows)
    _, ids, _ = _segments_of(x.values, *_owners(x._rows, axis))
    terms = ew.widened(ew.operands("cumsum", ew.NUMBERS, x.flat_values)[0])
    order = ix.iota(dim(ids, 0)) if axis == x.ragged_rank else argsort(ids)
    order = ix.flip(order, [0]) if reverse else order
    totals = _running_totals(pick(terms, order), pick(ids, order), exclusive)
    return with_flat(x, ew.cast(scatter(ix.full_like(totals), totals, [order]), x.dtype))


@overload(reductions.reduce_logsumexp, RaggedTensor)
def _logsumexp(
    input_tensor: RaggedTensor, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Any:
    x = with_flat(input_tensor, ew.widened(ew.operands("logsumexp", ew.FLOATS, input_tensor.flat_values)[0]))

    def peaks(keepdims: bool) -> Any:
        found = _reduce(_MAX, _mapped(ew.stop_gradient, x), axis, keepdims)
        return _mapped(lambda top: ew.select(abs(top) <= top.dtype.max, top, 0), found)

    powers = with_flat(x, ew.exp(x.flat_values - _for_each_value(peaks(True), x, axis)))
    totals = _reduce(_SUM, powers, axis, keepdims)
    return _mapped(
        lambda total, top: ew.cast(ew.log(total) + top, input_tensor.dtype), totals, peaks(keepdims)
    )


def _normalised(logits: Values, axis: int, logs: bool) -> Any:
    if not isinstance(logits, RaggedTensor):
        return (activations.log_softmax if logs else activations.softmax)(logits, axis)
    rows = logits._rows
    if axis > 1:
        return divided(_normalised(logits.values, axis - 1, logs), rows)
    _, ids, count = _segments_of(logits.values, *_owners(rows, axis))
    wide = ew.widened(ew.operands("softmax", ew.FLOATS, logits.flat_values)[0])
    shifted = wide - pick(_MAX.by_segment(ew.stop_gradient(wide), ids, count), ids)
    powers = ew.exp(shifted)
    totals = pick(_SUM.by_segment(powers, ids, count), ids)
    return with_flat(logits, ew.cast(shifted - ew.log(totals) if logs else powers / totals, logits.dtype))


def _softmax(logs: bool, logits: RaggedTensor, axis: Any = None, name: str | None = None) -> Any:
    return _normalised(logits, axis_of(logits, -1 if axis is None else axis), logs)


overload(activations.softmax, RaggedTensor)(functools.partial(_softmax, False))
overload(activations.log_softmax, RaggedTensor)(functools.partial(_softmax, True))


@overload(segments.bincount, RaggedTensor)
def _bincount(
    arr: RaggedTensor,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Tensor:
    if weights is not None:
        if binary_output or not isinstance(weights, RaggedTensor):
            raise ValueError("The `weights` of a ragged tensor must be ragged, and exclude `binary_output`.")
        weights = map_flat_values(lambda _, amounts: amounts, arr, weights)
    amounts = None if weights is None else weights.flat_values
    if axis != -1:
        return segments.bincount(
            arr.flat_values, amounts, minlength, maxlength, dtype, None, axis, binary_output
        )
    if known_rank(arr) != 2:
        raise ValueError(f"bincount: with `axis=-1` the rank must be 2, not {known_rank(arr)}.")
    rows = arr._rows.ids, arr._rows.nrows
    return segments.count_in_bins(arr.flat_values, rows, amounts, minlength, maxlength, dtype, binary_output)
