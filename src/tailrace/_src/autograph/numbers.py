"""Python numbers whose values are known only when the graph runs."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from tailrace._src.autograph.state import UNKNOWN, active
from tailrace._src.core import dtypes
from tailrace._src.core.context import context, current_line, using
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import OperatorNotAllowedInGraphError
from tailrace._src.core.source import Source, located
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.primitives import elementwise as ew
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.effects import check

BOOL, INT, FLOAT = WIDTHS = (dtypes.bool_, dtypes.int64, dtypes.float64)
_DEFAULTS = {BOOL: BOOL, INT: dtypes.int32, FLOAT: dtypes.float32}
_KINDS: dict[type, DType] = {
    bool: BOOL,
    np.bool_: BOOL,
    int: INT,
    np.int64: INT,
    float: FLOAT,
    np.float64: FLOAT,
}
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_BITWISE = ("and", "or", "xor")
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift")
OPERATORS = (*_ARITHMETIC, *_BITWISE, "matmul")
_BEYOND = "This Python integer is beyond 64 bits, which is all that a graph has. Use a float."


class Failure:
    """Makes the exception that a graph raises where Python would have."""

    def __init__(self, kind: type[BaseException], message: str) -> None:
        self.kind, self.message = kind, message
        self.source: Source | None = current_line()

    def __call__(self, *values: Any) -> BaseException:
        """Return the exception."""
        return self.kind(located(self.message, self.source))


def insist(ok: Any, kind: type[BaseException], message: str) -> None:
    """Raise unless a condition holds: now if it is Python's, and otherwise when the graph runs."""
    if not isinstance(ok, Tensor):
        if not ok:
            raise kind(message)
    elif static_value(ok):
        return
    elif active.tracing.cleanups:
        # Only the error of a branch can run the `finally` blocks around it.
        from tailrace._src.autograph.branches import branch

        branch(ok, lambda: None, lambda: insist(False, kind, message))
    else:
        check(ok, Failure(kind, message))


def width_of(value: Any) -> DType | None:
    """Return the dtype that holds a Python number or a Number exactly. Anything else gives None."""
    if type(value) is Number:
        return value.width
    width = _KINDS.get(type(value))
    return None if width is INT and not -(2**63) <= value < 2**63 else width


def wider(*widths: DType) -> DType:
    """Return the width that Python's arithmetic gives."""
    return max(widths, key=WIDTHS.index)


def fits(width: DType, dtype: DType) -> bool:
    """Whether a number can take the dtype of a tensor."""
    return dtype.kind in {BOOL: "b", INT: "iufc", FLOAT: "fc"}[width]


def exact(value: Any, width: DType) -> Tensor:
    """Return a Python number or a Number as a tensor of at least its own width."""
    if type(value) is Number:
        return ew.cast(value.tensor, width)
    return convert(np.asarray(value, width.numpy))


def is_large(value: Any) -> bool:
    """Whether an integer may be beyond int32."""
    return value.large if type(value) is Number else width_of(value) is INT and abs(int(value)) > 2**20


def number(value: Any, large: bool = False) -> Any:
    """Return a Python number as it is, and a scalar tensor of one of the `WIDTHS` as a Number."""
    return Number(value, large) if isinstance(value, Tensor) else value


def whole_number(x: Tensor) -> Tensor:
    """Return `int(x)` for a scalar. A cast alone would make some number of a NaN."""
    if x.dtype.is_floating:
        insist(x == x, ValueError, "cannot convert float NaN to integer")
        message = "This float is infinite or beyond 64 bits, so a graph cannot convert it to an integer."
        insist(abs(ew.cast(x, FLOAT)) < 2.0**63, OverflowError, message)
    return ew.cast(x, INT)


class Number:
    """A bool, int or float. It computes as Python's does, and takes the dtype of a tensor that it meets."""

    __slots__ = ("_tensor", "casts", "is_used_exactly", "large", "width")
    _is_weak = _is_staged = True
    # NumPy leaves the operators to this class.
    __array_ufunc__ = None

    def __init__(self, tensor: Tensor, large: bool = False) -> None:
        self._tensor, self.width, self.large = tensor, tensor.dtype, large and tensor.dtype is INT
        # A loop variable that is only ever cast to one dtype can have that dtype from the start.
        self.casts: dict[DType, Tensor] = {}
        self.is_used_exactly = False

    @property
    def tensor(self) -> Tensor:
        """The exact value."""
        self.is_used_exactly = True
        return self._tensor

    def __tf_tensor__(self, dtype: DType | None = None, name: str | None = None) -> Tensor:
        if dtype is None or not fits(self.width, dtype):
            dtype = _DEFAULTS[self.width]
        value = self._tensor
        if self.large and dtype is dtypes.int32:
            message = "This Python integer does not fit in int32. Start from a `tf.int64` tensor instead."
            insist(ew.cast(ew.cast(self.tensor, dtype), INT) == value, OverflowError, message)
        if dtype not in self.casts:
            is_open = type(value) is SymbolicTensor and value._owner.open
            with using(value._owner if is_open else context.builder):  # type: ignore[attr-defined]
                cast = ew.cast(value, dtype)
            if not is_open:
                return cast
            self.casts[dtype] = cast
        return self.casts[dtype]

    def __getattr__(self, name: str) -> Any:
        # TensorFlow makes a tensor of such a number, so programs ask for its dtype and shape.
        if not name.startswith("_") and hasattr(self.example, name):
            self._refuse()
        if name not in ("dtype", "shape", "get_shape", "ndim", "set_shape", "numpy"):
            raise AttributeError(f"{self._kind()!r} object has no attribute {name!r}")
        return getattr(convert(self), name)

    @property
    def example(self) -> Any:
        """A Python number of this one's type."""
        return {BOOL: False, INT: 0, FLOAT: 0.0}[self.width]

    def _kind(self) -> str:
        return type(self.example).__name__

    def _refuse(self, *_: Any) -> NoReturn:
        message = (
            f"This Python {self._kind()} depends on a tensor condition or loop, so it has no value while the"
            " function is traced, and only converted code and TensorFlow's operations can use it. Use one of"
            " those, or move this code out of the branch or loop."
        )
        raise OperatorNotAllowedInGraphError(located(message, current_line()))

    __bool__ = __index__ = __int__ = __float__ = __hash__ = __array__ = _refuse

    def __neg__(self) -> Any:
        return Number(-exact(self, wider(self.width, INT)), self.large)

    def __pos__(self) -> Any:
        return Number(exact(self, wider(self.width, INT)), self.large)

    def __abs__(self) -> Any:
        return Number(abs(exact(self, wider(self.width, INT))), self.large)

    def __invert__(self) -> Any:
        return -self - 1

    def __round__(self, digits: int | None = None) -> Any:
        if self.width is not FLOAT:
            return +self if (digits or 0) >= 0 else self._refuse()
        if digits is None:
            return Number(whole_number(ew.rint(self.tensor)), True)
        return Number(ew.rint(self.tensor * 10.0**digits) / 10.0**digits)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __copy__(self) -> Number:
        return self

    def __deepcopy__(self, memo: Any) -> Number:
        return self

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return f"<{self._kind()} {UNKNOWN}"


def _compute(name: str, a: Any, b: Any) -> Any:
    widths = width_of(a), width_of(b)
    function: Callable[[Any, Any], Any] = getattr(operator, f"__{name}__")
    if widths[0] is None or widths[1] is None:
        if isinstance(other := b if widths[0] else a, (np.ndarray, np.generic)):
            return function(a, convert(other)) if widths[0] else function(convert(other), b)
        return NotImplemented
    width = wider(widths[0], widths[1], BOOL if name in _BITWISE else INT)
    if width is FLOAT and name in (*_BITWISE, "lshift", "rshift"):
        return NotImplemented
    if name == "truediv" or (name == "pow" and type(b) is not Number and b < 0):
        width = FLOAT
    x, y = exact(a, width), exact(b, width)
    if name in ("truediv", "floordiv", "mod"):
        insist(y != 0 if type(b) is Number else b != 0, ZeroDivisionError, "division by zero")
    if name in ("lshift", "rshift"):
        insist(y >= 0, ValueError, "negative shift count")
        if name == "lshift":
            return a * 2**b
        return Number(ew.select(y < 63, x // 2 ** ew.minimum(y, 62), -ew.cast(x < 0, INT)), is_large(a))
    grows = width is INT and name in ("mul", "pow")
    if grows:
        if name == "pow":
            insist(y >= 0, ValueError, "An int to a negative power is a float. Make the base a float.")
        insist(abs(function(exact(a, FLOAT), exact(b, FLOAT))) < 2.0**63, OverflowError, _BEYOND)
    result = function(x, y)
    if width is INT and name in ("add", "sub") and is_large(a) and is_large(b):
        # A sum has wrapped around if its sign is that of neither term.
        whole, term = (result, x) if name == "add" else (x, result)
        insist(((whole ^ term) & (whole ^ y)) >= 0, OverflowError, _BEYOND)
    accumulates = name in ("add", "sub") and type(a) is type(b)
    return Number(result, grows or accumulates or is_large(a) or is_large(b))


def _attach(name: str) -> None:
    setattr(Number, f"__{name}__", lambda self, other: _compute(name, self, other))
    if name not in _COMPARISONS:
        setattr(Number, f"__r{name}__", lambda self, other: _compute(name, other, self))


for _name in (*_COMPARISONS, *_BITWISE, *_ARITHMETIC):
    _attach(_name)
