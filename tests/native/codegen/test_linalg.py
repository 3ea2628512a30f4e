"""Compiled factorisations and solvers give what eager mode does, by each of their routines."""

import ctypes

import numpy as np
import pytest
import scipy.linalg.cython_lapack
from fuzz.matrix_programs import agree, check_rebuilt, dominant, hard, normal, orthonormal_factors
from support import eager_kernels

import tailrace as tf
from tailrace import linalg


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


def system(count, n, sides, dtype):
    rng = np.random.default_rng(0)
    return dominant(rng, (count, n, n), dtype), normal(rng, (count, n, sides), dtype)


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize("function", [solvers, rotations, others])
def test_sizes_that_come_with_the_call(function, dtype):
    compiled = for_any_sizes(function, dtype)
    for sizes in [(2, 1, 1), (0, 3, 3), (2, 0, 2), (2, 3, 0), (67, 2, 2), (1, 35, 40)]:
        agree(compiled, function, *system(*sizes, dtype))


@pytest.mark.parametrize("sizes", [(1, 3, 3), (19, 5, 7)])
def test_small_matrices_alone_and_in_groups(sizes):
    agree(tf.function(orthonormal_factors), orthonormal_factors, *system(*sizes, "float64"))


@pytest.mark.parametrize("n", [5, 40])
def test_hard_matrices_are_rebuilt_from_orthonormal_factors(n):
    a = np.concatenate([hard(np.random.default_rng(0), n) * scale for scale in (1, 1e-250, 1e250)])
    b = np.pad(a, [(0, 0), (0, 0), (2, 0)])
    check_rebuilt(tf.function(orthonormal_factors)(a, b), a, b, roundings=20 + n)


@pytest.mark.parametrize(("n", "dtype"), [(3, "float32"), (40, "float64"), (5, "complex64")])
def test_a_matrix_that_is_not_finite_spoils_only_its_own_results(n, dtype):
    def lenient(a):
        return linalg.cholesky(a), linalg.qr(a), linalg.svd(a), linalg.slogdet(a), linalg.sqrtm(a)

    a = dominant(np.random.default_rng(0), (3, n, n), dtype)
    a[1, 2, 1] = np.nan
    agree(compiled := tf.function(lenient), lenient, a)
    assert compiled(0 * a)[3].log_abs_determinant[0] == -np.inf
    with pytest.raises(tf.errors.InvalidArgumentError, match="holds NaN or infinity"):
        tf.function(linalg.eigh)(a)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_eigenvalues_of_huge_and_tiny_matrices(dtype):
    scales = np.array([0, 1e-300, 1e-139, 1, 1e139, 1e300])[:, None]
    values = tf.function(linalg.eigvals)((scales[:, None] * [[2, 1], [1, 2]]).astype(dtype))
    np.testing.assert_allclose(np.sort(values), scales * [1, 3])


@pytest.mark.parametrize("n", [2, 40])
def test_an_infinite_determinant_has_a_sign(n):
    sign, logarithm = tf.function(linalg.slogdet)(np.diag([1.0] * (n - 1) + [-np.inf]))
    assert (sign, logarithm) == (-1, np.inf)


@pytest.mark.parametrize(("function", "above"), [(linalg.sqrtm, 1j), (linalg.logm, np.pi * 1j)])
def test_the_sign_of_a_zero_picks_the_side_of_the_cut(function, above):
    a = np.array([[[complex(-1, 0.0)]], [[complex(-1, -0.0)]]], np.complex64)
    for run in (function, tf.function(function)):
        np.testing.assert_allclose(run(a)[:, 0, 0], [above, -above], 1e-6)


def test_a_nilpotent_matrix_has_no_root():
    for root in (linalg.sqrtm, tf.function(linalg.sqrtm)):
        assert np.isnan(root(np.eye(2, k=1))).all()


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize("function", [linalg.inv, linalg.lu])
def test_a_singular_matrix_fails(function, dtype):
    compiled = for_any_sizes(lambda a: function(a), dtype, count=1)
    for value in (0, np.nan):
        a = dominant(np.random.default_rng(0), (70, 5, 5), dtype)
        a[-1, :, 3] = value
        with pytest.raises(tf.errors.InvalidArgumentError, match="not invertible"):
            compiled(a)


def test_threads_change_no_result_and_lapack_keeps_its_own():
    a, b = system(1, 260, 70, "float64")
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


def test_large_eager_operands_take_the_routines_too(monkeypatch):
    eager_kernels.switch_on(monkeypatch)
    a, b = system(2, 100, 9, "float64")
    np.testing.assert_allclose(linalg.solve(a, b), np.linalg.solve(a, b), 0, 1e-14)
    assert eager_kernels.compiled() == ["solve"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="not invertible"):
        linalg.solve(0 * a, b)
