"""The product of a sparse matrix and a dense one, by the routines of `codegen/sparse.py`."""

from __future__ import annotations

from tailrace._src.core import dtypes
from tailrace._src.native.codegen import sparse
from tailrace._src.native.codegen.scalars import storage_type
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.arithmetic import cast
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.ir.plan import Buffer
from tailrace._src.native.ir.routines import Routine
from tailrace._src.native.lower.reductions import reduced
from tailrace._src.native.lower.state import Lowering, Shape, Value, index_of, rule, stored
from tailrace._src.native.runtime.threads import CHUNK_WORK
from tailrace._src.primitives.linalg.sparse import out_of_bounds

# Rough cycles for an entry, and how many bytes of its row take one more.
_ENTRY_CYCLES, _BYTES_PER_CYCLE = 4, 32
# Sorted entries are cut into a fixed number of parts, which the pool shares out.
_MOST_PARTS = 256
# Narrower rows take less time to update than to deal out to their owners.
_LEAST_OWNED_BYTES = 64


@rule("sparse_product")
def _sparse_product(
    lo: Lowering, indices: Value, values: Value, b: Value, rows: Shape, transposes: bool
) -> Value:
    (length, pair), (inner, width), (count,) = indices.shape, b.shape, rows
    lo.expect([ex.same(length, values.shape[0]), ex.same(pair, 2), ex.nonnegative(count)])
    lo.expect_to_fit((count, width), b.dtype)
    inputs, result = [lo.realize(x).buffer for x in (indices, values, b)], Buffer(b.dtype, [count, width])
    row_bytes = width * b.dtype.size
    work = (length + count) * (_ENTRY_CYCLES + ex.floor_divide(row_bytes, _BYTES_PER_CYCLE))

    def add(report: Buffer, parts: Index, expects_order: bool, runs: Index = 1) -> None:
        sizes = {"length": length, "rows": count, "inner": inner, "width": width, "parts": parts}
        words = sparse.SparseProduct.packed(
            **dict(zip(("indices", "values", "b"), inputs)),
            **{name: ex.as_expr(n) for name, n in sizes.items()},
            target=ex.as_expr(int(transposes)),
            result=result,
            report=report,
        )
        name = sparse.routine_name(storage_type(b.dtype), expects_order)
        read = inputs if runs == 1 else [*inputs, result]
        lo.add(Routine(name, words, read, [result, report], parts * runs, work * runs))

    worth = ex.larger(ex.floor_divide(work, CHUNK_WORK), 1)
    is_left: Index = 1
    # Entries are seldom sorted by column.
    if not transposes:
        finished = Buffer(dtypes.bool_, [parts := ex.smaller(worth, _MOST_PARTS)])
        add(finished, parts, expects_order=True)
        is_done = reduced(lo, stored(finished), [0], "minimum").expr
        is_left = lo.define(cast(ex.negation(is_done), dtypes.int64), nonnegative=True)
    owners = ex.choose(
        ex.nonnegative(row_bytes - _LEAST_OWNED_BYTES), ex.smaller(worth, lo.thread_count()), 1
    )
    add(report := Buffer(dtypes.int64, [sparse.REPORT_WORDS]), owners, expects_order=False, runs=is_left)
    facts = [index_of(ex.load(report, i)) for i in range(sparse.REPORT_WORDS)]
    is_fine = ex.nonnegative(ex.choose(ex.nonnegative(is_left - 1), -1 - facts[0], 0))
    lo.guard([is_fine], out_of_bounds, [*facts, *((inner, count) if transposes else (count, inner))])
    return stored(result)
