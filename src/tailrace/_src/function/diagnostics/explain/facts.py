"""The rows of an explanation."""

from __future__ import annotations

from typing import NamedTuple

from tailrace._src.core.source import Source


class Pass(NamedTuple):
    """A stage of the optimiser: the nodes before and after it, and how many of the latter are in loops."""

    name: str
    before: int
    after: int
    in_loops: int


class Kernel(NamedTuple):
    """Operations that run as one piece of code, `calls` times in a call. Unknown extents are None."""

    kind: str
    extents: tuple[int | None, ...]
    operations: tuple[str, ...]
    sources: tuple[Source, ...]
    calls: int
    share: float


class Line(NamedTuple):
    """A line of source, and the fraction of the time that its operations and their gradients take."""

    source: Source
    share: float
    operations: tuple[str, ...]
