"""Native functions that find the order of a row of unsigned 64-bit keys. Ties keep their order."""

from __future__ import annotations

from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I64, PTR, U64, IRFunction, IRModule, T, V

# A key in the high half and its position in the low half, so that one comparison breaks ties.
_PAIR, _BYTE = T("u", 128), T("u", 8)
# Up to this many positions are found by insertion. More need this many words of scratch for each key.
FEW, SCRATCH_WORDS = 16, 4
# Fewer pairs than this are merged instead.
_LEAST_FOR_BYTES = 96
# How many candidates gather between two sorts: for each position that is wanted, and at least.
_ROOM_FOR_EACH, _LEAST_ROOM = 3, 32


def _insertion(module: IRModule) -> None:
    with module.function("tr_sort_few", None, PTR, I64, PTR, I64) as k:
        keys, length, order, count = k.parameters
        best = k.alloca(I64, FEW + 1)
        with k.loop(0, k.select(count > 0, length, 0)) as i:
            key, place = keys[i].to(U64), k.slot(k.min(i, count))
            with k.forever() as placed:
                j = place.get()
                k.jump_if(j.eq(0), placed)
                k.jump_if(best[j - 1].to(U64) <= key, placed)
                with k.when(j < count):
                    best[j], order[j] = best[j - 1], order[j - 1]
                place.set(j - 1)
            with k.when(place.get() < count):
                best[place.get()], order[place.get()] = key, i


def _merge(k: IRFunction, source: V, length: V, spare: V) -> V:
    """Sort pairs, and return which of the two buffers they end up in."""
    current, other, width = k.slot(source), k.slot(spare), k.slot(1)
    with k.forever() as done:
        runs, merged, run = current.get(), other.get(), width.get()
        k.jump_if(run >= length, done)
        with k.loop(0, length, run * 2) as start:
            middle, end = k.min(start + run, length), k.min(start + run * 2, length)
            left, right = k.slot(start), k.slot(middle)
            # No branch depends on the keys, as half of such branches would be mispredicted.
            with k.forever() as drained:
                i, j = left.get(), right.get()
                k.jump_if(i.eq(middle) | j.eq(end), drained)
                step = (_pair(runs, j) < _pair(runs, i)).to(I64)
                merged.at(i + j - middle, _PAIR).store(_pair(runs, i + ((j - i) & -step)))
                left.set(i + 1 - step)
                right.set(j + step)
            first = k.select(left.get().eq(middle), right.get(), left.get())
            filled = left.get() + right.get() - middle
            with k.loop(filled, end) as i:
                merged.at(i, _PAIR).store(_pair(runs, first + i - filled))
        current.set(merged)
        other.set(runs)
        width.set(run * 2)
    return current.get()


def _by_bytes(k: IRFunction, source: V, length: V, spare: V) -> V:
    """The same, with a stable pass for each byte in which the keys differ."""
    current, other, varying, places = k.slot(source), k.slot(spare), k.slot(0), k.alloca(I64, 256)
    with k.loop(0, length) as i:
        varying.set(varying.get() | (source[2 * i + 1] ^ source[1]))
    with k.loop(0, 8) as byte, k.when(((varying.get() >> byte * 8) & 255).ne(0)):
        pairs, total = current.get(), k.slot(0)
        k.clear(places, 256 * 8)
        with k.loop(0, length) as i:
            digit = pairs.at(i * 16 + byte + 8).load(_BYTE).to(I64)
            places[digit] = places[digit] + 1
        with k.loop(0, 256) as digit:
            count, places[digit] = places[digit], total.get()
            total.set(total.get() + count)
        with k.loop(0, length) as i:
            digit = pairs.at(i * 16 + byte + 8).load(_BYTE).to(I64)
            other.get().at(places[digit], _PAIR).store(_pair(pairs, i))
            places[digit] = places[digit] + 1
        current.set(other.get())
        other.set(pairs)
    return current.get()


def _pair(pairs: V, index: V) -> V:
    return pairs.at(index, _PAIR).load(_PAIR)


def _general(module: IRModule) -> None:
    with module.function("tr_sort_pairs", PTR, PTR, I64, PTR) as k:
        with k.when(k.parameters[1] >= _LEAST_FOR_BYTES):
            k.ret(_by_bytes(k, *k.parameters))
        k.ret(_merge(k, *k.parameters))

    # Keeps only the keys that could still be among the first `count`, and sorts whenever those fill up.
    with module.function("tr_sort", None, PTR, I64, PTR, I64, PTR) as k:
        keys, length, order, count, pairs = k.parameters
        spare, room = pairs.at(length, _PAIR), k.max(count * _ROOM_FOR_EACH, _LEAST_ROOM)
        held, worst = k.slot(0), k.slot(-1, U64)
        with k.loop(0, k.select(count > 0, length, 0)) as i, k.when(keys[i].to(U64) <= worst.get()):
            pairs[2 * held.get()], pairs[2 * held.get() + 1] = i, keys[i]
            held.set(held.get() + 1)
            with k.when(held.get().eq(room), rare=True):
                k.copy(pairs, k.call("tr_sort_pairs", PTR, pairs, room, spare), count * 16)
                held.set(count)
                worst.set(pairs[2 * count - 1].to(U64))
        result = k.call("tr_sort_pairs", PTR, pairs, held.get(), spare)
        with k.loop(0, count) as i:
            order[i] = result[2 * i]


linker.library(_insertion, "tr_sort_few")
linker.library(_general, "tr_sort")
