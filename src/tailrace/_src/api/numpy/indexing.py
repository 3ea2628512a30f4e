"""Functions that pick and order elements, and NumPy's indexing with arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from tailrace._src.api.array import gathering, joining, sorting
from tailrace._src.api.numpy.axes import along, as_axis, moved
from tailrace._src.api.numpy.creation import open_grid
from tailrace._src.api.numpy.promotion import asarray, counting, promote, refuse, truths
from tailrace._src.api.numpy.shaping import atleast_1d, folded, ravel
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives import sizes
from tailrace._src.primitives.array import gather
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.values import slicing

_SORTS = (None, "quicksort", "mergesort", "heapsort", "stable")


def _as_indices(value: Any) -> Tensor:
    indices = asarray(value)
    if not indices.dtype.is_integer and not (isinstance(value, (list, tuple)) and 0 in indices.shape):
        raise IndexError(f"Indices must be integers, not {indices.dtype.name}.")
    return indices if indices.dtype is dtypes.int32 else ew.cast(indices, dtypes.int64)


def from_either_end(indices: Any, x: Tensor, axis: int) -> Tensor:
    """Count negative indices from the end of an axis. One that is too low stays, for the error to name."""
    places = _as_indices(indices)
    wrapped = places + asarray(sizes.dim(x, axis), places.dtype)
    return ew.select((places < 0) & (wrapped >= 0), wrapped, places)


@op
def take(a: Any, indices: Any, axis: int | None = None, out: None = None, mode: str = "clip") -> Tensor:
    """Pick along an axis. Indices outside it are clipped, wrapped, or with "raise" are an error."""
    refuse(out=out)
    if mode not in ("clip", "wrap", "raise"):
        raise ValueError(f"`mode` must be 'clip', 'wrap' or 'raise', not {mode!r}.")
    x = ravel(a) if axis is None else asarray(a)
    axis = as_axis(0 if axis is None else axis, rank_of(x))
    if mode == "raise":
        places = from_either_end(indices, x, axis)
    else:
        places = folded(_as_indices(indices), sizes.dim(x, axis), "edge" if mode == "clip" else mode)
    return gathering.gather(x, places, axis=axis)


@op
def take_along_axis(arr: Any, indices: Any, axis: int | None) -> Tensor:
    """Pick along an axis, with an index for each element of the result."""
    x, places = (ravel(arr), ravel(indices)) if axis is None else (asarray(arr), asarray(indices))
    if rank_of(x) != rank_of(places):
        raise ValueError(
            f"`x` and `indices` must have the same rank, not shapes {x.shape} and {places.shape}."
        )
    axis = as_axis(0 if axis is None else axis, rank_of(x))
    places = from_either_end(places, x, axis)
    shapes = [[1 if i == axis else n for i, n in enumerate(sizes.dims(y))] for y in (x, places)]
    common = sizes.broadcast_sizes(*shapes)
    x, places = (
        ix.broadcast(y, [*common[:axis], sizes.dim(y, axis), *common[axis + 1 :]]) for y in (x, places)
    )
    return gather.take_along(x, places, axis)


@op
def nonzero(a: Any) -> list[Tensor]:
    """Return the indices of the elements that are not zero: a vector for each axis."""
    return joining.unstack(gathering.where(atleast_1d(truths(a))), axis=1)


def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    """Take `x` where the condition holds and `y` elsewhere. Without them, this is `nonzero`."""
    if x is None and y is None:
        return nonzero(condition)
    if x is None or y is None:
        raise ValueError("`x1` and `x2` either both should be `None` or both should have non-None value.")
    x, y = promote(x, y)
    return gathering.where(truths(condition), x, y)


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Tensor:
    """Take each element from the first choice whose condition holds."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(
            f"Each of {len(choicelist)} choices needs a condition, but there are {len(condlist)}."
        )
    result, *choices = promote(default, *choicelist)
    for condition, choice in reversed(list(zip(condlist, choices))):
        result = where(condition, choice, result)
    return result


@op
def compress(condition: Any, a: Any, axis: int | None = None) -> Tensor:
    """Keep the slices for which a vector, which may be shorter than the axis, is true."""
    x, mask = ravel(a) if axis is None else atleast_1d(a), truths(condition)
    if rank_of(mask) != 1:
        raise ValueError(f"`condition` must be a vector, but has shape {mask.shape}.")
    axis = as_axis(0 if axis is None else axis, rank_of(x))
    return slicing.masked(along(x, axis, slice(sizes.dim(mask, 0))), mask, axis)


@op
def ix_(*args: Any) -> list[Tensor]:
    """Make vectors of indices or masks into indices that pick every combination."""
    vectors = [asarray(a) for a in args]
    if any(rank_of(x) != 1 for x in vectors):
        raise ValueError(f"Every argument must be a vector, but the shapes are {[x.shape for x in vectors]}.")
    indices = [nonzero(x)[0] if x.dtype is dtypes.bool_ else _as_indices(a) for x, a in zip(vectors, args)]
    return open_grid(indices, list(range(len(indices))))


def _check_sort(kind: str | None, order: None) -> None:
    refuse(order=order)
    if kind not in _SORTS:
        raise ValueError(f"`kind` must be one of {_SORTS}, not {kind!r}.")


def sort(a: Any, axis: int | None = -1, kind: str | None = "quicksort", order: None = None) -> Tensor:
    """Sort along an axis or, with None, all the elements."""
    _check_sort(kind, order)
    x = ravel(a) if axis is None else asarray(a)
    return ew.cast(sorting.sort(counting(x), -1 if axis is None else axis), x.dtype)


def argsort(a: Any, axis: int | None = -1, kind: str | None = "quicksort", order: None = None) -> Tensor:
    """Return the indices that sort. Every `kind` is stable."""
    _check_sort(kind, order)
    x = counting(ravel(a) if axis is None else atleast_1d(a))
    return ew.cast(sorting.argsort(x, -1 if axis is None else axis, stable=True), dtypes.int64)


def _is_array(part: Any) -> bool:
    """Whether a part of a key picks elements, where a scalar picks a slice."""
    if isinstance(part, (list, tuple, range)):
        return True
    if not isinstance(part, np.ndarray) and not is_tensor_like(part):
        return False
    # As in plain indexing, an integer tensor of unknown rank is taken for a scalar.
    return bool(len(part.shape) if isinstance(part, np.ndarray) else convert(part).ndim)


def _keeps_axes(part: Any) -> bool:
    return part is None or part is Ellipsis or isinstance(part, slice)


def getitem(a: Any, key: Any) -> Tensor:
    """Return `a[key]`, where the key may also have arrays of indices and masks."""
    is_several = isinstance(key, tuple) or (isinstance(key, list) and any(map(_keeps_axes, key)))
    parts = tuple(key) if is_several else (key,)
    if not any(map(_is_array, parts)):
        return slicing.getitem(a, parts if is_several else key)
    arrays = {i: _index_array(part) for i, part in enumerate(parts) if _is_array(part)}
    # Slices travel as lists, so that `op` finds the tensors in them.
    rest = [[p.start, p.stop, p.step] if isinstance(p, slice) else p for p in parts]
    return _picked(asarray(a), [arrays.get(i, part) for i, part in enumerate(rest)], tuple(arrays))


def _index_array(part: Any) -> Tensor:
    array = asarray(part)
    return array if array.dtype is dtypes.bool_ else _as_indices(part)


@op
def _picked(x: Tensor, parts: list[Any], places: tuple[int, ...]) -> Tensor:
    """Apply the rest of a key, and then the arrays at these places in it. A mask may cover several axes."""
    arrays = [parts[i] for i in places]
    widths = {i: rank_of(y) if y.dtype is dtypes.bool_ else 1 for i, y in zip(places, arrays)}
    used = sum(widths.get(i, part is not None and part is not Ellipsis) for i, part in enumerate(parts))
    if used > rank_of(x) or sum(part is Ellipsis for part in parts) > 1:
        raise IndexError(f"There are too many indices or ellipses for a tensor of shape {x.shape}.")
    key: list[Any] = []
    starts = []
    for i, part in enumerate(parts):
        if i in widths:
            starts.append(sum(map(_keeps_axes, key)))
        if i in widths or part is Ellipsis:
            key += [slice(None)] * widths.get(i, rank_of(x) - used)
        else:
            key.append(slice(*part) if type(part) is list else part)
    # The identity makes the gradient a tensor, and not a set of rows.
    x = ew.identity(slicing.getitem(x, tuple(key)))
    if len(arrays) == 1 and arrays[0].dtype is dtypes.bool_:
        return slicing.masked(x, arrays[0], starts[0])
    axes: list[int] = []
    indices = []
    for start, array in zip(starts, arrays):
        if array.dtype is dtypes.bool_:
            covered = sizes.dims(x)[start : start + rank_of(array)]
            found = nonzero(sizes.expect_same(array, covered, sizes.dims(array), "index", "the mask's sizes"))
        else:
            found = [from_either_end(array, x, start)]
        axes += range(start, start + len(found))
        indices += [ew.cast(each, dtypes.int64) for each in found]
    if axes[-1] - axes[0] < len(axes):
        return gather.gather(x, indices, axes[0])
    # As in NumPy, what arrays pick goes first if other axes stand between them.
    return gather.gather(moved(x, axes, range(len(axes))), indices)


EXPORTS = {
    "argsort": "experimental.numpy.argsort",
    "compress": "experimental.numpy.compress",
    "ix_": "experimental.numpy.ix_",
    "nonzero": "experimental.numpy.nonzero",
    "select": "experimental.numpy.select",
    "sort": "experimental.numpy.sort",
    "take": "experimental.numpy.take",
    "take_along_axis": "experimental.numpy.take_along_axis",
    "where": "experimental.numpy.where",
}
