"""The datasets that one function makes of many elements, read together and without making any of them.

They are one tree of stages with other values for its tensors. If that is indexed, then the elements of all
can be found at once, from a vector that says which dataset and a vector of positions.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.graph import Graph, per_graph
from tailrace._src.core.match import made_by
from tailrace._src.core.tensor import Array, EagerTensor, Tensor
from tailrace._src.data.chunk_code import ChunkCode
from tailrace._src.data.chunks import Element, is_loose, merged, picked, row_count
from tailrace._src.data.functions import Applied, Map
from tailrace._src.data.indexed import Batch, Range, Repeat, Skip, Slices, Take, Zip
from tailrace._src.data.parts import Binding, Part
from tailrace._src.data.stages import ENDLESS, Following, Opaque, Stage
from tailrace._src.data.windows import Spans
from tailrace._src.primitives.control.effects import CALLBACK

# No more positions or bytes than this are worked out at once. So large a dataset is read quickly by itself.
_MOST_POSITIONS, _MOST_BYTES = 2**18, 2**22
_KINDS = Map, Slices, Range, Batch, Zip, Take, Skip, Repeat


class _Unsuitable(Exception):
    """These datasets must be made, and read one by one."""


class _Members(NamedTuple):
    """One stage of all the datasets: how many elements each has, and `get(which, positions)`."""

    counts: Array
    get: Callable[[Array, Array], Element]


def _expect_few(counts: Array) -> None:
    # The sum may overflow.
    if counts.max() > _MOST_POSITIONS or counts.sum() > _MOST_POSITIONS:
        raise _Unsuitable


def _positions(counts: Array) -> tuple[Array, Array]:
    """Return the sequence and the position in it of every item, for sequences of these lengths."""
    _expect_few(counts)
    which = np.repeat(np.arange(len(counts)), counts)
    return which, np.arange(len(which)) - (counts.cumsum() - counts)[which]


def _of_spans(spans: Spans) -> _Members:
    def get(which: Array, positions: Array) -> Element:
        if len(which) * sum(x._value[:1].nbytes for x in spans.rows) > _MOST_BYTES:
            raise _Unsuitable
        return picked(spans.rows, spans.starts[which] + positions * spans.stride)

    return _Members(spans.counts, get)


def _batches(source: _Members, sizes: Array, drops_remainder: bool) -> _Members:
    def get(which: Array, positions: Array) -> Element:
        starts = positions * sizes[which]
        lengths = np.minimum(sizes[which], source.counts[which] - starts)
        _expect_few(lengths)
        parts: list[Element] = []
        places = []
        for length in np.flatnonzero(np.bincount(lengths)).tolist():
            places.append(mine := np.flatnonzero(lengths == length))
            inner = starts[mine, None] + np.arange(length)
            rows = source.get(which[mine].repeat(length), inner.ravel())
            if any(map(is_loose, rows)):
                raise _Unsuitable
            parts.append(
                [EagerTensor(x._value.reshape(inner.shape + x._value.shape[1:]), x.dtype) for x in rows]
            )
        return parts[0] if len(parts) == 1 else picked(merged(parts), np.argsort(np.concatenate(places)))

    counts = source.counts // sizes if drops_remainder else -(-source.counts // sizes)
    return _Members(np.where(source.counts == ENDLESS, ENDLESS, counts), get)


def _repeated(source: _Members, times: Array) -> _Members:
    counts = source.counts
    is_endless = (counts > 0) & (times != 0) & ((times < 0) | (counts >= ENDLESS // np.maximum(times, 1)))
    total = np.where(is_endless, ENDLESS, counts * times)
    return _Members(total, lambda which, i: source.get(which, i % counts[which]))


def _mapped(source: _Members, function: Applied) -> _Members:
    def get(which: Array, positions: Array) -> Element:
        code = function.code.for_chunk
        if len(which) * code.row_bytes > _MOST_BYTES:
            raise _Unsuitable
        if (results := code([*source.get(which, positions), *function.captured])) is None:
            raise _Unsuitable
        return results

    return _Members(source.counts, get)


class _Family:
    """So many datasets. `values` has a column for each symbol of their tree, or spans for a window."""

    def __init__(self, count: int, values: dict[int, Any]) -> None:
        self._count, self._values = count, values

    def _sizes(self, size: Any) -> Array:
        column = self._values.get(id(size))
        return np.full(self._count, int(size)) if column is None else column._value.astype(np.int64)

    def _slices(self, tensor: Tensor) -> Spans:
        if (column := self._values.get(id(tensor))) is None:
            return Spans([tensor], self._sizes(0), self._sizes(row_count([tensor])))
        if is_loose(column):
            counts, rows = (
                np.array([len(x._value) for x in column._value]),
                merged([[x] for x in column._value]),
            )
        else:
            array = column._value
            counts = self._sizes(array.shape[1])
            rows = [EagerTensor(array.reshape(len(array) * array.shape[1], *array.shape[2:]), column.dtype)]
        return Spans(rows, counts.cumsum() - counts, counts)

    def members(self, stage: Stage) -> _Members:
        if isinstance(stage, Opaque):
            if type(spans := self._values.get(id(stage.held))) is not Spans:
                raise _Unsuitable
            return _of_spans(spans)
        if isinstance(stage, Slices):
            return _zipped([_of_spans(self._slices(x)) for x in stage.tensors])
        if isinstance(stage, Zip):
            return _zipped([self.members(source) for source in stage.sources])
        if isinstance(stage, Range):
            start, step, dtype = self._sizes(stage.start), self._sizes(stage.step), stage.dtype
            return _Members(
                self._sizes(stage.length),
                lambda which, i: [EagerTensor((start[which] + i * step[which]).astype(dtype.numpy), dtype)],
            )
        assert isinstance(stage, Following)
        counts, get = source = self.members(stage.source)
        if isinstance(stage, Batch):
            return _batches(source, self._sizes(stage.size), stage.drops_remainder)
        if isinstance(stage, Take):
            limit = self._sizes(stage.limit)
            return _Members(np.where(limit < 0, counts, np.minimum(limit, counts)), get)
        if isinstance(stage, Skip):
            offset = self._sizes(stage.offset)
            left = np.where(counts == ENDLESS, ENDLESS, np.maximum(counts - offset, 0))
            return _Members(np.where(offset < 0, 0, left), lambda which, i: get(which, i + offset[which]))
        if isinstance(stage, Repeat):
            return _repeated(source, self._sizes(stage.times))
        assert isinstance(stage, Map)
        return _mapped(source, stage.function)


def _zipped(sources: Sequence[_Members]) -> _Members:
    counts = functools.reduce(np.minimum, [source.counts for source in sources])
    return _Members(counts, lambda which, i: [x for source in sources for x in source.get(which, i)])


def _is_plain(part: Part) -> bool:
    if isinstance(part, Applied):
        return part.stacks_exactly and not part.symbols
    return isinstance(part, _KINDS)


class Recipe(NamedTuple):
    """A function that returns a dataset, in two parts: a tree, and pure code for its symbolic tensors."""

    tree: Stage
    code: ChunkCode

    @staticmethod
    def of(function: Applied) -> Recipe | None:
        code = function.code
        return None if function.is_random else _recipe(code.closure.graph, code.width, code.name)

    def makes_families(self, of_windows: bool) -> bool:
        """Whether `elements` may work."""
        parts = self.tree, *self.tree.below
        return all(_is_plain(part) or (of_windows and isinstance(part, Opaque)) for part in parts)

    def elements(self, outer: Element | Spans, captured: Element) -> tuple[Element | None, Array] | None:
        """Return all elements of the datasets for a chunk or for some windows, and how many each has.

        Return None if that cannot be done at once.
        """
        graph, windows = self.code.graph, {}
        if isinstance(outer, Spans):
            windows = {id(x): outer._replace(rows=[rows]) for x, rows in zip(graph.parameters, outer.rows)}
            # No code looks into a handle, or it would not be pure.
            outer = [EagerTensor(np.full(len(outer.starts), b"", object), dtypes.string)] * len(windows)
        are_windows = all(id(y) in windows for y in graph.results)
        if (columns := graph.results if are_windows else self.code([*outer, *captured])) is None:
            return None
        values = {id(x): windows.get(id(y), z) for x, y, z in zip(self.tree.symbols, graph.results, columns)}
        try:
            counts, get = _Family(row_count(outer), values).members(self.tree)
            return get(*_positions(counts)) if counts.any() else None, counts
        except _Unsuitable:
            return None


@per_graph
def _recipe(graph: Graph, width: int, name: str) -> Recipe | None:
    tree: Any = Opaque(graph.results[0])
    node = made_by(graph.results[0], CALLBACK)
    if node and type(node.attrs["function"]) is Binding:
        tree = node.attrs["function"].tree
        graph = Graph(graph.parameters, [other for other in graph.nodes if other is not node], node.operands)
    code = ChunkCode(graph, width, name)
    return Recipe(tree, code) if code.may_run_early else None
