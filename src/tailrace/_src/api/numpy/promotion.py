"""Making tensors with NumPy's rules for dtypes: 64 bits by default, and Python numbers yield to arrays."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import EagerTensor, SymbolicTensor, Tensor
from tailrace._src.primitives.array.indexing import stack
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.primitives.math.elementwise import cast

# What promotion knows of a value: its dtype or, if it has none, the type of a Python number.
Kind: TypeAlias = DType | type
_NUMBERS: dict[Any, DType] = {
    bool: dtypes.bool_,
    int: dtypes.int64,
    float: dtypes.float64,
    complex: dtypes.complex128,
}
_NARROW: dict[Any, DType] = {float: dtypes.float32, complex: dtypes.complex64}
_NUMBER_OF_KIND = {"b": bool, "i": int, "f": float, "c": complex}


@dataclasses.dataclass
class _Settings:
    prefer_float32: bool = False


settings = _Settings()


def as_dtype(dtype: Any) -> DType:
    """Return the dtype that NumPy means: `int` and `float` have 64 bits."""
    if isinstance(dtype, DType):
        return dtype
    found = np.dtype(dtype)
    return dtypes.string if found.kind in "SUO" else dtypes.as_dtype(found)


def _kinds(value: Any) -> Iterator[Kind]:
    if isinstance(value, Tensor):
        yield value.dtype
    elif type(value) in _NUMBERS:
        yield type(value)
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _kinds(item)
    elif isinstance(value, float) and settings.prefer_float32:
        yield float
    elif isinstance(value, (np.ndarray, np.generic)):
        yield as_dtype(value.dtype)
    elif not is_tensor_like(value):
        yield as_dtype(np.asarray(value).dtype)
    elif not getattr(value, "_is_weak", False):
        yield dtypes.as_dtype(value.dtype) if hasattr(value, "dtype") else convert(value).dtype
    elif hasattr(type(value), "example"):
        # Converted code has these in place of numbers and arrays, and they must promote as those do.
        yield from _kinds(value.example)
    else:
        dtype = convert(value).dtype
        yield _NUMBER_OF_KIND.get(dtype.kind, dtype)


@functools.cache
def _common(kinds: frozenset[Kind], prefer_float32: bool) -> DType:
    if not kinds:
        return dtypes.float64
    mixed = [_NARROW.get(kind, kind) for kind in kinds] if prefer_float32 else list(kinds)
    if any(kind is dtypes.string for kind in mixed):
        if len(mixed) > 1:
            raise TypeError("Strings and numbers have no common dtype.")
        return dtypes.string
    return as_dtype(np.result_type(*(k.numpy if isinstance(k, DType) else k(0) for k in mixed)))


def common_dtype(*values: Any) -> DType:
    """Return the dtype in which values meet."""
    return _common(frozenset(_kinds(values)), settings.prefer_float32)


def result_type(*arrays_and_dtypes: Any) -> DType:
    """Return the dtype that NumPy's rules give for a mix of arrays, Python numbers and dtypes."""
    if not arrays_and_dtypes:
        raise ValueError("At least one array or dtype is required.")
    kinds: set[Kind] = set()
    for x in arrays_and_dtypes:
        kinds.update([as_dtype(x)] if isinstance(x, (DType, np.dtype, type, str)) else _kinds(x))
    return _common(frozenset(kinds), settings.prefer_float32)


def _holds_arrays(items: Any) -> bool:
    return any(_holds_arrays(x) if isinstance(x, (list, tuple)) else hasattr(x, "shape") for x in items)


def asarray(a: Any, dtype: Any = None) -> Tensor:
    """Make a tensor, cast to `dtype` if that is given. Python's numbers have 64 bits."""
    if type(a) is EagerTensor or type(a) is SymbolicTensor:
        return a if dtype is None or dtype is a.dtype else cast(a, as_dtype(dtype))
    own = common_dtype(a)
    wanted = own if dtype is None else as_dtype(dtype)
    if isinstance(a, (list, tuple)) and _holds_arrays(a):
        return stack([asarray(item, wanted) for item in a])
    # Going straight to the dtype keeps every digit, but only a cast can drop a fraction.
    is_direct = wanted.kind == own.kind or wanted.kind == "c" or (own.is_integer and wanted.kind in "iuf")
    return cast(convert(a, None, wanted if is_direct else own), wanted)


def promote(*values: Any) -> list[Tensor]:
    """Make tensors of one dtype."""
    first = values[0]
    if isinstance(first, Tensor) and all(type(x) is type(first) and x.dtype is first.dtype for x in values):
        return list(values)
    dtype = common_dtype(*values)
    return [asarray(x, dtype) for x in values]


def floating(a: Any) -> Tensor:
    """Make a tensor that is not of integers or booleans."""
    x = asarray(a)
    return cast(x, dtypes.float64) if x.dtype.kind in "biu" else x


def promote_floating(*values: Any) -> list[Tensor]:
    """Make tensors of one dtype, which is not for integers or booleans."""
    return [floating(x) for x in promote(*values)]


def counting(a: Any) -> Tensor:
    """Make a tensor that is not of booleans."""
    x = asarray(a)
    return cast(x, dtypes.int32) if x.dtype is dtypes.bool_ else x


def truths(a: Any) -> Tensor:
    """Make a tensor that says which elements are not zero."""
    x = asarray(a)
    return x != 0 if x.dtype.is_complex else cast(x, dtypes.bool_)


def refuse(**arguments: Any) -> None:
    """Raise for any of NumPy's arguments, such as `out`, that has no meaning for tensors and was given."""
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(f"The argument `{name}` is not supported, and must be None.")


EXPORTS = {
    "asarray": "experimental.numpy.asanyarray experimental.numpy.asarray",
    "result_type": "experimental.numpy.result_type",
}
