"""Counter-based random numbers: element `i` of a draw is a hash of a key and `i`.

So a key gives the same numbers eagerly, compiled, and with any number of threads. All state is in
`next_key`; the rest is pure arithmetic, which fuses with whatever uses the numbers.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.context import context, current_line
from tailrace._src.core.dispatch import CallablePrimitive, apply
from tailrace._src.core.dtypes import DType
from tailrace._src.core.primitive import Effect, Primitive, Rule
from tailrace._src.core.tensor import Array, Cell, Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import assign, read
from tailrace._src.primitives.convert import constant, convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math import special
from tailrace._src.primitives.sizes import Size, product

KEY = TensorType(dtypes.uint64, ())

# The constants of SplitMix64 (Steele, Lea and Flood, 2014).
SPLITMIX = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
_GOLDEN, _FIRST, _SECOND = map(np.uint64, SPLITMIX)
# What one draw adds to the first word of a state. It is large, so that seed 2 is not seed 1 a draw later.
STRIDE = 0x2545F4914F6CDD1D
_PRECISION = {dtypes.bfloat16: 8, dtypes.float16: 11, dtypes.float32: 24, dtypes.float64: 53}


class _Kit(NamedTuple):
    """What a formula needs besides operators. One formula then both evaluates and expands a primitive."""

    counters: Rule
    shift: Rule
    cast: Rule
    log: Rule
    sqrt: Rule
    cos: Rule


_ARRAYS = _Kit(
    lambda shape: np.arange(math.prod(shape), dtype=np.uint64).reshape(shape),
    lambda x, count: x >> count,
    lambda x, dtype: x.astype(dtype.numpy, copy=False),
    np.log,
    np.sqrt,
    np.cos,
)
_TENSORS = _Kit(
    lambda shape: ew.cast(ix.reshape(ix.iota(product(shape)), shape), dtypes.uint64),
    ew.right_shift,
    ew.cast,
    ew.log,
    ew.sqrt,
    ew.cos,
)


def _hash(kit: _Kit, key: Any, counter: Any) -> Any:
    """SplitMix64. The key enters a second time, or all keys would give shifted copies of one stream."""
    z = counter * _GOLDEN + key
    z = (z ^ kit.shift(z, 30)) * _FIRST ^ key
    z = (z ^ kit.shift(z, 27)) * _SECOND
    return z ^ kit.shift(z, 31)


def _digest(kit: _Kit, words: Iterable[Any]) -> Any:
    return functools.reduce(lambda key, word: _hash(kit, key, word), words, _SECOND)


def _evaluate_key(words: Array) -> Any:
    return _digest(_ARRAYS, words.astype(np.uint64))


def _expand_key(words: Tensor) -> Tensor:
    words = ew.cast(words, dtypes.uint64)
    return _digest(_TENSORS, (ix.take(words, i) for i in range(len(words))))  # type: ignore[no-any-return]


# Returns the key that a vector of integers stands for. Its length must be known.
key_of: CallablePrimitive = CallablePrimitive(
    "key_of", lambda words: KEY, _evaluate_key, gradient=(), expand=_expand_key
)


def fold(key: Tensor, number: Any) -> Tensor:
    """Return another key for each integer, independent of what `key` itself draws."""
    return key_of(ix.stack([key, ew.cast(convert(number), dtypes.uint64)]))


@functools.cache
def _step(length: int) -> Array:
    return np.array([STRIDE] + [0] * (length - 1), np.int64)


def _evaluate_next_key(cell: Cell) -> Any:
    state = cell.get()
    # No other draw, eager or compiled, may see the same state.
    while not cell.replace(state, state + _step(len(state))):
        state = cell.get()
    return _evaluate_key(state)


def _expand_next_key(cell: Tensor) -> Tensor:
    state = read(cell)
    assign(cell, state + constant(_step(len(state)), dtypes.int64))
    return _expand_key(state)


NEXT_KEY = Primitive(
    "next_key",
    lambda cell: KEY,
    _evaluate_next_key,
    gradient=(),
    expand=_expand_next_key,
    effect=Effect.READ | Effect.WRITE,
)


def next_key(cell: Tensor) -> Tensor:
    """Advance a state, a cell with a vector of int64, and return a key. Not for use inside an `@op`."""
    if context.state_log is not None and context.builder is None:
        # By line, because a rerun makes no draws for initial values.
        key: Tensor = context.state_log.value(cell, lambda: apply(NEXT_KEY, cell), current_line())
        return key
    return apply(NEXT_KEY, cell)


def _fraction(kit: _Kit, word: Any, precision: int, dtype: DType) -> Any:
    """Turn the top bits of each word into a number in [0, 1)."""
    # Processors convert signed and narrow integers fastest.
    whole = kit.cast(kit.shift(word, 64 - precision), dtypes.int32 if precision < 32 else dtypes.int64)
    return kit.cast(whole, dtype) * 2.0**-precision


def _bits(kit: _Kit, key: Any, shape: Sequence[Size], dtype: DType) -> Any:
    return kit.cast(_hash(kit, key, kit.counters(shape)), dtype)


def _uniform(kit: _Kit, key: Any, shape: Sequence[Size], dtype: DType) -> Any:
    wide = dtype if dtype is dtypes.float64 else dtypes.float32
    return kit.cast(_fraction(kit, _hash(kit, key, kit.counters(shape)), _PRECISION[dtype], wide), dtype)


def _normal(kit: _Kit, key: Any, shape: Sequence[Size], dtype: DType) -> Any:
    """The Box-Muller transform. The radius is kept off zero, so that its logarithm is finite."""
    word = _hash(kit, key, kit.counters(shape))
    if dtype is dtypes.float64:
        radius = _fraction(kit, word, 53, dtype) + 2.0**-54
        turn = _fraction(kit, _hash(kit, key, word), 53, dtype)
    else:
        radius = _fraction(kit, word, 31, dtypes.float32) + 2.0**-32
        turn = _fraction(kit, word * 2**32, 24, dtypes.float32)
    return kit.cast(kit.sqrt(abs(kit.log(radius)) * 2.0) * kit.cos(turn * (2 * math.pi)), dtype)


def polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """Evaluate a polynomial, given from its constant term up, for any value that has `+` and `*`."""
    return functools.reduce(lambda total, coefficient: total * x + coefficient, reversed(coefficients))


def _sampler(name: str, formula: Rule) -> Callable[[Tensor, Sequence[Size], DType], Tensor]:
    primitive = Primitive(
        name,
        lambda key, shape, dtype: TensorType(dtype, ix.check_sizes(shape)),
        functools.partial(formula, _ARRAYS),
        gradient=(),
        expand=functools.partial(formula, _TENSORS),
        sizes=("shape",),
    )
    return lambda key, shape, dtype: apply(primitive, key, shape=tuple(shape), dtype=dtype)


# Each takes a key, sizes and a dtype: integers of any value, floats in [0, 1), and standard normal floats.
bits = _sampler("random_bits", _bits)
uniform = _sampler("random_uniform", _uniform)
normal = _sampler("random_normal", _normal)


def gamma_draw_slope(alpha: Tensor, y: Tensor) -> Tensor:
    """A draw `y` moves with `alpha` so as to keep its quantile (Figurnov, Mohamed and Mnih, 2018)."""
    density = ew.exp((alpha - 1) * ew.log(y) - y - special.gammaln(alpha))
    return -special.gammainc_by_shape(alpha, y) / density


# Returns draws from gamma distributions as they are, but differentiable in their concentrations.
moving_with_alpha = ew.elementwise(
    "gamma_draw",
    lambda draw, alpha: np.broadcast_arrays(draw, alpha)[0],
    [None, lambda g, y, draw, alpha: g * gamma_draw_slope(alpha, y)],
    ew.FLOATS,
    expand=lambda draw, alpha: draw,
)
