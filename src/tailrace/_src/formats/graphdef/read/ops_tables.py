"""Ops on the lookup tables of a model. Those that make and fill one are the model loader's."""

from __future__ import annotations

from tailrace._src.core.dispatch import apply
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.tensor import Tensor
from tailrace._src.formats.graphdef.read.adapters import Converter
from tailrace._src.formats.graphdef.read.handles import Value, as_cell, is_array
from tailrace._src.primitives.lookup import tables
from tailrace._src.primitives.lookup.entries import Entries


def _entries(table: Value) -> Entries:
    if (entries := tables.entries_in(as_cell(table))) is None:
        raise NotImplementedError("it is not known which table it uses")
    return entries


def _tensors(table: Value, inputs: tuple[Value, ...]) -> list[Tensor]:
    """Return keys and any values, which must have the table's dtypes."""
    entries = _entries(table)
    tensors = [
        x
        for x, dtype in zip(inputs, (entries.key_dtype, entries.value_dtype))
        if is_array(x) and x.dtype is dtype
    ]
    if len(tensors) != len(inputs):
        raise TypeError("its inputs are not of the table's types")
    return tensors


def _find(table: Value, keys: Value, default: Value) -> Tensor:
    return tables.find(as_cell(table), _entries(table), *_tensors(table, (keys, default)))


def _insertion(primitive: Primitive) -> Converter:
    return lambda table, keys, values: tables.write(primitive, table, *_tensors(table, (keys, values)))


OPS: dict[str, Converter] = {
    "LookupTableFindV2": _find,
    "LookupTableSizeV2": lambda table: apply(tables.SIZE, as_cell(table)),
    "LookupTableExportV2": lambda table: tables.export(table, _entries(table)),
    "LookupTableInsertV2": _insertion(tables.INSERT),
    "LookupTableImportV2": _insertion(tables.IMPORT),
    "LookupTableRemoveV2": lambda table, keys: tables.write(tables.REMOVE, table, *_tensors(table, (keys,))),
}
