"""Decodes and encodes pictures and sound beside TensorFlow."""

import itertools

import numpy as np
import pytest
import tensorflow as real
from support.media_files import photo, pictures, sound
from tensorboard.plugins.audio import metadata

import tailrace as tf

NOISE = np.random.default_rng(0).integers(-(2**31), 2**31, (50, 2))


def assert_same(got, want, tolerance=0):
    assert (got.dtype.name, got.shape) == (want.dtype.name, tuple(want.shape))
    if got.dtype is tf.string:
        assert np.array_equal(got.numpy(), want.numpy())
    else:
        np.testing.assert_allclose(got.numpy().astype(float), want.numpy(), rtol=1e-6, atol=tolerance)


@pytest.mark.parametrize("name", pictures())
def test_decoders_give_tensorflow_s_pixels(name):
    data, kind, compared = pictures()[name], name.split(".")[1], 0
    calls = [("decode_gif", {})] + [
        (function, {"channels": channels, **more})
        for channels in (0, 1, 3, 4)
        for function, more in [
            (f"decode_{kind}", {}),
            ("decode_png", {"dtype": "uint16"}),
            ("decode_image", {}),
            ("decode_image", {"expand_animations": False, "dtype": "float32"}),
        ]
        if function != "decode_gif"
    ]
    for function, options in calls:
        theirs = options | ({"dtype": real.as_dtype(options["dtype"])} if "dtype" in options else {})
        try:
            want = getattr(real.io, function)(data, **theirs)
        except real.errors.OpError:
            continue
        got = getattr(tf.io, function)(data, **options)
        if name in ("one_bit.png", "palette.png") and options.get("channels") == 4:
            # TensorFlow's opaque is the largest sample of the file's depth, such as 15.
            got, want = got[..., :3], want[..., :3]
        # libpng rounds the gray of 16-bit colors, and libjpeg the colors of CMYK.
        is_rounded = name == "cmyk.jpeg" or (options.get("channels") == 1 and kind != "jpeg")
        step = {"uint8": 1, "uint16": 257, "float32": 1.01 / 255}[got.dtype.name]
        try:
            assert_same(got, want, step * (12 if name == "padded.jpeg" else is_rounded))
        except AssertionError as error:
            error.add_note(f"{function} {options}")
            raise
        compared += 1
    assert compared >= 3


@pytest.mark.parametrize("name", ["color.jpeg", "progressive.jpeg", "gray.jpeg"])
def test_jpeg_options(name):
    data = pictures()[name]
    for ratio, fancy, method in itertools.product((1, 2, 4, 8), (True, False), ("", "INTEGER_ACCURATE")):
        options = {"ratio": ratio, "fancy_upscaling": fancy, "dct_method": method}
        assert_same(tf.io.decode_jpeg(data, **options), real.io.decode_jpeg(data, **options))
    assert_same(*(lib.io.decode_and_crop_jpeg(data, [3, 9, 20, 30], 3) for lib in (tf, real)))
    assert_same(*(lib.io.extract_jpeg_shape(data) for lib in (tf, real)))
    assert_same(*(lib.io.is_jpeg(data) for lib in (tf, real)))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"quality": 30, "chroma_downsampling": False},
        {"progressive": True},
        {"optimize_size": True},
        {"density_unit": "cm", "x_density": 7, "y_density": 900},
        {"xmp_metadata": "<x/>"},
    ],
    ids=str,
)
def test_jpeg_files_have_tensorflow_s_bytes(channels, options):
    assert_same(*(lib.io.encode_jpeg(photo(channels=channels), **options) for lib in (tf, real)))


def test_jpeg_quality():
    for image in (photo(), photo(channels=1).astype(np.float32) / 255):
        assert_same(*(lib.image.adjust_jpeg_quality(image, 40) for lib in (tf, real)))
        # The only quality that can be drawn.
        assert_same(*(lib.image.random_jpeg_quality(image, 60, 61) for lib in (tf, real)))
        assert_same(*(lib.image.stateless_random_jpeg_quality(image, 60, 61, [1, 2]) for lib in (tf, real)))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_tensorflow_reads_our_png_files(channels, dtype):
    pixels = photo(channels=channels).astype(dtype) * (1 if dtype == "uint8" else 251)
    assert np.array_equal(real.io.decode_png(tf.io.encode_png(pixels).numpy(), dtype=dtype), pixels)


def test_sound():
    for channels, samples in itertools.product((-1, 1, 3), (-1, 10, 70)):
        for pair in zip(*(lib.audio.decode_wav(sound(NOISE), channels, samples) for lib in (tf, real))):
            assert_same(*pair)
    audio = np.float32([[0.5 / 2**15, -1.5 / 2**15], [2.0, -2.0], [0.3, -0.7]])
    assert_same(*(lib.audio.encode_wav(audio, 44100) for lib in (tf, real)))


def test_tensorboard_reads_our_sound(tmp_path):
    with tf.summary.create_file_writer(str(tmp_path)).as_default():
        tf.summary.audio("clips", tf.fill([5, 8, 1], 0.5), 8000, step=1)
    events = real.compat.v1.train.summary_iterator(str(next(tmp_path.iterdir())))
    (value,) = [value for event in events for value in event.summary.value]
    assert (
        metadata.parse_plugin_metadata(value.metadata.plugin_data.content).encoding == metadata.Encoding.WAV
    )
    clips = real.make_ndarray(value.tensor)
    assert clips.shape == (3, 2) and np.all(real.audio.decode_wav(clips[0, 0]).audio == 0.5)


@pytest.mark.parametrize(("writer", "reader"), [(tf, real), (real, tf)], ids=["ours", "theirs"])
def test_saved_models_that_take_files(writer, reader, tmp_path):
    def serve(lib, picture, clip):
        pixels = lib.io.decode_jpeg(picture, 3, ratio=2)
        audio, rate = lib.audio.decode_wav(clip, 1)
        return [
            lib.io.decode_png(lib.io.encode_png(pixels)),
            lib.io.decode_image(picture, 1, lib.float32, expand_animations=False),
            lib.io.decode_gif(picture),
            lib.io.decode_and_crop_jpeg(picture, [1, 2, 8, 9]),
            lib.io.encode_jpeg(pixels, quality=50, progressive=True),
            lib.image.adjust_jpeg_quality(pixels, lib.io.extract_jpeg_shape(picture)[0]),
            lib.audio.encode_wav(audio, rate),
        ]

    module, files = writer.Module(), (pictures()["color.jpeg"], sound(NOISE))
    signature = [writer.TensorSpec([], writer.string)] * 2
    module.serve = writer.function(lambda *xs: serve(writer, *xs), input_signature=signature)
    writer.saved_model.save(module, str(tmp_path))
    loaded = reader.saved_model.load(str(tmp_path))
    results = {reader: loaded.serve(*map(reader.constant, files)), writer: serve(writer, *files)}
    for pair in zip(results[tf], results[real], strict=True):
        assert_same(*pair)
