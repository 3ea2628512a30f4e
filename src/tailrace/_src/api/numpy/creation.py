"""Functions that make tensors."""

from __future__ import annotations

import math
from typing import Any

from tailrace._src.api.array import creation, shaping
from tailrace._src.api.math import elementary
from tailrace._src.api.numpy.axes import moved, with_rank
from tailrace._src.api.numpy.promotion import as_dtype, asarray, common_dtype, floating, promote
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import Size, as_size, as_sizes, broadcast_sizes, dim, dims, is_known


@op
def _with_rank(x: Tensor, least: int) -> Tensor:
    return with_rank(x, least)


def array(val: Any, dtype: Any = None, copy: bool = True, ndmin: int = 0) -> Tensor:
    """Like `asarray`, with at least `ndmin` axes. Tensors never change, so `copy` makes no difference."""
    x = asarray(val, dtype)
    return _with_rank(x, ndmin) if ndmin else x


def ascontiguousarray(a: Any, dtype: Any = None) -> Tensor:
    """Like `asarray`, with at least one axis."""
    return array(a, dtype, ndmin=1)


def copy(a: Any) -> Tensor:
    """Return a tensor with the same value."""
    return ew.identity(asarray(a))


@op
def zeros(shape: Any, dtype: Any = float) -> Tensor:
    """Make a tensor of zeros."""
    return creation.zeros(as_sizes(shape), as_dtype(dtype))


@op
def ones(shape: Any, dtype: Any = float) -> Tensor:
    """Make a tensor of ones."""
    return creation.ones(as_sizes(shape), as_dtype(dtype))


@op
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    """Broadcast a value to a shape."""
    return shaping.broadcast_to(asarray(fill_value, dtype), as_sizes(shape))


def zeros_like(a: Any, dtype: Any = None) -> Tensor:
    """Make zeros with the shape of `a`."""
    return creation.zeros_like(asarray(a), None if dtype is None else as_dtype(dtype))


def ones_like(a: Any, dtype: Any = None) -> Tensor:
    """Make ones with the shape of `a`."""
    return creation.ones_like(asarray(a), None if dtype is None else as_dtype(dtype))


@op
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Tensor:
    """Broadcast a value to the shape of `a`. Tensors have no `order` in memory and no subclasses."""
    x = asarray(a)
    return full(dims(x) if shape is None else shape, fill_value, x.dtype if dtype is None else dtype)


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Tensor:
    """Count from `start`, or from 0, up to but not including `stop`."""
    given = (0, start, step) if stop is None else (start, stop, step)
    if isinstance(step, (int, float)) and step == 0:
        raise ValueError("`step` must not be zero.")
    found = common_dtype(*given)
    first, last, stride = (asarray(x, dtypes.float64 if found.is_floating else dtypes.int64) for x in given)
    # `tf.range` refuses a stop that lies behind the start.
    last = ew.select(stride > 0, ew.maximum(first, last), ew.minimum(first, last))
    return asarray(creation.range_(first, last, stride), found if dtype is None else dtype)


@op
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = float,
    axis: int = 0,
) -> Any:
    """Make `num` evenly spaced numbers, and with `retstep` return their spacing too."""
    if is_known(count := as_size(num)) and count < 0:
        raise ValueError(f"`num` must be a non-negative integer. Received: num={num}")
    found = common_dtype(start, stop)
    follows_ends = found.kind in "fc" and (dtype is None or dtype is float)
    dtype = found if follows_ends else as_dtype(dtype)
    wide = dtypes.complex128 if found.is_complex else dtypes.float64
    start, stop = asarray(start, wide), asarray(stop, wide)
    gaps = asarray(count, dtypes.float64) - int(endpoint)
    step = (stop - start) / ew.cast(ew.maximum(gaps, 1), wide)
    counts = ix.iota(count, dtypes.float64)
    is_last = (counts == gaps) & (gaps > 0)
    values = ew.select(is_last, stop[..., None], start[..., None] + step[..., None] * ew.cast(counts, wide))
    values = ew.cast(moved(elementary.floor(values) if dtype.is_integer else values, -1, axis), dtype)
    return (values, ew.cast(ew.select(gaps > 0, step, math.nan), dtype)) if retstep else values


def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    """Raise `base` to evenly spaced powers."""
    powers = linspace(start, stop, num, endpoint, dtype=dtypes.float64, axis=axis)
    dtype = floating(promote(start, stop)[0]).dtype if dtype is None else dtype
    return asarray(asarray(base, float) ** powers, dtype)


@op
def geomspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Tensor:
    """Make numbers of which each is the same multiple of the one before."""
    wide = dtypes.complex128 if common_dtype(start, stop).is_complex else dtypes.float64
    start, stop = asarray(start, wide), asarray(stop, wide)
    span = ew.log(stop / start)
    values = start[..., None] * ew.exp(linspace(0, span, num, endpoint, dtype=wide, axis=-1))
    if endpoint:
        count = as_size(num)
        values = ew.select((ix.iota(count) == count - 1) & (count > 1), stop[..., None], values)
    return asarray(moved(values, -1, axis), dtype)


def _offsets(rows: Any, columns: Any) -> Tensor:
    """Return how far above the diagonal each cell of a matrix is."""
    columns = rows if columns is None else columns
    if common_dtype(rows, columns).is_floating:
        raise TypeError(f"A matrix's sizes must be integers. Received: {rows}, {columns}")
    return ix.iota(as_size(columns), dtypes.int32) - ix.iota(as_size(rows), dtypes.int32)[:, None]


def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Tensor:
    """Make a matrix with ones on the diagonal that is `k` above the main one."""
    return ew.cast(_offsets(N, M) == asarray(k, dtypes.int32), as_dtype(dtype))


def identity(n: Any, dtype: Any = float) -> Tensor:
    """Make an identity matrix."""
    return eye(n, dtype=dtype)


def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Tensor:
    """Make a matrix with ones on and below the diagonal that is `k` above the main one."""
    return ew.cast(_offsets(N, M) <= asarray(k, dtypes.int32), as_dtype(dtype))


def _lower(x: Tensor, k: Any) -> Tensor:
    if not rank_of(x):
        raise ValueError("A triangle needs at least one axis, but this is a scalar.")
    return tri(dims(x)[max(-2, -rank_of(x))], dims(x)[-1], k, dtypes.bool_)


@op
def tril(m: Any, k: Any = 0) -> Tensor:
    """Put zeros above a diagonal."""
    x = asarray(m)
    return ew.select(_lower(x, k), x, ix.zero(x.dtype))


@op
def triu(m: Any, k: Any = 0) -> Tensor:
    """Put zeros below a diagonal."""
    x = asarray(m)
    return ew.select(_lower(x, k - 1), ix.zero(x.dtype), x)


def open_grid(vectors: list[Tensor], places: list[int]) -> list[Tensor]:
    """Lay each vector along its own axis."""
    shapes: list[list[Size]] = [[-1 if axis == at else 1 for axis in range(len(places))] for at in places]
    return [shaping.reshape(x, shape) for x, shape in zip(vectors, shapes)]


@op
def meshgrid(*xi: Any, indexing: str = "xy", sparse: bool = False, copy: bool = True) -> list[Tensor]:
    """Make a grid of coordinates. With `sparse`, they are not broadcast."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"`indexing` must be 'xy' or 'ij', not {indexing!r}.")
    places = list(range(len(xi)))
    if indexing == "xy":
        places[:2] = places[:2][::-1]
    grids = open_grid([asarray(x) for x in xi], places)
    if sparse or not grids:
        return grids
    shape = broadcast_sizes(*map(dims, grids))
    return [ix.broadcast(x, shape) for x in grids]


@op
def vander(x: Any, N: Any = None, increasing: bool = False) -> Tensor:
    """Make a matrix whose columns are powers of a vector."""
    x = asarray(x)
    if rank_of(x) != 1:
        raise ValueError(f"`x` must be a vector, but has shape {x.shape}.")
    powers = ew.cast(ix.iota(dim(x, 0) if N is None else as_size(N)), x.dtype)
    return ew.power(x[:, None], powers if increasing else powers[::-1])


def diag_indices(n: Any, ndim: int = 2) -> tuple[Tensor, ...]:
    """Return the indices of the main diagonal."""
    if ndim < 0:
        raise ValueError(f"`ndim` must not be negative, got {ndim}.")
    return (ix.iota(as_size(n), dtypes.int32),) * ndim


EXPORTS = {
    "arange": "experimental.numpy.arange",
    "array": "experimental.numpy.array",
    "ascontiguousarray": "experimental.numpy.ascontiguousarray",
    "copy": "experimental.numpy.copy",
    "diag_indices": "experimental.numpy.diag_indices",
    "eye": "experimental.numpy.eye",
    "full": "experimental.numpy.full",
    "full_like": "experimental.numpy.full_like",
    "geomspace": "experimental.numpy.geomspace",
    "identity": "experimental.numpy.identity",
    "linspace": "experimental.numpy.linspace",
    "logspace": "experimental.numpy.logspace",
    "meshgrid": "experimental.numpy.meshgrid",
    "ones": "experimental.numpy.ones",
    "ones_like": "experimental.numpy.ones_like",
    "tri": "experimental.numpy.tri",
    "tril": "experimental.numpy.tril",
    "triu": "experimental.numpy.triu",
    "vander": "experimental.numpy.vander",
    "zeros": "experimental.numpy.empty experimental.numpy.zeros",
    "zeros_like": "experimental.numpy.empty_like experimental.numpy.zeros_like",
}
