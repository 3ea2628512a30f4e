"""What the rules for matrices in the last two axes share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace._src.core import types
from tailrace._src.core.dispatch import CallablePrimitive, rejection
from tailrace._src.core.dtypes import DType, float_info
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.primitive import Kind, Rule
from tailrace._src.core.tensor import Array, Tensor, rank_of
from tailrace._src.core.types import Dims, TensorType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather
from tailrace._src.primitives.batching import leading_axes
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import Size, dim, dims, smaller


def matrix_dims(x: Type) -> Dims:
    """Return the dimensions of an operand, which must hold floating-point or complex matrices."""
    ew.common_dtype([x], ew.INEXACT)
    if len(shape := ix.known_dims(x)) < 2:
        raise ShapeError(f"expected matrices, of rank 2 or more, but the shape is {shape}")
    return shape


def as_matrices(name: str, *values: Any, kinds: str = ew.INEXACT) -> list[Tensor]:
    """Convert the operands of the function `name`, which must be matrices of one dtype."""
    tensors = ew.operands(name, kinds, *values)
    for x in tensors:
        if rank_of(x) < 2:
            raise rejection(
                ShapeError(f"expected matrices, of rank 2 or more, but the shape is {x.shape}"), name
            )
    return tensors


def infer_square(x: Type) -> TensorType:
    """Return the type of an operand, which must hold square matrices."""
    *outer, m, n = matrix_dims(x)
    if not types.compatible((m,), (n,)):
        raise ShapeError(f"Input matrix must be square, but the shape is {x.shape}")
    order = n if m is None else m
    return TensorType(x.dtype, (*outer, order, order))


def library(name: str, infer: Rule, evaluate: Rule, gradient: Any = None, **more: Any) -> CallablePrimitive:
    """Define a function of matrices with any leading batch axes, which NumPy or SciPy evaluates."""

    def widened(*values: Array, **attrs: Any) -> Any:
        # LAPACK has no half precision.
        return evaluate(*(x.astype(np.float32) if x.itemsize == 2 else x for x in values), **attrs)

    more.setdefault("batch", leading_axes)
    more.setdefault("kind", Kind.MATRIX)
    return CallablePrimitive(name, infer, widened, gradient, **more)


def for_each(function: Callable[..., Array], like: Array, *operands: Array) -> Array:
    """Fill an array such as `like` from a function that takes no batch axes."""
    result = np.empty(like.shape, like.dtype)
    if like.size:
        for index in np.ndindex(like.shape[:-2]):
            result[index] = function(*(x[index] for x in operands))
    return result


def offsets(m: Size, n: Size) -> Tensor:
    """Return, for each cell of an `m` by `n` matrix, how far it is above the main diagonal."""
    return ix.iota(n) - as_column(ix.iota(m))


def offsets_in(x: Tensor) -> Tensor:
    """Return `offsets` for the matrices in `x`."""
    return offsets(dim(x, -2), dim(x, -1))


def identity_like(x: Tensor) -> Tensor:
    """Return one identity matrix of the size and dtype of those in `x`."""
    return ew.cast(offsets_in(x) == 0, x.dtype)


def as_column(v: Tensor) -> Tensor:
    """Turn [..., n] into [..., n, 1]."""
    return ix.insert_axes(v, [rank_of(v)])


def as_row(v: Tensor) -> Tensor:
    """Turn [..., n] into [..., 1, n]."""
    return ix.insert_axes(v, [rank_of(v) - 1])


def per_matrix(scalars: Tensor) -> Tensor:
    """Turn [...] into [..., 1, 1]."""
    return ix.reshape(scalars, (*dims(scalars), 1, 1))


def diagonal_of(x: Tensor) -> Tensor:
    """Return the main diagonals."""
    index = ix.iota(smaller(dim(x, -2), dim(x, -1)))
    return gather(x, [index, index], rank_of(x) - 2)


def diagonal_matrix(v: Tensor) -> Tensor:
    """Return square matrices that have these diagonals."""
    return ew.select(offsets(dim(v, -1), dim(v, -1)) == 0, as_row(v), 0)


def triangle(x: Tensor, lower: bool) -> Tensor:
    """Keep the lower or upper triangle, with the diagonal."""
    return ew.select(offsets_in(x) <= 0 if lower else offsets_in(x) >= 0, x, 0)


def half_lower(x: Tensor) -> Tensor:
    """Keep the lower triangle and half of the diagonal. Adding the adjoint makes it a Hermitian matrix."""
    return ew.select(offsets_in(x) == 0, 0.5 * x, triangle(x, lower=True))


def epsilon(dtype: DType) -> float:
    """Return the gap between one and the next number."""
    return float(float_info(dtype).eps)


def everywhere(mask: Tensor) -> Tensor:
    """Whether every element is true."""
    return reduce(mask, range(rank_of(mask)), "minimum")
