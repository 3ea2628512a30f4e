"""Finds the first line at which an eager run and a graph have different values.

The two do not run the same operations: a graph has loop counters of its own, and Python's numbers are
tensors in it. So the eager run is watched as a debugger would watch it, and each tensor that a line binds,
passes on, returns or assigns is looked for among the values that the graph has at that line.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import gc
import sys
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import CodeType, FrameType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tailrace._src.autodiff import backprop
from tailrace._src.core.dtypes import DType
from tailrace._src.core.graph import Closure, Graph, Node
from tailrace._src.core.primitive import Effect
from tailrace._src.core.source import Source
from tailrace._src.core.tensor import Array, Cell, EagerTensor, Tensor
from tailrace._src.primitives.control.effects import PRINT, READ
from tailrace._src.primitives.replay import Run, reapply, replay
from tailrace._src.values import streams

Line: TypeAlias = tuple[str, int]

_BACKWARD = backprop.__file__
# A long loop is watched only at its start.
_LIMIT = 100_000
# A larger tensor is known by this many sums of its elements.
_SUMS = 32
_LAST_ITEMS = 64


def tolerance(dtype: DType) -> float:
    """Return the relative error that rounding in another order can explain."""
    return {2: 3e-2, 4: 1e-4}.get(dtype.real_dtype.size, 1e-9)


def close(a: Array, b: Array, dtype: DType) -> Array:
    """Compare elements, allowing for rounding. A small element may be what is left of large ones."""
    if dtype.kind not in "fc":
        return np.asarray(a == b)
    with np.errstate(all="ignore"):
        a, b = (x.astype(np.complex128 if dtype.kind == "c" else np.float64) for x in (a, b))
        scale = np.abs(a[np.isfinite(a)]).max(initial=0)
        return np.isclose(b, a, tolerance(dtype), tolerance(dtype) * scale / 10, equal_nan=True)


def brief(array: Any) -> str:
    """Show an array on one line."""
    return " ".join(np.array2string(np.asarray(array), threshold=8, edgeitems=2).split())


class Digest(NamedTuple):
    """Enough of a value to recognise it, so that a run's values need not all be kept."""

    dtype: DType
    shape: tuple[int, ...]
    numbers: Array

    @classmethod
    def of(cls, array: Array, dtype: DType) -> Digest:
        flat = array.ravel()
        if flat.size <= _SUMS:
            return cls(dtype, array.shape, flat.copy())
        if dtype.kind not in "fc":
            data = tuple(flat) if dtype.kind == "s" else flat.tobytes()
            return cls(dtype, array.shape, np.array([hash(data)]))
        with np.errstate(all="ignore"):
            # The weights make the order of the elements count.
            weighted = flat * np.linspace(1, 2, flat.size)
            return cls(dtype, array.shape, np.add.reduceat(weighted, np.arange(_SUMS) * flat.size // _SUMS))

    def exact(self) -> Hashable:
        return tuple(self.numbers) if self.numbers.dtype.kind == "O" else self.numbers.tobytes()

    def __str__(self) -> str:
        if np.prod(self.shape) > _SUMS:
            return f"a tensor of shape {self.shape}"
        return brief(self.numbers.reshape(self.shape))


class Observation(NamedTuple):
    """A value that the eager run made."""

    what: str
    source: Source
    digest: Digest
    # The lines that may have computed it. None for a gradient, whose nodes carry the forward pass's lines.
    lines: frozenset[Line] | None


@dataclasses.dataclass
class _Activation:
    """One call of a watched function."""

    line: int
    # What ran since the last line that made a value. A statement may span lines, and call functions.
    recent: set[Line] = dataclasses.field(default_factory=set)
    differentiated: bool = False


def _tensors(value: Any, depth: int = 3) -> Iterator[EagerTensor]:
    if type(value) is EagerTensor:
        yield value
    elif depth and isinstance(value, (list, tuple, dict)):
        # A list that grows in a loop would otherwise be read whole at every line.
        items = list(value.values()) if isinstance(value, dict) else value
        for item in items[-_LAST_ITEMS:]:
            yield from _tensors(item, depth - 1)


class EagerWatch:
    """Notes what the functions that a graph came from compute while they run eagerly."""

    def __init__(self, closure: Closure, operands: Sequence[Tensor]) -> None:
        self.observations: list[Observation] = []
        inputs = [*operands, *closure.captured]
        self._lines = {node.source[:2] for node in closure.graph.walk() if node.source}
        self._seen = weakref.WeakValueDictionary({id(x): x for x in inputs})
        self._cells = [x for x in inputs if type(x) is Cell]
        self._arrays = [cell.get() for cell in self._cells]
        self._watched: dict[CodeType, bool] = {}
        self._stack: list[tuple[FrameType, _Activation]] = []

    def run(self, function: Callable[[], Any]) -> Any:
        """Call a function, and watch it."""
        previous = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            return function()
        finally:
            sys.settrace(previous)
            self._stack.clear()

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        if code.co_filename == _BACKWARD and self._stack:
            self._stack[-1][1].differentiated = True
        if code not in self._watched:
            self._watched[code] = any((code.co_filename, n) in self._lines for _, _, n in code.co_lines())
        if not self._watched[code] or len(self.observations) >= _LIMIT:
            return None
        for name, value in frame.f_locals.items():
            self._note(f"the argument `{name}` of `{code.co_name}`", value)
        self._stack.append((frame, _Activation(frame.f_lineno)))
        return self._on_step

    def _on_step(self, frame: FrameType, event: str, argument: Any) -> Any:
        if not self._stack or self._stack[-1][0] is not frame:
            return self._on_step
        activation, count = self._stack[-1][1], len(self.observations)
        self._note_writes()
        for name, value in frame.f_locals.items():
            self._note(f"`{name}`", value)
        if event == "return":
            self._note("the result", argument)
            self._stack.pop()
            if self._stack:
                self._stack[-1][1].recent |= activation.recent
                self._stack[-1][1].differentiated |= activation.differentiated
        elif event == "line":
            if len(self.observations) > count:
                activation.recent, activation.differentiated = set(), False
            activation.line = frame.f_lineno
            activation.recent.add((frame.f_code.co_filename, frame.f_lineno))
        return self._on_step

    def _note_writes(self) -> None:
        for i, cell in enumerate(self._cells):
            # An array that is held here is replaced, never changed in place.
            if (array := cell.get()) is not self._arrays[i]:
                self._arrays[i] = array
                self._add(describe(cell), array, cell.dtype)

    def _note(self, what: str, value: Any) -> None:
        for tensor in _tensors(value):
            if id(tensor) not in self._seen:
                self._seen[id(tensor)] = tensor
                self._add(what, tensor._value, tensor.dtype)

    def _add(self, what: str, array: Array, dtype: DType) -> None:
        if self._stack and len(self.observations) < _LIMIT:
            frame, activation = self._stack[-1]
            source = Source(frame.f_code.co_filename, activation.line, frame.f_code.co_name)
            lines = None if activation.differentiated else frozenset(activation.recent)
            self.observations.append(Observation(what, source, Digest.of(array, dtype), lines))


def describe(cell: Cell) -> str:
    """Name a variable in a report."""
    variable = cell.variable() if cell.variable else None
    return "the random or iterator state" if variable is None else f"variable {variable._name!r}"


class GraphValues:
    """The values that a graph has at each line, found by interpreting it as it was traced."""

    def __init__(self, closure: Closure, operands: Sequence[Tensor]) -> None:
        # The distinct values by line, dtype and shape. Under None are reads, which move out of loops.
        self._found: dict[Any, dict[Hashable, Digest]] = collections.defaultdict(dict)
        self._lines: set[Line | None] = {None}
        self.last_write: dict[int, Source | None] = {}
        # The compiled run has already reported any failure. The values up to it are still of use.
        with contextlib.suppress(Exception):
            replay(closure.graph, [*operands, *closure.captured], self._step)

    def _step(self, node: Node, operands: Sequence[Tensor], run: Run) -> Sequence[Tensor]:
        if node.primitive is PRINT:
            return ()

        def run_inner(graph: Graph, arguments: Sequence[Tensor]) -> list[Tensor]:
            self._add(line, arguments)
            return run(graph, arguments)

        line = node.source[:2] if node.source else None
        outputs = reapply(node, operands, run_inner)
        self._add(None if node.primitive is READ else line, outputs)
        if node.primitive.effect & (Effect.WRITE | Effect.CALLBACK):
            for cell in (x for x in operands if type(x) is Cell):
                self._add(line, [EagerTensor(cell.get(), cell.dtype)])
                self.last_write[id(cell)] = node.source
        return outputs

    def _add(self, line: Line | None, tensors: Sequence[Tensor]) -> None:
        self._lines.add(line)
        for x in tensors:
            if type(x) is EagerTensor:
                digest = Digest.of(x._value, x.dtype)
                self._found[line, digest.dtype, digest.shape].setdefault(digest.exact(), digest)

    def has(self, observation: Observation) -> bool:
        """Whether the graph has this value where the eager run made it."""
        digest = observation.digest
        lines = self._lines if observation.lines is None else [*observation.lines, None]
        groups = [group for line in lines if (group := self._found.get((line, digest.dtype, digest.shape)))]
        if any(digest.exact() in group for group in groups):
            return True
        candidates = (np.stack([other.numbers for other in group.values()]) for group in groups)
        return any(close(digest.numbers, rows, digest.dtype).all(axis=1).any() for rows in candidates)

    def explain(self, observation: Observation) -> str:
        """Say how the graph differs, given a value that it does not have."""
        eager = f"{observation.what} is {observation.digest} eagerly"
        if observation.lines is not None and self._lines.isdisjoint(observation.lines):
            return f"{eager}, and the graph computes nothing there"
        return f"{eager}, but not in the graph"


class SavedState:
    """The contents of every variable, random stream and iterator.

    Eager code may reach any of them, so all are saved. That copies nothing until one is written.
    """

    def __init__(self) -> None:
        self.cells = [x for x in gc.get_objects() if type(x) is Cell]
        self._arrays = [cell.get() for cell in self.cells]

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        """Put everything back when a block ends."""
        try:
            with streams.from_start():
                yield
        finally:
            for cell, array in zip(self.cells, self._arrays):
                cell.set(array)
