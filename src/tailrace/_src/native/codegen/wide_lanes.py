"""Vectors of complex128. No processor has lanes that wide, so each number takes two lanes of float64.

A scalar is still one integer of 128 bits, as it is in memory.
"""

from __future__ import annotations

from tailrace._src.native.jit.builder import F64, V


def interleaved(a: V, b: V) -> V:
    k, lanes = a.k, a.t.lanes
    if lanes == 1:
        pair = k.splat(a, 2)
        return k.emit(pair.t, f"insertelement {pair}, {b}, i32 1")
    return a.shuffle([i // 2 + i % 2 * lanes for i in range(2 * lanes)], b)


def _count(z: V) -> int:
    return max(1, z.t.lanes // 2)


def _splat(z: V, count: int) -> V:
    return z if z.t.lanes > 1 else z.bits_as(F64).shuffle([0, 1] * count)


def _doubled(mask: V | None) -> V | None:
    if mask is None or mask.t.lanes == 1:
        return mask
    return mask.shuffle([i // 2 for i in range(2 * mask.t.lanes)])


def select(condition: V, z: V, w: V) -> V:
    count = max(condition.t.lanes, _count(z), _count(w))
    if count == 1:
        return z.k.select(condition, z, w)
    return z.k.select(_doubled(condition), _splat(z, count), _splat(w, count))


def load(address: V, count: int, mask: V | None) -> V:
    """Load numbers from one address on, or from an address each."""
    k = address.k
    if address.t.lanes == 1:
        return k.load(address, F64.times(2 * count), _doubled(mask))
    return interleaved(*(k.load(places, F64.times(count), mask) for places in _of_parts(address)))


def backwards(z: V) -> V:
    return z.shuffle([i ^ 1 for i in reversed(range(z.t.lanes))])


def store(address: V, z: V, count: int, mask: V | None) -> None:
    k, z = z.k, _splat(z, count)
    if address.t.lanes == 1:
        return k.store(address, z, _doubled(mask))
    for part, places in enumerate(_of_parts(address)):
        k.store(places, z.shuffle(range(part, 2 * count, 2)), mask)


def _of_parts(addresses: V) -> tuple[V, V]:
    return addresses, addresses.at(addresses.k.splat(addresses.k.value(1), addresses.t.lanes), F64)
