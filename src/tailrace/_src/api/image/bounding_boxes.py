"""Drawing boxes on images, and choosing random crops around them. A box is [y1, x1, y2, x2] in [0, 1]."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tailrace._src.api.math.reductions import reduce_all, reduce_any
from tailrace._src.api.random.seeds import stateful_key, stateless_key
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather, scatter
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math import random
from tailrace._src.primitives.math.reductions import argreduce
from tailrace._src.primitives.sizes import as_float, choose, dims, expect, expect_same, product, smaller

# The red, green and blue of the default colours, in halves. They are opaque.
_HALVES = "220 002 200 020 101 110 100 001 022 202"
_COLORS = np.array([[int(digit) / 2 for digit in color + "2"] for color in _HALVES.split()], np.float32)


def _boxes(value: Any) -> Tensor:
    return ix.refine(ew.stop_gradient(convert(value, dtypes.float32)), (None, None, 4))


@op(images=4, boxes=3, colors=2)
def draw_bounding_boxes(images: Any, boxes: Any, colors: Any, name: str | None = None) -> Tensor:
    """Outline boxes on a batch of images, one pixel thick, going round the rows of `colors`."""
    name = "draw_bounding_boxes"
    x, corners = ix.refine(ew.operands(name, ew.FLOATS, images)[0], (None,) * 4), _boxes(boxes)
    batch, height, width, depth = dims(x)
    x = expect(
        x, (depth == 1) | (depth == 3) | (depth == 4), name, "the depth must be 1, 3 or 4, not {}", depth
    )
    corners = expect_same(corners, [batch], dims(corners)[:1], name, "the batch sizes")
    given = ix.refine(convert(_COLORS if colors is None else colors, dtypes.float32), (None, None))
    count, channels = dims(given)
    given = expect(given, (count == 0) | (channels >= depth), name, "a color needs {} channels", depth)
    given = ix.reshape(ix.slice_axis(given, 1, 0, smaller(channels, depth)), [count, depth])
    palette = ix.concat([given, ix.slice_axis(convert(_COLORS), 1, 0, depth)], 0)
    sizes = height, width
    top, left, bottom, right = (
        ew.cast(ix.slice_axis(corners, 2, i, 1) * as_float(sizes[i % 2] - 1, dtypes.float32), dtypes.int64)
        for i in range(4)
    )
    # Each pixel learns the last box whose outline passes through it.
    owners = ix.broadcast(convert(-1, dtypes.int64), [batch, height, width])
    rows, columns = ix.iota(height), ix.iota(width)
    for row, column in (top, columns), (bottom, columns), (rows, left), (rows, right):
        is_drawn = (row >= ew.maximum(top, 0)) & (row <= ew.minimum(bottom, height - 1))
        is_drawn &= (column >= ew.maximum(left, 0)) & (column <= ew.minimum(right, width - 1))
        places = [ix.positions(corners, 0), *(ew.select(is_drawn, i, 0) for i in (row, column))]
        owners = scatter(owners, ew.select(is_drawn, ix.positions(corners, 1), -1), places, 0, "maximum")
    painted = gather(ew.cast(palette, x.dtype), [owners % choose(count == 0, len(_COLORS), count)])
    return ew.select(ix.insert_axes(owners >= 0, [3]), painted, x)


class SampleDistortedBoundingBox(NamedTuple):
    """A crop, as the arguments of `tf.slice`, and as one box for `draw_bounding_boxes`."""

    begin: Tensor
    size: Tensor
    bboxes: Tensor


def _range(name: str, value: Any, default: tuple[float, float], most: float) -> tuple[float, float]:
    bounds = default if value is None else tuple(value)
    if len(bounds) != 2 or not 0 < bounds[0] <= bounds[1] <= most:
        raise rejection(ShapeError(f"`{name}` must be a range in (0, {most}], not {value}"), "distorted box")
    return bounds


@op(image_size=(3,), bounding_boxes=3, covered=0)
def _distorted(
    key: Tensor,
    image_size: Any,
    bounding_boxes: Any,
    covered: Any,
    aspects: Any,
    areas: Any,
    attempts: int | None,
    takes_image: bool | None,
) -> SampleDistortedBoundingBox:
    """Make all the attempts at once, and take the first that fits, or else the whole image."""
    name, attempts = "sample_distorted_bounding_box", 100 if attempts is None else attempts
    aspects = _range("aspect_ratio_range", aspects, (0.75, 1.33), np.inf)
    areas = _range("area_range", areas, (0.05, 1.0), 1)
    shape = ix.refine(ew.operands(name, ew.INTEGERS, image_size)[0], (3,))
    height, width = (ew.cast(ix.take(shape, i), dtypes.float64) for i in range(2))
    height = expect(height, attempts > 0, name, "`max_attempts` must be positive")
    height = require(height, (height > 0) & (width > 0), f"{name}: the image must not be empty")
    boxes = ew.cast(_boxes(bounding_boxes), dtypes.float64)
    boxes = ix.reshape(boxes, [count := product(dims(boxes)[:2]), 4])
    boxes = require(boxes, reduce_all((boxes >= 0) & (boxes <= 1)), f"{name}: coordinates must be in [0, 1]")
    advice = "No bounding boxes provided as input. Enable `use_image_if_no_bounding_boxes`"
    boxes = expect(boxes, bool(takes_image) or count > 0, name, advice)
    whole = ew.cast(convert([[0, 0, 1, 1]]), boxes.dtype) * ew.cast(convert(count == 0), boxes.dtype)
    boxes = ew.floor(ix.concat([boxes, whole], 0) * ix.stack([height, width] * 2))

    draws = random.uniform(key, [4, attempts], dtypes.float64)

    def between(i: int, low: Any, high: Any) -> Tensor:
        return low + ew.floor(ix.take(draws, i) * (high - low + 1))  # type: ignore[no-any-return]

    aspect = aspects[0] + ix.take(draws, 0) * (aspects[1] - aspects[0])
    least, most = (share * height * width for share in areas)
    tallest = ew.minimum(
        ew.minimum(ew.rint(ew.sqrt(most / aspect)), ew.floor((width + 0.499) / aspect)), height
    )
    rows = between(1, ew.minimum(ew.rint(ew.sqrt(least / aspect)), tallest), tallest)
    columns = ew.rint(rows * aspect)
    top, left = between(2, 0, height - rows), between(3, 0, width - columns)
    crops = ix.stack([top, left, top + rows, left + columns], 1)

    def area(low: Tensor, high: Tensor) -> Tensor:
        sides = ew.maximum(ix.slice_axis(high, -1, 2, 2) - ix.slice_axis(low, -1, 0, 2), 0)
        return ix.take(sides, 0, -1) * ix.take(sides, 1, -1)

    each, own = ix.insert_axes(crops, [1]), area(boxes, boxes)
    share = ew.cast(convert(covered, None, dtypes.float32), dtypes.float64)
    share = require(share, share >= 0, f"{name}: `min_object_covered` must not be negative")
    covers = (area(ew.maximum(each, boxes), ew.minimum(each, boxes)) >= share * own) & (own >= 1)
    fits = reduce_any(covers, 1) & (rows * columns >= least) & (rows * columns <= most) & (columns <= width)
    first = argreduce(ix.pad(ew.cast(fits, dtypes.int32), [0], [1], convert(1)), 0, "maximum")
    scale = ix.stack([height, width] * 2)
    crop = gather(ix.concat([crops, convert([[0, 0, 1, 1]], dtypes.float64) * scale], 0), [first])
    start, end = ix.split(ew.cast(crop, shape.dtype), [2, 2], 0)
    everything = ew.cast(convert(-1), shape.dtype)
    box = ix.reshape(ew.cast(crop / scale, dtypes.float32), [1, 1, 4])
    return SampleDistortedBoundingBox(ix.pad(start, [0], [1]), ix.pad(end - start, [0], [1], everything), box)


def sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: int = 0,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> SampleDistortedBoundingBox:
    """Choose a random crop that holds at least `min_object_covered` of one of the boxes.

    Its width over its height, and its share of the image, are in the two ranges. If `max_attempts` crops
    all fail, the result is the whole image.
    """
    limits = min_object_covered, aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    return _distorted(stateful_key(seed or None), image_size, bounding_boxes, *limits)


def stateless_sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: Any,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> SampleDistortedBoundingBox:
    """Like `sample_distorted_bounding_box`, but a function of `seed`, a pair of integers."""
    limits = min_object_covered, aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    return _distorted(stateless_key(seed), image_size, bounding_boxes, *limits)


EXPORTS = {
    "draw_bounding_boxes": "image.draw_bounding_boxes",
    "sample_distorted_bounding_box": "image.sample_distorted_bounding_box",
    "stateless_sample_distorted_bounding_box": "image.stateless_sample_distorted_bounding_box",
}
