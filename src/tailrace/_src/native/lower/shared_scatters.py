"""Two ways for threads to share a scatter, with results that do not depend on how many there are.

Many updates to a small target go in pieces, each into totals of its own. The pieces follow from the shapes
alone. Otherwise each thread owns a range of the target's rows, whose updates it makes in their order.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tailrace._src.core import dtypes
from tailrace._src.core.arrays import CACHE_LINE
from tailrace._src.core.dtypes import DType
from tailrace._src.native.codegen.scalars import storage_type
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.arithmetic import cast, operate
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Buffer, Store
from tailrace._src.native.ir.routines import Routine
from tailrace._src.native.lower.reductions import converted, reduced
from tailrace._src.native.lower.state import Lowering, Value, element, index_of, stored
from tailrace._src.native.lower.views import reshaped
from tailrace._src.native.runtime.sorting import owners

# A thread is worth this many updated elements, or this many updates of one element each.
_LEAST_ELEMENTS, _LEAST_UPDATES = 1 << 16, 1 << 13
# A piece has at least this many updated elements for each of its totals. With 4, adding up costs the gain.
_UPDATES_FOR_A_TOTAL, _MOST_PIECES = 16, 16
# There may turn out to be only one piece. Its extra pass over the totals is slight if they are so few.
_FEW_TOTALS = 1 << 14
# Narrower rows take less time to update than to deal out, unless the target is too large for the cache.
_LEAST_OWNED_BYTES, _CACHED_BYTES = CACHE_LINE, 1 << 21
# Lists of fewer entries, and their ranges of rows, are safe in 32 bits.
_NARROW = 1 << 30
_INDICES_PER_CYCLE = 2


class Updates(NamedTuple):
    """The values of a scatter, where in the target each goes, and the loops that may meet at one place."""

    values: Value
    place: Sequence[Index]
    ordered: Sequence[int]


def _worth(updates: Updates) -> Index:
    """Return how many threads the updates are worth, if their order keeps threads from sharing the loops."""
    shape, ordered = updates.values.shape, updates.ordered
    if not ordered or list(ordered) != list(range(len(ordered))):
        return 0
    by_elements = ex.floor_divide(ex.product(shape), _LEAST_ELEMENTS)
    return ex.larger(by_elements, ex.floor_divide(ex.product(shape[: len(ordered)]), _LEAST_UPDATES))


def _width(updates: Updates) -> Index:
    return ex.product(updates.values.shape[len(updates.ordered) :])


def _at_least(index: Index, least: int) -> bool:
    """Whether a size may be so large."""
    return type(index) is not int or index >= least


def _flattened(lo: Lowering, x: Value, updates: Updates) -> tuple[Value, Value]:
    """Return a vector of the rows of `x`, counted over all the indexed axes, and the values for each."""
    values, place, ordered = updates
    middle, after = values.shape[: len(ordered)], values.shape[len(ordered) :]
    indexed, count = len(x.shape) - len(after), ex.product(middle)
    rows = Value(dtypes.int64, middle, ex.as_expr(ex.flat(x.shape[:indexed], place[:indexed])))
    if len(middle) == 1:
        return rows, values
    return reshaped(lo, rows, (count,)), reshaped(lo, values, (count, *after))


def _regrouped(
    x: Value, rows: Value, values: Value, groups: Index, length: Index, position: Index
) -> Updates:
    """Return updates with a loop over groups, and in that an ordered one over their positions."""
    extents = (groups, length, *values.shape[1:])
    inner = ex.own_indices(extents)[2:]
    place = [*[0] * (len(x.shape) - len(inner) - 1), index_of(element(rows, [position])), *inner]
    return Updates(Value(values.dtype, extents, element(values, [position, *inner])), place, [1])


def _may_start_each(start: Expr, combine: str) -> bool:
    """Whether the totals of every piece may start from this, with no change even to the sign of a zero."""
    if combine == "add":
        start = start.args[0] if start.op == "cast" else start
        return start.op == "constant" and repr(start.number) in ("0", "0.0")
    if combine not in ("minimum", "maximum") or start.op != "constant":
        return False
    return start.dtype.is_integer or (start.dtype.size > 2 and start.number != 0)


def _is_wide(updates: Updates) -> bool:
    return _at_least(_width(updates) * updates.values.dtype.size, _LEAST_OWNED_BYTES)


def in_pieces(lo: Lowering, x: Value, updates: Updates, combine: str, dtype: DType) -> Value | None:
    """Do a scatter by way of totals of this dtype for each piece, unless that is wrong or does not pay."""
    if lo.is_mapped or not _may_start_each(x.expr, combine):
        return None
    size, count = ex.product(x.shape), ex.product(updates.values.shape)
    most = ex.floor_divide(count, _UPDATES_FOR_A_TOTAL * ex.larger(size, 1))
    if not _at_least(pieces := _worth(updates), 2) or not _at_least(pieces := ex.smaller(pieces, most), 2):
        return None
    if type(pieces) is int:
        pieces = min(1 << pieces.bit_length() - 1, _MOST_PIECES)
    elif _is_wide(updates) or (size > _FEW_TOTALS if type(size) is int else dtype is not x.dtype):
        return None
    else:
        pieces = lo.define(ex.as_expr(ex.larger(ex.smaller(pieces, _MOST_PIECES), 1)), nonnegative=True)
    rows, values = _flattened(lo, x, updates)
    length = ex.ceil_divide(rows.shape[0], pieces)
    first = ex.loop(0) * length
    own = _regrouped(x, rows, values, pieces, ex.smaller(length, rows.shape[0] - first), first + ex.loop(1))
    # A cache line lies between the totals of two pieces.
    stride = size + CACHE_LINE // dtype.size
    totals = lo.copy(Value(dtype, (pieces, stride), cast(x.expr, dtype)))
    address = ex.loop(0) * stride + ex.flat(x.shape, own.place)
    value = operate(combine, ex.load(totals, address), cast(own.values.expr, dtype))
    lo.nest(own.values.shape, [Store(totals, address, value)], ordered=(1,), updates=True)
    each = Value(dtype, (pieces, size), element(stored(totals), ex.own_indices((pieces, size))))
    return reshaped(lo, converted(reduced(lo, each, [0], combine, may_split=False), x.dtype), x.shape)


def by_owner(lo: Lowering, x: Value, updates: Updates) -> Updates:
    """Return the same updates in a part for each thread, if that pays."""
    worth, size = _worth(updates), ex.product(x.shape) * x.dtype.size
    is_far = type(size) is int and size > _CACHED_BYTES
    if not _at_least(worth, 2) or not (_is_wide(updates) or is_far) or lo.is_mapped:
        return updates
    rows, values = _flattened(lo, x, updates)
    count, row_count = rows.shape[0], ex.product(x.shape[: len(x.shape) - len(values.shape) + 1])
    dtype = dtypes.int64 if _at_least(count, _NARROW) or _at_least(row_count, _NARROW) else dtypes.int32
    rows = stored(indices := lo.realize(converted(rows, dtype)).buffer, rows.shape)
    parts = ex.larger(ex.smaller(lo.thread_count(), worth), 1)
    lists = Buffer(dtype, [count + parts * (2 + owners.SLACK)])
    sizes = {"length": count, "rows_for_each": ex.ceil_divide(row_count, parts), "parts": parts}
    words = owners.Words.packed(indices=indices, lists=lists, **{n: ex.as_expr(i) for n, i in sizes.items()})
    work = parts * ex.floor_divide(count, _INDICES_PER_CYCLE)
    lo.add(Routine(owners.routine_name(storage_type(dtype)), words, [indices], [lists], parts, work))
    first, length = (index_of(ex.load(lists, 2 * ex.loop(0) + i)) for i in range(2))
    return _regrouped(x, rows, values, parts, length, index_of(ex.load(lists, first + ex.loop(1))))
