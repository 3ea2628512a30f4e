"""Primitives that move, combine and multiply elements, in `jax.lax`."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tailrace._src.core import dtypes
from tailrace._src.core.primitive import Rule
from tailrace._src.primitives.array.gather import wide_totals
from tailrace._src.primitives.math.reductions import identity_of
from tailrace._src.primitives.nn.windows import Ints
from tailrace._src.xla.rules.elementwise import is_half, widened
from tailrace._src.xla.values import Value, both, is_known


def _sum_to(x: Value, shape: Ints) -> Value:
    padded = (1,) * (x.ndim - len(shape)) + shape
    return jnp.sum(x, [i for i, n in enumerate(padded) if n != x.shape[i]], x.dtype).reshape(shape)


def _region_fits(x: Value, start: Sequence[Value], shape: Ints, step: Sequence[Value]) -> Value:
    fits = True
    for n, first, count, stride in zip(x.shape, start, shape, step):
        fits = both(fits, stride != 0)
        if count > 0:
            fits = both(fits, (first >= 0) & (first < n))
        if count > 1:
            last = first + (count - 1) * stride
            fits = both(fits, (last >= 0) & (last < n))
    return fits


def _is_dense(x: Value, shape: Ints, step: Sequence[Value]) -> bool:
    return all(is_known(s) and (s == 1 or m == 1) and m <= n for s, m, n in zip(step, shape, x.shape))


def _corner(start: Sequence[Value]) -> list[Value]:
    return [jnp.asarray(first, np.int64) for first in start]


def slice_(x: Value, start: Sequence[Value], shape: Ints, step: Sequence[Value]) -> Value:
    if not all(map(is_known, start)) and _is_dense(x, shape, step):
        return lax.dynamic_slice(x, _corner(start), shape, allow_negative_indices=False)
    for axis, (first, count, stride) in enumerate(zip(start, shape, step)):
        if is_known(first) and is_known(stride):
            low, high = sorted((first, first + (count - 1) * stride))
            x = lax.slice_in_dim(x, low, high + 1, abs(stride), axis)
            x = lax.rev(x, [axis]) if stride < 0 else x
        else:
            x = jnp.take(x, first + stride * jnp.arange(count), axis, mode="clip")
    return x


def update_slice(x: Value, update: Value, start: Sequence[Value], step: Sequence[Value], add: bool) -> Value:
    if not update.size:
        return x
    update = slice_(x, start, update.shape, step) + update if add else update
    if _is_dense(x, update.shape, step):
        return lax.dynamic_update_slice(x, update, _corner(start), allow_negative_indices=False)
    places = (first + stride * jnp.arange(n) for first, stride, n in zip(start, step, update.shape))
    return jnp.asarray(x).at[jnp.ix_(*places)].set(update)


def _indices_fit(x: Value, *indices: Value, axis: int) -> Value:
    wide = (index.astype(np.int64) for index in indices)
    return functools.reduce(both, (((i >= 0) & (i < n)).all() for i, n in zip(wide, x.shape[axis:])), True)


def at(x: Value, indices: Sequence[Value], axis: int) -> Any:
    return jnp.asarray(x).at[(slice(None),) * axis + tuple(jnp.asarray(i, np.int64) for i in indices)]


def scatter(x: Value, updates: Value, *indices: Value, axis: int, combine: str) -> Value:
    if not updates.size:
        return x
    picked = np.broadcast_shapes(*(index.shape for index in indices))
    if combine == "set" and math.prod(picked) > 1:
        # XLA may write duplicates in any order, so all but the last are sent out of bounds.
        order = jnp.arange(math.prod(picked)).reshape(picked)
        last = at(jnp.zeros(x.shape[axis : axis + len(indices)], np.int64), indices, 0).max(order)
        wins = at(last, indices, 0).get() == order
        indices = (jnp.where(wins, indices[0].astype(np.int64), x.shape[axis]), *indices[1:])
    if combine == "add" and (wide := wide_totals(x, updates, indices)) is not None:
        return at(x.astype(wide), indices, axis).add(updates.astype(wide), mode="drop").astype(x.dtype)
    method = {"minimum": "min", "maximum": "max"}.get(combine, combine)
    return getattr(at(x, indices, axis), method)(updates, mode="drop")


def _reduce(x: Value, axes: Ints, combine: str) -> Value:
    start = identity_of(combine, dtypes.as_dtype(x.dtype))
    logical = {"maximum": lax.bitwise_or, "minimum": lax.bitwise_and}
    plain = {"add": lax.add, "multiply": lax.mul, "maximum": lax.max, "minimum": lax.min}
    return lax.reduce(x, start, (logical if x.dtype.kind == "b" else plain)[combine], axes)


def _cumulative(x: Value, axis: int, combine: str) -> Value:
    scans = {"add": lax.cumsum, "multiply": lax.cumprod, "maximum": lax.cummax, "minimum": lax.cummin}
    return scans[combine](x.astype(np.uint8) if x.dtype.kind == "b" else x, axis)


def _matmul(a: Value, b: Value, batch: int, inner: int) -> Value:
    axes = (range(a.ndim - inner, a.ndim), range(batch, batch + inner)), (range(batch), range(batch))
    wide = np.float32 if is_half(a) else a.dtype
    return lax.dot_general(a, b, axes, lax.Precision.HIGHEST, wide)


def _argsort(x: Value, count: Ints, descending: bool) -> Value:
    return jnp.argsort(x, stable=True, descending=descending)[..., : count[0]]


RULES: dict[str, Rule] = {
    "reshape": jnp.reshape,
    "broadcast": jnp.broadcast_to,
    "sum_to": widened(_sum_to),
    "transpose": lambda x, perm: lax.transpose(x, perm),
    "slice": slice_,
    "update_slice": update_slice,
    "pad": lambda x, value, low, high: lax.pad(x, value, [(a, b, 0) for a, b in zip(low, high)]),
    "concat": lambda *parts, axis: jnp.concatenate(parts, axis),
    "iota": lambda shape, dtype: lax.iota(np.int64, shape[0]),
    "refine": lambda x, shape: x,
    "require": lambda x, *_, message: x,
    "check": lambda *_, error: (),
    "gather": lambda x, *indices, axis: at(x, indices, axis).get(mode="clip"),
    "scatter": scatter,
    "argsort": _argsort,
    "reduce": widened(_reduce),
    "cumulative": widened(_cumulative),
    "matmul": _matmul,
}

# XLA clamps an index that is out of bounds.
GUARDS: dict[str, Rule] = {
    "slice": _region_fits,
    "update_slice": lambda x, update, start, step, add: _region_fits(x, start, update.shape, step),
    "gather": _indices_fit,
    "scatter": lambda x, updates, *indices, axis, combine: _indices_fit(x, *indices, axis=axis),
    "require": lambda x, ok, *_, message: ok,
    "check": lambda ok, *_, error: ok,
    "invalid": lambda types, message: False,
}
