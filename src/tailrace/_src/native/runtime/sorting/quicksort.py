"""A quicksort of signed integers, whose partitions go to and fro between two buffers.

Each range knows bounds on its keys. So equal keys end the recursion at once, and a range that has been
unlucky for too long halves its bounds, which no input can make slow.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import BOOL, I32, I64, PTR, U64, Int, IRFunction, IRModule, T, V
from tailrace._src.native.jit.target import has, processor
from tailrace._src.native.runtime.sorting.networks import sorted_vectors

# The sizes of the networks, in vectors. One of 16 doubles the time to compile, and is no faster.
_NETWORKS = (2, 4, 8)
# A network reads and writes up to this many bytes past its range, which the buffers must have.
SLACK_BYTES = _NETWORKS[-1] * 64
# Samples choose the pivots of this many levels.
_SAMPLED_LEVELS = 48
_GOLDEN = 0x9E3779B97F4A7C15


def greatest(t: T) -> int:
    return (1 << t.bits - 1) - 1


def vector_lanes(t: T) -> int:
    return processor().vector_bytes * 8 // t.bits


def _has_table() -> bool:
    """Whether lanes are moved together by AVX2's permutation, as a table says."""
    target = processor()
    return target.is_x86 and target.vector_bytes == 32 and not target.free_masks and has("fma")


def packing_lanes(t: T) -> int:
    """Return how many elements `packed` takes at a time."""
    return vector_lanes(t) if processor().free_masks or _has_table() else 1


def new_table(k: IRFunction, t: T) -> V:
    """Return what `packed` needs: for each mask, a hexadecimal digit for each 32 bits of the result."""
    if not _has_table():
        return k.value(0, PTR)
    lanes, words = vector_lanes(t), t.bits // 32
    entries = []
    for mask in range(1 << lanes):
        order = sorted(range(lanes), key=lambda lane: not mask >> lane & 1)
        digits = [lane * words + i for lane in order for i in range(words)]
        entries.append(sum(digit << 4 * i for i, digit in enumerate(digits)))
    table = k.alloca(I32, len(entries), 32)
    table.store(k.vector(entries, I32))
    return table


def packed(table: V, x: V, mask: V) -> V:
    """Move the lanes that a mask picks to the front. Without AVX-512, the others follow them."""
    k, t = x.k, x.t
    if t.lanes == 1:
        return x
    if not _has_table():
        return k.call(f"llvm.x86.avx512.mask.compress.{t.mangled}", t, x, x, mask)  # type: ignore[no-any-return]
    digits = table.at(mask.bits_as(T("u", t.lanes)).to(I64), I32).load(I32)
    order = digits >> k.vector(range(0, 32, 4), I32)
    return k.call("llvm.x86.avx2.permd", order.t, x.bits_as(I32), order).bits_as(t.scalar)  # type: ignore[no-any-return]


def count_of(condition: V, within: V | None = None) -> V:
    mask = condition if within is None else condition & within
    if mask.t.lanes == 1:
        return mask.to(I64)
    return mask.k.intrinsic("ctpop", mask.bits_as(T("u", mask.t.lanes)).to(I64))


def each_vector(k: IRFunction, length: V, lanes: int, body: Callable[[Int, int, V | None], None]) -> None:
    """Write `body(start, lanes, mask)` for whole vectors, and then for the rest: masked, or one by one."""
    whole = length & -lanes
    with k.loop(0, whole, lanes) as i:
        body(i, lanes, None)
    if lanes > 1 and processor().free_masks:
        with k.when(whole < length):
            body(whole, lanes, k.first_lanes(length - whole, lanes))
    elif lanes > 1:
        with k.loop(whole, length) as i:
            body(i, 1, None)


def scattered(k: IRFunction, number: Int, limit: V) -> V:
    """Return an index below a positive limit, which for successive numbers follows no period."""
    wide = T("u", 128)
    return ((k.value(number) * _GOLDEN).to(U64).to(wide) * limit.to(wide) >> 64).to(I64)


def sort(t: T, table: V, keys: V, spare: V, length: Int, wanted: Int, may_overrun: bool) -> None:
    """Put the `wanted` least keys at their start, in order. The others are lost, and perhaps the slack."""
    k = table.k
    bounds = k.value(~greatest(t), t), k.value(greatest(t), t)
    with k.when(k.value(length) > _NETWORKS[-1] * vector_lanes(t)) as otherwise:
        k.call(f"tr_quicksort{t.bits}", None, table, keys, spare, keys, length, wanted, *bounds, 0)
        otherwise()
        k.call(f"tr_sort_network{t.bits}", None, keys, keys, length, k.value(may_overrun, BOOL))


def _store(target: V, vectors: Sequence[V], masks: Sequence[V | None]) -> None:
    for i, (x, mask) in enumerate(zip(vectors, masks)):
        place = target.at(i * x.t.lanes, x.t)
        if mask is None or processor().free_masks:
            x.k.store(place, x, mask)
        else:
            place.store(x.k.select(mask, x, place.load(x.t)))


def _define_networks(module: IRModule, t: T) -> None:
    with module.function(f"tr_sort_network{t.bits}", None, PTR, PTR, I64, BOOL) as k:
        (source, target, length, may_overrun), vector = k.parameters, t.times(lanes := vector_lanes(t))
        ranks, limit = k.vector(range(lanes), t), length.to(t)
        for count in _NETWORKS:
            with k.when(length <= count * lanes):
                # The next smaller network would have done if the first half were not full.
                full = count // 2 if count != _NETWORKS[0] else 0
                masks = [None if i < full else ranks < limit - i * lanes for i in range(count)]
                given = []
                for i, mask in enumerate(masks):
                    x = source.at(i * lanes, t).load(vector)
                    given.append(x if mask is None else k.select(mask, x, greatest(t)))
                results = sorted_vectors(given)
                # A load soon after would have to wait for a masked store to reach the cache.
                with k.when(may_overrun) as otherwise:
                    _store(target, results, [None] * count)
                    otherwise()
                    _store(target, results, masks)
                k.ret()


def _median(a: V, b: V, c: V) -> V:
    k = a.k
    return k.intrinsic("smax", k.intrinsic("smin", a, b), k.intrinsic("smin", k.intrinsic("smax", a, b), c))


def _pivot(k: IRFunction, t: T, keys: V, length: V, level: V) -> V:
    step = (length.to(U64) // 9).to(I64)
    first = keys.at(scattered(k, length + level, step), t)
    samples = [first.at(step * i, t).load(t) for i in range(9)]
    return _median(*(_median(*samples[i::3]) for i in range(3)))


def _partition(k: IRFunction, table: V, source: V, target: V, length: V, pivot: V) -> V:
    """Copy the keys below a pivot to the start, and the others to the end. Return how many are below."""
    t, lanes = pivot.t, packing_lanes(pivot.t)
    low, high, rest = k.slot(0), k.slot(length), length & lanes - 1

    def step(start: Int, lanes: int, mask: V | None) -> None:
        x = k.load(source.at(start, t), t.times(lanes), mask)
        is_below = x < pivot if mask is None else (x < pivot) & mask
        below, in_order = count_of(is_below), packed(table, x, is_below)
        above = (lanes if mask is None else rest) - below
        # What is stored beyond them falls between the two ends, which are at least a vector apart.
        target.at(low.get(), t).store(in_order)
        if lanes > 1 and processor().free_masks:
            others = packed(table, x, ~is_below if mask is None else ~is_below & mask)
            first = ((1 << above) - 1).to(T("u", lanes)).bits_as(is_below.t.scalar)
            k.store(target.at(high.get() - above, t), others, first)
        else:
            target.at(high.get() - lanes, t).store(in_order)
        low.set(low.get() + below)
        high.set(high.get() - above)

    if lanes > 1 and processor().free_masks:
        step(0, lanes, k.first_lanes(rest, lanes))
    elif lanes > 1:
        with k.loop(0, rest) as i:
            step(i, 1, None)
    with k.loop(rest, length, lanes) as i:
        step(i, lanes, None)
    return low.get()


def _define(module: IRModule, t: T) -> None:
    _define_networks(module, t)
    name = f"tr_quicksort{t.bits}"
    # The target is the source or the other buffer. No key is outside the bounds.
    with module.function(name, None, PTR, PTR, PTR, PTR, I64, I64, t, t, I64) as k:
        table, source, other, target, length, wanted, low, high, level = k.parameters
        with k.when(low.eq(high), rare=True):
            k.copy(target, source, length * (t.bits // 8))
            k.ret()
        middle = (low >> 1) + (high >> 1) + 1
        pivot = k.select(level < _SAMPLED_LEVELS, _pivot(k, t, source, length, level), middle)
        pivot = k.intrinsic("smax", pivot, low + 1)
        below = _partition(k, table, source, other, length, pivot)
        for start, count, bounds in (0, below, (low, pivot - 1)), (below, length - below, (pivot, high)):
            buffers = other.at(start, t), source.at(start, t), target.at(start, t)
            k.return_if(wanted <= start)
            with k.when(count > _NETWORKS[-1] * vector_lanes(t)) as otherwise:
                k.call(name, None, table, *buffers, count, wanted - start, *bounds, level + 1)
                otherwise()
                k.call(f"tr_sort_network{t.bits}", None, buffers[0], buffers[2], count, k.value(False, BOOL))


for _t in I32, I64:
    linker.library(functools.partial(_define, t=_t), f"tr_quicksort{_t.bits}", f"tr_sort_network{_t.bits}")
