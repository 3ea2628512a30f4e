"""Measuring images: their gradients, their roughness, and how alike two are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tailrace._src.api.array.joining import pad
from tailrace._src.api.image.color import at_least_3d, convert_image_dtype
from tailrace._src.api.image.geometry import HEIGHT, WIDTH, as_images
from tailrace._src.api.math.reductions import reduce_mean, reduce_sum
from tailrace._src.api.nn.activations import softmax
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.nn.windows import windows
from tailrace._src.primitives.sizes import dim, dims, expect, larger

_IMAGE_AXES = (-3, -2, -1)


def _differences(x: Tensor, axis: int) -> Tensor:
    count = larger(dim(x, axis) - 1, 0)
    return ix.slice_axis(x, axis, 1, count) - ix.slice_axis(x, axis, 0, count)


@op
def total_variation(images: Any, name: str | None = None) -> Tensor:
    """Sum the absolute differences between neighbouring pixels, for each image."""
    (x,) = ew.operands("total_variation", "if", as_images(images))
    down, across = (reduce_sum(abs(_differences(x, axis)), _IMAGE_AXES) for axis in (HEIGHT, WIDTH))
    return down + across


@op(image=4)
def image_gradients(image: Any) -> tuple[Tensor, ...]:
    """Return the steps to the next pixel down and to the next across, which are 0 at the far edge."""
    x = convert(image)
    if rank_of(x) != 4:
        raise ValueError(f"`image` must be [batch, height, width, channels], but has shape {x.shape}.")
    steps = (_differences(x, axis) for axis in (HEIGHT, WIDTH))
    return tuple(ix.update_slice(ix.zeros(dims(x), x.dtype), step, [0] * 4) for step in steps)


def _comparable(a: Any, b: Any, max_val: Any) -> list[Tensor]:
    """Return two images of one size, and their white, as float32 pixels."""
    x, y = at_least_3d(a), at_least_3d(b)
    x.shape[-3:].assert_is_compatible_with(y.shape[-3:])
    return [convert_image_dtype(t, dtypes.float32) for t in (x, y, ew.cast(convert(max_val), x.dtype))]


@op
def psnr(a: Any, b: Any, max_val: Any, name: str | None = None) -> Tensor:
    """Return the peak signal-to-noise ratio in decibels of each pair of images, whose white is `max_val`."""
    x, y, peak = _comparable(a, b, max_val)
    error = x - y
    return (2 * ew.log(peak) - ew.log(reduce_mean(error * error, _IMAGE_AXES))) * (10 / math.log(10))


def _filtered(x: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """Correlate each channel with the outer product of two vectors, wherever that fits."""
    for axis, weights in ((rank_of(x) + HEIGHT, down), (rank_of(x) + WIDTH, across)):
        seen = windows(x, dims(weights), axis, (1,), (1,))
        x = reduce_sum(seen * ix.insert_axes(weights, range(1, rank_of(x) - axis)), axis + 1)
    return x


@op(image=4)
def sobel_edges(image: Any) -> Tensor:
    """Add a last axis with each channel's Sobel derivative down and across. The edges are mirrored."""
    x = ix.refine(ew.operands("sobel_edges", ew.FLOATS, image)[0], (None,) * 4)
    x = pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
    slope, mean = convert([-1, 0, 1], x.dtype), convert([1, 2, 1], x.dtype)
    return ix.stack([_filtered(x, slope, mean), _filtered(x, mean, slope)], 4)


def _similarities(
    x: Tensor, y: Tensor, peak: Tensor, filter_size: int, filter_sigma: float, k1: float, k2: float
) -> tuple[Tensor, Tensor]:
    """Return how alike each pair of windows is in brightness, and in contrast and structure."""
    fits = (dim(x, HEIGHT) >= filter_size) & (dim(x, WIDTH) >= filter_size)
    x = expect(x, fits, "ssim", "the images must be at least as large as the filter, {}", filter_size)
    offsets = (ix.iota(filter_size, x.dtype) - (filter_size - 1) / 2) / filter_sigma
    bell = softmax(-0.5 * offsets * offsets)
    mean_x, mean_y, products, squares = (_filtered(t, bell, bell) for t in (x, y, x * y, x * x + y * y))
    shared, separate = 2 * mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
    c1, c2 = (k1 * peak) ** 2, (k2 * peak) ** 2
    return (shared + c1) / (separate + c1), (2 * products - shared + c2) / (squares - separate + c2)


@op
def ssim(
    img1: Any,
    img2: Any,
    max_val: Any,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    return_index_map: bool = False,
) -> Tensor:
    """Return the structural similarity (Wang and others, 2004) of each pair of images, or of each window."""
    x, y, peak = _comparable(img1, img2, max_val)
    brightness, contrast = _similarities(x, y, peak, filter_size, filter_sigma, k1, k2)
    return reduce_mean(brightness * contrast, -1 if return_index_map else _IMAGE_AXES)


def _halved(x: Tensor) -> Tensor:
    """Average squares of four pixels. An odd side first repeats its last pixel."""
    for axis in rank_of(x) + HEIGHT, rank_of(x) + WIDTH:
        even = ix.iota((dim(x, axis) + 1) // 2) * 2
        x = (gather(x, [even], axis) + gather(x, [ew.minimum(even + 1, dim(x, axis) - 1)], axis)) / 2
    return x


@op
def ssim_multiscale(
    img1: Any,
    img2: Any,
    max_val: Any,
    power_factors: Sequence[float] = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    """Return the multiscale structural similarity (Wang and others, 2003), with a scale for each power."""
    x, y, peak = _comparable(img1, img2, max_val)
    result = convert(1.0)
    for scale, power in enumerate(power_factors):
        if scale:
            x, y = _halved(ew.identity(x)), _halved(ew.identity(y))
        brightness, contrast = _similarities(x, y, peak, filter_size, filter_sigma, k1, k2)
        # Only the coarsest scale compares brightness.
        similarity = brightness * contrast if scale == len(power_factors) - 1 else contrast
        result = result * ew.relu(reduce_mean(similarity, (HEIGHT, WIDTH))) ** power
    return reduce_mean(result, -1)


EXPORTS = {
    "sobel_edges": "image.sobel_edges",
    "ssim": "image.ssim",
    "ssim_multiscale": "image.ssim_multiscale",
    "total_variation": "image.total_variation",
    "image_gradients": "image.image_gradients",
    "psnr": "image.psnr",
}
