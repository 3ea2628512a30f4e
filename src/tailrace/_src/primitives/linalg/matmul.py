"""The one contraction primitive, behind matmul, tensordot, einsum and convolution."""

from __future__ import annotations

import math

import numpy as np

from tailrace._src.core import types
from tailrace._src.core.arrays import QUIET
from tailrace._src.core.dispatch import apply, rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.shortcuts import MEDIUM_PRODUCT, eager_tensor
from tailrace._src.core.tensor import Array, Tensor, rank_of
from tailrace._src.core.types import TensorType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.batching import Batching
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.elementwise import NUMBERS, common_dtype
from tailrace._src.primitives.math.sums import LONGEST_PLAIN_SUM
from tailrace._src.primitives.sizes import broadcast_sizes, dims

# BLAS may add all the terms of a product in one single-precision total. This many drift by about 1e-4.
_DEEPEST_PLAIN = 1 << 14


def _infer(a: Type, b: Type, batch: int, inner: int) -> TensorType:
    left, right = ix.known_dims(a), ix.known_dims(b)
    cut = len(left) - inner
    if cut < batch or not types.compatible(left[cut:], right[batch : batch + inner]):
        raise ShapeError(f"inner dimensions differ: {left} @ {right}")
    if batch and not types.compatible(left[:batch], right[:batch]):
        raise ShapeError(f"batch dimensions differ: {left} @ {right}")
    outer = (types.merge_shapes(left[:batch], right[:batch]) or ()) if batch else ()
    return TensorType(common_dtype([a, b], NUMBERS), outer + left[batch:cut] + right[batch + inner :])


def _stacked_product(a: Array, b: Array) -> Array:
    depth = a.shape[-1]
    if depth <= _DEEPEST_PLAIN or a.dtype not in (np.float32, np.complex64):
        return a @ b
    total = np.zeros((*a.shape[:-1], b.shape[-1]), np.result_type(a, np.float64))
    for start in range(0, depth, LONGEST_PLAIN_SUM):
        run = slice(start, start + LONGEST_PLAIN_SUM)
        total += a[..., run] @ b[..., run, :]
    return total


def _evaluate(a: Array, b: Array, batch: int, inner: int) -> Array:
    if a.dtype.itemsize == 2 and a.dtype.kind not in "iu":
        a, b = a.astype(np.float32), b.astype(np.float32)
    if inner == 1 and a.ndim == b.ndim == batch + 2:
        return _stacked_product(a, b)
    outer, rows, columns = a.shape[:batch], a.shape[batch : a.ndim - inner], b.shape[batch + inner :]
    depth = math.prod(b.shape[batch : batch + inner])
    flat = _stacked_product(
        a.reshape(*outer, math.prod(rows), depth), b.reshape(*outer, depth, math.prod(columns))
    )
    return flat.reshape(outer + rows + columns)


def _quick_product(a: Tensor, b: Tensor, batch: int, inner: int) -> Tensor | None:
    left, right, dtype = a._value, b._value, a.dtype
    is_plain = not batch and inner == 1 and left.ndim == right.ndim == 2 and len(right) <= _DEEPEST_PLAIN
    if not is_plain or b.dtype is not dtype or dtype.kind != "f" or dtype.size < 4:
        return None
    if left.size * right.shape[1] >= MEDIUM_PRODUCT:
        return None
    return eager_tensor(QUIET.copy().run(np.matmul, left, right), dtype)


def _adjoint(x: Tensor, batch: int, cut: int) -> Tensor:
    """Swap the axes between `batch` and `cut` with those after `cut`."""
    return conjugate(ix.transpose(x, [*range(batch), *range(cut, rank_of(x)), *range(batch, cut)]))


def _left_gradient(g: Tensor, y: Tensor, a: Tensor, b: Tensor, batch: int, inner: int) -> Tensor:
    return contract(g, _adjoint(b, batch, batch + inner), batch, rank_of(b) - batch - inner)


def _right_gradient(g: Tensor, y: Tensor, a: Tensor, b: Tensor, batch: int, inner: int) -> Tensor:
    return contract(_adjoint(a, batch, rank_of(a) - inner), g, batch, rank_of(a) - batch - inner)


def _batch(examples: Batching, a: Tensor, b: Tensor, batch: int, inner: int) -> Tensor:
    if all(examples.flags):
        return contract(a, b, batch + 1, inner)
    # The examples become more rows or more columns of one product.
    if examples.flags[0]:
        return ix.move_axis(contract(ix.move_axis(a, 0, batch), b, batch, inner), batch, 0)
    return ix.move_axis(contract(a, ix.move_axis(b, 0, -1), batch, inner), -1, 0)


MATMUL = Primitive(
    "matmul", _infer, _evaluate, [_left_gradient, _right_gradient], shortcut=_quick_product, batch=_batch
)


def contract(a: Tensor, b: Tensor, batch: int = 0, inner: int = 1) -> Tensor:
    """Multiply [batch..., rows..., inner...] by [batch..., inner..., columns...]. Nothing broadcasts."""
    return apply(MATMUL, a, b, batch=batch, inner=inner)


@op
def matmul(a: Tensor, b: Tensor) -> Tensor:
    """Multiply matrices in the last two axes, and broadcast the others."""
    left, right = rank_of(a), rank_of(b)
    if left < 2 or right < 2:
        problem = ShapeError(f"operands must have rank 2 or more: {a.shape} @ {b.shape}")
        raise rejection(problem, "matmul")
    if right == 2:
        return contract(a, b)
    return contract(*broadcast_batches(a, b), max(left, right) - 2)


def broadcast_batches(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Give two stacks of matrices the same leading axes."""
    outer = broadcast_sizes(dims(a)[:-2], dims(b)[:-2])
    return ix.broadcast(a, outer + dims(a)[-2:]), ix.broadcast(b, outer + dims(b)[-2:])


@op
def transposed(x: Tensor) -> Tensor:
    """Swap the last two axes."""
    if rank_of(x) < 2:
        raise rejection(ShapeError(f"expected matrices, got shape {x.shape}"), "transpose")
    return ix.move_axis(x, -1, -2)


def conjugate(x: Tensor) -> Tensor:
    """Return the complex conjugate, or a real `x` itself."""
    return ew.conj(x) if x.dtype.is_complex else x


def adjoint(x: Tensor) -> Tensor:
    """Return the conjugate transpose of the matrices in the last two axes."""
    return conjugate(transposed(x))
