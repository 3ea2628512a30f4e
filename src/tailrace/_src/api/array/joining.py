"""Joining, cutting, padding, repeating and reversing tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tailrace._src.api.array import shortcuts
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.shortcuts import shortcut
from tailrace._src.core.tensor import Tensor, rank_of, static_dims
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import as_indices, gather, scatter, take_along
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.rank_rules import flat_without_axis, length_of, per_axis_of, rank_like
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert, convert_all, is_tensor_like
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce, running
from tailrace._src.primitives.sizes import (
    Size,
    as_axes,
    as_axis,
    as_size,
    as_sizes,
    choose,
    dim,
    dims,
    expect,
    expect_same,
    is_known,
    is_natural,
    larger,
    minus,
    product,
    static_ints,
    total,
)
from tailrace._src.values.gradients import new_source
from tailrace._src.values.slicing import getitem, known_sizes

newaxis = None


def _parts(values: Sequence[Any]) -> list[Tensor]:
    """Convert what is to be joined. As in TensorFlow, tensors in a list take the dtype of one beside it."""
    parts = convert_all(values)
    dtype = next((x.dtype for value, x in zip(values, parts) if is_tensor_like(value)), None)
    for i, value in enumerate(values):
        if dtype and isinstance(value, (list, tuple)) and parts[i].dtype is not dtype:
            # TensorFlow would also drop fractions.
            is_integer = parts[i].dtype.is_integer and dtype.is_integer
            if is_integer or (parts[i].dtype.kind in ew.REALS and dtype.is_floating):
                parts[i] = ew.cast(parts[i], dtype)
    return parts


@shortcut(shortcuts.concat)
@op(values=rank_like("values"), axis=0)
def concat(values: Any, axis: Any, name: str | None = "concat") -> Tensor:
    """Join tensors along an axis that they have."""
    if not isinstance(values, (list, tuple)):
        # A list that was appended to in a graph loop joins itself.
        return values._concatenated(axis) if hasattr(type(values), "_concatenated") else convert(values)
    if not values:
        raise rejection(ShapeError("there is nothing to join"), "concat")
    parts = _parts(values)
    if len(parts) == 1:
        return ew.identity(parts[0])
    if not rank_of(parts[0]):
        raise rejection(ShapeError("cannot join scalars. Use `tf.stack`"), "concat")
    return ix.concat(parts, as_axis(axis, rank_of(parts[0]), "concat"))


def _python_axis(axis: Any, rank: int) -> int:
    """Convert an axis, for the functions that refuse a bad one with ValueError in both modes."""
    (found,) = static_ints(axis, "axis")
    if not -rank <= found < rank:
        raise ValueError(f"Argument `axis` = {found} is not in the range [{-rank}, {rank}).")
    return found % rank


@shortcut(shortcuts.stack)
@op(values=rank_like("values"), axis=0)
def stack(values: Any, axis: Any = 0, name: str | None = "stack") -> Tensor:
    """Join tensors of one shape along a new axis."""
    if isinstance(values, (list, tuple)) and any(map(is_tensor_like, values)):
        parts = _parts(values)
        return ix.stack(parts, _python_axis(axis, rank_of(parts[0]) + 1))
    x = convert(values)
    return ix.move_axis(x, 0, _python_axis(axis, rank_of(x))) if axis != 0 else x


def parallel_stack(values: Any, name: str | None = "parallel_stack") -> Tensor:
    """Join tensors of one shape along a new first axis."""
    return stack(values)


@shortcut(shortcuts.unstack)
def unstack(value: Any, num: Any = None, axis: Any = 0, name: str | None = "unstack") -> list[Tensor]:
    """Return the list of parts along an axis, without that axis. Give `num` if its size is unknown."""
    x = convert(value)
    if num is None:
        num = None if x.ndim is None else x.shape[_python_axis(axis, x.ndim)]
        if num is None:
            raise ValueError(f"Cannot infer argument `num` from shape {x.shape}.")
    return _unstack(x, int(num), axis)


@op
def _unstack(x: Tensor, num: int, axis: Any) -> list[Tensor]:
    sizes = dims(x)
    axis = as_axis(axis, len(sizes), "unstack")
    if len(known_sizes(x) or ()) == num:
        return list(x)
    parts = ix.split(x, [1] * num, axis)
    return [ix.reshape(part, sizes[:axis] + sizes[axis + 1 :]) for part in parts]


def _may_be_open(n: Size) -> bool:
    """Whether a size may be -1, which stands for all that is left."""
    return n == -1 if is_known(n) else not is_natural(n)


@shortcut(shortcuts.split)
@op(num_or_size_splits=1, axis=0)
def split(
    value: Any, num_or_size_splits: Any, axis: Any = 0, num: Any = None, name: str | None = "split"
) -> list[Tensor]:
    """Cut a tensor into a number of equal parts, or into parts of given sizes, one of which may be -1."""
    x, wanted = convert(value), num_or_size_splits
    axis = as_axis(axis, rank_of(x), "split")
    whole = dim(x, axis)
    if not isinstance(wanted, (int, list, tuple)):
        wanted = convert(wanted)
        if num is not None and rank_of(wanted):
            wanted = ix.refine(wanted, (num,))
    if isinstance(wanted, int) or (isinstance(wanted, Tensor) and not rank_of(wanted)):
        count = as_size(wanted)
        if not is_known(count):
            raise ValueError("The number of parts must be known while tracing.")
        if count < 1:
            raise rejection(ShapeError(f"the number of parts must be positive, not {count}"), "split")
        x = expect(x, whole % count == 0, "split", "{} parts do not evenly divide size {}", count, whole)
        return ix.split(x, [whole // count] * count, axis)
    if isinstance(wanted, Tensor) and None in static_dims(wanted):
        raise ValueError(f"Cannot infer argument `num` from shape {wanted.shape}.")
    given = as_sizes(wanted)
    open_ = [i for i, n in enumerate(given) if is_known(n, -1)]
    if len(open_) > 1:
        raise rejection(ShapeError("only one size may be -1"), "split")
    lengths = list(given)
    for i in open_ or [i for i, n in enumerate(given) if _may_be_open(n)]:
        lengths[i] = choose(given[i] == -1, minus(whole, total(given[:i] + given[i + 1 :])), given[i])
    return ix.split(x, lengths, axis)


@op(input_=length_of("begin", "size"), begin=per_axis_of("input_"), size=per_axis_of("input_"))
def slice_(input_: Any, begin: Any, size: Any, name: str | None = None) -> Tensor:
    """Take `size[i]` elements along each axis, from `begin[i]`. A size of -1 takes all the rest."""
    x, starts, counts = convert(input_), as_sizes(begin), list(as_sizes(size))
    sizes = dims(x)
    if not len(starts) == len(counts) == len(sizes):
        raise rejection(ShapeError(f"`begin` and `size` need one entry for each axis of {x.shape}"), "slice")
    for axis, (n, start, count) in enumerate(zip(sizes, starts, counts)):
        if _may_be_open(count):
            counts[axis] = count = choose(count == -1, minus(n, start), count)
        # Taking any element checks the bounds.
        if not is_known(start, 0) and not (is_known(count) and count > 0):
            x = expect(x, (start >= 0) & (start <= n), "slice", "begin {} is not in [0, {}]", start, n)
    return ix.slice_(x, starts, counts)


class SliceMasks(NamedTuple):
    """The masks of a strided slice. Bit `i` of each is about entry `i`."""

    begin: int
    end: int
    ellipsis: int
    new_axis: int
    shrink_axis: int

    def key(self, begin: Any, end: Any, strides: Any) -> tuple[Any, ...]:
        """Return the Python key that the slice stands for."""
        starts, stops = as_sizes(begin), as_sizes(end)
        steps = (1,) * len(starts) if strides is None else as_sizes(strides)
        if not len(starts) == len(stops) == len(steps):
            raise rejection(ShapeError("`begin`, `end` and `strides` must have one length"), "strided_slice")
        return tuple(self._entry(1 << i, *parts) for i, parts in enumerate(zip(starts, stops, steps)))

    def _entry(self, bit: int, start: Size, stop: Size, step: Size) -> Any:
        if self.ellipsis & bit:
            return ...
        if self.new_axis & bit:
            return None
        if self.shrink_axis & bit:
            return start
        return slice(None if self.begin & bit else start, None if self.end & bit else stop, step)


@op(begin=1, end=1, strides=1)
def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: str | None = None,
) -> Tensor:
    """Return `input_[begin[0]:end[0]:strides[0], ...]`.

    Bit `i` of each mask changes entry `i`: it omits the begin, omits the end, or makes the entry `...`,
    `tf.newaxis` or the single index `begin[i]`.
    """
    masks = SliceMasks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    return getitem(input_ if var is None else var, masks.key(begin, end, strides))


def as_pairs(paddings: Any, rank: int, name: str) -> list[tuple[Size, ...]]:
    """Convert a matrix with a row for each axis: the counts before and after."""
    if not isinstance(paddings, (list, tuple)):
        paddings = ix.refine(convert(paddings), (rank, 2))
        flat = as_sizes(ix.reshape(paddings, [2 * rank]))
        return list(zip(flat[::2], flat[1::2]))
    pairs = [as_sizes(pair) for pair in paddings]
    if len(pairs) != rank or any(len(pair) != 2 for pair in pairs):
        raise rejection(ShapeError(f"`paddings` must have shape ({rank}, 2)"), name)
    return pairs


def _mirror(x: Tensor, axis: int, low: Size, high: Size, skip: int) -> Tensor:
    """Pad one axis with its mirror image, which leaves out the `skip` elements at the edge."""
    n = dim(x, axis)
    most = larger(minus(n, skip), 0) if skip else n
    for count in (low, high):
        x = expect(x, (count >= 0) & (count <= most), "pad", "padding {} is not in [0, {}]", count, most)
    before = ix.slice_axis(x, axis, low + (skip - 1), low, -1)
    after = ix.slice_axis(x, axis, n - (skip + 1), high, -1)
    return ix.concat([before, x, after], axis)


@op(tensor=length_of("paddings"), paddings=2, constant_values=0)
def pad(
    tensor: Any, paddings: Any, mode: str = "CONSTANT", constant_values: Any = 0, name: str | None = None
) -> Tensor:
    """Add `paddings[i][0]` elements before axis `i` and `paddings[i][1]` after it.

    They are a constant, or a mirror image without ("REFLECT") or with ("SYMMETRIC") the edge.
    """
    x, mode = convert(tensor), mode.upper()
    if mode not in ("CONSTANT", "REFLECT", "SYMMETRIC"):
        raise ValueError(f"`mode` must be CONSTANT, REFLECT or SYMMETRIC, got {mode!r}.")
    pairs = as_pairs(paddings, rank_of(x), "pad")
    if mode == "CONSTANT":
        value = None
        if is_tensor_like(constant_values):
            value = ew.stop_gradient(convert(constant_values, None, x.dtype))
        elif type(constant_values) is not int or constant_values:
            value = convert(constant_values, x.dtype)
        return new_source(ix.pad(x, [low for low, _ in pairs], [high for _, high in pairs], value), tensor)
    for axis, (low, high) in enumerate(pairs):
        if not is_known(low, 0) or not is_known(high, 0):
            x = _mirror(x, axis, low, high, skip=1 if mode == "REFLECT" else 0)
    return new_source(x, tensor)


@shortcut(shortcuts.tile)
@op(input=length_of("multiples"), multiples=per_axis_of("input"))
def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    """Lay `multiples[i]` copies of `input` end to end along each axis."""
    x, counts = convert(input), as_sizes(multiples)
    sizes = dims(x)
    if len(counts) != len(sizes):
        raise rejection(ShapeError(f"`multiples` needs one entry for each axis of {x.shape}"), "tile")
    narrow, wide = [], []
    for count, n in zip(counts, sizes):
        narrow += [n] if is_known(count, 1) else [1, n]
        wide += [n] if is_known(count, 1) else [count, n]
    copies = ix.broadcast(ix.reshape(x, narrow), wide)
    return ix.reshape(copies, [product(pair) for pair in zip(counts, sizes)])


@op(input=flat_without_axis, repeats=1, axis=0)
def repeat(input: Any, repeats: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """Repeat each element along an axis, by one count or its own. Without `axis`, flatten first."""
    x, counts = convert(input), as_indices(repeats)
    if axis is None or not rank_of(x):
        x = ix.reshape(x, [product(dims(x))])
    sizes = dims(x)
    axis = 0 if axis is None else _python_axis(axis, len(sizes))
    before, n, after = sizes[:axis], sizes[axis], sizes[axis + 1 :]
    if static_dims(counts) in ((), (1,)):
        count = as_size(counts)
        copies = ix.broadcast(ix.insert_axes(x, [axis + 1]), [*before, n, count, *after])
        return ix.reshape(copies, [*before, product([n, count]), *after])
    counts = ix.broadcast(ew.cast(counts, dtypes.int64), [n])
    counts = require(counts, reduce(counts, [0], "minimum") >= 0, "repeat: `repeats` must not be negative")
    length = as_size(reduce(counts, [0]))
    # The source of a position is the number of runs that have ended by then.
    ended = scatter(
        ix.zeros([length + 1], dtypes.int64), ix.full_like(counts, 1), [running(counts, 0)], 0, "add"
    )
    return gather(ew.identity(x), [running(ix.slice_axis(ended, 0, 0, length), 0)], axis)


@shortcut(shortcuts.roll)
@op(shift=0, result="input")
def roll(input: Any, shift: Any, axis: Any, name: str | None = None) -> Tensor:
    """Move elements `shift` places along `axis`, wrapping around. Both may be lists."""
    x, shifts, axes = convert(input), as_sizes(shift), static_ints(axis, "axis")
    if len(shifts) != len(axes):
        raise rejection(ShapeError("`shift` and `axis` must have one length"), "roll")
    sizes = dims(x)
    for places, along in zip(shifts, axes):
        along = as_axis(along, len(sizes), "roll")
        wrapped = places % larger(sizes[along], 1)
        kept = minus(sizes[along], wrapped)
        parts = [ix.slice_axis(x, along, kept, wrapped), ix.slice_axis(x, along, 0, kept)]
        x = ix.concat(parts, along)
        x = x if all(map(is_known, (*sizes, wrapped))) else ix.reshape(x, sizes)
    return x


@op(result="tensor")
def reverse(tensor: Any, axis: Any, name: str | None = None) -> Tensor:
    """Reverse the order along a list of axes."""
    x = convert(tensor)
    return ix.flip(x, as_axes(axis, rank_of(x), "reverse"))


@op(seq_lengths=1, result="input")
def reverse_sequence(
    input: Any, seq_lengths: Any, seq_axis: Any = None, batch_axis: Any = None, name: str | None = None
) -> Tensor:
    """Reverse the first `seq_lengths[i]` elements along `seq_axis` of each entry `i` of the batch."""
    name = "reverse_sequence"
    x, lengths = convert(input), ew.cast(as_indices(seq_lengths), dtypes.int64)
    if seq_axis is None:
        raise TypeError("`reverse_sequence` needs `seq_axis`.")
    rank = rank_of(x)
    along, batch = as_axis(seq_axis, rank, name), as_axis(batch_axis or 0, rank, name)
    if along == batch:
        raise rejection(ShapeError(f"`seq_axis` and `batch_axis` are both {batch}"), name)
    lengths = expect_same(lengths, dims(lengths), [dim(x, batch)], name, "`seq_lengths` and the batch")
    ok = reduce((lengths >= 0) & (lengths <= dim(x, along)), [0], "minimum")
    lengths = require(lengths, ok, name + ": a length is not in [0, {}]", dim(x, along))
    lengths = ix.insert_axes(lengths, [i for i in range(rank) if i != batch])
    index = ix.positions(x, along)
    return take_along(x, ew.select(index < lengths, lengths - 1 - index, index), along)


EXPORTS = {
    "newaxis": "newaxis",
    "concat": "concat",
    "stack": "stack",
    "parallel_stack": "parallel_stack",
    "unstack": "unstack",
    "split": "split",
    "slice_": "slice",
    "strided_slice": "strided_slice",
    "pad": "pad",
    "tile": "tile",
    "repeat": "repeat",
    "roll": "roll",
    "reverse": "reverse",
    "reverse_sequence": "reverse_sequence",
}
