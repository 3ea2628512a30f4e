"""Non-maximum suppression for batches of images, with results of fixed shapes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tailrace._src.api.image.boxes import GONE, overlap_with, padded_choices
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import argsort, gather
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.scan import scan_loop
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import (
    Size,
    as_size,
    dim,
    dims,
    expect,
    expect_same,
    larger,
    product,
    smaller,
)


def _operands(name: str, boxes: Any, scores: Any) -> list[Tensor]:
    return [ew.stop_gradient(ew.widened(x)) for x in ew.operands(name, ew.FLOATS, boxes, scores)]


def _choose(boxes: Tensor, scores: Tensor, most: Size, least: Any, is_too_close: Any) -> list[Tensor]:
    """Return `most` indices of one image's boxes and their scores, which end in zeros and in GONE."""
    overlap = overlap_with(boxes)
    taken, *chosen = padded_choices(
        scores, most, least, lambda left, index: ew.select(is_too_close(overlap(index)), GONE, left)
    )
    indices, values = (ix.reshape(ix.pad(x, [0], [most - dim(x, 0)]), [most]) for x in chosen)
    return [indices, ew.select(ix.iota(most) < taken, values, GONE)]


@op(max_output_size=0)
def non_max_suppression_padded(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    pad_to_max_output_size: bool = False,
    name: str | None = None,
    sorted_input: bool = False,
    canonicalized_coordinates: bool = False,
    tile_size: int = 512,
) -> tuple[Tensor, Tensor]:
    """Like `non_max_suppression`, but return how many were chosen too. A batch of images must be padded.

    A box with no positive coordinate counts as padding. The last three arguments are only hints.
    """
    name = "non_max_suppression_padded"
    corners, values = _operands(name, boxes, scores)
    if rank_of(corners) > 2 and not pad_to_max_output_size:
        raise ValueError("'pad_to_max_output_size' (value False) must be True for batched input")
    corners = expect_same(corners, dims(corners), [*dims(values), 4], name, "the shapes of boxes and scores")
    (*outer, count), most = dims(values), as_size(max_output_size)
    corners = ix.reshape(corners, [product(outer), count, 4])
    values = ew.select(reduce(corners, [2], "maximum") > 0, ix.reshape(values, dims(corners)[:2]), GONE)

    def each(i: Size, _: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        own = ix.take(corners, i), ix.take(values, i)
        return [], _choose(*own, most, score_threshold, lambda iou: iou >= iou_threshold)

    found = scan_loop(product(outer), each)[1] or [ix.iota(0, dtypes.int32), values]
    indices, chosen = (ix.reshape(x, [*outer, most]) for x in found)
    valid = reduce(ew.cast(chosen > GONE, dtypes.int32), [len(outer)])
    return indices if pad_to_max_output_size else ix.slice_axis(indices, 0, 0, as_size(valid)), valid


class CombinedNonMaxSuppression(NamedTuple):
    """Each image's best boxes, their scores and classes, and how many of them are not padding."""

    nmsed_boxes: Tensor
    nmsed_scores: Tensor
    nmsed_classes: Tensor
    valid_detections: Tensor


@op(boxes=4, scores=3, max_output_size_per_class=0, max_total_size=0)
def combined_non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size_per_class: Any,
    max_total_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
    name: str | None = None,
) -> CombinedNonMaxSuppression:
    """Suppress within each class of each image, and keep the best of all classes.

    `scores` is [batch, boxes, classes], and `boxes` is [batch, boxes, 1 or classes, 4].
    """
    name = "combined_non_max_suppression"
    corners, values = _operands(name, boxes, scores)
    corners, values = ix.refine(corners, (None, None, None, 4)), ix.refine(values, (None,) * 3)
    (batch, count, classes), kinds = dims(values), dim(corners, 2)
    values = expect_same(values, dims(corners)[:2], [batch, count], name, "the shapes of boxes and scores")
    fits = (kinds == 1) | (kinds == classes)
    values = expect(
        values, fits, name, "the third dimension of boxes must be 1 or {}, not {}", classes, kinds
    )
    per_class, most = as_size(max_output_size_per_class), as_size(max_total_size)
    values = expect(values, smaller(per_class, most) > 0, name, "the largest sizes must be positive")
    limit = convert(iou_threshold, None, values.dtype)
    values = require(values, (limit >= 0) & (limit <= 1), f"{name}: iou_threshold must be in [0, 1]")
    most, per_class = smaller(most, per_class * classes) if pad_per_class else most, smaller(per_class, count)
    by_class, scored = ix.move_axis(corners, 1, 2), ix.move_axis(values, 1, 2)

    def each(i: Size, _: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        image, kind = i // classes, i % classes
        own = ix.take(ix.take(by_class, image), kind % kinds)
        indices, chosen = _choose(
            own, ix.take(ix.take(scored, image), kind), per_class, score_threshold, lambda iou: iou > limit
        )
        return [], [gather(own, [indices]), chosen]

    found, chosen = scan_loop(batch * classes, each)[1] or [values, values]
    spare = larger(most - classes * per_class, 0)
    found = ix.pad(ix.reshape(found, [batch, classes * per_class, 4]), [0, 0, 0], [0, spare, 0])
    chosen = ix.pad(
        ix.reshape(chosen, [batch, classes * per_class]), [0, 0], [0, spare], convert(GONE, chosen.dtype)
    )
    best = [ix.positions(chosen, 0), argsort(chosen, descending=True, count=most)]
    found, chosen = gather(found, best), gather(chosen, best)
    is_valid, labels = chosen > GONE, ew.cast(best[1] // larger(per_class, 1), chosen.dtype)
    found = ew.minimum(ew.maximum(found, 0), 1) if clip_boxes else found
    return CombinedNonMaxSuppression(
        ew.select(ix.insert_axes(is_valid, [2]), found, 0),
        ew.select(is_valid, chosen, 0),
        ew.select(is_valid, labels, 0),
        reduce(ew.cast(is_valid, dtypes.int32), [1]),
    )


EXPORTS = {
    "non_max_suppression_padded": "image.non_max_suppression_padded",
    "combined_non_max_suppression": "image.combined_non_max_suppression",
}
