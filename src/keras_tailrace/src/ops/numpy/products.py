"""Ops that multiply and sum."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tailrace as tf
from keras_tailrace.src.ops.numpy import reductions, shaping
from keras_tailrace.src.tensors import cast, counting, floating, of_pair, promote, tensor
from tailrace import Tensor
from tailrace.experimental import numpy as tnp


def _factors(*values: Any) -> tuple[list[Tensor], Any]:
    """Return the operands of a product, and its dtype. Products of int8 are int32, as quantization needs."""
    factors = promote(*values)
    dtype = tf.int32 if factors[0].dtype is tf.int8 else factors[0].dtype
    return [counting(cast(x, dtype)) for x in factors], dtype


def _of_arrays(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Any, Any], Tensor]:
    """As in NumPy's products, a Python number does not yield to a narrow dtype."""

    def run(x1: Any, x2: Any) -> Tensor:
        dtype = promote(tensor(x1), tensor(x2))[0].dtype
        return function(tensor(x1, dtype), tensor(x2, dtype))

    return run


dot, inner, outer, vdot = map(_of_arrays, (tnp.dot, tnp.inner, tnp.outer, tnp.vdot))
tensordot, kron, cross = map(of_pair, (tnp.tensordot, tnp.kron, tnp.cross))


def matmul(x1: Any, x2: Any) -> Tensor:
    factors, dtype = _factors(x1, x2)
    return cast(tnp.matmul(*factors), dtype)


def einsum(subscripts: str, *operands: Any, **kwargs: Any) -> Tensor:
    factors, dtype = _factors(*operands)
    return cast(tf.einsum(subscripts, *factors), dtype)


def trace(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return reductions.sum(shaping.diagonal(x, offset, axis1, axis2), -1)


def slogdet(x: Any) -> tuple[Tensor, Tensor]:
    sign, logarithm = tf.linalg.slogdet(floating(x))
    return sign, logarithm
