"""The contents of lookup tables, as Python holds them. Keys and values come and go as arrays."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np

from tailrace._src.core import errors, forking
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Array
from tailrace._src.primitives.strings.kernels import Vocabulary, first_positions

_LOCK = forking.lock()


class Entries:
    """Keys of one dtype, each with a value of one dtype and shape."""

    def __init__(self, key_dtype: DType, value_dtype: DType, value_shape: tuple[int, ...] = ()) -> None:
        self.key_dtype, self.value_dtype, self.value_shape = key_dtype, value_dtype, value_shape
        # Where the entries came from, for a SavedModel to say.
        self.source: Any = None
        self.replace(np.empty(0, key_dtype.numpy), np.empty((0, *value_shape), value_dtype.numpy))

    def __len__(self) -> int:
        raise NotImplementedError

    def replace(self, keys: Array, values: Array) -> None:
        """Hold these entries and no others. The keys are a vector."""
        raise NotImplementedError

    def export(self) -> tuple[Array, Array]:
        """Return the keys, as a vector, and their values."""
        raise NotImplementedError

    def find(self, keys: Array, default: Array) -> Array:
        """Return the values of a vector of keys. There is one default, or one for each key."""
        raise NotImplementedError

    def _picked(self, values: Array, rows: Array, default: Array) -> Array:
        """Take rows of values, and the default for each row that is -1."""
        if not len(values):
            return np.broadcast_to(default, (len(rows), *self.value_shape)).copy()
        is_missing = (rows < 0).reshape(-1, *[1] * len(self.value_shape))
        return np.where(is_missing, default, values.take(rows, 0))


class FixedEntries(Entries):
    """Entries that are set before the table is used. Integer keys are kept in order."""

    def __len__(self) -> int:
        return len(self._keys)

    def replace(self, keys: Array, values: Array) -> None:
        if keys.dtype == object:
            firsts = first_positions(keys)
            kept = np.flatnonzero(firsts == np.arange(len(keys)))
        else:
            _, kept, groups = np.unique(keys, return_index=True, return_inverse=True)
            firsts = kept[groups]
        if len(kept) < len(keys):
            for i in np.flatnonzero((values[firsts] != values) & (firsts != np.arange(len(keys))))[:1]:
                message = (
                    f"HashTable has different value for same key. Key {keys.item(i)!r:.100} has"
                    f" {values.item(firsts[i])!r:.100} and trying to add value {values.item(i)!r:.100}"
                )
                raise errors.FailedPreconditionError(None, None, message)
        self._keys, self._values = keys[kept], values[kept]
        vars(self).pop("_vocabulary", None)

    def export(self) -> tuple[Array, Array]:
        return self._keys, self._values

    @functools.cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self._keys)

    def find(self, keys: Array, default: Array) -> Array:
        if keys.dtype == object or not len(self):
            return self._picked(self._values, self._vocabulary.find(keys), default)
        rows = self._keys[:-1].searchsorted(keys)
        return np.where(self._keys[rows] == keys, self._values[rows], default)


class MutableEntries(Entries):
    """Entries that change. A dictionary has each key's row in an array, which has room to grow."""

    def __len__(self) -> int:
        return len(self._rows)

    def replace(self, keys: Array, values: Array) -> None:
        with _LOCK:
            self._hold(keys, values.copy())

    def _hold(self, keys: Array, values: Array) -> None:
        self._rows = dict(zip(keys.tolist(), itertools.count()))
        self._values, self._used = values, len(values)

    def export(self) -> tuple[Array, Array]:
        with _LOCK:
            return self._contents()

    def _contents(self) -> tuple[Array, Array]:
        keys = np.fromiter(self._rows, self.key_dtype.numpy, len(self))
        return keys, self._values[np.fromiter(self._rows.values(), np.int64, len(self))]

    def _rows_of(self, keys: list[Any]) -> Array:
        return np.fromiter(map(self._rows.get, keys, itertools.repeat(-1)), np.int64, len(keys))

    def find(self, keys: Array, default: Array) -> Array:
        with _LOCK:
            return self._picked(self._values, self._rows_of(keys.tolist()), default)

    def insert(self, keys: Array, values: Array) -> None:
        """Set the values of a vector of keys. The last of equal keys counts."""
        with _LOCK:
            rows = self._rows_of(keys.tolist())
            if len(absent := keys[rows < 0].tolist()):
                new = dict(zip(dict.fromkeys(absent), itertools.count(self._used)))
                if (needed := self._used + len(new)) > len(self._values):
                    room = np.empty((2 * needed, *self.value_shape), self._values.dtype)
                    room[: self._used] = self._values[: self._used]
                    self._values = room
                self._rows.update(new)
                self._used, rows[rows < 0] = needed, self._rows_of(absent)
            self._values[rows] = values

    def remove(self, keys: Array) -> None:
        """Drop those of a vector of keys that are there."""
        with _LOCK:
            for key in keys.tolist():
                self._rows.pop(key, None)
            if 2 * len(self) < self._used:
                self._hold(*self._contents())
