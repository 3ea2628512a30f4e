"""Flipping, turning, cropping and padding images, which are [height, width, channels] or a batch of those."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.nn.windows import AxisLayout
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.control_flow import cond
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.nn.windows import windows
from tailrace._src.primitives.sizes import Size, as_float, as_size, dim, dims, larger, product, smaller

HEIGHT, WIDTH = -3, -2


def as_images(value: Any) -> Tensor:
    """Convert one image or a batch."""
    x = convert(value)
    if rank_of(x) not in (3, 4):
        raise ValueError(f"An image or a batch of images must have 3 or 4 dimensions, not shape {x.shape}.")
    return x


def demand(x: Tensor, ok: Any, message: str) -> Tensor:
    """Return `x` if a condition on sizes holds. If it is known not to, that is a ValueError in any mode."""
    if ok is False:
        raise ValueError(message)
    return require(x, ok, message)


def flip(x: Tensor, axis: int) -> Tensor:
    """Reverse HEIGHT or WIDTH."""
    return ix.flip(x, [rank_of(x) + axis])


@op
def flip_left_right(image: Any) -> Tensor:
    """Mirror images from left to right."""
    return flip(as_images(image), WIDTH)


@op
def flip_up_down(image: Any) -> Tensor:
    """Mirror images from top to bottom."""
    return flip(as_images(image), HEIGHT)


@op
def transpose(image: Any, name: str | None = None) -> Tensor:
    """Swap the height and the width."""
    return ix.move_axis(as_images(image), HEIGHT, WIDTH)


@op(k=0)
def rot90(image: Any, k: Any = 1, name: str | None = None) -> Tensor:
    """Turn images counter-clockwise by `k` quarters."""
    x, k = as_images(image), as_size(k) % 4

    def turn(x: Tensor, wanted: Any, quarters: int) -> Tensor:
        if isinstance(wanted, Tensor):
            return cond(wanted, lambda: [turn(x, True, quarters)], lambda: [x])[0]
        if not wanted:
            return x
        return transpose(flip(x, WIDTH)) if quarters == 1 else flip(flip(x, WIDTH), HEIGHT)

    return turn(turn(x, k >= 2, 2), k % 2 == 1, 1)


def _crop(x: Tensor, top: Size, left: Size, height: Size, width: Size) -> Tensor:
    batch = dims(x)[:HEIGHT]
    return ix.slice_(x, [*(0 for _ in batch), top, left, 0], [*batch, height, width, dim(x, -1)])


def _pad(x: Tensor, top: Size, left: Size, height: Size, width: Size) -> Tensor:
    batch = [0] * (rank_of(x) - 3)
    bottom, right = height - top - dim(x, HEIGHT), width - left - dim(x, WIDTH)
    return ix.refine(
        ix.pad(x, [*batch, top, left, 0], [*batch, bottom, right, 0]),
        (*(None for _ in batch), *(n if type(n) is int else None for n in (height, width)), None),
    )


def _box(x: Tensor, top: Any, left: Any, height: Any, width: Any) -> tuple[Tensor, Size, Size, Size, Size]:
    top, left, height, width = map(as_size, (top, left, height, width))
    for side, offset, target in (("height", top, height), ("width", left, width)):
        x = demand(x, offset >= 0, f"offset_{side} must be >= 0.")
        x = demand(x, target > 0, f"target_{side} must be > 0.")
    return x, top, left, height, width


@op(offset_height=0, offset_width=0, target_height=0, target_width=0)
def crop_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """Cut out the rectangle that has this top left corner and this size."""
    x, top, left, height, width = _box(
        as_images(image), offset_height, offset_width, target_height, target_width
    )
    x = demand(x, dim(x, WIDTH) >= left + width, "width must be >= target + offset.")
    x = demand(x, dim(x, HEIGHT) >= top + height, "height must be >= target + offset.")
    return _crop(x, top, left, height, width)


@op(offset_height=0, offset_width=0, target_height=0, target_width=0)
def pad_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """Put images at an offset on a background of zeros of this size."""
    x, top, left, height, width = _box(
        as_images(image), offset_height, offset_width, target_height, target_width
    )
    x = demand(x, dim(x, WIDTH) <= width - left, "width must be <= target - offset.")
    x = demand(x, dim(x, HEIGHT) <= height - top, "height must be <= target - offset.")
    return _pad(x, top, left, height, width)


@op(target_height=0, target_width=0)
def resize_with_crop_or_pad(image: Any, target_height: Any, target_width: Any) -> Tensor:
    """Reach a size by cutting away, or adding zeros, equally on opposite sides."""
    x, _, _, height, width = _box(as_images(image), 0, 0, target_height, target_width)
    rows, columns = dim(x, HEIGHT), dim(x, WIDTH)
    top, left = larger(rows - height, 0) // 2, larger(columns - width, 0) // 2
    x = _crop(x, top, left, smaller(rows, height), smaller(columns, width))
    return _pad(x, larger(height - rows, 0) // 2, larger(width - columns, 0) // 2, height, width)


@op(central_fraction=0)
def central_crop(image: Any, central_fraction: Any) -> Tensor:
    """Keep this fraction of the height and of the width, in the middle."""
    if not is_tensor_like(central_fraction) and not 0 < central_fraction <= 1:
        raise ValueError(f"`central_fraction` must be within (0, 1], not {central_fraction}.")
    x, fraction = as_images(image), ew.cast(convert(central_fraction, None, dtypes.float64), dtypes.float64)
    x = require(x, (fraction > 0) & (fraction <= 1), "`central_fraction` must be within (0, 1].")

    def margin(size: Size) -> Size:
        whole = as_float(size)
        # A fused multiply-add would round the other way at a whole number, and `maximum` prevents it.
        return as_size(ew.cast((whole - ew.maximum(whole * fraction, 0)) / 2, dtypes.int64))

    top, left = margin(dim(x, HEIGHT)), margin(dim(x, WIDTH))
    return _crop(x, top, left, dim(x, HEIGHT) - 2 * top, dim(x, WIDTH) - 2 * left)


@op(images=4)
def extract_patches(
    images: Any, sizes: Any, strides: Any, rates: Any, padding: str, name: str | None = None
) -> Tensor:
    """Flatten each window of a batch of images into the channels. `rates` dilates the windows."""
    layout, x = AxisLayout.of("extract_patches", 2, None), convert(images)
    if rank_of(x) != 4:
        raise rejection(ShapeError(f"the images must have rank 4, but have shape {x.shape}"), layout.name)
    window, steps, gaps = map(layout.spatial, (sizes, strides, rates), ("sizes", "strides", "rates"))
    patches = windows(layout.padded(x, padding, window, steps, gaps), window, 1, steps, gaps)
    return ix.reshape(patches, [*dims(patches)[:3], product(dims(patches)[3:])])


EXPORTS = {
    "flip_left_right": "image.flip_left_right",
    "flip_up_down": "image.flip_up_down",
    "transpose": "image.transpose",
    "rot90": "image.rot90",
    "crop_to_bounding_box": "image.crop_to_bounding_box",
    "pad_to_bounding_box": "image.pad_to_bounding_box",
    "resize_with_crop_or_pad": "image.resize_with_crop_or_pad",
    "central_crop": "image.central_crop",
    "extract_patches": "image.extract_patches",
}
