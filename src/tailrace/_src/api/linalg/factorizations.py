"""Factorisations, determinants and functions of matrices."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import DTypeError
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.control_flow import repeat
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.linalg import determinants, factorizations, solvers
from tailrace._src.primitives.linalg import matrices as mx
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import dim, expect_same


class Qr(NamedTuple):
    """The result of `linalg.qr`."""

    q: Tensor
    r: Tensor


class Lu(NamedTuple):
    """The result of `linalg.lu`."""

    lu: Tensor
    p: Tensor


class LogMatrixDeterminant(NamedTuple):
    """The result of `linalg.slogdet`."""

    sign: Tensor
    log_abs_determinant: Tensor


@op
def cholesky(input: Any, name: str | None = None) -> Tensor:
    """Return the lower triangular `L` with `L @ adjoint(L) == input`, reading only the lower triangle.

    The factor of a matrix that is not positive definite is NaN.
    """
    return solvers.cholesky(convert(input))


@op
def lu(input: Any, output_idx_type: Any = dtypes.int32, name: str | None = None) -> Lu:
    """Return `L` and `U` packed in one matrix, and the order `p` of the rows of `input` in `L @ U`."""
    if (dtype := dtypes.as_dtype(output_idx_type)) not in (dtypes.int32, dtypes.int64):
        raise rejection(DTypeError(f"`output_idx_type` must be int32 or int64, not {dtype.name}"), "lu")
    factors, rows = determinants.lu(convert(input))
    return Lu(factors, ew.cast(rows, dtype))


@op
def qr(input: Any, full_matrices: bool = False, name: str | None = None) -> Qr:
    """Factor into `q`, whose columns are orthonormal, and an upper triangular `r`."""
    return Qr(*factorizations.qr(convert(input), bool(full_matrices)))


@op
def svd(tensor: Any, full_matrices: bool = False, compute_uv: bool = True, name: str | None = None) -> Any:
    """Return `s, u, v` with `u @ diag(s) @ adjoint(v) == tensor`, or only the descending values `s`."""
    if compute_uv:
        return tuple(factorizations.svd(convert(tensor), bool(full_matrices)))
    return factorizations.singular_values(convert(tensor))


@op
def eigh(tensor: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """Return the ascending eigenvalues and the eigenvectors of Hermitian matrices, by the lower triangle."""
    values, vectors = factorizations.eigh(convert(tensor))
    return ew.cast(values, vectors.dtype), vectors


@op
def eigvalsh(tensor: Any, name: str | None = None) -> Tensor:
    """Return the ascending eigenvalues of Hermitian matrices, reading only the lower triangle."""
    x = convert(tensor)
    return ew.cast(factorizations.eigh(x, vectors=False)[0], x.dtype)


@op
def eig(tensor: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """Return the complex eigenvalues, and the right eigenvectors as columns of length one."""
    values, vectors = factorizations.eig(convert(tensor))
    return values, vectors


@op
def eigvals(tensor: Any, name: str | None = None) -> Tensor:
    """Return the complex eigenvalues."""
    return factorizations.eig(convert(tensor), vectors=False)[0]


@op
def det(input: Any, name: str | None = None) -> Tensor:
    """Return the determinants."""
    return determinants.determinant(convert(input))


@op
def slogdet(input: Any, name: str | None = None) -> LogMatrixDeterminant:
    """Return the signs of the determinants, and the logarithms of their magnitudes."""
    return LogMatrixDeterminant(*determinants.log_determinant(convert(input)))


def logdet(matrix: Any, name: str | None = None) -> Tensor:
    """Return the logarithms of the determinants' magnitudes."""
    return slogdet(matrix).log_abs_determinant


def _exponential_series(x: Tensor, degree: int) -> Tensor:
    """Sum Taylor's series in groups of four terms, each of which costs one product."""
    square = x @ x
    powers, fourth = [mx.identity_like(x), x, square, square @ x], square @ square

    def group(first: int) -> Tensor:
        terms = [power * (1 / math.factorial(first + i)) for i, power in enumerate(powers)]
        return sum(terms[1:], terms[0])

    total = group(degree - 3)
    for first in reversed(range(0, degree - 3, 4)):
        total = fourth @ total + group(first)
    return total


@op
def expm(input: Any, name: str | None = None) -> Tensor:
    """Return the matrix exponentials. A matrix that is not finite gives NaN."""
    (matrix,) = mx.as_matrices("expm", input)
    x = expect_same(matrix, [dim(matrix, -2)], [dim(matrix, -1)], "expm", "the numbers of rows and columns")
    x, last = ew.widened(x), rank_of(x) - 1
    # Halve until the norm is at most one, where the series needs no solve, and then square as often.
    norms = mx.per_matrix(reduce(reduce(abs(ew.stop_gradient(x)), [last - 1]), [last - 1], "maximum"))
    finite = norms < math.inf
    halvings = ew.select(finite, ew.ceil(ew.log(ew.maximum(norms, 1)) / math.log(2)), 0)
    degree = 19 if x.dtype.real_dtype is dtypes.float64 else 11
    start = _exponential_series(x * ew.cast(0.5**halvings, x.dtype), degree)
    counts = ew.cast(halvings, dtypes.int64)
    most = ew.maximum(reduce(counts, range(last + 1), "maximum"), 0)

    def square(step: Any, power: Tensor) -> list[Tensor]:
        # A finished matrix is not squared even in the unused branch, whose overflow would spoil gradients.
        active = ew.select(counts > step, power, 0)
        return [ew.select(counts > step, active @ active, power)]

    (result,) = repeat(most, square, [start])
    return ew.cast(ew.select(finite, ix.refine(result, x._type.shape), math.nan), matrix.dtype)


@op
def sqrtm(input: Any, name: str | None = None) -> Tensor:
    """Return the principal square roots. A real matrix whose root is not real gives NaN."""
    return factorizations.square_root(convert(input))


@op
def logm(input: Any, name: str | None = None) -> Tensor:
    """Return the principal logarithms of complex matrices."""
    return factorizations.logarithm(convert(input, hint=dtypes.complex64))


EXPORTS = {
    "cholesky": "linalg.cholesky",
    "lu": "linalg.lu",
    "qr": "linalg.qr",
    "svd": "linalg.svd",
    "eigh": "linalg.eigh",
    "eigvalsh": "linalg.eigvalsh",
    "eig": "linalg.eig eig",
    "eigvals": "linalg.eigvals eigvals",
    "det": "linalg.det",
    "slogdet": "linalg.slogdet",
    "logdet": "linalg.logdet",
    "expm": "linalg.expm",
    "sqrtm": "linalg.sqrtm matrix_square_root",
    "logm": "linalg.logm",
}
