"""Matrix products. One that would waste a matrix kernel becomes a sum of products, which fuses."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.graph import Node
from tailrace._src.core.tensor import Tensor
from tailrace._src.native.codegen.gemm import narrow
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.arithmetic import is_half, number, operate
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.ir.plan import Axis, Buffer, Gemm
from tailrace._src.native.lower.reductions import converted, joined, parts, reduced
from tailrace._src.native.lower.state import Lowering, Shape, Value, element, rule, stored
from tailrace._src.primitives.linalg.matmul import MATMUL

# A product is a plain sum if it has at most this many terms in all, or so few columns and so short a sum.
# Order 8 then takes 36 ns, and 90 in the kernel. At order 12 the kernel is ahead.
_FEW_TERMS, _FEW_COLUMNS, _SHORT_SUM = 512, 4, 4
# The same for so few rows, unless the right operand lies along its columns.
_FEW_ROWS = 2
# A sum of at least the first length, with at most the second number of outputs, is cut into pieces.
_LONG_SUM, _FEW_OUTPUTS, _PIECES = 2048, 8192, (8, 6, 5, 4, 3, 2, 1)
# The dtype in which each of these is multiplied.
_SHORT_INTEGERS = {x: x for x in (dtypes.int8, dtypes.uint8, dtypes.int16)} | {dtypes.uint16: dtypes.int16}
# So few rows wait for memory, whichever way a right operand lies that has this many bytes.
_MEMORY_BOUND_ROWS, _LEAST_UNCACHED = 4, 1 << 20
# A matrix with a shorter side than this is no faster in the kernel than in a plain sum.
_LEAST_STREAMED_SIDE = 64


def laid_out_operands(node: Node) -> Sequence[Tensor]:
    """Return the operands of any node that are better not transposed. A product minds only its right one."""
    if node.primitive is not MATMUL:
        return node.operands
    a, b = (x._type.shape for x in node.operands)
    if a is None or b is None or None in a or None in b:
        return node.operands[1:]
    rows = math.prod(n or 0 for n in a[node.attrs["batch"] : len(a) - node.attrs["inner"]])
    size = math.prod(n or 0 for n in b) * node.operands[1].dtype.size
    return [] if rows <= _MEMORY_BOUND_ROWS and size >= _LEAST_UNCACHED else node.operands[1:]


@rule("matmul")
def _matmul(lo: Lowering, a: Value, b: Value, batch: int, inner: int) -> Value:
    cut = len(a.shape) - inner
    lo.expect(list(map(ex.same, a.shape[:batch] + a.shape[cut:], b.shape)))
    lo.expect_to_fit(a.shape[:cut] + b.shape[batch + inner :], a.dtype)
    return product(lo, a, b, batch, inner)


def product(lo: Lowering, a: Value, b: Value, batch: int, inner: int) -> Value:
    if is_half(a.dtype):
        wide = product(lo, converted(a, dtypes.float32), converted(b, dtypes.float32), batch, inner)
        return converted(wide, a.dtype)
    if a.dtype.is_complex:
        rr, ri, ir, ii = (product(lo, x, y, batch, inner) for x, y in itertools.product(parts(a), parts(b)))
        real, imag = operate("subtract", rr.expr, ii.expr), operate("add", ri.expr, ir.expr)
        return joined(Value(rr.dtype, rr.shape, real), Value(rr.dtype, rr.shape, imag))
    cut = len(a.shape) - inner
    shared = [m if type(m) is int else n for m, n in zip(a.shape[:batch] + a.shape[cut:], b.shape)]
    outer, rows, depth, columns = shared[:batch], a.shape[batch:cut], shared[batch:], b.shape[batch + inner :]
    m, n, k = ex.product(rows), ex.product(columns), ex.product(depth)
    shape = (*outer, *rows, *columns)
    across_b = range(batch + inner, len(b.shape))
    if _is_narrow(m, n, k) or (_at_most(m, _FEW_ROWS) and not _suits_few_rows(b, m, n, k, across_b)):
        for x, repeats in ((a, n), (b, m)):
            if repeats != 1:
                lo.before_reuse(x)
        extents = (*shape, *depth)
        loops = ex.own_indices(extents)
        left = element(a, loops[:cut] + loops[len(shape) :], extents)
        right = element(b, loops[:batch] + loops[len(shape) :] + loops[cut : len(shape)], extents)
        terms = Value(a.dtype, extents, operate("multiply", left, right))
        return reduced(lo, terms, range(len(shape), len(extents)), "add")

    if a.dtype in _SHORT_INTEGERS:
        # Only the low bits of the sum count, so neither signs nor a wider total change it.
        x, y = (converted(converted(z, _SHORT_INTEGERS[a.dtype]), dtypes.int32) for z in (a, b))
        if _pair_for(x, y, depth):
            return converted(product(lo, x, y, batch, inner), a.dtype)
    dtype, pair = a.dtype, _pair_for(a, b, depth)
    if pair is None:
        return _by_kernel(lo, a, _unconverted(b), dtype, shape, depth, batch, 1)
    a, b = converted(_unconverted(a), pair.a), converted(_unconverted(b), pair.b)
    c = _by_kernel(lo, a, b, dtype, shape, depth, batch, pair.group)
    if not pair.b_offset:
        return c
    # The offset has added so many times the sum of each row.
    lo.realize(sums := reduced(lo, converted(a, dtype), range(cut, len(a.shape)), "add"))
    own_row = element(sums, ex.own_indices(shape)[:cut], shape)
    excess = operate("multiply", own_row, number(pair.b_offset, dtype))
    return Value(dtype, shape, operate("subtract", c.expr, excess))


def _pair_for(a: Value, b: Value, depth: Sequence[Index]) -> narrow.Narrow | None:
    """Return the narrow dtypes in which to multiply, if these are casts and whole groups make up the sum."""
    last = next(size for size in reversed(depth) if size != 1)
    choices = narrow.choices(_unconverted(a).dtype, _unconverted(b).dtype, a.dtype)
    return next((pair for pair in choices if ex.is_multiple(last, pair.group)), None)


def _by_kernel(
    lo: Lowering,
    a: Value,
    b: Value,
    dtype: DType,
    shape: Shape,
    depth: Sequence[Index],
    batch: int,
    group: int,
) -> Value:
    """The kernel takes `group` terms of the sum at a time."""
    inner = len(depth)
    cut = len(a.shape) - inner
    outer, rows, columns = shape[:batch], shape[batch:cut], shape[cut:]
    (a_buffer, a_start, a_steps), (b_buffer, b_start, b_steps) = _strided(lo, a), _strided(lo, b)

    def axes() -> tuple[list[Axis], list[Axis]]:
        across = _merged([Axis(size, 0, step) for size, step in zip(columns, b_steps[batch + inner :])])
        return across, _merged(list(map(Axis, depth, a_steps[cut:], b_steps[batch:])))

    across, down = axes()
    if group > 1 and down[-1].a != 1:
        lo.realize(a, afresh=True)
        a_buffer, a_start, a_steps = _strided(lo, a, a.buffer)
        across, down = axes()
    # The kernel reads `b` along its rows, or along its columns by transposing blocks of it.
    if len(across) > 1 or 1 not in (across[0].b, down[-1].b):
        lo.realize(b, afresh=True)
        b_buffer, b_start, b_steps = _strided(lo, b, b.buffer)
        across, down = axes()
    batches = _merged(list(map(Axis, outer, a_steps, b_steps)))
    along = _merged(list(map(Axis, rows, a_steps[batch:])))
    steps = ex.floor_divide(down[0].extent, 1 if down[1:] else group)
    pieces = _pieces(ex.product(shape), ex.product(depth), steps)
    if pieces > 1:
        length, step_a, step_b = ex.fixed(down[0].extent) // pieces, down[0].a, down[0].b
        batches.insert(0, Axis(pieces, step_a * length, step_b * length))
        down[0] = Axis(length, step_a, step_b)
    c = Buffer(dtype, (pieces, *shape) if pieces > 1 else shape)
    lo.add(Gemm(a_buffer, a_start, b_buffer, b_start, c, batches, along, down, across[0]))
    return reduced(lo, stored(c), [0] if pieces > 1 else [], "add")


def _unconverted(x: Value) -> Value:
    """Return what a value is a widening cast of, or else itself. The kernel converts `b` as it reads it."""
    source = x.expr.args[0] if x.expr.op == "cast" else x.expr
    if source.dtype.size < x.dtype.size and (is_half(source.dtype) or source.dtype.is_integer):
        return Value(source.dtype, x.shape, source)
    return x


def _at_most(size: Index, limit: int) -> bool:
    return type(size) is int and size <= limit


def _is_narrow(m: Index, n: Index, k: Index) -> bool:
    is_thin = 0 in (m, n, k) or 1 in (n, k) or (_at_most(n, _FEW_COLUMNS) and _at_most(k, _SHORT_SUM))
    return is_thin or _at_most(m * n * k, _FEW_TERMS)


def _suits_few_rows(b: Value, m: Index, n: Index, k: Index, columns: Sequence[int]) -> bool:
    """Whether the kernel reads `b` faster than a plain sum does, for one row or two."""
    is_along, source = _runs_along(b, columns), _unconverted(b).expr
    if is_along and m != 1:
        return True
    # A plain sum streams a large matrix as well only if it takes one dot product at a time.
    if source.op != "load" or source.guard is not None or (m == 1 and not is_along):
        return False
    if type(n) is not int or type(k) is not int:
        return False
    return min(n, k) >= _LEAST_STREAMED_SIDE and n * k * source.dtype.size >= _LEAST_UNCACHED


def _runs_along(x: Value, axes: Sequence[int]) -> bool:
    """Whether what a value reads lies together in memory along the last of these axes."""
    moving = [axis for axis in axes if x.shape[axis] != 1]
    loads = [y for y in ex.walk([x.expr]) if type(y) is ex.Expr and y.op == "load"]
    return not moving or all(ex.stride(y.address, moving[-1]) in (0, 1) for y in loads)


def _pieces(outputs: Index, k: Index, first: Index) -> int:
    """Split a long sum with few outputs, as a filter's gradient is, so that threads can share it."""
    if _at_most(outputs, _FEW_OUTPUTS) and type(k) is int and k >= _LONG_SUM:
        return next(count for count in _PIECES if ex.fixed(first) % count == 0)
    return 1


def _strided(lo: Lowering, x: Value, whole: Buffer | None = None) -> tuple[Buffer, Index, list[Index]]:
    """Return a buffer that holds a value, where it starts and its strides. A view is not copied."""
    if whole is None and x.expr.op == "load" and x.expr.guard is None:
        buffer, address, _ = x.expr.args
        steps = [step for axis in range(len(x.shape)) if (step := ex.stride(address, axis)) is not None]
        is_affine = len(steps) == len(x.shape) and not any(map(ex.loops_of, steps))
        if is_affine and (type(address) is int or not address.buffers):
            return buffer, address - ex.part(address, -1), steps
    return lo.realize(x).buffer, 0, [ex.product(x.shape[axis + 1 :]) for axis in range(len(x.shape))]


def _merged(axes: list[Axis]) -> list[Axis]:
    """Join neighbouring axes that are one axis in memory. At least one is left."""
    result: list[Axis] = []
    for axis in axes:
        span = axis.a * axis.extent, axis.b * axis.extent
        if result and axis.extent != 1 and (result[-1].a, result[-1].b) == span:
            result[-1] = axis._replace(extent=result[-1].extent * axis.extent)
        elif axis.extent != 1:
            result.append(axis)
    return result or [Axis(1)]
