"""The graphs of a SavedModel in tailrace's own primitives.

TensorFlow's operations can say what any graph computes, but lose some of how: which updates are in
place, what is a window, which exception a check raises and at which line. So a model keeps its graphs
a second time, as JSON, in the folder that the format sets aside for other libraries. This is only ever
a shortcut. It holds for one saved_model.pb and one `VERSION`, and without it the operations are loaded.

A composite comes with its decomposition, for a process that does not know it.
"""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import functools
import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tailrace._src.api.debugging.printing import Printer, Template
from tailrace._src.autodiff.custom import CUSTOM
from tailrace._src.core import dtypes, errors, registry
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import attributed_to, on_behalf_of
from tailrace._src.core.dtypes import DType
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.source import Source, located
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.core.types import CellType, ListType, TensorType
from tailrace._src.formats import protos
from tailrace._src.formats.graphdef.write import (
    failures,
    ranks,  # noqa: F401 (it defines a primitive)
)
from tailrace._src.formats.protos.tensors import read_tensor, tensor_proto
from tailrace._src.passes.decompose import expansion
from tailrace._src.primitives.array.lists import GET_OR_ZEROS
from tailrace._src.primitives.control.effects import CHECK, REQUIRE
from tailrace._src.primitives.convert import CONSTANT
from tailrace._src.primitives.replay import replay
from tailrace._src.primitives.sizes import SIZE
from tailrace._src.values.streams import stream

# Raise this when a primitive's name, operands, attributes or meaning change.
VERSION = 1


class _Unwritable(Exception):
    """A graph holds something that only this process has."""


@dataclasses.dataclass(frozen=True, eq=False)
class _Failure:
    """Makes a failed check's exception, from its saved message and the values that it was about."""

    kind: str
    message: str
    source: Source | None

    def __call__(self, *values: Array) -> Exception:
        shown = (np.array2string(x, threshold=6) if x.ndim else str(x[()]) for x in values)
        message, kind = " ".join([self.message, *shown]), failures.KINDS[self.kind]
        if issubclass(kind, errors.OpError):
            return errors.at(kind(None, None, message), self.source)
        return kind(located(message, self.source))


def _signature(name: str, operands: Sequence[Tensor], attrs: Mapping[str, Any]) -> str:
    """Return a short key for all that decides a decomposition. The attributes are JSON."""
    types = [_written(x._type, _Tables()) for x in operands]
    return hashlib.sha256(json.dumps([name, types, attrs]).encode()).hexdigest()[:32]


@dataclasses.dataclass
class _Tables:
    """What the graphs of one file share."""

    # The number of each source line.
    sources: dict[Source | None, int] = dataclasses.field(default_factory=dict)
    # By signature. None for one that cannot be written.
    decompositions: dict[str, Any] = dataclasses.field(default_factory=dict)

    def note_decomposition(self, node: Node, attrs: Mapping[str, Any]) -> None:
        key = _signature(node.primitive.name, node.operands, attrs)
        if key not in self.decompositions:
            self.decompositions[key] = None
            with contextlib.suppress(_Unwritable, ValueError), on_behalf_of(node):
                if graph := expansion(node.primitive, [x._type for x in node.operands], node.attrs):
                    self.decompositions[key] = _written_graph(graph, self)


def _written(value: Any, tables: _Tables) -> Any:
    """Return a type or an attribute as JSON. What JSON has no type for is a list that starts with a tag."""

    def tagged(tag: str, *parts: Any) -> list[Any]:
        return [tag, *(_written(part, tables) for part in parts)]

    match value:
        case None | bool() | int() | float() | str():
            return value
        case np.integer() | np.bool_():
            return value.item()
        case DType():
            return ["dtype", value.name]
        case bytes():
            return ["bytes", base64.b64encode(value).decode()]
        case np.ndarray():
            return tagged("array", tensor_proto(value, dtypes.as_dtype(value.dtype)).SerializeToString())
        case TensorType() | ListType() | CellType():
            return tagged(type(value).__name__, *value)
        case tuple() | list() | range():
            return tagged("tuple", *value)
        case Template():
            return tagged("Template", value.texts, value.summarize)
        case Printer():
            return tagged("Printer", value.stream, value.template, value.end)
        case Exception():
            return ["Exception", str(value)]
        case Graph():
            return ["Graph", _written_graph(value, tables)]
    raise _Unwritable


def _written_graph(graph: Graph, tables: _Tables) -> dict[str, Any]:
    numbers = {id(x): i for i, x in enumerate(graph.parameters)}
    nodes, count = [], len(graph.parameters)
    for node in graph.nodes:
        primitive = node.primitive
        if primitive.is_private:
            raise _Unwritable
        attrs: dict[str, Any] = {"error": _failure_of(node)} if primitive is CHECK else node.attrs
        if primitive is CUSTOM:
            attrs = attrs | {"gradient": _savable_gradient(attrs["gradient"])}
        written = {key: _written(value, tables) for key, value in attrs.items()}
        types = [_written(y._type, tables) for y in node.outputs]
        line = tables.sources.setdefault(failures.place(node.source), len(tables.sources))
        nodes.append([primitive.name, [numbers[id(x)] for x in node.operands], written, types, line])
        if primitive.expand:
            tables.note_decomposition(node, written)
        numbers.update((id(y), count + i) for i, y in enumerate(node.outputs))
        count += len(node.outputs)
    parameters = [_written(x._type, tables) for x in graph.parameters]
    return {"parameters": parameters, "nodes": nodes, "results": [numbers[id(y)] for y in graph.results]}


def _failure_of(node: Node) -> tuple[str, str]:
    error = node.attrs["error"]
    return (error.kind, error.message) if isinstance(error, _Failure) else failures.describe(node)


def _savable_gradient(gradient: Graph | Exception) -> Graph | Exception:
    """A model whose gradient cannot be saved still runs."""
    if isinstance(gradient, Graph) and any(node.primitive.is_private for node in gradient.walk()):
        return LookupError(
            "This custom gradient was not saved: it calls Python, or has operands of unknown rank."
        )
    return gradient


def _digest(model: bytes, body: bytes) -> bytes:
    digest = hashlib.sha256(model)
    digest.update(body)
    return f"tailrace graphs {VERSION} {digest.hexdigest()}".encode()


def exact_bytes(model: bytes, functions: Mapping[str, tuple[Graph, Mapping[int, int | None]]]) -> bytes:
    """Return the file for some graphs. With each come its random streams' own seeds, by parameter."""
    tables, written = _Tables(), {}
    for name, (graph, streams) in functions.items():
        try:
            written[name] = {"graph": _written_graph(graph, tables), "streams": sorted(streams.items())}
        except _Unwritable:
            continue
    whole = {"sources": list(tables.sources), "functions": written, "decompositions": tables.decompositions}
    body = json.dumps(whole, separators=(",", ":")).encode()
    return _digest(model, body) + b"\n" + body


_BUILDERS: dict[str, Callable[..., Any]] = {
    "dtype": dtypes.as_dtype,
    "bytes": base64.b64decode,
    "array": lambda data: read_tensor(protos.TensorProto.FromString(data))[0],
    "TensorType": lambda dtype, shape: TensorType(dtypes.as_dtype(dtype), _checked_shape(shape)),
    "CellType": lambda dtype, shape, on: CellType(dtypes.as_dtype(dtype), _checked_shape(shape), bool(on)),
    "ListType": lambda element, blank: ListType(_checked_type(element), bool(blank)),
    "tuple": lambda *parts: parts,
    "Template": Template,
    # A file may not choose a path to write to.
    "Printer": lambda stream, *rest: Printer("stdout" if stream == "stdout" else "stderr", *rest),
    "Exception": LookupError,
}


def _expect(holds: Any) -> None:
    if not holds:
        raise ValueError("not a graph that tailrace wrote")


def _are_counts(values: Sequence[Any]) -> bool:
    return all(type(n) is int and 0 <= n < 2**63 for n in values)


def _checked_shape(shape: Any) -> Any:
    _expect(shape is None or (type(shape) is tuple and _are_counts([n for n in shape if n is not None])))
    return shape


def _checked_type(type_: Any) -> Any:
    _expect(isinstance(type_, (TensorType, ListType, CellType)))
    return type_


def _read(value: Any, sources: Sequence[Source | None], decompositions: Mapping[str, Any]) -> Any:
    if not isinstance(value, list):
        _expect(value is None or isinstance(value, (int, float, str)))
        return value
    tag, *parts = value
    if tag == "Graph":
        return _read_graph(parts[0], sources, decompositions)
    return _BUILDERS[tag](*(_read(part, sources, decompositions) for part in parts))


def _check_attributes(primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any]) -> None:
    """Check what the shape rules take on trust, because the library's own callers never get it wrong."""
    rank = len(operands[0]._type.shape or ()) if operands else 0
    axes = [*attrs.get("axes", ()), *attrs.get("perm", ())]
    _expect(_are_counts(axes) and all(axis < rank for axis in axes) and len(set(axes)) == len(axes))
    _expect(_are_counts([attrs.get(key, 0) for key in ("axis", "batch", "inner", "rank")]))
    _expect(attrs.get("axis", 0) <= rank and attrs.get("combine", "add") in _COMBINERS)
    _expect(re.fullmatch(rb"[ +\-0#]?\d*(\.\d+)?[efgds]", attrs.get("spec", b"d")))
    _expect(isinstance(attrs.get("dtype", dtypes.bool_), DType))
    _expect(primitive is not REQUIRE or not re.search(r"\{[^}]", attrs["message"]))
    if "strides" in attrs:
        steps, window = attrs["strides"] + attrs["dilations"], attrs.get("window", attrs.get("space"))
        _expect(_are_counts(steps) and len(attrs["strides"]) == len(attrs["dilations"]))
        _expect(window is None or len(window) == len(attrs["strides"]))
    sizes = [n for key in primitive.sizes for n in attrs[key]]
    _expect(all(n is None or type(n) is int for n in sizes))
    _expect(all(x._type == SIZE for x in operands[len(operands) - sizes.count(None) :]))
    if primitive is CONSTANT:
        _expect(attrs["value"].dtype == attrs["dtype"].numpy)
    if primitive is GET_OR_ZEROS:
        _expect(operands[0]._type.element.dtype is attrs["dtype"])  # type: ignore[union-attr]


_COMBINERS = ("add", "multiply", "minimum", "maximum", "set")


def _read_graph(
    written: Mapping[str, Any], sources: Sequence[Source | None], decompositions: Mapping[str, Any]
) -> Graph:
    read = functools.partial(_read, sources=sources, decompositions=decompositions)
    builder = GraphBuilder()
    values: list[Tensor] = [builder.parameter(_checked_type(read(t))) for t in written["parameters"]]
    for name, numbers, attrs, types, line in written["nodes"]:
        primitive, operands = registry.primitives().get(name), [values[i] for i in numbers]
        if primitive is None:
            # All of its parts get the composite's line.
            parts = decompositions[_signature(name, operands, attrs)]
            graph = _read_graph(parts, [sources[line]] * len(sources), decompositions)
            with builder:
                values += replay(graph, operands)
            continue
        _expect(not primitive.is_private)
        attrs = {key: read(value) for key, value in attrs.items()}
        _check_attributes(primitive, operands, attrs)
        if primitive is CHECK:
            kind, message = attrs["error"]
            _expect(kind in failures.KINDS)
            attrs["error"] = _Failure(kind, str(message), sources[line])
        with attributed_to(sources[line]):
            values += builder.append(primitive, operands, attrs, [_checked_type(read(t)) for t in types])
    return builder.finish([values[i] for i in written["results"]]).graph


def _run(graph: Graph, streams: Sequence[tuple[int, int | None]], operands: Sequence[Tensor]) -> list[Tensor]:
    filled = list(operands)
    for position, seed in streams:
        filled.insert(position, stream(seed))
    return replay(graph, filled)


def contradicts(contents: bytes, model: bytes) -> bool:
    """Whether a file of graphs is damaged, or is another model's. One of another version says nothing."""
    head, _, body = contents.partition(b"\n")
    version = re.fullmatch(rb"tailrace graphs ([1-9]\d*) [0-9a-f]{64}", head)
    return version is None or (version[1] == b"%d" % VERSION and head != _digest(model, body))


def read_exact(contents: bytes, model: bytes) -> dict[str, Callable[[Sequence[Tensor]], list[Tensor]]]:
    """Return, by name, what applies each function of a model to its inputs. It may have none of them."""
    from google.protobuf.message import DecodeError

    head, _, body = contents.partition(b"\n")
    if head != _digest(model, body):
        return {}
    try:
        found = json.loads(body)
        sources = [
            line and failures.place(Source(str(line[0]), int(line[1]), str(line[2])))
            for line in found["sources"]
        ]
        decompositions = found.get("decompositions", {})
        return {
            name: functools.partial(
                _run, _read_graph(written["graph"], sources, decompositions), written["streams"]
            )
            for name, written in found["functions"].items()
        }
    except (errors.OpError, ValueError, TypeError, LookupError, AttributeError, RecursionError, DecodeError):
        return {}
