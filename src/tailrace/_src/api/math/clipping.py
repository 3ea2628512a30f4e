"""Limiting values and norms."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tailrace._src.api.math.reductions import reduce_euclidean_norm, reduce_sum, squared_magnitude
from tailrace._src.autograph.runtime.absent_gradients import as_gradient, entries_of, from_entries
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.values.gradients import only_where, with_presence_of
from tailrace._src.values.indexed_slices import IndexedSlices


def _values(t: Any) -> Tensor:
    return convert(t.values if isinstance(t, IndexedSlices) else t)


def _with_values(t: Any, values: Tensor) -> Any:
    return IndexedSlices(values, t.indices, t.dense_shape) if isinstance(t, IndexedSlices) else values


def _check_unstretched(values: Tensor, clipped: Tensor) -> Tensor:
    if values._type.shape != clipped._type.shape and not values.shape.is_compatible_with(clipped.shape):
        raise ValueError(f"The limits must not broadcast the tensor from {values.shape} to {clipped.shape}.")
    return clipped


def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Any:
    """Move each element of a tensor or `IndexedSlices` into a range."""
    values = _values(t)
    clipped = ew.maximum(ew.minimum(values, clip_value_max), clip_value_min)
    return _with_values(t, _check_unstretched(values, clipped))


def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: str | None = None) -> Any:
    """Scale a tensor or `IndexedSlices` down, if need be, until its L2 norm along `axes` is `clip_norm`."""
    values = _values(t)
    norm = reduce_euclidean_norm(values, axes, keepdims=True)
    scaled = _check_unstretched(values, values * clip_norm)
    return _with_values(t, scaled / ew.maximum(norm, clip_norm))


def _as_list(t_list: Any) -> list[Any]:
    if entries := entries_of(t_list):
        return [only_where(as_gradient(t), flag) for flag, t in entries]
    if not isinstance(t_list, Sequence) or isinstance(t_list, str):
        raise TypeError(f"`t_list` must be a sequence of tensors, not {type(t_list).__name__}.")
    return list(map(as_gradient, t_list))


def global_norm(t_list: Sequence[Any], name: str | None = None) -> Tensor:
    """Return the L2 norm of several tensors or `IndexedSlices` taken together. None is skipped."""
    tensors = [_values(t) for t in _as_list(t_list) if t is not None]
    if not tensors:
        return convert(0.0)
    squares = [reduce_sum(x * x) for x in map(ew.widened, tensors)]
    return ew.cast(ew.sqrt(functools.reduce(ew.add, squares)), tensors[0].dtype)


def clip_by_global_norm(
    t_list: Sequence[Any], clip_norm: Any, use_norm: Any = None, name: str | None = None
) -> tuple[list[Any], Tensor]:
    """Scale tensors by one factor until their `global_norm` is at most `clip_norm`.

    Returns them with the norm that they had. If that is infinite, they all become NaN.
    """
    items = _as_list(t_list)
    norm = global_norm(items) if use_norm is None else convert(use_norm)
    limit = convert(clip_norm, norm.dtype)
    scale = ew.select(norm > limit, limit / ew.select(norm > limit, norm, 1), 1) + (norm - norm)
    clipped = []
    for t in items:
        values = None if t is None else _values(t)
        scaled = None if values is None else _with_values(t, values * ew.cast(scale, values.dtype))
        clipped.append(with_presence_of(t, scaled))
    if entries := entries_of(t_list):
        clipped = from_entries([(flag, t) for (flag, _), t in zip(entries, clipped)])
    return clipped, norm


def l2_normalize(
    x: Any, axis: Any = None, epsilon: Any = 1e-12, name: str | None = None, dim: Any = None
) -> Tensor:
    """Divide by the L2 norm along axes, or by `sqrt(epsilon)` if that is larger. `dim` is an old `axis`."""
    if axis is not None and dim is not None:
        raise ValueError("Give `axis` or `dim`, not both.")
    x = convert(x)
    wide = ew.widened(x)
    squares = reduce_sum(squared_magnitude(wide), axis if dim is None else dim, keepdims=True)
    floor = ew.widened(convert(epsilon, None, squares.dtype))
    return ew.cast(wide * ew.cast(1 / ew.sqrt(ew.maximum(squares, floor)), wide.dtype), x.dtype)


EXPORTS = {
    "clip_by_value": "clip_by_value",
    "clip_by_norm": "clip_by_norm",
    "clip_by_global_norm": "clip_by_global_norm",
    "global_norm": "linalg.global_norm",
    "l2_normalize": "math.l2_normalize nn.l2_normalize linalg.l2_normalize",
}
