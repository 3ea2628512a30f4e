"""Winograd's form and phases give what eager mode does, whatever the operands hold."""

import numpy as np
import pytest
from fuzz.convolution_programs import Case, compare, function_of, operands_of, signature_of
from support.plans import planned

import tailrace as tf
from tailrace._src.native.ir.plan import Gemm
from tailrace._src.native.ir.routines import Routine
from tailrace._src.native.ir.strips import Strips


def _steps(case):
    return list(planned(function_of(case), *signature_of(case, operands_of(case))).walk())


def _routines(case):
    return {step.name.removeprefix("tr_") for step in _steps(case) if isinstance(step, Routine)}


@pytest.mark.parametrize("special", [None, ("x", np.inf), ("w", np.inf), ("g", np.nan), ("x", 1e12)])
def test_winograd(special):
    case = Case((2, 15, 14, 40), 33, special=special)
    assert {"winograd_results", "winograd_filter_gradients"} <= _routines(case)
    compare(case)


def test_winograd_by_strips():
    case = Case((3, 22, 19, 32), 70, padding="VALID", results="y", unknown=(0, 1))
    assert any(isinstance(step, Strips) for step in _steps(case))
    compare(case)


def test_a_window_of_zeros_gives_exactly_zero():
    x, w, _ = operands_of(case := Case((2, 15, 14, 40), 33))
    x[:, 6:] = 0
    y, *_ = tf.function(function_of(case), autograph=False)(x, w, x[..., :33])
    assert (np.asarray(y)[:, 7:] == 1).all()


def test_a_huge_cell_that_meets_only_zeros_spoils_nothing():
    x, w, g = operands_of(case := Case((2, 15, 14, 40), 33))
    # No tap reads the last column of the first tile, and no gradient comes to the windows around it.
    x[:, :, 3], w[:, 1:], g[:, :, 2:5] = 1e20, 0, 0
    y, _, by_filter = tf.function(function_of(case), autograph=False)(x, w, g)
    expected, _, expected_by_filter = function_of(case)(*map(tf.constant, (x, w, g)))
    np.testing.assert_allclose(y[:, :, :4], expected[:, :, :4], atol=1e-3)
    np.testing.assert_allclose(by_filter, expected_by_filter, atol=1e-3)


def test_transformed_filters_follow_a_variable():
    x, w, _ = operands_of(Case((1, 14, 16, 32), 48))
    variable = tf.Variable(w)
    compiled = tf.function(lambda x: tf.nn.conv2d(x, variable, 1, "SAME"))
    for factor in (1, 1, 1, 1, -2, 1):
        if factor != 1:
            variable.assign(variable * factor)
        np.testing.assert_allclose(compiled(x), tf.nn.conv2d(x, variable, 1, "SAME"), atol=1e-3)


@pytest.mark.parametrize(
    "case",
    [
        Case((2, 30, 16), 3, (4,), results="x", dilations=2),
        Case((2, 12, 15, 16), 5, (3, 4), (2, 3), results="x", unknown=(1,)),
        Case((1, 6, 7, 5, 17), 3, (1, 3, 3), (2, 2, 1), results="x", dtype="float64"),
    ],
)
def test_phases(case):
    assert any(name.startswith("mend") for name in _routines(case))
    compare(case)
    compare(case._replace(special=("w", np.inf)))


def test_a_filter_gradient_with_few_outputs_is_turned():
    case = Case((2, 9, 11, 16), 3, strides=(2, 1), results="w", unknown=(0,))
    assert [step.columns.extent for step in _steps(case) if isinstance(step, Gemm)] == [48]
    compare(case)


def test_a_wide_margin_keeps_the_windows():
    assert not _routines(Case((2, 4, 4, 16), 32, padding="VALID", results="x"))
