"""Puts a whole ONNX model together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from onnx import helper, numpy_helper

from tailrace._src.core.tracebacks import warn
from tailrace._src.formats.export.model import Model, refusal, unique
from tailrace._src.formats.onnx.graphs import translate
from tailrace._src.formats.onnx.scope import Scope, Value, declared
from tailrace._src.public import VERSION

_OPSET, _IR_VERSION = 21, 10
# Protocol buffers end at 2 GiB.
_MOST_BYTES = 2**31 - 2**24


def serialized(model: Model) -> bytes:
    """Return the contents of a model's file."""
    g, graph = Scope(), model.graph
    given = [
        Value(name, x.dtype, x._type.shape)
        for name, x in zip([*model.inputs, *model.variables], graph.parameters)
    ]
    inputs, g.state = given[: len(model.inputs)], {x.name: x for x in given[len(model.inputs) :]}
    before = dict(g.state)
    results = translate(g, graph, [*inputs, *model.variables])
    for name, x in model.tensors.items():
        source = x._node.source if x._node else None
        if x.dtype.is_complex:
            g.problems.append((f"`{name}` is complex: pass its real and imaginary parts instead", source))
        elif x._type.shape is None and not g.problems:
            g.problems.append((f"the rank of `{name}` is not fixed", source))
    if g.problems:
        raise refusal(model, "ONNX", g.problems)
    arrays = {name: cell.get() for name, cell in model.variables.items()}
    if sum(a.nbytes for a in arrays.values()) + sum(x.ByteSize() for x in g.initializers) > _MOST_BYTES:
        raise refusal(model, "ONNX", [("its variables and constants do not fit in a file of 2 GiB", None)])
    taken = {*model.inputs, *model.outputs, *model.variables}
    outputs = [g.output(y, name) for y, name in zip(results, model.outputs)]
    outputs += [g.output(g.state[name], unique(f"new_{name}", taken)) for name in model.written]
    if not outputs:
        raise ValueError(f"`{model.name}` cannot be exported to ONNX, because it returns no tensors.")
    if model.written:
        warn(
            UserWarning(
                f"`{model.name}` changes variables or draws random numbers, and ONNX keeps no state. Every"
                " run starts from the exported values, unless you feed the last outputs back to the inputs"
                f" {model.written}."
            )
        )
    described = [declared(x) for x in (*inputs, *(before[name] for name in model.written))]
    for value in described:
        for axis, size in enumerate(value.type.tensor_type.shape.dim):
            if not size.HasField("dim_value"):
                size.dim_param = f"{value.name}_dim{axis}"
    weights = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    used = set(_names_used(g.nodes))
    constants = [x for x in g.initializers if x.name in used]
    whole = helper.make_graph(
        g.nodes, model.name, described, list(map(declared, outputs)), weights + constants
    )
    return helper.make_model(  # type: ignore[no-any-return]
        whole,
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="tailrace",
        producer_version=VERSION,
    ).SerializeToString()


def _names_used(nodes: Iterable[Any]) -> Iterator[str]:
    for node in nodes:
        yield from node.input
        for attribute in node.attribute:
            yield from _names_used(attribute.g.node)
