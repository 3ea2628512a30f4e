"""Parsing records a chunk at a time, though the user's function parses one, or a small batch.

The rest of that function may have to run for each element alone: it may decode an image, or work on a feature
whose length varies. So the parsing is taken out of it, and becomes a stage of its own.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator

from tailrace._src.core import dtypes, errors
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.dtypes import DType
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.primitive import Kind
from tailrace._src.core.tensor import Array, EagerTensor, Tensor
from tailrace._src.data.chunks import (
    Element,
    Pace,
    Reader,
    Stream,
    as_batch,
    as_chunk,
    flattened,
    is_loose,
    loose,
    picked,
    row_count,
)
from tailrace._src.data.functions import Applied, Map
from tailrace._src.data.indexed import Batch, batches_of
from tailrace._src.data.stages import Following, Stage
from tailrace._src.primitives.strings.examples import PARSE_EXAMPLE, Each, Rows, parse_batches, parse_each


@dataclasses.dataclass(frozen=True, eq=False)
class _Parsing:
    """One node that parses a tensor of the element."""

    node: Node
    column: int
    defaults: list[Array]

    def of_each(self, chunk: Element) -> list[Callable[[], Tensor]]:
        """Return what makes the column of each result, since not all are wanted."""
        texts, outputs = chunk[self.column]._value, self.node.outputs
        if self.node.primitive is not PARSE_EXAMPLE:
            rows = [self.of_one(texts[i, ...])[0] for i in range(len(texts))]
            return [functools.partial(loose, rows)]
        results = parse_each(texts, *self.defaults, **self.node.attrs)
        return [functools.partial(_column, each, y.dtype) for each, y in zip(results, outputs)]

    def of_one(self, texts: Array) -> Element:
        """Return the results for one element, or one batch."""
        primitive = self.node.primitive
        assert primitive.evaluate is not None
        try:
            results = primitive.evaluate(texts, *self.defaults, **self.node.attrs)
        except errors.OpError as error:
            raise errors.at(error, self.node.source) from None
        arrays = results if primitive.multiple else [results]
        return [EagerTensor(array, y.dtype) for array, y in zip(arrays, self.node.outputs)]

    def of_batches(self, rows: Element, size: int) -> list[Iterator[Tensor]]:
        """Return each result for every batch of so many rows."""
        results = parse_batches(rows[self.column]._value, *self.defaults, size=size, **self.node.attrs)
        return [map(EagerTensor, x, itertools.repeat(y.dtype)) for x, y in zip(results, self.node.outputs)]


def _column(each: Each, dtype: DType) -> Tensor:
    if not isinstance(each, Rows):
        return as_chunk([EagerTensor(each, dtype)])[0]
    joined, lengths = each
    if (lengths == lengths[0]).all():
        return _column(joined.reshape(len(lengths), lengths[0], *joined.shape[1:]), dtype)
    ends = lengths.cumsum().tolist()
    rows = map(joined.__getitem__, map(slice, [0, *ends], ends))
    return loose(list(map(EagerTensor, rows, itertools.repeat(dtype))))


@dataclasses.dataclass(eq=False)
class Parsed(Following):
    """A choice among the tensors of an element and the results of parsing some of them."""

    parsings: tuple[_Parsing, ...]
    picks: tuple[int, ...]
    is_indexed = False
    streams_chunks = True

    @property
    def may_run_early(self) -> bool:
        return self.source.may_run_early

    def _parsed(self, chunk: Element) -> Element:
        makers = [make for parsing in self.parsings for make in parsing.of_each(chunk)]
        return [chunk[i] if i < len(chunk) else makers[i - len(chunk)]() for i in self.picks]

    def stream_chunks(self) -> Stream:
        reader, pace = Reader(self.source.chunks()), Pace()

        def around_faults(chunk: Element) -> Stream:
            """Halve a chunk until each error is alone, and so comes in its element's place."""
            try:
                return iter([self._parsed(chunk)])
            except errors.InvalidArgumentError:
                if not (half := row_count(chunk) // 2):
                    # This fails at the user's line.
                    for parsing in self.parsings:
                        parsing.of_one(chunk[parsing.column]._value[0, ...])
                    raise
            return flattened(
                map(around_faults, [picked(chunk, slice(half)), picked(chunk, slice(half, None))])
            )

        def noted(result: Element) -> Element:
            pace.note(row_count(result), *result)
            return result

        return map(noted, flattened(map(around_faults, iter(lambda: reader.take(pace.rows), None))))


@dataclasses.dataclass(eq=False)
class ParsedBatches(Following):
    """The same for a source of batches. Those that lie in one chunk are parsed together."""

    source: Batch
    parsings: tuple[_Parsing, ...]
    picks: tuple[int, ...]
    is_indexed = False

    def _alone(self, batch: Element) -> Element:
        batch = batch + [y for parsing in self.parsings for y in parsing.of_one(batch[parsing.column]._value)]
        return [batch[i] for i in self.picks]

    def elements(self) -> Stream:
        reader, size, pace = Reader(self.source.source.chunks()), int(self.source.size), Pace()
        singly = batches_of(reader, size, size if self.source.drops_remainder else 1)

        def pull() -> Stream | None:
            if (count := min(reader.ready(), pace.rows) // size) < 2:
                if (batch := next(singly, None)) is None:
                    return None
                pace.note(size, *(result := self._alone(batch)))
                return iter([result])
            rows = reader.take(count * size) or []
            given = map(as_batch, (picked(rows, slice(i, i + size)) for i in range(0, count * size, size)))
            if any(map(is_loose, rows)):
                return map(self._alone, given)
            try:
                results = [y for parsing in self.parsings for y in parsing.of_batches(rows, size)]
            except errors.InvalidArgumentError:
                return map(self._alone, given)
            whole = ([*batch, *own] for batch, own in zip(given, zip(*results)))
            batches = [[tensors[i] for i in self.picks] for tensors in whole]
            pace.note(count * size, *batches[0] * count)
            return iter(batches)

        return flattened(iter(pull, None))


def _hides_rank(node: Node) -> bool:
    """Whether it quickly reads a tensor of any rank from a string. What follows is compiled for each rank."""
    primitive = node.primitive
    is_quick = primitive.kind is Kind.LIBRARY and not (primitive.is_lengthy or primitive.effect)
    return is_quick and [y._type.shape for y in node.outputs] == [None] and len(node.operands) == 1


def _parsing_nodes(graph: Graph, width: int, rank: int) -> dict[Node, _Parsing]:
    texts = [x.dtype is dtypes.string and x.shape.rank == rank for x in graph.parameters[:width]]
    columns = {id(x): i for i, x in enumerate(graph.parameters[:width]) if texts[i]}
    found = {}
    for node in graph.nodes:
        parses = node.primitive is PARSE_EXAMPLE or (not rank and _hides_rank(node))
        if parses and id(node.operands[0]) in columns:
            defaults = [x for x in map(static_value, node.operands[1:]) if x is not None]
            if len(defaults) == len(node.operands) - 1:
                found[node] = _Parsing(node, columns[id(node.operands[0])], defaults)
    return found


def mapped(source: Stage, function: Applied, threads: int) -> Stage:
    """Return the stages that apply a function to each element."""
    graph, width = function.code.closure.graph, function.element_width
    nodes = {} if source.is_indexed else _parsing_nodes(graph, width, int(isinstance(source, Batch)))
    if not nodes or not (source.source if isinstance(source, Batch) else source).has_chunks:
        return Map(source, function, threads)
    others = [node for node in graph.nodes if node not in nodes]
    used = {id(x) for x in (*graph.results, *(x for node in others for x in node.operands))}
    available = [*graph.parameters[:width], *(y for node in nodes for y in node.outputs)]
    positions = {id(x): i for i, x in enumerate(available)}
    is_all = not graph.effect and all(id(y) in positions for y in graph.results)
    kept = list(graph.results) if is_all else [x for x in available if id(x) in used]
    if not kept:
        return Map(source, function, threads)
    work = tuple(nodes.values()), tuple(positions[id(x)] for x in kept)
    parsed = ParsedBatches(source, *work) if isinstance(source, Batch) else Parsed(source, *work)
    return parsed if is_all else mapped(parsed, function.after(list(nodes), kept), threads)
