"""Sizes: Python integers where they are known while tracing, and int64 scalar tensors elsewhere."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard, overload

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.builder import out_of_scope
from tailrace._src.core.context import context, current_line
from tailrace._src.core.dispatch import rejection, static_size, static_value
from tailrace._src.core.errors import DTypeError, NotStaticError, ShapeError
from tailrace._src.core.graph import Node
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import EagerTensor, SymbolicTensor, Tensor, static_dims
from tailrace._src.core.types import TensorType
from tailrace._src.primitives.batching import along_axis
from tailrace._src.primitives.control.effects import REQUIRE, require
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew

if TYPE_CHECKING:
    from typing_extensions import TypeIs

Size: TypeAlias = int | Tensor  # Python's arithmetic works on both.
SIZE = TensorType(dtypes.int64, ())

# The shapes of the tensors of sizes that are looked through: scalars, and vectors as long as a likely rank.
_SHORT = {(), *((n,) for n in range(17))}

DIM = Primitive("dim", lambda x, axis: SIZE, lambda x, axis: x.shape[axis], gradient=(), batch=along_axis)


def dim(x: Tensor, axis: int) -> Size:
    """Return one dimension of `x`. The same dimension always gives the same object."""
    shape = static_dims(x)
    if (known := shape[axis]) is not None:
        return known
    assert isinstance(x, SymbolicTensor)
    axis %= len(shape)
    if ("dim", axis) not in x._facts:
        # The node goes into the graph that made `x`. So a backward loop that needs only a shape does
        # not have to keep the tensor.
        if not x._owner.open:
            raise out_of_scope(x)
        node = Node(DIM, [x], {"axis": axis}, (), current_line(), context.placement)
        node.outputs = [SymbolicTensor(SIZE, x._owner, node)]
        x._owner.measures.setdefault(id(x), []).append(node)
        x._facts["dim", axis] = node.outputs[0]
    size: Tensor = x._facts["dim", axis]
    return size


def dims(x: Tensor) -> tuple[Size, ...]:
    """Return every dimension of `x`."""
    shape: tuple[Any, ...] = x._value.shape if type(x) is EagerTensor else static_dims(x)
    return tuple(dim(x, i) for i in range(len(shape))) if None in shape else shape


@overload
def is_known(size: Size | None) -> TypeIs[int]: ...
@overload
def is_known(size: Size | None, value: int) -> TypeGuard[int]: ...
def is_known(size: Size | None, value: int | None = None) -> bool:
    """Whether a size is a Python integer, and equal to `value` if that is given."""
    return type(size) is int and value in (None, size)


def same_size(a: Size, b: Size) -> bool:
    """Whether two sizes are known to be equal."""
    return a is b or (type(a) is int and type(b) is int and a == b)


def _maker(size: Size) -> Node | None:
    """Return the node that computes a size, which may be in an outer graph."""
    while isinstance(size, SymbolicTensor) and size._origin is not None:
        size = size._origin
    return size._node if isinstance(size, SymbolicTensor) else None


def is_natural(size: Size, depth: int = 6) -> bool:
    """Whether a size is known not to be negative, because it is worked out from dimensions alone."""
    if (value := static_size(size)) is not None:
        return value >= 0
    node = _maker(size)
    if node is None or not depth:
        return False
    if node.primitive is REQUIRE:
        return is_natural(node.operands[0], depth - 1)
    if node.primitive in (ew.add, ew.multiply, ew.floordiv, ew.CAST):
        return all(x.dtype.is_integer and is_natural(x, depth - 1) for x in node.operands)
    return node.primitive is DIM


def expect(x: Tensor, ok: Any, name: str, message: str, *facts: Size) -> Tensor:
    """Return `x` if a condition on sizes holds. It fails while tracing if it can, and else when it runs.

    `name` names the operation, and `facts` are sizes for the `{}` in `message`.
    """
    if ok is False:
        shown = [n if is_known(n) else None for n in facts]
        raise rejection(ShapeError(message.format(*shown)), name)
    return require(x, ok, f"{name}: {message}", *facts)


def expect_same(x: Tensor, these: Sequence[Size], those: Sequence[Size], name: str, what: str) -> Tensor:
    """Return `x` if two lists of sizes are equal. `what` says what they are."""
    if len(these) != len(those):
        raise rejection(ShapeError(f"{what} differ in rank: {len(these)} and {len(those)}"), name)
    for m, n in zip(these, those):
        x = expect(x, m is n or m == n, name, what + " differ: {} and {}", m, n)
    return x


def total(sizes: Sequence[Size]) -> Size:
    """Add sizes."""
    known = sum(n for n in sizes if type(n) is int)
    terms = [n for n in sizes if type(n) is not int]
    return functools.reduce(operator.add, [*terms, known] if known or not terms else terms)


def minus(a: Size, b: Size) -> Size:
    """Subtract sizes."""
    if a is b:
        return 0
    return a if is_known(b, 0) else a - b


def product(sizes: Sequence[Size]) -> Size:
    """Multiply sizes."""
    known = functools.reduce(operator.mul, (n for n in sizes if type(n) is int), 1)
    factors = [n for n in sizes if type(n) is not int]
    if not factors or not known:
        return known
    return functools.reduce(operator.mul, factors if known == 1 else [*factors, known])


def larger(a: Size, b: Size) -> Size:
    """Return the larger of two sizes."""
    return max(a, b) if type(a) is int and type(b) is int else ew.maximum(a, b)


def smaller(a: Size, b: Size) -> Size:
    """Return the smaller of two sizes."""
    return min(a, b) if type(a) is int and type(b) is int else ew.minimum(a, b)


def choose(condition: Any, a: Size, b: Size) -> Size:
    """Return `a` if a condition on sizes holds, or else `b`."""
    if isinstance(condition, Tensor):
        return ew.select(condition, convert(a, dtypes.int64), b)
    return a if condition else b


def as_float(size: Size, dtype: dtypes.DType = dtypes.float64) -> Tensor:
    """Return a size as a floating-point scalar."""
    return ew.cast(convert(size, dtypes.int64), dtype)


def as_float32(size: Size) -> Tensor:
    """Return a size as a float32 scalar, for arithmetic that must round as TensorFlow's does."""
    return as_float(size, dtypes.float32)


def _is_modest(size: Size) -> bool:
    """Whether a size is known to be far from the ends of int64."""
    if (value := static_size(size)) is not None:
        return abs(value) < 2**62
    node = _maker(size)
    return is_natural(size) or bool(node and node.primitive is ew.CAST and node.operands[0].dtype.size < 8)


def span_fits(first: Size, last: Size) -> bool:
    """Whether the difference of two sizes is known not to overflow."""
    return _is_modest(first) and _is_modest(last)


def step_count(first: Size, last: Size, step: Size) -> Size:
    """Return `ceil((last - first) / step)`, which wraps around only if it is itself too large."""
    if is_known(step, 1):
        return last - first
    if span_fits(first, last) or is_known(step, 0):
        return -((first - last) // step)
    low, high = first % step, last % step
    return last // step - first // step + choose(choose(step > 0, high - low, low - high) > 0, 1, 0)


def leads(first: Any, last: Any, step: Any) -> Any:
    """Whether steps from `first` go towards `last`. Each is a number or a scalar tensor."""
    if isinstance(step, Tensor):
        return ew.select(step > 0, first <= last, (step < 0) & (first >= last))
    return first <= last if step > 0 else bool(step < 0) and first >= last


def broadcast_sizes(*shapes: Sequence[Size]) -> tuple[Size, ...]:
    """Return the sizes that shapes broadcast to. Broadcasting to them checks that they can."""

    def both(a: Size, b: Size) -> Size:
        if is_known(b, 1) or same_size(a, b) or (is_known(a) and a != 1):
            return a
        return b if is_known(a, 1) or is_known(b) else choose(a == 1, b, a)

    rank = max(map(len, shapes))
    padded = [(1,) * (rank - len(shape)) + tuple(shape) for shape in shapes]
    return tuple(functools.reduce(both, column) for column in zip(*padded))


def as_size(value: Any) -> Size:
    """Convert an integer, or a tensor with one integer in it."""
    if type(value) is int:
        return value
    if type(value) is SymbolicTensor and value._type.shape in (None, (None,)):
        from tailrace._src.primitives.array.indexing import refine, reshape

        value = refine(value, ()) if value._type.shape is None else reshape(value, ())
    sizes = as_sizes(value)
    if len(sizes) != 1:
        raise rejection(ShapeError(f"expected one integer, got {len(sizes)}"), "size")
    return sizes[0]


def as_sizes(value: Any) -> tuple[Size, ...]:
    """Convert a shape: a sequence of integers and scalar tensors, a vector, a scalar or a TensorShape."""
    if type(value) in (list, tuple) and all(type(item) is int for item in value):
        return tuple(value)
    if isinstance(value, (list, tuple, TensorShape)):
        if any(item is None for item in value):
            raise ValueError(f"Cannot convert a partly known shape, {value}, to a tensor. Use `tf.shape`.")
        return tuple(item if type(item) is int else as_size(item) for item in value)
    if isinstance(value, (int, np.integer)):
        return (int(value),)
    if isinstance(value, float):
        raise TypeError(f"Expected an integer, got {value!r}.")
    tensor = convert(value)
    if not tensor.dtype.is_integer and tensor._type.shape != (0,):
        raise rejection(DTypeError(f"expected integers, got {tensor.dtype.name}"), "size")
    if len(static_dims(tensor)) > 1:
        raise rejection(ShapeError(f"expected a scalar or vector, got shape {tensor.shape}"), "size")
    return tuple(_elements(tensor))


def _elements(x: Tensor) -> list[Size]:
    """Take a scalar or vector apart. Looking through `tf.shape(x)[1:]` keeps what is known of it."""
    from tailrace._src.primitives.array.indexing import CONCAT, RESHAPE, SLICE, take

    if (value := static_value(x)) is not None:
        return value.ravel().tolist()
    assert isinstance(x, SymbolicTensor)
    shape, node = static_dims(x), x._node
    if None in shape:
        raise NotStaticError("The length of this vector of sizes is not known while tracing.")
    wide = (dtypes.int32, dtypes.int64)
    if node and all(y.dtype in wide and y._type.shape in _SHORT for y in node.operands):
        operands = [y._outer for y in node.operands]
        if node.primitive in (CONCAT, RESHAPE, ew.CAST, ew.identity) and x.dtype in wide:
            if node.primitive is CONCAT or len(operands) == 1:
                return [size for operand in operands for size in _elements(operand)]
        elif node.primitive is SLICE and len(operands) == 1 and shape:
            (start,), (count,), (step,) = (node.attrs[key] for key in ("start", "shape", "step"))
            whole = _elements(operands[0])
            return [whole[start + i * step] for i in range(count)]
    x = ew.cast(x, dtypes.int64)
    return [take(x, i) for i in range(len(x))] if shape else [x]


def static_ints(value: Any, what: str) -> tuple[int, ...]:
    """Convert integers, such as axes, whose values must be known while tracing."""
    sizes = as_sizes(value)
    known = tuple(filter(is_known, sizes))
    if len(known) < len(sizes):
        raise NotStaticError(f"`{what}` must be known while tracing.")
    return known


def as_axis(axis: Any, rank: int, name: str = "axis") -> int:
    """Convert an axis that may be negative. `name` names the operation in the error."""
    if type(axis) is not int:
        (axis,) = static_ints(axis, "axis")
    if not -rank <= axis < rank:
        raise rejection(ShapeError(f"axis {axis} is out of range for rank {rank}"), name)
    return axis % rank  # type: ignore[no-any-return]


def as_axes(axis: Any, rank: int, name: str = "axis") -> tuple[int, ...]:
    """Convert one axis, several, or None for all. They come back sorted."""
    if axis is None:
        return tuple(range(rank))
    if type(axis) is int:
        return (as_axis(axis, rank, name),)
    axes = sorted(as_axis(a, rank, name) for a in static_ints(axis, "axis"))
    if len(set(axes)) < len(axes):
        raise rejection(ShapeError(f"axes {axes} contain a duplicate"), name)
    return tuple(axes)
