"""Draws from the gamma, Poisson and binomial distributions, whose parameters may differ for each element.

They are worked out in float64, by the methods of `primitives/math/draws.py`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.api.random.samplers import dtype_for
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import CallablePrimitive
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.rank_rules import sizes_of
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import draws, random
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import Size, as_sizes, broadcast_sizes, dims

_WIDE = dtypes.float64


def _wide(parameter: Any) -> Tensor:
    return ew.cast(convert(parameter, None, _WIDE), _WIDE)


def _result_shape(shape: Any, parameters: Sequence[Tensor], whole: bool) -> tuple[Size, ...]:
    """`shape` is that of the whole result, or else only the part that comes before the parameters' axes."""
    return as_sizes(shape) + (() if whole else broadcast_sizes(*map(dims, parameters)))


def _draw(primitive: CallablePrimitive, key: Tensor, shape: Sequence[Size], *parameters: Tensor) -> Tensor:
    """Give each element a random word. The parameters must broadcast to `shape`."""
    return primitive(
        random.bits(key, shape, dtypes.uint64),
        *(ix.broadcast(ew.stop_gradient(x), shape) for x in parameters),
    )


@op(shape=1)
def gamma(key: Tensor, shape: Any, alpha: Any, beta: Any, dtype: Any, whole: bool) -> Tensor:
    """Draw from gamma distributions. A draw too small for the dtype becomes its smallest normal number."""
    dtype = dtype_for("random.gamma", dtype)
    alpha, beta = (_wide(convert(p, dtype)) for p in (alpha, 1 if beta is None else beta))
    sizes = _result_shape(shape, [alpha, beta], whole)
    alpha = ix.broadcast(alpha, sizes)
    standard = ew.maximum(_draw(draws.gamma, key, sizes, alpha), dtypes.float_info(_WIDE).tiny)
    scaled = random.moving_with_alpha(standard, alpha) / beta
    return ew.maximum(ew.cast(scaled, dtype), dtypes.float_info(dtype).tiny)


@op(shape=1)
def poisson(key: Tensor, shape: Any, lam: Any, dtype: Any, whole: bool) -> Tensor:
    """Draw from Poisson distributions. A rate that is not positive gives 0."""
    dtype, rate = dtype_for("random.poisson", dtype, ew.REALS), _wide(lam)
    return ew.cast(_draw(draws.poisson, key, _result_shape(shape, [rate], whole), rate), dtype)


@op(result=sizes_of("shape"))
def binomial(key: Tensor, shape: Any, counts: Any, probs: Any, dtype: Any) -> Tensor:
    """Draw from binomial distributions. Counts are rounded down, and chances are clipped to [0, 1]."""
    dtype = dtype_for("random.binomial", dtype, ew.REALS)
    return ew.cast(_draw(draws.binomial, key, as_sizes(shape), _wide(counts), _wide(probs)), dtype)
