"""Products, norms, diagonals, solvers and decompositions."""

import numpy as np
import scipy.linalg
from api.ops.rows import ALL, BOOL, COMPLEX, FLOATS, INDICES, INEXACT, NUMBERS, WIDE_FLOATS, Row, T

LAPACK = WIDE_FLOATS + COMPLEX
PRODUCTS = INEXACT + INDICES
MOVABLE = NUMBERS + BOOL


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def on_each(function):
    """The lowest SciPy takes no batches."""
    return np.vectorize(function, signature="(n,n)->(n,n)")


def eye(a):
    return np.eye(*a.shape[-2:])


def with_singular_values(a):
    """Keep the singular vectors, and spread the values over [1, 3] so that every problem is well posed."""
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return (u * np.linspace(3, 1, s.shape[-1])) @ vh


def positive_definite(a):
    u = np.linalg.svd(a)[0]
    return (u * np.linspace(3, 1, a.shape[-1])) @ adjoint(u)


def dominant(a):
    return a / max(a.shape[-1], 1) + 4 * eye(a)


def rank_one(a):
    return np.round(a[..., :1]) * np.round(a[..., :1, :])


def einsum(equation, *shapes, like=True, **more):
    reference = (lambda *xs: np.einsum(equation, *xs)) if like else None
    return Row("einsum", lambda tf, *xs: tf.einsum(equation, *xs), *map(T, shapes), like=reference, **more)


def projectors(tf, vectors, weights):
    """Combine vectors so that their arbitrary signs and phases cancel."""
    weights = tf.cast(weights, vectors.dtype)[..., None, :]
    return tf.matmul(vectors * weights, vectors, adjoint_b=True)


def through_svd(tf, a, **how):
    s, u, v = tf.linalg.svd(a, **how)
    count = tf.shape(s)[-1]
    mixed = tf.matmul(u[..., :count] * tf.cast(s * s, a.dtype)[..., None, :], v[..., :count], adjoint_b=True)
    return s, mixed, projectors(tf, u, tf.cumsum(tf.ones_like(u[..., 0, :]), -1)) if how else tf.abs(v) ** 2


def through_eigh(tf, a):
    values, vectors = tf.linalg.eigh(a)
    return values, projectors(tf, vectors, values * values)


def through_eig(tf, a):
    values, vectors = tf.linalg.eig(a)
    return projectors(tf, vectors, values), tf.reduce_sum(values**3, -1)


def from_lu(name):
    return lambda tf, a, *rest: getattr(tf.linalg, name)(*tf.linalg.lu(a), *rest)


MATRIX, FULL = T("... m n"), T("... M N")
CONDITIONED = T("... m n", then=with_singular_values)
SQUARE = T("... n n", then=with_singular_values)
TALL, WIDE = (T(shape, then=with_singular_values) for shape in ("... N+1 N", "... N N+1"))
DOMINANT = T("... n n", then=dominant)
DEFINITE = T("... n n", then=positive_definite, symmetric=True)
SPREAD = T("... N N", -0.2, 0.2, then=lambda a: a + np.diag(np.arange(a.shape[-1]) + 1))
BANDS = T("... 3 N", -1, 1, then=lambda d: d + np.array([[0], [4], [0]]))
SIDES = T("... n k")
SOLVER = {"dtypes": LAPACK, "tolerance": 4}

ROWS = [
    Row("matmul", T("... m k"), T("* k n"), dtypes=PRODUCTS, like=np.matmul),
    Row("matmul", T("k m"), T("... n k"), transpose_a=True, transpose_b=True, dtypes=PRODUCTS),
    Row("matmul", T("... k m"), T("n k"), adjoint_a=True, adjoint_b=True, dtypes=COMPLEX + WIDE_FLOATS),
    Row(
        "linalg.matvec", T("... m k"), T("* k"), dtypes=PRODUCTS, like=lambda a, b: (a @ b[..., None])[..., 0]
    ),
    Row("linalg.matvec", T("k m"), T("b k"), adjoint_a=True, dtypes=LAPACK, like=lambda a, b: b @ a.conj()),
    Row("tensordot", T("a b c"), T("b c d"), axes=2, dtypes=PRODUCTS, like=np.tensordot),
    Row("tensordot", T("a b"), T("c"), axes=0, like=np.multiply.outer),
    Row(
        "tensordot",
        T("a b c"),
        T("c d a"),
        axes=[[0, -1], [2, 0]],
        like=lambda a, b: np.tensordot(a, b, [[0, 2], [2, 0]]),
    ),
    Row("linalg.cross", T("... 3"), T("... 3"), dtypes=FLOATS + INDICES, like=np.cross),
    einsum("bqhd,bkhd->bhqk", "b q h d", "b k h d", dtypes=PRODUCTS),
    einsum("...ij,...jk->...ik", "... i j", "* j k", dtypes=LAPACK),
    einsum("...ij,...jk", "A i j", "j k", refused=True),
    einsum("i...,j...->j...", "i ...", "j *"),
    einsum("ab,bc,cd,d->a", "a b", "b c", "c d", "d", dtypes=WIDE_FLOATS, tolerance=4),
    einsum("iji,k->kj", "i j i", "k", dtypes=LAPACK),
    einsum("ba", "b a"),
    einsum("i,i,->", "i", "i", ""),
    einsum("ij->jii", "i j", like=False, refused=True),
    Row("norm", T(), dtypes=INEXACT, like=lambda x: np.linalg.norm(x.ravel())),
    Row("norm", T("a b c"), axis=1, keepdims=True, like=lambda x: np.linalg.norm(x, axis=1, keepdims=True)),
    Row("norm", lambda tf, x: [tf.norm(x, order, -1) for order in (1, 2.5, np.inf)], FULL, dtypes=LAPACK),
    Row(
        "norm",
        lambda tf, x: [tf.norm(x, order, (2, 0)) for order in ("fro", 1, np.inf)],
        T("A b C"),
        dtypes=LAPACK,
        like=lambda x: [np.linalg.norm(x, order, (2, 0)) for order in ("fro", 1, np.inf)],
    ),
    Row(
        "norm",
        TALL,
        ord=2,
        axis=(-2, -1),
        like=lambda x: np.linalg.norm(x, 2, (-2, -1)),
        sound_orders=1,
        **SOLVER,
    ),
    Row("linalg.normalize", T("a B", low=0.1), axis=1, dtypes=INEXACT),
    Row("linalg.matrix_transpose", MATRIX, dtypes=ALL, like=lambda a: a.swapaxes(-1, -2)),
    Row("linalg.adjoint", MATRIX, dtypes=COMPLEX + FLOATS, like=adjoint),
    Row("linalg.trace", MATRIX, dtypes=PRODUCTS, like=lambda a: np.trace(a, 0, -2, -1)),
    Row(
        "linalg.diag",
        T("... n"),
        dtypes=MOVABLE,
        like=lambda v: v[..., None] * np.eye(v.shape[-1], dtype=bool),
    ),
    Row("linalg.diag", T("N"), k=-2, like=lambda v: np.diag(v, -2)),
    Row("linalg.diag", T("... 2"), k=1, num_rows=2, num_cols=5, padding_value=7),
    Row("linalg.diag", T("... 4 N+2"), k=(-1, 2)),
    Row("linalg.diag", T("... 2 3"), k=(-2, -1), num_rows=4, num_cols=3, align="RIGHT_RIGHT"),
    Row("linalg.diag_part", MATRIX, dtypes=MOVABLE, like=lambda a: a.diagonal(0, -2, -1)),
    Row("linalg.diag_part", T("... M N+1"), k=1, like=lambda a: a.diagonal(1, -2, -1)),
    Row("linalg.diag_part", T("... M+2 N+1"), k=(-2, 1), padding_value=9),
    Row("linalg.diag_part", T("... M N+3"), k=(1, 3), align="LEFT_RIGHT"),
    Row("linalg.set_diag", T("... n n+2"), T("... n"), dtypes=MOVABLE),
    Row("linalg.set_diag", T("... N+1 N+3"), T("... N"), k=-1),
    Row("linalg.set_diag", T("... N+2 N+1"), T("... 4 N+1"), k=(-2, 1), align="LEFT_LEFT"),
    Row("linalg.band_part", MATRIX, num_lower=-1, num_upper=0, dtypes=MOVABLE, like=np.tril),
    Row(
        "linalg.band_part",
        T("... M N+1"),
        num_lower=1,
        num_upper=2,
        like=lambda a: np.triu(np.tril(a, 2), -1),
    ),
    Row("linalg.band_part", lambda tf, x, n: tf.linalg.band_part(x, n, -n), FULL, T("", -1, 2, "int32")),
    Row("linalg.tensor_diag", T("a b"), dtypes=LAPACK + INDICES),
    Row("linalg.tensor_diag_part", T("a b a b"), dtypes=LAPACK, like=lambda x: np.einsum("abab->ab", x)),
    Row("linalg.cholesky", DEFINITE, like=np.linalg.cholesky, **SOLVER),
    Row("linalg.cholesky", T("... 3 3", then=positive_definite, symmetric=True), **SOLVER),
    Row("linalg.solve", SQUARE, SIDES, like=np.linalg.solve, **SOLVER),
    Row("linalg.solve", T("... 6 6", then=with_singular_values), T("... 6 k"), adjoint=True, **SOLVER),
    Row("linalg.inv", SQUARE, like=np.linalg.inv, **SOLVER),
    Row("linalg.inv", T("... 2 2", then=with_singular_values), adjoint=True, **SOLVER),
    Row(
        "linalg.triangular_solve",
        DOMINANT,
        T("* n k"),
        like=lambda a, b: np.linalg.solve(np.tril(a), b),
        **SOLVER,
    ),
    Row(
        "linalg.triangular_solve",
        T("5 5", then=dominant),
        T("... 5 k"),
        lower=False,
        adjoint=True,
        like=lambda a, b: np.linalg.solve(adjoint(np.triu(a)), b),
        **SOLVER,
    ),
    Row(
        "linalg.cholesky_solve",
        DOMINANT,
        SIDES,
        like=lambda a, b: np.linalg.solve(np.tril(a) @ adjoint(np.tril(a)), b),
        **SOLVER,
    ),
    Row(
        "linalg.banded_triangular_solve",
        T("b 2 N+1", 0.2, 1, then=lambda d: d + [[3], [0]]),
        T("b N+1 K"),
        **SOLVER,
    ),
    Row(
        "linalg.det",
        T("... n n", then=lambda a: with_singular_values(a) / 2),
        like=np.linalg.det,
        sound_orders=1,
        **SOLVER,
    ),
    Row("linalg.det", T("... 3 3"), like=np.linalg.det, sound_orders=1, **SOLVER),
    Row(
        "linalg.slogdet", SQUARE, like=lambda a: tuple(np.linalg.slogdet(a)), dtypes=WIDE_FLOATS, tolerance=4
    ),
    Row(
        "linalg.slogdet",
        T("... 3 3", then=with_singular_values),
        like=lambda a: tuple(np.linalg.slogdet(a)),
        dtypes=COMPLEX,
        differs="TensorFlow gives the complex sign no gradient",
    ),
    Row("linalg.logdet", SQUARE, like=lambda a: np.linalg.slogdet(a)[1], dtypes=WIDE_FLOATS, tolerance=4),
    Row("linalg.lu", SQUARE, gradients=0, dtypes=WIDE_FLOATS, tolerance=10),
    Row(
        "linalg.lu_solve",
        from_lu("lu_solve"),
        SQUARE,
        T("* n k"),
        gradients=0,
        like=np.linalg.solve,
        **SOLVER,
    ),
    Row(
        "linalg.lu_solve",
        lambda tf, a, b: tf.linalg.lu_solve(a, [2, 0, 1], b),
        T("3 3", then=dominant),
        T("... 3 K"),
        **SOLVER,
    ),
    Row("linalg.lu_reconstruct", from_lu("lu_reconstruct"), SQUARE, gradients=0, like=lambda a: a, **SOLVER),
    Row(
        "linalg.lu_matrix_inverse",
        from_lu("lu_matrix_inverse"),
        SQUARE,
        gradients=0,
        like=np.linalg.inv,
        **SOLVER,
    ),
    Row("linalg.qr", CONDITIONED, like=lambda a: tuple(np.linalg.qr(a)), dtypes=LAPACK, tolerance=20),
    Row("linalg.qr", TALL, full_matrices=True, dtypes=WIDE_FLOATS, tolerance=20),
    Row("linalg.qr", WIDE, full_matrices=True, dtypes=LAPACK, tolerance=20),
    Row("linalg.svd", CONDITIONED, compute_uv=False, like=np.linalg.svdvals, **SOLVER),
    Row("linalg.svd", through_svd, CONDITIONED, dtypes=LAPACK, tolerance=20, sound_orders=1),
    Row(
        "linalg.svd",
        lambda tf, a: through_svd(tf, a, full_matrices=True),
        TALL,
        dtypes=WIDE_FLOATS,
        tolerance=20,
    ),
    Row("linalg.eigvalsh", DEFINITE, like=np.linalg.eigvalsh, **SOLVER),
    Row("linalg.eigh", through_eigh, DEFINITE, like=lambda a: (np.linalg.eigvalsh(a), a @ a), **SOLVER),
    Row("linalg.eig", through_eig, SPREAD, dtypes=LAPACK, tolerance=20),
    Row(
        "linalg.eigvals",
        lambda tf, a: tf.reduce_sum(tf.linalg.eigvals(a) ** 2, -1),
        SPREAD,
        like=lambda a: np.trace(a @ a, 0, -2, -1),
        **SOLVER,
    ),
    Row("linalg.expm", SQUARE, like=scipy.linalg.expm, dtypes=LAPACK, tolerance=10),
    Row("linalg.sqrtm", DOMINANT, like=on_each(scipy.linalg.sqrtm), sound_orders=0, **SOLVER),
    Row("linalg.logm", DOMINANT, like=on_each(scipy.linalg.logm), gradients=0, dtypes=COMPLEX, tolerance=4),
    Row("linalg.pinv", CONDITIONED, like=np.linalg.pinv, dtypes=WIDE_FLOATS, tolerance=20),
    Row("linalg.pinv", T("... M N", then=rank_one), rcond=1e-3, gradients=0, dtypes=WIDE_FLOATS),
    Row("linalg.matrix_rank", T("... M N", then=rank_one), like=np.linalg.matrix_rank, dtypes=WIDE_FLOATS),
    Row("linalg.matrix_rank", CONDITIONED, tol=1.0001, dtypes=WIDE_FLOATS),
    Row("linalg.lstsq", CONDITIONED, T("... m k"), like=lambda a, b: np.linalg.pinv(a) @ b, **SOLVER),
    Row("linalg.lstsq", WIDE, T("... N K"), l2_regularizer=0.5, dtypes=WIDE_FLOATS, tolerance=4),
    Row("linalg.lstsq", TALL, T("... N+1 K"), fast=False, like=lambda a, b: np.linalg.pinv(a) @ b, **SOLVER),
    Row("linalg.tridiagonal_solve", BANDS, T("... N k"), sound_orders=0, **SOLVER),
    Row(
        "linalg.tridiagonal_solve",
        lambda tf, u, d, b: tf.linalg.tridiagonal_solve((u, d, -u), b, "sequence", conjugate_rhs=True),
        T("b N", -1, 1),
        T("b N+1", 3, 4),
        T("b N+1"),
        any_rank=False,
        sound_orders=0,
        **SOLVER,
    ),
    Row(
        "linalg.tridiagonal_solve",
        T("... N N", then=dominant),
        T("... K N"),
        diagonals_format="matrix",
        transpose_rhs=True,
        sound_orders=0,
        like=lambda a, b: np.linalg.solve(np.triu(np.tril(a, 1), -1), b.swapaxes(-1, -2)),
        **SOLVER,
    ),
    Row(
        "linalg.tridiagonal_matmul",
        T("... N+1 N+1"),
        T("... N+1 K"),
        diagonals_format="matrix",
        like=lambda a, b: np.triu(np.tril(a, 1), -1) @ b,
        dtypes=LAPACK,
    ),
]
