"""Primitives that combine elements along axes."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

from tailrace._src.core import dtypes
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.arithmetic import cast, identity, is_half, operate
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.ir.plan import Buffer, Store
from tailrace._src.native.lower.layouts import lies_across, memory_order, permuted, restored
from tailrace._src.native.lower.state import Lowering, Shape, Value, element, rule, stored
from tailrace._src.native.lower.views import expect_to_spread, reshaped, view

# A long reduction is done in pieces of this many elements, and then over the pieces. That bounds the
# rounding error and gives threads work. The pieces follow from the shape alone, so threads change no result.
_PIECE_ALONG_ROWS, _PIECE_DOWN_COLUMNS = 8192, 128
_LEAST_PIECES = 4
# Threads would divide a short sum over an image by channels, and the steps around it by rows. Moving the
# lines between cores made the next step up to 6 times as slow. From this many bytes on, each row is a piece.
_LEAST_BYTES_BY_ROWS = 1 << 17
# A piece of a transposed operand has at least this many rows, so that it can go by tiles.
_LEAST_CROSSED_PIECE = 32
# Operands that lie in different ways go by tiles, which must fit the first-level cache with a whole piece.
_PIECE_OF_TILES = 128
# A reduction becomes one expression if it has at most this many terms, of this cost in all.
_MOST_UNROLLED, _MOST_UNROLLED_COST = 9, 72


def converted(x: Value, dtype: dtypes.DType) -> Value:
    return x if x.dtype is dtype else Value(dtype, x.shape, cast(x.expr, dtype))


def parts(z: Value) -> list[Value]:
    return [Value(z.dtype.real_dtype, z.shape, operate(name, z.expr)) for name in ("real", "imag")]


def joined(real: Value, imag: Value) -> Value:
    expr = operate("make_complex", real.expr, imag.expr)
    return Value(expr.dtype, real.shape, expr)


@rule("reduce")
def _reduce(lo: Lowering, x: Value, axes: Sequence[int], combine: str) -> Value:
    if (order := memory_order(x)) is None:
        return reduced(lo, x, axes, combine)
    totals = reduced(lo, permuted(x, order), sorted(map(order.index, axes)), combine)
    return restored(totals, [axis for axis in order if axis not in axes])


def reduced(lo: Lowering, x: Value, axes: Sequence[int], combine: str, may_split: bool = True) -> Value:
    """Combine along sorted axes."""
    if not axes:
        return x
    if is_half(x.dtype):
        return converted(reduced(lo, converted(x, dtypes.float32), axes, combine), x.dtype)
    if x.dtype.is_complex and combine == "add":
        return joined(*(reduced(lo, part, axes, combine) for part in parts(x)))
    shape = tuple(n for axis, n in enumerate(x.shape) if axis not in axes)
    count = ex.product(x.shape[axis] for axis in axes)
    most = min(_MOST_UNROLLED, _MOST_UNROLLED_COST // (x.expr.cost + 1))
    if type(count) is int and count <= max(most, 1):
        return _unrolled(x, axes, shape, combine)
    if may_split and (cut := _cut(x, axes, count)) is not None:
        return _in_pieces(lo, x, axes, combine, *cut)
    return stored(_totals(lo, x, axes, combine))


def _totals(lo: Lowering, x: Value, axes: Sequence[int], combine: str) -> Buffer:
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    buffer, loops = Buffer(x.dtype, [x.shape[axis] for axis in kept]), ex.own_indices(x.shape)
    address = ex.flat(buffer.shape, [loops[axis] for axis in kept])
    if x.dtype.is_complex:
        # A nest's totals are real, so a complex product is updated in memory.
        buffer = lo.copy(Value(x.dtype, tuple(buffer.shape), identity(combine, x.dtype)))
        product = operate(combine, ex.load(buffer, address), x.expr)
        lo.nest(x.shape, [Store(buffer, address, product)], ordered=tuple(axes), updates=True)
    else:
        lo.nest(x.shape, [], totals=[Store(buffer, address, x.expr, combine)], reduced=tuple(axes))
    return buffer


def _unrolled(x: Value, axes: Sequence[int], shape: Shape, combine: str) -> Value:
    """A short reduction is an elementwise expression, which vectorises along the axes that are kept."""
    terms = []
    ranges = [range(n) if isinstance(n := x.shape[axis], int) else () for axis in axes]
    for fixed in itertools.product(*ranges):
        indices = ex.own_indices(shape)
        for axis, index in zip(axes, fixed):
            indices.insert(axis, index)
        terms.append(element(x, indices, shape))
    # A sum of negative zeros is +0, as NumPy's is.
    if not terms or (combine == "add" and x.dtype.is_floating):
        terms.insert(0, identity(combine, x.dtype))
    return Value(x.dtype, shape, functools.reduce(lambda a, b: operate(combine, a, b), terms))


def _cut(x: Value, axes: Sequence[int], count: Index) -> tuple[int, Index] | None:
    """Return the reduced axis to cut and how many steps of it make a piece, or None to do all at once."""
    shape = x.shape
    moving = [axis for axis, n in enumerate(shape) if n != 1]
    along_rows = moving[-1] in axes
    size = _PIECE_ALONG_ROWS if along_rows else _PIECE_DOWN_COLUMNS
    last, kept = moving[-1], [axis for axis in moving if axis not in axes]
    if along_rows and any(lies_across(x, axis, last) and lies_across(x, last, axis) for axis in kept):
        n = shape[last]
        return None if type(n) is int and n <= 2 * _PIECE_OF_TILES else (last, _PIECE_OF_TILES)
    if type(count) is int and count <= _LEAST_PIECES * size:
        is_image = len(moving) > 2 and kept == [last] and type(n := shape[last]) is int
        is_large = is_image and count * ex.fixed(n) * x.dtype.size >= _LEAST_BYTES_BY_ROWS
        return (moving[0], 1) if is_large and count >= _LEAST_PIECES * ex.fixed(shape[moving[0]]) else None
    # Rows of unknown length are seldom long, and stay whole so that a softmax is one kernel.
    if type(count) is not int and along_rows and moving[0] not in axes:
        return None
    first, *others = [axis for axis in axes if axis in moving]
    rest = ex.product(shape[axis] for axis in others)
    is_crossed = others and along_rows and lies_across(x, first, moving[-1])
    if not is_crossed and type(rest) is int and rest > _LEAST_PIECES * size:
        # Even one step would be too long a piece.
        return _cut(x, others, rest)
    least = _LEAST_CROSSED_PIECE if is_crossed else 1
    return first, ex.larger(least, ex.floor_divide(size, ex.larger(rest, 1)))


def _in_pieces(lo: Lowering, x: Value, axes: Sequence[int], combine: str, first: int, piece: Index) -> Value:
    n = x.shape[first]
    even = type(n) is int and type(piece) is int and n % piece == 0
    length = piece if even or piece == 1 else ex.smaller(piece, n - ex.loop(first) * piece)
    extents = (*x.shape[:first], ex.ceil_divide(n, piece), length, *x.shape[first + 1 :])
    loops = ex.own_indices(extents)
    indices = [*loops[:first], loops[first] * piece + loops[first + 1], *loops[first + 2 :]]
    inner, outer = [axis + 1 for axis in axes if axis >= first], [axis for axis in axes if axis <= first]
    pieces = stored(_totals(lo, Value(x.dtype, extents, element(x, indices)), inner, combine))
    count = ex.product(x.shape[axis] for axis in outer)
    return reduced(
        lo, pieces, outer, combine, may_split=type(count) is int and (piece != 1 or len(inner) > 1)
    )


@rule("sum_to")
def _sum_to(lo: Lowering, x: Value, shape: Shape) -> Value:
    expect_to_spread(lo, shape, x.shape)
    extents: list[Index] = []
    axes, indices = [], []
    for m, n in zip(x.shape, (1,) * (len(x.shape) - len(shape)) + shape):
        # Where only the run can tell whether an axis was broadcast, it gets both loops. One runs once.
        lengths = [n] if m == n else [m] if n == 1 else [n, ex.choose(ex.same(n, m), 1, m)]
        indices.append(sum(ex.loop(len(extents) + i) for i, length in enumerate(lengths) if length != 1))
        extents += lengths
        if m != n:
            axes.append(len(extents) - 1)
    total = reduced(lo, view(x, extents, indices), axes, "add", may_split=len(extents) == len(x.shape))
    return reshaped(lo, total, shape)


@rule("cumulative")
def _cumulative(lo: Lowering, x: Value, axis: int, combine: str) -> Value:
    if (order := memory_order(x)) is None:
        return running(lo, x, axis, combine)
    return restored(running(lo, permuted(x, order), order.index(axis), combine), order)


def running(lo: Lowering, x: Value, axis: int, combine: str) -> Value:
    if is_half(x.dtype):
        return converted(running(lo, converted(x, dtypes.float32), axis, combine), x.dtype)
    if x.shape[axis] == 1:
        return Value(x.dtype, x.shape, x.expr)
    if x.dtype.is_complex and combine == "add":
        return joined(*(running(lo, part, axis, combine) for part in parts(x)))
    if x.dtype.is_complex:
        return _running_in_memory(lo, x, axis, combine)
    buffer = Buffer(x.dtype, x.shape)
    total = Store(buffer, ex.flat(x.shape), x.expr, combine)
    lo.nest(x.shape, [], totals=[total], reduced=(axis,), scan=True)
    return stored(buffer)


def _running_in_memory(lo: Lowering, x: Value, axis: int, combine: str) -> Value:
    """Copy the elements, and then combine each with the one before it."""
    buffer, before = lo.copy(x), ex.flat(x.shape)
    address = before + ex.product(x.shape[axis + 1 :])
    extents = (*x.shape[:axis], ex.larger(x.shape[axis] - 1, 0), *x.shape[axis + 1 :])
    total = operate(combine, ex.load(buffer, before), ex.load(buffer, address))
    lo.nest(extents, [Store(buffer, address, total)], ordered=(axis,), updates=True)
    return stored(buffer)
