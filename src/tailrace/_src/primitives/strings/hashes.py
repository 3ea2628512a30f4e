"""TensorFlow's hash functions, bit for bit."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Iterator

import numpy as np

from tailrace._src.core import dtypes, late
from tailrace._src.core.primitive import Kind, Primitive
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.batching import leading_axes
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew

# MurmurHash64A's multiplier and shift.
_FACTOR, _SHIFT = 0xC6A4A7935BD1E995, 47
# TensorFlow's seed for that hash, and the default key of its hashed crosses.
SEED = 0xDECAFCAFFE


def _murmur(texts: list[bytes]) -> Array:
    """MurmurHash64A, on all the strings with one number of words at a time."""
    factor = np.uint64(_FACTOR)
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    hashes = np.uint64(SEED) ^ lengths.astype(np.uint64) * factor
    whole_words = lengths // 8
    for count in np.unique(whole_words).tolist():
        places = np.flatnonzero(whole_words == count)
        padded = np.array([texts[i] for i in places.tolist()], f"S{8 * count + 8}")
        words = padded.view("<u8").reshape(len(places), count + 1)
        mixed, state = words[:, :count] * factor, hashes[places]
        for column in ((mixed ^ mixed >> _SHIFT) * factor).T:
            state = (state ^ column) * factor
        hashes[places] = np.where(lengths[places] % 8, (state ^ words[:, count]) * factor, state)
    hashes = (hashes ^ hashes >> _SHIFT) * factor
    finished: Array = hashes ^ hashes >> _SHIFT
    return finished


def _farmhash(texts: Iterable[bytes]) -> Array:
    return np.fromiter(map(late.imported("farmhash").Fingerprint64, texts), np.uint64)


def _siphash(texts: list[bytes], key: tuple[int, ...]) -> Array:
    siphash24, secret = late.imported("siphash24").siphash24, struct.pack("<QQ", *key)
    return np.frombuffer(b"".join([siphash24(text, key=secret).digest() for text in texts]), "<u8")


def _bucket(
    x: Array, wanted: Array | None = None, *, method: str, buckets: int, key: tuple[int, ...]
) -> Array:
    if wanted is not None:
        found = np.zeros(x.shape, np.int64)
        found[wanted] = _bucket(x[wanted], method=method, buckets=buckets, key=key)
        return found
    texts = x.ravel().tolist()
    if method == "fast":
        hashes = _farmhash(texts)
    else:
        hashes = _siphash(texts, key) if method == "strong" else _murmur(texts)
    return (hashes % np.uint64(buckets)).astype(np.int64).reshape(x.shape)


# `method` is "fast", "strong" or "plain". Only the strong one has a key, of two unsigned words. A mask may
# follow the strings, and then only the results that it marks mean anything.
HASH_BUCKET = Primitive(
    "hash_bucket",
    lambda x, *wanted, method, buckets, key: TensorType(dtypes.int64, x.shape),
    _bucket,
    gradient=(),
    batch=leading_axes,
    kind=Kind.LIBRARY,
)


def _row_bytes(rows: Array) -> Iterator[bytes]:
    return map(np.ndarray.tobytes, rows)


def _fingerprint(x: Array) -> Array:
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    if x.dtype != object:
        return _farmhash(_row_bytes(rows)).reshape(x.shape[:-1])
    each = _farmhash(rows.ravel().tolist()).reshape(rows.shape)
    return (each if x.shape[-1] == 1 else _farmhash(_row_bytes(each))).reshape(x.shape[:-1])


# FarmHash's Fingerprint64 along the last axis: of numbers' bytes, of one string, or of strings' fingerprints.
FINGERPRINT = Primitive(
    "fingerprint",
    lambda x: TensorType(dtypes.uint64, ix.known_dims(x)[:-1]),
    _fingerprint,
    gradient=(),
    batch=leading_axes,
    kind=Kind.LIBRARY,
)


def combined(first: Tensor, second: Tensor) -> Tensor:
    """Return the fingerprint of a pair of uint64 fingerprints, as TensorFlow's hashed crosses do."""
    factor = convert(np.uint64(_FACTOR))

    def folded(x: Tensor) -> Tensor:
        result: Tensor = x ^ ew.right_shift(x, convert(np.uint64(_SHIFT)))
        return result

    return folded(folded((first ^ factor ^ folded(second * factor) * factor) * factor) * factor)
