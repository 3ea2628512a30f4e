"""Resampling images, one axis at a time. Pixel `i` covers [i, i + 1), so its centre is at i + 0.5."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from tailrace._src.api.image.geometry import HEIGHT, WIDTH, as_images, demand, pad_to_bounding_box
from tailrace._src.autodiff.fused import fused
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.core.types import compatible
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import Size, as_float32, as_size, as_sizes, dim, expect, larger

# The weight of a pixel by its distance.
Kernel = Callable[[Tensor], Tensor]
# TensorFlow reads bicubic weights from a table with this many entries for each pixel.
_BICUBIC_STEPS = 1024


class ResizeMethod:
    """The methods of `resize`."""

    BILINEAR = "bilinear"
    NEAREST_NEIGHBOR = "nearest"
    BICUBIC = "bicubic"
    AREA = "area"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    GAUSSIAN = "gaussian"
    MITCHELLCUBIC = "mitchellcubic"


def _lanczos(radius: int, d: Tensor) -> Tensor:
    angle = math.pi * ew.maximum(d, 1e-9)
    return radius * ew.sin(angle) * ew.sin(angle / radius) / (angle * angle)


def _cubic(b: float, c: float, d: Tensor) -> Tensor:
    """The family of Mitchell and Netravali (1988), six times over."""
    inner = ((12 - 9 * b - 6 * c) * d + (12 * b + 6 * c - 18)) * d * d + (6 - 2 * b)
    outer = (((-b - 6 * c) * d + (6 * b + 30 * c)) * d - (12 * b + 48 * c)) * d + (8 * b + 24 * c)
    return ew.select(d < 1, inner, outer)


# Each kernel's width, and its shape inside that. Weights are normalised afterwards.
_KERNELS: dict[str, tuple[int, Kernel]] = {
    ResizeMethod.BILINEAR: (2, lambda d: 1 - d),
    ResizeMethod.BICUBIC: (4, functools.partial(_cubic, 0, 1 / 2)),
    ResizeMethod.MITCHELLCUBIC: (4, functools.partial(_cubic, 1 / 3, 1 / 3)),
    ResizeMethod.GAUSSIAN: (3, lambda d: ew.exp(-2 * d * d)),
    ResizeMethod.LANCZOS3: (6, functools.partial(_lanczos, 3)),
    ResizeMethod.LANCZOS5: (10, functools.partial(_lanczos, 5)),
}


def _whole(x: Tensor) -> Tensor:
    return ew.cast(ew.floor(x), dtypes.int64)


def _centres(count: Size, step: Tensor) -> Tensor:
    """Return where in the old pixels each new pixel's centre is.

    It is rounded to float32, as in TensorFlow, because that decides ties between pixels.
    """
    return ew.cast((ix.iota(count, dtypes.float32) + 0.5) * step, dtypes.float64)


def _pick(x: Tensor, axis: int, pixels: Tensor) -> Tensor:
    """Gather along an axis, taking the edge for pixels beyond it."""
    inside = ew.minimum(ew.maximum(pixels, 0), dim(x, axis) - 1)
    # Without `identity`, the gradient along axis 0 would be IndexedSlices.
    return gather(ew.identity(x), [inside], axis)


def _spread(weights: Tensor, x: Tensor, axis: int) -> Tensor:
    """Make weights broadcast over the axes of `x` that follow `axis`."""
    first = rank_of(weights)
    return ix.insert_axes(ew.cast(weights, x.dtype), range(first, first + rank_of(x) - axis - 1))


@fused
def _linear(x: Tensor, axis: int, centres: Tensor) -> Tensor:
    # Unlike a weighted sum, this keeps a flat area exactly flat.
    before = _whole(centres - 0.5)
    low, high = _pick(x, axis, before), _pick(x, axis, before + 1)
    return low + (high - low) * _spread(centres - 0.5 - ew.cast(before, dtypes.float64), x, axis)


def _filtered(x: Tensor, axis: int, centres: Tensor, reach: Any, taps: Size, kernel: Kernel) -> Tensor:
    """Average the pixels, at most `taps` of them, whose centres are within `reach` of each new centre."""
    centres = ix.insert_axes(centres, [1])
    pixels = _whole(centres - reach + 0.5) + ix.iota(taps)
    distances = abs(ew.cast(pixels, dtypes.float64) + 0.5 - centres)
    counted = (distances < reach) & (pixels >= 0) & (pixels < dim(x, axis))
    weights = ew.select(counted, kernel(distances), 0)
    weights = weights / reduce(weights, [1], keepdims=True)
    return reduce(_pick(x, axis, pixels) * _spread(weights, x, axis), [axis + 1])


def _resample(x: Tensor, axis: int, new: Size, method: str, antialias: bool) -> Tensor:
    old = dim(x, axis)
    step = as_float32(old) / as_float32(new)
    if method == ResizeMethod.NEAREST_NEIGHBOR:
        return _pick(x, axis, _whole(_centres(new, step)))
    x = ew.cast(x, dtypes.float32)
    if method == ResizeMethod.AREA:
        span = ew.cast(step, dtypes.float64)
        reach, most = (span + 1) / 2, ew.minimum(span, 1)
        taps = (old + new - 1) // new + 1
        return _filtered(x, axis, _centres(new, step), reach, taps, lambda d: ew.minimum(reach - d, most))
    if method == ResizeMethod.BILINEAR and not antialias:
        return _linear(x, axis, _centres(new, step))
    width, kernel = _KERNELS[method]
    if method == ResizeMethod.BICUBIC and not antialias:
        rounded = ew.rint(_centres(new, step) * _BICUBIC_STEPS) / _BICUBIC_STEPS
        return _filtered(x, axis, rounded, width / 2, width, kernel)
    step = 1 / (as_float32(new) / as_float32(old))
    if not antialias:
        return _filtered(x, axis, _centres(new, step), width / 2, width, kernel)
    stretch = ew.cast(ew.maximum(step, 1), dtypes.float64)
    taps = width * larger(old, new) // new + 1
    return _filtered(x, axis, _centres(new, step), width / 2 * stretch, taps, lambda d: kernel(d / stretch))


def _target(size: Any) -> tuple[Size, ...]:
    pair = convert(size)
    if not pair.dtype.is_integer or not compatible(pair._type.shape, (2,)):
        raise ValueError(f"`size` must be two integers, not {pair.dtype.name} of shape {pair.shape}.")
    return as_sizes(size if isinstance(size, (list, tuple)) else ix.refine(pair, (2,)))


@op(size=(2,))
def resize(
    images: Any,
    size: Any,
    method: str = ResizeMethod.BILINEAR,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resample images to `size`, a height and a width. The result is float32, except for "nearest".

    `preserve_aspect_ratio` gives the largest undistorted image that fits in `size`. `antialias` widens
    the filter when shrinking, so that every old pixel counts.
    """
    if method not in (*_KERNELS, ResizeMethod.NEAREST_NEIGHBOR, ResizeMethod.AREA):
        raise ValueError(f"Resize method is not implemented: {method}")
    x, new = as_images(images), _target(size)
    old = dim(x, HEIGHT), dim(x, WIDTH)
    if preserve_aspect_ratio:
        factor = ew.minimum(*(as_float32(n) / as_float32(m) for m, n in zip(old, new)))
        new = tuple(as_size(_whole(ew.rint(factor * as_float32(m)))) for m in old)
    for axis, m, n in ((WIDTH, old[1], new[1]), (HEIGHT, old[0], new[0])):
        problem = "input and output dimensions must be positive, but are {} and {}"
        x = expect(x, (m > 0) & (n > 0), "resize", problem, m, n)
        x = _resample(x, rank_of(x) + axis, larger(n, 1), method, antialias)
    return x


@op(target_height=0, target_width=0)
def resize_with_pad(
    image: Any,
    target_height: Any,
    target_width: Any,
    method: str = ResizeMethod.BILINEAR,
    antialias: bool = False,
) -> Tensor:
    """Resize images without distortion until they just fit the target, and fill the rest with zeros."""
    x, target = as_images(image), (as_size(target_height), as_size(target_width))
    x = demand(x, (target[0] > 0) & (target[1] > 0), "target_height and target_width must be > 0.")
    old = as_float32(dim(x, HEIGHT)), as_float32(dim(x, WIDTH))
    shrink = ew.maximum(*(m / as_float32(n) for m, n in zip(old, target)))
    exact = [m / shrink for m in old]
    top, left = (ew.maximum(_whole((as_float32(n) - e) / 2), 0) for e, n in zip(exact, target))
    resized = resize(x, [as_size(_whole(e)) for e in exact], method, antialias=antialias)
    return pad_to_bounding_box(resized, top, left, *target)


EXPORTS = {
    "ResizeMethod": "image.ResizeMethod",
    "resize": "image.resize",
    "resize_with_pad": "image.resize_with_pad",
}
