"""Bitonic sorting of a few vectors, in registers.

Neighbouring ranks start in different registers, so most stages compare whole registers as they are. For any
other stage, pairs of registers first trade lanes. The ranks in a register always differ from those in any
other by one exclusive or, which is why the same pairing works for all.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tailrace._src.native.jit.builder import V


class _Register(NamedTuple):
    vector: V
    # The place in the sorted order that each lane stands for.
    ranks: list[int]


def sorted_vectors(vectors: Sequence[V]) -> list[V]:
    """Return the lanes of a power of two of vectors, at least two, in ascending order."""
    k, count, lanes = vectors[0].k, len(vectors), vectors[0].t.lanes
    registers = [_Register(x, list(range(i, count * lanes, count))) for i, x in enumerate(vectors)]
    stages = list(_stages(count * lanes))
    for number, partner in enumerate(stages):
        offset = partner if _leaves(registers[0], partner) else _spare_bit(registers, stages[number:])
        pairs, registers = list(_pairs(registers, offset)), []
        for a, b in pairs:
            lows = _without_bit(a, b, _top_bit(partner))
            highs = [rank ^ partner for rank in lows]
            x, y = _picked(a, b, lows), _picked(a, b, highs)
            registers += [
                _Register(k.intrinsic("smin", x, y), lows),
                _Register(k.intrinsic("smax", x, y), highs),
            ]
    # Each round brings ranks that differ in one more of the low bits into one register.
    while offset := next((bit for bit in _bits(lanes) if _leaves(registers[0], bit)), 0):
        pairs, registers = list(_pairs(registers, offset)), []
        for a, b in pairs:
            ranks = sorted(a.ranks + b.ranks)
            registers += [_Register(_picked(a, b, half), half) for half in (ranks[:lanes], ranks[lanes:])]
    return [_picked(x, x, sorted(x.ranks)) for x in sorted(registers, key=lambda x: x.ranks[0])]


def _bits(limit: int) -> list[int]:
    return [1 << i for i in range(limit.bit_length() - 1)]


def _top_bit(number: int) -> int:
    return 1 << number.bit_length() - 1


def _stages(length: int) -> Iterator[int]:
    """Yield for each stage the exclusive or of the ranks that it compares."""
    for half in _bits(length):
        yield 2 * half - 1
        yield from reversed(_bits(half))


def _leaves(register: _Register, offset: int) -> bool:
    """Whether the ranks at some exclusive or from those of a register are in another."""
    return register.ranks[0] ^ offset not in register.ranks


def _spare_bit(registers: Sequence[_Register], stages: Sequence[int]) -> int:
    """Of the bits that tell registers apart, return the one that a stage needs last."""
    needed = list(map(_top_bit, stages))
    bits = (bit for bit in _bits(len(registers) * len(registers[0].ranks)) if _leaves(registers[0], bit))
    return max(bits, key=lambda bit: needed.index(bit) if bit in needed else len(needed))


def _pairs(registers: Sequence[_Register], offset: int) -> Iterator[tuple[_Register, _Register]]:
    place = {rank: i for i, x in enumerate(registers) for rank in x.ranks}
    for i, x in enumerate(registers):
        if i < (j := place[x.ranks[0] ^ offset]):
            yield x, registers[j]


def _without_bit(a: _Register, b: _Register, bit: int) -> list[int]:
    """Return the ranks of two registers that lack a bit. Those of the first keep their lanes."""
    others = (rank for rank in b.ranks if not rank & bit)
    return [next(others) if rank & bit else rank for rank in a.ranks]


def _picked(a: _Register, b: _Register, ranks: list[int]) -> V:
    if ranks in (a.ranks, b.ranks):
        return a.vector if ranks == a.ranks else b.vector
    return a.vector.shuffle(list(map((a.ranks + b.ranks).index, ranks)), b.vector)
