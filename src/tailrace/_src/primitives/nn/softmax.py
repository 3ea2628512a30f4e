"""Softmax and cross-entropy over the last axis: composites whose gradients are short and stable."""

from __future__ import annotations

from typing import Any

import numpy as np

from tailrace._src.core import dtypes, errors
from tailrace._src.core.dispatch import CallablePrimitive
from tailrace._src.core.errors import DTypeError, ShapeError
from tailrace._src.core.tensor import Array, Tensor, rank_of
from tailrace._src.core.types import TensorType, Type, broadcast_shapes, compatible, merge_shapes
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.batching import leading_axes
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.elementwise import FLOATS, common_dtype
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.math.sums import add_along
from tailrace._src.primitives.sizes import dim, dims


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


def _row_totals(x: Array) -> Any:
    return add_along(x, (x.ndim - 1,))[..., None].astype(x.dtype, copy=False)


def _shifted(x: Array) -> Any:
    return x - np.maximum.reduce(x, -1, keepdims=True, initial=-np.inf)


def _softmax(x: Array) -> Any:
    powers = np.exp(_shifted(x))
    return powers / _row_totals(powers)


def _log_softmax(x: Array) -> Any:
    shifted = _shifted(x)
    return shifted - np.log(_row_totals(np.exp(shifted)))


# Exponentiates and normalises along the last axis.
softmax: CallablePrimitive = CallablePrimitive(
    "softmax",
    _infer,
    _softmax,
    [lambda g, y, x: (g - _rows(g * y)) * y],
    expand=_expand_softmax,
    fuses_gradient=True,
    batch=leading_axes,
)
# Returns the logarithm of `softmax(x)`.
log_softmax: CallablePrimitive = CallablePrimitive(
    "log_softmax",
    _infer,
    _log_softmax,
    [lambda g, y, x: g - ew.exp(y) * _rows(g)],
    expand=_expand_log_softmax,
    fuses_gradient=True,
    batch=leading_axes,
)


def _infer_cross_entropy(labels: Type, logits: Type) -> TensorType:
    shape = broadcast_shapes(ix.known_dims(labels), _infer(logits).shape)
    assert shape is not None
    return TensorType(common_dtype([labels, logits]), shape[:-1])


def _each(g: Tensor) -> Tensor:
    return ix.insert_axes(g, [rank_of(g)])


# Returns the cross-entropy between each row of `labels` and the softmax of that row of `logits`.
cross_entropy: CallablePrimitive = CallablePrimitive(
    "cross_entropy",
    _infer_cross_entropy,
    lambda labels, logits: _row_totals(labels * -_log_softmax(logits))[..., 0],
    # As in TensorFlow, the gradient for the logits takes each row of labels to sum to one.
    gradient=[
        lambda g, y, labels, logits: ix.sum_like(_each(g) * -log_softmax(logits), labels),
        lambda g, y, labels, logits: ix.sum_like(_each(g) * (softmax(logits) - labels), logits),
    ],
    expand=lambda labels, logits: _rows(labels * -_expand_log_softmax(logits), keepdims=False),
    batch=ix.broadcasting,
    fuses_gradient=True,
)


_BAD_LABEL = "sparse_cross_entropy: Received a label value of {} which is outside the valid range of [0, {})"


def _infer_sparse(labels: Type, logits: Type) -> TensorType:
    rows = ix.known_dims(_infer(logits))[:-1]
    if not labels.dtype.is_integer:
        raise DTypeError(f"labels must be integers, not {labels.dtype.name}")
    if not compatible(ix.known_dims(labels), rows):
        raise ShapeError(f"labels of shape {labels.shape} do not fit logits of shape {logits.shape}")
    return TensorType(logits.dtype, merge_shapes(labels.shape, rows))


def _sparse(labels: Array, logits: Array) -> Any:
    classes = logits.shape[-1]
    if labels.size:
        for label in (labels.min(), labels.max()):
            if not 0 <= label < classes:
                raise errors.invalid(_BAD_LABEL.format(label, classes))
    rows = _log_softmax(logits).reshape(labels.size, classes)
    return 0 - rows[np.arange(labels.size), labels.ravel()].reshape(labels.shape)


def _is_labelled(labels: Tensor, logits: Tensor) -> Tensor:
    """Mark the labelled class of each row, having checked that there is one."""
    classes, axes = dim(logits, -1), range(rank_of(labels))
    for m, n in zip(dims(labels), dims(logits)):
        labels = require(labels, m is n or m == n, "sparse_cross_entropy: {} labels for {} rows", m, n)
    wide = ew.cast(labels, dtypes.int64)
    lowest, highest = reduce(wide, axes, "minimum"), reduce(wide, axes, "maximum")
    bad = ew.select(lowest < 0, lowest, highest)
    labels = require(labels, (lowest >= 0) & (highest < classes), _BAD_LABEL, bad, classes)
    # Narrow indices fill twice as many lanes.
    return _each(ew.cast(labels, dtypes.int32)) == ix.iota(classes, dtypes.int32)


def _expand_sparse(labels: Tensor, logits: Tensor) -> Tensor:
    shifted = logits - _rows(logits, "maximum")
    picked = _rows(ew.select(_is_labelled(labels, logits), shifted, 0), keepdims=False)
    return ew.log(_rows(ew.exp(shifted), keepdims=False)) - picked


def _sparse_gradient(g: Tensor, y: Tensor, labels: Tensor, logits: Tensor) -> Tensor:
    return _each(g) * (softmax(logits) - ew.cast(_is_labelled(labels, logits), logits.dtype))


# Not the cross-entropy of one-hot rows, which would give NaN for a class masked with minus infinity.
# Returns minus the log-softmax of each row of `logits`, at the class that its label names.
sparse_cross_entropy: CallablePrimitive = CallablePrimitive(
    "sparse_cross_entropy",
    _infer_sparse,
    _sparse,
    [None, _sparse_gradient],
    expand=_expand_sparse,
    checks_values=True,
    fuses_gradient=True,
)
