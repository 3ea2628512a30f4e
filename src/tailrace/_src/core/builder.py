"""Collects nodes while a function, branch or loop body is traced."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, Self

from tailrace._src.core.context import at_user_line, context, current_line, switch
from tailrace._src.core.graph import Closure, Graph, Node
from tailrace._src.core.placement import Placement
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.source import located
from tailrace._src.core.tensor import Array, SymbolicTensor, Tensor
from tailrace._src.core.types import Type


def out_of_scope(tensor: SymbolicTensor) -> TypeError:
    """Make the error for a symbolic tensor that is used outside its graph."""
    message = at_user_line(
        f"{tensor!r} is out of scope and cannot be used here. It belongs to a function, branch or loop that"
        " was being traced. Return it from there, or keep it in a `tf.Variable`."
    )
    made = tensor._node.source if tensor._node else None
    return TypeError(located(f"{message}\nIt was made at:", made) if made else message)


class GraphBuilder:
    """A graph under construction. Inside `with builder:`, `apply` appends to it and outer tapes rest.

    It may be entered many times before `finish`.
    """

    def __init__(self, parent: GraphBuilder | None = None, role: str = "function") -> None:
        self.parent = parent
        self.role = role  # "function", "branch" or "loop"
        self.open = True
        # A function's own trace serves every device and replica, so it inherits nothing.
        around = None if role == "function" else parent
        # Set inside `tf.device`.
        self.device: str | None = around.device if around else None
        # Set while one of several replicas is traced.
        self.replica: int | None = around.replica if around else None
        # The loops of this function whose code is being traced, each as a `streams.Repeated`.
        self.repeats: list[Any] = around.repeats if around else []
        self.node_limit: int = parent.node_limit if parent else sys.maxsize
        # The values that the call being traced gives its parameters, by id. None if there is no call.
        self.arguments: dict[int, Tensor] | None = None
        # The `tf.Graph` that shows this graph, once a user has asked for one.
        self.view: Any = None
        # An error that a library caught, giving a wrong answer instead. `finish` raises it.
        self.swallowed: Exception | None = None
        self.parameters: list[SymbolicTensor] = []
        self.nodes: list[Node] = []
        # Nodes that read a dimension. They can be added at any time, and go right after their operand.
        self.measures: dict[int, list[Node]] = {}
        self._captures: dict[int, SymbolicTensor] = {}
        # By the id of each of `input`'s parameters, the value that it has in the call being traced.
        self.inputs: dict[int, Tensor] = {}
        self._saved: list[Any] = []

    def child(self, role: str) -> GraphBuilder:
        """Return a builder for a branch or loop body of this graph."""
        return GraphBuilder(self, role)

    def why_unconverted(self) -> str:
        """Say why Python's own control flow met a tensor of this graph."""
        return self.parent.why_unconverted() if self.parent else "Use `tf.cond` or `tf.while_loop`."

    def following(self, array: Array) -> Tensor | None:
        """Return a tensor that follows an array as it changes, if the function being traced captures it."""
        return self.parent.following(array) if self.parent else None

    def variable_made(self) -> None:
        """Hear that the traced code is making a variable. Raise if it may not."""
        if self.parent:
            self.parent.variable_made()

    def __enter__(self) -> Self:
        self._saved.append((context.builder, context.tapes))
        switch(self, ())
        return self

    def __exit__(self, *exception: object) -> None:
        switch(*self._saved.pop())

    def parameter(self, type_: Type) -> SymbolicTensor:
        """Add a parameter."""
        self.parameters.append(SymbolicTensor(type_, self))
        return self.parameters[-1]

    def capture(self, tensor: Tensor) -> SymbolicTensor:
        """Return `tensor` as a value of this graph. An outer value becomes a parameter."""
        if type(tensor) is SymbolicTensor:
            if tensor._owner is self:
                return tensor
            if not tensor._owner.open:
                raise out_of_scope(tensor)
        inner = self._captures.get(id(tensor))
        if inner is None:
            inner = self._captures[id(tensor)] = SymbolicTensor(tensor._type, self)
            inner._origin = tensor
        return inner

    def input(self, value: Tensor) -> SymbolicTensor:
        """Capture a value that later calls may replace. So nothing can see through the parameter to it."""
        parameter = self._captures[id(value)] = SymbolicTensor(value._type, self)
        self.inputs[id(parameter)] = value
        return parameter

    def append(
        self, primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any], types: Sequence[Type]
    ) -> Sequence[Tensor]:
        """Add a node whose outputs have the given types, and return them."""
        if len(self.nodes) >= self.node_limit:
            message = (
                f"The graph has passed its limit of {self.node_limit:,} operations. A Python loop adds its"
                " body to the graph once for each iteration: loop over `tf.range` or a tensor instead."
            )
            raise ValueError(at_user_line(message))
        placement = context.placement
        if self.device or self.replica is not None:
            # A node that is replayed keeps the device that it has, but belongs to the replica that runs it.
            replica = placement.replica if self.replica is None else self.replica
            placement = Placement(placement.device or self.device, replica)
        node = Node(primitive, [self.capture(x) for x in operands], attrs, (), current_line(), placement)
        node.outputs = [SymbolicTensor(type_, self, node) for type_ in types]
        self.nodes.append(node)
        return node.outputs

    def finish(self, results: Sequence[Tensor]) -> Closure:
        """Close the graph. Its tensors cannot be used after this."""
        if self.swallowed is not None:
            raise self.swallowed
        inner = [self.capture(x) for x in results]
        captures = list(self._captures.values())
        closure = Closure(
            Graph(self.parameters + captures, self.ordered_nodes(), inner),
            [self.inputs[id(x)] if x._origin is None else x._origin for x in captures],
        )
        # A finished graph may be run on other operands, so it must forget these.
        for parameter in captures:
            parameter._origin = None
        self.open, self.parent = False, None
        self._captures, self.inputs, self.nodes = {}, {}, []
        return closure

    def ordered_nodes(self) -> list[Node]:
        """Return the nodes so far, with those that read dimensions."""
        if not self.measures:
            return self.nodes
        nodes = [m for x in self.parameters for m in self.measures.get(id(x), ())]
        for node in self.nodes:
            nodes += [node, *(m for x in node.outputs for m in self.measures.get(id(x), ()))]
        return nodes


def inner_builder(role: str) -> GraphBuilder:
    """Return a builder for a graph inside the one being traced, if any."""
    return context.builder.child(role) if context.builder else GraphBuilder(None, role)


def count_open_tapes() -> int:
    """Count the tapes that listen now, and those that rest while inner graphs are traced."""
    tapes, builder = set(map(id, context.tapes)), context.builder
    while builder is not None:
        tapes.update(id(tape) for _, resting in builder._saved for tape in resting)
        builder = builder.parent
    return len(tapes)


def trace(
    function: Callable[..., Sequence[Tensor]], types: Sequence[Type] = (), role: str = "function"
) -> Closure:
    """Trace a function from flat tensors of the given types to flat tensors."""
    with inner_builder(role) as builder:
        return builder.finish(function(*map(builder.parameter, types)))
