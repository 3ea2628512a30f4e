"""`int`, `float` and the functions of `math`, for numbers that only the graph knows."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from tailrace._src.autograph.captures import following
from tailrace._src.autograph.runtime import operators
from tailrace._src.autograph.values import choices, numbers
from tailrace._src.autograph.values.numbers import FLOAT, INT, Number, exact, insist
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew


def _scalar(value: Any) -> Tensor:
    if type(value) is Number:
        return value.tensor
    tensor = convert(value)
    if any(n not in (1, None) for n in tensor._type.shape or ()):
        raise TypeError(f"A tensor of shape {tensor.shape} cannot be converted to a Python scalar.")
    # A Python number has no gradient.
    return ew.stop_gradient(ix.only_element(tensor))


def _cast(python: Callable[..., Any], width: DType) -> Callable[..., Any]:
    def cast(*values: Any, **options: Any) -> Any:
        if len(values) != 1 or not operators.is_staged(value := values[0]):
            following.whole(values)
            return python(*values, **options)
        if type(value) is choices.Choice:
            return choices.each(value, cast)
        scalar = _scalar(value)
        is_narrow = scalar.dtype.size < 4 and not scalar.dtype.is_floating
        is_large = value.large or value.width is FLOAT if type(value) is Number else not is_narrow
        return Number(numbers.whole_number(scalar) if width is INT else ew.cast(scalar, width), is_large)

    return cast


def _math(python: Any, function: Callable[..., Tensor], is_outside: Any = None) -> Callable[..., Any]:
    def apply(*values: Any) -> Any:
        if not any(map(operators.is_staged, values)):
            following.whole(values)
            return python(*values)
        given = [ew.cast(_scalar(x), FLOAT) if operators.is_staged(x) else exact(x, FLOAT) for x in values]
        if is_outside:
            for x in given:
                insist(~is_outside(x), ValueError, "math domain error")
        return Number(function(*given), True)

    return apply


def _whole(python: Callable[..., Any], function: Callable[..., Tensor]) -> Callable[..., Any]:
    """Return `math.floor` or `math.ceil`. A float64 could not hold every int that they leave as it is."""
    of_float = _math(python, lambda x: numbers.whole_number(function(x)))
    return lambda x: +x if type(x) is Number and x.width is not FLOAT else of_float(x)


def _in_range(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    numbers.insist_on_float(result := function(x), x)
    return result


def _log(x: Tensor, base: Tensor | None = None) -> Tensor:
    if base is None:
        return ew.log(x)
    insist(base != 1, ZeroDivisionError, "float division by zero")
    return ew.log(x) / ew.log(base)


def _exact_log(x: Tensor, base: float) -> Tensor:
    """Return a logarithm that is whole for a power of the base, as programs go on to round it down."""
    rough = ew.log(x) / math.log(base)
    return ew.select(base ** ew.rint(rough) == x, ew.rint(rough), rough)


def overloads() -> dict[Any, Callable[..., Any]]:
    """Return what converted code calls in place of each of these functions."""
    table: dict[Any, Callable[..., Any]] = {
        float: _cast(float, FLOAT),
        int: _cast(int, INT),
        math.sqrt: _math(math.sqrt, ew.sqrt, lambda x: x < 0),
        math.log: _math(math.log, _log, lambda x: x <= 0),
        math.floor: _whole(math.floor, ew.floor),
        math.ceil: _whole(math.ceil, ew.ceil),
        math.trunc: _cast(math.trunc, INT),
        math.log2: _math(math.log2, lambda x: _exact_log(x, 2.0), lambda x: x <= 0),
        math.log10: _math(math.log10, lambda x: _exact_log(x, 10.0), lambda x: x <= 0),
        math.log1p: _math(math.log1p, ew.log1p, lambda x: x <= -1),
        math.asin: _math(math.asin, ew.asin, lambda x: abs(x) > 1),
        math.acos: _math(math.acos, ew.acos, lambda x: abs(x) > 1),
        math.atan2: _math(math.atan2, ew.atan2),
        math.fabs: _math(math.fabs, abs),
        math.pow: _math(math.pow, functools.partial(numbers.float_power, at_pole=ValueError)),
        math.isnan: _math(math.isnan, lambda x: x != x),
        math.isinf: _math(math.isinf, lambda x: abs(x) == math.inf),
        math.isfinite: _math(math.isfinite, lambda x: abs(x) < math.inf),
    }
    for python in (math.exp, math.expm1, math.sinh, math.cosh):
        table[python] = _math(python, functools.partial(_in_range, getattr(ew, python.__name__)))
    for python in (math.sin, math.cos, math.tan):
        table[python] = _math(python, getattr(ew, python.__name__), lambda x: abs(x) == math.inf)
    for python in (math.atan, math.tanh, math.erf, math.erfc):
        table[python] = _math(python, getattr(ew, python.__name__))
    return table
