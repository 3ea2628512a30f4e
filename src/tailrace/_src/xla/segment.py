"""Compiles and calls a part of a graph that lies on one of XLA's devices."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
from jax.extend.core import find_top_trace, set_current_trace

from tailrace._src.core import errors, forking, gil, hooks, lending, types
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.source import Source, located
from tailrace._src.core.tensor import Array, EagerList, EagerTensor, SymbolicTensor, Tensor
from tailrace._src.core.tracebacks import warn
from tailrace._src.core.types import CellType, ListType
from tailrace._src.interpreter import interpret
from tailrace._src.xla import transfers
from tailrace._src.xla.devices import client_device, device_failure, is_out_of_memory
from tailrace._src.xla.evaluate import CertainFailureError
from tailrace._src.xla.resident import Resident, ResidentList, to_numpy
from tailrace._src.xla.shapes.probe import Probe
from tailrace._src.xla.staging import Draft, Stager
from tailrace._src.xla.values import Caller, NotInXlaError, Runner, Value

_MOST_VERSIONS = 256
# A list that outgrows its room gets this many times as much, up to a limit.
_SLACK_GROWTH, _MOST_SLACK = 4, 64
# A smaller variable is as quickly written anew as in place.
_LEAST_DONATED_BYTES = 1 << 16
# The libraries that XLA calls take memory which it does not count, so this many times as much is tried for.
_RESERVE = 2
# Copying variables does not count beside a run that takes this many times their memory.
_NEGLIGIBLE = 8
# What `sys.getrefcount` says of an entry of a list that has one other holder.
_PAIR = [object()] * 2
_HELD_TWICE = sys.getrefcount(_PAIR[0])


class _Version(NamedTuple):
    """The code for some shapes. Without code the host serves them."""

    code: Any
    slack: int = 1
    growing: Node | None = None
    must_fail: bool = False
    # The kinds of arguments with which it has run to the end.
    calls: Any = None
    # A run that finds no memory loses what was donated to it. So it gets copies or, if they would cost much,
    # only when this test finds the memory short.
    gets_copies: bool = False
    has_room: Callable[[], bool] | None = None


class _Fixed(NamedTuple):
    """The values that decide shapes, and so are part of the code, and the versions that they tell apart."""

    values: Sequence[SymbolicTensor]
    read: Callable[[Sequence[Any]], list[Array]]
    versions: dict[Any, _Version]


def _bytes(x: Tensor) -> int:
    """Return the size of a value whose shape is fixed, or else 0."""
    shape: Any = x._type.shape
    return math.prod(shape) * x.dtype.size if types.is_static(shape) else 0


def _need(code: Any) -> int:
    """Return the bytes that a run takes, besides those of its arguments."""
    sizes = code.memory_analysis()
    return int(sizes.temp_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes)


@functools.lru_cache(_MOST_VERSIONS)
def _trial(size: int, placement: str) -> Callable[[], bool]:
    """Return a test of whether a device has this many bytes free."""
    where = jax.sharding.make_single_device_sharding(client_device(placement))
    allocate = jax.jit(lambda: jax.lax.empty((size,), "uint8"), out_shardings=where)

    def has_room() -> bool:
        try:
            allocate().block_until_ready()
        except (jax.errors.JaxRuntimeError, ValueError):
            return False
        return True

    # This compiles it, which must not happen while variables are borrowed.
    has_room()
    return has_room


class Segment:
    """Runs a graph without prints and callbacks on a device.

    A run that fails changes no variable. So it is simply repeated on the host, which makes the writes that
    come before the failure and raises the usual error.
    """

    def __init__(self, graph: Graph, caller: Caller, device: str, on_host: Runner) -> None:
        self._graph, self._caller, self._placement, self._on_host = graph, caller, device, on_host
        self._written = sorted(graph.written)
        self._donated = [i for i in self._written if _bytes(graph.parameters[i]) >= _LEAST_DONATED_BYTES]
        self._donated_bytes = sum(_bytes(graph.parameters[i]) for i in self._donated)
        self._stager = Stager(graph, client_device(device), self._donated)
        kinds = [type(x._type) for x in graph.parameters]
        self._cells = [i for i, kind in enumerate(kinds) if kind is CellType]
        self._others = [i for i, kind in enumerate(kinds) if kind is not CellType]
        self._lists = [i for i, kind in enumerate(kinds) if kind is ListType]
        # The others have the same shape in every call.
        self._varying = [
            i
            for i, x in enumerate(graph.parameters)
            if kinds[i] is not ListType and not types.is_static(x._type.shape)
        ]
        self._types = [y._type for y in graph.results]
        self._fixed = _Fixed((), lambda _: [], {})
        self._warned: set[str] = set()
        self._compiling = forking.lock()

    def __call__(self, operands: Sequence[Tensor]) -> list[Tensor]:
        try:
            # A signal inside one of JAX's operations can leave it without its trace, so that all later ones
            # fail. Setting the trace that it has already puts that back at the end.
            with jax.enable_x64(True), set_current_trace(find_top_trace(())):
                while (found := self._attempt(operands)) is None:
                    pass
        except Exception as error:
            # A call that is refused its memory at once raises ValueError.
            if isinstance(error, jax.errors.JaxRuntimeError) or is_out_of_memory(error):
                raise device_failure(f"`{self._caller.name}`", self._placement, error) from None
            raise
        if type(found) is list:
            return found
        results = self._on_host(operands)
        if found:
            self._warn("this call has a matrix that is not finite, or a size that varies with the data", None)
        return results

    def _attempt(self, operands: Sequence[Any]) -> list[Tensor] | bool | None:
        """Return the results, or whether a check failed, or None to try again."""
        placement, fixed = self._placement, self._fixed
        if (version := fixed.versions.get(())) and version.code is None:
            # No call can use the device, so nothing is sent there.
            return version.must_fail
        contents, arguments = transfers.gather(operands, self._cells, self._others, placement)
        try:
            key = self._key(fixed, contents, arguments)
            if (version := version or fixed.versions.get(key)) is None:
                return self._compile(fixed, key, contents, arguments, None)
        except errors.OpError:
            # The host has failed to work out a size.
            return True
        if version.code is None:
            return version.must_fail
        if self._written:
            if (outputs := self._run_writing(version, operands, contents, arguments)) is None:
                return None
        else:
            outputs = version.code(*arguments)
        _, results, (ok, fits) = outputs
        if fits is not None and not to_numpy(fits):
            contents, arguments = transfers.gather(operands, self._cells, self._others, placement)
            try:
                return self._compile(fixed, key, contents, arguments, version)
            except errors.OpError:
                return True
        if ok is not None and not to_numpy(ok):
            return True
        return [
            EagerList(ResidentList(y, placement), type_)
            if type(type_) is ListType
            else EagerTensor(Resident(y, placement), type_.dtype)  # type: ignore[arg-type]
            for y, type_ in zip(results, self._types)
        ]

    def _key(self, fixed: _Fixed, contents: Sequence[Any], arguments: Sequence[Value]) -> Any:
        if not (self._varying or self._lists or fixed.values):
            return ()
        return (
            *[contents[i].shape for i in self._varying],
            *[transfers.outline(arguments[i]) for i in self._lists],
            *[x.tobytes() for x in fixed.read(contents)],
        )

    def _run_writing(
        self, version: _Version, operands: Sequence[Any], contents: list[Any], arguments: list[Value]
    ) -> Any:
        """Borrow the cells as native code does, and run. Return None if another thread wrote one first."""
        thread = threading.get_ident()
        # Empty until the run has started, and then its one result: new contents, results and flags.
        outputs: list[Any] = []
        succeeded = is_overtaken = False

        def recall(borrower: int) -> None:
            nonlocal is_overtaken
            if borrower == thread == threading.get_ident():
                is_overtaken |= not outputs
                self._give_back(operands, outputs, succeeded)

        try:
            hooks.recall_cells.append(recall)
            if not self._borrow(operands, contents, thread):
                return None
            # For a new kind of arguments JAX goes through Python, where a signal could lose the outputs.
            kinds = tuple(map(type, arguments)) if self._donated else ()
            gets_copies = version.gets_copies or kinds not in version.calls
            if version.has_room and not gets_copies:
                gets_copies = not version.has_room()
            for i in self._donated:
                is_shared = sys.getrefcount(contents[i]) > _HELD_TWICE
                if gets_copies or is_shared or not contents[i].is_only_on(self._placement):
                    arguments[i] = arguments[i].copy()
            # No Python runs between the call and the keeping of its outputs, so Ctrl-C cannot lose them.
            code = getattr(version.code, "_call", None) or version.code
            call = itertools.starmap(code, [arguments])
            if not is_overtaken:
                outputs.extend(call)
            if is_overtaken:
                # A signal handler has had the variables, so these are not their values any more.
                outputs.clear()
                return None
            # Until it has ended, the variables' old values may be needed again.
            new_contents, _, (ok, fits) = outputs[0]
            new_contents[0].block_until_ready()
            version.calls.add(kinds)
            succeeded = (ok is None or bool(to_numpy(ok))) and (fits is None or bool(to_numpy(fits)))
            return outputs[0]
        finally:
            try:
                self._give_back(operands, outputs, succeeded)
            except BaseException:
                # A signal has cut it short.
                self._give_back(operands, outputs, succeeded)
                raise
            finally:
                hooks.recall_cells.remove(recall)

    @gil.atomic
    def _borrow(self, operands: Sequence[Any], contents: Any, thread: int) -> bool:
        """Take the cells that are written, unless one has been given other contents."""
        if lending.QUEUE:
            lending.wait_for([operands[i] for i in self._cells], [operands[i] for i in self._written])
        for i in self._written:
            cell = operands[i]
            # Python does not switch threads between these lines, because they make no call.
            if cell.array is not contents[i]:
                return False
            cell.lent, cell.array = contents[i], thread
        return True

    @gil.atomic
    def _give_back(self, operands: Sequence[Any], outputs: Sequence[Any], succeeded: bool) -> None:
        thread, placement = threading.get_ident(), self._placement
        # A signal may have come before the flags were read, and a donation cannot be taken back.
        if outputs and not succeeded:
            succeeded = _has_succeeded(outputs[0])
        for place, i in enumerate(self._written):
            cell = operands[i]
            if (old := cell.lent) is None or cell.array.__class__ is not int or cell.array != thread:
                continue
            is_new = succeeded or (outputs and old.buffer.is_deleted())
            value = Resident(outputs[0][0][place], placement) if is_new else old
            # Meanwhile a signal handler may have recalled it.
            if cell.array.__class__ is int and cell.array == thread:
                cell.array, cell.lent = value, None

    @functools.cached_property
    def _probe(self) -> Probe:
        return Probe(self._graph)

    def _compile(
        self,
        fixed: _Fixed,
        key: Any,
        contents: Sequence[Any],
        arguments: Sequence[Value],
        outgrown: _Version | None,
    ) -> bool | None:
        """Keep a version for this call. Return True instead if it must fail for its values alone."""
        with self._compiling:
            if fixed is not self._fixed or fixed.versions.get(key) is not outgrown:
                return None
            values: Sequence[SymbolicTensor] = fixed.values
            try:
                if (found := self._draft(contents, arguments, outgrown)) is None:
                    return True
                draft, values, slack = found
                version = self._guarded(_Version(draft.compile(), slack, draft.growing, calls=set()))
            except NotInXlaError as error:
                self._warn(error.sentence(), error.node.source if error.node else None)
                version, values = _Version(None), fixed.values
            except CertainFailureError:
                version = _Version(None, must_fail=True)
            had = set(map(id, fixed.values))
            # Calls that need different values must not undo each other's work.
            serves_all = had and version.code and not (values or self._varying or self._lists)
            if serves_all or not had.issuperset(map(id, values)):
                values = [*fixed.values, *(x for x in values if id(x) not in had)] if values else ()
                fixed = _Fixed(values, self._probe.reader(values, self._caller.on_host), {})
                key = self._key(fixed, contents, arguments)
            fixed.versions[key], self._fixed = version, fixed
            if len(fixed.versions) > _MOST_VERSIONS:
                del fixed.versions[next(iter(fixed.versions))]
            self._caller.has_compiled(len(fixed.versions))
            return None

    def _guarded(self, version: _Version) -> _Version:
        """Choose how a version keeps its variables if it runs out of memory."""
        if not self._donated or not (need := _need(version.code)):
            return version
        if self._donated_bytes * _NEGLIGIBLE <= need:
            return version._replace(gets_copies=True)
        return version._replace(has_room=_trial(_RESERVE * need, self._placement))

    def _draft(
        self, contents: Sequence[Any], arguments: Sequence[Value], outgrown: _Version | None
    ) -> tuple[Draft, Sequence[SymbolicTensor], int] | None:
        """Return a trace, the values that it depends on, and its slack. None says that these values fail."""
        stager, slack = self._stager, outgrown.slack if outgrown else 1
        if outgrown is None:
            with contextlib.suppress(NotInXlaError):
                return stager.trace(arguments, {}, slack), (), slack
        values = self._probe.values
        found = self._probe.reader(values, lambda graph: functools.partial(interpret, graph))(contents)
        known = dict(zip(map(id, values), found))
        try:
            if not stager.learn(arguments, known) and outgrown:
                if slack >= _MOST_SLACK:
                    what = "writes to a list whose length" if outgrown.growing else "has a size that"
                    error = NotInXlaError(f"{what} is not known ahead of the run")
                    error.node = outgrown.growing
                    raise error
                slack *= _SLACK_GROWTH
            # A float may bound a loop, but takes too many values to be part of the code.
            sizes = [x for x in values if not x.dtype.is_floating]
            return *stager.trace_with_fewest(arguments, known, sizes, slack), slack
        except CertainFailureError:
            return None

    def _warn(self, reason: str, source: Source | None) -> None:
        message = f"`{self._caller.name}` cannot run on {self._placement}, because {reason}."
        if (text := located(message, source)) not in self._warned:
            warn(errors.FallbackWarning(f"{text}\nIt runs as native code on the CPU."))
            self._warned.add(text)


def _has_succeeded(outputs: Any) -> bool:
    try:
        _, _, flags = jax.block_until_ready(outputs)
        return all(flag is None or to_numpy(flag) for flag in flags)
    except jax.errors.JaxRuntimeError:
        return False
