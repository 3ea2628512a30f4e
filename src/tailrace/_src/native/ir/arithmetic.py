"""Elementwise primitives as expressions. Half-precision and complex ones become float32 and real ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.complex_functions import FUNCTIONS, Part
from tailrace._src.native.ir.expr import Expr, make
from tailrace._src.primitives.math.reductions import identity_of

_COMPARISONS = ("equal", "not_equal", "less", "less_equal")
_COMPLEX_ARITHMETIC = "add subtract multiply negative absolute sign equal not_equal real imag conj"
COMPLEX_OPS = frozenset([*_COMPLEX_ARITHMETIC.split(), "select", "cast", "bitcast", *FUNCTIONS])


def is_half(dtype: DType) -> bool:
    return dtype.kind == "f" and dtype.size == 2


def number(value: Any, dtype: DType) -> Expr:
    """A constant, from a Python or NumPy number."""
    array = np.asarray(value, dtype.numpy)
    if is_half(dtype) or dtype.is_complex:
        return ex.constant(int.from_bytes(array.tobytes(), "little"), dtype)
    return ex.constant(array.item(), dtype)


def identity(combine: str, dtype: DType) -> Expr:
    """What a reduction of no elements gives."""
    return number(identity_of(combine, dtype), dtype)


def cast(x: Expr, dtype: DType) -> Expr:
    if x.dtype is dtype:
        return x
    if x.op == "constant" and x.dtype.kind == "i" and dtype is dtypes.int64:
        return ex.constant(x.number, dtype)
    if dtype.is_complex:
        parts = _parts(x) if x.dtype.is_complex else (x, number(0, x.dtype))
        return make("make_complex", dtype, *(cast(part, dtype.real_dtype) for part in parts))
    if x.dtype.is_complex:
        return cast(_parts(x)[0], dtype)
    # NumPy rounds float64 to float16 in one step.
    direct = dtypes.float32 in (x.dtype, dtype) or (x.dtype is dtypes.float64 and dtype is dtypes.float16)
    if (is_half(x.dtype) or is_half(dtype)) and not direct:
        x = cast(x, dtypes.float32)
    return make("cast", dtype, x)


def operate(name: str, *args: Expr) -> Expr:
    """Apply the elementwise primitive of this name."""
    dtype = args[-1].dtype
    if name == "select":
        return ex.select(*args)
    if is_half(dtype) and name in ("maximum", "minimum"):
        return _half_extreme(name, *args)
    if is_half(dtype):
        wide = operate(name, *(cast(x, dtypes.float32) for x in args))
        return wide if name in _COMPARISONS else cast(wide, dtype)
    if dtype.is_complex and name in FUNCTIONS:
        real, imag = FUNCTIONS[name](*(Part(part) for z in args for part in _parts(z)))
        return make("make_complex", dtype, real.expr, imag.expr)
    if dtype.is_complex:
        return _complex(name, dtype, *args)
    if name == "make_complex":
        return make(name, dtypes.complex64 if dtype is dtypes.float32 else dtypes.complex128, *args)
    if dtype is dtypes.bool_ and name in ("maximum", "minimum"):
        name = "bitwise_or" if name == "maximum" else "bitwise_and"
    return make(name, dtypes.bool_ if name in _COMPARISONS else dtype, *args)


def _half_extreme(name: str, a: Expr, b: Expr) -> Expr:
    """NaN wins. Of two zeros NumPy gives the first float16 and the second bfloat16, on every processor."""
    if a.dtype is dtypes.float16:
        a, b = b, a
    wins = operate("less", b, a) if name == "maximum" else operate("less", a, b)
    return ex.select(operate("bitwise_or", wins, operate("not_equal", a, a)), a, b)


def _parts(z: Expr) -> tuple[Expr, Expr]:
    if z.op == "make_complex":
        return z.args
    if z.op == "constant":
        real, imag = np.frombuffer(z.number.to_bytes(z.dtype.size, "little"), z.dtype.real_dtype.numpy)
        return number(real, z.dtype.real_dtype), number(imag, z.dtype.real_dtype)
    return make("real", z.dtype.real_dtype, z), make("imag", z.dtype.real_dtype, z)


def _complex(name: str, dtype: DType, z: Expr, w: Expr | None = None) -> Expr:
    (a, b), (c, d) = _parts(z), _parts(w or z)
    op, zero = operate, number(0, a.dtype)

    def mul(x: Expr, y: Expr) -> Expr:
        return op("multiply", x, y)

    match name:
        case "real" | "imag":
            return a if name == "real" else b
        case "absolute":
            return op("hypot", a, b)
        case "equal" | "not_equal":
            return op("bitwise_and" if name == "equal" else "bitwise_or", op(name, a, c), op(name, b, d))
        case "add" | "subtract":
            parts = op(name, a, c), op(name, b, d)
        case "negative":
            parts = op(name, a), op(name, b)
        case "conj":
            parts = a, op("negative", b)
        case "multiply":
            parts = op("subtract", mul(a, c), mul(b, d)), op("add", mul(a, d), mul(b, c))
        case _:
            assert name == "sign"
            size = op("hypot", a, b)
            size = ex.select(op("equal", size, zero), number(1, a.dtype), size)
            parts = op("divide", a, size), op("divide", b, size)
    return make("make_complex", dtype, *parts)
