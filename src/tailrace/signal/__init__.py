"""`tf.signal`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.signal.fourier import dct as dct
    from tailrace._src.api.signal.fourier import fft as fft
    from tailrace._src.api.signal.fourier import fft2d as fft2d
    from tailrace._src.api.signal.fourier import fft3d as fft3d
    from tailrace._src.api.signal.any_axes import fftnd as fftnd
    from tailrace._src.api.signal.fourier import fftshift as fftshift
    from tailrace._src.api.signal.frames import frame as frame
    from tailrace._src.api.signal.frames import hamming_window as hamming_window
    from tailrace._src.api.signal.frames import hann_window as hann_window
    from tailrace._src.api.signal.fourier import idct as idct
    from tailrace._src.api.signal.fourier import ifft as ifft
    from tailrace._src.api.signal.fourier import ifft2d as ifft2d
    from tailrace._src.api.signal.fourier import ifft3d as ifft3d
    from tailrace._src.api.signal.any_axes import ifftnd as ifftnd
    from tailrace._src.api.signal.fourier import ifftshift as ifftshift
    from tailrace._src.api.signal.frames import inverse_stft as inverse_stft
    from tailrace._src.api.signal.frames import inverse_stft_window_fn as inverse_stft_window_fn
    from tailrace._src.api.signal.fourier import irfft as irfft
    from tailrace._src.api.signal.fourier import irfft2d as irfft2d
    from tailrace._src.api.signal.fourier import irfft3d as irfft3d
    from tailrace._src.api.signal.any_axes import irfftnd as irfftnd
    from tailrace._src.api.signal.frames import kaiser_window as kaiser_window
    from tailrace._src.api.signal.frames import linear_to_mel_weight_matrix as linear_to_mel_weight_matrix
    from tailrace._src.api.signal.frames import mfccs_from_log_mel_spectrograms as mfccs_from_log_mel_spectrograms
    from tailrace._src.api.signal.frames import overlap_and_add as overlap_and_add
    from tailrace._src.api.signal.fourier import rfft as rfft
    from tailrace._src.api.signal.fourier import rfft2d as rfft2d
    from tailrace._src.api.signal.fourier import rfft3d as rfft3d
    from tailrace._src.api.signal.any_axes import rfftnd as rfftnd
    from tailrace._src.api.signal.frames import stft as stft
    from tailrace._src.api.signal.frames import vorbis_window as vorbis_window

_public.install(globals(), {
    "dct": "api.signal.fourier:dct",
    "fft": "api.signal.fourier:fft",
    "fft2d": "api.signal.fourier:fft2d",
    "fft3d": "api.signal.fourier:fft3d",
    "fftnd": "api.signal.any_axes:fftnd",
    "fftshift": "api.signal.fourier:fftshift",
    "frame": "api.signal.frames:frame",
    "hamming_window": "api.signal.frames:hamming_window",
    "hann_window": "api.signal.frames:hann_window",
    "idct": "api.signal.fourier:idct",
    "ifft": "api.signal.fourier:ifft",
    "ifft2d": "api.signal.fourier:ifft2d",
    "ifft3d": "api.signal.fourier:ifft3d",
    "ifftnd": "api.signal.any_axes:ifftnd",
    "ifftshift": "api.signal.fourier:ifftshift",
    "inverse_stft": "api.signal.frames:inverse_stft",
    "inverse_stft_window_fn": "api.signal.frames:inverse_stft_window_fn",
    "irfft": "api.signal.fourier:irfft",
    "irfft2d": "api.signal.fourier:irfft2d",
    "irfft3d": "api.signal.fourier:irfft3d",
    "irfftnd": "api.signal.any_axes:irfftnd",
    "kaiser_window": "api.signal.frames:kaiser_window",
    "linear_to_mel_weight_matrix": "api.signal.frames:linear_to_mel_weight_matrix",
    "mfccs_from_log_mel_spectrograms": "api.signal.frames:mfccs_from_log_mel_spectrograms",
    "overlap_and_add": "api.signal.frames:overlap_and_add",
    "rfft": "api.signal.fourier:rfft",
    "rfft2d": "api.signal.fourier:rfft2d",
    "rfft3d": "api.signal.fourier:rfft3d",
    "rfftnd": "api.signal.any_axes:rfftnd",
    "stft": "api.signal.frames:stft",
    "vorbis_window": "api.signal.frames:vorbis_window",
})
