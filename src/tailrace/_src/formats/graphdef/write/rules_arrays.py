"""Rules for shapes, slices and indexing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.dtypes import DType
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.core.types import Dims
from tailrace._src.formats.graphdef.write.rules import (
    RULES,
    rule,
    scalar,
    static,
    tf_op,
    tf_ops,
    vector,
    vectors,
)
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import scatter
from tailrace._src.primitives.convert import constant
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import Size, choose, dims, is_known, product, same_size

Sizes = Sequence[Size]
_NO_MASKS: dict[str, Any] = {
    f"{name}_mask": 0 for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
}

RULES["reshape"] = lambda x, shape: tf_op("Reshape", x, vector(shape))
RULES["transpose"] = lambda x, perm: tf_op("Transpose", x, vector(perm))
RULES["rank"] = lambda x: tf_op("Rank", x)


@rule("dim")
def _dim(x: Tensor, axis: int) -> Tensor:
    shape = tf_op("Shape", x, out_type=dtypes.int64)
    masks: dict[str, Any] = _NO_MASKS | {"shrink_axis_mask": 1}
    return tf_op("StridedSlice", shape, *vectors([axis], [axis + 1], [1]), **masks)


@rule("refine")
def _refine(x: Tensor, shape: Dims) -> Tensor:
    return tf_op("EnsureShape", x, shape=TensorShape(shape))


@rule("broadcast")
def _broadcast(x: Tensor, shape: Sizes) -> Tensor:
    return tf_op("BroadcastTo", x, vector(shape)) if rank_of(x) else tf_op("Fill", vector(shape), x)


@rule("sum_to")
def _sum_to(x: Tensor, shape: Sizes) -> Tensor:
    # An axis that may or may not have been broadcast is split in two, of which one has size 1.
    split: list[Size] = []
    axes = []
    for m, n in zip(dims(x), (1,) * (rank_of(x) - len(shape)) + tuple(shape)):
        if not same_size(m, n) and (is_known(n, 1) or not is_known(n)):
            axes.append(len(split))
            split += [m] if is_known(n) else [choose(n == 1, m, 1), n]
        else:
            split.append(n)
    total = reduce(x if len(split) == rank_of(x) else ix.reshape(x, split), axes)
    return total if rank_of(total) == len(shape) else ix.reshape(total, shape)


@rule("iota")
def _iota(shape: Sizes, dtype: DType) -> Tensor:
    own = dtypes.int32 if dtype is dtypes.int32 else dtypes.int64
    return ew.cast(tf_op("Range", *(scalar(n, own) for n in (0, shape[0], 1))), dtype)


def _starts(start: Sizes, shape: Sizes) -> list[Size]:
    """An empty region may start anywhere, but TensorFlow's must start in bounds."""
    return [first if is_known(first, 0) else choose(n == 0, 0, first) for first, n in zip(start, shape)]


def _region(start: Sizes, shape: Sizes, step: Sizes) -> list[Tensor]:
    """Return the begins, ends and strides of a StridedSlice."""
    begins, ends = _starts(start, shape), []
    for first, n, stride in zip(begins, shape, step):
        end = first + (n if is_known(stride, 1) else n * stride)
        # An end of -1 would count from the other side, whereas one far below is clipped.
        ends.append(end if is_known(stride) and stride > 0 else choose(end < 0, -(2**62), end))
    return vectors(begins, ends, step)


@rule("slice")
def _slice(x: Tensor, start: Sizes, shape: Sizes, step: Sizes) -> Tensor:
    if not shape:
        return x
    if all(is_known(stride, 1) for stride in step):
        return tf_op("Slice", x, *vectors(_starts(start, shape), shape), known=static(shape))
    return tf_op("StridedSlice", x, *_region(start, shape, step), known=static(shape), **_NO_MASKS)


@rule("update_slice")
def _update_slice(x: Tensor, update: Tensor, start: Sizes, step: Sizes, add: bool) -> Tensor:
    if add:
        update = _slice(x, start, dims(update), step) + update
    if not start:
        return update
    return tf_op("TensorStridedSliceUpdate", x, *_region(start, dims(update), step), update, **_NO_MASKS)


@rule("pad")
def _pad(x: Tensor, value: Tensor, low: Sizes, high: Sizes) -> Tensor:
    # PadV2 has no gradient for the value, and takes at most six axes.
    if rank_of(x) > 6 or (value.dtype.kind in "fc" and static_value(value) is None):
        return ix.update_slice(
            ix.broadcast(value, [a + n + b for a, n, b in zip(low, dims(x), high)]), x, low
        )
    pairs = vector([n for pair in zip(low, high) for n in pair], dtypes.int32)
    if (known := static_value(pairs)) is not None:
        return tf_op("PadV2", x, constant(known.reshape(-1, 2), pairs.dtype), value)
    return tf_op("PadV2", x, ix.reshape(pairs, [len(low), 2]), value)


@rule("concat")
def _concat(*parts: Tensor, axis: int) -> Tensor:
    return tf_op("ConcatV2", *parts, scalar(axis)) if parts[1:] else parts[0]


@rule("split")
def _split(x: Tensor, lengths: Sizes, axis: int) -> list[Tensor]:
    return tf_ops("SplitV", x, vector(lengths), scalar(axis), num_split=len(lengths)) if lengths else []


@rule("nonzero")
def _nonzero(mask: Tensor) -> Tensor:
    return tf_op("Reshape", tf_op("Where", mask), vector([-1]))


def _index(x: Tensor) -> Tensor:
    return x if x.dtype is dtypes.int32 else ew.cast(x, dtypes.int64)


@rule("gather")
def _gather(x: Tensor, *indices: Tensor, axis: int) -> Tensor | None:
    if len(indices) != 1:
        return None
    return tf_op("GatherV2", x, _index(*indices), scalar(axis), batch_dims=0)


@rule("scatter")
def _scatter(x: Tensor, updates: Tensor, *indices: Tensor, axis: int, combine: str) -> Tensor | None:
    if len(indices) != 1 or rank_of(indices[0]) != 1:
        return None
    if x.dtype.is_bool and combine != "set":
        wide, updates = ew.cast(x, dtypes.int32), ew.cast(updates, dtypes.int32)
        return ew.cast(scatter(wide, updates, indices, axis, combine), x.dtype)
    index, rows, updates = _index(*indices), ix.move_axis(x, axis, 0), ix.move_axis(updates, axis, 0)
    if combine == "multiply":
        factors = tf_op("UnsortedSegmentProd", updates, index, scalar(dims(rows)[0]), known=rows._type.shape)
        return ix.move_axis(rows * factors, 0, axis)
    (count,), rest = dims(index), dims(rows)[1:]
    index = ix.reshape(index, [count, 1])
    # TensorFlow takes no indices for rows that are empty.
    if (needed := choose(product(rest) == 0, 0, count)) is not count:
        index, updates = ix.slice_axis(index, 0, 0, needed), ix.reshape(updates, [needed, *rest])
    op = {"set": "Update", "add": "Add", "maximum": "Max", "minimum": "Min"}[combine]
    return ix.move_axis(tf_op(f"TensorScatter{op}", rows, index, updates, known=rows._type.shape), 0, axis)
