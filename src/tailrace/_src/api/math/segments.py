"""Reductions over groups of rows, and counting."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.math.arithmetic import truncatediv
from tailrace._src.api.math.reductions import is_non_decreasing, reduce_all, reduce_max
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection, static_size
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import as_indices, scatter
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.rank_rules import FLAT, ShapeRule
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import identity_of
from tailrace._src.primitives.math.sums import total_dtype
from tailrace._src.primitives.sizes import Size, as_size, dims, expect_same, larger, product, smaller

# Rows seldom all fall in one segment. If this many do, its float32 total is off by less than a thousandth.
_MOST_PLAIN_ROWS = 1 << 16


def _operands(name: str, combine: str, data: Any, segment_ids: Any) -> tuple[Tensor, Tensor]:
    (data,) = ew.operands(name, ew.NUMBERS if combine in ("add", "multiply") else ew.REALS, data)
    ids = as_indices(segment_ids)
    if rank_of(ids) > rank_of(data) or not data.shape[: rank_of(ids)].is_compatible_with(ids.shape):
        problem = f"the shape of `data`, {data.shape}, must start with that of `segment_ids`, {ids.shape}"
        raise rejection(ShapeError(problem), name)
    return data, ids


def _for_totals(x: Tensor, ids: Tensor) -> Tensor:
    """Return terms in a dtype whose totals do not drift, even if all the ids are equal."""
    return ew.cast(x, total_dtype(x.dtype, ids.shape.num_elements(), _MOST_PLAIN_ROWS))


def _add_at(start: Tensor, terms: Tensor, indices: list[Tensor]) -> Tensor:
    start, wide = (_for_totals(x, indices[-1]) for x in (start, terms))
    return ew.cast(scatter(start, wide, indices, 0, "add"), terms.dtype)


def combine_segments(data: Tensor, ids: Tensor, count: Size, combine: str, start: Any) -> Tensor:
    """Combine each segment's rows, beginning with `start`. No id may be negative."""
    initial = ix.broadcast(convert(start, data.dtype), [count, *dims(data)[rank_of(ids) :]])
    if combine == "add":
        return _add_at(initial, data, [ids])
    return scatter(initial, data, [ids], 0, combine)


def _against_rows(x: Tensor, rank: int) -> Tensor:
    """Add axes at the end, so that `x` broadcasts along the rows of a tensor of this rank."""
    return ix.insert_axes(x, range(rank_of(x), rank))


@op(num_segments=0)
def _unsorted(name: str, combine: str, data: Any, segment_ids: Any, num_segments: Any) -> Tensor:
    data, ids = _operands(name, combine, data, segment_ids)
    start = {"add": 0, "multiply": 1}.get(combine)
    if start is None:
        start = data.dtype.min if combine == "maximum" else data.dtype.max
    # A row with a negative id is dropped: it joins segment 0 with a value that changes nothing.
    kept = ew.select(_against_rows(ids < 0, rank_of(data)), start, data)
    kept = ix.reshape(kept, dims(data))
    return combine_segments(kept, ew.maximum(ids, 0), as_size(num_segments), combine, start)


def unsorted_segment_sum(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    """Add the rows of `data` that share an id. Rows with a negative id are dropped."""
    return _unsorted("unsorted_segment_sum", "add", convert(data), segment_ids, num_segments)


def unsorted_segment_prod(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    """Multiply the rows of `data` that share an id. An empty segment is 1."""
    return _unsorted("unsorted_segment_prod", "multiply", convert(data), segment_ids, num_segments)


def unsorted_segment_max(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    """Take the maximum of the rows that share an id. An empty segment is the dtype's lowest value."""
    return _unsorted("unsorted_segment_max", "maximum", convert(data), segment_ids, num_segments)


def unsorted_segment_min(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    """Take the minimum of the rows that share an id. An empty segment is the dtype's highest value."""
    return _unsorted("unsorted_segment_min", "minimum", convert(data), segment_ids, num_segments)


@op(num_segments=0)
def _sums_and_sizes(data: Tensor, segment_ids: Any, num_segments: Any) -> tuple[Tensor, Tensor]:
    """Return each segment's sum, in at least single precision, and how many rows it has, or else 1."""
    ids = as_indices(segment_ids)
    sums = unsorted_segment_sum(ew.widened(data), ids, num_segments)
    sizes = unsorted_segment_sum(ix.full_like(ids, 1), ids, num_segments)
    return sums, _against_rows(ew.cast(ew.maximum(sizes, 1), sums.dtype), rank_of(sums))


def unsorted_segment_mean(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    """Take the mean of the rows of `data` that share an id. An empty segment is 0."""
    data = convert(data)
    sums, sizes = _sums_and_sizes(data, segment_ids, num_segments)
    return sums / sizes if data.dtype.is_integer else ew.cast(sums / sizes, data.dtype)


def unsorted_segment_sqrt_n(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """Add the rows of `data` that share an id, and divide by the square root of their number."""
    data = convert(data)
    sums, sizes = _sums_and_sizes(data, segment_ids, num_segments)
    return ew.cast(sums / ew.sqrt(sizes), data.dtype)


def _count_through(ids: Tensor) -> Size:
    """Return one more than the largest id, or 0 if there are none."""
    return as_size(ew.maximum(reduce_max(ew.cast(ids, dtypes.int64)), -1) + 1)


def _sorted_ids(name: str, segment_ids: Any) -> tuple[Tensor, Size]:
    ids = as_indices(segment_ids)
    if rank_of(ids) != 1:
        raise rejection(ShapeError(f"`segment_ids` must be a vector, but has shape {ids.shape}"), name)
    ids = require(ids, is_non_decreasing(ids), f"{name}: segment ids are not increasing")
    ids = require(ids, reduce_all(ids >= 0), f"{name}: segment ids must be >= 0")
    return ids, _count_through(ids)


@op(segment_ids=1)
def _sorted(name: str, combine: str, data: Any, segment_ids: Any) -> Tensor:
    data, ids = _operands(name, combine, data, segment_ids)
    ids, count = _sorted_ids(name, ids)
    if combine in ("add", "multiply"):
        return combine_segments(data, ids, count, combine, 1 if combine == "multiply" else 0)
    extremes = combine_segments(data, ids, count, combine, identity_of(combine, data.dtype))
    filled = combine_segments(ix.full_like(ids, 1), ids, count, "maximum", 0) == 1
    return ew.select(_against_rows(filled, rank_of(data)), extremes, 0)


def segment_sum(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """Add the rows of `data` that share an id. The ids must be sorted."""
    return _sorted("segment_sum", "add", data, segment_ids)


def segment_prod(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """Multiply the rows of `data` that share an id. The ids must be sorted, and an empty segment is 1."""
    return _sorted("segment_prod", "multiply", data, segment_ids)


def segment_max(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """Take the maximum of the rows that share an id. The ids must be sorted, and an empty segment is 0."""
    return _sorted("segment_max", "maximum", data, segment_ids)


def segment_min(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """Take the minimum of the rows that share an id. The ids must be sorted, and an empty segment is 0."""
    return _sorted("segment_min", "minimum", data, segment_ids)


@op(segment_ids=1)
def segment_mean(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """Take the mean of the rows that share an id. The ids must be sorted, and an empty segment is 0."""
    data = convert(data)
    sums, sizes = _sums_and_sizes(data, *_sorted_ids("segment_mean", segment_ids))
    return truncatediv(sums, sizes) if sums.dtype.is_integer else ew.cast(sums / sizes, data.dtype)


@op(result=lambda call: None if call.axis == -1 else 1)
def bincount(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Tensor:
    """Count how often each non-negative integer occurs, or add its weights. `axis=-1` counts each row."""
    if weights is not None and binary_output:
        raise ValueError("Give `weights` or `binary_output`, not both.")
    if axis not in (None, 0, -1):
        raise ValueError(f"`axis` must be None, 0 or -1, not {axis}.")
    bins = convert(arr)
    if axis == -1 and rank_of(bins) > 2:
        raise rejection(
            ShapeError(f"with `axis=-1` the rank must be 1 or 2, not {rank_of(bins)}"), "bincount"
        )
    rows = (ix.positions(bins, 0), dims(bins)[0]) if axis == -1 and rank_of(bins) == 2 else None
    return count_in_bins(bins, rows, weights, minlength, maxlength, dtype, binary_output)


def count_in_bins(
    arr: Tensor,
    rows: tuple[Tensor, Size] | None,
    weights: Any,
    minlength: Any,
    maxlength: Any,
    dtype: Any,
    binary_output: bool,
) -> Tensor:
    """Do the work of `bincount`. To count by rows, give the row of each value, and the number of rows."""
    if type(minlength) is type(maxlength) is int and maxlength < minlength:
        raise ValueError(f"`maxlength`, {maxlength}, must be at least `minlength`, {minlength}.")
    bins = ew.cast(arr, dtypes.int64)
    bins = require(bins, reduce_all(bins >= 0), "bincount: Input arr must be non-negative")
    count = _count_through(bins)
    count = count if minlength is None else larger(count, as_size(minlength))
    count = count if maxlength is None else smaller(count, as_size(maxlength))
    if weights is None:
        amounts = ix.broadcast(convert(1, dtypes.as_dtype(dtype)), dims(bins))
    else:
        amounts = ew.stop_gradient(weights)
        amounts = expect_same(amounts, dims(amounts), dims(bins), "bincount", "`weights` and `arr`")
    owners, outer = ([], []) if rows is None else ([rows[0]], [rows[1]])
    # One more bin takes the values from `maxlength` on.
    totals = ix.zeros([*outer, count + 1], amounts.dtype)
    places = [*owners, ew.minimum(bins, count)]
    totals = scatter(totals, amounts, places) if binary_output else _add_at(totals, amounts, places)
    return ix.slice_axis(totals, len(outer), 0, count)


def _confusion_shape(call: Any) -> ShapeRule:
    return 2 if call.num_classes is None else (static_size(call.num_classes),) * 2


@op(result=_confusion_shape)
def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    weights: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Count each pair of a label, which picks the row, and a prediction, which picks the column."""
    dtype = dtypes.as_dtype(dtype)
    pair = [ew.cast(convert(x), dtypes.int64) for x in (labels, predictions)]
    rank = min(map(rank_of, pair))
    rows, columns = (ix.reshape(x, dims(x)[:-1]) if rank_of(x) == rank + 1 else x for x in pair)
    same = product(dims(rows)) == product(dims(columns))
    columns = require(columns, same, "confusion_matrix: there must be one prediction for each label")
    if num_classes is None:
        count = larger(_count_through(rows), _count_through(columns))
    else:
        count = as_size(num_classes)
    if weights is None:
        amounts = ix.broadcast(convert(1, dtype), dims(rows))
    else:
        weights = ew.cast(convert(weights), dtype)
        weights.shape.assert_is_compatible_with(rows.shape)
        amounts = ix.reshape(weights, dims(rows))
    return _add_at(ix.zeros([count, count], dtype), amounts, [rows, columns])


def _bins(values: Any, value_range: Any, nbins: Any, precise: bool) -> Tensor:
    """Return each value's bin. TensorFlow finds the bins in the values' dtype, but counts in float64."""
    x, limits = ew.operands("histogram", ew.REALS, convert(values), value_range)
    if not limits.shape.is_compatible_with([2]):
        raise rejection(ShapeError(f"`value_range` must have shape (2,), not {limits.shape}"), "histogram")
    dtype = dtypes.float64 if precise or x.dtype.is_integer else x.dtype
    x, limits, count = (ew.cast(ew.stop_gradient(part), dtype) for part in (x, limits, nbins))
    low, high = (ix.reshape(limit, ()) for limit in ix.split(limits, [1, 1], 0))
    span = require(high - low, count > 0, "histogram: `nbins` must be positive")
    span = require(span, low < high, "histogram: `value_range` must be increasing")
    span = require(span, reduce_all(x == x), "histogram: the values must not be NaN")
    place = (x - low) / (span / count) if precise else (x - low) / span * count
    return ew.cast(ew.minimum(ew.maximum(place, 0), count - 1), dtypes.int64)


@op(result="values")
def histogram_fixed_width_bins(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """Return which of `nbins` equal bins each value falls in. Values out of range go to the end bins."""
    return ew.cast(_bins(values, value_range, nbins, precise=False), dtypes.as_dtype(dtype))


@op(values=FLAT, value_range=(2,), nbins=0)
def histogram_fixed_width(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """Count the values in each of `nbins` equal bins. Values out of range count in the end bins."""
    bins = _bins(values, value_range, nbins, precise=True)
    ones = ix.broadcast(convert(1, dtypes.as_dtype(dtype)), dims(bins))
    return combine_segments(ones, bins, as_size(nbins), "add", 0)


EXPORTS = {
    "segment_sum": "math.segment_sum",
    "segment_prod": "math.segment_prod",
    "segment_max": "math.segment_max",
    "segment_min": "math.segment_min",
    "segment_mean": "math.segment_mean",
    "unsorted_segment_sum": "math.unsorted_segment_sum",
    "unsorted_segment_prod": "math.unsorted_segment_prod",
    "unsorted_segment_max": "math.unsorted_segment_max",
    "unsorted_segment_min": "math.unsorted_segment_min",
    "unsorted_segment_mean": "math.unsorted_segment_mean",
    "unsorted_segment_sqrt_n": "math.unsorted_segment_sqrt_n",
    "bincount": "math.bincount",
    "confusion_matrix": "math.confusion_matrix",
    "histogram_fixed_width": "histogram_fixed_width",
    "histogram_fixed_width_bins": "histogram_fixed_width_bins",
}
