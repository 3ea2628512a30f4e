"""Functions that join tensors and cut them apart."""

from __future__ import annotations

import itertools
from typing import Any

from tailrace._src.api.array import joining
from tailrace._src.api.numpy.axes import along, as_axis
from tailrace._src.api.numpy.promotion import asarray, promote
from tailrace._src.api.numpy.shaping import atleast_1d, atleast_2d, atleast_3d, ravel
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import is_tensor_like
from tailrace._src.primitives.sizes import as_sizes, static_ints


def _parts(arrays: Any) -> list[Tensor]:
    if not (parts := list(arrays)):
        raise ValueError("At least one array is needed.")
    return promote(*parts)


def concatenate(arys: Any, axis: int | None = 0) -> Tensor:
    """Join along an axis. With None, the parts are flattened first."""
    if axis is not None and hasattr(type(arys), "_concatenated"):
        # Only the graph knows how long this list is.
        return joining.concat(arys, axis)
    parts = _parts(arys)
    return joining.concat([ravel(x) for x in parts], 0) if axis is None else joining.concat(parts, axis)


def append(arr: Any, values: Any, axis: int | None = None) -> Tensor:
    """Join two tensors."""
    return concatenate([asarray(arr), asarray(values)], axis)


def stack(arrays: Any, axis: int = 0) -> Tensor:
    """Join along a new axis."""
    return joining.stack(asarray(arrays) if is_tensor_like(arrays) else _parts(arrays), axis)


@op
def hstack(tup: Any) -> Tensor:
    """Join along the second axis, or vectors along their only one."""
    parts = [atleast_1d(x) for x in _parts(tup)]
    return concatenate(parts, 0 if rank_of(parts[0]) == 1 else 1)


def vstack(tup: Any) -> Tensor:
    """Join along the first axis. Vectors are rows."""
    return concatenate([atleast_2d(x) for x in _parts(tup)])


def dstack(tup: Any) -> Tensor:
    """Join along the third axis."""
    return concatenate([atleast_3d(x) for x in _parts(tup)], 2)


@op
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """Cut into a number of equal parts, or at the given indices."""
    x = asarray(ary)
    axis = as_axis(axis, rank_of(x))
    if not rank_of(asarray(indices_or_sections)):
        return joining.split(x, static_ints(indices_or_sections, "indices_or_sections")[0], axis)
    cuts = [None, *as_sizes(indices_or_sections), None]
    return [along(x, axis, slice(start, stop)) for start, stop in itertools.pairwise(cuts)]


@op
def hsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    """Cut along the second axis, or a vector along its only one."""
    x = asarray(ary)
    return split(x, indices_or_sections, 0 if rank_of(x) == 1 else 1)


def vsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    """Cut along the first axis."""
    return split(ary, indices_or_sections, 0)


def dsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    """Cut along the third axis."""
    return split(ary, indices_or_sections, 2)


EXPORTS = {
    "append": "experimental.numpy.append",
    "concatenate": "experimental.numpy.concatenate",
    "dsplit": "experimental.numpy.dsplit",
    "dstack": "experimental.numpy.dstack",
    "hsplit": "experimental.numpy.hsplit",
    "hstack": "experimental.numpy.hstack",
    "split": "experimental.numpy.split",
    "stack": "experimental.numpy.stack",
    "vsplit": "experimental.numpy.vsplit",
    "vstack": "experimental.numpy.vstack",
}
