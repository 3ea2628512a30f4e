"""Softmax and cross-entropy over the last axis: composites whose gradients are short and stable."""

from __future__ import annotations

from tailrace._src.core.dispatch import apply
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.core.types import TensorType, Type, broadcast_shapes
from tailrace._src.primitives import elementwise as ew
from tailrace._src.primitives import indexing as ix
from tailrace._src.primitives.elementwise import FLOATS, common_dtype
from tailrace._src.primitives.reductions import reduce


def _rows(x: Tensor, combine: str = "add", keepdims: bool = True) -> Tensor:
    return reduce(x, [rank_of(x) - 1], combine, keepdims)


def _infer(x: Type) -> TensorType:
    if not ix.known_dims(x):
        raise ShapeError("logits must have rank 1 or more")
    return TensorType(common_dtype([x], FLOATS), x.shape)


def _expand_softmax(x: Tensor) -> Tensor:
    powers = ew.exp(x - _rows(x, "maximum"))
    return powers * (1 / _rows(powers))


def _expand_log_softmax(x: Tensor) -> Tensor:
    shifted = x - _rows(x, "maximum")
    return shifted - ew.log(_rows(ew.exp(shifted)))


SOFTMAX = Primitive(
    "softmax", _infer, gradient=[lambda g, y, x: (g - _rows(g * y)) * y], expand=_expand_softmax
)
LOG_SOFTMAX = Primitive(
    "log_softmax", _infer, gradient=[lambda g, y, x: g - ew.exp(y) * _rows(g)], expand=_expand_log_softmax
)


def softmax(x: Tensor) -> Tensor:
    """Exponentiate and normalise along the last axis."""
    return apply(SOFTMAX, x)  # type: ignore[no-any-return]


def log_softmax(x: Tensor) -> Tensor:
    """Return the logarithm of `softmax(x)`."""
    return apply(LOG_SOFTMAX, x)  # type: ignore[no-any-return]


def _infer_cross_entropy(labels: Type, logits: Type) -> TensorType:
    shape = broadcast_shapes(ix.known_dims(labels), _infer(logits).shape)
    assert shape is not None
    return TensorType(common_dtype([labels, logits]), shape[:-1])


def _each(g: Tensor) -> Tensor:
    return ix.insert_axes(g, [rank_of(g)])


CROSS_ENTROPY = Primitive(
    "cross_entropy",
    _infer_cross_entropy,
    # As in TensorFlow, the gradient for the logits takes each row of labels to sum to one.
    gradient=[
        lambda g, y, labels, logits: ix.sum_like(_each(g) * -log_softmax(logits), labels),
        lambda g, y, labels, logits: ix.sum_like(_each(g) * (softmax(logits) - labels), logits),
    ],
    expand=lambda labels, logits: _rows(labels * -_expand_log_softmax(logits), keepdims=False),
)


def cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
    """Return the cross-entropy between each row of `labels` and the softmax of that row of `logits`."""
    return apply(CROSS_ENTROPY, labels, logits)  # type: ignore[no-any-return]
