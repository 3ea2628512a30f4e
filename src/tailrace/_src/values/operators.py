"""Attaches Python's operators to tensors and variables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, overloads, types
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import EagerTensor, Operators, Tensor
from tailrace._src.core.tree import Composite
from tailrace._src.primitives.convert import convert, convert_all
from tailrace._src.primitives.linalg.matmul import matmul
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.values.slicing import getitem
from tailrace._src.values.variable import Variable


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


def _is_foreign(other: Any) -> bool:
    """Whether an operand that made an operator fail is of a class that tensors know nothing of."""
    if type(other) in _BUILT_IN or isinstance(other, (Operators, np.ndarray, np.generic, Composite)):
        return False
    try:
        convert(other)
    except (TypeError, ValueError):
        return not getattr(type(other), "_is_weak", False)
    return False


def _handed_over(name: str, x: Any, y: Any) -> Any:
    """Return what an overload of the public function behind an operator makes of the operands."""
    if name in _LOGICAL:
        is_mask = dtypes.bool_ in (getattr(x, "dtype", None), getattr(y, "dtype", None))
        name = f"logical_{name}" if is_mask else f"bitwise_{name}"
    return overloads.offer(_FUNCTIONS.get(name, name), x, y)


def _method(name: str, function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Return an operator that lets overloads, and then the class of a foreign operand, have their turn."""

    def method(self: Any, other: Any) -> Any:
        try:
            return function(self, other)
        except (TypeError, ValueError):
            if (result := _handed_over(name, self, other)) is not NotImplemented:
                return result
            if _is_foreign(other):
                return NotImplemented
            raise

    return method


def _reflected(name: str, function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Like `_method`, with the operands swapped. To call that instead would slow every eager operator."""

    def method(self: Any, other: Any) -> Any:
        try:
            return function(other, self)
        except (TypeError, ValueError):
            operands = (self, other) if name in ("greater", "greater_equal") else (other, self)
            if (result := _handed_over(name, *operands)) is not NotImplemented:
                return result
            if _is_foreign(other):
                return NotImplemented
            raise

    return method


# For these the error of the conversion says more than Python's would.
_BUILT_IN = {int, float, bool, complex, str, bytes, list, tuple, type(None)}
_SCALARS = {int, float, bool}
_LOGICAL = ("and", "or", "xor")
# The functions that operators stand for, where their names differ.
_FUNCTIONS = {"sub": "subtract", "mul": "multiply", "mod": "floormod", "pow": "pow_"}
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
_COMPARISONS = {
    "lt": _method("less", ew.less.binary),
    "le": _method("less_equal", ew.less_equal.binary),
    "gt": _reflected("greater", ew.less.binary),
    "ge": _reflected("greater_equal", ew.less_equal.binary),
    "eq": _method("equal", _comparison(ew.equal, False)),
    "ne": _method("not_equal", _comparison(ew.not_equal, True)),
}
_OTHERS: dict[str, Callable[..., Any]] = {
    "neg": lambda x: ew.negative(x),
    "pos": convert,
    "abs": lambda x: ew.absolute(x),
    "invert": lambda x: ew.invert(x),
    "round": round_half_even,
    "getitem": getitem,
}
overloads.PLAIN.add(Variable)
for _name, _function in _BINARY.items():
    setattr(Operators, f"__{_name}__", _method(_name, _function))
    setattr(Operators, f"__r{_name}__", _reflected(_name, _function))
for _name, _other in (_COMPARISONS | _OTHERS).items():
    setattr(Operators, f"__{_name}__", _other)
