"""Runs a trace to time it, and leaves no mark of having done so."""

from __future__ import annotations

import collections
import contextlib
import statistics
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core.graph import Closure, Graph, Node
from tailrace._src.core.primitive import Effect
from tailrace._src.core.tensor import Array, Cell, Tensor
from tailrace._src.core.types import Type
from tailrace._src.function.diagnostics.observations import SavedState
from tailrace._src.function.program import Program
from tailrace._src.function.speculation import Runner
from tailrace._src.native.executable import Executable
from tailrace._src.native.jit.linker import UnsupportedError
from tailrace._src.native.profile.counters import Profiled, Timed
from tailrace._src.primitives.control.effects import CALLBACK, PRINT
from tailrace._src.primitives.replay import Run, reapply, replay

# Runs are repeated for this long, or this often.
_SECONDS, _MOST_RUNS = 0.1, 200


class Measurement(NamedTuple):
    """The parts of the code, with each one's share of the time and how often a call runs it."""

    graph: Graph
    types: Sequence[Type]
    parts: list[Timed]
    shares: list[float]
    visits: list[int]
    seconds: float
    runs: int
    # Why it is interpreted, if it is.
    fallback: UnsupportedError | None


def _silenced(graph: Graph) -> Graph:
    """Return the graph with prints, files and summaries whose values are computed, and then dropped."""
    nodes = []
    for node in graph.nodes:
        attrs = {name: _silenced(x) if type(x) is Graph else x for name, x in node.attrs.items()}
        if node.primitive is PRINT:
            attrs["write"] = lambda *arrays: None
        elif node.primitive is CALLBACK:
            attrs["function"] = getattr(attrs["function"], "silent", attrs["function"])
        nodes.append(node.replace(attrs=attrs))
    return Graph(graph.parameters, nodes, graph.results)


class _Interpreted:
    """Times each node of a graph that cannot be compiled."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._nodes = graph, [node for node in graph.walk() if not node.primitive.restage]
        self.parts = [Timed("interpreter", (), {node: 1.0}) for node in self._nodes]
        self._counts: dict[Node, list[int]] = collections.defaultdict(list)

    def __call__(self, operands: Sequence[Tensor]) -> list[Tensor]:
        def step(node: Node, arguments: Sequence[Tensor], run: Run) -> Sequence[Tensor]:
            start, outputs = time.perf_counter_ns(), reapply(node, arguments, run)
            self._counts[node].append(time.perf_counter_ns() - start)
            return outputs

        return replay(self._graph, operands, step)

    def take_counts(self) -> tuple[Array, Array]:
        times = [self._counts.pop(node, []) for node in self._nodes]
        return np.array(list(map(sum, times))), np.array(list(map(len, times)))


def _calls_user(graph: Graph) -> bool:
    """Whether a run calls the user's Python, which may do anything."""
    callbacks = (node for node in graph.walk() if Effect.CALLBACK in node.primitive.effect)
    return any(not hasattr(node.attrs.get("function"), "silent") for node in callbacks)


@contextlib.contextmanager
def _undone(graph: Graph, operands: Sequence[Tensor], calls_user: bool) -> Iterator[Sequence[Tensor]]:
    """Give operands on which a run leaves every variable, random stream and iterator as it was."""
    if calls_user:
        # A callback reaches the real variables, and must see what the graph has written to them.
        with SavedState().restored():
            yield operands
    else:
        written = [x for i in graph.written if type(x := operands[i]) is Cell]
        copies = {id(cell): Cell(cell.get().copy(), cell._type) for cell in written}
        yield [copies.get(id(x), x) for x in operands]


class _Interpret(Exception):
    """The graph cannot be compiled, which `Program` is not to warn of."""


class _TimedProgram(Program):
    """Specialises and compiles as any program does, but runs without effects, and notes how long it took."""

    fallback: UnsupportedError | None = None
    code: Any
    seconds: float

    def __init__(self, program: Program, kind: type[Executable]) -> None:
        super().__init__(program.closure, program.name)
        self._kind = kind
        # A guard that failed would split the one run that is measured, so only known ranks are used.
        self.ranks = program.ranks if program.is_native else None

    def _executable(self, graph: Graph) -> Executable:
        self.graph = _silenced(graph)
        try:
            self.code = code = self._kind(self.graph)
        except UnsupportedError as error:
            self.fallback = error
            raise _Interpret from None
        return code

    def _compile(self, closure: Closure) -> Runner:
        graph, captured = closure
        self.types = [x._type for x in graph.parameters[: len(graph.parameters) - len(captured)]]
        self.calls_user = _calls_user(graph)
        try:
            runner = super()._compile(Closure(graph, []))
        except _Interpret:
            self.graph = _silenced(graph)
            self.code = runner = _Interpreted(self.graph)
        self.direct = None

        def timed(operands: Sequence[Tensor]) -> list[Tensor]:
            with _undone(graph, [*operands, *captured], self.calls_user) as given:
                start, results = time.perf_counter(), runner(given)
                self.seconds = time.perf_counter() - start
            return results

        return timed

    def runs(self, operands: Sequence[Tensor]) -> Iterator[float]:
        """Run again and again, and yield the seconds of each. The user's callbacks run only once."""
        self(operands)
        yield self.seconds
        end = time.perf_counter() + _SECONDS - self.seconds
        for _ in range(0 if self.calls_user else _MOST_RUNS - 1):
            if time.perf_counter() > end:
                break
            self(operands)
            yield self.seconds


def measure(program: Program, operands: Sequence[Tensor]) -> Measurement:
    """Time each part of a program on these operands, and then the whole without the counters."""
    timed = _TimedProgram(program, Profiled)
    seconds, counts = zip(*((each, timed.code.take_counts()) for each in timed.runs(operands)))
    # The median leaves out the first run, whose caches are cold, and any that another process held up.
    cycles = np.median([cycles for cycles, _ in counts], axis=0)
    shares, visits = (cycles / (cycles.sum() or 1)).tolist(), counts[0][1].tolist()
    if not timed.calls_user and not timed.fallback:
        seconds = tuple(_TimedProgram(program, Executable).runs(operands))
    typical = statistics.median(seconds)
    return Measurement(
        timed.graph, timed.types, timed.code.parts, shares, visits, typical, len(seconds), timed.fallback
    )
