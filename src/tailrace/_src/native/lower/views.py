"""Primitives that only move elements. Most just rewrite the indices of an expression."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, errors
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Array
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.arithmetic import cast, number, operate
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Buffer, Store
from tailrace._src.native.jit.fingerprint import MOST_EMBEDDED
from tailrace._src.native.lower.layouts import permuted
from tailrace._src.native.lower.state import MOST_SPAN, Lowering, Padding, Shape, Value, element, rule, stored
from tailrace._src.native.python import callbacks

# A part of a buffer that may be updated is copied if it is at most one in this many of its elements.
_SMALL_PART = 4
# A concatenation fuses if its parts cost at most this, and one is so many times as long as the others.
_MOST_BORDER_COST, _THIN_BORDER = 16, 16


def view(x: Value, shape: Sequence[Index], indices: Sequence[Index]) -> Value:
    return Value(x.dtype, tuple(shape), element(x, indices, tuple(shape)))


def natural(sizes: Sequence[Index]) -> list[Expr]:
    return [ex.nonnegative(n) for n in sizes]


@rule("constant")
def constant(lo: Lowering, value: Array, dtype: DType) -> Value:
    array = callbacks.to_native(value, lo.handles)
    is_small = 0 < array.size <= MOST_EMBEDDED
    if is_small and array.tobytes() == array.flat[:1].tobytes() * array.size:
        if dtype is not dtypes.string:
            return Value(dtype, value.shape, number(array.flat[0], dtype))
        # The handle of any other string differs between processes, so the cached code must not hold it.
        if type(first := value.flat[0]) is bytes and not first:
            return Value(dtype, value.shape, ex.constant(0, dtype))
    buffer = Buffer(dtype, value.shape, "constant")
    buffer.values = np.require(array, requirements=["C", "A"])
    return stored(buffer)


@rule("dim")
def _dim(lo: Lowering, x: Value, axis: int) -> Value:
    return Value(dtypes.int64, (), ex.as_expr(x.shape[axis]), known=x.shape[axis])


@rule("iota")
def _iota(lo: Lowering, shape: Shape, dtype: DType) -> Value:
    lo.expect(natural(shape))
    return Value(dtype, shape, cast(ex.as_expr(ex.flat(shape)), dtype))


def reshaped(lo: Lowering, x: Value, shape: Shape) -> Value:
    """Return a value in another shape of the same size."""
    is_lazy = x.buffer is None or x.expr.op == "constant"
    if is_lazy and (indices := _reshaping_indices(x, shape)) is not None:
        return view(x, shape, indices)
    return stored(lo.realize(x).buffer, shape)


def _reshaping_indices(x: Value, shape: Shape) -> list[Index] | None:
    """Split axes freely, and join those along which the expression runs as one."""
    indices: list[Index] = [0] * len(x.shape)
    if not x.expr.loops:
        return indices
    old, nodes = [axis for axis, n in enumerate(x.shape) if n != 1], ex.walk([x.expr])
    is_simple = x.expr.op != "loop" and not any(type(y) is Expr and y.op == "nonnegative" for y in nodes)
    new_ends = {n: i + 1 for i, n in enumerate(itertools.accumulate(shape, operator.mul))}
    loops, start = ex.own_indices(shape), 0
    size: Index = 1
    for axis, following in itertools.zip_longest(old, old[1:]):
        size = size * x.shape[axis]
        end = len(shape) if following is None else new_ends.get(size)
        if end is not None:
            indices[axis], start = ex.flat(shape[start:end], loops[start:end]), end
        elif not is_simple or not ex.can_merge(nodes, axis, following, x.shape[following]):
            return None
    return indices


@rule("reshape")
def _reshape(lo: Lowering, x: Value, shape: Shape) -> Value:
    lo.expect([*natural(shape), ex.same(ex.product(x.shape), ex.product(shape))])
    result = reshaped(lo, x, shape)
    result.known = x.known
    return result


@rule("refine")
def _refine(lo: Lowering, x: Value, shape: Sequence[int | None]) -> Value:
    lo.expect([ex.same(m, n) for m, n in zip(x.shape, shape) if n is not None])
    return Value(x.dtype, x.shape, x.expr, x.buffer, x.known)


def _spreads(n: Index, target: Index) -> Expr:
    return ex.either(ex.same(n, 1), ex.same(n, target))


def spread(lo: Lowering, x: Value, shape: Shape) -> Expr:
    """Return the element of `x` in a shape that it is known to broadcast to."""
    if x.shape == shape:
        return x.expr
    lead = len(shape) - len(x.shape)
    if any(m == 1 != n for m, n in zip((1,) * lead + x.shape, shape)):
        lo.before_reuse(x)
    loops = ex.own_indices(shape)[lead:]
    indices = [
        i if m == n else i * ex.flag(ex.negation(ex.same(m, 1)))
        for i, m, n in zip(loops, x.shape, shape[lead:])
    ]
    return element(x, indices, shape)


def common_shape(lo: Lowering, shapes: Sequence[Shape]) -> Shape:
    """Return the shape that these broadcast to, and guard that they do."""
    rank = max(map(len, shapes))
    result = []
    for column in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes)):
        size, *others = [n for n in dict.fromkeys(column) if n != 1] or [1]
        for other in others:
            size = _common_size(lo, size, other)
        result.append(size)
    return tuple(result)


def _common_size(lo: Lowering, a: Index, b: Index) -> Index:
    if type(a) is int or type(b) is int:
        fixed, other = (a, b) if type(a) is int else (b, a)
        lo.expect([_spreads(other, fixed)])
        return fixed
    # The same sizes, met in any order, give the same index.
    origins = lo.facts.get(("origins", a), frozenset([a])) | lo.facts.get(("origins", b), frozenset([b]))
    if origins not in lo.facts:
        lo.expect([ex.either(ex.same(a, 1), _spreads(b, a))])
        size = lo.facts[origins] = ex.choose(ex.same(a, 1), b, a)
        lo.facts.setdefault(("origins", size), origins)
    known: Index = lo.facts[origins]
    return known


def expect_to_spread(lo: Lowering, small: Shape, large: Shape) -> None:
    lo.expect([*natural(large), *(_spreads(m, n) for m, n in zip(small[::-1], large[::-1]))])


@rule("broadcast")
def _broadcast(lo: Lowering, x: Value, shape: Shape) -> Value:
    expect_to_spread(lo, x.shape, shape)
    return Value(x.dtype, shape, spread(lo, x, shape))


@rule("transpose")
def _transpose(lo: Lowering, x: Value, perm: tuple[int, ...]) -> Value:
    return permuted(x, perm)


def region(lo: Lowering, whole: Shape, start: Shape, shape: Shape, step: Shape) -> list[Index]:
    """Guard that a region is in bounds, and return the indices of its elements."""
    conditions = natural(shape)
    for n, first, count, stride in zip(whole, start, shape, step):
        if (first, count, stride) == (0, n, 1):
            continue
        last = first + (count - 1) * stride
        inside = natural([first, n - 1 - first, last, n - 1 - last])
        if stride not in (1, -1):
            # Or else the last index could overflow, and so seem to be in bounds.
            short = ex.both(*natural([n - count, n - stride, n + stride]))
            inside.append(ex.either(ex.same(count, 1), short))
        conditions += [ex.negation(ex.same(stride, 0)), ex.either(ex.same(count, 0), ex.both(*inside))]
    lo.expect(conditions)
    return [first + i * stride for first, i, stride in zip(start, ex.own_indices(shape), step)]


def detached(lo: Lowering, part: Value, whole: Value) -> Value:
    """Copy a small part of a buffer now, so that it does not keep the buffer from being updated in place."""
    if any(buffer.is_mutable and not buffer.is_small for buffer in part.expr.buffers):
        small, large = ex.product(part.shape), ex.product(whole.shape)
        if type(small) is not int or type(large) is not int or _SMALL_PART * small <= large:
            lo.realize(part, afresh=True)
    return part


@rule("slice")
def _slice(lo: Lowering, x: Value, start: Shape, shape: Shape, step: Shape) -> Value:
    indices = region(lo, x.shape, start, shape, step)
    if x.part and set(step) == {1} and (alone := x.part(start, shape)):
        return alone
    part = view(x, shape, indices)
    is_wide = all(type(n) is not int or n > 1 for n in shape)
    fixed_start = is_wide and all(type(first) is int for first in start)
    return part if fixed_start and type(ex.product(shape)) is not int else detached(lo, part, x)


@rule("pad")
def _pad(lo: Lowering, x: Value, value: Value, low: Shape, high: Shape) -> Value:
    lo.expect(natural(low + high))
    # Or else the sums below could wrap around.
    lo.guard(
        natural([MOST_SPAN - n for n in low + high]),
        lambda *amounts: errors.exhausted(f"pad: cannot allocate {max(amounts)} cells of padding"),
        low + high,
    )
    lo.before_reuse(value)
    shape = tuple(a + n + b for a, n, b in zip(low, x.shape, high))
    lo.expect(natural(shape))
    indices = [i - first for i, first in zip(ex.own_indices(shape), low)]
    sides = (side for i, n in zip(indices, x.shape) for side in (i, n - 1 - i))
    inside = ex.both(*(ex.nonnegative(side, shape) for side in sides))
    expr = ex.select(inside, element(x, indices, shape, inside), value.expr)
    return Value(x.dtype, shape, expr, padding=Padding(x, low, high, value.expr))


@rule("concat")
def _concat(lo: Lowering, *parts: Value, axis: int) -> Value:
    columns = zip(*(x.shape for x in parts))
    shape = [next((n for n in column if type(n) is int), column[0]) for column in columns]
    lo.expect([ex.same(m, n) for x in parts for i, (m, n) in enumerate(zip(x.shape, shape)) if i != axis])
    shape[axis] = sum(x.shape[axis] for x in parts)
    lo.expect_to_fit(tuple(shape), parts[0].dtype)
    if (expr := _with_borders(parts, axis, tuple(shape))) is not None:
        return Value(parts[0].dtype, tuple(shape), expr)
    buffer = Buffer(parts[0].dtype, shape)
    offset: Index = 0
    for x in parts:
        indices = ex.own_indices(x.shape)
        indices[axis] += offset
        lo.nest(x.shape, [Store(buffer, ex.flat(shape, indices), x.expr)])
        offset += x.shape[axis]
    return stored(buffer)


def _with_borders(parts: Sequence[Value], axis: int, shape: Shape) -> Expr | None:
    """A long part with a thin one on either side, as a roll or a boundary gives, fuses as a pad does."""
    lengths = [n for x in parts if isinstance(n := x.shape[axis], int)]
    if len(lengths) < len(parts) or sum(x.expr.cost for x in parts) > _MOST_BORDER_COST:
        return None
    main = lengths.index(max(lengths))
    if lengths[main] < _THIN_BORDER * (sum(lengths) - lengths[main]) or main > 1 or len(parts) - main > 2:
        return None
    loops, starts = ex.own_indices(shape), [0, *itertools.accumulate(lengths)]
    margins = loops[axis] - starts[main], starts[main + 1] - 1 - loops[axis]
    sides = [ex.nonnegative(n, shape) for n in margins]

    def part(i: int, guard: Expr) -> Expr:
        return element(parts[i], [*loops[:axis], loops[axis] - starts[i], *loops[axis + 1 :]], shape, guard)

    expr = part(main, ex.both(*sides))
    for i, inside in zip((main - 1, main + 1), sides):
        if 0 <= i < len(parts):
            expr = ex.select(inside, expr, part(i, ex.negation(inside)))
    return expr


def places_of(space: Shape, window: Shape, strides: Sequence[int], dilations: Sequence[int]) -> Shape:
    each = zip(space, window, strides, dilations)
    return tuple(ex.larger(0, ex.floor_divide(n - (k - 1) * d - 1, s) + 1) for n, k, s, d in each)


def _under_windows(shape: Shape, axis: int, strides: Sequence[int], dilations: Sequence[int]) -> list[Index]:
    """Map the loops of [before, places, window, after] to indices of [before, space, after]."""
    loops, count = ex.own_indices(shape), len(strides)
    each = zip(loops[axis:], loops[axis + count :], strides, dilations)
    inside = [place * stride + offset * dilation for place, offset, stride, dilation in each]
    return [*loops[:axis], *inside, *loops[axis + 2 * count :]]


@rule("windows")
def windows(lo: Lowering, x: Value, window: Shape, axis: int, **how: Any) -> Value:
    lo.expect(natural([k - 1 for k in window]))
    end = axis + len(window)
    overlap = any(type(k) is not int or k > s for k, s in zip(window, how["strides"]))
    if overlap and (x.expr.op != "load" or x.expr.guard is not None):
        lo.realize(x)
    shape = x.shape[:axis] + places_of(x.shape[axis:], window, **how) + window + x.shape[end:]
    return view(x, shape, _under_windows(shape, axis, **how))


@rule("overlap_add")
def overlap_add(lo: Lowering, x: Value, space: Shape, axis: int, **how: Any) -> Value:
    middle, end = axis + len(space), axis + 2 * len(space)
    places, window = x.shape[axis:middle], x.shape[middle:end]
    fits = map(ex.same, places, places_of(space, window, **how))
    lo.expect([*natural([*space, *(k - 1 for k in window)]), *fits])
    shape = x.shape[:axis] + space + x.shape[end:]
    lo.expect_to_fit(shape, x.dtype)
    address = ex.flat(shape, _under_windows(x.shape, axis, **how))
    zeros = Value(x.dtype, shape, number(0, x.dtype))
    each = list(zip(space, places, window, how["strides"], how["dilations"]))
    if all(k == s and d == 1 and count * s == n for n, count, k, s, d in each):
        # The windows tile the result.
        buffer = Buffer(x.dtype, shape)
        lo.nest(x.shape, [Store(buffer, address, operate("add", zeros.expr, x.expr))])
    else:
        buffer = lo.copy(zeros)
        total = operate("add", ex.load(buffer, address), x.expr)
        lo.nest(x.shape, [Store(buffer, address, total)], ordered=tuple(range(axis, end)), updates=True)
    return stored(buffer)
