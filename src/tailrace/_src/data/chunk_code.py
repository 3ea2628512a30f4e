"""Running a function of one element on a chunk, with the results that it gives for each element alone."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from tailrace._src.autograph.runtime.iteration import length_of
from tailrace._src.core import dtypes, types
from tailrace._src.core.builder import trace
from tailrace._src.core.context import using
from tailrace._src.core.dispatch import apply_all
from tailrace._src.core.graph import Closure, Graph, Node
from tailrace._src.core.primitive import Effect, Kind
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.data import chunks
from tailrace._src.data.chunks import LEAST_ROWS, MOST_ROW_BYTES, Element, is_loose, picked, row_count
from tailrace._src.function.program import Program
from tailrace._src.interpreter import interpret
from tailrace._src.passes.vectorize import has_ordered_effects, vectorize
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import GATHER
from tailrace._src.primitives.control.control_flow import COND, WHILE
from tailrace._src.primitives.control.effects import REQUIRE
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.replay import Run, reapply, replay
from tailrace._src.primitives.strings.csv import DECODE_CSV
from tailrace._src.primitives.strings.string_ops import EVEN_SPLIT, SPLIT, TO_NUMBER, UnevenSplit

# Their results have the same bits however they are computed.
_EXACT = (
    GATHER,
    ix.CONCAT,
    ix.SPLIT,
    ix.UPDATE_SLICE,
    ew.SELECT,
    ew.CAST,
    TO_NUMBER,
    DECODE_CSV,
    REQUIRE,
    COND,
)
# Compiling a small function takes as long as interpreting it for so many chunks.
_WORTH_COMPILING = 100


def _rounds(node: Node) -> bool:
    if node.primitive.kind in (Kind.VIEW, Kind.CONSTANT) or node.primitive in _EXACT:
        return False
    return any(y.dtype.kind in ew.INEXACT for y in node.outputs)


def _least_bytes(x: Tensor) -> float:
    if type(x._type) is not TensorType or x._type.shape is None:
        return math.inf
    return chunks.least_bytes(x._type.shape, x.dtype)


def _splitting_evenly(node: Node, operands: Sequence[Tensor], run: Run) -> Sequence[Tensor]:
    if node.primitive is SPLIT:
        return apply_all(EVEN_SPLIT, *operands, **node.attrs)
    return reapply(node, operands, run)


def _kinds_of_rows(chunk: Element) -> Array:
    """Number the rows by their shapes."""
    columns = [[y._value.shape for y in x._value] for x in chunk if is_loose(x)]
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(shapes, len(numbers)) for shapes in zip(*columns)])


class ChunkCode:
    """A graph whose first `width` parameters differ between elements."""

    def __init__(self, graph: Graph, width: int, name: str) -> None:
        self.graph, self.width, self.name = graph, width, name
        self._calls = 0

    @functools.cached_property
    def is_lengthy(self) -> bool:
        """Whether it decodes or encodes a file."""
        return any(node.primitive.is_lengthy for node in self.graph.walk())

    @functools.cached_property
    def may_run_early(self) -> bool:
        """Whether it is pure and light, so that nobody can tell if it runs for unwanted elements."""
        graph = self.graph
        if not self.width or self.is_lengthy or graph.effect & ~Effect.REPORT or has_ordered_effects(graph):
            return False
        return self.row_bytes <= MOST_ROW_BYTES and not any(node.primitive is WHILE for node in graph.walk())

    @functools.cached_property
    def row_bytes(self) -> float:
        """The size of its largest tensor for one element, as far as types tell."""
        graph = self.graph
        nodes = [node for node in graph.walk() if node.primitive.kind is not Kind.CONSTANT]
        values = [*graph.parameters[: self.width], *graph.results, *(y for x in nodes for y in x.outputs)]
        return max(map(_least_bytes, values))

    @functools.cached_property
    def _rounding(self) -> set[Kind]:
        return {node.primitive.kind for node in self.graph.walk() if _rounds(node)}

    @property
    def vectorizes_exactly(self) -> bool:
        """Whether it has no sum of floats or the like, whose order would differ in a batch."""
        return self._rounding <= {Kind.ELEMENTWISE}

    @functools.cached_property
    def splits(self) -> bool:
        """Whether it splits a string, which its batched form does for all at once."""
        return self.vectorizes_exactly and any(node.primitive is SPLIT for node in self.graph.walk())

    @functools.cached_property
    def _batched(self) -> Closure | None:
        own = [x._type for x in self.graph.parameters]
        graph = self.graph

        def stage(*operands: Tensor) -> list[Tensor]:
            flags = [i < self.width for i in range(len(operands))]
            in_order = not self.vectorizes_exactly
            return replay(*vectorize(graph, operands, flags, length_of(operands[0]), in_order))

        with using(None):
            if self.splits:
                graph = trace(lambda *xs: replay(self.graph, xs, _splitting_evenly), own).graph
            rows = [TensorType(t.dtype, (None, *(t.shape or ()))) for t in own[: self.width]]
            batched = trace(stage, [*rows, *own[self.width :]])
        # Values decide the shapes of its results, so they would rarely stack.
        is_ragged = all(types.is_static(t.shape) for t in own) and not all(
            types.is_static(y._type.shape) for y in graph.results
        )
        return None if is_ragged and _loops(batched) else batched

    @functools.cached_property
    def _program(self) -> Program:
        assert self._batched is not None
        return Program(self._batched, self.name)

    @functools.cached_property
    def _suits_numpy(self) -> bool:
        return self._batched is not None and not self._rounding and not _loops(self._batched)

    def __call__(self, operands: Sequence[Tensor]) -> Element | None:
        """Return a chunk of results, or None if the elements must go one at a time, as when one fails."""
        chunk, shared = list(operands[: self.width]), operands[self.width :]
        if self._batched is None:
            return None
        try:
            return self._in_groups(chunk, shared)
        except Exception:
            # A graph may raise an exception of any class.
            return None

    def _in_groups(self, chunk: Element, shared: Sequence[Tensor]) -> Element | None:
        """Run the graph once for each set of rows with the same shapes, or the same number of pieces."""
        if not any(map(is_loose, chunk)):
            try:
                return self._run([*chunk, *shared])
            except UnevenSplit as uneven:
                kinds = uneven.counts
        elif max(map(_least_bytes, next(chunks.rows_in(chunk)))) <= MOST_ROW_BYTES:
            kinds = _kinds_of_rows(chunk)
        else:
            return None
        order = np.argsort(kinds, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1)
        # Alone, each string would cost a call back for each operation.
        has_strings = any(x.dtype is dtypes.string for x in self.graph.parameters)
        if len(kinds) != row_count(chunk) or (len(groups) * LEAST_ROWS > len(kinds) and not has_strings):
            return None
        parts = []
        for rows in groups:
            group = [
                chunks.stacked([[y] for y in x._value])[0] if is_loose(x) else x for x in picked(chunk, rows)
            ]
            if (part := self._in_groups(group, shared)) is None:
                return None
            parts.append(part)
        return picked(chunks.merged(parts), np.argsort(order))

    def _run(self, operands: Sequence[Tensor]) -> Element:
        self._calls += 1
        if self._calls <= _WORTH_COMPILING and self._suits_numpy:
            assert self._batched is not None
            return interpret(self._batched.graph, [*operands, *self._batched.captured])
        return self._program(operands)


def _loops(closure: Closure) -> bool:
    return any(node.primitive.kind is Kind.LOOP for node in closure.graph.walk())
