"""Puts a whole ONNX model together."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterable, Iterator
from typing import Any

from onnx import defs, helper, numpy_helper

from tailrace._src.core.tracebacks import warn
from tailrace._src.formats.export.model import Model, model_of, refusal, unique
from tailrace._src.formats.onnx.back_end import ONNX, ONNX_WITH_ATTENTION
from tailrace._src.formats.onnx.graphs import translate
from tailrace._src.formats.onnx.scope import NodeArg, Scope, declared
from tailrace._src.public import VERSION

_OPSET = 21
# The first opset with the Attention operator, and the first onnxruntime that runs it.
_ATTENTION_OPSET, _ATTENTION_RUNTIME = 23, (1, 23)
# Protocol buffers end at 2 GiB.
_MOST_BYTES = 2**31 - 2**24


def _runtime_has_attention() -> bool:
    if importlib.util.find_spec("onnxruntime") is None or defs.onnx_opset_version() < _ATTENTION_OPSET:
        return False
    major, minor, *_ = importlib.import_module("onnxruntime").__version__.split(".")
    return (int(major), int(minor)) >= _ATTENTION_RUNTIME


def serialized(function: Any, opset: int | None) -> bytes:
    """Return the contents of a function's file. Without an opset, it gets the lowest that it needs."""
    if opset not in (None, _OPSET, _ATTENTION_OPSET):
        raise ValueError(f"`opset` must be {_OPSET}, {_ATTENTION_OPSET} or None, not {opset!r}.")
    may_attend = _runtime_has_attention() if opset is None else opset == _ATTENTION_OPSET
    model = model_of(function, ONNX_WITH_ATTENTION if may_attend else ONNX)
    attends = any(node.attrs.get("op") == "Attention" for node in model.graph.walk())
    return _serialized(model, opset or (_ATTENTION_OPSET if attends else _OPSET))


def _serialized(model: Model, opset: int) -> bytes:
    g, graph = Scope(), model.graph
    given = [
        NodeArg(name, x.dtype, x._type.shape)
        for name, x in zip([*model.inputs, *model.variables], graph.parameters)
    ]
    inputs = given[: len(model.inputs)]
    g.state = {x.name: x for x in given[len(model.inputs) :]}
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
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(  # type: ignore[no-any-return]
        whole,
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="tailrace",
        producer_version=VERSION,
    ).SerializeToString()


def _names_used(nodes: Iterable[Any]) -> Iterator[str]:
    for node in nodes:
        yield from node.input
        for attribute in node.attribute:
            yield from _names_used(attribute.g.node)
