"""Norms of vectors and matrices."""

from __future__ import annotations

import math
from typing import Any

from tailrace._src.api.math.reductions import safe_sqrt
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.rank_rules import flat_without_axis
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.linalg.factorizations import singular_values
from tailrace._src.primitives.linalg.matmul import conjugate
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import as_axes, as_axis


def _euclidean(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    if x.dtype.kind not in ew.INEXACT:
        raise ValueError(
            f"norm: the Euclidean norm needs floating-point or complex values, not {x.dtype.name}."
        )
    wide = ew.widened(x)
    return ew.cast(safe_sqrt(reduce(wide * conjugate(wide), axes)), x.dtype)


def _vector_norm(x: Tensor, order: Any, axes: tuple[int, ...]) -> Tensor:
    if order in ("euclidean", 2):
        return _euclidean(x, axes)
    if isinstance(order, str) or not order > 0:
        raise ValueError(f"norm: `ord` must be 'euclidean' or a positive number for vectors, got {order!r}.")
    if order in (1, math.inf):
        return reduce(abs(x), axes, "add" if order == 1 else "maximum")
    return ew.cast(ew.power(reduce(abs(ew.widened(x)) ** order, axes), 1 / order), x.dtype.real_dtype)


def _matrix_norm(x: Tensor, order: Any, rows: int, columns: int) -> Tensor:
    if order in ("euclidean", "fro"):
        return _euclidean(x, as_axes((rows, columns), rank_of(x)))
    if order not in (1, 2, math.inf):
        raise ValueError(f"norm: `ord` must be 'euclidean', 'fro', 1, 2 or inf for matrices, got {order!r}.")
    last = rank_of(x) - 1
    x = ix.transpose(x, [axis for axis in range(last + 1) if axis not in (rows, columns)] + [rows, columns])
    if order == 2:
        return reduce(singular_values(x), [last - 1], "maximum")
    return reduce(reduce(abs(x), [last - 1 if order == 1 else last]), [last - 1], "maximum")


@op(tensor=flat_without_axis)
def norm(
    tensor: Any, ord: Any = "euclidean", axis: Any = None, keepdims: Any = None, name: str | None = None
) -> Tensor:
    """Return the norm of all elements, of the vectors along one axis, or of the matrices in two axes."""
    x = convert(tensor)
    is_pair = isinstance(axis, (tuple, list)) and len(axis) == 2
    if not (is_pair or axis is None or hasattr(axis, "__index__")) or (is_pair and axis[0] == axis[1]):
        raise ValueError(f"norm: `axis` must be None, an integer or two different integers, got {axis!r}.")
    axes = as_axes(axis, rank_of(x), "norm")
    if is_pair:
        result = _matrix_norm(x, ord, *(as_axis(a, rank_of(x)) for a in axis))
    else:
        result = _vector_norm(x, ord, axes)
    return ix.insert_axes(result, axes) if keepdims else result


def normalize(
    tensor: Any, ord: Any = "euclidean", axis: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """Divide by the norm. Returns the quotient, and the norm with its axes kept."""
    x = convert(tensor)
    length = ew.cast(norm(x, ord, axis, keepdims=True), x.dtype)
    return x / length, length


EXPORTS = {"norm": "norm linalg.norm", "normalize": "linalg.normalize"}
