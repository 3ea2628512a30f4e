"""Says which nests can be the epilogue of a product, and gives one its final form.

An epilogue runs on each strip of the product as soon as that is finished, and still in the cache.
"""

from __future__ import annotations

import dataclasses

from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Expr
from tailrace._src.native.ir.plan import Gemm, Nest
from tailrace._src.native.ir.schedule import Level, Mode, Schedule
from tailrace._src.native.jit.target import processor

# Rows that end in a part of a vector must have this many whole ones. A nest of its own can join its rows.
_LEAST_RAGGED_VECTORS = 4
# An epilogue waits for memory if it has this many buffers of the second size, as an activation and its
# gradient have in training. Fetching ahead saved 1 to 3% of a whole step. With fewer it lost 1%.
_LEAST_STREAMS, _LEAST_STREAM_BYTES = 3, 1 << 19
# What a size that is not known is taken to be.
_TYPICAL = 32


def _lanes(product: Gemm) -> int:
    """The product's strips start at multiples of this."""
    return processor().vector_bytes // product.c.dtype.size


def _joined(nest: Nest, inner: int) -> Nest | None:
    """Return the nest with one loop in place of this one and the one before it, if they run as one."""
    outer, extents = inner - 1, nest.extents
    if not ex.can_merge(nest.nodes, outer, inner, extents[inner]):
        return None
    joined = (*extents[:inner], extents[outer] * extents[inner], *extents[inner + 1 :])
    return dataclasses.replace(nest, extents=joined).without([outer])


def _by_rows(nest: Nest, product: Gemm) -> Nest | None:
    """Return the nest with the product's columns as its last loop."""
    n, shaped = product.columns.extent, nest
    if any(store.value.op == "loop" for store in nest.stores):
        return None
    while shaped.extents[-1] != n:
        if len(shaped.extents) == 1 or (joined := _joined(shaped, len(shaped.extents) - 1)) is None:
            return None
        shaped = joined
    for inner in range(len(shaped.extents) - 2, 0, -1):
        shaped = _joined(shaped, inner) or shaped
    return shaped


def can_follow(product: Gemm, nest: Nest) -> bool:
    """Whether a nest reads a product element by element, and does well on strips of it."""
    c, n, lanes, size = product.c, product.columns.extent, _lanes(product), ex.product(product.c.shape)
    if nest.totals or nest.updates or not nest.extents or ex.product(nest.extents) != size:
        return False
    if type(n) is int and n % lanes and n < _LEAST_RAGGED_VECTORS * lanes:
        return False
    own = ex.load(c, ex.flat(nest.extents))
    if any(x.buffer is c and x is not own for x in nest.loads) or any(map(ex.loops_of, nest.extents)):
        return False
    # An optimiser's step writes a variable in place, which it cannot while a product may still read that.
    if any(buffer.is_mutable and ex.product(buffer.shape) == size for buffer in nest.reads()):
        return False
    if (shaped := _by_rows(nest, product)) is None:
        return False
    last = len(shaped.extents) - 1
    are_loads_plain = all(step in (0, 1) or ex.is_flag(step) for step in shaped.strides(last))
    are_stores_plain = all(ex.stride(store.address, last) == 1 for store in shaped.stores)
    return are_loads_plain and are_stores_plain and shaped.can_vectorise(last)


def finish(product: Gemm, is_read_later: bool) -> None:
    """Schedule a product's epilogue. If only that reads the product, one of its results takes its place."""
    nest, c = product.epilogue, product.c
    assert nest is not None
    flat = ex.flat(nest.extents)
    alike = (store.buffer for store in nest.stores if store.address == flat and store.buffer.bytes == c.bytes)
    result = next((buffer for buffer in alike if buffer.dtype is c.dtype), None)
    if result is not None and not is_read_later:
        loads: dict[Expr, Expr] = {ex.load(c, flat): ex.load(result, flat)}
        nest, product.c = nest.mapped(ex.rewriter(loads.get, lambda x: c in x.buffers)), result
    product.epilogue = shaped = _by_rows(nest, product)
    assert shaped is not None
    last, lanes = len(shaped.extents) - 1, _lanes(product)
    vector = Level(last, Mode.VECTOR, lanes)
    # Going down a strip keeps what belongs to the columns, such as a bias, in registers.
    fetches = last == 1 and _waits_for_memory(shaped)
    levels = (vector, Level(0)) if last == 1 and not fetches else (*map(Level, range(last)), vector)
    work = ex.floor_divide(ex.product(shaped.extents) * shaped.cost, 2 * lanes)
    shaped.schedule = Schedule(levels, work, fetches_ahead=fetches)


def _waits_for_memory(nest: Nest) -> bool:
    sizes = (ex.estimate(buffer.bytes, _TYPICAL) for buffer in nest.streams())
    return sum(size >= _LEAST_STREAM_BYTES for size in sizes) >= _LEAST_STREAMS
