"""`tf.signal`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.signal_fourier import dct as dct
    from tailrace._src.api.signal_fourier import fft as fft
    from tailrace._src.api.signal_fourier import fft2d as fft2d
    from tailrace._src.api.signal_fourier import fft3d as fft3d
    from tailrace._src.api.signal_fourier import fftshift as fftshift
    from tailrace._src.api.signal_frames import frame as frame
    from tailrace._src.api.signal_frames import hamming_window as hamming_window
    from tailrace._src.api.signal_frames import hann_window as hann_window
    from tailrace._src.api.signal_fourier import idct as idct
    from tailrace._src.api.signal_fourier import ifft as ifft
    from tailrace._src.api.signal_fourier import ifft2d as ifft2d
    from tailrace._src.api.signal_fourier import ifft3d as ifft3d
    from tailrace._src.api.signal_fourier import ifftshift as ifftshift
    from tailrace._src.api.signal_frames import inverse_stft as inverse_stft
    from tailrace._src.api.signal_frames import inverse_stft_window_fn as inverse_stft_window_fn
    from tailrace._src.api.signal_fourier import irfft as irfft
    from tailrace._src.api.signal_fourier import irfft2d as irfft2d
    from tailrace._src.api.signal_fourier import irfft3d as irfft3d
    from tailrace._src.api.signal_frames import kaiser_window as kaiser_window
    from tailrace._src.api.signal_frames import linear_to_mel_weight_matrix as linear_to_mel_weight_matrix
    from tailrace._src.api.signal_frames import mfccs_from_log_mel_spectrograms as mfccs_from_log_mel_spectrograms
    from tailrace._src.api.signal_frames import overlap_and_add as overlap_and_add
    from tailrace._src.api.signal_fourier import rfft as rfft
    from tailrace._src.api.signal_fourier import rfft2d as rfft2d
    from tailrace._src.api.signal_fourier import rfft3d as rfft3d
    from tailrace._src.api.signal_frames import stft as stft
    from tailrace._src.api.signal_frames import vorbis_window as vorbis_window

__all__ = [
    "dct",
    "fft",
    "fft2d",
    "fft3d",
    "fftshift",
    "frame",
    "hamming_window",
    "hann_window",
    "idct",
    "ifft",
    "ifft2d",
    "ifft3d",
    "ifftshift",
    "inverse_stft",
    "inverse_stft_window_fn",
    "irfft",
    "irfft2d",
    "irfft3d",
    "kaiser_window",
    "linear_to_mel_weight_matrix",
    "mfccs_from_log_mel_spectrograms",
    "overlap_and_add",
    "rfft",
    "rfft2d",
    "rfft3d",
    "stft",
    "vorbis_window",
]

_public.install(globals(), {
    "dct": "api.signal_fourier:dct",
    "fft": "api.signal_fourier:fft",
    "fft2d": "api.signal_fourier:fft2d",
    "fft3d": "api.signal_fourier:fft3d",
    "fftshift": "api.signal_fourier:fftshift",
    "frame": "api.signal_frames:frame",
    "hamming_window": "api.signal_frames:hamming_window",
    "hann_window": "api.signal_frames:hann_window",
    "idct": "api.signal_fourier:idct",
    "ifft": "api.signal_fourier:ifft",
    "ifft2d": "api.signal_fourier:ifft2d",
    "ifft3d": "api.signal_fourier:ifft3d",
    "ifftshift": "api.signal_fourier:ifftshift",
    "inverse_stft": "api.signal_frames:inverse_stft",
    "inverse_stft_window_fn": "api.signal_frames:inverse_stft_window_fn",
    "irfft": "api.signal_fourier:irfft",
    "irfft2d": "api.signal_fourier:irfft2d",
    "irfft3d": "api.signal_fourier:irfft3d",
    "kaiser_window": "api.signal_frames:kaiser_window",
    "linear_to_mel_weight_matrix": "api.signal_frames:linear_to_mel_weight_matrix",
    "mfccs_from_log_mel_spectrograms": "api.signal_frames:mfccs_from_log_mel_spectrograms",
    "overlap_and_add": "api.signal_frames:overlap_and_add",
    "rfft": "api.signal_fourier:rfft",
    "rfft2d": "api.signal_fourier:rfft2d",
    "rfft3d": "api.signal_fourier:rfft3d",
    "stft": "api.signal_frames:stft",
    "vorbis_window": "api.signal_frames:vorbis_window",
})
