"""Segments, rankings, special functions and Fourier transforms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tailrace as tf
from keras_tailrace.src.ops.numpy.shaping import pad
from keras_tailrace.src.tensors import (
    as_indices,
    cast,
    floating,
    missing_ops,
    of_floats,
    promote,
    rank,
    shape,
    tensor,
)
from tailrace import Tensor

__getattr__ = missing_ops(__name__)


def _by_segment(name: str) -> Callable[..., Tensor]:
    def run(data: Any, segment_ids: Any, num_segments: Any = None, sorted: bool = False) -> Tensor:
        ids = as_indices(segment_ids)
        count = tf.reduce_max(ids) + 1 if num_segments is None else num_segments
        return getattr(tf.math, f"unsorted_segment_{name}")(tensor(data), ids, count)

    return run


segment_sum, segment_prod, segment_max, segment_min = map(_by_segment, ("sum", "prod", "max", "min"))
rsqrt, lgamma = of_floats(tf.math.rsqrt), of_floats(tf.math.lgamma)
erf, erfc, erfinv = map(of_floats, (tf.math.erf, tf.math.erfc, tf.math.erfinv))


def gammainc(x1: Any, x2: Any) -> Tensor:
    x1, x2 = promote(x1, x2, at_least=float)
    return tf.math.igamma(x1, x2)


def top_k(x: Any, k: Any, sorted: bool = True, is_stable: bool = True) -> tuple[Tensor, Tensor]:
    return tf.math.top_k(tensor(x), k)


def in_top_k(targets: Any, predictions: Any, k: Any) -> Tensor:
    scores, targets = floating(predictions), as_indices(targets)
    found = tf.math.in_top_k(tf.reshape(targets, [-1]), tf.reshape(scores, [-1, shape(scores)[-1]]), k)
    return tf.reshape(found, shape(targets))


def logsumexp(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return tf.reduce_logsumexp(floating(x), axis, keepdims)


def logdet(x: Any) -> Tensor:
    return tf.linalg.slogdet(floating(x))[1]


def cdist(x: Any, y: Any) -> Tensor:
    x, y = promote(x, y, at_least=float)
    if rank(x) < 2 or rank(y) < 2:
        raise ValueError(f"`cdist` inputs must have rank >= 2. Received shapes {x.shape} and {y.shape}.")
    return tf.sqrt(tf.reduce_sum(tf.square(x[..., :, None, :] - y[..., None, :, :]), -1))


def extract_sequences(x: Any, sequence_length: int, sequence_stride: int) -> Tensor:
    return tf.signal.frame(tensor(x), sequence_length, sequence_stride)


def _joined(x: Any) -> Tensor:
    if not isinstance(x, (tuple, list)) or len(x) != 2:
        raise ValueError(f"Input `x` should be a tuple of two tensors - real and imaginary. Received: x={x}")
    real, imag = map(tensor, x)
    if not real.shape.is_compatible_with(imag.shape):
        raise ValueError(
            f"The real and imaginary parts should have the same shape, not {real.shape} and {imag.shape}."
        )
    if not (real.dtype.is_floating and imag.dtype.is_floating):
        raise ValueError(
            f"At least one tensor in input `x` is not of type float: {real.dtype.name}, {imag.dtype.name}."
        )
    return tf.complex(real, imag)


# `keras.ops.polar` calls it by this name.
_get_complex_tensor_from_tuple = _joined


def _parts(z: Tensor) -> tuple[Tensor, Tensor]:
    return tf.math.real(z), tf.math.imag(z)


def fft(x: Any) -> tuple[Tensor, Tensor]:
    return _parts(tf.signal.fft(_joined(x)))


def fft2(x: Any) -> tuple[Tensor, Tensor]:
    return _parts(tf.signal.fft2d(_joined(x)))


def ifft2(x: Any) -> tuple[Tensor, Tensor]:
    return _parts(tf.signal.ifft2d(_joined(x)))


def rfft(x: Any, fft_length: int | None = None) -> tuple[Tensor, Tensor]:
    x = floating(x)
    x = cast(x, tf.float32) if x.dtype.size < 4 else x
    return _parts(tf.signal.rfft(x, None if fft_length is None else [fft_length]))


def irfft(x: Any, fft_length: int | None = None) -> Tensor:
    return tf.signal.irfft(_joined(x), None if fft_length is None else [fft_length])


def _window(window: Any, length: int, fft_length: int, dtype: Any) -> Tensor:
    """Return the window, centred in a frame of `fft_length`."""
    if fft_length < length:
        raise ValueError(
            f"`fft_length` must equal or larger than `sequence_length`, not {fft_length} < {length}."
        )
    if isinstance(window, str):
        if window not in ("hann", "hamming"):
            raise ValueError(
                f'If a string is passed to `window`, it must be "hann" or "hamming", not {window!r}.'
            )
        window = getattr(tf.signal, f"{window}_window")(length, periodic=True, dtype=dtype)
    values = tf.ones([length], dtype) if window is None else cast(window, dtype)
    if values.shape != (length,):
        raise ValueError(f"The shape of `window` must be equal to [sequence_length], not {values.shape}.")
    before = (fft_length - length) // 2
    return pad(values, [(before, fft_length - length - before)])


def stft(
    x: Any,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    window: Any = "hann",
    center: bool = True,
) -> tuple[Tensor, Tensor]:
    x = tensor(x)
    if x.dtype not in (tf.float32, tf.float64):
        raise TypeError(f"Invalid input type. Expected `float32` or `float64`. Received: {x.dtype.name}")
    weights = _window(window, sequence_length, fft_length, x.dtype)
    if center:
        x = pad(x, [(0, 0)] * (rank(x) - 1) + [(fft_length // 2,) * 2], "reflect")
    return rfft(extract_sequences(x, fft_length, sequence_stride) * weights, fft_length)


def istft(
    x: Any,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    length: int | None = None,
    window: Any = "hann",
    center: bool = True,
) -> Tensor:
    frames = irfft(x, fft_length)
    if window is not None:
        weights = _window(window, sequence_length, fft_length, frames.dtype)
        # Each sample is divided by the squared weights of all the frames that overlap there.
        phases = tf.range(fft_length) % sequence_stride
        overlap = tf.gather(tf.math.unsorted_segment_sum(tf.square(weights), phases, sequence_stride), phases)
        frames *= tf.math.divide_no_nan(weights, overlap)
    y = tf.signal.overlap_and_add(frames, sequence_stride)
    start = fft_length // 2 if center else 0
    stop = (-start or None) if length is None else start + length
    return y[..., start:stop]
