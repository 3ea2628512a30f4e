"""Calls of MPI."""

from __future__ import annotations

from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.plan import Buffer, Extern
from tailrace._src.native.lower.state import Lowering, Value, element, rule, stored
from tailrace._src.primitives.control import collectives


@rule("all_reduce")
def _all_reduce(lo: Lowering, x: Value, handles: Value) -> Value:
    count = ex.product(x.shape)
    lo.guard([ex.nonnegative(collectives.MOST_ELEMENTS - count)], collectives.too_many, [count])
    target, status = Buffer(x.dtype, x.shape), lo.symbol(nonnegative=False)
    address, *objects = (element(handles, [i]) for i in range(ex.fixed(handles.shape[0])))
    lo.add(Extern(address, [lo.realize(x).buffer, target, ex.as_expr(count), *objects], [target], status))
    lo.guard([ex.same(ex.as_index(status), 0)], collectives.failure, [ex.as_index(status)])
    return stored(target)
