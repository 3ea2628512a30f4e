"""Calling a compiled function while an eager tape listens.

The call is one record on the tape, and keeps its costly values (see `kept.py`). Its gradient is a second
program, which computes the other forward values again from those and from snapshots of the variables, and
then differentiates them. That program is called in the same way, which gives every order.

The snapshots must be what the call saw, above all the state of a random stream. So no other thread may write
the call's variables from the snapshots to its end, unless it is in a callback.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tailrace._src.autodiff import origins
from tailrace._src.autodiff.backprop import Gradient, Origin, Recorder, Sums, recording, whole
from tailrace._src.autodiff.callbacks import with_receipt
from tailrace._src.autodiff.custom import CUSTOM, pass_through
from tailrace._src.autodiff.sources import row_patch, rows_of
from tailrace._src.core import errors
from tailrace._src.core.builder import trace
from tailrace._src.core.context import context, current_line, using
from tailrace._src.core.dispatch import wrap
from tailrace._src.core.graph import Closure, Graph, Node
from tailrace._src.core.hooks import after_operation
from tailrace._src.core.lending import Reservation
from tailrace._src.core.primitive import Effect, Primitive
from tailrace._src.core.records import Record, notify
from tailrace._src.core.reruns import is_repeated_write
from tailrace._src.core.tensor import Array, Cell, Tensor
from tailrace._src.core.types import CellType, TensorType, Type
from tailrace._src.function.kept import kept_values, reusing
from tailrace._src.function.program import PlacedProgram, Program
from tailrace._src.primitives.control.early_reads import stop_flags
from tailrace._src.primitives.control.effects import CALLBACK, CHECK, PRINT, READ, assign, callback, read
from tailrace._src.primitives.control.presence import Flag, presence
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.replay import Run, reapply, replay


class _Callback(NamedTuple):
    """What a callback returned, and what the variables held after it."""

    results: Sequence[Array]
    cells: list[Array]


class _Log(NamedTuple):
    """The callbacks of one run."""

    cells: Sequence[Cell]
    entries: list[_Callback]
    reservation: Reservation | None = None


_writing: contextvars.ContextVar[_Log] = contextvars.ContextVar("writing")
_reading: contextvars.ContextVar[_Log] = contextvars.ContextVar("reading")


@contextlib.contextmanager
def _holding(variable: contextvars.ContextVar[_Log], log: _Log) -> Iterator[None]:
    token = variable.set(log)
    try:
        yield
    finally:
        variable.reset(token)


def _logged(node: Node, operands: Sequence[Tensor], run: Run) -> Sequence[Tensor]:
    """Apply a node. A callback also writes to the log."""
    if node.primitive is not CALLBACK:
        return reapply(node, operands, run)
    function, types = with_receipt(node.attrs["function"], node.attrs["types"])

    def call(*arrays: Array) -> Any:
        log = _writing.get()
        assert log.reservation is not None
        with log.reservation.suspended():
            results = function(*arrays)
        log.entries.append(_Callback(results, [cell.get() for cell in log.cells]))
        return results

    return callback(call, operands, types)[: len(node.outputs)]  # type: ignore[no-any-return]


class _FromLog:
    """Stands for a callback, and repeats what it did to the scratch variables instead of calling it."""

    has_receipt = True

    def __init__(self, function: Any) -> None:
        self.python = getattr(function, "python", None)

    def __call__(self, *arrays: Array) -> Sequence[Array]:
        log = _reading.get()
        results, values = log.entries.pop()
        for cell, value in zip(log.cells, values):
            cell.set(value)
        return results


def _repeater(snapshots: dict[int, Tensor], scratch: dict[int, Tensor]) -> Callable[..., Sequence[Tensor]]:
    """Return a step for `replay` that computes the same values but changes nothing. Keys are ids of cells."""

    def step(node: Node, operands: Sequence[Tensor], run: Run) -> Sequence[Tensor]:
        primitive = node.primitive
        if primitive is PRINT or primitive is CHECK:
            return ()
        if primitive is CALLBACK:
            function, types = with_receipt(node.attrs["function"], node.attrs["types"])
            return callback(_FromLog(function), operands, types)[: len(node.outputs)]  # type: ignore[no-any-return]
        if primitive is READ:
            # The gradient for a variable is the sum over all its reads, whatever was written between.
            key = id(operands[0])
            return [pass_through(read(scratch[key]), snapshots[key]) if key in scratch else snapshots[key]]
        if primitive is CUSTOM:
            # Its gradient function still uses the real variables.
            routes = node.attrs["routes"]
            operands = [snapshots.get(id(x), x) if i in routes else x for i, x in enumerate(operands)]
        elif Effect.WRITE in primitive.effect:
            operands = [scratch[id(operands[0])], *operands[1:]]
        return reapply(node, operands, run)

    return step


class _GradientForm(NamedTuple):
    """How a gradient is laid out among the results of a program."""

    # None, one tensor, or two: indices and rows.
    tensors: int
    # Whether a flag follows, which says if the gradient is present.
    has_flag: bool


def _unpacked(form: _GradientForm, results: Iterator[Tensor], source: Tensor) -> Gradient | None:
    parts = [next(results) for _ in range(form.tensors)]
    if not parts or (form.has_flag and not next(results)):
        return None
    return row_patch(parts[0], parts[1], source) if form.tensors == 2 else parts[0]


class _TapedCall:
    """One call: its distinct inputs, and the values that they had before it."""

    def __init__(self, program: Program, operands: Sequence[Tensor], watched: tuple[bool, ...]) -> None:
        self.program, self.graph = program, program.closure.graph
        self.kept = kept_values(self.graph, watched)
        everything = [*operands, *program.closure.captured]
        self.inputs = list({id(x): x for x in everything}.values())
        position = {id(x): i for i, x in enumerate(self.inputs)}
        # For each parameter of the graph, which input it is.
        self.places = tuple(position[id(x)] for x in everything)
        self.own = len({id(x) for x in operands})
        self.cells = [i for i, x in enumerate(self.inputs) if isinstance(x, Cell)]
        self.calls_back = Effect.CALLBACK in self.graph.effect
        self.written = self.cells if self.calls_back else sorted({self.places[i] for i in self.graph.written})
        self.repeats = origins.Repeats()
        # Another thread must still be able to stop a loop.
        self.flags = {self.places[i] for i in stop_flags(self.graph)}
        reserved = [self.inputs[i] for i in self.cells if i not in self.flags]
        self.reservation = Reservation(reserved, [self.inputs[i] for i in self.written])
        self.log = _Log([x for x in self.inputs if isinstance(x, Cell)], [], self.reservation)
        self.was_stopped = False

    def forward(self, operands: Sequence[Tensor]) -> list[Tensor]:
        """Take the snapshots, and run the program."""
        with self.reservation:
            self.values = [read(x) if isinstance(x, Cell) else x for x in self.inputs]
            # A rerun works on copies of what the first run saw.
            snapshots = [(x, y) for x, y in zip(self.inputs, self.values) if isinstance(x, Cell)]
            copies = {id(x): Cell(y._value, x._type) for x, y in snapshots if is_repeated_write(x)}
            if copies:
                self.log = self.log._replace(cells=[copies.get(id(x), x) for x in self.log.cells])
                return self._keep(self._run(operands, copies))
            results = self._keep(self._run(operands, {}))
            for i in self.flags:
                entries = self.log.entries
                seen = entries[-1].cells[self.cells.index(i)] if entries else self.values[i]._value
                self.was_stopped |= bool(self.inputs[i]._value.get() != seen)
        return results

    def _keep(self, results: list[Tensor]) -> list[Tensor]:
        """Take the kept values off the end of the results."""
        count = len(self.graph.results)
        self.residuals = results[count:]
        return results[:count]

    def _run(self, operands: Sequence[Tensor], stand_ins: dict[int, Cell]) -> list[Tensor]:
        """Run the program, with other cells in place of those whose ids are in `stand_ins`."""
        program: Program = self._cached("keeping", self._keeping_program) if self.kept else self.program
        if self.calls_back:
            program = self._cached("logging", functools.partial(self._logging_program, program))
        if stand_ins:
            graph, captured = program.closure
            operands = [stand_ins.get(id(x), x) for x in (*operands, *captured)]
            closure, name, must_compile = Closure(graph, []), program.name, program.must_compile
            program = self._cached("uncaptured", lambda: PlacedProgram(closure, name, must_compile))
        with using(None):
            if not self.calls_back:
                return program(operands)
            with _holding(_writing, self.log):
                return program(operands)

    def _cached(self, key: Any, make: Callable[[], Any]) -> Any:
        # What is made holds the captured tensors, so their ids stay theirs.
        key = key, tuple(map(id, self.kept)), *map(id, self.program.closure.captured)
        if key not in self.graph.cache:
            self.graph.cache[key] = make()
        return self.graph.cache[key]

    def _program(
        self, function: Callable[..., Sequence[Tensor]], types: Sequence[Type], name: str
    ) -> Program:
        with using(None):
            return PlacedProgram(trace(function, types), name, self.program.must_compile)

    def _keeping_program(self) -> Program:
        (graph, captured), name = self.program.closure, self.program.name
        graph = Graph(graph.parameters, graph.nodes, [*graph.results, *self.kept])
        return PlacedProgram(Closure(graph, captured), name, self.program.must_compile)

    def _logging_program(self, program: Program) -> Program:
        graph, captured = program.closure
        types = [x._type for x in graph.parameters[: len(graph.parameters) - len(captured)]]
        return self._program(lambda *xs: replay(graph, [*xs, *captured], _logged), types, self.program.name)

    def _differentiate(
        self,
        inputs: Sequence[Tensor],
        values: Sequence[Tensor],
        scratch: Sequence[Tensor],
        gs: Sequence[Tensor | None],
        wanted: Sequence[bool],
        asked: Sequence[int],
        residuals: Sequence[Tensor] = (),
    ) -> tuple[Sums, list[Origin], list[Tensor]]:
        """Add the forward computation and its gradient to the graph that is being traced.

        Returns the gradients, the origins of the results at the positions `asked`, and the results.
        """
        for i, cell in zip(self.written, scratch):
            assign(cell, values[i])
        snapshots = {id(inputs[i]): values[i] for i in self.cells}
        step = _repeater(snapshots, {id(inputs[i]): cell for i, cell in zip(self.written, scratch)})
        step = reusing(step, self.kept, residuals)
        sources = [x for x, want in zip(values, wanted) if want]
        with recording(sources, everything=bool(asked)) as tape:
            results = replay(self.graph, [inputs[i] for i in self.places], step)
        sums = Sums()
        for y, g in zip(results, gs):
            sums.add(y, g)
        arguments = [x for i, x in enumerate(values) if i not in self.cells]
        found = origins.backprop_inside(tape.records, sums, sources, [results[i] for i in asked], arguments)
        return sums, found, results

    def aliases(self, position: int) -> frozenset[int]:
        """Return the inputs that a result may be."""
        found = origins.graph_aliases(self.graph)[position]
        return frozenset(i if i == origins.LISTED else self.places[i] for i in found)

    def backward(
        self, gs: Sequence[Tensor | None], wanted: Sequence[bool], asked: Sequence[int]
    ) -> tuple[list[Gradient | None], list[Origin]]:
        """Return the gradient for each of `values`, and the origins of the results that are `asked` about."""
        if self.was_stopped:
            message = (
                f"A variable that ends a loop of `{self.program.name}` was assigned during the call, by"
                " another thread or a signal handler, so the call cannot be repeated for its gradient. Open"
                " the tape inside the function."
            )
            raise errors.at(errors.FailedPreconditionError(None, None, message), current_line())
        scratch = [
            Cell(self.values[i]._value, CellType(self.inputs[i].dtype, self.inputs[i]._type.shape, False))
            for i in self.written
        ]
        if context.builder is not None:
            if self.calls_back:
                raise NotImplementedError(
                    "A graph cannot differentiate an eager call that uses `py_function`."
                )
            sums, found, _ = self._differentiate(self.inputs, self.values, scratch, gs, wanted, asked)
            return [sums.get(x) if want else None for x, want in zip(self.values, wanted)], found
        present = [g for g in gs if g is not None]
        seed_types = tuple(None if g is None else _seed_type(g, y) for g, y in zip(gs, self.graph.results))
        is_heard = bool(context.tapes)
        key = "gradient", self.places, tuple(wanted), tuple(asked), seed_types, is_heard
        make = functools.partial(self._gradient_program, scratch, seed_types, wanted, asked, is_heard)
        program, forms = self._cached(key, make)
        operands = [*self.inputs[: self.own], *(self.values[i] for i in self.cells), *scratch, *present]
        # An origin is found by following the very tensors that the nodes made.
        operands += [] if asked else self.residuals
        with _holding(_reading, _Log(scratch, self.log.entries[::-1])):
            results = iter(call_with_tapes(program, operands))
        gradients = [_unpacked(form, results, x) for x, form in zip(self.values, forms)]
        found = []
        for i, form in zip(asked, forms[len(gradients) :]):
            own = _unpacked(form, results, self.graph.results[i])
            aliases = [(self.values[k], bool(next(results))) for k in sorted(self.aliases(i))]
            found.append(Origin(None if own is None else whole(own), aliases))
        if is_heard:
            self.repeats.results.append(list(results))
        return gradients, found

    def _gradient_program(
        self,
        scratch: Sequence[Cell],
        seed_types: Sequence[Type | None],
        wanted: Sequence[bool],
        asked: Sequence[int],
        is_heard: bool,
    ) -> tuple[Program, list[_GradientForm]]:
        """Trace the gradients for the inputs, then the origins, and if tapes listen, the repeats."""
        declared = {place: x._type for place, x in zip(self.places, self.graph.parameters)}
        forms: list[_GradientForm] = []

        def gradient(*parameters: Tensor) -> list[Tensor]:
            remaining = iter(parameters)
            inputs = [next(remaining) if i < self.own else x for i, x in enumerate(self.inputs)]
            values = [next(remaining) if i in self.cells else x for i, x in enumerate(inputs)]
            cells = [next(remaining) for _ in scratch]
            gs = [None if type_ is None else next(remaining) for type_ in seed_types]
            sums, found, again = self._differentiate(inputs, values, cells, gs, wanted, asked, [*remaining])
            results: list[Tensor] = []

            def add(*parts: Tensor | None) -> None:
                given = [part for part in parts if part is not None]
                flag: Flag = presence(given[-1]) if given else True
                forms.append(_GradientForm(len(given), flag is not True))
                results.extend(given if flag is True else [*given, convert(flag)])

            for x, want in zip(values, wanted):
                add(*(rows_of(sums, x) or [sums.get(x)] if want else ()))
            for i, origin in zip(asked, found):
                add(origin.own)
                results += [convert(origin.is_alias_of(values[k])) for k in sorted(self.aliases(i))]
            return [*results, *again] if is_heard else results

        types = [declared[i] for i in range(self.own)]
        types += [TensorType(declared[i].dtype, declared[i].shape) for i in self.cells]
        types += [cell._type for cell in scratch] + [type_ for type_ in seed_types if type_ is not None]
        types += [] if asked else [x._type for x in self.kept]
        return self._program(gradient, types, f"gradient of {self.program.name}"), forms


def _seed_type(g: Tensor, y: Tensor) -> Type:
    return y._type if isinstance(y._type, TensorType) else g._type


def _call_backward(
    record: Record, gs: Sequence[Tensor | None], wanted: Sequence[bool], sums: Sums
) -> list[Gradient | None]:
    asked = origins.asked_outputs(record, gs, sums)
    if not asked and not (any(wanted) and any(g is not None for g in gs)):
        return []
    call: _TapedCall = record.attrs["call"]
    gradients, found = call.backward(gs, wanted, asked)
    if after_operation:
        after_operation(_CALL, {}, [g for g in gradients if isinstance(g, Tensor)])
    sums.origins.update({id(record.outputs[i]): origin for i, origin in zip(asked, found)})
    return gradients


# Never applied: it only stands for a call on eager tapes.
_CALL = Primitive(
    "call", lambda *_, **attrs: (), backward=_call_backward, takes_absent=True, multiple=True, is_private=True
)
_CALL.aliases = lambda position, *operands, call, **_: call.aliases(position)


def note_inlined(records: Sequence[Record]) -> None:
    """Hear that the gradients of the calls among these records were traced, and then replayed."""
    for record in records:
        if record.primitive is _CALL and context.builder is None:
            tapes = [tape for tape in context.tapes if isinstance(tape, Recorder)]
            record.attrs["repeats"].hidden_from += [tape.followed for tape in tapes]


def call_with_tapes(program: Program, operands: Sequence[Tensor]) -> list[Tensor]:
    """Run a program on eager operands, and tell the active tapes."""
    everything = [*operands, *program.closure.captured]
    # Every tape is asked, because that is how one learns of the variables.
    tapes = [tape for tape in context.tapes if tape.follows(everything)]
    if not tapes:
        with using(None):
            return program(operands)
    watched = [[tape.follows((x,)) for x in everything] for tape in tapes]
    call = _TapedCall(program, operands, tuple(map(any, zip(*watched))))
    outputs = [wrap(y._value, y._type) for y in call.forward(operands)]
    notify(_CALL, call.values, {"call": call, "repeats": call.repeats}, outputs)
    return outputs
