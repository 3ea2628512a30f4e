"""An operator of each kind, and all that can be asked of one, for tailrace or TensorFlow."""

import numpy as np

DEFINITE = {"is_self_adjoint": True, "is_positive_definite": True}


def noise(seed, shape, dtype):
    random = np.random.default_rng(seed)
    values = random.normal(size=shape)
    return (values + 1j * random.normal(size=shape) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def operators(tf, dtype, wrap):
    """Return a function for each kind of operator. Its arrays go through `wrap`."""

    def array(*shape, diagonal=0):
        values = noise(sum(shape), shape, dtype)
        return wrap(values + diagonal * np.eye(shape[-1], dtype=dtype) if diagonal else values)

    def full(*shape):
        return tf.linalg.LinearOperatorFullMatrix(array(*shape, diagonal=3 * (shape[-1] == shape[-2])))

    def definite(*shape):
        root = noise(1, shape, dtype)
        gram = root @ root.conj().swapaxes(-1, -2) + np.eye(shape[-1], dtype=dtype)
        return tf.linalg.LinearOperatorFullMatrix(wrap((gram + gram.conj().swapaxes(-1, -2)) / 2), **DEFINITE)

    def diag(*shape):
        return tf.linalg.LinearOperatorDiag(array(*shape))

    def positive(*shape):
        return tf.linalg.LinearOperatorDiag(wrap((abs(noise(2, shape, dtype)) + 1).astype(dtype)), **DEFINITE)

    def tril(*shape):
        return tf.linalg.LinearOperatorLowerTriangular(array(*shape, diagonal=-3), is_non_singular=True)

    def scaled(size):
        return tf.linalg.LinearOperatorScaledIdentity(size, array(2))

    def spectrum(*grid):
        return wrap(np.fft.fftn(noise(3, (2, *grid), dtype), axes=range(1, len(grid) + 1)))

    def gram(factor):
        return factor @ factor.H

    def triangle():
        return tf.linalg.LinearOperatorBlockLowerTriangular(
            [[diag(2)], [full(2, 1, 2), full(1, 1)], [full(3, 2), full(3, 1), tril(3, 3)]]
        )

    return {
        "full": lambda: full(2, 4, 4),
        "wide": lambda: full(3, 4),
        "definite": lambda: definite(2, 3, 3),
        "diag": lambda: diag(2, 4),
        "positive": lambda: positive(4),
        "tril": lambda: tril(2, 4, 4),
        "identity": lambda: tf.linalg.LinearOperatorIdentity(3, [2], dtype),
        "scaled": lambda: scaled(3),
        "zeros": lambda: tf.linalg.LinearOperatorZeros(3, batch_shape=[2], dtype=dtype),
        "adjoint": lambda: tf.linalg.LinearOperatorAdjoint(tril(2, 4, 4)),
        "inversion": lambda: tf.linalg.LinearOperatorInversion(definite(3, 3)),
        "composition": lambda: tf.linalg.LinearOperatorComposition([full(4, 4), diag(2, 4), tril(4, 4)]),
        "narrowing": lambda: tf.linalg.LinearOperatorComposition([full(3, 4), full(2, 4, 5)]),
        "gram": lambda: gram(tril(2, 3, 3)),
        "update": lambda: tf.linalg.LinearOperatorLowRankUpdate(
            diag(4), array(2, 4, 2), array(2), array(4, 2)
        ),
        "definite update": lambda: tf.linalg.LinearOperatorLowRankUpdate(positive(2, 4), array(4, 2)),
        "block diag": lambda: tf.linalg.LinearOperatorBlockDiag([full(2, 2), diag(2, 3)]),
        "definite blocks": lambda: tf.linalg.LinearOperatorBlockDiag([definite(2, 2), positive(2, 3)]),
        "block triangle": triangle,
        "kronecker": lambda: tf.linalg.LinearOperatorKronecker([full(2, 2), tril(2, 3, 3), diag(2)]),
        "wide kronecker": lambda: tf.linalg.LinearOperatorKronecker([full(2, 3), full(2, 4, 3)]),
        "definite kronecker": lambda: tf.linalg.LinearOperatorKronecker([definite(2, 2), positive(2, 3)]),
        "circulant": lambda: tf.linalg.LinearOperatorCirculant(spectrum(5), dtype),
        "circulant 2D": lambda: tf.linalg.LinearOperatorCirculant2D(spectrum(2, 3), dtype),
        "circulant 3D": lambda: tf.linalg.LinearOperatorCirculant3D(spectrum(2, 1, 3), dtype),
        "toeplitz": lambda: tf.linalg.LinearOperatorToeplitz(array(2, 4), array(2, 4)[..., ::-1]),
        "householder": lambda: tf.linalg.LinearOperatorHouseholder(array(2, 4)),
        "permutation": lambda: tf.linalg.LinearOperatorPermutation(
            wrap(np.int32([[2, 0, 1], [0, 2, 1]])), dtype
        ),
        "tridiag": lambda: tf.linalg.LinearOperatorTridiag(array(2, 3, 4)),
        "tridiag sequence": lambda: tf.linalg.LinearOperatorTridiag(
            [array(4), array(2, 4), array(1, 4)], "sequence"
        ),
        "tridiag matrix": lambda: tf.linalg.LinearOperatorTridiag(
            tf.linalg.band_part(array(2, 4, 4), 1, 1), "matrix"
        ),
        "diag @ diag": lambda: diag(2, 4) @ positive(4),
        "scaled @ scaled": lambda: scaled(3) @ scaled(3),
        "diag @ tril": lambda: diag(2, 4) @ tril(4, 4),
        "tril @ scaled": lambda: tril(4, 4) @ scaled(4),
        "diag solves tril": lambda: diag(4).solve(tril(2, 4, 4)),
    }


KINDS = list(operators(None, None, None))


def questions(operator, rows, columns):
    """Return the methods that apply to an operator, each with the same worked out from its dense matrix."""
    dtype = operator.dtype.as_numpy_dtype
    x, y = noise(4, (3, 1, columns, 2), dtype), noise(5, (2, rows), dtype)

    def adjoint(a):
        return a.conj().swapaxes(-1, -2)

    found = {
        "shape": (operator.shape_tensor, np.shape),
        "dense": (operator.to_dense, lambda a: a),
        "matmul": (lambda: operator.matmul(x), lambda a: a @ x),
        "adjoint matmul": (lambda: operator.matmul(y, True, True), lambda a: adjoint(a) @ adjoint(y)),
        "matvec": (lambda: operator.matvec(x[..., 0]), lambda a: (a @ x)[..., 0]),
        "H": (lambda: operator.H.to_dense(), adjoint),
        "diag_part": (operator.diag_part, lambda a: np.diagonal(a, 0, -2, -1)),
        "trace": (operator.trace, lambda a: np.trace(a, 0, -2, -1)),
        "add": (lambda: operator.add_to_tensor(y.T @ x[0, 0].T), lambda a: a + y.T @ x[0, 0].T),
        "slice": (lambda: operator[..., None].to_dense(), lambda a: a[..., None, :, :]),
    }
    if rows == columns:
        found["det"] = operator.determinant, np.linalg.det
    if rows == columns and operator.is_non_singular is not False:
        found |= {
            "solve": (lambda: operator.solve(x), lambda a: np.linalg.inv(a) @ x),
            "adjoint solve": (lambda: operator.solve(y, True, True), lambda a: adjoint(y @ np.linalg.inv(a))),
            "solvevec": (lambda: operator.solvevec(x[..., 0]), lambda a: (np.linalg.inv(a) @ x)[..., 0]),
            "log det": (operator.log_abs_determinant, lambda a: np.linalg.slogdet(a)[1]),
            "inverse": (lambda: operator.inverse().to_dense(), np.linalg.inv),
            "cond": (operator.cond, np.linalg.cond),
        }
    if operator.is_self_adjoint:
        found["eigvals"] = operator.eigvals, np.linalg.eigvalsh
    if operator.is_self_adjoint and operator.is_positive_definite:
        found["cholesky"] = lambda: operator.cholesky().to_dense(), np.linalg.cholesky
    return found


def comparable(name, value):
    """Eigenvalues come in no particular order."""
    return np.sort(np.real(value)) if name == "eigvals" else np.asarray(value)
