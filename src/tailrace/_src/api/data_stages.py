"""The stages of an in-memory dataset. Each knows its length and gives any element by index.

So a loop over a dataset is a counted loop. Elements are flat lists of tensors here; `data` gives them
their structure. A stage's fields are tensors, other stages, and values that are fixed while tracing.
"""

from __future__ import annotations

import abc
import dataclasses
import functools
from collections.abc import Hashable, Sequence
from typing import Any, Self

from tailrace._src.core import dtypes, nest
from tailrace._src.core.context import context
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor
from tailrace._src.function.program import Program
from tailrace._src.primitives import elementwise as ew
from tailrace._src.primitives import indexing as ix
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.replay import replay
from tailrace._src.primitives.sizes import Size, choose, dim, is_known, larger, smaller
from tailrace._src.primitives.sweep import sweep
from tailrace._src.values import loans

# The length of a dataset that repeats for ever. No loop gets this far.
ENDLESS = 2**62


class Stage(abc.ABC):
    """A sequence of elements."""

    @abc.abstractmethod
    def count(self) -> Size:
        """Return the number of elements."""

    @abc.abstractmethod
    def item(self, index: Size) -> list[Tensor]:
        """Return one element."""

    def rows(self, start: Size, count: Size) -> list[Tensor]:
        """Return one or more consecutive elements, stacked."""
        return sweep(count, lambda i, _: ((), self.item(start + i)))[1]

    def _leaves(self) -> list[Any]:
        return nest.flatten(list(vars(self).values()))

    def _components(self) -> list[Any]:
        return [leaf for leaf in self._leaves() if isinstance(leaf, (Tensor, Stage))]

    def _with_components(self, components: Sequence[Any]) -> Self:
        fill = iter(components)
        leaves = [next(fill) if isinstance(leaf, (Tensor, Stage)) else leaf for leaf in self._leaves()]
        return type(self)(*nest.pack_sequence_as(list(vars(self).values()), leaves))

    def _static_key(self) -> Hashable:
        fixed = (
            x._static_key() if isinstance(x, Stage) else Tensor if isinstance(x, Tensor) else x
            for x in self._leaves()
        )
        return type(self), *fixed


@dataclasses.dataclass(eq=False)
class Slices(Stage):
    """The rows of tensors."""

    tensors: Sequence[Tensor]

    def count(self) -> Size:
        return dim(self.tensors[0], 0)

    def item(self, index: Size) -> list[Tensor]:
        return [ix.take(x, index) for x in self.tensors]

    def rows(self, start: Size, count: Size) -> list[Tensor]:
        return [ix.slice_axis(x, 0, start, count) for x in self.tensors]


@dataclasses.dataclass(eq=False)
class Range(Stage):
    """Evenly spaced integers."""

    start: Size
    stop: Size
    step: Size
    dtype: DType

    def count(self) -> Size:
        return larger(-((self.start - self.stop) // self.step), 0)

    def item(self, index: Size) -> list[Tensor]:
        return [ew.cast(convert(self.start + index * self.step, dtypes.int64), self.dtype)]

    def rows(self, start: Size, count: Size) -> list[Tensor]:
        return self.item(start + ix.iota(count))


@dataclasses.dataclass(eq=False)
class Batch(Stage):
    """Consecutive elements, stacked."""

    source: Stage
    size: Size
    drop_remainder: bool

    def count(self) -> Size:
        total = self.source.count()
        if is_known(total, ENDLESS):
            return total
        return total // self.size if self.drop_remainder else -(-total // self.size)

    def item(self, index: Size) -> list[Tensor]:
        start, total = index * self.size, self.source.count()
        full = self.drop_remainder or is_known(total, ENDLESS) or is_known(total % self.size, 0)
        return self.source.rows(start, self.size if full else smaller(self.size, total - start))


@dataclasses.dataclass(eq=False)
class Take(Stage):
    """The first elements, or all for a negative limit."""

    source: Stage
    limit: Size

    def count(self) -> Size:
        total = self.source.count()
        return choose(self.limit < 0, total, smaller(self.limit, total))

    def item(self, index: Size) -> list[Tensor]:
        return self.source.item(index)

    def rows(self, start: Size, count: Size) -> list[Tensor]:
        return self.source.rows(start, count)


@dataclasses.dataclass(eq=False)
class Skip(Stage):
    """All but the first elements, or none for a negative offset."""

    source: Stage
    offset: Size

    def count(self) -> Size:
        total = self.source.count()
        return choose(
            self.offset < 0, 0, total if is_known(total, ENDLESS) else larger(total - self.offset, 0)
        )

    def item(self, index: Size) -> list[Tensor]:
        return self.source.item(index + self.offset)

    def rows(self, start: Size, count: Size) -> list[Tensor]:
        return self.source.rows(start + self.offset, count)


@dataclasses.dataclass(eq=False)
class Repeat(Stage):
    """The elements several times over, or without end for a negative number."""

    source: Stage
    times: Size

    def count(self) -> Size:
        total = self.source.count()
        endless = (self.times < 0) | (total == ENDLESS)
        return choose((total == 0) | (self.times == 0), 0, choose(endless, ENDLESS, total * self.times))

    def item(self, index: Size) -> list[Tensor]:
        return self.source.item(index % larger(self.source.count(), 1))


@dataclasses.dataclass(eq=False)
class Zip(Stage):
    """The elements of several stages side by side, for as long as all last."""

    sources: Sequence[Stage]

    def count(self) -> Size:
        return functools.reduce(smaller, (source.count() for source in self.sources))

    def item(self, index: Size) -> list[Tensor]:
        return [x for source in self.sources for x in source.item(index)]

    def rows(self, start: Size, count: Size) -> list[Tensor]:
        return [x for source in self.sources for x in source.rows(start, count)]


@dataclasses.dataclass(eq=False)
class Map(Stage):
    """A traced function of each element."""

    source: Stage
    program: Program

    def count(self) -> Size:
        return self.source.count()

    def item(self, index: Size) -> list[Tensor]:
        element = self.source.item(index)
        if context.builder is None:
            return list(self.program(element))
        graph, captured = self.program.closure
        for x in captured:
            loans.pin(x)
        return replay(graph, [*element, *captured])
