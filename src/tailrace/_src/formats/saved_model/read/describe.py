"""What a SavedModel holds, as text. It reads no variable's value, and needs no op to be supported."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tailrace._src.core import errors
from tailrace._src.core.shapes import TensorShape
from tailrace._src.formats.graphdef.read.library import LibraryReader
from tailrace._src.formats.protos.tensors import read_shape
from tailrace._src.formats.saved_model.read.stored import StoredModel, graph_names, read_dtype
from tailrace._src.formats.saved_model.read.structures import decode, is_composite
from tailrace._src.values.specs import TensorSpec, VariableSpec

# A long chain of objects must not make the listing grow with the square of its length.
_LONGEST_PATH = 200


def _tensor(dtype: Any, shape: TensorShape) -> str:
    sizes = "..." if shape.rank is None else ", ".join("?" if n is None else str(n) for n in shape)
    return f"{dtype.name}[{sizes}]"


def _value(value: Any) -> str:
    if isinstance(value, (TensorSpec, VariableSpec)):
        return ("variable " if isinstance(value, VariableSpec) else "") + _tensor(value.dtype, value.shape)
    if is_composite(value):
        return f"{value.value_type.__name__}{_value(tuple(value._flat_tensor_specs))}"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return ("[{}]" if isinstance(value, list) else "({})").format(", ".join(map(_value, value)))
    return f"{value!r:.80}"


def _call(proto: Any) -> str:
    try:
        arguments, result = decode(proto.canonicalized_input_signature), decode(proto.output_signature)
    except errors.UnimplementedError as error:
        return f": {error.message}"
    match arguments:
        case [tuple() | list() as args, dict(kwargs)]:
            parts = [*map(_value, args), *(f"{key}={_value(item)}" for key, item in kwargs.items())]
            return f"({', '.join(parts)}) -> {_value(result)}"
    return "(?)"


def _paths(model: StoredModel) -> dict[int, str]:
    paths: dict[int, str] = {}
    for number, (parent, name) in model.reachable().items():
        paths[number] = f"{paths[parent]}.{name}".lstrip(".")[-_LONGEST_PATH:] if number else ""
    return paths


def _lines(model: StoredModel) -> Iterator[str]:
    paths, nodes = _paths(model), model.nodes
    graphs = [(path or "(root)", name) for i, path in paths.items() for name in graph_names(nodes[i])]
    calls = [(path, _call(model.function(name))) for path, name in graphs]
    signatures = [path + call for path, call in calls if path.startswith("signatures.")]
    functions = [path + call for path, call in calls if not path.startswith("signatures.")]
    for title, found in (("Signatures", signatures), ("Functions", functions)):
        yield f"{title}:"
        yield from [f"  {line.removeprefix('signatures.')}" for line in found] or ["  none"]
    variables = [(path, nodes[i].variable) for i, path in paths.items() if nodes[i].HasField("variable")]
    shapes = [TensorShape(read_shape(saved.shape)) for _, saved in variables]
    yield f"Variables: {len(variables)}, with {sum(shape.num_elements() or 0 for shape in shapes):,} elements"
    rows = [
        (path, _tensor(read_dtype(saved.dtype), shape), "trainable" if saved.trainable else "", saved.name)
        for (path, saved), shape in zip(variables, shapes)
    ]
    widths = [max(map(len, column)) for column in zip(*rows)]
    yield from ("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    library, exact = LibraryReader(model.meta_graph.graph_def.library), model.exact_functions()
    blocked = [(path, library.body(name).unsupported) for path, name in graphs if name not in exact]
    if lines := [f"  {path}: {', '.join(sorted(ops))}" for path, ops in blocked if ops]:
        yield "Unsupported ops, which keep these from being called:"
        yield from dict.fromkeys(lines)


def describe(path: Any) -> str:
    """Return a listing of a SavedModel's signatures, functions and variables."""
    model = StoredModel(path)
    with model.blaming():
        # A name in a file must not be able to send commands to a terminal.
        return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in _lines(model))
