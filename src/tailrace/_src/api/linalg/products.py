"""Products of matrices, vectors and tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from tailrace._src.api.array import shortcuts
from tailrace._src.autodiff.fused import fused
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.shortcuts import shortcut
from tailrace._src.core.tensor import Tensor, rank_of, static_dims
from tailrace._src.core.types import compatible
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert, convert_all
from tailrace._src.primitives.linalg import matmul as mm
from tailrace._src.primitives.math.elementwise import cast
from tailrace._src.primitives.sizes import as_axis, broadcast_sizes, dims, static_ints


def _oriented(x: Tensor, transpose: bool, adjoint: bool, which: str) -> Tensor:
    if transpose and adjoint:
        raise ValueError(f"Only one of `transpose_{which}` and `adjoint_{which}` can be True.")
    if adjoint:
        return mm.adjoint(x)
    return mm.transposed(x) if transpose else x


@shortcut(shortcuts.matmul)
def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: Any = None,
    grad_a: bool = False,
    grad_b: bool = False,
    name: str | None = None,
) -> Tensor:
    """Multiply the matrices in the last two axes, and broadcast the other axes."""
    a, b = convert_all((a, b))
    if {len(shape) for x in (a, b) if (shape := x._type.shape) is not None} & {0, 1}:
        raise ValueError(
            f"matmul: operands must have rank 2 or more, got {a.shape} and {b.shape}. For a vector, use"
            " `tf.linalg.matvec` or `tf.tensordot`."
        )
    if output_type is not None:
        a, b = (cast(x, dtypes.as_dtype(output_type)) for x in (a, b))
    return mm.matmul(_oriented(a, transpose_a, adjoint_a, "a"), _oriented(b, transpose_b, adjoint_b, "b"))


@op
def _matvec(a: Tensor, b: Tensor) -> Tensor:
    if rank_of(a) < 2 or rank_of(b) < 1:
        raise rejection(ShapeError(f"expected matrices and vectors, got {a.shape} and {b.shape}"), "matvec")
    if rank_of(b) == 1:
        return mm.contract(a, b)
    if rank_of(a) == 2:
        return mm.contract(b, mm.transposed(a))
    outer = broadcast_sizes(dims(a)[:-2], dims(b)[:-1])
    return mm.contract(
        ix.broadcast(a, outer + dims(a)[-2:]), ix.broadcast(b, outer + dims(b)[-1:]), len(outer)
    )


def matvec(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Multiply matrices by vectors, and broadcast the leading axes."""
    a, b = convert_all((a, b))
    return _matvec(_oriented(a, transpose_a, adjoint_a, "a"), b)


def _paired_axes(a: Tensor, b: Tensor, axes: Any) -> tuple[list[int], list[int]]:
    if not isinstance(axes, (list, tuple)):
        axes = axes if isinstance(axes, (int, np.integer)) else convert(axes)
        if not isinstance(axes, Tensor) or rank_of(axes) == 0:
            (count,) = static_ints(axes, "axes")
            if not 0 <= count <= min(rank_of(a), rank_of(b)):
                raise ValueError(f"tensordot: cannot sum over {count} axes of {a.shape} and {b.shape}.")
            return list(range(rank_of(a) - count, rank_of(a))), list(range(count))
    if len(axes) != 2:
        raise ValueError(f"tensordot: `axes` must be an integer or have length 2, got {axes}.")
    left, right = (
        [as_axis(axis, rank_of(x), "tensordot") for axis in static_ints(own, "axes")]
        for x, own in zip((a, b), axes)
    )
    if len(left) != len(right):
        raise ValueError(f"tensordot: axes {left} and {right} differ in number.")
    return left, right


@op
def tensordot(a: Any, b: Any, axes: Any, name: str | None = None) -> Tensor:
    """Sum products over pairs of axes. An integer pairs the last axes of `a` with the first of `b`."""
    a, b = convert_all((a, b))
    left, right = _paired_axes(a, b, axes)
    a = ix.transpose(a, [axis for axis in range(rank_of(a)) if axis not in left] + left)
    b = ix.transpose(b, right + [axis for axis in range(rank_of(b)) if axis not in right])
    return mm.contract(a, b, 0, len(left))


@fused
@op(a="b", b="a")
def cross(a: Any, b: Any, name: str | None = None) -> Tensor:
    """Return the cross products of the 3-vectors in the last axis of two tensors of one shape."""
    a, b = convert_all((a, b))
    if not compatible(a._type.shape, b._type.shape) or not compatible(static_dims(a)[-1:], (3,)):
        raise rejection(ShapeError(f"expected one shape that ends in 3: {a.shape} and {b.shape}"), "cross")
    last = rank_of(a) - 1
    (x, y, z), (u, v, w) = (ix.split(vectors, [1, 1, 1], last) for vectors in (a, b))
    return ix.concat([y * w - z * v, z * u - x * w, x * v - y * u], last)


EXPORTS = {
    "matmul": "matmul linalg.matmul",
    "matvec": "linalg.matvec",
    "tensordot": "tensordot linalg.tensordot",
    "cross": "linalg.cross",
}
