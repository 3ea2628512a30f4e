"""Decoding and encoding JPEG, PNG, GIF, BMP and WebP files."""

from __future__ import annotations

import operator
from collections.abc import Container
from typing import Any

from tailrace._src.api.image.color import convert_image_dtype
from tailrace._src.api.random import samplers
from tailrace._src.api.random.seeds import stateful_key, stateless_key
from tailrace._src.core import dtypes
from tailrace._src.core.context import at_user_line
from tailrace._src.core.dispatch import apply
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor, static_dims
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.media.codecs import DECODE_IMAGE, ENCODE_JPEG, ENCODE_PNG, JPEG_SHAPE
from tailrace._src.primitives.media.pictures import JpegOptions
from tailrace._src.primitives.sizes import as_sizes, dims, expect
from tailrace._src.primitives.strings.string_ops import SUBSTR

_USUAL = JpegOptions()
_DECODED = (dtypes.uint8, dtypes.uint16, dtypes.float32)
_DENSITIES = range(2**16)


def _choice(value: Any, name: str, allowed: Container[Any]) -> Any:
    value = value.decode() if isinstance(value, bytes) else value
    value = value if isinstance(value, (str, DType)) else operator.index(value)
    if value not in allowed:
        raise ValueError(at_user_line(f"`{name}` must be in {allowed}, got {value!r}."))
    return value


def _decode(
    decoder: str,
    contents: Any,
    channels: Any,
    dtype: Any = dtypes.uint8,
    expand_animations: bool = False,
    jpeg: JpegOptions = _USUAL,
) -> Tensor:
    return apply(
        DECODE_IMAGE,
        convert(contents, dtypes.string),
        decoder=decoder,
        channels=_choice(0 if channels is None else channels, "channels", (0, 1, 3, 4)),
        dtype=_choice(dtypes.as_dtype(dtype), "dtype", _DECODED),
        expand_animations=bool(expand_animations),
        jpeg=tuple(jpeg),
    )


def decode_image(
    contents: Any,
    channels: Any = None,
    dtype: Any = dtypes.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    """Decode a file of any format. GIF and WebP have an axis of frames unless `expand_animations` is off."""
    if dtypes.as_dtype(dtype) in _DECODED:
        return _decode("Image", contents, channels, dtype, expand_animations)
    return convert_image_dtype(_decode("Image", contents, channels, dtypes.uint16, expand_animations), dtype)


def decode_jpeg(
    contents: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """Decode a JPEG file to [height, width, channels] of uint8, made smaller by `ratio`."""
    if acceptable_fraction != 1 and not try_recover_truncated:
        raise ValueError(at_user_line("To accept a part of an image, pass `try_recover_truncated=True`."))
    options = JpegOptions(
        _choice(ratio, "ratio", (1, 2, 4, 8)),
        bool(fancy_upscaling),
        bool(try_recover_truncated),
        _choice(dct_method, "dct_method", ("", "INTEGER_FAST", "INTEGER_ACCURATE")),
    )
    return _decode("Jpeg", contents, channels, jpeg=options)


def decode_and_crop_jpeg(
    contents: Any,
    crop_window: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """Decode the part of a JPEG file that is at `[top, left, height, width]`."""
    image = decode_jpeg(
        contents, channels, ratio, fancy_upscaling, try_recover_truncated, acceptable_fraction, dct_method
    )
    window = as_sizes(ix.refine(convert(crop_window, dtypes.int32), (4,)))
    for start, size, whole in zip(window[:2], window[2:], dims(image)):
        is_inside = (start >= 0) & (size > 0) & (start + size <= whole)
        problem = "Invalid JPEG data or crop window: {} pixels from {} are not within {}"
        image = expect(image, is_inside, "decode_and_crop_jpeg", problem, size, start, whole)
    return ix.slice_(image, [*window[:2], 0], [*window[2:], dims(image)[2]])


def decode_png(
    contents: Any, channels: int = 0, dtype: Any = dtypes.uint8, name: str | None = None
) -> Tensor:
    """Decode a PNG file to [height, width, channels] of uint8 or uint16."""
    return _decode("Png", contents, channels, _choice(dtypes.as_dtype(dtype), "dtype", _DECODED[:2]))


def decode_gif(contents: Any, name: str | None = None) -> Tensor:
    """Decode a GIF file to [frames, height, width, 3] of uint8."""
    return _decode("Gif", contents, 3, expand_animations=True)


def decode_bmp(contents: Any, channels: int = 0, name: str | None = None) -> Tensor:
    """Decode a BMP file to [height, width, channels] of uint8."""
    return _decode("Bmp", contents, channels)


def decode_webp(
    contents: Any, channels: int = 0, dtype: Any = dtypes.uint8, name: str | None = None
) -> Tensor:
    """Decode a WebP file to [frames, height, width, channels] of uint8."""
    return _decode("WebP", contents, channels, _choice(dtypes.as_dtype(dtype), "dtype", _DECODED[:1]), True)


def extract_jpeg_shape(contents: Any, output_type: Any = dtypes.int32, name: str | None = None) -> Tensor:
    """Return a JPEG file's height, width and channels, without decoding it."""
    dtype = _choice(dtypes.as_dtype(output_type), "output_type", (dtypes.int32, dtypes.int64))
    return apply(JPEG_SHAPE, convert(contents, dtypes.string), output_type=dtype)


def is_jpeg(contents: Any, name: str | None = None) -> Tensor:
    """Whether a file starts as a JPEG file does."""
    start: Tensor = apply(SUBSTR, convert(contents, dtypes.string), convert(0), convert(3), utf8=False)
    return start == convert(b"\xff\xd8\xff")


def encode_png(image: Any, compression: int = -1, name: str | None = None) -> Tensor:
    """Encode each [height, width, 1 to 4 channels] of uint8 or uint16 as a PNG file."""
    pixels = convert(image, None if hasattr(image, "dtype") else dtypes.uint8)
    return apply(ENCODE_PNG, pixels, compression=_choice(compression, "compression", range(-1, 10)))


def encode_jpeg(
    image: Any,
    format: str = "",
    quality: Any = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: Any = "",
    name: str | None = None,
) -> Tensor:
    """Encode [height, width, 1 or 3 channels] of uint8 as a JPEG file."""
    return apply(
        ENCODE_JPEG,
        convert(image, dtypes.uint8),
        convert(quality, dtypes.int32),
        format=_choice(format, "format", ("", "grayscale", "rgb")),
        progressive=bool(progressive),
        optimize_size=bool(optimize_size),
        chroma_downsampling=bool(chroma_downsampling),
        density_unit=_choice(density_unit, "density_unit", ("in", "cm")),
        x_density=_choice(x_density, "x_density", _DENSITIES),
        y_density=_choice(y_density, "y_density", _DENSITIES),
        xmp_metadata=xmp_metadata.encode() if isinstance(xmp_metadata, str) else bytes(xmp_metadata),
    )


def adjust_jpeg_quality(
    image: Any, jpeg_quality: Any, dct_method: str = "", name: str | None = None
) -> Tensor:
    """Return an image as it is after saving it as a JPEG file of a quality from 0 to 100."""
    x = ix.refine(convert(image), (None,) * 3)
    data = encode_jpeg(convert_image_dtype(x, dtypes.uint8, saturate=True), quality=jpeg_quality)
    pixels = ix.refine(decode_jpeg(data, dct_method=dct_method), static_dims(x))
    return convert_image_dtype(pixels, x.dtype, saturate=True)


def _random_quality(key: Tensor, image: Any, least: int, most: int) -> Tensor:
    if not 0 <= least < most <= 100:
        raise ValueError(f"JPEG qualities must rise within [0, 100], but are {least} and {most}.")
    return adjust_jpeg_quality(image, samplers.uniform(key, [], least, most, dtypes.int32))


def random_jpeg_quality(
    image: Any, min_jpeg_quality: int, max_jpeg_quality: int, seed: int | None = None
) -> Tensor:
    """Apply `adjust_jpeg_quality` with one draw from [min_jpeg_quality, max_jpeg_quality)."""
    return _random_quality(stateful_key(seed), image, min_jpeg_quality, max_jpeg_quality)


def stateless_random_jpeg_quality(
    image: Any, min_jpeg_quality: int, max_jpeg_quality: int, seed: Any
) -> Tensor:
    """Do what `random_jpeg_quality` does, with a draw that follows from `seed` alone."""
    return _random_quality(stateless_key(seed), image, min_jpeg_quality, max_jpeg_quality)


EXPORTS = {
    "adjust_jpeg_quality": "image.adjust_jpeg_quality",
    "decode_and_crop_jpeg": "io.decode_and_crop_jpeg image.decode_and_crop_jpeg",
    "decode_bmp": "io.decode_bmp image.decode_bmp",
    "decode_gif": "io.decode_gif image.decode_gif",
    "decode_image": "io.decode_image image.decode_image",
    "decode_jpeg": "io.decode_jpeg image.decode_jpeg",
    "decode_png": "io.decode_png image.decode_png",
    "decode_webp": "io.decode_webp image.decode_webp",
    "encode_jpeg": "io.encode_jpeg image.encode_jpeg",
    "encode_png": "io.encode_png image.encode_png",
    "extract_jpeg_shape": "io.extract_jpeg_shape image.extract_jpeg_shape",
    "is_jpeg": "io.is_jpeg image.is_jpeg",
    "random_jpeg_quality": "image.random_jpeg_quality",
    "stateless_random_jpeg_quality": "image.stateless_random_jpeg_quality",
}
