"""Subscripts of ragged tensors, and gathering and masking their rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.api.array import gathering
from tailrace._src.api.ragged.creation import as_values
from tailrace._src.api.ragged.partition import RowPartition, element, everywhere, pick, totals_before, wide
from tailrace._src.api.ragged.shaping import expand_dims, flat_of, partitions_of, with_flat
from tailrace._src.api.ragged.tensor import (
    RaggedTensor,
    Values,
    axis_of,
    divided,
    known_rank,
    lifted,
    nrows_of,
)
from tailrace._src.core import dtypes
from tailrace._src.core.context import at_user_line
from tailrace._src.core.overloads import overload
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import as_indices, nonzero
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import (
    Size,
    as_size,
    choose,
    dims,
    expect_same,
    is_known,
    larger,
    product,
    smaller,
)

_ALL = slice(None)


def take_rows(x: Values, index: Tensor) -> Any:
    """Return the rows that a vector names."""
    if not isinstance(x, RaggedTensor):
        return pick(x, index)
    rows = x._rows
    starts, lengths = rows.spans(index)
    taken = RowPartition.from_lengths(lengths, rows.dtype, rows.uniform)
    return divided(take_rows(x.values, taken.ranges(starts)), taken)


def row_range(x: Values, start: Size, count: Size) -> Any:
    """Return `count` rows from `start` on."""
    if not isinstance(x, RaggedTensor):
        return ix.slice_axis(x, 0, start, count)
    rows = x._rows
    splits = wide(ix.slice_axis(rows.stored, 0, start, count + 1))
    first, last = element(splits, 0), element(splits, count)
    kept = RowPartition(ew.cast(splits - first, rows.dtype), rows.uniform, count)
    return divided(row_range(x.values, first, last - first), kept)


def _inside(index: Size, count: Size) -> Size:
    """Return an index that may count from the end as one that does not, or fail if it is out of range."""
    message = "Row key {} out of bounds for {} rows"
    ok = (index >= -count) & (index < count)
    if ok is False:
        raise IndexError(at_user_line(message.format(index, count)))
    place = choose(index < 0, index + count, index)
    return place if ok is True else require(wide(place), ok, message, index, count)


def row(x: RaggedTensor, index: Size) -> Any:
    """Return one row."""
    index, splits = _inside(index, x._rows.nrows), x._rows.stored
    start = element(splits, index)
    count = element(splits, index + 1) - start if x._rows.static_length is None else x._rows.static_length
    return row_range(x.values, start, count)


def _is_whole(key: slice) -> bool:
    return key.start is None and key.stop is None and key.step is None


def _span(key: slice, length: Size) -> tuple[Size, Size, Size]:
    """Return the start, count and step of a slice of rows of one length, or of a vector of lengths."""
    step = 1 if key.step is None else as_size(key.step)
    if is_known(step, 0):
        raise ValueError("slice step cannot be zero")
    low = choose(step > 0, 0, -1)
    high = length + low

    def bound(given: Any, forward: Size, backward: Size) -> Size:
        if given is None:
            return choose(step > 0, forward, backward)
        place = as_size(given)
        return smaller(larger(choose(place < 0, place + length, place), low), high)

    start, stop = bound(key.start, low, high), bound(key.stop, high, low)
    return start, larger(stop - start if is_known(step, 1) else -((start - stop) // step), 0), step


def _within_rows(x: Values, keys: Sequence[Any]) -> Any:
    """Apply keys to the axes after the first."""
    if not keys:
        return x
    if not isinstance(x, RaggedTensor):
        return x[(_ALL, *keys)]
    (key, *rest), rows = keys, x._rows
    if key is None:
        return expand_dims(_within_rows(x, rest), 1)
    if not isinstance(key, slice):
        if rows.uniform is None:
            raise ValueError(at_user_line("Cannot index into an inner ragged dimension."))
        return _within_rows(take_rows(x.values, rows.starts + _inside(as_size(key), rows.uniform)), rest)
    if _is_whole(key):
        return divided(_within_rows(x.values, rest), rows)
    start, count, step = _span(key, rows.lengths if rows.uniform is None else rows.uniform)
    if rows.uniform is None:
        kept = RowPartition.from_lengths(wide(count), rows.dtype)
    else:
        kept = RowPartition.even(rows.nrows, count, rows.dtype)
    return divided(_within_rows(take_rows(x.values, kept.ranges(rows.starts + start, step)), rest), kept)


def _subscripted(x: Values, keys: Sequence[Any]) -> Any:
    if not keys:
        return x
    if not isinstance(x, RaggedTensor):
        return x[tuple(keys)]
    key, *rest = keys
    if key is None:
        return expand_dims(_subscripted(x, rest), 0)
    if not isinstance(key, slice):
        return _subscripted(row(x, as_size(key)), rest)
    if not _is_whole(key):
        start, count, step = _span(key, x._rows.nrows)
        x = row_range(x, start, count) if is_known(step, 1) else take_rows(x, ix.iota(count) * step + start)
    return _within_rows(x, rest)


def getitem(x: RaggedTensor, key: Any) -> Any:
    """Return `x[key]`, for integers, scalar tensors, slices, `...` and `tf.newaxis`."""
    keys = list(key) if isinstance(key, (tuple, list)) else [key]
    for each in keys:
        if isinstance(each, (list, tuple, str, float, RaggedTensor)) or getattr(each, "ndim", None):
            raise TypeError(
                at_user_line(
                    f"A ragged tensor takes integers and slices as keys, not {each!r:.60}. Use `tf.gather`."
                )
            )
    used = sum(each is not None and each is not ... for each in keys)
    if x.shape.rank is not None and used > x.shape.rank:
        raise IndexError(at_user_line(f"Too many indices for a RaggedTensor of shape {x.shape}."))
    ellipses = [i for i, each in enumerate(keys) if each is ...]
    if len(ellipses) > 1:
        raise ValueError(at_user_line("Multiple ellipses in a subscript are not allowed."))
    for i in ellipses:
        keys[i : i + 1] = [_ALL] * (known_rank(x) - used)
    return _subscripted(x, keys)


def _take(x: Values, index: Values) -> Any:
    """Return the rows that indices of any shape name."""
    if isinstance(index, RaggedTensor):
        return with_flat(index, _take(x, index.flat_values))
    if not isinstance(x, RaggedTensor):
        return gathering.gather(x, index)
    if not rank_of(index):
        return take_rows(x, ix.reshape(index, [1])).values
    if rank_of(index) == 1:
        return take_rows(x, index)
    return _take(x, lifted(index, rank_of(index) - 1, x._rows.dtype))


def _in_rows(rows: RowPartition, owners: Tensor, index: Tensor, name: str) -> Tensor:
    """Return where in the values each index is, which counts from the start of the row that owns it."""
    index = wide(index)
    starts, lengths = (ix.insert_axes(x, range(1, rank_of(index))) for x in rows.spans(owners))
    is_inside = everywhere((index >= 0) & (index < lengths))
    return starts + require(index, is_inside, f"{name}: an index is outside its row")


def _gather(x: Values, index: Values, axis: int, batch_dims: int) -> Any:
    if not isinstance(x, RaggedTensor) and not isinstance(index, RaggedTensor):
        return gathering.gather(x, index, axis=axis, batch_dims=batch_dims)
    if axis == 0:
        return _take(x, index)
    x = lifted(x)
    rows = x._rows
    if batch_dims == 0 and axis > 1:
        return divided(_gather(x.values, index, axis - 1, 0), rows)
    if batch_dims == 0:
        index = take_rows(expand_dims(index, 0), ix.zeros([rows.nrows], dtypes.int64))
    elif batch_dims > 1:
        index = lifted(index)
        values = with_flat(index.values, rows.matching(index._rows, index.flat_values, "gather"))
        return divided(_gather(x.values, values, axis - 1, batch_dims - 1), rows)
    flat = expect_same(flat_of(index), [nrows_of(index)], [rows.nrows], "gather", "the batch dimensions")
    if axis > 1:
        return divided(_gather(x.values, take_rows(with_flat(index, flat), rows.ids), axis - 1, 1), rows)
    owners = ix.iota(rows.nrows)
    for level in partitions_of(index):
        owners = level.spread(owners)
    values = x.values if isinstance(x.values, RaggedTensor) else ew.identity(x.values)
    return _take(values, with_flat(index, _in_rows(rows, owners, flat, "gather")))


def _as_index(indices: Any) -> Values:
    index = (
        as_values(indices, dtypes.int64)
        if isinstance(indices, (list, tuple, RaggedTensor))
        else as_indices(indices)
    )
    if not index.dtype.is_integer:
        raise TypeError(f"`indices` must be integers, not {index.dtype.name}.")
    return index


@overload(gathering.gather, RaggedTensor)
def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: Any = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Any:
    x, index = as_values(params), _as_index(indices)
    batch_dims = axis_of(index, batch_dims, extra=1) if batch_dims >= 0 else axis_of(index, batch_dims)
    axis = axis_of(x, batch_dims if axis is None else axis)
    if axis < batch_dims:
        raise ValueError(f"axis={axis} must be greater than or equal to batch_dims={batch_dims}.")
    return _gather(x, index, axis, batch_dims)


@overload(gathering.gather_nd, RaggedTensor)
def _gather_nd(
    params: Any, indices: Any, batch_dims: int = 0, name: str | None = None, bad_indices_policy: str = ""
) -> Any:
    if batch_dims or bad_indices_policy not in ("", "DEFAULT", "ERROR"):
        raise ValueError("gather_nd of ragged tensors takes no `batch_dims` or `bad_indices_policy`.")
    x, index = as_values(params), _as_index(indices)
    if not known_rank(index) or index.shape[-1] is None or not 0 < index.shape[-1] <= known_rank(x):
        raise ValueError(
            f"`indices` of shape {index.shape} do not hold coordinates in `params` of shape {x.shape}."
        )
    if isinstance(index, RaggedTensor):
        return with_flat(index, _gather_nd(x, index.flat_values))
    if not isinstance(x, RaggedTensor):
        return gathering.gather_nd(x, index)
    *outer, width = dims(index)
    table = ix.reshape(index, [product(outer), width])
    places = ix.take(table, 0, 1)
    for column in range(1, int(width)):
        level = lifted(x)
        x, places = level.values, _in_rows(level._rows, places, ix.take(table, column, 1), "gather_nd")
    return _take(x, ix.reshape(places, outer))


def _masked(x: Values, mask: Values) -> Any:
    if not isinstance(mask, RaggedTensor) and rank_of(mask) == 1:
        mask = expect_same(
            mask, dims(mask), [nrows_of(x)], "boolean_mask", "the lengths of `mask` and `data`"
        )
        return take_rows(x, nonzero(mask))
    data = lifted(x)
    rows, flags = data._rows, lifted(mask)
    inner = with_flat(flags.values, rows.matching(flags._rows, flags.flat_values, "boolean_mask"))
    if known_rank(inner) > 1:
        return divided(_masked(data.values, inner), rows.as_ragged())
    splits = ew.cast(pick(totals_before(wide(inner)), rows.splits), rows.dtype)
    return divided(_masked(data.values, inner), RowPartition(splits, None, rows.nrows))


def boolean_mask(data: Any, mask: Any, name: str | None = None) -> Any:
    """Keep the parts of `data` where `mask` is true. Unlike `tf.boolean_mask`, it keeps the mask's axes."""
    x, flags = as_values(data), as_values(mask, dtypes.bool_)
    if flags.dtype is not dtypes.bool_:
        raise TypeError(f"`mask` must be boolean, not {flags.dtype.name}.")
    if not 0 < known_rank(flags) <= known_rank(x):
        raise ValueError(
            f"The mask cannot be a scalar, or have more axes than the data: {flags.shape}, {x.shape}."
        )
    return _masked(x, flags)


EXPORTS = {"boolean_mask": "ragged.boolean_mask"}
