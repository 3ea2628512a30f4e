"""ONNX nodes for the primitives on tensors. A rule is `rule(scope, *operands, **attrs)`."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.types import Dims
from tailrace._src.formats.export.model import Complaint
from tailrace._src.formats.onnx.scope import NOWHERE, InexpressibleError, NodeArg, Scope
from tailrace._src.primitives.nn.windows import Ints

Sizes: TypeAlias = Sequence[int | NodeArg]
RULES: dict[str, Callable[..., Any]] = {}


def rule(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return lambda function: RULES.setdefault(name, function)


def _direct(op: str, logical: str, g: Scope, *operands: NodeArg) -> NodeArg:
    return g(logical if operands[0].dtype is dtypes.bool_ else op, *operands)


_SAME_NAME = (
    "add sign floor ceil sqrt exp log sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf"
)
_DIRECT = {
    name: name.title() for name in f"{_SAME_NAME} equal less relu sigmoid softplus softmax det".split()
}
_DIRECT |= {"subtract": "Sub", "multiply": "Mul", "negative": "Neg", "absolute": "Abs"}
_DIRECT |= {"maximum": "Max", "minimum": "Min", "rint": "Round", "less_equal": "LessOrEqual"}
_DIRECT |= {"select": "Where", "log_softmax": "LogSoftmax"}
RULES.update({name: functools.partial(_direct, op, op) for name, op in _DIRECT.items()})
for _name, _op in {"bitwise_and": "And", "bitwise_or": "Or", "bitwise_xor": "Xor", "invert": "Not"}.items():
    RULES[_name] = functools.partial(_direct, f"Bitwise{_op}", _op)

RULES["constant"] = lambda g, value, dtype: g.constant(value, dtype)
RULES["cast"] = lambda g, x, dtype: g.cast(x, dtype)
RULES["not_equal"] = lambda g, x, y: g("Not", g("Equal", x, y))
RULES["dim"] = lambda g, x, axis: g.dim(x, axis)
RULES["reshape"] = lambda g, x, shape: g.reshape(x, shape)
RULES["operator"] = lambda g, *inputs, op, constants, attrs, type_: g(op, *inputs, *constants, **dict(attrs))
RULES["transpose"] = lambda g, x, perm: g("Transpose", x, perm=perm)
RULES["concat"] = lambda g, *parts, axis: g("Concat", *parts, axis=axis)
RULES["matmul"] = lambda g, a, b, batch, inner: g("MatMul", a, b)
RULES["cumulative"] = lambda g, x, axis, combine: g("CumSum", x, g.constant(axis))
RULES["nonzero"] = lambda g, mask: g("Squeeze", g("NonZero", mask), [0])
RULES["gather"] = lambda g, x, index, axis: g("Gather", x, g.index(index), axis=axis)


@rule("divide")
def _divide(g: Scope, x: NodeArg, y: NodeArg) -> NodeArg:
    # onnxruntime would turn (1 / y) * z into z / y, which rounds differently.
    return g("Reciprocal", y) if x.known is not None and x.known.tolist() == 1 else g("Div", x, y)


def _divisor(g: Scope, y: NodeArg) -> NodeArg:
    """Check an integer divisor, and replace those on which a processor traps with 1."""
    if y.known is not None and (y.known > 0).all():
        return y
    is_zero = g("Equal", y, 0)
    g.insist(g.all(g("Not", is_zero)), "Integer division by zero")
    return g("Where", is_zero if y.dtype.is_unsigned else g("Or", is_zero, g("Equal", y, -1)), 1, y)


@rule("floordiv")
def _floordiv(g: Scope, x: NodeArg, y: NodeArg) -> NodeArg:
    if x.dtype.is_floating:
        return g("Floor", g("Div", x, y))
    safe = _divisor(g, y)
    quotient = g("Div", x, safe)
    if x.dtype.is_unsigned:
        return quotient
    # Div rounds towards zero.
    rest = g("Mul", g("Sub", x, g("Mul", quotient, safe)), g("Sign", safe))
    floor = g("Sub", quotient, g.cast(g("Less", rest, 0), x.dtype))
    return floor if safe is y else g("Where", g("Equal", y, -1), g("Neg", x), floor)


@rule("floormod")
def _floormod(g: Scope, x: NodeArg, y: NodeArg) -> NodeArg:
    if not x.dtype.is_floating:
        return g("Mod", x, _divisor(g, y))
    rest = g("Mod", x, y, fmod=1)
    return g("Where", g("Less", g("Mul", rest, g("Sign", y)), 0), g("Add", rest, y), rest)


@rule("power")
def _power(g: Scope, x: NodeArg, y: NodeArg) -> NodeArg:
    if x.dtype.is_floating:
        return g("Pow", x, y)
    g.insist(g.all(g("LessOrEqual", 0, y)), "Integers to negative integer powers are not allowed")

    # Pow would go through floats, and lose the low bits.
    def square(
        g: Scope, _: NodeArg, go_on: NodeArg, result: NodeArg, base: NodeArg, count: NodeArg
    ) -> list[NodeArg]:
        result = g("Where", g("Equal", g("BitwiseAnd", count, 1), 1), g("Mul", result, base), result)
        count = g("Div", count, 2)
        return [g("Not", g.all(g("Equal", count, 0))), result, g("Mul", base, base), count]

    initial = [v._replace(shape=None) for v in (g.constant(1, x.dtype), x, y)]
    result, _, _ = g.loop(None, [g.constant(True, dtypes.bool_), *initial], square)
    return result


def _shift(direction: str, g: Scope, x: NodeArg, y: NodeArg) -> NodeArg:
    count = g.cast(g("Min", g("Max", y, 0), 8 * x.dtype.size - 1), dtypes.uint64)

    def shifted(bits: NodeArg) -> NodeArg:
        return g.cast(g("BitShift", g.cast(bits, dtypes.uint64), count, direction=direction), x.dtype)

    if direction == "LEFT" or x.dtype.is_unsigned:
        return shifted(x)
    # BitShift knows no sign.
    ones = g("Neg", g.cast(g("Less", x, 0), x.dtype))
    return g("BitwiseXor", shifted(g("BitwiseXor", x, ones)), ones)


RULES["left_shift"], RULES["right_shift"] = (functools.partial(_shift, way) for way in ("LEFT", "RIGHT"))


@rule("bitcast")
def _bitcast(g: Scope, x: NodeArg, dtype: DType) -> NodeArg:
    if not (x.dtype.is_integer and dtype.is_integer):
        raise InexpressibleError("of floats has no ONNX operator")
    return g.cast(x, dtype)


@rule("iota")
def _iota(g: Scope, shape: Sizes, dtype: DType) -> NodeArg:
    return g.cast(g("Range", 0, g.size(shape[0]), 1), dtype)


@rule("broadcast")
def _broadcast(g: Scope, x: NodeArg, shape: Sizes) -> NodeArg:
    # Expand also stretches the ones in `shape`. Reshape then fails.
    y = g("Expand", x, g.vector(shape))
    return g.reshape(y, shape) if None in (x.shape or ()) else y


@rule("refine")
def _refine(g: Scope, x: NodeArg, shape: Dims) -> NodeArg:
    for axis, n in enumerate(shape):
        if n is not None and (x.shape is None or x.shape[axis] is None):
            g.insist(g("Equal", g.dim(x, axis), n), f"a shape is not the expected {shape}")
    return g.reshape(x, [g.dim(x, axis) if n is None else n for axis, n in enumerate(shape)])


@rule("sum_to")
def _sum_to(g: Scope, x: NodeArg, shape: Sizes) -> NodeArg:
    padded = g.vector([1] * (len(x.shape or ()) - len(shape)) + list(shape))
    axes = g("Squeeze", g("NonZero", g("Not", g("Equal", g("Shape", x), padded))), [0])
    return g.reshape(g("ReduceSum", x, axes, noop_with_empty_axes=1), shape)


def _region(g: Scope, x: NodeArg, start: Sizes, counts: NodeArg, step: Sizes) -> NodeArg:
    first, strides = g.vector(start), g.vector(step)
    if all(isinstance(n, int) and n > 0 for n in step):
        first = g.index(first)
        ends = g("Add", first, g("Mul", counts, strides) if set(step) != {1} else counts)
    else:
        ends = g("Add", first, g("Mul", counts, strides))
        inside = g("And", g("LessOrEqual", 0, first), g("Less", first, g("Shape", x)))
        is_empty = g("Equal", counts, 0)
        g.insist(g.all(g("Or", inside, is_empty)), "slice: an index is out of bounds")
        # An end of -1 would count from the back.
        ends = g("Where", is_empty, first, g("Where", g("Less", ends, 0), -NOWHERE, ends))
    # Slice clips what is out of bounds. Reshape then fails.
    return g("Reshape", g("Slice", x, first, ends, list(range(len(start))), strides), counts, allowzero=1)


@rule("slice")
def _slice(g: Scope, x: NodeArg, start: Sizes, shape: Sizes, step: Sizes) -> NodeArg:
    if not all(isinstance(n, int) for n in (*start, *shape, *step, *(x.shape or ()))):
        return _region(g, x, start, g.vector(shape), step)
    sizes: Any = zip(start, shape, step)
    ends = [
        first + n * stride if first + n * stride >= 0 or not n else -NOWHERE for first, n, stride in sizes
    ]
    return g("Slice", x, start, ends, list(range(len(start))), step)


@rule("update_slice")
def update_slice(g: Scope, x: NodeArg, update: NodeArg, start: Sizes, step: Sizes, add: bool) -> NodeArg:
    if not start:
        return g("Add", x, update) if add else update
    shape = g("Shape", x)
    places = g("Reshape", g("Range", 0, g("Size", x), 1), shape, allowzero=1)
    flat = [g("Reshape", y, [-1]) for y in (x, _region(g, places, start, g("Shape", update), step), update)]
    return g("Reshape", g("ScatterElements", *flat, reduction="add" if add else "none"), shape, allowzero=1)


@rule("pad")
def _pad(g: Scope, x: NodeArg, value: NodeArg, low: Sizes, high: Sizes) -> NodeArg:
    amounts = g.vector([*low, *high])
    if amounts.known is None:
        g.insist(g.all(g("LessOrEqual", 0, amounts)), "pad: paddings must be non-negative")
    return g("Pad", x, amounts, value)


_COMBINERS = {"set": "none", "add": "add", "multiply": "mul", "maximum": "max", "minimum": "min"}


@rule("scatter")
def _scatter(g: Scope, x: NodeArg, updates: NodeArg, index: NodeArg, axis: int, combine: str) -> NodeArg:
    if x.dtype is dtypes.uint64 and combine in ("maximum", "minimum"):
        raise InexpressibleError("has no uint64 version in onnxruntime")
    # ScatterND would be shorter, but onnxruntime lets its threads race on duplicate indices.
    column = g("Reshape", g.index(index), [-1] + [1] * (len(x.shape or ()) - axis - 1))
    places = g("Expand", column, g("Shape", updates))
    return g("ScatterElements", x, places, updates, axis=axis, reduction=_COMBINERS[combine])


@rule("reduce")
def _reduce(g: Scope, x: NodeArg, axes: Ints, combine: str) -> NodeArg:
    op = {"add": "Sum", "multiply": "Prod", "maximum": "Max", "minimum": "Min"}[combine]
    if not axes:
        return x
    y = g(f"Reduce{op}", x, axes, keepdims=0)
    if op in ("Max", "Min") and x.dtype.is_floating:
        # onnxruntime may pass over a NaN. A sum of magnitudes is NaN only if there is one.
        total = g("ReduceL1", x, axes, keepdims=0)
        return g("Where", g("Equal", total, total), y, total)
    return y


@rule("argreduce")
def _argreduce(g: Scope, x: NodeArg, axis: int, combine: str) -> NodeArg:
    found = g("ArgMax" if combine == "maximum" else "ArgMin", x, axis=axis, keepdims=0)
    if not x.dtype.is_floating:
        return found
    # The first NaN wins, and ONNX leaves that to the runtime.
    is_number = g.cast(g("Equal", x, x), dtypes.int32)
    has_nan = g("Equal", g("ReduceMin", is_number, [axis], keepdims=0), 0)
    return g("Where", has_nan, g("ArgMin", is_number, axis=axis, keepdims=0), found)


@rule("argsort")
def _argsort(g: Scope, x: NodeArg, count: Sizes, descending: bool) -> NodeArg:
    if x.dtype.is_floating:
        # NaN is the largest value. Left in, it would upset the order of the others too.
        wide = g.cast(x, dtypes.float64)
        x = g("Where", g("Equal", x, x), g("Min", wide, sys.float_info.max), math.inf)
    return g("TopK", x, g.vector(count), largest=int(descending))


@rule("conv_input")
def _conv_input(g: Scope, y: NodeArg, w: NodeArg, space: Sizes, **how: Ints) -> NodeArg:
    rank = len(space)
    y = g("Transpose", y, perm=[0, rank + 1, *range(1, rank + 1)])
    x = g("ConvTranspose", y, g("Transpose", w, perm=[rank + 1, rank, *range(rank)]), **how)
    # No window reaches the last cells, unless the stride happens to fit.
    unreached = g("Sub", g.vector(space), g("Shape", x, start=2))
    x = g("Pad", x, g("Concat", [0] * (rank + 4), unreached, axis=0))
    return g("Transpose", x, perm=[0, *range(2, rank + 2), 1])


@rule("require")
def _require(g: Scope, x: Any, ok: NodeArg, *facts: NodeArg, message: str) -> Any:
    g.insist(ok, message.format(*("?" if fact.known is None else fact.known for fact in facts)))
    return x


@rule("check")
def _check(g: Scope, ok: NodeArg, error: Complaint) -> tuple[()]:
    g.insist(ok, error.message)
    return ()
