"""Resizing, colour, patches and boxes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tailrace._src.api.array.joining import concat
from tailrace._src.api.array.shaping import shape as shape_of
from tailrace._src.api.array.shaping import size as size_of
from tailrace._src.api.image import bounding_boxes, boxes, color, detections
from tailrace._src.api.image.geometry import extract_patches
from tailrace._src.api.image.regions import crop_and_resize
from tailrace._src.api.image.resize import resize
from tailrace._src.api.nn.morphology import dilation2d
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor
from tailrace._src.formats.graphdef.read.adapters import Converter, binary, ternary, unary
from tailrace._src.formats.graphdef.read.adjoints import gradient, transposed
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import Size, as_float32, as_sizes, dim, larger

_KERNELS = {
    "triangle": "bilinear",
    "keyscubic": "bicubic",
    **{name: name for name in ("lanczos3", "lanczos5", "gaussian", "mitchellcubic")},
}


def _from_corner(x: Tensor, axis: int, new: Size, method: str, align_corners: bool) -> Tensor:
    """Resample as TensorFlow 1 did, with the first old and new pixels at the same place."""
    old = dim(x, axis)
    step = (
        as_float32(old - 1) / as_float32(larger(new - 1, 1))
        if align_corners
        else as_float32(old) / as_float32(new)
    )
    places = ix.iota(new, dtypes.float32) * step

    def pick(at: Tensor) -> Tensor:
        return gather(ew.identity(x), [ew.minimum(ew.cast(at, dtypes.int64), old - 1)], axis)

    if method == "nearest":
        return pick(ew.floor(places + 0.5) if align_corners else places)
    low, high = (ew.cast(pick(at), dtypes.float32) for at in (places, ew.ceil(places)))
    return low + (high - low) * ix.insert_axes(places - ew.floor(places), range(1, 4 - axis))


@op(x=4, size=(2,))
def _resize(x: Tensor, size: Tensor, method: str, align_corners: bool, centred: bool) -> Tensor:
    if centred:
        return resize(x, size, method)
    height, width = as_sizes(ix.refine(size, (2,)))
    x = _from_corner(ix.refine(x, (None,) * 4), 2, width, method, align_corners)
    return _from_corner(x, 1, height, method, align_corners)


def _resizer(method: str) -> Converter:
    return lambda x, size, *, align_corners=False, half_pixel_centers=False: _resize(
        x, size, method, align_corners, half_pixel_centers
    )


def _size_of(images: Tensor) -> Tensor:
    return shape_of(images)[1:3]


def _resize_gradient(method: str) -> Converter:
    def converter(
        g: Tensor, original: Tensor, *, align_corners: bool = False, half_pixel_centers: bool = False
    ) -> Tensor:
        def forward(x: Tensor, size: Tensor) -> Tensor:
            return _resize(x, size, method, align_corners, half_pixel_centers)

        if method != "nearest":
            return gradient(forward, original, g, after=[_size_of(g)])
        shape = concat([shape_of(g)[:1], original, shape_of(g)[3:]], 0)
        return transposed(forward, shape, g, after=[_size_of(g)])

    return converter


def _scale_and_translate(
    x: Tensor,
    size: Tensor,
    scale: Tensor,
    translation: Tensor,
    *,
    kernel_type: str = "lanczos3",
    antialias: bool = True,
) -> Tensor:
    if kernel_type not in _KERNELS:
        raise NotImplementedError(f"it has the kernel {kernel_type!r}")
    fitting = ew.cast(size, dtypes.float32) / ew.cast(_size_of(x), dtypes.float32)
    is_resize = reduce((abs(scale - fitting) <= 1e-6 * fitting) & (translation == 0), [0], "minimum")
    x = require(x, is_resize, "ScaleAndTranslate is supported only as `tf.image.resize` uses it")
    return resize(x, size, _KERNELS[kernel_type], antialias=antialias)


def _scale_and_translate_grad(
    g: Tensor,
    x: Tensor,
    scale: Tensor,
    translation: Tensor,
    *,
    kernel_type: str = "lanczos3",
    antialias: bool = True,
) -> Tensor:
    def forward(*inputs: Tensor) -> Tensor:
        return _scale_and_translate(*inputs, kernel_type=kernel_type, antialias=antialias)

    return gradient(forward, x, g, after=[_size_of(g), scale, translation])


def _crop(
    x: Tensor,
    corners: Tensor,
    which: Tensor,
    size: Tensor,
    *,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Tensor:
    return crop_and_resize(x, corners, which, size, method, extrapolation_value)


def _crop_grad_image(
    g: Tensor, corners: Tensor, which: Tensor, shape: Tensor, *, method: str = "bilinear", T: Any
) -> Tensor:
    found = transposed(lambda *xs: _crop(*xs, method=method), shape, g, after=[corners, which, _size_of(g)])
    return ew.cast(found, T)


def _crop_grad_boxes(
    g: Tensor, x: Tensor, corners: Tensor, which: Tensor, *, method: str = "bilinear"
) -> Tensor:
    return gradient(lambda *xs: _crop(*xs, method=method), corners, g, [x], [which, _size_of(g)])


def _patches(x: Tensor, *, ksizes: Sequence[int], strides: Any, rates: Any, padding: str) -> Tensor:
    return extract_patches(x, ksizes, strides, rates, padding)


def _dilation(x: Tensor, w: Tensor, *, strides: Any, rates: Any, padding: str) -> Tensor:
    return dilation2d(x, w, strides, padding, "NHWC", rates)


def _suppress_by_class(*inputs: Any, pad_per_class: bool = False, clip_boxes: bool = True) -> Any:
    arguments: list[Any] = [*inputs, pad_per_class, clip_boxes]
    return detections.combined_non_max_suppression(*arguments)


def _suppress_softly(*inputs: Any) -> list[Tensor]:
    indices, scores = boxes.non_max_suppression_with_scores(*inputs)
    return [indices, scores, size_of(indices)]


OPS: dict[str, Converter] = {
    "ResizeBilinear": _resizer("bilinear"),
    "ResizeNearestNeighbor": _resizer("nearest"),
    "ResizeBicubic": _resizer("bicubic"),
    "ResizeArea": lambda x, size: resize(x, size, "area"),
    "ResizeBilinearGrad": _resize_gradient("bilinear"),
    "ResizeNearestNeighborGrad": _resize_gradient("nearest"),
    "ResizeBicubicGrad": _resize_gradient("bicubic"),
    "ScaleAndTranslate": _scale_and_translate,
    "ScaleAndTranslateGrad": _scale_and_translate_grad,
    "CropAndResize": _crop,
    "CropAndResizeGradImage": _crop_grad_image,
    "CropAndResizeGradBoxes": _crop_grad_boxes,
    "ExtractImagePatches": _patches,
    "AdjustContrastv2": binary(color.adjust_contrast),
    "AdjustHue": binary(color.adjust_hue),
    "AdjustSaturation": binary(color.adjust_saturation),
    "RGBToHSV": unary(color.rgb_to_hsv),
    "HSVToRGB": unary(color.hsv_to_rgb),
    "Dilation2D": _dilation,
    "Dilation2DBackpropInput": lambda x, w, g, *, strides, rates, padding: gradient(
        functools.partial(_dilation, strides=strides, rates=rates, padding=padding), x, g, after=[w]
    ),
    "Dilation2DBackpropFilter": lambda x, w, g, *, strides, rates, padding: gradient(
        functools.partial(_dilation, strides=strides, rates=rates, padding=padding), w, g, [x]
    ),
    "DrawBoundingBoxesV2": ternary(bounding_boxes.draw_bounding_boxes),
    "CombinedNonMaxSuppression": _suppress_by_class,
    "NonMaxSuppressionV3": lambda *inputs: boxes.non_max_suppression(*inputs),
    "NonMaxSuppressionV5": _suppress_softly,
    "NonMaxSuppressionWithOverlaps": lambda *inputs: boxes.non_max_suppression_overlaps(*inputs),
}
