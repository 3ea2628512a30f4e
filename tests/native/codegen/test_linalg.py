"""Compiled factorisations and solvers give what eager mode does, by each of their routines."""

import ctypes

import numpy as np
import pytest
import scipy.linalg.cython_lapack
from fuzz.matrix_programs import agree, dominant, normal

import tailrace as tf
from tailrace import linalg

RANDOM = np.random.default_rng


def solvers(a, b):
    shuffled = a[:, ::-1]
    triangles = [
        linalg.triangular_solve(a, b, lower, adjoint) for lower in (True, False) for adjoint in (True, False)
    ]
    determinants = linalg.det(shuffled / 3), linalg.slogdet(shuffled)
    by_pivots = linalg.solve(shuffled, b), linalg.inv(shuffled), linalg.lu(shuffled), determinants
    return linalg.cholesky(tf.matmul(a, a, adjoint_b=True)), triangles, by_pivots


def rotations(a, b):
    return linalg.qr(b), linalg.svd(b), linalg.svd(b, compute_uv=False), linalg.eigh(a), linalg.eigvalsh(a)


def others(a, b):
    logarithm = linalg.logm(a) if a.dtype.is_complex else a
    return linalg.qr(b, full_matrices=True), linalg.eig(a), linalg.sqrtm(a), logarithm


def for_any_sizes(function, dtype, count=2):
    return tf.function(function, input_signature=[tf.TensorSpec([None] * 3, dtype)] * count)


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize("function", [solvers, rotations, others])
def test_sizes_that_come_with_the_call(function, dtype):
    compiled = for_any_sizes(function, dtype)
    for count, n, sides in [(2, 1, 1), (0, 3, 3), (2, 0, 2), (2, 3, 0), (67, 2, 2), (1, 35, 40)]:
        agree(
            compiled,
            function,
            dominant(RANDOM(0), (count, n, n), dtype),
            normal(RANDOM(1), (count, n, sides), dtype),
        )


@pytest.mark.parametrize(
    ("count", "n", "sides", "dtype"), [(1, 3, 3, "float64"), (19, 3, 2, "float32"), (9, 5, 7, "float64")]
)
def test_small_matrices_alone_and_in_groups(count, n, sides, dtype):
    agree(
        tf.function(rotations),
        rotations,
        dominant(RANDOM(0), (count, n, n), dtype),
        normal(RANDOM(1), (count, n, sides), dtype),
    )


@pytest.mark.parametrize("is_grouped", [True, False])
def test_hard_matrices_are_rebuilt_from_orthonormal_factors(is_grouped):
    ramp, ones = np.arange(9.0).reshape(3, 3), np.ones((3, 3))
    plain = [0 * ones, ones, np.eye(3), ramp + ramp.T, np.diag([1e-30, -1, 1e-20]), np.eye(3) + 1e-25 * ones]
    a = np.array([x * scale for x in plain for scale in (1, 1e-35, 1e35)], np.float32)
    compiled = tf.function(rotations) if is_grouped else for_any_sizes(rotations, tf.float32)
    (q, r), (s, u, v), _, (values, basis), _ = tf.nest.map_structure(np.float64, compiled(a, a))
    sizes = np.abs(a).max((1, 2), keepdims=True).astype(np.float64) + 1e-300
    for rebuilt in (q @ r, (u * s[:, None]) @ v.mT, (basis * values[:, None]) @ basis.mT):
        np.testing.assert_allclose(rebuilt / sizes, a / sizes, 0, 2e-6)
    for x in (q, u, v, basis):
        np.testing.assert_allclose(x.mT @ x, np.broadcast_to(np.eye(3), x.shape), 0, 2e-6)
    assert (np.diff(s) <= 0).all() and (np.diff(values) >= 0).all()
    np.testing.assert_allclose(s[12], [1, 1e-20, 1e-30], 1e-6)
    np.testing.assert_allclose(r[15], linalg.qr(a[15]).r, 1e-6, 1e-6)


@pytest.mark.parametrize(("n", "dtype"), [(3, "float32"), (40, "float64"), (5, "complex64")])
def test_a_matrix_that_is_not_finite_spoils_only_its_own_results(n, dtype):
    def lenient(a):
        return linalg.cholesky(a), linalg.qr(a), linalg.svd(a), linalg.slogdet(a), linalg.sqrtm(a)

    a = dominant(RANDOM(0), (3, n, n), dtype)
    a[1, 2, 1] = np.nan
    agree(tf.function(lenient), lenient, a)
    with pytest.raises(tf.errors.InvalidArgumentError, match="holds NaN or infinity"):
        tf.function(linalg.eigh)(a)


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize("function", [linalg.inv, linalg.lu])
def test_a_singular_matrix_fails(function, dtype):
    compiled = for_any_sizes(lambda a: function(a), dtype, count=1)
    for value in (0, np.nan):
        a = dominant(RANDOM(0), (70, 5, 5), dtype)
        a[-1, :, 3] = value
        with pytest.raises(tf.errors.InvalidArgumentError, match="not invertible"):
            compiled(a)


def test_threads_change_no_result_and_lapack_keeps_its_own():
    a, b = dominant(RANDOM(0), (1, 200, 200), "float64"), normal(RANDOM(1), (1, 200, 130), "float64")
    library = ctypes.CDLL(scipy.linalg.cython_lapack.__file__)
    lapack_threads = getattr(library, "scipy_openblas_get_num_threads", int)
    before, results = lapack_threads(), []
    compiled = [for_any_sizes(function, tf.float64) for function in (solvers, rotations)]
    try:
        for count in (1, 3):
            tf.config.threading.set_intra_op_parallelism_threads(count)
            results.append([y.numpy().tobytes() for y in tf.nest.flatten([each(a, b) for each in compiled])])
    finally:
        tf.config.threading.set_intra_op_parallelism_threads(0)
    assert results[0] == results[1]
    assert lapack_threads() == before
    agree(compiled[0], solvers, a, b)
