"""Random programs have the same gradients in a graph as eagerly."""

import pytest
from fuzz import gradient_programs


@pytest.mark.parametrize("seed", range(12))
def test_gradients_equal_the_eager_ones(seed):
    gradient_programs.check(seed)
