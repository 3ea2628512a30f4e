"""Custom gradients, as TensorFlow saves them: an IdentityN that names a function in the library."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from tailrace._src.autodiff.custom import CUSTOM
from tailrace._src.core.builder import trace
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.types import CellType, TensorType
from tailrace._src.formats import protos
from tailrace._src.formats.graphdef.write.export import Body, Parts, Stream
from tailrace._src.formats.graphdef.write.writer import Output
from tailrace._src.formats.saved_model.write.structures import TensorSlot, encode
from tailrace._src.passes.prune import prune


@dataclasses.dataclass
class GradientWriter:
    """Writes the nodes that have a gradient of their own, and adds their functions to an object graph."""

    objects: Any

    def __call__(self, body: Body, node: Node, operands: Sequence[Parts]) -> list[Output]:
        count, gradient, routes = _parts(node)
        used = [operands[i] for i in (*range(count), *routes)]
        results = _values(used[:count])
        if not routes:
            return [body.writer.add("StopGradient", [x])[0] for x in results]
        is_plain = all(not isinstance(parts, Stream) and len(parts) == 1 for parts in used)
        if is_plain and isinstance(gradient, Graph):
            captured = operands[len(operands) - len(gradient.parameters) + count :]
            # TensorFlow finds what a gradient captures by name, and so not in a branch or loop.
            if body.is_outermost or not any(isinstance(parts, list) for parts in captured):
                types = [node.operands[i]._type for i in (*range(count), *routes)]
                inputs: list[Output] = [parts[0] for parts in used]  # type: ignore[misc]
                try:
                    name = self._function(body, prune(gradient), count, types, captured)
                except ValueError:
                    # The model still runs in TensorFlow, and says why if it is differentiated there.
                    pass
                else:
                    for i, type_ in enumerate(types):
                        if isinstance(type_, CellType):
                            (inputs[i],) = body.writer.add(
                                "ReadVariableOp", [inputs[i]], {"dtype": type_.dtype}
                            )
                    return body.writer.add("IdentityN", inputs, {"_gradient_op_type": name})[:count]
        # The sources go in too, so that a gradient for them meets the refusal.
        sources = _values(used[count:])
        why = {"message": "this custom gradient could not be saved for TensorFlow."}
        passed = body.writer.add("IdentityN", results + sources)[: len(results)]
        return [body.writer.add("PreventGradient", [x], why)[0] for x in passed]

    def _function(
        self, outer: Body, gradient: Graph, count: int, types: Sequence[Any], captured: Sequence[Parts]
    ) -> str:
        """Write a function from a gradient for each output of the IdentityN to one for each input."""
        # It is written aside first, so that a failure leaves nothing half written.
        library = dataclasses.replace(outer.library, proto=protos.FunctionDefLibrary(), custom_gradient=None)
        body = library.begin("__inference_gradient_1")
        slots = [
            TensorSlot(i, TensorType(t.dtype, t.shape), f"result_grads_{i}") for i, t in enumerate(types)
        ]
        seeds = [body.parameter(slot.name, slot.type) for slot in slots]
        own = [
            parts if isinstance(parts, Stream) else body.parameter("captured", x._type)
            for x, parts in zip(gradient.parameters[count:], captured)
        ]
        body.writer.finish(body.write(gradient, [*seeds[:count], *own]))
        outer.library.proto.MergeFrom(library.proto)
        name = library.names.unique("CustomGradient")
        outer.library.proto.registered_gradients.add(gradient_func=body.name, registered_op_type=name)
        saved = self.objects.concrete_functions[body.name]
        saved.canonicalized_input_signature.CopyFrom(encode((tuple(slots), {})))
        saved.output_signature.CopyFrom(encode([None] * count + slots[count:]))
        for value in _values(captured):
            outer.writer.reference(value)
            outer.writer.add("Identity", [value])
            saved.bound_inputs.append(len(self.objects.nodes))
            where = {"name": f"{outer.writer.last_name}:0", "concrete_function": outer.name}
            self.objects.nodes.add(captured_tensor=where)
        return name


def _values(operands: Sequence[Parts]) -> list[Output]:
    return [x for parts in operands if not isinstance(parts, Stream) for x in parts]


def _parts(node: Node) -> tuple[int, Graph | Exception, Sequence[int]]:
    """Return the number of results, the gradient graph and the operands that its results are for."""
    if node.primitive is CUSTOM:
        return node.attrs["count"], node.attrs["gradient"], node.attrs["routes"]
    return 1, trace(lambda g: [g], [node.outputs[0]._type]).graph, range(1, len(node.operands))
