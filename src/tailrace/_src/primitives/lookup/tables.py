"""Operations on lookup tables.

A table is a cell of one string, in place of which it holds its `Entries`. So graphs capture it, and order
its reads and writes, as they do a variable's.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, errors
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import apply, apply_all
from tailrace._src.core.dtypes import DType
from tailrace._src.core.primitive import Effect, Kind, Primitive
from tailrace._src.core.reruns import is_repeated_write
from tailrace._src.core.tensor import Array, Cell, EagerTensor, SymbolicTensor, Tensor
from tailrace._src.core.types import CellType, TensorType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather
from tailrace._src.primitives.array.search import search
from tailrace._src.primitives.batching import Batching, Unbatchable
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.lookup.entries import Entries, FixedEntries, MutableEntries
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import dims, product
from tailrace._src.primitives.strings.kernels import objects

# Integer keys index an array directly if that has at most so many slots for each key, and a few to spare.
_SLOTS_PER_KEY, _SPARE_SLOTS = 4, 1024


def new_table(entries: Entries) -> Cell:
    """Return the cell that graphs hold for some entries."""
    return Cell(objects([entries], ()), CellType(dtypes.string, (), False))


def entries_in(table: Tensor) -> Entries | None:
    """Return the entries of a table, or of the one that a graph has captured. Anything else has none."""
    while type(table) is SymbolicTensor and table._origin is not None:
        table = table._origin
    if type(table) is not Cell or table.dtype is not dtypes.string or table._type.shape != ():
        return None
    held = table.get_borrowed().item()
    return held if isinstance(held, Entries) else None


def _entries(table: Cell, *given_types: Any, kind: type[Entries] = Entries) -> Any:
    """Return a table's entries, if keys and values have these NumPy dtypes. A file may claim anything."""
    found = entries_in(table)
    if found is None or not isinstance(found, kind):
        raise errors.invalid("The operation needs a lookup table, or one that is mutable.")
    for given, own in zip(given_types, (found.key_dtype, found.value_dtype)):
        if given != own.numpy:
            raise errors.invalid(f"Expected a tensor of {own.name} for the table, got {given}.")
    return found


def _infer_find(table: Type, keys: Type, default: Type, shape: tuple[int, ...]) -> TensorType:
    return TensorType(default.dtype, None if keys.shape is None else (*keys.shape, *shape))


def _find(table: Cell, keys: Array, default: Array, shape: tuple[int, ...]) -> Array:
    entries, whole = _entries(table, keys.dtype, default.dtype), (*keys.shape, *shape)
    if default.shape not in (shape, whole) or shape != entries.value_shape:
        expected = f"{list(entries.value_shape)} or {list(whole)}"
        raise errors.invalid(f"Expected shape {expected} for default value, got {list(default.shape)}")
    fallback = default if default.shape == shape else default.reshape(keys.size, *shape)
    found: Array = entries.find(keys.reshape(-1), fallback)
    return found.reshape(whole)


def _batch_find(batch: Batching, table: Tensor, keys: Tensor, default: Tensor, shape: Any) -> Tensor:
    if batch.flags[2] or len(dims(default)) != len(shape):
        raise Unbatchable
    return apply(batch.primitive, table, keys, default, shape=shape)


def _reader(name: str, infer: Callable[..., Any], evaluate: Callable[..., Any], **traits: Any) -> Primitive:
    return Primitive(name, infer, evaluate, (), effect=Effect.READ, kind=Kind.LIBRARY, **traits)


def _infer_export(table: Type, keys: DType, values: DType, shape: tuple[int, ...]) -> list[TensorType]:
    return [TensorType(keys, (None,)), TensorType(values, (None, *shape))]


# `shape` is that of one value. The default has it too, or else has a value for each key.
FIND = _reader("table_find", _infer_find, _find, batch=_batch_find, checks_values=True)
# The same for entries that never change. With no effect, it may leave a loop, or run on a dataset's chunks.
FIND_FIXED = Primitive(
    "fixed_table_find", _infer_find, _find, (), batch=_batch_find, kind=Kind.LIBRARY, checks_values=True
)
SIZE = _reader(
    "table_size",
    lambda table: TensorType(dtypes.int64, ()),
    lambda table: np.array(len(_entries(table)), np.int64),
)
EXPORT = _reader(
    "table_export",
    _infer_export,
    lambda table, keys, values, shape: _entries(table, keys.numpy, values.numpy).export(),
    multiple=True,
)


def _writer(name: str, change: Callable[..., None]) -> Primitive:
    def evaluate(table: Cell, keys: Array, *values: Array) -> tuple[()]:
        entries = _entries(table, keys.dtype, *(x.dtype for x in values), kind=MutableEntries)
        change(entries, *as_rows(entries, keys, *values))
        return ()

    effect = Effect.READ | Effect.WRITE
    return Primitive(name, lambda *_: (), evaluate, (), effect=effect, multiple=True, kind=Kind.LIBRARY)


def as_rows(entries: Entries, keys: Array, *values: Array) -> list[Array]:
    """Return keys as a vector, and any values with a row for each."""
    expected = [*keys.shape, *entries.value_shape]
    for x in values:
        if list(x.shape) != expected:
            raise errors.invalid(f"Expected shape {expected} for value, got {list(x.shape)}")
    return [keys.reshape(-1), *(x.reshape(keys.size, *entries.value_shape) for x in values)]


INSERT = _writer("table_insert", MutableEntries.insert)
REMOVE = _writer("table_remove", MutableEntries.remove)
IMPORT = _writer("table_import", MutableEntries.replace)


def write(primitive: Primitive, table: Tensor, *operands: Tensor) -> None:
    """Change a mutable table."""
    if not is_repeated_write(table):
        apply_all(primitive, table, *operands)


def export(table: Tensor, entries: Entries) -> tuple[Tensor, Tensor]:
    """Return all the keys of a table and their values."""
    types = {"keys": entries.key_dtype, "values": entries.value_dtype, "shape": entries.value_shape}
    keys, values = apply_all(EXPORT, table, **types)
    return keys, values


def find(table: Tensor, entries: Entries, keys: Tensor, default: Tensor) -> Tensor:
    """Return the values of keys. A graph holds fixed entries with integer keys as constants."""
    is_fixed = isinstance(entries, FixedEntries)
    if is_fixed and keys.dtype.is_integer and context.builder and len(entries):
        return _find_in_constants(entries, keys, default)
    return apply(FIND_FIXED if is_fixed else FIND, table, keys, default, shape=entries.value_shape)


@op(result="keys")
def _find_in_constants(entries: Entries, keys: Tensor, default: Tensor) -> Tensor:
    known, values = entries.export()
    first, last = int(known[0]), int(known[-1])
    if last - first < _SLOTS_PER_KEY * len(known) + _SPARE_SLOTS:
        places = ew.minimum(ew.maximum(keys, first), last) - first
        # Each slot has the nearest entry, so a key that is absent finds another.
        rows = known.searchsorted(np.arange(last - first + 1) + first)
        if len(rows) > len(known):
            known, values = known[rows], values[rows]
    else:
        row = ix.reshape(keys, [1, product(dims(keys))])
        places = ix.reshape(search(EagerTensor(known[None, :-1], keys.dtype), row, False), dims(keys))
    is_there = ew.equal(gather(EagerTensor(known, keys.dtype), [places]), keys)
    return ew.select(is_there, gather(EagerTensor(values, default.dtype), [places]), default)
