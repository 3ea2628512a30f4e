"""Runs a Python function on placeholders, and keeps what it did as a `Trace`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from tailrace._src.autodiff.custom import MAX_NESTING, USUAL_NESTING, Untraced
from tailrace._src.autograph import conversion
from tailrace._src.autograph.captures import following
from tailrace._src.autograph.captures.draws import Draws, Policy
from tailrace._src.autograph.captures.inputs import Inputs
from tailrace._src.autograph.captures.reads import PLAIN, OuterRead
from tailrace._src.autograph.captures.settling import Settled, lets_stand_ins_out, settle
from tailrace._src.autograph.runtime import identity
from tailrace._src.autograph.state.journal import TracedBlock
from tailrace._src.autograph.state.originals import Originals
from tailrace._src.autograph.state.tracing import Tracing, active, new_tracing
from tailrace._src.autograph.values import joined_variables
from tailrace._src.autograph.values.numbers import Number
from tailrace._src.autograph.values.staged_arrays import StagedArray
from tailrace._src.core.context import at_user_line, attributed_to, setting
from tailrace._src.core.errors import OperatorNotAllowedInGraphError
from tailrace._src.core.garbage import collecting_seldom
from tailrace._src.core.graph import Closure
from tailrace._src.core.primitive import Effect, Primitive
from tailrace._src.core.tensor import Cell
from tailrace._src.function.captures.operands import Captures, StaleCaptureWarning
from tailrace._src.function.captures.promotion import is_worse
from tailrace._src.function.keys import Call, CallKey, is_repeatable
from tailrace._src.function.placeholders import Placeholders, as_specs
from tailrace._src.function.program import PlacedProgram
from tailrace._src.function.results import Results
from tailrace._src.function.sameness import same_work
from tailrace._src.function.traces import ONLY_ONCE, FunctionBuilder, Trace, enclosing_function, identities_of
from tailrace._src.values import streams, variable_arguments

# The most operations that one function, branch or loop body may have.
NODE_LIMIT = 250_000
_OUTDATED = (
    "A name in this function is a variable on one path and a tensor on another, and the variable is assigned"
    " before the name is used. The first call cannot follow that, as it also sets something up. Use"
    " `read_value()` where the paths part, or do the set-up outside."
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
    key: CallKey
    values: Sequence[Any]
    call: Call
    # How many levels of custom gradients its callers may need. See `Untraced`.
    levels: int = MAX_NESTING


class _Attempt:
    """One run of the Python function. `changing` has the paths of the captured values to promote."""

    def __init__(
        self,
        request: Request,
        may_make_variables: bool,
        policy: Policy,
        changing: frozenset[Hashable] = frozenset(),
        kept_apart: frozenset[int] = frozenset(),
    ) -> None:
        self.request, self.follows = request, request.options.on_stale == "retrace"
        self._may_make_variables, self._changing = may_make_variables, changing
        self._policy = policy if self.follows else Policy.NONE
        # The ids of the cells for which no tensor stands, and of those for which one wrongly did.
        self.kept_apart, self.outdated = kept_apart, frozenset[int]()
        self._reset()

    def _reset(self) -> None:
        self.builder = FunctionBuilder(self._may_make_variables, NODE_LIMIT)
        self.inputs = Inputs(self.builder, self._changing)
        self.draws = Draws(self._policy, self.builder, self.inputs.promoted)
        self.outside: TracedBlock | None = None
        self.settled = Settled([], [], [])
        self.lets_stand_ins_out = False

    def _begin(self, tracing: Tracing) -> None:
        tracing.draws = self.draws
        tracing.kept_apart |= self.kept_apart
        if self.request.options.on_stale != "ignore":
            tracing.outside = self.outside = TracedBlock("function", {})
            inputs = self.inputs if self.follows else None
            tracing.watch = self.builder.watch = following.Watch(tracing, inputs, self.request.function)

    def _results(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Results:
        function, options = self.request.function, self.request.options
        if not options.autograph:
            following.unconverted(function, args, kwargs)
        for argument in (*args, *kwargs.values()):
            following.operand(argument)
        target = conversion.converted(function) if options.autograph else function
        results = Results(target(*args, **kwargs), options.name)
        if active.tracing.watch:
            self.lets_stand_ins_out = lets_stand_ins_out(active.tracing, self.inputs.promoted)
            self.settled = settle(active.tracing)
        return results

    def trace(self) -> Trace:
        """Run the function, and return what it did."""
        request, untraced = self.request, Untraced()
        # Saving has only the key to trace from, and otherwise takes the trace as it is.
        untraced.levels = levels = max(request.levels, 0 if is_repeatable(request.key) else USUAL_NESTING)
        # Without a journal, an attempt cannot be taken back.
        is_shallow = levels < MAX_NESTING and request.options.on_stale != "ignore"
        try:
            with setting(untraced=untraced if is_shallow else None):
                trace = self._trace()
        except Exception:
            if not untraced.is_needed:
                raise
        if not untraced.is_needed:
            trace.levels = levels if untraced.is_used else MAX_NESTING
            return trace
        assert self.outside is not None
        self.outside.undo()
        self.draws.undo()
        self.request = self.request._replace(levels=MAX_NESTING if levels else USUAL_NESTING)
        self._reset()
        return self.trace()

    def _trace(self) -> Trace:
        function, options, key, values, call, _ = self.request
        builder, cells = self.builder, [cell for _, cell in call.cells.values()]
        # An attempt with stand-ins may fail for their sake, so none of its effects must happen early.
        builder.arguments = None if call.abstract or self.inputs.changing else {}
        with (
            collecting_seldom(),
            variable_arguments.CellBinding(cells) as binding,
            Originals() as originals,
            new_tracing(options.autograph),
            attributed_to(None),
            builder,
        ):
            try:
                self._begin(active.tracing)
                # The cells are the first captures, so they follow the parameters and can become some.
                for cell in cells:
                    builder.capture(cell)
                binding.pinned = bool(cells) and not options.autograph and identity.may_ask(function, values)
                placeholders = Placeholders(builder, call, binding, originals)
                arguments = placeholders.arguments(key.parameters.names, values, key.parts)
                if builder.watch:
                    builder.watch.reads.arguments = {
                        id(x): x for x in (*call.structures, *placeholders.copies)
                    }
                    builder.watch.reads.argument_objects = set(map(id, call.objects))
                specs = list(map(as_specs, arguments, key.parts))
                results = self._results(*key.parameters.unflatten(arguments))
                graph, captured = builder.finish(results.tensors)
                if active.tracing.read_at_joins:
                    self.outdated = frozenset(joined_variables.outdated(graph, list(map(id, captured))))
            finally:
                # The graph's tensors refer to the builder, which must not keep all that was read alive.
                builder.open, builder.arguments, builder.watch = False, None, None
                active.tracing.watch = active.tracing.outside = active.tracing.draws = None
        if modified := placeholders.modified():
            raise ValueError(
                f"`{options.name}` should not modify its Python input arguments, since the caller would not"
                f" see it. Modify a copy, or return the new value. It modified: {', '.join(modified)}."
            )
        closure, results.tensors = Closure(graph, captured[len(cells) :]), []
        program = PlacedProgram(closure, options.name, options.must_compile)
        captures = (Captures.following if self.follows else Captures.keeping)(program, self.settled)
        captures.frozen += builder.frozen
        captures.generators = list(self.draws.staged_generators.values())
        return Trace(
            key,
            program,
            results,
            captures,
            # A callback may hold a stand-in, and use it on a later call.
            binding.pinned or (bool(cells) and Effect.CALLBACK in graph.effect),
            frozenset(id(x) for x in closure.captured if type(x) is Cell),
            specs,
            placeholders.spec_names,
            builder.tape_refusal,
            originals.landmarks,
            identities_of(call, originals.landmarks),
        )

    def corrected(self, trace: Trace) -> Trace:
        """Return this attempt's trace, or another if it has read a variable too early."""
        if self.outdated <= self.kept_apart:
            return trace
        apart = self.kept_apart | self.outdated
        attempt = _Attempt(self.request, False, Policy.ALL, frozenset(self.inputs.changing), apart)
        return attempt.corrected(attempt.trace())

    @property
    def may_be_set_up(self) -> bool:
        """Whether it did something that later calls may not do again."""
        has_drawn = self.follows and (bool(self.draws.made) or self.draws.were_unseen())
        return self.builder.is_first_call or (self.follows and bool(self.settled.set_up)) or has_drawn


def make_trace(request: Request, may_make_variables: bool, follows_set_up: bool = True) -> Trace:
    """Trace a call. One that sets something up is traced again, to find what later calls do."""
    once = _Attempt(request, may_make_variables, Policy.IN_CONTROL_FLOW)
    try:
        first = once.trace()
    except OperatorNotAllowedInGraphError as error:
        if once.draws.staged and "tf.random" not in str(error):
            error.add_note(str(once.draws.refusal()))
        raise
    if request.options.on_stale == "warn":
        once.draws.warn_of_frozen(StaleCaptureWarning)
    if not follows_set_up:
        once.settled.set_up.clear()
    if not once.may_be_set_up:
        return once.corrected(first)
    again = _Attempt(request, False, Policy.ALL)
    if (plain := _trace_again(once, again, first)) is None:
        assert again.outside is not None
        again.outside.undo()
        return once.corrected(first)
    trace = again.corrected(plain)
    closure = first.program.closure
    streams.share(trace.program.closure, closure)
    if _only_drew(once, again):
        once.draws.undo()
    elif first.results.key != plain.results.key or not same_work(closure, plain.program.closure):
        if once.outdated:
            raise OperatorNotAllowedInGraphError(at_user_line(_OUTDATED))
        trace.first.append(first)
        trace.pinned |= first.pinned
    if _effects(first) == _effects(trace):
        trace.captures.set_up = {read.path: read.now() for read in once.settled.set_up if _is_setting(read)}
    if (outer := enclosing_function()) and (trace.first or once.builder.is_first_call):
        outer.is_first_call = True
        outer.made_variable |= once.builder.made_variable
    return trace


def _effects(trace: Trace) -> list[Primitive]:
    return [node.primitive for node in trace.program.closure.graph.walk() if node.effect & ~Effect.READ]


def _is_setting(read: OuterRead) -> bool:
    return isinstance(read.now(), PLAIN)


def _trace_again(once: _Attempt, again: _Attempt, first: Trace) -> Trace | None:
    """Return the trace for later calls, or None if the first had only Python side effects and serves them."""
    only_wrote = not (once.builder.is_first_call or once.draws.made or once.draws.were_unseen())
    try:
        trace = again.trace()
    except Exception as error:
        # The same code has just run with real numbers.
        if again.draws.staged and "tf.random" not in str(error) and not again.builder.made_variable:
            raise again.draws.refusal() from error
        # What the first trace has left, such as a tensor of its graph, is of no use to another.
        if only_wrote and isinstance(error, TypeError):
            return None
        raise
    if again.builder.made_variable:
        raise ValueError(at_user_line(ONLY_ONCE))
    if again.follows and again.draws.were_unseen():
        raise again.draws.unseen_refusal(again.request.options.name)
    if again.draws.staged and again.outside:
        _take_back_draws(again, again.outside)
    # A value that moves on in each trace, and does not change the course of the code, is a count.
    counts = {read.path for read in again.settled.set_up} >= {read.path for read in once.settled.set_up}
    steps = [[node.primitive for node in x.program.closure.graph.walk()] for x in (first, trace)]
    return None if only_wrote and counts and steps[0] == steps[1] else trace


def _take_back_draws(attempt: _Attempt, journal: TracedBlock) -> None:
    """Leave no staged draw in an older object. Raise if the next call would need it there."""
    is_carried = any(type(read.now()) in (Number, StagedArray) for read in attempt.settled.set_up)
    for change in journal.changes():
        parts = change.new if type(change.new) is list else [change.new]
        if any(type(part) in (Number, StagedArray) for part in parts):
            change.place.put(change.old)
    if is_carried:
        raise attempt.draws.refusal()


def _only_drew(once: _Attempt, again: _Attempt) -> bool:
    """Whether all that set a first trace apart was draws that every call makes."""
    is_set_up = once.builder.is_first_call or bool(once.settled.set_up)
    count = len(once.draws.made) + once.draws.staged_outside_control_flow
    return not is_set_up and bool(once.draws.made) and count == again.draws.staged_outside_control_flow


def is_alike(trace: Trace, stale: Trace) -> bool:
    """Whether a trace has the results of the one that it replaces, and is as static."""
    is_static = not is_worse(trace.program.closure.graph, stale.program.closure.graph)
    return is_static and trace.results.key == stale.results.key


class Promoted(NamedTuple):
    """The outcome of a trace with stand-ins. One that came upon set-up says nothing about them."""

    trace: Trace | None
    met_set_up: bool


def promoted_trace(request: Request, changing: frozenset[Hashable], stale: Trace) -> Promoted:
    """Trace a call with stand-ins for some captured values. There is no trace if they will not do."""
    attempt = _Attempt(request, False, Policy.ALL, changing)
    try:
        trace = attempt.corrected(attempt.trace())
    except Exception:
        # The trace with real values raises whatever is the user's own error.
        trace = None
    if trace and is_alike(trace, stale) and not attempt.lets_stand_ins_out and not attempt.may_be_set_up:
        return Promoted(trace, met_set_up=False)
    if attempt.outside:
        attempt.outside.undo()
    return Promoted(None, attempt.may_be_set_up)
