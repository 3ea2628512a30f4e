"""Sorting along the last axis: short rows as expressions, and others by `runtime/sorting`."""

from __future__ import annotations

from tailrace._src.core import dtypes, errors
from tailrace._src.core.dtypes import DType
from tailrace._src.native.codegen.scalars import storage_type
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.arithmetic import cast, number, operate
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Buffer, Store
from tailrace._src.native.ir.routines import Sort
from tailrace._src.native.lower.layouts import permuted
from tailrace._src.native.lower.reductions import converted
from tailrace._src.native.lower.state import Lowering, Shape, Value, element, rule, stored
from tailrace._src.native.lower.views import natural
from tailrace._src.native.runtime.sorting import rows

# Rows that need at most this many exchanges, as those of 10 do, are sorted in lanes, 3 to 30 times as fast.
_MOST_EXCHANGES = 45
# A part of a row has at least this many elements. With fewer, its sample costs more than a thread gains.
_LEAST_PART = 6000
_GROUPS_FOR_EACH_THREAD = 8
# Rough cycles: for a row, for a key that is sorted, and for one that is only looked at.
_ROW_CYCLES, _SORTED_CYCLES, _KEYS_PER_CYCLE = 60, 5, 2


def _sortable(dtype: DType) -> DType:
    """Return the dtype, of those that have routines, in which another is sorted."""
    if dtype.is_floating:
        return dtypes.float64 if dtype.size == 8 else dtypes.float32
    return dtypes.int64 if dtype.size == 8 else dtypes.int32


def _recast(x: Expr, dtype: DType) -> Expr:
    """Convert to or from such a dtype, and keep the order."""
    if x.dtype.size == dtype.size and x.dtype is not dtype:
        return operate("bitwise_xor", cast(x, dtype), number(dtype.min or dtype.max // 2 + 1, dtype))
    return cast(x, dtype)


def _sorted(lo: Lowering, x: Value, count: Index, descending: bool, finds_order: bool) -> Value:
    dtype, length = _sortable(x.dtype), x.shape[-1]
    x = x if x.dtype is dtype else Value(dtype, x.shape, _recast(x.expr, dtype))
    is_short = type(length) is type(count) is int and count * (2 * length - count - 1) <= 2 * _MOST_EXCHANGES
    result = (_by_exchanges if is_short and count else _by_routine)(lo, x, count, descending, finds_order)
    if finds_order:
        # So a gather by these positions needs no pass to check them.
        lo.facts.update((("positions", buffer), length) for buffer in result.expr.buffers)
    return result


def _is_above(a: Expr, b: Expr) -> Expr:
    """NaN is above every number."""
    if not a.dtype.is_floating:
        return operate("less", b, a)
    return ex.both(ex.negation(operate("less_equal", a, b)), operate("equal", b, b))


def _by_exchanges(lo: Lowering, x: Value, count: Index, descending: bool, finds_order: bool) -> Value:
    """Each pass brings one more element to the front. Only neighbours trade places, so ties do not."""
    lo.before_reuse(x)
    outer, length = x.shape[:-1], ex.fixed(x.shape[-1])
    values = [element(x, [*ex.own_indices(outer), i], outer) for i in range(length)]
    positions = [number(i, dtypes.int32) for i in range(length)]
    for front in range(ex.fixed(count)):
        for i in reversed(range(front, length - 1)):
            first, second = values[i : i + 2]
            trades = _is_above(second, first) if descending else _is_above(first, second)
            for column in values, positions:
                a, b = column[i : i + 2]
                column[i : i + 2] = ex.select(trades, b, a), ex.select(trades, a, b)
    results = (positions if finds_order else values)[: ex.fixed(count)]
    # The rows lie across the buffer, so that a vector of them is stored at once.
    buffer = Buffer(results[0].dtype, [count, *outer])
    lo.nest(outer, [Store(buffer, i * ex.product(outer) + ex.flat(outer), y) for i, y in enumerate(results)])
    result = permuted(stored(buffer), (*range(1, len(x.shape)), 0))
    return converted(result, dtypes.int64) if finds_order else result


def _by_routine(lo: Lowering, x: Value, count: Index, descending: bool, finds_order: bool) -> Value:
    dtype, (*outer, length), source = x.dtype, x.shape, lo.realize(x).buffer
    target = Buffer(dtypes.int64 if finds_order else dtype, [*outer, count])
    row_count, threads = ex.product(outer), lo.thread_count()
    parts = ex.smaller(ex.ceil_divide(threads, ex.larger(row_count, 1)), ex.floor_divide(length, _LEAST_PART))
    parts = 1 if type(length) is int and length < 2 * _LEAST_PART else ex.larger(parts, 1)
    groups = ex.smaller(row_count, threads * _GROUPS_FOR_EACH_THREAD)
    scratch = Buffer(target.dtype, [groups, 2, length + parts * rows.SLACK])
    sizes = {"rows": row_count, "length": length, "count": count, "groups": groups, "parts": parts}
    sizes["flip"] = -1 if descending else 0
    words = rows.Words.packed(
        source=source, target=target, scratch=scratch, **{name: ex.as_expr(n) for name, n in sizes.items()}
    )
    work = row_count * (_ROW_CYCLES + count * _SORTED_CYCLES + ex.floor_divide(length, _KEYS_PER_CYCLE))
    name = rows.routine_name(storage_type(dtype), finds_order)
    lo.add(Sort(name, words, [source], [target, scratch], groups * parts, work, x.shape))
    return stored(target)


@rule("sort")
def _sort(lo: Lowering, x: Value, descending: bool) -> Value:
    result = _sorted(lo, x, x.shape[-1], descending, finds_order=False)
    return result if result.dtype is x.dtype else Value(x.dtype, x.shape, _recast(result.expr, x.dtype))


@rule("argsort")
def _argsort(lo: Lowering, x: Value, count: Shape, descending: bool) -> Value:
    length, most = x.shape[-1], (1 << rows.POSITION_BITS) - 1
    lo.expect(natural([count[0], length - count[0]]))
    lo.guard(
        natural([most - length]),
        lambda n: errors.exhausted(f"argsort: a row of {n} elements is longer than {most}"),
        [length],
    )
    return _sorted(lo, x, count[0], descending, finds_order=True)
