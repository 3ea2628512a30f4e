"""`tf.audio`: decoding and encoding WAV files."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

from tailrace._src.core import dtypes
from tailrace._src.core.context import at_user_line
from tailrace._src.core.dispatch import apply, apply_all
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.media.codecs import DECODE_WAV, ENCODE_WAV


class DecodeWav(NamedTuple):
    """The result of `decode_wav`."""

    audio: Tensor
    sample_rate: Tensor


def decode_wav(
    contents: Any, desired_channels: int = -1, desired_samples: int = -1, name: str | None = None
) -> DecodeWav:
    """Decode a WAV file to [samples, channels] between -1 and 1, cut or padded to the desired sizes."""
    channels, samples = operator.index(desired_channels), operator.index(desired_samples)
    if min(channels, samples) < -1:
        raise ValueError(
            at_user_line(f"The desired sizes must be at least -1, got {channels} and {samples}.")
        )
    data = convert(contents, dtypes.string)
    return DecodeWav(*apply_all(DECODE_WAV, data, desired_channels=channels, desired_samples=samples))


def encode_wav(audio: Any, sample_rate: Any, name: str | None = None) -> Tensor:
    """Encode [samples, channels] between -1 and 1 as a WAV file of 16 bits."""
    return apply(ENCODE_WAV, convert(audio, dtypes.float32), convert(sample_rate, dtypes.int32))


EXPORTS = {"decode_wav": "audio.decode_wav", "encode_wav": "audio.encode_wav"}
