"""Connectionist temporal classification (Graves and others, 2006)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tailrace._src.api.math.reductions import reduce_all, reduce_logsumexp
from tailrace._src.api.nn.activations import log_softmax
from tailrace._src.api.sparse.entries import Entries
from tailrace._src.api.sparse.sequences import padded
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather, take_along
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.scan import scan_loop
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import Size, as_size, dim, dims
from tailrace._src.values.sparse import SparseTensor

# The logarithm of a chance of zero. It is finite, so that gradients are not NaN.
NEVER = -1e30


def _integers(value: Any, rank: int) -> Tensor:
    return ix.refine(ew.cast(convert(value), dtypes.int64), (None,) * rank)


def checked_lengths(value: Any, most: Size, name: str, what: str) -> Tensor:
    """Return a column of lengths."""
    lengths = _integers(value, 1)
    ok = reduce_all((lengths >= 0) & (lengths <= most))
    return ix.insert_axes(require(lengths, ok, f"{name}: a `{what}` is not in [0, {{}}]", most), [1])


def shifted(x: Tensor, count: int, fill: Any) -> Tensor:
    """Move each row's elements to the right."""
    return ix.slice_axis(ix.pad(x, [0, count], [0, 0], convert(fill, x.dtype)), 1, 0, dim(x, 1))


def ctc_loss(
    labels: Any,
    logits: Any,
    label_length: Any,
    logit_length: Any,
    logits_time_major: bool = True,
    unique: Any = None,
    blank_index: Any = None,
    name: str | None = None,
) -> Tensor:
    """Return minus the log of the chance that each example's frames spell its padded or sparse `labels`.

    Spelling merges repeats and then drops blanks, which are class 0 by default. Labels that the frames
    are too few to spell have an infinite loss and a zero gradient.
    """
    if isinstance(labels, SparseTensor):
        if blank_index is None:
            raise ValueError("Argument `blank_index` must be provided when labels is a SparseTensor.")
        entries = Entries.of(labels, "ctc_loss")
        labels, label_length = padded(entries, entries.sizes[:1], "ctc_loss")
    x = ix.refine(ew.operands("ctc_loss", ew.FLOATS, logits)[0], (None,) * 3)
    scores = log_softmax(ew.widened(x if logits_time_major else ix.move_axis(x, 0, 1)))
    (frames, batch, classes), labels = dims(scores), _integers(labels, 2)
    blank = as_size(0 if blank_index is None else blank_index) % classes
    last = 2 * checked_lengths(label_length, dim(labels, 1), "ctc_loss", "label_length")
    duration = checked_lengths(logit_length, frames, "ctc_loss", "logit_length")
    # The states are the labels, with a blank before, between and after them.
    place = ix.iota(2 * dim(labels, 1) + 1)
    spread = gather(ix.pad(labels, [0, 0], [0, 1]), [place // 2], 1)
    states = ew.select((place % 2 == 1) & (place < last), spread, blank)
    may_skip = (states != blank) & (states != shifted(states, 2, -1))

    def step(t: Size, carries: Sequence[Tensor]) -> tuple[list[Tensor], tuple[()]]:
        (reached,) = carries
        skipping = ew.select(may_skip, shifted(reached, 2, NEVER), NEVER)
        arriving = reduce_logsumexp(ix.stack([reached, shifted(reached, 1, NEVER), skipping]), 0)
        following = arriving + take_along(ix.take(scores, t), states, 1)
        return [ew.select(duration > t, following, reached)], ()

    start = ew.select(place == 0, ix.zero(scores.dtype), NEVER)
    (reached,), _ = scan_loop(frames, step, [ix.broadcast(start, [batch, dim(place, 0)])])
    total = reduce_logsumexp(ew.select((place == last) | (place == last - 1), reached, NEVER), 1)
    return ew.cast(ew.select(total > NEVER / 2, -total, math.inf), x.dtype)


EXPORTS = {"ctc_loss": "nn.ctc_loss"}
