"""Elementwise primitives, and the arithmetic on sizes that is followed through them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.graph import Node
from tailrace._src.core.primitive import Primitive
from tailrace._src.native.codegen import scalars
from tailrace._src.native.ir import arithmetic
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.arithmetic import number, operate
from tailrace._src.native.ir.expr import Expr
from tailrace._src.native.lower.effects import saying
from tailrace._src.native.lower.reductions import reduced
from tailrace._src.native.lower.state import Lowering, Value
from tailrace._src.native.lower.views import common_shape, spread
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import DIM

_ON_SIZES: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "floordiv": ex.floor_divide,
    "maximum": ex.larger,
    "minimum": ex.smaller,
    "select": ex.choose,
    "cast": lambda n: n,
}
_ON_CONDITIONS: dict[str, Callable[..., Expr]] = {
    "equal": ex.same,
    "not_equal": lambda a, b: ex.negation(ex.same(a, b)),
    "less": lambda a, b: ex.nonnegative(b - a - 1),
    "less_equal": lambda a, b: ex.nonnegative(b - a),
}
_LOGIC: dict[str, Callable[..., Expr]] = {
    "bitwise_and": ex.both,
    "bitwise_or": ex.either,
    "invert": ex.negation,
}
_SIZE_TYPES = (dtypes.int32, dtypes.int64)
# Arithmetic on sizes is followed up to this cost.
_MOST_FOLLOWED = 40


def is_native(node: Node) -> bool:
    """Whether generated code can do an elementwise node."""
    moves_bits = node.primitive in (ew.SELECT, ew.CAST, ew.BITCAST)
    return moves_bits or scalars.supports(node.primitive.name, node.operands[-1].dtype)


def lower(lo: Lowering, *operands: Value, dtype: DType | None = None) -> Value:
    primitive, name = lo.node.primitive, lo.node.primitive.name
    shape = common_shape(lo, [x.shape for x in operands])
    if primitive.checks_values and operands[1].dtype.is_integer:
        _check_right_operand(lo, primitive, operands[1])
    if primitive is ew.CAST and dtype is dtypes.int32:
        _check_dimension(lo, operands[0])
    args = [spread(lo, x, shape) for x in operands]
    if dtype is not None:
        expr = arithmetic.cast(args[0], dtype) if primitive is ew.CAST else ex.make("bitcast", dtype, args[0])
    else:
        expr = _fused(primitive, operands, args) or operate(name, *args)
    result = Value(expr.dtype, shape, expr, known=None if shape else _known(name, operands, expr.dtype))
    if type(result.known) is Expr and result.known.op == "constant":
        result.expr = result.known
    return result


def _fused(primitive: Primitive, operands: Sequence[Value], args: Sequence[Expr]) -> Expr | None:
    """Round a product and a sum once, if nothing else sees the product."""
    if primitive in (ew.add, ew.subtract) and args[0].dtype in (dtypes.float32, dtypes.float64):
        for i in (1, 0):
            if operands[i].is_lone_product and args[i].op == "multiply":
                (a, b), c = args[i].args, args[1 - i]
                if primitive is ew.subtract:
                    a, c = (_negated(a), c) if i else (a, _negated(c))
                return ex.make("fma", c.dtype, a, b, c)
    return None


def _negated(x: Expr) -> Expr:
    return number(-x.number, x.dtype) if x.op == "constant" else operate("negative", x)


def _known(name: str, operands: Sequence[Value], dtype: DType) -> Any:
    args = [x.known for x in operands]
    for i, x in enumerate(operands):
        if x.expr.op == "constant" and x.dtype in (*_SIZE_TYPES, dtypes.bool_):
            args[i] = x.expr if x.dtype is dtypes.bool_ else x.expr.number
    if any(arg is None for arg in args):
        return None
    last = operands[-1].dtype
    if last is dtypes.bool_:
        return _LOGIC[name](*args) if name in _LOGIC else None
    # Indices do not wrap around. So a symbol that stands for data, which may, is not followed further.
    if any(_holds_data(arg) for arg in args) or sum(getattr(arg, "cost", 0) for arg in args) > _MOST_FOLLOWED:
        return None
    if name in _ON_SIZES and dtype in _SIZE_TYPES and last in _SIZE_TYPES:
        size = _ON_SIZES[name](*args)
        # A size times a large number is no size but a hash, which may count on wrapping around.
        most, terms = 2 ** (4 * dtype.size), ex.terms_of(size).items()
        return size if all(abs(n) <= (most if factors else dtype.max) for factors, n in terms) else None
    return _ON_CONDITIONS[name](*args) if name in _ON_CONDITIONS and last is dtypes.int64 else None


def _holds_data(index: Any) -> bool:
    terms = index.terms if type(index) is ex.Poly else {}
    return any(atom.op == "symbol" and not atom.nonnegative for factors in terms for atom in factors)


def _check_dimension(lo: Lowering, x: Value) -> None:
    """Fail, as eager mode does, if `tf.shape` would wrap a dimension around."""
    source = lo.node.operands[0]._node
    if source is not None and source.primitive is DIM and x.known is not None:
        message = "shape: {} does not fit in int32. Pass `out_type=tf.int64`."
        lo.guard([ex.nonnegative(dtypes.int32.max - x.known)], saying(message), [x.known])


def _check_right_operand(lo: Lowering, primitive: Primitive, y: Value) -> None:
    if primitive is ew.power:
        test, message = "less_equal", "Integers to negative integer powers are not allowed"
        is_safe = y.dtype.is_unsigned or (y.expr.op == "constant" and y.expr.number >= 0)
    else:
        test, message = "not_equal", "Integer division by zero"
        is_safe = y.expr.op == "constant" and y.expr.number != 0
    if not is_safe:
        lo.before_reuse(y)
        fine = Value(dtypes.bool_, y.shape, operate(test, number(0, y.dtype), y.expr))
        lo.guard([reduced(lo, fine, range(len(y.shape)), "minimum").expr], saying(message))
