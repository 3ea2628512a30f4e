"""Rules for arithmetic, reductions, products, sorting and random numbers."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.core.types import broadcast_shapes
from tailrace._src.formats.graphdef.write.rules import RULES, rule, scalar, static, tf_op, tf_ops, vector
from tailrace._src.passes.decompose import is_plain_product
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import Size, broadcast_sizes, dims, product

_SAME_NAME = """acos acosh asin asinh atan atan2 atanh betainc ceil conj cos cosh dawsn equal erf erfc erfinv
    exp expm1 floor identity log maximum minimum ndtri not_equal reciprocal relu rint rsqrt sigmoid sign sin
    sinh softmax log_softmax softplus sqrt stop_gradient tan tanh left_shift right_shift polygamma zeta"""
_OPERATIONS = {name: name.title().replace("_", "") for name in _SAME_NAME.split()}
_OPERATIONS |= {
    name: f"Bessel{name.capitalize()}" for name in "i0 i0e i1 i1e j0 j1 k0 k0e k1 k1e y0 y1".split()
}
_OPERATIONS |= {
    "divide": "RealDiv",
    "floordiv": "FloorDiv",
    "floormod": "FloorMod",
    "gammaln": "Lgamma",
    "log1p": "Log1p",
    "multiply": "Mul",
    "negative": "Neg",
    "power": "Pow",
    "psi": "Digamma",
    "select": "SelectV2",
    "subtract": "Sub",
    "gammainc": "Igamma",
    "gammaincc": "Igammac",
    "gammainc_by_shape": "IgammaGradA",
}


def _direct(op: str, *operands: Tensor, **attrs: Any) -> Tensor:
    return tf_op(op, *operands, known=broadcast_shapes(*(x._type.shape for x in operands)), **attrs)


RULES.update({name: functools.partial(_direct, op) for name, op in _OPERATIONS.items()})
RULES["add"] = lambda x, y: _direct("Add" if x.dtype is dtypes.string else "AddV2", x, y)
RULES["real"] = lambda x: _direct("Real", x, Tout=x.dtype.real_dtype)
RULES["imag"] = lambda x: _direct("Imag", x, Tout=x.dtype.real_dtype)
RULES["invert"] = lambda x: _direct("LogicalNot" if x.dtype.is_bool else "Invert", x)
RULES["bitwise_and"] = lambda x, y: _direct("LogicalAnd" if x.dtype.is_bool else "BitwiseAnd", x, y)
RULES["bitwise_or"] = lambda x, y: _direct("LogicalOr" if x.dtype.is_bool else "BitwiseOr", x, y)
RULES["bitwise_xor"] = lambda x, y: _direct("NotEqual" if x.dtype.is_bool else "BitwiseXor", x, y)
RULES["bitcast"] = lambda x, dtype: _direct("Bitcast", x, type=dtype)


def _comparison(op: str, mirrored: str, x: Tensor, y: Tensor) -> Tensor:
    # `a > 0` was traced as `0 < a`.
    is_mirrored = static_value(x) is not None and static_value(y) is None
    return _direct(mirrored, y, x) if is_mirrored else _direct(op, x, y)


RULES["less"] = functools.partial(_comparison, "Less", "Greater")
RULES["less_equal"] = functools.partial(_comparison, "LessEqual", "GreaterEqual")


@rule("absolute")
def _absolute(x: Tensor) -> Tensor:
    if x.dtype.is_complex:
        return _direct("ComplexAbs", x, Tout=x.dtype.real_dtype)
    return x if x.dtype.is_unsigned else _direct("Abs", x)


@rule("make_complex")
def _make_complex(x: Tensor, y: Tensor) -> Tensor:
    return _direct("Complex", x, y, Tout=dtypes.complex64 if x.dtype is dtypes.float32 else dtypes.complex128)


@rule("cast")
def _cast(x: Tensor, dtype: DType) -> Tensor:
    if x.dtype.is_complex and not dtype.is_complex:
        return ew.cast(ew.real(x), dtype)
    return _direct("Cast", x, DstT=dtype, Truncate=False)


@rule("betainc")
def _betainc(*operands: Tensor) -> Tensor:
    # TensorFlow's broadcasts only scalars.
    if all(x._type.shape is not None for x in operands):
        shape = broadcast_sizes(*map(dims, operands))
        operands = tuple(ix.broadcast(x, shape) for x in operands)
    return _direct("Betainc", *operands)


@rule("gamma_draw")
def _gamma_draw(draw: Tensor, alpha: Tensor) -> Tensor:
    draw, fixed = ew.stop_gradient(draw), ew.stop_gradient(alpha)
    slope = ew.stop_gradient(_direct("RandomGammaGrad", fixed, draw))
    return draw + _direct("MulNoNan", slope, alpha - fixed)


@rule("reduce")
def _reduce(x: Tensor, axes: tuple[int, ...], combine: str) -> Tensor:
    if x.dtype.is_bool:
        op = "Any" if combine == "maximum" else "All"
    else:
        op = {"add": "Sum", "multiply": "Prod", "maximum": "Max", "minimum": "Min"}[combine]
    return tf_op(op, x, vector(axes), keep_dims=False)


@rule("argreduce")
def _argreduce(x: Tensor, axis: int, combine: str) -> Tensor:
    return tf_op("ArgMax" if combine == "maximum" else "ArgMin", x, scalar(axis), output_type=dtypes.int64)


@rule("cumulative")
def _cumulative(x: Tensor, axis: int, combine: str) -> Tensor | None:
    op = {"add": "Cumsum", "multiply": "Cumprod"}.get(combine)
    return tf_op(op, x, scalar(axis), exclusive=False, reverse=False) if op else None


@rule("matmul")
def _matmul(a: Tensor, b: Tensor, batch: int, inner: int) -> Tensor | None:
    if not is_plain_product(a, b, batch, inner):
        return None
    if rank_of(a) == 2:
        return tf_op("MatMul", a, b, transpose_a=False, transpose_b=False)
    return tf_op("BatchMatMulV2", a, b, adj_x=False, adj_y=False)


def _in_order(x: Tensor) -> Tensor:
    """Return signed integers that are in the order of `x`, with NaN as its largest value."""
    if x.dtype is dtypes.uint64:
        return ew.bitwise_xor(ew.bitcast(x, dtypes.int64), dtypes.int64.min)
    if not x.dtype.is_floating:
        return ew.cast(x, dtypes.int64)
    x = ew.stop_gradient(x if x.dtype.size > 2 else ew.cast(x, dtypes.float32))
    dtype = dtypes.int64 if x.dtype is dtypes.float64 else dtypes.int32
    size = ew.bitcast(x, dtype) & dtype.max
    return ew.select(x != x, dtype.max, ew.select(x < 0, -size, size))


@rule("argsort")
def _argsort(x: Tensor, count: Sequence[Size], descending: bool) -> Tensor:
    keys = _in_order(x) if descending else ew.invert(_in_order(x))
    _, order = tf_ops("TopKV2", keys, scalar(count[0]), sorted=True, index_type=dtypes.int32)
    return ew.cast(order, dtypes.int64)


@rule("search")
def _search(rows: Tensor, values: Tensor, right: bool) -> Tensor:
    op = "UpperBound" if right else "LowerBound"
    return tf_op(op, _in_order(rows), _in_order(values), out_type=dtypes.int64)


def _row_losses(op: str, logits: Tensor, labels: Tensor, shape: Sequence[Size]) -> Tensor:
    """TensorFlow's cross-entropies take a matrix."""
    if len(shape) == 2:
        return tf_op(op, logits, labels)
    rows = product(shape[:-1])
    labels = ix.reshape(labels, (rows, shape[-1]) if labels.dtype.is_floating else (rows,))
    losses = tf_op(op, ix.reshape(logits, (rows, shape[-1])), labels, known=static([rows]))
    return ix.reshape(losses, shape[:-1])


@rule("cross_entropy")
def _cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
    shape = broadcast_sizes(dims(labels), dims(logits))
    logits, labels = ix.broadcast(logits, shape), ix.broadcast(labels, shape)
    return _row_losses("SoftmaxCrossEntropyWithLogits", logits, labels, shape)


@rule("sparse_cross_entropy")
def _sparse_cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
    labels = labels if labels.dtype is dtypes.int32 else ew.cast(labels, dtypes.int64)
    return _row_losses("SparseSoftmaxCrossEntropyWithLogits", logits, labels, dims(logits))


def fresh_key(seeds: Sequence[int]) -> Tensor:
    """Return a random key from TensorFlow's own generator. Without seeds, each process draws other keys."""
    first, second = (seed % 2**63 for seed in seeds or (0, 0))
    bounds = convert(-(2**62), dtypes.int64), convert(2**62 - 1, dtypes.int64)
    key = tf_op("RandomUniformInt", vector([]), *bounds, seed=first, seed2=second, known=())
    return ew.cast(key, dtypes.uint64)
