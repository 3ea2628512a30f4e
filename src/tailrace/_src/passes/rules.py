"""Rewrites that keep IEEE results for NaN, infinity and signed zero.

A rule gets a node's operands and attributes. It returns a replacement, or None to keep the node.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, types
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.match import made_by, operand
from tailrace._src.core.primitive import Primitive, Rule
from tailrace._src.core.tensor import Tensor, rank_of, static_dims
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import CHECK, REQUIRE
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import REDUCE, reduce
from tailrace._src.primitives.sizes import DIM, Size, dim, dims, is_known, same_size

# A slice looks for its part among no more than this many, so that slicing every part stays linear.
_MOST_PARTS = 64
# Every floating-point dtype holds this, and its reciprocal.
_LARGEST_DIVISOR = 2**14


def _uniform(x: Tensor, other: Tensor) -> Any:
    """Return the value of every element of `x`, if it is known and `x` does not broadcast `other`."""
    shape, into = x._type.shape, other._type.shape
    if shape != () and not (types.is_static(shape) and shape == into):
        return None
    if node := made_by(x, ix.BROADCAST):
        x = operand(node)
    value = static_value(x) if x.dtype.kind in "biuf" else None
    return value.item() if value is not None and value.size == 1 else None


def _is_zero(x: Tensor, other: Tensor, sign: int) -> bool:
    value = _uniform(x, other)
    return value == 0 and (not x.dtype.is_floating or math.copysign(1, value) == sign)


def _dropping(is_neutral: Callable[[Tensor, Tensor], bool]) -> Rule:
    """Return the rule for an operation that a neutral element, on either side, has no effect on."""

    def rule(x: Tensor, y: Tensor) -> Tensor | None:
        if is_neutral(y, x):
            return x
        return y if is_neutral(x, y) else None

    return rule


def _undoing(primitive: Primitive) -> Rule:
    """Return the rule for an operation that is its own inverse."""
    return lambda x: operand(node) if (node := made_by(x, primitive)) else None


def _divide(x: Tensor, y: Tensor) -> Tensor | None:
    value = _uniform(y, x)
    if value is None or not 1 / _LARGEST_DIVISOR < abs(value) < _LARGEST_DIVISOR:
        return None
    # Only a power of two has an exact reciprocal.
    mantissa, _ = math.frexp(value)
    return x * (1 / value) if abs(mantissa) == 0.5 else None


def _power(x: Tensor, y: Tensor) -> Tensor | None:
    exponent = _uniform(y, x)
    if exponent in (3, 4) and x.dtype.size > 2:
        return x * x * (x if exponent == 3 else x * x)
    if exponent == -1 and x.dtype.is_floating:
        return 1 / x
    if exponent == 2:
        return x * x
    return x if exponent == 1 else None


def _select(condition: Tensor, x: Tensor, y: Tensor) -> Tensor | None:
    known = _uniform(condition, x)
    if known is None or x._type != y._type or not types.is_static(x._type.shape):
        return None
    return x if known else y


def _reshape(x: Tensor, shape: tuple[Any, ...]) -> Tensor | None:
    static = None not in static_dims(x) and all(map(is_known, shape))
    if rank_of(x) == len(shape) and all(map(same_size, dims(x), shape)):
        return x
    # An inner reshape of unknown sizes is also a check, and stays.
    if static and (node := made_by(x, ix.RESHAPE)) and types.is_static(node.operands[0]._type.shape):
        return ix.reshape(operand(node), shape)
    return None


def _transpose(x: Tensor, perm: tuple[int, ...]) -> Tensor | None:
    node = made_by(x, ix.TRANSPOSE)
    return ix.transpose(operand(node), [node.attrs["perm"][axis] for axis in perm]) if node else None


def _slice(x: Tensor, start: tuple[Any, ...], shape: tuple[Any, ...], step: tuple[Any, ...]) -> Tensor | None:
    whole = [
        is_known(a, 0) and is_known(c, 1) and same_size(n, m)
        for a, n, c, m in zip(start, shape, step, dims(x))
    ]
    if all(whole):
        return x
    node = made_by(x, ix.CONCAT)
    if (
        node
        and len(node.operands) <= _MOST_PARTS
        and all(types.is_static(y._type.shape) for y in node.operands)
    ):
        axis = node.attrs["axis"]
        offset: Size = 0
        if is_known(start[axis]) and is_known(shape[axis]) and is_known(step[axis], 1):
            for i, part in enumerate(node.operands):
                if offset <= start[axis] and start[axis] + shape[axis] <= offset + dim(part, axis):
                    inner = [first - offset if a == axis else first for a, first in enumerate(start)]
                    return ix.slice_(operand(node, i), inner, shape, step)
                offset += dim(part, axis)
    return None


def _sum_to(x: Tensor, shape: tuple[Any, ...]) -> Tensor | None:
    padded = (1,) * (rank_of(x) - len(shape)) + shape
    axes = [axis for axis, (m, n) in enumerate(zip(dims(x), padded)) if not same_size(m, n)]
    return ix.reshape(reduce(x, axes), shape) if all(is_known(padded[axis], 1) for axis in axes) else None


def _holds(ok: Tensor) -> bool:
    value = static_value(ok)
    return value is not None and bool(np.all(value))


RULES: dict[Primitive, Rule] = {
    # Adding +0 would turn -0 into +0.
    ew.add: _dropping(lambda x, other: _is_zero(x, other, -1)),
    ew.subtract: lambda x, y: x if _is_zero(y, x, 1) else None,
    ew.multiply: _dropping(lambda x, other: _uniform(x, other) == 1),
    ew.bitwise_and: _dropping(lambda x, other: _uniform(x, other) is True),
    ew.bitwise_or: _dropping(lambda x, other: _uniform(x, other) is False),
    ew.divide: _divide,
    ew.power: _power,
    ew.negative: _undoing(ew.negative),
    ew.invert: _undoing(ew.invert),
    ew.SELECT: _select,
    ix.RESHAPE: _reshape,
    ix.TRANSPOSE: _transpose,
    ix.SLICE: _slice,
    ix.SUM_TO: _sum_to,
    ix.CONCAT: lambda *parts, axis: parts[0] if len(parts) == 1 else None,
    ix.REFINE: lambda x, shape: x if types.join_shapes(x._type.shape, shape) == shape else None,
    REDUCE: lambda x, axes, combine: None if axes else x,
    DIM: lambda x, axis: convert(dim(x, axis), dtypes.int64),
    REQUIRE: lambda x, ok, *facts, message: x if _holds(ok) else None,
    CHECK: lambda ok, *data, error: () if _holds(ok) else None,
}
