"""Which depthwise convolutions and pools native code keeps whole, to run them as stencils."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tailrace._src.core.tensor import Tensor
from tailrace._src.passes.decompose import Condition
from tailrace._src.primitives.math.sums import LONGEST_PLAIN_SUM
from tailrace._src.primitives.sizes import Size, dims, is_known


def _fits(x: Tensor, window: Sequence[Size], *channels: Size) -> bool:
    """A stencil adds its terms one after another, so a very large window is left to a reduction."""
    sizes = [n for n in window if is_known(n)]
    is_empty = any(is_known(n, 0) for n in channels)
    is_small = len(sizes) == len(window) and math.prod(sizes) <= LONGEST_PLAIN_SUM
    return x.dtype.is_floating and is_small and not is_empty


def _has_filters(x: Tensor, w: Tensor, **how: Any) -> bool:
    return _fits(x, dims(w)[:-2], *dims(w)[-2:])


def _has_window(x: Tensor, *others: Tensor, window: Sequence[Size], **how: Any) -> bool:
    return _fits(x, window, dims(x)[-1])


def _overlaps(x: Tensor, window: Sequence[int], strides: Sequence[int], **how: Any) -> bool:
    """A pool that reads each cell once is a plain reduction, which fuses with what comes before it."""
    return _fits(x, window) and any(size > stride for size, stride in zip(window, strides))


STENCILS: dict[str, Condition] = {
    "depthwise_conv": _has_filters,
    "depthwise_conv_input": _has_filters,
    "depthwise_conv_filter": _has_window,
    "max_pool": _overlaps,
    "max_pool_grad": _has_window,
    "avg_pool": _overlaps,
    "avg_pool_grad": _has_window,
}
