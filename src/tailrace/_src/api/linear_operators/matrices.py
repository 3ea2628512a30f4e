"""What operators do to their tensors. All of it works before ranks and sizes are known."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tailrace._src.api.array.shaping import shape, squeeze
from tailrace._src.api.debugging.assertions import assert_that
from tailrace._src.api.linalg.structure import adjoint, diag_part, set_diag
from tailrace._src.api.math.casts import cast, conj
from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.linalg import solvers
from tailrace._src.primitives.linalg.matmul import broadcast_batches
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import as_sizes, broadcast_sizes, dim, dims, expect_same
from tailrace._src.values.module import Module
from tailrace._src.values.variable import Variable

# Gives the length of an axis of a tensor or an operator: `static_length` or `length`.
Measure = Callable[[Any, int], Any]


def is_reference(value: Any) -> bool:
    """Whether a value is a variable, or a module that is converted to a tensor each time it is used."""
    if isinstance(value, Module):
        return hasattr(value, "dtype") and hasattr(value, "shape")
    return isinstance(value, Variable)


def kept(value: Any, name: str, rank: int, dtype: DType | None = None) -> Any:
    """Return an argument of `rank` axes or more as an operator keeps it, which leaves a variable unread."""
    if not is_reference(value):
        value = convert(value, hint=dtype)
    if dtype is not None and value.dtype != dtype:
        raise TypeError(f"`{name}` must have dtype {dtype.name}, not {value.dtype.name}.")
    found = TensorShape(value.shape).rank
    if found is not None and found < rank:
        raise ValueError(f"`{name}` must have at least {rank} dimensions, but its shape is {value.shape}.")
    return value


def inexact(dtype: DType, name: str) -> DType:
    """Return a dtype if it is real or complex floating point."""
    if not (dtype.is_floating or dtype.is_complex):
        raise TypeError(f"`{name}` must have a floating-point or complex dtype, not {dtype.name}.")
    return dtype


def shape_tensor(x: Any) -> Tensor:
    """Return the shape of a tensor or an operator. A variable whose shape is known is not read."""
    if hasattr(x, "shape_tensor"):
        return convert(x.shape_tensor())
    known = TensorShape(x.shape)
    return sizes_tensor(known.as_list()) if known.is_fully_defined() else shape(x)


def sizes_tensor(sizes: Any) -> Tensor:
    """Return integers and scalar tensors as an int32 vector."""
    return ix.size_tensor(as_sizes(sizes), dtypes.int32)


def static_length(x: Any, axis: int) -> int | None:
    """Return the length of an axis, if it is known while tracing."""
    known = TensorShape(x.shape)
    return None if known.rank is None else known.as_list()[axis]


def length(x: Any, axis: int) -> Any:
    """Return the length of an axis: an integer if it is known, or else an int32 scalar."""
    known = static_length(x, axis)
    return cast(shape_tensor(x)[axis], dtypes.int32) if known is None else known


def total(terms: Iterable[Any]) -> Any:
    """Add tensors or lengths. The sum is None if one of them is."""
    terms = list(terms)
    return None if any(x is None for x in terms) else functools.reduce(operator.add, terms)


def product(factors: Iterable[Any]) -> Any:
    """Multiply tensors or lengths. The product is None if one of them is."""
    factors = list(factors)
    return None if any(x is None for x in factors) else functools.reduce(operator.mul, factors or [1])


def agreed(lengths: Sequence[Any]) -> Any:
    """Return the best known of some lengths that are equal."""
    return next((n for n in lengths if isinstance(n, int)), lengths[0])


def check_lengths(lengths: Iterable[int | None], what: str) -> None:
    """Raise ValueError if those lengths that are known differ."""
    known = [n for n in lengths if n is not None]
    if len(set(known)) > 1:
        raise ValueError(f"Dimensions are not compatible: {what} must be equal, but they are {known}.")


@op(result="x")
def with_length(x: Tensor, axis: int, count: Any) -> Tensor:
    """Return `x` if an axis has this length, which keeps an axis of one from broadcasting."""
    return expect_same(
        x, [dim(x, axis)], as_sizes(count), "LinearOperator", "the sizes of argument and operator"
    )


@op
def regrouped(x: Tensor, count: int, sizes: Sequence[Any]) -> Tensor:
    """Reshape the last `count` axes to `sizes`."""
    return ix.reshape(x, dims(x)[: rank_of(x) - count] + as_sizes(sizes))


@op
def swapped(x: Tensor, source: int, target: int) -> Tensor:
    """Move an axis. Both places count from the end."""
    return ix.move_axis(x, source % rank_of(x), target % rank_of(x))


@op
def spread(x: Tensor, batch: Any, rank: int) -> Tensor:
    """Broadcast all but the last `rank` axes against a batch shape."""
    cut = rank_of(x) - rank
    return ix.broadcast(x, broadcast_sizes(dims(x)[:cut], as_sizes(batch)) + dims(x)[cut:])


@op
def joined(parts: Sequence[Tensor], axis: int, rank: int) -> Tensor:
    """Concatenate along one of the last `rank` axes, and broadcast those before them."""
    batch = broadcast_sizes(*(dims(x)[:-rank] for x in parts))
    return ix.concat([spread(x, batch, rank) for x in parts], len(batch) + rank + axis)


@op
def solved(matrix: Tensor, rhs: Tensor) -> Tensor:
    """Solve dense systems whose batches broadcast. One matrix is factorised once for all of `rhs`."""
    if rank_of(matrix) == 2 < rank_of(rhs):
        return solvers.side_by_side(lambda sides: solvers.solve(matrix, sides), rhs, rank_of(rhs) - 2)
    return solvers.solve(*broadcast_batches(matrix, rhs))


def oriented(x: Tensor, is_adjoint: bool) -> Tensor:
    """Return matrices, or their adjoints."""
    return adjoint(x) if is_adjoint else x


def conjugated(x: Tensor, is_adjoint: bool) -> Tensor:
    """Return numbers, or their conjugates."""
    return conj(x) if is_adjoint else x


def plus_diagonal(x: Tensor, diagonal: Tensor) -> Tensor:
    """Add to the diagonals of matrices, and broadcast the batches."""
    sums = diag_part(x) + diagonal
    return set_diag(spread(x, shape(sums)[:-1], 2), sums)


def log_abs(x: Tensor) -> Any:
    """Return the logarithms of magnitudes, in the dtype of `x`."""
    return cast(ew.log(abs(x)), x.dtype)


def insist(holds: Tensor, message: str) -> None:
    """Raise InvalidArgumentError unless every element holds."""
    assert_that(holds, None, lambda: message)


def only_column(x: Tensor) -> Tensor:
    """Return matrices of one column as vectors."""
    return squeeze(x, -1)
