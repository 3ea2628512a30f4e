"""The arithmetic of expressions, on scalars and on vectors of any number of lanes.

Lanes past the end of an array hold garbage, so nothing here traps or is undefined for any input.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.native.codegen.math import casts, draws, lanewise, special, vecmath
from tailrace._src.native.codegen.wide_lanes import interleaved
from tailrace._src.native.ir.arithmetic import COMPLEX_OPS
from tailrace._src.native.jit.builder import BOOL, F32, F64, I8, I32, U64, IRFunction, T, V
from tailrace._src.native.jit.target import has, processor
from tailrace._src.primitives.math.draws import ALGORITHMS

_LIBM_NAMES = "exp expm1 log log1p sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh erf erfc"
_LIBM = frozenset([*_LIBM_NAMES.split(), "hypot"])


def storage_type(dtype: DType) -> T:
    """Return the type of an element in memory. What the processor cannot compute with is plain bits."""
    if dtype.kind in "so":
        return U64
    if dtype.kind == "b":
        return I8
    is_bits = dtype.kind == "c" or (dtype.kind == "f" and dtype.size == 2)
    return T("u" if is_bits else dtype.kind, 8 * dtype.size)


def value_type(dtype: DType) -> T:
    """Return the type of an element in a register."""
    return BOOL if dtype.kind == "b" else storage_type(dtype)


def from_storage(v: V, dtype: DType) -> V:
    return v.ne(0) if dtype.kind == "b" else v


def to_storage(v: V, dtype: DType) -> V:
    return v.to(I8) if dtype.kind == "b" else v


def supports(op: str, dtype: DType) -> bool:
    """Whether the elementwise primitive of this name can be compiled for operands of this dtype."""
    if op == "select" or op in ALGORITHMS:
        return True
    if dtype.kind in "so":
        return False
    if dtype.kind == "c":
        return op in COMPLEX_OPS
    if op in ("cast", "bitcast"):
        return True
    if dtype.kind != "f":
        return op in _INTEGER
    return op in _FLOAT or op in _LIBM or op in special.FUNCTIONS or op == "make_complex"


def compute(k: IRFunction, op: str, dtype: DType, operand_dtypes: Sequence[DType], args: Sequence[V]) -> V:
    """Emit the operation `op` of an expression whose result has this dtype."""
    x = args[0]
    match op:
        case "select":
            return k.select(*args)
        case "cast":
            return casts.cast(x, operand_dtypes[0], dtype)
        case "bitcast":
            return x.bits_as(storage_type(dtype))
        case "make_complex":
            pairs = interleaved(*args)
            return (
                pairs if dtype is dtypes.complex128 and x.t.lanes > 1 else pairs.bits_as(storage_type(dtype))
            )
        case "real" | "imag":
            pairs = x.bits_as(storage_type(dtype))
            return pairs.shuffle(range(1 if op == "imag" else 0, pairs.t.lanes, 2))
    if op in ALGORITHMS:
        return draws.draw(op, lambda name, y: compute(y.k, name, dtype, [dtype], [y]), *args)
    if operand_dtypes[0] not in (dtypes.float32, dtypes.float64):
        return _INTEGER[op](*args)
    function = _FLOAT.get(op) or special.FUNCTIONS.get(op)
    return function(*args) if function else vecmath.apply(op, *args)


def _intrinsic(name: str) -> Callable[..., V]:
    return lambda *args: args[0].k.intrinsic(name, *args)


def _repeated_product(x: V, count: int) -> V:
    if count <= 1:
        return x if count else x.k.value(1, x.t)
    root = _repeated_product(x, count // 2)
    return root * root * x if count % 2 else root * root


# Integers.


def _integer_extreme(name: str) -> Callable[[V, V], V]:
    return lambda a, b: a.k.intrinsic(("s" if a.t.kind == "i" else "u") + name, a, b)


def _integer_absolute(x: V) -> V:
    if x.t.kind != "i":
        return x
    return x.k.call(f"llvm.abs.{x.t.mangled}", x.t, x, x.k.value(False, BOOL))  # type: ignore[no-any-return]


def _integer_sign(x: V) -> V:
    positive = _INTEGER["minimum"](x, 1)
    return _INTEGER["maximum"](positive, -1) if x.t.kind == "i" else positive


def _shift_count(count: V) -> V | int:
    if count.constant is not None:
        return min(max(int(count.constant), 0), count.t.bits - 1)
    return _INTEGER["minimum"](_INTEGER["maximum"](count, 0), count.t.bits - 1)


def _integer_floordiv(a: V, b: V) -> V:
    k, t = a.k, a.t
    n = 0 if b.constant is None else int(b.constant)
    if n > 0 and n & (n - 1) == 0:
        return a >> n.bit_length() - 1
    if n > 0 and t.kind == "i":
        # For a negative number, floor(a / n) is ~(~a / n).
        negative = a >> t.bits - 1
        return ((a ^ negative).to(T("u", t.bits)) // n).to(t.scalar) ^ negative
    if n > 0:
        return a // n
    if t.lanes > 1 and t.bits <= 32:
        # There is no vector division of integers. A wide enough float never rounds across a whole number.
        wide = F64 if t.bits == 32 else F32
        quotient = k.intrinsic("floor", a.to(wide) / b.to(wide))
        if t.bits < 32:
            return quotient.to(I32).to(t.scalar)
        # The sum has the quotient in its lowest bits, even that of the lowest int32 by -1.
        return (quotient + 1.5 * 2.0**52).bits_as(U64).to(t.scalar)
    if t.kind != "i":
        return a // k.select(b.eq(0), 1, b)
    safe = k.select((b + 1).to(T("u", t.bits)) < 2, 1, b)
    quotient, remainder = a // safe, a % safe
    quotient = quotient - (remainder.ne(0) & ((remainder ^ b) < 0)).to(t.scalar)
    return k.select(b.eq(-1), -a, quotient)


def _integer_floormod(a: V, b: V) -> V:
    n = 0 if b.constant is None else int(b.constant)
    return a & n - 1 if n > 0 and n & (n - 1) == 0 else a - _integer_floordiv(a, b) * b


def _integer_power(x: V, y: V) -> V:
    if y.constant is not None:
        return _repeated_product(x, int(y.constant))

    def body(x: V, y: V) -> V:
        k = x.k
        result, square, rest = k.slot(k.value(1, x.t)), k.slot(x), k.slot(y.to(T("u", y.t.bits)))
        with k.forever() as end:
            bits, factor = rest.get(), square.get()
            k.jump_if(~k.any(bits.ne(0)), end)
            result.set(result.get() * k.select((bits & 1).ne(0), factor, 1))
            square.set(factor * factor)
            rest.set(bits >> 1)
        return result.get()

    return lanewise.outlined(body, x, y)


# Floats.


def _float_extreme(name: str, beats: Callable[[V, V], V]) -> Callable[[V, V], V]:
    """As in NumPy, NaN wins. Of two zeros the second does on x86, while on Arm -0 is less than 0."""

    def extreme(a: V, b: V) -> V:
        if not processor().is_x86:
            return a.k.intrinsic(name, a, b)
        # `select(beats(a, b), a, b)` is one instruction, and passes on a NaN in `b`.
        if b.constant and b.constant == b.constant:
            a, b = b, a
        best = a.k.select(beats(a, b), a, b)
        return best if a.constant is not None and a.constant == a.constant else a.k.select(a.ne(a), a, best)

    return extreme


def _float_sign(x: V) -> V:
    return x.k.select(x > 0, 1, x.k.select(x < 0, -1, x + 0.0))


def _float_floormod(a: V, b: V) -> V:
    k = a.k
    if has("fma"):
        top, bottom = k.intrinsic("fabs", a), k.intrinsic("fabs", b)
        # While whole numbers are exact, this is at most 1 too large, and the remainder is exact too.
        count = k.intrinsic("floor", top / bottom)
        size = k.intrinsic("fma", -count, bottom, top)
        size = k.select(top < bottom, top, k.select(size < 0, size + bottom, size))
        huge = (count >= 2.0 ** (23 if a.t.bits == 32 else 52)) & b.ne(0)
        rest = lanewise.patched(k.intrinsic("copysign", size, a), huge, "fmod", a, b)
    else:
        rest = lanewise.libm("fmod", a, b)
    moved = k.select((rest < 0) ^ (b < 0), rest + b, rest)
    return k.select(rest.eq(0), k.intrinsic("copysign", 0, b), moved)


def _float_power(x: V, y: V) -> V:
    n = y.constant
    if n in (0, 1, 2, 3, 4):
        return _repeated_product(x, int(n))
    if n in (0.5, -1):
        # NumPy takes the same short cuts.
        return x.k.intrinsic("sqrt", x) if n > 0 else 1 / x
    if x.t.bits == 32 and n in range(-64, 65):
        product = _repeated_product(x.to(F64), abs(int(n)))
        return (product if n > 0 else 1 / product).to(F32)
    if n in (1.5, -0.5, -1.5):
        # Unlike a square root, a power ignores the sign of zero and of infinity.
        x = x.k.select(x.eq(-math.inf), math.inf, x + 0.0)
        root = x.k.intrinsic("sqrt", x)
        return x * root if n > 0 else 1 / root if n == -0.5 else 1 / x / root
    return vecmath.apply("power", x, y)


_COMMON: dict[str, Callable[..., V]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "equal": V.eq,
    "not_equal": V.ne,
    "less": operator.lt,
    "less_equal": operator.le,
}
# Booleans are integers of one bit.
_INTEGER: dict[str, Callable[..., V]] = {
    **_COMMON,
    "fma": lambda a, b, c: a * b + c,
    "floordiv": _integer_floordiv,
    "floormod": _integer_floormod,
    "power": _integer_power,
    "absolute": _integer_absolute,
    "sign": _integer_sign,
    "maximum": _integer_extreme("max"),
    "minimum": _integer_extreme("min"),
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "left_shift": lambda x, count: x << _shift_count(count),
    "right_shift": lambda x, count: x >> _shift_count(count),
}
_FLOAT: dict[str, Callable[..., V]] = {
    **_COMMON,
    **{name: _intrinsic(name) for name in ("floor", "ceil", "rint", "sqrt")},
    "fma": _intrinsic("fmuladd"),
    "divide": operator.truediv,
    "floordiv": lambda a, b: a.k.intrinsic("floor", a / b),
    "floormod": _float_floormod,
    "power": _float_power,
    "absolute": _intrinsic("fabs"),
    "sign": _float_sign,
    "maximum": _float_extreme("maximum", operator.gt),
    "minimum": _float_extreme("minimum", operator.lt),
}
