"""Instructions that multiply the two or four narrow numbers in each 32-bit lane, and add them all to it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.native.jit.builder import BF16, I32, T, V
from tailrace._src.native.jit.target import has, processor

_WORD_BYTES = 4
_BYTES = dtypes.int8, dtypes.uint8
_TOP_BITS = 0x80808080


class Narrow(NamedTuple):
    """The dtypes in which such an instruction gets the two operands of a product."""

    a: DType
    b: DType

    @property
    def group(self) -> int:
        """How many terms of the sum are one step."""
        return _WORD_BYTES // self.a.size

    @property
    def b_offset(self) -> int:
        """What is added to each element of `b`. Of two bytes, just one must be signed."""
        if self.a is not self.b or self.a not in _BYTES:
            return 0
        return 128 if self.b is dtypes.int8 else -128

    def prepared(self, words: V) -> V:
        """Add the offset to a vector of `b`."""
        return words ^ _TOP_BITS if self.b_offset else words

    def plus_product(self, total: V, x: V, y: V) -> V:
        k, bits = total.k, total.t.lanes * 32
        if self.a is dtypes.bfloat16:
            name, operands = "avx512bf16.dpbf16ps", [x.bits_as(BF16), y.bits_as(BF16)]
        elif self.a in _BYTES:
            name, operands = "avx512.vpdpbusd", [x, y] if self.a is dtypes.uint8 else [y, x]
        else:
            # LLVM knows this as `pmaddwd`, which every x86 processor has.
            wide = [z.bits_as(T("i", 16)).to(I32) for z in (x, y)]
            products, count = wide[0] * wide[1], 2 * total.t.lanes
            return total + (products.shuffle(range(0, count, 2)) + products.shuffle(range(1, count, 2)))
        return k.call(f"llvm.x86.{name}.{bits}", total.t, total, *operands)  # type: ignore[no-any-return]


def choices(a: DType, b: DType, total: DType) -> list[Narrow]:
    """Return the ways in which this processor can multiply such operands, the fastest first."""
    if not processor().is_x86:
        return []
    is_wide = processor().vector_bytes == 64
    if (a, b, total) == (dtypes.bfloat16, dtypes.bfloat16, dtypes.float32):
        return [Narrow(a, b)] if is_wide and has("avx512bf16") else []
    if total is not dtypes.int32 or not {a, b} <= {*_BYTES, dtypes.int16}:
        return []
    has_bytes = has("avx512vnni") if is_wide else has("avxvnni") and processor().vector_bytes == 32
    return [*[Narrow(a, b)] * (has_bytes and a in _BYTES and b in _BYTES), Narrow(dtypes.int16, dtypes.int16)]


def interleaved(rows: Sequence[V], t: T) -> V:
    """Put the same lane of some narrow vectors into one lane of type `t`."""
    bits = rows[0].t.bits
    first, *others = (row.to(T("u", bits)).to(I32) for row in rows)
    for i, row in enumerate(others, 1):
        first |= row << i * bits
    return first.bits_as(t.scalar)
