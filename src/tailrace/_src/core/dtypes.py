"""Element types."""

from __future__ import annotations

import builtins
from collections.abc import Iterable
from typing import Any

import numpy as np

_BY_NAME: dict[str, DType] = {}
BY_NUMPY: dict[np.dtype[Any], DType] = {}


class DType:
    """The type of a tensor's elements. There is one instance of each, so `is` compares them."""

    __slots__ = ("as_datatype_enum", "kind", "name", "numpy", "size")

    name: str
    numpy: np.dtype[Any]
    # b: bool, i: signed, u: unsigned, f: floating, c: complex, s: string, o: not a tensor of numbers.
    kind: str
    size: int
    as_datatype_enum: int

    def __new__(cls, type_enum: Any) -> DType:
        return as_dtype(type_enum)

    @property
    def as_numpy_dtype(self) -> Any:
        """The NumPy scalar type."""
        return self.numpy.type

    @property
    def base_dtype(self) -> DType:
        """This type."""
        return self

    @property
    def real_dtype(self) -> DType:
        """The type of the real part."""
        return (float32 if self is complex64 else float64) if self.kind == "c" else self

    @property
    def is_bool(self) -> builtins.bool:
        """Whether this is `tf.bool`."""
        return self.kind == "b"

    @property
    def is_integer(self) -> builtins.bool:
        """Whether this is a signed or unsigned integer."""
        return self.kind in "iu"

    @property
    def is_unsigned(self) -> builtins.bool:
        """Whether this is an unsigned integer."""
        return self.kind == "u"

    @property
    def is_floating(self) -> builtins.bool:
        """Whether this is a real floating-point type."""
        return self.kind == "f"

    @property
    def is_complex(self) -> builtins.bool:
        """Whether this is a complex type."""
        return self.kind == "c"

    @property
    def is_numeric(self) -> builtins.bool:
        """Whether this is an integer, floating-point or complex type."""
        return self.kind in "iufc"

    @property
    def is_quantized(self) -> builtins.bool:
        """False: there are no quantized types."""
        return False

    @property
    def is_numpy_compatible(self) -> builtins.bool:
        """Whether NumPy can hold values of this type."""
        return self.kind != "o"

    @property
    def min(self) -> Any:
        """The lowest finite value."""
        return self._limits().min

    @property
    def max(self) -> Any:
        """The highest finite value."""
        return self._limits().max

    @property
    def limits(self) -> tuple[Any, Any]:
        """The range of intensities in an image of this type."""
        if self.kind not in "biuf":
            raise ValueError(f"{self.name} has no range of intensities.")
        return 0, self.max if self.is_integer else 1

    def _limits(self) -> Any:
        if self.kind not in "iuf":
            raise TypeError(f"{self.name} has no lowest or highest value.")
        return float_info(self) if self.kind == "f" else np.iinfo(self.numpy)

    def is_compatible_with(self, other: Any) -> builtins.bool:
        """Whether `other` names this type."""
        return as_dtype(other) is self

    def is_subtype_of(self, other: Any) -> builtins.bool:
        """Whether `other` is this type."""
        return self == other  # type: ignore[no-any-return]

    def most_specific_common_supertype(self, types: Iterable[Any]) -> DType | None:
        """Return this type if all the others are the same, or else None."""
        return self if all(self == other for other in types) else None

    def __eq__(self, other: object) -> builtins.bool:
        if isinstance(other, DType) or other is None:
            return self is other
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        # By its NumPy type, so that the process which reads a bfloat16 tensor has loaded that.
        return as_dtype, (self.numpy if self is bfloat16 else self.name,)

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: {self.name!r}>"


class _Unloaded(DType):
    """The class of `bfloat16` until it is first used: ml_dtypes takes longer to import than NumPy does."""

    __slots__ = ()

    @property
    def numpy(self) -> np.dtype[Any]:  # type: ignore[override]
        import ml_dtypes

        numpy: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        BY_NUMPY[numpy] = self
        vars(DType)["numpy"].__set__(self, numpy)
        self.__class__ = DType  # type: ignore[assignment]
        return numpy


def from_numpy(numpy: np.dtype[Any]) -> DType | None:
    """Return the type that has the same elements as a NumPy dtype of either byte order, if there is one."""
    found = BY_NUMPY.get(numpy) or BY_NUMPY.get(numpy.newbyteorder("="))
    return bfloat16 if found is None and numpy.name == "bfloat16" and numpy == bfloat16.numpy else found


def float_info(dtype: DType) -> Any:
    """Return the `finfo` of a floating-point type, or of a complex type's parts."""
    if dtype is not bfloat16:
        return np.finfo(dtype.real_dtype.numpy)
    import ml_dtypes

    return ml_dtypes.finfo(dtype.numpy)  # type: ignore[no-untyped-call]


def _define(name: str, numpy: Any, kind: str, enum: int) -> DType:
    dtype = object.__new__(DType)
    dtype.name, dtype.numpy, dtype.kind, dtype.as_datatype_enum = name, np.dtype(numpy), kind, enum
    dtype.size = dtype.numpy.itemsize
    _BY_NAME[name] = dtype
    BY_NUMPY.setdefault(dtype.numpy, dtype)
    return dtype


float32 = _define("float32", np.float32, "f", 1)
float64 = _define("float64", np.float64, "f", 2)
int32 = _define("int32", np.int32, "i", 3)
uint8 = _define("uint8", np.uint8, "u", 4)
int16 = _define("int16", np.int16, "i", 5)
int8 = _define("int8", np.int8, "i", 6)
string = _define("string", object, "s", 7)
complex64 = _define("complex64", np.complex64, "c", 8)
int64 = _define("int64", np.int64, "i", 9)
bool_ = _define("bool", np.bool_, "b", 10)
bfloat16: DType = _BY_NAME.setdefault("bfloat16", object.__new__(_Unloaded))
bfloat16.name, bfloat16.kind, bfloat16.size, bfloat16.as_datatype_enum = "bfloat16", "f", 2, 14
uint16 = _define("uint16", np.uint16, "u", 17)
complex128 = _define("complex128", np.complex128, "c", 18)
float16 = _define("float16", np.float16, "f", 19)
resource = _define("resource", object, "o", 20)
variant = _define("variant", object, "o", 21)
uint32 = _define("uint32", np.uint32, "u", 22)
uint64 = _define("uint64", np.uint64, "u", 23)

_BY_ENUM = {dtype.as_datatype_enum: dtype for dtype in _BY_NAME.values()}
_BY_NAME |= {"half": float16, "float": float32, "double": float64}
_BY_PYTHON_TYPE = {float: float32, int: int64, bool: bool_, complex: complex128}
_BY_PYTHON_TYPE |= dict.fromkeys([str, bytes, object], string)


def as_dtype(type_value: Any) -> DType:
    """Return the `DType` that a name, a NumPy type, a Python type or an enum number stands for."""
    if isinstance(type_value, DType):
        return type_value
    found = None
    if isinstance(type_value, str):
        found = _BY_NAME.get(type_value)
    elif isinstance(type_value, int):
        found = _BY_ENUM.get(type_value)
    elif isinstance(type_value, type) and not issubclass(type_value, np.generic):
        found = _BY_PYTHON_TYPE.get(type_value)
    elif isinstance(type_value, (type, np.dtype)):
        numpy = np.dtype(type_value)
        found = string if numpy.kind in "SUT" else from_numpy(numpy)
    if found is None:
        raise TypeError(f"Cannot convert the argument `type_value`: {type_value!r} to a DType.")
    return found


EXPORTS = {
    "float16": "float16 dtypes.float16 half dtypes.half",
    "bfloat16": "bfloat16 dtypes.bfloat16",
    "float32": "float32 dtypes.float32",
    "float64": "float64 dtypes.float64 double dtypes.double",
    "int8": "int8 dtypes.int8",
    "int16": "int16 dtypes.int16",
    "int32": "int32 dtypes.int32",
    "int64": "int64 dtypes.int64",
    "uint8": "uint8 dtypes.uint8",
    "uint16": "uint16 dtypes.uint16",
    "uint32": "uint32 dtypes.uint32",
    "uint64": "uint64 dtypes.uint64",
    "complex64": "complex64 dtypes.complex64",
    "complex128": "complex128 dtypes.complex128",
    "string": "string dtypes.string",
    "resource": "resource dtypes.resource",
    "variant": "variant dtypes.variant",
    "DType": "DType dtypes.DType",
    "as_dtype": "as_dtype dtypes.as_dtype",
    "bool_": "bool dtypes.bool",
}
