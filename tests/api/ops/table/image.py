"""Images: geometry, resizing, colour, measures and boxes."""

import numpy as np
from api.ops.rows import ALL, FLOATS, INDICES, REALS, WIDE_FLOATS, Index, Row, T

ONE, BATCH = T("H W C"), T("b H W C")
RGB, BYTES = T("b H W 3", 0, 1), T("H W 3", 0, 256, "uint8")
SIZE, SEED = T("2", 1, 12, "int32"), T("2", 0, 1000, "int32")
# TensorFlow adjusts float64 pixels in float32.
NARROW = ("float32", "float16")
BOXES, SCORES = T("n 4", 0, 1, gradient=False), T("n", 0, 1, gradient=False)
# TensorFlow has no second derivative here, which the comparison would read as zero.
ORDERS = {"bilinear": 1}
SMOOTH_METHODS = ("bilinear", "bicubic", "area", "lanczos3", "lanczos5", "gaussian", "mitchellcubic")


def from_bytes(name, **keywords):
    """Make a row for pixels of uint8, where rounding may move a value by one step."""

    def call(tf, x):
        y = getattr(tf.image, name)(x, **keywords)
        assert y.dtype == tf.uint8
        return tf.cast(y, tf.float32) / 255

    return Row(f"image.{name}", call, BYTES, dtypes=["uint8"], tolerance=150)


def augmented(name, *arguments):
    return Row(
        f"image.stateless_random_{name}",
        lambda tf, x, seed: getattr(tf.image, f"stateless_random_{name}")(x, *arguments, seed),
        *(T("2 H+1 W+2 3", 0, 1), SEED),
        # The amount is drawn in float32, and compiled code may round it differently in the last place.
        dtypes=("float32", "float16", "bfloat16"),
        differs="random values match only in distribution",
    )


GEOMETRY = [
    Row("image.flip_left_right", BATCH, dtypes=ALL, like=lambda x: x[:, :, ::-1]),
    Row("image.flip_up_down", ONE, dtypes=ALL, like=lambda x: x[::-1]),
    Row("image.transpose", BATCH, dtypes=ALL, like=lambda x: x.swapaxes(1, 2)),
    Row("image.rot90", ONE, dtypes=ALL, like=np.rot90),
    Row("image.rot90", BATCH, T("", -4, 8, "int32"), like=lambda x, k: np.rot90(x, k, (1, 2))),
    Row(
        "image.crop_to_bounding_box",
        lambda tf, x, top: tf.image.crop_to_bounding_box(x, top, 1, 2, 1),
        *(T("b H+2 W+1 C"), Index("", "H")),
        dtypes=ALL,
        like=lambda x, top: x[:, top : top + 2, 1:2],
    ),
    Row(
        "image.pad_to_bounding_box",
        lambda tf, x: tf.image.pad_to_bounding_box(x, 1, 2, 40, 37),
        ONE,
        dtypes=REALS,
    ),
    Row("image.resize_with_crop_or_pad", BATCH, target_height=2, target_width=6, dtypes=REALS),
    Row("image.resize_with_crop_or_pad", ONE, T("", 1, 9, "int32"), T("", 1, 9, "int32")),
    Row("image.central_crop", T("3*H 2*W C"), central_fraction=0.4),
    Row(
        "image.extract_patches",
        BATCH,
        sizes=[1, 3, 2, 1],
        strides=[1, 2, 1, 1],
        rates=[1] * 4,
        padding="SAME",
    ),
    Row(
        "image.extract_patches",
        T("b H+2 W+3 C"),
        **{"sizes": [1, 2, 2, 1], "strides": [1, 1, 2, 1], "rates": [1, 2, 3, 1], "padding": "VALID"},
        dtypes=REALS,
    ),
]

RESIZING = [
    *(
        Row("image.resize", T("b 2*H W 2"), SIZE, method=m, dtypes=REALS, gradients=ORDERS.get(m, 2))
        for m in SMOOTH_METHODS
    ),
    *(
        Row("image.resize", T("3*H W+1 C"), size=[4, 9], method=m, antialias=True, gradients=ORDERS.get(m, 2))
        for m in SMOOTH_METHODS
    ),
    Row("image.resize", BATCH, SIZE, method="nearest", dtypes=REALS),
    Row("image.resize", T("H+5 W+5 C"), size=[9, 12], preserve_aspect_ratio=True, gradients=1),
    Row("image.resize_with_pad", T("b H+5 W+5 2"), target_height=9, target_width=14, gradients=1),
    Row("image.resize_with_pad", T("H+5 W+5 C"), target_height=16, target_width=8, method="nearest"),
]

COLOUR = [
    Row("image.convert_image_dtype", T(low=0, high=100), dtype="float32", dtypes=REALS),
    Row("image.convert_image_dtype", T(low=0, high=1), dtype="uint8", dtypes=WIDE_FLOATS, gradients=0),
    Row("image.convert_image_dtype", T(), dtype="int16", saturate=True, dtypes=WIDE_FLOATS, gradients=0),
    Row("image.convert_image_dtype", T(low=0, high=127), dtype="uint16", dtypes=("uint8", "int8", "int16")),
    Row("image.convert_image_dtype", T(low=0, high=2**31), dtype="uint8", dtypes=INDICES),
    Row("image.adjust_brightness", RGB, T("", -1, 1), dtypes=NARROW, like=np.add),
    Row("image.adjust_contrast", BATCH, contrast_factor=1.5, dtypes=NARROW),
    Row(
        "image.adjust_gamma", T("H W C", 0.1, 1), gamma=1.5, gain=2, dtypes=NARROW, like=lambda x: 2 * x**1.5
    ),
    Row("image.adjust_hue", RGB, delta=-0.3, dtypes=NARROW),
    Row("image.adjust_saturation", RGB, saturation_factor=1.4, dtypes=NARROW),
    Row("image.rgb_to_hsv", T("... 3", 0, 1), dtypes=WIDE_FLOATS),
    Row("image.hsv_to_rgb", T("... 3", 0, 1), dtypes=WIDE_FLOATS, gradients=0),
    Row("image.rgb_to_grayscale", RGB, dtypes=NARROW),
    Row("image.grayscale_to_rgb", T("b H W 1"), dtypes=REALS, like=lambda x: x.repeat(3, -1)),
    Row("image.per_image_standardization", T("b H+1 W C"), dtypes=REALS),
    from_bytes("adjust_brightness", delta=0.3),
    from_bytes("adjust_contrast", contrast_factor=2.0),
    from_bytes("adjust_hue", delta=0.2),
    from_bytes("rgb_to_grayscale"),
]

MEASURES = [
    Row("image.total_variation", BATCH, dtypes=FLOATS + INDICES),
    Row(
        "image.total_variation",
        ONE,
        like=lambda x: abs(np.diff(x, axis=0)).sum() + abs(np.diff(x, axis=1)).sum(),
    ),
    Row("image.image_gradients", BATCH),
    Row("image.psnr", RGB, RGB, max_val=1.0),
]

BOX_ROWS = [
    Row(
        "image.non_max_suppression", BOXES, SCORES, max_output_size=10, iou_threshold=0.1, dtypes=["float32"]
    ),
    Row("image.non_max_suppression", BOXES, SCORES, Index("", 6), score_threshold=0.3, dtypes=["float32"]),
    Row(
        "image.non_max_suppression_with_scores",
        *(BOXES, SCORES),
        **{"max_output_size": 10, "score_threshold": 0.1, "soft_nms_sigma": 0.2},
        dtypes=["float32"],
    ),
    Row(
        "image.non_max_suppression_overlaps",
        *(T("n n", 0, 1, gradient=False), SCORES),
        max_output_size=10,
        dtypes=["float32"],
    ),
]

AUGMENTING = [
    augmented("flip_left_right"),
    augmented("flip_up_down"),
    augmented("crop", [1, 2, 2, 3]),
    augmented("brightness", 0.5),
    augmented("contrast", 0.5, 2),
    augmented("hue", 0.4),
    augmented("saturation", 0.5, 2),
]

PIXELS = {"dtypes": ["float32"], "tolerance": 10}
# The gradient for a box jumps where a sample crosses a pixel, so finite differences need small images.
REGIONS = T("2 H+1 W+1 C"), T("n 4", -0.2, 1.2), Index("n", 2)
FIXED_REGIONS = T("B H W C"), T("n 4", -0.2, 1.2, gradient=False), Index("n", "B")
FILTERS = [
    Row("image.sobel_edges", T("b H+1 W+1 C"), tolerance=4),
    Row("image.ssim", T("B H+3 W+3 C", 0, 1), T("B H+3 W+3 C", 0, 1), max_val=1.0, filter_size=4, **PIXELS),
    Row(
        "image.ssim",
        *[T("H+2 W+2 C", 0, 256)] * 2,
        **{"max_val": 255, "filter_size": 3, "filter_sigma": 0.8, "return_index_map": True},
        dtypes=["uint8"],
        tolerance=10,
    ),
    Row(
        "image.rgb_to_yuv image.yuv_to_rgb image.rgb_to_yiq image.yiq_to_rgb",
        lambda tf, x: [
            f(x) for f in (tf.image.rgb_to_yuv, tf.image.yuv_to_rgb, tf.image.rgb_to_yiq, tf.image.yiq_to_rgb)
        ],
        T("... 3", 0, 1),
        **PIXELS,
    ),
    Row("image.crop_and_resize", *REGIONS, crop_size=(3, 2), gradients=1, **PIXELS),
    Row("image.crop_and_resize", *FIXED_REGIONS, crop_size=(1, 4), extrapolation_value=7, **PIXELS),
    Row("image.crop_and_resize", *FIXED_REGIONS, crop_size=(2, 3), method="nearest", gradients=1, **PIXELS),
]

ROWS = FILTERS + GEOMETRY + RESIZING + COLOUR + MEASURES + BOX_ROWS + AUGMENTING
