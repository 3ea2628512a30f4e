"""Runs a Python function on placeholders, and keeps what it did as a `Trace`."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tailrace._src.autograph import conversion
from tailrace._src.autograph.reads import watch_reads
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import attributed_to, context, current_line
from tailrace._src.core.graph import Closure
from tailrace._src.core.primitive import Effect
from tailrace._src.core.source import located
from tailrace._src.core.tensor import Cell, SymbolicTensor, Tensor
from tailrace._src.function.keys import Call, Key
from tailrace._src.function.placeholders import Placeholders, as_specs
from tailrace._src.function.program import PlacedProgram, Program
from tailrace._src.function.results import Results
from tailrace._src.function.sameness import same_work
from tailrace._src.function.stale import Guard, guards_for
from tailrace._src.function.taped import call_with_tapes
from tailrace._src.primitives.replay import replay
from tailrace._src.values import loans, streams

# The most operations that one function, branch or loop body may have.
NODE_LIMIT = 250_000
# How many objects tracing may make between two runs of the garbage collector.
_COLLECT_AFTER = 200_000
# While `tf.summary.trace_on` lasts, holds the function that hears of each trace that is run.
WATCHERS: list[Callable[[Trace], None]] = []

_ONLY_ONCE = (
    "tf.function only supports singleton tf.Variables created on the first call. Make the variable outside"
    " the function, or only if it does not exist yet, as in `if self.v is None: self.v = tf.Variable(...)`."
)


@dataclasses.dataclass(frozen=True)
class Options:
    """What `tf.function` was told."""

    name: str
    input_signature: tuple[Any, ...] | None
    autograph: bool
    must_compile: bool
    reduce_retracing: bool
    on_stale: str


class Request(NamedTuple):
    """A call to be traced. `values` has one argument for each parameter in the key."""

    function: Callable[..., Any]
    options: Options
    key: Key
    values: Sequence[Any]
    call: Call


class FunctionBuilder(GraphBuilder):
    """The graph of a `tf.function`."""

    def __init__(self, may_make_variables: bool, retraces: bool) -> None:
        super().__init__(context.builder, "function")
        self.retraces = retraces or caller_retraces()
        self.node_limit = NODE_LIMIT
        self._may_make_variables = may_make_variables
        # Something was done that later calls must not do again.
        self.is_first_call = False
        self.inherited_guards: list[Guard] = []
        self.tape_refusal = ""

    def why_unconverted(self) -> str:
        """Say why Python's own control flow met a tensor of this graph."""
        return conversion.why_unconverted()

    def variable_made(self) -> None:
        """Hear that the traced code is making a variable. Raise if it may not."""
        if not self._may_make_variables:
            raise ValueError(located(_ONLY_ONCE, current_line()))
        self.is_first_call = True


def _enclosing_function() -> FunctionBuilder | None:
    builder = context.builder
    while builder is not None and not isinstance(builder, FunctionBuilder):
        builder = builder.parent
    return builder


def refuse_tapes(message: str) -> None:
    """Raise if a tape is open, now or around any call of the function that is being traced."""
    if context.tapes:
        raise NotImplementedError(located(message, current_line()))
    if outer := _enclosing_function():
        outer.tape_refusal = message


def caller_retraces() -> bool:
    """Whether a function being traced has `on_stale="retrace"`. It must not take in a stale callee."""
    outer = _enclosing_function()
    return outer is not None and outer.retraces


@dataclasses.dataclass(eq=False, slots=True)
class Trace:
    """One graph of a function. Its operands are a call's tensors, and then its distinct cells."""

    key: Key
    program: Program
    results: Results
    guards: tuple[Guard, ...]
    # It serves only the variables that it was traced with.
    pinned: bool
    # The ids of the cells that it captures, which therefore cannot be its operands.
    captured_cells: frozenset[int]
    # The arguments, with specs for tensors, and the names that the user gave to those.
    specs: list[Any]
    spec_names: list[str | None]
    # Why no tape may record it, if none may.
    tape_refusal: str
    # The trace that made variables, if it did more than this one. The next call runs it instead.
    first: list[Trace] = dataclasses.field(default_factory=list)
    # The public face of this trace, once it was asked for.
    concrete: Callable[[], Any] | None = None

    @property
    def is_transient(self) -> bool:
        """Whether it uses tensors of the graph around it. If so it serves one call."""
        return any(type(x) is SymbolicTensor for x in self.program.closure.captured)

    def run(self, operands: Sequence[Tensor]) -> Any:
        """Run the graph, or add it to the one being built, and return the function's result."""
        if self.first and (first := self._claim_first()):
            return first.run(operands)
        if self.tape_refusal:
            refuse_tapes(self.tape_refusal)
        if context.builder is not None:
            return self.results.pack(self._inline(operands))
        for watcher in WATCHERS:
            watcher(self)
        if context.tapes:
            return self.results.pack(call_with_tapes(self.program, operands))
        return self.results.pack(self.program(operands))

    def _claim_first(self) -> Trace | None:
        try:
            first = self.first.pop()
        except IndexError:
            return None
        if outer := _enclosing_function():
            outer.is_first_call = True
        return first

    def _inline(self, operands: Sequence[Tensor]) -> list[Tensor]:
        graph, captured = self.program.closure
        for x in (*operands, *captured) if self.pinned else captured:
            if type(x) is Cell:
                loans.pin(x)
        if outer := _enclosing_function():
            outer.inherited_guards += self.guards
        return replay(graph, [*operands, *streams.renewed(captured)])


@contextlib.contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Nodes stay alive, so looking for garbage among them would take most of a long trace's time."""
    first, *rest = gc.get_threshold()
    if not 0 < first < _COLLECT_AFTER:
        yield
        return
    gc.set_threshold(_COLLECT_AFTER, *rest)
    try:
        yield
    finally:
        gc.set_threshold(first, *rest)


def _trace_once(request: Request, may_make_variables: bool) -> tuple[Trace, bool]:
    """Return a trace, and whether it did what only a first call may do."""
    function, options, key, values, call = request
    cells = [cell for _, cell in call.cells.values()]
    builder = FunctionBuilder(may_make_variables, options.on_stale == "retrace")
    builder.arguments = None if call.abstract else {}
    with (
        _collecting_seldom(),
        loans.Loan(cells) as loan,
        conversion.conversion_enabled(options.autograph),
        watch_reads() as reads,
        attributed_to(None),
        builder,
    ):
        try:
            # The cells are the first captures, so they follow the parameters and can become some.
            for cell in cells:
                builder.capture(cell)
            placeholders = Placeholders(builder, call, loan)
            arguments = placeholders.arguments(key[1].names, values, key[2])
            specs = list(map(as_specs, arguments, key[2]))
            args, kwargs = key[1].unflatten(arguments)
            target = conversion.converted(function) if options.autograph else function
            results = Results(target(*args, **kwargs), options.name)
            graph, captured = builder.finish(results.tensors)
        finally:
            builder.open, builder.arguments = False, None
    if modified := placeholders.modified():
        raise ValueError(
            f"`{options.name}` should not modify its Python input arguments, since the caller would not see"
            f" it. Modify a copy, or return the new value. It modified: {', '.join(modified)}."
        )
    closure, results.tensors = Closure(graph, captured[len(cells) :]), []
    inherited, builder.inherited_guards = builder.inherited_guards, []
    trace = Trace(
        key,
        PlacedProgram(closure, options.name, options.must_compile),
        results,
        guards_for(reads, inherited, options.on_stale == "retrace") if options.on_stale != "ignore" else (),
        # A callback may hold a stand-in, and use it on a later call.
        loan.pinned or (bool(cells) and Effect.CALLBACK in graph.effect),
        frozenset(id(x) for x in closure.captured if type(x) is Cell),
        specs,
        placeholders.spec_names,
        builder.tape_refusal,
    )
    return trace, builder.is_first_call


def make_trace(request: Request, is_first: bool) -> Trace:
    """Trace a call. One that makes variables is traced again, to find what later calls do."""
    first, once = _trace_once(request, may_make_variables=is_first)
    if not once:
        return first
    trace, once = _trace_once(request, may_make_variables=False)
    if once:
        raise ValueError(located(_ONLY_ONCE, current_line()))
    streams.share(trace.program.closure, first.program.closure)
    if first.results.key != trace.results.key or not same_work(first.program.closure, trace.program.closure):
        trace.first.append(first)
        trace.pinned |= first.pinned
    if outer := _enclosing_function():
        outer.is_first_call = True
    return trace
