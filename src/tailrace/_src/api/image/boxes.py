"""Non-maximum suppression: choosing the best of boxes that overlap."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.control_flow import loop
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import Size, as_size, dim, dims, expect, larger, smaller

_NAME = "non_max_suppression"
GONE = -math.inf


def _operands(matrix: Any, scores: Any, columns: int | None) -> tuple[Tensor, Tensor]:
    """Convert a matrix with a row for each score. It is square unless `columns` is given."""
    table, values = (ew.stop_gradient(ew.widened(x)) for x in ew.operands(_NAME, ew.FLOATS, matrix, scores))
    if rank_of(table) != 2 or rank_of(values) != 1:
        problem = (
            f"needs a matrix and a vector of scores, but the shapes are {table.shape} and {values.shape}"
        )
        raise rejection(ShapeError(problem), _NAME)
    count, (rows, found) = dim(values, 0), dims(table)
    wanted = count if columns is None else columns
    problem = "{} scores need a matrix of shape ({}, {}), not ({}, {})"
    fits = (rows == count) & (found == wanted)
    values = expect(values, fits, _NAME, problem, count, count, wanted, rows, found)
    return ix.reshape(table, [count, wanted]), values


def padded_choices(
    scores: Tensor, max_output_size: Any, score_threshold: Any, lower: Callable[[Tensor, Size], Tensor]
) -> list[Tensor]:
    """Keep taking the best score. After each, `lower(scores, index)` gives the others' new scores.

    Return how many were taken, and their indices and scores, padded with zeros.
    """
    most, count = as_size(max_output_size), dim(scores, 0)
    scores = expect(scores, most >= 0, _NAME, "the output size must be non-negative, not {}", most)
    most, places = larger(smaller(most, count), 0), ix.iota(count, dtypes.int32)
    threshold = ew.widened(convert(score_threshold, None, scores.dtype))

    def carries(scores: Tensor, taken: Tensor, *chosen: Tensor) -> list[Tensor]:
        scores = ew.select(scores > threshold, scores, GONE)
        best = reduce(scores, [0], "maximum")
        return [(best > GONE) & (taken < most), best, scores, taken, *chosen]

    def step(_: Tensor, best: Tensor, scores: Tensor, taken: Tensor, *chosen: Tensor) -> list[Tensor]:
        index = reduce(ew.select(scores == best, places, dtypes.int32.max), [0], "minimum")
        longer = [ix.update_slice(x, ix.reshape(new, [1]), [taken]) for x, new in zip(chosen, (index, best))]
        left = (places != index) & (scores > GONE)
        return carries(ew.select(left, lower(scores, as_size(index)), GONE), taken + 1, *longer)

    blank = ix.zeros([most], dtypes.int32), ix.zeros([most], scores.dtype)
    return loop(step, carries(scores, convert(0, dtypes.int64), *blank))[-3:]


def _greedy(*arguments: Any) -> tuple[Tensor, Tensor]:
    taken, indices, values = padded_choices(*arguments)
    return ix.slice_axis(indices, 0, 0, taken), ix.slice_axis(values, 0, 0, taken)


def overlap_with(boxes: Tensor) -> Callable[[Size], Tensor]:
    """Return a function from a box's index to its intersection over union with every box."""
    y1, x1, y2, x2 = (ix.take(boxes, i, 1) for i in range(4))
    spans = [(ew.minimum(a, b), ew.maximum(a, b)) for a, b in ((y1, y2), (x1, x2))]
    areas = abs(y2 - y1) * abs(x2 - x1)

    def overlap(index: Size) -> Tensor:
        height, width = (
            ew.maximum(ew.minimum(high, ix.take(high, index)) - ew.maximum(low, ix.take(low, index)), 0)
            for low, high in spans
        )
        shared = height * width
        union = ew.select(shared > 0, areas + ix.take(areas, index) - shared, 1)
        return ew.select(shared > 0, shared / union, 0)

    return overlap


@op(boxes=2, scores=1, max_output_size=0, result=1)
def non_max_suppression_with_scores(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    soft_nms_sigma: Any = 0.0,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Like `non_max_suppression`, but return the scores too.

    A positive `soft_nms_sigma` drops no box for its overlap. Instead its score is multiplied by
    `exp(-iou**2 / (2 * soft_nms_sigma))`.
    """
    corners, values = _operands(boxes, scores, 4)
    limit, sigma = (ew.widened(convert(x, None, values.dtype)) for x in (iou_threshold, soft_nms_sigma))
    values = require(values, (limit >= 0) & (limit <= 1), f"{_NAME}: iou_threshold must be in [0, 1]")
    values = require(values, sigma >= 0, f"{_NAME}: soft_nms_sigma must be >= 0")
    overlap = overlap_with(corners)

    def lower(scores: Tensor, index: Size) -> Tensor:
        iou = overlap(index)
        hard = ew.select(iou > limit, GONE, scores)
        if isinstance(soft_nms_sigma, float) and not soft_nms_sigma:
            return hard
        # No infinity is computed with, for the sake of `enable_check_numerics`.
        weights = ew.exp(-0.5 / ew.select(sigma > 0, sigma, 1) * iou * iou)
        return ew.select(sigma > 0, ew.select(scores > GONE, scores, 0) * weights, hard)

    indices, values = _greedy(values, max_output_size, score_threshold, lower)
    return indices, ew.cast(values, convert(scores).dtype)


def non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    name: str | None = None,
) -> Tensor:
    """Return the indices of the best boxes, leaving out those that overlap a better one too much.

    A box is two opposite corners, [y1, x1, y2, x2]. Overlap is intersection over union.
    """
    return non_max_suppression_with_scores(boxes, scores, max_output_size, iou_threshold, score_threshold)[0]


@op(overlaps=2, scores=1, max_output_size=0, result=1)
def non_max_suppression_overlaps(
    overlaps: Any,
    scores: Any,
    max_output_size: Any,
    overlap_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    name: str | None = None,
) -> Tensor:
    """Like `non_max_suppression`, given the overlap of every pair of boxes."""
    table, values = _operands(overlaps, scores, None)

    def lower(scores: Tensor, index: Size) -> Tensor:
        return ew.select(ix.take(table, index, 1) > overlap_threshold, GONE, scores)

    return _greedy(values, max_output_size, score_threshold, lower)[0]


EXPORTS = {
    "non_max_suppression": "image.non_max_suppression",
    "non_max_suppression_with_scores": "image.non_max_suppression_with_scores",
    "non_max_suppression_overlaps": "image.non_max_suppression_overlaps",
}
