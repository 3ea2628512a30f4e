"""Lookup tables in a SavedModel: resources, with the functions that make, fill, save and restore them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import Any

from tailrace._src.api.lookup.initializers import TextFileInitializer
from tailrace._src.api.lookup.tables import Table
from tailrace._src.core import dtypes
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.formats import trackable
from tailrace._src.formats.graphdef.write.export import Library
from tailrace._src.formats.graphdef.write.writer import Output, Writer, constant
from tailrace._src.formats.saved_model.write.serving import OuterGraph
from tailrace._src.formats.saved_model.write.structures import TensorSlot, encode, function_spec
from tailrace._src.primitives.lookup.entries import FixedEntries

_TEXT, _HANDLE = TensorType(dtypes.string, ()), TensorType(dtypes.resource, ())
# Adds nodes, given its inputs. It returns a structure of slots, and what stands in them.
_Body = Callable[..., tuple[Any, Sequence[Output]]]


def _created(writer: Writer, table: Table, name: str) -> Output:
    entries, op = table._entries, "MutableHashTableV2"
    attrs: dict[str, Any] = {
        "key_dtype": table.key_dtype,
        "value_dtype": table.value_dtype,
        "shared_name": name,
    }
    if isinstance(entries, FixedEntries):
        op = "HashTableV2"
    elif entries.value_shape:
        op, attrs["value_shape"] = "MutableHashTableOfTensorsV2", TensorShape(entries.value_shape)
    return writer.add(op, [], attrs, name)[0]


def _filling(table: Table) -> tuple[str, dict[str, Any], list[Tensor]]:
    """Return the operation that gives a static table its entries, with its attributes and other inputs."""
    if isinstance(source := table._entries.source, TextFileInitializer):
        attrs = {
            "key_index": source._key_index,
            "value_index": source._value_index,
            "delimiter": source._delimiter,
            "offset": source._offset,
        }
        return "InitializeTableFromTextFileV2", attrs, [source._filename.asset_path]
    keys, values = table._entries.export()
    return (
        "LookupTableImportV2",
        {},
        [EagerTensor(keys, table.key_dtype), EagerTensor(values, table.value_dtype)],
    )


class TableWriter:
    """Describes tables. `number` gives the place in the object graph of a tensor that a function captures."""

    def __init__(
        self, objects: Any, library: Library, outer: OuterGraph, number: Callable[[Tensor], int]
    ) -> None:
        self._objects, self._library, self._outer, self._number = objects, library, outer, number
        # Tensors are numbered by their addresses, which others must not take over.
        self._kept: list[Tensor] = []

    def _function(
        self, label: str, arguments: Sequence[TensorType], captured: Sequence[Tensor], body: _Body
    ) -> int:
        """Add a function that takes some arguments and then some captures, and return its number."""
        function = self._library.begin(f"__inference_{label}")
        writer, saved = function.writer, self._objects.concrete_functions[function.name]
        saved.bound_inputs.extend(map(self._number, captured))
        types = [*arguments, *(x._type if type(x) is EagerTensor else _HANDLE for x in captured)]
        structure, results = body(writer, *(writer.parameter("input", t.dtype, t.shape) for t in types))
        writer.finish(results)
        slots = tuple(TensorSlot(i, type_, f"input_{i}") for i, type_ in enumerate(arguments))
        saved.canonicalized_input_signature.CopyFrom(encode((slots, {})))
        saved.output_signature.CopyFrom(encode(structure))
        spec = function_spec([Parameter(slot.name, Parameter.POSITIONAL_OR_KEYWORD) for slot in slots])
        bare = self._objects.nodes.add().bare_concrete_function
        bare.concrete_function_name, bare.allowed_positional_arguments = function.name, len(slots)
        bare.argument_keywords.extend(slot.name for slot in slots)
        bare.function_spec.CopyFrom(spec)
        return len(self._objects.nodes) - 1

    def describe(self, node: trackable.TrackedObject, proto: Any) -> None:
        """Fill the SavedObject of a table, and add it to the graph that sessions run."""
        table: Table = node.value
        number = self._number(table._cell)
        name = f"table_{number}"
        proto.resource.SetInParent()
        create = self._function(
            "create", [], [], lambda w: (TensorSlot(0, _HANDLE), [_created(w, table, name)])
        )
        proto.children.add(local_name="_create_resource", node_id=create)
        self._outer.add_table(number, lambda writer: _created(writer, table, name), node)
        if node.table is not None:
            self._describe_saving(table, proto.saveable_objects[trackable.TABLE])
        elif isinstance(table._entries, FixedEntries) and len(table._entries):
            op, attrs, inputs = _filling(table)
            self._kept += inputs
            captured = [table._cell, *inputs]
            fill = self._function("initialize", [], captured, lambda w, *xs: (None, w.add(op, xs, attrs)))
            proto.children.add(local_name="_initialize", node_id=fill)
            self._outer.add_initializer(op, list(map(self._number, captured)), attrs)

    def _describe_saving(self, table: Table, proto: Any) -> None:
        parts = [TensorType(table.key_dtype, None), TensorType(table.value_dtype, None)]

        def save(writer: Writer, key: Output, handle: Output) -> tuple[Any, list[Output]]:
            types = {"Tkeys": table.key_dtype, "Tvalues": table.value_dtype}
            results = []
            for suffix, x in zip(trackable.TABLE_PARTS, writer.add("LookupTableExportV2", [handle], types)):
                name = writer.add("Add", [key, constant(suffix.encode(), dtypes.string)])
                results += [*name, constant(b"", dtypes.string), x]
            text = TensorSlot(0, _TEXT)
            return [{"name": text, "slice_spec": text, "tensor": TensorSlot(0, t)} for t in parts], results

        def restore(writer: Writer, keys: Output, values: Output, handle: Output) -> tuple[Any, list[Output]]:
            writer.add("LookupTableImportV2", [handle, keys, values])
            return TensorSlot(0, TensorType(dtypes.int32, ())), [constant(1, dtypes.int32)]

        proto.save_function = self._function("save", [_TEXT], [table._cell], save)
        proto.restore_function = self._function("restore", parts, [table._cell], restore)
