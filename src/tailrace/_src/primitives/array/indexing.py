"""Primitives that rearrange elements by rules that do not depend on the data."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, TypeGuard

import numpy as np

from tailrace._src.core import dtypes, types
from tailrace._src.core.dispatch import apply, apply_all, rejection
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import NotStaticError, ShapeError
from tailrace._src.core.hooks import eager_kernel
from tailrace._src.core.primitive import Kind, Primitive
from tailrace._src.core.records import Record
from tailrace._src.core.shortcuts import MEDIUM, eager_tensor
from tailrace._src.core.tensor import Array, EagerTensor, SymbolicTensor, Tensor, rank_of
from tailrace._src.core.types import Dims, Shape, TensorType, Type
from tailrace._src.primitives.array.patches import Patch
from tailrace._src.primitives.batching import Batching, along_axis
from tailrace._src.primitives.control.rank_rules import rank_like
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import constant, convert
from tailrace._src.primitives.math.elementwise import cast, common_dtype
from tailrace._src.primitives.math.sums import add_along
from tailrace._src.primitives.sizes import Size, as_size, dim, dims, is_known, same_size


def known_dims(x: Type) -> Dims:
    """Return the dimensions of an operand. Only elementwise primitives meet an unknown rank."""
    if x.shape is None:
        raise NotStaticError("This operation needs to know the rank of its operand.")
    return x.shape


def check_sizes(shape: Dims) -> Dims:
    """Return `shape`, which must have no negative size."""
    for n in shape:
        if n is not None and n < 0:
            raise ShapeError(f"Dimension {n} must be >= 0")
    return shape


def _has_shape(x: Tensor, shape: Sequence[Size]) -> bool:
    if type(x) is EagerTensor and all(type(n) is int for n in shape):
        return x._value.shape == tuple(shape)  # type: ignore[no-any-return]
    return rank_of(x) == len(shape) and all(map(same_size, dims(x), shape))


def _infer_reshape(x: Type, shape: Dims) -> TensorType:
    old = known_dims(x)
    if None not in check_sizes(shape) and None not in old and math.prod(old) != math.prod(shape):  # type: ignore[arg-type]
        raise ShapeError(f"cannot reshape {old} to {shape}")
    return TensorType(x.dtype, shape)


def _are_plain(numbers: Sequence[Size]) -> bool:
    """Whether these are Python integers, and none is negative, which would mean something else to NumPy."""
    for n in numbers:  # noqa: SIM110 (a generator takes longer than NumPy does)
        if type(n) is not int or n < 0:
            return False
    return True


def _quick_reshape(x: Tensor, shape: Sequence[Size]) -> Tensor | None:
    array = x._value
    if array.size >= MEDIUM and not array.flags.c_contiguous and _merges_axes(array.shape, shape):
        # NumPy would copy a transposed array one element at a time.
        array = (eager_kernel(TRANSPOSE, [x], {"perm": tuple(range(array.ndim))}) or [x])[0]._value
    return eager_tensor(array.reshape(shape), x.dtype) if _are_plain(shape) and array.size else None


def _merges_axes(old: Sequence[int], new: Sequence[Size]) -> bool:
    return _are_plain(new) and len(new) - new.count(1) < len(old) - old.count(1)


RESHAPE = Primitive(
    "reshape",
    _infer_reshape,
    lambda x, shape: x.reshape(shape),
    [lambda g, y, x, shape: reshape(g, dims(x))],
    shortcut=_quick_reshape,
    sizes=("shape",),
    kind=Kind.VIEW,
    batch=lambda batch, x, shape: reshape(x, [batch.size, *shape]),
)


def reshape(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """Give the elements another shape. No size may be -1."""
    return apply(RESHAPE, x, shape=tuple(shape))


@op(result=())
def only_element(x: Tensor) -> Tensor:
    """Return as a scalar the one element of a tensor of any rank."""
    return reshape(x, []) if rank_of(x) else x


def insert_axes(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Add dimensions of size 1, at these sorted positions of the result."""
    shape = list(dims(x))
    for axis in axes:
        shape.insert(axis, 1)
    return reshape(x, shape) if axes else x


def widen(x: Tensor, rank: int) -> Tensor:
    """Give each example of a batched tensor this rank, by adding leading dimensions of size 1."""
    return insert_axes(x, range(1, rank + 2 - rank_of(x)))


def align(operands: Sequence[Tensor], flags: Sequence[bool]) -> list[Tensor]:
    """Make operands that broadcast against each other in one example do so in the batch."""
    rank = max(rank_of(x) - 1 if flag else rank_of(x) for x, flag in zip(operands, flags))
    return [widen(x, rank) if flag else x for x, flag in zip(operands, flags)]


def broadcasting(batch: Batching, /, *operands: Tensor, **attrs: Any) -> Any:
    """The batching rule for a primitive whose operands broadcast."""
    return apply(batch.primitive, *align(operands, batch.flags), **attrs)


def _infer_broadcast(x: Type, shape: Dims) -> TensorType:
    old = known_dims(x)
    padded = (1,) * (len(check_sizes(shape)) - len(old)) + old
    if len(old) > len(shape) or any(m not in (1, None, n) and n is not None for m, n in zip(padded, shape)):
        raise ShapeError(f"cannot broadcast {old} to {shape}")
    return TensorType(x.dtype, tuple(m if n is None and m != 1 else n for m, n in zip(padded, shape)))


def _broadcast(x: Array, shape: Sequence[Size]) -> Array:
    # A real array, so that an impossible size fails here and later operations run at full speed.
    result = np.empty(shape, x.dtype)
    result[...] = x
    return result


def _quick_broadcast(x: Tensor, shape: Sequence[Size]) -> Tensor | None:
    fits = _are_plain(shape) and x._value.ndim <= len(shape)
    return eager_tensor(_broadcast(x._value, shape), x.dtype) if fits else None


BROADCAST = Primitive(
    "broadcast",
    _infer_broadcast,
    _broadcast,
    [lambda g, y, x, shape: sum_like(g, x)],
    shortcut=_quick_broadcast,
    sizes=("shape",),
    kind=Kind.VIEW,
    batch=lambda batch, x, shape: broadcast(widen(x, len(shape)), [batch.size, *shape]),
)


def broadcast(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """Repeat `x` along new leading dimensions and along dimensions of size 1."""
    return x if _has_shape(x, shape) else apply(BROADCAST, x, shape=tuple(shape))


def zero(dtype: DType) -> Tensor:
    """Return the scalar zero: False for bool, and the empty string for strings."""
    return constant(np.array(b"" if dtype is dtypes.string else 0, dtype.numpy), dtype)


def zeros(shape: Sequence[Size], dtype: DType) -> Tensor:
    """Return a tensor of zeros."""
    return broadcast(zero(dtype), shape)


@op
def full_like(x: Tensor, value: Any = None) -> Tensor:
    """Return a tensor of the shape and dtype of `x`, full of a Python value or of zeros."""
    return broadcast(zero(x.dtype) if value is None else convert(value, x.dtype), dims(x))


def _infer_sum_to(x: Type, shape: Dims) -> TensorType:
    _infer_broadcast(TensorType(x.dtype, shape), known_dims(x))
    return TensorType(x.dtype, shape)


def _sum_to(x: Array, shape: tuple[int, ...]) -> Array:
    padded = (1,) * (x.ndim - len(shape)) + shape
    axes = tuple(i for i, n in enumerate(padded) if n != x.shape[i])
    return (add_along(x, axes) if axes else x).reshape(shape)


def _batch_sum_to(batch: Batching, x: Tensor, shape: Sequence[Size]) -> Tensor:
    ones = [1] * (rank_of(x) - 1 - len(shape))
    return reshape(apply(SUM_TO, x, shape=(batch.size, *ones, *shape)), [batch.size, *shape])


SUM_TO = Primitive(
    "sum_to",
    _infer_sum_to,
    _sum_to,
    [lambda g, y, x, shape: broadcast(g, dims(x))],
    sizes=("shape",),
    batch=_batch_sum_to,
)


def sum_like(x: Tensor, like: Tensor) -> Tensor:
    """Undo broadcasting: sum `x` down to the shape of `like`."""
    if type(x) is EagerTensor and type(like) is EagerTensor and x._value.shape == like._value.shape:
        return x
    return _sum_like(x, like)


@op(result="like")
def _sum_like(x: Tensor, like: Tensor) -> Tensor:
    return x if _has_shape(x, dims(like)) else apply(SUM_TO, x, shape=dims(like))


def _infer_transpose(x: Type, perm: tuple[int, ...]) -> TensorType:
    shape = known_dims(x)
    if sorted(perm) != list(range(len(shape))):
        raise ShapeError(f"{list(perm)} is not a permutation of the axes of {shape}")
    return TensorType(x.dtype, tuple(shape[axis] for axis in perm))


TRANSPOSE = Primitive(
    "transpose",
    _infer_transpose,
    lambda x, perm: x.transpose(perm),
    [lambda g, y, x, perm: transpose(g, inverse_permutation(perm))],
    shortcut=lambda x, perm: eager_tensor(x._value.transpose(perm), x.dtype) if _are_plain(perm) else None,
    kind=Kind.VIEW,
    never_fails=True,
    batch=lambda batch, x, perm: transpose(x, [0, *(axis + 1 for axis in perm)]),
)


def transpose(x: Tensor, perm: Sequence[int]) -> Tensor:
    """Put axis `perm[i]` at position `i`."""
    return x if list(perm) == list(range(rank_of(x))) else apply(TRANSPOSE, x, perm=tuple(perm))


def inverse_permutation(perm: Sequence[int]) -> list[int]:
    """Return the permutation that undoes another."""
    return sorted(range(len(perm)), key=perm.__getitem__)


def move_axis(x: Tensor, source: int, target: int) -> Tensor:
    """Move one axis to another position."""
    perm = list(range(rank_of(x)))
    axis = perm.pop(source)
    perm.insert(target % rank_of(x), axis)
    return transpose(x, perm)


def _check_region(whole: Dims, start: Dims, shape: Dims, step: Dims) -> None:
    if not len(whole) == len(start) == len(check_sizes(shape)) == len(step):
        raise ShapeError(f"a region of shape {shape} does not have the rank of {whole}")
    for axis, (n, first, count, stride) in enumerate(zip(whole, start, shape, step)):
        if stride == 0:
            raise ShapeError(f"the step along axis {axis} must not be zero")
        if n is not None and first is not None and count and stride is not None:
            for index in (first, first + (count - 1) * stride):
                if not 0 <= index < n:
                    raise ShapeError(f"index {index} is out of bounds for axis {axis} of size {n}")


def _region(start: Sequence[int], shape: Sequence[int], step: Sequence[int]) -> tuple[Any, ...]:
    stops = [first + n * stride if n else first for first, n, stride in zip(start, shape, step)]
    parts = (slice(a, b if b >= 0 or a == b else None, c) for a, b, c in zip(start, stops, step))
    return (*parts, ...)


def _infer_slice(x: Type, start: Dims, shape: Dims, step: Dims) -> TensorType:
    _check_region(known_dims(x), start, shape, step)
    return TensorType(x.dtype, shape)


def _slice_gradient(g: Tensor, y: Tensor, x: Tensor, start: Any, shape: Any, step: Any) -> Patch:
    def dense() -> Tensor:
        is_static = all(map(is_known, (*start, *shape, *dims(x))))
        if is_static and all(is_known(s, 1) for s in step) and all(shape):
            # A pad fuses with its consumers.
            return pad(g, start, [n - first - count for n, first, count in zip(dims(x), start, shape)])
        return update_slice(full_like(x), g, start, step)

    return Patch(lambda total: update_slice(total, g, start, step, add=True), dense)


def _varies(start: Size) -> TypeGuard[Tensor]:
    return isinstance(start, Tensor) and rank_of(start) == 1


def _region_indices(start: Sequence[Size], shape: Sequence[Size], step: Sequence[Size]) -> list[Tensor]:
    """Turn a region whose start differs between examples into one index for each axis."""
    indices = []
    for axis, (first, count, stride) in enumerate(zip(start, shape, step)):
        offsets = insert_axes(iota(count) * stride, [i for i in range(len(shape)) if i != axis])
        indices.append(offsets + (widen(first, len(shape)) if _varies(first) else first))
    return indices


def _batch_slice(batch: Batching, x: Tensor, start: Any, shape: Any, step: Any) -> Tensor:
    from tailrace._src.primitives.array.gather import batch_gather

    if not any(map(_varies, start)):
        return slice_(x, [0, *start], [batch.size, *shape], [1, *step])
    # Only the axes up to the last start that varies need indices.
    cut = 1 + max(axis for axis, first in enumerate(start) if _varies(first))
    kept = cut + 1 if batch.flags[0] else cut
    x = slice_(x, [0] * kept + [*start[cut:]], [*dims(x)[:kept], *shape[cut:]], [1] * kept + [*step[cut:]])
    indexed = batch._replace(flags=[*batch.flags, *map(_varies, start[:cut])])
    return batch_gather(indexed, x, *_region_indices(start[:cut], shape[:cut], step[:cut]), axis=0)


SLICE = Primitive(
    "slice",
    _infer_slice,
    lambda x, start, shape, step: x[_region(start, shape, step)],
    [_slice_gradient],
    sizes=("start", "shape", "step"),
    kind=Kind.VIEW,
    batch=_batch_slice,
)


def slice_(x: Tensor, start: Sequence[Size], shape: Sequence[Size], step: Sequence[Size] = ()) -> Tensor:
    """Take `shape[i]` elements along each axis, from `start[i]`. All must be in bounds."""
    step = tuple(step) or (1,) * len(start)
    return apply(SLICE, x, start=tuple(start), shape=tuple(shape), step=step)


def slice_axis(x: Tensor, axis: int, start: Size, count: Size, step: Size = 1) -> Tensor:
    """Slice along one axis."""
    starts, shape, steps = list[Size]([0] * rank_of(x)), list(dims(x)), list[Size]([1] * rank_of(x))
    starts[axis], shape[axis], steps[axis] = start, count, step
    return slice_(x, starts, shape, steps)


def take(x: Tensor, index: Size, axis: int = 0) -> Tensor:
    """Return the part of `x` at one index, which must not be negative, without that axis."""
    shape = list(dims(x))
    del shape[axis]
    return reshape(slice_axis(x, axis, index, 1), shape)


@op(result=())
def row_count(x: Tensor) -> Tensor:
    """Return the first dimension of a tensor whose rank may not be known."""
    if not rank_of(x):
        raise rejection(ShapeError("a scalar has no rows"), "row_count")
    return convert(dim(x, 0), dtypes.int64)


@op
def take_row(x: Tensor, index: Size) -> Tensor:
    """Like `take` along the first axis, for a tensor whose rank may not be known."""
    return take(x, as_size(index))


def flip(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Reverse the order along some axes."""
    start = [n - 1 if i in axes else 0 for i, n in enumerate(dims(x))]
    return slice_(x, start, dims(x), [-1 if i in axes else 1 for i in range(len(start))])


def _infer_update_slice(x: Type, update: Type, start: Dims, step: Dims, add: bool) -> TensorType:
    _check_region(known_dims(x), start, known_dims(update), step)
    return TensorType(common_dtype([x, update]), x.shape)


def _update_slice(x: Array, update: Array, start: Any, step: Any, add: bool) -> Array:
    result, region = x.copy(), _region(start, update.shape, step)
    result[region] = result[region] + update if add else update
    return result


def _batch_update_slice(
    batch: Batching, x: Tensor, update: Tensor, start: Any, step: Any, add: bool
) -> Tensor:
    from tailrace._src.primitives.array.gather import batch_scatter

    x, update = batch.lifted(x, update)
    if not any(map(_varies, start)):
        return update_slice(x, update, [0, *start], [1, *step], add)
    indexed = batch._replace(flags=[True, True, *map(_varies, start)])
    indices = _region_indices(start, dims(update)[1:], step)
    return batch_scatter(indexed, x, update, *indices, axis=0, combine="add" if add else "set")


UPDATE_SLICE = Primitive(
    "update_slice",
    _infer_update_slice,
    _update_slice,
    [
        lambda g, y, x, u, start, step, add: g if add else update_slice(g, full_like(u), start, step),
        lambda g, y, x, u, start, step, add: slice_(g, start, dims(u), step),
    ],
    sizes=("start", "step"),
    updates_first_operand=True,
    batch=_batch_update_slice,
)


def update_slice(
    x: Tensor, update: Tensor, start: Sequence[Size], step: Sequence[Size] = (), add: bool = False
) -> Tensor:
    """Return `x` with a region replaced by `update`, or with `update` added to it."""
    step = tuple(step) or (1,) * len(start)
    return apply(UPDATE_SLICE, x, update, start=tuple(start), step=step, add=add)


def _infer_pad(x: Type, value: Type, low: Dims, high: Dims) -> TensorType:
    shape = known_dims(x)
    if not len(shape) == len(low) == len(high) or value.shape != ():
        raise ShapeError(f"shape {shape} needs {len(shape)} pairs of paddings and a scalar value")
    if any(n is not None and n < 0 for n in low + high):
        raise ShapeError("paddings must be non-negative")
    padded = tuple(None if None in parts else sum(parts) for parts in zip(low, shape, high))  # type: ignore[arg-type]
    return TensorType(common_dtype([x, value]), padded)


def _pad(x: Array, value: Array, low: tuple[int, ...], high: tuple[int, ...]) -> Array:
    result = _broadcast(value, tuple(map(sum, zip(low, x.shape, high))))
    result[_region(low, x.shape, (1,) * x.ndim)] = x
    return result


def _batch_pad(
    batch: Batching, x: Tensor, value: Tensor, low: Sequence[Size], high: Sequence[Size]
) -> Tensor:
    if not batch.flags[1]:
        return pad(x, [0, *low], [0, *high], value)
    (x,) = batch.lifted(x)
    shape = [batch.size, *(a + n + b for a, n, b in zip(low, dims(x)[1:], high))]
    return update_slice(broadcast(widen(value, len(low)), shape), x, [0, *low])


PAD = Primitive(
    "pad",
    _infer_pad,
    _pad,
    [
        lambda g, y, x, value, low, high: slice_(g, low, dims(x)),
        lambda g, y, x, value, low, high: sum_like(update_slice(g, full_like(x), low), value),
    ],
    sizes=("low", "high"),
    kind=Kind.VIEW,
    batch=_batch_pad,
)


def pad(x: Tensor, low: Sequence[Size], high: Sequence[Size], value: Tensor | None = None) -> Tensor:
    """Surround `x` with a scalar, by default zero."""
    if len(low) == rank_of(x) and all(is_known(n, 0) for n in (*low, *high)):
        return x
    value = zero(x.dtype) if value is None else value
    return apply(PAD, x, value, low=tuple(low), high=tuple(high))


def _infer_concat(*parts: Type, axis: int) -> TensorType:
    shapes = [known_dims(part) for part in parts]
    rest: Shape = None
    for shape in shapes:
        other = (*shape[:axis], None, *shape[axis + 1 :])
        if len(shape) <= axis or not types.compatible(rest, other):
            raise ShapeError(f"shapes {shapes[0]} and {shape} differ outside axis {axis}")
        rest = types.merge_shapes(rest, other)
    assert rest is not None
    lengths = [shape[axis] for shape in shapes]
    length = None if None in lengths else sum(lengths)  # type: ignore[arg-type]
    return TensorType(common_dtype(parts), (*rest[:axis], length, *rest[axis + 1 :]))


def _concat_backward(record: Record, gs: Sequence[Tensor], *_: Any) -> Sequence[Tensor]:
    axis = record.attrs["axis"]
    return split(gs[0], [dim(part, axis) for part in record.operands], axis)


CONCAT = Primitive(
    "concat",
    _infer_concat,
    lambda *parts, axis: np.concatenate(parts, axis),
    backward=_concat_backward,
    batch=along_axis,
)


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    """Join tensors along an axis, which must not be negative."""
    return apply(CONCAT, *parts, axis=axis)


@op(parts=rank_like("parts"))
def stack(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis, which must not be negative."""
    if len({rank_of(part) for part in parts}) > 1:
        shapes = ", ".join(str(part.shape) for part in parts)
        raise rejection(ShapeError(f"Shapes of all inputs must match: {shapes:.200}"), "stack")
    return concat([insert_axes(part, [axis]) for part in parts], axis)


def size_tensor(sizes: Size | tuple[Size, ...], dtype: DType) -> Tensor:
    """Return a size as a scalar, or a tuple of them as a vector that remembers its elements."""
    if type(sizes) is int or (type(sizes) is tuple and all(type(n) is int for n in sizes)):
        try:
            return constant(np.array(sizes, dtype.numpy), dtype)
        except OverflowError:
            raise rejection(ShapeError(f"{sizes} does not fit in {dtype.name}"), "shape") from None
    if type(sizes) is not tuple:
        return cast(convert(sizes), dtype)
    vector = stack([size_tensor(n, dtype) for n in sizes])
    if type(vector) is SymbolicTensor:
        vector._facts["sizes"] = sizes
    return vector


def _infer_split(x: Type, lengths: Dims, axis: int) -> list[TensorType]:
    shape = known_dims(x)
    if None not in check_sizes(lengths) and shape[axis] not in (None, sum(lengths)):  # type: ignore[arg-type]
        raise ShapeError(f"sizes {list(lengths)} do not add up to dimension {axis} of {shape}")
    return [TensorType(x.dtype, (*shape[:axis], n, *shape[axis + 1 :])) for n in lengths]


def _split(x: Array, lengths: Sequence[int], axis: int) -> list[Array]:
    before = (slice(None),) * axis
    return [x[(*before, slice(end - n, end))] for n, end in zip(lengths, itertools.accumulate(lengths))]


def _expand_split(x: Tensor, lengths: Sequence[Size], axis: int) -> list[Tensor]:
    starts = [0, *itertools.accumulate(lengths)]
    # The reshape changes nothing, but fails unless the lengths add up.
    x = reshape(x, [starts[-1] if i == axis else n for i, n in enumerate(dims(x))])
    return [slice_axis(x, axis, start, n) for start, n in zip(starts, lengths)]


def _split_backward(record: Record, gs: Sequence[Tensor | None], *_: Any) -> list[Tensor]:
    parts = [full_like(y) if g is None else g for g, y in zip(gs, record.outputs)]
    return [concat(parts, record.attrs["axis"])]


# A composite, so that its gradient is one concat instead of a sum of pads.
SPLIT = Primitive(
    "split",
    _infer_split,
    _split,
    backward=_split_backward,
    expand=_expand_split,
    sizes=("lengths",),
    multiple=True,
    batch=along_axis,
)


def split(x: Tensor, lengths: Sequence[Size], axis: int) -> list[Tensor]:
    """Cut `x` into parts of these lengths along an axis, which must not be negative."""
    return apply_all(SPLIT, x, lengths=tuple(lengths), axis=axis)


IOTA = Primitive(
    "iota",
    lambda shape, dtype: TensorType(dtype, check_sizes(shape)),
    lambda shape, dtype: np.arange(shape[0]).astype(dtype.numpy, copy=False),
    gradient=(),
    sizes=("shape",),
    kind=Kind.VIEW,
)


def iota(count: Size, dtype: DType = dtypes.int64) -> Tensor:
    """Return 0, 1, ..., count - 1."""
    return apply(IOTA, shape=(count,), dtype=dtype)


def positions(x: Tensor, axis: int, dtype: DType = dtypes.int64) -> Tensor:
    """Return each element's index along an axis, in a shape that broadcasts against `x`."""
    axis %= rank_of(x)
    return insert_axes(iota(dim(x, axis), dtype), [i for i in range(rank_of(x)) if i != axis])


def _infer_refine(x: Type, shape: Dims) -> TensorType:
    if not types.compatible(x.shape, shape):
        raise ShapeError(f"shape {x.shape} is not compatible with the expected shape {shape}")
    return TensorType(x.dtype, types.merge_shapes(x.shape, shape))


REFINE = Primitive(
    "refine",
    _infer_refine,
    lambda x, shape: x,
    [lambda g, y, x, shape: g],
    kind=Kind.VIEW,
    batch=lambda batch, x, shape: refine(x, (None, *shape)),
)


def refine(x: Tensor, shape: Shape) -> Tensor:
    """Declare more of the shape of `x`, and check the claim when the graph runs."""
    known = x._type.shape
    if known == shape or types.join_shapes(known, shape) == shape:
        return x
    return apply(REFINE, x, shape=shape)
