"""Where the keys of random draws come from: the global seed, an operation's seed, or a stateless seed."""

from __future__ import annotations

import enum
import operator
import os
import re
import weakref
from typing import Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import DTypeError, ShapeError
from tailrace._src.core.tensor import Array, Cell, Tensor
from tailrace._src.core.types import CellType, compatible
from tailrace._src.primitives import indexing as ix
from tailrace._src.primitives import random
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.deferred import op
from tailrace._src.primitives.sizes import as_size

# Stands for the global seed when only an operation's own seed is given.
_DEFAULT_SEED = 0x5EED_0F_7A11


class Algorithm(enum.Enum):
    """TensorFlow's generators. Here they differ only in the size of their state."""

    PHILOX = 1
    THREEFRY = 2
    AUTO_SELECT = 3


def as_algorithm(alg: Any) -> Algorithm:
    """Convert an algorithm, its name or its number. The default is Philox."""
    if alg is None or isinstance(alg, Algorithm):
        return alg or Algorithm.PHILOX
    if not isinstance(alg, str):
        return Algorithm(operator.index(alg))
    for known in Algorithm:
        if known.name.replace("_", "") == re.sub("[-_ ]", "", alg.upper()):
            return known
    raise ValueError(f'`alg` must be "philox", "threefry" or "auto_select", not {alg!r}.')


def words(*numbers: int) -> Array:
    """Return the low 64 bits of each number, as int64."""
    return np.array([operator.index(n) % 2**64 for n in numbers], np.uint64).view(np.int64)


def entropy(count: int) -> Array:
    """Return `count` words from the operating system."""
    return np.frombuffer(os.urandom(8 * count), np.int64).copy()


def _cell(state: Array) -> Cell:
    return Cell(state, CellType(dtypes.int64, state.shape, trainable=False))


class _Streams:
    """The states behind `tf.random`: one for draws without a seed, and one for each seed that draws name.

    Graphs capture the cells, and seeding refills them. So a seed counts when a function is called.
    """

    def __init__(self) -> None:
        self.seed: int | None = None
        # One for each replica of this process, so that they need not take turns. The first is the usual one.
        self._unseeded: dict[int, Cell] = {}
        # A seed's cell lives until the next global seed, and after that for as long as a graph holds it.
        self._seeded: weakref.WeakValueDictionary[int, Cell] = weakref.WeakValueDictionary()
        self._in_use: dict[int, Cell] = {}

    def _start(self, own_seed: int) -> Array:
        return words(_DEFAULT_SEED if self.seed is None else self.seed, own_seed)

    def _unseeded_start(self, replica: int) -> Array:
        first = entropy(1) if self.seed is None else words(self.seed)
        # Three words, as two would be the state of a seeded stream.
        return np.append(first, words(0, replica)) if replica else first

    def unseeded(self, replica: int) -> Cell:
        """Return the state of a replica's draws that name no seed."""
        if replica not in self._unseeded:
            self._unseeded.setdefault(replica, _cell(self._unseeded_start(replica)))
        return self._unseeded[replica]

    def seeded(self, own_seed: int) -> Cell:
        """Return the state of the draws that name this seed."""
        if own_seed not in self._in_use:
            self._in_use[own_seed] = self._seeded.setdefault(own_seed, _cell(self._start(own_seed)))
        return self._in_use[own_seed]

    def restart(self, seed: int | None) -> None:
        """Start every stream anew from a global seed."""
        self.seed = seed
        self._in_use.clear()
        for replica, cell in list(self._unseeded.items()):
            cell.set(self._unseeded_start(replica))
        for own_seed, cell in list(self._seeded.items()):
            cell.set(self._start(own_seed))

    def after_fork(self) -> None:
        """Keep a child process from repeating its parent's numbers, unless a seed asked for that."""
        if self.seed is None:
            for replica, cell in self._unseeded.items():
                cell.array = self._unseeded_start(replica)


_STREAMS = _Streams()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_STREAMS.after_fork)


def set_seed(seed: int | None) -> None:
    """Make the draws that follow repeatable, also in functions traced earlier. None undoes that."""
    _STREAMS.restart(None if seed is None else operator.index(seed))


def stream(seed: int | None) -> Cell:
    """Return the state of the global stream, or of the stream of an operation's own seed."""
    if seed is not None:
        return _STREAMS.seeded(operator.index(seed))
    return _STREAMS.unseeded(0 if context.replica is None else context.replica._index)


def own_seeds() -> dict[int, int | None]:
    """Return the seed, or None, that each stream's draws name, by the id of its state."""
    unseeded = dict.fromkeys(map(id, list(_STREAMS._unseeded.values())))
    return unseeded | {id(cell): seed for seed, cell in list(_STREAMS._seeded.items())}


def stream_seeds(cell: Cell) -> tuple[int, ...] | None:
    """If a cell is a stream's state, return the global seed and the stream's own, or () if it has none."""
    if id(cell) not in (known := own_seeds()):
        return None
    own = known[id(cell)]
    return () if own is None else (_DEFAULT_SEED if _STREAMS.seed is None else _STREAMS.seed, own)


def stateful_key(seed: int | None) -> Tensor:
    """Return a new key from the global stream, or from the stream of an operation's own seed."""
    return random.next_key(stream(seed))


@op
def stateless_key(seed: Any, alg: Any = None) -> Tensor:
    """Return the key that a pair of integers stands for. `alg` is only checked."""
    as_algorithm(alg)
    pair = convert(seed)
    if not pair.dtype.is_integer:
        raise rejection(DTypeError(f"`seed` must be integers, not {pair.dtype.name}"), "random")
    if not compatible(pair._type.shape, (2,)):
        raise rejection(ShapeError(f"`seed` must have shape [2], not {pair.shape}"), "random")
    return random.key_of(ix.refine(pair, (2,)))


def split(seed: Any, num: Any = 2, alg: Any = "auto_select") -> Tensor:
    """Make `num` independent stateless seeds from one, as the rows of a matrix."""
    pair = convert(seed)
    return random.bits(random.fold(stateless_key(pair, alg), 0), [as_size(num), 2], pair.dtype)


def fold_in(seed: Any, data: Any, alg: Any = "auto_select") -> Tensor:
    """Make a new stateless seed, of the dtype of `data`, from a seed and an integer such as a step."""
    number = convert(data)
    if not number.dtype.is_integer:
        raise rejection(DTypeError(f"`data` must be an integer, not {number.dtype.name}"), "fold_in")
    return random.bits(random.fold(random.fold(stateless_key(seed, alg), 1), number), [2], number.dtype)


EXPORTS = {
    "Algorithm": "random.Algorithm random.experimental.Algorithm",
    "set_seed": "random.set_seed",
    "split": "random.split random.experimental.stateless_split",
    "fold_in": "random.fold_in random.experimental.stateless_fold_in",
}
