"""`tf.linalg`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.linear_operators.base import LinearOperator as LinearOperator
    from tailrace._src.api.linear_operators.derived import LinearOperatorAdjoint as LinearOperatorAdjoint
    from tailrace._src.api.linear_operators.blocks import LinearOperatorBlockDiag as LinearOperatorBlockDiag
    from tailrace._src.api.linear_operators.blocks import LinearOperatorBlockLowerTriangular as LinearOperatorBlockLowerTriangular
    from tailrace._src.api.linear_operators.circulant import LinearOperatorCirculant as LinearOperatorCirculant
    from tailrace._src.api.linear_operators.circulant import LinearOperatorCirculant2D as LinearOperatorCirculant2D
    from tailrace._src.api.linear_operators.circulant import LinearOperatorCirculant3D as LinearOperatorCirculant3D
    from tailrace._src.api.linear_operators.derived import LinearOperatorComposition as LinearOperatorComposition
    from tailrace._src.api.linear_operators.diagonal import LinearOperatorDiag as LinearOperatorDiag
    from tailrace._src.api.linear_operators.dense import LinearOperatorFullMatrix as LinearOperatorFullMatrix
    from tailrace._src.api.linear_operators.sparse import LinearOperatorHouseholder as LinearOperatorHouseholder
    from tailrace._src.api.linear_operators.diagonal import LinearOperatorIdentity as LinearOperatorIdentity
    from tailrace._src.api.linear_operators.derived import LinearOperatorInversion as LinearOperatorInversion
    from tailrace._src.api.linear_operators.blocks import LinearOperatorKronecker as LinearOperatorKronecker
    from tailrace._src.api.linear_operators.derived import LinearOperatorLowRankUpdate as LinearOperatorLowRankUpdate
    from tailrace._src.api.linear_operators.dense import LinearOperatorLowerTriangular as LinearOperatorLowerTriangular
    from tailrace._src.api.linear_operators.sparse import LinearOperatorPermutation as LinearOperatorPermutation
    from tailrace._src.api.linear_operators.diagonal import LinearOperatorScaledIdentity as LinearOperatorScaledIdentity
    from tailrace._src.api.linear_operators.circulant import LinearOperatorToeplitz as LinearOperatorToeplitz
    from tailrace._src.api.linear_operators.sparse import LinearOperatorTridiag as LinearOperatorTridiag
    from tailrace._src.api.linear_operators.diagonal import LinearOperatorZeros as LinearOperatorZeros
    from tailrace._src.api.linalg.structure import adjoint as adjoint
    from tailrace._src.api.linalg.structure import band_part as band_part
    from tailrace._src.api.linalg.solvers import banded_triangular_solve as banded_triangular_solve
    from tailrace._src.api.linalg.factorizations import cholesky as cholesky
    from tailrace._src.api.linalg.solvers import cholesky_solve as cholesky_solve
    from tailrace._src.api.linalg.products import cross as cross
    from tailrace._src.api.linalg.factorizations import det as det
    from tailrace._src.api.linalg.structure import diag as diag
    from tailrace._src.api.linalg.structure import diag_part as diag_part
    from tailrace._src.api.linalg.factorizations import eig as eig
    from tailrace._src.api.linalg.factorizations import eigh as eigh
    from tailrace._src.api.linalg.factorizations import eigvals as eigvals
    from tailrace._src.api.linalg.factorizations import eigvalsh as eigvalsh
    from tailrace._src.api.linalg.einsum import einsum as einsum
    from tailrace.linalg import experimental as experimental
    from tailrace._src.api.linalg.factorizations import expm as expm
    from tailrace._src.api.array.creation import eye as eye
    from tailrace._src.api.math.clipping import global_norm as global_norm
    from tailrace._src.api.linalg.solvers import inv as inv
    from tailrace._src.api.math.clipping import l2_normalize as l2_normalize
    from tailrace._src.api.linalg.factorizations import logdet as logdet
    from tailrace._src.api.linalg.factorizations import logm as logm
    from tailrace._src.api.linalg.solvers import lstsq as lstsq
    from tailrace._src.api.linalg.factorizations import lu as lu
    from tailrace._src.api.linalg.solvers import lu_matrix_inverse as lu_matrix_inverse
    from tailrace._src.api.linalg.solvers import lu_reconstruct as lu_reconstruct
    from tailrace._src.api.linalg.solvers import lu_solve as lu_solve
    from tailrace._src.api.linalg.products import matmul as matmul
    from tailrace._src.api.linalg.solvers import matrix_rank as matrix_rank
    from tailrace._src.api.linalg.structure import matrix_transpose as matrix_transpose
    from tailrace._src.api.linalg.products import matvec as matvec
    from tailrace._src.api.linalg.norms import norm as norm
    from tailrace._src.api.linalg.norms import normalize as normalize
    from tailrace._src.api.linalg.solvers import pinv as pinv
    from tailrace._src.api.linalg.factorizations import qr as qr
    from tailrace._src.api.linalg.structure import set_diag as set_diag
    from tailrace._src.api.linalg.factorizations import slogdet as slogdet
    from tailrace._src.api.linalg.solvers import solve as solve
    from tailrace._src.api.linalg.factorizations import sqrtm as sqrtm
    from tailrace._src.api.linalg.factorizations import svd as svd
    from tailrace._src.api.linalg.structure import tensor_diag as tensor_diag
    from tailrace._src.api.linalg.structure import tensor_diag_part as tensor_diag_part
    from tailrace._src.api.linalg.products import tensordot as tensordot
    from tailrace._src.api.linalg.structure import trace as trace
    from tailrace._src.api.linalg.solvers import triangular_solve as triangular_solve
    from tailrace._src.api.linalg.solvers import tridiagonal_matmul as tridiagonal_matmul
    from tailrace._src.api.linalg.solvers import tridiagonal_solve as tridiagonal_solve

_public.install(globals(), {
    "LinearOperator": "api.linear_operators.base:LinearOperator",
    "LinearOperatorAdjoint": "api.linear_operators.derived:LinearOperatorAdjoint",
    "LinearOperatorBlockDiag": "api.linear_operators.blocks:LinearOperatorBlockDiag",
    "LinearOperatorBlockLowerTriangular": "api.linear_operators.blocks:LinearOperatorBlockLowerTriangular",
    "LinearOperatorCirculant": "api.linear_operators.circulant:LinearOperatorCirculant",
    "LinearOperatorCirculant2D": "api.linear_operators.circulant:LinearOperatorCirculant2D",
    "LinearOperatorCirculant3D": "api.linear_operators.circulant:LinearOperatorCirculant3D",
    "LinearOperatorComposition": "api.linear_operators.derived:LinearOperatorComposition",
    "LinearOperatorDiag": "api.linear_operators.diagonal:LinearOperatorDiag",
    "LinearOperatorFullMatrix": "api.linear_operators.dense:LinearOperatorFullMatrix",
    "LinearOperatorHouseholder": "api.linear_operators.sparse:LinearOperatorHouseholder",
    "LinearOperatorIdentity": "api.linear_operators.diagonal:LinearOperatorIdentity",
    "LinearOperatorInversion": "api.linear_operators.derived:LinearOperatorInversion",
    "LinearOperatorKronecker": "api.linear_operators.blocks:LinearOperatorKronecker",
    "LinearOperatorLowRankUpdate": "api.linear_operators.derived:LinearOperatorLowRankUpdate",
    "LinearOperatorLowerTriangular": "api.linear_operators.dense:LinearOperatorLowerTriangular",
    "LinearOperatorPermutation": "api.linear_operators.sparse:LinearOperatorPermutation",
    "LinearOperatorScaledIdentity": "api.linear_operators.diagonal:LinearOperatorScaledIdentity",
    "LinearOperatorToeplitz": "api.linear_operators.circulant:LinearOperatorToeplitz",
    "LinearOperatorTridiag": "api.linear_operators.sparse:LinearOperatorTridiag",
    "LinearOperatorZeros": "api.linear_operators.diagonal:LinearOperatorZeros",
    "adjoint": "api.linalg.structure:adjoint",
    "band_part": "api.linalg.structure:band_part",
    "banded_triangular_solve": "api.linalg.solvers:banded_triangular_solve",
    "cholesky": "api.linalg.factorizations:cholesky",
    "cholesky_solve": "api.linalg.solvers:cholesky_solve",
    "cross": "api.linalg.products:cross",
    "det": "api.linalg.factorizations:det",
    "diag": "api.linalg.structure:diag",
    "diag_part": "api.linalg.structure:diag_part",
    "eig": "api.linalg.factorizations:eig",
    "eigh": "api.linalg.factorizations:eigh",
    "eigvals": "api.linalg.factorizations:eigvals",
    "eigvalsh": "api.linalg.factorizations:eigvalsh",
    "einsum": "api.linalg.einsum:einsum",
    "experimental": "",
    "expm": "api.linalg.factorizations:expm",
    "eye": "api.array.creation:eye",
    "global_norm": "api.math.clipping:global_norm",
    "inv": "api.linalg.solvers:inv",
    "l2_normalize": "api.math.clipping:l2_normalize",
    "logdet": "api.linalg.factorizations:logdet",
    "logm": "api.linalg.factorizations:logm",
    "lstsq": "api.linalg.solvers:lstsq",
    "lu": "api.linalg.factorizations:lu",
    "lu_matrix_inverse": "api.linalg.solvers:lu_matrix_inverse",
    "lu_reconstruct": "api.linalg.solvers:lu_reconstruct",
    "lu_solve": "api.linalg.solvers:lu_solve",
    "matmul": "api.linalg.products:matmul",
    "matrix_rank": "api.linalg.solvers:matrix_rank",
    "matrix_transpose": "api.linalg.structure:matrix_transpose",
    "matvec": "api.linalg.products:matvec",
    "norm": "api.linalg.norms:norm",
    "normalize": "api.linalg.norms:normalize",
    "pinv": "api.linalg.solvers:pinv",
    "qr": "api.linalg.factorizations:qr",
    "set_diag": "api.linalg.structure:set_diag",
    "slogdet": "api.linalg.factorizations:slogdet",
    "solve": "api.linalg.solvers:solve",
    "sqrtm": "api.linalg.factorizations:sqrtm",
    "svd": "api.linalg.factorizations:svd",
    "tensor_diag": "api.linalg.structure:tensor_diag",
    "tensor_diag_part": "api.linalg.structure:tensor_diag_part",
    "tensordot": "api.linalg.products:tensordot",
    "trace": "api.linalg.structure:trace",
    "triangular_solve": "api.linalg.solvers:triangular_solve",
    "tridiagonal_matmul": "api.linalg.solvers:tridiagonal_matmul",
    "tridiagonal_solve": "api.linalg.solvers:tridiagonal_solve",
})
