"""Assertions about shapes. What is known while tracing raises ValueError; the rest is checked by the run."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

from tailrace._src.api.debugging.assertions import assert_that, complaint
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.sizes import Size, as_size, as_sizes, dim


@op(result=())
def _later_rank(x: Tensor) -> Tensor:
    return convert(rank_of(x), dtypes.int64)


def _dim_or_one(x: Tensor, axis: int) -> Size:
    # A scalar counts as a vector of one element, and any other wrong rank has been reported by then.
    return dim(x, axis) if -rank_of(x) <= axis < rank_of(x) else 1


@op(result=())
def _later_dim(x: Tensor, axis: int) -> Tensor:
    return convert(_dim_or_one(x, axis), dtypes.int64)


def _rank(x: Tensor) -> Size:
    return _later_rank(x) if x._type.shape is None else rank_of(x)


def _expect(holds: Any, message: Any, problem: str, *sizes: Size) -> None:
    """Fail with `problem`, whose `{}` take the sizes, unless a condition on them holds."""
    if holds is False:
        raise ValueError(complaint(message, problem.format(*sizes)))
    if holds is not True:
        assert_that(holds, message, problem.format, *(convert(n, dtypes.int64) for n in sizes))


def _received(x: Tensor) -> str:
    return f"Received rank {{}}, shape {x.shape}"


def assert_rank(x: Any, rank: Any, message: Any = None, name: str | None = None) -> None:
    """Fail unless `x` has this rank."""
    x, rank = convert(x), as_size(rank)
    _expect(_rank(x) == rank, message, f"Tensor must have rank {{}}.  {_received(x)}", rank, _rank(x))


def assert_rank_at_least(x: Any, rank: Any, message: Any = None, name: str | None = None) -> None:
    """Fail unless `x` has this rank or a higher one."""
    x, rank = convert(x), as_size(rank)
    _expect(
        _rank(x) >= rank, message, f"Tensor must have rank at least {{}}.  {_received(x)}", rank, _rank(x)
    )


def assert_rank_in(x: Any, ranks: Any, message: Any = None, name: str | None = None) -> None:
    """Fail unless `x` has one of these ranks."""
    x, ranks = convert(x), as_sizes(ranks)
    holds = functools.reduce(operator.or_, (_rank(x) == rank for rank in ranks), False)
    problem = f"Tensor must have rank in ({', '.join(['{}'] * len(ranks))}).  {_received(x)}"
    _expect(holds, message, problem, *ranks, _rank(x))


def _is_any_number(symbol: Any) -> bool:
    return symbol is ... or (isinstance(symbol, str) and symbol == "*")


def assert_shapes(
    shapes: Any, data: Any = None, summarize: int | None = None, message: Any = None, name: str | None = None
) -> None:
    """Fail unless each tensor of some (tensor, shape) pairs has its shape.

    A shape holds sizes, and symbols that must stand for one size throughout. None and "." match any size,
    and a leading `...` or "*" any outer axes. A scalar also counts as a vector of length 1.
    """
    known: dict[Any, tuple[Size, str]] = {}
    for position, (value, shape) in enumerate(shapes.items() if isinstance(shapes, Mapping) else shapes):
        if shape is None:
            continue
        x = convert(value)
        symbols: Sequence[Any] = as_sizes(shape) if isinstance(shape, Tensor) else list(shape)
        open_ended = bool(symbols) and _is_any_number(symbols[0])
        symbols = symbols[1:] if open_ended else symbols
        if any(map(_is_any_number, symbols)):
            raise ValueError("`...` and '*' may only come first in a shape.")
        if len(symbols) <= 1 and not open_ended:
            assert_rank_in(x, [0, 1], message)
            if not symbols and x._type.shape != ():
                symbols = [1]
        elif len(symbols) > 1:
            (assert_rank_at_least if open_ended else assert_rank)(x, len(symbols), message)
        for axis, symbol in enumerate(symbols, -len(symbols)):
            if symbol is None or (isinstance(symbol, str) and symbol == "."):
                continue
            size = _later_dim(x, axis) if x._type.shape is None else _dim_or_one(x, axis)
            where = f"tensor {position} dimension {axis if open_ended else axis + len(symbols)}"
            if isinstance(symbol, str) and symbol.isdigit():
                symbol = int(symbol)
            if isinstance(symbol, Tensor) or hasattr(symbol, "__index__"):
                wanted, origin = as_size(symbol), "explicitly"
            else:
                wanted, origin = known.setdefault(symbol, (size, f"by {where}"))
            if wanted is not size:
                problem = (
                    f"Specified {origin}.  {where.capitalize()} must have size {{}}.  Received size {{}}"
                )
                _expect(size == wanted, message, problem, wanted, size)


EXPORTS = {
    "assert_rank": "assert_rank debugging.assert_rank",
    "assert_rank_at_least": "debugging.assert_rank_at_least",
    "assert_rank_in": "debugging.assert_rank_in",
    "assert_shapes": "debugging.assert_shapes",
}
