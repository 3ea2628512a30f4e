"""Which of the factorisations that have a decomposition native code keeps whole."""

from __future__ import annotations

from typing import Any

from tailrace._src.core.tensor import Tensor, static_dims
from tailrace._src.passes.decompose import is_floating

# Up to this order, a batch of complex matrices is faster decomposed than sent to LAPACK one by one.
_LARGEST_COMPLEX = 8


def _has_better_routine(a: Tensor, *others: Tensor, **attrs: Any) -> bool:
    return a.dtype.is_floating or (static_dims(a)[-1] or 0) > _LARGEST_COMPLEX


_NAMES = "cholesky", "triangular_solve", "solve", "inv", "det", "slogdet"
MATRICES = dict.fromkeys(_NAMES, _has_better_routine)
# The routines for real matrices are generated, so they are what a C export can hold.
REAL_MATRICES = dict.fromkeys(_NAMES, is_floating)
