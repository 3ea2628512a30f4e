"""Functions that multiply and sum."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.array import creation, joining, shaping
from tailrace._src.api.linalg import products
from tailrace._src.api.linalg.einsum import einsum as contract
from tailrace._src.api.numpy import elementwise
from tailrace._src.api.numpy.axes import moved
from tailrace._src.api.numpy.promotion import asarray, counting, promote
from tailrace._src.api.numpy.reductions import sum_
from tailrace._src.api.numpy.shaping import diagonal, ravel
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.math.elementwise import cast
from tailrace._src.primitives.sizes import dims


def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    """Multiply, and sum over pairs of axes."""
    x, y = promote(a, b)
    return cast(products.tensordot(counting(x), counting(y), axes), x.dtype)


@op
def matmul(x1: Any, x2: Any) -> Tensor:
    """Multiply matrices, stacks of them, or vectors."""
    x, y = promote(x1, x2)
    if not rank_of(x) or not rank_of(y):
        raise ValueError(f"A matrix product takes no scalars, but the shapes are {x.shape} and {y.shape}.")
    if rank_of(x) == 1 or rank_of(y) == 1:
        return dot(x, y)
    return cast(products.matmul(counting(x), counting(y)), x.dtype)


@op
def dot(a: Any, b: Any) -> Tensor:
    """Sum over the last axis of `a` and the last but one, or the only one, of `b`."""
    x, y = promote(a, b)
    if not rank_of(x) or not rank_of(y):
        return elementwise.multiply(x, y)
    return tensordot(x, y, [[rank_of(x) - 1], [max(rank_of(y) - 2, 0)]])


@op
def inner(a: Any, b: Any) -> Tensor:
    """Sum over the last axes of both."""
    x, y = promote(a, b)
    if not rank_of(x) or not rank_of(y):
        return elementwise.multiply(x, y)
    return tensordot(x, y, [[rank_of(x) - 1], [rank_of(y) - 1]])


def vdot(a: Any, b: Any) -> Tensor:
    """Return the inner product of all the elements, with those of `a` conjugated."""
    x, y = map(ravel, promote(a, b))
    return inner(elementwise.conjugate(x) if x.dtype.is_complex else x, y)


def outer(a: Any, b: Any) -> Tensor:
    """Multiply each element of `a` by each of `b`."""
    x, y = map(ravel, promote(a, b))
    return elementwise.multiply(x[:, None], y)


def einsum(subscripts: str, *operands: Any, dtype: Any = None, optimize: Any = False) -> Tensor:
    """Multiply and sum as Einstein's notation says. The library chooses the order, whatever `optimize` is."""
    factors = promote(*operands) if dtype is None else [asarray(x, dtype) for x in operands]
    return cast(contract(subscripts, *map(counting, factors)), factors[0].dtype)


@op
def kron(a: Any, b: Any) -> Tensor:
    """Return the Kronecker product."""
    x, y = promote(a, b)
    count = max(rank_of(x), rank_of(y))
    first, second = ((1,) * (count - rank_of(z)) + dims(z) for z in (x, y))
    x = shaping.reshape(x, [size for n in first for size in (n, 1)])
    y = shaping.reshape(y, [size for n in second for size in (1, n)])
    return shaping.reshape(elementwise.multiply(x, y), [m * n for m, n in zip(first, second)])


@op
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    """Return the cross product of vectors of 2 or 3 elements."""
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = (joining.unstack(z, axis=i) for z, i in zip(promote(a, b), (axisa, axisb)))
    if not {len(x), len(y)} <= {2, 3}:
        raise ValueError(f"A cross product needs vectors of 2 or 3 elements, not {len(x)} and {len(y)}.")
    if len(x) == len(y) == 2:
        return x[0] * y[1] - x[1] * y[0]
    x, y = ([*parts, creation.zeros_like(parts[0])][:3] for parts in (x, y))
    return moved(joining.stack([x[i - 2] * y[i - 1] - x[i - 1] * y[i - 2] for i in range(3)]), 0, axisc)


def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Tensor:
    """Add up a diagonal of two axes."""
    x = asarray(a, dtype)
    return sum_(diagonal(x, offset, axis1, axis2), -1, None if x.dtype.kind == "b" else x.dtype)


EXPORTS = {
    "cross": "experimental.numpy.cross",
    "dot": "experimental.numpy.dot",
    "einsum": "experimental.numpy.einsum",
    "inner": "experimental.numpy.inner",
    "kron": "experimental.numpy.kron",
    "matmul": "experimental.numpy.matmul",
    "outer": "experimental.numpy.outer",
    "tensordot": "experimental.numpy.tensordot",
    "trace": "experimental.numpy.trace",
    "vdot": "experimental.numpy.vdot",
}
