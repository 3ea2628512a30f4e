"""Fourier transforms over the last `rank` axes. If `scaled`, they divide by the number of points."""

from __future__ import annotations

from typing import Literal

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import apply
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.core.types import Dims, TensorType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.batching import leading_axes
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import Size, choose, dim


def bins(length: Size) -> Size:
    """Return how many frequencies a real signal of this length has."""
    return choose(length == 0, 0, length // 2 + 1)


def _dims(x: Type, rank: int, kinds: str) -> Dims:
    ew.common_dtype([x], kinds)
    if len(shape := ix.known_dims(x)) < rank:
        raise ShapeError(f"Input must have rank of at least {rank}, but its shape is {shape}")
    return shape


def _norm(inverse: bool, scaled: bool) -> Literal["backward", "forward"]:
    return "backward" if inverse == scaled else "forward"


def _along(x: Array, axes: range, inverse: bool, scaled: bool) -> Array:
    """NumPy's own functions for several axes spend 4 microseconds more on their arguments."""
    for axis in axes:
        x = (np.fft.ifft if inverse else np.fft.fft)(x, None, axis, _norm(inverse, scaled))
    return x


def _fft(x: Array, rank: int, inverse: bool, scaled: bool) -> Array:
    return _along(x, range(-1, -rank - 1, -1), inverse, scaled) if x.size else x


FFT = Primitive(
    "fft",
    lambda x, rank, **_: TensorType(x.dtype, _dims(x, rank, "c")),
    _fft,
    [lambda g, y, x, rank, inverse, scaled: fft(g, rank, not inverse, scaled)],
    batch=leading_axes,
)


def fft(x: Tensor, rank: int, inverse: bool, scaled: bool) -> Tensor:
    """Transform complex values."""
    return apply(FFT, x, rank=rank, inverse=inverse, scaled=scaled)


def _multiplicities(length: Size, dtype: DType) -> Tensor:
    """How many bins of the full spectrum each bin of the half spectrum stands for."""
    index = ix.iota(bins(length))
    return ew.cast(ew.select((index == 0) | (2 * index == length), 1, 2), dtype)


def _infer_rfft(x: Type, rank: int, scaled: bool) -> TensorType:
    *outer, length = _dims(x, rank, ew.FLOATS)
    dtype = dtypes.complex128 if x.dtype is dtypes.float64 else dtypes.complex64
    return TensorType(dtype, (*outer, None if length is None else int(bins(length))))


def _rfft(x: Array, rank: int, scaled: bool) -> Array:
    if not x.size:
        return np.zeros((*x.shape[:-1], bins(x.shape[-1])))
    return _along(np.fft.rfft(x, norm=_norm(False, scaled)), range(-2, -rank - 1, -1), False, scaled)


RFFT = Primitive(
    "rfft",
    _infer_rfft,
    _rfft,
    [lambda g, y, x, rank, scaled: irfft(g / _multiplicities(dim(x, -1), g.dtype), dim(x, -1), rank, scaled)],
    batch=leading_axes,
)


def rfft(x: Tensor, rank: int, scaled: bool = False) -> Tensor:
    """Transform float32 or float64 values, and keep the non-negative frequencies of the last axis."""
    return apply(RFFT, x, rank=rank, scaled=scaled)


def _irfft(x: Array, length: tuple[int], rank: int, scaled: bool) -> Array:
    if not x.size:
        return np.zeros(x.shape[:-1] + length)
    return np.fft.irfft(_along(x, range(-rank, -1), True, scaled), length[0], norm=_norm(True, scaled))


IRFFT = Primitive(
    "irfft",
    lambda x, length, rank, scaled: TensorType(x.dtype.real_dtype, _dims(x, rank, "c")[:-1] + length),
    _irfft,
    [lambda g, y, x, length, rank, scaled: rfft(g, rank, scaled) * _multiplicities(length[0], x.dtype)],
    batch=leading_axes,
    sizes=("length",),
)


def irfft(x: Tensor, length: Size, rank: int, scaled: bool = True) -> Tensor:
    """Undo `rfft`. The last axis of `x` must have `bins(length)` elements."""
    return apply(IRFFT, x, length=(length,), rank=rank, scaled=scaled)
