"""Scalars, histograms, text and images, in the forms that TensorBoard's dashboards read."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace._src.api.image.color import convert_image_dtype
from tailrace._src.core import dtypes, errors
from tailrace._src.core.context import at_user_line
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.formats.summary.records import plugin_metadata, record
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.media import sounds
from tailrace._src.values.names import scoped

_BUCKETS = 30
# TensorBoard's AudioPluginData, with the encoding WAV.
_WAV = b"\x10\x0b"
# PNG's colour type for each number of channels.
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}


def _write(
    plugin: str, name: str, description: str | None, step: Any, encode: Callable[..., Array], *data: Tensor
) -> Tensor:
    tag = scoped(name) if isinstance(name, str) else name
    return record(tag, plugin_metadata(plugin, description), encode, data, step)


def _real(data: Any, what: str, rank: int | None = None) -> Tensor:
    tensor = convert(data)
    if tensor.dtype.kind not in "biuf":
        raise TypeError(at_user_line(f"{what} takes real numbers, not {tensor.dtype.name}."))
    if rank is not None and tensor.shape.rank not in (rank, None):
        raise ValueError(at_user_line(_wrong_rank(what, rank, tensor.shape)))
    return tensor


def _wrong_rank(what: str, rank: int, shape: Any) -> str:
    return f"{what} takes a tensor of rank {rank}, not one of shape {shape}."


def _scalar(data: Array) -> Array:
    if data.ndim:
        raise errors.invalid(_wrong_rank("`summary.scalar`", 0, data.shape))
    with np.errstate(over="ignore"):
        return data.astype(np.float32)


def scalar(name: str, data: Any, step: Any = None, description: str | None = None) -> Tensor:
    """Write a number. Like the other summaries, it returns whether it was written."""
    return _write("scalars", name, description, step, _scalar, _real(data, "`summary.scalar`", 0))


def _buckets(data: Array, buckets: Array) -> Array:
    """Return a row for each bucket: its two edges and its count."""
    values, count = data.astype(np.float64).ravel(), max(int(buckets), 0)
    values = values[np.isfinite(values)]
    if not values.size or not count:
        return np.zeros((count, 3))
    low, high = values.min(), values.max()
    # Halves, so that the width of the widest range is finite.
    width = (high / 2 - low / 2) / count
    places = np.floor((values / 2 - low / 2) / width) if width else np.full(values.size, count)
    counts = np.bincount(np.minimum(places, count - 1).astype(np.intp), minlength=count)
    edges = 2 * np.linspace(low / 2, high / 2, count + 1)
    return np.stack([edges[:-1], edges[1:], counts], 1)


def histogram(
    name: str, data: Any, step: Any = None, buckets: Any = None, description: str | None = None
) -> Tensor:
    """Write how the finite elements of a tensor fall into buckets of equal width, by default 30."""
    what = "`summary.histogram`"
    count = _real(_BUCKETS if buckets is None else buckets, f"`buckets` of {what}", 0)
    return _write("histograms", name, description, step, _buckets, _real(data, what), count)


def text(name: str, data: Any, step: Any = None, description: str | None = None) -> Tensor:
    """Write strings, which TensorBoard shows as Markdown. A vector or a matrix becomes a table."""
    tensor = convert(data)
    if tensor.dtype is not dtypes.string:
        raise TypeError(at_user_line(f"`summary.text` takes strings, not {tensor.dtype.name}."))
    return _write("text", name, description, step, np.asarray, tensor)


def _png(pixels: Array) -> bytes:
    def chunk(kind: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, _COLOUR_TYPES[channels], 0, 0, 0)
    # Each row starts with a zero, which says that it is not filtered.
    rows = zlib.compress(np.pad(pixels.reshape(height, -1), [(0, 0), (1, 0)]).tobytes())
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def _images(data: Array, most: Array) -> Array:
    if data.ndim != 4 or data.shape[3] not in _COLOUR_TYPES or 0 in data.shape[1:] or most < 0:
        raise errors.invalid(
            "`summary.image` takes [images, height, width, 1 to 4 channels] and a `max_outputs` of at least"
            f" 0, not shape {data.shape} and {most}."
        )
    pixels = convert_image_dtype(data[: int(most)], dtypes.uint8, saturate=True)._value
    return np.array([b"%d" % data.shape[2], b"%d" % data.shape[1], *map(_png, pixels)], object)


def image(
    name: str, data: Any, step: Any = None, max_outputs: Any = 3, description: str | None = None
) -> Tensor:
    """Write the first images of [images, height, width, channels]. Floats are clipped to [0, 1]."""
    what = "`summary.image`"
    most = _real(max_outputs, f"`max_outputs` of {what}", 0)
    return _write("images", name, description, step, _images, _real(data, what, 4), most)


def _clips(data: Array, sample_rate: Array, most: Array) -> Array:
    if data.ndim != 3 or most < 0:
        raise errors.invalid(
            "`summary.audio` takes [clips, frames, channels] and a `max_outputs` of at least 0, not shape"
            f" {data.shape} and {most}."
        )
    # The second column is a label, which TensorBoard no longer shows.
    rows = [(sounds.encode_wav(clip, int(sample_rate)), b"") for clip in data[: int(most)]]
    return np.array(rows, object).reshape(-1, 2)


def audio(
    name: str,
    data: Any,
    sample_rate: Any,
    step: Any = None,
    max_outputs: Any = 3,
    encoding: str | None = None,
    description: str | None = None,
) -> Tensor:
    """Write the first clips of [clips, frames, channels], with values between -1 and 1."""
    if encoding not in (None, "wav"):
        raise ValueError(at_user_line(f'The only `encoding` is "wav", not {encoding!r}.'))
    what = "`summary.audio`"
    rate = _real(sample_rate, f"`sample_rate` of {what}", 0)
    most = _real(max_outputs, f"`max_outputs` of {what}", 0)
    tag, clips = scoped(name) if isinstance(name, str) else name, _real(data, what, 3)
    return record(tag, plugin_metadata("audio", description, _WAV), _clips, (clips, rate, most), step)


EXPORTS = {
    "audio": "summary.audio",
    "histogram": "summary.histogram",
    "image": "summary.image",
    "scalar": "summary.scalar",
    "text": "summary.text",
}
