"""Python numbers whose values are known only when the graph runs."""

from __future__ import annotations

import functools
import math
import numbers
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from tailrace._src.autograph import upcalls
from tailrace._src.autograph.state.tracing import UNKNOWN, active, refusal
from tailrace._src.autograph.values import floats
from tailrace._src.core import dtypes
from tailrace._src.core.context import at_user_line, context, current_line, using
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import OperatorNotAllowedInGraphError
from tailrace._src.core.source import Source, located
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.primitives.control.effects import check
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew

BOOL, INT, FLOAT = WIDTHS = (dtypes.bool_, dtypes.int64, dtypes.float64)
_DEFAULTS = {BOOL: BOOL, INT: dtypes.int32, FLOAT: dtypes.float32}
_EXAMPLES = {BOOL: False, INT: 0, FLOAT: 0.0}
_KINDS = {bool: BOOL, np.bool_: BOOL, int: INT, np.int64: INT, float: FLOAT, np.float64: FLOAT}
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_BITWISE = ("and", "or", "xor")
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift")
OPERATORS = (*_ARITHMETIC, *_BITWISE, "matmul")
_BEYOND = "This Python integer is beyond 64 bits, which is all that a graph has. Use a float."
_LEAST = -(2**63)
# An integer beyond this is taken to be one that may leave int32.
_SMALL = 2**20


class _PythonError:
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
        upcalls.branch(ok, lambda: None, lambda: insist(False, kind, message))
    else:
        check(ok, _PythonError(kind, message))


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


def merged(value: Any, width: DType) -> Tensor:
    """Like `exact`, for a number that is of this width on another path."""
    if width is FLOAT and is_large(value):
        message = "This Python integer is a float on another path, and is too large to be one exactly."
        whole = exact(value, INT)
        insist((whole >= -floats.LARGEST_EXACT) & (whole <= floats.LARGEST_EXACT), OverflowError, message)
    return exact(value, width)


def narrowest_of(value: Any) -> Any:
    """Like `width_of`, but for the path on which a number is narrowest."""
    return value.narrowest if type(value) is Number else width_of(value)


def is_large(value: Any) -> bool:
    """Whether an integer may be beyond int32, or may get there in a loop by other steps than of one."""
    return value.large if type(value) is Number else width_of(value) is INT and abs(int(value)) > _SMALL


def may_pass_int32(value: Any) -> bool:
    """Whether an integer, as it is, may be beyond int32."""
    if type(value) is not Number or not value.large:
        return is_large(value)
    node = getattr(value._tensor, "_node", None)
    is_widened = node is not None and node.primitive is ew.CAST and node.operands[0].dtype is dtypes.int32
    return not is_widened


def insist_on_range(x: Tensor, dtype: DType) -> None:
    """Raise unless an int64 scalar fits in another dtype."""
    message = f"This Python integer does not fit in {dtype.name}. Start from a `tf.int64` tensor instead."
    insist(x >= 0 if dtype is dtypes.uint64 else ew.cast(ew.cast(x, dtype), INT) == x, OverflowError, message)


def insist_on_float(result: Tensor, *operands: Tensor) -> None:
    """Raise as Python does when a power or a function of `math` leaves the real or the finite numbers."""
    ordinary = functools.reduce(ew.bitwise_and, [abs(x) < math.inf for x in operands])
    insist(~ordinary | (abs(result) != math.inf), OverflowError, "math range error")


def number(value: Any, large: bool = False) -> Any:
    """Return a Python number as it is, and a scalar tensor of one of the `WIDTHS` as a Number."""
    return Number(value, large) if isinstance(value, Tensor) else value


def whole_number(x: Tensor) -> Tensor:
    """Return `int(x)` for a scalar. A cast alone would make some number of a NaN."""
    if x.dtype.is_floating:
        insist(x == x, ValueError, "cannot convert float NaN to integer")
        message = "This float is infinite or beyond 64 bits, so a graph cannot convert it to an integer."
        insist(abs(ew.cast(x, FLOAT)) < 2.0**63, OverflowError, message)
    elif x.dtype is dtypes.uint64:
        insist(ew.cast(x, INT) >= 0, OverflowError, _BEYOND)
    return ew.cast(x, INT)


class Number:
    """A bool, int or float. It computes as Python's does, and takes the dtype of a tensor that it meets."""

    __slots__ = ("_tensor", "casts", "is_used_exactly", "large", "narrowest", "width")
    _is_weak = _is_staged = True
    # NumPy leaves the operators to this class.
    __array_ufunc__ = None

    def __init__(self, tensor: Tensor, large: bool = False, narrowest: DType | None = None) -> None:
        self._tensor, self.width, self.large = tensor, tensor.dtype, large and tensor.dtype is INT
        # On some path it may be of a narrower type, as `total = 0` is until a loop adds a float to it.
        self.narrowest = narrowest or self.width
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
        is_narrowed = self.width is INT and dtype.is_integer and dtype is not INT
        if is_narrowed and (dtype is not dtypes.int32 or may_pass_int32(self)):
            insist_on_range(self.tensor, dtype)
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
        return _EXAMPLES[self.width]

    def answer(self, question: Callable[[Any], Any]) -> Any:
        """Ask about this number's type. The answer must be the same on every path."""
        possible = WIDTHS[WIDTHS.index(self.narrowest) : WIDTHS.index(self.width) + 1]
        first, *others = (question(_EXAMPLES[width]) for width in possible)
        if any(other != first for other in others):
            raise refusal(
                f"This number is a Python {self._kind()} on one path and a narrower type on another, and a"
                f" graph does not keep track of which. Make it a {self._kind()} on every path."
            )
        return first

    def _kind(self) -> str:
        return type(self.example).__name__

    def _refuse(self, *_: Any) -> NoReturn:
        message = (
            f"This Python {self._kind()} depends on a tensor condition or loop, so it has no value while the"
            " function is traced, and only converted code and TensorFlow's operations can use it. Use one of"
            " those, or move this code out of the branch or loop."
        )
        raise OperatorNotAllowedInGraphError(at_user_line(message))

    __bool__ = __index__ = __int__ = __float__ = __hash__ = __array__ = _refuse

    def _signed(self, function: Callable[[Tensor], Tensor]) -> Number:
        x = exact(self, wider(self.width, INT))
        if may_pass_int32(self):
            insist(x != _LEAST, OverflowError, _BEYOND)
        return Number(function(x), self.large, wider(self.narrowest, INT))

    def __neg__(self) -> Any:
        return self._signed(operator.neg)

    def __pos__(self) -> Any:
        return Number(exact(self, wider(self.width, INT)), self.large, wider(self.narrowest, INT))

    def __abs__(self) -> Any:
        return self._signed(abs)

    def __invert__(self) -> Any:
        return _compute("sub", -1, self)

    def __round__(self, digits: Any = None) -> Any:
        if self.width is not FLOAT:
            return +self if (digits or 0) >= 0 else self._refuse()
        if digits is None:
            return Number(whole_number(ew.rint(self.tensor)), True)
        if type(digits) is Number or abs(digits) > floats.MOST_DIGITS:
            raise refusal(f"A graph can round only to a fixed number of digits, up to {floats.MOST_DIGITS}.")
        rounded = floats.rounded(self.tensor, operator.index(digits))
        return Number(rounded, narrowest=wider(self.narrowest, INT))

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


# NumPy's `isscalar` and other libraries ask this.
numbers.Number.register(Number)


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
    if name in _COMPARISONS:
        return Number(function(x, y))
    if width is FLOAT:
        # It is an int on the paths where both operands are.
        is_float = name == "truediv" or FLOAT not in widths
        narrowest = FLOAT if is_float else wider(narrowest_of(a), narrowest_of(b), INT)
        return Number(_ON_FLOATS.get(name, function)(x, y), narrowest=narrowest)
    if name in _BITWISE:
        return Number(function(x, y), is_large(a) or is_large(b), wider(narrowest_of(a), narrowest_of(b)))
    return _on_integers(name, a, b, x, y)


def float_power(x: Tensor, y: Tensor, at_pole: type[Exception] = ZeroDivisionError) -> Tensor:
    """Return `x ** y` for floats, or raise where Python gives none."""
    base, exponent = static_value(x), static_value(y)
    is_finite = abs(x) < math.inf
    if (base is None or base == 0) and (exponent is None or exponent < 0):
        insist((x != 0) | ~(y < 0) | (y == -math.inf), at_pole, "0.0 cannot be raised to a negative power")
    if (base is None or base < 0) and (exponent is None or exponent != np.floor(exponent)):
        message = "A negative number to a fractional power is not real. Use a complex tensor."
        insist(~((x < 0) & is_finite & (ew.floor(y) < y)), ValueError, message)
    result = ew.power(x, y)
    insist_on_float(result, x, y)
    return result


_ON_FLOATS: dict[str, Any] = {"pow": float_power, "floordiv": floats.floor_divide}


def _on_integers(name: str, a: Any, b: Any, x: Tensor, y: Tensor) -> Number:
    """Do arithmetic on two ints, whose exact values are `x` and `y`."""
    function: Callable[[Any, Any], Any] = getattr(operator, f"__{name}__")
    if name in ("mul", "pow"):
        if name == "pow":
            # Python's own result may be a float or very long, and a captured number must keep its meaning.
            if active.tracing.draws and active.tracing.draws.promoted:
                raise refusal("A stand-in for an integer has no powers.")
            insist(y >= 0, ValueError, "An int to a negative power is a float. Make the base a float.")
        insist(abs(function(exact(a, FLOAT), exact(b, FLOAT))) < 2.0**63, OverflowError, _BEYOND)
        return Number(function(x, y), True)
    if name == "floordiv" and may_pass_int32(a) and (type(b) is Number or b == -1):
        insist((x != _LEAST) | (y != -1), OverflowError, _BEYOND)
    result = function(x, y)
    if name in ("floordiv", "mod"):
        return Number(result, is_large(b if name == "mod" else a))
    if may_pass_int32(a) or may_pass_int32(b):
        # A sum has wrapped around if its sign is that of neither term.
        whole, term = (result, x) if name == "add" else (x, result)
        insist(((whole ^ term) & (whole ^ y)) >= 0, OverflowError, _BEYOND)
    return Number(result, is_large(a) or is_large(b) or not (_is_unit(a) or _is_unit(b)))


def _is_unit(term: Any) -> bool:
    return type(term) is not Number and abs(int(term)) <= 1


def _attach(name: str) -> None:
    setattr(Number, f"__{name}__", lambda self, other: _compute(name, self, other))
    if name not in _COMPARISONS:
        setattr(Number, f"__r{name}__", lambda self, other: _compute(name, other, self))


for _name in (*_COMPARISONS, *_BITWISE, *_ARITHMETIC):
    _attach(_name)
