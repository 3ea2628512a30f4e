"""One graph of a function while it is built, and afterwards, when calls run it or inline it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from tailrace._src.autodiff.custom import MAX_NESTING
from tailrace._src.autograph import conversion
from tailrace._src.autograph.captures import following
from tailrace._src.autograph.captures.inputs import elements_in
from tailrace._src.autograph.state.originals import Pattern, pattern_of
from tailrace._src.autograph.state.tracing import active
from tailrace._src.core import hooks
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import at_user_line, context
from tailrace._src.core.graph import Closure
from tailrace._src.core.tensor import Array, Cell, SymbolicTensor, Tensor
from tailrace._src.function.captures.operands import Captures, Frozen
from tailrace._src.function.keys import Call, CallKey
from tailrace._src.function.program import PlacedProgram, Program
from tailrace._src.function.results import Results
from tailrace._src.function.taped import call_with_tapes
from tailrace._src.primitives.replay import replay
from tailrace._src.values import streams, variable_arguments

ONLY_ONCE = (
    "tf.function only supports singleton tf.Variables created on the first call. Make the variable outside"
    " the function, or only if it does not exist yet, as in `if self.v is None: self.v = tf.Variable(...)`."
)


class FunctionBuilder(GraphBuilder):
    """The graph of a `tf.function`."""

    def __init__(self, may_make_variables: bool, node_limit: int) -> None:
        super().__init__(context.builder, "function")
        self.node_limit = node_limit
        self._may_make_variables = may_make_variables
        # Something was done that later calls must not do again.
        self.is_first_call = self.made_variable = False
        self.watch: following.Watch | None = None
        # The guards of the functions that it calls and that only warn.
        self.frozen: list[Frozen] = []
        self.tape_refusal = ""

    def why_unconverted(self) -> str:
        """Say why Python's own control flow met a tensor of this graph."""
        return conversion.why_unconverted()

    def following(self, array: Array) -> Tensor | None:
        """Return a tensor that follows an array as it changes, if the function captures it."""
        memory = self.watch.memory_of(array) if self.watch else None
        return None if memory is None else elements_in(memory, array)

    def variable_made(self) -> None:
        """Hear that the traced code is making a variable. Raise if it may not."""
        self.is_first_call = self.made_variable = True
        if not self._may_make_variables:
            raise ValueError(at_user_line(ONLY_ONCE))


def enclosing_function() -> FunctionBuilder | None:
    builder = context.builder
    while builder is not None and not isinstance(builder, FunctionBuilder):
        builder = builder.parent
    return builder


def refuse_tapes(message: str) -> None:
    """Raise if a tape is open, now or around any call of the function that is being traced."""
    if context.tapes:
        raise NotImplementedError(at_user_line(message))
    if outer := enclosing_function():
        outer.tape_refusal = message


@dataclasses.dataclass(eq=False, slots=True)
class Trace:
    """One graph of a function. Its operands are a call's tensors, and then its distinct cells."""

    key: CallKey
    program: Program
    results: Results
    captures: Captures
    # It serves only the variables that it was traced with.
    pinned: bool
    # The ids of the cells that it captures, which therefore cannot be its operands.
    captured_cells: frozenset[int]
    # The arguments, with specs for tensors, and the names that the user gave to those.
    specs: list[Any]
    spec_names: list[str | None]
    # Why no tape may record it, if none may.
    tape_refusal: str
    # If it asked which objects its tensors or structures are, the others that it compared them with, by id.
    landmarks: dict[int, Any] | None
    # The answers that it got: the patterns of the tensors, and of the structures.
    identities: list[Pattern]
    # The trace that made variables, if it did more than this one. The next call runs it instead.
    first: list[Trace] = dataclasses.field(default_factory=list)
    # How many levels of custom gradients it is sure to have. With fewer than all, it is *shallow*.
    levels: int = MAX_NESTING
    # The public face of this trace, once it was asked for.
    concrete: Callable[[], Any] | None = None
    # The traces that differ from this one in the names of their specs.
    renamed: dict[Any, Trace] = dataclasses.field(default_factory=dict)

    @property
    def is_transient(self) -> bool:
        """Whether it uses tensors of the graph around it. If so it serves one call."""
        return any(type(x) is SymbolicTensor for x in self.program.closure.captured)

    def answers_truly(self, call: Call) -> bool:
        """Whether `is` gives for a call's arguments what it gave while tracing."""
        pairs = zip(self.identities, identities_of(call, self.landmarks))
        # A concrete function may be called without its structures.
        return all(traced == given for traced, given in pairs if len(traced) == len(given))

    def snapshot(self) -> Trace:
        """Return a trace whose program has today's values of the inputs."""
        if (captured := self.captures.captured_now()) is None:
            return self
        old = self.program
        program = PlacedProgram(Closure(old.closure.graph, captured), old.name, old.must_compile)
        return dataclasses.replace(self, program=program, captures=Captures(program), concrete=None)

    def run(self, operands: Sequence[Tensor], inputs: Sequence[Any] | None = None) -> Any:
        """Run the graph, or add it to the one being built, and return the function's result.

        Without `inputs`, the captured values are those that it was traced with.
        """
        if self.first and (first := self._claim_first()):
            return first.run(operands)
        if self.tape_refusal:
            refuse_tapes(self.tape_refusal)
        if context.builder is not None:
            return self.results.pack(self._inline(operands, follows=inputs is not None))
        if hooks.before_trace_run:
            hooks.before_trace_run(self)
        program = self.program
        if inputs is not None:
            program, operands = self.captures.program, [*operands, *self.captures.operands(inputs)]
            if active.tracing.watch:
                # Under `init_scope`, the result becomes part of the graph being traced.
                self.captures.read_again(active.tracing.watch)
        if context.tapes:
            return self.results.pack(call_with_tapes(program, operands))
        return self.results.pack(program(operands))

    def _claim_first(self) -> Trace | None:
        try:
            first = self.first.pop()
        except IndexError:
            return None
        if outer := enclosing_function():
            outer.is_first_call = True
        return first

    def _inline(self, operands: Sequence[Tensor], follows: bool) -> list[Tensor]:
        graph, captured = self.program.closure
        fixed = (*operands, *captured) if self.pinned else captured
        for x in fixed:
            if type(x) is Cell:
                variable_arguments.pin(x)
        if follows:
            captured = self.captures.read_again(active.tracing.watch)
            if outer := enclosing_function():
                outer.frozen += [x for x in self.captures.frozen if x not in outer.frozen]
        if draws := active.tracing.draws:
            for generator in self.captures.generators:
                draws.will_stage(generator)
        return replay(graph, [*operands, *streams.renewed(captured)])


def identities_of(call: Call, landmarks: dict[int, Any] | None) -> list[Pattern]:
    """Return the patterns of a call's tensors and structures, if the trace asked with `is`."""
    if landmarks is None:
        return []
    return [pattern_of(call.tensors, landmarks), pattern_of(call.structures, landmarks)]
