"""The states behind `tf.random`, and which draws share one.

Draws without a seed share a stream, and so do eager draws with the same seed. In a graph each draw with a
seed has a stream of its own, as in TensorFlow. Equal seeds start alike, so an image and its mask get the same
flip. Graphs capture the cells and seeding refills them, so the global seed counts when a function is called.
"""

from __future__ import annotations

import collections
import contextlib
import operator
import os
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tailrace._src.core import dtypes, hooks
from tailrace._src.core.context import context, current_line
from tailrace._src.core.graph import Closure
from tailrace._src.core.source import Source
from tailrace._src.core.tensor import Array, Cell, Tensor
from tailrace._src.core.types import CellType

_Result = TypeVar("_Result")

# Stands for the global seed when only an operation's own seed is given.
_DEFAULT_SEED = 0x5EED_0F_7A11
# How many sets of streams a function keeps for its retraces. It keeps as many traces.
_MOST_KEPT = 256


def words(*numbers: int) -> Array:
    """Return the low 64 bits of each number, as int64."""
    return np.array([operator.index(n) % 2**64 for n in numbers], np.uint64).view(np.int64)


def entropy(count: int) -> Array:
    """Return `count` words from the operating system."""
    return np.frombuffer(os.urandom(8 * count), np.int64).copy()


def _cell(state: Array) -> Cell:
    return Cell(state, CellType(dtypes.int64, state.shape, trainable=False))


class Site(NamedTuple):
    """A draw's own seed, and the user's line that makes the draw in a graph."""

    seed: int
    line: Source | None


class _Streams:
    """Every stream of this process."""

    def __init__(self) -> None:
        self.seed: int | None = None
        # One for each replica of this process, so that they need not take turns. The first is the usual one.
        self.unseeded: dict[int, Cell] = {}
        # By the id of the cell, for as long as a graph or `eager` holds it.
        self.seeded: dict[int, tuple[weakref.ref[Cell], Site]] = {}
        self.eager: dict[int, Cell] = {}

    def _unseeded_start(self, replica: int) -> Array:
        first = entropy(1) if self.seed is None else words(self.seed)
        # Three words, as two would be the state of a seeded stream.
        return np.append(first, words(0, replica)) if replica else first

    def of_replica(self, replica: int) -> Cell:
        """Return the state of a replica's draws that name no seed."""
        if replica not in self.unseeded:
            self.unseeded.setdefault(replica, _cell(self._unseeded_start(replica)))
        return self.unseeded[replica]

    def begin(self, site: Site) -> Cell:
        """Return a new stream, at the start of its seed's sequence."""
        cell = _cell(words(global_seed(), site.seed))
        seeded, address = self.seeded, id(cell)
        seeded[address] = weakref.ref(cell, lambda _: seeded.pop(address, None)), site
        return cell

    def rewind_seeded(self) -> None:
        """Put each stream with a seed of its own back at its start."""
        self.eager = {}
        for held, site in self.seeded.copy().values():
            if (cell := held()) is not None:
                cell.set(words(global_seed(), site.seed))

    def restart(self, seed: int | None) -> None:
        """Start every stream anew from a global seed."""
        self.seed = seed
        for replica, cell in list(self.unseeded.items()):
            cell.set(self._unseeded_start(replica))
        self.rewind_seeded()

    def after_fork(self) -> None:
        """Keep a child process from repeating its parent's numbers, unless a seed asked for that."""
        if self.seed is None:
            for replica, cell in self.unseeded.items():
                cell.array = self._unseeded_start(replica)


_STREAMS = _Streams()
hooks.after_fork.add(_STREAMS.after_fork)
restart = _STREAMS.restart


def global_seed() -> int:
    """Return the number that an operation's own seed is combined with."""
    return _DEFAULT_SEED if _STREAMS.seed is None else _STREAMS.seed


def stream(seed: int | None) -> Cell:
    """Return the state for one draw. While a graph is traced, one with a seed gets a stream of its own."""
    if seed is None:
        return _STREAMS.of_replica(0 if context.replica is None else context.replica._index)
    seed = operator.index(seed)
    if context.builder is not None:
        return _for_draw(Site(seed, current_line()))
    eager = _STREAMS.eager
    return eager[seed] if seed in eager else eager.setdefault(seed, _STREAMS.begin(Site(seed, None)))


def site_of(x: Tensor) -> Site | None:
    """If a value is the state of a stream with a seed of its own, return that draw."""
    found = _STREAMS.seeded.get(id(x))
    return found and found[1]


def is_stream(x: Tensor) -> bool:
    """Whether a value is a state behind `tf.random`."""
    return id(x) in _STREAMS.seeded or any(x is cell for cell in list(_STREAMS.unseeded.values()))


def own_seed(x: Tensor) -> int | None:
    """Return the seed that a stream's draws name, if any."""
    site = site_of(x)
    return None if site is None else site.seed


def renewed(captured: Sequence[Tensor]) -> list[Tensor]:
    """Return the captures for one more copy of a graph, whose draws with a seed are draws of their own."""
    return [x if (site := site_of(x)) is None else _for_draw(site) for x in captured]


@contextlib.contextmanager
def from_start() -> Iterator[None]:
    """Run a block in which eager and traced draws with a seed start alike. The caller restores the cells."""
    eager = _STREAMS.eager
    _STREAMS.rewind_seeded()
    try:
        yield
    finally:
        _STREAMS.eager = eager


class Repeated:
    """The test or the body of a loop that a tensor controls, which may be traced more than once.

    All its copies in the graph use the same streams. Otherwise a copy in front of the loop would draw the
    same numbers as the loop's first iteration.
    """

    def __init__(self) -> None:
        # By draw and then by id: the streams of every copy, and those that this copy has not used yet.
        self._streams: dict[Site, dict[int, Cell]] = {}
        self._spare: dict[Site, dict[int, Cell]] = {}

    @contextlib.contextmanager
    def copy(self, anew: bool = False) -> Iterator[None]:
        """Trace one copy in the block. While Python controls the loop, each has its streams `anew`."""
        if anew:
            self._streams.clear()
        repeats = [] if context.builder is None else context.builder.repeats
        self._spare = {site: dict(cells) for site, cells in self._streams.items()}
        repeats.append(self)
        try:
            yield
        finally:
            repeats.remove(self)

    def each_call(self, function: Callable[..., _Result]) -> Callable[..., _Result]:
        """Return a version of a function, each call of which traces one copy."""

        def one_copy(*arguments: Any) -> _Result:
            with self.copy():
                return function(*arguments)

        return one_copy

    def spare(self, site: Site) -> Cell | None:
        """Return the next stream that an earlier copy used for this draw, and this copy has not."""
        return next(iter(self._spare.get(site, {}).values()), None)

    def take(self, site: Site, cell: Cell) -> None:
        """Hear that this copy uses a stream."""
        self._streams.setdefault(site, {})[id(cell)] = cell
        self._spare.get(site, {}).pop(id(cell), None)


def _for_draw(site: Site) -> Cell:
    repeats: list[Repeated] = [] if context.builder is None else context.builder.repeats
    spare = (cell for code in reversed(repeats) if (cell := code.spare(site)) is not None)
    if (cell := next(spare, None)) is None:
        cell = _STREAMS.begin(site)
    for code in repeats:
        code.take(site, cell)
    return cell


def _draws(closure: Closure) -> dict[Site, list[int]]:
    """Return the positions of the seeded streams among a closure's captures."""
    graph, captured = closure
    first = len(graph.parameters) - len(captured)
    found = collections.defaultdict(list)
    for i, x in enumerate(captured):
        # A draw for a variable's initial value is captured too, but was made while tracing.
        if (site := site_of(x)) is not None and first + i in graph.written:
            found[site].append(i)
    return found


def share(source: Closure, other: Closure) -> None:
    """Let a new trace use the streams of `source`, if it makes all those draws and so keeps them in step."""
    given, own = _draws(source), _draws(other)
    if all(len(own[site]) == len(places) for site, places in given.items()):
        for site, places in given.items():
            for i, j in zip(places, own[site]):
                other.captured[j] = source.captured[i]


class Retraces:
    """The streams of a function's traces.

    A trace for the same arguments, as after a captured value has changed, goes on where the last one stopped.
    That needs the same draws: a new one would not keep step with its partners.
    """

    def __init__(self) -> None:
        self._kept: dict[Hashable, list[Tensor]] = {}

    def carry_on(self, key: Hashable, captured: list[Tensor]) -> None:
        """Put the streams of an earlier trace for this key among a new trace's captures."""
        # Only draws with one seed are partners.
        by_seed: dict[int, dict[int, Tensor]] = collections.defaultdict(dict)
        for i, x in enumerate(captured):
            if (site := site_of(x)) is not None:
                by_seed[site.seed][i] = x
        for own in by_seed.values():
            kept = self._kept.setdefault((key, *map(site_of, own.values())), list(own.values()))
            for i, cell in zip(own, kept):
                captured[i] = cell
        while len(self._kept) > _MOST_KEPT:
            del self._kept[next(iter(self._kept))]
