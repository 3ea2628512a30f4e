"""Image files have the values that TensorFlow 2.22's decoders gave for such files."""

import io

import numpy as np
import pytest
from PIL import Image

import tailrace as tf

keras = tf.keras


def encoded(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def row(values, dtype="uint8"):
    return Image.fromarray(np.array([values], dtype))


def with_palette():
    image = Image.frombytes("P", (2, 1), bytes([0, 1]))
    image.putpalette([10, 20, 30, 200, 100, 50])
    return image


DEEP = row([1000, 65535], "uint16")
FILES = {
    "16 bits": (encoded(DEEP, "PNG"), [[3], [255]]),
    "16 bits as color": (encoded(DEEP, "PNG"), [[3] * 3, [255] * 3]),
    "16 bits, one transparent": (encoded(DEEP, "PNG", transparency=1000), [[3, 3, 3, 0], [255] * 4]),
    "1 bit": (encoded(row([False, True], bool), "PNG"), [[0], [255]]),
    "alpha is dropped": (encoded(row([[9, 8, 7, 0]]), "PNG"), [[9, 8, 7]]),
    "gray with alpha": (encoded(row([[9, 70]]), "PNG"), [[9, 9, 9, 70]]),
    "gray rounds down": (encoded(row([[0, 255, 0], [255] * 3]), "PNG"), [[149], [255]]),
    "palette": (encoded(with_palette(), "PNG", transparency=b"\x05"), [[10, 20, 30, 5], [200, 100, 50, 255]]),
    "transparent GIF": (encoded(with_palette(), "GIF", transparency=0), [[0, 0, 0], [200, 100, 50]]),
    "CMYK": (encoded(Image.new("CMYK", (1, 1), (255, 0, 0, 0)), "JPEG", quality=100), [[0, 255, 255]]),
}


@pytest.mark.parametrize("name", FILES)
def test_pixels(name):
    data, expected = FILES[name]
    pixels = tf.io.decode_image(data, len(expected[0]), expand_animations=False)
    # The codec rounds its own way when it turns inks into light.
    np.testing.assert_allclose(pixels.numpy().astype(int), [expected], rtol=0, atol=int(name == "CMYK"))


def test_damaged_files_can_be_skipped(tmp_path):
    whole = encoded(Image.fromarray(np.arange(256, dtype="uint8").reshape(16, 16)), "PNG")
    for name, data in (("a", b"text"), ("b", whole[:50]), ("c", whole)):
        (tmp_path / f"{name}.png").write_bytes(data)
    images = keras.utils.image_dataset_from_directory(
        tmp_path, None, batch_size=None, image_size=(2, 2), shuffle=False, verbose=False
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match="Unknown image file format"):
        list(images)
    assert len(list(images.ignore_errors())) == 1
