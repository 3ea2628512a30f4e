"""Detections, drawn boxes, morphology, and the less usual measures and sequences."""

import numpy as np
from api.ops.rows import WIDE_FLOATS, Row, T

SINGLE = {"dtypes": ["float32"], "gradients": 0}


def boxes(shape, low=0):
    return T(f"{shape} 4", low, 1.2, then=lambda x: np.sort(x, -1))


def morphed(tf, x, w):
    return (
        tf.nn.dilation2d(x, w, [1, 2, 1, 1], "SAME", "NHWC", [1, 1, 2, 1]),
        tf.nn.erosion2d(x, w, [1, 1, 2, 1], "VALID", "NHWC", [1, 1, 1, 1]),
    )


def suppressed(tf, corners, scores):
    return (
        tf.image.non_max_suppression_padded(corners, scores, 4, 0.2, 0.1, pad_to_max_output_size=True),
        tf.image.non_max_suppression_padded(corners[0], scores[0], 4, 0.2),
    )


ROWS = [
    Row(
        "nn.dilation2d nn.erosion2d",
        morphed,
        T("B H+2 W+1 C"),
        T("3 2 C"),
        dtypes=(*WIDE_FLOATS, "int32"),
        gradients=1,
    ),
    Row("image.non_max_suppression_padded", suppressed, boxes("B N"), T("B N", 0, 1), **SINGLE, costly=True),
    Row(
        "image.combined_non_max_suppression",
        *(boxes("B N C"), T("B N C", 0, 1)),
        **{"max_output_size_per_class": 2, "max_total_size": 5, "iou_threshold": 0.2, "score_threshold": 0.2},
        **SINGLE,
        costly=True,
    ),
    Row("image.draw_bounding_boxes", T("B H W 3"), boxes("B n", -0.3), T("k 4"), **SINGLE, costly=True),
    Row(
        "image.ssim_multiscale",
        lambda tf, x, noise: tf.image.ssim_multiscale(x, x + noise, 1.0, (0.3, 0.7), filter_size=3),
        *(T("B H+4 W+4 C", 0, 1), T("B H+4 W+4 C", 0, 0.2)),
        dtypes=["float32"],
        gradients=1,
        tolerance=30,
        costly=True,
    ),
    Row(
        "math.sobol_sample",
        lambda tf, count, skip: tf.math.sobol_sample(5, count, skip),
        *(T("", 1, 9, "int32"), T("", 0, 100000, "int32")),
        **SINGLE,
    ),
]
