"""`tf.test` against TensorFlow's. Run by `make interop`."""

import numpy as np
import pytest
from support.assertions import jacobians, outcomes

import tailrace

tensorflow = pytest.importorskip("tensorflow")


def test_the_same_assertions_pass():
    assert outcomes(tailrace) == outcomes(tensorflow)


def test_jacobians_have_the_same_layout():
    for ours, theirs in zip(jacobians(tailrace), jacobians(tensorflow), strict=True):
        np.testing.assert_allclose(ours, theirs, strict=True)
