"""Frames, window functions, short-time Fourier transforms and mel features."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tailrace._src.api.signal.fourier import dct, irfft, resized, rfft
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather, scatter
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.linalg.matrices import as_column
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math import special
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.nn.windows import overlap_add, windows
from tailrace._src.primitives.sizes import (
    Size,
    as_axis,
    as_float,
    as_size,
    choose,
    dim,
    dims,
    is_known,
    larger,
)

Window = Callable[..., Tensor]


def _positive(value: Any, what: str) -> Size:
    size, message = as_size(value), f"`{what}` must be positive, got {{}}."
    if not is_known(size):
        return require(size, size > 0, message, size)
    if size <= 0:
        raise ValueError(message.format(size))
    return size


def _with_rank(value: Any, least: int, name: str) -> Tensor:
    x = convert(value)
    if x.ndim is not None and x.ndim < least:
        raise ValueError(f"{name}: the input must have rank at least {least}, but its shape is {x.shape}.")
    return x


def _places(count: Size, length: Size, step: Size) -> Tensor:
    """Return where in a signal each sample of each frame is."""
    return as_column(ix.iota(count) * step) + ix.iota(length)


@op(frame_length=0, frame_step=0, pad_value=0)
def frame(
    signal: Any,
    frame_length: Any,
    frame_step: Any,
    pad_end: bool = False,
    pad_value: Any = 0,
    axis: Any = -1,
    name: str | None = None,
) -> Tensor:
    """Replace an axis by frames and their samples. With `pad_end`, frames may reach past the end."""
    x = _with_rank(signal, 1, "frame")
    axis = as_axis(axis, rank_of(x), "frame")
    length, step = _positive(frame_length, "frame_length"), _positive(frame_step, "frame_step")
    if pad_end:
        last_start = (dim(x, axis) - 1) // step * step
        missing = [
            larger(last_start + length - dim(x, axis), 0) if i == axis else 0 for i in range(rank_of(x))
        ]
        value = None if is_known(pad_value, 0) else convert(pad_value, x.dtype)
        x = ix.pad(x, [0] * rank_of(x), missing, value)
    if is_known(step):
        return windows(x, [length], axis, (step,), (1,))
    count = larger((dim(x, axis) - length) // step + 1, 0)
    return gather(ew.identity(x), [_places(count, length, step)], axis)


@op(frame_step=0)
def overlap_and_add(signal: Any, frame_step: Any, name: str | None = None) -> Tensor:
    """Add up frames [..., frames, samples] that start `frame_step` apart."""
    x, step = _with_rank(signal, 2, "overlap_and_add"), _positive(frame_step, "frame_step")
    *outer, count, length = dims(x)
    total = larger((count - 1) * step + length, 0)
    if is_known(step):
        return overlap_add(x, [total], len(outer), (step,), (1,))
    return scatter(ix.zeros([*outer, total], x.dtype), x, [_places(count, length, step)], len(outer), "add")


def _floating(dtype: Any, name: str) -> DType:
    found = dtypes.as_dtype(dtype)
    if not found.is_floating:
        raise ValueError(f"{name}: `dtype` must be a floating-point type, got {found.name}.")
    return found


def _raised_cosine(window_length: Any, periodic: Any, dtype: DType, mean: float) -> Tensor:
    length = as_size(window_length)
    # As in TensorFlow, a window of odd length is symmetric even if it is called periodic.
    period = length - 1 + choose(periodic, 1 - length % 2, 0)
    wave = ew.cos(ix.iota(length, dtypes.float64) * (2 * math.pi / as_float(period)))
    return ew.cast(ew.select(length == 1, 1, mean - (1 - mean) * wave), dtype)


def hann_window(
    window_length: Any, periodic: Any = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """Return a raised cosine that falls to zero."""
    return _raised_cosine(window_length, periodic, _floating(dtype, "hann_window"), 0.5)


def hamming_window(
    window_length: Any, periodic: Any = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """Return a raised cosine that falls to 0.08."""
    return _raised_cosine(window_length, periodic, _floating(dtype, "hamming_window"), 0.54)


def kaiser_window(
    window_length: Any, beta: Any = 12.0, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """Return a Kaiser window, which is narrower for a larger `beta`."""
    length, dtype = as_size(window_length), _floating(dtype, "kaiser_window")
    place = (2 * ix.iota(length, dtypes.float64) - as_float(length - 1)) / as_float(larger(length - 1, 1))
    beta = ew.cast(convert(beta, hint=dtypes.float64), dtypes.float64)
    argument = beta * ew.sqrt(1 - place * place)
    return ew.cast(ew.exp(argument - beta) * special.i0e(argument) / special.i0e(beta), dtype)


def vorbis_window(window_length: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """Return the Vorbis window, whose square adds up to one when frames overlap by half."""
    length = as_size(window_length)
    sine = ew.sin((ix.iota(length, dtypes.float64) + 0.5) * (math.pi / as_float(length)))
    return ew.cast(ew.sin(math.pi / 2 * sine * sine), _floating(dtype, "vorbis_window"))


def _fft_length(fft_length: Any, frame_length: Size) -> Size:
    """By default it is the least power of two that holds a frame."""
    if fft_length is not None:
        return as_size(fft_length)
    if is_known(frame_length):
        return 1 << (frame_length - 1).bit_length()
    bits = ew.ceil(ew.log(as_float(frame_length) - 0.25) / math.log(2))
    return ew.left_shift(1, ew.cast(bits, dtypes.int64))


def _windowed(frames: Tensor, length: Size, window_fn: Window | None) -> Tensor:
    if window_fn is None:
        return frames
    return frames * window_fn(ew.cast(convert(length, dtypes.int64), dtypes.int32), dtype=frames.dtype)


def stft(
    signals: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Window | None = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the spectra [..., frames, bins] of windowed frames of real signals."""
    length = _positive(frame_length, "frame_length")
    frames = frame(signals, length, frame_step, pad_end)
    return rfft(_windowed(frames, length, window_fn), [_fft_length(fft_length, length)])


def inverse_stft(
    stfts: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Window | None = hann_window,
    name: str | None = None,
) -> Tensor:
    """Add up the windowed frames that have these spectra. With `inverse_stft_window_fn` it undoes `stft`."""
    length = _positive(frame_length, "frame_length")
    frames = irfft(_with_rank(stfts, 2, "inverse_stft"), [_fft_length(fft_length, length)])
    return overlap_and_add(_windowed(resized(frames, [length]), length, window_fn), frame_step)


def inverse_stft_window_fn(
    frame_step: Any, forward_window_fn: Window = hann_window, name: str | None = None
) -> Window:
    """Return the window function with which `inverse_stft` gives back the signal."""

    def inverse_window(frame_length: Any, dtype: Any) -> Tensor:
        window, step = forward_window_fn(frame_length, dtype=dtype), _positive(frame_step, "frame_step")
        overlaps = reduce(frame(window * window, step, step, pad_end=True), [0])
        return window / gather(ew.identity(overlaps), [ix.iota(dim(window, 0)) % step])

    return inverse_window


def _mel(hertz: Tensor) -> Tensor:
    return 1127 * ew.log1p(hertz / 700)


def linear_to_mel_weight_matrix(
    num_mel_bins: Any = 20,
    num_spectrogram_bins: Any = 129,
    sample_rate: Any = 8000,
    lower_edge_hertz: Any = 125.0,
    upper_edge_hertz: Any = 3800.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Return [spectrogram bins, mel bins] weights: triangles that are evenly spaced on the mel scale."""
    dtype, count = _floating(dtype, "linear_to_mel_weight_matrix"), _positive(num_mel_bins, "num_mel_bins")
    bins = _positive(num_spectrogram_bins, "num_spectrogram_bins")
    rate, lower, upper = (
        ew.cast(convert(x, hint=dtypes.float64), dtypes.float64)
        for x in (sample_rate, lower_edge_hertz, upper_edge_hertz)
    )
    ordered = static_value((lower >= 0) & (lower < upper) & (upper <= rate / 2))
    if ordered is not None and not ordered:
        raise ValueError(
            "linear_to_mel_weight_matrix: the edges must rise from zero or more to at most the Nyquist"
            f" frequency, but are {lower_edge_hertz} and {upper_edge_hertz} at a rate of {sample_rate}."
        )
    mels = as_column(_mel(ix.iota(bins, dtypes.float64) * (rate / 2 / as_float(larger(bins - 1, 1)))))
    spacing = (_mel(upper) - _mel(lower)) / as_float(count + 1)
    centres = _mel(lower) + spacing * (ix.iota(count, dtypes.float64) + 1)
    return ew.cast(ew.select(mels > 0, ew.maximum(1 - abs(mels - centres) / spacing, 0), 0), dtype)


@op
def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: Any, name: str | None = None) -> Tensor:
    """Return the mel-frequency cepstral coefficients: a scaled cosine transform of the last axis."""
    x = _with_rank(log_mel_spectrograms, 1, "mfccs_from_log_mel_spectrograms")
    return dct(x) / ew.sqrt(2 * as_float(_positive(dim(x, -1), "num_mel_bins"), x.dtype))


EXPORTS = {
    "frame": "signal.frame",
    "overlap_and_add": "signal.overlap_and_add",
    "hann_window": "signal.hann_window",
    "hamming_window": "signal.hamming_window",
    "kaiser_window": "signal.kaiser_window",
    "vorbis_window": "signal.vorbis_window",
    "stft": "signal.stft",
    "inverse_stft": "signal.inverse_stft",
    "inverse_stft_window_fn": "signal.inverse_stft_window_fn",
    "linear_to_mel_weight_matrix": "signal.linear_to_mel_weight_matrix",
    "mfccs_from_log_mel_spectrograms": "signal.mfccs_from_log_mel_spectrograms",
}
