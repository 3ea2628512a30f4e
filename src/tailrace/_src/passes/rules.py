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
from tailrace._src.core.tensor import Tensor, rank_of, static_dims
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import dim, dims, is_known, same_size

RULES: dict[str, Callable[..., Any]] = {}


def rule(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return lambda function: RULES.setdefault(name, function)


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


@rule("add")
def _add(x: Tensor, y: Tensor) -> Tensor | None:
    # Adding +0 would turn -0 into +0.
    return x if _is_zero(y, x, -1) else y if _is_zero(x, y, -1) else None


@rule("subtract")
def _subtract(x: Tensor, y: Tensor) -> Tensor | None:
    return x if _is_zero(y, x, 1) else None


@rule("multiply")
def _multiply(x: Tensor, y: Tensor) -> Tensor | None:
    return x if _uniform(y, x) == 1 else y if _uniform(x, y) == 1 else None


@rule("divide")
def _divide(x: Tensor, y: Tensor) -> Tensor | None:
    value = _uniform(y, x)
    # Only a power of two has an exact reciprocal.
    return (
        x * (1 / value)
        if value and 2**-14 < abs(value) < 2**14 and abs(math.frexp(value)[0]) == 0.5
        else None
    )


@rule("power")
def _power(x: Tensor, y: Tensor) -> Tensor | None:
    exponent = _uniform(y, x)
    if exponent in (3, 4) and x.dtype.size > 2:
        return x * x * (x if exponent == 3 else x * x)
    if exponent == -1 and x.dtype.is_floating:
        return 1 / x
    return x if exponent == 1 else x * x if exponent == 2 else None


@rule("negative")
def _negative(x: Tensor) -> Tensor | None:
    return operand(node) if (node := made_by(x, ew.negative)) else None


@rule("invert")
def _invert(x: Tensor) -> Tensor | None:
    return operand(node) if (node := made_by(x, ew.invert)) else None


@rule("bitwise_and")
def _and(x: Tensor, y: Tensor) -> Tensor | None:
    return x if _uniform(y, x) is True else y if _uniform(x, y) is True else None


@rule("bitwise_or")
def _or(x: Tensor, y: Tensor) -> Tensor | None:
    return x if _uniform(y, x) is False else y if _uniform(x, y) is False else None


@rule("select")
def _select(condition: Tensor, x: Tensor, y: Tensor) -> Tensor | None:
    known = _uniform(condition, x)
    if known is None or x._type != y._type or not types.is_static(x._type.shape):
        return None
    return x if known else y


@rule("reshape")
def _reshape(x: Tensor, shape: tuple[Any, ...]) -> Tensor | None:
    static = None not in static_dims(x) and all(map(is_known, shape))
    if rank_of(x) == len(shape) and all(map(same_size, dims(x), shape)):
        return x
    # An inner reshape of unknown sizes is also a check, and stays.
    if static and (node := made_by(x, ix.RESHAPE)) and types.is_static(node.operands[0]._type.shape):
        return ix.reshape(operand(node), shape)
    return None


@rule("transpose")
def _transpose(x: Tensor, perm: tuple[int, ...]) -> Tensor | None:
    node = made_by(x, ix.TRANSPOSE)
    return ix.transpose(operand(node), [node.attrs["perm"][axis] for axis in perm]) if node else None


@rule("slice")
def _slice(x: Tensor, start: tuple[Any, ...], shape: tuple[Any, ...], step: tuple[Any, ...]) -> Tensor | None:
    whole = [
        is_known(a, 0) and is_known(c, 1) and same_size(n, m)
        for a, n, c, m in zip(start, shape, step, dims(x))
    ]
    if all(whole):
        return x
    node = made_by(x, ix.CONCAT)
    if node and len(node.operands) <= 64 and all(types.is_static(y._type.shape) for y in node.operands):
        axis, offset = node.attrs["axis"], 0
        if is_known(start[axis]) and is_known(shape[axis]) and is_known(step[axis], 1):
            for i, part in enumerate(node.operands):
                if offset <= start[axis] and start[axis] + shape[axis] <= offset + dim(part, axis):
                    inner = [first - offset if a == axis else first for a, first in enumerate(start)]
                    return ix.slice_(operand(node, i), inner, shape, step)
                offset += dim(part, axis)
    return None


@rule("concat")
def _concat(*parts: Tensor, axis: int) -> Tensor | None:
    return parts[0] if len(parts) == 1 else None


@rule("reduce")
def _reduce(x: Tensor, axes: tuple[int, ...], combine: str) -> Tensor | None:
    return None if axes else x


@rule("sum_to")
def _sum_to(x: Tensor, shape: tuple[Any, ...]) -> Tensor | None:
    padded = (1,) * (rank_of(x) - len(shape)) + shape
    axes = [axis for axis, (m, n) in enumerate(zip(dims(x), padded)) if not same_size(m, n)]
    return ix.reshape(reduce(x, axes), shape) if all(is_known(padded[axis], 1) for axis in axes) else None


@rule("dim")
def _dim(x: Tensor, axis: int) -> Tensor:
    return convert(dim(x, axis), dtypes.int64)


@rule("refine")
def _refine(x: Tensor, shape: types.Dims) -> Tensor | None:
    return x if types.join_shapes(x._type.shape, shape) == shape else None


def _holds(ok: Tensor) -> bool:
    value = static_value(ok)
    return value is not None and bool(np.all(value))


@rule("require")
def _require(x: Tensor, ok: Tensor, *facts: Tensor, message: str) -> Tensor | None:
    return x if _holds(ok) else None


@rule("check")
def _check(ok: Tensor, *data: Tensor, error: Any) -> tuple[()] | None:
    return () if _holds(ok) else None
