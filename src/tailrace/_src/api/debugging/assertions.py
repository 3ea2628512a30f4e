"""Assertions. They always run, in program order, and fail only in a run that reaches them."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace._src.autograph.libraries import is_library_file
from tailrace._src.core import dtypes, errors, types
from tailrace._src.core.context import at_user_line, context, setting
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import DTypeError, InvalidArgumentError
from tailrace._src.core.source import Source
from tailrace._src.core.tensor import Array, Tensor, rank_of
from tailrace._src.passes.options import OPTIONS, enabled
from tailrace._src.primitives.control.effects import check
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert, convert_all, is_tensor_like
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.values.gradients import new_source

_ENTRIES_SHOWN = 3


@op(result=())
def _all(holds: Tensor) -> Tensor:
    return reduce(holds, range(rank_of(holds)), "minimum") if rank_of(holds) else holds


def _first(array: Array, summarize: int | None) -> Array:
    count = _ENTRIES_SHOWN if summarize is None else summarize
    return array.ravel()[: count if count >= 0 else None]


def _summary(array: Array, summarize: int | None) -> str:
    shown = _first(array, summarize)
    return ", ".join([*map(str, shown), *(["..."] if shown.size < array.size else [])])


def _line_outside_libraries() -> Source | None:
    """A library's assertion is about what the user gave it, and in a graph no traceback leads there."""
    for frame, line in traceback.walk_stack(sys._getframe()) if context.builder is not None else ():
        # Libraries wrap their methods with this package, which AutoGraph does convert.
        if not is_library_file(frame.f_code.co_filename) and frame.f_globals.get("__name__") != "decorator":
            return Source(frame.f_code.co_filename, line, frame.f_code.co_name)
    return None


def _check(ok: Tensor, error: Callable[..., BaseException], *data: Tensor) -> None:
    """Check a scalar, unless the "debug_stripper" option leaves checks out of graphs."""
    if context.builder is None or not (OPTIONS.get("debug_stripper") and enabled("debug_stripper")):
        with setting(source=context.source or _line_outside_libraries()):
            check(ok, error, *data)


def assert_that(holds: Any, message: Any, describe: Callable[..., str], *data: Tensor) -> None:
    """Unless every element holds, fail with the user's message, which may be a tensor, and a description."""
    notes = [convert(message)] if is_tensor_like(message) else []
    fixed = [] if notes or not message else [str(message)]

    def error(*arrays: Array) -> InvalidArgumentError:
        texts = [
            x.decode(errors="replace") if isinstance(x, bytes) else str(x)
            for n in arrays[len(data) :]
            for x in n.flat
        ]
        return errors.invalid("\n".join([*fixed, *texts, describe(*arrays[: len(data)])]))

    _check(_all(convert(holds)), error, *data, *notes)


def Assert(condition: Any, data: Any, summarize: int | None = None, name: str | None = None) -> None:
    """Unless a scalar holds, raise InvalidArgumentError with the first entries of each item of `data`."""

    def error(*arrays: Array) -> InvalidArgumentError:
        return errors.invalid(
            "assertion failed. Summarized data: " + "\n".join(_summary(x, summarize) for x in arrays)
        )

    holds = convert(condition)
    if holds.dtype is not dtypes.bool_:
        raise rejection(DTypeError(f"the condition must be bool, not {holds.dtype.name}"), "Assert")
    _check(_all(holds), error, *map(convert, data if isinstance(data, (list, tuple)) else [data]))


def _show_pair(x: Array, y: Array, summarize: int | None) -> str:
    shown = {"x": _first(x, summarize), "y": _first(y, summarize)}
    return "".join(f"\nFirst {a.size} elements of {name}:\n{a}" for name, a in shown.items() if a.size)


def _show_differences(x: Array, y: Array, summarize: int | None) -> str:
    if x.shape != y.shape or not x.ndim:
        return ""
    differ = x != y
    xs, ys = _first(x[differ], summarize), _first(y[differ], summarize)
    return (
        f"\nIndices of first {xs.size} different values:\n{np.argwhere(differ)[: xs.size]}"
        f"\nCorresponding x values:\n{xs}\nCorresponding y values:\n{ys}"
    )


_RELATIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "==": ew.equal,
    "!=": ew.not_equal,
    "<": ew.less,
    "<=": ew.less_equal,
    ">": lambda x, y: ew.less(y, x),
    ">=": lambda x, y: ew.less_equal(y, x),
}


def _compare(x: Any, relation: str, y: Any, message: Any, summarize: int | None) -> None:
    def describe(x: Array, y: Array) -> str:
        differences = _show_differences(x, y, summarize) if relation == "==" else ""
        return f"Condition x {relation} y did not hold.{differences}{_show_pair(x, y, summarize)}"

    x, y = convert_all((x, y))
    assert_that(_RELATIONS[relation](x, y), message, describe, x, y)


def _compare_with_zero(x: Any, relation: str, message: Any, summarize: int | None) -> None:
    def describe(x: Array) -> str:
        values = f"x (shape={x.shape} dtype={x.dtype.name}) = \n{_summary(x, summarize)}"
        return f"Condition x {relation} 0 did not hold element-wise:\n{values}"

    x = convert(x)
    assert_that(_RELATIONS[relation](x, convert(0, x.dtype)), message, describe, x)


def assert_equal(
    x: Any, y: Any, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Raise InvalidArgumentError unless `x` equals `y` everywhere."""
    _compare(x, "==", y, message, summarize)


def assert_none_equal(
    x: Any, y: Any, summarize: int | None = None, message: Any = None, name: str | None = None
) -> None:
    """Raise InvalidArgumentError unless `x` differs from `y` everywhere."""
    _compare(x, "!=", y, message, summarize)


def assert_less(
    x: Any, y: Any, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Raise InvalidArgumentError unless `x` is less than `y` everywhere."""
    _compare(x, "<", y, message, summarize)


def assert_less_equal(
    x: Any, y: Any, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Raise InvalidArgumentError unless `x` is at most `y` everywhere."""
    _compare(x, "<=", y, message, summarize)


def assert_greater(
    x: Any, y: Any, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Raise InvalidArgumentError unless `x` is greater than `y` everywhere."""
    _compare(x, ">", y, message, summarize)


def assert_greater_equal(
    x: Any, y: Any, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Raise InvalidArgumentError unless `x` is at least `y` everywhere."""
    _compare(x, ">=", y, message, summarize)


def assert_positive(
    x: Any, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Raise InvalidArgumentError unless every element is above zero."""
    _compare_with_zero(x, ">", message, summarize)


def assert_negative(
    x: Any, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Raise InvalidArgumentError unless every element is below zero."""
    _compare_with_zero(x, "<", message, summarize)


def assert_non_negative(
    x: Any, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Raise InvalidArgumentError unless every element is zero or more."""
    _compare_with_zero(x, ">=", message, summarize)


def assert_non_positive(
    x: Any, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Raise InvalidArgumentError unless every element is zero or less."""
    _compare_with_zero(x, "<=", message, summarize)


def assert_near(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    message: Any = None,
    summarize: int | None = None,
    name: str | None = None,
) -> None:
    """Raise InvalidArgumentError unless `|x - y| <= atol + rtol * |y|`. Both default to ten epsilons."""
    x, y = convert_all((x, y))
    if x.dtype.kind not in "fc":
        raise ValueError(f"`assert_near` needs floating-point or complex tensors, not {x.dtype.name}.")
    real = x.dtype.real_dtype
    default = 10 * float(dtypes.float_info(real).eps)
    rtol, atol = (convert(default if tolerance is None else tolerance, real) for tolerance in (rtol, atol))

    def describe(x: Array, y: Array, rtol: Array, atol: Array) -> str:
        return f"x and y not equal to tolerance rtol = {rtol!s}, atol = {atol!s}{_show_pair(x, y, summarize)}"

    assert_that(abs(x - y) <= atol + rtol * abs(y), message, describe, x, y, rtol, atol)


def check_numerics(tensor: Any, message: str, name: str | None = None) -> Tensor:
    """Return `tensor`, but raise InvalidArgumentError if it has a NaN or an infinity."""
    x = convert(tensor)
    if not x.dtype.is_floating:
        raise rejection(DTypeError(f"expected a floating-point tensor, got {x.dtype.name}"), "check_numerics")

    def error(x: Array) -> InvalidArgumentError:
        found = [word for word, test in (("Inf", np.isinf), ("NaN", np.isnan)) if test(x).any()]
        return errors.invalid(f"{message} : Tensor had {' and '.join(found)} values")

    _check(_all(abs(x) < np.inf), error, x)
    return new_source(x, tensor)


def assert_all_finite(x: Any, message: str, name: str | None = None) -> Tensor:
    """Return `x`, but raise InvalidArgumentError if it has a NaN or an infinity."""
    return check_numerics(x, message)


def complaint(message: Any, problem: str) -> str:
    """Return the text of an error that is found without running anything."""
    return at_user_line(f"{message}.  {problem}" if message else problem)


def assert_type(tensor: Any, tf_type: Any, message: Any = None, name: str | None = None) -> None:
    """Raise TypeError unless `tensor` has this dtype."""
    found, wanted = convert(tensor).dtype, dtypes.as_dtype(tf_type)
    if found is not wanted:
        raise TypeError(complaint(message, f"tensor must be of type {wanted!r}; got {found!r}"))


def assert_integer(x: Any, message: Any = None, name: str | None = None) -> None:
    """Raise TypeError unless `x` has an integer dtype."""
    if not (found := convert(x).dtype).is_integer:
        raise TypeError(complaint(message, f'Expected "x" to be integer type.  Found: {found.name}'))


def assert_scalar(tensor: Any, message: Any = None, name: str | None = None) -> None:
    """Raise ValueError if `tensor` is known not to be a scalar."""
    if not types.compatible(shape := convert(tensor)._type.shape, ()):
        raise ValueError(complaint(message, f"Expected scalar shape, saw shape: {shape}."))


def assert_same_float_dtype(tensors: Sequence[Any] | None = None, dtype: Any = None) -> dtypes.DType:
    """Return the floating-point dtype that the tensors and `dtype` share, or raise ValueError."""
    found = [x.dtype for x in tensors or () if x is not None] + ([] if dtype is None else [dtype])
    first, *others = dict.fromkeys(map(dtypes.as_dtype, found or [dtypes.float32]))
    if others:
        raise ValueError(
            complaint(None, f"All must be of the same type, but got {first!r} and {others[0]!r}.")
        )
    if not first.is_floating:
        raise ValueError(complaint(None, f"Expected floating point type, got {first!r}."))
    return first


def assert_proper_iterable(values: Any) -> None:
    """Raise TypeError unless `values` is an iterable other than a tensor, an array or a string."""
    if isinstance(values, (Tensor, np.ndarray, str, bytes)) or not hasattr(values, "__iter__"):
        raise TypeError(f"Expected `values` to be a proper iterable, but found {type(values).__name__}.")


def is_numeric_tensor(tensor: Any) -> bool:
    """Whether `tensor` is a tensor of numbers."""
    return isinstance(tensor, Tensor) and tensor.dtype.is_numeric


EXPORTS = {
    "Assert": "Assert debugging.Assert",
    "assert_equal": "assert_equal debugging.assert_equal",
    "assert_none_equal": "debugging.assert_none_equal",
    "assert_less": "assert_less debugging.assert_less",
    "assert_less_equal": "debugging.assert_less_equal",
    "assert_greater": "assert_greater debugging.assert_greater",
    "assert_greater_equal": "debugging.assert_greater_equal",
    "assert_positive": "debugging.assert_positive",
    "assert_negative": "debugging.assert_negative",
    "assert_non_negative": "debugging.assert_non_negative",
    "assert_non_positive": "debugging.assert_non_positive",
    "assert_near": "debugging.assert_near",
    "check_numerics": "debugging.check_numerics",
    "assert_all_finite": "debugging.assert_all_finite",
    "assert_type": "debugging.assert_type",
    "assert_integer": "debugging.assert_integer",
    "assert_scalar": "debugging.assert_scalar",
    "assert_same_float_dtype": "debugging.assert_same_float_dtype",
    "assert_proper_iterable": "debugging.assert_proper_iterable",
    "is_numeric_tensor": "debugging.is_numeric_tensor",
}
