"""`tf.test.compute_gradient`: a function's Jacobians by the tape and by finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace._src.api.gradients.tape import GradientTape
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.primitives.convert import convert


def _as_reals(x: Any) -> Array:
    """Return the elements as a vector, in which a complex number takes two places."""
    flat = np.array(convert(x)).ravel()
    return flat.view(flat.real.dtype)


def _like(reals: Array, x: Tensor) -> Tensor:
    return convert(reals.view(x.dtype.numpy).reshape(x._value.shape))


def _by_tape(f: Callable[..., Any], xs: list[Tensor]) -> tuple[Array, ...]:
    with GradientTape(persistent=True) as tape:
        tape.watch([x for x in xs if x.dtype.kind in "fc"])
        y = convert(f(*xs))
    outputs = _as_reals(y)
    jacobians = tuple(np.zeros((outputs.size, x.size), x.dtype) for x in map(_as_reals, xs))
    for row in range(outputs.size):
        seed = _like((np.arange(outputs.size) == row).astype(outputs.dtype), y)
        for jacobian, x, gradient in zip(jacobians, xs, tape.gradient(y, xs, seed)):
            if gradient is not None:
                if convert(gradient).shape != x.shape:
                    raise ValueError(f"The gradient has shape {convert(gradient).shape}, not {x.shape}.")
                jacobian[row] = _as_reals(gradient)
    return jacobians


def _by_differences(f: Callable[..., Any], xs: list[Tensor], position: int, rows: int, delta: float) -> Array:
    start = _as_reals(xs[position])
    jacobian = np.zeros((rows, start.size), start.dtype)

    def nudged(column: int, step: float) -> Array:
        reals = start.copy()
        reals[column] += step
        return _as_reals(f(*xs[:position], _like(reals, xs[position]), *xs[position + 1 :]))

    for column in range(start.size if xs[position].dtype.kind in "fc" else 0):
        jacobian[:, column] = (nudged(column, delta) - nudged(column, -delta)) / (2 * delta)
    return jacobian


def compute_gradient(
    f: Callable[..., Any], x: Sequence[Any], delta: float | None = None
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """Return the theoretical and the numerical Jacobians of `f(*x)`, one for each argument.

    Each has a row for each element of the result. A complex element counts as its two parts.
    """
    if not isinstance(x, (list, tuple)):
        raise ValueError(f"`x` must be a list or tuple of the arguments of `f`, not a {type(x).__name__}.")
    # Copies, so that a tensor which is given twice counts as two arguments.
    xs = [convert(np.array(convert(value))) for value in x]
    theoretical = _by_tape(f, xs)
    # A power of two adds no rounding of its own.
    step = 2.0**-10 if delta is None else delta
    return theoretical, tuple(_by_differences(f, xs, i, len(y), step) for i, y in enumerate(theoretical))


EXPORTS = {"compute_gradient": "test.compute_gradient"}
