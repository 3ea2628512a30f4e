"""The likeliest labels for the frames of a network that was trained with `ctc_loss`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.api.math.reductions import reduce_all
from tailrace._src.api.nn.activations import log_softmax
from tailrace._src.api.nn.ctc import NEVER, checked_lengths, shifted
from tailrace._src.api.sparse.sequences import packed
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import argsort, gather, scatter
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.scan import scan_loop
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import argreduce, reduce
from tailrace._src.primitives.sizes import Size, dim, dims, expect, expect_same
from tailrace._src.primitives.strings.hashes import combined
from tailrace._src.values.sparse import SparseTensor


def _operands(name: str, inputs: Any, sequence_length: Any) -> tuple[Tensor, Tensor]:
    """Return logits of shape [frames, batch, classes], and a column of durations."""
    x = ew.stop_gradient(ix.refine(ew.operands(name, ew.FLOATS, inputs)[0], (None,) * 3))
    durations = checked_lengths(sequence_length, dim(x, 0), name, "sequence_length")
    return x, expect_same(durations, dims(x)[1:2], dims(durations)[:1], name, "the batch sizes")


def ctc_greedy_decoder(
    inputs: Any, sequence_length: Any, merge_repeated: bool = True, blank_index: int | None = None
) -> tuple[list[SparseTensor], Tensor]:
    """Take each frame's best class, and drop the blanks, by default the last class.

    Return a list of one sparse matrix of labels, and a column with minus the sum of the best logits.
    """
    x, durations = _operands("ctc_greedy_decoder", inputs, sequence_length)
    classes, blank = dim(x, 2), -1 if blank_index is None else blank_index
    fits = (blank >= -classes) & (blank < classes)
    x = expect(
        ix.move_axis(x, 0, 1), fits, "ctc_greedy_decoder", "blank_index is not one of {} classes", classes
    )
    labels, is_live = argreduce(x, 2, "maximum"), ix.iota(dim(x, 1)) < durations
    is_kept = is_live & (labels != blank % classes)
    if merge_repeated:
        is_kept &= labels != shifted(labels, 1, -1)
    return [packed(labels, is_kept)], reduce(
        ew.select(is_live, -reduce(x, [2], "maximum"), 0), [1], keepdims=True
    )


def _either(a: Tensor, b: Tensor) -> Tensor:
    """Add two chances, given as logarithms."""
    return ew.maximum(ew.maximum(a, b) + ew.log1p(ew.exp(-abs(a - b))), NEVER)


def _advance(frame: Tensor, beams: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
    """Return the beams after a frame, and for each its beam before that times the classes, plus its label.

    A beam is a prefix of labels. It has the chances of ending in a blank and in a label, its last label,
    and hashes of itself and of the prefix without that label. Each is a matrix of shape [batch, width].
    """
    on_blank, on_label, last, own, stem = beams
    (batch, width), classes = dims(last), dim(frame, 1)
    blank, example, total = classes - 1, ix.positions(last, 0), _either(on_blank, on_label)
    # To say the last label again takes a blank in between.
    is_repeat = ix.insert_axes(last, [2]) == ix.iota(classes)
    before = ew.select(is_repeat, ix.insert_axes(on_blank, [2]), ix.insert_axes(total, [2]))
    longer = ew.maximum(before + ix.insert_axes(frame, [1]), NEVER)
    # A longer prefix may be among the beams already. Then its chance goes to that beam.
    is_alive = total > NEVER / 2
    extends = (ix.insert_axes(stem, [2]) == ix.insert_axes(own, [1])) & ix.insert_axes(is_alive, [1])
    parent = reduce(ew.select(extends, ix.iota(width), -1), [2], "maximum")
    has_parent = (parent >= 0) & is_alive
    joining = [example, ew.maximum(parent, 0), ew.select(has_parent, last, blank)]
    arriving = ew.select(has_parent, gather(longer, joining), NEVER)
    longer = scatter(longer, ix.full_like(total, NEVER), joining)
    on_label = _either(on_label + gather(frame, [example, last]), arriving)
    on_blank = ew.maximum(total + ix.slice_axis(frame, 1, blank, 1), NEVER)
    # The blank's column stands for the beam as it is.
    options = ix.update_slice(longer, ix.insert_axes(_either(on_blank, on_label), [2]), [0, 0, blank])
    options = ix.reshape(options, [batch, width * classes])
    chosen = argsort(options, descending=True, count=width)
    label, origin = chosen % classes, [example, chosen // classes]
    staying = [gather(x, origin) for x in (on_blank, on_label, last, own, stem)]
    growing = (
        NEVER,
        gather(options, [example, chosen]),
        label,
        combined(staying[3], ew.cast(label, own.dtype)),
        staying[3],
    )
    return [ew.select(label == blank, old, new) for old, new in zip(staying, growing)], chosen


def ctc_beam_search_decoder(
    inputs: Any, sequence_length: Any, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[SparseTensor], Tensor]:
    """Search for the likeliest labels, keeping `beam_width` prefixes. The blank is the last class.

    Return `top_paths` sparse matrices of labels, best first, and the logarithms of their chances.
    """
    name = "ctc_beam_search_decoder"
    if not 1 <= top_paths <= beam_width:
        raise rejection(ShapeError(f"top_paths must be in [1, beam_width], but is {top_paths}"), name)
    x, durations = _operands(name, inputs, sequence_length)
    scores, (frames, batch, classes) = ew.maximum(log_softmax(ew.widened(x)), NEVER), dims(x)
    # One more frame, which no sequence reaches, so that the loops have results even for no frames.
    scores, frames = ix.pad(scores, [0, 0, 0], [1, 0, 0]), frames + 1
    blank, beam = classes - 1, ix.iota(beam_width)

    def search(t: Size, beams: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        following, chosen = _advance(ix.take(scores, t), beams)
        kept = [ew.select(durations > t, new, old) for new, old in zip(following, beams)]
        return kept, [ew.select(durations > t, chosen, beam * classes + blank)]

    never = convert(NEVER, scores.dtype)
    empty = ew.select(beam == 0, 0, never), never, convert(blank, dtypes.int64), np.uint64(1), np.uint64(0)
    beams, (choices,) = scan_loop(
        frames, search, [ix.broadcast(convert(x), [batch, beam_width]) for x in empty]
    )
    chances = ix.slice_axis(_either(*beams[:2]), 1, 0, top_paths)
    enough = reduce_all(chances > NEVER / 2), f"{name}: Less leaves in the beam search than requested."

    def trace_back(i: Size, carries: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        chosen = gather(ix.take(choices, i), [ix.positions(chances, 0), carries[0]])
        return [chosen // classes], [chosen % classes]

    best = require(ix.broadcast(ix.iota(top_paths), [batch, top_paths]), *enough)
    _, (labels,) = scan_loop(frames, trace_back, [best], reverse=True)
    paths = [ix.move_axis(ix.take(labels, i, 2), 0, 1) for i in range(top_paths)]
    return [packed(path, path != blank) for path in paths], ew.cast(require(chances, *enough), x.dtype)


EXPORTS = {
    "ctc_greedy_decoder": "nn.ctc_greedy_decoder",
    "ctc_beam_search_decoder": "nn.ctc_beam_search_decoder",
}
