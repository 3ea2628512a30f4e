"""The part of `tf.lookup` that Keras's vocabulary layers use."""

from __future__ import annotations

import itertools
import types
from pathlib import Path
from typing import Any

import numpy as np

import tailrace as tf
from tailrace import Tensor
from tailrace._src.core.paths import as_path
from tailrace._src.core.types import TensorType
from tailrace._src.primitives.control.effects import callback
from tailrace._src.primitives.strings.kernels import Vocabulary


def _items(values: Any, dtype: Any) -> list[Any]:
    items: list[Any] = np.asarray(tf.convert_to_tensor(values, dtype)).ravel().tolist()
    return items


class KeyValueTensorInitializer:
    """The entries of a table. Keras derives a class with none from it."""

    entries: Any = ()

    def __init__(self, keys: Any, values: Any, key_dtype: Any, value_dtype: Any) -> None:
        self._key_dtype, self._value_dtype = key_dtype, value_dtype
        keys, values = (tf.cast(x, dtype) for x, dtype in ((keys, key_dtype), (values, value_dtype)))
        self.entries = list(zip(_items(keys, key_dtype), _items(values, value_dtype), strict=True))


class TextFileInitializer(KeyValueTensorInitializer):
    """Entries that pair the lines of a file with their numbers."""

    def __init__(
        self,
        filename: str,
        key_dtype: Any,
        key_index: str,
        value_dtype: Any,
        value_index: str,
        value_index_offset: int,
    ) -> None:
        lines = Path(as_path(filename)).read_bytes().splitlines()

        def column(index: str, dtype: Any) -> Any:
            if index == "number":
                return np.arange(len(lines)) + value_index_offset
            return lines if tf.as_dtype(dtype) is tf.string else np.array(list(map(int, lines)))

        keys, values = column(key_index, key_dtype), column(value_index, value_dtype)
        super().__init__(keys, values, key_dtype, value_dtype)


class MutableHashTable:
    """A table that changes. It is for `adapt`, which runs eagerly."""

    def __init__(self, key_dtype: Any, value_dtype: Any, default_value: Any) -> None:
        self.key_dtype, self.value_dtype = tf.as_dtype(key_dtype), tf.as_dtype(value_dtype)
        [self._default] = _items(default_value, self.value_dtype)
        self._entries: dict[Any, Any] = {}

    def size(self) -> Tensor:
        return tf.constant(len(self._entries), tf.int64)

    def export(self) -> tuple[Tensor, Tensor]:
        keys, values = list(self._entries), list(self._entries.values())
        return tf.constant(keys, self.key_dtype), tf.constant(values, self.value_dtype)

    def insert(self, keys: Any, values: Any) -> None:
        self._entries.update(zip(_items(keys, self.key_dtype), _items(values, self.value_dtype)))

    def remove(self, keys: Any) -> None:
        for key in _items(keys, self.key_dtype):
            self._entries.pop(key, None)

    def lookup(self, keys: Tensor) -> Tensor:
        keys = tf.convert_to_tensor(keys, self.key_dtype)
        result = TensorType(self.value_dtype, keys._type.shape)
        found: Tensor = callback(lambda x: [self._find(x.reshape(-1)).reshape(x.shape)], [keys], [result])[0]
        return found

    def _find(self, keys: Any) -> Any:
        found = map(self._entries.get, keys.tolist(), itertools.repeat(self._default))
        return np.fromiter(found, self.value_dtype.numpy, len(keys))


class StaticHashTable(MutableHashTable):
    """A table that is fixed. With integers for keys it is searched in compiled code."""

    def __init__(self, initializer: KeyValueTensorInitializer, default_value: Any) -> None:
        super().__init__(initializer._key_dtype, initializer._value_dtype, default_value)
        self._entries = dict(sorted(initializer.entries))
        self._keys, self._values = self.export()
        self._vocabulary = Vocabulary(self._keys.numpy())
        self._values_then_default = np.append(
            self._values.numpy(), np.array(self._default, self.value_dtype.numpy)
        )

    def _find(self, keys: Any) -> Any:
        return self._values_then_default[self._vocabulary.find(keys)]

    def lookup(self, keys: Tensor) -> Tensor:
        if self.key_dtype is tf.string or not self._entries:
            return super().lookup(keys)
        places = tf.searchsorted(self._keys[:-1], tf.reshape(keys, [-1]))
        places = tf.reshape(places, tf.shape(keys))
        default = tf.constant(self._default, self.value_dtype)
        return tf.where(tf.gather(self._keys, places) == keys, tf.gather(self._values, places), default)


lookup = types.SimpleNamespace(
    KeyValueTensorInitializer=KeyValueTensorInitializer,
    StaticHashTable=StaticHashTable,
    TextFileIndex=types.SimpleNamespace(LINE_NUMBER="number", WHOLE_LINE="line"),
    TextFileInitializer=TextFileInitializer,
    experimental=types.SimpleNamespace(MutableHashTable=MutableHashTable),
)
