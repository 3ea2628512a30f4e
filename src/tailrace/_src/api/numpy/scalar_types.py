"""NumPy's own constants and scalar types, and questions about dtypes."""

from __future__ import annotations

from typing import Any

import numpy as np

from tailrace._src.api.numpy.promotion import as_dtype, asarray
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor, rank_of

ndarray, newaxis = Tensor, None
e, inf, pi = np.e, np.inf, np.pi
bool_, object_, string_, unicode_ = np.bool_, np.object_, np.bytes_, np.str_
int8, int16, int32, int64 = np.int8, np.int16, np.int32, np.int64
uint8, uint16, uint32, uint64 = np.uint8, np.uint16, np.uint32, np.uint64
float16, float32, float64 = np.float16, np.float32, np.float64
complex64, complex128 = np.complex64, np.complex128
iinfo, inexact = np.iinfo, np.inexact


def _for_numpy(dtype: Any) -> Any:
    return dtype.numpy if isinstance(dtype, DType) else dtype


def finfo(dtype: Any) -> Any:
    """Return the limits of a floating-point type."""
    return np.finfo(_for_numpy(dtype))


def issubdtype(arg1: Any, arg2: Any) -> bool:
    """Whether the first type is the second, or one of its kind."""
    return np.issubdtype(_for_numpy(arg1), _for_numpy(arg2))


def promote_types(type1: Any, type2: Any) -> np.dtype[Any]:
    """Return the smallest NumPy dtype that holds the values of both."""
    return np.promote_types(as_dtype(type1).numpy, as_dtype(type2).numpy)


def iscomplexobj(x: Any) -> bool:
    """Whether the dtype is complex."""
    return asarray(x).dtype.is_complex


def isrealobj(x: Any) -> bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)


def isscalar(num: Any) -> bool:
    """Whether the rank is 0."""
    return rank_of(asarray(num)) == 0


EXPORTS = {
    "bool_": "experimental.numpy.bool_",
    "complex128": "experimental.numpy.complex128 experimental.numpy.complex_",
    "complex64": "experimental.numpy.complex64",
    "e": "experimental.numpy.e",
    "finfo": "experimental.numpy.finfo",
    "float16": "experimental.numpy.float16",
    "float32": "experimental.numpy.float32",
    "float64": "experimental.numpy.float64 experimental.numpy.float_",
    "iinfo": "experimental.numpy.iinfo",
    "inexact": "experimental.numpy.inexact",
    "inf": "experimental.numpy.inf",
    "int16": "experimental.numpy.int16",
    "int32": "experimental.numpy.int32",
    "int64": "experimental.numpy.int64 experimental.numpy.int_",
    "int8": "experimental.numpy.int8",
    "iscomplexobj": "experimental.numpy.iscomplexobj",
    "isrealobj": "experimental.numpy.isrealobj",
    "isscalar": "experimental.numpy.isscalar",
    "issubdtype": "experimental.numpy.issubdtype",
    "ndarray": "experimental.numpy.ndarray",
    "newaxis": "experimental.numpy.newaxis",
    "object_": "experimental.numpy.object_",
    "pi": "experimental.numpy.pi",
    "promote_types": "experimental.numpy.promote_types",
    "string_": "experimental.numpy.string_",
    "uint16": "experimental.numpy.uint16",
    "uint32": "experimental.numpy.uint32",
    "uint64": "experimental.numpy.uint64",
    "uint8": "experimental.numpy.uint8",
    "unicode_": "experimental.numpy.unicode_",
}
