"""`tf.linalg`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.linalg_structure import adjoint as adjoint
    from tailrace._src.api.linalg_structure import band_part as band_part
    from tailrace._src.api.linalg_solvers import banded_triangular_solve as banded_triangular_solve
    from tailrace._src.api.linalg_decompositions import cholesky as cholesky
    from tailrace._src.api.linalg_solvers import cholesky_solve as cholesky_solve
    from tailrace._src.api.linalg_products import cross as cross
    from tailrace._src.api.linalg_decompositions import det as det
    from tailrace._src.api.linalg_structure import diag as diag
    from tailrace._src.api.linalg_structure import diag_part as diag_part
    from tailrace._src.api.linalg_decompositions import eig as eig
    from tailrace._src.api.linalg_decompositions import eigh as eigh
    from tailrace._src.api.linalg_decompositions import eigvals as eigvals
    from tailrace._src.api.linalg_decompositions import eigvalsh as eigvalsh
    from tailrace._src.api.einsum import einsum as einsum
    from tailrace._src.api.linalg_decompositions import expm as expm
    from tailrace._src.api.creation import eye as eye
    from tailrace._src.api.math_clipping import global_norm as global_norm
    from tailrace._src.api.linalg_solvers import inv as inv
    from tailrace._src.api.math_clipping import l2_normalize as l2_normalize
    from tailrace._src.api.linalg_decompositions import logdet as logdet
    from tailrace._src.api.linalg_decompositions import logm as logm
    from tailrace._src.api.linalg_solvers import lstsq as lstsq
    from tailrace._src.api.linalg_decompositions import lu as lu
    from tailrace._src.api.linalg_solvers import lu_matrix_inverse as lu_matrix_inverse
    from tailrace._src.api.linalg_solvers import lu_reconstruct as lu_reconstruct
    from tailrace._src.api.linalg_solvers import lu_solve as lu_solve
    from tailrace._src.api.linalg_products import matmul as matmul
    from tailrace._src.api.linalg_solvers import matrix_rank as matrix_rank
    from tailrace._src.api.linalg_structure import matrix_transpose as matrix_transpose
    from tailrace._src.api.linalg_products import matvec as matvec
    from tailrace._src.api.linalg_norms import norm as norm
    from tailrace._src.api.linalg_norms import normalize as normalize
    from tailrace._src.api.linalg_solvers import pinv as pinv
    from tailrace._src.api.linalg_decompositions import qr as qr
    from tailrace._src.api.linalg_structure import set_diag as set_diag
    from tailrace._src.api.linalg_decompositions import slogdet as slogdet
    from tailrace._src.api.linalg_solvers import solve as solve
    from tailrace._src.api.linalg_decompositions import sqrtm as sqrtm
    from tailrace._src.api.linalg_decompositions import svd as svd
    from tailrace._src.api.linalg_structure import tensor_diag as tensor_diag
    from tailrace._src.api.linalg_structure import tensor_diag_part as tensor_diag_part
    from tailrace._src.api.linalg_products import tensordot as tensordot
    from tailrace._src.api.linalg_structure import trace as trace
    from tailrace._src.api.linalg_solvers import triangular_solve as triangular_solve
    from tailrace._src.api.linalg_solvers import tridiagonal_matmul as tridiagonal_matmul
    from tailrace._src.api.linalg_solvers import tridiagonal_solve as tridiagonal_solve

__all__ = [
    "adjoint",
    "band_part",
    "banded_triangular_solve",
    "cholesky",
    "cholesky_solve",
    "cross",
    "det",
    "diag",
    "diag_part",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "einsum",
    "expm",
    "eye",
    "global_norm",
    "inv",
    "l2_normalize",
    "logdet",
    "logm",
    "lstsq",
    "lu",
    "lu_matrix_inverse",
    "lu_reconstruct",
    "lu_solve",
    "matmul",
    "matrix_rank",
    "matrix_transpose",
    "matvec",
    "norm",
    "normalize",
    "pinv",
    "qr",
    "set_diag",
    "slogdet",
    "solve",
    "sqrtm",
    "svd",
    "tensor_diag",
    "tensor_diag_part",
    "tensordot",
    "trace",
    "triangular_solve",
    "tridiagonal_matmul",
    "tridiagonal_solve",
]

_public.install(globals(), {
    "adjoint": "api.linalg_structure:adjoint",
    "band_part": "api.linalg_structure:band_part",
    "banded_triangular_solve": "api.linalg_solvers:banded_triangular_solve",
    "cholesky": "api.linalg_decompositions:cholesky",
    "cholesky_solve": "api.linalg_solvers:cholesky_solve",
    "cross": "api.linalg_products:cross",
    "det": "api.linalg_decompositions:det",
    "diag": "api.linalg_structure:diag",
    "diag_part": "api.linalg_structure:diag_part",
    "eig": "api.linalg_decompositions:eig",
    "eigh": "api.linalg_decompositions:eigh",
    "eigvals": "api.linalg_decompositions:eigvals",
    "eigvalsh": "api.linalg_decompositions:eigvalsh",
    "einsum": "api.einsum:einsum",
    "expm": "api.linalg_decompositions:expm",
    "eye": "api.creation:eye",
    "global_norm": "api.math_clipping:global_norm",
    "inv": "api.linalg_solvers:inv",
    "l2_normalize": "api.math_clipping:l2_normalize",
    "logdet": "api.linalg_decompositions:logdet",
    "logm": "api.linalg_decompositions:logm",
    "lstsq": "api.linalg_solvers:lstsq",
    "lu": "api.linalg_decompositions:lu",
    "lu_matrix_inverse": "api.linalg_solvers:lu_matrix_inverse",
    "lu_reconstruct": "api.linalg_solvers:lu_reconstruct",
    "lu_solve": "api.linalg_solvers:lu_solve",
    "matmul": "api.linalg_products:matmul",
    "matrix_rank": "api.linalg_solvers:matrix_rank",
    "matrix_transpose": "api.linalg_structure:matrix_transpose",
    "matvec": "api.linalg_products:matvec",
    "norm": "api.linalg_norms:norm",
    "normalize": "api.linalg_norms:normalize",
    "pinv": "api.linalg_solvers:pinv",
    "qr": "api.linalg_decompositions:qr",
    "set_diag": "api.linalg_structure:set_diag",
    "slogdet": "api.linalg_decompositions:slogdet",
    "solve": "api.linalg_solvers:solve",
    "sqrtm": "api.linalg_decompositions:sqrtm",
    "svd": "api.linalg_decompositions:svd",
    "tensor_diag": "api.linalg_structure:tensor_diag",
    "tensor_diag_part": "api.linalg_structure:tensor_diag_part",
    "tensordot": "api.linalg_products:tensordot",
    "trace": "api.linalg_structure:trace",
    "triangular_solve": "api.linalg_solvers:triangular_solve",
    "tridiagonal_matmul": "api.linalg_solvers:tridiagonal_matmul",
    "tridiagonal_solve": "api.linalg_solvers:tridiagonal_solve",
})
