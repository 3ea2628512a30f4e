"""The outer graph of a SavedModel, which TensorFlow Serving and the C++ loader run in a session."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import EagerTensor
from tailrace._src.formats import protos, trackable
from tailrace._src.formats.graphdef.write.writer import FunctionName, Output, Writer, constant, identifier
from tailrace._src.formats.protos.tensors import shape_proto
from tailrace._src.formats.saved_model.write.functions import Outline
from tailrace._src.formats.saved_model.write.structures import TensorSlot


def _tensor_name(value: Output) -> str:
    assert value.reference is not None
    return value.reference if ":" in value.reference else f"{value.reference}:0"


def _describe(info: Any, value: Output, slot: TensorSlot) -> None:
    info.name, info.dtype = _tensor_name(value), value.dtype.as_datatype_enum
    info.tensor_shape.CopyFrom(shape_proto(slot.type.shape))


class OuterGraph:
    """Has a node for each variable and constant, by its number in the object graph."""

    def __init__(self, meta_graph: Any, nodes: Sequence[trackable.TrackedObject]) -> None:
        self._meta_graph, self._writer = meta_graph, Writer(meta_graph.graph_def)
        self._values: dict[int, Output] = {}
        self._keys: dict[int, str] = {}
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

    def add_asset(self, filename: str) -> None:
        """List a file of the model, with the placeholder that a session's loader feeds its path to."""
        path = self._writer.parameter("asset_path", dtypes.string, ())
        self._meta_graph.asset_file_def.add(filename=filename).tensor_info.name = _tensor_name(path)

    def add_signature(self, key: str, name: str, function: Outline, bound: Sequence[int]) -> None:
        """Call the function of this name on placeholders, and say where they and its results are."""
        signature = self._meta_graph.signature_def[key]
        signature.method_name = "tensorflow/serving/predict"
        inputs = []
        for slot in function.inputs:
            inputs.append(self._writer.parameter(f"{key}_{slot.name}", slot.type.dtype, slot.type.shape))
            _describe(signature.inputs[slot.name], inputs[-1], slot)
        results = [function.result[label] for label in sorted(function.result)]
        attrs = {"f": FunctionName(name), "Tout": [slot.type.dtype for slot in results]}
        outputs = self._writer.add(
            "StatefulPartitionedCall", inputs + [self._values[i] for i in bound], attrs
        )
        for slot, value in zip(results, outputs):
            _describe(signature.outputs[slot.name], value, slot)

    def add_saver(self) -> None:
        """Write the nodes that restore and save the variables of a session."""
        if not self._keys:
            return
        add, handles = self._writer.add, [self._values[number] for number in self._keys]
        types = [dtypes.as_dtype(handle.node.attr["dtype"].type) for handle in handles]
        prefix = self._writer.parameter("saver_filename", dtypes.string, ())
        keys = [key.encode() for key in self._keys.values()]
        where = [prefix, constant(keys, dtypes.string), constant([b""] * len(keys), dtypes.string)]
        assigned = []
        for handle, value in zip(handles, add("RestoreV2", where, {"dtypes": types}, "save/RestoreV2")):
            add("AssignVariableOp", [handle, value], name="save/assign", ordered=False)
            assigned.append(self._writer.last_name)
        add("NoOp", [], name="save/restore_all", after=assigned)
        restore = self._writer.last_name
        values = [add("ReadVariableOp", [h], {"dtype": t}, "save/read")[0] for h, t in zip(handles, types)]
        add("SaveV2", where + values, name="save/SaveV2")
        (saved,) = add("Identity", [prefix], name="save/done", after=[self._writer.last_name])
        names = {"filename_tensor_name": _tensor_name(prefix), "save_tensor_name": _tensor_name(saved)}
        self._meta_graph.saver_def.CopyFrom(protos.SaverDef(restore_op_name=restore, version=2, **names))
