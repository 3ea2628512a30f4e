"""Where the keys of random draws come from: the global seed, an operation's seed, or a stateless seed."""

from __future__ import annotations

import enum
import operator
import re
from typing import Any

from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import DTypeError, ShapeError
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import compatible
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import random
from tailrace._src.primitives.sizes import as_size
from tailrace._src.values.streams import restart, stream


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


def set_seed(seed: int | None) -> None:
    """Make the draws that follow repeatable, also in functions traced earlier. None undoes that."""
    restart(None if seed is None else operator.index(seed))


def stateful_key(seed: int | None) -> Tensor:
    """Return a new key from the global stream, or from the stream of an operation's own seed."""
    return random.next_key(stream(seed))


@op(seed=(2,))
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
