"""Fourier transforms, frames, windows and mel features."""

import numpy as np
import scipy.fft
from api.ops.rows import COMPLEX, INDICES, WIDE_FLOATS, Row, T

SPECTRAL = {"dtypes": COMPLEX, "tolerance": 4}
REAL = {"dtypes": WIDE_FLOATS, "tolerance": 4}
LENGTH, STEP = T("", 1, 9, "int32"), T("", 1, 4, "int32")
LINE, PLANE, BOX = T("... N"), T("... M N"), T("b L M N")


def cosine_transforms(tf, x):
    plain = [tf.signal.dct(x, kind) for kind in (1, 2, 3, 4)]
    return plain + [tf.signal.idct(x, kind, norm="ortho") for kind in (2, 3, 4)]


def cosine_references(x):
    plain = [scipy.fft.dct(x, kind) for kind in (1, 2, 3, 4)]
    return plain + [scipy.fft.idct(x, kind, norm="ortho") for kind in (2, 3, 4)]


def windows(tf, length):
    return [
        tf.signal.hann_window(length),
        tf.signal.hann_window(length, periodic=False, dtype=tf.float64),
        tf.signal.hamming_window(length),
        tf.signal.kaiser_window(length, 4.0),
        tf.signal.vorbis_window(length),
    ]


def round_trip(tf, x):
    window_fn = tf.signal.inverse_stft_window_fn(2)
    return tf.signal.inverse_stft(tf.signal.stft(x, 8, 2), 8, 2, window_fn=window_fn)


ROWS = [
    Row("signal.fft", T("b ... N"), like=np.fft.fft, **SPECTRAL),
    Row("signal.ifft", LINE, like=np.fft.ifft, **SPECTRAL),
    Row("signal.fft2d", PLANE, like=np.fft.fft2, **SPECTRAL),
    Row("signal.ifft2d", PLANE, like=np.fft.ifft2, **SPECTRAL),
    Row("signal.fft3d", BOX, like=lambda x: np.fft.fftn(x, axes=(1, 2, 3)), **SPECTRAL),
    Row("signal.ifft3d", BOX, like=lambda x: np.fft.ifftn(x, axes=(1, 2, 3)), **SPECTRAL),
    Row("signal.rfft", LINE, like=np.fft.rfft, **REAL),
    Row("signal.rfft", LINE, fft_length=[4], like=lambda x: np.fft.rfft(x, 4), **REAL),
    Row("signal.rfft", lambda tf, x, n: tf.signal.rfft(x, [n]), LINE, LENGTH, like=np.fft.rfft, **REAL),
    Row("signal.irfft", T("... N+1"), like=np.fft.irfft, **SPECTRAL),
    Row("signal.irfft", LINE, fft_length=[5], like=lambda x: np.fft.irfft(x, 5), **SPECTRAL),
    Row("signal.rfft2d", PLANE, like=np.fft.rfft2, **REAL),
    Row("signal.rfft2d", PLANE, fft_length=[3, 6], like=lambda x: np.fft.rfft2(x, (3, 6)), **REAL),
    Row("signal.irfft2d", T("... M N+1"), like=np.fft.irfft2, **SPECTRAL),
    Row("signal.irfft2d", PLANE, fft_length=[4, 3], like=lambda x: np.fft.irfft2(x, (4, 3)), **SPECTRAL),
    Row("signal.rfft3d", BOX, like=lambda x: np.fft.rfftn(x, axes=(1, 2, 3)), **REAL),
    Row("signal.irfft3d", T("b L M N+1"), like=lambda x: np.fft.irfftn(x, axes=(1, 2, 3)), **SPECTRAL),
    Row("signal.fftshift", T("a b c"), dtypes=WIDE_FLOATS + COMPLEX + INDICES, like=np.fft.fftshift),
    Row("signal.ifftshift", T("a b c"), axes=(0, -1), like=lambda x: np.fft.ifftshift(x, (0, -1))),
    Row("signal.dct signal.idct", cosine_transforms, T("... N+1"), like=cosine_references, **REAL),
    Row("signal.dct", T("B 130"), like=scipy.fft.dct, **REAL),
    Row("signal.idct", LINE, n=4, like=lambda x: scipy.fft.dct(x, 3, 4), **REAL),
    Row("signal.frame", T("... n"), frame_length=3, frame_step=2, dtypes=WIDE_FLOATS + INDICES),
    Row("signal.frame", T("a N c"), frame_length=4, frame_step=3, pad_end=True, pad_value=7, axis=1),
    Row("signal.frame", lambda tf, x, n, step: tf.signal.frame(x, n, step, True), T("A N"), LENGTH, STEP),
    Row("signal.overlap_and_add", T("... F N"), frame_step=2, dtypes=WIDE_FLOATS + INDICES),
    Row("signal.overlap_and_add", T("A F N"), STEP, dtypes=WIDE_FLOATS),
    Row("signal.hann_window signal.hamming_window signal.kaiser_window", windows, LENGTH, dtypes=["int32"]),
    Row("signal.stft", T("... 3*N+5"), frame_length=6, frame_step=2, **REAL),
    Row(
        "signal.stft", LINE, frame_length=4, frame_step=3, fft_length=5, window_fn=None, pad_end=True, **REAL
    ),
    Row("signal.stft", T("A 3*N+8"), LENGTH, STEP, **REAL),
    Row("signal.inverse_stft", T("... F 5"), frame_length=6, frame_step=2, **SPECTRAL),
    Row("signal.inverse_stft signal.inverse_stft_window_fn", round_trip, T("A 2*N+8"), **REAL),
    Row(
        "signal.linear_to_mel_weight_matrix",
        lambda tf, bins: tf.signal.linear_to_mel_weight_matrix(5, bins, 16000, 80.0, 7600.0),
        T("", 2, 40, "int32"),
        dtypes=["int32"],
    ),
    Row("signal.mfccs_from_log_mel_spectrograms", LINE, **REAL),
]
