"""Small picture and sound files of every kind that the decoders tell apart."""

import functools
import io
import wave

import imagecodecs
import numpy as np
from PIL import Image


def photo(height=37, width=53, channels=3, seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (channels, 5, 6), np.uint8)
    planes = [Image.fromarray(plane).resize((width, height), Image.BICUBIC) for plane in coarse]
    return np.stack(planes, -1)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


@functools.cache
def pictures():
    """Return files by name. The name ends in the format."""
    color, clear = Image.fromarray(photo()), Image.fromarray(photo(channels=4))
    gray, palette = color.convert("L"), color.quantize(16)
    later = [Image.fromarray(photo(seed=seed)) for seed in (1, 2)]
    deep = photo(channels=4).astype(np.uint16) * 251
    return {
        "color.jpeg": saved(color, "JPEG"),
        "full_chroma.jpeg": saved(color, "JPEG", subsampling=0, quality=95),
        "progressive.jpeg": saved(color, "JPEG", progressive=True),
        "gray.jpeg": saved(gray, "JPEG"),
        "cmyk.jpeg": saved(color.convert("CMYK"), "JPEG"),
        "padded.jpeg": saved(color, "JPEG").replace(b"\xff\xc0", b"\0\0\xff\xc0", 1) + b"trailer",
        "color.png": saved(color, "PNG"),
        "alpha.png": saved(clear, "PNG"),
        "gray.png": saved(gray, "PNG"),
        "gray_alpha.png": saved(clear.convert("LA"), "PNG"),
        "one_bit.png": saved(gray.convert("1"), "PNG"),
        "palette.png": saved(palette, "PNG"),
        "palette_clear.png": saved(palette, "PNG", transparency=3),
        "color_clear.png": saved(color, "PNG", transparency=color.getpixel((0, 0))),
        "gray_clear.png": saved(gray, "PNG", transparency=gray.getpixel((0, 0))),
        **{
            f"deep{n}.png": bytes(imagecodecs.png_encode(deep[..., :n].squeeze().copy()))
            for n in (1, 2, 3, 4)
        },
        "still.gif": saved(palette, "GIF"),
        "clear.gif": saved(palette, "GIF", transparency=3),
        "moving.gif": saved(color, "GIF", save_all=True, append_images=later),
        "color.bmp": saved(color, "BMP"),
        "gray.bmp": saved(gray, "BMP"),
        "lossy.webp": saved(color, "WEBP"),
        "alpha.webp": saved(clear, "WEBP", lossless=True),
        "moving.webp": saved(clear, "WEBP", lossless=True, save_all=True, append_images=later),
    }


def sound(samples, width=2, rate=8000):
    """Encode [frames, channels] of int32, of which the highest `width` bytes are kept."""
    high = samples.astype("<i4").view(np.uint8).reshape(*samples.shape, 4)[..., 4 - width :]
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((samples.shape[1], width, rate, len(samples), "NONE", ""))
        writer.writeframes((high ^ 0x80 if width == 1 else high).tobytes())
    return file.getvalue()
