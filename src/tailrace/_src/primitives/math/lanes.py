"""Algorithms whose branches and loops differ from element to element, written once for every back end.

Such an algorithm takes a `Lanes`, and values that have Python's operators but for `==`, `**` and `>>`. Its
numbers are float64 and its words uint64. Native code's `Lanes` is in `native/codegen/math/draws.py`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.primitive import Rule
from tailrace._src.core.tensor import Array, Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.control_flow import loop
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import broadcast_sizes, dims

# NumPy works on this many elements at a time, so that its temporaries stay in the cache.
_BLOCK = 8192


class Lanes(Protocol):
    """What an algorithm needs besides operators."""

    def apply(self, function: ew.Elementwise, x: Any) -> Any:
        """Apply a function of one number."""

    def select(self, condition: Any, x: Any, y: Any) -> Any:
        """Return `x` where `condition` holds and `y` elsewhere."""

    def shift(self, word: Any, count: int) -> Any:
        """Shift words to the right."""

    def number(self, word: Any) -> Any:
        """Convert words below 2**53 to numbers."""

    def where(self, wanted: Any, method: Rule, word: Any, numbers: Sequence[Any], otherwise: Any) -> Any:
        """Return `method(self, word, *numbers)` where it is `wanted`.

        Other lanes may run it too, with NaN for their numbers. It must then end at once.
        """

    def repeat(self, step: Rule, fixed: Sequence[Any], state: Sequence[Any]) -> Any:
        """Run `again, result, *state = step(*fixed, *state)`, and return each lane's last `result`.

        A lane's last step is the first whose `again` is false. `fixed` starts with a number.
        """


class _Arrays:
    """NumPy's vectors, from which the elements that need no more work are taken out."""

    def apply(self, function: ew.Elementwise, x: Array) -> Any:
        return function.evaluate(x)

    def select(self, condition: Array, x: Any, y: Any) -> Any:
        return np.where(condition, x, y)

    def shift(self, word: Array, count: int) -> Any:
        return word >> count

    def number(self, word: Array) -> Any:
        return word.view(np.int64).astype(np.float64)

    def where(
        self, wanted: Array, method: Rule, word: Array, numbers: Sequence[Array], otherwise: Array
    ) -> Any:
        (places,) = wanted.nonzero()
        if len(places) == len(wanted):
            return method(self, word, *numbers)
        result = otherwise.copy()
        if len(places):
            result[places] = method(self, word[places], *(x[places] for x in numbers))
        return result

    def repeat(self, step: Rule, fixed: Sequence[Array], state: Sequence[Array]) -> Array:
        results, places = np.empty_like(fixed[0]), np.arange(len(fixed[0]))
        while len(places):
            again, result, *state = step(*fixed, *state)
            results[places] = result
            (left,) = again.nonzero()
            if len(left) < len(places):
                places, fixed, state = places[left], [x[left] for x in fixed], [x[left] for x in state]
        return results


class _Tensors:
    """Other primitives, for a back end with no loop of its own for each element. Shapes stay as they are."""

    def apply(self, function: ew.Elementwise, x: Tensor) -> Tensor:
        return function(x)

    def select(self, condition: Tensor, x: Any, y: Any) -> Tensor:
        return ew.select(condition, x, y)

    def shift(self, word: Tensor, count: int) -> Tensor:
        return ew.right_shift(word, count)

    def number(self, word: Tensor) -> Tensor:
        return ew.cast(ew.cast(word, dtypes.int64), dtypes.float64)

    def where(
        self, wanted: Tensor, method: Rule, word: Tensor, numbers: Sequence[Tensor], otherwise: Tensor
    ) -> Tensor:
        found = method(self, word, *(ew.select(wanted, x, math.nan) for x in numbers))
        return ew.select(wanted, found, otherwise)

    def repeat(self, step: Rule, fixed: Sequence[Tensor], state: Sequence[Tensor]) -> Tensor:
        def body(_: Tensor, results: Tensor, waiting: Tensor, *state: Tensor) -> list[Tensor]:
            again, result, *following = step(*fixed, *state)
            results, waiting = ew.select(waiting, result, results), waiting & again
            return [reduce(waiting, range(rank_of(waiting)), "maximum"), results, waiting, *following]

        true = convert(True)
        return loop(body, [true, ix.full_like(fixed[0]), ix.broadcast(true, dims(fixed[0])), *state])[1]


def on_arrays(algorithm: Rule, *operands: Array) -> Array:
    """Run an algorithm with NumPy."""
    operands = tuple(np.broadcast_arrays(*operands))
    flat, result = [x.reshape(-1) for x in operands], np.empty(operands[0].size, np.float64)
    for start in range(0, len(result), _BLOCK):
        block = slice(start, start + _BLOCK)
        result[block] = algorithm(_Arrays(), *(x[block] for x in flat))
    return result.reshape(operands[0].shape)


def on_tensors(algorithm: Rule, *operands: Tensor) -> Any:
    """Run an algorithm with other primitives."""
    shape = broadcast_sizes(*map(dims, operands))
    return algorithm(_Tensors(), *(ix.broadcast(x, shape) for x in operands))
