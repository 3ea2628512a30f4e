"""Compiles a product's epilogue into a function, which the product's kernel calls on each finished strip."""

from __future__ import annotations

from tailrace._src.native.codegen.gemm.tiles import SECOND_LEVEL
from tailrace._src.native.codegen.kernels import KernelEmitter, Launch
from tailrace._src.native.codegen.loops import LoopWriter, Span
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.plan import Nest
from tailrace._src.native.jit.builder import I64, IRModule


class _EpilogueWriter(LoopWriter):
    e: KernelEmitter

    def _body(self) -> None:
        e, extents = self.e, self.nest.extents
        for buffer in self.nest.streams() if self.schedule.fetches_ahead else ():
            # The processor does not foresee these lines, as a strip has only a short run of each row.
            strip_bytes = (e.end - e.begin) * e.index(extents[-1] * buffer.dtype.size)
            e.k.prefetch(e.address(buffer, ex.flat(extents)).at(strip_bytes), SECOND_LEVEL)
        super()._body()


def compile_epilogue(module: IRModule, nest: Nest) -> Launch:
    """The function is a kernel whose units are rows, and which also takes a range of columns."""
    e, (*rows, _) = KernelEmitter(module, I64, I64), nest.extents
    e.written = set(nest.writes())
    writer = _EpilogueWriter(e, nest)
    first_column, end_column = e.k.parameters[-2:]
    writer.tiles[len(rows)] = Span(first_column, end_column, None)
    if len(rows) == 1:
        writer.tiles[0] = Span(e.begin, e.end, None)
        writer.write(writer.schedule.levels)
    else:
        # Finding a row takes divisions, so the rows go outermost.
        with e.each_unit(rows) as indices:
            e.loops.update(zip(range(len(rows)), indices))
            writer.write(writer.schedule.levels[-1:])
    return e.finish(ex.product(rows), writer.schedule.work)
