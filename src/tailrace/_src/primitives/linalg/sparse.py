"""The product of a sparse matrix, given by the coordinates of its entries, and a dense one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, errors, types
from tailrace._src.core.dispatch import apply
from tailrace._src.core.errors import DTypeError, ShapeError
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.core.types import Dims, TensorType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather, scatter, scatter_into
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import Size, dim


def _infer(indices: Type, values: Type, b: Type, rows: Dims, transposes: bool) -> TensorType:
    pairs, count, dense = map(ix.known_dims, (indices, values, b))
    if indices.dtype is not dtypes.int64:
        raise DTypeError("indices must be int64")
    if len(count) != 1 or len(dense) != 2 or not types.compatible(pairs, (*count, 2)):
        raise ShapeError(f"indices {pairs}, values {count} and a matrix {dense} do not go together")
    return TensorType(ew.common_dtype([values, b], ew.NUMBERS), (*ix.check_sizes(rows), dense[1]))


def out_of_bounds(position: int, row: int, column: int, rows: int, columns: int) -> Exception:
    """Return the error for an entry that lies outside its matrix."""
    where = f"indices[{position}] = [{row},{column}]"
    return errors.invalid(
        f"sparse_dense_matmul: {where} is out of bounds: need 0 <= index < [{rows},{columns}]"
    )


def _evaluate(indices: Array, values: Array, b: Array, rows: tuple[int], transposes: bool) -> Array:
    shape = (len(b), *rows) if transposes else (*rows, len(b))
    if (outside := (indices < 0) | (indices >= shape)).any():
        position = int(outside.any(1).argmax())
        row, column = indices[position]
        raise out_of_bounds(position, row, column, *shape)
    targets, sources = indices.T[::-1] if transposes else indices.T
    start = np.zeros((*rows, b.shape[1]), b.dtype)
    return scatter_into(start, values[:, None] * b[sources], targets, axis=0, combine="add")


def _ends(indices: Tensor, transposes: bool) -> tuple[Tensor, Tensor]:
    """Return, for each entry, the row of the result that it adds to and the row of `b` that it reads."""
    return ix.take(indices, int(transposes), 1), ix.take(indices, int(not transposes), 1)


def _expand(indices: Tensor, values: Tensor, b: Tensor, rows: Sequence[Size], transposes: bool) -> Tensor:
    targets, sources = _ends(indices, transposes)
    terms = ix.insert_axes(values, [1]) * gather(b, [sources])
    return scatter(ix.zeros([*rows, dim(b, 1)], b.dtype), terms, [targets], 0, "add")


def _conjugate(x: Tensor) -> Tensor:
    return ew.conj(x) if x.dtype.is_complex else x


def _by_values(g: Tensor, y: Tensor, indices: Tensor, values: Tensor, b: Tensor, **attrs: Any) -> Tensor:
    targets, sources = _ends(indices, attrs["transposes"])
    return reduce(gather(g, [targets]) * _conjugate(gather(b, [sources])), [1])


def _by_dense(g: Tensor, y: Tensor, indices: Tensor, values: Tensor, b: Tensor, **attrs: Any) -> Tensor:
    return sparse_product(indices, _conjugate(values), g, dim(b, 0), not attrs["transposes"])


# A composite, so that native code can keep a row's total in registers.
SPARSE_PRODUCT = Primitive(
    "sparse_product",
    _infer,
    _evaluate,
    [None, _by_values, _by_dense],
    expand=_expand,
    sizes=("rows",),
    checks_values=True,
    fuses_gradient=True,
)


def sparse_product(indices: Tensor, values: Tensor, b: Tensor, rows: Size, transposes: bool) -> Tensor:
    """Multiply a sparse matrix, or its transpose, by `b`. The result has `rows` rows."""
    return apply(SPARSE_PRODUCT, indices, values, b, rows=(rows,), transposes=transposes)
