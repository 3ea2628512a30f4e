"""Tables that map keys to values."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from tailrace._src.api.lookup.initializers import TableInitializer
from tailrace._src.api.strings.hashing import to_hash_bucket_fast
from tailrace._src.api.strings.text import as_string
from tailrace._src.core import dtypes
from tailrace._src.core.context import at_user_line, context, using
from tailrace._src.core.dispatch import apply, static_value
from tailrace._src.core.dtypes import DType
from tailrace._src.core.hooks import before_variable_use
from tailrace._src.core.tensor import Array, Cell, EagerTensor, Tensor
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.primitives.lookup import tables
from tailrace._src.primitives.lookup.entries import Entries, FixedEntries, MutableEntries
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.strings.hashes import HASH_BUCKET

_KEY_TYPES = (dtypes.string, dtypes.int32, dtypes.int64)


def _typed(value: Any, dtype: DType, name: str) -> Tensor:
    x = convert(value, None if is_tensor_like(value) else dtype, dtype)
    if x.dtype is not dtype:
        raise TypeError(at_user_line(f"Dtype of argument `{name}` must be {dtype!r}, received: {x.dtype!r}"))
    return x


def _for_each(keys: Any, find: Callable[[Any], Tensor]) -> Any:
    """Ragged and sparse keys give values of the same structure."""
    return keys.with_values(_for_each(keys.values, find)) if hasattr(keys, "with_values") else find(keys)


def _constant(value: Any, dtype: DType) -> Tensor:
    """Return a default value that outlives the graph being traced, if it is known."""
    if isinstance(value, Tensor):
        value = _typed(value, dtype, "default_value")
        return value if (known := static_value(value)) is None else EagerTensor(known, dtype)
    with using(None):
        return convert(value, dtype)


class Table:
    """What all tables can do. One that was loaded can do no more, as a model does not hold its default."""

    # Whether checkpoints hold the entries.
    _is_checkpointed = False

    def __init__(self, cell: Cell, name: str | None = None) -> None:
        entries = tables.entries_in(cell)
        assert entries is not None
        if entries.key_dtype not in _KEY_TYPES:
            raise TypeError(
                f"The keys of a table must be string, int32 or int64, not {entries.key_dtype.name}."
            )
        self._cell, self._entries, self.name = cell, entries, name

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cell": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _cell=tables.new_table(state["_entries"]))

    @property
    def _handle(self) -> Cell:
        """The cell, for an operation to use. A checkpoint may have been waiting for this table."""
        if before_variable_use:
            before_variable_use(self._cell)
        return self._cell

    @property
    def key_dtype(self) -> DType:
        """The dtype of the keys."""
        return self._entries.key_dtype

    @property
    def value_dtype(self) -> DType:
        """The dtype of the values."""
        return self._entries.value_dtype

    def size(self, name: str | None = None) -> Tensor:
        """Return the number of entries."""
        return apply(tables.SIZE, self._handle)

    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """Return all the keys, in no particular order, and their values."""
        return tables.export(self._handle, self._entries)

    def _find(self, keys: Any, default: Tensor) -> Any:
        handle, entries = self._handle, self._entries
        return _for_each(
            keys, lambda x: tables.find(handle, entries, _typed(x, self.key_dtype, "keys"), default)
        )

    def _stored(self) -> tuple[Array, Array]:
        """Return the arrays that checkpoints see."""
        before_variable_use(self._cell)
        return self._entries.export()

    def _hold(self, keys: Array, values: Array) -> None:
        self._entries.replace(*tables.as_rows(self._entries, keys, values))

    def _fill(self, keys: Tensor, values: Tensor, source: TableInitializer | None = None) -> None:
        """Set the entries. If the graph being traced computes them, each of its calls does."""
        keys, values = _typed(keys, self.key_dtype, "keys"), _typed(values, self.value_dtype, "values")
        known_keys, known_values = static_value(keys), static_value(values)
        if known_keys is None or known_values is None:
            self._entries = MutableEntries(self.key_dtype, self.value_dtype)
            self._cell = tables.new_table(self._entries)
            tables.write(tables.IMPORT, self._cell, keys, values)
        else:
            self._hold(known_keys, known_values)
            self._entries.source = source

    def _trackable_children(self, save_type: str) -> dict[str, Any]:
        return {"_initializer": self._entries.source}


class StaticHashTable(Table):
    """A table whose entries never change."""

    def __init__(
        self,
        initializer: TableInitializer,
        default_value: Any,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        entries = FixedEntries(
            dtypes.as_dtype(initializer.key_dtype), dtypes.as_dtype(initializer.value_dtype)
        )
        super().__init__(tables.new_table(entries), name or "hash_table")
        self._default = _constant(default_value, entries.value_dtype)
        self._default.shape.assert_is_compatible_with([])
        initializer.initialize(self)

    @property
    def default_value(self) -> Tensor:
        """The value of a key that is absent."""
        return self._default

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """Return the value of each key. The keys may be ragged or sparse."""
        return self._find(keys, self._default)

    __getitem__ = lookup
    __iter__ = None


class StaticVocabularyTable:
    """Maps words to ids, and hashes other words into buckets that follow those ids."""

    value_dtype = dtypes.int64

    def __init__(
        self,
        initializer: TableInitializer | None,
        num_oov_buckets: int,
        lookup_key_dtype: Any = None,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        if num_oov_buckets <= 0:
            raise ValueError(f"`num_oov_buckets` must be > 0; got {num_oov_buckets}.")
        own = None if initializer is None else dtypes.as_dtype(initializer.key_dtype)
        self._key_dtype = dtypes.as_dtype(lookup_key_dtype or own or dtypes.string)
        if own not in (None, dtypes.int64, dtypes.string) or self.key_dtype not in _KEY_TYPES:
            raise TypeError(
                f"Invalid `key_dtype`, expected int64 or string, but got {own or self.key_dtype!r}."
            )
        if own is not None and own.is_integer != self.key_dtype.is_integer:
            raise TypeError(f"Invalid `key_dtype`, expected one like {self.key_dtype!r} but got {own!r}.")
        if initializer is not None and dtypes.as_dtype(initializer.value_dtype) is not dtypes.int64:
            raise TypeError(f"Invalid `value_dtype`, expected int64 but got {initializer.value_dtype!r}.")
        self._table = None if initializer is None else StaticHashTable(initializer, -1)
        self._buckets, self.name = operator.index(num_oov_buckets), name

    @property
    def key_dtype(self) -> DType:
        """The dtype of the keys that `lookup` takes."""
        return self._key_dtype

    def size(self, name: str | None = None) -> Tensor:
        """Return the number of ids: those of the words, and the buckets."""
        buckets = convert(self._buckets, dtypes.int64)
        return buckets if self._table is None else ew.add(self._word_count(self._table), buckets)

    @staticmethod
    def _word_count(table: Table) -> Tensor:
        entries: Entries = table._entries
        return convert(len(entries), dtypes.int64) if isinstance(entries, FixedEntries) else table.size()

    def _ids(self, keys: Any) -> Tensor:
        keys = _typed(keys, self.key_dtype, "keys")
        is_text = keys.dtype is dtypes.string
        texts = keys if is_text else as_string(keys)
        if self._table is None:
            return to_hash_bucket_fast(texts, self._buckets)
        found = self._table.lookup(keys if is_text else ew.cast(keys, dtypes.int64))
        is_absent = ew.equal(found, -1)
        buckets = apply(HASH_BUCKET, texts, is_absent, method="fast", buckets=self._buckets, key=())
        return ew.select(is_absent, buckets + self._word_count(self._table), found)

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """Return the id of each key. The keys may be ragged or sparse."""
        return _for_each(keys, self._ids)

    __getitem__ = lookup
    __iter__ = None

    def _trackable_children(self, save_type: str) -> dict[str, Any]:
        return {"_table": self._table}


class MutableHashTable(Table):
    """A table whose entries change. Each value has the shape of the default."""

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        name: str = "MutableHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        if context.builder is not None:
            message = (
                "A `MutableHashTable` that is made in a `tf.function` would keep its entries from one call"
                " to the next. Make it outside the function, or under `tf.init_scope()`."
            )
            raise ValueError(at_user_line(message))
        self._default = _constant(default_value, dtypes.as_dtype(value_dtype))
        entries = MutableEntries(dtypes.as_dtype(key_dtype), self._default.dtype, self._default._value.shape)
        super().__init__(tables.new_table(entries), name)
        self._is_checkpointed = checkpoint

    def lookup(self, keys: Any, dynamic_default_values: Any = None, name: str | None = None) -> Any:
        """Return the value of each key. `dynamic_default_values` is one default, or one for each key."""
        if dynamic_default_values is None:
            return self._find(keys, self._default)
        return self._find(keys, _typed(dynamic_default_values, self.value_dtype, "dynamic_default_values"))

    __getitem__ = lookup
    __iter__ = None

    def insert(self, keys: Any, values: Any, name: str | None = None) -> None:
        """Add entries, or replace the values of keys that are there."""
        operands = _typed(keys, self.key_dtype, "keys"), _typed(values, self.value_dtype, "values")
        tables.write(tables.INSERT, self._handle, *operands)

    def remove(self, keys: Any, name: str | None = None) -> None:
        """Drop those of some keys that are there."""
        tables.write(tables.REMOVE, self._handle, _typed(keys, self.key_dtype, "keys"))


EXPORTS = {
    "MutableHashTable": "lookup.experimental.MutableHashTable",
    "StaticHashTable": "lookup.StaticHashTable",
    "StaticVocabularyTable": "lookup.StaticVocabularyTable",
}
