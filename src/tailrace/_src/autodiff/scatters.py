"""The gradient of a scatter that takes maxima, minima or products, at the cost of its updates.

The plain rule reads the whole tensor, so a loop would keep a copy of it for each iteration. Only the
elements that are picked matter, though. Among themselves they make a small scatter, to which the plain
rule applies.
"""

from __future__ import annotations

import math
from typing import Any

from tailrace._src.autodiff.backprop import or_zeros
from tailrace._src.core import dtypes, types
from tailrace._src.core.match import made_by
from tailrace._src.core.records import Record
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import argsort, combining_gradients, gather, scatter
from tailrace._src.primitives.control.presence import flagged, gate, presence
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import running
from tailrace._src.primitives.sizes import dim, dims, is_known, product

# Sorting the indices pays if the tensor has this many elements for each one that is updated.
_LEAST_RATIO = 16


def is_sparse(record: Record) -> bool:
    """Whether a scatter combines values, and may touch little of a tensor that it updates in place."""
    x, updates = record.operands[:2]
    if record.attrs["combine"] in ("set", "add"):
        return False
    # A segment reduction fills a new tensor first, so it costs the whole in any case.
    if made_by(x, ix.BROADCAST):
        return False
    if not types.is_static(x._type.shape):
        return True
    return math.prod(x.shape) >= _LEAST_RATIO * math.prod(n or 1 for n in updates.shape)


def _leaders(keys: Tensor) -> Tensor:
    """For each of a vector of keys, return the position of the first that equals it."""
    count = dim(keys, 0)
    positions = ix.iota(count)
    if is_known(count, 1):
        return positions
    order = argsort(keys)
    ordered = gather(keys, [order])
    is_new = ordered != gather(ordered, [ew.maximum(positions - 1, 0)])
    starts = running(ew.select(is_new, positions, 0), 0, "maximum")
    return scatter(positions, gather(order, [starts]), [order])


def sparse_gradients(record: Record, g: Tensor, old: Tensor) -> list[Any]:
    """Return the gradients for a scatter's tensor and updates. `old` is the part that it changes."""
    _, updates, *indices = record.operands
    axis, combine = record.attrs["axis"], record.attrs["combine"]
    whole, shape = dims(g), dims(old)
    after = whole[axis + len(indices) :]
    picked = shape[axis : rank_of(old) - len(after)]
    count = product(picked)
    keys = ew.cast(indices[0], dtypes.int64)
    for index, n in zip(indices[1:], whole[axis + 1 :]):
        keys = keys * n + ew.cast(index, dtypes.int64)
    leaders = _leaders(ix.reshape(ix.broadcast(keys, picked), [count]))

    def flat(x: Tensor) -> Tensor:
        return ix.reshape(x, [*shape[:axis], count, *after])

    # Each element of the tensor is stood for by the first update that picks it.
    leads = ix.insert_axes(leaders == ix.iota(count), range(1, len(after) + 1))
    x, values = flat(old), flat(updates)
    y = scatter(x, values, [leaders], axis, combine)
    for_x, for_updates = combining_gradients(
        flat(gather(g, indices, axis)), y, x, values, [leaders], axis, combine
    )
    # Only the part that is touched is gated, as the whole would cost too much.
    present = presence(g)
    for_x = ix.reshape(ew.select(leads, or_zeros(gate(for_x, present), x), 0), shape)
    cleared = scatter(g, ix.full_like(for_x), indices, axis)
    total = scatter(cleared, for_x, indices, axis, "add")
    return [flagged(total, present), gate(ix.reshape(for_updates, shape), present)]
