"""Changing a tensor's dtype, and the parts of complex numbers."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import DTypeError, ShapeError
from tailrace._src.core.shortcuts import shortcut
from tailrace._src.core.tensor import EagerTensor, Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert, convert_all
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import dims
from tailrace._src.values.gradients import new_source
from tailrace._src.values.indexed_slices import IndexedSlices

_UNSIGNED = {1: dtypes.uint8, 2: dtypes.uint16, 4: dtypes.uint32, 8: dtypes.uint64}


def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    """Convert each element to `dtype`. Floats become integers by dropping the fraction."""
    if type(dtype) is not DType:
        dtype = dtypes.as_dtype(dtype)
    if isinstance(x, IndexedSlices):
        return IndexedSlices(cast(x.values, dtype), x.indices, x.dense_shape)
    return ew.cast(convert(x), dtype)


def saturate_cast(value: Any, dtype: Any, name: str | None = None) -> Tensor:
    """Convert each element to `dtype`, after clamping it to the range that `dtype` can hold."""
    x, dtype = convert(value), dtypes.as_dtype(dtype)
    if x.dtype.is_complex and dtype.is_complex:
        return ew.make_complex(*(saturate_cast(part(x), dtype.real_dtype) for part in (real, imag)))
    x, target = real(x), dtype.real_dtype
    if x.dtype.kind in ew.REALS and target.kind in ew.REALS:
        if int(x.dtype.min) < int(target.min):
            x = ew.maximum(x, _toward_zero(int(target.min), x.dtype))
        if int(x.dtype.max) > int(target.max):
            x = ew.minimum(x, _toward_zero(int(target.max), x.dtype))
    return new_source(ew.cast(x, dtype), value)


def _toward_zero(limit: int, dtype: DType) -> Any:
    """Return the value of `dtype` nearest to `limit` that is not beyond it."""
    if dtype.is_integer:
        return np.array(limit, dtype.numpy)
    nearest = np.array(float(limit), dtype.numpy)
    return nearest if abs(int(nearest)) <= abs(limit) else np.nextafter(nearest, np.zeros_like(nearest))


def _quick_bitcast(input: Any, type: Any) -> Tensor | None:
    """Other widths are only a view in NumPy, where a graph has to shift."""
    array, dtype = input._value, dtypes.as_dtype(type)
    if input.__class__ is not EagerTensor or not array.size or not array.flags.c_contiguous:
        return None
    if dtype.kind not in ew.NUMBERS or input.dtype.kind not in ew.NUMBERS or sys.byteorder != "little":
        return None
    if dtype.size < input.dtype.size:
        return EagerTensor(array[..., None].view(dtype.numpy), dtype)
    viewed = array.view(dtype.numpy)
    return EagerTensor(viewed if dtype.size == input.dtype.size else viewed.squeeze(-1), dtype)


@shortcut(_quick_bitcast)
def bitcast(input: Any, type: Any, name: str | None = None) -> Tensor:
    """Read the same bytes as another dtype. A narrower one adds a last axis, and a wider one takes it."""
    (x,), dtype = ew.operands("bitcast", ew.NUMBERS, input), dtypes.as_dtype(type)
    if dtype.kind not in ew.NUMBERS:
        raise rejection(DTypeError(f"cannot read bits as {dtype.name}"), "bitcast")
    x = ew.stop_gradient(x)
    if x.dtype.size == dtype.size:
        return ew.bitcast(x, dtype)
    return _split_bits(x, dtype) if x.dtype.size > dtype.size else _join_bits(x, dtype)


def _shifts(wide: DType, narrow: DType) -> Any:
    """Return where each narrow part starts in a wide value. The lowest bits come first."""
    return np.arange(0, 8 * wide.size, 8 * narrow.size)


@op
def _split_bits(x: Tensor, dtype: DType) -> Tensor:
    if x.dtype is dtypes.complex128:
        halves = ix.stack([ew.real(x), ew.imag(x)], rank_of(x))
        return ix.reshape(bitcast(halves, dtype), [*dims(x), x.dtype.size // dtype.size])
    bits = ix.insert_axes(ew.bitcast(x, _UNSIGNED[x.dtype.size]), [rank_of(x)])
    return ew.bitcast(ew.cast(ew.right_shift(bits, _shifts(x.dtype, dtype)), _UNSIGNED[dtype.size]), dtype)


@op
def _join_bits(x: Tensor, dtype: DType) -> Tensor:
    count, last = dtype.size // x.dtype.size, rank_of(x) - 1
    if last < 0 or x.shape[-1] not in (count, None):
        problem = f"{dtype.name} needs a last dimension of {count} {x.dtype.name}, but the shape is {x.shape}"
        raise rejection(ShapeError(problem), "bitcast")
    x = ix.refine(x, (None,) * last + (count,))
    if dtype is dtypes.complex128:
        halves = (bitcast(half, dtypes.float64) for half in ix.split(x, [count // 2] * 2, last))
        return ix.reshape(ew.make_complex(*halves), dims(x)[:-1])
    parts = ew.cast(ew.bitcast(x, _UNSIGNED[x.dtype.size]), _UNSIGNED[dtype.size])
    return ew.bitcast(reduce(ew.left_shift(parts, _shifts(dtype, x.dtype)), [last]), dtype)


def complex_(real: Any, imag: Any, name: str | None = None) -> Tensor:
    """Make complex numbers from float32 or float64 parts."""
    real, imag = convert_all((real, imag))
    if real.dtype is not imag.dtype or real.dtype not in (dtypes.float32, dtypes.float64):
        found = f"{real.dtype.name} and {imag.dtype.name}"
        raise TypeError(f"`real` and `imag` must both be float32 or both be float64, not {found}.")
    return ew.make_complex(real, imag)


def _numeric(value: Any) -> Tensor:
    x = convert(value)
    if x.dtype.kind not in "biufc":
        raise TypeError(f"Expected a numeric tensor, got {x.dtype.name}.")
    return x


def real(input: Any, name: str | None = None) -> Tensor:
    """Return the real part of each element."""
    x = _numeric(input)
    return ew.real(x) if x.dtype.is_complex else x


def imag(input: Any, name: str | None = None) -> Tensor:
    """Return the imaginary part of each element, which is 0 for a real dtype."""
    x = _numeric(input)
    return ew.imag(x) if x.dtype.is_complex else ix.full_like(x)


def conj(x: Any, name: str | None = None) -> Tensor:
    """Return the complex conjugate of each element."""
    tensor = _numeric(x)
    return ew.conj(tensor) if tensor.dtype.is_complex else tensor


def angle(input: Any, name: str | None = None) -> Tensor:
    """Return the angle of each element in the complex plane, in [-pi, pi]."""
    x = convert(input)
    if x.dtype.is_complex:
        return ew.atan2(ew.imag(x), ew.real(x))
    return ew.select(x < 0, ew.cast(convert(np.pi, dtypes.float64), x.dtype), 0)


EXPORTS = {
    "cast": "cast dtypes.cast",
    "saturate_cast": "saturate_cast dtypes.saturate_cast",
    "bitcast": "bitcast",
    "complex_": "complex dtypes.complex",
    "real": "math.real",
    "imag": "math.imag",
    "conj": "math.conj",
    "angle": "math.angle",
}
