"""Attaches Python's operators to tensors and variables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tailrace._src.core import dtypes, types
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import EagerTensor, Operators, Tensor
from tailrace._src.primitives import elementwise as ew
from tailrace._src.primitives.convert import convert, convert_all
from tailrace._src.primitives.matmul import matmul
from tailrace._src.values.slicing import getitem


def true_divide(x: Any, y: Any) -> Tensor:
    """Divide. Integers are first cast to a floating-point type that holds them."""
    floating = type(x) is EagerTensor and x.dtype.kind == "f"
    if floating and (type(y) is float or (type(y) is EagerTensor and y.dtype is x.dtype)):
        return ew.divide.binary(x, y)
    x, y = convert_all((x, y))
    if x.dtype is not y.dtype:
        raise TypeError(f"`x` and `y` must have the same dtype, got {x.dtype!r} != {y.dtype!r}.")
    if not x.dtype.is_numeric:
        raise TypeError(f"Cannot divide tensors of dtype {x.dtype.name}.")
    if x.dtype.kind in "iu":
        wide = dtypes.float32 if x.dtype.size <= 2 else dtypes.float64
        x, y = ew.cast(x, wide), ew.cast(y, wide)
    return ew.divide.binary(x, y)


def _multiply(x: Any, y: Any) -> Tensor:
    """Unlike `tf.multiply`, the operator takes two masks."""
    if getattr(x, "dtype", None) is dtypes.bool_ and getattr(y, "dtype", None) is dtypes.bool_:
        return ew.bitwise_and.binary(x, y)
    return ew.multiply.binary(x, y)


def _matmul(a: Any, b: Any) -> Tensor:
    return matmul(a, b) if type(a) is type(b) is EagerTensor else matmul(*convert_all((a, b)))


def _comparison(primitive: ew.Elementwise, when_unlike: bool) -> Callable[[Any, Any], Any]:
    """Unlike `tf.equal`, the operators take None, and shapes that do not broadcast."""

    def compare(x: Any, y: Any) -> Any:
        if y is None:
            return when_unlike
        alike = type(x) is type(y) is EagerTensor and x._value.shape == y._value.shape
        if not alike and type(y) not in _SCALARS:
            x, y = ew.operands(primitive.name, ew.ANY, x, y)
            try:
                types.broadcast_shapes(x._type.shape, y._type.shape)
            except ShapeError:
                return convert(when_unlike)
        return primitive.binary(x, y)

    return compare


def round_half_even(x: Any) -> Tensor:
    """Round to the nearest integer. Integers stay as they are."""
    x = convert(x)
    return x if x.dtype.is_integer else ew.rint(x)


def _attach(name: str, function: Callable[[Any, Any], Tensor]) -> None:
    setattr(Operators, f"__{name}__", lambda self, other: function(self, other))
    setattr(Operators, f"__r{name}__", lambda self, other: function(other, self))


_SCALARS = {int, float, bool}
_BINARY: dict[str, Callable[[Any, Any], Tensor]] = {
    "add": ew.add.binary,
    "sub": ew.subtract.binary,
    "mul": _multiply,
    "truediv": true_divide,
    "floordiv": ew.floordiv.binary,
    "mod": ew.floormod.binary,
    "pow": ew.power.binary,
    "matmul": _matmul,
    "and": ew.bitwise_and.binary,
    "or": ew.bitwise_or.binary,
    "xor": ew.bitwise_xor.binary,
}
_OTHERS: dict[str, Callable[..., Any]] = {
    "lt": lambda x, y: ew.less.binary(x, y),
    "le": lambda x, y: ew.less_equal.binary(x, y),
    "gt": lambda x, y: ew.less.binary(y, x),
    "ge": lambda x, y: ew.less_equal.binary(y, x),
    "eq": _comparison(ew.equal, False),
    "ne": _comparison(ew.not_equal, True),
    "neg": lambda x: ew.negative(x),
    "pos": convert,
    "abs": lambda x: ew.absolute(x),
    "invert": lambda x: ew.invert(x),
    "round": round_half_even,
    "getitem": getitem,
}
for _name, _function in _BINARY.items():
    _attach(_name, _function)
for _name, _method in _OTHERS.items():
    setattr(Operators, f"__{_name}__", _method)
