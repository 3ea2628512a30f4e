"""`Dataset.interleave` and `flat_map`, and the readers of files, which have a dataset for each name."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.data.chunks import (
    LEAST_ROWS,
    Element,
    Pace,
    Reader,
    Stream,
    as_chunk,
    chunk_of,
    first,
    flattened,
    gathered,
    merged,
    picked,
    pulling,
    row_count,
    rows_in,
    rows_of,
)
from tailrace._src.data.families import Recipe
from tailrace._src.data.functions import Map
from tailrace._src.data.indexed import Slices
from tailrace._src.data.parts import unboxed
from tailrace._src.data.stages import Stage
from tailrace._src.data.threads import Ahead
from tailrace._src.data.windows import Spans, Window
from tailrace._src.primitives.sizes import Size, is_known

# A source of `interleave` that reads ahead has this many blocks ready, or chunks.
_BLOCKS_AHEAD = 2


@dataclasses.dataclass(eq=False)
class EachFile(Stage):
    """The handle of a reader for each name."""

    names: Stage
    read: Callable[..., Stream]
    settings: list[Tensor]

    def elements(self) -> Stream:
        def reader(name: Element) -> Element:
            return [_File(self.read, [*name, *self.settings]).handle()]

        return map(reader, self.names.stream())


@dataclasses.dataclass(eq=False)
class _File(Stage):
    """The chunks that a function reads, when it is called with the values of some tensors."""

    read: Callable[..., Stream]
    arguments: list[Tensor]
    streams_chunks = may_run_early = True

    def stream_chunks(self) -> Stream:
        return self.read(*(x.numpy() for x in self.arguments))


class _Read(NamedTuple):
    """The elements of some datasets, if they have any, and how many each has."""

    chunk: Element | None
    counts: Array


@dataclasses.dataclass(eq=False)
class Interleave(Stage):
    """Blocks from several datasets in turn. The source gives their handles."""

    source: Stage
    cycle: Size
    block: Size
    reads_ahead: bool = False
    sizes = ("cycle", "block")

    @property
    def _recipe(self) -> Recipe | None:
        return Recipe.of(self.source.function) if isinstance(self.source, Map) else None

    @property
    def _has_families(self) -> bool:
        if self._recipe is None:
            return False
        assert isinstance(self.source, Map)
        if isinstance(outer := self.source.source, Window):
            return outer.source.has_chunks and self._recipe.makes_families(of_windows=True)
        return outer.has_chunks and self._recipe.makes_families(of_windows=False)

    @property
    def may_run_early(self) -> bool:
        # With names that never end, it might look for the next line for ever.
        return isinstance(self.source, EachFile) and isinstance(self.source.names, Slices)

    @property
    def streams_chunks(self) -> bool:
        if isinstance(self.source, EachFile):
            return is_known(self.cycle, 1) or self.source.names.may_run_early
        if (recipe := self._recipe) is None:
            return False
        if is_known(self.cycle, 1):
            return self._has_families or recipe.tree.has_chunks
        assert isinstance(self.source, Map)
        is_harmless = recipe.tree.may_run_early and not recipe.tree.is_random
        return is_harmless and self.source.source.may_run_early

    def _inner(self) -> Iterator[Stage | _Read]:
        """Begin a pass that gives each dataset, or the elements of several."""
        if not self._has_families:
            return map(_held, self.source.stream())
        assert isinstance(self.source, Map)
        assert self._recipe is not None
        outer, recipe, pace = self.source.source, self._recipe, Pace(LEAST_ROWS)
        function, captured = self.source.function.begin(), self.source.function.captured
        if isinstance(outer, Window):
            parts: Iterator[Spans | Element] = outer.spans(pace)
        else:
            reader = Reader(outer.chunks())
            parts = pulling(lambda: reader.take(pace.rows))

        def read(part: Spans | Element) -> Iterator[Stage | _Read]:
            if (found := recipe.elements(part, captured)) is not None:
                chunk, counts = found
                pace.note(len(counts), *chunk or ())
                return iter([_Read(chunk and as_chunk(chunk), counts)])
            pace.rows = max(pace.rows // 2, LEAST_ROWS)
            return map(_held, map(function, part.windows() if isinstance(part, Spans) else rows_in(part)))

        return flattened(map(read, parts))

    def _chunks_of(self, inner: Stage | _Read) -> Stream:
        if isinstance(inner, _Read):
            return iter([inner.chunk] if inner.chunk else [])
        stage = inner.settled()
        is_quick = stage.has_chunks or (stage.is_indexed and stage.may_run_early)
        chunks = stage.chunks() if is_quick else map(chunk_of, zip(stage.stream()))
        return Ahead(chunks, _BLOCKS_AHEAD) if self.reads_ahead and not stage.is_indexed else chunks

    def _streams_of(self, inner: Stage | _Read) -> Iterator[Stream]:
        if isinstance(inner, _Read):
            rows = rows_in(inner.chunk or [])
            return (iter(first(rows, count)) for count in inner.counts.tolist())
        if not self.reads_ahead or inner.is_indexed:
            return iter([inner.stream()])
        if inner.may_run_early and inner.has_chunks:
            return iter([rows_of(self._chunks_of(inner))])
        return iter([Ahead(inner.stream(), _BLOCKS_AHEAD * int(self.block))])

    def stream_chunks(self) -> Stream:
        if self.cycle == 1:
            return flattened(map(self._chunks_of, self._inner()))
        if self._has_families:
            return gathered(self._turns(flattened(map(self._streams_of, self._inner())), marks_ends=True))
        return gathered(
            self._turns(map(Reader, map(self._chunks_of, self._inner())), marks_ends=True), merged
        )

    def elements(self) -> Stream:
        return self._turns(flattened(map(self._streams_of, self._inner())), marks_ends=False)

    def _turns(self, streams: Iterator[Stream | Reader], marks_ends: bool) -> Stream:
        """Give the elements of streams, or the chunks of readers.

        With `marks_ends` an empty one follows each dataset, so every step is short.
        """
        cycle = int(self.cycle) if self.cycle > 0 else os.cpu_count() or 1
        block = int(self.block)
        slots: list[Stream | Reader | None] = []
        turn, taken, is_spent = 0, 0, False

        def pull() -> Element | None:
            nonlocal turn, taken, is_spent
            while self.reads_ahead and len(slots) < cycle and (early := next(streams, None)) is not None:
                slots.append(early)
            is_steady = not (turn or taken) and (is_spent or (len(slots) == cycle and None not in slots))
            if is_steady and (rounds := _whole_rounds([x for x in slots if isinstance(x, Reader)], block)):
                return rounds
            while not is_spent or any(slot is not None for slot in slots):
                if turn == len(slots):
                    slots.append(None)
                if slots[turn] is None and not is_spent:
                    slots[turn] = next(streams, None)
                    is_spent = slots[turn] is None
                stream = slots[turn]
                if isinstance(stream, Reader):
                    element = stream.take(block - taken)
                    taken += row_count(element) if element else 0
                else:
                    element = None if stream is None else next(stream, None)
                    taken += 1
                if element is None:
                    slots[turn] = None
                if element is None or taken == block:
                    turn = (turn + 1) % (len(slots) if is_spent else cycle)
                    taken = 0
                if element is not None:
                    return element
                if marks_ends:
                    return []
            return None

        return pulling(pull)


def _whole_rounds(readers: list[Reader], block: int) -> Element | None:
    """Take a block from each reader in turn, as often as the chunks that they hold allow."""
    if not (rounds := min((reader.held for reader in readers), default=0) // block):
        return None
    chunk = merged([reader.take(rounds * block) or [] for reader in readers])
    places = np.arange(row_count(chunk)).reshape(len(readers), rounds, block)
    return picked(chunk, places.swapaxes(0, 1).ravel())


def _held(element: Element) -> Stage:
    stage: Stage = unboxed(element[0])
    return stage
