"""Complex numbers. ONNX computes with none, so such a tensor is a real one with a last axis of two."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.graph import Node
from tailrace._src.core.tensor import Array
from tailrace._src.formats.onnx.operators import RULES, Sizes
from tailrace._src.formats.onnx.scope import ABSENT, InexpressibleError, NodeArg, Scope
from tailrace._src.primitives.math import elementwise as ew

# For these the real rule serves, once the attributes cover the last axis.
_LAST_AXIS = {"shape": 2, "start": 0, "step": 1}
_LINEAR = """
    add subtract negative dim reshape broadcast refine sum_to slice update_slice concat gather scatter reduce
    cumulative operator require list_put list_get
""".split()


def apply(g: Scope, node: Node, operands: Sequence[Any], attrs: dict[str, Any]) -> Any:
    """Translate a node that has a complex operand or result."""
    name = node.primitive.name
    if node.primitive is ew.CAST:
        return _cast(g, operands[0], node.operands[0].dtype, attrs["dtype"])
    if name in _LINEAR and attrs.get("combine", "add") in ("add", "set"):
        longer = {key: (*attrs[key], last) for key, last in _LAST_AXIS.items() if key in attrs}
        return RULES[name](g, *operands, **attrs | longer)
    if name not in _OWN:
        raise InexpressibleError("of complex numbers has no ONNX operator")
    return _OWN[name](g, *operands, **attrs)


def _real(g: Scope, z: NodeArg) -> NodeArg:
    return g("Gather", z, g.constant(0), axis=-1)


def _imag(g: Scope, z: NodeArg) -> NodeArg:
    return g("Gather", z, g.constant(1), axis=-1)


def _pair(g: Scope, x: NodeArg, y: NodeArg) -> NodeArg:
    x, y = g("Unsqueeze", x, [-1]), g("Unsqueeze", y, [-1])
    return g("Where", g.constant([True, False], dtypes.bool_), x, y)


def _from_real(g: Scope, x: NodeArg) -> NodeArg:
    return _pair(g, x, g.constant(0, x.dtype))


def _conj(g: Scope, z: NodeArg) -> NodeArg:
    return g("Mul", z, g.constant([1, -1], z.dtype))


def _constant(g: Scope, value: Array, dtype: DType) -> NodeArg:
    return g.constant(np.stack([value.real, value.imag], -1), dtype.real_dtype)


def _cast(g: Scope, x: NodeArg, old: DType, new: DType) -> NodeArg:
    if old.is_complex:
        return g.cast(x if new.is_complex else _real(g, x), new.real_dtype)
    return _from_real(g, g.cast(x, new.real_dtype))


def _product(op: str, g: Scope, a: NodeArg, b: NodeArg) -> NodeArg:
    (p, q), (r, s) = ((_real(g, z), _imag(g, z)) for z in (a, b))
    return _pair(g, g("Sub", g(op, p, r), g(op, q, s)), g("Add", g(op, p, s), g(op, q, r)))


def _magnitude(g: Scope, z: NodeArg) -> NodeArg:
    """Scaling keeps the squares from overflowing or vanishing."""
    x, y = g("Abs", _real(g, z)), g("Abs", _imag(g, z))
    high = g("Max", x, y)
    ratio = g("Where", g("Equal", x, y), 1, g("Div", g("Min", x, y), high))
    return g("Mul", high, g("Sqrt", g("Add", g("Mul", ratio, ratio), 1)))


def _divide(g: Scope, a: NodeArg, b: NodeArg) -> NodeArg:
    size = g("Unsqueeze", _magnitude(g, b), [-1])
    return g("Div", _product("Mul", g, a, _conj(g, g("Div", b, size))), size)


def _sign(g: Scope, z: NodeArg) -> NodeArg:
    size = g("Unsqueeze", _magnitude(g, z), [-1])
    return g("Div", z, g("Where", g("Equal", size, 0), 1, size))


def _exp(g: Scope, z: NodeArg) -> NodeArg:
    size, angle = g("Exp", _real(g, z)), _imag(g, z)
    return _pair(g, g("Mul", size, g("Cos", angle)), g("Mul", size, g("Sin", angle)))


def _equal(g: Scope, a: NodeArg, b: NodeArg) -> NodeArg:
    same = g("Equal", a, b)
    return g("And", _real(g, same), _imag(g, same))


def _pad(g: Scope, z: NodeArg, value: NodeArg, low: Sizes, high: Sizes) -> NodeArg:
    return _pair(g, *(RULES["pad"](g, part(g, z), part(g, value), low, high) for part in (_real, _imag)))


def _transform(g: Scope, z: NodeArg, axes: range, inverse: bool, scaled: bool) -> NodeArg:
    """The axes count from the end, where the pairs are."""
    # onnxruntime's own inverse is scaled in float32, whatever the dtype.
    z = _conj(g, z) if inverse else z
    for axis in axes:
        count = g.cast(g.dim(z, axis), z.dtype)
        # It also wants a batch.
        z = g("Squeeze", g("DFT", g("Unsqueeze", z, [0]), ABSENT, g.constant(axis)), [0])
        z = g("Div", z, count) if scaled else z
    return _conj(g, z) if inverse else z


def _rfft(g: Scope, x: NodeArg, rank: int, scaled: bool) -> NodeArg:
    bins = g("Add", g("Div", g.dim(x, -1), 2), 1)
    half = g(
        "Slice", _transform(g, _from_real(g, x), range(-2, -1), False, scaled), [0], g.vector([bins]), [-2]
    )
    return _transform(g, half, range(-rank - 1, -2), False, scaled)


def _irfft(g: Scope, z: NodeArg, length: Sizes, rank: int, scaled: bool) -> NodeArg:
    z, count = _transform(g, z, range(-rank - 1, -2), True, scaled), g.size(length[0])
    index = g("Range", 0, count, 1)
    mirror = g("Sub", count, index)
    full = g("Gather", z, g("Min", index, mirror), axis=-2)
    full = g("Where", g("Unsqueeze", g("Less", mirror, index), [-1]), _conj(g, full), full)
    return _real(g, _transform(g, full, range(-2, -1), True, scaled))


_OWN: dict[str, Callable[..., Any]] = {
    "constant": _constant,
    "make_complex": _pair,
    "real": _real,
    "imag": _imag,
    "conj": _conj,
    "absolute": _magnitude,
    "sign": _sign,
    "exp": _exp,
    "multiply": lambda g, a, b: _product("Mul", g, a, b),
    "matmul": lambda g, a, b, batch, inner: _product("MatMul", g, a, b),
    "divide": _divide,
    "equal": _equal,
    "not_equal": lambda g, a, b: g("Not", _equal(g, a, b)),
    "select": lambda g, condition, a, b: g("Where", g("Unsqueeze", condition, [-1]), a, b),
    "transpose": lambda g, z, perm: g("Transpose", z, perm=[*perm, len(perm)]),
    "pad": _pad,
    "list_get_or_zeros": lambda g, items, index, shape, dtype: RULES["list_get_or_zeros"](
        g, items, index, (*shape, 2), dtype.real_dtype
    ),
    "fft": lambda g, z, rank, inverse, scaled: _transform(g, z, range(-rank - 1, -1), inverse, scaled),
    "rfft": _rfft,
    "irfft": _irfft,
}
