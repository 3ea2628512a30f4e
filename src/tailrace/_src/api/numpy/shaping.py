"""Functions that rearrange the elements of one tensor."""

from __future__ import annotations

from typing import Any

import numpy as np

from tailrace._src.api.array import creation, gathering, joining, shaping
from tailrace._src.api.control.control_flow import switch_case
from tailrace._src.api.linalg import structure
from tailrace._src.api.numpy.axes import as_axes, as_axis, moved, with_rank
from tailrace._src.api.numpy.promotion import asarray
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import (
    Size,
    as_size,
    as_sizes,
    broadcast_sizes,
    dim,
    dims,
    is_known,
    static_ints,
    total,
)


def shape(a: Any) -> Any:
    """Return the shape: a `TensorShape` if it is known while tracing, and otherwise a tensor."""
    x = asarray(a)
    return x.shape if x.shape.is_fully_defined() else shaping.shape(x)


def ndim(a: Any) -> Any:
    """Return the rank: an integer if it is known while tracing, and otherwise a tensor."""
    x = asarray(a)
    return shaping.rank(x) if x.ndim is None else x.ndim


def size(x: Any, axis: int | None = None) -> Any:
    """Return the number of elements, or an axis's: an integer if it is known, and otherwise a tensor."""
    x = asarray(x)
    if axis is not None:
        return dim(x, as_axis(axis, rank_of(x)))
    return np.int64(x.shape.num_elements()) if x.shape.is_fully_defined() else shaping.size(x)


@op
def reshape(a: Any, newshape: Any, order: str = "C") -> Tensor:
    """Give the elements another shape. With `order="F"` the first axis varies fastest."""
    if order not in ("C", "F"):
        raise ValueError(f"`order` must be 'C' or 'F', not {order!r}.")
    if isinstance(newshape, (list, tuple)):
        # As in TensorFlow, a tensor among the sizes is cast.
        newshape = [
            ew.cast(n, dtypes.int64) if isinstance(n, Tensor) and n.dtype.is_floating else n for n in newshape
        ]
    if order == "F":
        return transpose(reshape(transpose(a), as_sizes(newshape)[::-1]))
    return shaping.reshape(asarray(a), as_sizes(newshape))


def ravel(a: Any) -> Tensor:
    """Return the elements as a vector."""
    return shaping.reshape(asarray(a), [-1])


def flatten(a: Any, order: str = "C") -> Tensor:
    """Return the elements as a vector. With `order="F"` the first axis varies fastest."""
    return reshape(a, -1, "C" if order in ("A", "K") else order)


@op
def expand_dims(a: Any, axis: Any) -> Tensor:
    """Insert one axis of size 1, or several."""
    x = asarray(a)
    axes = as_axes(axis, rank_of(x) + len(static_ints(axis, "axis")))
    if len(set(axes)) < len(axes):
        raise ValueError(f"An axis is repeated in {axis}.")
    return ix.insert_axes(x, sorted(axes))


@op
def squeeze(a: Any, axis: Any = None) -> Tensor:
    """Remove some axes of size 1, or all of them."""
    x = asarray(a)
    if axis is None:
        return shaping.squeeze(x)
    axes = as_axes(axis, rank_of(x))
    for i in axes:
        if x.shape[i] not in (1, None):
            raise ValueError(
                f"Cannot squeeze axis={i}, because the dimension is not 1: the shape is {x.shape}."
            )
    return shaping.squeeze(x, axes) if axes else x


def _one_or_all(results: list[Tensor]) -> Any:
    return results[0] if len(results) == 1 else results


@op
def atleast_1d(*arys: Any) -> Any:
    """Make scalars into vectors."""
    return _one_or_all([with_rank(asarray(a), 1) for a in arys])


@op
def atleast_2d(*arys: Any) -> Any:
    """Make scalars and vectors into rows."""
    return _one_or_all([with_rank(asarray(a), 2) for a in arys])


@op
def atleast_3d(*arys: Any) -> Any:
    """Make scalars and vectors into rows, and give matrices a last axis."""
    return _one_or_all([x[..., None] if rank_of(x) == 2 else x for x in map(atleast_2d, arys)])


def broadcast_to(array: Any, shape: Any) -> Tensor:
    """Repeat along new axes and those of size 1."""
    return shaping.broadcast_to(asarray(array), [shape] if isinstance(shape, (int, np.integer)) else shape)


@op
def broadcast_arrays(*args: Any) -> list[Tensor]:
    """Broadcast tensors to one shape."""
    arrays = [asarray(a) for a in args]
    common = broadcast_sizes((), *map(dims, arrays))
    return [shaping.broadcast_to(x, common) for x in arrays]


@op
def transpose(a: Any, axes: Any = None) -> Tensor:
    """Put the axes in another order, by default the reverse."""
    x = asarray(a)
    return shaping.transpose(x, None if axes is None else as_axes(axes, rank_of(x)))


@op
def moveaxis(a: Any, source: Any, destination: Any) -> Tensor:
    """Move some axes, and keep the order of the others."""
    return moved(asarray(a), source, destination)


@op
def swapaxes(a: Any, axis1: int, axis2: int) -> Tensor:
    """Exchange two axes."""
    x = asarray(a)
    first, second = as_axes([axis1, axis2], rank_of(x))
    return transpose(x, [{first: second, second: first}.get(i, i) for i in range(rank_of(x))])


@op
def flip(m: Any, axis: Any = None) -> Tensor:
    """Reverse some axes, or all."""
    x = asarray(m)
    return joining.reverse(x, as_axes(axis, rank_of(x)))


def flipud(m: Any) -> Tensor:
    """Reverse the first axis."""
    return flip(m, 0)


def fliplr(m: Any) -> Tensor:
    """Reverse the second axis."""
    return flip(m, 1)


@op
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Tensor:
    """Turn by `k` right angles, from the first of two axes towards the second."""
    x = asarray(m)
    if rank_of(x) < 2:
        raise ValueError(f"Input array must have at least 2 dimensions. Received: array.ndim={rank_of(x)}")
    if len(axes) != 2 or len(set(as_axes(axes, rank_of(x)))) != 2:
        raise ValueError(f"Invalid axes: {axes}. Axes must be a tuple of two different dimensions.")

    def turned(count: int) -> Tensor:
        return swapaxes(flip(turned(count - 1), axes[1]), *axes) if count else x

    if is_known(turns := as_size(k) % 4):
        return turned(turns)
    result: Tensor = switch_case(asarray(turns, dtypes.int32), [lambda n=n: turned(n) for n in range(4)])
    return result


@op
def roll(a: Any, shift: Any, axis: Any = None) -> Tensor:
    """Shift along axes, or in the order of `ravel`. What leaves at one end comes in at the other."""
    x, shifts = asarray(a), as_sizes(shift)
    if axis is None:
        return ix.reshape(joining.roll(ravel(x), total(shifts), 0), dims(x))
    axes = as_axes(axis, rank_of(x))
    count = max(len(shifts), len(axes))
    return joining.roll(x, list(shifts) * (count // len(shifts)), axes * (count // len(axes)))


@op
def tile(a: Any, reps: Any) -> Tensor:
    """Repeat the whole along each axis."""
    counts = as_sizes(reps)
    x = with_rank(asarray(a), len(counts))
    return joining.tile(x, [1] * (rank_of(x) - len(counts)) + list(counts))


def repeat(a: Any, repeats: Any, axis: int | None = None) -> Tensor:
    """Repeat each element."""
    return joining.repeat(asarray(a), repeats, axis)


def _margins(pad_width: Any, rank: int) -> list[tuple[Size, ...]]:
    """One number serves both ends, and one pair all axes."""
    if isinstance(pad_width, (list, tuple)) and all(isinstance(pair, (list, tuple)) for pair in pad_width):
        pairs = [as_sizes(pair) * 2 if len(pair) == 1 else as_sizes(pair) for pair in pad_width]
        return pairs * rank if len(pairs) == 1 else pairs
    return [as_sizes(pair) for pair in broadcast_to(pad_width, [rank, 2])]


@op
def pad(array: Any, pad_width: Any, mode: str, constant_values: Any = 0) -> Tensor:
    """Add margins. `mode` is "constant", "edge", "reflect", "symmetric" or "wrap"."""
    x = asarray(array)
    pairs = _margins(pad_width, rank_of(x))
    if mode == "constant":
        return joining.pad(x, [list(p) for p in pairs], constant_values=asarray(constant_values, x.dtype))
    if len(pairs) != rank_of(x) or any(is_known(n) and n < 0 for pair in pairs for n in pair):
        raise ValueError(
            f"`pad_width` must give each of {rank_of(x)} axes margins of 0 or more: {pad_width}."
        )
    for axis, (low, high) in enumerate(pairs):
        if not (is_known(low, 0) and is_known(high, 0)):
            count = dim(x, axis)
            places = creation.range_(-low, count + high, dtype=dtypes.int64)
            x = gathering.gather(x, folded(places, count, mode), axis=axis)
    return x


def folded(places: Tensor, count: Any, mode: str) -> Tensor:
    """Bring places outside an axis back into it, in one of `np.pad`'s ways."""
    count = asarray(count, places.dtype)
    if mode == "edge":
        return ew.minimum(ew.maximum(places, 0), count - 1)
    if mode == "wrap":
        return ew.floormod(places, count)
    if mode not in ("reflect", "symmetric"):
        raise ValueError(f"Unknown padding mode {mode!r}.")
    repeated = int(mode == "symmetric")
    period = ew.maximum(2 * (count - 1 + repeated), 1)
    return ew.minimum(places % period, period - repeated - places % period)


@op
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """Return a diagonal of two axes, as the last axis."""
    x = moved(asarray(a), [axis1, axis2], [-2, -1])
    (offset,) = static_ints(offset, "offset")
    return structure.diag_part(x[..., max(-offset, 0) :, max(offset, 0) :])


@op
def diag(v: Any, k: int = 0) -> Tensor:
    """Return a diagonal of a matrix, or make a matrix with a vector on a diagonal."""
    x = asarray(v)
    if rank_of(x) not in (1, 2):
        raise ValueError(f"`x` must be 1d or 2d. Received: x.shape={x.shape}")
    if rank_of(x) == 2:
        return diagonal(x, k)
    (k,) = static_ints(k, "k")
    up, down = max(k, 0), max(-k, 0)
    return pad(structure.diag(x), [(down, up), (up, down)], "constant")


def diagflat(v: Any, k: int = 0) -> Tensor:
    """Make a matrix with all the elements on a diagonal."""
    return diag(ravel(v), k)


EXPORTS = {
    "atleast_1d": "experimental.numpy.atleast_1d",
    "atleast_2d": "experimental.numpy.atleast_2d",
    "atleast_3d": "experimental.numpy.atleast_3d",
    "broadcast_arrays": "experimental.numpy.broadcast_arrays",
    "broadcast_to": "experimental.numpy.broadcast_to",
    "diag": "experimental.numpy.diag",
    "diagflat": "experimental.numpy.diagflat",
    "diagonal": "experimental.numpy.diagonal",
    "expand_dims": "experimental.numpy.expand_dims",
    "flatten": "experimental.numpy.flatten",
    "flip": "experimental.numpy.flip",
    "fliplr": "experimental.numpy.fliplr",
    "flipud": "experimental.numpy.flipud",
    "moveaxis": "experimental.numpy.moveaxis",
    "ndim": "experimental.numpy.ndim",
    "pad": "experimental.numpy.pad",
    "ravel": "experimental.numpy.ravel",
    "repeat": "experimental.numpy.repeat",
    "reshape": "experimental.numpy.reshape",
    "roll": "experimental.numpy.roll",
    "rot90": "experimental.numpy.rot90",
    "shape": "experimental.numpy.shape",
    "size": "experimental.numpy.size",
    "squeeze": "experimental.numpy.squeeze",
    "swapaxes": "experimental.numpy.swapaxes",
    "tile": "experimental.numpy.tile",
    "transpose": "experimental.numpy.transpose",
}
