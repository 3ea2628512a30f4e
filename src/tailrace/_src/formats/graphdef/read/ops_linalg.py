"""Products, matrix structure, decompositions, solvers and Fourier transforms."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.array.joining import concat
from tailrace._src.api.linalg import factorizations as decompositions
from tailrace._src.api.linalg import products, solvers, structure
from tailrace._src.api.linalg.einsum import einsum
from tailrace._src.api.signal import fourier
from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor
from tailrace._src.formats.graphdef.read.adapters import Converter, binary, ternary, unary
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.math import elementwise as ew


def _matmul(a: Tensor, b: Tensor, *, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    return products.matmul(ix.refine(a, (None, None)), ix.refine(b, (None, None)), transpose_a, transpose_b)


def _batch_matmul(
    a: Tensor, b: Tensor, *, adj_x: bool = False, adj_y: bool = False, Tout: DType | None = None
) -> Tensor:
    if Tout is not None:
        a, b = ew.cast(a, Tout), ew.cast(b, Tout)
    return products.matmul(a, b, adjoint_a=adj_x, adjoint_b=adj_y)


def _diag(
    x: Tensor, k: Tensor, rows: Tensor, columns: Tensor, padding: Tensor, *, align: str = "RIGHT_LEFT"
) -> Tensor:
    return structure.diag(x, None, k, rows, columns, padding, align)


def _svd(x: Tensor, *, compute_uv: bool = True, full_matrices: bool = False) -> list[Tensor]:
    # Unlike the function, the op gives complex singular values for complex matrices.
    found = decompositions.svd(x, full_matrices, compute_uv)
    absent = ix.zeros([0], x.dtype)
    values, *vectors = found if compute_uv else (found, absent, absent)
    return [ew.cast(values, x.dtype), *vectors]


def _eigen(both: Converter, only_values: Converter) -> Converter:
    def converter(x: Tensor, *, compute_v: bool = True) -> Any:
        if compute_v:
            return both(x)
        values = only_values(x)
        return [values, ix.zeros([0], values.dtype)]

    return converter


def _triangular(solve: Converter) -> Converter:
    return lambda a, b, *, lower=True, adjoint=False: solve(a, b, lower, adjoint)


def _tridiagonal_solve(diagonals: Tensor, rhs: Tensor, *, perturb_singular: bool = False) -> Tensor:
    return solvers.tridiagonal_solve(diagonals, rhs, perturb_singular=perturb_singular)


def _transforms(suffix: str) -> dict[str, Converter]:
    arities = {"FFT": unary, "IFFT": unary, "RFFT": binary, "IRFFT": binary}
    return {name + suffix: wrap(getattr(fourier, (name + suffix).lower())) for name, wrap in arities.items()}


OPS: dict[str, Converter] = {
    "MatMul": _matmul,
    **dict.fromkeys(["BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"], _batch_matmul),
    "Einsum": lambda *inputs, equation: einsum(equation, *inputs),
    "Cross": binary(products.cross),
    "Diag": unary(structure.tensor_diag),
    "DiagPart": unary(structure.tensor_diag_part),
    "MatrixDiag": unary(structure.diag),
    "MatrixDiagPart": unary(structure.diag_part),
    "MatrixSetDiag": binary(structure.set_diag),
    "MatrixDiagV3": _diag,
    "MatrixDiagPartV3": lambda x, k, padding, *, align="RIGHT_LEFT": structure.diag_part(
        x, None, k, padding, align
    ),
    "MatrixSetDiagV3": lambda x, diagonal, k, *, align="RIGHT_LEFT": structure.set_diag(
        x, diagonal, None, k, align
    ),
    "MatrixBandPart": ternary(structure.band_part),
    "Cholesky": unary(decompositions.cholesky),
    "Lu": lambda x, *, output_idx_type=dtypes.int32: decompositions.lu(x, output_idx_type),
    "Qr": lambda x, *, full_matrices=False: decompositions.qr(x, full_matrices),
    "Svd": _svd,
    "SelfAdjointEigV2": _eigen(decompositions.eigh, decompositions.eigvalsh),
    "Eig": _eigen(decompositions.eig, decompositions.eigvals),
    "MatrixDeterminant": unary(decompositions.det),
    "LogMatrixDeterminant": unary(decompositions.slogdet),
    "MatrixSquareRoot": unary(decompositions.sqrtm),
    "MatrixLogarithm": unary(decompositions.logm),
    "MatrixInverse": lambda x, *, adjoint=False: solvers.inv(x, adjoint),
    "MatrixSolve": lambda a, b, *, adjoint=False: solvers.solve(a, b, adjoint),
    "MatrixTriangularSolve": _triangular(solvers.triangular_solve),
    "BandedTriangularSolve": _triangular(solvers.banded_triangular_solve),
    "MatrixSolveLs": lambda a, b, penalty, *, fast=True: solvers.lstsq(
        a, b, ew.cast(penalty, a.dtype.real_dtype), fast
    ),
    "TridiagonalSolve": _tridiagonal_solve,
    "TridiagonalMatMul": lambda upper, main, lower, b: solvers.tridiagonal_matmul(
        concat([upper, main, lower], -2), b
    ),
    **_transforms(""),
    **_transforms("2D"),
    **_transforms("3D"),
}
