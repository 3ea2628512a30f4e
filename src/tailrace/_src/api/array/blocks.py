"""Moving blocks of space into the batch, and back."""

from __future__ import annotations

import math
from typing import Any

from tailrace._src.api.array.joining import as_pairs
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.sizes import dims, expect, static_ints


def _blocks(block_shape: Any, x: Tensor, name: str) -> tuple[int, ...]:
    blocks = static_ints(block_shape, "block_shape")
    if len(blocks) >= rank_of(x) or min(blocks, default=1) < 1:
        raise rejection(ShapeError(f"blocks of shape {blocks} do not suit an input of shape {x.shape}"), name)
    return blocks


def _order(count: int, rank: int) -> list[int]:
    """Order the axes of [batch, place, offset, place, offset, ...] as offsets, batch, places and the rest."""
    return [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), *range(2 * count + 1, rank + count)]


@op(paddings=2)
def space_to_batch_nd(input: Any, block_shape: Any, paddings: Any, name: str | None = None) -> Tensor:
    """Pad the axes after the batch, cut them into blocks, and make a batch of each offset in a block."""
    x, name = convert(input), "space_to_batch"
    blocks = _blocks(block_shape, x, name)
    count, rank = len(blocks), rank_of(x)
    low, high = zip((0, 0), *as_pairs(paddings, count, name), *[(0, 0)] * (rank - count - 1))
    x = ix.pad(x, low, high)
    batch, *space = dims(x)
    for n, k in zip(space, blocks):
        x = expect(x, n % k == 0, name, "the padded size {} is not a multiple of the block's, {}", n, k)
    places = [n // k for n, k in zip(space, blocks)]
    x = ix.reshape(x, [batch, *(n for pair in zip(places, blocks) for n in pair), *space[count:]])
    x = ix.transpose(x, _order(count, rank))
    return ix.reshape(x, [batch * math.prod(blocks), *places, *space[count:]])


def space_to_batch(input: Any, block_shape: Any, paddings: Any, name: str | None = None) -> Tensor:
    """The same as `space_to_batch_nd`."""
    return space_to_batch_nd(input, block_shape, paddings)


@op(crops=2)
def batch_to_space(input: Any, block_shape: Any, crops: Any, name: str | None = None) -> Tensor:
    """Undo `space_to_batch`, and crop where that padded. An integer `block_shape` is a square."""
    x, name = convert(input), "batch_to_space"
    blocks = _blocks([block_shape] * 2 if isinstance(block_shape, int) else block_shape, x, name)
    count, cells, (whole, *space) = len(blocks), math.prod(blocks), dims(x)
    x = expect(x, whole % cells == 0, name, "the batch of {} is not a multiple of a block's {}", whole, cells)
    order = _order(count, rank_of(x))
    x = ix.transpose(ix.reshape(x, [*blocks, whole // cells, *space]), list(map(order.index, sorted(order))))
    x = ix.reshape(x, [whole // cells, *(n * k for n, k in zip(space, blocks)), *space[count:]])
    for axis, (low, high) in enumerate(as_pairs(crops, count, name), 1):
        kept = dims(x)[axis] - low - high
        x = expect(x, (low >= 0) & (high >= 0) & (kept >= 0), name, "cannot crop {} and {}", low, high)
        x = ix.slice_axis(x, axis, low, kept)
    return x


def required_space_to_batch_paddings(
    input_shape: Any, block_shape: Any, base_paddings: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """Return the `paddings` that make sizes multiples of a block's, and the `crops` that undo the excess."""
    sizes, blocks = convert(input_shape, dtypes.int32), convert(block_shape, dtypes.int32)
    zeros = ix.full_like(blocks)
    base = ix.stack([zeros, zeros], 1) if base_paddings is None else convert(base_paddings, dtypes.int32)
    before, after = ix.take(base, 0, 1), ix.take(base, 1, 1)
    excess = -(sizes + before + after) % blocks
    return ix.stack([before, after + excess], 1), ix.stack([zeros, excess], 1)


EXPORTS = {
    "required_space_to_batch_paddings": "required_space_to_batch_paddings",
    "space_to_batch": "space_to_batch nn.space_to_batch",
    "space_to_batch_nd": "space_to_batch_nd",
    "batch_to_space": "batch_to_space",
}
