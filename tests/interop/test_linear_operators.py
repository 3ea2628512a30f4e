"""Linear operators against TensorFlow's. Run by `make interop`."""

import inspect

import numpy as np
import pytest
from support.linear_operators import DEFINITE, KINDS, comparable, noise, operators, questions

import tailrace

tensorflow = pytest.importorskip("tensorflow")
MODULES = tailrace, tensorflow


HINTS = "is_non_singular", "is_self_adjoint", "is_positive_definite", "is_square"
# TensorFlow fails to broadcast in these, or takes the diagonal of a product for the product of diagonals.
SKIPPED = {
    "block triangle": {"diag_part", "trace", "det", "log det"},
    # Its adjoint of a circulant is complex64, whatever the operator's dtype.
    **{kind: {"H"} for kind in ("circulant", "circulant 2D", "circulant 3D")},
    "wide kronecker": {"diag_part", "trace"},
    "tridiag": {"matmul", "adjoint matmul", "matvec"},
    "tridiag matrix": {"matmul", "adjoint matmul", "matvec"},
    "tridiag sequence": {
        "dense",
        "matmul",
        "adjoint matmul",
        "matvec",
        "H",
        "slice",
        "det",
        "log det",
        "cond",
    },
}
# In these it mixes real and complex dtypes, and fails.
SKIPPED_IF_COMPLEX = {"composition": {"log det"}, "kronecker": {"log det"}}


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("kind", KINDS)
def test_methods(kind, dtype):
    ours, theirs = (operators(tf, dtype, tf.constant)[kind]() for tf in MODULES)
    assert ours.shape.as_list() == theirs.shape.as_list()
    assert all(getattr(theirs, hint) in (None, getattr(ours, hint)) for hint in HINTS)
    if not isinstance(theirs, tensorflow.linalg.LinearOperatorComposition):
        assert (type(ours).__name__, set(ours.parameters)) == (type(theirs).__name__, set(theirs.parameters))
    skipped = {
        "add",
        *SKIPPED.get(kind, ()),
        *(SKIPPED_IF_COMPLEX.get(kind, ()) if ours.dtype.is_complex else ()),
    }
    asked = questions(ours, *ours.shape[-2:])
    for name, (ask, _) in questions(theirs, *ours.shape[-2:]).items():
        if name not in skipped:
            got, want = comparable(name, asked[name][0]()), comparable(name, ask())
            assert got.shape == want.shape and (got.dtype == want.dtype or ours.dtype.is_complex), name
            np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-6, err_msg=name)


def test_signatures():
    def arguments(function):
        return [(p.name, str(p.default)) for p in inspect.signature(function).parameters.values()]

    for name in dir(tensorflow.linalg):
        if name.startswith("LinearOperator"):
            ours, theirs = (getattr(tf.linalg, name) for tf in MODULES)
            assert {member for member in dir(theirs) if member[0] != "_"} <= set(dir(ours)), name
            for method in ("__init__", "matmul", "matvec", "solve", "solvevec"):
                assert arguments(getattr(ours, method)) == arguments(getattr(theirs, method)), name


def test_conjugate_gradient():
    root = noise(0, (2, 6, 6), np.float64)
    matrix, rhs = root @ root.swapaxes(1, 2) + np.eye(6), noise(1, (2, 6), np.float64)
    ours, theirs = (
        tf.linalg.experimental.conjugate_gradient(
            tf.linalg.LinearOperatorFullMatrix(matrix, **DEFINITE), tf.constant(rhs), max_iter=3
        )
        for tf in MODULES
    )
    assert ours._fields == theirs._fields
    for got, want in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(got, want, strict=True)
