"""Parsing records a chunk at a time, though the user's function parses one.

The rest of that function may have to run for each element alone: it may decode an image, or work on a feature
whose length varies. So the parsing is taken out of it, and becomes a stage of its own.
"""

from __future__ import annotations

import dataclasses
import itertools
from typing import Any

from tailrace._src.core import errors
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.dtypes import DType
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.tensor import Array, EagerTensor, Tensor
from tailrace._src.data.chunks import (
    Element,
    Pace,
    Reader,
    Stream,
    as_chunk,
    flattened,
    loose,
    picked,
    row_count,
)
from tailrace._src.data.functions import Applied, Map
from tailrace._src.data.stages import Following, Stage
from tailrace._src.primitives.strings.examples import PARSE_EXAMPLE, Each, Rows, parse_each


@dataclasses.dataclass(frozen=True, eq=False)
class _Parsing:
    """One node that parses a tensor of the element."""

    column: int
    defaults: list[Array]
    attrs: dict[str, Any]
    dtypes: list[DType]

    def __call__(self, chunk: Element) -> list[tuple[Each, DType]]:
        return list(zip(parse_each(chunk[self.column]._value, *self.defaults, **self.attrs), self.dtypes))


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
        results = [result for parsing in self.parsings for result in parsing(chunk)]
        return [chunk[i] if i < len(chunk) else _column(*results[i - len(chunk)]) for i in self.picks]

    def stream_chunks(self) -> Stream:
        reader, pace = Reader(self.source.chunks()), Pace()

        def around_faults(chunk: Element) -> Stream:
            """Halve a chunk until each error is alone, and so comes in its element's place."""
            try:
                return iter([self._parsed(chunk)])
            except errors.InvalidArgumentError:
                if not (half := row_count(chunk) // 2):
                    raise
            return flattened(
                map(around_faults, [picked(chunk, slice(half)), picked(chunk, slice(half, None))])
            )

        def noted(result: Element) -> Element:
            pace.note(row_count(result), *result)
            return result

        return map(noted, flattened(map(around_faults, iter(lambda: reader.take(pace.rows), None))))


def _parsing_nodes(graph: Graph, width: int) -> dict[Node, _Parsing]:
    columns = {id(x): i for i, x in enumerate(graph.parameters[:width]) if x._type.shape == ()}
    found = {}
    for node in graph.nodes:
        if node.primitive is PARSE_EXAMPLE and id(node.operands[0]) in columns:
            defaults = [x for x in map(static_value, node.operands[1:]) if x is not None]
            if len(defaults) == len(node.operands) - 1:
                kinds = [y.dtype for y in node.outputs]
                found[node] = _Parsing(columns[id(node.operands[0])], defaults, node.attrs, kinds)
    return found


def mapped(source: Stage, function: Applied, threads: int) -> Stage:
    """Return the stages that apply a function to each element."""
    graph, width = function.code.closure.graph, function.element_width
    if source.is_indexed or not (nodes := _parsing_nodes(graph, width)) or not source.has_chunks:
        return Map(source, function, threads)
    others = [node for node in graph.nodes if node not in nodes]
    used = {id(x) for x in (*graph.results, *(x for node in others for x in node.operands))}
    available = [*graph.parameters[:width], *(y for node in nodes for y in node.outputs)]
    positions = {id(x): i for i, x in enumerate(available)}
    is_all = not graph.effect and all(id(y) in positions for y in graph.results)
    kept = list(graph.results) if is_all else [x for x in available if id(x) in used]
    if not kept:
        return Map(source, function, threads)
    parsed = Parsed(source, tuple(nodes.values()), tuple(positions[id(x)] for x in kept))
    return parsed if is_all else Map(parsed, function.after(list(nodes), kept), threads)
