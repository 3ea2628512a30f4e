"""The outer graph of a SavedModel, which TensorFlow Serving and the C++ loader run in a session."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import EagerTensor
from tailrace._src.formats import protos, trackable
from tailrace._src.formats.graphdef.write.writer import FunctionName, Output, Writer, constant, identifier
from tailrace._src.formats.protos.tensors import shape_proto
from tailrace._src.formats.saved_model.write.functions import Outline
from tailrace._src.formats.saved_model.write.structures import CompositeOutline, TensorSlot, encode, slots
from tailrace._src.values.sparse import SparseTensorSpec

# The signature that names what a session must run after it has restored the variables.
_INIT_OP = "__saved_model_init_op"


def _tensor_name(value: Output) -> str:
    assert value.reference is not None
    return value.reference if ":" in value.reference else f"{value.reference}:0"


def _describe(info: Any, value: Output, slot: TensorSlot) -> None:
    info.name, info.dtype = _tensor_name(value), value.dtype.as_datatype_enum
    info.tensor_shape.CopyFrom(shape_proto(slot.type.shape))


def _describe_composite(info: Any, values: Sequence[Output], outline: CompositeOutline) -> None:
    if isinstance(spec := outline.spec, SparseTensorSpec):
        names = info.coo_sparse
        names.indices_tensor_name, names.values_tensor_name, names.dense_shape_tensor_name = map(
            _tensor_name, values
        )
        info.dtype = spec.dtype.as_datatype_enum
        info.tensor_shape.CopyFrom(shape_proto(spec.shape._dims))
        return
    info.composite_tensor.type_spec.CopyFrom(encode(spec).type_spec_value)
    for value, slot in zip(values, slots(outline)):
        _describe(info.composite_tensor.components.add(), value, slot)


class OuterGraph:
    """Has a node for each variable, constant, asset and table, by its number in the object graph."""

    def __init__(self, meta_graph: Any, nodes: Sequence[trackable.TrackedObject]) -> None:
        self._meta_graph, self._writer = meta_graph, Writer(meta_graph.graph_def)
        self._values: dict[int, Output] = {}
        self._keys: dict[int, str] = {}
        self._tables: list[tuple[Output, trackable.TrackedObject]] = []
        # Only the init op is fed these, so signatures read them from variables.
        self._asset_paths: dict[int, Output] = {}
        self._initializers: list[str] = []
        for number, node in enumerate(nodes):
            if (variable := node.variable) is not None:
                name = identifier(variable._name.removesuffix(":0"))
                attrs = {"dtype": variable.dtype, "shape": TensorShape(variable._cell._type.shape)}
                (handle,) = self._writer.add("VarHandleOp", [], attrs, name)
                handle.node.attr["shared_name"].s = handle.node.name.encode()
                self._values[number], self._keys[number] = handle, node.key

    def add_constant(self, number: int, tensor: EagerTensor) -> str:
        """Write a constant, and return the name of its node."""
        self._values[number] = constant(tensor._value, tensor.dtype)
        return self._writer.reference(self._values[number])

    def add_asset(self, number: int, filename: str) -> int:
        """List a file, with the placeholder that a session's loader feeds its path to. Return its index."""
        path = self._asset_paths[number] = self._writer.parameter("asset_path", dtypes.string, ())
        self._meta_graph.asset_file_def.add(filename=filename).tensor_info.name = _tensor_name(path)
        return len(self._meta_graph.asset_file_def) - 1

    def _value(self, number: int) -> Output:
        if number not in self._values:
            attrs = {"dtype": dtypes.string, "shape": TensorShape([]), "shared_name": f"asset_{number}"}
            (handle,) = self._writer.add("VarHandleOp", [], attrs, "asset")
            self._initialize("AssignVariableOp", [handle, self._asset_paths[number]], {})
            (self._values[number],) = self._writer.add("ReadVariableOp", [handle], {"dtype": dtypes.string})
        return self._values[number]

    def add_table(
        self, number: int, create: Callable[[Writer], Output], node: trackable.TrackedObject
    ) -> None:
        """Write the node that makes a table."""
        self._values[number] = create(self._writer)
        if node.table:
            self._tables.append((self._values[number], node))

    def add_initializer(self, op: str, inputs: Sequence[int], attrs: dict[str, Any]) -> None:
        """Have the init op fill a table."""
        self._initialize(op, [self._asset_paths.get(i) or self._values[i] for i in inputs], attrs)

    def _initialize(self, op: str, inputs: Sequence[Output], attrs: dict[str, Any]) -> None:
        self._writer.add(op, inputs, attrs, ordered=False)
        self._initializers.append(self._writer.last_name)

    def add_init_op(self) -> None:
        """Write the node that a session runs once, if it has anything to do."""
        if self._initializers:
            self._writer.add("NoOp", [], name="init", after=self._initializers)
            self._meta_graph.signature_def[_INIT_OP].outputs[_INIT_OP].name = self._writer.last_name

    def add_signature(self, key: str, name: str, function: Outline, bound: Sequence[int]) -> None:
        """Call the function of this name on placeholders, and say where they and its results are."""
        signature = self._meta_graph.signature_def[key]
        signature.method_name = "tensorflow/serving/predict"
        inputs = []
        for slot in function.inputs:
            inputs.append(self._writer.parameter(f"{key}_{slot.name}", slot.type.dtype, slot.type.shape))
            _describe(signature.inputs[slot.name], inputs[-1], slot)
        attrs = {"f": FunctionName(name), "Tout": [slot.type.dtype for slot in slots(function.result)]}
        outputs = self._writer.add("StatefulPartitionedCall", inputs + [self._value(i) for i in bound], attrs)
        rest = iter(outputs)
        for label, part in sorted(function.result.items()):
            if isinstance(part, TensorSlot):
                _describe(signature.outputs[label], next(rest), part)
            else:
                _describe_composite(signature.outputs[label], [next(rest) for _ in slots(part)], part)

    def add_saver(self) -> None:
        """Write the nodes that restore and save the variables and the mutable tables of a session."""
        if not self._keys and not self._tables:
            return
        add, prefix = self._writer.add, self._writer.parameter("saver_filename", dtypes.string, ())
        # For each object: its handle, its values, and the operation that sets those.
        saved: list[tuple[Output, list[Output], str]] = []
        keys = list(self._keys.values())
        for handle in map(self._values.__getitem__, self._keys):
            attrs = {"dtype": dtypes.as_dtype(handle.node.attr["dtype"].type)}
            saved.append((handle, add("ReadVariableOp", [handle], attrs, "save/read"), "AssignVariableOp"))
        for handle, node in self._tables:
            attrs = {"Tkeys": node.value.key_dtype, "Tvalues": node.value.value_dtype}
            saved.append((handle, add("LookupTableExportV2", [handle], attrs), "LookupTableImportV2"))
            keys += [node.key + part for part in trackable.TABLE_PARTS]
        values = [x for _, own, _ in saved for x in own]
        where = [
            prefix,
            constant([key.encode() for key in keys], dtypes.string),
            constant([b""] * len(keys), dtypes.string),
        ]
        restored = iter(add("RestoreV2", where, {"dtypes": [x.dtype for x in values]}, "save/RestoreV2"))
        assigned = []
        for handle, own, op in saved:
            add(op, [handle, *itertools.islice(restored, len(own))], name="save/assign", ordered=False)
            assigned.append(self._writer.last_name)
        add("NoOp", [], name="save/restore_all", after=assigned)
        restore = self._writer.last_name
        add("SaveV2", where + values, name="save/SaveV2")
        (done,) = add("Identity", [prefix], name="save/done", after=[self._writer.last_name])
        names = {"filename_tensor_name": _tensor_name(prefix), "save_tensor_name": _tensor_name(done)}
        self._meta_graph.saver_def.CopyFrom(protos.SaverDef(restore_op_name=restore, version=2, **names))
