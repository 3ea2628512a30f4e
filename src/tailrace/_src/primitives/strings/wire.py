"""Finding the values of features in serialised `Example` and `SequenceExample` messages.

The Python here says what a message means and words the errors. Native kernels do the same for a batch in
which every message is written in the usual way and has no fault.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tailrace._src.core import errors
from tailrace._src.core.tensor import Array
from tailrace._src.primitives.strings import kernels

# The fields of a `Feature`. A `FeatureList` is read as one more kind, whose values are its steps.
STEPS, BYTES, FLOATS, INTEGERS = range(4)
KINDS = {"string": BYTES, "float32": FLOATS, "int64": INTEGERS}
_TYPE_NAMES = {BYTES: "string", FLOATS: "float", INTEGERS: "int64"}
_ARRAY_TYPES = [np.dtype(x) for x in ((np.int64, 2), object, "<f4", np.int64)]
# The fields of a `SequenceExample`. An `Example` has only the first.
FEATURES, FEATURE_LISTS = 1, 2
# How the wire format writes a value.
VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
# The count of a feature that is not there, or has no kind.
ABSENT = -1
# Python takes as long over a feature as over so many simple strings.
_FEATURE_WORK = 100
_SLOTS_PER_KEY = 4


class Column(NamedTuple):
    """One key's values in a batch of messages."""

    values: Array
    # The number of values in each `Feature`.
    counts: Array
    # For a list of features: their number in each message.
    steps: Array | None = None


class Malformed(ValueError):
    """Bytes break the rules of the wire format."""


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    """Return the number at a position, and the position after it."""
    value = 0
    for i, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * i
        if byte < 0x80:
            return value % 2**64, at + i + 1
    raise Malformed


def _fields(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Yield the number, the wire type and the bytes of each field of a message."""
    at = 0
    while at < len(data):
        tag, start = read_varint(data, at)
        number, wire = divmod(tag, 8)
        if wire == VARINT:
            at = read_varint(data, start)[1]
        elif wire == DELIMITED:
            size, start = read_varint(data, start)
            at = start + size
        elif wire in (FIXED32, FIXED64):
            at = start + (4 if wire == FIXED32 else 8)
        else:
            raise Malformed
        if at > len(data) or not number:
            raise Malformed
        yield number, wire, data[start:at]


def _parts(data: bytes, field: int) -> list[bytes]:
    return [part for number, wire, part in _fields(data) if number == field and wire == DELIMITED]


def _entries(message: bytes, field: int) -> dict[bytes, bytes]:
    found = {}
    for entry in (entry for table in _parts(message, field) for entry in _parts(table, 1)):
        parts = {number: part for number, wire, part in _fields(entry) if wire == DELIMITED}
        found[parts.get(1, b"")] = parts.get(2, b"")
    return found


def _integers(packed: bytes) -> Iterator[int]:
    at = 0
    while at < len(packed):
        value, at = read_varint(packed, at)
        yield value


def _values(feature: bytes, kind: int, key: bytes) -> Array | None:
    lists = [(n, part) for n, wire, part in _fields(feature) if n in _TYPE_NAMES and wire == DELIMITED]
    if not lists:
        return None
    if other := next((n for n, _ in lists if n != kind), None):
        raise errors.invalid(
            f"Key: {key.decode(errors='replace')}. Data types don't match. Data type: {_TYPE_NAMES[other]}"
            f" but expected type: {_TYPE_NAMES[kind]}"
        )
    runs = []
    for number, wire, run in (field for _, part in lists for field in _fields(part)):
        if number != 1 or wire not in (DELIMITED, {FLOATS: FIXED32, INTEGERS: VARINT}.get(kind)):
            raise Malformed
        runs.append(run)
    if kind == BYTES:
        return kernels.objects(runs, [len(runs)])
    if kind == INTEGERS:
        return np.array([value for run in runs for value in _integers(run)], np.uint64).view(np.int64)
    if any(len(run) % 4 for run in runs):
        raise Malformed
    return np.frombuffer(b"".join(runs), "<f4")


def key_hash(key: bytes) -> int:
    """FNV-1a. The kernel that finds keys computes it too."""
    return functools.reduce(lambda so_far, byte: (so_far ^ byte) * HASH_FACTOR % 2**32, key, HASH_START)


HASH_START, HASH_FACTOR = 0x811C9DC5, 0x01000193


class Parser:
    """Reads some distinct keys, each of one kind, from the features or from the feature lists."""

    def __init__(self, keys: Sequence[bytes], kinds: Sequence[int], field: int) -> None:
        self._keys, self._kinds, self._field = kernels.objects(keys, [len(keys)]), list(kinds), field
        # A hash table of the keys' positions, counted from 1.
        self._slots = np.zeros(1 << (_SLOTS_PER_KEY * len(keys)).bit_length(), np.int64)
        for position, key in enumerate(keys, 1):
            places = (place % len(self._slots) for place in itertools.count(key_hash(key)))
            self._slots[next(place for place in places if not self._slots[place])] = position

    def __call__(self, messages: Array) -> list[Column]:
        """Parse a vector of messages."""
        work = len(messages) and len(messages) * (_FEATURE_WORK * len(self._keys) + len(messages[0]))
        if work and len(self._keys) and kernels.pays(work) and (found := self._in_kernels(messages)):
            return found
        return self._in_python(messages)

    def _in_python(self, messages: Array) -> list[Column]:
        features: list[list[Array | None]] = [[] for _ in self._keys]
        steps = np.full((len(self._keys), len(messages)), ABSENT, np.int64)
        for i, message in enumerate(messages):
            try:
                entries = _entries(message, self._field)
                for j, (key, kind) in enumerate(zip(self._keys, self._kinds)):
                    if self._field == FEATURES:
                        features[j].append(_values(entries.get(key, b""), kind, key))
                    elif key in entries:
                        steps[j, i] = len(listed := _parts(entries[key], 1))
                        features[j] += (_values(feature, kind, key) for feature in listed)
            except Malformed:
                raise errors.invalid(f"Could not parse example input, value: {message!r:.200}") from None
        return [
            Column(
                np.concatenate([np.empty(0, _ARRAY_TYPES[kind]), *(x for x in found if x is not None)]),
                np.array([ABSENT if x is None else len(x) for x in found], np.int64),
                None if self._field == FEATURES else lengths,
            )
            for found, kind, lengths in zip(features, self._kinds, steps)
        ]

    def _in_kernels(self, messages: Array) -> list[Column] | None:
        count, width = len(messages), len(self._keys)
        # Where each key's value starts and ends in each message, as addresses.
        spans = np.zeros((width * count, 2), np.int64)
        tables = kernels.table(self._keys), kernels.table(self._slots), len(self._slots) - 1
        done = kernels.run("locate_features", bool, messages, spans[:count], count, self._field, *tables)
        if done is None or done.left:
            return None
        if self._field == FEATURES:
            return _columns(spans, self._kinds, [count] * width)
        if (lists := _columns(spans, [STEPS] * width, [count] * width)) is None:
            return None
        steps = [column.values for column in lists]
        found = _columns(np.concatenate(steps), self._kinds, list(map(len, steps)))
        return found and [column._replace(steps=outer.counts) for column, outer in zip(found, lists)]


def _columns(spans: Array, kinds: Sequence[int], sizes: Sequence[int]) -> list[Column] | None:
    """Read the features at some spans. So many in a row belong to each column."""
    each_kind = np.array(kinds, np.int64).repeat(sizes)
    if (counted := kernels.run("count_values", np.int64, spans, each_kind)) is None or counted.left:
        return None
    counts, limits = counted.results, [0, *itertools.accumulate(sizes)]
    firsts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(np.maximum(counts, 0), out=firsts[1:])
    columns, origins, bounds = [], [], firsts[limits].tolist()
    for i, kind in enumerate(kinds):
        values = np.empty(bounds[i + 1] - bounds[i], _ARRAY_TYPES[kind])
        columns.append(Column(values, counts[limits[i] : limits[i + 1]]))
        # Where the column would start if the values of those before it were its own.
        origins.append(values.ctypes.data - bounds[i] * _ARRAY_TYPES[kind].itemsize)
    done = kernels.run(
        "read_values", bool, spans, each_kind, np.array(origins, np.int64).repeat(sizes), firsts
    )
    return None if done is None or done.left else columns
