"""Which convolutions native code keeps whole, as it has a better form for them than a product of windows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor, static_dims
from tailrace._src.passes.decompose import Condition
from tailrace._src.primitives.nn.windows import Ints
from tailrace._src.primitives.sizes import Size, is_known

# What a batch and a side that are not known are taken to be. One image is the worst case for Winograd.
_TYPICAL_BATCH, _TYPICAL_SIDE = 1, 32
# A product with fewer columns than this leaves lanes empty.
_LEAST_CHANNELS = 16

# The costs below are in products: the time of one multiplication and addition in a large matrix product.
# Winograd's transforms: for each channel of a tile, and for each pair of channels, few or many.
_TILE_COST, _FILTER_COST, _FAR_FILTER_COST, _MOST_NEAR_PAIRS = 300, 700, 1800, 1 << 16
# Its products have short sums, and take this much longer. It rounds more, so it must save this share.
_SHORT_SUMS, _LEAST_SAVING = 1.2, 0.15
# It keeps a row of zeros on the stack.
_MOST_CHANNELS = 4096
# Storing an element of a window, and adding it back.
_ELEMENT_COST = 12
# A filter's gradient is turned if that fills this many times the lanes. It may then have to pack.
_LEAST_FULLER = 1.55
# Each phase is a product of its own.
_MOST_PHASES, _MOST_AXES = 16, 3


def _typical(sizes: Sequence[Size | None], usual: int = _TYPICAL_SIDE) -> list[int]:
    return [n if is_known(n) else usual for n in sizes]


def _filled(columns: int) -> float:
    """Return the share of a product's lanes that are used."""
    return columns / (math.ceil(columns / _LEAST_CHANNELS) * _LEAST_CHANNELS)


def suits_winograd(
    dtype: DType,
    places: Sequence[int | None],
    window: Sequence[Any],
    inputs: int | None,
    outputs: int | None,
    strides: Ints,
    dilations: Ints,
) -> bool:
    """`places` starts with the batch."""
    is_plain = strides == dilations == (1, 1) and all(is_known(n, 3) for n in window)
    if dtype is not dtypes.float32 or not is_plain or inputs is None or outputs is None:
        return False
    if not all(_LEAST_CHANNELS <= n <= _MOST_CHANNELS for n in (inputs, outputs)):
        return False
    (batch,), sides, pairs = _typical(places[:1], _TYPICAL_BATCH), _typical(places[1:]), inputs * outputs
    tiles = batch * math.prod(math.ceil(n / 4) for n in sides)
    filters = pairs * (_FILTER_COST if pairs <= _MOST_NEAR_PAIRS else _FAR_FILTER_COST)
    cost = tiles * (36 * pairs * _SHORT_SUMS + (inputs + outputs) * _TILE_COST) + filters
    return cost < batch * math.prod(sides) * 9 * pairs * (1 - _LEAST_SAVING)


def _forward(x: Tensor, w: Tensor, **how: Ints) -> bool:
    (batch, *space, _), (*window, inputs, outputs) = static_dims(x), static_dims(w)
    places = [None if n is None else max(n - 2, 0) for n in space]
    return suits_winograd(x.dtype, [batch, *places], window, inputs, outputs, **how)


def _for_filter(x: Tensor, y: Tensor, window: Sequence[Size], **how: Ints) -> bool:
    (*places, outputs), inputs = static_dims(y), static_dims(x)[-1]
    if suits_winograd(x.dtype, places, window, inputs, outputs, **how):
        return True
    # With few outputs, the lanes are better filled by a row of the window.
    taps = [n for n in window if is_known(n) and n > 0]
    if not x.dtype.is_floating or len(taps) < len(window) or not (taps and inputs and outputs):
        return False
    run = taps[-1] * inputs
    is_better = _filled(run) > _filled(outputs) * _LEAST_FULLER
    return is_better and outputs > 1 and how["dilations"][-1] == 1 and 0 not in places


def _for_input(y: Tensor, w: Tensor, space: Sequence[Size], strides: Ints, dilations: Ints) -> bool:
    """Whether phases are possible. Windows that do not overlap have nothing to gain from them."""
    sizes = [n for n in static_dims(w) if n]
    if y.dtype not in (dtypes.float32, dtypes.float64) or len(sizes) < len(static_dims(w)):
        return False
    *window, inputs, _ = sizes
    overlaps = any(k > s for k, s in zip(window, strides))
    is_regular = all(s == 1 or d == 1 for s, d in zip(strides, dilations))
    is_few = len(space) <= _MOST_AXES and math.prod(strides) <= _MOST_PHASES
    # Storing a few channels of every other cell is slow.
    is_wide = inputs >= _LEAST_CHANNELS or set(strides) == {1}
    return overlaps and is_regular and is_few and is_wide


def suits_phases(
    cells: Sequence[int | None], places: Sequence[int | None], inputs: int, outputs: int, strides: Ints
) -> bool:
    """Phases need no buffer of all the windows, but they may multiply a margin of zeros and empty lanes."""
    ratios = (1 if m is None or n is None else m / s / n for m, n, s in zip(cells, places, strides))
    lanes = max(inputs, _LEAST_CHANNELS)
    return math.prod(ratios) * lanes * outputs < inputs * outputs + lanes * _ELEMENT_COST


CONVOLUTIONS: dict[str, Condition] = {"conv": _forward, "conv_input": _for_input, "conv_filter": _for_filter}
