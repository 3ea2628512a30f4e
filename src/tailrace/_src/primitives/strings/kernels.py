"""Running a function of strings on whole arrays: in a native kernel where that pays, and else in Python."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core.tensor import Array

# Calling a kernel takes as long as Python does for this many strings.
LEAST_FOR_KERNEL = 48
# Compiling one takes as long as Python does for this many, so a short program never loads LLVM for it.
WORTH_COMPILING = 250_000
# A piece of a text is about this long.
_PIECE_BYTES = 6
# Stands for the separator of a split at runs of white space.
SPACES = -1

_work_seen = 0


class Outcome(NamedTuple):
    """A kernel's results, and the positions of the elements that it left to Python."""

    results: Array
    left: list[int]


def objects(items: Sequence[Any], shape: Sequence[int]) -> Array:
    """Make an object array. NumPy's own string types would drop trailing zero bytes."""
    return np.fromiter(items, object, len(items)).reshape(shape)


def pays(work: int) -> bool:
    """Whether to run a kernel in place of what takes Python as long as `work` simple strings do."""
    global _work_seen
    if work < LEAST_FOR_KERNEL:
        return False
    _work_seen += work
    return _work_seen >= WORTH_COMPILING


def run(name: str, dtype: Any, first: Array, *rest: Any) -> Outcome | None:
    """Run a kernel on a vector, unless this build of Python cannot have one.

    Each other operand is as long a vector, or else is the same for all: an integer, an object, or `table`.
    """
    # The one import from a higher layer. Without it, all results would be the same.
    from tailrace._src.native.python.string_kernels import compiled

    kernel: Callable[..., None] | None = compiled(name, 1 + len(rest))
    if kernel is None:
        return None
    words: list[Any] = []
    for x in (first, *rest):
        if type(x) is not np.ndarray:
            x = np.array(x, np.int64) if isinstance(x, int) else objects([x], ())
        words += x, x.strides[0] if x.ndim else 0
    results, left = np.empty(len(first), dtype), np.zeros(len(first), bool)
    kernel(results, left, len(first), *words)
    return Outcome(results, left.nonzero()[0].tolist())


def table(vector: Array) -> Array:
    """Return the operand that gives every element the address of a contiguous vector, which is not empty."""
    return vector[0, ...]


def flattened(arrays: Sequence[Array]) -> tuple[list[Array], tuple[int, ...]]:
    """Broadcast arrays, and return them as vectors with their shape."""
    shape = arrays[0].shape
    if any(x.shape != shape for x in arrays[1:]):
        shape = np.broadcast(*arrays).shape
    vectors = []
    for x in arrays:
        if x.shape != shape:
            spread = np.empty(shape, x.dtype)
            spread[...] = x
            x = spread
        vectors.append(x.reshape(-1))
    return vectors, shape


def equal(x: Array, y: Array) -> Array | None:
    """Compare arrays of strings, if a kernel pays and their shapes agree."""
    # NumPy's own loop is some times faster than Python's.
    if not pays(max(x.size, y.size) // 4):
        return None
    try:
        vectors, shape = flattened([x, y])
    except ValueError:
        return None
    done = run("equal", bool, *vectors)
    return None if done is None or done.left else done.results.reshape(shape)


def split(texts: Array, separator: bytes, most: int = -1) -> tuple[Array, Array]:
    """Split a vector of strings, at white space for an empty separator. Return the pieces and counts."""
    work = len(texts) * (1 + len(texts[0]) // _PIECE_BYTES) if len(texts) else 0
    # There are two kernels to call.
    if work and most < 0 and len(separator) <= 1 and pays(work // 4):
        mark = separator[0] if separator else SPACES
        if (counted := run("count_pieces", np.int64, texts, mark)) is not None and not counted.left:
            counts = counted.results
            ends = counts.cumsum()
            pieces = np.empty(ends[-1], object)
            if len(pieces):
                run("split", np.int64, texts, mark, ends - counts, table(pieces))
            return pieces, counts
    rows = [text.split(separator or None, most) for text in texts.tolist()]
    flat = rows[0] if len(rows) == 1 else list(itertools.chain.from_iterable(rows))
    return objects(flat, [len(flat)]), np.array(list(map(len, rows)), np.int64)


def look_up(keys: Array, numbers: Mapping[bytes, int], default: int) -> Array:
    """Return the number of each string of an array."""
    flat = keys.reshape(-1)
    if type(numbers) is dict and pays(len(flat) // 4):
        done = run("look_up", np.int64, flat, numbers, default)
        if done is not None and not done.left:
            return done.results.reshape(keys.shape)
    found = map(numbers.get, flat.tolist(), itertools.repeat(default))
    return np.fromiter(found, np.int64, len(flat)).reshape(keys.shape)
