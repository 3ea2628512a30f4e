"""Sampling regions of images at a fixed size."""

from __future__ import annotations

from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import as_indices, gather
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import Size, as_float32, as_sizes, dim, expect, expect_same, larger

_NAME = "crop_and_resize"


def _places(boxes: Tensor, axis: int, count: Size, extent: Size) -> tuple[Tensor, Tensor]:
    """Return where each box is sampled along an axis, in pixels, and whether that is inside the image."""
    first, last = (ix.slice_axis(boxes, 1, column, 1) for column in (axis, axis + 2))
    reach = as_float32(extent - 1)
    spaced = first * reach + ix.iota(count, dtypes.float32) * (
        (last - first) * reach / as_float32(larger(count - 1, 1))
    )
    places = ew.select(count == 1, 0.5 * (first + last) * reach, spaced)
    inside = (places >= 0) & (places <= reach)
    return ew.select(inside, places, 0), inside


def crop_and_resize(
    image: Any,
    boxes: Any,
    box_indices: Any,
    crop_size: Any,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """Sample each box, `[top, left, bottom, right]` in [0, 1], from its image of the batch, as float32."""
    x = ix.refine(ew.cast(ew.operands(_NAME, ew.REALS, image)[0], dtypes.float32), (None,) * 4)
    boxes = ix.refine(convert(boxes, dtypes.float32), (None, 4))
    owners, sizes = ix.refine(as_indices(box_indices), (None,)), as_sizes(ix.refine(convert(crop_size), (2,)))
    if method not in ("bilinear", "nearest"):
        problem = f"`method` must be 'bilinear' or 'nearest', not {method!r}"
        raise rejection(ShapeError(problem), _NAME)
    x = expect(x, (sizes[0] > 0) & (sizes[1] > 0), _NAME, "the crop size, {} by {}, must be positive", *sizes)
    boxes = expect_same(boxes, [dim(boxes, 0)], [dim(owners, 0)], _NAME, "the numbers of boxes and indices")
    down, across = (_places(boxes, axis, sizes[axis], dim(x, axis + 1)) for axis in (0, 1))
    rows, rows_inside = (ix.insert_axes(part, [2]) for part in down)
    columns, columns_inside = (ix.insert_axes(part, [1]) for part in across)

    def pixels(row: Tensor, column: Tensor) -> Tensor:
        return gather(x, [ew.cast(i, dtypes.int64) for i in (ix.insert_axes(owners, [1, 2]), row, column)])

    def between(low: Tensor, high: Tensor, place: Tensor) -> Tensor:
        return low + (high - low) * ix.insert_axes(place - ew.floor(place), [3])

    def along(row: Tensor) -> Tensor:
        return between(pixels(row, ew.floor(columns)), pixels(row, ew.ceil(columns)), columns)

    if method == "nearest":
        crops = pixels(rows + 0.5, columns + 0.5)
    else:
        crops = between(along(ew.floor(rows)), along(ew.ceil(rows)), rows)
    return ew.select(ix.insert_axes(rows_inside & columns_inside, [3]), crops, float(extrapolation_value))


EXPORTS = {"crop_and_resize": "image.crop_and_resize"}
