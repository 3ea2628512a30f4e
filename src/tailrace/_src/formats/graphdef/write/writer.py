"""Writing the nodes of a GraphDef, or of a function in its library."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Array
from tailrace._src.core.types import CellType, Shape, Type
from tailrace._src.formats import protos
from tailrace._src.formats.graphdef.write.ops import NODE_NAMES, OPS, READS, WRITES
from tailrace._src.formats.protos.tensors import shape_proto, tensor_proto

# TensorFlow 2.22's version of the format, and the oldest that can read function libraries.
VERSIONS = {"producer": 2474, "min_consumer": 12}
_FIXED_TYPES = ("bool", "uint8", "float32", "uint8", "int32", "int64", "string", "resource", "variant")


@dataclasses.dataclass(eq=False, slots=True)
class Output:
    """A tensor of the graph being written."""

    dtype: DType
    # How an input refers to it. A constant gets this when it is first used, and is named after its user.
    reference: str | None
    array: Array | None = None
    # The NodeDef that computes it, and how many outputs that has.
    node: Any = None
    siblings: int = 1


class FunctionName(NamedTuple):
    """An attribute that refers to a function in the library."""

    name: str


def constant(value: Any, dtype: DType) -> Output:
    """Return a constant. It is written only if it is used."""
    return Output(dtype, None, np.asarray(value, dtype.numpy))


def set_attribute(proto: Any, value: Any) -> None:
    """Fill an AttrValue."""
    if isinstance(value, (list, tuple)) and not isinstance(value, FunctionName):
        proto.list.SetInParent()
        for item in value:
            if isinstance(item, TensorShape):
                proto.list.shape.append(shape_proto(item._dims))
            elif isinstance(item, DType):
                proto.list.type.append(item.as_datatype_enum)
            else:
                proto.list.i.append(item)
    elif isinstance(value, FunctionName):
        proto.func.name = value.name
    elif isinstance(value, TensorShape):
        proto.shape.CopyFrom(shape_proto(value._dims))
    elif isinstance(value, DType):
        proto.type = value.as_datatype_enum
    elif isinstance(value, (str, bytes)):
        proto.s = value.encode() if isinstance(value, str) else value
    else:
        setattr(proto, "b" if isinstance(value, bool) else "i", value)


def type_attributes(op: str, given: Sequence[DType]) -> tuple[dict[str, Any], list[str]]:
    """Return the attributes that the dtypes of an operation's inputs decide, and a name for each input."""
    inputs, rest = OPS[op].inputs, list(given)
    attrs: dict[str, Any] = {}
    names = []
    for argument in inputs:
        count = len(given) - len(inputs) + 1 if argument.many else 1
        own, rest = rest[:count], rest[count:]
        names += [argument.name] if not argument.many else [f"{argument.name}_{i}" for i in range(count)]
        if argument.many == "*":
            attrs["N"] = count
        if argument.type not in _FIXED_TYPES:
            attrs[argument.type] = own if argument.many == "[]" else own[0]
    return attrs, names


def output_types(op: str, attrs: dict[str, Any]) -> list[tuple[str, int, DType]]:
    """Return the name, the position under that name and the dtype of each output."""
    found: list[tuple[str, int, DType]] = []
    for name, type_, many in OPS[op].outputs:
        dtype: Any = dtypes.as_dtype(type_) if type_ in _FIXED_TYPES else attrs[type_]
        each = dtype if many == "[]" else [dtype] * (attrs[many[1:]] if many else 1)
        found += [(name, i, dtype) for i, dtype in enumerate(each)]
    return found


class UniqueNames:
    """Hands out names as TensorFlow does: `add`, `add_1`, `add_2`. Those of nodes must differ beyond case."""

    def __init__(self, fold: Callable[[str], str] = str.lower) -> None:
        self._counts: dict[str, int] = {}
        self._fold = fold

    def unique(self, base: str) -> str:
        """Return a name that was not returned before."""
        name, key = base, self._fold(base)
        while self._fold(name) in self._counts:
            self._counts[key] += 1
            name = f"{base}_{self._counts[key]}"
        self._counts[self._fold(name)] = 0
        return name


def identifier(text: str) -> str:
    """Return a name that TensorFlow allows for any node or function."""
    safe = re.sub(r"\W", "_", text, flags=re.ASCII).lstrip("_")
    return safe if safe[:1].isalpha() else f"arg_{safe}"


class Writer:
    """Appends nodes to a GraphDef or a FunctionDef, and keeps their effects in order."""

    def __init__(self, proto: Any) -> None:
        self.proto = proto
        self.is_function = isinstance(proto, protos.FunctionDef)
        self.is_stateful = False
        self._nodes = proto.node_def if self.is_function else proto.node
        self._names = UniqueNames()
        self._last_write: list[str] = []
        self._reads: list[str] = []
        # Of the newest node, which may have no output to tell it.
        self.last_name = ""

    def parameter(self, name: str, dtype: DType, shape: Shape, cell: Type | None = None) -> Output:
        """Add an input. `cell` is the type of the variable, if it is a handle to one."""
        if not self.is_function:
            attrs = {"dtype": dtype, "shape": TensorShape(shape), "_user_specified_name": name}
            return self.add("Placeholder", [], attrs, identifier(name))[0]
        signature = self.proto.signature
        details = self.proto.arg_attr[len(signature.input_arg)].attr
        set_attribute(details["_output_shapes"], [TensorShape(shape)])
        set_attribute(details["_user_specified_name"], identifier(name))
        argument = signature.input_arg.add(name=self._names.unique(identifier(name).lower()))
        _describe(argument, dtype, cell)
        self.is_stateful |= dtype is dtypes.resource
        return Output(dtype, argument.name)

    def add(
        self,
        op: str,
        inputs: Sequence[Output],
        attrs: dict[str, Any] | None = None,
        name: str | None = None,
        after: Iterable[str] = (),
        ordered: bool = True,
    ) -> list[Output]:
        """Add a node, and return its outputs. It runs `after` the nodes with these names."""
        name = self._names.unique(name or NODE_NAMES.get(op, op))
        inferred, labels = type_attributes(op, [x.dtype for x in inputs]) if op in OPS else ({}, [])
        attrs = inferred | (attrs or {})
        references = [self.reference(x, f"{name}/{label}") for x, label in zip(inputs, labels)]
        after = list(after)
        self.is_stateful |= op in WRITES or op in READS
        if op in WRITES and ordered:
            after += self._reads or self._last_write
            self._last_write, self._reads = [name], []
        elif op in READS:
            after += self._last_write
            self._reads.append(name)
        node = self._nodes.add(name=name, op=op, input=references + [f"^{other}" for other in after])
        for key, value in attrs.items():
            set_attribute(node.attr[key], value)
        self.last_name = name
        outputs = output_types(op, attrs)
        values = []
        for position, (label, i, dtype) in enumerate(outputs):
            in_graph = f"{name}:{position}" if position else name
            reference = f"{name}:{label}:{i}" if self.is_function else in_graph
            values.append(Output(dtype, reference, None, node, len(outputs)))
        return values

    def reference(self, x: Output, name: str = "Const") -> str:
        """Return how an input refers to a value. A constant is written now, if it has not been yet."""
        if x.reference is None:
            assert x.array is not None
            (written,) = self.add("Const", [], {"dtype": x.dtype}, name)
            written.node.attr["value"].tensor.CopyFrom(tensor_proto(x.array, x.dtype))
            x.reference = written.reference
        assert x.reference is not None
        return x.reference

    def finish(self, results: Sequence[Output], cells: Sequence[Type | None] = ()) -> None:
        """Make these the outputs. They wait for every effect."""
        effects = self._last_write
        if not self.is_function:
            for x in results:
                self.add("Identity", [x], after=effects)
            return
        for i, x in enumerate(results):
            cell = cells[i] if i < len(cells) else None
            # A loop must give back what it does not change as it is, or its gradient stacks copies of it.
            if cell is None:
                self.reference(x)
                (x,) = self.add("Identity", [x])
            argument = self.proto.signature.output_arg.add(name=self._names.unique("result"))
            _describe(argument, x.dtype, cell)
            self.proto.ret[argument.name] = self.reference(x)
        for name in effects:
            self.proto.signature.control_output.append(name)
            self.proto.control_ret[name] = name
        self.proto.signature.is_stateful = self.is_stateful


def _describe(argument: Any, dtype: DType, cell: Type | None) -> None:
    argument.type = dtype.as_datatype_enum
    # One string may be a lookup table. With this data, TensorFlow's gradients would take it for a variable.
    if isinstance(cell, CellType) and (cell.dtype, cell.shape) != (dtypes.string, ()):
        argument.handle_data.add(dtype=cell.dtype.as_datatype_enum, shape=shape_proto(cell.shape))
