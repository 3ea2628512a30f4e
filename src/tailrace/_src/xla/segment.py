"""Compiles and calls a part of a graph that lies on one of XLA's devices."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from tailrace._src.core import errors
from tailrace._src.core.context import current_line, using
from tailrace._src.core.dtypes import DType
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.source import Source, located
from tailrace._src.core.tensor import Cell, EagerList, EagerTensor, Tensor
from tailrace._src.core.tracebacks import warn
from tailrace._src.core.types import CellType, ListType, Type
from tailrace._src.primitives.lists import Items
from tailrace._src.xla.devices import client_device
from tailrace._src.xla.evaluate import FITS, OK, CertainFailureError, Evaluator
from tailrace._src.xla.lists import Loose, Same, Stack
from tailrace._src.xla.resident import Resident
from tailrace._src.xla.values import UnsupportedError, Value, is_known

Runner = Callable[[Sequence[Tensor]], list[Tensor]]
_MOST_VERSIONS, _MOST_SLACK, _MOST_FIXED = 64, 64, 16
# XLA would otherwise skip the rounding of a cast to half precision and back.
_OPTIONS = {"xla_allow_excess_precision": False}
# By the id of a tensor on the host: its copy on a device, and the weak reference that removes the entry.
_UPLOADS: dict[int, tuple[Resident, Any]] = {}

# Threads take turns to write variables, so that none loses another's update.
_WRITING = threading.RLock()


class Staged:
    """A graph as a pure function. It returns the results, the new values of the cells, and two flags."""

    def __init__(self, graph: Graph, known: dict[int, Any], slack: int = 1) -> None:
        self.graph, self._known, self._slack = graph, known, slack
        self.growing: Node | None = None

    def __call__(self, *unknown: Value) -> tuple[list[Value], list[Value], list[Value]]:
        """A flag that is certain to hold is None."""
        rest, parameters = iter(unknown), self.graph.parameters
        values = [self._known[i] if i in self._known else next(rest) for i in range(len(parameters))]
        cells = {i: values[i] for i, x in enumerate(parameters) if type(x._type) is CellType}
        evaluator = Evaluator(cells, self._slack)
        with using(None):
            results = evaluator.run(self.graph, [i if i in cells else x for i, x in enumerate(values)])
        state, self.growing = evaluator.state, evaluator.growing
        flags = [None if is_known(state[key]) and state[key] else state[key] for key in (OK, FITS)]
        return results, [state[i] for i in sorted(self.graph.written)], flags


class _Version(NamedTuple):
    """The code for some shapes. Without code the host serves them."""

    code: Any
    slack: int = 1
    growing: Node | None = None
    must_fail: bool = False


class Segment:
    """Runs a graph without prints and callbacks on a device.

    The device changes nothing until a run has succeeded. So one that fails is simply repeated on the host,
    which makes the writes that come before the failure and raises the usual error.
    """

    def __init__(self, graph: Graph, name: str, device: str, on_host: Runner) -> None:
        self._graph, self._name, self._placement, self._on_host = graph, name, device, on_host
        self._device, self._written = client_device(device), sorted(graph.written)
        self._types = [y._type for y in graph.results]
        # The operands whose values decide shapes or the room of lists, and so are part of the code.
        self._fixed: list[int] = []
        self._versions: dict[Any, _Version] = {}
        self._warned: set[str] = set()
        self._lock = _WRITING if self._written else threading.RLock()

    def __call__(self, operands: Sequence[Tensor]) -> list[Tensor]:
        with jax.enable_x64(True), self._lock:
            try:
                found = self._on_device(operands)
            except jax.errors.JaxRuntimeError as error:
                kind = errors.ResourceExhaustedError if "EXHAUSTED" in str(error) else errors.InternalError
                failure = kind(None, None, f"`{self._name}` failed on {self._placement}: {error}")
                raise errors.at(failure, current_line()) from None
        if type(found) is list:
            return found
        results = self._on_host(operands)
        if found:
            self._warn("this call has a matrix that is not finite, or a size that varies with the data", None)
        return results

    def _on_device(self, operands: Sequence[Tensor]) -> list[Tensor] | bool:
        """Return the results, or else whether a check failed."""
        held = [self._hold(x) for x in operands]
        while True:
            version = self._versions.get(self._key(held)) or self._keep(held, self._compile(held))
            if version.code is None:
                return version.must_fail
            results, contents, (ok, fits) = version.code(*self._arguments(held, self._fixed))
            if fits is None or np.asarray(fits):
                break
            if version.slack < _MOST_SLACK:
                self._keep(held, self._compile(held, version.slack * 4))
                continue
            error = UnsupportedError("writes to a list whose length is not known ahead of the run")
            error.node = version.growing
            self._keep(held, self._refuse(error))
        if ok is not None and not np.asarray(ok):
            return True
        for i, buffer in zip(self._written, contents):
            operands[i]._value.set(Resident(buffer, self._placement))
        return [self._tensor(y, type_) for y, type_ in zip(results, self._types)]

    def _hold(self, x: Tensor) -> Any:
        """Return an operand's value on the device. It stays there for the next call."""
        if type(x) is EagerList:
            return _loose(x._value)
        value: Any = x.get() if type(x) is Cell else x._value
        if type(value) is Resident and value.placement == self._placement:
            return value
        key = id(x)
        if (upload := _UPLOADS.get(key)) and upload[0].placement == self._placement:
            return upload[0]
        array = np.asarray(value)
        moved: Any = Resident(jax.device_put(array, self._device), self._placement, array)
        if type(x) is Cell:
            x.replace(value, moved)
        else:
            _UPLOADS[key] = moved, weakref.ref(x, lambda _, forget=_UPLOADS.pop: forget(key, None))  # type: ignore[misc]
        return moved

    def _key(self, held: Sequence[Any]) -> Any:
        shapes = [x.shape if type(x) is Resident else _outline(x) for x in held]
        return *shapes, *[held[i].tobytes() for i in self._fixed]

    def _arguments(self, held: Sequence[Any], fixed: Sequence[int]) -> list[Value]:
        return [x.buffer if type(x) is Resident else x for i, x in enumerate(held) if i not in fixed]

    def _keep(self, held: Sequence[Any], version: _Version) -> _Version:
        if len(self._versions) >= _MOST_VERSIONS:
            self._versions.clear()
        self._versions[self._key(held)] = version
        return version

    def _trace(self, held: Sequence[Any], fixed: Sequence[int], slack: int) -> tuple[Any, Staged]:
        staged = Staged(self._graph, {i: np.asarray(held[i]) for i in fixed}, slack)
        function = jax.jit(staged, out_shardings=jax.sharding.SingleDeviceSharding(self._device))
        return function.trace(*self._arguments(held, fixed)), staged

    def _compile(self, held: Sequence[Any], slack: int = 1) -> _Version:
        try:
            try:
                traced, staged = self._trace(held, self._fixed, slack)
            except UnsupportedError:
                traced, staged = self._trace_with_values(held, slack)
        except UnsupportedError as error:
            return self._refuse(error)
        except CertainFailureError:
            return _Version(None, must_fail=True)
        return _Version(traced.lower().compile(_OPTIONS), slack, staged.growing)

    def _trace_with_values(self, held: Sequence[Any], slack: int) -> tuple[Any, Staged]:
        """Fix the values of the small integer operands, and then free again all that need not be."""
        fixed = [i for i, x in enumerate(held) if i not in self._written and _may_be_sizes(x)]
        found = self._trace(held, fixed, slack)
        for i in [i for i in fixed if i not in self._fixed]:
            fewer = [j for j in fixed if j != i]
            try:
                found, fixed = self._trace(held, fewer, slack), fewer
            except UnsupportedError:
                continue
        self._fixed, self._versions = fixed, {}
        return found

    def _refuse(self, error: UnsupportedError) -> _Version:
        self._warn(error.sentence(), error.node.source if error.node else None)
        return _Version(None)

    def _warn(self, reason: str, source: Source | None) -> None:
        message = f"`{self._name}` cannot run on {self._placement}, because {reason}."
        if (text := located(message, source)) not in self._warned:
            warn(errors.FallbackWarning(f"{text}\nIt runs as native code on the CPU."))
            self._warned.add(text)

    def _tensor(self, value: Value, type_: Type) -> Tensor:
        if type(type_) is ListType:
            return EagerList(_items(jax.device_get(value)), type_)
        resident: Any = Resident(value, self._placement)
        dtype: DType = type_.dtype
        return EagerTensor(resident, dtype)


def _may_be_sizes(x: Any) -> bool:
    return type(x) is Resident and x.dtype.kind in "biu" and x.buffer.size <= _MOST_FIXED


def _loose(items: Any) -> Value:
    if type(items) is not Items:
        return np.asarray(items)
    entries = {i: _loose(x) for i in range(items.length) if (x := items.get(i)) is not None}
    return Loose(entries, items.length)


def _outline(items: Loose) -> Any:
    leaves, tree = jax.tree.flatten(items)
    return tree, *(x.shape for x in leaves)


def _items(value: Value) -> Any:
    if type(value) is Loose:
        return Items(value.length, {i: _items(x) for i, x in value.entries.items()})
    if type(value) is Stack:
        present = np.flatnonzero(value.has).tolist()
        rows = {i: jax.tree.map(lambda rows, i=i: rows[i], value.rows) for i in present}
        return Items(int(value.length), {i: _items(row) for i, row in rows.items()})
    return np.asarray(value.size, np.int64) if type(value) is Same else np.asarray(value)
