"""Picture and sound files, whole and damaged. tests/interop compares their values with TensorFlow's."""

import struct
import sys
import threading
import zlib

import numpy as np
import pytest
from support.media_files import photo, pictures, sound

import tailrace as tf
from tailrace._src.primitives.media import pictures as library

NOISE = np.random.default_rng(0).integers(-(2**31), 2**31, (50, 2))
Invalid = tf.errors.InvalidArgumentError


def test_every_format_in_one_graph():
    @tf.function(input_signature=[tf.TensorSpec([], tf.string)])
    def load(data):
        return tf.image.decode_image(data, channels=3, expand_animations=False)

    for name, data in pictures().items():
        assert load(data).shape == (37, 53, 3)
        if name.startswith(("color.", "progressive", "padded", "lossy", "deep3", "cmyk")):
            assert np.abs(load(data).numpy().astype(int) - photo()).mean() < 12, name


def test_each_decoder_s_shape():
    files = pictures()
    assert tf.image.decode_gif(files["moving.gif"]).shape == (3, 37, 53, 3)
    assert (
        tf.image.decode_webp(files["moving.webp"]).shape == tf.io.decode_webp(files["moving.webp"], 4).shape
    )
    assert np.array_equal(tf.image.decode_bmp(files["color.bmp"]), photo())
    assert tf.image.decode_png(files["gray_alpha.png"]).shape == (37, 53, 2)
    assert tf.image.decode_jpeg(files["gray.jpeg"], ratio=4).shape == (10, 14, 1)
    assert tf.image.extract_jpeg_shape(files["color.jpeg"]).numpy().tolist() == [37, 53, 3]
    assert tf.image.is_jpeg(files["color.jpeg"]) and not tf.image.is_jpeg(b"")
    whole = tf.io.decode_jpeg(files["color.jpeg"])
    assert np.array_equal(tf.image.decode_and_crop_jpeg(files["color.jpeg"], [1, 2, 3, 4]), whole[1:4, 2:6])


def test_round_trips():
    deep = photo(channels=3).astype(np.uint16) * 251
    assert np.array_equal(tf.io.decode_png(tf.image.encode_png(deep), dtype=tf.uint16), deep)
    assert tf.io.encode_png(np.stack([photo()] * 2)).shape == (2,)
    rough = tf.io.decode_jpeg(tf.image.encode_jpeg(photo(), quality=20))
    assert np.array_equal(tf.image.adjust_jpeg_quality(photo(), 20), rough)
    assert np.array_equal(tf.image.random_jpeg_quality(photo(), 20, 21), rough)
    assert np.array_equal(tf.image.stateless_random_jpeg_quality(photo(), 20, 21, [1, 2]), rough)


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_sound_of_each_width(width):
    audio, rate = tf.audio.decode_wav(sound(NOISE, width))
    assert rate == 8000
    np.testing.assert_allclose(audio, NOISE / 2**31, atol=2.0 ** (1 - 8 * width), rtol=1e-6)


def test_sound_summary(tmp_path):
    with tf.summary.create_file_writer(str(tmp_path)).as_default():
        tf.summary.audio("clips", tf.fill([1, 8, 1], 0.5), 8000, step=1)
    assert tf.audio.encode_wav(tf.fill([8, 1], 0.5), 8000).numpy() in next(tmp_path.iterdir()).read_bytes()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tf.io.decode_image(b""), "is empty"),
        (lambda: tf.io.decode_image(b"<html>"), "starts with b'<html>'"),
        (lambda: tf.io.decode_png(pictures()["color.bmp"]), "got a BMP file"),
        (lambda: tf.io.decode_jpeg(pictures()["moving.gif"]), "3 frames"),
        (lambda: tf.io.decode_and_crop_jpeg(pictures()["color.jpeg"], [30, 0, 8, 8]), "crop window"),
        (lambda: tf.io.encode_jpeg(photo(), quality=101), "quality"),
        (lambda: tf.io.encode_jpeg(photo(channels=4)), "channels"),
        (lambda: tf.audio.decode_wav(sound(NOISE)[:-10]), "ends after 190 of 200"),
        (lambda: tf.audio.encode_wav(np.zeros([2, 1], np.float32), 0), "sample rate"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(Invalid, match=message):
        call()


@pytest.mark.parametrize("name", pictures())
def test_a_truncated_file_is_refused(name):
    data = pictures()[name]
    with pytest.raises(Invalid, match="Invalid"):
        tf.io.decode_image(data[: len(data) * 3 // 4])


def test_a_truncated_jpeg_can_be_asked_for():
    data = pictures()["full_chroma.jpeg"]
    recovered = tf.io.decode_jpeg(data[: len(data) * 3 // 4], try_recover_truncated=True)
    assert np.array_equal(recovered[:8], tf.io.decode_jpeg(data)[:8])


def test_a_huge_image_is_refused_from_its_header():
    png, jpeg = pictures()["color.png"], pictures()["color.jpeg"]
    header = b"IHDR" + struct.pack(">II", 60000, 60000) + png[24:29]
    size = jpeg.index(b"\xff\xc0") + 5
    for data in (
        png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:],
        jpeg[:size] + struct.pack(">HH", 60000, 60000) + jpeg[size + 4 :],
    ):
        with pytest.raises(Invalid, match="too large: 1 x 60000 x 60000"):
            tf.io.decode_image(data)


def test_damage_gives_a_result_or_a_clear_error(monkeypatch):
    monkeypatch.setattr(library, "MOST_PIXELS", 2**18)
    rng, refused = np.random.default_rng(0), 0
    files = [(tf.io.decode_image, data) for data in pictures().values()]
    for decode, data in [*files, *[(tf.audio.decode_wav, sound(NOISE))] * 5]:
        for _ in range(20):
            damaged = np.frombuffer(data, np.uint8).copy()
            damaged[rng.integers(rng.choice([44, len(data)]), size=2)] = rng.integers(256, size=2)
            try:
                decode(damaged.tobytes())
            except Invalid:
                refused += 1
    assert refused > 200


def test_a_missing_codec_gives_the_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "simplejpeg", None)
    with pytest.raises(ImportError, match=r"needs simplejpeg.*tailrace\[images\]"):
        tf.io.decode_jpeg(pictures()["color.jpeg"])


@pytest.mark.parametrize("calls", [None, 2])
def test_a_map_decodes_on_several_threads(calls, monkeypatch):
    decode, both = library.decode, threading.Barrier(2, timeout=60)

    def meeting(*arguments):
        both.wait()
        return decode(*arguments)

    files = [pictures()["color.png"], b"GIF8", pictures()["color.bmp"], pictures()["color.png"]]
    monkeypatch.setattr(library, "decode", meeting)
    dataset = tf.data.Dataset.from_tensor_slices(files).map(tf.io.decode_image, num_parallel_calls=calls)
    assert np.array_equal(next(iter(dataset.ignore_errors().batch(4))), [photo()] * 3)


def test_a_png_s_metadata_does_not_matter():
    def chunk(body, checksum=None):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", checksum or zlib.crc32(body))

    png = pictures()["color.png"]
    history = chunk(b"zTXtRaw profile\0\0" + zlib.compress(b"x" * 3_000_000))
    for extra in history, chunk(b"tEXtComment\0edited", checksum=1):
        assert np.array_equal(tf.io.decode_png(png[:33] + extra + png[33:]), photo())


def test_a_sound_file_s_outer_size_does_not_matter():
    data = sound(NOISE)
    unsized = data[:4] + bytes(4) + data[8:]
    assert np.array_equal(tf.audio.decode_wav(unsized).audio, tf.audio.decode_wav(data).audio)
