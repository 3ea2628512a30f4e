"""Measuring images: their gradients, their roughness, and how alike two are."""

from __future__ import annotations

import math
from typing import Any

from tailrace._src.api.image_color import at_least_3d, convert_image_dtype
from tailrace._src.api.image_geometry import HEIGHT, WIDTH, as_images
from tailrace._src.api.math_reductions import reduce_mean, reduce_sum
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives import elementwise as ew
from tailrace._src.primitives import indexing as ix
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.deferred import op
from tailrace._src.primitives.sizes import dim, dims, larger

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


@op
def image_gradients(image: Any) -> tuple[Tensor, ...]:
    """Return the steps to the next pixel down and to the next across, which are 0 at the far edge."""
    x = convert(image)
    if rank_of(x) != 4:
        raise ValueError(f"`image` must be [batch, height, width, channels], but has shape {x.shape}.")
    steps = (_differences(x, axis) for axis in (HEIGHT, WIDTH))
    return tuple(ix.update_slice(ix.zeros(dims(x), x.dtype), step, [0] * 4) for step in steps)


@op
def psnr(a: Any, b: Any, max_val: Any, name: str | None = None) -> Tensor:
    """Return the peak signal-to-noise ratio in decibels of each pair of images, whose white is `max_val`."""
    x, y = at_least_3d(a), at_least_3d(b)
    x.shape[-3:].assert_is_compatible_with(y.shape[-3:])
    peak = ew.cast(convert(max_val), x.dtype)
    x, y, peak = (convert_image_dtype(t, dtypes.float32) for t in (x, y, peak))
    error = x - y
    return (2 * ew.log(peak) - ew.log(reduce_mean(error * error, _IMAGE_AXES))) * (10 / math.log(10))


EXPORTS = {
    "total_variation": "image.total_variation",
    "image_gradients": "image.image_gradients",
    "psnr": "image.psnr",
}
