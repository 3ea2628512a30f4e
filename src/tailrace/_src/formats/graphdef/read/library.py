"""A FunctionDefLibrary, checked and put in order, so that its functions can be applied while tracing."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

from tailrace._src.core import dtypes, errors, types
from tailrace._src.core.context import attributed_to
from tailrace._src.core.source import Source
from tailrace._src.core.tensor import Tensor
from tailrace._src.formats.graphdef.read import converters
from tailrace._src.formats.graphdef.read.constants import ConstValue
from tailrace._src.formats.graphdef.read.handles import Value, is_array
from tailrace._src.formats.protos.tensors import read_shape
from tailrace._src.primitives.array.indexing import refine

# Calls are inlined, so a small file could ask for a graph of any size.
MAX_NODES = 500_000
MAX_DEPTH = 48

# A node's name and the position of one of its outputs. An argument is a node with one output.
Edge: TypeAlias = tuple[str, int]


class CustomGradient(NamedTuple):
    """The gradient of an IdentityN node."""

    # The tensors of the node's function that it needs, as `node:index`.
    captures: Sequence[str]
    # From the outputs' gradients and those tensors to the inputs' gradients.
    backward: Callable[[Sequence[Tensor], Sequence[Value]], Sequence[Tensor | None]]


# Finds a custom gradient, given its name and that of the function in which it is used.
Gradients: TypeAlias = Callable[[str, str], CustomGradient | None]


class MalformedError(Exception):
    """A file breaks the rules of its format."""


class NodeStep(NamedTuple):
    """One node."""

    name: str
    op: str
    convert: Callable[..., Any]
    inputs: Sequence[Edge]
    attributes: dict[str, Any]
    takes_handles: bool
    # What TensorFlow knew of each output, which includes what the author declared with `set_shape`.
    shapes: Sequence[types.Shape]
    source: Source


@dataclasses.dataclass(eq=False)
class FunctionBody:
    """A function. Calling it applies its nodes to these arguments."""

    name: str
    parameters: Sequence[str]
    dtypes: Sequence[int]
    steps: list[NodeStep] = dataclasses.field(default_factory=list)
    results: Sequence[Edge] = ()
    # The number of nodes with every call inlined, and how deeply calls nest.
    size: int = 0
    depth: int = 0
    # The ops that cannot be converted, here or in the functions that it calls.
    unsupported: set[str] = dataclasses.field(default_factory=set)

    def check_support(self) -> None:
        """Raise if it has ops that cannot be converted."""
        if self.unsupported:
            raise unsupported_error(f"The saved function {self.name!r:.200}", self.unsupported)

    def __call__(self, *arguments: Value) -> list[Value]:
        self.check_support()
        if len(arguments) != len(self.parameters):
            raise ValueError(
                f"{self.name!r:.200} takes {len(self.parameters)} inputs, but is given {len(arguments)}"
            )
        for argument, number in zip(arguments, self.dtypes):
            if is_array(argument) and argument.dtype.as_datatype_enum != number:
                raise TypeError(f"{self.name!r:.200} does not take a tensor of {argument.dtype.name}")
        values: dict[str, Sequence[Value]] = {name: (x,) for name, x in zip(self.parameters, arguments)}
        for step in self.steps:
            try:
                with attributed_to(step.source):
                    values[step.name] = _apply(step, [_fetch(values, edge) for edge in step.inputs])
            except (MalformedError, errors.UnimplementedError):
                raise
            except Exception as error:
                problem = str(error).partition("\n")[0]
                where = f"the node {step.name!r:.200} ({step.op:.200}) of {self.name!r:.200}"
                if isinstance(error, (NotImplementedError, errors.NotStaticError)):
                    message = f"In the model, {where} is not supported: {problem:.500}"
                    raise errors.UnimplementedError(None, None, message) from error
                raise MalformedError(f"{where} is not valid: {problem:.500}") from error
        return [_fetch(values, edge) for edge in self.results]

    def passes_through(self, *ops: str) -> list[bool]:
        """Return for each argument whether only these ops lie between it and the result in its place."""
        same: dict[Edge, Edge] = {}
        for step in self.steps:
            if step.op in ops and step.inputs:
                same[step.name, 0] = same.get(step.inputs[0], step.inputs[0])
        return [same.get(edge, edge) == (name, 0) for name, edge in zip(self.parameters, self.results)]


def _fetch(values: Mapping[str, Sequence[Value]], edge: Edge) -> Value:
    name, position = edge
    if position >= len(values[name]):
        raise MalformedError(f"the node {name!r:.200} has no output {position}")
    return values[name][position]


def _apply(step: NodeStep, inputs: Sequence[Value]) -> list[Value]:
    if not step.takes_handles and not all(map(is_array, inputs)):
        raise TypeError("it is given a variable or a list")
    result = step.convert(*inputs, **step.attributes)
    if result is None:
        return []
    outputs = list(result) if isinstance(result, (list, tuple)) else [result]
    for i, (y, shape) in enumerate(zip(outputs, step.shapes)):
        if is_array(y) and y._type.shape != shape and types.compatible(y._type.shape, shape):
            outputs[i] = refine(y, shape)
    return outputs


class LibraryReader:
    """Reads functions as they are asked for, and notes in each the ops that it cannot convert."""

    def __init__(self, proto: Any, gradients: Gradients | None = None) -> None:
        self._protos = {function.signature.name: function for function in proto.function}
        self._gradients = gradients
        self._bodies: dict[str, FunctionBody] = {}
        # The functions that are being read, innermost last, each with the unsupported ops found so far.
        self._open: dict[str, set[str]] = {}

    @property
    def _unsupported(self) -> set[str]:
        return next(reversed(self._open.values()))

    def body(self, name: str) -> FunctionBody:
        """Return a function. If it has unsupported ops, calling it raises."""
        if name not in self._bodies:
            if name not in self._protos:
                raise MalformedError(f"the function {name!r:.200} is missing")
            if name in self._open:
                raise MalformedError(f"the function {name!r:.200} is recursive")
            if len(self._open) >= MAX_DEPTH:
                raise MalformedError(f"functions nest more than {MAX_DEPTH} deep")
            self._open[name] = set()
            try:
                self._bodies[name] = self._read(self._protos[name])
            finally:
                del self._open[name]
        if self._open:
            self._unsupported.update(self._bodies[name].unsupported)
        return self._bodies[name]

    def _read(self, proto: Any) -> FunctionBody:
        signature = proto.signature
        body = FunctionBody(
            signature.name, [x.name for x in signature.input_arg], [x.type for x in signature.input_arg]
        )
        nodes = {node.name: node for node in proto.node_def}
        if len({*nodes, *body.parameters}) != len(proto.node_def) + len(body.parameters):
            raise MalformedError(f"names are repeated in the function {body.name!r:.200}")
        if missing := [y.name for y in signature.output_arg if y.name not in proto.ret]:
            raise MalformedError(f"the function {body.name!r:.200} lacks its result {missing[0]!r:.200}")
        results = [proto.ret[y.name] for y in signature.output_arg]
        gradients = {
            name: found for name, node in nodes.items() if (found := self._custom_gradient(node, body, nodes))
        }
        inputs = {name: list(node.input) for name, node in nodes.items()}
        for name, gradient in gradients.items():
            inputs[name] += gradient.captures
        order = _in_order(inputs, set(body.parameters), [*results, *proto.control_ret.values()])
        for line, name in enumerate(order, 1):
            edges = [self._edge(text, nodes) for text in inputs[name] if not text.startswith("^")]
            if step := self._step(nodes[name], edges, Source(f"<{body.name:.200}>", line, name[:200])):
                if name in gradients:
                    step.attributes["_gradient"] = gradients[name]
                body.steps.append(step)
                called = _functions_in([step.convert, *step.attributes.values()])
                # A loop may be traced again when it shows the types of its variables.
                body.size += 1 + sum(inner.size for inner in called) * (2 if "While" in step.op else 1)
                body.depth = max([body.depth, *(inner.depth + 1 for inner in called)])
        body.results = [self._edge(text, nodes) for text in results]
        body.unsupported = self._unsupported
        _keep_summed_axes(body)
        if body.size > MAX_NODES:
            raise MalformedError(f"the function {body.name!r:.200} has more than {MAX_NODES:,} nodes")
        if body.depth >= MAX_DEPTH:
            raise MalformedError(f"functions nest more than {MAX_DEPTH} deep")
        return body

    def _custom_gradient(
        self, node: Any, body: FunctionBody, nodes: Mapping[str, Any]
    ) -> CustomGradient | None:
        if not self._gradients or node.op != "IdentityN" or "_gradient_op_type" not in node.attr:
            return None
        if not (found := self._gradients(_decoded(node.attr["_gradient_op_type"].s), body.name)):
            return None
        captures = []
        for text in found.captures:
            name = text.partition(":")[0]
            # An argument's name is its placeholder's, tidied.
            tidy = re.sub(r"[^a-z0-9]", "_", name.lower())
            if name not in nodes and tidy not in body.parameters:
                return CustomGradient((), _lacks_capture)
            captures.append(text if name in nodes else tidy)
        return found._replace(captures=captures)

    def _edge(self, text: str, nodes: Mapping[str, Any]) -> Edge:
        """Read `argument`, `node:output:index`, or `node:index` as graphs outside functions have it."""
        name, *rest = text.split(":")
        if not rest:
            return name, 0
        if len(rest) > 2 or not (rest[-1].isascii() and rest[-1].isdigit() and len(rest[-1]) < 10):
            raise MalformedError(f"{text!r:.200} does not name a tensor")
        outputs = self._output_names(nodes[name].op) if name in nodes and len(rest) == 2 else ()
        if len(outputs) < 2:
            return name, int(rest[-1])
        first, attrs = 0, nodes[name].attr
        for label, _, listed in (output.partition("*") for output in outputs):
            if label == rest[0]:
                return name, first + (int(rest[-1]) if listed else 0)
            if not listed:
                first += 1
            elif listed in attrs:
                first += len(attrs[listed].list.type) + len(attrs[listed].list.shape) + attrs[listed].i
        raise MalformedError(f"{text!r:.200} does not name a tensor")

    def _output_names(self, op: str) -> Sequence[str]:
        if op in self._protos:
            return [y.name for y in self._protos[op].signature.output_arg]
        found = converters.find(op)
        return found.outputs if found else ()

    def _step(self, node: Any, inputs: Sequence[Edge], source: Source) -> NodeStep | None:
        shapes = node.attr["_output_shapes"].list.shape if "_output_shapes" in node.attr else ()
        known = [read_shape(shape) for shape in shapes]
        if node.op in self._protos:
            return NodeStep(node.name, node.op, self.body(node.op), inputs, {}, True, known, source)
        if (op := converters.find(node.op)) is None:
            self._unsupported.add(repr(node.op[:100])[1:-1])
            return None
        attributes = {}
        for key, value in node.attr.items():
            if key.startswith("_"):
                continue
            if key in op.attributes:
                attributes[key] = self._attribute(value, node.op)
            elif _is_type(value):
                self._attribute(value, node.op)
            elif key not in converters.HARMLESS and key not in op.limits:
                self._unsupported.add(f"{node.op} with the attribute {key!r:.100}")
        for key, limit in op.limits.items():
            found = self._attribute(node.attr[key], node.op) if key in node.attr else limit.default
            if found not in limit.supported:
                self._unsupported.add(f"{node.op} with {key}={found!r:.100}")
        return NodeStep(node.name, node.op, op.convert, inputs, attributes, op.takes_handles, known, source)

    def _attribute(self, value: Any, op: str) -> Any:
        kind = value.WhichOneof("value")
        if kind == "list":
            return [self._item(field.name, x, op) for field, items in value.list.ListFields() for x in items]
        return kind and self._item(kind, getattr(value, kind), op)

    def _item(self, kind: str, value: Any, op: str) -> Any:
        if kind == "type":
            try:
                return dtypes.as_dtype(value)
            except TypeError:
                self._unsupported.add(f"{op} on the element type number {value}")
        if kind == "tensor":
            return ConstValue(value)
        if kind == "func":
            return self.body(value.name)
        if kind == "shape":
            return read_shape(value)
        return _decoded(value) if kind == "s" else value


def unsupported_error(what: str, names: set[str]) -> errors.OpError:
    """Make the error that names every op that cannot be converted."""
    message = f"{what} uses TensorFlow ops that tailrace does not support: {', '.join(sorted(names)):.4000}."
    return errors.UnimplementedError(None, None, message)


def _lacks_capture(*_: Any) -> NoReturn:
    message = (
        "A custom gradient of this model uses a tensor from outside its function, which is not supported."
    )
    raise errors.UnimplementedError(None, None, message)


def _decoded(text: bytes) -> str:
    return text.decode(errors="replace")


def _is_type(value: Any) -> bool:
    kind = value.WhichOneof("value")
    return bool(
        kind == "type" or (kind == "list" and all(f.name == "type" for f, _ in value.list.ListFields()))
    )


def _keep_summed_axes(body: FunctionBody) -> None:
    """A gradient sums over axes that depend on sizes, then reshapes. With those kept, the rank is known."""
    seen = {name for name, _ in body.results}
    for step in body.steps:
        inputs = step.inputs[1:] if step.op == "Reshape" else step.inputs
        seen.update(name for name, _ in inputs)
    for i, step in enumerate(body.steps):
        if step.op == "Sum" and step.name not in seen and not step.attributes.get("keep_dims"):
            body.steps[i] = step._replace(attributes={"keep_dims": True}, shapes=())


def _functions_in(values: Sequence[Any]) -> list[FunctionBody]:
    flat = [x for value in values for x in (value if type(value) is list else [value])]
    return [x for x in flat if type(x) is FunctionBody]


def _in_order(inputs: Mapping[str, Sequence[str]], parameters: set[str], roots: Sequence[str]) -> list[str]:
    """Return the nodes that the roots need, each after its inputs, and otherwise in the file's order."""

    def owner(text: str) -> str:
        name = text.removeprefix("^").partition(":")[0]
        if name not in inputs and name not in parameters:
            raise MalformedError(f"the node {name!r:.200} is missing")
        return name

    needs: dict[str, list[str]] = {}
    stack = list(map(owner, roots))
    while stack:
        if (name := stack.pop()) not in needs and name not in parameters:
            needs[name] = list(map(owner, inputs[name]))
            stack += needs[name]
    order, done, entered = [], set(parameters), set()
    stack = [name for name in reversed(list(inputs)) if name in needs]
    while stack:
        name = stack[-1]
        if name in done:
            stack.pop()
        elif waiting := [x for x in needs[name] if x not in done]:
            if name in entered:
                raise MalformedError(f"the node {name!r:.200} depends on itself")
            entered.add(name)
            stack += reversed(waiting)
        else:
            done.add(name)
            order.append(name)
    return order
