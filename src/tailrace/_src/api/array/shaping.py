"""Reading shapes, and giving the same elements another one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tailrace._src.api.array import shortcuts
from tailrace._src.core import dtypes, types
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.dtypes import DType, as_dtype
from tailrace._src.core.errors import DTypeError, NotStaticError, ShapeError
from tailrace._src.core.shapes import TensorShape, shape_of
from tailrace._src.core.shortcuts import shortcut
from tailrace._src.core.tensor import SymbolicTensor, Tensor, rank_of, static_dims
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.rank_rules import FLAT, length_of, rank_like, sizes_of
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert, convert_all
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import (
    Size,
    as_axis,
    as_sizes,
    broadcast_sizes,
    choose,
    dims,
    expect,
    is_known,
    is_natural,
    larger,
    product,
    static_ints,
)
from tailrace._src.values.gradients import new_source


def index_dtype(dtype: Any, name: str) -> DType:
    """Convert the dtype that is asked of sizes or indices. None is int32."""
    found = dtypes.int32 if dtype is None else as_dtype(dtype)
    if found is not dtypes.int32 and found is not dtypes.int64:
        raise rejection(DTypeError(f"the result must be int32 or int64, not {found.name}"), name)
    return found


@op(result=1)
def shape(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    """Return the dimensions as a vector. Unlike `x.shape`, it has every one when the graph runs."""
    return ix.size_tensor(dims(convert(input)), index_dtype(out_type, "shape"))


def shape_n(input: Any, out_type: Any = dtypes.int32, name: str | None = None) -> list[Tensor]:
    """Return the shape of each tensor in a list."""
    return [shape(x, out_type) for x in input]


@op(result=())
def size(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    """Return the number of elements."""
    count, dtype = product(dims(convert(input))), as_dtype(out_type or dtypes.int32)
    if not is_known(count) and dtype.is_integer and dtype.size < 8:
        message = f"{{}} does not fit in {dtype.name}. Pass `out_type=tf.int64`."
        count = expect(count, count <= dtype.max, "size", message, count)
    return ix.size_tensor(count, dtype)


@op(result=())
def rank(input: Any, name: str | None = None) -> Tensor:
    """Return the number of dimensions."""
    return ix.size_tensor(rank_of(convert(input)), dtypes.int32)


def _missing_size(old: Sequence[Size], others: Sequence[Size]) -> Size:
    """Return the size that -1 stands for beside `others`. If one of those is 0, zeros do not count."""
    left, divisors = list(old), []
    for n in others:
        # Cancelling keeps the result static in `reshape(x, [shape(x)[0], -1])`.
        same = [i for i, m in enumerate(left) if m is n]
        if same and not is_known(n):
            del left[same[0]]
        else:
            divisors.append(n)

    def without_zeros(sizes: Sequence[Size]) -> Size:
        if all(is_known(n) and n for n in sizes) or all(is_known(n) and n for n in others):
            return product(sizes)
        return choose(product(others) == 0, product([larger(n, 1) for n in sizes]), product(sizes))

    divisor = product(divisors)
    if is_known(divisor) and divisor > 0:
        known = math.prod(n for n in left if is_known(n))
        if known and not known % divisor:
            return without_zeros([known // divisor, *(n for n in left if not is_known(n))])
        return without_zeros(left) // divisor
    return without_zeros(left) // product([larger(n, 1) for n in divisors])


@shortcut(shortcuts.reshape)
def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    """Give the elements another shape. One size may be -1, and is then worked out from the others."""
    if type(tensor) is SymbolicTensor:
        tensor = tensor._facts.get("same elements", tensor)
    return _reshape(tensor, shape)


@op(tensor=FLAT, shape=1)
def _reshape(tensor: Any, shape: Any) -> Tensor:
    x, sizes = convert(tensor), as_sizes(shape)
    open_ = [i for i, n in enumerate(sizes) if is_known(n, -1)]
    if len(open_) > 1:
        raise rejection(ShapeError(f"only one size may be -1, not both {open_[0]} and {open_[1]}"), "reshape")
    resolved = list(sizes)
    for i in open_ or [i for i, n in enumerate(sizes) if not is_known(n) and not is_natural(n)]:
        missing = _missing_size(dims(x), sizes[:i] + sizes[i + 1 :])
        if not open_ and is_known(missing) and missing > 0:
            # No other value can be right, so the result's shape is static.
            ok = (sizes[i] == -1) | (sizes[i] == missing)
            x = expect(x, ok, "reshape", "size {} must be {} or -1", sizes[i], missing)
            resolved[i] = missing
        else:
            resolved[i] = choose(sizes[i] == -1, missing, sizes[i])
    if open_ and all(map(is_known, (*dims(x), *sizes))) and math.prod(resolved) != math.prod(dims(x)):
        raise rejection(ShapeError(f"cannot reshape {x.shape} to {sizes}"), "reshape")
    return ix.reshape(x, resolved)


@shortcut(shortcuts.expand_dims)
@op(axis=0)
def expand_dims(input: Any, axis: Any, name: str | None = None) -> Tensor:
    """Insert a dimension of size 1."""
    x = convert(input)
    return ix.insert_axes(x, [as_axis(axis, rank_of(x) + 1, "expand_dims")])


@shortcut(shortcuts.squeeze)
@op
def squeeze(input: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """Remove the given dimensions of size 1, or all of them."""
    x = convert(input)
    sizes = dims(x)
    axes = [] if axis is None else [as_axis(a, len(sizes), "squeeze") for a in static_ints(axis, "axis")]
    if not axes:
        if None in static_dims(x):
            raise NotStaticError("Without `axis`, the rank of the result depends on unknown dimensions.")
        axes = [i for i, n in enumerate(sizes) if n == 1]
    for i in axes:
        x = expect(x, sizes[i] == 1, "squeeze", "cannot remove dimension {}, of size {}", i, sizes[i])
    return ix.reshape(x, [n for i, n in enumerate(sizes) if i not in axes])


@shortcut(shortcuts.transpose)
@op(a=length_of("perm"), result=rank_like("a"))
def transpose(a: Any, perm: Any = None, conjugate: bool = False, name: str | None = "transpose") -> Tensor:
    """Put axis `perm[i]` at position `i`. By default the axes are reversed."""
    x = convert(a)
    rank = rank_of(x)
    if perm is None:
        perm = range(rank - 1, -1, -1)
    else:
        perm = [as_axis(axis, rank, "transpose") for axis in static_ints(perm, "perm")]
    return ix.transpose(ew.conj(x) if conjugate and x.dtype.is_complex else x, perm)


@op(result=sizes_of("shape"))
def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """Repeat `input` along new leading dimensions and dimensions of size 1, to reach `shape`."""
    return new_source(ix.broadcast(convert(input), as_sizes(shape)), input)


def broadcast_static_shape(shape_x: Any, shape_y: Any) -> TensorShape:
    """Return the `TensorShape` that two others broadcast to."""
    try:
        return shape_of(types.broadcast_shapes(TensorShape(shape_x)._dims, TensorShape(shape_y)._dims))
    except ShapeError as error:
        raise ValueError(str(error)) from None


@op(result=1)
def broadcast_dynamic_shape(shape_x: Any, shape_y: Any) -> Tensor:
    """Return, as a vector, the shape that two vectors of sizes broadcast to."""
    vectors = convert_all([shape_x, shape_y])
    first, second = as_sizes(vectors[0]), as_sizes(vectors[1])
    dtype = dtypes.int64 if vectors[0].dtype is dtypes.int64 else dtypes.int32
    result = ix.size_tensor(broadcast_sizes(first, second), dtype)
    for m, n in zip(reversed(first), reversed(second)):
        ok = m is n or is_known(m, 1) or is_known(n, 1) or (m == n) | (m == 1) | (n == 1)
        result = expect(result, ok, "broadcast_dynamic_shape", "Incompatible shapes: sizes {} and {}", m, n)
    return result


def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Tensor:
    """Return `x` with more of its shape known while tracing. The claim is checked when the graph runs."""
    return new_source(ix.refine(convert(x), TensorShape(shape)._dims), x)


EXPORTS = {
    "shape": "shape",
    "shape_n": "shape_n",
    "size": "size",
    "rank": "rank",
    "reshape": "reshape",
    "expand_dims": "expand_dims",
    "squeeze": "squeeze",
    "transpose": "transpose",
    "broadcast_to": "broadcast_to",
    "broadcast_static_shape": "broadcast_static_shape",
    "broadcast_dynamic_shape": "broadcast_dynamic_shape",
    "ensure_shape": "ensure_shape",
}
