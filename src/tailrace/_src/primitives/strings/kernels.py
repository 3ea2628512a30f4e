"""Running a function of strings on whole arrays: in a native kernel where that pays, and else in Python."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core.hooks import string_kernel
from tailrace._src.core.tensor import Array

# Calling a kernel takes as long as Python does for this many strings.
LEAST_FOR_KERNEL = 48
# Compiling one takes as long as Python does for this many, so a short program never loads LLVM for it.
WORTH_COMPILING = 250_000
# Beside a simple string's 80 ns, Python takes so many times more if it checks the string, and so many times
# less if one function in C does all.
CHECKED_WORK, PLAIN_SHARE = 4, 3
# A fuller hash table makes the first probe hard to predict.
_SLOTS_PER_WORD = 3
# A slot holds a key of two words, and a position.
SLOT_WORDS = 3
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


def total_length(strings: Array) -> int:
    """Return the number of bytes in some strings. A dataset travels as a string too, and has none."""
    return sum(map(operator.length_hint, strings.ravel().tolist()))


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
    if (kernel := string_kernel(name, 1 + len(rest))) is None:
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
    if len(arrays) == 1:
        return [arrays[0].reshape(-1)], shape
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
    held = [np.require(strings, requirements="C") for strings in (x, y)]
    try:
        # Addresses are repeated without counting references.
        vectors, shape = flattened([np.ndarray(strings.shape, np.uintp, strings) for strings in held])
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


def joined(rows: Array, separator: bytes) -> Array:
    """Join each row of a matrix of strings."""
    count, width = rows.shape
    if width and pays(count + rows.size // PLAIN_SHARE):
        done = run("join", object, np.ascontiguousarray(rows)[:, 0], width, separator)
        if done is not None and not done.left:
            return done.results
    return objects(list(map(separator.join, rows.tolist())), [count])


class Vocabulary:
    """Finds strings in a vector of them."""

    def __init__(self, words: Array) -> None:
        self._words = np.ascontiguousarray(words)
        # It differs between processes, as Python's own hashes do. No result depends on it.
        self._factor = hash(b"factor") | 1

    @functools.cached_property
    def _positions(self) -> dict[bytes, int]:
        return dict(zip(self._words[::-1].tolist(), reversed(range(len(self._words)))))

    def _in_kernel(self, texts: Array, slots: Array, inserts: bool) -> Array | None:
        shift = 64 - (len(slots) // SLOT_WORDS - 1).bit_length()
        done = run("find", np.int64, texts, table(self._words), table(slots), shift, self._factor, inserts)
        return None if done is None or done.left else done.results

    @functools.cached_property
    def _hashed(self) -> tuple[Array, Array] | None:
        """A hash table, and the first position of each word."""
        slots = np.zeros(SLOT_WORDS << (_SLOTS_PER_WORD * len(self._words)).bit_length(), np.int64)
        firsts = self._in_kernel(self._words, slots, inserts=True)
        return None if firsts is None else (slots, firsts)

    def find(self, texts: Array) -> Array:
        """Return the first position of each string of a vector, or -1."""
        if len(self._words) and pays(len(texts)) and self._hashed is not None:
            slots, firsts = self._hashed
            found = firsts if texts is self._words else self._in_kernel(texts, slots, inserts=False)
            if found is not None:
                return found
        return np.fromiter(
            map(self._positions.get, texts.tolist(), itertools.repeat(-1)), np.int64, len(texts)
        )


def first_positions(texts: Array) -> Array:
    """Replace each string with the position of the first that is equal to it, in flat order."""
    words = np.ascontiguousarray(texts).reshape(-1)
    return Vocabulary(words).find(words).reshape(texts.shape)
