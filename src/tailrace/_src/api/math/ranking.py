"""The largest elements, and permutations."""

from __future__ import annotations

from typing import Any, NamedTuple

from tailrace._src.api.math.logic import is_finite
from tailrace._src.api.math.reductions import count_nonzero, reduce_all
from tailrace._src.autodiff.fused import fused
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import argsort, as_indices, scatter, take_along
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import as_size, dim


class TopKV2(NamedTuple):
    """What `top_k` returns."""

    values: Tensor
    indices: Tensor


@op(k=0)
def top_k(
    input: Any, k: Any = 1, sorted: bool = True, index_type: Any = dtypes.int32, name: str | None = None
) -> TopKV2:
    """Return the `k` largest elements of the last axis, largest first, and their indices.

    Of equal elements, the earlier comes first.
    """
    (x,) = ew.operands("top_k", ew.REALS, input)
    indices = argsort(x, descending=True, count=as_size(k))
    return TopKV2(take_along(x, indices, rank_of(x) - 1), ew.cast(indices, dtypes.as_dtype(index_type)))


@fused
@op(targets=1, predictions=2, k=0)
def in_top_k(targets: Any, predictions: Any, k: Any, name: str | None = None) -> Tensor:
    """Return for each row whether fewer than `k` predictions exceed that of its target class.

    It is False if the target is out of range, or if the row has an infinity or NaN.
    """
    (scores,), targets = ew.operands("in_top_k", ew.FLOATS, predictions), as_indices(targets)
    if rank_of(scores) != 2 or not targets.shape.is_compatible_with(scores.shape[:1]):
        problem = f"expected shapes (batch,) and (batch, classes), got {targets.shape} and {scores.shape}"
        raise rejection(ShapeError(problem), "in_top_k")
    column = ix.reshape(targets, [dim(scores, 0), 1])
    is_target = ix.positions(scores, 1, targets.dtype) == column
    own = reduce(ew.select(is_target, scores, 0), [1], keepdims=True)
    valid = reduce(is_target, [1], "maximum") & reduce_all(is_finite(scores), 1)
    return valid & ew.less(count_nonzero(scores > own, 1), as_size(k))


@op(x=1)
def invert_permutation(x: Any, name: str | None = None) -> Tensor:
    """Return the vector `y` for which `y[x[i]]` is `i`."""
    (x,) = ew.operands("invert_permutation", ew.INTEGERS, convert(x, None, dtypes.int32))
    if rank_of(x) != 1:
        raise rejection(ShapeError(f"expected a vector, got shape {x.shape}"), "invert_permutation")
    inverse = scatter(ix.full_like(x, -1), ix.iota(dim(x, 0), x.dtype), [x])
    return require(inverse, reduce_all(inverse >= 0), "invert_permutation: an index is duplicated")


EXPORTS = {
    "top_k": "math.top_k nn.top_k",
    "in_top_k": "math.in_top_k nn.in_top_k",
    "invert_permutation": "math.invert_permutation",
}
