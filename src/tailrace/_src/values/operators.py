"""Attaches Python's operators to tensors and variables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tailrace._src.core import dtypes, types
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Operators, Tensor
from tailrace._src.primitives import elementwise as ew
from tailrace._src.primitives.convert import convert, convert_all
from tailrace._src.primitives.matmul import matmul
from tailrace._src.values.slicing import getitem


def true_divide(x: Any, y: Any) -> Tensor:
    """Divide. Integers are first cast to a floating-point type that holds them."""
    if isinstance(x, Tensor) and x.dtype.kind == "f":
        return ew.divide(x, y)
    x, y = convert_all((x, y))
    if x.dtype is not y.dtype:
        raise TypeError(f"`x` and `y` must have the same dtype, got {x.dtype!r} != {y.dtype!r}.")
    if x.dtype.is_integer:
        wide = dtypes.float32 if x.dtype.size <= 2 else dtypes.float64
        x, y = ew.cast(x, wide), ew.cast(y, wide)
    return ew.divide(x, y)


def _comparison(primitive: ew.Elementwise, when_unlike: bool) -> Callable[[Any, Any], Any]:
    def compare(x: Any, y: Any) -> Any:
        if y is None:
            return when_unlike
        x, y = convert_all((x, y))
        try:
            types.broadcast_shapes(x._type.shape, y._type.shape)
        except ShapeError:
            return convert(when_unlike)
        return primitive(x, y)

    return compare


def _attach(name: str, function: Callable[[Any, Any], Tensor]) -> None:
    def forward(self: Any, other: Any) -> Tensor:
        return function(self, convert(other) if other is None else other)

    def reflected(self: Any, other: Any) -> Tensor:
        return function(other, self)

    setattr(Operators, f"__{name}__", forward)
    setattr(Operators, f"__r{name}__", reflected)


_BINARY: dict[str, Callable[[Any, Any], Tensor]] = {
    "add": ew.add,
    "sub": ew.subtract,
    "mul": ew.multiply,
    "truediv": true_divide,
    "floordiv": ew.floordiv,
    "mod": ew.floormod,
    "pow": ew.power,
    "matmul": lambda a, b: matmul(*convert_all((a, b))),
    "and": ew.bitwise_and,
    "or": ew.bitwise_or,
    "xor": ew.bitwise_xor,
}
_OTHERS: dict[str, Callable[..., Any]] = {
    "lt": lambda x, y: ew.less(x, y),
    "le": lambda x, y: ew.less_equal(x, y),
    "gt": lambda x, y: ew.less(*convert_all((x, y))[::-1]),
    "ge": lambda x, y: ew.less_equal(*convert_all((x, y))[::-1]),
    "eq": _comparison(ew.equal, False),
    "ne": _comparison(ew.not_equal, True),
    "neg": lambda x: ew.negative(x),
    "pos": convert,
    "abs": lambda x: ew.absolute(x),
    "invert": lambda x: ew.invert(x),
    "getitem": getitem,
}
for _name, _function in _BINARY.items():
    _attach(_name, _function)
for _name, _method in _OTHERS.items():
    setattr(Operators, f"__{_name}__", _method)
