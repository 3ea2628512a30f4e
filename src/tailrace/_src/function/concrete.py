"""`ConcreteFunction` and `FunctionType`: the public face of one trace."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import weakref
from collections.abc import Sequence
from typing import Any

from tailrace._src.core import dtypes, errors, nest
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import context, current_line
from tailrace._src.core.hooks import detours
from tailrace._src.core.tensor import Cell, Tensor
from tailrace._src.core.tracebacks import hide_library_frames
from tailrace._src.core.tree import Marker
from tailrace._src.core.types import Type
from tailrace._src.function import keys
from tailrace._src.function.arguments import Kind, Mismatch, conform
from tailrace._src.function.diagnostics.printing import show
from tailrace._src.function.inspection import Graph, variables_among
from tailrace._src.function.keys import Call, CustomKey, Key, VariableKey
from tailrace._src.function.program import PlacedProgram
from tailrace._src.function.shortcuts import Callee, Shortcuts
from tailrace._src.function.traces import Trace
from tailrace._src.primitives.replay import replay
from tailrace._src.values import copies, streams
from tailrace._src.values.specs import TensorSpec
from tailrace._src.values.variable import Variable


class Parameter(inspect.Parameter):
    """A parameter, and the type that its arguments must have."""

    @property
    def type_constraint(self) -> Any:
        """The type, or None."""
        return None if self.annotation is self.empty else self.annotation

    @property
    def optional(self) -> bool:
        """Whether it has a default."""
        return self.default is not self.empty


class FunctionType(inspect.Signature):
    """The types of a function's parameters, result and captures."""

    def __init__(self, parameters: Sequence[Any] | None = None, captures: Any = None, **rest: Any) -> None:
        super().__init__(parameters, **rest)
        self.captures: dict[int, Any] = dict(captures or {})

    @property
    def output(self) -> Any:
        """The type of the result, or None."""
        return None if self.return_annotation is self.empty else self.return_annotation

    def __repr__(self) -> str:
        parameters = self.parameters.values()
        inputs = [f"  {p.name} ({p.kind.name}): {getattr(p, 'type_constraint', None)}" for p in parameters]
        captures = [f"  {name}: {spec}" for name, spec in self.captures.items()]
        lines = ["Input Parameters:", *inputs, "Output Type:", f"  {self.output}"]
        return "\n".join([*lines, "Captures:", *(captures or ["  None"])])


def _constraint(key: Key, names: Any = None) -> Any:
    if isinstance(key, Type):
        return TensorSpec(key.shape, key.dtype, next(names, None) if names else None)
    # The other types have no class of their own, and only show.
    return key.trace_type if type(key) is CustomKey else Marker(show(key, names))


def _identifier(name: str) -> str:
    """A keyword argument may be any string, but a parameter's name may not."""
    safe = "".join(c if c.isalnum() else "_" for c in name)
    return name if name.isidentifier() else f"arg_{safe}"


class ConcreteFunction(Callee):
    """One graph of a function. It takes only the arguments that it was traced for."""

    def __init__(self, trace: Trace, cells: Sequence[Cell] | None) -> None:
        self._trace, self._shortcuts = trace, Shortcuts()
        # The variable arguments, if the trace serves no others.
        self._cells = None if cells is None else [weakref.ref(cell) for cell in cells]
        self._of_replicas: dict[int, Trace] = {}

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the graph. Python arguments that the trace has fixed may be left out."""
        try:
            if (
                self._shortcuts.opens
                and (y := self._shortcuts.serve_opened(args, kwargs)) is not NotImplemented
            ):
                return y
            operands = self._operands(args, kwargs)
            if not detours.hold_here():
                if self._trace.landmarks is None:
                    self._shortcuts.add(self._trace, args, kwargs, operands)
            elif context.replica is not None:
                return self._for_replica(context.replica).run(operands)
            return self._trace.run(operands)
        except Exception as error:
            hide_library_frames(error)
            raise

    def _for_replica(self, replica: Any) -> Trace:
        """Return the trace, with the replica's own copies of the variables and seeded streams."""
        old, index = self._trace.program, replica._index
        graph, captured = old.closure
        ours = [x for x in captured if copies.is_first(x, replica.strategy)]
        if not (ours or any(map(streams.site_of, captured))) or self._trace.is_transient:
            return self._trace
        if index not in self._of_replicas:
            with GraphBuilder() as builder:
                own = [builder.parameter(x._type) for x in graph.parameters[: -len(captured)]]
                operands = [*own, *streams.renewed(captured)]
                closure = builder.finish(replay(graph, operands, copies.on_one_copy(index, ours)))
            program = PlacedProgram(closure, old.name, old.must_compile)
            self._of_replicas[index] = dataclasses.replace(self._trace, program=program)
        return self._of_replicas[index]

    def _operands(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
        try:
            try:
                call = self._bind(args, kwargs)
            except Mismatch:
                if (flat := self._bind_flat(args, kwargs)) is None:
                    raise
                call = flat
        except Mismatch as error:
            message = f"Binding inputs to `{self.name}{self.function_type}` failed: {error}."
            if error.wrong_dtype:
                raise errors.at(errors.invalid(message), current_line()) from None
            raise TypeError(message) from None
        own = self._cells is None or [id(cell()) for cell in self._cells] == list(call.cells)
        if not own or not self._trace.captured_cells.isdisjoint(call.cells):
            raise TypeError(
                f"This graph of `{self.name}` does not serve these variables, because the function also"
                " reaches them in another way. Call the `tf.function` itself."
            )
        if self._trace.identities and not self._trace.answers_truly(call):
            raise TypeError(
                f"This graph of `{self.name}` depends on which of its arguments are the same object, and was"
                " traced for another answer. Call the `tf.function` itself."
            )
        return call.operands()

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        parameters, parts = self._trace.key
        positional = sum(kind is not Kind.KEYWORD_ONLY for kind in parameters.kinds)
        if len(args) > positional:
            raise Mismatch(f"it takes {positional} positional arguments, but got {len(args)}")
        given = dict(zip(parameters.names, args))
        if extra := [name for name in kwargs if name in given or name not in parameters.names]:
            raise Mismatch(f"argument `{extra[0]}` is unknown or repeated")
        given |= kwargs
        call = Call()
        for name, key in zip(parameters.names, parts):
            if name in given:
                conform(call, given[name], key, name, is_final=True)
            elif any(isinstance(leaf, Type | VariableKey) for leaf in keys.leaves(key)):
                raise Mismatch(f"argument `{name}` is missing")
        return call

    def _bind_flat(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        """Take just the tensors, in order or by the names of their specs."""
        graph, captured = self._trace.program.closure
        inputs = graph.parameters[: len(graph.parameters) - len(captured)]
        names = [x._facts.get("name") for x in inputs]
        if len(args) > len(names) or set(kwargs) != set(names[len(args) :]):
            return None
        values = [*args, *(kwargs[name] for name in names[len(args) :] if name)]
        if len(values) != len(self._trace.spec_names) or not all(isinstance(x, Tensor) for x in values):
            return None
        call = Call()
        for value, x in zip(values, inputs):
            conform(call, value, x._type, x._facts["name"], is_final=True)
        return call

    @property
    def name(self) -> str:
        """The name of the function."""
        return self._trace.program.name

    @functools.cached_property
    def graph(self) -> Graph:
        """The operations, as they were traced."""
        graph = Graph._of(self._trace.results.without_notes(self._trace.program.closure), self.name)
        graph.structured_input_signature = self.structured_input_signature
        graph.structured_outputs = self._trace.results.pack(graph.outputs)
        return graph

    @functools.cached_property
    def function_type(self) -> FunctionType:
        """The types of the parameters, the result and the captures."""
        parameters, parts = self._trace.key
        names = iter(self._trace.spec_names)
        typed = [
            Parameter(_identifier(name), kind, annotation=_constraint(key, names))
            for name, kind, key in zip(parameters.names, parameters.kinds, parts)
        ]
        captures = {
            id(x): TensorSpec((), dtypes.resource) if type(x) is Cell else TensorSpec.from_tensor(x)
            for x in self.captured_inputs
        }
        return FunctionType(typed, captures, return_annotation=_constraint(self._trace.results.key))

    @property
    def structured_input_signature(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and the keyword arguments, with a spec for each tensor."""
        return self._trace.key.parameters.unflatten(self._trace.specs)

    @property
    def structured_outputs(self) -> Any:
        """The result, with symbolic tensors in it."""
        return self.graph.structured_outputs

    @property
    def inputs(self) -> list[Tensor]:
        """The graph's placeholders: one for each tensor argument, and then one for each capture."""
        return self.graph.inputs

    @property
    def outputs(self) -> list[Tensor]:
        """The graph's results."""
        return self.graph.outputs

    @property
    def output_dtypes(self) -> Any:
        """The result, with the dtype of each tensor."""
        return nest.map_structure(lambda y: getattr(y, "dtype", None), self.structured_outputs)

    @property
    def output_shapes(self) -> Any:
        """The result, with the shape of each tensor."""
        return nest.map_structure(lambda y: getattr(y, "shape", None), self.structured_outputs)

    @property
    def captured_inputs(self) -> list[Tensor]:
        """The tensors and variable handles from outside that the graph uses."""
        return list(self._trace.program.closure.captured)

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The variables that the graph captures."""
        return variables_among(self.captured_inputs)

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        """The trainable ones among `variables`."""
        return tuple(variable for variable in self.variables if variable.trainable)

    def add_to_graph(self, g: Any = None, overwrite: bool = False) -> None:
        """Hint that a graph may come to call this function. A graph holds all that it calls anyway."""

    def add_gradient_functions_to_graph(self, g: Any = None) -> None:
        """Hint that a graph may come to need this function's gradient, which is traced when it is needed."""

    def pretty_printed_signature(self, verbose: bool = True) -> str:
        """Show the function's type, on several lines or on one."""
        return repr(self.function_type) if verbose else str(self.function_type)

    def __str__(self) -> str:
        return f"ConcreteFunction {self.function_type!r}"

    def __repr__(self) -> str:
        return f"<ConcreteFunction {self.function_type} at 0x{id(self):X}>"


def concrete_function(trace: Trace, cells: Sequence[Cell] | None = None) -> ConcreteFunction:
    """Return the public face of a trace. It is the same object for as long as anyone holds it."""
    found = trace.concrete() if trace.concrete else None
    if found is None:
        found = ConcreteFunction(trace, cells)
        trace.concrete = weakref.ref(found)
    return found


EXPORTS = {
    "ConcreteFunction": "types.experimental.ConcreteFunction",
    "FunctionType": "types.experimental.FunctionType",
}
