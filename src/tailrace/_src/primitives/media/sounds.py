"""WAV files as arrays of floats between -1 and 1."""

from __future__ import annotations

import io
import wave

import numpy as np

from tailrace._src.core import errors
from tailrace._src.core.tensor import Array

_FULL_SCALE = 2**15


def _read(data: bytes) -> tuple[Array, int]:
    """Return [frames, channels, the bytes of a sample], and the rate."""
    # Recorders that stream often leave the whole file's size wrong, and only the sound's own size matters.
    unbounded = data[:4] + b"\xff" * 4 + data[8:]
    try:
        with wave.open(io.BytesIO(unbounded)) as file:
            channels, width, rate, count, *_ = file.getparams()
            samples = file.readframes(count)
    except (wave.Error, EOFError, RuntimeError) as error:
        problem = str(error) or "its header is cut short"
        raise errors.invalid(f"Invalid WAV data: {problem}. Only integer PCM can be read.") from None
    if len(samples) != (size := count * channels * width):
        raise errors.invalid(f"Invalid WAV data: it ends after {len(samples):,} of {size:,} bytes of sound.")
    if width > 4 or not 0 < rate < 2**31:
        raise errors.invalid(f"Invalid WAV data: it has {rate:,} samples a second, of {8 * width} bits.")
    return np.frombuffer(samples, np.uint8).reshape(count, channels, width), rate


def decode_wav(data: bytes, channels: int, count: int) -> tuple[Array, int]:
    """Return [count, channels] and the rate. Silence and the last channel fill up. -1 means as stored."""
    stored, rate = _read(data)
    stored = stored if count < 0 else stored[:count]
    # Each sample becomes the high bytes of an int32. Those of one byte are unsigned.
    words = np.zeros((max(count, len(stored)), stored.shape[1], 4), np.uint8)
    words[: len(stored), :, 4 - stored.shape[2] :] = stored ^ 0x80 if stored.shape[2] == 1 else stored
    audio = words.view("<i4")[..., 0].astype(np.float32) / 2**31
    return (audio if channels < 0 else audio.take(np.arange(channels), 1, mode="clip")), rate


def encode_wav(audio: Array, rate: int) -> bytes:
    """Encode [frames, channels] in 16 bits."""
    frames, channels = audio.shape
    if not (0 < channels < 2**15 and 0 < rate * channels < 2**31 and frames * channels < 2**31 - 32):
        raise errors.invalid(f"A WAV file cannot hold shape {audio.shape} at a sample rate of {rate}.")
    scaled = np.clip(np.nan_to_num(audio).astype(np.float64) * _FULL_SCALE, -_FULL_SCALE, _FULL_SCALE - 1)
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((channels, 2, rate, frames, "NONE", ""))
        # Halves round away from zero, as in TensorFlow.
        file.writeframes(np.trunc(scaled + np.copysign(0.5, scaled)).astype(np.int16).tobytes())
    return buffer.getvalue()
