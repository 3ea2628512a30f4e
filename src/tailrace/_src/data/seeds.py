"""Where the random numbers of a dataset come from: a key for each stage, pass and lap."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from tailrace._src.api.random import seeds
from tailrace._src.core import dtypes
from tailrace._src.core.arrays import QUIET
from tailrace._src.core.context import context, undistributed, using
from tailrace._src.data.chunks import Element
from tailrace._src.data.parts import Part
from tailrace._src.data.stages import ENDLESS, At, Stage
from tailrace._src.primitives.control.effects import assign, read
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math import random
from tailrace._src.primitives.sizes import Size, as_size, larger
from tailrace._src.values import streams
from tailrace._src.values.variable import Variable

# A stream hashes this many numbers at once, as NumPy's cost is mostly per call.
_NUMBERS_AT_ONCE = 256

_P = TypeVar("_P", bound=Part)


def mix(key: Any, number: Any) -> Any:
    """Hash a key with integers, to int64 that are not negative. Eagerly they are Python's or NumPy's."""
    if context.builder is not None:
        words = (ew.cast(convert(x, dtypes.int64), dtypes.uint64) for x in (key, number))
        return ew.cast(ew.right_shift(random._hash(random._TENSORS, *words), 1), dtypes.int64)
    arrays = (np.asarray(x, np.int64).view(np.uint64) for x in (key, number))
    mixed = (QUIET.copy().run(random._hash, random._ARRAYS, *arrays) >> 1).astype(np.int64)
    return mixed if mixed.ndim else int(mixed)


def counter() -> Variable:
    """Return a count of 0. In a graph it starts again each time that the graph gets here."""
    with using(None), undistributed():
        count = Variable(np.zeros((), np.int64), trainable=False)
    if context.builder is not None:
        assign(count._handle, convert(0, dtypes.int64))
    return count


@dataclasses.dataclass(eq=False)
class Seed(Part):
    """The source of a stage's random numbers."""

    key: Size
    # Whether each pass gets other numbers, and how many passes have begun. An opened seed does not count.
    renews: bool
    passes: Variable | None
    sizes = ("key",)
    is_random = True

    @classmethod
    def of(cls, seed: Any, renews: bool = True) -> Seed:
        """Combine a stage's own seed with the global one. With none, draw from the global stream."""
        if seed is None:
            key = as_size(ew.cast(seeds.stateful_key(None), dtypes.int64))
        else:
            key = mix(int(streams.words(streams.global_seed())[0]), as_size(seed))
        return cls(key, renews, counter() if renews else None)

    def opened(self) -> Seed:
        if self.passes is None:
            return self
        number = as_size(read(self.passes._handle))
        assign(self.passes._handle, convert(number + 1, dtypes.int64))
        return Seed(mix(self.key, number), True, None)

    def next_pass(self) -> int:
        """Return the number that the next eager pass will have."""
        return 0 if self.passes is None else int(self.passes._handle.get())

    def of_lap(self, lap: Any) -> Any:
        """Return the key for a lap of this pass."""
        return mix(self.key, lap if self.renews else 0)

    def numbers(self) -> Iterator[int]:
        """Begin an eager pass, and give `mix(key, i)` for each `i`."""
        key = self.opened().of_lap(0)
        offsets, starts = np.arange(_NUMBERS_AT_ONCE), itertools.count(0, _NUMBERS_AT_ONCE)
        return itertools.chain.from_iterable(mix(key, start + offsets).tolist() for start in starts)


class DrawSeed(Seed):
    """The source of a function's draws that name one seed."""


def with_seeds(part: _P, change: Callable[[Seed], Seed], stop_at: Any = ()) -> _P:
    """Return a tree with `change(seed)` for each seed in the order of `below`, except under a `stop_at`."""

    def visit(_: str, x: Any) -> Any:
        if isinstance(x, Seed):
            return change(x)
        return with_seeds(x, change, stop_at) if isinstance(x, Part) else x

    return part.changed(visit) if part.is_random and not isinstance(part, stop_at) else part


def in_step(stage: Stage) -> Stage:
    """Begin a pass in which the draws with one seed agree between all the functions of a dataset.

    Each counts its own passes, and some may have made more: the images were looked at, and the masks not.
    """
    if not stage.is_random:
        return stage
    counts = [x.passes._handle for x in stage.below if type(x) is DrawSeed and x.passes is not None]
    if not counts:
        return stage
    number = functools.reduce(larger, [as_size(read(count)) for count in counts])
    for count in counts:
        assign(count, convert(number + 1, dtypes.int64))

    def for_this_pass(seed: Seed) -> Seed:
        return Seed(mix(seed.key, number), True, counter()) if type(seed) is DrawSeed else seed

    return with_seeds(stage, for_this_pass)


@dataclasses.dataclass(eq=False)
class Random(Stage):
    """Random integers of 32 bits, without end."""

    seed: Seed
    is_indexed = True

    def measure(self) -> Size:
        return ENDLESS

    def get(self, at: At) -> Element:
        return [convert(mix(self.seed.of_lap(at.lap), at.spelled().index) % 2**32, dtypes.int64)]
