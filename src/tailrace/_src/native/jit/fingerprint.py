"""The key under which a graph's machine code is cached, so that a later process need not lower it."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
from collections.abc import Iterator

import numpy as np

from tailrace._src.core.dtypes import DType
from tailrace._src.core.graph import Graph
from tailrace._src.core.source import LIBRARY

# The elements of a constant up to this size may end up in the code. A larger one is only ever read.
MOST_EMBEDDED = 1024
_PLAIN = (int, float, str, tuple, list, np.generic, DType, type(None))


def _sources(folder: str) -> Iterator[tuple[str, int, int]]:
    for entry in os.scandir(folder):
        if entry.name.endswith(".py"):
            status = entry.stat()
            yield entry.path.removeprefix(LIBRARY), status.st_size, status.st_mtime_ns
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry.path)


@functools.cache
def _compiler_version() -> str:
    """Tell this copy of the library from any other, even from an edited one of the same release."""
    return f"{sys.version} {np.__version__} {sorted(_sources(LIBRARY))}"


def _words(graph: Graph) -> Iterator[object]:
    numbers = {id(x): i for i, x in enumerate(graph.parameters)}
    yield [x._type for x in graph.parameters]
    for node in graph.nodes:
        yield node.primitive.name, [numbers[id(x)] for x in node.operands], [y._type for y in node.outputs]
        yield node.placement.replica
        for name, value in node.attrs.items():
            if type(value) is Graph:
                yield name, list(_words(value))
            elif isinstance(value, np.ndarray):
                yield value.tobytes() if value.size <= MOST_EMBEDDED else None
            # Anything else is for Python, which gets it from the graph itself.
            elif isinstance(value, _PLAIN):
                yield name, value
        numbers.update([(id(y), i) for i, y in enumerate(node.outputs, len(numbers))])
    yield [numbers[id(y)] for y in graph.results]


def fingerprint(graph: Graph, settings: object) -> str | None:
    """Return a hash of all that the code depends on, or None if the compiler's files cannot be listed."""
    try:
        return hashlib.sha256(f"{_compiler_version()} {settings} {list(_words(graph))}".encode()).hexdigest()
    except OSError:
        return None
