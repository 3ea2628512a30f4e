"""Turns a graph into TensorFlow's nodes: by rules, except for control flow, variables and checks."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from tailrace._src.core import dtypes
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import on_behalf_of, using
from tailrace._src.core.graph import Closure, Graph, Node
from tailrace._src.core.primitive import Rule
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.source import located
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import CellType, ListType, Type
from tailrace._src.formats import protos
from tailrace._src.formats.graphdef.write import (
    failures,
    rules_arrays,  # noqa: F401
    rules_library,  # noqa: F401
    rules_lists,
    rules_media,  # noqa: F401
    rules_records,  # noqa: F401
    rules_tables,  # noqa: F401
    rules_windows,  # noqa: F401
)
from tailrace._src.formats.graphdef.write.ranks import for_each_rank
from tailrace._src.formats.graphdef.write.rules import FOREIGN, RULES, Inexpressible, tf_op, vector
from tailrace._src.formats.graphdef.write.rules_lists import ListParts, part_types, parts_of
from tailrace._src.formats.graphdef.write.rules_math import fresh_key
from tailrace._src.formats.graphdef.write.writer import (
    VERSIONS,
    FunctionName,
    Output,
    UniqueNames,
    Writer,
    constant,
    set_attribute,
)
from tailrace._src.passes.decompose import decomposition
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.control_flow import cond
from tailrace._src.values import streams

_SERIAL = itertools.count(1)


class Stream(NamedTuple):
    """Stands for the state behind `tf.random`, which is the process's and not the graph's."""

    seeds: tuple[int, ...]


# The TensorFlow tensors that stand for one value: one, or several for a list, or none for a stream.
Parts = list[Output] | Stream


def _flat(operands: Iterable[Parts]) -> list[Output]:
    return [x for parts in operands if not isinstance(parts, Stream) for x in parts]


def _grouped(values: Iterable[Any], types: Iterable[Type]) -> list[Any]:
    rest = iter(values)
    return [list(itertools.islice(rest, len(part_types(type_)))) for type_ in types]


def _types(tensors: Iterable[Tensor]) -> list[Type]:
    return [x._type for x in tensors]


@dataclasses.dataclass
class Library:
    """The functions of a GraphDef, and how they are written."""

    proto: Any
    add_shapes: bool = False
    # The graph is to be run and not only shown, so what cannot be written is an error.
    strict: bool = False
    # Writes `custom_gradient(body, node, operands)`. Without it, such a node is the identity.
    custom_gradient: Callable[[Body, Node, Sequence[Parts]], list[Output]] | None = None
    names: UniqueNames = dataclasses.field(default_factory=UniqueNames)

    def begin(self, name: str, is_outermost: bool = False) -> Body:
        """Add an empty function."""
        function = self.proto.function.add()
        # Two GraphDefs can be imported into one graph only if their functions' names differ.
        function.signature.name = self.names.unique(name if self.strict else f"{name}_{next(_SERIAL)}")
        return Body(self, Writer(function), is_outermost)


@dataclasses.dataclass
class Body:
    """A graph or function that is being written."""

    library: Library
    writer: Writer
    is_outermost: bool = False

    @property
    def name(self) -> str:
        """The name of the function."""
        return str(self.writer.proto.signature.name)

    def parameter(self, name: str, type_: Type) -> list[Output]:
        """Add the inputs for one value."""
        return [self.writer.parameter(name, part.dtype, part.shape, type_) for part in part_types(type_)]

    def write(self, graph: Graph, operands: Sequence[Parts]) -> list[Output]:
        """Write a graph's nodes, and return the tensors that stand for its results."""
        values: dict[int, Parts] = dict(zip(map(id, graph.parameters), operands, strict=True))
        for node in graph.nodes:
            own = [values[id(x)] for x in node.operands]
            try:
                outputs = _SPECIAL.get(node.primitive.name, Body._by_rule)(self, node, own)
            except Inexpressible as error:
                outputs = self._inexpressible(node, own, str(error))
            values.update(zip(map(id, node.outputs), _grouped(outputs, _types(node.outputs))))
            if self.library.add_shapes and node.primitive is not FOREIGN:
                _note_shapes(outputs, [part for y in node.outputs for part in part_types(y._type)])
        return _flat(values[id(y)] for y in graph.results)

    def _inexpressible(self, node: Node, operands: Sequence[Parts], problem: str) -> list[Output]:
        if self.library.strict:
            raise ValueError(located(f"it {problem}.", node.source))
        returned = [part.dtype for y in node.outputs for part in part_types(y._type)]
        label = node.attrs.get("name", "EagerPyFunc")
        return self.writer.add("EagerPyFunc", _flat(operands), {"Tout": returned, "token": label}, label)

    def _traced(self, function: Rule, node: Node, operands: Sequence[Parts]) -> list[Output] | None:
        """Write what a function does to a node's operands and attributes, unless it returns None."""
        flat = _flat(operands)
        with GraphBuilder() as builder, on_behalf_of(node):
            arguments: list[Any] = []
            for x, parts in zip(node.operands, operands):
                if isinstance(x._type, ListType):
                    arguments.append(ListParts(x._type, list(map(builder.parameter, part_types(x._type)))))
                elif not isinstance(parts, Stream):
                    arguments.append(builder.parameter(x._type))
            for parameter, value in zip(builder.parameters, flat):
                parameter._facts["value"] = value.array
            bound, attrs = node.bind(arguments)
            if (result := function(*bound, **attrs)) is None:
                return None
            several = isinstance(result, (list, tuple)) and not isinstance(result, ListParts)
            graph = builder.finish(result if several else parts_of(result)).graph
        return self.write(graph, [[value] for value in flat])

    def _by_rule(self, node: Node, operands: Sequence[Parts]) -> list[Output]:
        for function in (RULES.get(node.primitive.name), decomposition(node.primitive)):
            if function and (outputs := self._traced(function, node, operands)) is not None:
                return outputs
        raise Inexpressible(f"uses `{node.primitive.name}`, for which TensorFlow has no operation")

    def _foreign(self, node: Node, operands: Sequence[Parts]) -> list[Output]:
        return self.writer.add(node.attrs["op"], _flat(operands), node.attrs["attrs"])

    def _constant(self, node: Node, operands: Sequence[Parts]) -> list[Output]:
        return [constant(node.attrs["value"], node.attrs["dtype"])]

    def _read(self, node: Node, operands: Sequence[Parts]) -> list[Output]:
        return self.writer.add("ReadVariableOp", _flat(operands), {"dtype": node.outputs[0].dtype})

    def _assign(self, node: Node, operands: Sequence[Parts]) -> list[Output]:
        return self.writer.add("AssignVariableOp", _flat(operands))

    def _next_key(self, node: Node, operands: Sequence[Parts]) -> list[Output]:
        if not isinstance(stream := operands[0], Stream):
            return self._by_rule(node, operands)
        return self._traced(lambda: fresh_key(stream.seeds), node, operands) or []

    def _assert(self, ok: Output, message: str, data: Sequence[Output], node: Node, ordered: bool) -> str:
        text = constant(located(message, failures.place(node.source)).encode(errors="replace"), dtypes.string)
        self.writer.add("Assert", [ok, text, *data], {"summarize": 3}, ordered=ordered)
        return self.writer.last_name

    def _check(self, node: Node, operands: Sequence[Parts]) -> list[Output]:
        ok, *data = _flat(operands)
        kind, message = failures.describe(node)
        if kind != "InvalidArgumentError":
            message = f"{kind}: {message}"
        self._assert(ok, message, data, node, ordered=True)
        return []

    def _require(self, node: Node, operands: Sequence[Parts]) -> list[Output]:
        ok, *facts = _flat(operands[1:])
        if ok.array is not None and ok.array:
            return _flat(operands[:1])
        checked = [self._assert(ok, node.attrs["message"], facts, node, ordered=False)]
        return [self.writer.add("Identity", [x], after=checked)[0] for x in _flat(operands[:1])]

    def _invalid(self, node: Node, operands: Sequence[Parts]) -> list[Output]:
        def stand_in(type_: Type) -> Sequence[Tensor]:
            if isinstance(type_, ListType):
                return parts_of(rules_lists.new((0,), type_))
            # Its shape must tell TensorFlow no more than it told us.
            zeros = tf_op("Fill", vector([n or 0 for n in type_.shape or ()]), ix.zero(type_.dtype))
            return [tf_op("PlaceholderWithDefault", zeros, shape=TensorShape(type_.shape))]

        failed = [self._assert(constant(False, dtypes.bool_), node.attrs["message"], [], node, ordered=False)]
        values = self._traced(lambda types, message: [x for t in types for x in stand_in(t)], node, [])
        return [self.writer.add("Identity", [x], after=failed)[0] for x in values or ()]

    def _callback(self, node: Node, operands: Sequence[Parts]) -> list[Output]:
        raise Inexpressible("calls back into Python, as `tf.py_function`, `tf.summary` and file reads do")

    def _deferred(self, node: Node, operands: Sequence[Parts]) -> list[Output]:
        raise Inexpressible(
            f"gives `{node.attrs['name'].strip('_')}` a tensor whose rank, or an axis whose value, is"
            " known only when it runs. Give the rank in the `TensorSpec` or with `tf.ensure_shape`, and"
            " axes as Python integers"
        )

    def _custom_gradient(self, node: Node, operands: Sequence[Parts]) -> list[Output]:
        if self.library.custom_gradient is None:
            return self._by_rule(node, operands)
        return self.library.custom_gradient(self, node, operands)

    def _inner(
        self, name: str, graph: Graph, operands: Sequence[Parts], counted: bool = False
    ) -> tuple[Body, Any]:
        """Begin a function that takes a graph's parameters, after a loop's count and limit if `counted`."""
        body = self.library.begin(name)
        inputs: list[Parts] = []
        if counted:
            inputs += [[body.writer.parameter(label, dtypes.int32, ())] for label in ("counter", "limit")]
        for x, parts in zip(graph.parameters, operands):
            inputs.append(parts if isinstance(parts, Stream) else body.parameter("input", x._type))
        return body, inputs

    def _cond(self, node: Node, operands: Sequence[Parts]) -> list[Output]:
        parts = [part for y in node.outputs for part in part_types(y._type)]
        attrs: dict[str, Any] = {"Tout": [part.dtype for part in parts]}
        # Once a branch is inlined, TensorFlow takes the rank that it declares for a fact outside it too.
        attrs["_lower_using_switch_merge"] = all(x._type.shape is not None for x in node.operands)
        attrs["output_shapes"] = [TensorShape(part.shape) for part in parts]
        is_stateful = False
        for side, key in (("true", "then_branch"), ("false", "else_branch")):
            graph = node.attrs[f"on_{side}"]
            branch, inputs = self._inner(f"cond_{side}", graph, operands[1:])
            branch.writer.finish(branch.write(graph, inputs))
            attrs[key] = FunctionName(branch.name)
            is_stateful |= branch.writer.is_stateful
        return self.writer.add("If" if is_stateful else "StatelessIf", _flat(operands), attrs, "cond")

    def _select(self, node: Node, operands: Sequence[Parts]) -> list[Output]:
        if self.library.strict or not node.outputs[0]._facts.get("was branch"):
            return self._by_rule(node, operands)
        return self._traced(lambda test, a, b: cond(test, lambda: [a], lambda: [b]), node, operands) or []

    def _while(self, node: Node, operands: Sequence[Parts]) -> list[Output]:
        """TensorFlow's gradient takes the first two carries for a count and a limit, and has no captures."""
        graph, count = node.attrs["body"], len(node.outputs)
        test, (_, _, goes_on, *_) = self._inner("while_cond", graph, operands, counted=True)
        test.writer.finish(goes_on)
        body, (counter, limit, *inputs) = self._inner("while_body", graph, operands, counted=True)
        carries = body.write(graph, inputs)
        following = body.writer.add("AddV2", [*counter, constant(1, dtypes.int32)])
        types = [x._type for x, parts in zip(graph.parameters, operands) if not isinstance(parts, Stream)]
        unchanged = [type_ for type_ in types[count:] for _ in part_types(type_)]
        results = [*following, *limit, *carries, *_flat(inputs[count:])]
        body.writer.finish(results, [None] * (2 + len(carries)) + unchanged)
        shapes = [(), (), *(part.shape for type_ in types for part in part_types(type_))]
        attrs = {
            "cond": FunctionName(test.name),
            "body": FunctionName(body.name),
            "output_shapes": list(map(TensorShape, shapes)),
            "parallel_iterations": 10,
            "_num_original_outputs": len(shapes),
            # Lowered to Switch and Merge, iterations overlap, and their effects lose their order.
            "_lower_using_switch_merge": False,
        }
        start = [constant(0, dtypes.int32), constant(-1, dtypes.int32), *_flat(operands)]
        op = "While" if body.writer.is_stateful else "StatelessWhile"
        return self.writer.add(op, start, attrs, "while")[2 : 2 + len(carries)]


_SPECIAL: dict[str, Callable[[Body, Node, Sequence[Parts]], list[Output]]] = {
    "tf_op": Body._foreign,
    "constant": Body._constant,
    "read": Body._read,
    "assign": Body._assign,
    "next_key": Body._next_key,
    "check": Body._check,
    "require": Body._require,
    "invalid": Body._invalid,
    "callback": Body._callback,
    "deferred": Body._deferred,
    "custom_gradient": Body._custom_gradient,
    "pass_through": Body._custom_gradient,
    "select": Body._select,
    "cond": Body._cond,
    "while": Body._while,
}


def _note_shapes(values: Sequence[Output], types: Sequence[Type]) -> None:
    for value, type_ in zip(values, types):
        if value.node is not None and value.siblings == 1 and "_output_shapes" not in value.node.attr:
            set_attribute(value.node.attr["_output_shapes"], [TensorShape(type_.shape)])


def as_stream(captured: Tensor) -> Stream | None:
    """Return what stands for a captured value, if it is a state behind `tf.random`."""
    if not streams.is_stream(captured):
        return None
    own = streams.own_seed(captured)
    return Stream(() if own is None else (streams.global_seed(), own))


def graph_def(closure: Closure, add_shapes: bool = False) -> Any:
    """Return the GraphDef of a traced function. What it captures comes after its arguments, as inputs."""
    graph, captured = closure
    proto = protos.GraphDef(versions=VERSIONS)
    proto.library.SetInParent()
    body = Body(Library(proto.library, add_shapes), Writer(proto))
    origins = [None] * (len(graph.parameters) - len(captured)) + captured
    operands: list[Parts] = []
    for x, origin in zip(graph.parameters, origins):
        stream = None if origin is None else as_stream(origin)
        default = "resource" if isinstance(x._type, CellType) else "capture"
        name = x._facts.get("name", default) if origin is None else default
        operands.append(body.parameter(name, x._type) if stream is None else stream)
    with using(None):
        body.writer.finish(body.write(for_each_rank(graph), operands))
    return proto
