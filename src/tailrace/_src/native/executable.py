"""Compiles an optimised graph, and calls the result."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, errors, types
from tailrace._src.core.context import current_line
from tailrace._src.core.graph import Graph
from tailrace._src.core.primitive import Effect
from tailrace._src.core.tensor import Array, EagerTensor, Tensor
from tailrace._src.core.types import CellType
from tailrace._src.native.jit import cache, linker
from tailrace._src.native.jit.fingerprint import MOST_EMBEDDED, fingerprint
from tailrace._src.native.python import callbacks, cpython_abi, entry, tables
from tailrace._src.native.python.callbacks import native_type, stays_in_python
from tailrace._src.native.python.handles import Handles
from tailrace._src.native.runtime import lapack, panels, threads  # noqa: F401 (cached code needs their addresses)
from tailrace._src.passes.options import enabled
from tailrace._src.primitives.convert import CONSTANT


class _LateSites:
    """The sites of code from the cache. Lowering finds them again, and most graphs never need one."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    @functools.cached_property
    def _sites(self) -> list[callbacks.Site]:
        from tailrace._src.native.pipeline import lowered

        return lowered(self._graph).sites

    def __getitem__(self, site: int) -> callbacks.Site:
        return self._sites[site]


def _arrays(graph: Graph) -> list[Array]:
    return [node.attrs["value"] for node in graph.walk() if node.primitive is CONSTANT]


class Executable:
    """A graph as machine code. Making one raises UnsupportedError if the graph cannot be compiled."""

    def __init__(self, graph: Graph) -> None:
        self._operands = [x._type for x in graph.parameters]
        self._results = [y._type for y in graph.results]
        operands, results = list(map(native_type, self._operands)), list(map(native_type, self._results))
        # Whether the entry alone can serve a call.
        self.is_direct = (operands, results) == (self._operands, self._results)
        with linker.LOCK:
            cpython_abi.array_fields()
            key = fingerprint(graph, (linker.toolchain(), enabled("remapping"), cpython_abi.is_portable()))
            if not (key and self._restore(graph, key)):
                self._compile(graph, key)
            self._launch = entry.launcher()
        addresses = [array.ctypes.data for array in self._constants]
        # A callback could change the caller's array, of which a tensor would be a copy.
        self.takes_arrays = Effect.CALLBACK not in graph.effect
        # Native code has only handles for these cells, but it borrows them like the others.
        self._hidden = [i for i, t in enumerate(self._operands) if type(t) is CellType and stays_in_python(t)]
        hidden = [i in graph.written for i in self._hidden]
        code, written = self._code.address("run"), graph.written
        self._keeper = panels.Keeper(self._weights, self._constants) if self._weights else None
        sites = self._keeper.address if self._keeper else 0
        self.table = tables.table(
            code, hidden, operands, written, results, sites, addresses, self.takes_arrays
        )

    def _compile(self, graph: Graph, key: str | None, probe: Any = None) -> None:
        from tailrace._src.native.pipeline import generate

        plan, module, self._constants, self._weights = generate(graph, probe, keeps_panels=True)
        self._code = linker.Code(module, also=["tr_entry"])
        self.handler = callbacks.Handler(plan.sites, plan.handles)
        self.is_direct &= not callbacks.makes_handles(plan.sites)
        places = {id(array): i for i, array in enumerate(_arrays(graph))}
        has_all = all(id(x) in places or x.size <= MOST_EMBEDDED for x in self._constants)
        if key and has_all and self.is_direct and not plan.handles.entries:
            constants = [places[id(x)] if id(x) in places else x.tobytes().hex() for x in self._constants]
            cache.store(key, [json.dumps([self._code.pieces, constants, self._weights]).encode()])

    def _restore(self, graph: Graph, key: str) -> bool:
        for note in cache.load(key):
            pieces, constants, self._weights = json.loads(note)
            if code := linker.Code.restore([linker.Piece(*piece) for piece in pieces]):
                arrays = _arrays(graph)
                found = [
                    arrays[x] if type(x) is int else np.frombuffer(bytes.fromhex(x), np.uint8)
                    for x in constants
                ]
                self._code, self._constants = code, [np.require(x, requirements=["C", "A"]) for x in found]
                self.handler = callbacks.Handler(_LateSites(graph), Handles())
                return True
        return False

    def __call__(self, operands: Sequence[Tensor]) -> list[Tensor]:
        if len(operands) != len(self._operands):
            raise TypeError(f"The graph takes {len(self._operands)} operands, not {len(operands)}.")
        if self.is_direct:
            return self._run(self.handler, operands)
        handles = self.handler.handles.copy()
        given = [_to_native(x, type_, handles) for x, type_ in zip(operands, self._operands)]
        handles.first_temporary = handles.next
        hidden = [operands[i] for i in self._hidden]
        results = self._run(callbacks.Handler(self.handler.sites, handles), given, hidden)
        return [callbacks.from_native(y._value, type_) for y, type_ in zip(results, self._results)]

    def _run(
        self, handler: callbacks.Handler, operands: Sequence[Tensor], hidden: Sequence[Tensor] = ()
    ) -> list[Tensor]:
        results: list[Tensor] = self._launch(self.table, handler, *hidden, *operands)
        if results is NotImplemented:
            raise self._mismatch(operands)
        return results

    def _mismatch(self, operands: Sequence[Tensor]) -> Exception:
        """An operand can be more general than the graph, if `set_shape` made a claim about it."""
        for x, type_ in zip(operands, map(native_type, self._operands)):
            if x.dtype is type_.dtype and not types.compatible(x._type.shape, type_.shape):
                message = f"shape {x._type.shape} is not compatible with the expected shape {type_.shape}"
                return errors.at(errors.invalid(message), current_line())
        return TypeError(f"The graph takes {self._operands}, not {[x._type for x in operands]}.")


def _to_native(x: Tensor, type_: Any, handles: Handles) -> Tensor:
    if stays_in_python(type_):
        return EagerTensor(handles.add(x), dtypes.uint64)
    if x.dtype is dtypes.string:
        return EagerTensor(callbacks.to_native(x._value, handles), dtypes.uint64)
    return x
