"""The user's functions in a pipeline: traced once, and compiled for one element or for a batch."""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
import weakref
from collections.abc import Callable, Iterable, Sequence

from tailrace._src.autograph.runtime.iteration import length_of
from tailrace._src.core import dtypes, errors, types
from tailrace._src.core.builder import GraphBuilder, inner_builder, trace
from tailrace._src.core.context import context, using
from tailrace._src.core.graph import Closure, Graph, Node
from tailrace._src.core.primitive import Effect
from tailrace._src.core.tensor import Cell, SymbolicTensor, Tensor
from tailrace._src.core.types import TensorType, Type
from tailrace._src.data.chunk_code import ChunkCode
from tailrace._src.data.chunks import (
    LEAST_ROWS,
    Element,
    Pace,
    Reader,
    Stream,
    as_chunk,
    flattened,
    gathered,
    is_loose,
    row_count,
    rows_in,
)
from tailrace._src.data.parts import Part
from tailrace._src.data.seeds import DrawSeed, Seed, mix
from tailrace._src.data.stages import At, Following
from tailrace._src.data.threads import in_parallel
from tailrace._src.function.program import Program
from tailrace._src.function.sameness import same_work
from tailrace._src.passes.vectorize import has_ordered_effects, vectorize
from tailrace._src.primitives.control.control_flow import COND
from tailrace._src.primitives.control.effects import CHECK
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.random import NEXT_KEY
from tailrace._src.primitives.media.contents import read_contents
from tailrace._src.primitives.replay import Run, reapply, replay
from tailrace._src.primitives.sizes import SIZE
from tailrace._src.values import streams, variable_arguments

# Sets the elements of different laps apart. Laps are numbered modulo `_LAPS`, so that positions fit int64.
_LAP, _LAPS = 2**36 + 31, 2**26
# The graphs of the users' functions.
_STAGE_BUILDERS: weakref.WeakSet[GraphBuilder] = weakref.WeakSet()


def is_tracing_stage() -> bool:
    """Whether a dataset's function is being traced. A `tf.function` in it serves other callers too."""
    builder = context.builder
    while builder is not None and builder.role != "function":
        builder = builder.parent
    return builder is not None and builder in _STAGE_BUILDERS


class _Code:
    """A graph whose first `width` parameters differ between elements. Two that do the same are equal."""

    def __init__(self, closure: Closure, width: int, name: str) -> None:
        self.closure, self.width, self.name = closure, width, name
        self.for_one = Program(closure, name)
        self.for_chunk = ChunkCode(closure.graph, width, name)
        self._batched: Program | None = None
        self.has_effects = has_ordered_effects(closure.graph)

    def stage_one(self, operands: Sequence[Tensor]) -> list[Tensor]:
        """Add the graph to the one being built."""
        return replay(self.closure.graph, [*operands, *self._cells()])

    def stage_batch(self, *operands: Tensor) -> list[Tensor]:
        """Add the graph, for a batch of elements, to the one being built."""
        arguments = [*operands, *self._cells()]
        flags = [i < self.width for i in range(len(arguments))]
        size = length_of(operands[0])
        return replay(*vectorize(self.closure.graph, arguments, flags, size, self.has_effects))

    def _cells(self) -> list[Tensor]:
        for cell in self.closure.captured:
            variable_arguments.pin(cell)
        return self.closure.captured

    def for_batch(self, operands: Sequence[Tensor]) -> list[Tensor]:
        """Run the graph on an eager batch."""
        if self.for_chunk.may_run_early and self.for_chunk.splits:
            results = self.for_chunk(operands)
            if results is not None and not any(map(is_loose, results)):
                return results
        self._batched = self._batched or self._trace_batch()
        return self._batched(operands)

    def _trace_batch(self) -> Program:
        graph, cells = self.closure
        own = [x._type for x in graph.parameters[: len(graph.parameters) - len(cells)]]
        rows = [TensorType(t.dtype, None if t.shape is None else (None, *t.shape)) for t in own[: self.width]]
        return Program(trace(self.stage_batch, [*rows, *own[self.width :]]), self.name)

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is _Code and same_work(self.closure, other.closure))

    def __hash__(self) -> int:
        return len(self.closure.graph.nodes)

    def __repr__(self) -> str:
        return self.name


def _reads_file(node: Node) -> bool:
    return node.attrs.get("function") is read_contents


def _only_draws_once(graph: Graph, cell: SymbolicTensor) -> bool:
    """Whether a graph uses a random stream only for draws that are outside any loop."""
    for node in graph.nodes:
        for position, operand in enumerate(node.operands):
            if operand is cell and node.primitive is not NEXT_KEY:
                if node.primitive is not COND:
                    return False
                if not all(_only_draws_once(g, g.parameters[position - 1]) for g in node.graphs):
                    return False
    return True


def _positional_streams(
    captures: Iterable[tuple[Tensor, SymbolicTensor]], graph: Graph
) -> list[list[Tensor]]:
    """Return, for each seed, the streams whose draws can follow from an element's position."""
    by_seed: dict[int | None, list[tuple[Tensor, SymbolicTensor]]] = collections.defaultdict(list)
    for outer, inner in captures:
        if streams.is_stream(outer):
            by_seed[streams.own_seed(outer)].append((outer, inner))
    return [
        [outer for outer, _ in group]
        for group in by_seed.values()
        if all(_only_draws_once(graph, inner) for _, inner in group)
    ]


@dataclasses.dataclass(eq=False)
class Applied(Part):
    """A traced function of flat elements, and the outer tensors that it uses.

    Its draws from `tf.random` depend only on a seed and the element's position. So they are the same in any
    order, in a batch, and while another thread draws too.
    """

    code: _Code
    captured: list[Tensor]
    seeds: list[Seed]

    @staticmethod
    def of(function: Callable[..., Sequence[Tensor]], inputs: Sequence[Type], name: str) -> Applied:
        """Trace a function of flat tensors."""
        with inner_builder("function") as builder:
            _STAGE_BUILDERS.add(builder)
            graph, captured = builder.finish(function(*map(builder.parameter, inputs)))
        groups = _positional_streams(zip(captured, graph.parameters[len(inputs) :]), graph)
        tensors = [x for x in captured if type(x) is not Cell]
        # What differs between elements: their tensors and, for a function that draws, their position.
        varying = [*inputs, SIZE] if groups else inputs
        width = len(varying)

        def closed(*parameters: Tensor) -> list[Tensor]:
            inner = dict(zip(map(id, tensors), parameters[width:]))
            given = parameters[width + len(tensors) :]
            keys = {id(cell): key for cells, key in zip(groups, given) for cell in cells}
            draws: collections.Counter[int] = collections.Counter()

            def step(node: Node, operands: Sequence[Tensor], run: Run) -> Sequence[Tensor]:
                if node.primitive is not NEXT_KEY or id(cell := operands[0]) not in keys:
                    return reapply(node, operands, run)
                # Draws with one seed agree, whatever else the function draws.
                number = draws[id(cell)] if streams.site_of(cell) else draws.total()
                draws[id(cell)] += 1
                return [ew.cast(mix(mix(keys[id(cell)], number), parameters[width - 1]), dtypes.uint64)]

            outer = [x if type(x) is Cell else inner[id(x)] for x in captured]
            return replay(graph, [*parameters[: len(inputs)], *outer], step)

        taken = [*varying, *(x._type for x in tensors), *[SIZE] * len(groups)]
        with using(None):
            code = _Code(trace(closed, taken), width, name)
        own = [streams.own_seed(cells[0]) for cells in groups]
        return Applied(code, tensors, [Seed.of(None) if seed is None else DrawSeed.of(seed) for seed in own])

    @property
    def element_width(self) -> int:
        """The number of tensors in an element."""
        return self.code.width - bool(self.seeds)

    def after(self, done: Sequence[Node], given: Sequence[SymbolicTensor]) -> Applied:
        """Return what is left to do after some nodes. Its element is the `given` values of the graph."""
        graph, cells = self.code.closure
        shared = graph.parameters[self.element_width : len(graph.parameters) - len(cells)]
        nodes = [node for node in graph.nodes if node not in done]
        rest = Graph([*given, *graph.parameters[self.element_width :]], nodes, graph.results)
        with using(None):
            closure = trace(lambda *xs: replay(rest, [*xs, *cells]), [x._type for x in (*given, *shared)])
        code = _Code(closure, len(given) + bool(self.seeds), self.code.name)
        return Applied(code, self.captured, self.seeds)

    @property
    def has_effects(self) -> bool:
        return self.code.has_effects

    @property
    def calls_python(self) -> bool:
        """Whether it has a `py_function` or the like."""
        return Effect.CALLBACK in self.code.closure.graph.effect

    @property
    def suits_threads(self) -> bool:
        """Whether its time goes to calls of Python or of a codec, which a batch would not shorten."""
        return self.calls_python or self.code.for_chunk.is_lengthy

    @functools.cached_property
    def only_computes(self) -> bool:
        """Whether it calls a codec and at most reads files, so that nobody can tell on which threads."""
        nodes = [node for node in self.code.closure.graph.walk() if not node.graphs]
        is_pure = all(
            not node.primitive.effect or node.primitive is CHECK or _reads_file(node) for node in nodes
        )
        return self.code.for_chunk.is_lengthy and is_pure

    @functools.cached_property
    def takes_batches(self) -> bool:
        """Whether its arguments have fixed shapes, so that they can always be stacked."""
        own = self.code.closure.graph.parameters[: self.code.width]
        is_static = all(types.is_static(x._type.shape) for x in own)
        return bool(own) and is_static and not self.code.for_chunk.is_lengthy

    @property
    def suits_blocks(self) -> bool:
        """Whether it takes batches, and may run early."""
        return self.takes_batches and not self.has_effects

    @property
    def may_run_early(self) -> bool:
        return bool(self.code.closure.graph.results) and self.code.for_chunk.may_run_early

    @property
    def stacks_exactly(self) -> bool:
        return self.may_run_early and self.code.for_chunk.vectorizes_exactly

    def _operands(self, element: Element, at: At) -> list[Tensor]:
        if not self.seeds:
            return [*element, *self.captured]
        keys = [convert(seed.key, dtypes.int64) for seed in self.seeds]
        position = at.spelled().index + at.lap % _LAPS * _LAP
        return [*element, convert(position, dtypes.int64), *self.captured, *keys]

    def __call__(self, element: Element, at: At) -> Element:
        """Apply an opened function to the element or the batch that is at these positions."""
        operands = self._operands(element, at)
        if context.builder is None:
            return (self.code.for_one if at.count is None else self.code.for_batch)(operands)
        return self.code.stage_one(operands) if at.count is None else self.code.stage_batch(*operands)

    def begin(self) -> Callable[[Element], Element]:
        """Return the function for the elements of an eager pass, in order."""
        opened, positions = self.opened(), itertools.count()
        return lambda element: opened(element, At(next(positions)))

    def begin_blocks(self) -> Callable[[Element], Element]:
        """Return the function for the blocks of an eager pass, in order."""
        opened, done = self.opened(), 0

        def apply(block: Element) -> Element:
            nonlocal done
            count = row_count(block)
            done += count
            return opened(block, At(done - count, 0, count, True))

        return apply

    def over(self, chunks: Stream, keeps_arguments: bool = False, counts_errors: bool = False) -> Stream:
        """Begin an eager pass that gives chunks of results, followed by the arguments if they are kept.

        With `counts_errors`, an element that the source fails to give has a position too.
        """
        opened, reader, pace, done = self.opened(), Reader(chunks), Pace(), 0

        def for_one(element: Element, position: int) -> Element:
            return opened(element, At(position)) + (element if keeps_arguments else [])

        def pull() -> Stream | None:
            nonlocal done
            try:
                chunk = reader.take(pace.rows)
            except Exception:
                done += counts_errors
                raise
            if chunk is None:
                return None
            start, count = done, row_count(chunk)
            done += count
            results = None
            if count >= LEAST_ROWS:
                results = self.code.for_chunk(opened._operands(chunk, At(start, 0, count, True)))
            if count == pace.rows or results:
                pace.note(count, *chunk, *results or ())
            if results is None:
                return gathered(map(for_one, rows_in(chunk), itertools.count(start)))
            return iter([as_chunk(results) + (chunk if keeps_arguments else [])])

        return flattened(iter(pull, None))


@dataclasses.dataclass(eq=False)
class Map(Following):
    """A function of each element."""

    function: Applied
    # How many elements a stream works on at once.
    calls: int = 1

    @functools.cached_property
    def is_indexed(self) -> bool:
        return self.source.is_indexed and not self.function.suits_threads

    def get(self, at: At) -> Element:
        if at.count is not None and not self._works_on_batches:
            return at.each(self.get, self.memos)
        element = self.source.get(at)
        try:
            return self.function(element, at)
        except errors.InvalidArgumentError:
            if at.count is None or self.has_effects or context.builder is not None:
                raise
        # One element at a time fails in words that fit the user's function, and not its batched form.
        return at.each(self.get, self.memos)

    @functools.cached_property
    def _works_on_batches(self) -> bool:
        # A function that uses variables must take turns with a source that may write them.
        takes_turns = self.source.has_effects and self.function.code.closure.graph.effect
        return self.function.takes_batches and not takes_turns

    def elements(self) -> Stream:
        source = self.source.stream()
        if self.calls == 1 or not self.function.suits_threads:
            return map(self.function.begin(), source)
        function, positions = self.function.opened(), itertools.count()
        jobs = map(lambda x: functools.partial(function, x, At(next(positions))), source)  # noqa: C417
        return in_parallel(jobs, self.calls, function.only_computes)

    @property
    def may_run_early(self) -> bool:
        return self.source.may_run_early and self.function.may_run_early

    @property
    def has_chunks(self) -> bool:
        return self.source.has_chunks and self.function.may_run_early

    def chunks(self) -> Stream:
        # Unlike `get`, this also suits results whose shapes differ.
        return self.function.over(self.source.chunks(), counts_errors=self.is_indexed)

    def blocks(self, size: int) -> Stream | None:
        if self.is_indexed:
            return super().blocks(size)
        if not self.function.suits_blocks or (source := self.source.blocks(size)) is None:
            return None
        return map(self.function.begin_blocks(), filter(row_count, source))
