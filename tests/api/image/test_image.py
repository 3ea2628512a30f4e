"""What the op table cannot show about `tf.image`: known values, random augmentation, and errors."""

import numpy as np
import pytest

import tailrace as tf

Invalid = tf.errors.InvalidArgumentError
PICTURE = tf.constant(np.arange(0, 240, 10).reshape(2, 4, 3), tf.uint8)
METHODS = [value for name, value in vars(tf.image.ResizeMethod).items() if name.isupper()]


def resized_row(values, width, method, **how):
    row = tf.constant(values, tf.float32)[None, :, None]
    return tf.image.resize(row, [1, width], method, **how).numpy().ravel()


def test_resizing_samples_at_pixel_centres():
    assert resized_row([0, 4], 4, "bilinear").tolist() == [0, 1, 3, 4]
    assert resized_row([0, 1, 2, 3], 2, "nearest").tolist() == [1, 3]
    np.testing.assert_allclose(resized_row([3, 6, 12], 2, "area"), [4, 10], rtol=1e-6)
    # Without antialiasing, the pixels far from a new centre are lost.
    assert resized_row([9, 0, 0], 1, "bilinear").tolist() == [0]
    np.testing.assert_allclose(resized_row([7, 0, 0], 1, "bilinear", antialias=True), [2], rtol=1e-6)


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_resizing_keeps_flat_images_flat(method, antialias):
    for width in (2, 7, 23):
        np.testing.assert_allclose(resized_row([255] * 7, width, method, antialias=antialias), 255, rtol=1e-6)


@pytest.mark.parametrize("method", ["bicubic", "lanczos3", "lanczos5", "mitchellcubic"])
def test_smooth_methods_follow_a_wave(method):
    def wave(count):
        return np.sin(6 * (np.arange(count) + 0.5) / count)

    np.testing.assert_allclose(resized_row(wave(40), 90, method)[12:-12], wave(90)[12:-12], atol=5e-3)


def test_bilinear_white_is_still_white_as_bytes():
    assert (resized_row([255] * 7, 23, "bilinear").astype(np.uint8) == 255).all()


def test_target_sizes_are_known_while_tracing():
    def sizes(x):
        return [
            tf.image.resize(x, [5, 6]),
            tf.image.resize_with_pad(x, 5, 6),
            tf.image.resize_with_crop_or_pad(x, 5, 6),
            tf.image.random_crop(x, [5, 6, 3]),
        ]

    traced = tf.function(sizes).get_concrete_function(tf.TensorSpec([None, None, 3]))
    assert [y.shape.as_list() for y in traced.structured_outputs] == [[5, 6, 3]] * 4


def test_converting_bytes_to_floats_and_back_loses_nothing():
    values = tf.cast(tf.range(256), tf.uint8)
    floats = tf.image.convert_image_dtype(values, tf.float32)
    assert (float(floats[0]), float(floats[-1])) == (0, 1)
    np.testing.assert_array_equal(tf.image.convert_image_dtype(floats, tf.uint8), values)
    assert tf.image.convert_image_dtype([-1.0, 2.0], tf.uint8, saturate=True).numpy().tolist() == [0, 255]


def test_colours():
    primaries = np.eye(3, dtype=np.float32)[None]
    np.testing.assert_allclose(tf.image.rgb_to_hsv(primaries)[0, :, 0], [0, 1 / 3, 2 / 3])
    np.testing.assert_allclose(tf.image.adjust_hue(primaries, 1 / 3), np.roll(primaries, 1, 2), atol=1e-6)
    np.testing.assert_allclose(tf.image.rgb_to_grayscale(primaries)[0, :, 0], [0.2989, 0.587, 0.114])
    assert not tf.image.per_image_standardization(tf.fill([2, 2, 3], 7)).numpy().any()


@pytest.mark.parametrize("mode", [lambda f: f, tf.function])
def test_non_max_suppression(mode):
    # The third box is the first with its corners swapped, and the last has no area.
    boxes = tf.constant([[0, 0, 1, 1], [0, 0, 2, 1], [1, 1, 0, 0], [5, 5, 6, 6], [0, 0, 0, 1.0]])
    scores = tf.constant([0.9, 0.5, 0.9, 0.95, 0.1])
    choose = mode(
        lambda *arguments: tf.image.non_max_suppression(boxes, scores, *map(tf.identity, arguments))
    )

    def chosen(most, overlap, least):
        return choose(tf.constant(most), tf.constant(overlap), tf.constant(least)).numpy().tolist()

    assert chosen(9, 0.5, 0.0) == [3, 0, 1, 4]
    assert chosen(9, 0.4, 0.1) == [3, 0]
    assert chosen(3, 1.0, 0.0) == [3, 0, 2]
    assert chosen(0, 0.5, 0.0) == []
    with pytest.raises(Invalid, match="iou_threshold"):
        chosen(9, 1.5, 0.0)
    with pytest.raises(Invalid, match="non-negative"):
        chosen(-1, 0.5, 0.0)


def test_random_flips_treat_each_image_alone():
    tf.random.set_seed(0)
    batch = tf.tile([[[[0], [1]], [[2], [3]]]], [400, 1, 1, 1])
    corners = tf.image.random_flip_up_down(tf.image.random_flip_left_right(batch))[:, 0, 0, 0]
    np.testing.assert_allclose(np.bincount(corners), 100, atol=30)


def test_random_crop_reaches_every_place():
    tf.random.set_seed(0)
    crop = tf.function(lambda x: tf.image.random_crop(x, [1, 2, 3]))
    places = {PICTURE.numpy()[i : i + 1, j : j + 2].tobytes() for i in range(2) for j in range(3)}
    assert {crop(PICTURE).numpy().tobytes() for _ in range(60)} == places


def test_random_adjustments_stay_in_their_ranges():
    tf.random.set_seed(0)
    pixels = tf.constant([[[0.25, 0.5, 0.5], [0.75, 0.5, 0.5]]])

    def spread(measure):
        draws = [float(measure()) for _ in range(100)]
        return min(draws), max(draws)

    def hsv(image):
        return tf.image.rgb_to_hsv(image)[0, 0]

    within = {"abs": 0.03}
    assert spread(lambda: tf.image.random_brightness(pixels, 0.2)[0, 0, 0]) == pytest.approx(
        (0.05, 0.45), **within
    )
    assert spread(lambda: tf.image.random_contrast(pixels, 1, 2)[0, 1, 0]) == pytest.approx(
        (0.75, 1), **within
    )
    assert spread(lambda: hsv(tf.image.random_hue(pixels, 0.2))[0]) == pytest.approx((0.3, 0.7), **within)
    assert spread(lambda: hsv(tf.image.random_saturation(pixels, 0, 1))[1]) == pytest.approx(
        (0, 0.5), **within
    )


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "3 or 4 dimensions", lambda: tf.image.flip_left_right(PICTURE[0])),
        (ValueError, "three-dimensional", lambda: tf.image.per_image_standardization(PICTURE[0])),
        (ValueError, "two integers", lambda: tf.image.resize(PICTURE, [2.0, 2.0])),
        (ValueError, "two integers", lambda: tf.image.resize(PICTURE, [2, 2, 2])),
        (ValueError, "not implemented: sharp", lambda: tf.image.resize(PICTURE, [2, 2], "sharp")),
        (Invalid, "must be positive", lambda: tf.image.resize(PICTURE, [0, 2])),
        (Invalid, "must be positive", lambda: tf.image.resize(PICTURE[:0], [2, 2])),
        (
            ValueError,
            "offset_height must be >= 0",
            lambda: tf.image.crop_to_bounding_box(PICTURE, -1, 0, 1, 1),
        ),
        (ValueError, "width must be >=", lambda: tf.image.crop_to_bounding_box(PICTURE, 0, 1, 1, 4)),
        (ValueError, "height must be <=", lambda: tf.image.pad_to_bounding_box(PICTURE, 1, 0, 2, 4)),
        (ValueError, "target_height must be > 0", lambda: tf.image.resize_with_crop_or_pad(PICTURE, 0, 2)),
        (ValueError, "central_fraction", lambda: tf.image.central_crop(PICTURE, 1.5)),
        (Invalid, "value.shape >= size", lambda: tf.image.random_crop(PICTURE, [3, 1, 3])),
        (Invalid, "2 elements", lambda: tf.image.random_crop(PICTURE, [1, 1])),
        (Invalid, "3 channels", lambda: tf.image.rgb_to_grayscale(PICTURE[..., :2])),
        (ValueError, "size 1", lambda: tf.image.grayscale_to_rgb(PICTURE)),
        (AttributeError, "floating point or integer", lambda: tf.image.convert_image_dtype(PICTURE, tf.bool)),
        (ValueError, "non-negative", lambda: tf.image.adjust_gamma(PICTURE, -1)),
        (ValueError, "max_delta", lambda: tf.image.random_hue(PICTURE, 0.6)),
        (ValueError, "below `upper`", lambda: tf.image.random_contrast(PICTURE, 2, 1)),
        (Invalid, "uint8", lambda: tf.image.total_variation(PICTURE)),
        (Invalid, "2 scores need", lambda: tf.image.non_max_suppression(tf.ones([1, 4]), [1.0, 2.0], 1)),
    ],
)
def test_bad_arguments(error, message, call):
    with pytest.raises(error, match=message):
        call()


def test_a_box_that_is_unknown_while_tracing_is_checked_by_the_run():
    crop = tf.function(lambda left: tf.image.crop_to_bounding_box(PICTURE, 0, left, 2, 2))
    with pytest.raises(Invalid, match="width must be >="):
        crop(tf.constant(3))
    np.testing.assert_array_equal(crop(tf.constant(2)), PICTURE[:, 2:])
