"""The primitives that decode and encode files. Their attributes have the names of TensorFlow's."""

from __future__ import annotations

from typing import Any

import numpy as np

from tailrace._src.core import dtypes, errors, types
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import DTypeError, ShapeError
from tailrace._src.core.primitive import Kind, Primitive, Rule
from tailrace._src.core.tensor import Array
from tailrace._src.core.types import Shape, TensorType, Type
from tailrace._src.primitives.media import pictures, sounds
from tailrace._src.primitives.strings.kernels import objects

# The formats that each decoder takes. As in TensorFlow, most take others than their own.
_STILL = ("Jpeg", "Png", "Gif", "WebP")
_ACCEPTED = {"Jpeg": _STILL, "Png": _STILL, "Gif": _STILL, "WebP": _STILL, "Bmp": ("Bmp",)}


def _codec(name: str, infer: Rule, evaluate: Rule, **traits: Any) -> Primitive:
    return Primitive(name, infer, evaluate, (), kind=Kind.LIBRARY, checks_values=True, **traits)


def _expect(x: Type, name: str, shape: Shape, *allowed: DType) -> None:
    if x.dtype not in allowed:
        raise DTypeError(f"`{name}` must be {' or '.join(each.name for each in allowed)}, got {x.dtype.name}")
    if not types.compatible(x.shape, shape):
        raise ShapeError(f"`{name}` must have rank {len(shape or ())}, got shape {x.shape}")


def _infer_image(
    contents: Type, decoder: str, channels: int, dtype: DType, expand_animations: bool, jpeg: Any
) -> TensorType:
    _expect(contents, "contents", (), dtypes.string)
    if decoder == "Image" and expand_animations:
        return TensorType(dtype, None)
    frames = (None,) if expand_animations else ()
    return TensorType(dtype, (*frames, None, None, channels or None))


def _rescaled(pixels: Array, dtype: DType, kind: str) -> Array:
    if dtype is dtypes.float32:
        return pixels.astype(np.float32) * np.float32(1 / np.iinfo(pixels.dtype).max)
    if pixels.dtype == dtype.numpy:
        return pixels
    if dtype is dtypes.uint8:
        return (pixels >> 8).astype(np.uint8)
    # libpng repeats each byte, and TensorFlow shifts those of the other formats.
    return pixels.astype(np.uint16) * (257 if kind == "Png" else 256)


def _decode_image(
    contents: Array, decoder: str, channels: int, dtype: DType, expand_animations: bool, jpeg: Any
) -> Array:
    data = contents.item()
    kind = pictures.kind_of(data)
    if decoder != "Image" and kind not in _ACCEPTED[decoder]:
        raise errors.invalid(f"`decode_{decoder.lower()}` got a {kind.upper()} file. Use `decode_image`.")
    options = pictures.JpegOptions(*jpeg)
    frames = pictures.decode(data, kind, channels, options, expand_animations or decoder != "Image")
    if expand_animations and (decoder != "Image" or kind in ("Gif", "WebP")):
        return _rescaled(frames, dtype, kind)
    if len(frames) > 1:
        raise errors.invalid(
            f"Got {len(frames)} frames, but only `decode_{kind.lower()}` takes an animation."
        )
    return _rescaled(frames[0], dtype, kind)


def _infer_jpeg_shape(contents: Type, output_type: DType) -> TensorType:
    _expect(contents, "contents", (), dtypes.string)
    return TensorType(output_type, (3,))


def _check_picture(shape: Shape, *channels: int) -> None:
    if shape is not None and (len(shape) < 3 or 0 in shape[-3:] or shape[-1] not in (None, *channels)):
        raise ShapeError(
            f"`image` must be [height, width, channels] with channels in {channels}, got {shape}"
        )


def _infer_png(image: Type, compression: int) -> TensorType:
    _expect(image, "image", None, dtypes.uint8, dtypes.uint16)
    _check_picture(image.shape, 1, 2, 3, 4)
    return TensorType(dtypes.string, None if image.shape is None else image.shape[:-3])


def _encode_png(image: Array, compression: int) -> Array:
    each = image.reshape(-1, *image.shape[-3:])
    return objects([pictures.encode_png(pixels, compression) for pixels in each], image.shape[:-3])


def _infer_jpeg(image: Type, quality: Type, format: str, **options: Any) -> TensorType:
    _expect(image, "image", (None,) * 3, dtypes.uint8)
    _expect(quality, "quality", (), dtypes.int32)
    _check_picture(image.shape, *{"": (1, 3), "grayscale": (1,), "rgb": (3,)}[format])
    return TensorType(dtypes.string, ())


def _encode_jpeg(image: Array, quality: Array, format: str, **options: Any) -> Array:
    if not 0 <= quality <= 100:
        raise errors.invalid(f"`quality` must be in [0, 100], got {quality}.")
    return objects([pictures.encode_jpeg(image, int(quality), **options)], ())


def _infer_sound(contents: Type, desired_channels: int, desired_samples: int) -> list[TensorType]:
    _expect(contents, "contents", (), dtypes.string)
    shape = tuple(None if n < 0 else n for n in (desired_samples, desired_channels))
    return [TensorType(dtypes.float32, shape), TensorType(dtypes.int32, ())]


def _decode_wav(contents: Array, desired_channels: int, desired_samples: int) -> list[Array]:
    audio, rate = sounds.decode_wav(contents.item(), desired_channels, desired_samples)
    return [audio, np.array(rate, np.int32)]


def _infer_wav(audio: Type, sample_rate: Type) -> TensorType:
    _expect(audio, "audio", (None, None), dtypes.float32)
    _expect(sample_rate, "sample_rate", (), dtypes.int32)
    return TensorType(dtypes.string, ())


# `decoder` is a format, or "Image" for any. `jpeg` is a tuple of `JpegOptions`.
DECODE_IMAGE = _codec("decode_image", _infer_image, _decode_image, is_lengthy=True)
JPEG_SHAPE = _codec(
    "jpeg_shape",
    _infer_jpeg_shape,
    lambda contents, output_type: np.array(pictures.jpeg_shape(contents.item()), output_type.numpy),
)
ENCODE_PNG = _codec("encode_png", _infer_png, _encode_png, is_lengthy=True)
ENCODE_JPEG = _codec("encode_jpeg", _infer_jpeg, _encode_jpeg, is_lengthy=True)
DECODE_WAV = _codec("decode_wav", _infer_sound, _decode_wav, is_lengthy=True, multiple=True)
ENCODE_WAV = _codec(
    "encode_wav", _infer_wav, lambda audio, rate: objects([sounds.encode_wav(audio, int(rate))], ())
)
