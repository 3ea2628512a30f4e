"""Scaling a replica's loss, so that the sum over replicas is the loss of the global batch."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.math.arithmetic import divide_no_nan
from tailrace._src.core import errors
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.distribute.strategy import get_strategy, in_cross_replica_context
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import check
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import dim, dims


def _replicas(name: str) -> int:
    if in_cross_replica_context():
        raise RuntimeError(
            f"You are calling `{name}` in cross replica context. Call it inside `strategy.run`."
        )
    return get_strategy().num_replicas_in_sync


@op(result=())
def _sum(x: Tensor) -> Tensor:
    return reduce(x, range(rank_of(x)))


@op
def _weighted(losses: Tensor, weights: Tensor) -> Tensor:
    """The weights may have a last axis of 1 more or less than the losses."""
    extra = rank_of(weights) - rank_of(losses)
    if rank_of(weights) and abs(extra) == 1:
        weights = ix.reshape(weights, dims(weights)[:-1] if extra > 0 else [*dims(weights), 1])
    return losses * ew.cast(weights, losses.dtype)


@op(result=())
def _batch_size(losses: Tensor) -> Tensor:
    if not rank_of(losses):
        raise ValueError("`per_example_loss` must have a batch axis, unless `global_batch_size` is given.")
    return convert(dim(losses, 0))


def compute_average_loss(
    per_example_loss: Any, sample_weight: Any = None, global_batch_size: Any = None
) -> Tensor:
    """Add up a replica's losses, and divide by the size of the global batch.

    By default that is this replica's size times the number of replicas, which is wrong for uneven parts.
    """
    losses = convert(per_example_loss)
    if sample_weight is not None:
        losses = _weighted(losses, convert(sample_weight))
    if global_batch_size is None:
        global_batch_size = _batch_size(losses) * _replicas("compute_average_loss")
    size = convert(global_batch_size)
    if size._type.shape not in ((), None):
        raise ValueError(f"global_batch_size must be scalar. Got shape {size.shape}.")
    if not size.dtype.is_integer:
        raise TypeError(f"global_batch_size must be an int. Got {size.dtype.name}.")
    check(size >= 0, lambda: errors.invalid("global_batch_size must be non-negative."))
    return divide_no_nan(_sum(losses), ew.cast(size, losses.dtype))


def scale_regularization_loss(regularization_loss: Any) -> Tensor:
    """Add up losses that every replica has alike, and divide by the number of replicas."""
    return _sum(convert(regularization_loss)) / _replicas("scale_regularization_loss")


EXPORTS = {
    "compute_average_loss": "nn.compute_average_loss",
    "scale_regularization_loss": "nn.scale_regularization_loss",
}
