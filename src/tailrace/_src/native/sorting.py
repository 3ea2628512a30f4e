"""Native functions that find the order of a row of unsigned 64-bit keys. Ties keep their order."""

from __future__ import annotations

from tailrace._src.native import jit
from tailrace._src.native.ir import I64, PTR, U64, Module, T
from tailrace._src.native.plan import Sort

# A key in the high half and its position in the low half, so that one comparison breaks ties.
_PAIR = T("u", 128)


def _insertion(module: Module) -> None:
    with module.function("tr_sort_few", None, PTR, I64, PTR, I64) as k:
        keys, length, order, count = k.parameters
        best = k.alloca(I64, Sort.FEW + 1)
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


def _merging(module: Module) -> None:
    with module.function("tr_sort", None, PTR, I64, PTR, I64, PTR) as k:
        keys, length, order, count, scratch = k.parameters
        with k.loop(0, length) as i:
            scratch.at(i, _PAIR).store(keys[i].to(U64).to(_PAIR) << 64 | i.to(U64).to(_PAIR))
        source, target, width = k.slot(scratch), k.slot(scratch.at(length, _PAIR)), k.slot(1)
        with k.forever() as done:
            runs, merged, run = source.get(), target.get(), width.get()
            k.jump_if(run >= length, done)
            with k.loop(0, length, run * 2) as start:
                middle, end = k.min(start + run, length), k.min(start + run * 2, length)
                left, right = k.slot(start), k.slot(middle)
                # No branch depends on the keys, as half of such branches would be mispredicted.
                with k.forever() as drained:
                    i, j = left.get(), right.get()
                    k.jump_if(i.eq(middle) | j.eq(end), drained)
                    is_right = runs.at(j, _PAIR).load(_PAIR) < runs.at(i, _PAIR).load(_PAIR)
                    step = is_right.to(I64)
                    merged.at(i + j - middle, _PAIR).store(runs.at(i + ((j - i) & -step), _PAIR).load(_PAIR))
                    left.set(i + 1 - step)
                    right.set(j + step)
                first = k.select(left.get().eq(middle), right.get(), left.get())
                with k.loop(left.get() + right.get() - middle, end) as i:
                    rest = first + i - (left.get() + right.get() - middle)
                    merged.at(i, _PAIR).store(runs.at(rest, _PAIR).load(_PAIR))
            source.set(merged)
            target.set(runs)
            width.set(run * 2)
        with k.loop(0, count) as i:
            order[i] = source.get().at(i, _PAIR).load(_PAIR).to(I64)


jit.library(_insertion, "tr_sort_few")
jit.library(_merging, "tr_sort")
