"""The pipeline from a traced graph to the one that is compiled or exported."""

from __future__ import annotations

from collections.abc import Sequence

from tailrace._src.core.graph import Closure
from tailrace._src.core.primitive import Rule
from tailrace._src.core.types import Type
from tailrace._src.passes.convolutions import CONVOLUTIONS
from tailrace._src.passes.decompose import BackEnd, always
from tailrace._src.passes.folds import as_map_and_fold
from tailrace._src.passes.matrices import MATRICES
from tailrace._src.passes.prune import prune
from tailrace._src.passes.simplify import Simplifier
from tailrace._src.passes.stencils import STENCILS
from tailrace._src.primitives.math.draws import ALGORITHMS
from tailrace._src.primitives.replay import reapply, replay

# Native code and the interpreter alone can run cleanups.
CLEANUPS = {"failing": always, "cleanup_over": always}
# Their decompositions repeat the whole tensor's work until its last element is done.
DRAWS = dict.fromkeys(ALGORITHMS, always)
SORTS = {"sort": always}
SPARSE = {"sparse_product": lambda indices, values, b, **attrs: b.dtype.is_floating and b.dtype.size > 2}
NATIVE = BackEnd(
    keeps={**CLEANUPS, **DRAWS, **MATRICES, **SORTS, **SPARSE, **STENCILS, **CONVOLUTIONS},
    rewrites={"while": as_map_and_fold},
)


def optimize(
    closure: Closure, types: Sequence[Type], back_end: BackEnd = NATIVE, step: Rule = reapply
) -> Closure:
    """Specialise a closure to parameters of these types, and optimise it. `step` is for `replay`."""
    with Simplifier(back_end) as builder:
        results = replay(prune(closure.graph), [*map(builder.parameter, types), *closure.captured], step)
        graph, captured = builder.finish(results)
    return Closure(prune(graph), captured)
