"""Image files as arrays, with the values that TensorFlow gives. Libraries do the decoding and encoding."""

from __future__ import annotations

import contextlib
import importlib
import io
import math
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core import errors
from tailrace._src.core.tensor import Array

# Of all frames together. The largest cameras give 2**27.6.
MOST_PIXELS = 2**28
_SIGNATURES = {b"\xff\xd8\xff": "Jpeg", b"\x89PNG\r\n\x1a\n": "Png", b"GIF8": "Gif", b"BM": "Bmp"}
# libjpeg warns of these in files that real cameras and editors write, and still gets every pixel.
_HARMLESS = ("extraneous bytes", "unknown JFIF revision", "Invalid SOS parameters", "Unknown Adobe color")
# The shares of red, green and blue in a PNG's gray, in 32768ths.
_LUMA = np.array([9797, 19234, 3737])
# A PNG's width, height and kind of pixel.
_PNG_HEADER = struct.Struct(">16xIIxB")
_PNG_CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}
_LARGEST_JPEG_SIDE = 65500


class JpegOptions(NamedTuple):
    """The arguments of `decode_jpeg` that only JPEG has, under their names there."""

    ratio: int = 1
    fancy_upscaling: bool = True
    try_recover_truncated: bool = False
    dct_method: str = ""


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        advice = 'Install the codecs with `pip install "tailrace[images]"`.'
        raise ModuleNotFoundError(f"This image needs {error.name}. {advice}", name=error.name) from None


@contextlib.contextmanager
def _decoding(kind: str, data: bytes) -> Iterator[None]:
    try:
        yield
    except (errors.OpError, ImportError, MemoryError):
        raise
    except Exception as error:
        # Pillow's parsers fail with many classes. With this one, `ignore_errors` skips the file.
        raise errors.invalid(f"Invalid {kind.upper()} data of {len(data):,} bytes: {error}") from None


def _check_size(height: int, width: int, frames: int = 1) -> None:
    if height * width * frames > MOST_PIXELS:
        raise errors.invalid(
            f"The image is too large: {frames} x {height} x {width} pixels, and the most is {MOST_PIXELS:,}."
        )


def kind_of(data: bytes) -> str:
    """Return the format that a file's first bytes announce."""
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "WebP"
    for signature, kind in _SIGNATURES.items():
        if data.startswith(signature):
            return kind
    found = f"starts with {data[:16]!r}" if data else "is empty"
    raise errors.invalid(
        f"Unknown image file format. One of JPEG, PNG, GIF, BMP, WebP required, but it {found}."
    )


def jpeg_shape(data: bytes) -> tuple[int, int, int]:
    """Read a JPEG's height, width and channels from its header."""
    with _decoding("Jpeg", data):
        height, width, colors, _ = _library("simplejpeg").decode_jpeg_header(data, strict=False)
    return height, width, {"Gray": 1, "CMYK": 4, "YCCK": 4}.get(colors, 3)


def _jpeg(data: bytes, channels: int, options: JpegOptions) -> Array:
    height, width, stored = jpeg_shape(data)
    _check_size(height, width)
    channels = channels or min(stored, 3)
    settings = {
        "colorspace": {1: "gray", 3: "rgb", 4: "rgba"}[channels],
        "fastdct": options.dct_method != "INTEGER_ACCURATE",
        "fastupsample": not options.fancy_upscaling,
    }
    if options.ratio > 1:
        settings |= {"min_height": -(-height // options.ratio), "min_width": -(-width // options.ratio)}
    decode = _library("simplejpeg").decode_jpeg
    try:
        pixels: Array = decode(data, strict=not options.try_recover_truncated, **settings)
    except ValueError as error:
        if not any(warning in str(error) for warning in _HARMLESS):
            raise
        # TurboJPEG stops at any warning in a header. Pillow goes on, but has only the accurate DCT.
        image = _opened("Jpeg", data)
        image.draft(None, (max(width // options.ratio, 1), max(height // options.ratio, 1)))
        pixels = _samples(image, {1: "L", 3: "RGB", 4: "RGBA"}[channels])
    return pixels


def _with_channels(pixels: Array, channels: int) -> Array:
    """Convert between gray and color, with or without alpha."""
    stored = pixels.shape[-1]
    if channels in (0, stored):
        return pixels
    colors = pixels[..., : 3 if stored > 2 else 1]
    if channels == 1:
        return (colors @ _LUMA >> 15).astype(pixels.dtype)[..., None] if stored > 2 else colors
    result = np.full((*pixels.shape[:-1], channels), np.iinfo(pixels.dtype).max, pixels.dtype)
    result[..., :3] = colors
    if channels == 4 and stored == 2:
        result[..., 3] = pixels[..., 1]
    return result


def _opened(kind: str, data: bytes) -> Any:
    """Open one format. `Image.open` would try others, and has a lower limit of its own on the size."""
    image = getattr(_library(f"PIL.{kind}ImagePlugin"), f"{kind}ImageFile")(io.BytesIO(data))
    _check_size(image.height, image.width)
    return image


def _samples(image: Any, mode: str) -> Array:
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))


def _png(data: bytes, channels: int) -> Array:
    # Pillow keeps only the high byte of a color, and refuses a file whose metadata is large or damaged.
    if len(data) < _PNG_HEADER.size or data[12:16] != b"IHDR":
        raise ValueError("its header is missing or cut short")
    width, height, kind = _PNG_HEADER.unpack_from(data)
    _check_size(height, width)
    pixels = np.atleast_3d(_library("imagecodecs").png_decode(data))
    return _with_channels(pixels, channels or _PNG_CHANNELS.get(kind, 0))


def _frames(kind: str, data: bytes, channels: int, most: float) -> Array:
    """Decode a GIF, BMP or WebP file."""
    image = _opened(kind, data)
    count = 1 if most == 1 else getattr(image, "n_frames", 1)
    _check_size(image.height, image.width, count)
    mode = "RGBA" if kind == "Gif" else image.mode if image.mode in ("L", "RGBA") else "RGB"
    frames = []
    for index in range(count):
        image.seek(index)
        frames.append(_samples(image, mode))
    pixels = np.stack(frames)
    if kind == "Gif":
        # What is transparent is drawn on black.
        return _with_channels(pixels * (pixels[..., 3:] > 0), channels or 3)
    return _with_channels(pixels, channels)


def decode(data: bytes, kind: str, channels: int, options: JpegOptions, all_frames: bool) -> Array:
    """Return [frames, height, width, channels] of uint8 or uint16. Zero channels means as stored."""
    with _decoding(kind, data):
        if kind == "Jpeg":
            return _jpeg(data, channels, options)[None]
        if kind == "Png":
            return _png(data, channels)[None]
        return _frames(kind, data, channels, math.inf if all_frames else 1)


def _saved(pixels: Array, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    _library("PIL.Image").fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(
        file, kind, **options
    )
    return file.getvalue()


def encode_png(pixels: Array, compression: int) -> bytes:
    """Encode [height, width, 1 to 4 channels] of uint8 or uint16."""
    if pixels.dtype == np.uint8:
        return _saved(pixels, "PNG", compress_level=compression)
    samples = np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return bytes(_library("imagecodecs").png_encode(samples, compression))


def encode_jpeg(
    pixels: Array,
    quality: int,
    progressive: bool,
    optimize_size: bool,
    chroma_downsampling: bool,
    density_unit: str,
    x_density: int,
    y_density: int,
    xmp_metadata: bytes,
) -> bytes:
    """Encode [height, width, 1 or 3 channels] of uint8."""
    if max(pixels.shape) > _LARGEST_JPEG_SIDE:
        raise errors.invalid(f"A JPEG's sides are at most {_LARGEST_JPEG_SIDE:,}, got shape {pixels.shape}.")
    data = _saved(
        pixels,
        "JPEG",
        quality=quality,
        progressive=progressive,
        optimize=optimize_size,
        subsampling="4:2:0" if chroma_downsampling and pixels.shape[2] == 3 else "4:4:4",
        xmp=xmp_metadata,
    )
    # Pillow knows only inches. The density follows the version in the JFIF header, which comes first.
    start = data.index(b"JFIF\0") + len(b"JFIF\0\1\1")
    density = struct.pack(">BHH", 1 if density_unit == "in" else 2, x_density, y_density)
    return data[:start] + density + data[start + len(density) :]
