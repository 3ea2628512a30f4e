"""Primitives that work on each element alone, with NumPy's broadcasting."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, errors
from tailrace._src.core.arrays import QUIET, refusal
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import apply, rejection
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import DTypeError
from tailrace._src.core.hooks import detours, eager_kernel
from tailrace._src.core.primitive import Kind, Primitive, Rule
from tailrace._src.core.shortcuts import LARGE, MEDIUM, eager_tensor
from tailrace._src.core.tensor import Array, EagerTensor, Tensor
from tailrace._src.core.types import TensorType, Type, broadcast_shapes
from tailrace._src.primitives.convert import convert, convert_all, eager_operand, is_tensor_like

# Sets of `DType.kind`.
ANY, NUMBERS, REALS, INEXACT, FLOATS, INTEGERS, BITS = "biufcs", "iufc", "iuf", "fc", "f", "iu", "biu"


def common_dtype(types: Sequence[Type], kinds: str = ANY) -> DType:
    """Return the one dtype of the operands, which must be of one of these kinds."""
    dtype = types[0].dtype
    for other in types:
        if other.dtype is not dtype:
            raise DTypeError(f"operands have different dtypes: {dtype.name} and {other.dtype.name}")
    if dtype.kind not in kinds:
        raise DTypeError(f"{dtype.name} operands are not supported")
    return dtype


def operands(name: str, kinds: str, *values: Any) -> list[Tensor]:
    """Convert the operands of the function `name`, which must share a dtype of one of these kinds."""
    tensors = convert_all(values, dtypes.bool_ if kinds == "b" else None)
    for tensor in tensors:
        if tensor.dtype is not tensors[0].dtype or tensor.dtype.kind not in kinds:
            _refuse_python_values(values, tensors, dtypes.bool_ if kinds == "b" else None)
            try:
                common_dtype([x._type for x in tensors], kinds)
            except DTypeError as error:
                raise rejection(error, name) from None
    return tensors


def _refuse_python_values(values: Sequence[Any], tensors: Sequence[Tensor], dtype: DType | None) -> None:
    """Raise TypeError for a Python value, such as 0.5 beside integers, that cannot take the common dtype."""
    pairs = list(zip(values, tensors))
    dtype = dtype or next((x.dtype for value, x in pairs if is_tensor_like(value)), tensors[0].dtype)
    for value, x in pairs:
        if x.dtype is not dtype and not is_tensor_like(value):
            raise refusal(value, dtype)


_ABSENT: Any = object()
# NumPy takes longer to convert a Python number than to run on a small array.
_ZEROS = {np.dtype(name): np.zeros((), name) for name in ("float32", "float64")}


class Elementwise(Primitive):
    """Calling one converts its operands to a common dtype and applies it."""

    __slots__ = ()
    evaluate: Rule

    def __call__(self, x: Any, y: Any = _ABSENT, z: Any = _ABSENT, /) -> Tensor:
        if y is _ABSENT:
            return apply(self, x if type(x) is EagerTensor else convert(x))
        return self.binary(x, y) if z is _ABSENT else apply(self, *convert_all((x, y, z)))

    def binary(self, x: Any, y: Any) -> Tensor:
        """Call with two operands. Eager arithmetic is mostly this method."""
        if detours and context.builder is not None:
            return apply(self, *convert_all((x, y)))
        a: Tensor
        if type(x) is EagerTensor:
            a, b = x, y if type(y) is EagerTensor else eager_operand(y, x.dtype)
        elif type(y) is EagerTensor:
            a, b = eager_operand(x, y.dtype), y
        else:
            a, b = convert_all((x, y))
        # TensorFlow's addition alone converts first, and then objects to the two dtypes.
        if b.dtype is not a.dtype and (self is not add or is_tensor_like(y)):
            _refuse_python_values((x, y), (a, b), None)
        return apply(self, a, b)


def _unbroadcast(rule: Rule | None, position: int, holomorphic: bool) -> Rule | None:
    """Complete a gradient rule that was written for real operands of one shape."""
    if rule is None:
        return None

    def gradient(g: Tensor, y: Tensor, *operands: Tensor) -> Tensor:
        if holomorphic and y.dtype.kind == "c":
            part: Tensor = conj(rule(conj(g), y, *operands))
        else:
            part = rule(g, y, *operands)
        x = operands[position]
        if len(operands) == 1 or (
            type(part) is type(x) is EagerTensor and part._value.shape == x._value.shape
        ):
            return part
        from tailrace._src.primitives.array.indexing import sum_like

        return sum_like(part, x)

    return gradient


# NumPy takes one pass of vector code for each of these.
_ONE_PASS = (np.add, np.subtract, np.multiply, np.divide, np.less, np.less_equal, np.equal, np.not_equal)


def _may_compile(a: Array, b: Array, is_one_pass: bool) -> bool:
    """Whether to ask for a kernel. Operands that broadcast may give far more elements than either has."""
    is_flat = a.shape == b.shape or not a.ndim or not b.ndim
    size = max(a.size, b.size) if is_flat else np.broadcast(a, b).size
    return size >= (LARGE if is_flat and is_one_pass and a.itemsize != 2 else MEDIUM)


def elementwise(
    name: str,
    evaluate: Rule,
    gradient: Rule | Sequence[Rule | None] | None = (),
    kinds: str = INEXACT,
    *,
    result: Callable[[DType], DType] | None = None,
    expand: Rule | None = None,
    holomorphic: bool = True,
    checks_values: bool = False,
) -> Elementwise:
    """Define an elementwise primitive. `gradient` is `rule(g, result, *operands)`, one for each operand."""

    def infer(*types: Type) -> TensorType:
        dtype = common_dtype(types, kinds)
        return TensorType(result(dtype) if result else dtype, broadcast_shapes(*(t.shape for t in types)))

    is_one_pass = evaluate in _ONE_PASS

    def shortcut(x: Tensor, y: Tensor | None = None) -> Tensor | None:
        dtype = x.dtype
        if dtype.kind not in kinds:
            return None
        a = x._value
        if y is None:
            if a.size >= MEDIUM and (found := eager_kernel(primitive, (x,), {})):
                return found[0]
            value = QUIET.copy().run(evaluate, a)
        elif y.dtype is dtype:
            b = y._value
            if (
                a.size * b.size >= MEDIUM
                and (a.size >= MEDIUM or (a.shape != b.shape and a.shape[1:] != b.shape) or b.size >= MEDIUM)
                and _may_compile(a, b, is_one_pass)
                and (found := eager_kernel(primitive, (x, y), {}))
            ):
                return found[0]
            value = QUIET.copy().run(evaluate, a, b)
        else:
            return None
        return eager_tensor(value, result(dtype) if result else dtype)

    rules = [gradient] if callable(gradient) else gradient
    primitive = Elementwise(
        name,
        infer,
        evaluate,
        None if rules is None else tuple(_unbroadcast(r, i, holomorphic) for i, r in enumerate(rules)),
        expand=expand,
        kind=Kind.ELEMENTWISE,
        checks_values=checks_values,
        shortcut=shortcut,
        # A scalar exponent is better left to NumPy, which looks at its value.
        fuses_gradient=name != "power",
    )
    return primitive


@dataclasses.dataclass(frozen=True)
class Special:
    """A function of `scipy.special`, by name. SciPy is imported late."""

    name: str

    def __call__(self, *values: Array) -> Any:
        import scipy.special

        # SciPy's own float32 versions overflow on the way to results that are in range.
        wide = (value.astype(np.float64, copy=False) for value in values)
        return getattr(scipy.special, self.name)(*wide).astype(values[0].dtype, copy=False)


def _dividing(function: Rule) -> Rule:
    def evaluate(x: Array, y: Array) -> Any:
        if y.dtype.kind in "iu" and not y.all():
            raise errors.invalid("Integer division by zero")
        return function(x, y)

    return evaluate


def _floor_divide(x: Array, y: Array) -> Any:
    return np.floor_divide(x, y) if x.dtype.kind in "iu" else np.floor(x / y)


def _power(x: Array, y: Array) -> Any:
    if y.dtype.kind == "i" and (y < 0).any():
        raise errors.invalid("Integers to negative integer powers are not allowed")
    return np.power(x, y)


def _power_by_exponent(g: Tensor, z: Tensor, x: Tensor, y: Tensor) -> Tensor:
    has_log = not_equal(x, 0) if x.dtype.is_complex else x > 0
    return g * z * select(has_log, log(select(has_log, x, 1)), 0)


def _tamed(factor: Tensor, g: Tensor, domain: Tensor) -> Tensor:
    """Make a factor of `g` one where `g` is zero and `domain` is not positive.

    So, as in TensorFlow, masking out a root's or a reciprocal's pole keeps NaN out of the gradient.
    Elsewhere the factor stays even if `g` is zero, because second derivatives need it.
    """
    regular = not_equal(domain, 0) if domain.dtype.is_complex else domain > 0
    return select(regular | not_equal(g, 0), factor, 1)


def _shifting(function: Rule) -> Rule:
    return lambda x, y: function(x, np.clip(y, 0, 8 * x.dtype.itemsize - 1))


def _abs_gradient(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    return cast(g, x.dtype) * sign(x)


def _same(g: Tensor, *_: Tensor) -> Tensor:
    return g


def _boolean(dtype: DType) -> DType:
    return dtypes.bool_


def _real(dtype: DType) -> DType:
    return dtype.real_dtype


def _sign_gradient(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    if not x.dtype.is_complex:
        return select(False, g, 0)
    # The sign moves along the unit circle, by the part of a change that is across its direction.
    return y * make_complex(0, imag(conj(y) * g) / select(x == 0, 1, abs(x)))


add = elementwise("add", np.add, [_same, _same], NUMBERS + "s", holomorphic=False)
subtract = elementwise("subtract", np.subtract, [_same, lambda g, z, x, y: -g], NUMBERS, holomorphic=False)
multiply = elementwise("multiply", np.multiply, [lambda g, z, x, y: g * y, lambda g, z, x, y: g * x], NUMBERS)
divide = elementwise("divide", np.divide, [lambda g, z, x, y: g / y, lambda g, z, x, y: -g * (z / y)])
floordiv = elementwise("floordiv", _dividing(_floor_divide), (), REALS, checks_values=True)
floormod = elementwise(
    "floormod", _dividing(np.mod), [_same, lambda g, z, x, y: -g * (x // y)], REALS, checks_values=True
)
power = elementwise(
    "power",
    _power,
    [lambda g, z, x, y: g * y * x ** (y - 1), _power_by_exponent],
    NUMBERS,
    checks_values=True,
)
negative = elementwise("negative", np.negative, lambda g, y, x: -g, NUMBERS, holomorphic=False)
absolute = elementwise("absolute", np.abs, _abs_gradient, NUMBERS, result=_real)
sign = elementwise("sign", np.sign, _sign_gradient, NUMBERS, holomorphic=False)
maximum = elementwise(
    "maximum",
    np.maximum,
    [lambda g, z, x, y: select(x >= y, g, 0), lambda g, z, x, y: select(x >= y, 0, g)],
    REALS,
)
minimum = elementwise(
    "minimum",
    np.minimum,
    [lambda g, z, x, y: select(x <= y, g, 0), lambda g, z, x, y: select(x <= y, 0, g)],
    REALS,
)
floor = elementwise("floor", np.floor, (), FLOATS)
ceil = elementwise("ceil", np.ceil, (), FLOATS)
rint = elementwise("rint", np.rint, (), FLOATS)

sqrt = elementwise("sqrt", np.sqrt, lambda g, y, x: 0.5 * g / _tamed(y, g, y))
rsqrt = elementwise(
    "rsqrt",
    lambda x: 1 / np.sqrt(x),
    lambda g, y, x: -0.5 * g * _tamed(y * y * y, g, x),
    expand=lambda x: 1 / sqrt(x),
)
reciprocal = elementwise(
    "reciprocal", np.reciprocal, lambda g, y, x: -g * _tamed(y * y, g, abs(x)), expand=lambda x: divide(1, x)
)
exp = elementwise("exp", np.exp, lambda g, y, x: g * y)
expm1 = elementwise("expm1", np.expm1, lambda g, y, x: g * exp(x))
log = elementwise("log", np.log, lambda g, y, x: g / x)
log1p = elementwise("log1p", np.log1p, lambda g, y, x: g / (1 + x))
sin = elementwise("sin", np.sin, lambda g, y, x: g * cos(x))
cos: Elementwise = elementwise("cos", np.cos, lambda g, y, x: -g * sin(x))
tan = elementwise("tan", np.tan, lambda g, y, x: g * (1 + y * y))
asin = elementwise("asin", np.arcsin, lambda g, y, x: g / sqrt(1 - x * x))
acos = elementwise("acos", np.arccos, lambda g, y, x: -g / sqrt(1 - x * x))
atan = elementwise("atan", np.arctan, lambda g, y, x: g / (1 + x * x))
atan2 = elementwise(
    "atan2",
    np.arctan2,
    [lambda g, z, y, x: g * x / (x * x + y * y), lambda g, z, y, x: -g * y / (x * x + y * y)],
    FLOATS,
)
sinh = elementwise("sinh", np.sinh, lambda g, y, x: g * cosh(x))
cosh: Elementwise = elementwise("cosh", np.cosh, lambda g, y, x: g * sinh(x))
tanh = elementwise("tanh", np.tanh, lambda g, y, x: g * (1 - y * y))
asinh = elementwise("asinh", np.arcsinh, lambda g, y, x: g / cosh(y))
acosh = elementwise("acosh", np.arccosh, lambda g, y, x: g / sinh(y))
atanh = elementwise("atanh", np.arctanh, lambda g, y, x: g / (1 - x * x))
_ERF_SLOPE = 2 / np.pi**0.5
erf = elementwise("erf", Special("erf"), lambda g, y, x: g * _ERF_SLOPE * exp(-x * x), FLOATS)
erfc = elementwise("erfc", Special("erfc"), lambda g, y, x: -g * _ERF_SLOPE * exp(-x * x), FLOATS)

equal = elementwise("equal", np.equal, (), ANY, result=_boolean)
not_equal = elementwise("not_equal", np.not_equal, (), ANY, result=_boolean)
less = elementwise("less", np.less, (), REALS, result=_boolean)
less_equal = elementwise("less_equal", np.less_equal, (), REALS, result=_boolean)


def greater(x: Any, y: Any) -> Tensor:
    """Return `x > y`."""
    return less.binary(y, x) if type(x) is EagerTensor else less.binary(*_swapped(x, y))


def greater_equal(x: Any, y: Any) -> Tensor:
    """Return `x >= y`."""
    return less_equal.binary(y, x) if type(x) is EagerTensor else less_equal.binary(*_swapped(x, y))


def _swapped(x: Any, y: Any) -> tuple[Any, Any]:
    """Of two Python values, the first chooses the dtype."""
    return y, x if is_tensor_like(y) else convert(x)


# On booleans these are the logical operations.
bitwise_and = elementwise("bitwise_and", np.bitwise_and, (), BITS)
bitwise_or = elementwise("bitwise_or", np.bitwise_or, (), BITS)
bitwise_xor = elementwise("bitwise_xor", np.bitwise_xor, (), BITS)
invert = elementwise("invert", np.invert, (), BITS)
# The count is clamped to the width less one.
left_shift = elementwise("left_shift", _shifting(np.left_shift), (), INTEGERS)
right_shift = elementwise("right_shift", _shifting(np.right_shift), (), INTEGERS)


def _make_complex(x: Array, y: Array) -> Array:
    result = np.empty(np.broadcast_shapes(x.shape, y.shape), np.result_type(x, np.complex64))
    result.real, result.imag = x, y
    return result


def _complex_of(dtype: DType) -> DType:
    if dtype.size < 4:
        raise DTypeError(f"there is no complex type for {dtype.name}")
    return dtypes.complex64 if dtype is dtypes.float32 else dtypes.complex128


make_complex = elementwise(
    "make_complex",
    _make_complex,
    [lambda g, z, x, y: real(g), lambda g, z, x, y: imag(g)],
    FLOATS,
    result=_complex_of,
    holomorphic=False,
)
real: Elementwise = elementwise("real", np.real, lambda g, y, x: make_complex(g, 0), "c", result=_real)
imag: Elementwise = elementwise("imag", np.imag, lambda g, y, x: make_complex(0, g), "c", result=_real)
conj: Elementwise = elementwise("conj", np.conj, lambda g, y, x: conj(g), "c", holomorphic=False)

# These three leave the graph once it is differentiated.
identity = elementwise("identity", lambda x: x, _same, ANY, expand=lambda x: x, holomorphic=False)
stop_gradient = elementwise("stop_gradient", lambda x: x, (), ANY, expand=lambda x: x)
relu = elementwise(
    "relu",
    lambda x: np.maximum(x, _ZEROS.get(x.dtype, 0)),
    lambda g, y, x: select(y > 0, g, 0),
    REALS,
    expand=lambda x: maximum(x, 0),
)
sigmoid = elementwise(
    "sigmoid",
    lambda x: 1 / (1 + np.exp(-x)),
    lambda g, y, x: g * y * (1 - y),
    expand=lambda x: 1 / (1 + exp(-x)),
)
softplus = elementwise(
    "softplus",
    lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    lambda g, y, x: g * sigmoid(x),
    FLOATS,
    expand=lambda x: maximum(x, 0) + log1p(exp(-abs(x))),
)


def _infer_select(condition: Type, x: Type, y: Type) -> TensorType:
    if condition.dtype is not dtypes.bool_:
        raise DTypeError(f"the condition must be bool, not {condition.dtype.name}")
    return TensorType(common_dtype([x, y]), broadcast_shapes(condition.shape, x.shape, y.shape))


def _quick_select(condition: Tensor, x: Tensor, y: Tensor) -> Tensor | None:
    if condition.dtype is not dtypes.bool_ or x.dtype is not y.dtype or x.dtype.kind not in ANY:
        return None
    is_medium = condition._value.size >= MEDIUM or x._value.size >= MEDIUM or y._value.size >= MEDIUM
    if is_medium and (found := eager_kernel(SELECT, (condition, x, y), {})):
        return found[0]
    return eager_tensor(np.where(condition._value, x._value, y._value), x.dtype)


SELECT = Primitive(
    "select",
    _infer_select,
    np.where,
    gradient=[
        None,
        _unbroadcast(lambda g, z, c, x, y: select(c, g, 0), 1, False),
        _unbroadcast(lambda g, z, c, x, y: select(c, 0, g), 2, False),
    ],
    shortcut=_quick_select,
    kind=Kind.ELEMENTWISE,
)


def select(condition: Any, x: Any, y: Any) -> Tensor:
    """Return `x` where `condition` holds and `y` elsewhere."""
    return apply(SELECT, convert(condition), *convert_all((x, y)))


def _infer_cast(x: Type, dtype: DType) -> TensorType:
    if x.dtype.kind in "so" or dtype.kind in "so":
        raise errors.UnimplementedError(None, None, f"Cast {x.dtype.name} to {dtype.name} is not supported")
    return TensorType(dtype, x.shape)


def _cast(x: Array, dtype: DType) -> Array:
    return (x.real if x.dtype.kind == "c" and dtype.kind != "c" else x).astype(dtype.numpy)


def _quick_cast(x: Tensor, dtype: DType) -> Tensor | None:
    if x.dtype.kind not in "biuf" or dtype.kind not in "biuf":
        return None
    if (size := x._value.size) >= MEDIUM and (size >= LARGE or 2 in (x.dtype.size, dtype.size)):
        return None
    return eager_tensor(QUIET.copy().run(x._value.astype, dtype.numpy), dtype)


CAST = Primitive(
    "cast",
    _infer_cast,
    _cast,
    [lambda g, y, x, dtype: cast(g, x.dtype)],
    shortcut=_quick_cast,
    kind=Kind.ELEMENTWISE,
)


def cast(x: Tensor, dtype: DType) -> Tensor:
    """Convert each element to another dtype."""
    return x if x.dtype is dtype else apply(CAST, x, dtype=dtype)


def widened(x: Tensor) -> Tensor:
    """Cast half-precision numbers to float32, in which sums and exponentials keep their accuracy."""
    return cast(x, dtypes.float32) if x.dtype.is_floating and x.dtype.size == 2 else x


def _infer_bitcast(x: Type, dtype: DType) -> TensorType:
    if x.dtype.size != dtype.size or x.dtype.kind not in NUMBERS or dtype.kind not in NUMBERS:
        raise DTypeError(f"cannot read the bits of {x.dtype.name} as {dtype.name}")
    return TensorType(dtype, x.shape)


BITCAST = Primitive(
    "bitcast", _infer_bitcast, lambda x, dtype: x.view(dtype.numpy), (), kind=Kind.ELEMENTWISE
)


def bitcast(x: Tensor, dtype: DType) -> Tensor:
    """Read each element's bits as another dtype of the same width."""
    return x if x.dtype is dtype else apply(BITCAST, x, dtype=dtype)
