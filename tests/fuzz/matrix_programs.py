"""Random factorisations and solves, over the sizes at which the back end changes its routine."""

import numpy as np
from fuzz.guard_pages import guarded

import tailrace as tf
from tailrace import linalg

_ORDERS = [
    0,
    1,
    2,
    2,
    3,
    3,
    3,
    4,
    4,
    5,
    6,
    7,
    8,
    9,
    12,
    16,
    17,
    24,
    25,
    31,
    32,
    33,
    47,
    64,
    65,
    100,
    131,
    270,
]
_BATCHES = [(), (), (), (1,), (2,), (3,), (0,), (7,), (2, 8), (17,), (67,)]
_MOST_ELEMENTS = 80_000


def _eigenpairs(a, b):
    """Close values leave their vectors uncertain, so those are compared by what they rebuild."""
    values, basis = linalg.eigh(a)
    return values, tf.matmul(basis * values[..., None, :], basis, adjoint_b=True)


def _singular_triples(a, b, full=False):
    s, u, v = linalg.svd(b, full)
    count = tf.shape(s)[-1]
    rebuilt = tf.matmul(u[..., :count] * tf.cast(s, b.dtype)[..., None, :], v[..., :count], adjoint_b=True)
    return s, rebuilt, [tf.matmul(x, x, adjoint_a=True) for x in (u, v)]


def _well_posed(b):
    return b + tf.cast(3 * tf.eye(tf.shape(b)[-2], tf.shape(b)[-1]), b.dtype)


def _shuffled(a):
    return tf.roll(a[..., ::-1, :], 3, -2)


# Each takes square matrices whose diagonals are large, and right-hand sides.
FUNCTIONS = {
    "cholesky": lambda a, b: linalg.cholesky(a),
    "lower": linalg.triangular_solve,
    "upper": lambda a, b: linalg.triangular_solve(a, b, lower=False),
    "lower adjoint": lambda a, b: linalg.triangular_solve(a, b, adjoint=True),
    "upper adjoint": lambda a, b: linalg.triangular_solve(a, b, lower=False, adjoint=True),
    "solve": lambda a, b: linalg.solve(_shuffled(a), b),
    "inverse": lambda a, b: linalg.inv(_shuffled(a)),
    "lu": lambda a, b: linalg.lu(_shuffled(a)),
    "det": lambda a, b: linalg.det(_shuffled(a) / 3),
    "slogdet": lambda a, b: linalg.slogdet(_shuffled(a)),
    "qr": lambda a, b: linalg.qr(_well_posed(b)),
    "full qr": lambda a, b: linalg.qr(_well_posed(b), full_matrices=True),
    "eigh": _eigenpairs,
    "eigvalsh": lambda a, b: linalg.eigvalsh(a),
    "eigvals": lambda a, b: tf.reduce_sum(linalg.eigvals(a) ** 2, -1),
    "svd": _singular_triples,
    "full svd": lambda a, b: _singular_triples(a, b, full=True),
    "singular values": lambda a, b: linalg.svd(b, compute_uv=False),
    "svd of low rank": lambda a, b: _singular_triples(a, tf.cast(tf.math.real(b) > 0.4, b.dtype)),
    "eigh of low rank": lambda a, b: _eigenpairs(tf.matmul(b, b, adjoint_b=True), b),
    "sqrtm": lambda a, b: linalg.sqrtm(a),
    "logm": lambda a, b: linalg.logm(tf.cast(a, tf.complex64 if a.dtype.size == 4 else tf.complex128)),
    "tridiagonal": lambda a, b: linalg.tridiagonal_solve(a, b, diagonals_format="matrix"),
}


def normal(rng, shape, dtype):
    """Return matrices whose norms are about 1."""
    real, imag = rng.normal(size=(2, *shape)) / (2 * np.sqrt(max(shape[-2:]) + 1))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def dominant(rng, shape, dtype):
    return normal(rng, shape, dtype) + 3 * np.eye(shape[-1], dtype=dtype)


def agree(compiled, function, *arrays, roundings=2000):
    expected = tf.nest.flatten(function(*map(tf.constant, arrays)))
    for i, (x, y) in enumerate(zip(tf.nest.flatten(compiled(*arrays)), expected, strict=True)):
        size = np.abs(np.nan_to_num(y.numpy(), posinf=0, neginf=0)).max(initial=0)
        tolerance = roundings * np.finfo(arrays[0].dtype).eps * size
        np.testing.assert_allclose(x, y, 0, tolerance, err_msg=f"result {i}", strict=True)


def hard(rng, n):
    """Return symmetric matrices that are graded, singular, clustered or nearly split."""
    index, normals = np.arange(n), rng.normal(size=(n, n))
    beside, turn = np.eye(n, k=1) + np.eye(n, k=-1), np.linalg.qr(normals)[0]
    grades = np.logspace(0, -rng.choice([4, 12, 30]), n)
    graded = (normals + normals.T) * grades * grades[:, None]
    patterns = [0 * beside, np.ones((n, n)), np.eye(n), beside, np.diag(abs(index - n // 2)) + beside]
    patterns += [1 / (1 + index + index[:, None]), np.diag(grades[::-1]), np.eye(n) + 1e-25 * beside]
    spectra = [(turn * values) @ turn.T for values in (grades, index % 2, 1 + 1e-7 * index)]
    return np.array([*patterns, graded, graded[::-1, ::-1], *spectra])


def check_rebuilt(factors, a, b, roundings):
    """Check the QR factors and singular triples of `b`, and the eigenpairs of `a`, by what they must be."""
    tolerance = roundings * np.finfo(a.dtype).eps
    (q, r), (s, u, v), (values, basis) = tf.nest.map_structure(lambda x: np.array(x, np.float64), factors)
    for rebuilt, x in [(q @ r, b), ((u * s[:, None]) @ v.mT, b), ((basis * values[:, None]) @ basis.mT, a)]:
        sizes = np.abs(x).sum(2, np.float64, keepdims=True).max(1, keepdims=True) + np.finfo(x.dtype).tiny
        np.testing.assert_allclose(rebuilt / sizes, x / sizes, 0, tolerance)
    for x in (q, u, v, basis):
        np.testing.assert_allclose(x.mT @ x - np.eye(x.shape[-1]), 0, 0, tolerance)
    assert (np.diff(s) <= 0).all() and (np.diff(values) >= 0).all()


def orthonormal_factors(a, b):
    return linalg.qr(b), linalg.svd(b), linalg.eigh(a)


def _check_hard(rng, dtype, order, sides):
    a = hard(rng, order) * np.finfo(dtype).max ** rng.choice([0, 0, -0.8, 0.8])
    # Its triangles have zeros on the diagonal, and small values that the symmetric matrix lacks.
    b = (np.triu(a, rng.choice([-order, 0, 1])) if sides % 2 else a)[:, :sides].astype(dtype)
    a, b = a.astype(dtype), b if rng.random() < 0.5 else b.mT.copy()
    check_rebuilt(tf.function(orthonormal_factors)(guarded(a), guarded(b)), a, b, 20 + order)


def _choices(seed):
    rng = np.random.default_rng(seed)
    name, dtype = (
        rng.choice(list(FUNCTIONS)),
        rng.choice(["float32", "float64"] * 3 + ["complex64", "complex128"]),
    )
    order, sides = map(int, rng.choice(_ORDERS, 2))
    order, sides = max(order, int(name == "tridiagonal")), sides if rng.random() < 0.7 else order
    batches = [x for x in _BATCHES if np.prod(x) * order * max(order, sides) <= _MOST_ELEMENTS]
    # Nothing is known of the sizes, or those of the matrices, or all.
    unknown = rng.choice([None, -2, 0, 0])
    return str(name), str(dtype), batches[rng.integers(len(batches))], order, sides, unknown


def show(seed):
    return "{} in {}: batch {}, order {}, {} sides, sizes unknown up to axis {}".format(*_choices(seed))


def check(seed):
    (name, dtype, batch, order, sides, unknown), rng = _choices(seed), np.random.default_rng(seed)
    if seed % 10 == 0 and order and sides:
        return _check_hard(rng, np.finfo(dtype).dtype, order, sides)
    arrays = dominant(rng, (*batch, order, order), dtype), normal(rng, (*batch, order, sides), dtype)
    shapes = [[None] * len(x.shape[:unknown]) + list(x.shape[len(x.shape[:unknown]) :]) for x in arrays]
    function = FUNCTIONS[name]
    compiled = tf.function(lambda a, b: function(a, b), [tf.TensorSpec(shape, dtype) for shape in shapes])
    agree(compiled, function, *(guarded(x, at_end=seed % 4 > 0) for x in arrays))
