"""Making tensors: from Python values, full of one value, and from rules."""

from __future__ import annotations

import math
import numbers
import sys
from typing import Any

import numpy as np

from tailrace._src.api.array import shortcuts
from tailrace._src.autograph.libraries import builds_graphs
from tailrace._src.core import dtypes, nest
from tailrace._src.core.argument_use import Use, uses
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import rejection, static_value
from tailrace._src.core.dtypes import DType, as_dtype
from tailrace._src.core.errors import DTypeError, ShapeError
from tailrace._src.core.hooks import detours
from tailrace._src.core.shortcuts import shortcut
from tailrace._src.core.tensor import EagerTensor, Operators, SymbolicTensor, Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import as_indices
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.rank_rules import FLAT
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import constant as from_array
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import (
    Size,
    as_axis,
    as_size,
    as_sizes,
    broadcast_sizes,
    dims,
    is_known,
    is_natural,
    larger,
    leads,
    product,
    static_ints,
    step_count,
)
from tailrace._src.values.indexed_slices import IndexedSlices
from tailrace._src.values.type_spec import CompositeTensor

# The dtypes of `range`. Mixed arguments take the last of theirs.
_RANGE_DTYPES = (dtypes.int32, dtypes.int64, dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64)


def _optional_dtype(dtype: Any) -> DType | None:
    return None if dtype is None else as_dtype(dtype)


@uses(Use.TEXT)
@shortcut(shortcuts.constant)
def constant(value: Any, dtype: Any = None, shape: Any = None, name: str | None = "Const") -> Tensor:
    """Make a tensor from a value. With `shape`, the value is reshaped, or repeated if it is one element."""
    if dtype is not None:
        dtype = as_dtype(dtype)
        if isinstance(value, Tensor) and value.dtype is not dtype:
            raise TypeError(f"Expected a tensor of dtype {dtype!r}, not {value.dtype!r}. Use `tf.cast`.")
    x = convert(value, dtype)
    if shape is None:
        return x
    sizes, count = static_ints(shape, "shape"), x.shape.num_elements()
    if count == math.prod(sizes):
        return ix.reshape(x, sizes)
    if count != 1:
        raise TypeError(f"A value of shape {x.shape} cannot fill a constant of shape {sizes}.")
    return ix.broadcast(ix.reshape(x, ()), sizes)


@uses(Use.TEXT)
def convert_to_tensor(
    value: Any, dtype: Any = None, dtype_hint: Any = None, name: str | None = None
) -> Tensor:
    """Return `value` as a tensor of `dtype`. A value with no dtype of its own takes the hint if it can."""
    tensor = convert(value, _optional_dtype(dtype), _optional_dtype(dtype_hint))
    is_captured = detours and context.builder is not None and type(tensor) is EagerTensor
    if is_captured and builds_graphs(sys._getframe(1).f_globals.get("__name__")):
        # Libraries cache results by the identity of a converted tensor. An eager one would give a graph the
        # results of eager calls, and leave the graph's own tensors behind for later calls.
        return ew.identity(tensor)
    return tensor


def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor or stands for one, as a variable does. NumPy arrays do not count."""
    # A Python number whose value the graph decides is still a Python number.
    return is_tensor_like(x) and not isinstance(x, numbers.Number)


def guarantee_const(input: Any, name: str | None = None) -> Tensor:
    """Return the same tensor. That it is constant is only a hint."""
    return convert(input)


def is_symbolic_tensor(tensor: Any) -> bool:
    """Whether this is a tensor of a graph that is being traced."""
    return type(tensor) is SymbolicTensor


def get_static_value(tensor: Any, partial: bool = False) -> Any:
    """Return the NumPy value of a tensor if it is known without running a graph, or else None.

    With `partial`, a partly known vector of sizes comes back with None for the unknown ones.
    """
    if not isinstance(tensor, Tensor):
        return None if is_tensor_like(tensor) else tensor
    if (value := static_value(tensor)) is not None:
        return value.copy() if value.ndim else value[()]
    if partial and tensor.dtype.is_integer and tensor.ndim == 1 and tensor.shape.is_fully_defined():
        return np.array([n if is_known(n) else None for n in as_sizes(tensor)], object)
    return None


@uses(Use.TEXT)
def identity(input: Any, name: str | None = None) -> Any:
    """Return a new tensor with the same value. For a variable, that is a snapshot."""
    if isinstance(input, (IndexedSlices, CompositeTensor)):
        return nest.map_structure(lambda x: x if x is None else identity(x), input, expand_composites=True)
    return ew.identity(convert(input))


def identity_n(input: Any, name: str | None = None) -> list[Tensor]:
    """Return `identity` of each tensor in a list."""
    return [identity(x) for x in input]


def _one(dtype: DType) -> Tensor:
    if dtype.kind not in "biufc":
        raise TypeError(f"There is no one of dtype {dtype.name}.")
    return from_array(np.array(1, dtype.numpy), dtype)


@shortcut(shortcuts.zeros)
@op(shape=1)
def zeros(shape: Any, dtype: Any = dtypes.float32, name: str | None = None, layout: None = None) -> Tensor:
    """Return a tensor of zeros."""
    return ix.zeros(as_sizes(shape), as_dtype(dtype))


@shortcut(shortcuts.ones)
@op(shape=1)
def ones(shape: Any, dtype: Any = dtypes.float32, name: str | None = None, layout: None = None) -> Tensor:
    """Return a tensor of ones."""
    return ix.broadcast(_one(as_dtype(dtype)), as_sizes(shape))


def _scalar(x: Tensor, name: str, what: str) -> Tensor:
    if x._type.shape not in (None, ()):
        raise rejection(ShapeError(f"`{what}` must be a scalar, not of shape {x.shape}"), name)
    return ix.refine(x, ())


@uses(Use.TEXT)
@shortcut(shortcuts.fill)
@op(dims=1, value=0)
def fill(dims: Any, value: Any, name: str | None = None, layout: None = None) -> Tensor:
    """Return a tensor of shape `dims` in which every element is a scalar `value`."""
    return ix.broadcast(_scalar(convert(value), "fill", "value"), as_sizes(dims))


@shortcut(shortcuts.zeros_like)
@op
def zeros_like(input: Any, dtype: Any = None, name: str | None = None, layout: None = None) -> Tensor:
    """Return zeros of the shape of `input`, and by default of its dtype."""
    x = convert(input)
    return ix.zeros(dims(x), _optional_dtype(dtype) or x.dtype)


@shortcut(shortcuts.ones_like)
@op
def ones_like(input: Any, dtype: Any = None, name: str | None = None, layout: None = None) -> Tensor:
    """Return ones of the shape of `input`, and by default of its dtype."""
    x = convert(input)
    return ix.broadcast(_one(_optional_dtype(dtype) or x.dtype), dims(x))


@op(num_rows=0, num_columns=0, batch_shape=1)
def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Return an identity matrix, or a batch of them."""
    if isinstance(num_rows, float) or isinstance(num_columns, float):
        raise TypeError("`num_rows` and `num_columns` must be integers.")
    rows = as_size(num_rows)
    columns = rows if num_columns is None else as_size(num_columns)
    diagonal = ew.equal(ix.insert_axes(ix.iota(rows), [1]), ix.iota(columns))
    batch = () if batch_shape is None else as_sizes(batch_shape)
    return ix.broadcast(ew.cast(diagonal, as_dtype(dtype)), (*batch, rows, columns))


def _range_length(start: Tensor, limit: Tensor, delta: Tensor) -> Size:
    values = [static_value(x) for x in (start, limit, delta)]
    bounds: list[Any] = [start, limit, delta]
    for i, value in enumerate(values):
        if value is not None:
            bounds[i] = value[()] if start.dtype.is_floating else int(value)
    first, last, step = bounds
    problem = "`delta` must not be zero, and must lead from `start` towards `limit`"
    if all(value is not None for value in values):
        if not leads(first, last, step):
            raise rejection(ShapeError(f"{problem}: got {first}, {last} and {step}"), "range")
        with np.errstate(all="ignore"):
            length = -((first - last) // step) if start.dtype.is_integer else np.ceil((last - first) / step)
        if not length < 2**63:
            raise rejection(ShapeError(f"there are too many steps of {step} from {first} to {last}"), "range")
        return int(length)
    if start.dtype.is_floating:
        span = require(convert(last - first), leads(first, last, step), f"range: {problem}")
        return ew.cast(ew.ceil(span / delta), dtypes.int64)
    if start.dtype is dtypes.uint64:
        # These do not fit in a size, but their span cannot overflow.
        span = require(limit - start, leads(start, limit, delta), f"range: {problem}")
        return ew.cast(span // delta, dtypes.int64) + ew.cast(span % delta > 0, dtypes.int64)
    first, last, step = map(as_size, (first, last, step))
    if is_known(first, 0) and is_known(step, 1):
        return require(last, is_natural(last) or last >= 0, f"range: {problem}")
    # Every division waits for the check, so that a zero step is reported as that.
    ok = leads(first, last, step)
    if is_known(step) and step:
        return require(convert(step_count(first, last, step)), ok, f"range: {problem}")
    return step_count(first, last, require(convert(step, dtypes.int64), ok, f"range: {problem}"))


@shortcut(shortcuts.range_)
def range_(
    start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = "range"
) -> Tensor:
    """Return the numbers from `start` in steps of `delta`, short of `limit`. One argument is the limit."""
    if limit is None:
        start, limit = 0, start
    dtype = _optional_dtype(dtype)
    given = [convert(x, None if isinstance(x, Tensor) else dtype) for x in (start, limit, delta)]
    given = [ix.reshape(x, ()) if x._type.shape == (1,) else x for x in given]
    for found in [dtype] if dtype else [x.dtype for x in given]:
        if found not in _RANGE_DTYPES and not (dtype and found.is_integer):
            raise rejection(DTypeError(f"{found.name} is not supported"), "range")
    dtype = dtype or max((x.dtype for x in given), key=_RANGE_DTYPES.index)
    start, limit, delta = (
        _scalar(ew.cast(x, dtype), "range", what) for x, what in zip(given, ("start", "limit", "delta"))
    )
    result = ix.iota(_range_length(start, limit, delta), dtype)
    if static_value(delta) != 1:
        result = result * delta
    if static_value(start) != 0:
        result = result + start
    if dtype.is_floating:
        result = ew.stop_gradient(result)
    if type(result) is SymbolicTensor:
        # A `for` loop counts with these, and the tensor is never made.
        result._facts["range"] = (start, limit, delta)
    return result


@op(num=0)
def linspace(start: Any, stop: Any, num: Any, name: str | None = None, axis: Any = 0) -> Tensor:
    """Return `num` evenly spaced values from `start` to `stop`, both included, along a new axis."""
    start = convert(start)
    stop, count = convert(stop, start.dtype), as_size(num)
    shape = broadcast_sizes(dims(start), dims(stop))
    axis = as_axis(axis, len(shape) + 1, "linspace")
    start, stop = (ix.insert_axes(ix.broadcast(x, shape), [axis]) for x in (start, stop))
    gaps = larger(count - 1, 1)
    delta = (stop - start) / ew.cast(convert(gaps), start.dtype)
    start, stop = ew.cast(start, delta.dtype), ew.cast(stop, delta.dtype)
    index = ix.insert_axes(ix.iota(count), [i for i in range(len(shape) + 1) if i != axis])
    # The ends are exact, whatever the rounding between them.
    inner = ew.select(index == gaps, stop, start + delta * ew.cast(index, delta.dtype))
    return ew.select(index == 0, start, inner)


@op(args=FLAT)
def meshgrid(*args: Any, indexing: str = "xy", name: str | None = "meshgrid") -> list[Tensor]:
    """Spread each of N vectors over an N-dimensional grid. "xy" swaps the first two axes; "ij" does not."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"`indexing` must be 'xy' or 'ij', got {indexing!r}.")
    vectors = [convert(x) for x in args]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = [product(dims(vectors[axis])) for axis in axes]
    return [
        ix.broadcast(ix.reshape(x, [n if i == axis else 1 for i, n in enumerate(shape)]), shape)
        for x, axis in zip(vectors, axes)
    ]


@shortcut(shortcuts.one_hot)
@op(depth=0, on_value=0, off_value=0, axis=0)
def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: Any = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """Add an axis of size `depth`, with `on_value` (1) at each index and `off_value` (0) elsewhere.

    An index that is out of range gives only `off_value`.
    """
    indices, dtype = as_indices(indices), _optional_dtype(dtype)
    if not indices.dtype.is_integer:
        raise rejection(DTypeError(f"indices must be integers, not {indices.dtype.name}"), "one_hot")
    on, off = (None if x is None else convert(x, None, dtype) for x in (on_value, off_value))
    found = {x.dtype for x in (on, off) if x is not None} | ({dtype} if dtype else set())
    if len(found) > 1:
        names = " and ".join(sorted(each.name for each in found))
        raise TypeError(f"`on_value`, `off_value` and `dtype` must agree, got {names}.")
    dtype = found.pop() if found else dtypes.float32
    on = _one(dtype) if on is None else _scalar(on, "one_hot", "on_value")
    off = ix.zero(dtype) if off is None else _scalar(off, "one_hot", "off_value")
    rank = rank_of(indices) + 1
    axis = as_axis(-1 if axis is None else axis, rank, "one_hot")
    indices = indices if indices.dtype is dtypes.int32 else ew.cast(indices, dtypes.int64)
    classes = ix.insert_axes(ix.iota(as_size(depth), indices.dtype), range(1, rank - axis))
    hot = ew.equal(ix.insert_axes(indices, [axis]), classes)
    return ew.select(hot, ew.stop_gradient(on), ew.stop_gradient(off))


@op(maxlen=0)
def sequence_mask(
    lengths: Any, maxlen: Any = None, dtype: Any = dtypes.bool_, name: str | None = None
) -> Tensor:
    """Add a last axis of size `maxlen`, by default the longest length, that is true before each length."""
    lengths = convert(lengths)
    if lengths.dtype.is_floating and maxlen is None:
        lengths = ew.ceil(lengths)
    lengths = ew.cast(lengths, dtypes.int64)
    if maxlen is None:
        maxlen = ew.maximum(reduce(lengths, range(rank_of(lengths)), "maximum"), 0)
    elif type(maxlen) is not int:
        maxlen = convert(maxlen)
        if rank_of(maxlen):
            raise ValueError(f"`maxlen` must be a scalar, not of shape {maxlen.shape}.")
        maxlen = ew.cast(maxlen, dtypes.int64)
    mask = ix.iota(as_size(maxlen)) < ix.insert_axes(lengths, [rank_of(lengths)])
    return ew.cast(mask, as_dtype(dtype))


TensorLike = Operators | int | float | complex | str | bytes | tuple | list | np.ndarray | np.generic  # type: ignore[type-arg]

EXPORTS = {
    "TensorLike": "types.experimental.TensorLike",
    "guarantee_const": "guarantee_const",
    "constant": "constant",
    "convert_to_tensor": "convert_to_tensor",
    "is_tensor": "is_tensor",
    "is_symbolic_tensor": "is_symbolic_tensor",
    "get_static_value": "get_static_value",
    "identity": "identity",
    "identity_n": "identity_n",
    "zeros": "zeros",
    "ones": "ones",
    "fill": "fill",
    "zeros_like": "zeros_like",
    "ones_like": "ones_like",
    "eye": "eye linalg.eye",
    "range_": "range",
    "linspace": "linspace",
    "meshgrid": "meshgrid",
    "one_hot": "one_hot",
    "sequence_mask": "sequence_mask",
}
