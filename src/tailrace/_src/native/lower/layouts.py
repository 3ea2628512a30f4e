"""Keeps work on a transposed view in the order of its memory, so that nothing is transposed twice."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.lower.state import Lowering, Value, element

# What a size that is not known is taken to be, when strides are compared.
_TYPICAL = 200
# Rows shorter than this do not fill a vector, so their transpose is the better layout.
_LEAST_ROW = 8


def permuted(x: Value, perm: Sequence[int]) -> Value:
    """Return the view whose axis `i` is axis `perm[i]` of `x`."""
    shape = tuple(x.shape[axis] for axis in perm)
    loops = ex.own_indices(shape)
    return Value(x.dtype, shape, element(x, [loops[perm.index(axis)] for axis in range(len(perm))], shape))


def restored(x: Value, order: Sequence[int]) -> Value:
    """Put axes back in ascending order, given the number that each had."""
    return permuted(x, sorted(range(len(order)), key=order.__getitem__))


def _loads(x: Value) -> list[Expr]:
    return [y for y in ex.walk([x.expr]) if type(y) is Expr and y.op == "load"]


def lies_across(x: Value, down: int, across: int) -> bool:
    """Whether `x` reads something that lies along the first axis, and jumps along the second."""
    steps = ((ex.stride(y.address, down), ex.stride(y.address, across)) for y in _loads(x))
    return any(ex.is_unit(along) and jump != 0 and not ex.is_unit(jump) for along, jump in steps)


def memory_order(x: Value) -> list[int] | None:
    """Return the axes, outermost first, if all that `x` reads in full is transposed in the same way."""
    moving = [axis for axis, n in enumerate(x.shape) if n != 1]
    if len(moving) < 2 or not x.expr.buffers:
        return None
    every = sum(1 << axis for axis in moving)
    whole = (load for load in _loads(x) if load.loops & every == every)
    orders = {_order_of(load.address, x.shape, moving) for load in whole}
    order = orders.pop() if len(orders) == 1 else None
    if order is None or order[-1] == moving[-1]:
        return None
    if _magnitude(x.shape[order[-1]]) < _LEAST_ROW:
        return None
    return [*(axis for axis in range(len(x.shape)) if axis not in moving), *order]


def _order_of(address: Index, shape: Sequence[Index], axes: Sequence[int]) -> tuple[int, ...] | None:
    """Sort axes by falling stride, unless some overlap, as those of windows do."""
    steps = {}
    for axis in axes:
        if (step := ex.stride(address, axis)) is None:
            return None
        steps[axis] = _magnitude(step)
    order = sorted(axes, key=steps.__getitem__, reverse=True)
    pairs = itertools.pairwise(order)
    is_nested = all(steps[outer] >= steps[inner] * _magnitude(shape[inner]) for outer, inner in pairs)
    return tuple(order) if is_nested else None


def _magnitude(index: Index) -> int:
    return abs(ex.estimate(index, _TYPICAL))


def store_as_it_lies(lo: Lowering, x: Value) -> None:
    """Have a value read from memory from here on. Its buffer gets the layout of what it is computed from."""
    if (order := memory_order(x)) is None:
        lo.realize(x)
    else:
        lo.realize(lying := permuted(x, order))
        x.expr = restored(lying, order).expr
