"""How a trace follows the Python values that it has captured.

Its guards tell whether it still holds. The values that may change without a new trace are its *inputs*.
Other captured tensors, and constants that have differed between traces, are operands too, so that a new
trace with other values finds the same machine code.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import numpy as np

from tailrace._src.autograph.captures.following import Watch
from tailrace._src.autograph.captures.inputs import as_operand, dense_memory
from tailrace._src.autograph.captures.reads import SUMMARIES, Access, OuterRead
from tailrace._src.autograph.captures.settling import Settled
from tailrace._src.autograph.values.numbers import Number
from tailrace._src.autograph.values.staged_arrays import StagedArray
from tailrace._src.core.arrays import aligned_copy
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import context, using
from tailrace._src.core.dispatch import STATIC_LIMIT
from tailrace._src.core.graph import Closure, Graph, Node
from tailrace._src.core.placement import HOST, thread
from tailrace._src.core.source import located
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.core.tracebacks import warn
from tailrace._src.function.captures.guards import UNREACHED, CaptureGuard, Guards, Test
from tailrace._src.function.program import PlacedProgram, has_deferred
from tailrace._src.primitives.convert import CONSTANT, convert
from tailrace._src.primitives.replay import Run, reapply, replay


class StaleCaptureWarning(UserWarning):
    """A graph that was told not to follow a captured value still uses the old one."""


class Frozen:
    """The guards of a trace that keeps its captured values, and warns once for each that changes."""

    def __init__(self, guards: Guards, function: str) -> None:
        self.guards, self._function = guards, function

    def warn_of_changes(self, warned: set[Hashable]) -> None:
        """Warn of the changes whose paths are not in `warned`, and stop watching those places."""
        if self.guards.check() is not None:
            return
        for guard, value in self.guards.examine()[1]:
            if guard.path not in warned:
                warned.add(guard.path)
                message = (
                    f"The graph of `{self._function}` keeps the old value of {guard.change(value)}. Leave out"
                    ' `on_stale="warn"` to follow it. It was read at:'
                )
                warn(StaleCaptureWarning(located(message, guard.source)))
            guard.parent = guard.root = None


def constants_of(graph: Graph) -> list[Node]:
    """Return the nodes that give constants, with those of inner graphs."""
    return [node for node in graph.walk() if node.primitive is CONSTANT]


@dataclasses.dataclass(eq=False)
class Captures:
    """What one trace has captured. `closed` is its program, with the values that it was traced with."""

    closed: PlacedProgram
    guards: Guards = dataclasses.field(default_factory=Guards)
    frozen: list[Frozen] = dataclasses.field(default_factory=list)
    # Among the closure's captures, the position of each input, and of each other tensor that is an operand.
    inputs: Sequence[int] = ()
    tensors: Sequence[int] = ()
    # The positions among `constants_of` the graph of those that are operands.
    constants: Collection[int] = ()
    # For each input that is an array, where its elements lie.
    placements: dict[int, Any] = dataclasses.field(default_factory=dict)
    # The generators of Python and NumPy that the graph draws from.
    generators: Sequence[Any] = ()
    # By path, the settings that its set-up has left, if that had no effects in the graph.
    set_up: dict[Hashable, Any] = dataclasses.field(default_factory=dict)
    _addresses: Sequence[int] | None = None

    @classmethod
    def keeping(cls, closed: PlacedProgram, settled: Settled) -> Captures:
        """Describe a trace that keeps what it has read, and only warns. That is not worth a long scan."""
        reads = [read for read in settled.reads if not _scans_much(read)]
        return cls(closed, frozen=[Frozen(Guards(reads), closed.name)] if reads else [])

    @classmethod
    def following(cls, closed: PlacedProgram, settled: Settled) -> Captures:
        """Describe a trace that follows what it has read."""
        captured = closed.closure.captured
        positions = {id(x): i for i, x in enumerate(captured)}
        inputs = [positions[id(read.captured)] for read in settled.inputs]
        tensors = []
        if thread.device == HOST and not closed.leaves_host:
            # A promoted tensor takes the place that it had as an operand, so the code is the same.
            found = (read.value for read in settled.reads if type(read.value) is EagerTensor)
            tensors = [positions[id(x)] for x in found if id(x) in positions and _may_be_operand(x, closed)]
        placements = {}
        for i, (read, position) in enumerate(zip(settled.inputs, inputs)):
            if type(read.value) is EagerTensor:
                captured[position] = read.value
            elif isinstance(read.value, np.ndarray):
                memory, placement = dense_memory(read.value)
                placements[i] = memory.shape, placement
        guards = Guards(settled.reads, settled.inputs)
        return cls(closed, guards, [], inputs, list(dict.fromkeys(tensors)), (), placements)

    def current(self) -> Sequence[Any] | None:
        """Return the values of the inputs, or None if the trace is stale."""
        values = self.guards.check() if self.guards.all else ()
        if values:
            for i, (shape, placement) in self.placements.items():
                memory, now = dense_memory(values[i])
                if (memory.shape, now) != (shape, placement):
                    return None
        return values

    def learn_from(self, old: Captures) -> None:
        """Make operands of the constants that differ from those of a trace which this one replaces."""
        if self.closed.leaves_host or has_deferred(self.closed.closure.graph):
            return
        before, now = constants_of(old.closed.closure.graph), constants_of(self.closed.closure.graph)
        if [x.outputs[0]._type for x in before] == [x.outputs[0]._type for x in now]:
            differing = {i for i, pair in enumerate(zip(before, now)) if _differ(*pair)}
            self.constants = differing | set(old.constants)
        olds, news = old.closed.closure.captured, self.closed.closure.captured
        if [x._type for x in olds] == [x._type for x in news]:
            changed = [
                i
                for i, (x, y) in enumerate(zip(olds, news))
                if type(y) is EagerTensor and (x is not y or i in old.tensors) and y.dtype.kind != "s"
            ]
            self.tensors = [i for i in dict.fromkeys([*self.tensors, *changed]) if i not in self.inputs]

    @functools.cached_property
    def _opened(self) -> tuple[PlacedProgram, list[int], list[Tensor]]:
        """The program that takes the operands, the captures among those, and the constants."""
        graph, captured = self.closed.closure
        # In the order of their first use, which does not depend on which of them are inputs.
        moved = sorted([*self.inputs, *self.tensors], key=_first_uses(graph, len(captured)).__getitem__)
        if not moved and not self.constants:
            return self.closed, [], []
        count = len(graph.parameters) - len(captured)
        rest = [i for i in range(len(captured)) if i not in moved]
        order = [*graph.parameters[:count], *(graph.parameters[count + i] for i in (*moved, *rest))]
        closure = Closure(Graph(order, graph.nodes, graph.results), [captured[i] for i in rest])
        constants = [node for i, node in enumerate(constants_of(graph)) if i in self.constants]
        if constants:
            closure = _taking_constants(closure, constants)
        values: list[Tensor] = [EagerTensor(node.attrs["value"], node.attrs["dtype"]) for node in constants]
        return PlacedProgram(closure, self.closed.name, self.closed.must_compile), moved, values

    @property
    def program(self) -> PlacedProgram:
        """The program that takes a call's operands and then `operands`."""
        return self._opened[0]

    def operands(self, values: Sequence[Any]) -> list[Tensor]:
        """Return the last operands of `program`, given the values of the inputs."""
        program, moved, constants = self._opened
        if not moved:
            return constants
        given = dict(zip(self.inputs, map(as_operand, values)))
        # Only native code is sure to keep nothing of an array that its owner may go on to change.
        if not (program.is_native and not context.tapes and thread.device == HOST):
            for i in self.placements:
                x = given[self.inputs[i]]
                given[self.inputs[i]] = EagerTensor(aligned_copy(x._value), x.dtype)
        captured = self.closed.closure.captured
        return [*(given[i] if i in given else captured[i] for i in moved), *constants]

    def is_steady(self, values: Sequence[Any]) -> bool:
        """Whether the code is ready, and the inputs seem to be those of the call before."""
        before = self._addresses
        self._addresses = [x.ctypes.data if isinstance(x, np.ndarray) else id(x) for x in values]
        return self.program.direct is not None and before == self._addresses

    def checks(self, values: Sequence[Any]) -> list[Callable[[], Any]] | None:
        """Return functions that all give True for as long as `operands(values)` serves, if there are any."""
        for i in self.placements:
            memory = dense_memory(values[i])[0]
            # Native code would work on a copy.
            if not (memory.flags.c_contiguous and memory.flags.aligned):
                return None
        found = [x.unchanged() for x in (self.guards, *(frozen.guards for frozen in self.frozen)) if x]
        return None if None in found else [check for check in found if check]

    def captured_now(self) -> list[Tensor] | None:
        """Return the closure's captures with today's inputs, or None if those are the ones that it has."""
        captured, is_new = list(self.closed.closure.captured), False
        for position, value in zip(self.inputs, self.current() or ()):
            old, now = captured[position], as_operand(value)
            if now is not value:
                if now._value.tobytes() == old._value.tobytes():
                    continue
                now = EagerTensor(aligned_copy(now._value), now.dtype)
            is_new |= now is not old
            captured[position] = now
        return captured if is_new else None

    def read_again(self, watch: Watch | None) -> list[Tensor]:
        """Repeat the trace's reads for a function that it is inlined into. Return the closure's captures."""
        values, _ = self.guards.examine()
        taken = list(values)
        for i, guard in enumerate(self.guards.all):
            if watch and values[i] is not UNREACHED:
                owner = guard.root() if guard.root else values[guard.parent]  # type: ignore[index]
                values[i], taken[i] = _read_again(watch, guard, owner, values[i])
        captured = list(self.closed.closure.captured)
        for position, i in zip(self.inputs, self.guards.inputs):
            if taken[i] is not UNREACHED:
                captured[position] = _as_capture(taken[i], watch)
        return captured


def _read_again(watch: Watch, guard: CaptureGuard, owner: Any, value: Any) -> tuple[Any, Any]:
    """Return the value of one guard as the outer trace knows it, and what its code gets for that."""
    if (read := watch.reads.note(guard.step, owner, guard.key, value, guard.name)) is None:
        return value, value
    read.source = read.source and guard.source
    if guard.step not in SUMMARIES:
        # The guards that follow say all that was used of it.
        read.is_used = True
        if guard.test is Test.IDENTITY:
            watch.reads.pin(value)
    if isinstance(owner, np.ndarray) and guard.step is not Access.CONTENTS:
        value = read.value
    if guard.is_input and guard.test is Test.KIND:
        return value, watch.taken(guard.step, owner, guard.key, value)
    read.is_baked = True
    return value, value


def _as_capture(value: Any, watch: Watch | None) -> Tensor:
    if type(value) in (Number, StagedArray):
        return value.tensor  # type: ignore[no-any-return]
    if isinstance(value, np.ndarray):
        live = watch.memory_of(value) if watch else None
        return convert(dense_memory(value)[0]) if live is None else live
    return value if isinstance(value, Tensor) else as_operand(value)


def _scans_much(read: OuterRead) -> bool:
    return read.step is Access.CONTENTS and len(read.value) > STATIC_LIMIT * 8


def _may_be_operand(x: Tensor, program: PlacedProgram) -> bool:
    """Strings are slow to pass, and an operation that waits for a rank may need an integer as its axis."""
    return x.dtype.kind != "s" and not (x.dtype.is_integer and has_deferred(program.closure.graph))


def _differ(a: Node, b: Node) -> bool:
    return b.attrs["dtype"].kind != "s" and bool(a.attrs["value"].tobytes() != b.attrs["value"].tobytes())


def _first_uses(graph: Graph, count: int) -> list[int]:
    """Return for each of the last `count` parameters how many operands come before its first use."""
    uses = [*(x for node in graph.nodes for x in node.operands), *graph.results]
    first = {id(x): i for i, x in reversed(list(enumerate(uses)))}
    return [first.get(id(x), len(uses)) for x in graph.parameters[len(graph.parameters) - count :]]


def _taking_constants(closure: Closure, constants: Sequence[Node]) -> Closure:
    """Return a closure that has one more parameter for each of these nodes."""
    graph, captured = closure
    with using(None), GraphBuilder() as builder:
        own = [builder.parameter(x._type) for x in graph.parameters[: len(graph.parameters) - len(captured)]]
        parameters = {node: builder.parameter(node.outputs[0]._type) for node in constants}

        def step(node: Node, operands: Sequence[Tensor], run: Run) -> Sequence[Tensor]:
            return [parameters[node]] if node in parameters else reapply(node, operands, run)

        return builder.finish(replay(graph, [*own, *captured], step))


EXPORTS = {"StaleCaptureWarning": "StaleCaptureWarning"}
