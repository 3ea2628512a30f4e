"""Forms of convolutions that only native code prefers."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.control_flow import cond
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.nn.convolution import conv, input_by_windows
from tailrace._src.primitives.nn.windows import Ints
from tailrace._src.primitives.sizes import Size, dims, is_known

# Storing an element of a window and adding it back takes about as long as this many products.
_PRODUCTS_PER_ELEMENT = 12
# What padding the operand and flipping the filters add to a forward convolution.
_OVERHEAD = 1.1
# A product with fewer columns than this leaves lanes empty.
_LEAST_CHANNELS = 16


def input_as_forward(
    y: Tensor, w: Tensor, space: Sequence[Size], strides: Ints, dilations: Ints
) -> Tensor | None:
    """Compute `conv_input` as a convolution with the flipped filters, if that looks faster.

    It needs no buffer of all the windows, but it also multiplies a margin of zeros.
    """
    if y.dtype not in (dtypes.float32, dtypes.float64) or set(strides) != {1} or not _pays(y, w, space):
        return None
    rank = len(space)

    def forward() -> list[Tensor]:
        margins = [0, *((k - 1) * d for k, d in zip(dims(w), dilations)), 0]
        flipped = ix.move_axis(ix.flip(w, range(rank)), -1, rank)
        return [conv(ix.pad(y, margins, margins), flipped, strides, dilations)]

    # The margin times an infinite weight would put NaN in cells which that weight never reaches.
    is_finite = reduce(ew.absolute(w) < math.inf, range(rank_of(w)), "minimum")
    (x,) = cond(
        is_finite, forward, lambda: [input_by_windows(y, w, space, strides=strides, dilations=dilations)]
    )
    return x


def _pays(y: Tensor, w: Tensor, space: Sequence[Size]) -> bool:
    groups = space, dims(y)[1:-1], dims(w)[:-2], dims(w)[-2:-1], dims(w)[-1:]
    if not all(is_known(n) and n > 0 for group in groups for n in group):
        return False
    cells, places, taps, inputs, outputs = (math.prod(filter(is_known, group)) for group in groups)
    is_cheaper = cells * outputs * _OVERHEAD < places * (outputs + _PRODUCTS_PER_ELEMENT)
    return taps > 1 and inputs >= _LEAST_CHANNELS and is_cheaper
