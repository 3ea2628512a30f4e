"""Matrix products of ragged tensors."""

from __future__ import annotations

from typing import Any, NamedTuple

from tailrace._src.api.linalg import products
from tailrace._src.api.ragged.creation import as_all_values
from tailrace._src.api.ragged.dense import cut_to, to_tensor
from tailrace._src.api.ragged.partition import everywhere
from tailrace._src.api.ragged.shaping import expand_dims, with_flat
from tailrace._src.api.ragged.tensor import RaggedTensor, Values, divided, known_rank, lifted
from tailrace._src.core import dtypes
from tailrace._src.core.overloads import overload
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import scatter
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import dim, larger


class _Matrices(NamedTuple):
    """A batch of matrices, padded with zeros, with the sizes of each. None stands for all of the axis."""

    padded: Tensor
    heights: Tensor | None
    widths: Tensor | None

    @classmethod
    def of(cls, x: Values, transpose: bool, adjoint: bool) -> _Matrices:
        found = cls._of_ragged(x) if isinstance(x, RaggedTensor) else cls(x, None, None)
        if not transpose and not adjoint:
            return found
        padded = ew.conj(found.padded) if adjoint and x.dtype.is_complex else found.padded
        return cls(ix.transpose(padded, [0, 2, 1]), found.widths, found.heights)

    @classmethod
    def _of_ragged(cls, x: RaggedTensor) -> _Matrices:
        (rows, *inner), padded, widths = x._partitions, to_tensor(x), None
        if inner and inner[0].uniform is None:
            widths = scatter(ix.zeros([rows.nrows], dtypes.int64), inner[0].lengths, [rows.ids], 0, "maximum")
            is_even = everywhere(rows.spread(widths) == inner[0].lengths)
            padded = require(padded, is_even, "matmul: the rows of a matrix differ in length")
        return cls(padded, rows.lengths if rows.uniform is None else None, widths)


def _batch_product(a: _Matrices, b: _Matrices) -> Any:
    left, right = a.padded, b.padded
    if a.widths is not None or b.heights is not None:
        widths = dim(left, 2) if a.widths is None else a.widths
        fits: Any = widths == (dim(right, 1) if b.heights is None else b.heights)
        # A ragged matrix with no rows has no width to compare.
        for sizes in (a.heights, b.widths):
            fits = fits if sizes is None else fits | (sizes == 0)
        left = require(left, everywhere(fits), "matmul: the inner sizes of two matrices differ")
        inner = larger(dim(left, 2), dim(right, 1))
        left = ix.pad(left, [0, 0, 0], [0, 0, inner - dim(left, 2)])
        right = ix.pad(right, [0, 0, 0], [0, inner - dim(right, 1), 0])
    product = products.matmul(left, right)
    result = lifted(product) if a.heights is None else cut_to(product, a.heights)
    if b.widths is None:
        return result
    return divided(cut_to(result.values, result._rows.spread(b.widths)), result._rows)


@overload(products.matmul, RaggedTensor)
def _matmul(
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
) -> Any:
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ValueError("Only one of transpose and adjoint can be True for an operand.")
    a, b = as_all_values([a, b])
    if output_type is not None and dtypes.as_dtype(output_type) is not a.dtype:
        raise ValueError("matmul of ragged tensors takes no `output_type`.")
    flags = transpose_a, transpose_b, adjoint_a, adjoint_b
    if not isinstance(a, RaggedTensor) and not isinstance(b, RaggedTensor):
        return products.matmul(a, b, *flags)
    if isinstance(b, Tensor) and b.ndim == 2 and a.flat_values.ndim > 1 and not (transpose_a or adjoint_a):
        return with_flat(a, products.matmul(a.flat_values, b, *flags))
    if known_rank(a) != known_rank(b):
        raise ValueError(f"`a` and `b` must have the same rank, but have shapes {a.shape} and {b.shape}.")
    if known_rank(a) > 3:
        a, b = lifted(a), lifted(b)
        right = with_flat(b.values, a._rows.matching(b._rows, b.flat_values, "matmul"))
        return divided(_matmul(a.values, right, *flags), a._rows)
    if known_rank(a) == 3:
        return _batch_product(
            _Matrices.of(a, transpose_a, adjoint_a), _Matrices.of(b, transpose_b, adjoint_b)
        )
    left, right = (
        _Matrices.of(expand_dims(a, 0), transpose_a, adjoint_a),
        _Matrices.of(expand_dims(b, 0), transpose_b, adjoint_b),
    )
    return products.matmul(ix.take(left.padded, 0), ix.take(right.padded, 0))
