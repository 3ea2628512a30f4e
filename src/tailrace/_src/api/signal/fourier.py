"""Fourier and cosine transforms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.shortcuts import eager_tensor, shortcut
from tailrace._src.core.tensor import EagerTensor, Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.primitives.linalg.matmul import contract
from tailrace._src.primitives.linalg.matrices import as_column
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math import fft as transforms
from tailrace._src.primitives.sizes import (
    Size,
    as_axes,
    as_float,
    as_size,
    as_sizes,
    dim,
    dims,
    is_known,
    larger,
    same_size,
    smaller,
)

# Up to this length a cosine transform is a product with a constant matrix, which is faster.
_LONGEST_DIRECT = 128


@op
def resized(x: Tensor, lengths: Sequence[Size]) -> Tensor:
    """Crop the last axes to these lengths, or pad them with zeros."""
    outer = rank_of(x) - len(lengths)
    if all(map(same_size, dims(x)[outer:], lengths)):
        return x
    kept = [smaller(n, length) for n, length in zip(dims(x)[outer:], lengths)]
    missing = [length - n for n, length in zip(kept, lengths)]
    x = ix.slice_(x, [0] * rank_of(x), [*dims(x)[:outer], *kept])
    x = ix.pad(x, [0] * rank_of(x), [0] * outer + missing)
    # This restores what is known of the lengths.
    return ix.reshape(x, [*dims(x)[:outer], *lengths])


def _converted(value: Any, default: DType) -> Tensor:
    """Python's numbers take the default dtype, and so do NumPy arrays of another kind."""
    own = getattr(value, "dtype", None)
    return convert(value, hint=None if getattr(own, "kind", None) == default.kind else default)


@op
def _complex(value: Any, rank: int, inverse: bool) -> Tensor:
    return transforms.fft(_converted(value, dtypes.complex64), rank, inverse, scaled=inverse)


def _lengths(x: Tensor, fft_length: Any, rank: int, name: str) -> tuple[Size, ...] | None:
    if rank_of(x) < rank:
        raise ValueError(f"{name}: Input must have rank of at least {rank}, but its shape is {x.shape}.")
    if fft_length is None:
        return None
    lengths = as_sizes(fft_length)
    if len(lengths) != rank or any((n < 0) is True for n in lengths):
        raise rejection(ShapeError(f"`fft_length` must be {rank} non-negative sizes, got {lengths}"), name)
    return lengths


@op(fft_length=lambda call: (call.rank,))
def _real(value: Any, fft_length: Any, rank: int) -> Tensor:
    x = _converted(value, dtypes.float32)
    if x.dtype not in (dtypes.float32, dtypes.float64):
        raise ValueError(f"rfft: the input must be float32 or float64, not {x.dtype.name}.")
    return transforms.rfft(resized(x, _lengths(x, fft_length, rank, "rfft") or ()), rank)


@op(fft_length=lambda call: (call.rank,))
def _inverse_real(value: Any, fft_length: Any, rank: int) -> Tensor:
    x = _converted(value, dtypes.complex64)
    if not x.dtype.is_complex:
        raise ValueError(f"irfft: the input must be complex, not {x.dtype.name}.")
    lengths = _lengths(x, fft_length, rank, "irfft") or (larger(2 * (dim(x, -1) - 1), 0),)
    return transforms.irfft(resized(x, [*lengths[:-1], transforms.bins(lengths[-1])]), lengths[-1], rank)


def fft(input: Any, name: str | None = None) -> Tensor:
    """Return the discrete Fourier transform over the last axis."""
    return _complex(input, 1, inverse=False)


def ifft(input: Any, name: str | None = None) -> Tensor:
    """Undo `fft`."""
    return _complex(input, 1, inverse=True)


def rfft(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """Transform reals over the last axis, cut or padded to `fft_length`, to half a spectrum."""
    return _real(input_tensor, fft_length, 1)


def irfft(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """Undo `rfft`. Without `fft_length` the last axis gets an even length."""
    return _inverse_real(input_tensor, fft_length, 1)


def fft2d(input: Any, name: str | None = None) -> Tensor:
    """Return the discrete Fourier transform over the last two axes."""
    return _complex(input, 2, inverse=False)


def ifft2d(input: Any, name: str | None = None) -> Tensor:
    """Undo `fft2d`."""
    return _complex(input, 2, inverse=True)


def rfft2d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """Transform reals over the last two axes, cut or padded to `fft_length`, to half a spectrum."""
    return _real(input_tensor, fft_length, 2)


def irfft2d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """Undo `rfft2d`. Without `fft_length` the last axis gets an even length."""
    return _inverse_real(input_tensor, fft_length, 2)


def fft3d(input: Any, name: str | None = None) -> Tensor:
    """Return the discrete Fourier transform over the last three axes."""
    return _complex(input, 3, inverse=False)


def ifft3d(input: Any, name: str | None = None) -> Tensor:
    """Undo `fft3d`."""
    return _complex(input, 3, inverse=True)


def rfft3d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """Transform reals over the last three axes, cut or padded to `fft_length`, to half a spectrum."""
    return _real(input_tensor, fft_length, 3)


def irfft3d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """Undo `rfft3d`. Without `fft_length` the last axis gets an even length."""
    return _inverse_real(input_tensor, fft_length, 3)


def _quickly_rotated(value: Any, axes: Any, inverse: bool) -> Tensor | None:
    array = value._value
    chosen = range(array.ndim) if axes is None else [axes] if type(axes) is int else axes
    if type(value) is not EagerTensor or any(type(axis) is not int for axis in chosen):
        return None
    if not chosen or len({range(array.ndim)[axis] for axis in chosen}) < len(chosen):
        return None
    for axis in chosen:
        before, n = (slice(None),) * (axis % array.ndim), array.shape[axis]
        cut = n // 2 if inverse else n - n // 2
        array = np.concatenate([array[*before, cut:], array[*before, :cut]], axis)
    return eager_tensor(array, value.dtype)


@shortcut(_quickly_rotated)
@op(result="value")
def _rotated(value: Any, axes: Any, inverse: bool) -> Tensor:
    x = convert(value)
    for axis in as_axes(axes, rank_of(x), "fftshift"):
        n = dim(x, axis)
        cut = n // 2 if inverse else n - n // 2
        x = ix.reshape(ix.concat(ix.split(x, [cut, n - cut], axis)[::-1], axis), dims(x))
    return x


def fftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """Move frequency zero to the middle of these axes, by default all."""
    return _rotated(x, axes, inverse=False)


def ifftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """Undo `fftshift`."""
    return _rotated(x, axes, inverse=True)


def _cosine_sums(x: Tensor, half_period: Size, time_shift: float, frequency_shift: float) -> Tensor:
    """For each `k`, sum `x[t] * cos(pi * (t + time_shift) * (k + frequency_shift) / half_period)`."""
    length = dim(x, -1)
    index, unit = ix.iota(length, dtypes.float64), math.pi / as_float(half_period)
    if is_known(length) and length <= _LONGEST_DIRECT:
        cosines = ew.cos(unit * as_column(index + time_shift) * (index + frequency_shift))
        return contract(x, ew.cast(cosines, x.dtype))
    dtype = dtypes.complex128 if x.dtype is dtypes.float64 else dtypes.complex64

    def turns(angles: Tensor) -> Tensor:
        return ew.cast(ew.make_complex(ew.cos(angles), -ew.sin(angles)), dtype)

    period = 2 * half_period
    if not frequency_shift:
        spectrum = transforms.rfft(resized(ew.cast(x, dtype.real_dtype), [period]), 1)
    else:
        turned = ew.cast(x, dtype) * turns(unit * frequency_shift * index)
        if not time_shift:
            # An inverse real transform counts every frequency but the first twice.
            halves = ew.conj(turned) * ew.cast(ew.select(index == 0, 1.0, 0.5), dtype)
            sums = transforms.irfft(resized(halves, [transforms.bins(period)]), period, 1, scaled=False)
            return ew.cast(ix.slice_axis(sums, -1, 0, length), x.dtype)
        spectrum = transforms.fft(resized(turned, [period]), 1, inverse=False, scaled=False)
    spectrum = ix.slice_axis(spectrum, -1, 0, length)
    return ew.cast(ew.real(spectrum * turns(unit * time_shift * (index + frequency_shift))), x.dtype)


@op(n=0)
def dct(
    input: Any, type: int = 2, n: Any = None, axis: int = -1, norm: str | None = None, name: str | None = None
) -> Tensor:
    """Return the cosine transform of type 1, 2, 3 or 4 over the last axis, cut or padded to `n`."""
    if axis != -1:
        raise NotImplementedError(f"dct: `axis` must be -1, got {axis}.")
    if type not in (1, 2, 3, 4):
        raise ValueError(f"dct: `type` must be 1, 2, 3 or 4, got {type!r}.")
    if norm not in (None, "ortho") or (norm and type == 1):
        raise ValueError(f"dct: `norm` must be None, or 'ortho' for a type other than 1, got {norm!r}.")
    if n is not None and not is_tensor_like(n) and n < 1:
        raise ValueError(f"dct: `n` must be positive or None, got {n}.")
    (x,) = ew.operands("dct", ew.FLOATS, input)
    if rank_of(x) == 0:
        raise ValueError("dct: the input must have rank 1 or more.")
    x = resized(x, [] if n is None else [as_size(n)])
    length = dim(x, -1)
    index, two = ix.iota(length), convert(2, x.dtype)
    if type == 1:
        message = "dct: type 1 needs at least two points."
        if (length < 2) is True:
            raise ValueError(message)
        x = require(x, length >= 2, message)
        return _cosine_sums(x * ew.select((index == 0) | (index == length - 1), 1, two), length - 1, 0, 0)
    weights = ew.select(index == 0, math.sqrt(2) if norm else 1, two) if type == 3 else two
    y = _cosine_sums(x * weights, length, 0 if type == 3 else 0.5, 0 if type == 2 else 0.5)
    if norm is None:
        return y
    return y / ew.sqrt(as_float(length, x.dtype) * (ew.select(index == 0, 4, two) if type == 2 else two))


def idct(
    input: Any, type: int = 2, n: Any = None, axis: int = -1, norm: str | None = None, name: str | None = None
) -> Tensor:
    """Undo `dct`. Without `norm="ortho"` the result is too large by about twice the length."""
    return dct(input, {2: 3, 3: 2}.get(type, type), n, axis, norm)


EXPORTS = {
    "fft": "signal.fft",
    "ifft": "signal.ifft",
    "rfft": "signal.rfft",
    "irfft": "signal.irfft",
    "fft2d": "signal.fft2d",
    "ifft2d": "signal.ifft2d",
    "rfft2d": "signal.rfft2d",
    "irfft2d": "signal.irfft2d",
    "fft3d": "signal.fft3d",
    "ifft3d": "signal.ifft3d",
    "rfft3d": "signal.rfft3d",
    "irfft3d": "signal.irfft3d",
    "fftshift": "signal.fftshift",
    "ifftshift": "signal.ifftshift",
    "dct": "signal.dct",
    "idct": "signal.idct",
}
