"""Compiles an optimised graph, and calls the result."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.graph import Graph
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.native import entry, expr, host, jit
from tailrace._src.native.driver import compile_driver
from tailrace._src.native.fuse import fuse
from tailrace._src.native.ir import Module
from tailrace._src.native.lower.program import lower, native_type, stays_in_python
from tailrace._src.native.memory import plan_memory
from tailrace._src.passes.options import enabled

# Expressions are walked recursively. Fusion bounds their depth.
_EXTRA_FRAMES = 3000


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    with jit.LOCK:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _EXTRA_FRAMES)
        try:
            yield
        finally:
            expr.forget()
            if sys.getrecursionlimit() == limit + _EXTRA_FRAMES:
                sys.setrecursionlimit(limit)


class Executable:
    """A graph as machine code. Making one raises UnsupportedError if the graph cannot be compiled."""

    def __init__(self, graph: Graph) -> None:
        self._operands, self._results = ([x._type for x in xs] for xs in (graph.parameters, graph.results))
        with _compiling():
            plan, module = lower(graph), Module()
            fuse(plan.block, merging=enabled("remapping"))
            self._constants = [
                x.values for x in compile_driver(module, plan.arguments, plan.block, plan_memory(plan.block))
            ]
            self._code = jit.Code(module, also=["tr_entry"])
            self._launch = entry.launcher()
        operands, results = (list(map(native_type, some)) for some in (self._operands, self._results))
        addresses = [array.ctypes.data for array in self._constants]
        self.table = entry.table(self._code.address("run"), operands, graph.written, results, addresses)
        self.handler = host.Handler(plan.sites, plan.handles)
        # Whether the entry alone can serve a call.
        self.is_direct = (operands, results) == (self._operands, self._results) and not host.makes_handles(
            plan.sites
        )

    def __call__(self, operands: Sequence[Tensor]) -> list[Tensor]:
        if len(operands) != len(self._operands):
            raise TypeError(f"The graph takes {len(self._operands)} operands, not {len(operands)}.")
        if self.is_direct:
            return self._run(self.handler, operands)
        handles = list(self.handler.handles)
        given = [_to_native(x, type_, handles) for x, type_ in zip(operands, self._operands)]
        results = self._run(host.Handler(self.handler.sites, handles), given)
        return [host.from_native(y._value, type_, handles) for y, type_ in zip(results, self._results)]

    def _run(self, handler: host.Handler, operands: Sequence[Tensor]) -> list[Tensor]:
        results: list[Tensor] = self._launch(self.table, handler, *operands)
        if results is NotImplemented:
            raise TypeError(f"The graph takes {self._operands}, not {[x._type for x in operands]}.")
        return results


def _to_native(x: Tensor, type_: Any, handles: list[Any]) -> Tensor:
    if stays_in_python(type_):
        return EagerTensor(host.handle_for(x, handles), dtypes.uint64)
    return EagerTensor(host.to_native(x._value, handles), dtypes.uint64) if x.dtype is dtypes.string else x
