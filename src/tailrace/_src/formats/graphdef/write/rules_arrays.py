"""Rules for shapes, slices, indexing, windows and convolution."""

from __future__ import annotations

import functools
import operator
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
from tailrace._src.primitives.array.gather import gather, scatter
from tailrace._src.primitives.convert import constant, convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.nn.windows import Ints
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


def _merged(x: Tensor, indices: Sequence[Tensor], axis: int) -> tuple[Tensor, Tensor]:
    """Make one axis of those that are indexed, and one index, which is out of range if any of them is."""
    if len(indices) == 1:
        return x, indices[0] if indices[0].dtype is dtypes.int32 else ew.cast(indices[0], dtypes.int64)
    shape, end = dims(x), axis + len(indices)
    place, fits = convert(0, dtypes.int64), convert(True)
    for index, n in zip(indices, shape[axis:]):
        index = ew.cast(index, dtypes.int64)
        place, fits = place * n + index, fits & (index >= 0) & (index < n)
    count = product(shape[axis:end])
    return ix.reshape(x, (*shape[:axis], count, *shape[end:])), ew.select(fits, place, count)


def _moved(x: Tensor, first: int, second: int) -> Tensor:
    """Swap the `first` leading axes with the `second` that follow them."""
    return ix.transpose(x, [*range(first, first + second), *range(first), *range(first + second, rank_of(x))])


@rule("gather")
def _gather(x: Tensor, *indices: Tensor, axis: int) -> Tensor:
    return tf_op("GatherV2", *_merged(x, indices, axis), scalar(axis), batch_dims=0) if indices else x


@rule("scatter")
def _scatter(x: Tensor, updates: Tensor, *indices: Tensor, axis: int, combine: str) -> Tensor:
    if not indices:
        return updates if combine == "set" else getattr(ew, combine)(x, updates)
    if x.dtype.is_bool and combine != "set":
        wide = (ew.cast(operand, dtypes.int32) for operand in (x, updates))
        return ew.cast(_scatter(*wide, *indices, axis=axis, combine=combine), x.dtype)
    rows, index = _merged(x, indices, axis)
    rows, updates = _moved(rows, axis, 1), _moved(updates, axis, rank_of(index))
    if combine == "multiply":
        factors = tf_op("UnsortedSegmentProd", updates, index, scalar(dims(rows)[0]), known=rows._type.shape)
        result = rows * factors
    else:
        count, rest = product(dims(index)), dims(rows)[1:]
        index = ix.reshape(index, [count, 1])
        # TensorFlow takes no indices for rows that are empty.
        if (needed := choose(product(rest) == 0, 0, count)) is not count:
            index = ix.slice_axis(index, 0, 0, needed)
        op = {"set": "Update", "add": "Add", "maximum": "Max", "minimum": "Min"}[combine]
        updates = ix.reshape(updates, [needed, *rest])
        result = tf_op(f"TensorScatter{op}", rows, index, updates, known=rows._type.shape)
    result = _moved(result, 1, axis)
    return result if len(indices) == 1 else ix.reshape(result, dims(x))


def _window_places(space: Sizes, counts: Sizes, window: Sizes, strides: Ints, dilations: Ints) -> Tensor:
    """Return [places..., window...]: where each element is, in the flattened space."""
    rank, parts = len(window), []
    for i, steps in enumerate(zip((*counts, *window), strides + dilations)):
        along = ix.iota(steps[0]) * (steps[1] * product(space[i % rank + 1 :]))
        parts.append(ix.insert_axes(along, [other for other in range(2 * rank) if other != i]))
    return functools.reduce(operator.add, parts)


@rule("windows")
def _windows(x: Tensor, window: Sizes, axis: int, strides: Ints, dilations: Ints) -> Tensor:
    shape, end = dims(x), axis + len(window)
    if not window:
        return x
    spans = [n - (k - 1) * d for n, k, d in zip(shape[axis:], window, dilations)]
    counts = [choose(span > 0, (span - 1) // s + 1, 0) for span, s in zip(spans, strides)]
    flat = ix.reshape(x, (*shape[:axis], product(shape[axis:end]), *shape[end:]))
    return gather(flat, [_window_places(shape[axis:end], counts, window, strides, dilations)], axis)


@rule("overlap_add")
def _overlap_add(x: Tensor, space: Sizes, axis: int, strides: Ints, dilations: Ints) -> Tensor:
    shape, middle, end = dims(x), axis + len(space), axis + 2 * len(space)
    if not space:
        return x
    places = _window_places(space, shape[axis:middle], shape[middle:end], strides, dilations)
    flat = ix.zeros((*shape[:axis], product(space), *shape[end:]), x.dtype)
    return ix.reshape(scatter(flat, x, [places], axis, "add"), (*shape[:axis], *space, *shape[end:]))


def _convolution(
    ops: tuple[str, str], operands: Sequence[Any], strides: Ints, dilations: Ints
) -> Tensor | None:
    """Apply the operation for two or three axes of space. One operand may be sizes."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    # TensorFlow's processor kernels have no gradient for a dilated convolution.
    if not tensors[0].dtype.is_floating or not 1 <= len(strides) <= 3 or set(dilations) != {1}:
        return None
    if any(0 in ix.known_dims(x._type) for x in tensors):
        return None
    if len(strides) == 1:
        # An image's new axis follows the batch, and a filter's comes first.
        taller = [
            ix.insert_axes(x, [axis]) if isinstance(x, Tensor) else (*x[:axis], 1, *x[axis:])
            for x, axis in zip(operands, (1, 0, 1))
        ]
        result = _convolution(ops, taller, (1, *strides), (1, 1))
        assert result is not None
        shape = list(dims(result))
        del shape[0 if "Filter" in ops[0] else 1]
        return ix.reshape(result, shape)
    inputs = [x if isinstance(x, Tensor) else vector(x, dtypes.int32) for x in operands]
    known = (None,) * (len(strides) + 2)
    return tf_op(ops[len(strides) - 2], *inputs, strides=[1, *strides, 1], padding="VALID", known=known)


@rule("conv")
def _conv(x: Tensor, w: Tensor, **how: Ints) -> Tensor | None:
    return _convolution(("Conv2D", "Conv3D"), [x, w], **how)


@rule("conv_input")
def _conv_input(y: Tensor, w: Tensor, space: Sizes, **how: Ints) -> Tensor | None:
    sizes = (dims(y)[0], *space, dims(w)[-2])
    return _convolution(("Conv2DBackpropInput", "Conv3DBackpropInputV2"), [sizes, w, y], **how)


@rule("conv_filter")
def _conv_filter(x: Tensor, y: Tensor, window: Sizes, **how: Ints) -> Tensor | None:
    sizes = (*window, dims(x)[-1], dims(y)[-1])
    return _convolution(("Conv2DBackpropFilter", "Conv3DBackpropFilterV2"), [x, sizes, y], **how)


@rule("max_pool")
def _max_pool(x: Tensor, window: Ints, strides: Ints, dilations: Ints) -> Tensor | None:
    is_plain = x.dtype is dtypes.float32 and set(dilations) == {1} and rank_of(x) == len(window) + 2
    shape = ix.known_dims(x._type)
    if not is_plain or len(window) not in (2, 3) or 0 in shape:
        return None
    op = "MaxPool" if len(window) == 2 else "MaxPool3D"
    return tf_op(op, x, ksize=[1, *window, 1], strides=[1, *strides, 1], padding="VALID")
