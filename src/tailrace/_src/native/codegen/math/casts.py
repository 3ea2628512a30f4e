"""Conversions between real dtypes, as NumPy does them. Half-precision values are held as their bits."""

from __future__ import annotations

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.native.jit.builder import F32, F64, I32, I64, T, V
from tailrace._src.native.jit.target import has, processor

F16, U16, U32 = T("f", 16), T("u", 16), T("u", 32)


def cast(x: V, old: DType, new: DType) -> V:
    """Convert each lane from one real or boolean dtype to another."""
    if old is new:
        return x
    if old is dtypes.float16:
        x = _from_float16(x)
    elif old is dtypes.bfloat16:
        x = (x.to(U32) << 16).bits_as(F32)
    if new is dtypes.bool_:
        return x.ne(0)
    if new is dtypes.float16:
        return _to_float16(_rounded_to_odd(x) if old is dtypes.float64 else x.to(F32))
    if new is dtypes.bfloat16:
        return _to_bfloat16(x.to(F32))
    t = T(new.kind, 8 * new.size)
    if old is dtypes.bool_ and new.kind == "f":
        return x.k.select(x, x.k.value(1, t), 0)
    return _to_integer(x, t) if old.kind == "f" != new.kind else x.to(t)


def _to_integer(x: V, t: T) -> V:
    """C leaves numbers out of range undefined. This gives what the processor's own instructions give."""
    k = x.k

    def convert(x: V, t: T) -> V:
        if processor().is_x86:
            limit = 2.0 ** (t.bits - 1)
            return k.select(k.intrinsic("fabs", x) < limit, x.to(t), -int(limit))
        t = t.times(x.t.lanes)
        name = f"llvm.fpto{'s' if t.kind == 'i' else 'u'}i.sat.{t.mangled}.{x.t.mangled}"
        return k.call(name, t, x)  # type: ignore[no-any-return]

    if t.bits < 32:
        return convert(x, I32).to(t)
    if t.kind == "i" or not processor().is_x86:
        return convert(x, t)
    if t.bits == 32:
        return convert(x, I64).to(t)
    high = x >= 2.0**63
    low = convert(k.select(high, x - 2.0**63, x), I64).to(t)
    return k.select(high, low ^ 1 << 63, low)


def _rounded_to_odd(x: V) -> V:
    """Narrow a float64 so that rounding the result to float16 is the same as rounding `x`."""
    bits, dropped = x.bits_as(I64), (1 << 29) - 1
    return ((bits | ((bits & dropped) + dropped)) & ~dropped).bits_as(F64).to(F32)


def _to_bfloat16(x: V) -> V:
    bits = x.bits_as(U32)
    rounded = bits + ((bits >> 16) & 1) + 0x7FFF
    return (x.k.select(x.ne(x), bits | 0x400000, rounded) >> 16).to(U16)


def _from_float16(h: V) -> V:
    if has("f16c"):
        return h.bits_as(F16).to(F32)
    k, bits = h.k, h.to(I32)
    size = bits & 0x7FFF
    normal = (size << 13) + k.select(size >= 0x7C00, k.value(224 << 23, I32), 112 << 23)
    subnormal = (size.to(F32) * 2.0**-24).bits_as(I32)
    return (k.select(size < 0x400, subnormal, normal) | (bits ^ size) << 16).bits_as(F32)


def _to_float16(x: V) -> V:
    if has("f16c"):
        return x.to(F16).bits_as(U16)
    k, bits = x.k, x.bits_as(I32)
    size = k.intrinsic("fabs", x)
    size_bits = size.bits_as(I32)
    normal = (size_bits + ((size_bits >> 13) & 1) + (0xFFF - (112 << 23))) >> 13
    # The last place of 0.5 is that of a subnormal float16, so the addition does the rounding.
    subnormal = (size + 0.5).bits_as(I32) - (126 << 23)
    result = k.select(size < 2.0**-14, subnormal, k.select(size < 65536, normal, 0x7C00))
    return (k.select(x.ne(x), 0x7E00, result) | (bits >> 16) & 0x8000).to(U16)
