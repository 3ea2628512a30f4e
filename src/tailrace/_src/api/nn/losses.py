"""Loss functions."""

from __future__ import annotations

import math
from typing import Any

from tailrace._src.autodiff.fused import fused
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.core.types import compatible
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.rank_rules import rank_like
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.nn.softmax import cross_entropy, sparse_cross_entropy
from tailrace._src.primitives.sizes import as_axis


def _pair(labels: Any, logits: Any) -> tuple[Tensor, Tensor]:
    if labels is None or logits is None:
        raise ValueError("Both `labels` and `logits` must be provided.")
    return convert(labels), convert(logits)


def _same_shaped(labels: Any, logits: Any) -> tuple[Tensor, Tensor]:
    _, x = _pair(labels, logits)
    z = convert(labels, None, x.dtype)
    if not compatible(z._type.shape, x._type.shape):
        raise ValueError(
            f"`logits` and `labels` must have the same shape, received ({x.shape} vs {z.shape})."
        )
    return z, x


@op
def softmax_cross_entropy_with_logits(
    labels: Any, logits: Any, axis: Any = -1, name: str | None = None
) -> Tensor:
    """Return the cross-entropy between the probabilities in `labels` and `softmax(logits)` along an axis."""
    z, x = _pair(labels, logits)
    wide = ew.widened(x)
    z = ew.cast(z, wide.dtype)
    if not (type(axis) is int and axis == -1):
        name = "softmax_cross_entropy_with_logits"
        z, wide = (ix.move_axis(t, as_axis(axis, rank_of(t), name), -1) for t in (z, wide))
    return ew.cast(cross_entropy(z, wide), x.dtype)


@op(labels=rank_like("logits", -1), logits=rank_like("labels", 1))
def sparse_softmax_cross_entropy_with_logits(labels: Any, logits: Any, name: str | None = None) -> Tensor:
    """Return the cross-entropy of `softmax(logits)` for labels that are class numbers."""
    z, x = _pair(labels, logits)
    if not rank_of(x) or not compatible(z._type.shape, ix.known_dims(x._type)[:-1]):
        raise ValueError(
            "`labels.shape` must equal `logits.shape` except for the last dimension."
            f" Received: labels.shape={z.shape} and logits.shape={x.shape}"
        )
    return ew.cast(sparse_cross_entropy(z, ew.widened(x)), x.dtype)


@fused
def sigmoid_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, name: str | None = None
) -> Tensor:
    """Return the cross-entropy between each label and the sigmoid of its logit."""
    z, x = _same_shaped(labels, logits)
    # The label is moved to the side where nothing large cancels.
    positive = x >= 0
    return ew.softplus(ew.select(positive, -x, x)) + x * ew.select(positive, 1 - z, -z)


@fused
def weighted_cross_entropy_with_logits(
    labels: Any, logits: Any, pos_weight: Any, name: str | None = None
) -> Tensor:
    """Like `sigmoid_cross_entropy_with_logits`, but positive labels count `pos_weight` times."""
    z, x = _same_shaped(labels, logits)
    return ew.add((1 - z) * ew.softplus(x), z * pos_weight * ew.softplus(-x))


def log_poisson_loss(
    targets: Any, log_input: Any, compute_full_loss: bool = False, name: str | None = None
) -> Tensor:
    """Return the Poisson loss for log rates. The full loss adds Stirling's estimate of `log(targets!)`."""
    z, x = _same_shaped(targets, log_input)
    loss = ew.exp(x) - x * z
    if not compute_full_loss:
        return loss
    small = (z >= 0) & (z <= 1)
    safe = ew.select(small, 1, z)
    return loss + ew.select(small, 0, safe * ew.log(safe) - safe + 0.5 * ew.log(2 * math.pi * safe))


@fused
@op(result=())
def l2_loss(t: Any, name: str | None = None) -> Tensor:
    """Return half the sum of the squares."""
    (x,) = ew.operands("l2_loss", ew.FLOATS, t)
    wide = ew.widened(x)
    return ew.cast(reduce(wide * wide, range(rank_of(x))) * 0.5, x.dtype)


EXPORTS = {
    "softmax_cross_entropy_with_logits": "nn.softmax_cross_entropy_with_logits",
    "sparse_softmax_cross_entropy_with_logits": "nn.sparse_softmax_cross_entropy_with_logits",
    "sigmoid_cross_entropy_with_logits": "nn.sigmoid_cross_entropy_with_logits",
    "weighted_cross_entropy_with_logits": "nn.weighted_cross_entropy_with_logits",
    "log_poisson_loss": "nn.log_poisson_loss",
    "l2_loss": "nn.l2_loss",
}
