"""Activation functions."""

from __future__ import annotations

import math
from typing import Any

from tailrace._src.api.array import shortcuts
from tailrace._src.autodiff.fused import fused
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import CallablePrimitive
from tailrace._src.core.shortcuts import shortcut
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.nn import softmax as rows
from tailrace._src.primitives.sizes import as_axis

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


@shortcut(shortcuts.relu)
def relu(features: Any, name: str | None = None) -> Tensor:
    """Return `max(features, 0)`."""
    return ew.relu(features)


@fused
def relu6(features: Any, name: str | None = None) -> Tensor:
    """Return `min(max(features, 0), 6)`."""
    x = ew.relu(features)
    return ew.select(x >= 6, 6, x)


@fused
def leaky_relu(features: Any, alpha: Any = 0.2, name: str | None = None) -> Tensor:
    """Multiply the elements that are not positive by `alpha`. Integers become float32."""
    x = convert(features)
    x = ew.cast(x, dtypes.float32) if x.dtype.is_integer else x
    return ew.select(x > 0, x, x * ew.cast(convert(alpha, None, x.dtype), x.dtype))


@op
def crelu(features: Any, axis: Any = -1, name: str | None = None) -> Tensor:
    """Join `relu(features)` and `relu(-features)` along an axis."""
    x = convert(features)
    return ew.relu(ix.concat([x, -x], as_axis(axis, rank_of(x), "crelu")))


def _exponential_below_zero(x: Tensor, alpha: float) -> Tensor:
    # The inner select keeps an overflow on the side that is not taken out of the gradient.
    negative = x < 0
    return ew.select(negative, alpha * ew.expm1(ew.select(negative, x, 0)), x)


@fused
def elu(features: Any, name: str | None = None) -> Tensor:
    """Return `exp(features) - 1` below zero, and `features` elsewhere."""
    (x,) = ew.operands("elu", ew.FLOATS, features)
    return _exponential_below_zero(x, 1.0)


@fused
def selu(features: Any, name: str | None = None) -> Tensor:
    """Return the exponential linear unit, scaled to keep zero mean and unit variance."""
    (x,) = ew.operands("selu", ew.FLOATS, features)
    return SELU_SCALE * _exponential_below_zero(x, SELU_ALPHA)


@fused
def softsign(features: Any, name: str | None = None) -> Tensor:
    """Return `features / (abs(features) + 1)`."""
    (x,) = ew.operands("softsign", ew.FLOATS, features)
    return x / (abs(x) + 1)


@fused
def silu(features: Any, beta: Any = 1.0) -> Tensor:
    """Return `features * sigmoid(beta * features)`, also called swish."""
    x = convert(features)
    if isinstance(beta, (int, float)) and beta == 1:
        return x * ew.sigmoid(x)
    return x * ew.sigmoid(ew.cast(convert(beta), x.dtype) * x)


@fused
def gelu(features: Any, approximate: bool = False, name: str | None = None) -> Tensor:
    """Weigh each element by the normal distribution function at it, or by a tanh that is close to that."""
    x = convert(features)
    if not x.dtype.is_floating:
        raise ValueError(f"`features` must be floating-point, but has dtype {x.dtype.name}.")
    if approximate:
        return 0.5 * x * (1 + ew.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))))
    return 0.5 * x * ew.erfc(x * -math.sqrt(0.5))


@op(result="logits")
def _along(function: CallablePrimitive, logits: Tensor, axis: Any) -> Tensor:
    x = ew.widened(logits)
    if axis is None:
        return ew.cast(function(x), logits.dtype)
    axis = as_axis(axis, rank_of(x), function.name)
    return ew.cast(ix.move_axis(function(ix.move_axis(x, axis, -1)), -1, axis), logits.dtype)


def softmax(logits: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """Exponentiate, and scale to a sum of one along an axis, by default the last."""
    return _along(rows.softmax, convert(logits), axis)


def log_softmax(logits: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """Return the logarithm of `softmax`, computed without overflow."""
    return _along(rows.log_softmax, convert(logits), axis)


EXPORTS = {
    "relu": "nn.relu",
    "relu6": "nn.relu6",
    "leaky_relu": "nn.leaky_relu",
    "crelu": "nn.crelu",
    "elu": "nn.elu",
    "selu": "nn.selu",
    "softsign": "nn.softsign math.softsign",
    "silu": "nn.silu nn.swish",
    "gelu": "nn.gelu",
    "softmax": "nn.softmax math.softmax",
    "log_softmax": "nn.log_softmax math.log_softmax",
}
