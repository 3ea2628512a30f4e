"""The values of pixels: dtypes, colour spaces and adjustments."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace._src.api.math.casts import saturate_cast
from tailrace._src.api.math.reductions import reduce_mean, reduce_std
from tailrace._src.autodiff.fused import fused
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import dim, dims, expect, product


def convert_image_dtype(image: Any, dtype: Any, saturate: bool = False, name: str | None = None) -> Tensor:
    """Cast and rescale. Floats are pixels in [0, 1], and integers in [0, dtype.max].

    With `saturate`, values beyond the range of `dtype` are clamped first.
    """
    x, dtype = convert(image), dtypes.as_dtype(dtype)
    if dtype.kind not in ew.REALS:
        raise AttributeError("dtype must be either floating point or integer")
    if dtype is x.dtype:
        return x
    cast = saturate_cast if saturate else ew.cast
    if x.dtype.is_integer and dtype.is_integer:
        old, new = int(x.dtype.max) + 1, int(dtype.max) + 1
        return cast(x // (old // new), dtype) if old > new else cast(x, dtype) * (new // old)
    if x.dtype.is_integer:
        return ew.cast(x, dtype) * (1 / int(x.dtype.max))
    return cast(x * (int(dtype.max) + 0.5), dtype) if dtype.is_integer else ew.cast(x, dtype)


def _as_floats(image: Any, adjust: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function of floating-point pixels to an image of any dtype."""
    x = convert(image)
    adjusted = adjust(ew.widened(x) if x.dtype.is_floating else convert_image_dtype(x, dtypes.float32))
    return convert_image_dtype(adjusted, x.dtype, saturate=True)


def _amount(value: Any, like: Tensor) -> Tensor:
    return ew.cast(convert(value, None, like.dtype), like.dtype)


def _channels(x: Tensor, name: str) -> list[Tensor]:
    count = dim(x, -1) if rank_of(x) else 0
    x = expect(x, count == 3, name, "the last dimension must be 3 channels, not {}", count)
    return [ix.take(x, i, -1) for i in range(3)]


def at_least_3d(image: Any) -> Tensor:
    """Convert images that may have any number of batch axes."""
    x = convert(image)
    if rank_of(x) < 3:
        raise ValueError(f"An image must be at least three-dimensional, but has shape {x.shape}.")
    return x


def adjust_brightness(image: Any, delta: Any) -> Tensor:
    """Add `delta` to every channel, on the scale where white is 1."""
    return _as_floats(image, lambda x: x + _amount(delta, x))


@op
def adjust_contrast(images: Any, contrast_factor: Any) -> Tensor:
    """Scale each pixel's distance from the mean of its channel in its image."""

    def adjust(x: Tensor) -> Tensor:
        mean = reduce_mean(x, [-3, -2], keepdims=True)
        return (x - mean) * _amount(contrast_factor, x) + mean

    return _as_floats(at_least_3d(images), adjust)


def adjust_gamma(image: Any, gamma: Any = 1, gain: Any = 1) -> Tensor:
    """Return `gain * image ** gamma`, on the scale where white is 1."""
    message = "Gamma should be a non-negative real number."
    if is_tensor_like(gamma):
        gamma = require(convert(gamma), convert(gamma) >= 0, message)
    elif gamma < 0:
        raise ValueError(message)
    return _as_floats(image, lambda x: _amount(gain, x) * x ** _amount(gamma, x))


def _to_hsv(x: Tensor, name: str) -> list[Tensor]:
    red, green, blue = _channels(x, name)
    value = ew.maximum(ew.maximum(red, green), blue)
    spread = value - ew.minimum(ew.minimum(red, green), blue)
    scale = 1 / (6 * ew.select(spread > 0, spread, 1))
    hue = ew.select(green == value, (blue - red) * scale + 1 / 3, (red - green) * scale + 2 / 3)
    hue = ew.select(red == value, (green - blue) * scale, hue)
    saturation = ew.select(value > 0, spread / ew.select(value > 0, value, 1), 0)
    return [ew.select(hue < 0, hue + 1, hue), saturation, value]


def _pure(hue: Tensor) -> list[Tensor]:
    """Return red, green and blue at full saturation and value."""
    return [_unit(c) for c in (abs(6 * hue - 3) - 1, 2 - abs(6 * hue - 2), 2 - abs(6 * hue - 4))]


def _from_hsv(hue: Tensor, saturation: Tensor, value: Tensor) -> Tensor:
    return ix.stack([(1 - saturation + saturation * c) * value for c in _pure(hue)], rank_of(value))


def _unit(x: Tensor) -> Tensor:
    return ew.minimum(ew.maximum(x, 0), 1)


@fused
@op
def rgb_to_hsv(images: Any, name: str | None = None) -> Tensor:
    """Convert floating-point red, green and blue to hue, saturation and value, all in [0, 1]."""
    (x,) = ew.operands("rgb_to_hsv", ew.FLOATS, images)
    return ew.cast(ix.stack(_to_hsv(ew.widened(x), "rgb_to_hsv"), rank_of(x) - 1), x.dtype)


@fused
@op
def hsv_to_rgb(images: Any, name: str | None = None) -> Tensor:
    """Undo `rgb_to_hsv`."""
    (x,) = ew.operands("hsv_to_rgb", ew.FLOATS, images)
    return ew.cast(_from_hsv(*_channels(ew.widened(x), "hsv_to_rgb")), x.dtype)


@fused
@op
def adjust_hue(image: Any, delta: Any, name: str | None = None) -> Tensor:
    """Turn the hue of RGB pixels by `delta` of a full circle."""
    if not is_tensor_like(delta) and not -1 <= delta <= 1:
        raise ValueError(f"`delta` must be in the interval [-1, 1], not {delta}.")

    def adjust(x: Tensor) -> Tensor:
        hue, _, most = _to_hsv(x, "adjust_hue")
        red, green, blue = _channels(x, "adjust_hue")
        least, turned = ew.minimum(ew.minimum(red, green), blue), hue + _amount(delta, x)
        # The least and the greatest channel only change places, so they must not be rounded on the way.
        shares = _pure(turned - ew.floor(turned))
        channels = [ew.select(share < 1, least + (most - least) * share, most) for share in shares]
        return ix.stack(channels, rank_of(most))

    return _as_floats(image, adjust)


@fused
@op
def adjust_saturation(image: Any, saturation_factor: Any, name: str | None = None) -> Tensor:
    """Multiply the saturation of RGB pixels, up to full saturation."""

    def adjust(x: Tensor) -> Tensor:
        hue, saturation, value = _to_hsv(x, "adjust_saturation")
        return _from_hsv(hue, _unit(saturation * _amount(saturation_factor, x)), value)

    return _as_floats(image, adjust)


@op
def rgb_to_grayscale(images: Any, name: str | None = None) -> Tensor:
    """Replace the three channels with one, their luminance."""
    x = convert(images)
    red, green, blue = _channels(convert_image_dtype(x, dtypes.float32), "rgb_to_grayscale")
    gray = 0.2989 * red + 0.5870 * green + 0.1140 * blue
    return convert_image_dtype(ix.insert_axes(gray, [rank_of(gray)]), x.dtype)


@op
def grayscale_to_rgb(images: Any, name: str | None = None) -> Tensor:
    """Repeat a single channel three times."""
    x = convert(images)
    if rank_of(x) < 2 or x.shape[-1] not in (1, None):
        raise ValueError(f"A grayscale image must have a last dimension of size 1, but has shape {x.shape}.")
    return ix.broadcast(ix.reshape(x, [*dims(x)[:-1], 1]), [*dims(x)[:-1], 3])


@op
def per_image_standardization(image: Any) -> Tensor:
    """Give each image zero mean and unit variance, as float32. A flat image becomes zeros."""
    x, axes = ew.cast(at_least_3d(image), dtypes.float32), [-3, -2, -1]
    count = product(dims(x)[-3:])
    least = 1 / math.sqrt(count or 1) if isinstance(count, int) else 1 / ew.sqrt(ew.cast(count, x.dtype))
    return (x - reduce_mean(x, axes, keepdims=True)) / ew.maximum(reduce_std(x, axes, keepdims=True), least)


# Each row makes one channel from red, green and blue.
_LUMA = (0.299, 0.587, 0.114)
_YUV = np.array([_LUMA, (-0.14714119, -0.28886916, 0.43601035), (0.61497538, -0.51496512, -0.10001026)])
_YIQ = np.array([_LUMA, (0.59590059, -0.27455667, -0.32134392), (0.21153661, -0.52273617, 0.31119955)])


@op
def _mixed(images: Any, matrix: Any, name: str) -> Tensor:
    a, b, c = _channels(ew.operands(name, ew.FLOATS, images)[0], name)
    return ix.stack([a * i + b * j + c * k for i, j, k in matrix.tolist()], rank_of(a))


@fused
def rgb_to_yuv(images: Any) -> Tensor:
    """Convert red, green and blue in [0, 1] to the brightness and colour channels of PAL."""
    return _mixed(images, _YUV, "rgb_to_yuv")


@fused
def yuv_to_rgb(images: Any) -> Tensor:
    """Undo `rgb_to_yuv`."""
    return _mixed(images, np.linalg.inv(_YUV), "yuv_to_rgb")


@fused
def rgb_to_yiq(images: Any) -> Tensor:
    """Convert red, green and blue in [0, 1] to the brightness and colour channels of NTSC."""
    return _mixed(images, _YIQ, "rgb_to_yiq")


@fused
def yiq_to_rgb(images: Any) -> Tensor:
    """Undo `rgb_to_yiq`."""
    return _mixed(images, np.linalg.inv(_YIQ), "yiq_to_rgb")


EXPORTS = {
    "rgb_to_yuv": "image.rgb_to_yuv",
    "yuv_to_rgb": "image.yuv_to_rgb",
    "rgb_to_yiq": "image.rgb_to_yiq",
    "yiq_to_rgb": "image.yiq_to_rgb",
    "convert_image_dtype": "image.convert_image_dtype",
    "adjust_brightness": "image.adjust_brightness",
    "adjust_contrast": "image.adjust_contrast",
    "adjust_gamma": "image.adjust_gamma",
    "adjust_hue": "image.adjust_hue",
    "adjust_saturation": "image.adjust_saturation",
    "rgb_to_hsv": "image.rgb_to_hsv",
    "hsv_to_rgb": "image.hsv_to_rgb",
    "rgb_to_grayscale": "image.rgb_to_grayscale",
    "grayscale_to_rgb": "image.grayscale_to_rgb",
    "per_image_standardization": "image.per_image_standardization",
}
