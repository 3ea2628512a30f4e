"""Image files as arrays of bytes, with the values that TensorFlow's `decode_image` gives."""

from __future__ import annotations

import importlib.util
import io
from typing import TYPE_CHECKING, Any

import numpy as np

import tailrace as tf

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow knows many more, some of which it reads by running other programs.
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
# The shares of red, green and blue in a PNG's gray, in 32768ths.
_LUMA = np.array([9797, 19234, 3737])
# Where a PNG's header has the number of bits in a sample.
_PNG_DEPTH = 24


def _png_colors(image: Image, depth: int) -> Any:
    """Return RGBA. Pillow clips 16-bit gray, and misses a transparent color unless it has 8 bits."""
    if image.mode not in ("I;16", "I", "L", "RGB"):
        return np.asarray(image.convert("RGBA"))
    samples = np.atleast_3d(np.asarray(image))
    colors = np.full((*samples.shape[:2], 4), 255, np.uint8)
    colors[..., :3] = samples if samples.dtype == np.uint8 else samples >> 8
    if (clear := image.info.get("transparency")) is not None:
        if depth < 8:
            clear = clear * 255 // (2**depth - 1)
        elif depth == 16 and samples.dtype == np.uint8:
            clear = np.array(clear) >> 8
        colors[(samples == clear).all(-1), 3] = 0
    return colors


def _from_rgba(colors: Any, channels: int) -> Any:
    return (colors[..., :3] @ _LUMA >> 15).astype(np.uint8) if channels == 1 else colors[..., :channels]


def _pixels(image: Image, data: bytes, channels: int) -> Any:
    if image.format == "PNG" and image.mode != _MODES[channels]:
        return _from_rgba(_png_colors(image, data[_PNG_DEPTH]), channels)
    if image.format == "GIF" and "transparency" in image.info:
        # The first frame is drawn on black.
        colors = np.asarray(image.convert("RGBA"))
        return _from_rgba(colors * (colors[..., 3:] > 0), channels)
    # A JPEG stores its gray, which is nearer the original than gray made from its colors.
    image.draft(_MODES[channels], None)
    return np.asarray(image.convert(_MODES[channels]))


def _decode(data: bytes, channels: int) -> Any:
    import PIL.Image

    try:
        with PIL.Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            return np.atleast_3d(_pixels(image, data, channels))
    except PIL.UnidentifiedImageError:
        problem = f"Unknown image file format. One of {', '.join(_FORMATS)} required."
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError) as error:
        problem = f"Invalid image data: {error}."
    # With this class `Dataset.ignore_errors` skips the file.
    raise tf.errors.InvalidArgumentError(None, None, problem)


def decode_image(contents: Any, channels: int, expand_animations: bool) -> Any:
    """Return the first frame of an image file, with 1, 3 or 4 channels."""
    if importlib.util.find_spec("PIL") is None:
        raise ImportError("Reading images needs Pillow. Install it with `pip install pillow`.")

    def decode(data: Any) -> Any:
        return _decode(np.asarray(data, object).item(), channels)

    pixels = tf.numpy_function(decode, [contents], tf.uint8, stateful=False)
    return tf.ensure_shape(pixels, [None, None, channels])
