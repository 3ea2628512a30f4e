"""Which of the factorisations that have a decomposition native code keeps whole."""

from __future__ import annotations

from tailrace._src.passes.decompose import Condition, always, is_floating

# It has routines of its own for real matrices. A small complex one is better decomposed than sent to LAPACK.
MATRICES: dict[str, Condition] = {
    **dict.fromkeys(("cholesky", "triangular_solve", "solve", "inv"), is_floating),
    **dict.fromkeys(("det", "slogdet"), always),
}
