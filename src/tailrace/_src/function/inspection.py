"""`tf.Graph`: a view of a graph under the names that TensorFlow gives its operations."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, Self

from tailrace._src.core import graph as graphs
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import context
from tailrace._src.core.graph import Closure, Node
from tailrace._src.core.op_names import op_names
from tailrace._src.core.tensor import Cell, SymbolicTensor, Tensor
from tailrace._src.values.names import scoped
from tailrace._src.values.variable import Variable


def variables_among(captured: Sequence[Tensor]) -> tuple[Variable, ...]:
    """Return the variables that are still alive of those whose cells are among some captures."""
    found = (x.variable() for x in captured if type(x) is Cell and x.variable)
    return tuple(variable for variable in found if variable is not None)


@dataclasses.dataclass(eq=False, repr=False)
class Operation:
    """One operation of a graph."""

    name: str
    type: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    graph: Graph

    @property
    def node_def(self) -> NodeDef:
        """The operation as plain data."""
        return NodeDef(self.name, self.type, [x.name.removesuffix(":0") for x in self.inputs])  # type: ignore[attr-defined]

    def values(self) -> tuple[Tensor, ...]:
        """Return the outputs."""
        return tuple(self.outputs)

    def __repr__(self) -> str:
        return f"<tf.Operation {self.name!r} type={self.type}>"


@dataclasses.dataclass
class NodeDef:
    """An operation's name, its type and the names of its inputs."""

    name: str
    op: str
    input: list[str]

    def __str__(self) -> str:
        fields = [("name", self.name), ("op", self.op), *(("input", name) for name in self.input)]
        return "".join(f'{field}: "{text}"\n' for field, text in fields)


class Graph:
    """Operations and the tensors between them, as they were traced and before any optimisation."""

    def __init__(self) -> None:
        self.name: str | None = None
        self._builder: GraphBuilder | None = GraphBuilder()
        self._builder.view = self
        self._closure: Closure | None = None
        self._operations: list[Operation] = []
        self._seen: set[int] = set()
        self._counts: collections.Counter[str] = collections.Counter()
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []
        # These say for a function's graph what the `ConcreteFunction` says under like names.
        self.external_captures: list[Tensor] = []
        self.structured_input_signature: Any = None
        self.structured_outputs: Any = None

    @classmethod
    def _of(cls, closure: Closure, name: str) -> Self:
        view, graph = cls(), closure.graph
        view.name, view._builder, view.inputs = name, None, list(graph.parameters)
        view._closure, view.external_captures = closure, list(closure.captured)
        view._describe(graph.nodes, graph.parameters)
        with GraphBuilder() as builder:
            view.outputs = [builder.parameter(y._type) for y in graph.results]
            builder.finish(())
        for result, output in zip(graph.results, view.outputs):
            view._add("Identity", "Identity", [result], [output])
        return view

    def _add(self, name: str, type_: str, inputs: Sequence[Tensor], outputs: Sequence[Any]) -> None:
        count = self._counts[name]
        self._counts[name] += 1
        name = f"{name}_{count}" if count else name
        for i, y in enumerate(outputs):
            y._facts.update(name=name, index=i)
            y._owner.view = self
        self._seen.update(map(id, outputs))
        self._operations.append(Operation(name, type_, list(inputs), list(outputs), self))

    def _describe(self, nodes: Sequence[Node], parameters: Sequence[SymbolicTensor] = ()) -> None:
        for x in (*parameters, *(x for node in nodes for x in node.operands if x._node is None)):
            if id(x) not in self._seen:
                self._add(x._facts.get("name", "capture"), "Placeholder", [], [x])
        for node in nodes:
            if id(node) not in self._seen:
                self._seen.add(id(node))
                self._add(*op_names(node.primitive.name, node.attrs), node.operands, node.outputs)

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The variables that the graph captures."""
        return variables_among(self.external_captures)

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        """The trainable ones among `variables`."""
        return tuple(variable for variable in self.variables if variable.trainable)

    @contextlib.contextmanager
    def as_default(self) -> Iterator[Self]:
        """Add the operations of a block to this graph. They can be inspected, but not run."""
        if self._builder is None or not self._builder.open:
            raise RuntimeError("The graph of a function is finished, and cannot be changed.")
        # Entering it again would put the open tapes to rest.
        with contextlib.nullcontext() if context.builder is self._builder else self._builder:
            yield self

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        """Return `name` within the open name scopes, with a number if the graph has given it out before."""
        name = scoped(name)
        count = self._counts[name]
        self._counts[name] += mark_as_used
        return f"{name}_{count}" if count else name

    def get_operations(self) -> list[Operation]:
        """Return the operations, in order. A branch or loop is one operation."""
        if self._builder is not None:
            self._describe(self._builder.ordered_nodes())
        return list(self._operations)

    @property
    def operations(self) -> list[Operation]:
        """The operations, in order."""
        return self.get_operations()

    def get_operation_by_name(self, name: str) -> Operation:
        """Return the operation with this name."""
        for operation in self.get_operations():
            if operation.name == name:
                return operation
        raise KeyError(f"The graph has no operation named {name!r}.")

    def get_tensor_by_name(self, name: str) -> Tensor:
        """Return the tensor with a name such as "add:0"."""
        operation, _, index = name.rpartition(":")
        if not index.isdigit() or not operation:
            raise ValueError(f'A tensor\'s name has the form "operation:0", unlike {name!r}.')
        outputs = self.get_operation_by_name(operation).outputs
        if int(index) >= len(outputs):
            raise KeyError(f"The graph has no tensor named {name!r}.")
        return outputs[int(index)]

    def as_graph_def(self, from_version: int | None = None, add_shapes: bool = False) -> Any:
        """Return the graph as a GraphDef message, in TensorFlow's operations."""
        from tailrace._src.formats.graphdef.write.export import graph_def

        return graph_def(self._closure or self._so_far(), add_shapes)

    def _so_far(self) -> Closure:
        """Return what an unfinished graph has, with a parameter for each value that it does not compute."""
        assert self._builder is not None
        nodes = self._builder.ordered_nodes()
        inputs = {id(x): x for node in nodes for x in node.operands if x._node is None}
        captured = [x._origin for x in inputs.values() if x._origin is not None]
        parameters = sorted(inputs.values(), key=lambda x: x._origin is not None)
        return Closure(graphs.Graph(parameters, nodes, ()), captured)


def view_of(builder: GraphBuilder) -> Graph:
    """Return the one `tf.Graph` that shows a function, branch or loop body, even while it is traced."""
    if builder.view is None:
        builder.view = Graph()
        builder.view._builder = builder
    return builder.view  # type: ignore[no-any-return]


EXPORTS = {"Graph": "Graph", "Operation": "Operation"}
