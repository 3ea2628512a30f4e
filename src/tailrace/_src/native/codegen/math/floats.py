"""What the transcendental functions are built from: polynomials, and the exponents of floats."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from tailrace._src.native.jit.builder import I32, T, V
from tailrace._src.native.jit.target import processor

# By the width of the float.
FRACTION_BITS = {32: 23, 64: 52}
BIAS = {32: 127, 64: 1023}
# A sum stops at a term that is this much smaller, which leaves room for the terms after it.
NEGLIGIBLE = {32: 2.0**-30, 64: 2.0**-56}


def bits_of(x: V) -> V:
    return x.bits_as(T("u", x.t.bits))


def from_bits(bits: V) -> V:
    return bits.bits_as(T("f", bits.t.bits))


def magnitude(x: V) -> V:
    return x.k.intrinsic("fabs", x)


def with_sign(size: V, sign: V) -> V:
    return size.k.intrinsic("copysign", size, sign)


# Each of these two is one instruction, and passes a NaN on.
def at_most(x: V, limit: float) -> V:
    return x.k.select(x > limit, limit, x)


def at_least(x: V, limit: float) -> V:
    return x.k.select(x < limit, limit, x)


def where(mask: V, compute: Callable[[], V], otherwise: V, *, rare: bool = False) -> V:
    """Select between `compute()` and `otherwise`, but skip the code of the first if no lane wants it."""
    k = mask.k
    result = k.slot(otherwise)
    with k.when(k.any(mask), rare=rare):
        result.set(k.select(mask, compute(), otherwise))
    return result.get()


def repeat(step: Callable[..., Sequence[V]], wanted: V, *state: V) -> list[V]:
    """In each lane that is `wanted`, run `again, *state = step(*state)` until `again` is false."""
    k = wanted.k
    waiting, slots = k.slot(wanted), [k.slot(x) for x in state]
    with k.forever() as end:
        again, *following = step(*(slot.get() for slot in slots))
        for slot, x in zip(slots, following, strict=True):
            slot.set(k.select(waiting.get(), x, slot.get()))
        waiting.set(waiting.get() & again)
        k.jump_if(~k.any(waiting.get()), end)
    return [slot.get() for slot in slots]


def horner(x: V, coefficients: Sequence[Any]) -> V:
    """Evaluate a polynomial, given lowest power first, with the fewest instructions and roundings."""
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = x.k.fma(x, total, coefficient)
    return x.k.value(total, x.t)


def estrin(x: V, coefficients: Sequence[Any]) -> V:
    """Evaluate a polynomial with the shortest chain of dependent instructions."""
    if len(coefficients) <= 3:
        return horner(x, coefficients)
    return estrin(x * x, [horner(x, coefficients[i : i + 2]) for i in range(0, len(coefficients), 2)])


def polynomial(x: V, coefficients: Sequence[Any]) -> V:
    """Evaluate a long polynomial by `estrin`, but for the first terms, whose rounding matters most."""
    if len(coefficients) < 10:
        return horner(x, coefficients)
    return horner(x, [*coefficients[:2], estrin(x, coefficients[2:])])


def nearest(x: V, factor: float, offset: int = 0) -> tuple[V, V]:
    """Return the whole number nearest to `x * factor`, and an integer that ends in it plus `offset`."""
    # The last place of this number is 1, so adding it rounds.
    shift = 1.5 * 2.0 ** FRACTION_BITS[x.t.bits] + offset
    shifted = x.k.fma(x, factor, shift)
    return shifted - shift, bits_of(shifted)


def power_of_two(biased: V) -> V:
    """Return the float whose exponent field is the low end of this integer."""
    return from_bits(biased << FRACTION_BITS[biased.t.bits])


def scaled(x: V, n: V, twice_biased: V) -> V:
    """Return `x * 2**n`, rounded once. The operands come from `nearest`, with an offset of twice the bias."""
    if _has_avx512(x):
        return _avx512("scalef", x, n)
    # Each of two factors is a normal float, even if their product is not.
    half = twice_biased >> 1
    return x * power_of_two(half) * power_of_two(twice_biased - half)


def split(x: V) -> tuple[V, V]:
    """Return `m` in [0.75, 1.5) and `e` with `x = m * 2**e`.

    Where the logarithm of `x` is not finite, `e + log(m)` is that logarithm.
    """
    k, fraction_bits, bias = x.k, FRACTION_BITS[x.t.bits], BIAS[x.t.bits]
    if _has_avx512(x):
        # 3 picks the interval, 4 drops the sign of zero, and 8 gives NaN for a negative number.
        m = _avx512("getmant", x, control=3 | 4 | 8)
        return m, _avx512("getexp", x) - _avx512("getexp", m)
    subnormal, unit = x < 2.0 ** (1 - bias), 2.0**fraction_bits
    # The addition carries into the exponent from 1.5 up.
    half = 1 << fraction_bits - 1
    bits = bits_of(x * k.select(subnormal, k.value(unit, x.t), 1)) + half
    m = from_bits((bits & 2 * half - 1) + ((bias << fraction_bits) - half))
    e = from_bits(bits >> fraction_bits | (bias + fraction_bits) << fraction_bits)
    e = e - k.select(subnormal, k.value(unit + bias + fraction_bits, x.t), unit + bias)
    limit = k.select(x.eq(0), -math.inf, k.select(x < 0, math.nan, x))
    return m, k.select((x > 0) & (x < math.inf), e, limit)


def _has_avx512(x: V) -> bool:
    """The portable code gives the same bits, and serves for less than a whole register."""
    return processor().is_x86 and processor().vector_bytes == 64 and x.t.bits * x.t.lanes >= 128


def _avx512(name: str, *args: V, control: int | None = None) -> V:
    k, t = args[0].k, args[0].t
    width, lanes = t.bits * t.lanes, range(t.lanes)
    if width > 512:
        halves = lanes[: t.lanes // 2], lanes[t.lanes // 2 :]
        low, high = (_avx512(name, *(x.shuffle(half) for x in args), control=control) for half in halves)
        return low.shuffle(lanes, high)
    options = [] if control is None else [k.value(control, I32)]
    options += [args[0], k.value(-1, T("u", max(8, t.lanes)))]
    if width == 512:
        options.append(k.value(4, I32))  # The current rounding mode.
    intrinsic = f"llvm.x86.avx512.mask.{name}.p{'s' if t.bits == 32 else 'd'}.{width}"
    return k.call(intrinsic, t, *args, *options)  # type: ignore[no-any-return]
