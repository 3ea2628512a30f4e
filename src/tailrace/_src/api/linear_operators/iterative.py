"""The conjugate gradient method."""

from __future__ import annotations

from typing import Any, NamedTuple

from tailrace._src.api.array.creation import zeros_like
from tailrace._src.api.array.shaping import ensure_shape, shape
from tailrace._src.api.control.control_flow import while_loop
from tailrace._src.api.linear_operators import matrices as mx
from tailrace._src.api.linear_operators.base import LinearOperator
from tailrace._src.api.math.arithmetic import divide_no_nan
from tailrace._src.api.math.casts import conj, real
from tailrace._src.api.math.reductions import reduce_any, reduce_sum
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew


class CGState(NamedTuple):
    """Where the method stopped."""

    # The number of steps, the solution, its residual and the next direction.
    i: Tensor
    x: Tensor
    r: Tensor
    p: Tensor
    # The product of the residual and the preconditioned residual.
    gamma: Tensor


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return reduce_sum(conj(a) * b, -1)


def conjugate_gradient(
    operator: LinearOperator,
    rhs: Any,
    preconditioner: LinearOperator | None = None,
    x: Any = None,
    tol: float = 1e-05,
    max_iter: int = 20,
    name: str = "conjugate_gradient",
) -> CGState:
    """Solve `operator @ x == rhs` for a batch of vectors, with a self-adjoint, positive definite operator.

    It stops after `max_iter` steps, or when each residual is `tol` times the first. `preconditioner` is close
    to the inverse of `operator`, and `x` is the first guess.
    """
    if not operator._can_use_cholesky():
        raise ValueError("conjugate_gradient: expected a self-adjoint, positive definite operator.")

    def improved(residual: Tensor) -> Tensor:
        return residual if preconditioner is None else convert(preconditioner.matvec(residual))

    def size(residual: Tensor) -> Tensor:
        return ew.sqrt(real(_dot(residual, residual)))

    def step(i: Tensor, x: Tensor, r: Tensor, p: Tensor, gamma: Tensor) -> tuple[Tensor, ...]:
        image = operator.matvec(p)
        # A system that is solved exactly stays as it is while the rest of its batch goes on.
        stride = divide_no_nan(gamma, _dot(p, image))[..., None]
        x, r = x + stride * p, r - stride * image
        z = improved(r)
        new_gamma = _dot(r, z)
        return i + 1, x, r, z + divide_no_nan(new_gamma, gamma)[..., None] * p, new_gamma

    rhs = convert(rhs, hint=operator.dtype)
    if x is None:
        x, r = zeros_like(rhs), mx.spread(rhs, operator.batch_shape_tensor(), 1)
    else:
        x = convert(x, hint=operator.dtype)
        r = rhs - operator.matvec(x)
    p = improved(r)
    x, r = (mx.spread(vector, shape(p)[:-1], 1) for vector in (x, r))
    target = size(r) * tol
    state = (convert(0), x, r, p, _dot(r, p))
    # The operator may know less of the sizes than the vectors do.
    shapes = [value.shape for value in state]

    def body(*before: Tensor) -> list[Tensor]:
        return [ensure_shape(value, known) for value, known in zip(step(*before), shapes)]

    return CGState(
        *while_loop(
            lambda i, x, r, p, gamma: (i < max_iter) & reduce_any(size(r) > target), body, list(state)
        )
    )


EXPORTS = {"conjugate_gradient": "linalg.experimental.conjugate_gradient"}
